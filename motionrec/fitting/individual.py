"""Everything about one animal that does not change from frame to frame, as one vector.

The vector holds the model's betas, then the amounts of extra blend shapes (size, joint shifts and
smooth swellings of the skin), then the shifts of markers and keypoints. Each entry is in standard
deviations, so the shape prior is its squared length.
"""

import copy
import math
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
from jaxtyping import Bool, Float

from motionrec.body.horse.centres import to_joint_centres
from motionrec.body.joints import mirror_order
from motionrec.body.names import mirror_name
from motionrec.body.skinning import Body, SurfacePoints
from motionrec.body.surface import dot, unit
from motionrec.core.arrays import to_numpy
from motionrec.core.fit import Fit
from motionrec.fitting.scene import Correspondence, Place, Scene
from motionrec.fitting.settings import Settings

Model = TypeVar("Model", bound=Body)

SIZE_SD = 0.1
JOINT_SD, MAX_JOINT_SD = 0.2, 0.045  # of the bone that leads to the joint; metres
SWELLINGS = 130
SWELLING_SD = 0.25  # of the length of the mesh's edges nearby, so that thin parts change less
ALONG_SKIN_SD, OFF_SKIN_SD, OWN_SD = 0.05, 0.02, 0.012
MARKER_STANDOFF = 0.01
_VAGUE = re.compile("hip|flank|scapula|barrel|coxae|buttock|back|loin|belly")
"""Places on broad muscle, which people label twice as far apart."""


class Individual:
    def __init__(self, model: Body, scene: Scene, settings: Settings) -> None:
        self.base = model
        self.correspondences = scene.correspondences
        self.num_betas = min(model.num_betas, settings.max_betas)
        self.model = _extended(model, self.num_betas, scene, settings)
        self.points = surface_points(
            model, [correspondence.place for correspondence in scene.correspondences]
        )
        normals = unit(self.points.of(model.normals))
        markers = np.array([correspondence.marker for correspondence in scene.correspondences], np.float32)
        self.standoffs = MARKER_STANDOFF * markers[:, None] * normals * settings.refine_points
        self.standoffs += to_joint_centres(
            [own.place if own.centre else None for own in scene.correspondences]
        )
        self.shifts = _shift_basis(scene.correspondences, normals)[
            ..., : None if settings.refine_points else 0
        ]

    @property
    def size(self) -> int:
        return self.model.num_betas + self.shifts.shape[-1]

    @cached_property
    def saddle(self) -> Bool[np.ndarray, " vertices"]:
        """Where a saddle or a rider may lie on the outline: along the top, from the loin to the withers."""
        template = self.base.template
        loin, withers = self.base.landmarks(["loin", "withers"]).of(template)
        margin = 0.2 * (withers[0] - loin[0])
        along = (template[:, 0] > loin[0] - margin) & (template[:, 0] < withers[0] + margin)
        return along & (template[:, 2] > loin[2] - 2 * margin)

    def held(self, shape: Float[np.ndarray, " size"]) -> Self:
        """This shape with nothing left to change, so that it is not blended anew for every pose."""
        model, betas = self.model, self.blend(shape)
        held = copy.copy(self)
        held.model = Body.of(
            model,
            template=model.rest_vertices(betas),
            joint_template=model.rest_joints(betas),
            shape_dirs=model.shape_dirs[..., :0],
            joint_dirs=model.joint_dirs[..., :0],
        )
        held.num_betas = 0
        held.standoffs = self.standoffs + self.shifts @ shape[model.num_betas :]
        held.shifts = self.shifts[..., :0]
        return held

    def blend(self, shape: Float[np.ndarray, "*frames size"]) -> Float[np.ndarray, "*frames betas"]:
        """The amounts of `self.model`'s blend shapes."""
        return shape[..., : self.model.num_betas]

    def at(
        self, correspondences: Sequence[int] | np.ndarray, shape: Float[np.ndarray, "*frames size"]
    ) -> SurfacePoints:
        rows = np.asarray(correspondences, int)
        moved = np.tensordot(shape[..., self.model.num_betas :], self.shifts[rows], (-1, -1))
        return SurfacePoints(
            self.points.vertices[rows], self.points.weights[rows], self.standoffs[rows] + moved
        )

    def at_all(self, shape: Float[np.ndarray, "*frames size"]) -> SurfacePoints:
        return self.at(range(len(self.correspondences)), shape)

    def landmarks(self, shape: Float[np.ndarray, " size"]) -> SurfacePoints:
        """All of the model's landmarks; one that was observed is where the fit found it."""
        names = self.base.landmark_names
        points = surface_points(self.base, names)
        offsets = np.zeros((len(names), 3), np.float32)
        found = self.at_all(shape).offsets
        assert found is not None
        for index, correspondence in reversed(list(enumerate(self.correspondences))):
            if isinstance(correspondence.place, str):
                offsets[names.index(correspondence.place)] = found[index] - self.standoffs[index]
        return SurfacePoints(points.vertices, points.weights, offsets)

    def offsets(self, shape: Float[np.ndarray, " size"]) -> tuple[np.ndarray, np.ndarray]:
        """How far the vertices and the joints are from where the betas alone put them."""
        extra = slice(self.num_betas, self.model.num_betas)
        skin, joints = self.model.shape_dirs[..., extra], self.model.joint_dirs[..., extra]
        return skin @ shape[extra], joints @ shape[extra]


def fitted_model(model: Model, fit: Fit) -> Model:
    """The model that `fit.betas`, `fit.poses` and `fit.trans` drive: `model` with the fit's offsets."""
    template = to_numpy(model.template) + fit.vertex_offsets
    joints = to_numpy(model.joint_template) + fit.joint_offsets
    return model.of(model, template=template.astype(np.float32), joint_template=joints.astype(np.float32))


def surface_points(model: Body, places: Sequence[Place]) -> SurfacePoints:
    vertices, weights = np.zeros((len(places), 3), int), np.zeros((len(places), 3), np.float32)
    named = {row: place for row, place in enumerate(places) if isinstance(place, str)}
    if named:
        landmarks = model.landmarks(list(named.values()))
        vertices[list(named)], weights[list(named)] = landmarks.vertices, landmarks.weights
    for row, place in enumerate(places):
        if isinstance(place, int):
            vertices[row], weights[row, 0] = place, 1
    return SurfacePoints(vertices, weights)


def _extended(base: Body, betas: int, scene: Scene, settings: Settings) -> Body:
    skin, joints = [base.shape_dirs[..., :betas]], [base.joint_dirs[..., :betas]]
    if settings.refine_shape:
        shifts = _joint_shifts(base)
        skin += [SIZE_SD * base.template[..., None], np.zeros((len(base.template), *shifts.shape[1:]), "f4")]
        joints += [SIZE_SD * base.joint_template[..., None], shifts]
    if settings.refine_shape and any(view.masks and not view.rough_masks for view in scene.views):
        skin.append(_swellings(base))
        joints.append(np.zeros((base.num_joints, 3, SWELLINGS), np.float32))
    return Body.of(base, shape_dirs=np.concatenate(skin, -1), joint_dirs=np.concatenate(joints, -1))


def _joint_shifts(model: Body) -> Float[np.ndarray, "joints 3 shifts"]:
    """Each joint moves, with its twin, forwards and upwards."""
    twins = mirror_order(model.joint_names)
    pairs = [[joint, twin] for joint, twin in enumerate(twins) if 0 < joint <= twin]
    shifts = np.zeros((model.num_joints, 3, 2 * len(pairs)), np.float32)
    for index, pair in enumerate(pairs):
        bone = model.joint_template[pair[0]] - model.joint_template[model.parents[pair[0]]]
        shifts[pair, 0, 2 * index] = shifts[pair, 2, 2 * index + 1] = min(
            JOINT_SD * math.hypot(*bone), MAX_JOINT_SD
        )
    return shifts


def _swellings(model: Body) -> Float[np.ndarray, "vertices 3 swellings"]:
    """Overlapping bumps along the normals, the same on both sides, spread evenly over the skin."""
    normals = model.normals
    side = np.ones_like(normals)
    side[:, 1] = np.sign(model.template[:, 1])
    # Normals keep the two faces of a thin part apart, and skinning weights neighbouring parts.
    parts = model.weights + model.weights[:, mirror_order(model.joint_names)]
    features = np.concatenate([model.template * side, 0.06 * normals * side, 0.03 * parts], 1)
    gaps = [np.linalg.norm(features - features[0], axis=1)]
    nearest = gaps[0]
    while len(gaps) < SWELLINGS:
        apart = features - features[nearest.argmax()]
        gaps.append(np.sqrt(dot(apart, apart)))
        nearest = np.minimum(nearest, gaps[-1])
    bumps = np.exp(-0.5 * (np.stack(gaps, 1) / nearest.max()) ** 2)
    bumps = (bumps > 1e-3) * unit(bumps)
    corners = model.faces.ravel()
    sides = model.template[corners] - model.template[np.roll(model.faces, 1, 1).ravel()]
    edge = np.bincount(corners, np.linalg.norm(sides, axis=1), len(normals))
    edge = (edge / np.bincount(corners, minlength=len(normals)).clip(1)).astype(np.float32)
    return normals[..., None] * (bumps * SWELLING_SD * (edge @ bumps) / bumps.sum(0))[:, None]


def _shift_basis(
    correspondences: Sequence[Correspondence], normals: Float[np.ndarray, "correspondences 3"]
) -> Float[np.ndarray, "correspondences 3 shifts"]:
    """Sites at one place, or at its mirror image, slide together; each also has a small shift of its own."""
    places = [
        min(s.place, mirror_name(s.place)) if isinstance(s.place, str) else s.place for s in correspondences
    ]
    groups = list(dict.fromkeys(places))
    eye = np.eye(3)
    basis = np.zeros((len(correspondences), 3, len(groups) + len(correspondences), 3), np.float32)
    for row, (correspondence, place, normal) in enumerate(zip(correspondences, places, normals, strict=True)):
        midline = isinstance(place, str) and place == mirror_name(place)
        sideways = 0.0 if midline else 1.0 if correspondence.place == place else -1.0
        along = ALONG_SKIN_SD * (2 if _VAGUE.search(str(place)) else 1)
        spread = along * eye - (along - OFF_SKIN_SD) * np.outer(normal, normal)
        basis[row, :, groups.index(place)] = spread * [1, sideways, 1]
        basis[row, :, len(groups) + row] = OWN_SD * eye
    return basis.reshape(*basis.shape[:2], 3 * basis.shape[2])
