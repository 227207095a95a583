"""Pooling regions from maps."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional
from torchvision.ops import roi_align

from motionrec.tubes.streams import MAP_STRIDE, FeatureMap, Motions, flow_input

Regions = Float[Tensor, "regions 5"]
"""The frame's place in the batch, then the box."""

RCNN_CONTEXT = 1.16  # 16 pixels of surroundings in 227


def as_regions(boxes: Sequence[Float[np.ndarray, "regions 4"]]) -> Regions:
    """Each frame's boxes in one table."""
    frames = np.repeat(np.arange(len(boxes)), [len(own) for own in boxes])
    return torch.from_numpy(np.column_stack([frames, np.concatenate(boxes)])).float()


def by_frame(values: Tensor, boxes: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The inverse of `as_regions`, for values of its rows."""
    return np.split(values.cpu().numpy(), np.cumsum([len(own) for own in boxes[:-1]], dtype=int))


def pool(
    values: FeatureMap, regions: Regions, cells: int, stride: int = MAP_STRIDE, context: float = RCNN_CONTEXT
) -> FeatureMap:
    """Each region, enlarged by `context`, on a square grid. Fine grids need only one sample a cell."""
    middle, half = (regions[:, 3:] + regions[:, 1:3]) / 2, (regions[:, 3:] - regions[:, 1:3]) / 2 * context
    wider = torch.cat([regions[:, :1], middle - half, middle + half], dim=1)
    return roi_align(values.float(), wider, cells, 1 / stride, 2 if cells < 16 else 1, aligned=True)


def motion_map(motions: Motions) -> FeatureMap:
    """The motion images themselves at `MAP_STRIDE`.

    Pooled over an actor's box they are aligned with the body, and a linear model reads timing and direction
    from them with fewer examples than a CNN needs.
    """
    return functional.avg_pool2d(flow_input(motions), MAP_STRIDE // 2).contiguous()
