import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from motionrec.gait.video.joining import joined_path
from motionrec.gait.video.parts import places_of_poll
from motionrec.gait.video.patches import MIDDLE, PATCH, PIXEL

EYES = np.array([0.12, 0.16])


def nodding(shifts, turns, random):
    """Patches of a head whose poll is off the middle by `shifts`, while a background passes behind it."""
    head = np.zeros((4 * PATCH[0], 4 * PATCH[1], 4), np.uint8)
    poll = 4 * MIDDLE + 1.5
    outline = poll + 4 * np.array([[-50, 14], [-6, 0], [-2, -20], [5, 0], [40, 44], [-50, 44]])
    cv2.fillPoly(head, [outline.astype(np.int32)], (120, 70, 40, 255))
    cv2.circle(head, (poll + 4 * np.array([10, 18])).astype(int), 14, (10, 10, 10, 255), -1)
    wall = cv2.resize(
        random.integers(0, 256, (8, 60, 3), np.uint8), (900, PATCH[0]), interpolation=cv2.INTER_CUBIC
    )
    patches = []
    for frame, (shift, turn) in enumerate(zip(shifts, turns, strict=True)):
        moved = cv2.getRotationMatrix2D(poll, turn, 1) + np.outer(4 * shift, [0, 0, 1])
        fine = cv2.warpAffine(head, moved, head.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
        front = cv2.resize(fine, PATCH[::-1], interpolation=cv2.INTER_AREA)
        patches.append(front[..., :3] + (1 - front[..., 3:] / 255) * wall[:, 20 * frame :][:, : PATCH[1]])
    return np.array(patches).clip(0, 255).astype(np.uint8)


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_the_outline_gives_the_poll_while_the_head_pitches_before_any_background(seed):
    random = np.random.default_rng(seed)
    shifts = random.normal(0, 3, (30, 2))
    places = places_of_poll(nodding(shifts, random.normal(0, 3, 30), random), EYES, end_on=False)
    assert np.std(places[:, 0, 1] - shifts[:, 1]) * PIXEL < 0.002


def test_frames_that_do_not_show_the_head_are_lost():
    random = np.random.default_rng(0)
    patches = nodding(np.zeros((30, 2)), np.zeros(30), random)
    patches[10:14] = random.integers(100, 140, patches[10:14].shape)
    places = places_of_poll(patches, EYES, end_on=False)
    assert np.flatnonzero(np.isnan(places).all((1, 2))).tolist() == [10, 11, 12, 13]


def test_where_one_way_jumps_the_other_stands_and_where_both_are_lost_nothing_is_measured():
    true = 5 * np.sin(np.arange(200) * np.pi / 5)
    places = np.zeros((200, 2, 2)) + np.outer(true, [0, 1])[:, None]
    places[50, 0, 1] += 15
    places[120:130] = np.nan
    seen, scale = np.ones(200, bool), np.full(200, 1 / PIXEL)
    path, measured = joined_path(places.__getitem__, np.zeros((200, 2)), scale, seen, 20)
    assert pytest.approx(np.tile(true[40:60], (2, 1)), abs=0.3) == path[40:60, :, 1].T
    assert np.flatnonzero(~measured).tolist() == list(range(120, 130))
