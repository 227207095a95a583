from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import LinearSVC
from torchvision.ops import box_iou, generalized_box_iou

from motionrec import InputError
from motionrec.core.boxes import pairwise_iou
from motionrec.tubes.networks.box_offsets import jittered, moved, offsets_between
from motionrec.tubes.networks.dense import DenseMaps, DenseNetwork, cell_centres, peaks
from motionrec.tubes.networks.folding import fold_norms
from motionrec.tubes.networks.losses import DenseLoss, DenseTargets, box_overlaps
from motionrec.tubes.networks.pooling import as_regions, pool, pool_by_frame
from motionrec.tubes.networks.regions import CropNetwork, PooledNetwork
from motionrec.tubes.networks.streams import Backbones, two_streams
from motionrec.tubes.networks.svm import Svm, train_svm

BACKBONES = Backbones("mobilenetv3_large_100", "resnet18", [0, 1], 16, 16)


def inputs(stack):
    torch.manual_seed(0)
    return torch.randint(255, (2, 64, 96, 3), dtype=torch.uint8), torch.randint(
        -50, 50, (2, 32, 48, 3 * stack), dtype=torch.int8
    )


@given(st.integers(0, 2**32 - 1))
def test_offsets_lead_from_a_box_to_its_target(seed):
    target = np.array([[30.0, 20, 80, 120]])
    boxes = jittered(target, 5, np.random.default_rng(seed))
    assert moved(boxes, offsets_between(boxes, target)) == pytest.approx(target.repeat(5, axis=0), abs=1e-3)


def test_the_gradient_of_many_regions_does_not_depend_on_the_order_of_threads(request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    network = PooledNetwork(BACKBONES, pretrained=False)
    boxes = jittered(np.array([[10.0, 10, 60, 50]]), 600, np.random.default_rng(0))
    frames = network.encode(*inputs(2))
    loss = network.features(frames, as_regions([boxes, boxes[:1]])).sum()
    first, *others = (torch.autograd.grad(loss, frames.scene, retain_graph=True)[0] for _ in range(6))
    assert all(torch.equal(first, other) for other in others)


def test_mining_reaches_the_svm_of_all_negatives():
    rng = np.random.default_rng(0)
    positive = np.arange(20000) < 300
    features = (rng.normal(size=(20000, 16)) + positive[:, None]) * 5
    weights, bias = train_svm(features, positive, ~positive, Svm(1e-3, 10, 2, 0.75, 0.3, 10, 0, 0, False, 0))
    whole = LinearSVC(C=1e-3, loss="hinge", class_weight={True: 2}, intercept_scaling=10, max_iter=10**5).fit(
        features, positive
    )
    assert features @ weights + bias == pytest.approx(whole.decision_function(features), abs=0.15)


def test_maps_that_minimise_the_dense_loss_decode_to_the_true_boxes():
    boxes, labels = (
        torch.tensor([[[10.0, 10, 42, 58], [60, 4, 90, 40], [0, 0, 1, 1]]]),
        torch.tensor([[[1.0, 0], [1, 1], [0, 0]]]),
    )
    cells = torch.zeros(1, 8, 12, 7, requires_grad=True)
    optimizer = torch.optim.Adam([cells], 0.2)
    for _ in range(150):
        centres = cell_centres(cells[..., 0])
        own = torch.cat([centres - 10, centres + 10], -1) + 3 * cells[..., 1:5]
        maps = DenseMaps(cells[..., 0], cells[..., 5:], own, None, None)
        optimizer.zero_grad()
        sum(DenseLoss()(maps, DenseTargets(boxes, labels)).values()).backward()
        optimizer.step()
    found, _, classes = (part[0].detach().numpy() for part in peaks(maps, 9, 0.5))
    order = found[:, 0].argsort()
    assert pairwise_iou(found[order], boxes[0, :2].numpy()).diagonal().min() > 0.9
    assert np.array_equal(classes[order] > 0, labels[0, :2] > 0)


@given(st.integers(0, 999))
def test_overlaps_are_torchvisions(seed):
    corners = 100 * torch.rand(6, 2, 2, generator=torch.Generator().manual_seed(seed))
    boxes = corners.sort(dim=1).values.flatten(1)
    expected = (box_iou(boxes, boxes), generalized_box_iou(boxes, boxes))
    torch.testing.assert_close(box_overlaps(boxes[:, None], boxes), expected, atol=1e-3, rtol=0)


def test_a_frozen_backbone_trains_as_a_folded_copy_until_it_is_thawed():
    stream = two_streams(Backbones("mobilenetv3_small_050", None, channels=8), False)[0]
    stream.freeze(32)
    pictures = torch.randn(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    expected, stored = stream.train()(pictures)[1], set(stream.state_dict())
    stream.use_frozen_copy()
    calls = []
    stream.backbone.register_forward_hook(lambda *_: calls.append(1))
    torch.testing.assert_close(stream(pictures)[1], expected, atol=1e-4, rtol=1e-3)
    assert not calls and set(stream.state_dict()) == stored
    stream.requires_grad_()(pictures)[0].sum().backward()
    assert next(stream.backbone.parameters()).grad is not None


def test_both_ways_of_pooling_agree_inside_the_picture():
    values = torch.rand(2, 3, 8, 12, generator=torch.Generator().manual_seed(0))
    boxes = np.array(
        [[[20.0, 10, 50, 50], [60, 20, 80, 40]], [[10, 10, 80, 50], [30, 30, 35, 45]]], np.float32
    )
    places = pool_by_frame(values, torch.from_numpy(boxes), 5)
    torch.testing.assert_close(places.flatten(0, 1), pool(values, as_regions(boxes), 5))


def test_folding_leaves_the_outputs_as_they_were():
    network = DenseNetwork(BACKBONES, 3, pretrained=False)
    network(*inputs(2))
    before = network.eval()(*inputs(2))
    fold_norms(network)
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in network.modules())
    torch.testing.assert_close(vars(network(*inputs(2))), vars(before), atol=1e-4, rtol=1e-4)


def test_freezing_holds_the_early_layers_and_all_statistics():
    stream, _ = two_streams(BACKBONES, pretrained=False)
    stream.freeze(16)
    trained = {
        name.split(".")[0] for name, value in stream.backbone.named_parameters() if value.requires_grad
    }
    assert trained == {"blocks_5", "blocks_6"}
    assert not stream.train().backbone.bn1.training


def test_missing_weights_come_with_the_way_to_supply_them(tmp_path):
    with pytest.raises(InputError, match=r"DIR/mobilenetv3_large_100\.safetensors.*network\.pretrained=DIR"):
        two_streams(BACKBONES, str(tmp_path))


def test_the_papers_networks_give_8192_features_of_norm_20():
    network = CropNetwork(Backbones("alexnet", "alexnet"), pretrained=False).eval()
    features = network.features(
        network.encode(*inputs(1)), torch.tensor([[0.0, 5, 5, 50, 60], [1, 0, 0, 96, 64]])
    )
    assert features.shape == (2, 8192)
    assert features.norm(dim=1).tolist() == pytest.approx([20, 20], abs=1e-3)
