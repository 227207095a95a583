"""The ground under a horse that one camera sees, and that camera's motion, from the hooves of a first fit.

A hoof that bears weight lies on the floor and does not move. So the planted hooves show how the camera is
tilted, and whatever motion they seem to share is the camera's.
"""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float
from scipy import ndimage, sparse
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from motionrec.body.surface import unit
from motionrec.fitting.energy.stance import LIMBS, SOLES, clearances, with_floor
from motionrec.fitting.individual import Individual
from motionrec.fitting.scene import UP, Scene
from motionrec.fitting.state import State

MIN_SPEED = 0.4
"""Metres a second. In a slower horse, only a hoof's height tells whether it is planted."""
PLANTED_SPEED = 0.5
"""The share of the horse's speed at which a hoof that moves back under it is planted."""
SMOOTHED_TRAVEL = 0.06
"""Metres of the horse's travel over which hooves' speeds are averaged."""
MIN_PLANTED = 12
CUTOFFS = (0.1, 0.3, 0.8, 2.0)
"""Hertz: how quickly the camera may rise and fall. Stance phases that are left out choose among these."""
TRAVEL_CUTOFF = 0.8
HEIGHT_SD, LIMB_SD = 0.02, 0.015
"""Metres by which the first fit misplaces a planted hoof: on each frame, and for a whole limb."""
TILT_SD, LEAN_SD = 0.15, 0.1
"""Slopes expected of the camera, and of the horse's mean lean in the first fit."""
CAMERA_HEIGHT, CAMERA_HEIGHT_SD = 1.5, 0.8


@dataclass(frozen=True)
class _Hooves:
    """The soles of the first fit, how much each counts as planted, and the body above them."""

    soles: Float[np.ndarray, "frames limbs 3"]
    weights: Float[np.ndarray, "frames limbs"]
    body: Float[np.ndarray, "frames 3"]
    fps: float


def on_ground(
    individual: Individual, scene: Scene, afloat: State, frames: np.ndarray
) -> tuple[Scene, State] | None:
    """Give the scene a floor. A camera with no calibration is levelled over z = 0, and may move.

    Args:
        individual: The animal.
        scene: One camera's keypoints.
        afloat: A fit with no floor.
        frames: The evenly spaced frames of `scene` that `afloat` has.

    Returns:
        The scene, and the first fit in its world on every frame. None if too few hooves are seen planted.
    """
    model = individual.model
    camera = scene.lone_camera
    assert camera
    fps = scene.fps / frames[1]
    skeleton = model.skeleton(individual.blend(afloat.shape), afloat.poses, afloat.trans)
    ends = model.skin(skeleton, model.landmarks(SOLES))
    soles = np.dstack([ends[:, ::2, :2], np.minimum(ends[:, ::2, 2], ends[:, 1::2, 2])])
    body = skeleton.joints[:, :4].mean(1)
    loads, speed = _loads(soles, body, unit(np.cross(afloat.leftwards(), UP)), fps)
    hooves = _Hooves(soles, loads * _seen(scene)[frames], body, fps)
    if (hooves.weights > 0.5).sum() < MIN_PLANTED:
        return None

    travel = _travel(hooves, unit(body - camera.centre), np.median(speed))
    if camera.placed:
        planted = soles[hooves.weights > 0.5, 2]
        if np.median(np.abs(planted - np.median(planted))) > 2 * HEIGHT_SD:
            return None  # The calibration's z is not the floor's.
        turn = np.eye(3)
        heights = np.full(len(frames), np.median(planted))
        shift = np.zeros(3)
    else:
        turn, heights = _levelled_floor(hooves, afloat.leftwards(), bool(travel.any()))
        shift = -heights[0] * UP
    floor = np.column_stack([travel @ turn[:2].T, heights])
    rotation = camera.rotation @ turn.T
    moved = replace(camera, rotation=rotation, translation=camera.translation - rotation @ shift)
    views = [replace(view, camera=moved) if view.observes else view for view in scene.views]
    loads, floor = (
        np.column_stack([np.interp(np.arange(scene.frames), frames, column) for column in values.T])
        for values in (loads, floor + shift)
    )
    start = afloat.turned(turn, shift, skeleton.rest_joints[0, 0]).interpolated(frames, scene.frames)
    return with_floor(replace(scene, views=views), model, loads, floor), start


def _seen(scene: Scene) -> np.ndarray:
    """Where each limb has a keypoint on its hoof or fetlock."""
    (tracks,) = scene.tracks
    places = np.array([str(scene.correspondences[index].place) for index in tracks.correspondences])
    return np.column_stack([tracks.weights[:, np.char.startswith(places, limb)].any(1) for limb in LIMBS])


def _travel(hooves: _Hooves, sightline: np.ndarray, speed: float) -> Float[np.ndarray, "frames 3"]:
    """How far the floor has moved, as a treadmill does or as a moving camera sees it. Zero if still."""
    inner = ndimage.minimum_filter1d(hooves.weights, 3, axis=0) + 0.05 * hooves.weights
    steps = _smoothed(np.gradient(hooves.soles, axis=0), inner, TRAVEL_CUTOFF / hooves.fps)
    across = np.linalg.norm(np.cross(steps, sightline), axis=1) * hooves.fps
    moves = np.average(across, weights=hooves.weights.sum(1)) > 0.15 + 0.15 * speed
    return (steps.cumsum(0) - (steps + steps[0]) / 2) * moves


def _levelled_floor(
    hooves: _Hooves, leftwards: np.ndarray, travels: bool
) -> tuple[Float[np.ndarray, "3 3"], Float[np.ndarray, " frames"]]:
    """The turn that levels the floor, and then its height, which changes if the camera's does."""
    weights, body = hooves.weights, hooves.body
    # The first fit errs along the line of sight, which would tip the floor towards the camera. So the hooves
    # tell the camera's pitch only if the horse comes much nearer or goes much farther.
    near, far = np.quantile(body[:, 1], [0.05, 0.95])
    pitch = _usual_pitch(hooves, leftwards), TILT_SD if far > 1.5 * near and not travels else 1e-4
    phases = ndimage.label(weights > 0.05, [[0, 1, 0]] * 3)[0]
    cutoffs = np.array(CUTOFFS if travels else (0, *CUTOFFS))
    errors = np.zeros(len(cutoffs))
    for index, cutoff in enumerate(cutoffs):
        for hidden in (phases % 3 == fold for fold in range(3)):
            misses = _fitted_floor(replace(hooves, weights=weights * ~hidden), pitch, cutoff)[2]
            errors[index] += (np.abs(misses).clip(max=0.1) * weights * hidden).sum() / weights.sum()
    cutoff = cutoffs[np.argmax(errors <= 1.15 * errors.min() + np.where(cutoffs, 0.002, 0.01))]
    misses = _fitted_floor(hooves, pitch, cutoff)[2]
    robust = replace(hooves, weights=weights / (1 + (misses / (2 * HEIGHT_SD)) ** 2))
    slopes, heights, _ = _fitted_floor(robust, pitch, cutoff)
    turn = Rotation.align_vectors(UP, [-slopes[0], -slopes[1], 1])[0].as_matrix()
    return turn, np.column_stack([body[:, :2], heights]) @ turn[2]


def _usual_pitch(hooves: _Hooves, leftwards: np.ndarray) -> float:
    """The floor's slope away from the camera, if horses stand upright and people film from eye level."""
    _, distance, height = np.average(hooves.soles.reshape(-1, 3), 0, hooves.weights.ravel())
    leaning = (leftwards[:, 1] * leftwards[:, 2]).mean() / LEAN_SD**2
    right = leaning + distance * (height + CAMERA_HEIGHT) / CAMERA_HEIGHT_SD**2
    precision = TILT_SD**-2 + (leftwards[:, 1] ** 2).mean() / LEAN_SD**2 + (distance / CAMERA_HEIGHT_SD) ** 2
    return float(right / precision)


def _loads(
    soles: np.ndarray, body: np.ndarray, heading: np.ndarray, fps: float
) -> tuple[np.ndarray, np.ndarray]:
    """How surely each hoof is planted, and the horse's speed.

    Planted hooves all move back under the body at that speed, which a moving camera does not change.
    """
    backwards = -(np.gradient(soles - body[:, None], axis=0) * heading[:, None]).sum(-1) * fps
    speed = ndimage.percentile_filter(backwards, 75, (round(fps) | 1, 4), mode="wrap")[:, 2:3]
    # A slow horse's hooves move little from frame to frame, so a tracker's jitter would break up their steps.
    backwards = ndimage.gaussian_filter1d(backwards, SMOOTHED_TRAVEL * fps / max(np.median(speed), 1), axis=0)
    by_speed = 1 / (1 + np.exp(((PLANTED_SPEED - backwards / speed.clip(MIN_SPEED)) / 0.07).clip(max=30)))
    lifted = np.column_stack([clearances(own, np.ones(len(own), bool), fps) for own in soles[..., 2].T])
    moving = by_speed * np.exp(-((lifted / 0.12) ** 4))
    return np.where(speed > MIN_SPEED, moving, np.exp(-((lifted / 0.03) ** 2))), speed


def _fitted_floor(
    hooves: _Hooves, pitch: tuple[float, float], cutoff: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The floor's slopes along x and y, its height under the body, and each sole's miss.

    `pitch` is the mean and spread of the slope along y. With no `cutoff`, the floor is one still plane.
    """
    soles, weights, body = hooves.soles, hooves.weights, hooves.body
    origin = body[:, None, :2] if cutoff else np.zeros((1, 1, 2))
    limbs = np.broadcast_to(np.eye(4) - 0.25, (len(soles), 4, 4))
    columns = np.concatenate([soles[..., :2] - origin, limbs, soles[..., 2:]], -1)
    trend = _smoothed(columns, weights, cutoff / hooves.fps)
    rest = columns - trend[:, None]
    normal = np.einsum("fl,fla,flb->ab", weights, rest, rest) / HEIGHT_SD**2
    # Errors repeat with every stride, so a long recording says no more than a hundred hooves would.
    normal *= min(1, 100 / (weights.sum() + 1e-9))
    precisions = np.array([TILT_SD, pitch[1], *[LIMB_SD] * 4]) ** -2
    right = normal[:-1, -1] + precisions * [0, pitch[0], 0, 0, 0, 0]
    found = np.linalg.solve(normal[:-1, :-1] + np.diag(precisions), right)
    factors = np.append(-found, 1)
    return found[:2], trend @ factors + (body[:, :2] - origin[:, 0]) @ found[:2], rest @ factors


def _smoothed(
    values: Float[np.ndarray, "frames limbs channels"], weights: np.ndarray, cutoff: float
) -> Float[np.ndarray, "frames channels"]:
    """The limbs' weighted mean, low-passed at `cutoff` cycles a frame and bridged where there is none."""
    totals = weights.sum(1) + 1e-9
    sums = np.einsum("fl,flc->fc", weights, values)
    if not cutoff:
        return np.broadcast_to(sums.sum(0) / totals.sum(), sums.shape)
    steps = sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(len(sums) - 1, len(sums))).tocsr()
    bends = steps[1:] - steps[:-1]
    # The weak tension keeps it level beyond the first and the last hoof.
    stiffness = totals.mean() * (bends.T @ bends / (2 * np.pi * cutoff) ** 4 + 0.1 * steps.T @ steps)
    return splu(sparse.csc_array(sparse.diags_array(totals) + stiffness)).solve(sums)
