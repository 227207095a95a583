"""From the network's coarse mask to the horse's outline, closed where a saddle or a leg hides its trunk."""

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from motionrec.core.masks import trace
from motionrec.pose.landmarks import LANDMARKS

_WINDOW = (9, 9)
"""Pixels of the crop within which an edge may move: a little over two of the mask's cells."""
_FAINTEST_EDGE = 3e-4  # a variance of brightness
_SPECK = 0.02
"""Pieces of a mask smaller than this share of the largest are dropped."""
_SURE = 0.3
_HIDDEN_SHARE = 0.15
"""Of the trunk. A smaller gap is only an error in its landmarks."""
_BELOW_THE_JOINTS = 0.15
"""How far the belly hangs below the line from elbow to stifle, as a share of the way up to the back."""


def _rows(*endings: str) -> list[int]:
    return [row for row, name in enumerate(LANDMARKS) if name.endswith(endings)]


# The back is hollow, so the trunk is convex only in halves.
_HALVES = (_rows("back", "withers", "shoulder", "elbow"), _rows("back", "croup", "coxae", "stifle"))


def outline(
    crop: UInt8[np.ndarray, "side side 3"],
    logits: Float[np.ndarray, "cells cells"],
    points: Float[np.ndarray, "landmarks 2"],
    mass: Float[np.ndarray, " landmarks"],
) -> list[Float[np.ndarray, "corners 2"]]:
    """Closed chains. They and the `points` run from 0 to 1 across the crop."""
    side = len(crop)
    belief = 0.5 + 0.5 * np.tanh(cv2.resize(logits, (side, side), interpolation=cv2.INTER_CUBIC) / 2)
    mask = _along_edges(crop, belief) > 0.5
    trunk = _trunk(side * points - 0.5, mass > _SURE, side)
    if mask.any() and (trunk & ~mask).sum() > _HIDDEN_SHARE * trunk.sum():
        mask |= trunk
    chains = trace(mask)
    areas = [cv2.contourArea(chain) for chain in chains]
    kept = (chain for chain, area in zip(chains, areas, strict=True) if area > _SPECK * max(areas))
    return [(chain[:, 0] + 0.5) / side for chain in kept]


def _along_edges(crop: np.ndarray, belief: np.ndarray) -> np.ndarray:
    """The guided filter (He, Sun and Tang 2010): near each pixel, the belief as a line in the brightness."""
    grey = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY) / np.float32(255)
    mean, usual, square, product = (cv2.blur(one, _WINDOW) for one in (grey, belief, grey**2, grey * belief))
    slope = (product - mean * usual) / (square - mean**2 + _FAINTEST_EDGE)
    return cv2.blur(slope, _WINDOW) * grey + cv2.blur(usual - slope * mean, _WINDOW)


def _trunk(pixels: np.ndarray, sure: np.ndarray, side: int) -> Bool[np.ndarray, "side side"]:
    """What lies between the trunk's landmarks, in the halves whose landmarks were found."""
    back, elbow, stifle = (pixels[_rows(name)].mean(0) for name in ("back", "elbow", "stifle"))
    belly = elbow + np.outer([0.2, 0.55], stifle - elbow) + _BELOW_THE_JOINTS * ((elbow + stifle) / 2 - back)
    has_belly = sure[_rows("elbow")].any() and sure[_rows("stifle")].any() and sure[_rows("back")].all()
    trunk = np.zeros((side, side), np.uint8)
    for half in _HALVES if has_belly else ():
        corners = np.vstack([pixels[half][sure[half]], belly])
        cv2.fillConvexPoly(trunk, cv2.convexHull(corners.round().astype(np.int32)), 1)
    return trunk.view(bool)
