"""The energy's priors: on each frame's pose, on the shape, and on acceleration."""

import math
import re
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from motionrec.body.skinning import Body, Skeleton
from motionrec.fitting.individual import Individual
from motionrec.fitting.scene import Scene
from motionrec.fitting.settings import Settings
from motionrec.fitting.state import State

_LEG = "Leg|Toe|Foot"

LIMIT_SD = 0.02
TILT_SD = (0.5, 0.1)  # the sines of the body's pitch and roll
OUTLINE_TILT_SD = (0.5, 0.02)  # one outline does not show roll
HEIGHT_SD = 0.002

# The accelerations, in m/s^2 and rad/s^2, that cost as much as one standard deviation of an observation.
ROOT_SHIFT, ROOT_TURN = 20.0, 30.0
LEG_SWING, LEG_SIDEWAYS, OTHER_SWING, OTHER_SIDEWAYS = 300.0, 40.0, 100.0, 20.0
UNSEEN_SHIFT, UNSEEN_TURN = 1.5, 0.2
"""The same, along the axes that a lone camera cannot measure."""
SIDE_ON_SIDEWAYS = 0.2
SIDE_ON_BEND_SD = {"Tail|Ear": math.inf, _LEG: 0.03, "": 0.003}
"""Seen only from the side, a neck bent away from the camera looks like a shorter one. Keep it straight."""


@dataclass(frozen=True)
class Quadratic:
    """Half an energy's Hessian and gradient by a step, as Gauss-Newton has them."""

    hessian: np.ndarray
    gradient: np.ndarray


class PosePriors:
    """The model's Gaussian and joint limits, and a preference for being upright on straight, loaded limbs."""

    def __init__(self, model: Body, scene: Scene, settings: Settings) -> None:
        self.prior = model.prior
        self.weight = settings.pose_weight
        self.limit_precision = settings.joint_limits / LIMIT_SD**2
        self.precision = self.weight * self.prior.whiten @ self.prior.whiten.T
        blind = scene.lone_camera and not scene.tracks
        self.tilt_weights = settings.upright / np.array(OUTLINE_TILT_SD if blind else TILT_SD, np.float32)
        bends = [
            next(sd for pattern, sd in SIDE_ON_BEND_SD.items() if re.search(pattern, name))
            for name in model.joint_names[1:]
        ]
        sideways = (settings.upright and scene.side_on) * np.outer(np.power(bends, -2), [1, 0, 1]).ravel()
        self.standing = (sideways + (scene.stance.precisions if scene.stance else 0)).astype(np.float32)

    def costs(self, poses: np.ndarray, skeleton: Skeleton) -> dict[str, Float[np.ndarray, " frames"]]:
        angles = self.weight * np.square(self.prior(poses)) + self.standing * np.square(poses[:, 3:])
        return {
            "pose": angles.sum(1) + np.square(self.tilt(skeleton)).sum(1),
            "limits": self.limit_precision * np.square(self.prior.excess(poses)).sum(1),
        }

    def by_angles(self, poses: np.ndarray) -> Quadratic:
        """By the angles after the root's. The Hessian is the diagonal that is added to `precision`."""
        excess = self.prior.excess(poses)
        gradient = (poses[:, 3:] - self.prior.mean) @ self.precision
        gradient += self.limit_precision * excess + self.standing * poses[:, 3:]
        return Quadratic((excess != 0) * np.float32(self.limit_precision) + self.standing, gradient)

    def tilt(self, skeleton: Skeleton) -> Float[np.ndarray, "frames 2"]:
        return skeleton.rotations[:, 0, 2, :2] * self.tilt_weights

    def tilt_slopes(self, skeleton: Skeleton) -> Float[np.ndarray, "frames axes 2"]:
        """By turns about the world's x and y."""
        axes = skeleton.rotations[:, 0, :, :2] * self.tilt_weights
        return np.stack([axes[:, 1], -axes[:, 0]], 1)


class ShapePrior:
    """A unit Gaussian, and where the scale is not measured, a set height at the withers."""

    def __init__(self, individual: Individual, scene: Scene, settings: Settings) -> None:
        model = individual.model
        self.weight = settings.shape_weight
        self.slopes = np.zeros(individual.size, np.float32)
        self.target = 0.0
        if scene.lone_camera and "withers" in model.landmark_names:
            self.slopes[: model.num_betas] = model.withers_above_toes(model.shape_dirs[:, 2]) / HEIGHT_SD
            usual = float(model.withers_above_toes(model.template)[2])
            self.target = (float(settings.height or usual) - usual) / HEIGHT_SD

    def likeliest(self) -> Float[np.ndarray, " size"]:
        return self.slopes * self.target / (self.slopes @ self.slopes + self.weight)

    def cost(self, shape: Float[np.ndarray, " size"]) -> Float[np.ndarray, ""]:
        return self.weight * shape @ shape + (shape @ self.slopes - self.target) ** 2

    def gradient(self, shape: Float[np.ndarray, "*frames size"]) -> Float[np.ndarray, "*frames size"]:
        return self.weight * shape + self.slopes * (shape @ self.slopes - self.target)[..., None]

    def quadratic(self, shape: Float[np.ndarray, " size"]) -> Quadratic:
        hessian = np.outer(self.slopes, self.slopes) + self.weight * np.eye(len(shape), dtype=shape.dtype)
        return Quadratic(hessian, self.gradient(shape))


class Smoothness:
    """A penalty on acceleration. It filters as 1 / (1 + (f / cutoff)^4): flat over the stride's harmonics.

    Nothing in it depends on side or phase, so it leaves an asymmetry as it is.
    """

    def __init__(self, model: Body, scene: Scene, strength: float) -> None:
        allowed = [ROOT_SHIFT] * 3 + [ROOT_TURN] * 3
        for name in model.joint_names[1:]:
            leg = re.search(_LEG, name)
            swing, sideways = (LEG_SWING, LEG_SIDEWAYS) if leg else (OTHER_SWING, OTHER_SIDEWAYS)
            sideways *= SIDE_ON_SIDEWAYS if scene.side_on else 1
            allowed += [sideways, swing, sideways]
        stiffness = np.diag(np.power(allowed, -2))
        if camera := scene.lone_camera:
            depth = np.outer(camera.rotation[2], camera.rotation[2])
            stiffness[:3, :3] += depth / UNSEEN_SHIFT**2
            stiffness[3:6, 3:6] += (np.eye(3) - depth) / UNSEEN_TURN**2
        self.stiffness = (strength * scene.fps**4 * stiffness).astype(np.float32)

    def cost(self, state: State) -> Float[np.ndarray, ""]:
        accelerations = np.diff(state.velocities(), axis=0)
        return (accelerations @ self.stiffness * accelerations).sum()

    def gradient(self, state: State) -> Float[np.ndarray, "frames step"]:
        forces = np.diff(state.velocities(), axis=0) @ self.stiffness
        return np.diff(np.pad(forces, [(2, 2), (0, 0)]), 2, axis=0)
