"""The energy's data terms. Residuals are in standard deviations, and both solvers use these."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from jaxtyping import Float

from motionrec.body.skinning import SurfacePoints
from motionrec.body.surface import dot
from motionrec.core.camera import Camera

_NUDGE = 0.01


def geman_mcclure(squared: np.ndarray, scale: float) -> np.ndarray:
    """Like its argument near zero, and never above the square of `scale`."""
    return squared / (1 + squared / scale**2)


@dataclass(frozen=True, kw_only=True)
class Term:
    """A robust, weighted sum over points of the skin: given `points`, or those of `correspondences`."""

    name: str
    targets: Float[np.ndarray, "frames points rows"]
    weights: Float[np.ndarray, "frames points"]
    scale: float
    correspondences: np.ndarray | None = None
    points: SurfacePoints | None = None
    rows: ClassVar[int]
    """The residuals of each point."""

    def residuals(
        self, world: Float[np.ndarray, "frames points 3"]
    ) -> Float[np.ndarray, "frames points rows"]:
        raise NotImplementedError

    def directions(
        self, world: Float[np.ndarray, "frames points 3"]
    ) -> Float[np.ndarray, "frames points rows 3"]:
        """The residuals' derivatives by their points."""
        raise NotImplementedError

    def cost(self, residuals: Float[np.ndarray, "frames points rows"]) -> Float[np.ndarray, " frames"]:
        return (self.weights * geman_mcclure(dot(residuals, residuals), self.scale)).sum(1)

    def reweighting(self, residuals: np.ndarray) -> Float[np.ndarray, "frames points"]:
        """The factors on residuals under which least squares has the gradient of `cost`."""
        return np.sqrt(self.weights) / (1 + dot(residuals, residuals) / self.scale**2)


@dataclass(frozen=True, kw_only=True)
class MarkerTerm(Term):
    """Equation 2 of the hSMAL paper."""

    sigma: float
    rows = 3

    def residuals(self, world: np.ndarray) -> np.ndarray:
        return (world - self.targets) / self.sigma

    def directions(self, world: np.ndarray) -> np.ndarray:
        return np.broadcast_to(np.eye(3, dtype=world.dtype) / self.sigma, (*world.shape, 3))


@dataclass(frozen=True, kw_only=True)
class HeightTerm(MarkerTerm):
    rows = 1

    def residuals(self, world: np.ndarray) -> np.ndarray:
        return super().residuals(world)[..., 2:]

    def directions(self, world: np.ndarray) -> np.ndarray:
        return super().directions(world)[..., 2:, :]


@dataclass(frozen=True, kw_only=True)
class KeypointTerm(Term):
    camera: Camera
    sigma: Float[np.ndarray, " frames"]  # in pixels
    rows = 2

    def residuals(self, world: np.ndarray) -> np.ndarray:
        return (self.camera.project(world) - self.targets) / self.sigma[:, None, None]

    def directions(self, world: np.ndarray) -> np.ndarray:
        return _projection_slopes(self.camera, world) / self.sigma[:, None, None, None]


@dataclass(frozen=True, kw_only=True)
class OutlineTerm(KeypointTerm):
    """Vertices of the model's outline, each drawn along its normal to a line of the mask's."""

    normals: Float[np.ndarray, "frames points 2"]
    rows = 1

    def residuals(self, world: np.ndarray) -> np.ndarray:
        return dot(super().residuals(world), self.normals)[..., None]

    def directions(self, world: np.ndarray) -> np.ndarray:
        return dot(super().directions(world).mT, self.normals[:, :, None])[:, :, None]


def _projection_slopes(camera: Camera, world: np.ndarray) -> Float[np.ndarray, "frames points 2 3"]:
    """By differences, which serve every lens model and are good to a part in a thousand."""
    nudged = np.stack([world] * 4)
    for axis in range(3):
        nudged[1 + axis, ..., axis] += _NUDGE
    pixels = camera.project(nudged)
    return ((pixels[1:] - pixels[0]) / _NUDGE).transpose(1, 2, 3, 0)
