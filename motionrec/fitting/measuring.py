"""Measuring a finished fit: its points, its errors, and the frames that are not to be trusted."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from motionrec.body.skinning import Skeleton, SurfacePoints
from motionrec.core.camera import Camera
from motionrec.core.fit import Fit, Flag
from motionrec.core.masks import mask_iou
from motionrec.fitting.energy.raster import silhouette
from motionrec.fitting.energy.total import Energy, Stage
from motionrec.fitting.individual import fitted_model
from motionrec.fitting.init.sides import crossed_ends
from motionrec.fitting.result import FitResult, ViewResult
from motionrec.fitting.scene import MatchedView, Observations, PointTracks, Scene
from motionrec.fitting.state import State
from motionrec.runtime.parallel import on_cores

BATCH = 128
OUTLIER = 0.15
"""Metres at the animal."""
POOR_ERROR, POOR_SHARE, POOR_IOU = 0.07, 0.25, 0.6
MAX_LEAN = 25.0
"""Degrees to one side."""
MAX_SINKING = 0.08
"""Metres of a hoof below the floor."""
MASKS_ALONE_IOU, MASKS_ALONE_LEGS = 0.8, 0.8
"""With one mask and no points, the least overlap, and the least share of its lowest third that is covered."""


def summarise(
    energy: Energy,
    state: State,
    observations: Observations,
    notes: Sequence[str] = (),
    warnings: Sequence[str] = (),
) -> FitResult:
    """`energy` is that of the whole recording, with every point that was observed."""
    scene = energy.scene
    individual = energy.individual
    settings = energy.settings
    held, landmarks = individual.held(state.shape), individual.landmarks(state.shape)
    motion = replace(state, shape=state.shape[:0])

    def measure(frames: np.ndarray) -> dict[str, np.ndarray]:
        return _measure(Energy(held, scene.select(frames), settings), motion[frames], landmarks)

    measured = list(on_cores(measure, scene.batches(BATCH)))
    arrays = {name: np.concatenate([batch.pop(name) for batch in measured]) for name in list(measured[0])}
    vertex_offsets, joint_offsets = individual.offsets(state.shape)
    fit = Fit(
        betas=state.shape[: individual.num_betas],
        poses=state.poses,
        trans=state.trans,
        joints=arrays["joints"],
        fps=float(scene.fps),
        joint_names=list(individual.model.joint_names),
        parents=[int(parent) for parent in individual.model.parents],
        marker_names=[
            correspondence.name for correspondence in scene.correspondences if correspondence.marker
        ],
        markers=arrays["markers"],
        keypoint_names=_keypoint_names(scene),
        keypoints_2d=arrays["keypoints_2d"].swapaxes(0, 1),
        camera_names=[view.camera.name for view in scene.views],
        landmark_names=list(individual.model.landmark_names),
        landmarks=arrays["landmarks"],
        flags=arrays["flags"],
        scale="measured" if not scene.lone_camera else "height" if settings.height else "assumed",
        vertex_offsets=vertex_offsets,
        joint_offsets=joint_offsets,
        seen=_seen(scene, list(individual.model.landmark_names)),
        notes=list(notes),
        observed_markers=observations.markers and replace(observations.markers, fps=observations.fps),
        observed_keypoints={
            view.camera.name: replace(view.keypoints, fps=observations.fps)
            for view in observations.views
            if view.keypoints
        },
        name_table={
            name: place if isinstance(place, str) else "" for name, place in observations.names.items()
        },
        pixel_aspects=[view.camera.pixel_aspect for view in scene.views],
    )
    if not scene.tracks and (fit.flags & Flag.IMPLAUSIBLE > 0).mean() > 0.5:
        fit.flags |= Flag.IMPLAUSIBLE.value  # The other frames share their shape and, often, their mistake.
    _stand_on_floor(fit, scene)
    fit.warnings = [*warnings, *_warnings(fit, energy, state)]
    views = [
        ViewResult(view.camera, *(arrays[name][:, index] for name in ("pixel_errors", "extent", "iou")))
        for index, view in enumerate(scene.views)
    ]
    energies = {name.removeprefix("energy/"): arrays[name] for name in arrays if name.startswith("energy/")}
    notes = [*notes, *fit.warnings, *_advice(fit, scene, settings.height)]
    return FitResult(
        fit,
        arrays["errors"],
        arrays["marker_errors"],
        views,
        energies,
        list(scene.unmatched),
        notes,
        fitted_model(individual.base, fit),
        settings,
    )


def _stand_on_floor(fit: Fit, scene: Scene) -> None:
    """The fit was made around a still camera. With no calibration, it is given around a still floor."""
    stance, camera = scene.stance, scene.lone_camera
    if not stance or not camera or stance.floor is None or stance.steps is None:
        return
    fit.contacts = stance.steps > 0
    if not camera.placed:
        fit.camera_path = path = stance.floor[0] - stance.floor
        fit.trans = fit.trans + path
        fit.joints = fit.joints + path[:, None]
        fit.landmarks = fit.landmarks + path[:, None]


def _advice(fit: Fit, scene: Scene, height: float | None) -> Iterator[str]:
    if fit.scale == "assumed":
        yield "One camera cannot measure size, so the scale is assumed; give --height at the withers."
    if fit.scale == "measured" and height:
        yield "The height was not used, because the scale is measured."
    if scene.unmatched:
        yield f"Unmatched names, which were left out (see --names): {', '.join(scene.unmatched)}."


def _warnings(fit: Fit, energy: Energy, state: State) -> Iterator[str]:
    if not energy.scene.tracks:
        yield "Masks alone cannot tell left limbs from right ones; give keypoints or markers too."
    elif not energy.scene.side_on:
        sample = state[:: -(-len(state) // BATCH)]
        for end in crossed_ends(energy, sample):
            yield f"The {end} hooves cross throughout, so their left and right labels may be swapped."
    if (poor := (fit.flags & Flag.POOR_FIT > 0).mean()) > 0.5:
        yield f"{poor:.0%} of the frames fitted badly. Check the names, the calibration and the timing."
    elif (wrong := (fit.flags & (Flag.POOR_FIT | Flag.IMPLAUSIBLE) > 0).mean()) > 0.5:
        yield (
            f"On {wrong:.0%} of the frames the pose is not believable, or matches the picture badly. "
            "Film the whole horse from the side, or add keypoints or a second camera."
        )


def _seen(scene: Scene, landmarks: list[str]) -> np.ndarray:
    seen = np.zeros((scene.frames, len(landmarks)), bool)
    for tracks in scene.tracks:
        for correspondence, weights in zip(tracks.correspondences, tracks.weights.T, strict=True):
            place = scene.correspondences[correspondence].place
            if isinstance(place, str):
                seen[:, landmarks.index(place)] |= weights > 0
    return seen


def _keypoint_names(scene: Scene) -> list[str]:
    return list(
        dict.fromkeys(
            correspondence.name for correspondence in scene.correspondences if not correspondence.marker
        )
    )


def _measure(energy: Energy, state: State, places: SurfacePoints) -> dict[str, np.ndarray]:
    """Arrays whose first axis is the batch's frames. `places` are the landmarks'."""
    scene = energy.scene
    individual = energy.individual
    skeleton = energy.skeleton(state)
    correspondences, landmarks = (
        energy.model.skin(skeleton, points) for points in (individual.at_all(state.shape), places)
    )
    markers = correspondences[
        :, np.array([correspondence.marker for correspondence in scene.correspondences], bool)
    ]
    marker_errors = _errors(markers, scene.markers) if scene.markers else markers[..., 0]
    names = _keypoint_names(scene)
    pixels = np.zeros((scene.frames, len(scene.views), len(names), 2), np.float32)
    errors = np.full(pixels.shape[:3], np.nan, np.float32)
    extent = np.full(pixels.shape[:2], np.nan)
    iou = extent.copy()
    distances = [marker_errors]
    for index, view in enumerate(scene.views):
        projected = view.camera.project(correspondences)
        for column, name in enumerate(names):
            pixels[:, index, column] = _nearer_side(name, scene, view.camera, correspondences, projected)
        if tracks := view.tracks:
            apart = _errors(projected[:, tracks.correspondences], tracks)
            np.fmin.at(
                errors[:, index].T,
                [names.index(scene.correspondences[s].name) for s in tracks.correspondences],
                apart.T,
            )
            shown = np.where(tracks.weights[..., None] > 0, tracks.positions, np.nan)
            diagonal = np.linalg.norm(np.fmax.reduce(shown, 1) - np.fmin.reduce(shown, 1), axis=-1)
            extent[:, index] = np.where(diagonal > 0, diagonal, np.nan)
            distances.append(apart / energy.pixels_per_metre(view, skeleton)[:, None])
        if view.masks:
            iou[:, index] = _overlaps(energy, skeleton, view)[:, 0]
    costs = energy.costs(state, energy.terms(skeleton, Stage(1, 1)))
    metres = np.hstack(distances)
    counts = np.isfinite(metres).sum(1)
    return {
        "errors": np.where(counts > 0, np.nansum(metres, 1) / counts.clip(1), np.nan),
        "joints": skeleton.joints,
        "markers": markers,
        "landmarks": landmarks,
        "keypoints_2d": pixels,
        "marker_errors": marker_errors,
        "pixel_errors": errors,
        "extent": extent,
        "iou": iou,
        "flags": _flags(scene, metres, iou) | Flag.IMPLAUSIBLE.value * _implausible(energy, state, skeleton),
    } | {f"energy/{name}": cost for name, cost in costs.items()}


def _errors(fitted: np.ndarray, tracks: PointTracks) -> np.ndarray:
    return np.where(tracks.weights > 0, np.linalg.norm(fitted - tracks.positions, axis=-1), np.nan)


def _nearer_side(
    name: str, scene: Scene, camera: Camera, correspondences: np.ndarray, pixels: np.ndarray
) -> np.ndarray:
    options = np.array(
        [
            row
            for row, correspondence in enumerate(scene.correspondences)
            if correspondence.name == name and not correspondence.marker
        ]
    )
    nearest = np.linalg.norm(correspondences[:, options] - camera.centre, axis=-1).argmin(1)
    return pixels[np.arange(len(pixels)), options[nearest]]


def _overlaps(energy: Energy, skeleton: Skeleton, view: MatchedView) -> Float[np.ndarray, "frames 2"]:
    """The IoU with each mask, and how much of its legs, the lowest third, the model covers."""
    assert view.masks
    masks = view.masks
    faces = energy.model.faces
    pixels = view.camera.resized(masks.size).project(energy.model.skin(skeleton))
    overlaps = np.full((len(masks), 2), np.nan)
    for frame in (frame for frame, chains in enumerate(masks.contours) if chains):
        drawn, mask = silhouette(pixels[frame], faces, masks.size), masks.image(frame)
        rows = np.concatenate(masks.contours[frame])[:, 0, 1]
        legs = slice((rows.min() + 2 * rows.max()) // 3, rows.max() + 1)
        # A model whose legs run far out of the picture, where the mask's do not, has hidden them.
        hidden = rows.max() < len(mask) - 2 and pixels[frame, :, 1].max() > len(mask) + np.ptp(rows) / 4
        overlaps[frame] = (
            mask_iou(drawn, mask),
            0 if hidden else np.count_nonzero(drawn[legs] & mask[legs]) / np.count_nonzero(mask[legs]),
        )
    return overlaps


def _implausible(energy: Energy, state: State, skeleton: Skeleton) -> np.ndarray:
    """One camera can be matched by poses that no horse takes. Markers or two cameras measure the pose."""
    scene, model = energy.scene, energy.model
    wrong = np.zeros(scene.frames, bool)
    if not scene.lone_camera:
        return wrong.view(np.uint8)
    wrong |= np.abs(state.leftwards()[:, 2]) > np.sin(np.radians(MAX_LEAN))
    if not scene.tracks:
        view = next(view for view in scene.views if view.masks)
        wrong |= (_overlaps(energy, skeleton, view) < [MASKS_ALONE_IOU, MASKS_ALONE_LEGS]).any(1)
    if (stance := scene.stance) and stance.floor is not None:
        wrong |= (stance.heights - model.skin(skeleton, stance.points)[..., 2]).max(1) > MAX_SINKING
    return wrong.view(np.uint8)


def _flags(scene: Scene, distances: np.ndarray, iou: np.ndarray) -> np.ndarray:
    seen = np.isfinite(distances).sum(1)
    masked = np.array([view.masks is not None for view in scene.views], bool)
    raised = {
        Flag.NO_POINTS: (seen < 3) & bool(scene.tracks),
        Flag.EMPTY_MASK: np.isnan(iou[:, masked]).any(1),
        Flag.OUTLIERS: (distances > OUTLIER).any(1),
        Flag.POOR_FIT: ((distances > POOR_ERROR).sum(1) > POOR_SHARE * seen) | (iou < POOR_IOU).any(1),
    }
    return np.sum([int(flag) * frames for flag, frames in raised.items()], 0).astype(np.uint8)
