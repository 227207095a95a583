"""The training losses. Each takes a network's outputs and a batch's targets, and returns named terms."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn
from torch.nn import functional

from motionrec.core.arrays import take
from motionrec.runtime.settings import Amount, Share
from motionrec.tubes.networks.dense import ByClass, DenseMaps, cell_centres
from motionrec.tubes.networks.pooling import FrameBoxes, Regions
from motionrec.tubes.networks.streams import MAP_STRIDE


@dataclass
class DenseTargets:
    """The actors of each frame. `labels` marks each box's classes; a box with none is padding."""

    boxes: FrameBoxes
    labels: ByClass


def box_overlaps(
    boxes: Float[Tensor, "*#boxes 4"], others: Float[Tensor, "*#boxes 4"]
) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU (Rezatofighi et al. 2019). torchvision's loss would wait for a GPU."""

    def area(first: Tensor, last: Tensor) -> Tensor:
        width, height = (last - first).clamp(min=0).unbind(-1)
        return width * height

    outer_first, inner_last = torch.minimum(boxes, others).chunk(2, -1)
    inner_first, outer_last = torch.maximum(boxes, others).chunk(2, -1)
    shared = area(inner_first, inner_last)
    union = area(*boxes.chunk(2, -1)) + area(*others.chunk(2, -1)) - shared + 1e-7
    iou = shared / union
    return iou, iou + union / (area(outer_first, outer_last) + 1e-7) - 1


class DenseLoss(nn.Module):
    """Where actors are centred, how well their boxes fit, and what they do."""

    def __init__(
        self,
        actor_weight: Amount = 0.25,
        box_weight: Amount = 2.0,
        class_weight: Amount = 0.75,
        label_smoothing: Share = 0.04,
    ) -> None:
        super().__init__()
        self.weights = {"actor": actor_weight, "box": box_weight, "class": class_weight}
        self.label_smoothing = label_smoothing

    def forward(self, maps: DenseMaps, targets: DenseTargets) -> dict[str, Tensor]:
        boxes = targets.boxes
        middle = (boxes[..., :2] + boxes[..., 2:]) / 2
        spread = (0.16 * (boxes[..., 2:] - boxes[..., :2])).clamp(0.6 * MAP_STRIDE, 2.5 * MAP_STRIDE)
        distance = (cell_centres(maps.actor) - middle[:, :, None, None]) / spread[:, :, None, None]
        bumps = (-distance.square().sum(-1) / 2).exp() * targets.labels.amax(-1)[..., None, None]
        heat, owner = bumps.max(dim=1)

        miss = (maps.actor.sigmoid() - heat).square()
        actor = miss * functional.binary_cross_entropy_with_logits(maps.actor, heat, reduction="none")

        # Every actor weighs the same in the box and class terms, however many cells it covers.
        frame = torch.arange(len(boxes), device=boxes.device)[:, None, None]
        weight = heat / bumps.sum(dim=(2, 3)).clamp(min=1e-3)[frame, owner]
        overlap = 1 - box_overlaps(maps.boxes, boxes[frame, owner])[1]
        wanted = targets.labels[frame, owner] * (1 - self.label_smoothing) + self.label_smoothing / 2
        logits = maps.classes
        if maps.corrections is not None:
            logits = logits + take(maps.corrections.flatten(0, 1), frame * boxes.shape[1] + owner)
        terms = {
            "actor": actor,
            "box": weight * overlap,
            "class": weight * self.class_loss(logits, wanted).sum(-1),
        }
        return {name: self.weights[name] * term.sum() / len(boxes) for name, term in terms.items()}

    def class_loss(self, logits: Tensor, wanted: Tensor) -> Tensor:
        """The loss of each class at each cell, in the shape of `logits`."""
        return functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")


@dataclass
class RegionTargets:
    """A region that is not `positive` is background. Where it is `near`, the rest describes its true box."""

    regions: Regions
    positive: Bool[Tensor, " regions"]
    near: Bool[Tensor, " regions"]
    labels: Int[Tensor, " regions"]
    offsets: Float[Tensor, "regions 4"]
    person: Float[Tensor, "batch rows columns"]


@dataclass
class RegionOutputs:
    """The person prior's logits, and each stream's box offsets and logits. Background comes first."""

    person: Float[Tensor, "batch rows columns"]
    offsets: dict[str, Float[Tensor, "regions 4"]]
    logits: dict[str, Float[Tensor, "regions background_and_classes"]]


class RegionLoss(nn.Module):
    """Each stream's softmax loss (section 3.3 of the paper), and that of the person prior.

    `near_weight` weighs the box and class terms of regions that are near an actor.
    """

    def __init__(self, label_smoothing: Share = 0.02, near_weight: Amount = 1.0) -> None:
        super().__init__()
        self.label_smoothing = label_smoothing
        self.near_weight = near_weight

    def forward(self, outputs: RegionOutputs, targets: RegionTargets) -> dict[str, Tensor]:
        person = functional.interpolate(targets.person[:, None], outputs.person.shape[1:], mode="area")[:, 0]
        terms = {"person": 2 * functional.binary_cross_entropy_with_logits(outputs.person, person)}
        wanted = (targets.labels + 1) * targets.positive
        for stream, logits in outputs.logits.items():
            named = functional.cross_entropy(logits, wanted, label_smoothing=self.label_smoothing)
            # A loose box is background, yet it still shows where the actor stands and how they move.
            miss = functional.smooth_l1_loss(
                outputs.offsets[stream], targets.offsets, reduction="none", beta=0.05
            ).sum(1)
            if stream == "flow":  # appearance would use this to learn the actors by heart
                miss = miss + functional.cross_entropy(logits[:, 1:], targets.labels, reduction="none")
            near = (miss * targets.near).sum() / targets.near.sum().clamp(min=1)
            terms[stream] = named + self.near_weight * near
        return terms
