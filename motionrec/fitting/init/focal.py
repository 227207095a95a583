"""An uncalibrated camera's focal length, from the perspective under which the keypoints fit best."""

from dataclasses import replace

import numpy as np

from motionrec.fitting.energy.priors import ShapePrior
from motionrec.fitting.energy.total import Energy, Stage
from motionrec.fitting.individual import Individual
from motionrec.fitting.init.frames import representative_frames
from motionrec.fitting.init.start import start, with_sides
from motionrec.fitting.scene import Scene
from motionrec.fitting.settings import Settings
from motionrec.fitting.solvers.levenberg import Levenberg
from motionrec.fitting.state import State

OCTAVES = np.array([-0.9, 0.0, 0.9])
"""The focal lengths that are tried, about the assumed one."""
FARTHEST = 1.2
PRIOR_COST = 0.5
FRAMES = 12


def with_estimated_focal(
    scene: Scene, individual: Individual, prior: ShapePrior, settings: Settings
) -> Scene:
    """The lowest point of a parabola through three trial fits. `scene` has one camera."""
    energies = [trial_fit(_zoomed(scene, octaves), individual, prior, settings)[2] for octaves in OCTAVES]
    curve = np.polyfit(OCTAVES, energies + PRIOR_COST * OCTAVES**2, 2)
    options = np.linspace(-FARTHEST, FARTHEST, 49)
    return _zoomed(scene, options[np.polyval(curve, options).argmin()])


def _zoomed(scene: Scene, octaves: float) -> Scene:
    (view,) = scene.views
    matrix = view.camera.matrix.copy()
    matrix[:2, :2] *= 2**octaves
    return replace(scene, views=[replace(view, camera=replace(view.camera, matrix=matrix))])


def trial_fit(
    scene: Scene, individual: Individual, prior: ShapePrior, settings: Settings
) -> tuple[Scene, State, float]:
    """A quick fit to the points of a few frames: those frames, the fit and its mean energy."""
    state = start(individual, scene, prior.likeliest())
    scene = with_sides(scene, state)
    frames = representative_frames(scene, state, FRAMES)
    solver = Levenberg(Energy(individual, scene.select(frames), settings), state[frames])
    solver.run([Stage(scale) for scale in (30, 20, 10)])
    solver.run([Stage(scale) for scale in (10, 5, 3, 2, 1)], prior)
    return scene.select(frames), solver.state, solver.cost / len(frames)
