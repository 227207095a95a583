"""The unknowns of a fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from motionrec.body.rotations import rotation_matrices


@dataclass(frozen=True)
class State:
    """A step has the translation, a turn of the root about the world's axes, then the joints' angles.

    Stepping the root by turns leaves no heading at which axis-angle numbers jump.
    """

    shape: Float[np.ndarray, "*frames size"]
    poses: Float[np.ndarray, "frames pose"]
    trans: Float[np.ndarray, "frames 3"]

    def __len__(self) -> int:
        return len(self.poses)

    def __getitem__(self, frames: slice | np.ndarray) -> Self:
        shape = self.shape if self.shape.ndim == 1 else self.shape[frames]
        return replace(self, shape=shape, poses=self.poses[frames], trans=self.trans[frames])

    def moved(self, step: Float[np.ndarray, "frames 3+pose"], shape_step: np.ndarray | float = 0.0) -> Self:
        poses = self.poses + step[:, 3:]
        poses[:, :3] = _composed(step[:, 3:6], self.poses[:, :3])
        return replace(self, shape=self.shape + shape_step, poses=poses, trans=self.trans + step[:, :3])

    def turned(self, turn: np.ndarray, shift: np.ndarray, root: Float[np.ndarray, "3"]) -> Self:
        """The same motion in a world that is turned and then shifted. `root` is the root joint at rest."""
        step = np.zeros((len(self), 3 + self.poses.shape[1]), self.poses.dtype)
        step[:, 3:6] = Rotation.from_matrix(turn).as_rotvec()
        trans = (self.trans + root) @ turn.T + shift - root
        return replace(self.moved(step), trans=trans.astype(self.trans.dtype))

    def leftwards(self) -> Float[np.ndarray, "frames 3"]:
        """The direction of the animal's left side."""
        return rotation_matrices(self.poses[:, :3].astype(float))[..., 1]

    def velocities(self) -> Float[np.ndarray, "frames-1 3+pose"]:
        """The step from each frame to the next."""
        steps = np.diff(np.hstack([self.trans, self.poses]), axis=0)
        steps[:, 3:6] = _composed(self.poses[1:, :3], -self.poses[:-1, :3])
        return steps

    def interpolated(self, known: np.ndarray, frames: int) -> Self:
        """All `frames` by a Catmull-Rom spline through these, whose rising frame numbers are `known`."""
        if len(self) == 1:
            return self[np.zeros(frames, int)]
        position = np.interp(np.arange(frames), known, np.arange(len(known)))
        before = position.astype(int).clip(max=len(known) - 2)
        steps, gaps = self.velocities(), np.diff(known)[:, None]
        padded_steps, padded_gaps = (np.pad(values, [(1, 1), (0, 0)]) for values in (steps, gaps))
        speeds = (padded_steps[1:] + padded_steps[:-1]) / (padded_gaps[1:] + padded_gaps[:-1])
        leaving, arriving = ((own * gaps - steps).astype(steps.dtype) for own in (speeds[:-1], speeds[1:]))
        done = (position - before).astype(steps.dtype)[:, None]
        bend = (1 - done) * ((1 - done) * leaving[before] - done * arriving[before])
        return self[before].moved(done * (steps[before] + bend))


def joined(states: Sequence[State]) -> State:
    return State(states[0].shape, np.vstack([s.poses for s in states]), np.vstack([s.trans for s in states]))


def _composed(second: np.ndarray, first: np.ndarray) -> Float[np.ndarray, "frames 3"]:
    """One axis-angle turn after another, by the short way round, through their quaternions."""
    turns = np.stack([second, first])
    angles = _length(turns)
    (a, b), (u, v) = np.cos(angles / 2), turns * np.sin(angles / 2) / angles
    real, axis = a * b - (u * v).sum(-1, keepdims=True), a * v + b * u + np.cross(u, v)
    return axis * np.copysign(2 * np.arctan2(_length(axis), np.abs(real)) / _length(axis), real)


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(vectors).sum(-1, keepdims=True) + 1e-16)
