"""The reference solver: first-order steps on the same energy, as SMAL fitters take them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from motionrec.body.rotations import left_jacobian
from motionrec.fitting.energy.priors import ShapePrior, Smoothness
from motionrec.fitting.energy.slopes import linearised
from motionrec.fitting.energy.soft_silhouette import SoftSilhouettes
from motionrec.fitting.energy.total import Energy, Stage
from motionrec.fitting.state import State

SPEEDS = (1.0, 0.5, 3.0)
"""Multiples of the optimiser's learning rate: for the poses, the translations and the shape."""
SILHOUETTE_SPEED = 1 / 3
WIDEST = 30.0


class GradientDescent:
    """Fits the points, and then adds the silhouettes. `optimizer` makes one from groups of parameters."""

    def __init__(self, optimizer: Callable[[Any], torch.optim.Optimizer] | None = None) -> None:
        self.optimizer = optimizer or partial(torch.optim.Adam, lr=0.03, betas=(0.9, 0.95))

    def fit_shape(self, energy: Energy, state: State, prior: ShapePrior) -> np.ndarray:
        """Each frame finds a shape of its own, and their mean is returned, as in the paper."""
        state = State(np.tile(state.shape, (len(state), 1)), state.poses.copy(), state.trans.copy())
        self._fit(energy, state, prior)
        return state.shape.mean(0)

    def fit_motion(self, energy: Energy, state: State) -> State:
        state = State(state.shape, state.poses.copy(), state.trans.copy())
        self._fit(energy, state, energy.smoothness())
        return state

    def _fit(self, energy: Energy, state: State, regulariser: Smoothness | ShapePrior | None) -> None:
        """Changes the state's arrays in place."""
        settings = energy.settings
        soft = SoftSilhouettes(energy) if energy.uses_masks and settings.silhouette != "outline" else None
        free = [state.poses, state.trans, state.shape][: 3 if isinstance(regulariser, ShapePrior) else 2]

        def gradients(stage: Stage) -> list[np.ndarray]:
            found = energy_gradients(energy, state, Stage(stage.points) if soft else stage, regulariser)
            return list(map(np.add, found, soft.gradients(state))) if soft and stage.outline else found

        if energy.scene.tracks:
            steps = settings.adam_steps
            self._descend(free, 1, steps, lambda done: gradients(Stage(WIDEST ** max(1 - 1.5 * done, 0))))
        if energy.uses_masks:
            steps = settings.silhouette_steps
            self._descend(free, SILHOUETTE_SPEED, steps, lambda done: gradients(Stage(1, 3 ** (1 - done))))

    def _descend(
        self, free: list[np.ndarray], speed: float, steps: int, gradients: Callable[[float], list[np.ndarray]]
    ) -> None:
        """`gradients` is given the share of the steps that is done."""
        parameters = [torch.from_numpy(array).requires_grad_() for array in free]
        optimizer = self.optimizer([{"params": parameter} for parameter in parameters])
        for group, own in zip(optimizer.param_groups, SPEEDS, strict=False):
            group["lr"] *= own * speed
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, max(steps, 1))
        for step in range(steps):
            for parameter, gradient in zip(parameters, gradients(step / steps), strict=False):
                parameter.grad = torch.from_numpy(gradient)
            optimizer.step()
            schedule.step()


def energy_gradients(
    energy: Energy, state: State, stage: Stage, regulariser: Smoothness | ShapePrior | None
) -> list[np.ndarray]:
    """By the poses and the translations; under a shape prior, also by each frame's own shape."""
    shaping = isinstance(regulariser, ShapePrior)
    slopes = linearised(energy, state, stage, np.arange(energy.model.num_joints), shaping)
    by_step = slopes.gradient()
    if isinstance(regulariser, Smoothness):
        by_step += regulariser.gradient(state)
    # The root's step is a turn about the world's axes, but the optimiser changes its axis-angle numbers.
    by_step[:, 3:6] = (by_step[:, None, 3:6] @ left_jacobian(state.poses[:, :3]))[:, 0]
    halves = [by_step[:, 3:], by_step[:, :3]]
    if isinstance(regulariser, ShapePrior):
        halves.append(slopes.shape_gradient(energy.individual.size) + regulariser.gradient(state.shape))
    return [2 * half for half in halves]
