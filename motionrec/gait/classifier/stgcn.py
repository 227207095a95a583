"""ST-GCN (Yan, Xiong and Lin 2018), on windows x frames x nodes x channels.

It computes the published layer in another order. With nodes first and channels last, the graph convolution
is a few large matrix products, and nothing is transposed from the first unit to the last.
"""

from dataclasses import dataclass
from typing import Annotated

import torch
from annotated_types import Interval
from jaxtyping import Float
from torch import Tensor, nn

from motionrec.runtime.settings import Count


@dataclass(frozen=True)
class Architecture:
    units: Count = 4
    width: Count = 64
    kernel_size: Count = 9  # in frames
    dropout: Annotated[float, Interval(ge=0, le=0.9)] = 0.4

    def __post_init__(self) -> None:
        if self.kernel_size % 2 == 0:
            raise ValueError("kernel_size must be odd")


class Unit(nn.Module):
    def __init__(self, channels: int, partitions: Tensor, architecture: Architecture, first: bool) -> None:
        super().__init__()
        width = architecture.width
        kernel = architecture.kernel_size
        self.partitions = nn.Buffer(partitions, persistent=False)
        self.importance = nn.Parameter(torch.ones_like(partitions))
        self.spatial = nn.Parameter((2 * torch.rand(len(partitions), channels, width) - 1) / channels**0.5)
        self.spatial_norm = nn.BatchNorm2d(width)
        self.temporal = nn.Conv2d(width, width, (1, kernel), padding=(0, kernel // 2), bias=False)
        self.temporal.to(memory_format=torch.channels_last)
        self.temporal_norm = nn.BatchNorm2d(width)
        self.dropout = architecture.dropout
        self.residual = not first

    def forward(self, x: Float[Tensor, "v n t c"]) -> Float[Tensor, "v n t width"]:
        nodes = x.flatten(1)
        rows = x.shape[0] * x.shape[1] * x.shape[2]
        mixed = [(part @ nodes).view(rows, -1) for part in self.partitions * self.importance]
        y = mixed[0] @ self.spatial[0]
        for part, weights in zip(mixed[1:], self.spatial[1:].to(y.dtype), strict=True):
            y.addmm_(part, weights)
        y = y.view(*x.shape[:3], -1).permute(0, 3, 1, 2)
        y = self.temporal_norm(self.temporal(self.spatial_norm(y).relu_())).permute(0, 2, 3, 1)
        if self.training and self.dropout:
            y = y * _dropout_mask(y, self.dropout)
        return (y + x if self.residual else y).relu_()


def _dropout_mask(like: Tensor, rate: float) -> Tensor:
    """Eight draws from each random word: on a CPU, torch's one draw an element costs as much as the layer."""
    words = torch.empty(-(-like.numel() // 8), dtype=torch.int64, device=like.device).random_(-(2**63), None)
    dropped = round(256 * rate)
    kept = words.view(torch.uint8)[: like.numel()].view(like.shape) >= dropped
    return kept.to(like.dtype).mul_(256 / (256 - dropped))


class STGCN(nn.Module):
    """From windows to each class's logit. A user's own network takes the same arguments.

    Args:
        channels: How many numbers describe each node in each frame.
        partitions: 3 x nodes x nodes, as from `Graph.partitions`.
        classes: How many classes there are.
        architecture: The config's `recipe.network`.
    """

    def __init__(self, channels: int, partitions: Tensor, classes: int, architecture: Architecture) -> None:
        super().__init__()
        nodes = partitions.shape[-1]
        width = architecture.width
        self.input_norm = nn.BatchNorm1d(nodes * channels)
        self.units = nn.Sequential(
            *(
                Unit(width if i else channels, partitions, architecture, not i)
                for i in range(architecture.units)
            )
        )
        self.head = nn.Linear(width, classes)

    def forward(self, x: Float[Tensor, "n t v c"]) -> Float[Tensor, "n classes"]:
        x = self.input_norm(x.flatten(2).flatten(0, 1)).view(x.shape)
        return self.head(self.units(x.permute(2, 0, 1, 3).contiguous()).mean((0, 2)))
