"""Dense optical flow, the camera's share of it, and the motion images that the flow CNN reads."""

from typing import Literal

import cv2
import numpy as np
from jaxtyping import Float, Int8, UInt8

Flow = Float[np.ndarray, "height width 2"]
MotionImage = Int8[np.ndarray, "*stack height width 3"]

Preset = Literal["ultrafast", "unrefined", "fast", "medium"]

_PRESETS = {
    "ultrafast": cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST,
    "unrefined": cv2.DISOPTICAL_FLOW_PRESET_FAST,
    "fast": cv2.DISOPTICAL_FLOW_PRESET_FAST,
    "medium": cv2.DISOPTICAL_FLOW_PRESET_MEDIUM,
}
_CAMERA_GRID = 14


class FlowEstimator:
    """DIS flow at half the size of its pictures, in pixels of that size.

    The presets are OpenCV's, but for `unrefined`: its `fast` with fewer steps and no variational refinement.
    """

    def __init__(self, preset: Preset) -> None:
        self._dis = cv2.DISOpticalFlow.create(_PRESETS[preset])
        self._dis.setFinestScale(1)
        if preset == "unrefined":
            self._dis.setGradientDescentIterations(8)
            self._dis.setVariationalRefinementIterations(0)

    def __call__(self, before: UInt8[np.ndarray, "h w"], now: UInt8[np.ndarray, "h w"]) -> Flow:
        """How far each pixel of `now` has come since `before`: aligned with `now`, and needing no future."""
        return halved(self._dis.calc(now, before, None)) * -0.5


def halved(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def pixel_grid(height: int, width: int) -> Flow:
    return np.dstack(np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)))


def camera_flow(flow: Flow, grid: Flow) -> Flow:
    """The affine motion that most of the picture shares."""
    rows, columns = (np.linspace(2, side - 3, _CAMERA_GRID).astype(int) for side in flow.shape[:2])
    points, moved = (field[np.ix_(rows, columns)].reshape(-1, 2) for field in (grid, flow))
    tolerance = 0.25 + 0.1 * float(np.median(np.abs(moved)))
    affine, _ = cv2.estimateAffine2D(points, points + moved, ransacReprojThreshold=tolerance, maxIters=200)
    return np.zeros_like(flow) if affine is None else cv2.transform(grid, affine - np.eye(2, 3))


def magnitude(flow: Flow) -> Float[np.ndarray, "height width"]:
    return np.abs(np.ascontiguousarray(flow).view(np.complex64)[..., 0])


def motion_image(flow: Flow, compress: bool) -> MotionImage:
    """Flow x, flow y and magnitude as signed bytes.

    The paper's scale is linear and saturates at 8 pixels. `compress` takes the square root of the
    magnitude, so that typing and diving both fit.
    """
    speed = magnitude(flow)
    gain = 32 / np.sqrt(speed + 0.1) if compress else np.full_like(speed, 16)
    channels = cv2.merge([flow[..., 0] * gain, flow[..., 1] * gain, speed * gain])
    return np.rint(channels).clip(-127, 127).astype(np.int8)


def flip_motion(motion: MotionImage) -> MotionImage:
    """Mirror left and right, which also reverses flow x."""
    flipped = motion[..., ::-1, :].copy()
    flipped[..., 0] *= -1
    return flipped
