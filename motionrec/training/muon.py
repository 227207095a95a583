"""Muon (Jordan et al. 2024) for weight matrices, and AdamW for all other weights.

The Muons of torch and timm always compute in bfloat16, which is slow on a processor that must emulate it.
They also take one matrix at a time, which is slow on a GPU.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.optim import AdamW

Matrices = Float[Tensor, "matrices rows columns"]

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ROUNDS = 5
_MOMENTUM = 0.95
_ADAM_STEP = 0.2  # the usual root mean square of AdamW's steps at a rate of 1


def orthogonalised(matrices: Matrices) -> Matrices:
    """Each matrix with its singular values brought near to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for _ in range(_ROUNDS):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(
            gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), matrices, beta=linear
        )
    return matrices


def each_orthogonalised(matrices: Sequence[Tensor], pad: bool) -> list[Tensor]:
    """Matrices of one shape go together.

    With `pad`, so do those of roughly one rank. The zeros change nothing, and save a GPU many calls.
    """
    wide = [matrix.mT if len(matrix) > matrix.shape[1] else matrix for matrix in matrices]
    alike = defaultdict(list)
    for index, matrix in enumerate(wide):
        alike[(len(matrix) - 1).bit_length() if pad else matrix.shape].append(index)
    for members in alike.values():
        shapes = [wide[index].shape for index in members]
        stack = wide[members[0]].new_zeros(len(members), *map(max, zip(*shapes, strict=True)))
        corners = [(place, slice(rows), slice(columns)) for place, (rows, columns) in enumerate(shapes)]
        torch._foreach_copy_([stack[corner] for corner in corners], [wide[index] for index in members])
        stack = orthogonalised(stack)
        for index, corner in zip(members, corners, strict=True):
            wide[index] = stack[corner]
    return [new if new.shape == old.shape else new.mT for new, old in zip(wide, matrices, strict=True)]


class Muon(AdamW):
    """Takes the arguments of `torch.optim.AdamW`. Muon moves linear layers and convolutions."""

    matrix_rate = 1.0  # Muon's learning rate, as a multiple of AdamW's
    dimensions: tuple[int, ...] = (2, 4)
    min_side = 4

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        rates = {
            weight: (group["lr"] * self.matrix_rate, group["weight_decay"])
            for group in self.param_groups
            for weight in group["params"]
            if weight.grad is not None and self._is_matrix(weight)
        }
        if rates:
            self._move(rates)
        super().step()
        return loss

    def _is_matrix(self, weight: Tensor) -> bool:
        return weight.ndim in self.dimensions and min(weight.flatten(1).shape) >= self.min_side

    def _move(self, rates: dict[Any, tuple[float, float]]) -> None:
        """`rates` holds each weight's learning rate and decay."""
        weights = list(rates)
        for weight in weights:
            if not self.state[weight]:  # AdamW's own names, so that its checkpoints can be resumed
                self.state[weight].update(step=torch.zeros(()), exp_avg=torch.zeros_like(weight))
        momenta = [self.state[weight]["exp_avg"] for weight in weights]
        torch._foreach_mul_(momenta, _MOMENTUM)
        torch._foreach_add_(momenta, [weight.grad for weight in weights])
        steps = each_orthogonalised([momentum.flatten(1) for momentum in momenta], pad=weights[0].is_cuda)
        torch._foreach_mul_(weights, [1 - rate * decay for rate, decay in rates.values()])
        for (weight, (rate, _)), step in zip(rates.items(), steps, strict=True):
            size = _ADAM_STEP * max(step.shape) ** 0.5
            weight.add_(step.unflatten(1, weight.shape[1:]), alpha=-rate * size)
            weight.grad = None  # so that AdamW passes it over


class KernelMuon(Muon):
    """For the tube networks: it leaves linear layers, output layers and depthwise kernels to AdamW."""

    matrix_rate = 3.0
    dimensions = (4,)
    min_side = 32
