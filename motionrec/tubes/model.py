"""A trained tube model: all that is needed to find tubes in a new video, and its file in a run folder."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

import torch

from motionrec.core.errors import InputError
from motionrec.core.tubes import VideoTubes
from motionrec.io.files.guards import refusing
from motionrec.io.files.weights import load_weights, save_weights
from motionrec.io.video.reader import Video
from motionrec.runtime.settings import Whole, checked
from motionrec.tubes.decoding.decoder import ActionClass, Decoder
from motionrec.tubes.frames.steps import Analysis
from motionrec.tubes.masks.carrying import Method
from motionrec.tubes.masks.masker import add_masks
from motionrec.tubes.masks.methods import mask_method
from motionrec.tubes.migration import current_design, current_weights
from motionrec.tubes.networks.backbones import Pretrained
from motionrec.tubes.networks.detector import DenseDetector, Detector, Pruning
from motionrec.tubes.networks.region_detector import Proposals, RegionDetector
from motionrec.tubes.networks.regions import CropNetwork, PooledNetwork
from motionrec.tubes.networks.streams import Backbones
from motionrec.tubes.pretrained.design import PretrainedDesign
from motionrec.tubes.pretrained.detectors import ActorDetector

MODEL_FILE = "model.pt"


@dataclass(frozen=True)
class Network:
    """conf/network explains each setting."""

    kind: Literal["dense", "pooled", "alexnet"]
    pretrained: Pretrained
    pruning: Pruning
    backbones: Backbones
    classifier_boxes: Whole = 0


@dataclass(frozen=True)
class Design:
    """The sections of the config that say what a detector is."""

    analysis: Analysis
    network: Network
    proposals: Proposals | None = None

    @property
    def has_segmentation(self) -> bool:
        return bool(self.proposals and self.proposals.segmentation)

    @property
    def has_margins(self) -> bool:
        """Whether its scores are those of SVMs, which are not limited to 0 to 1."""
        return self.proposals is not None

    def build(self, classes: int, pretrained: Pretrained) -> Detector:
        network = self.network
        detector: Detector
        if (network.kind == "dense") != (self.proposals is None):
            remedy = "network=dense goes with experiment=tubes, and the others with the liris experiments."
            raise InputError(f"a network of kind {network.kind} does not suit this experiment", remedy=remedy)
        if self.proposals is None:
            detector = DenseDetector(
                network.backbones, network.pruning, classes, pretrained, network.classifier_boxes > 0
            )
        else:
            describer = (PooledNetwork if network.kind == "pooled" else CropNetwork)(
                network.backbones, pretrained
            )
            detector = RegionDetector(
                describer, network.backbones.stack, self.proposals, network.pruning, classes
            )
        return detector.to(memory_format=torch.channels_last)


@dataclass(eq=False)
class TubeModel:
    """The classes carry the decoder's settings. Only models of version 0.1 have others for online use.

    `trained_on` and `tuned_on` are the content keys of the videos that its weights and its decoder have seen.
    """

    design: Design | PretrainedDesign
    detector: Detector | ActorDetector
    classes: list[ActionClass]
    online_classes: list[ActionClass]
    generated: bool = False
    trained_on: set[str] = field(default_factory=set)
    tuned_on: set[str] = field(default_factory=set)

    @property
    def analysis(self) -> Analysis:
        return self.design.analysis

    @property
    def labels(self) -> list[str]:
        return [action.label for action in self.classes]

    def with_min_score(self, min_score: float) -> Self:
        """The same model, listing the tubes that score this much, even below its own threshold."""

        def limited(action: ActionClass) -> ActionClass:
            threshold = action.decoder.threshold and min(action.decoder.threshold, min_score)
            return replace(action, decoder=replace(action.decoder, min_score=min_score, threshold=threshold))

        classes, online = ([*map(limited, own)] for own in (self.classes, self.online_classes))
        return replace(self, classes=classes, online_classes=online)

    def mask_method(self, masks: str) -> Method | None:
        """A model that was trained without pretrained weights downloads none for its masks either."""
        return mask_method(masks, self.design.network.pretrained is not False, self.detector.device)

    def add_masks(self, video: Video, found: VideoTubes, masks: str = "auto") -> None:
        """Give the tubes masks in one of the ways of `MASKS`. `auto` keeps those of a motion segmentation."""
        if tubes := [tube for tube in found.tubes if masks != "auto" or not tube.masks]:
            add_masks(video, tubes, self.mask_method(masks))

    def save(self, folder: Path) -> None:
        state = {
            "kind": "tubes",
            "design": asdict(self.design),
            "classes": [asdict(action) for action in self.classes],
            "online_classes": [asdict(action) for action in self.online_classes],
            "generated": self.generated,
            "trained_on": sorted(self.trained_on),
            "tuned_on": sorted(self.tuned_on),
            "weights": self.detector.state_dict(),
        }
        save_weights(folder / MODEL_FILE, state)

    @classmethod
    def load(cls, folder: Path) -> Self:
        state = load_weights(folder / MODEL_FILE)
        if state.get("kind") != "tubes":
            remedy = "Give a run of experiment=tubes_pretrained, tubes, liris_hms or liris_ss."
            raise InputError("does not hold a tube model", file=folder, remedy=remedy)
        classes, online = (
            [ActionClass(**action | {"decoder": Decoder(**action["decoder"])}) for action in state[name]]
            for name in ("classes", "online_classes")
        )
        is_released = "trunks" in state["design"]["network"]
        stored = current_design(state["design"]) if is_released else state["design"]
        design: Any = checked(
            PretrainedDesign if stored["network"]["kind"] == "pretrained" else Design, stored
        )
        with torch.random.fork_rng([]):
            detector = design.build(len(classes), pretrained=False)
        with refusing(folder / MODEL_FILE, "does not fit its own network", "Train again."):
            if (templates := state["weights"].get("templates.weight")) is not None:
                detector.templates = torch.nn.Linear(*templates.shape[::-1])
            detector.load_state_dict(
                current_weights(state["weights"], detector) if is_released else state["weights"]
            )
        seen = (set(state.get(name, ())) for name in ("trained_on", "tuned_on"))
        return cls(design, detector.eval(), classes, online, state["generated"], *seen)
