"""Aligning the patches of a few strides to their own mean picture.

Every frame is compared with the same picture, so no error accumulates. What moves with the horse is sharp in
that picture, while the passing background blurs away and has no say.
"""

import cv2
import numpy as np

from motionrec.gait.video.patches import MIDDLE, PIXEL

_FAINT = 0.02  # a change in the roots of RGB bytes, from one pixel to the next, that is mere noise
_LEAST_WEIGHT = 0.15
_SEARCHES, _STEPS = 2, 5
_FAR_PENALTY = 0.3  # the share of a usual match that a shift by the whole reach costs
_OVERSHOOT = 1.3  # The mean picture's noise makes plain Gauss-Newton steps too short.
_LOST = 0.5  # of the usual likeness to the mean picture
_MIN_LIKENESS = 0.3
# What it costs to shift by a pixel across and down, to turn, to stretch across and down, and to shear, as
# shares of what a shift by a pixel changes in the picture.
RIGID = np.array([4e-4, 4e-4, 0.4, 4e5, 4e5, 4e5])
TURNING = np.array([4e-4, 4e-4, 0.4, 2, 2, 10])  # A head that nods or turns is foreshortened.


def edges_of(patch: np.ndarray) -> np.ndarray:
    """How much the colour changes across and down, whichever side is the lighter.

    An outline then looks alike before any background. Roots keep a white rail from outshining the horse.
    """
    roots = np.sqrt(patch, dtype=np.float32)
    across, down = (cv2.transform(slope * slope, np.full((1, 3), 1 / 3)) for slope in _slopes(roots))
    strength = np.sqrt(across + down + _FAINT**2)
    return np.sqrt(cv2.merge([across / strength, down / strength]))


def shading_of(patch: np.ndarray) -> np.ndarray:
    """Which way the picture grows lighter, across and down. It shows markings, tack and the eye."""
    roots = np.sqrt(cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY), dtype=np.float32)
    across, down = _slopes(roots)
    strength = np.sqrt(np.sqrt(across**2 + down**2 + _FAINT**2))
    return cv2.merge([across / strength, down / strength])


def register(pictures: np.ndarray, weights: np.ndarray, stiffness: np.ndarray, reach: float) -> np.ndarray:
    """Where the point that is usually in the middle of the pictures lies in each.

    Args:
        pictures: Frames x rows x columns x channels, from `edges_of` or `shading_of`.
        weights: Rows x columns, up to 1: how far each place counts as the part.
        stiffness: `RIGID` or `TURNING`.
        reach: The metres by which the point may be off the middle.

    Returns:
        Frames x 2: pixels to the right of the middle and below it. They are NaN where the part was lost.
    """
    left, top, width, height = cv2.boundingRect((weights > _LEAST_WEIGHT).view(np.uint8))
    region = np.s_[top : top + height, left : left + width]
    warps = np.zeros((len(pictures), 6))
    warps[:, :2] = _search(pictures, weights, round(reach / PIXEL / 2))
    corner = np.array([left, top]) - MIDDLE
    x, y = (np.indices((height, width))[::-1] + corner[:, None, None]).astype(np.float32)[..., None]
    weights = np.repeat(weights[region].astype(np.float32), pictures.shape[-1])
    for _ in range(_STEPS):
        aligned = _warped(pictures, warps, corner, (width, height))
        mean = aligned.mean(0)
        across, down = _slopes(mean)
        changes = np.reshape(
            [across, down, down * x - across * y, across * x, down * y, across * y + down * x], (6, -1)
        )
        curvature = (changes * weights) @ changes.T
        prior = stiffness * (curvature[0, 0] + curvature[1, 1] + 1e-9) / 2
        slopes = (aligned - mean).reshape(len(warps), -1) @ (changes * weights).T + warps * prior
        warps -= np.linalg.solve(curvature / _OVERSHOOT + np.diag(prior), slopes.T).T
    likeness = _likeness(aligned.reshape(len(warps), -1), weights)
    found = likeness > max(_MIN_LIKENESS, _LOST * np.median(likeness))
    return np.where(found[:, None], warps[:, :2], np.nan)


def _slopes(picture: np.ndarray) -> list[np.ndarray]:
    """The change from one pixel to the next, across and down."""
    return [cv2.Sobel(picture, -1, *axis, scale=1 / 8) for axis in ((1, 0), (0, 1))]


def _search(pictures: np.ndarray, weights: np.ndarray, reach: int) -> np.ndarray:
    """Each picture's shift to the nearest two pixels, since the tracker may miss an edge altogether."""
    rows, columns = np.array(weights.shape) // 2
    weights = cv2.resize(weights.astype(np.float32), (columns, rows))[..., None]
    left, top, width, height = cv2.boundingRect((weights[..., 0] > _LEAST_WEIGHT).view(np.uint8))
    weights = weights[top : top + height, left : left + width]
    small = np.pad(
        [cv2.pyrDown(picture) for picture in pictures], [(0, 0), (reach,) * 2, (reach,) * 2, (0, 0)], "edge"
    )
    small = small[:, top : top + height + 2 * reach, left : left + width + 2 * reach]
    distances = np.square(np.indices((2 * reach + 1,) * 2) / reach - 1).sum(0).ravel()
    places = np.full((len(small), 2), reach)
    for _ in range(_SEARCHES):
        mean = np.mean(
            [one[y : y + height, x : x + width] for one, (x, y) in zip(small, places, strict=True)], 0
        )
        pattern = weights * (mean - (weights * mean).sum((0, 1)) / weights.sum())
        scores = np.array([cv2.matchTemplate(one, pattern, cv2.TM_CCORR).ravel() for one in small])
        best = (scores - _FAR_PENALTY * np.median(scores.max(1)) * distances).argmax(1)
        places = np.column_stack(np.divmod(best, 2 * reach + 1)[::-1])
    return 2 * (places - np.median(places, 0))


def _warped(pictures: np.ndarray, warps: np.ndarray, corner: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A region of each picture with its warp undone. `corner` is its first pixel, about the middle."""
    turn, wider, taller, shear = warps[:, 2:].T
    linear = np.stack([1 + wider, shear - turn, shear + turn, 1 + taller], 1).reshape(-1, 2, 2)
    to_patch = np.dstack([linear, linear @ corner + warps[:, :2] + MIDDLE])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.array(
        [
            cv2.warpAffine(picture, matrix, size, None, flags, cv2.BORDER_REPLICATE)
            for picture, matrix in zip(pictures, to_patch, strict=True)
        ]
    )


def _likeness(aligned: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The correlation of each row with the mean of them all."""
    varying = (aligned - (aligned @ weights / weights.sum())[:, None]) * np.sqrt(weights)
    mean = varying.mean(0)
    return varying @ mean / (np.linalg.norm(varying, axis=1) * np.linalg.norm(mean) + 1e-9)
