"""A camera in OpenCV's model: a pinhole behind a distorting lens."""

from dataclasses import dataclass, replace
from itertools import dropwhile
from typing import Any, Self

import numpy as np
from jaxtyping import Float

from motionrec.core.arrays import library, like

NEAREST_DEPTH = 0.05
ASSUMED_FOCAL = 0.8
"""In units of the picture's longer side: a 64 degree view, as a phone's main camera has."""
LEVEL = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
"""The rotation of a level camera that looks along y."""

Size = tuple[int, int]
"""Width, height."""


@dataclass(eq=False)
class Camera:
    """`rotation` and `translation` take world points to x right, y down, z forward.

    `distortion` holds k1 k2 p1 p2 k3 k4 k5 k6 s1 s2 s3 s4, or for a fisheye lens k1 to k4; terms left
    out are zero. A camera is not `placed` when nothing says where it stands.
    """

    name: str
    matrix: Float[np.ndarray, "3 3"]
    distortion: Float[np.ndarray, " terms"]
    rotation: Float[np.ndarray, "3 3"]
    translation: Float[np.ndarray, "3"]
    size: Size | None = None
    fisheye: bool = False
    placed: bool = True
    focal_assumed: bool = False

    @classmethod
    def assumed(cls, name: str, size: Size, focal: float | None = None, pixel_aspect: float = 1.0) -> Self:
        """A level camera at the origin, with a plain lens. `focal` is counted in the pixels' height."""
        width, height = size
        length = focal or ASSUMED_FOCAL * max(width * pixel_aspect, height)
        matrix = np.array(
            [[length / pixel_aspect, 0, (width - 1) / 2], [0, length, (height - 1) / 2], [0, 0, 1]]
        )
        return cls(name, matrix, np.zeros(0), LEVEL, np.zeros(3), size, placed=False, focal_assumed=not focal)

    @property
    def pixel_aspect(self) -> float:
        """A pixel's width over its height."""
        return float(self.matrix[1, 1] / self.matrix[0, 0])

    @property
    def focal(self) -> float:
        return float(self.matrix[0, 0] + self.matrix[1, 1]) / 2

    @property
    def centre(self) -> Float[np.ndarray, "3"]:
        return -self.rotation.T @ self.translation

    def resized(self, size: Size) -> Self:
        """The same camera, for pictures scaled to `size`."""
        matrix = self.matrix.copy()
        factors = np.divide(size, self.size or size)
        matrix[:2] *= factors[:, None]
        matrix[:2, 2] += (factors - 1) / 2
        return replace(self, matrix=matrix, size=size)

    def local(self, points: Any) -> Any:
        """World points (NumPy or torch, ... x 3) in the camera's axes."""
        # Each coordinate is a row in memory, which is faster to compute with.
        rows = like(points, self.rotation) @ points.reshape(-1, 3).T + like(points, self.translation[:, None])
        return rows.T.reshape(points.shape)

    def project(self, points: Any) -> Any:
        """Pixels (... x 2) of world points (NumPy or torch, ... x 3). Finite even behind the camera."""
        local = self.local(points)
        depth = local[..., 2].clip(min=NEAREST_DEPTH)
        x, y = self._distort(local[..., 0] / depth, local[..., 1] / depth)
        (fx, _, cx), (_, fy, cy) = self.matrix[:2].tolist()
        return library(points).stack([fx * x + cx, fy * y + cy], -1)

    def rays(self, pixels: Float[np.ndarray, "*points 2"]) -> Float[np.ndarray, "*points 3"]:
        """The unit directions, in the world, in which pixels look."""
        seen = (pixels - self.matrix[:2, 2]) / self.matrix.diagonal()[:2]
        ideal = seen
        for _ in range(20 if self.distortion.any() or self.fisheye else 0):
            ideal = (ideal + seen - np.stack(self._distort(ideal[..., 0], ideal[..., 1]), -1)).clip(-9, 9)
        rays = np.concatenate([ideal, np.ones_like(ideal[..., :1])], -1) @ self.rotation
        return rays / np.linalg.norm(rays, axis=-1, keepdims=True)

    def _distort(self, x: Any, y: Any) -> tuple[Any, Any]:
        terms = self.distortion.tolist() + [0.0] * (12 - len(self.distortion))
        if not self.fisheye and not any(terms):
            return x, y
        r2 = x * x + y * y
        if self.fisheye:
            radius = (r2 + 1e-16) ** 0.5
            angle = library(x).arctan(radius)
            gain = angle / radius * _polynomial(angle * angle, terms[:4])
            return x * gain, y * gain
        k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4 = terms
        gain = _polynomial(r2, [k1, k2, k3]) / _polynomial(r2, [k4, k5, k6])
        if not any([p1, p2, s1, s2, s3, s4]):
            return x * gain, y * gain
        return (
            x * gain + 2 * p1 * x * y + p2 * (r2 + 2 * x * x) + r2 * (s1 + s2 * r2),
            y * gain + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y + r2 * (s3 + s4 * r2),
        )


def _polynomial(value: Any, coefficients: list[float]) -> Any:
    """1 + c1 v + c2 v^2 + ..."""
    total = 0.0
    for coefficient in dropwhile(lambda coefficient: not coefficient, reversed(coefficients)):
        total = (total + coefficient) * value
    return 1 + total
