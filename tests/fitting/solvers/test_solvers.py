"""The solvers' numerics."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag
from scipy.spatial.transform import Rotation

from motionrec.fitting.energy.total import Energy, Stage
from motionrec.fitting.fit import Fitter
from motionrec.fitting.settings import Settings
from motionrec.fitting.solvers.adam import energy_gradients
from motionrec.fitting.solvers.banded import Chain
from motionrec.fitting.state import State, joined

QUICK = Settings(shape_frames=6)


@given(st.integers(0, 1000))
def test_steps_of_the_root_compose_as_rotations(seed):
    first, second = Rotation.random(2, rng=seed)
    state = State(np.zeros(1), first.as_rotvec()[None], np.zeros((1, 3)))
    moved = state.moved(np.array([[0, 0, 0, *second.as_rotvec()]]))
    np.testing.assert_allclose(moved.poses[0], (second * first).as_rotvec(), atol=1e-7)
    np.testing.assert_allclose(joined([state, moved]).velocities()[0, 3:], second.as_rotvec(), atol=1e-7)


@given(st.sets(st.integers(1, 38), max_size=8))
def test_interpolation_keeps_a_steady_motion_across_any_gaps(inner):
    steady = np.outer(np.arange(40), [0.01, 0.02, -0.03])
    known = np.array([0, *sorted(inner), 39])
    state = State(np.zeros(1), np.hstack([steady, -steady]), steady)
    found = state[known].interpolated(known, 40)
    np.testing.assert_allclose(found.poses, state.poses, atol=1e-7)
    np.testing.assert_allclose(found.trans, state.trans, atol=1e-7)


def test_the_derivatives_are_the_energys(studio):
    fitter = Fitter(studio.observations, settings=QUICK)
    energy, start = Energy(fitter.individual, fitter.scene.select(np.arange(2)), QUICK), fitter.start[:2]
    random, stage = np.random.default_rng(0), Stage(5, 5)
    poses = start.poses + random.normal(0, 0.1, start.poses.shape).astype("f4")
    poses[:, 2] += 0.3
    state = State(np.tile(start.shape, (2, 1)), poses, start.trans)
    terms = energy.terms(energy.skeleton(state), stage)
    gradients = energy_gradients(energy, state, stage, fitter.shape_prior)
    for name, gradient in zip(("poses", "trans", "shape"), gradients, strict=True):
        for direction in (gradient, random.normal(size=gradient.shape)):
            nudge = 1e-4 * direction / np.linalg.norm(direction)
            sides = [replace(state, **{name: getattr(state, name) + sign * nudge}) for sign in (1, -1)]
            wide = [State(*(np.float64(array) for array in vars(side).values())) for side in sides]
            rise = np.subtract(*(energy.total(side, terms).sum() for side in wide)) / 2
            assert (gradient * nudge).sum() == pytest.approx(rise, abs=5e-7 * float(np.linalg.norm(gradient)))


@given(st.integers(3, 7), st.sampled_from([1.0, 1e7]))
def test_banded_solver_agrees_with_a_dense_one(frames, strength):
    random = np.random.default_rng(frames)
    blocks, springs = random.normal(size=(frames, 6, 6)), random.normal(size=(2, 3, 3))
    blocks, stiffness = blocks @ blocks.mT + np.eye(6), strength * block_diag(*springs @ springs.mT)
    right, second = random.normal(size=(frames, 6)), np.diff(np.eye(frames), 2, axis=0)
    dense = block_diag(*blocks) + np.kron(second.T @ second, stiffness)
    np.testing.assert_allclose(
        Chain(blocks, stiffness).solve(right).ravel(), np.linalg.solve(dense, right.ravel()), 1e-3, 1e-4
    )


def test_adam_reaches_what_levenberg_marquardt_does(studio):
    recording = replace(studio.observations, views=[])
    fitter = Fitter(recording, settings=replace(QUICK, smoothing=0))
    shape = fitter.fit_shape()
    ours = fitter.fit_window(range(20), shape)
    fitter.settings = replace(fitter.settings, solver="adam", adam_steps=200)
    energies = [
        sum(fitter.result([s]).energies.values()).mean() for s in (ours, fitter.fit_window(range(20), shape))
    ]
    assert energies[0] <= energies[1] < 2 * energies[0]
