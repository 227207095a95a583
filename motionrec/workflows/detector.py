"""A tube model, loaded once and run on one video after another."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from motionrec.core.errors import InputError
from motionrec.core.tubes import VideoTubes
from motionrec.io.video.reader import Frames, Video, open_video
from motionrec.runtime.devices import find_device
from motionrec.runtime.memory import reuse_freed_memory
from motionrec.runtime.paths import takes_paths
from motionrec.tubes.decoding.decoder import decode
from motionrec.tubes.decoding.online import Event, OnlineDecoder, decision_lag
from motionrec.tubes.frames.steps import Progress
from motionrec.tubes.masks.masker import OnlineMasker
from motionrec.tubes.masks.methods import check_masks
from motionrec.tubes.model import TubeModel
from motionrec.tubes.networks.detector import as_detections
from motionrec.tubes.pretrained.untrained import Phrases, chance_limit, untrained_model


@takes_paths
def load_detector(
    run: Path | str | None = None,
    device: str | None = None,
    *,
    find: Phrases | None = None,
    actor: str | None = None,
    max_actors: int | None = None,
    min_score: float | None = None,
) -> "TubeDetector":
    """Load a trained tube model, or one that needs no training. With no arguments, it follows people.

    Args:
        run: The folder of a finished tube experiment. Only its `model.pt` is read.
        device: `cpu` or `cuda`. By default it is the GPU, if there is one.
        find: In place of `run`, the actions to find in plain English, such as "riding a bike": one phrase,
            a list of them, or a dictionary from labels to phrases.
        actor: Without `run`, who acts: `person`, or another of COCO's classes, such as `horse`.
        max_actors: With `find`, how many actors are looked at at a time, the largest first. By default it is
            three, and none under 0.3 of the largest one's size.
        min_score: List the tubes that score at least this, in place of the model's own limit.

    Returns:
        A detector. Call it with frames or with a video's path.
    """
    reuse_freed_memory()
    check_choice(run, find, actor, max_actors)
    model = untrained_model(find, actor, max_actors) if run is None else TubeModel.load(Path(run))
    detector = TubeDetector(model, None if run is None else Path(run), allows_for_chance=find is not None)
    detector = detector.with_min_score(min_score)
    model.detector.prepare(find_device(device))
    return detector


def check_choice(run: object, find: Phrases | None, actor: str | None, max_actors: int | None) -> None:
    if run is not None and (find, actor, max_actors) != (None, None, None):
        remedy = "Leave out --run, or else --find, --actor and --max-actors."
        raise InputError("a trained model has its own classes and actors", remedy=remedy)


def check_options(masks: str, fps: float | None) -> None:
    check_masks(masks)
    if fps is not None and not 0 < fps < 1e6:
        raise InputError(f"fps is {fps}", remedy="Give the frames a second.")


def without_tubes(video: Video, name: str) -> VideoTubes:
    """What is known of `video` from the frames read so far."""
    frames = len(video.times) or None
    return VideoTubes(name, [], frames, video.width, video.height, video.fps, times=video.times)


@dataclass(eq=False, repr=False)
class TubeDetector:
    """Finds action tubes with one model. `load_detector` makes one."""

    model: TubeModel
    run: Path | None
    allows_for_chance: bool = False  # whether its limit rises with the length of the video
    _left_out: list[str] = field(default_factory=list, init=False)

    @property
    def classes(self) -> list[str]:
        """The names of the actions that it knows."""
        return self.model.labels

    def __repr__(self) -> str:
        source = repr(str(self.run)) if self.run else "untrained"
        return f"TubeDetector({source}, {len(self.classes)} classes, on {self.model.detector.device})"

    def with_min_score(self, min_score: float | None) -> "TubeDetector":
        """The same detector, listing the tubes that score at least this. None changes nothing."""
        if min_score is None:
            return self
        if not -np.inf < min_score <= (np.inf if self.model.design.has_margins else 1):
            raise InputError(f"min_score is {min_score}", remedy="Give a score from 0 to 1.")
        return replace(self, model=self.model.with_min_score(min_score), allows_for_chance=False)

    def doubts(self) -> list[str]:
        """Why the last video's tubes may be incomplete."""
        return self.model.detector.doubts() + self._left_out

    @takes_paths
    def __call__(
        self, video: Frames | Path | str, fps: float | None = None, masks: str = "auto"
    ) -> VideoTubes:
        """Find the tubes of one video. Nothing is written.

        Args:
            video: RGB bytes as frames x height x width x 3, a list of frames, a file or a folder of frames.
            fps: The frames a second, for a video that states none. The default is 25.
            masks: How masks are made, as for `detect`.

        Returns:
            The tubes, with boxes and masks in the video's pixels.
        """
        check_options(masks, fps)
        self.load_masks(masks)
        opened = open_video(video, fps, keep=masks != "none")
        found = self.search(opened, opened.path.stem)
        self.model.add_masks(opened, found, masks)
        return found

    def load_masks(self, masks: str) -> None:
        """Fail now if the chosen way's weights cannot be loaded, not after a video has been searched."""
        if masks != "auto":
            self.model.mask_method(masks)

    def search(self, video: Video, name: str, progress: Progress = lambda frames: None) -> VideoTubes:
        """Score every step, and then link and trim with the whole video in view."""
        stride = self.model.analysis.stride(video.fps)
        regions = list(self.model.detector.search(video, self.model.analysis, progress))
        facts = without_tubes(video, name)
        found = decode(as_detections(regions, facts, stride), facts, self.model.classes)
        limit = chance_limit(len(video.times) / video.fps) if self.allows_for_chance else -np.inf
        tubes = [tube for tube in found.tubes if tube.score >= limit]
        self._left_out = []
        if len(tubes) < len(found.tubes):
            self._left_out.append(
                f"Tubes that score under {limit:.2f} were left out, since chance gives such scores in a "
                "video this long. --min-score 0.1 lists them."
            )
        return replace(facts, tubes=tubes)

    def decision_lag(self, video: Video, delay: float | None) -> tuple[int, float]:
        """The steps for which an online decision waits within `delay`, and the seconds that this comes to."""
        stride = self.model.analysis.stride(video.fps)
        try:
            return decision_lag(delay, video.fps, stride, self.model.detector.context)
        except InputError as error:
            raise InputError(str(error), file=video.path) from None

    def follow(
        self, video: Video, lag: int, stop: threading.Event, progress: Progress, masks: str = "auto"
    ) -> Iterator[Event]:
        """Each start and end, `lag` steps after it. Actions under way end when `stop` is set."""
        stride = self.model.analysis.stride(video.fps)
        decoder = OnlineDecoder(without_tubes(video, ""), self.model.online_classes, stride, lag)
        pixels = np.array([video.width, video.height] * 2, np.float32)
        keeps_own = masks == "auto" and self.model.design.has_segmentation
        method = None if keeps_own else self.model.mask_method(masks)
        masker = OnlineMasker(method, video, stride, lag) if method else None

        def with_masks(events: list[Event]) -> list[Event]:
            accepted = decoder.take_accepted()
            if masker:
                masker.accept(accepted, events)
            return events

        for image, regions in self.model.detector.watch(video, self.model.analysis, progress, stop):
            if masker:
                masker.see(image)
            shapes = regions.shapes if keeps_own else None
            yield from with_masks(decoder.push(regions.boxes * pixels, regions.scores, shapes))
        yield from with_masks(decoder.finish(len(video.times))[0])
