"""Areas and overlaps of `x1 y1 x2 y2` boxes, whose sides are `x2 - x1` and `y2 - y1`."""

import numpy as np
from jaxtyping import Float

Boxes = Float[np.ndarray, "*boxes 4"]
PerBox = Float[np.ndarray, "*boxes"]


def area(boxes: Boxes) -> PerBox:
    return np.maximum(boxes[..., 2] - boxes[..., 0], 0) * np.maximum(boxes[..., 3] - boxes[..., 1], 0)


def intersection(a: Boxes, b: Boxes) -> PerBox:
    """The area that each box of `a` shares with its counterpart in `b`; broadcasts."""
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(a: Boxes, b: Boxes) -> PerBox:
    """Of each box of `a` with its counterpart in `b`; broadcasts."""
    shared = intersection(a, b)
    return shared / np.maximum(area(a) + area(b) - shared, 1e-12)


def pairwise_iou(a: Float[np.ndarray, "n 4"], b: Float[np.ndarray, "m 4"]) -> Float[np.ndarray, "n m"]:
    return iou(a[:, None], b[None])


def clip(boxes: Boxes, width: float, height: float) -> Boxes:
    return np.clip(boxes, 0, np.array([width, height, width, height], boxes.dtype))


def from_xywh(boxes: Boxes) -> Boxes:
    """Casts first: label files store small integers, whose sums wrap."""
    corners = np.array(boxes, np.float64)
    corners[..., 2:] += corners[..., :2]
    return corners


def interpolate(frames: np.ndarray, boxes: Float[np.ndarray, "n 4"], wanted: np.ndarray) -> np.ndarray:
    """The boxes at `wanted`, linear between those at the rising `frames` and constant beyond them."""
    return np.stack([np.interp(wanted, frames, side) for side in boxes.T], axis=-1)
