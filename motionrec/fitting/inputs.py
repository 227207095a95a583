"""From a trial's inputs to observations: each input with its camera, and everything on one clock."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from motionrec.core.camera import Camera, Size
from motionrec.core.errors import InputError
from motionrec.core.masks import Masks
from motionrec.core.points import Keypoints, Markers
from motionrec.fitting.scene import Observations, View
from motionrec.io.files.suffixes import VIDEO_SUFFIXES
from motionrec.io.horses.calibration import read_calibration
from motionrec.io.horses.trials import Trial, read_names, video_stem
from motionrec.io.points.reader import read_keypoints, read_markers
from motionrec.io.video.masks import read_masks
from motionrec.io.video.reader import Video, open_video
from motionrec.runtime.parallel import on_cores

Tracker = Callable[..., Any]
"""`motionrec.track`, or a function like it."""
ASSUMED_FPS = 30.0
MAX_SURPLUS_SHARE, MAX_SURPLUS_FRAMES = 0.05, 10
"""Recorders stop a moment apart. Inputs whose lengths differ by more may not have started together."""
_USUAL_SIZES = [(640, 480), (1280, 720), (1920, 1080), (1080, 1920), (2704, 1520), (3840, 2160)]


@dataclass
class Loaded:
    """`videos` has an entry for each view. `provenance` has the fields of `Fit` that describe its inputs."""

    observations: Observations
    videos: list[Video | None]
    provenance: dict[str, Any]


@dataclass
class _Source:
    """One camera's inputs as they were given, by kind, and what they hold."""

    name: str
    camera: Camera | None = None
    given: dict[str, Any] = field(default_factory=dict)
    video: Video | None = None
    keypoints: Keypoints | None = None
    masks: Masks | None = None
    video_frames: int = 0

    def read(self, trial: Trial) -> None:
        video, keypoints, masks = map(self.given.get, ("video", "keypoints", "masks"))
        self.video = video and open_video(video, trial.fps)
        self.keypoints = (
            read_keypoints(keypoints, trial.individual) if isinstance(keypoints, Path) else keypoints
        )
        self.masks = read_masks(masks) if isinstance(masks, Path) else masks

    def count(self) -> None:
        self.video_frames = self.video.count() if self.video else 0

    def track(self, tracker: Tracker, trial: Trial) -> list[str]:
        """Take keypoints from the video, and masks if there are none. Returns notes."""
        if not self.video:
            return []
        try:
            horse = tracker(self.video, individual=trial.individual, fps=trial.fps)
        except InputError as error:
            if not self.masks:
                raise
            return [f"The video could not be tracked, so its masks are used alone: {error}"]
        self.keypoints = horse.keypoints
        self.masks = self.masks or horse.masks
        self.given = dict.fromkeys(("keypoints", "masks")) | self.given
        # A cut moves the camera at once, so the frames beside it are left without points, and flagged.
        for cut in horse.cuts:
            self.keypoints.confidence[max(cut - 2, 0) : cut + 2] = 0
        return []

    def label(self, kind: str) -> str:
        return str(self.given[kind]) if isinstance(self.given[kind], Path) else f"camera {self.name}'s {kind}"

    def video_beside(self) -> Video | None:
        """Trackers write beside the video, which knows the rate and the picture's size."""
        path = self.given.get("keypoints")
        for file in sorted(path.parent.iterdir()) if isinstance(path, Path) else ():
            if file.stem == video_stem(self.given["keypoints"]) and file.suffix.lower() in VIDEO_SUFFIXES:
                with suppress(InputError):
                    return open_video(file)
        return None


def load(trial: Trial, max_frames: int | None = None, track: Tracker | None = None) -> Loaded:
    """Read a trial's inputs, and cut them to the frames that all of them have.

    With `track`, videos are tracked if there are no keypoints, unless markers place the horse in them.
    """
    if not (trial.markers or trial.keypoints or trial.masks or (track and trial.videos)):
        remedy = "Give --video, --markers, --keypoints or --masks."
        raise InputError("there is nothing to fit to", remedy=remedy)
    for name, value in (("--fps", trial.fps), ("--focal", trial.focal)):
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{name} is {value:g}", remedy="Give a positive number.")
    names = read_names(trial.names) if isinstance(trial.names, Path) else trial.names or {}
    sources = _assign(trial)
    markers = trial.markers
    if isinstance(markers, Path):
        markers = read_markers(markers, trial.individual, unit=trial.unit, up=trial.up)
    if markers and not sources:
        markers = replace(markers, fps=trial.fps or markers.fps)
        if not markers.fps:
            raise InputError(f"{_marker_label(trial)} states no frame rate", remedy="Give --fps.")
    list(on_cores(lambda source: source.read(trial), sources))
    notes: list[str] = []
    if track and not trial.keypoints:
        if len(sources) > 1 and not markers and not trial.calibration:
            raise InputError("several cameras need a calibration", remedy="Give --calibration, or one video.")
        for source in sources:
            if not (markers and source.camera and source.camera.placed):
                notes += source.track(track, trial)

    read = [points for points in (markers, *(source.keypoints for source in sources)) if points]
    notes += [note for points in read for note in points.notes]
    warnings = [warning for points in read for warning in points.warnings]
    fps = trial.fps or _video_rate(sources) or (markers.fps if markers else None)
    if not fps:
        notes.insert(0, f"No file states the frame rate, so {ASSUMED_FPS:g} frames/s is assumed; give --fps.")
    list(on_cores(_Source.count, sources))
    first = _first_frame(sources)
    timed = markers and _on_video_clock(markers, fps)
    frames = _shared_length(trial, sources, first, timed, notes)
    frames = min(frames, max_frames or frames)
    views = []
    for source in sources:
        camera = _camera(source, trial.focal, notes)
        if markers and source.keypoints and source.label("keypoints").lower().endswith(".npz"):
            notes.append("PFERD's keypoints are projections of its markers, so only the markers are used.")
            source.keypoints = None
        keypoints = source.keypoints and _cut(source.keypoints, first, frames)
        masks = source.masks and replace(source.masks, contours=source.masks.contours[:frames])
        masks = masks and masks.in_proportion_to(camera.size or masks.size)
        views.append(View(camera, keypoints, masks, rough_masks=bool(masks) and not source.given["masks"]))
    timed = timed and replace(timed, positions=timed.positions[:frames])
    provenance = {
        "observed_markers": markers,
        "observed_keypoints": {s.name: replace(s.keypoints, fps=fps) for s in sources if s.keypoints},
        "first_frame": markers.start if markers and not sources else first,
        "inputs": [path.name for path in trial.files],
    }
    observations = Observations(
        frames, fps or ASSUMED_FPS, timed, views, names, [*dict.fromkeys(notes)], warnings
    )
    return Loaded(observations, [source.video for source in sources], provenance)


def pick_camera(path: Path, cameras: Sequence[Camera]) -> Camera:
    """The camera that is named, or whose serial number stands, in the file's name or else its folders'."""
    if len(cameras) == 1:
        return cameras[0]
    own = video_stem(path) if path.is_file() else path.name
    for text in (own, *(folder.name for folder in path.absolute().parents[:2])):
        merits = [_mention(_words(text), _words(camera.name)) for camera in cameras]
        best = [camera for camera, merit in zip(cameras, merits, strict=True) if merit == max(merits) > 0]
        if len(best) == 1:
            return best[0]
        if best:
            problem = f"its name fits cameras {' and '.join(camera.name for camera in best)}"
            raise InputError(problem, file=path, remedy="Rename it to hold one camera's name.")
    remedy = f"Put one of these in its name: {', '.join(camera.name for camera in cameras)}."
    raise InputError(f"unknown camera {video_stem(path)!r}", file=path, remedy=remedy)


def _words(text: str) -> list[str]:
    words = re.findall(r"\d+|[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))
    return [word.lstrip("0").casefold() or "0" for word in words]


def _mention(words: list[str], name: list[str]) -> float:
    starts = [index for index in range(len(words)) if name and words[index : index + len(name)] == name]
    if starts:
        return len(name) + 0.5 * any(index and words[index - 1].startswith("cam") for index in starts)
    return 0.5 * any(word.isdecimal() and len(word) > 3 and word in words for word in name[-1:])


def _assign(trial: Trial) -> list[_Source]:
    """In the calibration's order. With none, inputs belong together by name, or else by their order."""
    cameras = [
        c for one in trial.calibration for c in (read_calibration(one) if isinstance(one, Path) else [one])
    ]
    sources = [_Source(camera.name, camera) for camera in cameras]
    for kind, given in (("video", trial.videos), ("keypoints", trial.keypoints), ("masks", trial.masks)):
        entries = given.items() if isinstance(given, Mapping) else [(None, one) for one in given]
        for order, (name, one) in enumerate(entries):
            if isinstance(one, Path) and not one.exists():
                raise InputError("no such file or folder", file=one, remedy="Check the path.")
            if name is None and isinstance(one, Path) and cameras:
                name = pick_camera(one, cameras).name
            elif name is None and len(cameras) > 1 and len(given) != len(cameras):
                remedy = f"Give them by camera, as {kind}={{{cameras[0].name!r}: ...}}."
                raise InputError(f"{len(given)} {kind} are given for {len(cameras)} cameras", remedy=remedy)
            source = _source_for(sources, name, one, kind, order)
            if cameras and not source.camera:
                remedy = f"Choose from {', '.join(camera.name for camera in cameras)}."
                raise InputError(f"unknown camera {source.name!r}", place=kind, remedy=remedy)
            if kind in source.given:
                problem = f"camera {source.name!r} already has {source.label(kind)} as its {kind}"
                file = one if isinstance(one, Path) else None
                raise InputError(problem, file=file, remedy="Give one for each camera of the calibration.")
            source.given[kind] = one
    return [source for source in sources if source.given]


def _source_for(sources: list[_Source], name: str | None, given: Any, kind: str, order: int) -> _Source:
    """The source of that name, or a free one: that which the file is named after, the first, or a new one."""
    stem = video_stem(given) if isinstance(given, Path) else "camera"
    options = [source for source in sources if source.name == name]
    if name is None:
        free = [source for source in sources if kind not in source.given]
        options = [source for source in free if re.match(rf"{re.escape(source.name)}(?![^\W_])", stem)]
        options = sorted(options, key=lambda source: -len(source.name)) or free
        name = f"{stem} {order + 1}" if any(source.name == stem for source in sources) else stem
    if not options:
        sources.append(_Source(name))
    return (options or sources[-1:])[0]


def _marker_label(trial: Trial) -> str:
    return str(trial.markers) if isinstance(trial.markers, Path) else "the marker array"


def _video_rate(sources: Sequence[_Source]) -> float | None:
    stated = {s.label("video"): s.video.fps for s in sources if s.video and s.video.fps_is_known}
    stated |= {
        s.label("keypoints"): s.keypoints.fps
        for s in sources
        if s.keypoints and s.keypoints.fps and s.given["keypoints"]
    }
    if stated and max(stated.values()) > 1.02 * min(stated.values()):
        rates = ", ".join(f"{name} {rate:g}" for name, rate in stated.items())
        remedy = "Give cameras that ran together, or --fps if the files state their rate wrongly."
        raise InputError(f"the frame rates differ: {rates}", remedy=remedy)
    of_masks = [s.masks.fps for s in sources if s.masks and s.masks.fps and s.given["masks"]]
    beside = (video.fps for source in sources if (video := source.video_beside()) and video.fps_is_known)
    return next(iter(stated.values()), None) or next(beside, None) or next(iter(of_masks), None)


def _first_frame(sources: Sequence[_Source]) -> int:
    """Keypoints may begin within a video. Pictures that are as few as they are were cut with them."""
    tracked = [source.keypoints for source in sources if source.keypoints]
    first = min((keypoints.start for keypoints in tracked), default=0)
    lengths = [s.video_frames if s.video else len(s.masks or ()) for s in sources if s.video or s.masks]
    if not first or not lengths:
        return first
    end = min(keypoints.start + len(keypoints) for keypoints in tracked)
    return first if abs(end - first - min(lengths)) < abs(end - min(lengths)) else 0


def _shared_length(
    trial: Trial, sources: Sequence[_Source], first: int, markers: Markers | None, notes: list[str]
) -> int:
    lengths = {s.label("video"): s.video_frames for s in sources if s.video}
    lengths |= {s.label("masks"): len(s.masks) for s in sources if s.masks}
    lengths |= {
        s.label("keypoints"): s.keypoints.start + len(s.keypoints) - first for s in sources if s.keypoints
    }
    lengths |= {_marker_label(trial): len(markers)} if markers else {}
    shortest = min(lengths, key=lengths.__getitem__)
    longest = max(lengths, key=lengths.__getitem__)
    frames = lengths[shortest]
    if surplus := lengths[longest] - frames:
        problem = f"has {frames} frames, but {longest} has {lengths[longest]}"
        if surplus > np.clip(MAX_SURPLUS_SHARE * frames, 2, MAX_SURPLUS_FRAMES) and not trial.starts_together:
            remedy = "Give files of one recording, cut to the same start and end."
            raise InputError(problem, file=shortest, remedy=remedy)
        notes.append(f"{shortest} {problem}. The first {frames} of each input are fitted.")
    return frames


def _cut(keypoints: Keypoints, first: int, frames: int) -> Keypoints:
    before = ((keypoints.start - first, 0), (0, 0))
    positions = np.pad(keypoints.positions.astype(float), (*before, (0, 0)), constant_values=np.nan)
    confidence = np.pad(keypoints.confidence, before)
    return replace(keypoints, positions=positions[:frames], confidence=confidence[:frames], start=first)


def _on_video_clock(markers: Markers, fps: float | None) -> Markers:
    """Markers at the moments of the video's frames. Both start together."""
    if not fps or not markers.fps or abs(fps / markers.fps - 1) < 0.002:
        return markers
    moments = np.round(np.arange(math.ceil(len(markers) * fps / markers.fps)) * markers.fps / fps, 4)
    moments = moments[moments < len(markers)]
    before = markers.positions[moments.astype(int)]
    after = markers.positions[np.ceil(moments).astype(int).clip(max=len(markers) - 1)]
    return replace(markers, positions=before + (moments % 1)[:, None, None] * (after - before), fps=fps)


def _camera(source: _Source, focal: float | None, notes: list[str]) -> Camera:
    camera, masks = source.camera, source.masks
    video = source.video or (None if camera and camera.size else source.video_beside())
    aspect = video.pixel_aspect if video else 1.0
    size = (video.width, video.height) if video else camera and camera.size
    if camera and not size:
        size = _size_around(camera, masks)
    size = size or (masks.size if masks else _size_holding(source.keypoints))
    for kind, other in (("masks", masks and masks.size), ("video", camera and camera.size)):
        # Masks and calibrations of a video whose pixels are not square may be of its picture as shown.
        if other and not np.isclose(other[0] * size[1] / (other[1] * size[0]), [1, aspect], 0.02).any():
            sizes = f"{size[0]}x{size[1]} and {other[0]}x{other[1]}"
            problem = f"{sizes} are both given as camera {source.name}'s size"
            raise InputError(problem, file=source.label(kind), remedy="Give uncropped files of this camera.")
    if camera:
        return camera.resized(size)
    if not video and not masks:
        notes.append(f"No file states the picture's size, so {size[0]}x{size[1]} is assumed; give --video.")
    return Camera.assumed(source.name, size, focal, aspect)


def _size_around(camera: Camera, masks: Masks | None) -> Size:
    """For a calibration that stores no size: the masks', unless they were scaled."""
    doubled = 2 * camera.matrix[:2, 2] + 1
    factor = 1.0
    if masks and not 0.8 < (ratio := doubled[0] / masks.size[0]) < 1.25:
        factor = round(ratio * 2) / 2 if ratio > 1 else 1 / round(1 / ratio)
    width, height = np.multiply(masks.size, factor) if masks else doubled
    return round(width), round(height)


def _size_holding(keypoints: Keypoints | None) -> Size:
    seen = keypoints.positions[keypoints.confidence > 0] if keypoints else np.zeros((0, 2))
    right, bottom = np.nanquantile(seen, 0.99, axis=0) if len(seen) else (0, 0)
    own = (math.ceil(1.1 * right), math.ceil(1.1 * bottom))
    return next((size for size in _USUAL_SIZES if right <= size[0] and bottom <= size[1]), own)
