"""A labelled clip's steps and proposals, cached by the video's content and the settings that made them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from motionrec.core.boxes import Boxes
from motionrec.core.errors import InputError
from motionrec.core.masks import Masks
from motionrec.core.tubes import Clip, Detections
from motionrec.io.files.fingerprints import content_key
from motionrec.io.files.records import Records
from motionrec.io.files.suffixes import VIDEO_SUFFIXES
from motionrec.io.video.masks import read_masks
from motionrec.io.video.reader import open_video
from motionrec.tubes.frames.flow import MotionImage
from motionrec.tubes.frames.steps import Analysis, Step, analyse, context_steps
from motionrec.tubes.frames.truth import ClipTruth
from motionrec.tubes.networks.detector import Detector, as_detections, detect_steps
from motionrec.tubes.proposals.selective_search import Search

# Raise this when flow, motion evidence or selective search come to give other results.
_RECIPE = 2
_IMAGE, _MOVING, _MOTION = range(3)  # the records of a step
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 96, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]


@cache
def clip_key(clip: Clip) -> str:
    return content_key(clip.path)


class ClipStore:
    """Its truth is there at once, and its steps once `prepare` has been called."""

    _steps: Records

    def __init__(self, clip: Clip, classes: Sequence[str], analysis: Analysis, cache: Path) -> None:
        truth = clip.truth
        assert truth.fps and truth.width and truth.height
        video = open_video(clip.path, truth.fps)
        self.clip = clip
        # As in `detect`, the stride follows the rate on opening, which pauses do not lower.
        self.stride = analysis.stride(video.fps)
        self.size = analysis.size(round(truth.width * video.pixel_aspect), truth.height)
        self.truth = ClipTruth(truth, classes, self.stride, self.size)
        self._analysis = analysis
        self._cache = cache
        self._searched: Records | None = None
        self._maps: Masks | None = None

    def is_prepared(self, search: Search | None, maps: Path | None) -> bool:
        return hasattr(self, "_steps") and bool(self._searched or not search) and bool(self._maps or not maps)

    def prepare(self, search: Search | None = None, maps: Path | None = None) -> None:
        """Compute or check the cached steps, and their proposals. `maps` holds supplied foregrounds."""
        key = (_RECIPE, clip_key(self.clip), self._analysis, self.stride)
        self._steps = Records(self._cache / "steps", key, self._step_records)
        if search:
            self._searched = Records(
                self._cache / "proposals",
                (key, search),
                lambda: (search.boxes(step).tobytes() for step in self.steps()),
            )
        if maps:
            self._add_maps(maps)

    def score(self, detector: Detector) -> Detections:
        """On the video's own frames and not on the cached JPEGs, so that `detect` finds the same."""
        images = open_video(self.clip.path).frames(self.size, self.stride)
        steps = (replace(step, image=image) for step, image in zip(self.steps(), images, strict=False))
        return as_detections(list(detect_steps(detector, steps)), self.clip.truth, self.stride)

    def _add_maps(self, folder: Path) -> None:
        """Take binary maps from the folder or video in `folder` that is named like the clip."""
        video = self.clip.truth
        names = [
            f"{name}{suffix}"
            for name in (video.video, Path(video.video).name)
            for suffix in ("", *sorted(VIDEO_SUFFIXES))
        ]
        path = next((folder / name for name in names if (folder / name).exists()), None)
        if path is None:
            raise InputError(
                f"has no binary maps for {video.video}",
                file=folder,
                remedy="Add a folder or video of that name.",
            )
        self._maps = read_masks(path)
        if len(self._maps) != video.frames:
            raise InputError(
                f"has {len(self._maps)} maps for {video.frames} frames",
                file=path,
                remedy="Give one map a frame.",
            )

    def step(self, index: int) -> Step:
        moving = cv2.imdecode(self._part(index, _MOVING), cv2.IMREAD_GRAYSCALE)
        step = Step(self.image(index), self._motion(index), moving)
        if self._searched:
            step.searched = self.searched(index)
        if self._maps:
            supplied = self._maps.image(index * self.stride).view(np.uint8)
            step.foreground = cv2.resize(supplied, self.size, interpolation=cv2.INTER_AREA) > 0
        return step

    def steps(self) -> Iterator[Step]:
        return map(self.step, range(self.truth.steps))

    def image(self, index: int) -> np.ndarray:
        return cv2.imdecode(self._part(index, _IMAGE), cv2.IMREAD_COLOR_RGB)

    def searched(self, index: int) -> Boxes:
        assert self._searched
        return np.frombuffer(self._searched[index], np.float32).reshape(-1, 4)

    def motions(self, index: int, context: Sequence[int]) -> list[MotionImage]:
        return [self._motion(near) for near in context_steps(index, self.truth.steps, context)]

    def _motion(self, index: int) -> MotionImage:
        return self._part(index, _MOTION).view(np.int8).reshape(self.size[1] // 2, self.size[0] // 2, 3)

    def _part(self, index: int, part: int) -> np.ndarray:
        return np.frombuffer(self._steps[3 * index + part], np.uint8)

    def _step_records(self) -> Iterator[bytes]:
        for step in analyse(open_video(self.clip.path).frames(self.size, self.stride), self._analysis):
            yield cv2.imencode(".jpg", step.image[..., ::-1], _JPEG)[1].tobytes()
            yield cv2.imencode(".png", step.moving)[1].tobytes()
            yield step.motion.tobytes()
