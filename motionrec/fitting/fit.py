"""Fitting a recording: the start, the shape from a few frames, then the motion a window at a time."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from motionrec.body.load import load_body
from motionrec.body.skinning import Body
from motionrec.core.errors import InputError
from motionrec.core.fit import Fit
from motionrec.core.points import Markers
from motionrec.fitting.energy.priors import ShapePrior
from motionrec.fitting.energy.stance import has_soles, with_marker_stance
from motionrec.fitting.energy.total import Energy
from motionrec.fitting.individual import Individual
from motionrec.fitting.init.focal import trial_fit, with_estimated_focal
from motionrec.fitting.init.frames import representative_frames, without_spikes
from motionrec.fitting.init.ground import on_ground
from motionrec.fitting.init.sides import with_agreeing_cameras, with_marker_sides, with_whole_limbs
from motionrec.fitting.init.start import Standing, start, with_sides
from motionrec.fitting.init.world import settle_cameras
from motionrec.fitting.measuring import summarise
from motionrec.fitting.result import FitResult
from motionrec.fitting.scene import Observations, Scene, label
from motionrec.fitting.settings import Settings
from motionrec.fitting.solvers.schedule import LevenbergMarquardt
from motionrec.fitting.state import State, joined
from motionrec.io.files.arrays import read_arrays, write_arrays
from motionrec.runtime.memory import reuse_freed_memory
from motionrec.runtime.parallel import on_cores, one_blas_thread
from motionrec.runtime.progress import progress

WINDOW, RASTERISED_WINDOW = 480, 16
OVERLAP, LONE_CAMERA_OVERLAP = 0.25, 1.0
"""Seconds fitted beyond each end of a window and thrown away, so that windows join smoothly."""
GROUND_RATE = 24.0
"""The first fit, from which one camera's floor is found, has at least this many frames a second."""
MIN_GROUND_SECONDS = 1.0
MAX_HEIGHT_RATIO = 1.2
"""A measured horse that differs from its given height by more than this was measured in a wrong unit."""


class Solver(Protocol):
    """Minimises an energy from a first guess."""

    def fit_shape(self, energy: Energy, state: State, prior: ShapePrior) -> np.ndarray:
        """The one shape that suits all of the energy's frames, which are not consecutive."""

    def fit_motion(self, energy: Energy, state: State) -> State:
        """The poses and translations of consecutive frames, for an energy whose shape is held."""


class Fitter:
    """Fits observations in memory. `run` finds the floor, and calls `fit_shape`, `fit_window` and `result`.

    Args:
        observations: Markers, and each camera with its keypoints and masks, on one clock.
        model: By default, the built-in horse.
        settings: What the fit may change, and how much it trusts each observation.
        solver: In place of the one that the settings name.
    """

    @one_blas_thread()
    def __init__(
        self,
        observations: Observations,
        model: Body | None = None,
        settings: Settings | None = None,
        solver: Solver | None = None,
    ) -> None:
        reuse_freed_memory()
        self.settings = settings = (settings or Settings()).for_model(given=model is not None)
        settings.check_available()
        model = Body.of(model) if model else load_body()
        self.observations = observations
        self._solver = solver
        scene = label(observations, model, settings.min_confidence)
        self.individual = Individual(model, scene, settings)
        self.shape_prior = ShapePrior(self.individual, scene, settings)
        shape = self.shape_prior.likeliest()
        scene, notes = settle_cameras(scene, Standing.of(self.individual, shape))
        self.notes = [*observations.notes, *notes]
        self.warnings = list(observations.warnings)
        if settings.repair_sides:
            scene = self._with_true_sides(scene)
        if (camera := scene.lone_camera) and camera.focal_assumed:
            scene = self._with_focal(scene)
        self.start = start(self.individual, self._cleaned(scene), shape)
        self.observed = with_sides(scene, self.start)
        self.scene = self._cleaned(self.observed)
        if settings.plant_hooves:
            self.scene = with_marker_stance(self.scene, model)

    @property
    def solver(self) -> Solver:
        if self._solver or not self.settings.first_order:
            return self._solver or LevenbergMarquardt()
        from motionrec.fitting.solvers.adam import GradientDescent  # It loads torch.

        return GradientDescent()

    @one_blas_thread()
    def run(self, checkpoints: Path | None = None, **provenance: Any) -> FitResult:
        """Fit the whole recording.

        Args:
            checkpoints: A folder that keeps each finished step, so that the same fit resumes if killed.
            provenance: Values for the fields of `Fit` that describe its inputs.
        """

        def once(
            name: str, keys: list[str], compute: Callable[[], Sequence[np.ndarray]]
        ) -> Sequence[np.ndarray]:
            if checkpoints is None:
                return compute()
            path = checkpoints / f"{name}.npz"
            with suppress(InputError):  # A step that is missing or damaged is done again.
                return [array.astype(np.float32) for array in read_arrays(path, keys, "").values()]
            arrays = compute()
            write_arrays(path, dict(zip(keys, arrays, strict=True)))
            return arrays

        def motion(window: range) -> State:
            def fitted() -> tuple[np.ndarray, np.ndarray]:
                state = self.fit_window(window, shape)
                return state.poses, state.trans

            return State(shape, *once(str(window.start), ["poses", "trans"], fitted))

        states = []
        with progress("Fitting", self.scene.frames) as advance:
            if self._needs_ground:
                self._stand(State(*once("afloat", ["shape", "poses", "trans"], self._fit_afloat)))
            (shape,) = once("shape", ["shape"], lambda: [self.fit_shape()])
            for state in self._each_window(motion):
                states.append(state)
                advance(len(state))
        result = self.result(states)
        return replace(result, fit=replace(result.fit, **provenance))

    def fit_shape(self) -> np.ndarray:
        frames = representative_frames(self.scene, self.start, self.settings.shape_frames)
        energy = self._energy(self.scene.select(frames))
        shape = self.solver.fit_shape(energy, self.start[frames], self.shape_prior)
        if (height := self.settings.height) and not self.scene.lone_camera:
            measured = float(self.individual.model.withers_height(self.individual.blend(shape)))
            if not 1 / MAX_HEIGHT_RATIO < measured / height < MAX_HEIGHT_RATIO:
                problem = (
                    f"the height is given as {height:g} m, but the inputs measure about {measured:.2f} m"
                )
                raise InputError(problem, remedy="Check it, and the unit of the markers or the calibration.")
        return shape

    def windows(self) -> Iterator[range]:
        for frames in self.scene.batches(
            WINDOW if self.settings.silhouette == "outline" else RASTERISED_WINDOW
        ):
            yield range(frames[0], frames[-1] + 1)

    def fit_window(self, window: range, shape: np.ndarray) -> State:
        seconds = LONE_CAMERA_OVERLAP if self.scene.lone_camera else OVERLAP
        margin = min(round(seconds * self.scene.fps), len(window) // 8 + 2) if self.settings.smoothing else 0
        first = max(window.start - margin, 0)
        end = min(window.stop + margin, self.scene.frames)
        energy = Energy(self.individual.held(shape), self.scene.select(np.arange(first, end)), self.settings)
        state = self.solver.fit_motion(energy, replace(self.start[first:end], shape=shape[:0]))
        return replace(state[window.start - first : window.stop - first], shape=shape)

    def result(self, windows: Sequence[State]) -> FitResult:
        energy = self._energy(self.observed)
        return summarise(energy, joined(windows), self.observations, self.notes, self.warnings)

    def _each_window(self, fit: Callable[[range], State]) -> Iterator[State]:
        # Other solvers have threads of their own, and take too long over a window to stop when told to.
        quick = isinstance(self.solver, LevenbergMarquardt)
        return (on_cores if quick else map)(fit, list(self.windows()))

    @property
    def _needs_ground(self) -> bool:
        scene = self.scene
        enough = scene.frames >= MIN_GROUND_SECONDS * scene.fps and has_soles(self.individual.model)
        return bool(self.settings.plant_hooves and scene.lone_camera and scene.tracks and enough)

    def _afloat_frames(self) -> np.ndarray:
        return np.arange(0, self.scene.frames, max(int(self.scene.fps / GROUND_RATE), 1))

    def _fit_afloat(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A first fit with no ground, to the keypoints alone."""
        frames = self._afloat_frames()
        first = copy.copy(self)
        first.settings = replace(self.settings, silhouette_weight=0)
        first.scene = replace(self.scene.select(frames), fps=self.scene.fps / frames[1])
        first.start = self.start[frames]
        shape = first.fit_shape()
        state = joined(list(first._each_window(lambda window: first.fit_window(window, shape))))
        return shape, state.poses, state.trans

    def _stand(self, afloat: State) -> None:
        if grounded := on_ground(self.individual, self.scene, afloat, self._afloat_frames()):
            self.scene, self.start = grounded
            views = zip(self.observed.views, self.scene.views, strict=True)
            levelled = [replace(own, camera=view.camera) for own, view in views]
            self.observed = replace(self.observed, views=levelled, stance=self.scene.stance)
        else:
            self.notes.append("Too few hooves are seen on a level floor, so the horse is not stood on one.")

    def _energy(self, scene: Scene) -> Energy:
        return Energy(self.individual, scene, self.settings)

    def _cleaned(self, scene: Scene) -> Scene:
        return without_spikes(scene) if self.settings.remove_spikes else scene

    def _with_true_sides(self, scene: Scene) -> Scene:
        scene, exchanged = with_whole_limbs(scene)
        if scene.markers:
            scene, done = with_marker_sides(
                scene, start(self.individual, scene, self.shape_prior.likeliest())
            )
            exchanged += done
        # Making the cameras agree may leave all of them wrong, which the second round finds.
        for _ in range(2 if any(view.tracks for view in scene.views) and not scene.lone_camera else 0):
            few, state, _ = trial_fit(scene, self.individual, self.shape_prior, self.settings)
            scene, done = with_agreeing_cameras(scene, self._energy(few), state)
            exchanged += done
            if not done:
                break
        if exchanged:
            listed = "; ".join(exchanged)
            self.warnings.append(f"Left and right labels were swapped, and the fit puts them back: {listed}.")
        return scene

    def _with_focal(self, scene: Scene) -> Scene:
        if scene.tracks:
            scene = with_estimated_focal(scene, self.individual, self.shape_prior, self.settings)
        found = f"{scene.views[0].camera.focal:.0f} px, {'a rough estimate' if scene.tracks else 'assumed'}"
        self.notes.append(f"With no calibration, the focal length is taken as {found}.")
        return scene


def fit_markers(markers: Markers, model: Body | None = None, settings: Settings | None = None) -> Fit:
    """Fit markers in memory, and write nothing.

    Args:
        markers: In metres with z up, and with their `fps`.
        model: By default, the built-in horse.
        settings: By default, those of `motionrec fit`.

    Returns:
        The model's shape, motion and points.
    """
    if not markers.fps:
        raise InputError("the markers have no frame rate", remedy="Set their fps.")
    return Fitter(Observations(len(markers), markers.fps, markers), model, settings).run().fit
