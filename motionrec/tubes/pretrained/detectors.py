"""Detectors on frozen networks: of actors alone, of phrases, and of a trained head's classes."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile, tee
from typing import NamedTuple, Self

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import nn

from motionrec.core.boxes import clip
from motionrec.io.video.reader import Video
from motionrec.perception.actors import DETECTION_STEPS
from motionrec.tubes.frames.steps import Analysis, Progress
from motionrec.tubes.networks.box_offsets import moved
from motionrec.tubes.networks.detector import StepRegions
from motionrec.tubes.pretrained.features import Features, Observed, features_of
from motionrec.tubes.pretrained.head import ActionHead, HeadInputs
from motionrec.tubes.pretrained.observing import Cast, Observer, pictures
from motionrec.tubes.pretrained.phrases import PhraseScorer
from motionrec.tubes.pretrained.windows import WINDOW_STEPS

_HALF_PRESENT = 0.5
BOX_SCALE = 10_000
"""Shares of the picture are scaled by this for box offsets, which allow no side below 1."""


class Scored(NamedTuple):
    """Regions in any order. Boxes are shares of the picture's sides."""

    steps: Int[np.ndarray, " regions"]
    boxes: Float[np.ndarray, "regions 4"]
    scores: Float[np.ndarray, "regions classes"]

    @classmethod
    def nothing(cls, classes: int) -> "Scored":
        return cls(np.zeros(0, int), np.zeros((0, 4)), np.zeros((0, classes)))

    def by_step(self, steps: range) -> Iterator[StepRegions]:
        order = np.argsort(self.steps, kind="stable")
        for rows in np.split(order, np.searchsorted(self.steps[order], steps[1:])):
            yield StepRegions(self.boxes[rows].astype(np.float32), self.scores[rows].astype(np.float32), None)


@dataclass
class Attendance:
    """Of the last video: the windows that had actors, and those with more than were looked at."""

    occupied: int = 0
    crowded: int = 0


class ActorDetector(nn.Module):
    """Scores the actors that DETR finds. `context` holds the first and last step that a step waits for."""

    context: Sequence[int] = (0, WINDOW_STEPS + DETECTION_STEPS)
    takes_movers = False
    for_more_actors = "Raise --max-actors"

    def __init__(self, cast: Cast) -> None:
        super().__init__()
        self.cast = cast
        self.attendance = Attendance()
        self._observer = Observer(cast, torch.device("cpu"))
        self.register_buffer("_anchor", torch.zeros(()), persistent=False)

    @property
    def device(self) -> torch.device:
        return self.get_buffer("_anchor").device

    @property
    def observer(self) -> Observer:
        if self._observer.device != self.device:
            self._observer = Observer(self.cast, self.device)
        return self._observer

    def prepare(self, device: torch.device) -> None:
        self.eval().to(device)

    def prepared_copy(self) -> Self:
        """Itself, because preparing it loses nothing."""
        return self

    def search(self, video: Video, analysis: Analysis, progress: Progress) -> Iterator[StepRegions]:
        """This, `watch` and `doubts` are as for `Detector`, but every video is sampled in one way."""
        return self.regions(pictures(video, progress))

    def watch(
        self, video: Video, analysis: Analysis, progress: Progress, stop: threading.Event
    ) -> Iterator[tuple[np.ndarray, StepRegions]]:
        shown, scored = tee(takewhile(lambda _: not stop.is_set(), pictures(video, progress)))
        return zip(shown, self.regions(scored), strict=True)

    def doubts(self) -> list[str]:
        seen = self.attendance
        if not seen.occupied:
            return [f"No {self.cast.actor} was found in it, so there are no tubes."]
        if not seen.crowded:
            return []
        share = f"{max(seen.crowded / seen.occupied, 0.01):.0%}"
        return [f"Smaller actors were left out {share} of the time. {self.for_more_actors} to look at more."]

    def regions(self, images: Iterable[np.ndarray]) -> Iterator[StepRegions]:
        """The scored actors of each of a video's `pictures`."""
        self.attendance = Attendance()
        for window in self.observer.windows(images, self.takes_movers):
            self.attendance.occupied += bool(window.actors)
            self.attendance.crowded += bool(window.left_out)
            yield from self.score(window.actors).by_step(window.steps)

    def score(self, actors: Sequence[Observed]) -> Scored:
        raise NotImplementedError


class TrackDetector(ActorDetector):
    """Its one class is being there at all, which needs no X-CLIP and has no limit on the actors."""

    context = (0, DETECTION_STEPS)

    def regions(self, images: Iterable[np.ndarray]) -> Iterator[StepRegions]:
        self.attendance = Attendance()
        for image, actors in self.observer.actors(images):
            self.attendance.occupied += bool(actors)
            boxes = np.reshape([actor.box for actor in actors], (-1, 4)) / np.tile(image.shape[1::-1], 2)
            presence = np.array([actor.presence for actor in actors], np.float32)
            yield StepRegions(boxes.astype(np.float32), presence[:, None], None)


class PhraseDetector(ActorDetector):
    def __init__(self, cast: Cast, phrases: Sequence[str]) -> None:
        super().__init__(cast)
        self.phrases = phrases

    @cached_property
    def _scorer(self) -> PhraseScorer:
        return PhraseScorer(self.observer.video_network, self.phrases, self.cast.actor)

    def prepare(self, device: torch.device) -> None:
        """Missing weights and a phrase that is too long are refused before any video is read."""
        super().prepare(device)
        self._scorer  # noqa: B018

    def score(self, actors: Sequence[Observed]) -> Scored:
        parts = [
            Scored(
                seen.steps,
                seen.shares,
                np.outer((seen.presence / _HALF_PRESENT).clip(max=1), self._scorer(seen)),
            )
            for seen in actors
        ]
        return Scored(*map(np.concatenate, zip(Scored.nothing(len(self.phrases)), *parts, strict=True)))


class HeadDetector(ActorDetector):
    takes_movers = True
    for_more_actors = "Train with a higher network.max_actors"

    def __init__(self, cast: Cast, classes: int) -> None:
        super().__init__(cast)
        self.head = ActionHead(classes)

    def score(self, actors: Sequence[Observed]) -> Scored:
        return self.score_features([features_of(seen) for seen in actors])

    @torch.no_grad()
    def score_features(self, actors: Sequence[Features]) -> Scored:
        if not actors:
            return Scored.nothing(len(self.head.names))
        outputs = self.head(HeadInputs(*(part.to(self.device) for part in HeadInputs.of(actors))))
        boxes = np.concatenate([actor.boxes for actor in actors])
        boxes = moved(BOX_SCALE * boxes, outputs.likely_offsets.cpu().numpy()) / BOX_SCALE
        steps = np.concatenate([actor.steps for actor in actors])
        return Scored(steps, clip(boxes, 1, 1), outputs.scores.cpu().numpy())
