"""Measuring an examination's recordings, and keeping the results so that none is measured twice."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from motionrec.core.errors import InputError
from motionrec.core.points import OWN_SCORER, Keypoints
from motionrec.gait.analysis import analyse_recording
from motionrec.gait.camera.side_view import TrotTiming
from motionrec.gait.exam.trials import Measurement
from motionrec.gait.recordings import ReadOptions, Recording, VideoChecks
from motionrec.io.files.fingerprints import content_key, file_states, fingerprint
from motionrec.io.horses.exam_folder import is_video
from motionrec.io.horses.exam_table import Entry
from motionrec.io.points.tables import NoPoints, listed_rate

Value = TypeVar("Value")


class Measurer:
    """Keeps each result as JSON, under a digest of its files, its options and the program that made it.

    A result is kept as soon as it is made, so a run that was stopped goes on where it was. A video's
    points and overlay are kept too, because correcting a height must not cost tracking it again.

    Args:
        open_recording: Reads a file of any kind, and writes a video's tracking to the last path.
        names: A table of the points' names and their landmarks.
        folder: Where to keep results. Without it none are kept.
    """

    def __init__(
        self,
        open_recording: Callable[[Path, ReadOptions, Path | None], Recording],
        names: Path | None = None,
        folder: Path | None = None,
    ) -> None:
        self.reused = 0
        self.content = cache(_content)
        self._open = open_recording
        self._names = names
        self._folder = folder
        self._used: set[Path] = set()
        self._made: set[Path] = set()
        self._program = fingerprint(
            file_states(Path(__file__).parents[2], skip=lambda p: p.name == "__pycache__")
        )

    def measured(self, entry: Entry) -> Measurement:
        if self._folder is None:
            return self._measure(entry)
        for video in filter(is_video, entry.files):
            self._tracking_path(video, entry)
        path = self._path(
            [(file.suffix, self.content(file)) for file in (*entry.files, self._names) if file],
            [entry.height, entry.condition, entry.radius, entry.individual, entry.unit, entry.up],
            [entry.fps, listed_rate(entry.files[0])],
        )
        if measurement := _load(path, _as_measurement):
            self.reused += path not in self._made
            return measurement
        self._made.add(path)
        return _save(path, self._measure(entry))

    def overlay(self, entry: Entry) -> Path | None:
        """Its video with the tracking drawn on it, if that was measured and kept."""
        videos = filter(is_video, entry.files if self._folder else ())
        overlays = (self._tracking_path(video, entry).with_suffix(".mp4") for video in videos)
        return next(filter(Path.is_file, overlays), None)

    def forget_unused(self) -> None:
        for path in self._folder.glob("*") if self._folder else ():
            if path.suffix in (".json", ".mp4") and path.with_suffix(".json") not in self._used:
                path.unlink(missing_ok=True)

    def _path(self, *key: object) -> Path:
        assert self._folder is not None
        self._used.add(path := self._folder / f"{fingerprint(self._program, *key)}.json")
        return path

    def _tracking_path(self, video: Path, entry: Entry) -> Path:
        return self._path(self.content(video), entry.individual, entry.fps)

    def _measure(self, entry: Entry) -> Measurement:
        recording = self._read(entry)
        analysis = analyse_recording(recording, entry.height, entry.condition or None)
        if entry.radius and analysis.course.is_circle and np.isnan(analysis.course.radius):
            analysis = replace(analysis, course=replace(analysis.course, radius=entry.radius))
        return Measurement.of(analysis, list(recording.fit.inputs) if recording.fit else [])

    def _read(self, entry: Entry) -> Recording:
        """The first of its files that holds points. Keypoints take what they lack from their video."""
        file, *others = entry.files
        if is_video(file):
            return self._tracked(file, entry)
        options = ReadOptions(
            entry.fps, entry.individual or None, entry.unit or None, entry.up or None, self._names
        )
        try:
            recording = self._open(file, options, None)
        except NoPoints:
            if not others:
                raise
            return self._read(replace(entry, files=tuple(others)))
        points, video = recording.points, next(filter(is_video, others), None)
        if not (video and isinstance(points, Keypoints)):
            return recording
        if points.scorer == OWN_SCORER:  # They are too coarse for millimetres, which the frames can give.
            with suppress(InputError):
                return self._tracked(video, entry)
        return replace(recording, points=_as_in_video(points, video))

    def _tracked(self, video: Path, entry: Entry) -> Recording:
        path = self._folder and self._tracking_path(video, entry)
        recording = path and _load(path, lambda stored: _as_recording(video, stored))
        if not recording:
            options = ReadOptions(entry.fps, entry.individual or None)
            recording = self._open(video, options, path and path.with_suffix(".mp4"))
            if path:
                _save(path, {"points": recording.points, "video": recording.video})
        return recording


def _as_in_video(keypoints: Keypoints, file: Path) -> Keypoints:
    from motionrec.io.video.reader import open_video

    try:
        video = open_video(file)
    except InputError:
        return keypoints
    fps = keypoints.fps or (video.fps if video.fps_is_known else None)
    return replace(keypoints, positions=keypoints.positions * [video.pixel_aspect, 1], fps=fps)


def _content(file: Path) -> str:
    try:
        return content_key(file)
    except OSError:  # Reading it for its points will say why.
        return ""


def _save(path: Path, value: Value) -> Value:
    path.parent.mkdir(exist_ok=True)
    text = json.dumps(value, default=lambda one: one.tolist() if hasattr(one, "tolist") else vars(one))
    path.write_text(text)
    return value


def _load(path: Path, build: Callable[[Any], Value]) -> Value | None:
    """None if it is not there, or is damaged."""
    try:
        return build(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        return None


def _as_measurement(stored: Any) -> Measurement:
    return _validator()(stored)


@cache
def _validator() -> Callable[[Any], Measurement]:
    from pydantic import TypeAdapter

    return TypeAdapter(Measurement).validate_python


def _as_recording(video: Path, stored: dict[str, Any]) -> Recording:
    checks = stored["video"] | {"second": _as_keypoints(stored["video"]["second"])}
    if timing := checks["timing"]:
        checks["timing"] = TrotTiming(timing["period"], np.array(timing["right_fore_swing"], float))
    if checks["pace"] is not None:
        checks["pace"] = np.array(checks["pace"], float)
    return Recording(video, _as_keypoints(stored["points"]), video=VideoChecks(**checks))


def _as_keypoints(stored: dict[str, Any]) -> Keypoints:
    fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()}
    fields |= {array: np.array(stored[array], float) for array in ("positions", "confidence")}
    return Keypoints(**fields)
