"""A labelled clip's actors and their features, cached by the video's content. Labels play no part in it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from motionrec.core.boxes import pairwise_iou
from motionrec.core.tubes import Clip, Detections
from motionrec.io.files.records import Records
from motionrec.io.video.reader import open_video
from motionrec.training.tubes.clip_store import clip_key
from motionrec.tubes.frames.truth import ClipTruth
from motionrec.tubes.networks.box_offsets import offsets_between
from motionrec.tubes.networks.detector import as_detections
from motionrec.tubes.pretrained.detectors import BOX_SCALE, HeadDetector
from motionrec.tubes.pretrained.features import OVERALL, STEPWISE, Features, features_of, width_of
from motionrec.tubes.pretrained.head import HeadTargets
from motionrec.tubes.pretrained.observing import SAMPLING, Observer, pictures

# Raise this when following, cropping or the features come to give other results.
_RECIPE = 4
_SAME_ACTOR = 0.5
_NEAREST_ACTOR = 0.15  # Some labellers draw loosely, or take in the bicycle.


class FeatureStore:
    """Making one runs the frozen networks, unless `cache` already has their results."""

    def __init__(self, clip: Clip, observer: Observer, cache: Path) -> None:
        self.clip = clip
        video = open_video(clip.path, clip.truth.fps)
        self._stride = SAMPLING.stride(video.fps)

        def records() -> Iterator[bytes]:
            for window in observer.windows(pictures(video), HeadDetector.takes_movers):
                for actor in map(features_of, window.actors):
                    table = np.column_stack([actor.steps, actor.boxes, actor.stepwise])
                    yield np.r_[actor.overall, table.ravel()].astype(np.float32).tobytes()

        self._records = Records(
            cache / "actors", (_RECIPE, clip_key(clip), observer.cast, self._stride), records
        )

    def actors(self) -> list[Features]:
        found = []
        for number in range(len(self._records)):
            overall, rest = np.split(np.frombuffer(self._records[number], np.float32), [width_of(OVERALL)])
            table = rest.reshape(-1, 5 + width_of(STEPWISE))
            found.append(Features(table[:, 0].astype(int), table[:, 1:5], overall, table[:, 5:]))
        return found

    def score(self, detector: HeadDetector) -> Detections:
        truth = self.clip.truth
        assert truth.frames
        regions = detector.score_features(self.actors()).by_step(range(-(-truth.frames // self._stride)))
        return as_detections(list(regions), truth, self._stride)

    def targets(self, actors: Sequence[Features], classes: Sequence[str]) -> HeadTargets:
        """A true box goes to the actor who overlaps it most, and to any other who overlaps it well."""
        truth = ClipTruth(self.clip.truth, classes, self._stride, (BOX_SCALE, BOX_SCALE))
        steps = np.concatenate([actor.steps for actor in actors])
        boxes = BOX_SCALE * np.concatenate([actor.boxes for actor in actors])
        labels = np.zeros((len(steps), len(classes)), np.float32)
        offsets = np.zeros((len(steps), 4), np.float32)
        for step in np.unique(steps):
            true = truth.at(step)
            if len(true.boxes):
                rows = np.flatnonzero(steps == step)
                overlaps = pairwise_iou(boxes[rows], true.boxes)
                matches = overlaps >= overlaps.max(0).clip(_NEAREST_ACTOR, _SAME_ACTOR)
                labels[rows] = (matches @ true.labels).clip(max=1)
                offsets[rows] = offsets_between(boxes[rows], true.boxes[(overlaps * matches).argmax(1)])
        return HeadTargets(*map(torch.from_numpy, (labels, offsets, truth.labelled[steps])))
