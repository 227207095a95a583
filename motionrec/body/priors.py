"""Joint limits, and Gaussian priors on the pose without its root."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from motionrec.body.joints import mirror_order, mirror_poses
from motionrec.core.arrays import Array
from motionrec.io.horses.body_models import PriorFile


class _Range(NamedTuple):
    """Radians from standing square. Positive pitch swings a leg back, the neck down and the tail up."""

    roll: float
    min_pitch: float
    max_pitch: float
    yaw: float


# By hSMAL's names, then SMAL's.
_RANGES = {
    r"Spine\d?|spine\d?|pelvis0": _Range(0.2, -0.25, 0.25, 0.3),
    r".FLeg1|.Leg1": _Range(0.35, -1.0, 0.8, 0.35),
    r".FLeg2|.Leg2": _Range(0.2, -1.7, 0.5, 0.2),
    r".FLeg3|.Leg3": _Range(0.15, -0.09, 2.6, 0.15),
    r".FLeg4|.Foot": _Range(0.15, -0.8, 1.8, 0.15),
    r".BLeg1|.LegBack1": _Range(0.45, -1.2, 0.9, 0.4),
    r".BLeg2|.LegBack2": _Range(0.2, -0.5, 1.4, 0.25),
    r".BLeg3|.LegBack3": _Range(0.15, -1.9, 0.4, 0.15),
    r".BLeg4|.FootBack": _Range(0.15, -0.8, 1.9, 0.15),
    r"..Toe": _Range(0.2, -0.7, 1.1, 0.2),
    r"Neck": _Range(0.4, -0.6, 1.2, 0.7),
    r"Neck\d": _Range(0.4, -0.6, 0.7, 0.7),
    r"Head": _Range(0.6, -1.2, 0.8, 0.7),
    r"Tail1": _Range(0.8, -0.6, 1.5, 1.0),
    r"Tail\d": _Range(0.8, -0.8, 1.0, 0.8),
    r"Mouth": _Range(0.05, -0.03, 0.5, 0.08),
    r".Ear": _Range(0.7, -1.2, 0.7, 1.2),
}
_UNKNOWN_JOINT = _Range(1.5, -1.5, 1.5, 1.5)
# A model that we did not make may not stand square at its zero pose.
_FOREIGN_SLACK = 0.3


@dataclass(frozen=True)
class PosePrior:
    """The residual is `(pose[3:] - mean) @ whiten`; `lower` and `upper` limit each axis-angle component."""

    mean: Float[Array, " pose"]
    whiten: Float[Array, "pose pose"]
    lower: Float[Array, " pose"]
    upper: Float[Array, " pose"]

    @classmethod
    def of(cls, joint_names: Sequence[str], gaussian: PriorFile | None, square: bool) -> Self:
        """Without a `gaussian`, angles are independent and spread in proportion to their range."""
        lower, upper = joint_limits(joint_names)
        gaussian = gaussian or PriorFile(np.zeros(len(lower)), np.diag(5 / (upper - lower)))
        slack = 0 if square else _FOREIGN_SLACK
        return cls(gaussian.mean, gaussian.whiten, lower - slack, upper + slack)

    def __call__(self, poses: Float[Array, "*frames root_and_pose"]) -> Float[Array, "*frames pose"]:
        return (poses[..., 3:] - self.mean) @ self.whiten

    def excess(self, poses: Float[Array, "*frames root_and_pose"]) -> Float[Array, "*frames pose"]:
        """How far each angle is past its limit, signed."""
        return poses[..., 3:] - poses[..., 3:].clip(self.lower, self.upper)


def joint_limits(joint_names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    ranges = [
        next((span for pattern, span in _RANGES.items() if re.fullmatch(pattern, name)), _UNKNOWN_JOINT)
        for name in joint_names[1:]
    ]
    lower = [(-span.roll, span.min_pitch, -span.yaw) for span in ranges]
    upper = [(span.roll, span.max_pitch, span.yaw) for span in ranges]
    return np.ravel(lower), np.ravel(upper)


def learn_prior(
    poses: Float[np.ndarray, "frames root_and_pose"],
    joint_names: Sequence[str],
    floor: float | np.ndarray = 0.05,
) -> PriorFile:
    """The Gaussian of the poses and their mirror images.

    `floor` is a spread in radians added to every angle, so that what the examples never do stays possible.
    """
    both = np.concatenate([poses, mirror_poses(poses, mirror_order(joint_names))])[:, 3:]
    covariance = np.cov(both.T, bias=True) + np.eye(both.shape[1]) * np.square(floor)
    return PriorFile(both.mean(0), np.linalg.cholesky(np.linalg.inv(covariance)))


def without_root(prior: PriorFile, joints: int) -> PriorFile:
    """SMAL's priors include the root, which is held at its mean here."""
    rows = prior.whiten[3 : 3 * joints]
    values, vectors = np.linalg.eigh(rows @ rows.T)
    return PriorFile(prior.mean[3 : 3 * joints], vectors * np.sqrt(values.clip(0)))
