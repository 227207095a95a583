"""Small pictures about a point of the horse, all at one scale."""

import cv2
import numpy as np

PIXEL = 0.005  # metres
PATCH = (88, 104)  # rows and columns
MIDDLE = (np.array(PATCH[::-1]) - 1) / 2  # x and y
# Each pixel's place, in metres to the right of the middle and below it.
ACROSS, DOWN = PIXEL * (np.indices(PATCH)[::-1] - MIDDLE[:, None, None])


def patch_of(frame: np.ndarray, centre: np.ndarray, scale: float) -> np.ndarray:
    """The picture about `centre`, where `scale` pixels make a metre."""
    step = scale * PIXEL / 2
    left, top = centre - step * (np.array(PATCH[::-1]) - 0.5)
    to_frame = np.array([[step, 0, left], [0, step, top]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    fine = cv2.warpAffine(frame, to_frame, (2 * PATCH[1], 2 * PATCH[0]), None, flags, cv2.BORDER_REPLICATE)
    return cv2.resize(fine, PATCH[::-1], interpolation=cv2.INTER_AREA)
