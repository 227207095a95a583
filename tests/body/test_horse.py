import numpy as np
import pytest
import torch
import trimesh

from motionrec.body.horse.build import build_horse
from motionrec.body.horse.postures import POSTURES, posture
from motionrec.body.joints import JOINT, JOINT_NAMES, LIMB_JOINTS, PARENTS, mirror_order, mirror_poses
from motionrec.body.model import Motion
from motionrec.body.names import mirror_name
from motionrec.body.priors import learn_prior
from motionrec.body.surface import twins

FLIP = np.array([1, -1, 1])


def test_the_shipped_file_is_what_the_code_builds(horse):
    built, shipped = build_horse(), horse.source
    assert np.array_equal(built.faces, shipped.faces)
    for name in ("template", "weights", "regressor", "shape_dirs"):
        assert np.allclose(getattr(built, name), getattr(shipped, name), atol=1e-5), name
    assert np.allclose(built.prior.whiten, shipped.prior.whiten, atol=0.02)


def test_it_is_one_closed_surface_as_heavy_as_a_horse(horse):
    mesh = trimesh.Trimesh(horse.source.template, horse.source.faces, process=False)
    assert mesh.is_watertight and mesh.is_winding_consistent and mesh.euler_number == 2
    assert 0.45 < mesh.volume < 0.6
    assert 1400 < len(mesh.vertices) < 1600


def test_it_is_exactly_symmetric(horse):
    source, twin = horse.source, twins(horse.source.template)
    assert np.array_equal(source.template[twin] * FLIP, source.template)
    assert np.array_equal(source.shape_dirs[twin] * FLIP[:, None], source.shape_dirs)
    assert np.array_equal(source.weights[twin][:, mirror_order()], source.weights)
    assert {frozenset(face) for face in twin[source.faces]} == {frozenset(face) for face in source.faces}
    places = [
        horse.landmarks(names).of(horse.template).numpy()
        for names in (horse.landmark_names, [*map(mirror_name, horse.landmark_names)])
    ]
    assert np.allclose(places[0] * FLIP, places[1], atol=1e-6)


def test_the_skeleton_is_hsmals(real_data):
    rows = [line.split(",") for line in (real_data / "hsmal/hsmal_joints.csv").read_text().split()[1:]]
    assert [(name, int(parent)) for _, name, parent in rows] == list(zip(JOINT_NAMES, PARENTS, strict=True))


def test_joints_lie_inside_the_skin(horse):
    a, b, c = horse.source.template[horse.source.faces.T][:, None] - horse.joint_template.numpy()[:, None]
    a, b, c = (ray / np.linalg.norm(ray, axis=-1, keepdims=True) for ray in (a, b, c))
    solid_angles = 2 * np.arctan2((a * np.cross(b, c)).sum(-1), 1 + (a * b + b * c + c * a).sum(-1))
    assert np.allclose(solid_angles.sum(1), 4 * np.pi, atol=0.01)


def test_shapes_run_from_pony_to_draught_horse_and_stand_on_the_floor(horse):
    assert horse.withers_height(torch.tensor([-2.5])) < 1.2
    assert horse.withers_height(torch.tensor([2.0])) > 1.85
    bodies = horse.rest_vertices(2 * torch.eye(horse.num_betas))
    assert bodies[..., 2].amin(1).abs().max() < 0.002


@pytest.mark.parametrize("name", POSTURES)
def test_postures_are_within_the_limits_and_likely(horse, name):
    pose = torch.tensor(posture(name)).float()
    assert not horse.prior.excess(pose).any()
    assert horse.prior(pose).square().sum() < 105


def test_the_muzzle_reaches_the_grass(horse):
    grazing = Motion(np.zeros(1), posture("graze")[None], np.zeros((1, 3)), 1)
    lip, toe = horse.animate(grazing, horse.landmarks(["upper_lip", "left_fore_toe"]))[0]
    assert lip[2] - toe[2] < 0.1


def test_no_knee_or_hock_bends_backwards(horse):
    pose = torch.zeros(36, 3)
    pose[LIMB_JOINTS[:, 2], 1] = torch.tensor([-0.3, -0.3, 0.7, 0.7])
    assert horse.prior.excess(pose.flatten()).count_nonzero() == 4


def test_a_learned_prior_is_symmetric_and_favours_what_it_saw():
    poses = np.zeros((200, 108))
    poses[:, 3 * JOINT["LFLeg3"] + 1] = np.random.default_rng(0).uniform(0, 2, 200)
    prior = learn_prior(poses, JOINT_NAMES)
    seen, twisted = poses[0], np.roll(poses[0], 1)
    costs = [
        np.square((pose[3:] - prior.mean) @ prior.whiten).sum()
        for pose in (seen, mirror_poses(seen), twisted)
    ]
    assert costs[0] == pytest.approx(costs[1])
    assert costs[2] > 50 * costs[0]
