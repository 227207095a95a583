"""Axis-angle rotations in NumPy or torch. Importing roma for these would add two seconds to every command."""

import numpy as np
from jaxtyping import Float

from motionrec.core.arrays import Array, contiguous, library, like

CROSS = np.cross(np.eye(3)[None], np.eye(3)[:, None])
"""`CROSS[a] @ b` is axis `a` crossed with `b`."""
_TERMS = np.vstack([np.eye(3).reshape(1, 9), CROSS.reshape(3, 9), np.eye(9)])


def cross_matrix(vectors: Float[Array, "... 3"]) -> Float[Array, "... 3 3"]:
    return (vectors.reshape(-1, 3) @ like(vectors, CROSS.reshape(3, 9))).reshape(*vectors.shape, 3)


def rotation_matrices(turns: Float[Array, "... 3"]) -> Float[Array, "... 3 3"]:
    """Rodrigues' formula, with the right gradient at zero."""
    xp = library(turns)
    axes, angle = _axes_and_angle(turns)
    matrices = _combined(axes, xp.cos(angle), xp.sin(angle) / angle, 2 * (xp.sin(angle / 2) / angle) ** 2)
    return matrices.reshape(*turns.shape, 3)


def left_jacobian(turns: Float[Array, "... 3"]) -> Float[Array, "... 3 3"]:
    """Columns: the angular velocity that a change of each axis-angle component gives."""
    xp = library(turns)
    axes, angle = _axes_and_angle(turns)
    sinc = xp.sin(angle) / angle
    second = xp.where(angle < 0.05, 1 / 6 - angle**2 / 120, (1 - sinc) / angle**2)
    return _combined(axes, sinc, 2 * (xp.sin(angle / 2) / angle) ** 2, second).reshape(*turns.shape, 3)


def _axes_and_angle(turns: Array) -> tuple[Float[Array, "3 turns"], Float[Array, " turns"]]:
    """The turns run along the last axis, so that every step is one long vector operation."""
    axes = contiguous(turns.reshape(-1, 3).T)
    return axes, ((axes * axes).sum(0) + 1e-16) ** 0.5


def _combined(axes: Array, identity: Array, cross: Array, outer: Array) -> Float[Array, "turns 9"]:
    """So much of the identity, of each axis's cross matrix and of its outer product with itself."""
    amounts = [identity[None], cross * axes, ((outer * axes)[:, None] * axes).reshape(9, -1)]
    return library(axes).concatenate(amounts).T @ like(axes, _TERMS)
