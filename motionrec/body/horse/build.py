"""Puts the built-in horse together."""

from dataclasses import replace

from motionrec.body.horse import rig
from motionrec.body.horse.mesh import horse_mesh
from motionrec.body.horse.postures import pose_prior
from motionrec.body.horse.shapes import shape_space
from motionrec.body.joints import PARENTS
from motionrec.body.model import BodyModel
from motionrec.io.body_models import ModelFile


def build_horse() -> ModelFile:
    mesh = horse_mesh()
    weights = rig.skin_weights(mesh)
    horse = ModelFile(
        template=mesh.vertices,
        faces=mesh.faces,
        shape_dirs=shape_space(mesh, weights),
        pose_dirs=None,
        regressor=rig.joint_regressor(mesh, weights),
        weights=weights,
        parents=PARENTS,
        landmarks=rig.landmarks(mesh),
    )
    return replace(horse, prior=pose_prior(BodyModel(horse)))
