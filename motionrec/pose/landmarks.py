"""The landmarks of the body model that the pose network finds, and how its errors are measured.

Those of `FORELIMB` and `HINDLIMB` stand for the centres of their joints, and the others lie on the skin.
"""

import numpy as np
from jaxtyping import Float

MIDLINE = ("nose", "forehead", "poll", "crest", "withers", "back", "croup", "tail_base")
FORELIMB = ("elbow", "carpus", "fore_fetlock", "fore_hoof")
HINDLIMB = ("stifle", "hock", "hind_fetlock", "hind_hoof")
PAIRED = ("eye", "shoulder", "tuber_coxae", "hip", *FORELIMB, *HINDLIMB)
LANDMARKS = (*MIDLINE, *(f"{side}_{name}" for side in ("left", "right") for name in PAIRED))

LEFT = len(MIDLINE) + np.arange(len(PAIRED))
RIGHT = LEFT + len(PAIRED)
MIRRORED = np.concatenate([np.arange(len(MIDLINE)), RIGHT, LEFT])
"""For each landmark, the index of its twin on the other side, or its own."""
LIMB_PAIRS = np.array(
    [
        [[LANDMARKS.index(f"{side}_{name}") for name in limb] for side in ("left", "right")]
        for limb in (FORELIMB, HINDLIMB)
    ]
)
"""Indices by fore or hind, left or right, and joint from the top down."""

TOLERANCE = 0.05
"""A point is correct within this share of the horse's size."""


def bounding_box(points: Float[np.ndarray, "*pictures points 2"]) -> Float[np.ndarray, "*pictures 4"]:
    """`x1 y1 x2 y2` around the points that are not NaN."""
    return np.concatenate([np.fmin.reduce(points, -2), np.fmax.reduce(points, -2)], -1)


def horse_size(points: Float[np.ndarray, "*pictures points 2"]) -> Float[np.ndarray, "*pictures"]:
    """The longer side of the points' box."""
    box = bounding_box(points)
    return (box[..., 2:] - box[..., :2]).max(-1)


def relative_errors(
    found: Float[np.ndarray, "*pictures points 2"], true: Float[np.ndarray, "*pictures points 2"]
) -> Float[np.ndarray, "*pictures points"]:
    """Distances as shares of the horse's size: NaN without a label, infinite where none was found."""
    distances = np.nan_to_num(np.linalg.norm(found - true, axis=-1), nan=np.inf)
    size = horse_size(true)[..., None]
    return np.where(np.isfinite(true[..., 0]) & (size > 0), distances / size.clip(1e-9), np.nan)


def share_correct(errors: np.ndarray) -> float:
    """The share of labelled points within the tolerance (PCK), from `relative_errors`."""
    return float((errors <= TOLERANCE).sum() / max((~np.isnan(errors)).sum(), 1))
