"""Pooling regions from maps."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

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
    """Each region, with its surroundings, on a square grid."""
    from torchvision.ops import roi_align  # It takes over a second to import.

    wider = torch.cat([regions[:, :1], *_widened(regions[:, 1:], context)], dim=1)
    return roi_align(values.float(), wider, cells, 1 / stride, _samples(cells), aligned=True)


def pool_by_frame(values: FeatureMap, boxes: FrameBoxes, cells: int, context: float = RCNN_CONTEXT) -> Pooled:
    """`pool` for a few boxes in every frame. Beyond the picture's edge, the map fades to zero.

    As two matrix products it is several times faster than `roi_align`, which works channel by channel.
    """
    batch, channels, rows, columns = values.shape
    first, last = (corner[..., None] / MAP_STRIDE - 0.5 for corner in _widened(boxes, context))
    samples = cells * _samples(cells)
    places = first + (last - first) * (torch.arange(samples, device=boxes.device) + 0.5) / samples
    across, down = (
        (1 - (places[:, :, axis, :, None] - torch.arange(side, device=boxes.device)).abs())
        .relu()
        .unflatten(2, (cells, -1))
        .mean(dim=3)
        for axis, side in enumerate((columns, rows))
    )
    pixels = values.float().permute(0, 2, 3, 1)
    strips = (down.flatten(1, 2) @ pixels.flatten(2)).view(batch, -1, cells, columns, channels)
    return (across[:, :, None] @ strips).permute(0, 1, 4, 2, 3)


def _widened(boxes: Float[Tensor, "*boxes 4"], context: float) -> tuple[Tensor, Tensor]:
    """The first and last corners."""
    middle = (boxes[..., 2:] + boxes[..., :2]) / 2
    half = (boxes[..., 2:] - boxes[..., :2]) / 2 * context
    return middle - half, middle + half


def _samples(cells: int) -> int:
    """Along each side of a cell. Fine grids need only one."""
    return 2 if cells < 16 else 1


def motion_map(flow: FeatureMap) -> FeatureMap:
    """The flow stream's input itself, at `MAP_STRIDE`.

    Pooled over an actor's box they are aligned with the body, and a linear model reads timing and direction
    from them with fewer examples than a CNN needs.
    """
    return functional.avg_pool2d(flow, MAP_STRIDE // 2)


def unit_motion(pooled: Float[Tensor, "*regions features"]) -> Float[Tensor, "*regions features"]:
    """Pooled motion of unit length, but for a floor that keeps the noise in a still region small."""
    return functional.normalize(pooled, dim=-1, eps=_MOTION_FLOOR)
