import numpy as np
import pytest

from motionrec import load_model
from motionrec.body.gaits import Gait, generate_gait
from motionrec.pose.landmarks import LANDMARKS, LIMB_PAIRS, relative_errors
from motionrec.pose.smoothing import SLOWEST_STRIDE, smooth_paths

TIMES = np.arange(241) / 30


@pytest.fixture(scope="module")
def trot():
    model = load_model()
    motion = generate_gait(model, Gait("trot", len(TIMES) / 30, 30, unevenness=1))
    stride = np.diff(np.flatnonzero(np.diff(motion.stance[:, 0].astype(int)) == 1)).mean() / 30
    return 200 * model.animate(motion, model.landmarks(LANDMARKS))[..., ::2].astype(float), stride


def test_swapped_legs_and_stray_points_are_mended_and_the_frames_between_filled(trot):
    true, stride = trot
    random = np.random.default_rng(0)
    points = true[::3] + random.normal(0, 3, true[::3].shape)
    mass = np.full(points.shape[:2], 0.7)
    for rows, (left, right) in (([7, 30, 31, 32], LIMB_PAIRS[0, :, 1:]), ([20, 55], LIMB_PAIRS[1, :, 1:])):
        points[np.ix_(rows, [*left, *right])] = points[np.ix_(rows, [*right, *left])]
    points[[12, 44], LANDMARKS.index("left_hind_hoof")] += 150
    paths = smooth_paths(TIMES[::3], points, mass, 0.9 - mass, TIMES)
    errors = relative_errors(paths.points, true)
    assert errors.max() < 0.05
    assert np.median(errors) < 0.007
    assert paths.stride_seconds == pytest.approx(stride, rel=0.03)


def test_legs_swapped_in_every_stride_are_mended_when_every_frame_is_looked_at(trot):
    true, stride = trot
    points = true.copy()
    rows = np.flatnonzero(TIMES / stride % 1 < 0.2)
    left, right = LIMB_PAIRS[1, :, 1:]
    points[np.ix_(rows, [*left, *right])] = points[np.ix_(rows, [*right, *left])]
    mass = np.full(points.shape[:2], 0.7)
    assert relative_errors(smooth_paths(TIMES, points, mass, 0.9 - mass, TIMES).points, true).max() < 0.05


@pytest.mark.parametrize("count", [1, 2, 30])
def test_a_standing_horse_stays_where_it_is_and_has_no_stride(trot, count):
    still = trot[0][:1].repeat(count, 0)
    mass = np.full(still.shape[:2], 0.9)
    paths = smooth_paths(TIMES[::3][:count], still, mass, 0 * mass, TIMES[: 3 * count])
    np.testing.assert_allclose(paths.points, still.repeat(3, 0), atol=0.1)
    assert paths.stride_seconds is None


@pytest.mark.parametrize("slowed", [4, 8])
def test_slow_motion_has_a_stride_slower_than_any_walk(slowed):
    model = load_model()
    motion = generate_gait(model, Gait("trot", 8 / slowed, 10 * slowed))
    points = 200 * model.animate(motion, model.landmarks(LANDMARKS))[..., ::2].astype(float)
    points += np.random.default_rng(0).normal(0, 4, points.shape)
    times = np.arange(len(points)) / 10
    mass = np.full(points.shape[:2], 0.9)
    assert smooth_paths(times, points, mass, 0 * mass, times).stride_seconds > SLOWEST_STRIDE


def test_the_stride_is_found_from_behind_although_the_forelegs_are_only_noise():
    model = load_model()
    motion = generate_gait(model, Gait("trot", 6, 10))
    points = 200 * model.animate(motion, model.landmarks(LANDMARKS))[..., 1:].astype(float)
    random = np.random.default_rng(0)
    points[:, LIMB_PAIRS[0]] = points[:1, LIMB_PAIRS[0]] + random.normal(0, 6, (60, 2, 4, 2)).cumsum(0)
    times = np.arange(60) / 10
    mass = np.full(points.shape[:2], 0.8)
    assert smooth_paths(times, points, mass, 0 * mass, times).stride_seconds == pytest.approx(0.68, abs=0.07)


def test_sides_that_are_wrong_at_the_same_moment_of_every_stride_are_put_right():
    times = np.arange(60) / 10
    # A canter's pair of legs: alike, the right one a little ahead, and six poses to a stride.
    phases = 2 * np.pi * (times[:, None] / 0.6 + [0, 0.15])
    true = np.random.default_rng(0).uniform(0, 400, (1, len(LANDMARKS), 2)).repeat(60, 0)
    left, right = LIMB_PAIRS[0, :, 1:]
    true[:, right] = true[:, left]
    true[:, LIMB_PAIRS[0, :, 1:], 0] += 90 * np.sin(phases)[..., None]
    points = true.copy()
    wrong = np.arange(3, 60, 6)
    points[np.ix_(wrong, [*left, *right])] = true[np.ix_(wrong, [*right, *left])]
    mass = np.full(points.shape[:2], 0.8)
    paths = smooth_paths(times, points, mass, 0.9 - mass, times)
    assert relative_errors(paths.points, true).max() < 0.02
