"""One actor's mask through time: segmented on key frames, and carried to the frames between by flow.

Everything happens in a window around the actor's box, stretched to a small square, so the box has already
taken out most of the motion and the cost does not depend on the video's size.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from numba import njit

from motionrec.perception.sam2_crops import SIDE_MULTIPLE
from motionrec.tubes.frames.flow import Flow, halved, pixel_grid
from motionrec.tubes.masks.shapes import compressed

Picture = UInt8[np.ndarray, "height width 3"]
Key = Float[np.ndarray, "side side 4"]
"""A key frame's colours and logits."""
Votes = Float[np.ndarray, "2 side side"]
"""Sums of weighted logits, and of their weights."""

_MARGIN = 0.15
# In a close-up, a small crop leaves the network unsure whether the clothes belong to the face.
_CLOSE_UP_SHARE, _CLOSE_UP_ZOOM = 0.3, 1.25
_MAX_LOGIT = 4.0
_MAX_KEY_SECONDS = 2.0
_LAST_KEY_DRIFT = 0.3  # of the usual limit, because no later key frame will help those before it
_OUTLINE = np.ones((7, 7), np.uint8)


@dataclass(frozen=True)
class Method:
    """How masks are made.

    Attributes:
        segment: From a crop and a box in it, the logits of the actor's mask, at any resolution.
        crop_side: A key frame's crop has about the area of a square of this side.
        carry_side: The side of the square in which masks are carried.
        max_drift: A frame becomes a key frame when the last one, moved by the flow, differs from it by this
            much along the mask's outline.
        max_key_rate: The most key frames a second, which bounds the cost of a fast actor.
        threshold: The logit of the outline. A mask that is carried far wears thin, which a lower one mends.
    """

    segment: Callable[[Picture, np.ndarray], np.ndarray]
    crop_side: int
    carry_side: int
    max_drift: float
    max_key_rate: float
    threshold: float = 0.0


@dataclass(eq=False, slots=True)
class FrameMask:
    """The `shape` that fills `window`, as shares of the picture's sides. It is empty until it is settled."""

    frame: int
    window: tuple[float, ...]
    shape: bytes = b""


@dataclass(eq=False)
class _Waiting:
    """`flow` leads from each pixel to its place a frame earlier, and `votes` come from the last key frame."""

    mask: FrameMask
    picture: Picture
    flow: Flow
    votes: Votes


class MaskTrack:
    """A frame's mask is settled at the next key frame, as a blend of the two key frames around it."""

    _key: Key
    _carried: Key
    _origins: Flow
    _grey: np.ndarray
    _newest: tuple[Picture, np.ndarray, float]

    def __init__(self, method: Method, fps: float) -> None:
        self._method = method
        self._fps = fps
        self._grid = pixel_grid(method.carry_side, method.carry_side)
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow.setFinestScale(1)  # Colours mend what so coarse a flow misses.
        self._waiting: list[_Waiting] = []
        self._key_frame: int | None = None

    def add(self, frame: int, image: Picture, box: Float[np.ndarray, "4"]) -> FrameMask:
        """Frames must rise. The box is in shares of the picture's sides."""
        height, width = image.shape[:2]
        x1, y1, x2, y2 = (box * (width, height, width, height)).tolist()
        left, top, right, bottom = _window(x1, y1, x2, y2, width, height)
        crop = image[top:bottom, left:right]
        is_close_up = (x2 - x1) * (y2 - y1) > _CLOSE_UP_SHARE * width * height
        crop_side = self._method.crop_side * (_CLOSE_UP_ZOOM if is_close_up else 1)
        self._newest = crop, np.array([x1 - left, y1 - top, x2 - left, y2 - top]), crop_side
        picture = _thumbnail(crop, self._method.carry_side)
        grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
        mask = FrameMask(frame, (left / width, top / height, right / width, bottom / height))
        if self._key_frame is None:
            self._add_key(mask, picture)
        else:
            flow = self._flow.calc(grey, self._grey, None)
            self._origins = _sampled(self._origins, self._grid + flow)
            carried = _sampled(self._key, self._origins)
            self._waiting.append(_Waiting(mask, picture, flow, _votes(carried, picture)))
            seconds = (frame - self._key_frame) / self._fps
            self._carried = carried
            if (
                seconds * self._method.max_key_rate >= 1
                and self._drift() + (seconds / _MAX_KEY_SECONDS) ** 2 >= 1
            ):
                self._add_key(mask, picture)
        self._grey = grey
        return mask

    def settle(self) -> None:
        """Give every frame so far its mask. More frames may follow."""
        if self._waiting and self._drift() > _LAST_KEY_DRIFT:
            self._add_key(self._waiting[-1].mask, self._waiting[-1].picture)
        for waiting in self._waiting:
            waiting.mask.shape = self._shape(waiting.votes)
        self._waiting = []

    def _drift(self) -> float:
        return _drift(self._carried, self._waiting[-1].picture) / self._method.max_drift

    def _shape(self, votes: Votes) -> bytes:
        return compressed(cv2.resize(votes[0] / votes[1], None, fx=2, fy=2) > self._method.threshold)

    def _add_key(self, mask: FrameMask, picture: Picture) -> None:
        """Segment the newest frame, and carry its mask back over those that wait."""
        crop, box, crop_side = self._newest
        sides = np.array(crop.shape[1::-1])
        scaled = sides * crop_side / np.sqrt(sides.prod())
        size = np.rint(scaled / SIDE_MULTIPLE).clip(2, 3 * crop_side // SIDE_MULTIPLE)
        size = size.astype(int) * SIDE_MULTIPLE
        logits = self._method.segment(_resized(crop, size.tolist()), box * np.tile(size / sides, 2))
        logits = cv2.resize(logits, picture.shape[:2])
        if self._waiting:  # What the network now doubts stays in the mask if it still looks the same.
            summed, weights = self._waiting[-1].votes
            logits += np.maximum(summed, 0) / (weights + 1)
        self._key = np.dstack([picture, logits.clip(-_MAX_LOGIT, _MAX_LOGIT)])
        self._key_frame = mask.frame
        self._origins = origins = self._grid
        mask.shape = self._shape(_votes(self._key, picture))
        for index in reversed(range(len(self._waiting) - 1)):
            flow = self._waiting[index + 1].flow
            origins = _sampled(origins, self._grid - _sampled(flow, self._grid - flow))
            waiting = self._waiting[index]
            share = (index + 1) / len(self._waiting)
            back = _votes(_sampled(self._key, origins), waiting.picture)
            waiting.mask.shape = self._shape((1 - share) * waiting.votes + share * back)
        self._waiting = []


def _window(x1: float, y1: float, x2: float, y2: float, width: int, height: int) -> tuple[int, int, int, int]:
    """Whole pixels around the box, at least one each way, inside the picture."""
    margin = _MARGIN * (max(x2 - x1, 1) * max(y2 - y1, 1)) ** 0.5
    left = min(max(round(x1 - margin), 0), width - 1)
    top = min(max(round(y1 - margin), 0), height - 1)
    right = min(max(round(x2 + margin), left + 1), width)
    bottom = min(max(round(y2 + margin), top + 1), height)
    return left, top, right, bottom


def _thumbnail(crop: Picture, side: int) -> Picture:
    """OpenCV averages areas quickly only when it halves a picture."""
    return halved(cv2.resize(crop, (2 * side, 2 * side)))


def _resized(crop: Picture, size: tuple[int, ...]) -> Picture:
    shrinks = crop.shape[0] * crop.shape[1] > size[0] * size[1]
    return cv2.resize(crop, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)


def _sampled(values: np.ndarray, places: Flow) -> np.ndarray:
    return cv2.remap(values, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _drift(carried: Key, picture: Picture) -> float:
    """The difference in colour along the outline, for the mask's area and the picture's contrast."""
    inside = (carried[..., 3] > 0).view(np.uint8)
    outline = cv2.morphologyEx(inside, cv2.MORPH_GRADIENT, _OUTLINE)
    difference = cv2.absdiff(cv2.cvtColor(carried, cv2.COLOR_RGBA2RGB), picture.astype(np.float32))
    summed = sum(cv2.mean(difference, outline)) * cv2.countNonZero(outline)
    contrast = cv2.meanStdDev(picture)[1].sum() + 1
    return float(summed / max(cv2.countNonZero(inside), inside.size / 50) / contrast)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _votes(carried: Key, picture: Picture) -> Votes:
    """Flow misses thin limbs by a few pixels, so a pixel also listens to its neighbours of like colour.

    A key frame that no longer looks like the picture, as across a cut, gets little weight.
    """
    side = len(picture)
    reach = 4
    source = np.empty((4, side + 2 * reach, side + 2 * reach), np.float32)
    target = np.empty((3, side, side), np.float32)
    for channel in range(4):
        for y in range(side + 2 * reach):
            row = carried[min(max(y - reach, 0), side - 1)]
            for x in range(side + 2 * reach):
                source[channel, y, x] = row[min(max(x - reach, 0), side - 1), channel]
    for channel in range(3):
        for y in range(side):
            for x in range(side):
                target[channel, y, x] = picture[y, x, channel]
    votes = np.zeros((2, side, side), np.float32)
    for down in range(0, 2 * reach + 1, 2):
        for across in range(0, 2 * reach + 1, 2):
            near = np.float32(np.exp(-((down - reach) ** 2 + (across - reach) ** 2) / 11.5))
            for y in range(side):
                red, green = source[0, y + down, across:], source[1, y + down, across:]
                blue, logits = source[2, y + down, across:], source[3, y + down, across:]
                for x in range(side):
                    gap = abs(red[x] - target[0, y, x]) + abs(green[x] - target[1, y, x])
                    gap += abs(blue[x] - target[2, y, x])
                    alike = np.float32(160) / (np.float32(160) + gap)
                    for _ in range(3):  # The eighth power is close to an exponential, and much faster.
                        alike *= alike
                    votes[0, y, x] += near * alike * logits[x]
                    votes[1, y, x] += near * alike
    return votes
