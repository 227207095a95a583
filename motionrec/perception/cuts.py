"""Where an edited video jumps from one shot to another, or shows a picture twice."""

from collections import deque

import cv2
import numpy as np
from jaxtyping import UInt8

_THUMBNAIL = (64, 36)
# Of the layout and of the colours: the rise in their change that makes a cut, and the change that is allowed
# for at the start of a shot, before its own is known.
_SUDDEN = np.array([0.25, 0.15])
_FAST_PAN = np.array([0.45, 0.25])
_SAME_LAYOUT = 0.05
"""Below this, new colours are only a new white balance."""
_CHANGED = 12  # levels; compression alone changes few pixels by as much
_REPEAT = 0.1  # of the pixels that changed on the frame before


class CutDetector:
    """A cut is a sudden change in the picture's colours, or one in its layout that no pan explains."""

    def __init__(self) -> None:
        self._last: np.ndarray | None = None
        self._changes: deque[np.ndarray] = deque(maxlen=3)

    def is_cut(self, image: UInt8[np.ndarray, "height width 3"]) -> bool:
        """Whether this frame starts a new shot. Frames are given in order, about ten to a second."""
        step = max(min(image.shape[:2]) // 144, 1)
        sparse = np.ascontiguousarray(image[::step, ::step])
        small = cv2.GaussianBlur(cv2.resize(sparse, _THUMBNAIL, interpolation=cv2.INTER_AREA), (0, 0), 0.8)
        last = self._last
        self._last = small
        if last is None or max(small.std((0, 1)).max(), last.std((0, 1)).max()) < 2:
            return False
        likeness = cv2.matchTemplate(last, small[4:-4, 13:-13], cv2.TM_CCOEFF_NORMED).max()
        change = np.array(
            [1 - likeness, cv2.compareHist(_hues(last), _hues(small), cv2.HISTCMP_BHATTACHARYYA)]
        )
        if change[0] > _SAME_LAYOUT and (change > np.max(self._changes or [_FAST_PAN], 0) + _SUDDEN).any():
            self._changes.clear()
            return True
        self._changes.append(change)
        return False


class RepeatDetector:
    """A frame repeats the one before if nearly all the change in the picture stops at once."""

    def __init__(self) -> None:
        self._last: np.ndarray | None = None
        self._usual = 0.0

    def is_repeat(self, image: UInt8[np.ndarray, "height width 3"]) -> bool:
        """Every frame is given, in order."""
        step = max(min(image.shape[:2]) // 144, 1)
        last, self._last = self._last, np.ascontiguousarray(image[::step, ::step, 1])
        if last is None:
            return False
        changed = int(np.count_nonzero(cv2.absdiff(last, self._last) > _CHANGED))
        repeats = changed < _REPEAT * self._usual
        # A picture may be shown three times, but the calm after a cut must not pass for a repeat for long.
        self._usual = self._usual / 3 if repeats else changed
        return repeats


def _hues(image: np.ndarray) -> np.ndarray:
    """A histogram of the colours without their lightness, so that a change of exposure counts for little."""
    counts = cv2.calcHist(
        [cv2.cvtColor(image, cv2.COLOR_RGB2Lab)], [1, 2], None, [128, 128], [0, 256, 0, 256]
    )
    return cv2.GaussianBlur(counts, (0, 0), 1.2)
