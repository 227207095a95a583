"""The default solver: which Levenberg-Marquardt steps are taken, from wide robust functions to narrow."""

from dataclasses import replace

import numpy as np

from motionrec.core.errors import InputError
from motionrec.fitting.energy.priors import ShapePrior
from motionrec.fitting.energy.total import Energy, Stage
from motionrec.fitting.init.frames import without_doubled_labels
from motionrec.fitting.solvers.levenberg import Levenberg
from motionrec.fitting.state import State

ROUGH_RATE = 14.9
"""The long first steps are taken on about this many frames a second, and interpolated."""
ROUGH_STIFFNESS = 40.0
"""They are smoothed this much harder, so that a limb does not follow a wrong label for a frame or two."""
SUSPECT = 30.0
"""Misfit above the median; a lower leg that the model misses adds about a hundred."""
CLEARLY_BETTER = 10.0
PASSES = 4


class LevenbergMarquardt:
    def fit_shape(self, energy: Energy, state: State, prior: ShapePrior) -> np.ndarray:
        if energy.settings.silhouette != "outline":
            raise InputError("a soft silhouette has no Jacobian", remedy="Use solver=adam with it.")
        steps = Levenberg(energy, state)
        if energy.scene.tracks:
            steps.run(_points(30, 15))
            steps.run(_points(10, 5, 3, 2, 1), prior, extra=0 if energy.uses_masks else 4)
        else:
            steps.run(_outlines(12, 12, 10, 8, 6, 6))
        if energy.uses_masks:
            steps.run(_outlines(6, 5, 4, 3, 2, 1.5, 1, 1), prior, extra=6)
        return steps.state.shape

    def fit_motion(self, energy: Energy, state: State) -> State:
        scene = energy.scene
        step = max(int(scene.fps / ROUGH_RATE), 1)
        few = scene.every(step)
        rough = without_doubled_labels(replace(scene.select(few), fps=scene.fps / step))
        state = _rough(energy.select(few, rough), state[few])
        steps = Levenberg(energy, state.interpolated(few, scene.frames))
        if scene.views:
            steps.run(_outlines(2, 1) if energy.uses_masks else _points(2, 1), energy.smoothness(), extra=8)
        else:
            steps.finish(Stage(2), Stage(1), energy.smoothness(), extra=7)
        return steps.state


def _points(*scales: float) -> list[Stage]:
    return [Stage(scale) for scale in scales]


def _outlines(*scales: float) -> list[Stage]:
    return [Stage(1, scale) for scale in scales]


def _rough(energy: Energy, state: State) -> State:
    steps = Levenberg(energy, state)
    smoothness = energy.smoothness(ROUGH_STIFFNESS)
    if energy.scene.markers:
        steps.run(_points(30, 15, 6, 3))
    elif energy.scene.tracks:
        steps.run(_points(30, 10))
        steps.run(_points(4, 2, 1.5, 1, 1), smoothness)
    else:
        steps.run(_outlines(12, 12, 10, 8, 6, 6, 5, 5), smoothness)
    if not energy.uses_masks:
        return steps.state
    steps.run(_outlines(6, 4), smoothness)
    steps.run(_outlines(2.5))
    return _retried(energy, steps.state)


def _retried(energy: Energy, state: State) -> State:
    """Where wrong labels drew a limb away from the mask, try again from a better neighbour's pose."""
    misfit = energy.misfit(state)
    poses = state.poses.copy()
    trans = state.trans.copy()
    fresh = np.ones(len(state), bool)
    for _ in range(PASSES):
        improved = np.zeros_like(fresh)
        for side in (-1, 1):
            others = (np.arange(len(state)) + side).clip(0, len(state) - 1)
            suspect = misfit > np.maximum(misfit[others], np.median(misfit)) + SUSPECT
            if not len(frames := np.flatnonzero(fresh[others] & suspect)):
                continue
            own = energy.select(frames)
            borrowed = np.hstack([poses[frames, :3], poses[others[frames], 3:]])
            steps = Levenberg(own, State(state.shape, borrowed, trans[frames]))
            steps.run(_outlines(8, 5, 3, 2))
            found = own.misfit(steps.state)
            better = np.flatnonzero(found < misfit[frames] - CLEARLY_BETTER)
            poses[frames[better]] = steps.state.poses[better]
            trans[frames[better]] = steps.state.trans[better]
            misfit[frames[better]] = found[better]
            improved[frames[better]] = True
        fresh = improved
    return State(state.shape, poses, trans)
