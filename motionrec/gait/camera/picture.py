"""All of a camera's keypoints as they lie in the picture, where `side_view` keeps only heights and swings."""

from dataclasses import replace

import numpy as np

from motionrec.gait import signals
from motionrec.gait.camera.side_view import View
from motionrec.gait.trajectories import Trajectories


def apparent_size(pixels: Trajectories, period: float) -> np.ndarray:
    """The distance from the feet to the back on every frame, in pixels."""
    feet = pixels.positions[:, [point for point in pixels.limbs if point is not None]].mean(1)
    size = np.linalg.norm(_back(pixels) - feet, axis=1)
    return signals.smooth_trend(size, period).clip(1e-6 * pixels.length)


def in_picture(pixels: Trajectories, upright: Trajectories, view: View) -> Trajectories:
    """The keypoints about the horse's back, upright, facing +x and at the size of its side view `upright`."""
    frames = np.arange(len(pixels.known))
    scale = _metres_in_pixel(pixels, upright)
    centre = signals.smooth_trend(_back(pixels), upright.period)
    x, _, z = np.moveaxis(pixels.positions - centre[:, None], -1, 0)
    turn = np.exp(-1j * np.angle(view.at(frames, np.exp(1j * view.viewpoints.roll))))
    level = (x + 1j * z * (-1 if view.y_up else 1)) * (scale * turn)[:, None]
    facing = -np.sign(view.at(frames, np.sin(view.viewpoints.azimuth)))
    positions = np.stack([level.real * facing[:, None], 0 * x, level.imag], -1)
    return replace(
        pixels, positions=positions, forward=upright.forward, centre=upright.centre, period=upright.period
    )


def travel(pixels: Trajectories, upright: Trajectories, view: View, pace: np.ndarray) -> np.ndarray:
    """The metres that the horse has gone on each frame, from its `pace` across the picture in pixels."""
    sideways = view.sideways(np.arange(len(pace))).clip(0.1)
    return np.cumsum(pace * _metres_in_pixel(pixels, upright) / sideways)


def _metres_in_pixel(pixels: Trajectories, upright: Trajectories) -> np.ndarray:
    return np.median(apparent_size(upright, upright.period)) / apparent_size(pixels, upright.period)


def _back(paths: Trajectories) -> np.ndarray:
    parts: list[str] = [part for part in ("withers", "pelvis") if part in paths.parts] or ["head"]
    return np.mean([paths.positions[:, paths.parts[part]].mean(1) for part in parts], 0)
