from types import SimpleNamespace

import numpy as np
import pytest

from motionrec.gait.video.background import circle_round_camera, drift_of

WIDTH, FOCAL, PERIOD = 640, 600, 20
FRAMES = np.arange(1000)


def panning(radians):
    """What the background shows of a camera that turns by this much on each frame."""
    step = [radians * FOCAL, 0, radians / FOCAL, 1]
    return np.tile(np.array(step, complex), (len(FRAMES), 1))


def circle(camera, azimuth):
    view = SimpleNamespace(frames=FRAMES[::PERIOD], viewpoints=SimpleNamespace(azimuth=azimuth[::PERIOD]))
    return circle_round_camera(camera, FRAMES, WIDTH, view, PERIOD)


def test_straight_passes_that_are_cut_together_are_no_circle():
    pan = np.radians(0.6)
    camera = panning(pan)
    assert circle(camera, np.full(len(FRAMES), np.pi / 2)) == "left circle"
    camera[::100] = np.nan
    assert circle(camera, np.full(len(FRAMES), np.pi / 2)) == "left circle"
    assert circle(camera, np.pi / 2 + pan * (FRAMES % 100 - 50)) is None


@pytest.mark.parametrize(("swelling", "kept"), [(0.002, 0), (0.03, 1)])
def test_a_quick_zoom_counts_only_beyond_the_noise(swelling, kept):
    zoom = swelling * np.sin(2 * np.pi * FRAMES / PERIOD)
    camera = np.outer(np.diff(zoom, prepend=0), [0, 1, 0, 0]).astype(complex)
    drift = drift_of(camera, np.tile([[0.0, -300], [0, 0]], (len(FRAMES), 1, 1)), PERIOD)
    assert drift[100:-100, 0, 1].std() / (300 * zoom.std()) == pytest.approx(kept, abs=0.05)
