"""R-CNN's description of the way from one box to another, which box regression predicts."""

import numpy as np
from jaxtyping import Float

from motionrec.core.arrays import Array, library
from motionrec.core.boxes import Boxes

Offsets = Float[np.ndarray, "regions 4"]
"""The centre's move as a share of the sides, then the log of the sides' growth."""


def _middle_and_sides(boxes: Array) -> tuple[Array, Array]:
    return (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]).clip(min=1)


def offsets_between(boxes: Boxes, targets: Boxes) -> Offsets:
    (middle, sides) = _middle_and_sides(boxes)
    (target_middle, target_sides) = _middle_and_sides(targets)
    return np.hstack([(target_middle - middle) / sides, np.log(target_sides / sides)])


def moved(boxes: Array, offsets: Array) -> Array:
    """`boxes` after their `Offsets`. It takes tensors too, so that it can be exported."""
    xp = library(boxes)
    middle, sides = _middle_and_sides(boxes)
    middle = middle + offsets[:, :2] * sides
    half = sides * xp.exp(offsets[:, 2:].clip(-2, 2)) / 2
    corners = xp.concatenate([middle - half, middle + half], 1)
    return corners.astype(np.float32) if xp is np else corners


def jittered(boxes: Boxes, copies: int, rng: np.random.Generator) -> Boxes:
    """Copies of each box, from nearly exact to barely overlapping."""
    count = len(boxes) * copies
    offsets = rng.normal(size=(count, 4)) * [1, 1, 2, 2] * rng.uniform(0.02, 0.25, (count, 1))
    return moved(np.repeat(boxes, copies, axis=0), offsets)
