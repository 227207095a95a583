"""Following one animal through a video with SAM 2, inside a window that moves with it."""

import cv2
import numpy as np

from motionrec.core.camera import Size
from motionrec.core.points import Keypoints
from motionrec.io.sam2 import Clicks, Tracker

CONFIDENT = 0.8
FEWEST_CLICKS = 4
SEARCHED_FRAMES = 60
MARGIN = 0.15
"""The room around the animal, as a share of its length."""

Window = tuple[slice, slice]


class Follower:
    """Masks for successive frames. A mask, or keypoints, start the track and put it right."""

    def __init__(self) -> None:
        self._tracker, self._last = Tracker(), np.zeros((0, 2))

    def from_mask(self, frame: np.ndarray, mask: np.ndarray) -> np.ndarray:
        window = _window(_corners(mask), frame)
        self._tracker.step(frame[window], mask[window])
        self._last = _corners(mask)
        return mask

    def from_points(self, frame: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Keypoints lie on the animal's edge and often miss its tail, so the box is wider than they are."""
        low, high = points.min(0), points.max(0)
        room = np.array([0.08, 0.04]) * (high - low).max()
        box = np.clip([low - room, high + room], 0, frame.shape[1::-1])
        window = _window(box, frame)
        origin = np.array([window[1].start, window[0].start])
        self._tracker = Tracker()
        return self._step(frame, window, Clicks((box - origin).ravel(), _clicks(points) - origin))

    def follow(self, frame: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Track on, and start afresh from the keypoints if the mask has lost them."""
        mask = self._step(frame, _window(np.vstack([self._last, points]), frame), None)
        if len(points) >= FEWEST_CLICKS and _share_covered(mask, points) < 0.7:
            return self.from_points(frame, points)
        return mask

    def _step(self, frame: np.ndarray, window: Window, clicks: Clicks | None) -> np.ndarray:
        mask = np.zeros(frame.shape[:2], bool)
        mask[window] = _without_specks(self._tracker.step(frame[window], clicks))
        self._last = _corners(mask)
        return mask


def confident_points(keypoints: Keypoints, frame: int) -> np.ndarray:
    """A frame's confident keypoints, without those that lie far from all the others."""
    row = frame - keypoints.start
    if not 0 <= row < len(keypoints):
        return np.zeros((0, 2))
    points = keypoints.positions[row][keypoints.confidence[row] >= CONFIDENT]
    if len(points) < FEWEST_CLICKS:
        return points
    distances = np.linalg.norm(points - np.median(points, axis=0), axis=1)
    return points[distances <= 3.5 * np.median(distances)]


def best_start(keypoints: Keypoints, size: Size) -> int | None:
    """An early frame whose keypoints show much of the animal, well inside the picture."""
    counts = (keypoints.confidence >= CONFIDENT).sum(1)
    frames = np.flatnonzero(counts >= FEWEST_CLICKS)[:SEARCHED_FRAMES] + keypoints.start

    def merit(frame: int) -> float:
        points = confident_points(keypoints, frame)
        room = min(points[:, 0].min(), size[0] - points[:, 0].max()) / (np.ptp(points[:, 0]) + 1)
        return len(points) * (1 + min(room, MARGIN) / MARGIN)

    return int(max(frames, key=merit)) if len(frames) else None


def _clicks(points: np.ndarray) -> np.ndarray:
    """The ends of the upper body, a little inside it, and a lower leg. Many clicks give a speckled mask."""
    downwards = points[points[:, 1].argsort()]
    upper = downwards[: max(2, round(0.35 * len(points)))]
    ends = upper[[upper[:, 0].argmin(), upper[:, 0].argmax()]]
    return np.vstack([ends + 0.08 * (points.mean(0) - ends), downwards[int(0.65 * len(points))]])


def _corners(mask: np.ndarray) -> np.ndarray:
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return np.array([[x, y], [x + width, y + height]] if width else []).reshape(-1, 2)


def _window(points: np.ndarray, frame: np.ndarray) -> Window:
    """The part of the frame around `points`, or all of it."""
    size = np.array(frame.shape[1::-1])
    if len(points) < 2:
        return slice(0, size[1]), slice(0, size[0])
    points = points.clip(0, size)
    room = max(MARGIN * np.ptp(points, axis=0).max(), 32)
    (left, top), (right, bottom) = np.clip([points.min(0) - room, points.max(0) + room], 0, size).astype(int)
    return slice(top, bottom), slice(left, right)


def _share_covered(mask: np.ndarray, points: np.ndarray) -> float:
    reach = int(0.03 * np.ptp(points, axis=0).max()) + 1
    low, high = (points.astype(int) - reach).clip(0), (points.astype(int) + reach).clip(0)
    return float(np.mean([mask[a[1] : b[1], a[0] : b[0]].any() for a, b in zip(low, high, strict=True)]))


def _without_specks(mask: np.ndarray) -> np.ndarray:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    areas = stats[:, cv2.CC_STAT_AREA]
    keep = areas >= 0.002 * areas[1:].sum()
    keep[0] = False
    return keep[labels]
