"""Equation 1 of the hSMAL paper, for a batch of frames."""

import math
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from motionrec.body.skinning import Skeleton, SurfacePoints
from motionrec.body.surface import unit
from motionrec.fitting.energy.outlines import sample_outline
from motionrec.fitting.energy.priors import PosePriors, Smoothness
from motionrec.fitting.energy.raster import match_outlines
from motionrec.fitting.energy.terms import HeightTerm, KeypointTerm, MarkerTerm, OutlineTerm, Term
from motionrec.fitting.individual import Individual
from motionrec.fitting.scene import MatchedView, Scene
from motionrec.fitting.settings import Settings
from motionrec.fitting.state import State

# Geman-McClure scales, in standard deviations.
MARKER_SCALE, KEYPOINT_SCALE, OUTLINE_SCALE = 8.0, 4.0, 4.0
BATCH, MASKED_BATCH = 64, 24
"""Frames that are linearised at once, without masks and with them."""
MANY_MARKERS = 32
SOLE_SD, FLOOR_SD, SLIP_SD = 0.012, 0.006, 0.012
"""Metres: of a sole under its marker, of one on the floor, and of a planted toe about its place."""
SADDLE_WEIGHT = 0.02
OUTLINE_SPAN = 0.1
"""The metres of outline that count as one observation."""


@dataclass(frozen=True)
class Stage:
    """Fitting starts with wide robust functions, which narrow: each field multiplies their scales.

    Silhouettes are left out while `outline` is 0.
    """

    points: float = 1.0
    outline: float = 0.0


class Energy:
    def __init__(self, individual: Individual, scene: Scene, settings: Settings) -> None:
        self.individual = individual
        self.model = individual.model
        self.scene = scene
        self.settings = settings
        self.priors = PosePriors(self.model, scene, settings)
        self._outlines: dict[int, np.ndarray] = {}

    @property
    def uses_masks(self) -> bool:
        return self.scene.has_masks and self.settings.silhouette_weight > 0

    def select(self, frames: np.ndarray, scene: Scene | None = None) -> "Energy":
        """The same energy for some of its frames. `scene` stands in for theirs, and has the same masks."""
        energy = Energy(self.individual, scene or self.scene.select(frames), self.settings)
        energy._outlines = {index: samples[frames] for index, samples in self.outlines().items()}
        return energy

    def batches(self) -> list[tuple[slice, "Energy"]]:
        """Runs of frames that are few enough for their Jacobians to stay in the cache."""
        runs = self.scene.batches(MASKED_BATCH if self.uses_masks else BATCH)
        return [(slice(frames[0], frames[-1] + 1), self.select(frames)) for frames in runs]

    def outlines(self) -> dict[int, Float[np.ndarray, "frames 5 samples"]]:
        """Samples of the masks' outlines, by the number of their view."""
        for index, view in enumerate(self.scene.views):
            if (masks := view.masks) and view.camera.size and self.uses_masks and index not in self._outlines:
                scale = view.camera.size[0] / masks.size[0]
                self._outlines[index] = np.stack(
                    [sample_outline(c, masks.size, scale) for c in masks.contours]
                )
        return self._outlines

    def smoothness(self, factor: float = 1.0) -> Smoothness | None:
        """The term that couples consecutive frames, if there is one."""
        strength = self.settings.smoothing * factor
        return Smoothness(self.model, self.scene, strength) if strength and self.scene.frames > 2 else None

    def skeleton(self, state: State) -> Skeleton:
        return self.model.skeleton(self.individual.blend(state.shape), state.poses, state.trans)

    def points(self, term: Term, state: State) -> SurfacePoints:
        if term.points is not None:
            return term.points
        assert term.correspondences is not None
        return self.individual.at(term.correspondences, state.shape)

    def costs(self, state: State, terms: list[Term]) -> dict[str, Float[np.ndarray, " frames"]]:
        skeleton = self.skeleton(state)
        costs = self.priors.costs(state.poses, skeleton)
        for term in terms:
            world = self.model.skin(skeleton, self.points(term, state))
            costs[term.name] = costs.get(term.name, 0) + term.cost(term.residuals(world))
        return costs

    def total(self, state: State, terms: list[Term]) -> Float[np.ndarray, " frames"]:
        return np.sum(list(self.costs(state, terms).values()), 0)

    def terms(self, skeleton: Skeleton, stage: Stage) -> list[Term]:
        """The data terms, with outlines matched as they now lie."""
        terms = self._markers(stage) + self._soles(skeleton, stage)
        vertices = self.model.skin(skeleton) if stage.outline and self.uses_masks else None
        for index, view in enumerate(self.scene.views):
            if view.tracks:
                terms.append(self._keypoints(view, skeleton, stage))
            if view.masks and vertices is not None:
                terms.append(self._outline(index, vertices, self.pixels_per_metre(view, skeleton), stage))
        return terms

    def misfit(self, state: State) -> Float[np.ndarray, " frames"]:
        """The energy, with the masks' outline that the model leaves unexplained. It ranks distant poses."""
        skeleton = self.skeleton(state)
        terms = self.terms(skeleton, Stage(1, 1.5))
        total = self.total(state, terms)
        for index, samples in self.outlines().items():
            metres = samples[:, 4].sum(1) / self.pixels_per_metre(self.scene.views[index], skeleton)
            total += OUTLINE_SCALE**2 * self.settings.silhouette_weight * metres / OUTLINE_SPAN
        for term in terms:
            total -= OUTLINE_SCALE**2 * term.weights.sum(1) * isinstance(term, OutlineTerm)
        return total

    def pixels_per_metre(self, view: MatchedView, skeleton: Skeleton) -> Float[np.ndarray, " frames"]:
        return view.camera.focal / view.camera.local(skeleton.joints.mean(1))[:, 2].clip(min=0.5)

    def _markers(self, stage: Stage) -> list[Term]:
        if not (markers := self.scene.markers):
            return []
        # The fewer the markers, the less of their error is the model's stiffness.
        trust = math.sqrt(MANY_MARKERS / min(len(markers.correspondences), MANY_MARKERS))
        term = MarkerTerm(
            name="markers",
            targets=markers.positions,
            weights=markers.weights,
            scale=MARKER_SCALE * stage.points * trust,
            correspondences=markers.correspondences,
            sigma=self.settings.marker_sigma / trust,
        )
        return [term]

    def _soles(self, skeleton: Skeleton, stage: Stage) -> list[Term]:
        if not (stance := self.scene.stance):
            return []
        soles = HeightTerm(
            name="stance",
            targets=stance.heights[..., None],
            weights=stance.loads,
            scale=KEYPOINT_SCALE * stage.points,
            points=stance.points,
            sigma=SOLE_SD,
        )
        if stance.floor is None or stance.steps is None:
            return [soles]
        places = self.model.skin(skeleton, stance.points)
        sunk = places[..., 2] < soles.targets[..., 0]
        soles = replace(soles, weights=np.maximum(soles.weights, sunk), scale=2 * soles.scale, sigma=FLOOR_SD)
        if stage.points > 2:
            return [soles]
        # Each planted toe is drawn to the middle of its places during that step.
        floor = stance.floor[:, None]
        steps = np.unique(stance.steps, return_inverse=True)[1].reshape(stance.steps.shape)
        counts = np.bincount(steps.ravel())
        middles = np.zeros((len(counts), 3), np.float32)
        np.add.at(middles, steps, places[:, ::2] - floor)
        middles /= counts[:, None]
        planted = stance.loads[:, 1::2] * (stance.steps > 0) * (counts[steps] > 1)
        slipping = MarkerTerm(
            name="stance",
            targets=middles[steps] + floor,
            weights=planted,
            scale=KEYPOINT_SCALE,
            points=SurfacePoints(stance.points.vertices[::2], stance.points.weights[::2]),
            sigma=SLIP_SD,
        )
        return [soles, slipping]

    def _keypoints(self, view: MatchedView, skeleton: Skeleton, stage: Stage) -> Term:
        assert view.tracks
        return KeypointTerm(
            name="keypoints",
            targets=view.tracks.positions,
            weights=view.tracks.weights,
            scale=KEYPOINT_SCALE * stage.points,
            correspondences=view.tracks.correspondences,
            camera=view.camera,
            sigma=self.settings.keypoint_sigma * self.pixels_per_metre(view, skeleton),
        )

    def _outline(self, index: int, vertices: np.ndarray, zoom: np.ndarray, stage: Stage) -> Term:
        camera = self.scene.views[index].camera
        assert camera.size
        sigma = self.settings.outline_sigma * zoom
        pixels = camera.project(vertices).clip(-1e6, 1e6)
        # With points to go by, a model that sticks far out of the mask is hidden there, not wrong.
        widths = [stage.outline, min(stage.outline, 1.5) if self.scene.tracks else stage.outline]
        reach = np.stack([*(OUTLINE_SCALE * width * sigma for width in widths), zoom], 1)
        pulls = match_outlines(pixels, self.model.faces, self.outlines()[index], reach, camera.size)
        weights = pulls[..., 3] / (OUTLINE_SPAN * zoom[:, None])
        # What sticks out above the back is a saddle or a rider. An exact mask may still lower the back.
        ridden = (pulls[..., 2] > 0) & bool(self.scene.lone_camera) | self.scene.views[index].rough_masks
        if ridden.any():
            weights[self.individual.saddle & ridden] *= SADDLE_WEIGHT
        pulled = weights > 1e-3
        chosen = np.argsort(~pulled, kind="stable")[:, : max(pulled.sum(1).max(), 1)]
        rows = np.arange(len(chosen))[:, None] * pulled.shape[1] + chosen
        picked = pulls.reshape(-1, 4).take(rows, 0)
        normals = unit(picked[..., :2])
        distances = picked[..., 2:3] / picked[..., 3:].clip(min=1e-12)
        return OutlineTerm(
            name="silhouette",
            targets=pixels.reshape(-1, 2).take(rows, 0) + normals * distances,
            weights=self.settings.silhouette_weight * (weights * pulled).take(rows),
            scale=math.inf,
            points=SurfacePoints.at_vertices(chosen),
            camera=camera,
            sigma=sigma,
            normals=normals,
        )
