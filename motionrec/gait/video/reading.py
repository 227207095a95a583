"""The one pass through a video, which keeps the camera's motion and a patch about each part."""

from dataclasses import dataclass
from typing import IO

import numpy as np

from motionrec.gait import signals
from motionrec.gait.video.patches import PATCH, patch_of
from motionrec.io.video.reader import Video
from motionrec.perception.camera_motion import BackgroundFlow
from motionrec.perception.cuts import RepeatDetector


@dataclass(frozen=True)
class Reading:
    """What was kept of some of a video's frames."""

    frames: np.ndarray  # the frames that were read
    camera: np.ndarray  # what `BackgroundFlow.step` gave for each of them, in square pixels
    pictures: np.ndarray  # for every frame of the video, how many different pictures there have been
    store: IO[bytes]  # The patches are in a file, so that memory does not grow with the video.
    parts: int

    def patches(self, part: int, window: slice) -> np.ndarray:
        """One part's patches on a span of the frames that were read."""
        shape = (self.parts, *PATCH, 3)
        self.store.seek(window.start * np.prod(shape))
        content = self.store.read((window.stop - window.start) * np.prod(shape))
        return np.frombuffer(content, np.uint8).reshape(-1, *shape)[:, part]

    def on_every_frame(self, values: np.ndarray, period: float) -> np.ndarray:
        """Values of the frames that were read, on all the video's frames as if they had been filmed evenly.

        A video that was converted to a higher rate repeats pictures, which can beat with the stride.
        """
        counts = signals.smooth_trend(self.pictures, period)
        moments = np.interp(counts, self.pictures[self.frames], np.arange(len(self.frames)))
        return (
            values[moments.round().astype(int)] if values.dtype == bool else signals.sample(values, moments)
        )


def read_frames(
    video: Video, positions: np.ndarray, centres: np.ndarray, scale: np.ndarray, step: int, store: IO[bytes]
) -> Reading:
    """Read about every `step`-th frame, and none that repeats the one before.

    Args:
        video: The frames.
        positions: Frames x points x 2: all the horse's points, in square pixels.
        centres: Frames x parts x 2: the middle of each patch.
        scale: The pixels in a metre, on each frame.
        step: 1 to read every frame.
        store: An empty file for the patches.
    """
    background, repeats = BackgroundFlow(), RepeatDetector()
    frames: list[int] = []
    camera, is_new = [], np.ones(len(centres))
    size = (round(video.width * video.pixel_aspect), video.height) if video.pixel_aspect != 1 else None
    boxes = np.concatenate([np.fmin.reduce(positions, 1), np.fmax.reduce(positions, 1)], 1)
    for index, frame in zip(range(len(centres)), video.frames(size), strict=False):
        is_new[index] = not repeats.is_repeat(frame)
        if is_new[index] and (not frames or index >= frames[-1] + step):
            frames.append(index)
            camera.append(background.step(frame, boxes[index]))
            for centre in centres[index]:
                store.write(patch_of(frame, centre, scale[index]).tobytes())
    return Reading(np.array(frames), np.array(camera), is_new.cumsum(), store, centres.shape[1])
