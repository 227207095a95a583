"""M(beta, theta, gamma): shape and pose blend shapes, then linear blend skinning."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from motionrec.body import surface
from motionrec.body.joints import name_joints
from motionrec.body.priors import PosePrior
from motionrec.body.rotations import rotation_matrices
from motionrec.core.arrays import Array, contiguous, library, like, take, to_numpy
from motionrec.core.errors import InputError
from motionrec.io.horses.body_models import ModelFile


@dataclass(frozen=True)
class SurfacePoints:
    """Barycentric points, the same in every frame or, with a leading axis, other ones in each."""

    vertices: Int[Array, "*frames points corners"]
    weights: Float[Array, "*frames points corners"]
    offsets: Float[Array, "*frames points 3"] | None = None  # from the skin, in the rest pose

    @classmethod
    def at_vertices(cls, vertices: Int[Array, "*frames points"]) -> "SurfacePoints":
        xp = library(vertices)
        return cls(vertices[..., None], xp.ones_like(vertices[..., None], dtype=xp.float32))

    def of(self, values: Float[Array, "vertices channels"]) -> Float[Array, "*frames points channels"]:
        """Interpolate anything that is known at the vertices."""
        return (values[self.vertices] * self.weights[..., None]).sum(-2)


@dataclass(frozen=True)
class Skeleton:
    """A posed skeleton. `betas` and `rest_joints` have one row where all frames share a shape."""

    betas: Float[Array, "#frames betas"]
    rest_joints: Float[Array, "#frames joints 3"]
    turns: Float[Array, "frames joints 3"]
    local_rotations: Float[Array, "frames joints 3 3"]
    rotations: Float[Array, "frames joints 3 3"]
    joints: Float[Array, "frames joints 3"]

    @cached_property
    def transforms(self) -> Float[Array, "frames joints 3 4"]:
        """From the rest pose to the world."""
        shifts = self.joints - _turned(self.rotations, self.rest_joints)
        return library(shifts).concatenate([self.rotations, shifts[..., None]], -1)


@dataclass(frozen=True)
class Motion:
    betas: Float[np.ndarray, " betas"]
    poses: Float[np.ndarray, "frames pose"]
    trans: Float[np.ndarray, "frames 3"]
    fps: float
    stance: np.ndarray | None = None  # (frames, 4) in the order of joints.LIMBS, where it is known

    def tensors(self, other: Array) -> tuple[Array, Array, Array]:
        """Betas, poses and translations, of the other's library, precision and device."""
        return like(other, self.betas), like(other, self.poses), like(other, self.trans)


class Body:
    """A body model in NumPy arrays. `BodyModel` is the same in torch, where it is differentiable.

    Poses are axis-angle, root first, and turn about joint 0; the translation is added afterwards.
    """

    template: Float[Array, "vertices 3"]
    faces: Int[Array, "faces 3"]
    shape_dirs: Float[Array, "vertices 3 betas"]
    pose_dirs: Float[Array, "vertices 3 features"] | None
    weights: Float[Array, "vertices joints"]
    joint_template: Float[Array, "joints 3"]
    joint_dirs: Float[Array, "joints 3 betas"]
    ancestors: Float[Array, "joints joints"]  # [j, a] is 1 where a is j or lies between j and the root
    leaps: Int[Array, "rounds joints_and_world"]  # the ancestors 1, 2, 4... joints up
    parent_index: Int[Array, " joints"]  # the root stands for its own parent
    prior_mean: Float[Array, " pose"]
    prior_whiten: Float[Array, "pose pose"]
    prior_lower: Float[Array, " pose"]
    prior_upper: Float[Array, " pose"]

    def __init__(self, source: ModelFile, arrays: dict[str, np.ndarray | None] | None = None) -> None:
        """`arrays` stand in for those that follow from `source`."""
        super().__init__()
        self.source = source
        self.parents = source.parents
        self.joint_names = name_joints(source.parents)
        self.landmark_names = source.landmarks.names if source.landmarks else ()
        for name, array in (arrays or _arrays(source)).items():
            self._keep(name, array)

    @classmethod
    def of(cls, other: "Body", **changes: np.ndarray) -> Self:
        """The other model in this class's library, with any arrays changed. The two may share memory."""
        arrays = {name: getattr(other, name) for name in Body.__annotations__} | changes
        return cls(other.source, {name: a if a is None else to_numpy(a) for name, a in arrays.items()})

    def _keep(self, name: str, array: np.ndarray | None) -> None:
        setattr(self, name, array)

    @property
    def prior(self) -> PosePrior:
        return PosePrior(self.prior_mean, self.prior_whiten, self.prior_lower, self.prior_upper)

    @property
    def normals(self) -> Float[Array, "vertices 3"]:
        """Outward, on the mean shape at rest."""
        return like(self.template, surface.normals(self.source.template, self.source.faces))

    @cached_property
    def growth(self) -> Float[Array, " betas"]:
        """By what share one unit of each beta enlarges the body."""
        centred = (self.template - self.template.mean(0)).flatten()
        return centred @ self.shape_dirs.reshape(len(centred), -1) / (centred @ centred)

    @property
    def num_betas(self) -> int:
        return self.shape_dirs.shape[-1]

    @property
    def num_joints(self) -> int:
        return len(self.parents)

    def forward(
        self, betas: Array, poses: Array, trans: Array, points: SurfacePoints | None = None
    ) -> Float[Array, "frames points 3"]:
        return self.skin(self.skeleton(betas, poses, trans), points)

    def skeleton(
        self,
        betas: Float[Array, "*frames betas"],
        poses: Float[Array, "frames pose"],
        trans: Float[Array, "frames 3"],
    ) -> Skeleton:
        """`betas` may be shorter than the shape space; the rest are zero."""
        betas = library(betas).atleast_2d(betas)
        rest = self.rest_joints(betas)
        turns = poses.reshape(len(poses), self.num_joints, 3)
        local = rotation_matrices(turns)
        rotations = _compose(local, self.leaps)
        bones = _turned(take(rotations, self.parent_index, 1), rest - rest[:, self.parent_index])
        joints = self.ancestors @ bones + (rest[:, 0] + trans)[:, None]
        return Skeleton(betas, rest, turns, local, rotations, joints)

    def skin(
        self, skeleton: Skeleton, points: SurfacePoints | None = None
    ) -> Float[Array, "frames points 3"]:
        """Pose `points`, touching no other vertex, or the whole mesh."""
        if points is None:
            return contiguous(_blend(skeleton.transforms, self.weights, self.unposed(skeleton, None)).mT)
        count, corners = points.vertices.shape[-2:]
        weights = take(self.weights, points.vertices.mT) * points.weights.mT[..., None]
        weights = weights.reshape(*weights.shape[:-3], corners * count, self.num_joints)
        rest = self.corners(skeleton, points).swapaxes(1, 2)
        posed = _blend(skeleton.transforms, weights, rest.reshape(len(rest), corners * count, 3))
        return contiguous(posed.reshape(len(posed), 3, corners, count).sum(2).mT)

    def corners(self, skeleton: Skeleton, points: SurfacePoints) -> Float[Array, "#frames points corners 3"]:
        """The points' vertices just before skinning."""
        *frames, count, corners = points.vertices.shape
        rest = self.unposed(skeleton, points.vertices.reshape(*frames, count * corners))
        rest = rest.reshape(len(rest), count, corners, 3)
        return rest if points.offsets is None else rest + points.offsets[..., None, :]

    def unposed(self, skeleton: Skeleton, vertices: Array | None) -> Float[Array, "#frames vertices 3"]:
        """The template with both kinds of blend shape added."""
        # Where each frame picks its own vertices, blending all is cheaper than gathering their bases.
        shared = vertices if vertices is not None and vertices.ndim == 1 else None
        rest = _rows(self.template, shared) + _mix(_rows(self.shape_dirs, shared), skeleton.betas)
        if self.pose_dirs is not None:
            features = skeleton.local_rotations[:, 1:] - like(rest, np.eye(3))
            rest = rest + _mix(_rows(self.pose_dirs, shared), features.reshape(len(features), -1))
        if vertices is shared:
            return rest
        firsts = len(self.template) * library(rest).arange(len(rest), device=rest.device)
        return take(rest.reshape(-1, 3), firsts[:, None] + vertices)

    def rest_vertices(self, betas: Float[Array, "*shapes betas"]) -> Float[Array, "*shapes vertices 3"]:
        return self.template + _mix(self.shape_dirs, betas)

    def rest_joints(self, betas: Float[Array, "*shapes betas"]) -> Float[Array, "*shapes joints 3"]:
        return self.joint_template + _mix(self.joint_dirs, betas)

    def withers_height(self, betas: Float[Array, " betas"]) -> Float[Array, ""]:
        """Above the soles, in the rest pose."""
        return self.withers_above_toes(self.rest_vertices(betas))[2]

    def withers_above_toes(self, values: Float[Array, "vertices channels"]) -> Float[Array, " channels"]:
        """Of anything that is known at the vertices, that at the withers less the mean at the fore toes."""
        withers, left, right = self.landmarks(["withers", "left_fore_toe", "right_fore_toe"]).of(values)
        return withers - (left + right) / 2

    def landmarks(self, names: Sequence[str]) -> SurfacePoints:
        """By their own names; `names.match_names` finds those from a user's."""
        known = self.source.landmarks
        unknown = [name for name in names if name not in self.landmark_names]
        if known is None or unknown:
            raise InputError(
                f"the model has no landmark {', '.join(map(repr, unknown))}",
                remedy=f"Choose from {', '.join(self.landmark_names)}.",
            )
        rows = [known.names.index(name) for name in names]
        faces = self.faces
        return SurfacePoints(
            library(faces).asarray(known.vertices[rows], dtype=faces.dtype, device=faces.device),
            like(self.template, known.weights[rows]),
        )

    def animate(self, motion: Motion, points: SurfacePoints | None = None) -> np.ndarray:
        """`forward` for a motion, as a NumPy array."""
        return to_numpy(self.forward(*motion.tensors(self.template), points))


def _arrays(source: ModelFile) -> dict[str, np.ndarray | None]:
    ancestors = np.eye(len(source.parents))
    for joint, parent in enumerate(source.parents[1:], 1):
        ancestors[joint] += ancestors[parent]
    prior = PosePrior.of(name_joints(source.parents), source.prior, source.stands_square)
    arrays = {
        "template": source.template,
        "faces": source.faces,
        "shape_dirs": source.shape_dirs,
        "pose_dirs": source.pose_dirs,
        "weights": source.weights,
        "joint_template": source.regressor @ source.template,
        "joint_dirs": np.tensordot(source.regressor, source.shape_dirs, 1),
        "ancestors": ancestors,
        "leaps": _leaps(source.parents),
        "parent_index": np.maximum(source.parents, 0),
    } | {f"prior_{name}": array for name, array in vars(prior).items()}
    return {
        name: array if array is None else array.astype("f4" if array.dtype.kind == "f" else "i8", order="C")
        for name, array in arrays.items()
    }


def _leaps(parents: Sequence[int]) -> np.ndarray:
    world = len(parents)
    leaps = [np.array([world, *parents[1:], world])]
    while ((further := leaps[-1][leaps[-1]]) != world).any():
        leaps.append(further)
    return np.array(leaps)


def _compose(local: Array, leaps: Array) -> Array:
    """Rotations multiplied down the tree, in as many rounds as it takes to double up to its depth."""
    xp = library(local)
    world = xp.broadcast_to(like(local, np.eye(3)), (len(local), 1, 3, 3))
    chain = contiguous(xp.moveaxis(xp.concatenate([local, world], 1), 0, -1))
    for leap in leaps:
        chain = (take(chain, leap)[:, :, :, None] * chain[:, None]).sum(2)
    return contiguous(xp.moveaxis(chain[:-1], -1, 0))


def _turned(rotations: Array, vectors: Array) -> Array:
    products = rotations * vectors[:, :, None]
    return products[..., 0] + products[..., 1] + products[..., 2]


def _rows(values: Array, rows: Array | None) -> Array:
    return values if rows is None else take(values, rows)


def _mix(directions: Array, amounts: Array) -> Array:
    count, _, size = directions.shape
    basis = directions.reshape(3 * count, size)[:, : amounts.shape[-1]]
    return (amounts @ basis.T).reshape(*amounts.shape[:-1], count, 3)


def _blend(transforms: Array, weights: Array, rest: Array) -> Float[Array, "frames 3 vertices"]:
    # Vertices run along the last axis, so that every step is one long vector operation.
    frames, joints = transforms.shape[:2]
    blended = (transforms.reshape(frames, joints, 12).mT @ weights.mT).reshape(frames, 3, 4, rest.shape[1])
    coordinates = contiguous(rest.mT)
    posed = blended[:, :, 0] * coordinates[:, :1]
    posed += blended[:, :, 1] * coordinates[:, 1:2]
    posed += blended[:, :, 2] * coordinates[:, 2:]
    posed += blended[:, :, 3]
    return posed
