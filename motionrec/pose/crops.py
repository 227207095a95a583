"""The square around a horse that the pose network looks at."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np
from jaxtyping import Float, UInt8

SIDE = 252
OUTSIDE = (124, 116, 104)
"""The colour of what lies beyond the picture's edge."""
MARGIN = 1.14
_MAX_STRETCH = 1.6


class View(NamedTuple):
    """One way to show a crop to the network. Different ways make different errors."""

    mirrored: bool = False
    widening: float = 1.0


BOTH_WAYS = (View(), View(True))
STILL_VIEWS = (*BOTH_WAYS, View(False, 0.9), View(True, 1.12))
"""For a photograph, which has no other frames to be averaged with."""


@dataclass(frozen=True)
class Crop:
    """A rectangle of a picture. Points within it run from 0 to 1, edge to edge."""

    corner: Float[np.ndarray, "2"]
    extent: Float[np.ndarray, "2"]

    @classmethod
    def around(cls, box: Float[np.ndarray, "4"]) -> Self:
        """A narrow box is stretched part of the way to a square, which parts legs seen from the front."""
        sides = np.maximum(box[2:] - box[:2], 4.0)
        shares = ((sides / sides.max()) ** 0.7).clip(1 / _MAX_STRETCH)
        extent = MARGIN * sides.max() * shares
        return cls((box[:2] + box[2:] - extent) / 2, extent)

    def from_pixels(self, pixels: np.ndarray) -> np.ndarray:
        return (pixels - self.corner) / self.extent

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        return points * self.extent + self.corner

    def matrix(self, side: int = SIDE) -> Float[np.ndarray, "3 3"]:
        """From the picture's pixels to those of a crop of `side` pixels."""
        scale = side / self.extent
        return np.vstack([np.column_stack([np.diag(scale), -self.corner * scale - 0.5]), [0, 0, 1]])

    def shown(
        self, image: UInt8[np.ndarray, "height width 3"], view: View
    ) -> UInt8[np.ndarray, "side side 3"]:
        wider = Crop(self.corner - (view.widening - 1) / 2 * self.extent, view.widening * self.extent)
        return wider.cut(image)[:, :: -1 if view.mirrored else 1]

    def cut(self, image: UInt8[np.ndarray, "height width 3"]) -> UInt8[np.ndarray, "side side 3"]:
        # Warping does not average, so it stays near the picture's own scale and resizing does the rest.
        side = SIDE * int(np.clip(np.ceil(self.extent.max() / SIDE - 0.2), 1, 6))
        large = cv2.warpAffine(image, self.matrix(side)[:2], (side, side), borderValue=OUTSIDE)
        return cv2.resize(large, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
