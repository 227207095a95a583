from dataclasses import replace
from itertools import combinations

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from motionrec.core import rle
from motionrec.core.boxes import pairwise_iou
from motionrec.core.tubes import Tube, VideoTubes
from motionrec.tubes.frames.steps import Analysis, Step, analyse, context_steps, fitting_side, with_context
from motionrec.tubes.masks.shapes import TubeMasks
from motionrec.tubes.proposals.motion_segments import Segmentation, combined
from motionrec.tubes.proposals.selective_search import Search, actionness

ACTOR = np.array([[100.0, 60, 140, 140]])
SEGMENTATION = Segmentation(prior_weight=1, motion_weight=1, levels=[0.5, 0.75], min_share=0.002)
NOBODY = np.zeros((24, 32), np.float32)


def film(pan, speed, steps=5):
    """A red textured actor who ends in `ACTOR`, before a wall that the camera pans over."""
    rng = np.random.default_rng(0)
    wall, actor = (
        cv2.resize(rng.integers(0, 255, (h // 6, w // 6, 3), np.uint8), (w, h))
        for w, h in ((400, 192), (40, 80))
    )
    wall[..., 0], actor[..., 0] = 0, 255
    for back in reversed(range(steps)):
        image = wall[:, 50 - pan * back :][:, :256].copy()
        image[60:140, 100 - speed * back : 140 - speed * back] = actor
        yield image


def last_step(pan, speed, **settings):
    return list(analyse(film(pan, speed), Analysis(**settings)))[-1]


def pixels_of(segments, box):
    boxes = np.array([box], float)
    return rle.decode(TubeMasks(boxes, np.array([0]), boxes, segments.shapes(boxes), (256, 192))[0])


def test_motion_images_hold_the_flow_less_the_cameras():
    raw, steady = (
        last_step(4, 4, compress_motion=False, compensate_camera=flag).motion for flag in (False, True)
    )
    # Half-size pixels, times 16.
    assert raw[50, 60] == pytest.approx([32, 0, 32], abs=4)
    assert raw[10, 20] == pytest.approx([-32, 0, 32], abs=4)
    assert steady[50, 60] == pytest.approx([64, 0, 64], abs=6)
    assert steady[10, 20] == pytest.approx([0, 0, 0], abs=4)


@pytest.mark.parametrize("pan", [0, 5])
def test_a_moving_actor_is_proposed_and_masked_whatever_the_camera_does(pan):
    step = last_step(pan, 3)
    segments = SEGMENTATION.segments(step, NOBODY, 5, 16)
    assert pairwise_iou(segments.boxes, ACTOR).max() > 0.65
    mask = pixels_of(segments, ACTOR[0] + [-8, -8, 8, 8])
    assert rle.iou(rle.encode(mask), rle.encode(step.image[..., 0] == 255)) > 0.85


def test_someone_still_is_kept_by_the_person_prior():
    step, prior = last_step(0, 0), NOBODY.copy()
    assert len(SEGMENTATION.segments(step, prior, 5, 16).boxes) == 0
    prior[8:17, 13:17] = 1
    assert pairwise_iou(SEGMENTATION.segments(step, prior, 5, 16).boxes, ACTOR).max() > 0.6


def test_a_supplied_map_gives_the_power_set_of_its_components():
    step = last_step(0, 0)
    step.foreground = np.zeros((192, 256), bool)
    for x, y in ((10, 80), (100, 10), (200, 150)):
        step.foreground[y : y + 20, x : x + 20] = True
    boxes = SEGMENTATION.segments(step, NOBODY, 5, 16).boxes.tolist()
    assert len(boxes) == 2**3 - 1
    assert [10, 10, 120, 100] in boxes and [10, 10, 220, 170] in boxes


def test_a_proposals_mask_is_its_own_components_whatever_their_colours():
    step, prior = last_step(0, 0), np.zeros((96, 128), np.float32)
    prior[10:38, 10:14] = prior[34:38, 10:38] = 1
    own = prior.repeat(2, 0).repeat(2, 1) > 0
    prior[14:22, 30:60] = 1  # Someone else reaches into the box.
    segments = replace(SEGMENTATION, sharpen=False).segments(step, prior, 5, 16)
    assert [20, 20, 76, 76] in segments.boxes.tolist()
    assert np.array_equal(pixels_of(segments, [20, 20, 76, 76]), own)
    sharpened = pixels_of(SEGMENTATION.segments(step, prior, 5, 16), [20, 20, 76, 76])
    assert sharpened.any() and not (sharpened & ~own).any()


@given(st.integers(0, 2**32 - 1), st.integers(0, 8), st.none() | st.integers(0, 8))
def test_components_give_the_boxes_of_their_whole_power_set(seed, count, power_set):
    parts = np.sort(np.random.default_rng(seed).integers(0, 50, (count, 2, 2)), axis=1).reshape(-1, 4)
    subsets = [
        parts[list(subset)]
        for size in range(1, count + 1)
        for subset in combinations(range(count), size)
        if size < 3 or power_set is None or max(subset) < power_set
    ]
    expected = {(*subset[:, :2].min(axis=0), *subset[:, 2:].max(axis=0)) for subset in subsets}
    assert set(map(tuple, combined(parts, power_set))) == expected


def test_selective_search_keeps_what_moves():
    step, search = (
        last_step(0, 3),
        Search(scale=0.5, thorough=False, on_motion=True, min_actionness=0.2, max_boxes=100),
    )
    boxes = search.boxes(step)
    assert pairwise_iou(boxes, ACTOR).max() > 0.7
    assert pairwise_iou(boxes, ACTOR).min() > 0
    assert actionness(np.array([[0.0, 0, 40, 40]]), step.motion) < 0.05
    assert np.array_equal(boxes, search.boxes(step))


@given(st.integers(1, 12), st.lists(st.integers(-5, 4), min_size=1, max_size=4))
def test_streamed_context_equals_trainings(count, context):
    steps = [Step(None, np.array(index), None) for index in range(count)]
    stacks = [(step, stack.tolist()) for step, stack in with_context(steps, context)]
    assert stacks == [(step, context_steps(index, count, context)) for index, step in enumerate(steps)]


@pytest.mark.parametrize(("actor", "side"), [(800, 222), (144, 480), (20, 720)])
def test_small_actors_are_analysed_at_a_larger_size(actor, side):
    video = VideoTubes("video", [Tube("a", 0, np.array([[0.0, 0, actor, actor]]))], 1, 1920, 1080)
    assert fitting_side([video]) == side
