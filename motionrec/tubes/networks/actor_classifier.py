"""A linear classifier on what an actor looks like and how they move, fitted in closed form.

A few hundred clips are too few for a network to learn good features of its own. These need no training.
"""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from motionrec.tubes.networks.pooling import FrameBoxes, Pooled, pool_by_frame
from motionrec.tubes.networks.streams import FeatureMap

Part = Float[Tensor, "*boxes features"]

_ROWS = 3
_GRID_FEATURES = 2048
_MOTION_SIDE = 20
_MOTION_CONTEXT = 1.3
_MOTION_FLOORS = (4.5, 1.4, 1.2)  # lengths below which a part is mostly noise, and is not scaled up
_RANDOM_FEATURES = 2048
_RANDOM_WEIGHT = 2.0
_SHARPNESS = 10.0  # turns least-squares estimates of 0 or 1 into logits
_HEAD_WEIGHT = 0.4


class ActorClassifier(nn.Module):
    """Estimates for each box whether it shows no action, and whether it shows each class.

    Args:
        widths: The channels of the appearance backbone's levels. There are none without that stream.
        stack: The number of motion images, or 0 without the flow stream.
        classes: The number of classes.
    """

    def __init__(self, widths: Sequence[int], stack: int, classes: int) -> None:
        super().__init__()
        levels = [torch.zeros(1, width, 2, 2) for width in widths]
        flow = torch.zeros(1, 3 * stack, 2, 2) if stack else None
        sizes = [part.shape[-1] for part in describe(levels, flow, torch.zeros(1, 1, 4))]
        self._motion_parts = len(_MOTION_FLOORS) if stack else 0
        if stack:
            self.projection = nn.Parameter(torch.randn(sum(sizes[-self._motion_parts :]), _RANDOM_FEATURES))
            sizes.append(_RANDOM_FEATURES)
        self.means = nn.ParameterList(torch.zeros(size) for size in sizes)
        self.linear = nn.Linear(sum(sizes), 1 + classes)
        for weights in self.linear.parameters():
            nn.init.zeros_(weights)
        self.requires_grad_(False)

    def features(self, parts: Sequence[Part], *, set_means: bool = False) -> Part:
        """The parts that `describe` gives, centred, of like lengths, and with random features of the motion.

        Those are the sizes of random projections. They let a linear model treat a movement and its mirror
        image alike, while it tells both from others.
        """

        def centred(part: Part, mean: Tensor) -> Part:
            if set_means:
                mean.copy_(part.mean(dim=0))
            return functional.normalize(part - mean, dim=-1)

        unit = [centred(part, mean) for part, mean in zip(parts, self.means, strict=False)]
        if not self._motion_parts:
            return torch.cat(unit, dim=-1)
        motion = torch.cat(unit[-self._motion_parts :], dim=-1) / self._motion_parts**0.5
        random = centred((motion @ self.projection).abs(), self.means[-1])
        return torch.cat([*unit[: -self._motion_parts], motion, _RANDOM_WEIGHT * random], dim=-1)

    def forward(
        self, parts: Sequence[Part], heights: Float[Tensor, "*boxes"], logits: Float[Tensor, "*boxes classes"]
    ) -> Float[Tensor, "*boxes classes"]:
        """Scores from 0 to 1, which draw on the dense head's peak `heights` and class `logits` too."""
        estimates = self.linear(self.features(parts))
        acting = heights[..., None] * (1 - estimates[..., :1]).clamp(0, 1)
        classes = (_SHARPNESS * estimates[..., 1:] + _HEAD_WEIGHT * logits).softmax(dim=-1)
        # Without the root, a class's score swings so much from step to step that trimming breaks its tube.
        return (acting * classes).sqrt()


def describe(levels: Sequence[FeatureMap], flow: FeatureMap | None, boxes: FrameBoxes) -> list[Part]:
    """Each box's features, from the appearance backbone's `levels` and `halved_flow_input`."""
    return (_appearance_parts(levels, boxes) if levels else []) + (
        [] if flow is None else _motion_parts(flow, boxes)
    )


def _appearance_parts(levels: Sequence[FeatureMap], boxes: FrameBoxes) -> list[Part]:
    """The deepest level in three rows of each box, and the level before it on a grid."""

    def pooled(level: FeatureMap, cells: int) -> Pooled:
        return pool_by_frame(level, boxes * level.shape[2] / levels[0].shape[2], cells)

    parts = [pooled(levels[-1], _ROWS).permute(0, 1, 3, 4, 2).mean(dim=3).mT]
    if len(levels) > 1:
        cells = min(max(int((_GRID_FEATURES / levels[-2].shape[1]) ** 0.5), 1), 4)
        parts.append(pooled(levels[-2], cells))
    # The root keeps a few strong responses from drowning the rest.
    return [(part.sign() * part.abs().sqrt()).flatten(2) for part in parts]


def _motion_parts(flow: FeatureMap, boxes: FrameBoxes) -> list[Part]:
    """The motion images in each box, and histograms of their flow and of its gradients.

    The histograms follow the HOF and MBH of Wang et al. (2013), for the stack's earlier and later half.
    """
    pooled = pool_by_frame(flow, 2 * boxes, _MOTION_SIDE + 1, _MOTION_CONTEXT)  # its stride is half a map's
    stack = pooled.flatten(0, 1)
    inner = stack[..., 1:, 1:]
    speeds, across, down = map(_by_sign, (inner, inner - stack[..., 1:, :-1], inner - stack[..., :-1, 1:]))
    parts = [functional.avg_pool2d(inner, 4), _histogram([speeds]), _histogram([across, down])]
    return [
        functional.normalize(part.flatten(1), eps=floor).unflatten(0, boxes.shape[:2])
        for part, floor in zip(parts, _MOTION_FLOORS, strict=True)
    ]


def _by_sign(images: FeatureMap) -> Float[Tensor, "boxes stack 2 2 rows columns"]:
    """How much of each motion image's x and y is positive and how much negative, on a coarse grid."""
    signs = [functional.avg_pool2d(part, 5) for part in (images.relu(), images.neg().relu_())]
    return torch.stack([part.unflatten(1, (-1, 3))[:, :, :2] for part in signs], dim=2)


def _histogram(parts: Sequence[Tensor]) -> Tensor:
    signed = torch.cat(list(parts), dim=3)
    steps = signed.shape[1]
    halves = [signed[:, : (steps + 1) // 2].mean(dim=1), signed[:, steps // 2 :].mean(dim=1)]
    return torch.cat(halves, dim=1).sqrt()
