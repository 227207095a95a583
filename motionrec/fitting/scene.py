"""What was observed of a recording, and the same with its points matched to places on the model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int

from motionrec.body.names import match_names
from motionrec.body.skinning import Body, SurfacePoints
from motionrec.core.camera import Camera
from motionrec.core.errors import InputError
from motionrec.core.masks import Masks
from motionrec.core.points import OWN_SCORER, Keypoints, Markers
from motionrec.io.files.text import plain_name

Place = str | int
"""A landmark's name, or a vertex."""

UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True)
class View:
    camera: Camera
    keypoints: Keypoints | None = None
    masks: Masks | None = None
    rough_masks: bool = False  # a tracker's, which guess under the saddle and show no detail of the skin


@dataclass(frozen=True)
class Observations:
    """Everything in it has `frames` frames, taken at the same moments.

    `names` gives the place of points whose names are not known aliases; None leaves a point out.
    `notes` say what was assumed in reading it, and `warnings` what may make it wrong.
    """

    frames: int
    fps: float
    markers: Markers | None = None
    views: Sequence[View] = ()
    names: Mapping[str, Place | None] = field(default_factory=dict)
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Correspondence:
    """A marker or keypoint on the model. With `centre`, one on a limb stands for the joint under the skin."""

    name: str
    place: Place
    marker: bool
    centre: bool = False


@dataclass(frozen=True)
class PointTracks:
    """Observed points. A missing one has weight 0.

    A name whose side depends on the camera, such as `Eye`, has two tracks with one `column`: the left
    correspondence's, then the right's.
    """

    positions: Float[np.ndarray, "frames tracks axes"]
    weights: Float[np.ndarray, "frames tracks"]
    correspondences: Int[np.ndarray, " tracks"]
    columns: Int[np.ndarray, " tracks"]

    def select(self, frames: np.ndarray) -> Self:
        return replace(self, positions=self.positions[frames], weights=self.weights[frames])

    def extent(self) -> float:
        """The usual length of the longest side of the box around a frame's points."""
        step = len(self.weights) // 1000 + 1
        shown = zip(self.positions[::step], self.weights[::step] > 0, strict=True)
        sides = [np.ptp(frame[seen], axis=0).max() for frame, seen in shown if seen.any()]
        return float(np.median(sides or np.inf)) or np.inf

    @property
    def side_pairs(self) -> Int[np.ndarray, " pairs"]:
        """The first of each two tracks that share a column."""
        return np.flatnonzero(np.diff(self.columns) == 0)


@dataclass(frozen=True)
class MatchedView:
    camera: Camera
    tracks: PointTracks | None
    masks: Masks | None
    rough_masks: bool = False

    @property
    def observes(self) -> bool:
        return self.tracks is not None or self.masks is not None

    def select(self, frames: np.ndarray) -> Self:
        masks = self.masks and replace(self.masks, contours=[self.masks.contours[frame] for frame in frames])
        return replace(self, tracks=self.tracks and self.tracks.select(frames), masks=masks)


@dataclass(frozen=True)
class Stance:
    """How surely toes and heels are on the ground, at what height, and what that says of each angle.

    For one camera, `floor` is the path of a point of the floor, which moves if the camera does. `steps`
    numbers each hoof's stays on it, and is 0 in the air.
    """

    points: SurfacePoints
    loads: Float[np.ndarray, "frames points"]
    heights: Float[np.ndarray, "frames points"]
    precisions: Float[np.ndarray, "frames angles"]
    floor: Float[np.ndarray, "frames 3"] | None = None
    steps: Int[np.ndarray, "frames limbs"] | None = None

    def select(self, frames: np.ndarray) -> Self:
        arrays: Any = {name: own[frames] for name, own in vars(self).items() if isinstance(own, np.ndarray)}
        return replace(self, **arrays)


@dataclass(frozen=True)
class Scene:
    frames: int
    fps: float
    correspondences: Sequence[Correspondence]
    markers: PointTracks | None
    views: Sequence[MatchedView]
    unmatched: Sequence[str] = ()
    stance: Stance | None = None
    side_on: bool = False
    """Whether a lone camera sees the animal from its side throughout."""

    def select(self, frames: np.ndarray) -> Self:
        return replace(
            self,
            frames=len(frames),
            markers=self.markers and self.markers.select(frames),
            views=[view.select(frames) for view in self.views],
            stance=self.stance and self.stance.select(frames),
        )

    def batches(self, max_frames: int) -> list[np.ndarray]:
        """The frames, in runs of equal length."""
        return np.array_split(np.arange(self.frames), -(-self.frames // max_frames))

    def every(self, step: int) -> np.ndarray:
        """Every `step`-th frame, and the last."""
        return np.unique(np.append(np.arange(0, self.frames, step), self.frames - 1))

    @property
    def tracks(self) -> list[PointTracks]:
        return [tracks for tracks in (self.markers, *(view.tracks for view in self.views)) if tracks]

    @property
    def has_masks(self) -> bool:
        return any(view.masks for view in self.views)

    @property
    def lone_camera(self) -> Camera | None:
        """The only source, where there is just one camera: then depth and scale are not measured."""
        cameras = [view.camera for view in self.views if view.observes]
        return cameras[0] if len(cameras) == 1 and not self.markers else None


def label(observations: Observations, model: Body, min_confidence: float) -> Scene:
    labeller = _Labeller(model, observations.names)
    markers = None
    if observations.markers:
        markers = labeller.tracks(observations.markers, np.ones(observations.markers.positions.shape[:2]))
    views = []
    for view in observations.views:
        tracks = None
        if view.keypoints:
            confidence = np.nan_to_num(view.keypoints.confidence).clip(0, 1)
            # Beyond the picture's edge a point was extrapolated or projected, and never seen.
            pixels = view.keypoints.positions
            inside = ((pixels >= -1) & (pixels <= (view.camera.size or np.inf))).all(-1)
            tracks = labeller.tracks(view.keypoints, confidence * inside * (confidence >= min_confidence))
        seen = view.masks if view.masks and any(view.masks.contours) else None
        views.append(MatchedView(view.camera, tracks, seen, view.rough_masks))
    scene = Scene(
        observations.frames, observations.fps, labeller.correspondences, markers, views, labeller.unmatched
    )
    if not scene.tracks and not scene.has_masks:
        remedy = "Give markers, confident keypoints or masks that show the animal."
        raise InputError("there is nothing to fit to", remedy=remedy)
    return scene


class _Labeller:
    def __init__(self, model: Body, names: Mapping[str, Place | None]) -> None:
        self.model = model
        self.names = {plain_name(name): place for name, place in names.items()}
        self.correspondences: list[Correspondence] = []
        self.unmatched: list[str] = []

    def tracks(self, points: Markers | Keypoints, weights: np.ndarray) -> PointTracks | None:
        """None if no point is ever seen, so that a blind camera does not count as measuring depth."""
        marker = isinstance(points, Markers)
        centre = isinstance(points, Keypoints) and points.scorer == OWN_SCORER
        correspondences, columns = [], []
        for column, places in enumerate(self._places(points.names)):
            name = points.names[column]
            # With no camera, nothing says which side a name such as `Hip` is on.
            if not places or (marker and len(places) > 1):
                self.unmatched += [] if name in self.unmatched else [name]
                continue
            for correspondence in (Correspondence(name, place, marker, centre) for place in places):
                self.correspondences += [] if correspondence in self.correspondences else [correspondence]
                correspondences.append(self.correspondences.index(correspondence))
                columns.append(column)
        if len(set(columns)) < min(3, len(points.names)):
            raise InputError(
                f"too few names are known: {', '.join(self.unmatched[:12])}",
                remedy="Give --names, a table of your names and the model's landmarks (docs/fitting.md).",
            )
        positions = points.positions[:, columns].astype(np.float32)
        seen = np.abs(positions).max(-1) < 1e7
        weights = (weights[:, columns] * seen).astype(np.float32)
        if not weights.any():
            return None
        return PointTracks(
            np.where(seen[..., None], positions, 0), weights, np.array(correspondences), np.array(columns)
        )

    def _places(self, names: Sequence[str]) -> list[list[Place]]:
        """For each name: no place, one, or its left and right."""
        known = set(self.model.landmark_names)
        found: list[list[Place]] = []
        for name, *sides in zip(names, match_names(names, "left"), match_names(names, "right"), strict=True):
            spellings = (plain_name(name), re.sub(r"^(.*:|id_?\d+_)", "", plain_name(name)))
            if spelt := next((spelt for spelt in spellings if spelt in self.names), None):
                found.append(self._chosen(name, self.names[spelt]))
            else:
                found.append([side for side in dict.fromkeys(sides) if side and side in known])
        return found

    def _chosen(self, name: str, place: Place | None) -> list[Place]:
        if place is None:
            return []
        if isinstance(place, int):
            if not 0 <= place < len(self.model.template):
                remedy = f"The model has {len(self.model.template)}, counted from 0."
                raise InputError(f"{name!r} is mapped to vertex {place}", remedy=remedy)
            return [place]
        sides = [match_names([place], side)[0] or place for side in ("left", "right")]
        sides = [place] if place in self.model.landmark_names else sides
        self.model.landmarks(sides)
        return list(dict.fromkeys(sides))
