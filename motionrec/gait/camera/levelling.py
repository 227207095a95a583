"""Markers in tilted axes, or without a scale, brought to level ground and to the horse's size."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from motionrec.core.errors import InputError
from motionrec.core.points import Markers
from motionrec.gait import signals
from motionrec.gait.camera.shake import firm_frames
from motionrec.gait.strides import Stride, find_strides
from motionrec.gait.trajectories import Trajectories, trajectories_of

_LEVEL = 3.5  # degrees by which level ground can seem to tilt
_LEVEL_FROM_ONE_SIDE = 10  # the same where only the left or the right feet are tracked
_STEEPEST = 60  # more is a wrong up axis
_FETLOCK_SHARE = 0.92  # of the height, from the withers down to a fetlock
_TRACKED_SHARE = 0.97  # of the withers height: hoof points lie above the ground, and moving horses crouch


def levelled(
    markers: Markers, paths: Trajectories, height: float | None
) -> tuple[Trajectories, list[Stride], list[str]]:
    """The level markers, at the size `height` if it is given, with their strides and any note."""
    strides = find_strides(paths)
    normal = _ground_normal(paths, strides)
    tilt = np.degrees(np.arccos(min(normal[2], 1)))
    notes, change = [], np.eye(3)
    one_sided = not any(None not in pair for pair in (paths.limbs[:2], paths.limbs[2:]))
    if (_LEVEL_FROM_ONE_SIDE if one_sided else _LEVEL) < tilt < _STEEPEST:
        notes.append(f"The ground is tilted by {tilt:.0f}° in these axes, so heights were measured from it.")
        turn = np.cross(np.eye(3), np.cross(normal, [0, 0, 1]))
        change = change + turn + turn @ turn / (1 + normal[2])
    if height is not None and strides:
        moving = np.concatenate([np.arange(int(stride.start), int(stride.end)) for stride in strides])
        change = change * height / standing_height(paths, moving, change[2])
    if not np.array_equal(change, np.eye(3)):
        paths = trajectories_of(replace(markers, positions=markers.positions @ change.T))
        strides = find_strides(paths)
    return paths, strides, notes


def standing_height(paths: Trajectories, frames: np.ndarray, up: np.ndarray) -> float:
    hooves = [point for point in paths.limbs[:2] if point is not None]
    if "withers" not in paths.parts or not hooves:
        remedy = "Track them too, or leave the height out."
        raise InputError("a scale from the height needs the withers and a fore hoof", remedy=remedy)
    heights = (paths.positions[:, [*paths.parts["withers"], *hooves]] - paths.centre[:, None]) @ up
    during = heights[frames]
    # A moving horse reaches its standing height only near the top of each step.
    span = np.quantile(during[:, 0], 0.9) - np.quantile(during[:, 1:], 0.2)
    return float(span) / (_FETLOCK_SHARE if "fetlock" in str(paths.landmarks[hooves[0]]) else _TRACKED_SHARE)


def _ground_normal(paths: Trajectories, strides: Sequence[Stride]) -> np.ndarray:
    """The upward normal of the ground in a marker file's axes; the z axis where nothing shows it.

    The hooves of a straight run span too narrow a strip to show a sideways tilt well. The trunk, which
    stays above them, shows it better.
    """
    feet = [point for point in paths.limbs if point is not None]
    back = paths.trunk or feet
    upward = signals.trend(
        paths.positions[:, back].mean(1) - paths.positions[:, feet].mean(1), round(paths.period)
    )
    level = []
    for limb, frames in firm_frames(paths, strides):
        stances = signals.sample(paths.positions[:, paths.limbs[limb]], frames)
        along = (
            stances[:, 0]
            - stances[:, -1]
            + np.diff(signals.sample(paths.centre, frames[:, [0, -1]]), axis=1)[:, 0]
        )
        sideways = np.cross(signals.sample(upward, frames[:, 0]), along)
        lengths = np.linalg.norm(sideways, axis=1, keepdims=True).clip(1e-12)
        level += [(stances - stances.mean((0, 1))).reshape(-1, 3), paths.length / 2 * sideways / lengths]
    if len(strides) < 2 or not level:
        return np.array([0.0, 0, 1])
    normal = np.linalg.svd(np.concatenate(level), full_matrices=False)[2][-1]
    return normal * np.sign(normal[2])
