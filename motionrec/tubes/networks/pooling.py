"""Pooling regions from maps."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional
from torchvision.ops import roi_align

from motionrec.tubes.networks.streams import MAP_STRIDE, FeatureMap

Regions = Float[Tensor, "regions 5"]
"""The frame's place in the batch, then the box."""
FrameBoxes = Float[Tensor, "batch boxes 4"]
Pooled = Float[Tensor, "batch boxes channels cells cells"]

RCNN_CONTEXT = 1.16  # 16 pixels of surroundings in 227
_MOTION_FLOOR = 8.0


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
    """Each region, with its surroundings, on a square grid. Fine grids need only one sample a cell."""
    middle = (regions[:, 3:] + regions[:, 1:3]) / 2
    half = (regions[:, 3:] - regions[:, 1:3]) / 2 * context
    wider = torch.cat([regions[:, :1], middle - half, middle + half], dim=1)
    return roi_align(values.float(), wider, cells, 1 / stride, 2 if cells < 16 else 1, aligned=True)


def pool_by_frame(values: FeatureMap, boxes: FrameBoxes, cells: int, context: float = RCNN_CONTEXT) -> Pooled:
    """`pool` for as many boxes in every frame. Beyond the picture's edge, the map fades to zero."""
    frames = torch.arange(len(boxes), dtype=boxes.dtype, device=boxes.device)
    regions = torch.cat([frames[:, None, None].expand_as(boxes[..., :1]), boxes + MAP_STRIDE], 2).flatten(
        0, 1
    )
    return pool(functional.pad(values, [1] * 4), regions, cells, context=context).unflatten(
        0, boxes.shape[:2]
    )


def motion_map(flow: FeatureMap) -> FeatureMap:
    """The flow stream's input itself, at `MAP_STRIDE`.

    Pooled over an actor's box they are aligned with the body, and a linear model reads timing and direction
    from them with fewer examples than a CNN needs.
    """
    return functional.avg_pool2d(flow, MAP_STRIDE // 2).contiguous()


def unit_motion(pooled: Float[Tensor, "*regions features"]) -> Float[Tensor, "*regions features"]:
    """Pooled motion of unit length, but for a floor that keeps the noise in a still region small."""
    return functional.normalize(pooled, dim=-1, eps=_MOTION_FLOOR)
