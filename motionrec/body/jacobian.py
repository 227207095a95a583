"""Analytic derivatives of skinned points, for Gauss-Newton solvers."""

from dataclasses import dataclass, fields, replace
from functools import reduce
from typing import Any, TypeVar

import numpy as np
from jaxtyping import Float, Int

from motionrec.body.rotations import cross_matrix, left_jacobian
from motionrec.body.skinning import Body, Skeleton, SurfacePoints
from motionrec.core.arrays import Array, contiguous, like, to_numpy

Record = TypeVar("Record", Skeleton, SurfacePoints)


@dataclass(frozen=True)
class Linearised:
    """Derivatives of `directions @ point`. That by the translation is `directions` itself."""

    points: Float[Array, "frames points 3"]
    pose: Float[Array, "frames points rows pose"]
    offset: Float[Array, "frames points rows 3"]
    shape: Float[Array, "frames points rows betas"] | None


def linearise(
    model: Body,
    skeleton: Skeleton,
    points: SurfacePoints,
    directions: Float[Array, "frames points rows 3"] | None = None,
    shape: bool = False,
) -> Linearised:
    """The derivatives of posed points, in the model's library. They are computed in NumPy.

    `directions` are the derivatives of the caller's residuals by each point; the default is x, y and z.
    """
    body, skeleton, points = Body.of(model), _in_numpy(skeleton), _in_numpy(points)
    world = body.skin(skeleton, points)
    rows = np.eye(3, dtype=world.dtype) if directions is None else to_numpy(directions)
    rows = np.broadcast_to(rows, (*world.shape[:2], *rows.shape[-2:]))
    jacobian = Jacobian(body, skeleton)
    by_pose = jacobian.by_pose(points, rows).reshape(len(rows), -1, rows.shape[2], rows.shape[1])
    by_shape, by_offset = jacobian.by_shape(points, rows, skeleton.betas.shape[1] * shape)
    found = [like(model.template, array) for array in (world, by_pose.swapaxes(1, 3), by_offset, by_shape)]
    return Linearised(found[0], found[1], found[2], found[3] if shape else None)


class Jacobian:
    """Derivatives of `directions @ point` on one posed skeleton, in NumPy.

    `joints` are those whose angles are wanted; by default, all.
    """

    def __init__(
        self, body: Body, skeleton: Skeleton, joints: Int[np.ndarray, " moved"] | None = None
    ) -> None:
        self.body = body
        self.skeleton = skeleton
        self.joints = joints = np.arange(body.num_joints) if joints is None else joints
        self._spins = left_jacobian(skeleton.turns.take(joints, 1))
        parents = skeleton.rotations.take(body.parent_index[joints], 1)
        parents[:, joints == 0] = np.eye(3)
        self._axes = np.ascontiguousarray((parents @ self._spins).mT)
        self._pivots = skeleton.joints.take(joints, 1)
        self._carried = np.ascontiguousarray(body.ancestors.T[joints])

    def by_pose(
        self, points: SurfacePoints, directions: Float[np.ndarray, "frames points rows 3"]
    ) -> Float[np.ndarray, "frames angles rows*points"]:
        """A joint turns, about itself, the parts of a point that hang from it."""
        frames, count, rows = directions.shape[:3]
        size = rows * count
        # The residuals run along the last axis, so that every step is one long vector operation.
        along = directions.swapaxes(1, 3).reshape(frames, 3, 1, size).copy()
        carried = self._carried @ self._parts(points, rows).reshape(frames, -1, 3 * size)
        shares = self._carried @ np.tile(self._shares(points).sum(2).mT, rows)
        levers = carried.reshape(frames, -1, 3, size)
        levers -= self._pivots[..., None] * shares[:, :, None]
        torques = np.empty_like(levers)
        for axis, (a, b) in enumerate([(1, 2), (2, 0), (0, 1)]):
            np.multiply(levers[:, :, a], along[:, b], out=torques[:, :, axis])
            torques[:, :, axis] -= levers[:, :, b] * along[:, a]
        slopes = np.matmul(self._axes, torques, out=levers)
        if self.body.pose_dirs is not None:
            slopes += self._by_pose_blend_shapes(self.body.pose_dirs, points, directions)
        return slopes.reshape(frames, -1, size)

    def by_shape(
        self, points: SurfacePoints, directions: Float[np.ndarray, "frames points rows 3"], betas: int
    ) -> tuple[Float[np.ndarray, "frames points rows betas"], Float[np.ndarray, "frames points rows 3"]]:
        """By the first `betas` blend shapes, and by each point's offset from the skin."""
        frames, count, rows = directions.shape[:3]
        by_corner = self._by_corner(points, directions)
        slopes = _through(self.body.shape_dirs[..., :betas], points, by_corner)
        shifts = self._joint_shifts(betas)
        pulls = directions[..., None] * self._shares(points).sum(2)[:, :, None, None]
        moved = pulls.reshape(frames, count * rows, -1) @ shifts
        slopes[..., : moved.shape[-1]] += moved.reshape(frames, count, rows, moved.shape[-1])
        return slopes, by_corner.sum(3)

    def _shares(self, points: SurfacePoints) -> Float[np.ndarray, "#frames points corners joints"]:
        shares = self.body.weights.take(points.vertices, 0) * points.weights[..., None]
        return shares if shares.ndim == 4 else shares[None]

    def _parts(self, points: SurfacePoints, rows: int) -> Float[np.ndarray, "frames joints 3 rows*points"]:
        """What each joint adds to each posed point."""
        corners = np.pad(self.body.corners(self.skeleton, points), [(0, 0)] * 3 + [(0, 1)], constant_values=1)
        by_corner = (np.tile(own.transpose(2, 0, 3, 1), rows) for own in (self._shares(points), corners))
        moments = (
            share[:, :, None] * corner[:, None]
            for share, corner in zip(*map(contiguous, by_corner), strict=True)
        )
        return self.skeleton.transforms @ reduce(np.add, moments)

    def _by_corner(
        self, points: SurfacePoints, directions: np.ndarray
    ) -> Float[np.ndarray, "frames points rows corners 3"]:
        shares = self._shares(points)
        frames, count, rows = directions.shape[:3]
        rotations = self.skeleton.rotations.reshape(frames, -1, 9)
        blends = shares.reshape(len(shares), -1, shares.shape[-1]) @ rotations
        blends = blends.reshape(frames, count, -1, 3, 3).swapaxes(2, 3).reshape(frames, count, 3, -1)
        return (directions @ blends).reshape(frames, count, rows, -1, 3)

    def _by_pose_blend_shapes(
        self, basis: np.ndarray, points: SurfacePoints, directions: np.ndarray
    ) -> Float[np.ndarray, "frames moved 3 rows*points"]:
        frames, count, rows = directions.shape[:3]
        by_feature = _through(basis, points, self._by_corner(points, directions))
        by_feature = by_feature.swapaxes(1, 2).reshape(frames, rows * count, -1, 9).transpose(0, 2, 3, 1)
        local = self.skeleton.local_rotations.take(self.joints, 1)
        changes = (cross_matrix(self._spins.mT) @ local[:, :, None]).reshape(frames, -1, 3, 9)
        changes[:, self.joints == 0] = 0  # The root has no blend shapes.
        return changes @ by_feature.take(self.joints - 1, 1)

    def _joint_shifts(self, betas: int) -> Float[np.ndarray, "frames 3*joints betas"]:
        """How the translation of each joint's transform changes, up to the last beta that moves a joint."""
        body, rotations = self.body, self.skeleton.rotations
        used = len(np.trim_zeros(body.joint_dirs[..., :betas].any((0, 1)), "b"))
        rest = body.joint_dirs[..., :used]
        bones = rotations.take(body.parent_index, 1) @ (rest - rest[body.parent_index])
        shifts = (body.ancestors @ bones.reshape(*bones.shape[:2], 3 * used)).reshape(bones.shape)
        shifts += rest[0] - rotations @ rest
        return shifts.swapaxes(1, 2).reshape(len(shifts), 3 * body.num_joints, used)


def _through(basis: np.ndarray, points: SurfacePoints, by_corner: np.ndarray) -> np.ndarray:
    """Derivatives by the amounts of blend shapes."""
    slopes = by_corner.reshape(*by_corner.shape[:3], -1)
    size = (slopes.shape[1], slopes.shape[3], basis.shape[-1])
    if points.vertices.ndim == 2:
        return slopes @ basis[points.vertices].reshape(size)
    # A frame at a time, what is gathered stays in the cache.
    return np.stack([own @ basis[at].reshape(size) for own, at in zip(slopes, points.vertices, strict=True)])


def _in_numpy(record: Record) -> Record:
    values: dict[str, Any] = {field.name: getattr(record, field.name) for field in fields(record)}
    return replace(record, **{name: to_numpy(value) for name, value in values.items() if value is not None})
