"""One object's silhouette on every frame of a video, kept as outlines: a few kilobytes a frame."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Bool, Int

from motionrec.core.camera import Size

Contours = tuple[Int[np.ndarray, "corners 1 2"], ...]
"""The closed chains of a mask's border pixels, holes included. An empty mask has none."""


@dataclass(frozen=True)
class Masks:
    contours: list[Contours]
    size: Size
    fps: float | None = None

    def __len__(self) -> int:
        return len(self.contours)

    def image(self, frame: int) -> Bool[np.ndarray, "height width"]:
        mask = np.zeros(self.size[::-1], np.uint8)
        cv2.drawContours(mask, self.contours[frame], -1, 1, cv2.FILLED)
        return mask.view(bool)


def trace(mask: Bool[np.ndarray, "height width"]) -> Contours:
    pixels = np.ascontiguousarray(mask, bool).view(np.uint8)
    return tuple(cv2.findContours(pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0])


def mask_iou(first: np.ndarray, second: np.ndarray) -> float:
    return int(np.count_nonzero(first & second)) / max(int(np.count_nonzero(first | second)), 1)
