"""A recording to analyse or classify: markers, keypoints or a fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np

from motionrec.body.names import match_names
from motionrec.core.errors import InputError
from motionrec.core.fit import Fit
from motionrec.core.points import Keypoints, Markers, Points
from motionrec.gait.camera.side_view import TrotTiming
from motionrec.gait.trajectories import PART_LANDMARKS, Trajectories, outranking, trajectories_of
from motionrec.io.horses.fits import is_fit, read_fit
from motionrec.io.points.reader import read_points

MIDLINE = {"head": "poll", "withers": "withers", "pelvis": "croup"}  # the points that are measured on a video
SomePoints = TypeVar("SomePoints", bound=Points)


@dataclass(frozen=True)
class ReadOptions:
    """What a file does not say, or says wrongly."""

    fps: float | None = None
    individual: str | None = None
    unit: str | None = None
    up: str | None = None
    names: Path | None = None  # a table of the points' names and their landmarks

    def __post_init__(self) -> None:
        if self.fps is not None and not 0 < self.fps < 1e5:
            raise InputError(f"{self.fps:g} is not a frame rate", remedy="Give frames a second, such as 60.")


@dataclass(frozen=True)
class VideoChecks:
    """What a video's frames show besides the keypoints that were measured and steadied on them."""

    second: Keypoints  # the `MIDLINE` points by one of their two ways alone; missing where not measured
    ground_seen: float  # from 0 to 1: how well the ground beside the horse showed the camera's motion
    circle: str | None  # the condition, if the horse went round the camera
    timing: TrotTiming | None = None  # if its strides are as quick as a trot's
    pace: np.ndarray | None = None  # on each frame, the pixels that it goes to the right over the ground


@dataclass(frozen=True)
class Recording:
    path: Path  # empty for points that are in memory
    points: Points
    fit: Fit | None = None
    video: VideoChecks | None = None

    @property
    def name(self) -> str:
        """Every fit's file has the same name, so its folder's is added."""
        if self.path.name == "fit.npz":
            return f"{self.path.parent.name}/fit.npz"
        return self.path.name or type(self.fit or self.points).__name__.lower()

    @cached_property
    def trajectories(self) -> Trajectories:
        return trajectories_of(self.points)

    @property
    def observed(self) -> tuple[str, ...]:
        """The points that were measured or, in a fit, that stand for those that were."""
        if self.fit is None:
            return self.points.names
        seen = {*match_names(self.fit.keypoint_names), *match_names(self.fit.keypoint_names, "right")}
        return tuple(self.fit.marker_names or [name for name in self.fit.landmark_names if name in seen])

    def fitted(self, wanted: str) -> Fit:
        if self.fit is None:
            remedy = "Run `motionrec fit` on it and give the fit.npz, or use data.input=markers."
            raise InputError(f"the input {wanted!r} needs a fit", file=self.path, remedy=remedy)
        return self.fit


Source = Recording | Points | Fit | Path | str


def read_recording(source: Source, options: ReadOptions = ReadOptions()) -> Recording:
    """A file of markers or keypoints, a fit's file or folder, or one of those already in memory."""
    if isinstance(source, Recording):
        return source
    source = getattr(source, "fit", source)  # what `motionrec.fit` returns holds the fit
    path = Path(source) if isinstance(source, Path | str) else Path()
    if isinstance(source, Path | str):
        if (path / "fit.npz").is_file() or is_fit(path):
            source = read_fit(path)
        else:
            source = read_points(path, options.individual, unit=options.unit, up=options.up)
    if not isinstance(source, Points | Fit):
        remedy = "Give a path, a Fit, or an array wrapped with its names in motionrec.Markers or Keypoints."
        raise InputError(f"{type(source).__name__} is not a recording", remedy=remedy)
    fit = source if isinstance(source, Fit) else None
    if fit and not fit.trusted.any():
        remedy = "See the fit's report, correct its inputs and fit again."
        raise InputError("every frame is flagged as fitted badly or empty", file=path, remedy=remedy)
    points = fitted_points(source) if isinstance(source, Fit) else source
    if options.names:
        points = renamed(points, _name_table(Path(options.names), points))
    return Recording(path, replace(points, fps=options.fps or points.fps), fit)


def renamed(points: SomePoints, table: Mapping[str, str]) -> SomePoints:
    """The points under the landmarks that the table gives them. It leaves out those that it gives none."""
    chosen = set(table.values())
    # A point that the user chose for a landmark beats one whose name happens to match it.
    kept = [
        name
        for name, match in zip(points.names, match_names(points.names), strict=True)
        if table.get(name, match not in chosen)
    ]
    return replace(points[kept], names=tuple(table.get(name, name) for name in kept)) if table else points  # type: ignore[return-value]


def _name_table(path: Path, points: Points) -> dict[str, str]:
    from motionrec.io.files.text import key
    from motionrec.io.horses.trials import read_names

    own = {key(name): name for name in points.names}
    table = {}
    for name, place in read_names(path).items():
        if isinstance(place, str) and not match_names([place])[0]:
            remedy = "Use a name such as withers or left_fore_hoof."
            raise InputError(f"{place!r} is not a landmark", file=path, remedy=remedy)
        if key(name) in own and not isinstance(place, int):  # a vertex means something only to a fit
            table[own[key(name)]] = match_names([place or ""])[0] or ""
    if not table:
        remedy = f"The recording has {', '.join(points.names[:12])}."
        raise InputError("gives a landmark to none of the recording's points", file=path, remedy=remedy)
    return table


def fitted_points(fit: Fit) -> Markers:
    """A fit's markers, which sit where the real ones did, then its landmarks for whatever they lack."""
    names = [fit.name_table.get(name) or name for name in fit.marker_names]
    marked = match_names(names)
    covered = {*marked, *outranking(marked)}
    extra = [index for index, name in enumerate(fit.landmark_names) if name not in covered]
    own = [fit.landmark_names[index] for index in extra]
    positions = _as_observed(fit, np.concatenate([fit.markers, fit.landmarks[:, extra]], 1), [*marked, *own])
    notes = list(fit.notes)
    if left_out := np.count_nonzero(~fit.trusted):
        notes.append(f"{left_out} of {fit.frames} frames were fitted badly or empty, and were left out.")
    return Markers(
        positions,
        (*names, *own),
        fit.fps,
        notes=tuple(notes),
        start=fit.first_frame,
        warnings=tuple(fit.warnings),
    )


def observations(fit: Fit) -> list[Points]:
    """The markers and each camera's keypoints that a fit was made from, in square pixels."""
    aspects = dict(zip(fit.camera_names, fit.pixel_aspects, strict=False))
    views = [
        replace(keypoints, positions=keypoints.positions * [aspects.get(camera, 1), 1])
        for camera, keypoints in fit.observed_keypoints.items()
    ]
    observed: list[Points] = [*([fit.observed_markers] if fit.observed_markers else []), *views]
    return [renamed(points, fit.name_table) for points in observed]


def projected_points(fit: Fit) -> Keypoints:
    """The model's keypoints in a fit's first camera."""
    positions = _as_observed(fit, fit.keypoints_2d[0], match_names(fit.keypoint_names))
    return Keypoints(
        positions, np.isfinite(positions[..., 0]).astype(float), tuple(fit.keypoint_names), fit.fps
    )


def _as_observed(fit: Fit, positions: np.ndarray, landmarks: list[str | None]) -> np.ndarray:
    """Where nothing was observed, the model's guess must not pass for a measurement."""
    positions = positions.astype(float)
    positions[~fit.trusted] = np.nan
    for column, name in enumerate(landmarks):
        if name in PART_LANDMARKS and name in fit.landmark_names:
            positions[~fit.seen[:, fit.landmark_names.index(name)], column] = np.nan
    return positions
