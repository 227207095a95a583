"""A trained pose network: storing it, and finding a horse's landmarks and mask in a picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from jaxtyping import Float, UInt8

from motionrec.core.errors import InputError
from motionrec.io.files.guards import refusing
from motionrec.io.files.weights import load_weights, save_weights
from motionrec.perception import dinov2
from motionrec.pose.centres import centred
from motionrec.pose.crops import BOTH_WAYS, Crop, View
from motionrec.pose.decoding import find_peaks
from motionrec.pose.features import GRID, Features
from motionrec.pose.landmarks import LANDMARKS
from motionrec.pose.network import HeadOutput, PoseHead
from motionrec.pose.silhouette import outline
from motionrec.runtime.devices import find_device

SHIPPED = Path(__file__).parent / "horse_pose.pt"
FILE = "pose.pt"
"""The model's name in a run folder."""
_KIND = "dinov2_heat_maps"
MAX_WIDTH, MAX_DEPTH = 1024, 16  # so that a damaged file cannot fill the memory


class Calibration(NamedTuple):
    """Platt's scaling, from a peak's mass to the chance that the point is correct."""

    slope: float = 1.0
    offset: float = 0.0

    def __call__(self, mass: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(-self.slope * log_odds(mass) - self.offset))


def log_odds(mass: np.ndarray) -> np.ndarray:
    return np.log((mass + 0.01) / (1.01 - mass))


@dataclass(frozen=True)
class PoseModel:
    head: PoseHead
    blocks: tuple[int, ...]  # of the backbone, whose features the head reads
    calibration: Calibration
    limbs_on_skin: bool = False  # as the shipped head learned them; otherwise at the centres of the joints

    def save(self, path: Path) -> None:
        """The head in half precision. The backbone is not stored."""
        state = self.head.state_dict()
        weights = {
            name: value.cpu().half() if value.is_floating_point() else value.cpu()
            for name, value in state.items()
        }
        shape = {"blocks": list(self.blocks), "width": self.head.width, "depth": self.head.depth}
        about = {"kind": _KIND, "landmarks": list(LANDMARKS), "calibration": list(self.calibration)}
        save_weights(path, {**about, **shape, "limbs_on_skin": self.limbs_on_skin, "weights": weights})

    @classmethod
    def load(cls, run: Path | str | None = None) -> Self:
        """The model in the folder of a `horse_pose` run, or by default the one that ships with motionrec."""
        path = model_file(run)
        stored = load_weights(path)
        remedy = "Give the folder of a finished run of experiment=horse_pose."
        if stored.get("kind") != _KIND or stored.get("landmarks") != list(LANDMARKS):
            raise InputError("is not a pose model", file=path, remedy=remedy)
        with refusing(path, "is damaged", remedy), torch.random.fork_rng([]):
            blocks = tuple(sorted({range(dinov2.DEPTH + 1).index(block) for block in stored["blocks"]}))
            size = min(stored["width"], MAX_WIDTH), min(stored["depth"], MAX_DEPTH)
            head = PoseHead(dinov2.WIDTH * len(blocks), GRID, *size)
            head.load_state_dict(stored["weights"], assign=True)
            calibration = Calibration(*map(float, stored["calibration"]))
            return cls(head.float().eval(), blocks, calibration, bool(stored.get("limbs_on_skin", True)))


def model_file(run: Path | str | None) -> Path:
    if run is None:
        return SHIPPED
    return Path(run) if Path(run).is_file() else Path(run) / FILE


@dataclass(frozen=True)
class Pose:
    """One horse in one picture, in that picture's pixels. The points are those of `LANDMARKS`."""

    points: Float[np.ndarray, "landmarks 2"]
    mass: Float[np.ndarray, " landmarks"]  # the network's own probability that the landmark is at its point
    twin_mass: Float[np.ndarray, " landmarks"]  # and that the landmark's twin is there
    heading: Float[np.ndarray, "2"]  # cosine and sine: (1, 0) faces right, and (0, 1) away from the camera
    outline: list[Float[np.ndarray, "corners 2"]]  # of the mask


class PoseEstimator:
    """A pose model with its backbone, ready to look at pictures."""

    def __init__(self, model: PoseModel, device: str | None = None) -> None:
        where = find_device(device)
        self.calibration = model.calibration
        self._limbs_on_skin = model.limbs_on_skin
        self._features = Features(model.blocks, where)
        self._head = model.head.to(where).eval()

    @torch.no_grad()
    def __call__(
        self,
        image: UInt8[np.ndarray, "height width 3"],
        box: Float[np.ndarray, "4"],
        views: Sequence[View] = BOTH_WAYS,
    ) -> Pose:
        """The horse in a box of an RGB picture, averaged over some views of its crop."""
        crop = Crop.around(box)
        batch = self._head(self._features(np.stack([crop.shown(image, view) for view in views])))
        outputs = []
        for index, view in enumerate(views):
            output = HeadOutput(*(part[index, None] for part in batch))
            output = output.mirrored() if view.mirrored else output
            outputs.append(output if view.widening == 1 else output.enlarged(view.widening))
        output = HeadOutput(*(torch.stack(parts).mean(0) for parts in zip(*outputs, strict=True)))
        peaks = find_peaks(output.heat_maps(output.heading)[0].exp())
        points, mass, twin_mass = (part[0].cpu().double().numpy() for part in peaks)
        heading = output.heading[0].cpu().numpy()
        chains = outline(crop.cut(image), output.mask[0].cpu().numpy(), points, mass)
        points = crop.to_pixels(points)
        if self._limbs_on_skin:
            points = centred(points, mass, heading)
        return Pose(points, mass, twin_mass, heading, [crop.to_pixels(chain) for chain in chains])
