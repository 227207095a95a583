"""What every detector is, and running one over a video's steps."""

import copy
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Any, Self

import numpy as np
import torch
from jaxtyping import Float
from torch import nn

from motionrec.core.boxes import clip
from motionrec.core.tubes import Detections, VideoTubes
from motionrec.io.video.reader import Video
from motionrec.runtime.precision import autocast, has_bf16, has_int8
from motionrec.runtime.settings import Count, Share
from motionrec.runtime.threads import in_parallel, shared_threads
from motionrec.tubes.decoding.linking import suppress
from motionrec.tubes.frames.flow import MotionImage
from motionrec.tubes.frames.steps import Analysis, Progress, Step, analyse, sampled_frames, with_context
from motionrec.tubes.masks.shapes import Shapes
from motionrec.tubes.networks.actor_classifier import ActorClassifier, describe
from motionrec.tubes.networks.backbones import Pretrained
from motionrec.tubes.networks.dense import ByClass, DenseMaps, DenseNetwork, box_motion, peaks
from motionrec.tubes.networks.folding import fold_norms
from motionrec.tubes.networks.integers import Range, ranges_after_norms, use_integers
from motionrec.tubes.networks.pooling import FrameBoxes
from motionrec.tubes.networks.streams import (
    APPEARANCE_LIMIT,
    FLOW_LIMIT,
    Backbones,
    Images,
    Motions,
    Stream,
    as_motions,
)
from motionrec.tubes.proposals.motion_segments import Segments

Scored = tuple[Float[np.ndarray, "regions 4"], Float[np.ndarray, "regions classes"]]
_CPU_BATCH = 16
_GPU_BATCH = 64
_MAX_WORKERS = 4  # more would only wait for decoding and flow


@dataclass(frozen=True)
class Pruning:
    """conf/network explains each setting."""

    min_score: float
    nms_overlap: Share
    max_regions: Count


@dataclass(eq=False)
class StepRegions:
    """One step's detections, with boxes as shares of the picture's sides.

    Only regions that come from a segmentation have `shapes`. Other tubes get their masks after decoding.
    """

    boxes: Float[np.ndarray, "regions 4"]
    scores: Float[np.ndarray, "regions classes"]
    shapes: Shapes | None = None


class Detector(nn.Module):
    """Scores the regions of each step. `context` holds the offsets of the steps whose motion it reads."""

    network: Any
    reads_moving = True

    def __init__(self, context: Sequence[int], pruning: Pruning) -> None:
        super().__init__()
        self.context = context
        self.pruning = pruning

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def prepare(self, device: torch.device) -> None:
        """Trade the ability to train, and to be saved, for speed on `device`."""
        normed = ranges_after_norms(self) if has_int8(device) else {}
        fold_norms(self.eval())
        self.requires_grad_(False).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if normed:
            self._use_integers(normed)
        if has_bf16(device):
            for stream in self.modules():
                if isinstance(stream, Stream):
                    stream.bfloat16()  # or autocast would convert every weight for every batch

    def prepared_copy(self) -> Self:
        prepared = copy.deepcopy(self)
        prepared.prepare(self.device)
        return prepared

    def _use_integers(self, normed: dict[nn.Module, Range]) -> list[Range | None]:
        """Returns the range of each stream's map."""
        inputs = {
            "appearance": Range.within(APPEARANCE_LIMIT, 3),
            "flow": Range.within(FLOW_LIMIT, 3 * len(self.context)),
        }
        streams = {name: getattr(self.network, name, None) for name in inputs}
        return [
            use_integers(stream, inputs[name], normed)
            for name, stream in streams.items()
            if isinstance(stream, Stream)
        ]

    def search(self, video: Video, analysis: Analysis, progress: Progress) -> Iterator[StepRegions]:
        """Each step's regions, as fast as they can be had."""
        return detect_steps(self, self._steps(video, analysis, progress))

    def watch(
        self, video: Video, analysis: Analysis, progress: Progress, stop: threading.Event
    ) -> Iterator[tuple[np.ndarray, StepRegions]]:
        """Each step's picture and regions, as soon as they can be had, until `stop` is set."""
        steps = takewhile(lambda _: not stop.is_set(), self._steps(video, analysis, progress))
        with shared_threads(2):  # Half the cores are left to the video decoder.
            for batch in batches(steps, self.context, 1):
                yield batch[0][0].image, self(batch)[0]

    def doubts(self) -> list[str]:
        """Why the last video's regions may be incomplete."""
        return []

    def _steps(self, video: Video, analysis: Analysis, progress: Progress) -> Iterator[Step]:
        size = analysis.size(round(video.width * video.pixel_aspect), video.height)
        images = sampled_frames(video, size, analysis, progress)
        return analyse(images, analysis, with_moving=self.reads_moving)

    def inherit(self, earlier: "Detector", classes: Mapping[int, int]) -> None:
        """Take over a trained network. `classes` maps each of ours that it knew to its number there."""
        _take_over(self.network, earlier.network, self.network.class_layers(), classes)
        for stream in self.modules():
            if isinstance(stream, Stream):
                stream.hold_folded_norms()

    def score(
        self, steps: Sequence[Step], images: Images, motions: Motions
    ) -> Sequence[Scored | tuple[np.ndarray, np.ndarray, Segments]]:
        """Each step's boxes and their scores, and the segments that the boxes came from if there are any."""
        raise NotImplementedError

    def tensors(self, batch: Sequence[tuple[Step, MotionImage]]) -> tuple[Images, Motions]:
        images = torch.from_numpy(np.stack([step.image for step, _ in batch]))
        return images.to(self.device), as_motions(stack for _, stack in batch).to(self.device)

    @torch.inference_mode()
    def forward(self, batch: Sequence[tuple[Step, MotionImage]]) -> list[StepRegions]:
        steps = [step for step, _ in batch]
        with autocast(self.device):
            scored = self.score(steps, *self.tensors(batch))
        return [self._pruned(step, *regions) for step, regions in zip(steps, scored, strict=True)]

    def _pruned(
        self, step: Step, boxes: np.ndarray, scores: np.ndarray, segments: Segments | None = None
    ) -> StepRegions:
        """Non-maximum suppression, class by class, so that one class does not hide another's best box."""
        height, width = step.image.shape[:2]
        boxes = clip(boxes, width, height)
        usable = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= 2
        wins = np.zeros(scores.shape, bool)
        for index, own in enumerate(scores.T):
            rows = np.flatnonzero(usable & (own > self.pruning.min_score))
            wins[rows[suppress(boxes[rows], own[rows], self.pruning.nms_overlap)], index] = True
        rows = np.flatnonzero(wins.any(axis=1))
        rows = rows[
            np.argsort(-np.where(wins, scores, -np.inf)[rows].max(axis=1), kind="stable")[
                : self.pruning.max_regions
            ]
        ]
        return StepRegions(
            boxes[rows] / np.array([width, height] * 2, np.float32),
            scores[rows],
            segments.shapes(boxes[rows]) if segments else None,
        )


class DenseDetector(Detector):
    reads_moving = False

    def __init__(
        self,
        backbones: Backbones,
        pruning: Pruning,
        classes: int,
        pretrained: Pretrained,
        has_classifier: bool,
    ) -> None:
        super().__init__(backbones.stack, pruning)
        self.network = DenseNetwork(backbones, classes, pretrained)
        widths = self.network.appearance.widths if self.network.appearance else []
        stack = len(backbones.context) if backbones.flow else 0
        self.classifier = ActorClassifier(widths, stack, classes) if has_classifier else None
        self.templates: nn.Linear | None = None  # only models of version 0.1 have them

    def _use_integers(self, normed: dict[nn.Module, Range]) -> list[Range | None]:
        maps = super()._use_integers(normed)
        self.network.flow_takes_bytes = bool(self.network.flow and maps[-1])
        if all(maps):
            use_integers(self.network.fuse, Range.joined([*filter(None, maps)]), normed)
        return maps

    def inherit(self, earlier: Detector, classes: Mapping[int, int]) -> None:
        super().inherit(earlier, classes)
        if self.classifier and isinstance(earlier, DenseDetector) and earlier.classifier:
            _take_over(self.classifier, earlier.classifier, {"linear": 1}, classes)

    def score(self, steps: Sequence[Step], images: Images, motions: Motions) -> list[Scored]:
        return self.regions(self.network(images, motions))

    def regions(self, maps: DenseMaps, *, head_only: bool = False) -> list[Scored]:
        boxes, scores = self.scored_peaks(maps, self.pruning.min_score, head_only=head_only)
        return list(zip(boxes.cpu().numpy(), scores.cpu().numpy(), strict=True))

    def scored_peaks(
        self, maps: DenseMaps, min_height: float | None, *, head_only: bool = False
    ) -> tuple[FrameBoxes, ByClass]:
        """`head_only` leaves out the classifier, which is fitted only after the networks."""
        with torch.autocast(self.device.type, enabled=False):
            boxes, heights, logits = peaks(maps, 2 * self.pruning.max_regions, min_height)
            logits = logits + self.network.box_head(maps, boxes)
            if self.classifier and not head_only:
                scores = self.classifier(describe(maps.levels, maps.flow, boxes), heights, logits)
            else:
                scores = heights[..., None] * logits.sigmoid()
            if self.templates and maps.motion is not None:
                scores = scores * (2 * self.templates(box_motion(maps.motion, boxes)).sigmoid()).clamp(max=1)
        return boxes, scores


def inherited_rows(first: int, classes: Mapping[int, int]) -> dict[int, int]:
    """Each row's number in an earlier layer. The rows before `first` serve all classes."""
    return {row: row for row in range(first)} | {first + new: first + old for new, old in classes.items()}


def _take_over(
    network: nn.Module, earlier: nn.Module, class_layers: Mapping[str, int], classes: Mapping[int, int]
) -> None:
    """`class_layers` have an output for each class, from the one of the given number on."""
    weights = earlier.state_dict()
    own = network.state_dict()
    for layer, first in class_layers.items():
        rows = inherited_rows(first, classes)
        for name in (f"{layer}.weight", f"{layer}.bias"):
            own[name][list(rows)] = weights[name][list(rows.values())]
            weights[name] = own[name]
    network.load_state_dict(weights)


def batches(
    steps: Iterable[Step], context: Sequence[int], size: int
) -> Iterator[list[tuple[Step, MotionImage]]]:
    """The last steps come in batches of a quarter of the size, a sixteenth and so on.

    oneDNN and cuDNN plan every layer anew for each size of batch, which costs more than running it.
    """
    stacked = with_context(steps, context)
    while rest := list(islice(stacked, size)):
        while rest:
            while len(rest) < size:
                size = max(1, size // 4)
            yield rest[:size]
            rest = rest[size:]


def detect_steps(detector: Detector, steps: Iterable[Step]) -> Iterator[StepRegions]:
    """Each step's regions, in order, while the calling thread decodes and computes flow.

    Layers this small gain little from several threads each, so every thread takes a batch of its own.
    """
    on_cpu = detector.device.type == "cpu"
    workers = min(torch.get_num_threads(), _MAX_WORKERS) if on_cpu else 1
    batched = batches(steps, detector.context, _CPU_BATCH if on_cpu else _GPU_BATCH)
    for regions in in_parallel(detector, batched, workers):
        yield from regions


def as_detections(steps: Sequence[StepRegions], video: VideoTubes, stride: int) -> Detections:
    assert video.frames
    shapes = [step.shapes for step in steps if step.shapes is not None]
    return Detections(
        np.concatenate([step.boxes for step in steps])
        * np.array([video.width, video.height] * 2, np.float32),
        np.concatenate([step.scores for step in steps]),
        np.cumsum([0, *(len(step.boxes) for step in steps)]),
        video.frames,
        stride,
        np.concatenate(shapes) if shapes else None,
    )
