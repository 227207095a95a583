"""Each kind of run's networks as one graph of tensors, which `export_onnx` writes."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.export import Dim

from motionrec.core.errors import InputError
from motionrec.gait.classifier.model import load_classifier
from motionrec.io.files.run_folder import MODEL_KINDS
from motionrec.pose.crops import SIDE
from motionrec.pose.features import Features
from motionrec.pose.landmarks import LANDMARKS
from motionrec.pose.model import PoseModel
from motionrec.tubes.model import TubeModel
from motionrec.tubes.networks.box_offsets import moved
from motionrec.tubes.networks.detector import DenseDetector, Detector
from motionrec.tubes.networks.region_detector import RegionDetector
from motionrec.tubes.networks.streams import Images, Motions

_CHECKED_PEAKS = 3  # lower ones may tie at a height of zero


class Graph(nn.Module):
    """`free_axes` has an entry for each input, and `metadata` is stored beside the graph as JSON."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    free_axes: Sequence[dict[int, Any]]
    metadata: dict[str, Any]

    def example(self, other: bool) -> tuple[Tensor, ...]:
        """Random inputs. The `other` ones have another length on every free axis."""
        raise NotImplementedError

    def difference(self, ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> float:
        """Between two runs' outputs, as a share of their size."""
        pairs = zip(ours, theirs, strict=True)
        return float(np.max([np.abs(own - other).max() / max(np.abs(own).max(), 1) for own, other in pairs]))


def graph_of(file: Path) -> Graph:
    """Of the model that a run has left in `file`."""
    if MODEL_KINDS[file.name] == "pose":
        return _Pose(PoseModel.load(file))
    if MODEL_KINDS[file.name] == "lameness":
        return _Lameness(file.parent)
    model = TubeModel.load(file.parent)
    if isinstance(model.detector, DenseDetector):
        return _Dense(model)
    if isinstance(model.detector, RegionDetector):
        return _Regions(model)
    problem = (
        "holds only a linear layer on actors that DETR, X-CLIP and a tracker describe, so it is no graph"
    )
    remedy = "Deploy it with motionrec.load_detector, or train experiment=tubes and export that."
    raise InputError(problem, file=file.parent, remedy=remedy)


class _Step(Graph):
    """What the tube models share."""

    def __init__(self, model: TubeModel) -> None:
        super().__init__()
        assert isinstance(model.detector, Detector)
        self.detector: Any = model.detector
        rows, columns = (Dim(name, min=2, max=512) for name in ("rows", "columns"))
        self.inputs = ["image", "motion"]
        self.free_axes = [{1: side * rows, 2: side * columns} for side in (32, 16)]
        self.metadata = {
            "classes": model.labels,
            "analysis": asdict(model.analysis),
            "context": list(self.detector.context),
            "pruning": asdict(model.detector.pruning),
        }

    def example(self, other: bool) -> tuple[Tensor, ...]:
        height, width = (160, 288) if other else (192, 256)
        stack = (1, height // 2, width // 2, 3 * len(self.detector.context))
        return torch.randint(256, (1, height, width, 3)).byte(), torch.randint(-60, 60, stack).char()


class _Dense(_Step):
    outputs = ("boxes", "scores")

    def forward(self, image: Images, motion: Motions) -> tuple[Tensor, Tensor]:
        return self.detector.scored_peaks(self.detector.network(image, motion), None)

    def difference(self, ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> float:
        """Peaks of nearly equal height may come in either order."""
        own, other = (np.hstack([boxes[0] / 100, scores[0]]) for boxes, scores in (ours, theirs))
        return float(np.median(np.abs(own[:_CHECKED_PEAKS, None] - other).max(axis=2).min(axis=1)))


class _Regions(_Step):
    outputs = ("boxes", "scores", "person")

    def __init__(self, model: TubeModel) -> None:
        super().__init__(model)
        self.inputs = [*self.inputs, "proposals"]
        self.free_axes = [*self.free_axes, {0: Dim("regions", min=1)}]

    def example(self, other: bool) -> tuple[Tensor, ...]:
        corners = 60 * torch.rand(5 if other else 7, 2)
        return *super().example(other), torch.cat([corners, corners + 20 + 70 * torch.rand_like(corners)], 1)

    def forward(self, image: Images, motion: Motions, proposals: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        network = self.detector.network
        frames = network.encode(image, motion)

        def features(boxes: Tensor) -> Tensor:
            return network.features(frames, nn.functional.pad(boxes, [1, 0]))

        for _ in range(self.detector.proposals.refinements):
            proposals = moved(proposals, self.detector.regression(features(proposals)))
        return proposals, self.detector.svm(features(proposals)), frames.person.sigmoid()


class _Pose(Graph):
    inputs = ("crop",)
    outputs = ("heat_maps", "heading", "mask")
    free_axes = ({},)

    def __init__(self, model: PoseModel) -> None:
        super().__init__()
        self._features: Any = Features(model.blocks)
        self.head = model.head
        self.metadata = {"landmarks": list(LANDMARKS), "limbs_on_skin": model.limbs_on_skin}

    def example(self, other: bool) -> tuple[Tensor, ...]:
        return (torch.randint(256, (1, SIDE, SIDE, 3)).byte(),)

    def forward(self, crop: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        output = self.head(self._features(crop))
        return output.heat_maps(output.heading)[0].exp(), output.heading, output.mask


class _Lameness(Graph):
    inputs = ("windows",)
    outputs = ("logits",)

    def __init__(self, run: Path) -> None:
        super().__init__()
        self.classifier = load_classifier(run)
        self.free_axes = [{0: Dim("count", min=1)}]
        classes, encoding = self.classifier.classes, self.classifier.encoding
        self._window = encoding.windowing.frames, len(encoding.graph.names), len(encoding.reflection)
        self.metadata = {"classes": classes.names, "mirror": classes.mirror, "nodes": encoding.graph.names}

    def example(self, other: bool) -> tuple[Tensor, ...]:
        return (0.1 * torch.randn(5 if other else 3, *self._window),)

    def forward(self, windows: Tensor) -> tuple[Tensor]:
        return (self.classifier(windows),)
