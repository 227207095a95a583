"""Batched Levenberg-Marquardt, for frames alone, frames tied by smoothness, or frames that share a shape."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float
from scipy.linalg.lapack import sposv, spotrf, strtri

from motionrec.fitting.energy.priors import Quadratic, ShapePrior, Smoothness
from motionrec.fitting.energy.slopes import Slopes, linearised, unknowns_of
from motionrec.fitting.energy.total import Energy, Stage
from motionrec.fitting.solvers.banded import Chain
from motionrec.fitting.state import State

START_DAMPING, MIN_DAMPING = 100.0, 5.0
SHORTER_STEPS = (0.4, 0.1)
SETTLED = 0.02
"""A step that removes less of the energy than this is the last; the next would remove a quarter of that."""

Regulariser = Smoothness | ShapePrior | None


class Levenberg:
    """Holds the state of some frames, and improves it. `cost` is the energy after the last step."""

    def __init__(self, energy: Energy, state: State) -> None:
        self.state = state
        self.damping = np.full(len(state), START_DAMPING, np.float32)
        self.cost = math.inf
        self._batches = energy.batches()
        self._joints = _observed_joints(energy)
        self._free = unknowns_of(self._joints)
        self._precision = np.pad(energy.priors.precision, (6, 0))[np.ix_(self._free, self._free)]
        self._chain: Chain | None = None

    def run(self, stages: Sequence[Stage], regulariser: Regulariser = None, extra: int = 0) -> None:
        """One step at each stage, then up to `extra` more at the last, until the energy settles.

        Once a step gains little, the stages before the last have nothing left to do, and are passed over.
        """
        for stage in stages[:-1]:
            if self._step(stage, regulariser) < SETTLED:
                break
        gain = self._step(stages[-1], regulariser)
        for _ in range(extra):
            if gain < SETTLED:
                break
            gain = self._step(stages[-1], regulariser)

    def finish(self, first: Stage, last: Stage, smoothness: Smoothness | None, extra: int) -> None:
        """As `run`, from a start that is probably one step from the minimum, as one from markers is.

        The second step reuses the first one's matrix, at half the cost, and shows whether more are needed.
        """
        self._step(first, smoothness)
        if self._step(last, smoothness, self._chain) >= SETTLED:
            self.run([last], smoothness, extra)

    def _step(self, stage: Stage, regulariser: Regulariser, chain: Chain | None = None) -> float:
        """Returns the share of the energy that the step removed, or 1 if it failed and so says nothing."""
        state, free = self.state, self._free
        shaping = isinstance(regulariser, ShapePrior)
        self._chain = None
        hessian = np.empty((0 if chain else len(state), len(free), len(free)), np.float32)
        gradient = np.empty((len(state), len(free)), np.float32)
        costs = np.empty(len(state), np.float32)
        terms, mixed, shared = [], [], []
        for frames, energy in self._batches:
            slopes = linearised(energy, state[frames], stage, self._joints, shaping)
            terms.append(slopes.terms)
            costs[frames], gradient[frames] = slopes.cost, slopes.gradient()
            if not chain:
                self._fill_hessian(hessian[frames], slopes, self.damping[frames])
            if shaping:
                mixed.append(_mixed_hessian(slopes, len(state.shape)))
                shared.append(_shape_quadratic(slopes, len(state.shape)))

        step, shape_step = np.zeros((len(state), 3 + state.poses.shape[1]), "f4"), np.zeros_like(state.shape)
        if isinstance(regulariser, ShapePrior):
            shared.append(regulariser.quadratic(state.shape))
            step[:, free], shape_step = _solve_shared(hessian, gradient, np.concatenate(mixed), shared)
        elif isinstance(regulariser, Smoothness):
            self._chain = chain or Chain(hessian, regulariser.stiffness[np.ix_(free, free)])
            step[:, free] = -self._chain.solve(gradient + regulariser.gradient(state)[:, free])
        else:
            step[:, free] = -np.stack(list(map(_solve, hessian, gradient)))
        step, shape_step = (np.nan_to_num(own, posinf=0, neginf=0) for own in (step, shape_step))

        def total(state: State, cost: np.ndarray) -> np.ndarray:
            if isinstance(regulariser, ShapePrior):
                return cost.sum(keepdims=True) + regulariser.cost(state.shape)
            return cost.sum(keepdims=True) + regulariser.cost(state) if regulariser else cost

        def moved(lengths: np.ndarray) -> State:
            return state.moved(step * lengths[:, None], shape_step * lengths[0])

        def energy_at(lengths: np.ndarray) -> np.ndarray:
            trial = moved(lengths)
            batches = zip(self._batches, terms, strict=True)
            return total(trial, np.concatenate([own.total(trial[run], held) for (run, own), held in batches]))

        before = total(state, costs)
        lengths, after = _backtrack(energy_at, before)
        self.state = moved(lengths)
        self.damping *= np.where(lengths == 1, 0.3, 8.0)
        self.damping = self.damping.clip(MIN_DAMPING, 1e7)
        self.cost = float(after.sum())
        failed = not lengths.any() or (chain and lengths.min() < 1)
        return 1.0 if failed else 1 - self.cost / float(before.sum())

    def _fill_hessian(self, hessian: np.ndarray, slopes: Slopes, damping: np.ndarray) -> None:
        np.matmul(slopes.by_step, slopes.by_step.mT, out=hessian)
        hessian += self._precision
        diagonal = np.einsum("fii->fi", hessian)
        diagonal[:, 6:] += slopes.priors.hessian
        diagonal += 1e-5 * diagonal + damping[:, None]


def _observed_joints(energy: Energy) -> np.ndarray:
    """Joints that move nothing observed, such as an unmarked tail's, stay out of the equations."""
    model = energy.model
    moving = (energy.individual.points.of(model.weights) @ model.ancestors).sum(0) + energy.scene.has_masks
    return np.flatnonzero(moving > 1e-3)


def _backtrack(
    energy_at: Callable[[np.ndarray], np.ndarray], before: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The longest step, of those tried, that lowers each energy, or none; and the energies there."""
    lengths = np.ones_like(before)
    after = energy_at(lengths)
    for shorter in SHORTER_STEPS:
        if (after <= before * 1.001).all():
            break
        lengths = np.where(after <= before * 1.001, lengths, shorter)
        after = energy_at(lengths)
    kept = after <= before * 1.001
    return lengths * kept, np.where(kept, after, before)


def _mixed_hessian(slopes: Slopes, size: int) -> Float[np.ndarray, "frames unknowns size"]:
    mixed = np.zeros((*slopes.by_step.shape[:2], size), np.float32)
    for rows, by_shape in slopes.by_shape:
        mixed[..., : by_shape.shape[-1]] += slopes.by_step[..., rows] @ by_shape
    return mixed


def _shape_quadratic(slopes: Slopes, size: int) -> Quadratic:
    hessian = np.zeros((size, size), np.float32)
    for _, by_shape in slopes.by_shape:
        used = by_shape.shape[-1]
        rows = by_shape.reshape(-1, used)
        hessian[:used, :used] += rows.T @ rows
    return Quadratic(hessian, slopes.shape_gradient(size).sum(0))


def _solve(hessian: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Zero if the matrix is not positive definite. It is overwritten."""
    _, solution, failed = sposv(hessian.T, right, lower=1, overwrite_a=1)
    return np.zeros_like(right) if failed else solution


def _whitening(hessian: np.ndarray) -> np.ndarray:
    """The inverse of the Cholesky factor, or zero if there is none."""
    lower, failed = spotrf(hessian.T, lower=1)
    return np.zeros_like(hessian) if failed else strtri(lower, lower=1, overwrite_c=1)[0]


def _solve_shared(
    hessian: np.ndarray, gradient: np.ndarray, mixed: np.ndarray, shared: Sequence[Quadratic]
) -> tuple[np.ndarray, np.ndarray]:
    """The step of the frames and of the shape, by eliminating the frames (the Schur complement)."""
    whitening = np.stack(list(map(_whitening, hessian)))
    mixed, own = (whitening @ mixed).reshape(-1, mixed.shape[-1]), (whitening @ gradient[..., None]).ravel()
    reduced = np.sum([part.hessian for part in shared], 0)
    reduced += np.diag(1e-5 * reduced.diagonal()) - mixed.T @ mixed
    shape_step = -_solve(reduced, np.sum([part.gradient for part in shared], 0) - own @ mixed)
    remainder = (own + mixed @ shape_step).reshape(len(hessian), 1, -1)
    return -(remainder @ whitening)[:, 0], shape_step
