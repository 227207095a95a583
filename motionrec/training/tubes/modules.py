"""The Lightning modules of the tube experiments. Each holds a detector, its loss and its optimiser."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from motionrec.core.errors import InputError
from motionrec.core.tubes import Dataset, Tube, VideoTubes
from motionrec.runtime.settings import checked
from motionrec.training.config import Section
from motionrec.training.schedules import MakeOptimizer, fused, warmup_cosine
from motionrec.training.tubes.clip_module import ClipModule, known_classes, measured_classes
from motionrec.training.tubes.datamodule import TubeDataModule
from motionrec.training.tubes.earlier_run import EarlierRun
from motionrec.training.tubes.linear_models import fit_classifier, fit_region_models
from motionrec.training.tubes.schedule import Schedule
from motionrec.tubes.frames.steps import Analysis
from motionrec.tubes.metrics import frame_map
from motionrec.tubes.migration import current_checkpoint
from motionrec.tubes.model import Design, Network, TubeModel
from motionrec.tubes.networks.backbones import supplied_in_config
from motionrec.tubes.networks.dense import DenseMaps
from motionrec.tubes.networks.detector import Detector
from motionrec.tubes.networks.losses import DenseTargets, RegionOutputs, RegionTargets
from motionrec.tubes.networks.region_detector import Proposals, RegionDetector
from motionrec.tubes.networks.streams import Images, Motions, Stream
from motionrec.tubes.networks.svm import Svm

Loss = Callable[[Any, Any], Tensor | Mapping[str, Tensor]]
"""From a network's outputs and a batch's targets to one loss, or to named terms that are summed."""

_WARM_UP = 0.05
_FINAL_RATE = 0.05
_CLASSIFIER_PASSES = 4


def network_settings(section: dict[str, Any]) -> Network:
    """The config's `network`, checked. The user's own backbones that it names are imported."""
    backbones = section.get("backbones")
    if isinstance(backbones, dict):
        section = section | {
            "backbones": {name: supplied_in_config(node) for name, node in backbones.items()}
        }
    return checked(Network, section, "network")


class TubeModule(ClipModule):
    """Trains a detector on frames, and predicts the scored regions of whole clips.

    Args:
        dataset: The clips, which give the classes.
        analysis: How videos are sampled.
        network: The config's `network` section.
        schedule: Gives the backbones' learning rates.
        optimizer: Builds the optimiser from groups of parameters.
        loss: Takes the result of `forward` and the batch's targets.
        proposals: Where regions come from, unless the network finds them itself.
        earlier: A run whose model is fine-tuned, or used as it is.
    """

    def __init__(
        self,
        dataset: Dataset,
        analysis: Analysis,
        network: Section,
        schedule: Schedule,
        optimizer: MakeOptimizer,
        loss: Loss,
        proposals: Proposals | None = None,
        earlier: EarlierRun | None = None,
    ) -> None:
        super().__init__(
            earlier,
            lambda start: _new_model(Design(analysis, network_settings(network), proposals), dataset, start),
        )
        self.loss = loss
        self.schedule = schedule
        self._make_optimizer = optimizer
        self.is_migrated = False
        self.rate = 1.0  # each stage sets this multiple of the learning rate

    def finish_training(self, data: TubeDataModule) -> None:
        """End a stage."""
        data.mark_trained(self.model)

    def training_step(self, batch: tuple[Images, Motions, Any]) -> Tensor:
        return self._logged_loss("train", self(*batch), batch)

    def validation_step(self, batch: tuple[Images, Motions, Any]) -> Any:
        outputs = self(*batch)
        self._logged_loss("val", outputs, batch)
        return outputs

    def configure_optimizers(self) -> Any:
        """Backbones learn more slowly than the new layers, and biases and norms do not decay."""
        rates = {
            "appearance.backbone": self.schedule.appearance_rate,
            "flow.backbone": self.schedule.flow_rate,
        }
        groups = defaultdict(list)
        for name, parameter in self.named_parameters():
            if parameter.requires_grad:
                rate = next((rate for backbone, rate in rates.items() if backbone in name), 1)
                groups[rate, parameter.ndim > 1].append(parameter)
        optimizer = fused(self._make_optimizer([{"params": group} for group in groups.values()]))
        for (rate, decays), group in zip(groups, optimizer.param_groups, strict=True):
            group["lr"] *= rate * self.rate
            if not decays and "weight_decay" in group:
                group["weight_decay"] = 0.0
        return warmup_cosine(optimizer, self.trainer.estimated_stepping_batches, _WARM_UP, _FINAL_RATE)

    def on_train_start(self) -> None:
        self.train()
        if self._appearance:
            self._appearance.use_frozen_copy()

    def on_train_end(self) -> None:
        if self._appearance:
            self._appearance.drop_frozen_copy()

    @property
    def _appearance(self) -> Stream | None:
        stream = getattr(self.detector.network, "appearance", None)
        return stream if isinstance(stream, Stream) else None

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.is_migrated |= current_checkpoint(checkpoint, self)

    def _logged_loss(self, split: str, outputs: Any, batch: tuple[Images, Motions, Any]) -> Tensor:
        terms = self.loss(outputs, batch[2])
        terms = {"loss": terms} if isinstance(terms, Tensor) else dict(terms)
        total = terms["loss"] = torch.stack(list(terms.values())).sum()
        for name, value in terms.items():
            self.log(
                f"{split}/{name}",
                value,
                prog_bar=(split, name) == ("val", "loss"),
                batch_size=len(batch[0]),
                sync_dist=split == "val",
            )
        return total


class DenseTubeModule(TubeModule):
    """The dense head. Its loss takes `DenseMaps` and `DenseTargets`."""

    def forward(self, images: Images, motions: Motions, targets: DenseTargets) -> DenseMaps:
        return self.detector.network(images, motions, targets.boxes)

    def finish_training(self, data: TubeDataModule) -> None:
        super().finish_training(data)
        assert isinstance(self.model.design, Design)
        if boxes := self.model.design.network.classifier_boxes:
            frames = min(
                boxes, _CLASSIFIER_PASSES * data.training_steps, data.schedule.frames(data.training_steps)
            )
            fit_classifier(data.run, self.detector, data.augmented_batches(self.detector, frames), boxes)

    def on_validation_epoch_start(self) -> None:
        self._found: list[VideoTubes] = []
        self._truth: list[VideoTubes] = []

    def on_validation_batch_end(self, outputs: Any, batch: Any, *_: Any) -> None:
        """Each frame counts as a video of its own."""
        true_boxes = batch[2].boxes.cpu().numpy()
        true_labels = batch[2].labels.cpu().numpy()
        for frame, (boxes, scores) in enumerate(self.detector.regions(outputs, head_only=True)):
            name = str(len(self._found))
            self._found.append(_as_video(name, boxes, scores, self.detector.pruning.min_score))
            self._truth.append(_as_video(name, true_boxes[frame], true_labels[frame], 0))

    def on_validation_epoch_end(self) -> None:
        if any(frame.tubes for frame in self._truth):
            self.log("val/sampled_frame_map", float(frame_map(self._found, self._truth)), sync_dist=True)


class RegionTubeModule(TubeModule):
    """The paper's pipeline: each CNN is fine-tuned under a softmax of its own, and SVMs then score regions.

    Its loss takes `RegionOutputs` and `RegionTargets`. `person_loss` says whether the person prior's loss
    also trains the first CNN (`joint`), or only the prior itself (`detached`).
    """

    def __init__(
        self, svm: Svm, person_loss: Literal["joint", "detached"] = "joint", **settings: Any
    ) -> None:
        super().__init__(**settings)
        if not isinstance(self.detector, RegionDetector):
            raise InputError("this model needs the setting proposals", remedy="Add +proposals=hms.")
        self.svm = svm
        self.detector.network.detach_person = person_loss == "detached"
        outputs = 4 + 1 + len(self.model.classes)
        self.heads = nn.ModuleList(
            nn.Linear(width, outputs) for width in self.detector.network.widths.values()
        )

    def forward(self, images: Images, motions: Motions, targets: RegionTargets) -> RegionOutputs:
        frames = self.detector.network.encode(images, motions)
        outputs = RegionOutputs(frames.person, {}, {})
        features = self.detector.network.describe(frames, targets.regions)
        for head, stream in zip(self.heads, features, strict=True):
            answers = head(features[stream]).float()
            outputs.offsets[stream] = answers[:, :4]
            outputs.logits[stream] = answers[:, 4:]
        return outputs

    def finish_training(self, data: TubeDataModule) -> None:
        super().finish_training(data)
        assert data.sampling
        fit_region_models(
            data.run, self.detector, data.training_stores(self.detector), data.sampling, self.svm
        )


def _new_model(design: Design, dataset: Dataset, earlier: TubeModel | None) -> TubeModel:
    labels = dataset.classes
    classes = measured_classes(dataset)
    if earlier is None:
        return TubeModel(design, design.build(len(labels), design.network.pretrained), classes, classes)
    assert isinstance(earlier.design, Design) and isinstance(earlier.detector, Detector)
    inherited = earlier.design.network
    own = design.network
    design = replace(
        design, network=replace(inherited, pruning=own.pruning, classifier_boxes=own.classifier_boxes)
    )
    detector = design.build(len(labels), pretrained=False)
    detector.inherit(earlier.detector, known_classes(labels, earlier))
    if inherited.pretrained and inherited.kind != "alexnet" and detector.network.appearance:
        detector.network.appearance.freeze(inherited.backbones.frozen_stride)
    return TubeModel(design, detector, classes, classes, trained_on=set(earlier.trained_on))


def _as_video(name: str, boxes: np.ndarray, scores: np.ndarray, min_score: float) -> VideoTubes:
    listed = zip(*np.nonzero(scores > min_score), strict=True)
    return VideoTubes(
        name, [Tube(str(label), 0, boxes[row, None], float(scores[row][label])) for row, label in listed]
    )
