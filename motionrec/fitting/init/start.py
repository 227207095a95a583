"""A first placement of the standing model on every frame, whichever way the animal faces."""

import re
from dataclasses import dataclass, replace

import cv2
import numpy as np
from jaxtyping import Float, Int
from scipy.spatial.transform import Rotation

from motionrec.body.surface import nearest_rotations
from motionrec.core.camera import Camera
from motionrec.core.errors import InputError
from motionrec.core.masks import mask_iou
from motionrec.fitting.energy.raster import silhouette
from motionrec.fitting.individual import Individual
from motionrec.fitting.scene import UP, MatchedView, PointTracks, Scene
from motionrec.fitting.state import State

RATE = 10.0
"""Placements a second. The frames between them are interpolated."""
HEADINGS = Rotation.from_rotvec(np.outer(np.arange(24) * np.pi / 12, UP)).as_matrix()
TURN_COST = 0.3
"""Of the misfit, which runs from 0 to 1, for a radian between two placements."""
_BATCH = 256
_THUMBNAIL = 48


@dataclass(frozen=True)
class Standing:
    """The model in its mean pose, about its root. `firmness` is less for correspondences that swing."""

    correspondences: Float[np.ndarray, "correspondences 3"]
    firmness: Float[np.ndarray, " correspondences"]
    vertices: Float[np.ndarray, "vertices 3"]
    faces: np.ndarray
    root: Float[np.ndarray, "3"]

    @classmethod
    def of(cls, individual: Individual, shape: np.ndarray) -> "Standing":
        model = individual.model
        pose = np.pad(model.prior.mean, (3, 0))[None]
        skeleton = model.skeleton(individual.blend(shape), pose, pose[:, :3])
        torso = np.array([not re.search("Leg|Toe|Foot|Tail|Head", n) for n in model.joint_names])
        root = skeleton.joints[0, 0]
        correspondences, vertices = (
            model.skin(skeleton, points)[0] - root for points in (individual.points, None)
        )
        firmness = 0.3 + 0.7 * individual.points.of(model.weights) @ torso
        return cls(correspondences, firmness, vertices, model.faces, root)


@dataclass(frozen=True)
class Placements:
    """`misfit` is NaN where a frame shows too little."""

    rotations: Float[np.ndarray, "frames 3 3"]
    positions: Float[np.ndarray, "frames 3"]
    misfit: Float[np.ndarray, " frames"]


def start(individual: Individual, scene: Scene, shape: np.ndarray) -> State:
    standing = Standing.of(individual, shape)
    for step in (max(round(scene.fps / RATE), 1), 1):
        frames = scene.every(step)
        placed = place(standing, scene.select(frames))
        if (known := np.isfinite(placed.misfit)).any():
            break
    else:
        remedy = "A fit needs three markers, three confident keypoints or a mask on some frame."
        raise InputError("no frame shows enough of the animal", remedy=remedy)
    poses = np.tile(np.pad(individual.model.prior.mean, (3, 0)), (known.sum(), 1))
    poses[:, :3] = Rotation.from_matrix(placed.rotations[known]).as_rotvec()
    state = State(shape, poses, (placed.positions[known] - standing.root).astype(np.float32))
    return state.interpolated(frames[known], scene.frames)


def place(standing: Standing, scene: Scene) -> Placements:
    """From markers, else keypoints, else masks: the first kind that places at least half as many frames."""
    options = [_from_markers(standing, scene.markers)] if scene.markers else []
    for method in (_from_keypoints, _from_masks):
        if not options or np.isfinite(options[-1].misfit).mean() < 0.5:
            parts = [method(standing, scene.select(frames)) for frames in scene.batches(_BATCH)]
            options.append(_steadiest(*map(np.concatenate, zip(*parts, strict=True))))
    counts = np.array([np.isfinite(option.misfit).sum() for option in options])
    return options[int(np.argmax(counts >= counts.max() / 2))]


def with_sides(scene: Scene, state: State) -> Scene:
    """Keep, of the two tracks of a name such as `Eye`, the one on the side that faces the camera."""
    left = state.leftwards()
    views = []
    for view in scene.views:
        if tracks := view.tracks:
            sees_left = ((view.camera.centre - state.trans) * left).sum(1, keepdims=True) > 0
            weights = tracks.weights.copy()
            weights[:, tracks.side_pairs] *= sees_left
            weights[:, tracks.side_pairs + 1] *= ~sees_left
            tracks = replace(tracks, weights=weights)
        views.append(replace(view, tracks=tracks))
    camera = scene.lone_camera
    side_on = camera is not None and np.quantile(np.abs(left @ camera.rotation[2]), 0.25) > 0.8
    return replace(scene, views=views, side_on=bool(side_on))


def _from_markers(standing: Standing, markers: PointTracks) -> Placements:
    """Procrustes, reweighted against outliers. A leaning to upright settles markers that lie on one line."""
    rest, seen = standing.correspondences[markers.correspondences], markers.positions.astype(float)
    firm = markers.weights * standing.firmness[markers.correspondences]
    weights = firm / (1 + (np.linalg.norm(seen - _middle(markers), axis=-1) / 2) ** 4)
    for _ in range(3):
        weights = (weights / weights.sum(1, keepdims=True).clip(1e-30))[..., None]
        there, here = (weights * seen).sum(1, keepdims=True), (weights * rest).sum(1, keepdims=True)
        rotations = nearest_rotations((weights * (seen - there)).mT @ (rest - here) + 0.02 * np.outer(UP, UP))
        errors = np.square((rest - here) @ rotations.mT + there - seen).sum(-1)
        weights = firm / (1 + errors / 0.4**2) ** 2
    misfit = 1 - weights.sum(1) / firm.sum(1).clip(1e-30)
    enough = (markers.weights > 0).sum(1) >= 3
    return Placements(rotations, (there - here @ rotations.mT)[:, 0], np.where(enough, misfit, np.nan))


def _from_keypoints(standing: Standing, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """The best position for each frame and heading, and its misfit."""
    views = [(view.camera, view.tracks) for view in scene.views if view.tracks]
    if not views:
        return _nowhere(scene)
    turned = [standing.correspondences[tracks.correspondences] @ HEADINGS.mT for _, tracks in views]
    firm = [(tracks.weights * standing.firmness[tracks.correspondences])[:, None] for _, tracks in views]
    distances = [np.linalg.norm(tracks.positions - _middle(tracks), axis=-1) for _, tracks in views]
    spreads = [
        _middle(replace(t, positions=d[..., None])) + 1 for d, (_, t) in zip(distances, views, strict=True)
    ]
    weights = [f * (d[:, None] < 4 * spread) for f, d, spread in zip(firm, distances, spreads, strict=True)]
    rays = [camera.rays(tracks.positions.astype(float)) for camera, tracks in views]
    for _ in range(3):
        positions = _onto_rays(list(zip([camera for camera, _ in views], rays, turned, weights, strict=True)))
        for index, (camera, tracks) in enumerate(views):
            errors = camera.project(turned[index] + positions[:, :, None]) - tracks.positions[:, None]
            weights[index] = firm[index] / (1 + np.square(errors).sum(-1) / (0.4 * spreads[index]) ** 2)
    misfit = 1 - sum(w.sum(-1) for w in weights) / sum(f.sum(-1) + 1e-30 for f in firm)
    counts = sum((np.delete(t.weights, t.side_pairs, 1) > 0).sum(1) for _, t in views)
    return positions, np.where(np.asarray(counts)[:, None] >= 3, misfit, np.nan)


def _from_masks(standing: Standing, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """The top and bottom of each mask give a position; its overlap with the model's, the misfit."""
    views = [view for view in scene.views if view.masks]
    if not views:
        return _nowhere(scene)
    low, high = standing.vertices.min(0), standing.vertices.max(0)
    ends = np.array([[(low[0] + high[0]) / 2, 0, height] for height in (high[2], low[2])]) @ HEADINGS.mT
    boxes = [_boxes(view) for view in views]
    seen = [box[:, 3] > box[:, 1] + 4 for box in boxes]
    rays = []
    for view, box, there in zip(views, boxes, seen, strict=True):
        pixels = np.stack([np.repeat(box[:, ::2].mean(1, keepdims=True), 2, 1), box[:, 1::2]], -1)
        rays.append((view.camera, view.camera.rays(pixels), ends, np.repeat(there[:, None, None], 2, 2)))
    positions = _onto_rays(rays)
    overlaps = np.zeros((scene.frames, len(HEADINGS)))
    turned = standing.vertices @ HEADINGS.mT
    for view, there in zip(views, seen, strict=True):
        for frame in np.flatnonzero(there).tolist():
            pixels = view.camera.project(turned + positions[frame, :, None])
            overlaps[frame] += _overlaps(view, frame, pixels, standing.faces)
    counts = np.sum(seen, 0)[:, None]
    return positions, np.where(counts > 0, 1 - overlaps / counts.clip(1), np.nan)


def _boxes(view: MatchedView) -> Float[np.ndarray, "frames 4"]:
    assert view.masks and view.camera.size
    corners = [np.concatenate(chains)[:, 0] if chains else np.zeros((1, 2)) for chains in view.masks.contours]
    return np.array([[*c.min(0), *c.max(0)] for c in corners]) * view.camera.size[0] / view.masks.size[0]


def _overlaps(view: MatchedView, frame: int, pixels: np.ndarray, faces: np.ndarray) -> list[float]:
    assert view.masks and view.camera.size
    chains = view.masks.contours[frame]
    x, y, width, height = cv2.boundingRect(np.concatenate(chains))
    zoom = _THUMBNAIL / max(width, height)
    side = 2 * _THUMBNAIL
    corner = np.array([x + width / 2, y + height / 2]) - _THUMBNAIL / zoom
    small = [np.rint((chain - corner) * zoom).astype(np.int32) for chain in chains]
    mask = cv2.drawContours(np.zeros((side, side), np.uint8), small, -1, 1, cv2.FILLED).view(bool)
    cells = (pixels * view.masks.size[0] / view.camera.size[0] - corner) * zoom
    return [mask_iou(mask, heading) for heading in silhouette(cells, faces, (side, side))]


def _onto_rays(
    views: list[tuple[Camera, np.ndarray, np.ndarray, np.ndarray]],
) -> Float[np.ndarray, "frames headings 3"]:
    """The shift that brings points (headings x points) nearest to their rays (frames x points), by weight."""
    matrix, right = 1e-9 * np.eye(3), np.zeros(3)
    for camera, rays, points, weights in views:
        across = np.eye(3) - rays[..., None] * rays[..., None, :]
        matrix = matrix + (weights @ across.reshape(*across.shape[:2], 9)).reshape(len(rays), -1, 3, 3)
        wanted = (weights[..., None] * (camera.centre - points)).reshape(len(rays), len(points), -1)
        right = right + wanted @ across.reshape(len(rays), -1, 3)
    return np.linalg.solve(matrix, right[..., None])[..., 0]


def cheapest_path(
    costs: Float[np.ndarray, "steps states"], changes: Float[np.ndarray, "steps-1 to from"]
) -> Int[np.ndarray, " steps"]:
    """One state for each step, with the lowest sum of the states' and the changes' costs (Viterbi)."""
    totals = costs[0]
    came_from = []
    for own, change in zip(costs[1:], changes, strict=True):
        came_from.append((totals + change).argmin(1))
        totals = (totals + change).min(1) + own
    path = [totals.argmin()]
    for origins in reversed(came_from):
        path.append(origins[path[-1]])
    return np.array(path[::-1])


def _steadiest(positions: np.ndarray, misfit: np.ndarray) -> Placements:
    """One heading for each frame, with the lowest misfit and turning in all."""
    turning = TURN_COST * np.arccos((HEADINGS[:, :, 0] @ HEADINGS[:, :, 0].T).clip(-1, 1))
    path = cheapest_path(np.nan_to_num(misfit), np.broadcast_to(turning, (len(misfit) - 1, *turning.shape)))
    frames = np.arange(len(path))
    return Placements(HEADINGS[path], positions[frames, path], misfit[frames, path])


def _nowhere(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros((scene.frames, len(HEADINGS), 3)), np.full((scene.frames, len(HEADINGS)), np.nan)


def _middle(tracks: PointTracks) -> Float[np.ndarray, "frames 1 axes"]:
    """The median of each frame's seen points."""
    seen = tracks.weights[..., None] > 0
    ordered = np.sort(np.where(seen | ~seen.any(1, keepdims=True), tracks.positions, np.inf), 1)
    return np.take_along_axis(ordered, seen.sum(1, keepdims=True) // 2, 1)
