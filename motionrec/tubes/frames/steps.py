"""Turning a video into steps: the frames that are analysed, each with its motion."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np
from annotated_types import Interval
from jaxtyping import Bool, Float, UInt8

from motionrec.core.boxes import area
from motionrec.core.tubes import VideoTubes
from motionrec.io.video.reader import Video
from motionrec.runtime.settings import Positive
from motionrec.tubes.frames.flow import (
    Flow,
    FlowEstimator,
    MotionImage,
    Preset,
    camera_flow,
    halved,
    magnitude,
    motion_image,
    pixel_grid,
)

Progress = Callable[[int], None]
"""Hears how many frames have been decoded."""

_ACTOR_SIDE = 48
_MAX_SIDE = 720


@dataclass(frozen=True)
class Analysis:
    """How a video is sampled; conf/analysis explains each setting."""

    rate: Positive | None = 8.0
    side: Annotated[int, Interval(ge=32, le=4096)] = 222
    flow: Preset = "fast"
    compensate_camera: bool = True
    compress_motion: bool = True

    def stride(self, fps: float) -> int:
        return 1 if self.rate is None else max(1, round(fps / self.rate))

    def size(self, width: int, height: int) -> tuple[int, int]:
        """About `side` squared pixels in the video's shape, in multiples of the backbones' stride of 32."""
        scale = self.side / (width * height) ** 0.5
        return max(2, round(width * scale / 32)) * 32, max(2, round(height * scale / 32)) * 32


def fitting_side(videos: Sequence[VideoTubes]) -> int:
    """The `side` at which the usual actor is large enough for the backbones, as far as the videos allow."""
    sizes = [((video.width or 1) * (video.height or 1), tube) for video in videos for tube in video.tubes]
    share = np.median([area(tube.boxes).mean() / pixels for pixels, tube in sizes])
    wanted = min(_ACTOR_SIDE / max(share, 1e-9) ** 0.5, _MAX_SIDE, max(pixels for pixels, _ in sizes) ** 0.5)
    return max(Analysis.side, round(wanted))


@dataclass(eq=False)
class Step:
    """`motion` and `moving` have half the size of `image`.

    `moving` is the evidence, from 0 to 255, that a pixel has moved against the scene over recent steps.
    Only a motion segmentation needs it.
    `searched` holds stored boxes of selective search, and `foreground` a binary map made elsewhere.
    """

    image: UInt8[np.ndarray, "height width 3"]
    motion: MotionImage
    moving: UInt8[np.ndarray, "half_height half_width"] | None
    searched: Float[np.ndarray, "regions 4"] | None = None
    foreground: Bool[np.ndarray, "height width"] | None = None


class MotionEvidence:
    """Carries the evidence of motion along the flow, so that it builds up over many frames."""

    MEMORY = 0.5

    def __init__(self, grid: Flow) -> None:
        self._grid = grid
        self._evidence = np.zeros(grid.shape[:2], np.float32)

    def update(self, flow: Flow, camera: Flow, before: np.ndarray, now: np.ndarray) -> np.ndarray:
        speed = magnitude(flow - camera)
        noise = 0.25 + 2 * float(np.median(speed[::4, ::4]))
        # Flow spills over plain surfaces beside an actor, but their brightness does not change.
        # What a pan has only just brought into view counts as unchanged.
        steadied = cv2.remap(
            before, self._grid - camera, None, cv2.INTER_LINEAR, now.copy(), cv2.BORDER_TRANSPARENT
        )
        change = cv2.blur(cv2.absdiff(now, steadied), (3, 3))
        gate = np.minimum(change / np.float32(6 + 2 * np.median(change[::4, ::4])), 1)
        fresh = np.minimum(speed / noise, 1) * gate
        carried = self.MEMORY * cv2.remap(self._evidence, self._grid - flow, None, cv2.INTER_LINEAR)
        self._evidence = np.maximum(fresh, carried + (1 - self.MEMORY) * fresh)
        return (self._evidence * 255).astype(np.uint8)


def sampled_frames(
    video: Video, size: tuple[int, int], settings: Analysis, progress: Progress
) -> Iterator[np.ndarray]:
    for image in video.frames(size, settings.stride(video.fps)):
        progress(len(video.times))
        yield image


def analyse(images: Iterable[np.ndarray], settings: Analysis, with_moving: bool = True) -> Iterator[Step]:
    """A step for each of `images`, which have the stride and size that `settings` give."""
    estimate = FlowEstimator(settings.flow)
    before = None
    for image in images:
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        if before is None:
            before = grey
            grid = pixel_grid(*halved(grey).shape)
            evidence = MotionEvidence(grid)
        flow = estimate(before, grey)
        camera = camera_flow(flow, grid)
        shown = flow - camera if settings.compensate_camera else flow
        moving = evidence.update(flow, camera, halved(before), halved(grey)) if with_moving else None
        yield Step(image, motion_image(shown, settings.compress_motion), moving)
        before = grey


def context_steps(step: int, steps: int, context: Sequence[int]) -> list[int]:
    """The steps whose motion the flow CNN sees at `step`; a video's first and last stand in beyond it."""
    return [min(max(step + offset, 0), steps - 1) for offset in context]


def with_context(steps: Iterable[Step], context: Sequence[int]) -> Iterator[tuple[Step, MotionImage]]:
    """Each step with its stack of motion images, as soon as the last of them has arrived."""
    ahead = max(0, *context)
    window: deque[Step] = deque(maxlen=ahead - min(0, *context) + 1)

    def stacked(position: int) -> tuple[Step, MotionImage]:
        chosen = context_steps(position, len(window), context)
        return window[position], np.stack([window[index].motion for index in chosen])

    for step in steps:
        window.append(step)
        if len(window) > ahead:
            yield stacked(len(window) - 1 - ahead)
    for position in range(max(0, len(window) - ahead), len(window)):
        yield stacked(position)
