"""Masks kept small, as squares of bits that are stretched over a box, and pasted back on demand."""

import zlib
from collections.abc import Sequence
from math import isqrt
from typing import overload

import cv2
import numpy as np
from jaxtyping import Bool, Int, UInt8

from motionrec.core import rle
from motionrec.core.boxes import interpolate
from motionrec.core.tubes import Rle

SHAPE_SIDE = 56

Shapes = UInt8[np.ndarray, "regions side side/8"]


def stretched(image: np.ndarray, box: np.ndarray, margin: int = 0) -> np.ndarray:
    """What the box holds, as a square of `SHAPE_SIDE` with `margin` more pixels around it."""
    pitch = (box[2:] - box[:2]) / SHAPE_SIDE
    to_image = np.column_stack([np.diag(pitch), box[:2] + pitch * (0.5 - margin) - 0.5])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, to_image, (SHAPE_SIDE + 2 * margin,) * 2, None, flags, cv2.BORDER_REPLICATE)


def compressed(square: Bool[np.ndarray, "side side"]) -> bytes:
    return zlib.compress(np.packbits(square).tobytes(), 1)


class CompressedShapes:
    """As `Shapes`, from squares that `compressed` has made: a few hundred bytes each."""

    def __init__(self, squares: Sequence[bytes]) -> None:
        self._squares = squares

    def __getitem__(self, index: int) -> UInt8[np.ndarray, "side side/8"]:
        packed = np.frombuffer(zlib.decompress(self._squares[index]), np.uint8)
        return packed.reshape(isqrt(8 * len(packed)), -1)


class TubeMasks(Sequence[Rle]):
    """A tube's mask on every frame, made when asked for: an hour of them at 1080p would not fit in memory.

    A frame takes the shape of the nearest of `known` frames, counted from the tube's start, moved as the
    shapes' own `regions` move and cut to the tube's box.
    """

    def __init__(
        self,
        boxes: np.ndarray,
        known: Int[np.ndarray, " n"],
        regions: np.ndarray,
        shapes: Shapes | CompressedShapes,
        size: tuple[int, int],
    ) -> None:
        frames = np.arange(len(boxes))
        self._shapes = shapes
        self._size = size
        self._corners = np.minimum(np.ceil(boxes[:, :2]), np.subtract(size, 1)).astype(np.int32)
        self._sides = np.maximum(boxes[:, 2:].astype(np.int32) - self._corners, 1)
        self._regions = interpolate(known, regions, frames).astype(np.float32)
        self._nearest = np.searchsorted((known[1:] + known[:-1]) / 2, frames)

    def __len__(self) -> int:
        return len(self._regions)

    @overload
    def __getitem__(self, frame: int) -> Rle: ...
    @overload
    def __getitem__(self, frame: slice) -> list[Rle]: ...
    def __getitem__(self, frame: int | slice) -> Rle | list[Rle]:
        if isinstance(frame, slice):
            return [self[index] for index in range(len(self))[frame]]
        left, top = self._corners[frame].tolist()
        x1, y1, x2, y2 = self._regions[frame].tolist()
        shape = np.unpackbits(self._shapes[self._nearest[frame]], axis=-1) * np.uint8(255)
        across, down = (x2 - x1) / len(shape), (y2 - y1) / len(shape)
        # Transposed, because runs go down the columns.
        to_patch = np.array([[0, down, y1 - top + down / 2 - 0.5], [across, 0, x1 - left + across / 2 - 0.5]])
        patch = cv2.warpAffine(shape, to_patch, self._sides[frame, ::-1].tolist()) > 127
        return rle.encode_patch(patch.T, left, top, self._size)
