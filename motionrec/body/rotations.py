"""Axis-angle rotations in torch. Importing roma for these would add two seconds to every command."""

import torch
from jaxtyping import Float
from torch import Tensor

_CROSS = torch.linalg.cross(torch.eye(3)[None], torch.eye(3)[:, None]).flatten(1)


def cross_matrix(vectors: Float[Tensor, "... 3"]) -> Float[Tensor, "... 3 3"]:
    return (vectors @ _CROSS.to(vectors)).unflatten(-1, (3, 3))


def rotation_matrices(turns: Float[Tensor, "... 3"]) -> Float[Tensor, "... 3 3"]:
    """Rodrigues' formula, with the right gradient at zero."""
    angle = _angle(turns)
    outer = (turns * (2 * ((angle / 2).sin() / angle) ** 2))[..., None] * turns[..., None, :]
    matrices = outer + cross_matrix(turns * (angle.sin() / angle))
    return matrices + angle.cos()[..., None] * torch.eye(3, dtype=turns.dtype, device=turns.device)


def left_jacobian(turns: Float[Tensor, "... 3"]) -> Float[Tensor, "... 3 3"]:
    """Columns: the angular velocity that a change of each axis-angle component gives."""
    angle = _angle(turns)
    second = torch.where(angle < 0.05, 1 / 6 - angle**2 / 120, (angle - angle.sin()) / angle**3)
    matrices = (second * turns)[..., None] * turns[..., None, :]
    matrices += cross_matrix(turns * (2 * ((angle / 2).sin() / angle) ** 2))
    return matrices + (angle.sin() / angle)[..., None] * torch.eye(3, dtype=turns.dtype, device=turns.device)


def _angle(turns: Tensor) -> Tensor:
    return (turns.square().sum(-1, keepdim=True) + 1e-16).sqrt()
