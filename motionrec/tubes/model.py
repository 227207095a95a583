"""A trained tube model: all that is needed to find tubes in a new video, and its file in a run folder."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import torch

from motionrec.core.errors import InputError
from motionrec.io.weights import load_weights, save_weights
from motionrec.tubes.decoder import ActionClass, Decoder
from motionrec.tubes.detector import DenseDetector, Detector, Pruning
from motionrec.tubes.motion_segments import Segmentation
from motionrec.tubes.region_detector import Proposals, RegionDetector
from motionrec.tubes.regions import CropNetwork, PooledNetwork
from motionrec.tubes.selective_search import Search
from motionrec.tubes.steps import Analysis
from motionrec.tubes.streams import Pretrained, Trunks

MODEL_FILE = "model.pt"


@dataclass(eq=False)
class TubeModel:
    """`design` holds the `analysis`, `network` and `proposals` sections of the config, as plain values.

    The classes carry the decoder's settings, which differ between offline and online use.
    """

    design: Mapping[str, Any]
    detector: Detector
    classes: list[ActionClass]
    online_classes: list[ActionClass]
    generated: bool = False

    @property
    def analysis(self) -> Analysis:
        return Analysis(**self.design["analysis"])

    @property
    def labels(self) -> list[str]:
        return [action.label for action in self.classes]

    def save(self, folder: Path) -> None:
        state = {
            "kind": "tubes",
            "design": self.design,
            "classes": [asdict(action) for action in self.classes],
            "online_classes": [asdict(action) for action in self.online_classes],
            "generated": self.generated,
            "weights": self.detector.state_dict(),
        }
        save_weights(folder / MODEL_FILE, state)

    @classmethod
    def load(cls, folder: Path) -> Self:
        state = load_weights(folder / MODEL_FILE)
        if state.get("kind") != "tubes":
            remedy = "Give a run of experiment=tubes, liris_hms or liris_ss."
            raise InputError("does not hold a tube model", file=folder, remedy=remedy)
        classes, online = (
            [ActionClass(**action | {"decoder": Decoder(**action["decoder"])}) for action in state[name]]
            for name in ("classes", "online_classes")
        )
        with torch.device("meta"):  # skips the random initialisation
            detector = build_detector(state["design"], len(classes), pretrained=False)
        detector.load_state_dict(state["weights"], assign=True)
        return cls(state["design"], detector.eval(), classes, online, state["generated"])


def build_detector(design: Mapping[str, Any], classes: int, pretrained: Pretrained) -> Detector:
    network = design["network"]
    pruning = Pruning(**network["pruning"])
    detector: Detector
    if network["kind"] == "dense":
        detector = DenseDetector(Trunks(**network["trunks"]), pruning, classes, pretrained)
    elif network["kind"] == "pooled":
        trunks = Trunks(**network["trunks"])
        detector = RegionDetector(
            PooledNetwork(trunks, pretrained), trunks.context, _proposals(design), pruning, classes
        )
    elif network["kind"] == "alexnet":
        detector = RegionDetector(CropNetwork(pretrained), [0], _proposals(design), pruning, classes)
    else:
        raise InputError(
            f"network.kind is {network['kind']!r}", remedy="Choose network=pooled, alexnet or dense."
        )
    return detector.to(memory_format=torch.channels_last)


def _proposals(design: Mapping[str, Any]) -> Proposals:
    settings = design["proposals"]
    segmentation = settings["segmentation"] and Segmentation(**settings["segmentation"])
    return Proposals(Search(**settings["search"]), segmentation, settings["refinements"])
