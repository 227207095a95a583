from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from motionrec.body.jacobian import linearise
from motionrec.body.joints import mirror_poses
from motionrec.body.model import SurfacePoints
from motionrec.body.skinning import Body
from motionrec.body.surface import twins
from motionrec.core.errors import InputError

NAMES = ["poll", "left_elbow", "right_hind_hoof", "tail_tip"]


def parameters(seed, frames=2, spread=0.4, dtype=torch.float32):
    random = np.random.default_rng(seed)
    drawn = (
        random.normal(size=10),
        spread * random.normal(size=(frames, 108)),
        random.normal(size=(frames, 3)),
    )
    return tuple(torch.tensor(array, dtype=dtype) for array in drawn)


@given(seed=st.integers(0, 2**32), spread=st.sampled_from([0, 1e-4, 0.4, 2]))
def test_agrees_with_smplx(corrected, seed, spread):
    lbs = pytest.importorskip("smplx.lbs").lbs
    betas, poses, trans = parameters(seed, spread=spread)
    model, regressor = corrected, torch.tensor(corrected.source.regressor)
    arrays = model.template, model.shape_dirs, model.pose_dirs.flatten(0, 1).T, regressor
    vertices, joints = lbs(betas.expand(2, -1), poses, *arrays, torch.tensor(model.parents), model.weights)
    assert (model(betas, poses, trans) - vertices - trans[:, None]).abs().max() < 1e-5
    assert (model.skeleton(betas, poses, trans).joints - joints - trans[:, None]).abs().max() < 1e-5


@given(seed=st.integers(0, 2**32), spread=st.sampled_from([0, 0.4, 2]))
def test_numpy_poses_the_model_as_torch_does(corrected, seed, spread):
    inputs, body = parameters(seed, spread=spread), Body.of(corrected)
    for ours, theirs in ((None, None), (body.landmarks(NAMES), corrected.landmarks(NAMES))):
        found = body.forward(*(tensor.numpy() for tensor in inputs), ours)
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, corrected(*inputs, theirs), atol=1e-5)


def test_points_lie_on_the_posed_mesh(corrected):
    inputs, points = parameters(0), corrected.landmarks(NAMES)
    mesh = corrected(*inputs)
    assert torch.allclose(
        corrected(*inputs, points), torch.stack([points.of(frame) for frame in mesh]), atol=1e-5
    )
    picks = torch.tensor([[3, 900], [70, 1200]])
    assert torch.allclose(
        corrected(*inputs, SurfacePoints.at_vertices(picks)), mesh[[[0], [1]], picks], atol=1e-5
    )


def test_a_mirrored_pose_gives_the_mirrored_mesh(horse):
    betas, poses, trans = parameters(1)
    flip = torch.tensor([1, -1, 1])
    mirrored = horse(betas, torch.tensor(mirror_poses(poses.numpy())), trans * flip)
    assert torch.allclose(
        mirrored[:, twins(horse.source.template)] * flip, horse(betas, poses, trans), atol=1e-5
    )


@pytest.mark.parametrize("spread", [0, 0.5])
def test_gradients_match_finite_differences(corrected, spread):
    model = deepcopy(corrected).double()
    inputs = [tensor.requires_grad_() for tensor in parameters(2, 1, spread, torch.float64)]
    assert torch.autograd.gradcheck(lambda *given: model(*given, model.landmarks(NAMES)), inputs, eps=1e-5)


@pytest.mark.parametrize("spread", [0, 0.01, 0.6])
@pytest.mark.parametrize("each_frame", [False, True])
def test_the_jacobian_matches_autograd(corrected, spread, each_frame):
    model = deepcopy(corrected).double()
    betas, poses, trans = parameters(3, 2, spread, torch.float64)
    named, random = model.landmarks(NAMES), torch.Generator().manual_seed(0)
    corners = torch.stack([named.vertices, named.vertices.flip(0)]) if each_frame else named.vertices
    offsets = 0.02 * torch.randn(4, 3, generator=random).double()
    directions = torch.randn(2, 4, 2, 3, generator=random).double()

    def points(offsets):
        return SurfacePoints(corners, named.weights.expand(corners.shape), offsets)

    def residuals(betas, poses, offsets):
        return (directions @ model(betas, poses, trans, points(offsets))[..., None])[..., 0]

    by_shape, by_pose, by_offset = torch.autograd.functional.jacobian(residuals, (betas, poses, offsets))
    found = linearise(model, model.skeleton(betas, poses, trans), points(offsets), directions, shape=True)
    assert torch.allclose(found.points, model(betas, poses, trans, points(offsets)), atol=1e-6)
    assert torch.allclose(found.pose, by_pose.sum(3), atol=1e-6)
    assert torch.allclose(found.shape, by_shape, atol=1e-6)
    assert torch.allclose(found.offset, by_offset.sum(3), atol=1e-6)


def test_normals_point_outwards(horse):
    top, side = horse.landmarks(["croup", "left_barrel"]).of(horse.normals)
    assert top[2] > 0.9 and side[1] > 0.9


def test_an_unknown_landmark_is_named(horse):
    with pytest.raises(InputError, match="'wing'"):
        horse.landmarks(["poll", "wing"])


@pytest.mark.usefixtures("gpu")
def test_cuda_gives_the_same(corrected):
    results = []
    for model in (corrected, deepcopy(corrected).cuda()):
        skeleton = model.skeleton(*(tensor.to(model.template) for tensor in parameters(4)))
        found = linearise(model, skeleton, model.landmarks(NAMES), shape=True)
        results.append([model.skin(skeleton).cpu(), found.pose.cpu(), found.shape.cpu()])
    assert all(torch.allclose(a, b, atol=1e-4) for a, b in zip(*results, strict=True))
