import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from motionrec.perception.camera_motion import BackgroundFlow, panned

SIZE, FOCAL = (480, 270), 380
BOX = np.array([190.0, 80, 290, 190])


@pytest.fixture(scope="module")
def wall():
    noise = np.random.default_rng(0).integers(0, 256, (150, 300, 3), np.uint8)
    return cv2.resize(noise, (1500, 750), interpolation=cv2.INTER_CUBIC)


def steps(wall, homographies):
    """A patterned box that moves by itself stands before the wall."""
    flow, found = BackgroundFlow(), []
    for index, homography in enumerate(homographies):
        frame = cv2.warpPerspective(wall, homography @ [[1, 0, -510], [0, 1, -240], [0, 0, 1]], SIZE)
        frame[80:190, 190:290] = wall[3 * index : 3 * index + 110, :100]
        found.append(flow.step(frame, BOX))
    return np.array(found)


def test_a_travelling_camera_is_followed_and_has_not_turned(wall):
    found = steps(wall, [np.array([[1, 0, 6 * n], [0, 1, 1.3 * n], [0, 0, 1.0]]) for n in range(8)])
    assert np.isnan(found[0]).all()
    assert found[1:, 0] + found[1:, 1] * (240 + 100j) == pytest.approx([6 + 1.3j] * 7, abs=0.05)
    assert panned(found, SIZE[0]) == 0


def test_a_pan_is_measured_without_knowing_the_lens(wall):
    lens = np.array([[FOCAL, 0, 240], [0, FOCAL, 135], [0, 0, 1]])
    turns = Rotation.from_euler("y", np.linspace(-0.1, 0.1, 12)[:, None]).as_matrix()
    assert panned(steps(wall, lens @ turns @ np.linalg.inv(lens)), SIZE[0]) == pytest.approx(0.2, rel=0.15)


def test_a_plain_background_gives_no_answer(wall):
    assert np.isnan(steps(np.full_like(wall, 120), [np.eye(3)] * 3)).all()


def test_a_cut_to_a_like_view_gives_no_motion(wall):
    shifts = [(0, 0), (4, 1), (400, 200), (404, 201)]
    found = steps(wall, [np.array([[1, 0, x], [0, 1, y], [0, 0, 1.0]]) for x, y in shifts])
    assert np.isnan(found[:, 0]).tolist() == [True, False, True, False]
