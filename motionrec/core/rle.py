"""Masks in COCO's compressed run-length form."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from jaxtyping import Bool
from pycocotools import mask as coco

from motionrec.core.tubes import Rle


def encode(mask: Bool[np.ndarray, "height width"]) -> Rle:
    """Quickest for a mask that is already in Fortran order."""
    return _as_text(coco.encode(np.asfortranarray(mask, dtype=bool).view(np.uint8)))


def encode_patch(patch: Bool[np.ndarray, "rows columns"], x: int, y: int, size: tuple[int, int]) -> Rle:
    """The mask that is empty but for `patch`, whose corner is at `x`, `y` and which lies inside the picture.

    `size` is width, height. The cost is that of the patch, not of the picture.
    """
    width, height = size
    padded = np.zeros((patch.shape[1], patch.shape[0] + 2), bool)
    padded[:, 1:-1] = patch.T
    column, row = np.divmod(np.flatnonzero(padded[:, 1:] != padded[:, :-1]), patch.shape[0] + 1)
    edges = (column + x) * height + row + y
    if patch.shape[0] == height:  # A run may go on from the foot of one column to the head of the next.
        edges, repeats = np.unique(edges, return_counts=True)
        edges = edges[repeats == 1]
    counts = np.diff(edges[edges < width * height], prepend=0, append=width * height)
    return _as_text(coco.frPyObjects({"size": [height, width], "counts": counts}, height, width))


def decode(mask: Rle) -> Bool[np.ndarray, "height width"]:
    lengths = runs(mask)
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(mask["size"], order="F")


def decode_patch(mask: Rle) -> tuple[Bool[np.ndarray, "rows columns"], int, int]:
    """The inverse of `encode_patch`: the smallest patch that holds the mask, and its corner."""
    x, y, columns, rows = coco.toBbox(mask).astype(int).tolist()
    height, lengths = mask["size"][0], runs(mask)
    edges = np.clip(np.cumsum(lengths), x * height, (x + columns) * height)
    pixels = np.repeat(np.arange(len(lengths)) % 2 == 1, np.diff(edges, prepend=x * height))
    return pixels.reshape(columns, height).T[y : y + rows], x, y


def iou(a: Rle, b: Rle) -> float:
    return float(coco.iou([a], [b], [0])[0, 0])


def runs(mask: Rle) -> np.ndarray:
    """The lengths of the empty and filled runs, in turn, without taking a picture's memory."""
    return _runs([mask["counts"]])[0]


def are_whole(masks: Sequence[Rle]) -> bool:
    """Whether each mask's runs fill its picture exactly. pycocotools trusts that with raw memory."""
    try:
        sizes = np.array([mask["size"] for mask in masks])
        lengths, first = _runs([mask["counts"] for mask in masks])
    except (KeyError, TypeError, ValueError):
        return False
    sized = sizes.dtype.kind == "i" and sizes.shape[1:] == (2,) and 0 < sizes.min() <= sizes.max() < 1 << 15
    return bool(
        sized and lengths.min() >= 0 and (np.add.reduceat(lengths, first) == sizes.prod(axis=1)).all()
    )


def _runs(strings: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The runs of all the strings, and the index of each string's first. A character holds five bits."""
    codes = np.frombuffer("".join(strings).encode("ascii"), np.uint8).astype(np.int64) - 48
    ends, closing = np.cumsum([len(string) for string in strings]), codes & 0x20 == 0
    last = np.flatnonzero(closing)
    digits = np.diff(last, prepend=-1)
    if not all(strings) or not closing[ends - 1].all() or digits.max() > 6 or np.any(codes >> 6):
        raise ValueError("not a run-length string")
    starts = last + 1 - digits
    values = np.add.reduceat(
        (codes & 0x1F) << 5 * (np.arange(len(codes)) - np.repeat(starts, digits)), starts
    )
    values -= (codes[last] >> 4 & 1) << 5 * digits
    bounds = np.r_[0, np.searchsorted(last, ends)].tolist()
    for first, end in pairwise(bounds):
        # From the fourth on, each is stored as its difference from the last but one.
        for alternate in (values[first + 1 : end : 2], values[first + 2 : end : 2]):
            np.add.accumulate(alternate, out=alternate)
    return values, np.array(bounds[:-1])


def _as_text(mask: dict) -> Rle:
    return {"size": [int(side) for side in mask["size"]], "counts": mask["counts"].decode()}
