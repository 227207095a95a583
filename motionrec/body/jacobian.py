"""Analytic derivatives of skinned points, for Gauss-Newton solvers."""

from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np
from jaxtyping import Float, Int

from motionrec.body.rotations import cross_matrix, left_jacobian
from motionrec.body.skinning import Body, Skeleton, SurfacePoints
from motionrec.core.arrays import Array, like, to_numpy
from motionrec.runtime.kernels import kernel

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
        self._axes = (parents @ self._spins).mT
        self._places = np.full(body.num_joints, -1)
        self._places[joints] = np.arange(len(joints))

    def by_pose(
        self, points: SurfacePoints, directions: Float[np.ndarray, "frames points rows 3"]
    ) -> Float[np.ndarray, "frames angles rows*points"]:
        body, skeleton = self.body, self.skeleton
        frames, count, rows = directions.shape[:3]
        dtype = skeleton.joints.dtype
        vertices = np.array(points.vertices, np.int64, order="C", ndmin=3)
        weights = np.array(points.weights, dtype, order="C", ndmin=3)
        given = (body.corners(skeleton, points), directions, skeleton.transforms, skeleton.joints, self._axes)
        slopes = np.zeros((frames, len(self.joints), 3, rows * count), dtype)
        tree = (body.weights, body.parent_index, self._places)
        sums = np.zeros((body.num_joints, 4))
        _turn_parts(vertices, weights, *(np.array(a, dtype, order="C") for a in given), *tree, sums, slopes)
        if self.body.pose_dirs is not None:
            slopes += self._by_pose_blend_shapes(self.body.pose_dirs, points, directions)
        return slopes.reshape(frames, -1, rows * count)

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


@kernel
def _turn_parts(
    vertices: Int[np.ndarray, "#frames points corners"],
    weights: Float[np.ndarray, "#frames points corners"],
    corners: Float[np.ndarray, "#frames points corners 3"],
    directions: Float[np.ndarray, "frames points rows 3"],
    transforms: Float[np.ndarray, "frames joints 3 4"],
    pivots: Float[np.ndarray, "frames joints 3"],
    axes: Float[np.ndarray, "frames moved angles 3"],
    skin: Float[np.ndarray, "vertices joints"],
    parents: Int[np.ndarray, " joints"],
    places: Int[np.ndarray, " joints"],
    sums: Float[np.ndarray, "joints 4"],
    slopes: Float[np.ndarray, "frames moved angles rows*points"],
) -> None:
    """A joint turns, about itself, the parts of a point that hang from it. Most joints carry none.

    `sums` gathers those parts and their weight from the tips of the tree to its root, and is left at zero.
    """
    frames, count, rows = directions.shape[:3]
    for t in range(frames):
        for p in range(count):
            for c in range(vertices.shape[2]):
                rest, shares = corners[t % len(corners), p, c], skin[vertices[t % len(vertices), p, c]]
                weight = weights[t % len(weights), p, c]
                for j in range(len(shares)):
                    if shares[j] != 0:
                        for i in range(3):
                            row = transforms[t, j, i]
                            part = row[0] * rest[0] + row[1] * rest[1] + row[2] * rest[2] + row[3]
                            sums[j, i] += weight * shares[j] * part
                        sums[j, 3] += weight * shares[j]
            for j in range(len(parents) - 1, -1, -1):
                own, pivot, place = sums[j], pivots[t, j], places[j]
                if own[3] == 0:
                    continue
                x, y, z = own[0] - own[3] * pivot[0], own[1] - own[3] * pivot[1], own[2] - own[3] * pivot[2]
                for r in range(rows if place >= 0 else 0):
                    d = directions[t, p, r]
                    u, v, w = y * d[2] - z * d[1], z * d[0] - x * d[2], x * d[1] - y * d[0]
                    for angle in range(3):
                        axis = axes[t, place, angle]
                        slopes[t, place, angle, r * count + p] = axis[0] * u + axis[1] * v + axis[2] * w
                for i in range(4):
                    sums[parents[j], i] += own[i]
                    own[i] = 0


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
