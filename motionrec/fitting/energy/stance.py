"""While a hoof bears weight, its sole lies flat on the floor and the knee above it is straight.

Without this, a horse with markers on its hooves alone trots crouching on tiptoe, because the average of all
poses is the best guess. One that a single camera sees floats.
"""

from dataclasses import replace

import numpy as np
from jaxtyping import Float
from scipy.ndimage import label, maximum_filter1d, minimum_filter1d

from motionrec.body.joints import JOINT_NAMES, LIMB_JOINTS
from motionrec.body.skinning import Body
from motionrec.fitting.scene import Scene, Stance

LIMBS = ("left_fore", "right_fore", "left_hind", "right_hind")
SOLES = tuple(f"{limb}_{end}" for limb in LIMBS for end in ("toe", "heel"))
_ON_HOOF = ("hoof", "toe", "heel")
CLEARANCE = 0.015
"""Metres above its lowest at which a hoof is mostly off the ground."""
LONGEST_SWING, BREAKOVER = 0.8, 0.07
"""Seconds."""
STANDING_SD = {"fore": (np.inf, 0.2, 0.03, 0.25, np.inf), "hind": (np.inf, 0.2, 0.12, 0.25, np.inf)}
"""Radians from standing square, for a loaded limb's joints from the top down."""


def has_soles(model: Body) -> bool:
    return tuple(model.joint_names) == JOINT_NAMES and {*SOLES} <= {*model.landmark_names}


def with_marker_stance(scene: Scene, model: Body) -> Scene:
    """For each limb that has a marker on its hoof, and nothing observed on its knee or fetlock."""
    if not scene.markers or not has_soles(model):
        return scene
    places = [str(scene.correspondences[index].place) for index in scene.markers.correspondences]
    loads, heights = np.zeros((2, scene.frames, len(SOLES)), np.float32)
    for index, limb in enumerate(LIMBS):
        hoof = next((place for place in places if place.removeprefix(f"{limb}_") in _ON_HOOF), None)
        if hoof is None or _joints_observed(scene, limb):
            continue
        seen = scene.markers.weights[:, places.index(hoof)] > 0
        height = scene.markers.positions[:, places.index(hoof), 2]
        load = seen * np.exp(-np.square(clearances(height, seen, scene.fps) / CLEARANCE).clip(max=12))
        pair = slice(2 * index, 2 * index + 2)
        rest = model.landmarks([hoof, *SOLES[pair]]).of(model.template)[:, 2]
        loads[:, pair] = load[:, None]
        heights[:, pair] = height[:, None] + rest[1:] - rest[0]
    return _with_stance(scene, model, loads, heights) if loads.any() else scene


def with_floor(
    scene: Scene,
    model: Body,
    loads: Float[np.ndarray, "frames limbs"],
    floor: Float[np.ndarray, "frames 3"],
) -> Scene:
    """Planted hooves lie still on the floor, and none sinks into it. `floor` is the path of a point of it."""
    # The heel leaves the ground first, as the hoof rolls over its toe.
    ahead = np.minimum(np.arange(scene.frames) + round(BREAKOVER * scene.fps), scene.frames - 1)
    both = np.stack([loads, np.minimum(loads, loads[ahead])], -1).reshape(scene.frames, -1)
    rest = model.landmarks(SOLES).of(model.template)[:, 2]
    heights = floor[:, 2:] + rest - np.repeat(rest[::2], 2)
    return _with_stance(scene, model, both, heights, floor)


def clearances(height: np.ndarray, seen: np.ndarray, fps: float) -> np.ndarray:
    """A hoof's height above the line of its lowest places, which may slope."""
    span = 2 * round(LONGEST_SWING * fps / 2) + 1
    return height - maximum_filter1d(minimum_filter1d(np.where(seen, height, 1e6), span), span)


def _joints_observed(scene: Scene, limb: str) -> bool:
    side, end = limb.split("_")
    joints = (f"{side}_{'carpus' if end == 'fore' else 'hock'}", f"{limb}_fetlock")
    return any(correspondence.place in joints for correspondence in scene.correspondences)


def _with_stance(
    scene: Scene, model: Body, loads: np.ndarray, heights: np.ndarray, floor: np.ndarray | None = None
) -> Scene:
    precisions = np.zeros((scene.frames, 3 * model.num_joints - 3), np.float32)
    for index, limb in enumerate(LIMBS):
        if not _joints_observed(scene, limb):
            spreads = STANDING_SD[limb.split("_")[1]]
            precisions[:, 3 * LIMB_JOINTS[index] - 2] = loads[:, 2 * index + 1, None] / np.square(spreads)
    stance = Stance(model.landmarks(SOLES), loads.astype("f4"), heights.astype("f4"), precisions)
    if floor is not None:
        steps = label(loads[:, ::2] > 0.5, [[0, 1, 0]] * 3)[0]
        stance = replace(stance, floor=floor.astype(np.float32), steps=steps)
    return replace(scene, stance=stance)
