"""A model and its motion as glTF."""

from pathlib import Path

import numpy as np

from motionrec.body import surface
from motionrec.body.rotations import rotation_matrices
from motionrec.body.skinning import Body, Motion
from motionrec.io.horses.gltf_writer import Clip, Rig, write_gltf

_MORPH_TOLERANCE = 1e-4  # metres, RMS


def export_gltf(path: Path, model: Body, motion: Motion | None = None) -> None:
    """Without a motion, the mean shape at rest."""
    model = Body.of(model)
    betas = np.array(motion.betas if motion else [0.0], np.float32)
    vertices, joints = model.rest_vertices(betas), model.rest_joints(betas)
    faces = model.faces
    morphs = np.zeros((0, *vertices.shape))
    clip = None
    if motion:
        turns = motion.poses.reshape(len(motion.poses), -1, 3).astype(float)
        amounts = np.zeros((0, 0))
        if model.pose_dirs is not None:
            morphs, amounts = pose_morphs(model.pose_dirs, turns)
        clip = Clip(turns, motion.trans, amounts, motion.fps)
    normals = surface.normals(vertices, faces)
    normals[~normals.any(1), 2] = 1  # vertices in no face
    weights = model.weights
    write_gltf(
        path, Rig(vertices, normals, faces, weights, joints, model.parents, model.joint_names, morphs), clip
    )


def pose_morphs(
    pose_dirs: np.ndarray, turns: np.ndarray, tolerance: float = _MORPH_TOLERANCE
) -> tuple[np.ndarray, np.ndarray]:
    """The pose blend shapes that this motion uses, as a few morph targets and their weights."""
    features = (rotation_matrices(turns[:, 1:]) - np.eye(3)).reshape(len(turns), -1)
    basis, mixing = np.linalg.qr(pose_dirs.reshape(-1, features.shape[1]))
    amounts, sizes, shapes = np.linalg.svd(features @ mixing.T, full_matrices=False)
    left_out = np.sqrt(np.cumsum(sizes[::-1] ** 2)[::-1] / (len(turns) * len(pose_dirs)))
    needed = left_out > tolerance
    # Blender clips weights to 0..1, so each direction gets a target of its own.
    amounts = np.hstack([amounts[:, needed], -amounts[:, needed]]).clip(0)
    morphs = sizes[needed, None] * shapes[needed] @ basis.T
    peaks = amounts.max(0)
    morphs = (peaks[:, None] * np.vstack([morphs, -morphs])).reshape(len(peaks), len(pose_dirs), 3)
    return morphs[peaks > 0], amounts[:, peaks > 0] / peaks[peaks > 0]
