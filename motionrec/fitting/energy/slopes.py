"""The energy's residuals at one state, with their derivatives. Both solvers take their steps from these."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int

from motionrec.body.jacobian import Jacobian
from motionrec.fitting.energy.priors import Quadratic
from motionrec.fitting.energy.terms import Term
from motionrec.fitting.energy.total import Energy, Stage
from motionrec.fitting.state import State


@dataclass(frozen=True)
class Slopes:
    """The unknowns are those of a `State`'s step: the translation, and the angles of the joints that move.

    Attributes:
        terms: The data terms, with the outlines matched as they lay.
        cost: The energy of each frame.
        errors: The residuals, weighted so that least squares has the energy's gradient.
        by_step: Their derivatives by the unknowns.
        by_shape: For each term, its rows, and their derivatives by the entries of the shape that move it.
        priors: The pose priors' gradient, and what they add to the diagonal beside their constant precision.
    """

    terms: list[Term]
    cost: Float[np.ndarray, " frames"]
    errors: Float[np.ndarray, "frames rows"]
    by_step: Float[np.ndarray, "frames unknowns rows"]
    by_shape: list[tuple[slice, Float[np.ndarray, "frames own_rows entries"]]]
    priors: Quadratic

    def gradient(self) -> Float[np.ndarray, "frames unknowns"]:
        """Half of the energy's."""
        gradient = (self.by_step @ self.errors[..., None])[..., 0]
        gradient[:, 6:] += self.priors.gradient
        return gradient

    def shape_gradient(self, size: int) -> Float[np.ndarray, "frames size"]:
        """Half of the energy's."""
        gradient = np.zeros((len(self.errors), size), self.errors.dtype)
        for rows, slopes in self.by_shape:
            gradient[:, : slopes.shape[-1]] += (self.errors[:, None, rows] @ slopes)[:, 0]
        return gradient


def unknowns_of(joints: Int[np.ndarray, " moved"]) -> Int[np.ndarray, " unknowns"]:
    """The places in a step of the translation and of these joints' angles."""
    return (3 * np.append(0, joints + 1)[:, None] + np.arange(3)).ravel()


def linearised(
    energy: Energy, state: State, stage: Stage, joints: Int[np.ndarray, " moved"], shaping: bool = False
) -> Slopes:
    """`joints` are those that move, beginning with the root. With `shaping`, the shape changes too."""
    individual, priors = energy.individual, energy.priors
    skeleton = energy.skeleton(state)
    terms = energy.terms(skeleton, stage)
    frames = len(state)
    cost = np.sum(list(priors.costs(state.poses, skeleton).values()), 0)
    # At zero, the derivative by the root's axis-angle is that by a turn about the world's axes.
    turns = skeleton.turns.copy()
    turns[:, 0] = 0
    jacobian = Jacobian(energy.model, replace(skeleton, turns=turns), joints)
    ends = np.cumsum([2, *(term.weights.shape[1] * term.rows for term in terms)])
    errors = np.empty((frames, ends[-1]), np.float32)
    by_step = np.empty((frames, 3 + 3 * len(joints), ends[-1]), np.float32)
    errors[:, :2] = priors.tilt(skeleton)
    by_step[..., :2] = 0
    by_step[:, 3:5, :2] = priors.tilt_slopes(skeleton)
    by_shape = []
    for term, rows in zip(terms, map(slice, ends, ends[1:]), strict=True):
        points = energy.points(term, state)
        world = energy.model.skin(skeleton, points)
        residuals = term.residuals(world)
        cost += term.cost(residuals)
        factors = term.reweighting(residuals)[..., None]
        directions = term.directions(world) * factors[..., None]
        errors[:, rows] = (residuals * factors).mT.reshape(frames, -1)
        by_step[:, :3, rows] = directions.swapaxes(1, 3).reshape(frames, 3, -1)
        by_step[:, 3:, rows] = jacobian.by_pose(points, directions)
        if shaping:
            slopes, by_offset = jacobian.by_shape(points, directions, energy.model.num_betas)
            if term.correspondences is not None:
                slopes = np.concatenate([slopes, by_offset @ individual.shifts[term.correspondences]], -1)
            by_shape.append((rows, slopes.swapaxes(1, 2).reshape(frames, -1, slopes.shape[-1])))
    angles = unknowns_of(joints)[6:] - 6
    own = priors.by_angles(state.poses)
    return Slopes(
        terms, cost, errors, by_step, by_shape, Quadratic(own.hessian[:, angles], own.gradient[:, angles])
    )
