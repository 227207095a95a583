"""Only the tests that name SAM 2 download anything."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from motionrec import InputError
from motionrec.core import rle
from motionrec.core.tubes import Tube
from motionrec.io.video.reader import open_video
from motionrec.tubes.masks import methods
from motionrec.tubes.masks.masker import add_masks
from motionrec.tubes.masks.methods import COLOURS, mask_method


def walk(frames=24, speed=3, swing=1.0, seed=0):
    """A figure with a swinging arm, the only red thing in view: its frames, its masks and a loose tube."""
    rng = np.random.default_rng(seed)
    wall, cloth = (cv2.resize(rng.integers(0, 200, (20, 26, 3), np.uint8), (256, 192)) for _ in range(2))
    wall[..., 0], cloth[..., 0] = 0, 255
    masks = np.zeros((frames, 192, 256), np.uint8)
    lefts = 40 + speed * np.arange(frames)
    for frame, (mask, left) in enumerate(zip(masks, lefts.tolist(), strict=True)):
        angle = swing * np.sin(frame / 5)
        cv2.ellipse(mask, (left + 20, 100), (18, 55), 0, 0, 360, 1, -1)
        cv2.line(
            mask,
            (left + 20, 90),
            (round(left + 20 + 45 * np.cos(angle)), round(90 + 45 * np.sin(angle))),
            1,
            11,
        )
    images = [
        np.where(mask[..., None], np.roll(cloth, left, 1), wall)
        for mask, left in zip(masks, lefts, strict=True)
    ]
    return images, masks > 0, Tube("walk", 0, lefts[:, None] * [1.0, 0, 1, 0] + [-2, 38, 74, 162])


class Red:
    """A segmenter that is always right on these videos, and counts its calls."""

    def __init__(self):
        self.calls = 0
        self.method = replace(COLOURS, segment=self, crop_side=128, max_key_rate=5)

    def __call__(self, crop, box):
        self.calls += 1
        return (crop[..., 0].astype(np.float32) - 128) / 16


def overlaps(tube, masks):
    true = masks[tube.start : tube.end]
    return np.array([rle.iou(mask, rle.encode(own)) for mask, own in zip(tube.masks, true, strict=True)])


def test_a_few_key_frames_give_every_frame_its_mask():
    images, masks, tube = walk()
    red = Red()
    add_masks(open_video(images), [tube], red.method)
    assert overlaps(tube, masks).min() > 0.9
    assert red.calls <= len(images) / 4


def test_a_still_actor_is_segmented_seldom_and_their_mask_does_not_move():
    images, _, tube = walk(frames=60, speed=0, swing=0)
    red = Red()
    add_masks(open_video(images), [tube], red.method)
    assert red.calls == 2
    assert min(rle.iou(mask, tube.masks[0]) for mask in tube.masks) > 0.97


def test_a_mask_does_not_leak_across_a_cut():
    before, masks_before, tube = walk(frames=10, speed=0, swing=0)
    after, masks_after, _ = walk(frames=10, speed=0, swing=0, seed=1)
    mirrored = [np.roll(np.flip(part, 2), -111, 2) for part in (np.array(after), masks_after)]
    tube.boxes = np.tile([30.0, 38, 114, 162], (20, 1))
    add_masks(open_video([*before, *mirrored[0]]), [tube], Red().method)
    assert overlaps(tube, np.concatenate([masks_before, mirrored[1]])).min() > 0.9


def test_tubes_on_one_actor_share_the_work():
    images, masks, tube = walk()
    alone, together = Red(), Red()
    add_masks(open_video(images), [tube], alone.method)
    others = [Tube("other", 0, tube.boxes + shift, 0.5) for shift in (-2, 1, 2)]
    add_masks(open_video(images), [*others, tube], together.method)
    assert together.calls == alone.calls
    assert all(overlaps(other, masks).min() > 0.9 for other in others)


def test_colours_alone_find_a_plain_actor():
    images, masks, tube = walk()
    add_masks(open_video(images), [tube], COLOURS)
    assert overlaps(tube, masks).mean() > 0.75


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1), st.sampled_from([1, 25, 60, 240]), st.sampled_from([(3, 2), (48, 64)]))
def test_any_tubes_get_a_mask_inside_every_box(seed, fps, size):
    rng = np.random.default_rng(seed)
    images = rng.integers(0, 256, (12, *size, 3), np.uint8)
    tubes = []
    for start in rng.integers(0, 12, 4).tolist():
        corners = rng.choice([0, 0.1, 0.5, 0.9, 1], (rng.integers(1, 13 - start), 2, 2)) * size[::-1]
        tubes.append(Tube("any", start, np.sort(corners, axis=1).reshape(-1, 4), rng.random()))
    add_masks(open_video(images, fps), tubes, Red().method)
    for tube in tubes:
        for mask, box in zip(tube.masks, tube.boxes, strict=True):
            rows, columns = np.nonzero(rle.decode(mask))
            assert mask["size"] == list(size)
            assert np.all((columns >= box[0] - 1) & (columns <= box[2] + 1))
            assert np.all((rows >= box[1] - 1) & (rows <= box[3] + 1))


def test_without_weights_the_default_says_so_and_a_chosen_network_is_refused(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("MOTIONREC_SAM2", str(tmp_path))
    uncached = mask_method.__wrapped__
    assert uncached("auto", may_download=False) is COLOURS and not caplog.text
    assert uncached("auto") is COLOURS and "MOTIONREC_SAM2" in caplog.text
    with pytest.raises(InputError, match="MOTIONREC_SAM2"):
        uncached("learned")
    with pytest.raises(InputError, match="Choose auto, learned"):
        uncached("sam")


@pytest.mark.parametrize("name", ["learned", "sam2"])
def test_a_network_that_flips_between_parts_gives_the_whole_actor(name, monkeypatch):
    def flipping(crop, box):
        whole = red(crop, box)
        upper = np.arange(len(crop))[:, None] < len(crop) / 2
        return np.roll([np.where(upper, whole, -8), np.where(upper, -8, whole)], red.calls, 0)

    red = Red()
    monkeypatch.setattr(methods, "CropSegmenter", lambda **_: flipping)
    images, masks, tube = walk(frames=12)
    add_masks(open_video(images), [tube], mask_method.__wrapped__(name))
    assert red.calls > 1 and overlaps(tube, masks).min() > 0.9


def test_sam_2_finds_the_figure():
    images, masks, tube = walk(frames=8)
    add_masks(open_video(images), [tube], mask_method("auto"))
    assert overlaps(tube, masks).min() > 0.85
