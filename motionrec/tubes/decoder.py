"""From scored regions to tubes: link, trim, score and filter (section 3.6 of the paper)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from jaxtyping import Float, Int

from motionrec.core.boxes import clip, interpolate, iou
from motionrec.core.tubes import Detections, Tube, VideoTubes
from motionrec.tubes.linking import NO_REGION, best_path, overlap, remove_overlapping
from motionrec.tubes.masks import TubeMasks
from motionrec.tubes.trimming import best_labels

Track = Int[np.ndarray, "length 2"]
"""Rising steps, each with the row of its region."""

_REFERENCE_SECONDS = 2.0


@dataclass(frozen=True)
class Decoder:
    """conf/decoder explains each setting. None switches a departure from the paper off."""

    overlap_weight: float = 1.0
    switch_cost: float = 3.0
    rival_classes: bool = True
    top_scores: int = 10
    min_score: float = 0.0
    min_frames: int = 1
    area_ratio: float | None = None
    max_paths: int | None = None
    threshold: float | None = None
    empty_score: float | None = None
    duplicate_overlap: float | None = None
    max_gap: int | None = None
    smoothing: float = 0.0
    duration_power: float = 0.0
    short_penalty: float = 0.0


@dataclass(frozen=True)
class ActionClass:
    """A class with the usual duration of its training tubes and their mean share of the picture."""

    label: str
    seconds: float = _REFERENCE_SECONDS
    area: float = 0.0

    @classmethod
    def measure(cls, label: str, videos: Sequence[VideoTubes]) -> Self:
        own = [(tube, video) for video in videos for tube in video.tubes if tube.label == label]
        if not own:
            return cls(label)
        seconds = np.median([len(tube.boxes) / (video.fps or 1) for tube, video in own])
        return cls(
            label, float(seconds), float(np.mean([_picture_share(tube, video) for tube, video in own]))
        )

    def switch_cost(self, settings: Decoder) -> float:
        """Long actions outlast longer lapses of evidence than short ones."""
        return settings.switch_cost * (self.seconds / _REFERENCE_SECONDS) ** settings.duration_power


def decode(
    detections: Detections, video: VideoTubes, classes: Sequence[ActionClass], settings: Decoder
) -> VideoTubes:
    """`video` with the tubes found in it, in order of time."""
    tubes = [
        build_tube(track, index, detections, video, action, settings)
        for index, action in enumerate(classes)
        for track in _joined(list(_tracks(detections, index, action, settings)), detections, settings.max_gap)
    ]
    return replace(video, tubes=sorted(filter(None, tubes), key=lambda tube: tube.start))


def label_scores(scores: Float[np.ndarray, "steps classes"], index: int, settings: Decoder) -> np.ndarray:
    """What each label of the second pass scores: the path's own class first, then whatever competes."""
    rivals = [np.delete(scores, index, axis=1)] if settings.rival_classes else []
    background = [] if settings.threshold is None else [np.full(len(scores), settings.threshold)]
    return np.column_stack([scores[:, index], *rivals, *background]).astype(np.float64)


def _tracks(detections: Detections, index: int, action: ActionClass, settings: Decoder) -> Iterator[Track]:
    boxes, offsets, scores = detections.boxes, detections.offsets, detections.scores[:, index].copy()
    # The extra row is what `NO_REGION` indexes.
    padded = np.pad(detections.scores, ((0, 1), (0, 0)), constant_values=settings.empty_score or 0.0)
    free = np.ones(len(boxes), bool)
    promising = free.copy() if settings.threshold is None else scores > settings.threshold
    paths = 0
    while paths != settings.max_paths and (free & promising).any():
        path, _ = best_path(boxes, scores, offsets, free, settings.overlap_weight)
        present = path != NO_REGION
        if settings.empty_score is None and not present.all():
            return
        acting = best_labels(label_scores(padded[path], index, settings), action.switch_cost(settings)) == 0
        steps = np.flatnonzero(acting & present)
        free[path[present]], paths = False, paths + 1
        if settings.duplicate_overlap is not None:
            remove_overlapping(boxes, offsets, free, steps, path[steps], settings.duplicate_overlap)
        breaks = np.diff(np.cumsum(~acting)[steps]) > 0
        if settings.max_gap is not None:  # a path may leap from one actor to another; a tube must not
            breaks |= iou(boxes[path[steps[1:]]], boxes[path[steps[:-1]]]) == 0
        if len(steps):
            yield from np.split(np.column_stack([steps, path[steps]]), np.flatnonzero(breaks) + 1)


def _joined(tracks: list[Track], detections: Detections, max_gap: int | None) -> list[Track]:
    """Rejoin an actor's pieces: a path may leave them for another actor, and a later path go on."""
    if max_gap is None:
        return tracks
    chains: list[list[Track]] = []
    open_chains: list[list[Track]] = []
    for track in sorted(tracks, key=lambda track: track[0, 0]):
        step, row = track[0]
        open_chains = [chain for chain in open_chains if step - chain[-1][-1, 0] <= max_gap + 1]
        fits = [
            overlap(detections.boxes[chain[-1][-1, 1]], detections.boxes[row]) * (chain[-1][-1, 0] < step)
            for chain in open_chains
        ]
        if max(fits, default=0) > 0.1:
            open_chains[int(np.argmax(fits))].append(track)
        else:
            chains.append([track])
            open_chains.append(chains[-1])
    return [np.concatenate(chain) for chain in chains]


def frame_span(first: int, last: int, stride: int) -> tuple[int, int]:
    """The frames that lie nearest to the steps from `first` to `last`."""
    return max(0, first * stride - stride // 2), (last + 1) * stride - stride // 2


def tube_score(scores: np.ndarray, seconds: float, action: ActionClass, settings: Decoder) -> float:
    best = np.sort(scores)[-settings.top_scores :].mean()
    return float(best - settings.short_penalty * max(0.0, np.log(action.seconds / seconds)))


def build_tube(
    track: Track,
    index: int,
    detections: Detections,
    video: VideoTubes,
    action: ActionClass,
    settings: Decoder,
) -> Tube | None:
    """A box and mask for every frame of a track of class `index`, or None if it is filtered out."""
    assert video.width and video.height and video.fps
    steps, rows = track.T
    start, end = frame_span(int(steps[0]), int(steps[-1]), detections.stride)
    end = detections.frames if steps[-1] == detections.steps - 1 else end
    score = tube_score(detections.scores[rows, index], (end - start) / video.fps, action, settings)
    if end - start < settings.min_frames or score < settings.min_score:
        return None
    regions, known = detections.boxes[rows], steps * detections.stride - start
    boxes = interpolate(known, _smoothed(regions, settings.smoothing), np.arange(end - start))
    tube = Tube(action.label, start, clip(boxes, video.width, video.height), score)
    if settings.area_ratio and _picture_share(tube, video) < action.area / settings.area_ratio:
        return None
    if detections.shapes is not None:
        tube.masks = TubeMasks(
            tube.boxes, known, regions, detections.shapes[rows], (video.width, video.height)
        )
    return tube


def _smoothed(boxes: Float[np.ndarray, "steps 4"], steps: float) -> np.ndarray:
    """Sizes change more slowly than places do, so they are smoothed over more steps."""
    if not steps:
        return boxes
    middle, half = (
        cv2.GaussianBlur(part / 2, (1, 0), sigmaX=1, sigmaY=sigma, borderType=cv2.BORDER_REPLICATE)
        for part, sigma in ((boxes[:, 2:] + boxes[:, :2], steps / 3), (boxes[:, 2:] - boxes[:, :2], steps))
    )
    return np.hstack([middle - half, middle + half])


def _picture_share(tube: Tube, video: VideoTubes) -> float:
    width, height = (tube.boxes[:, 2:] - tube.boxes[:, :2]).mean(axis=0)
    return float(width * height) / ((video.width or 1) * (video.height or 1))
