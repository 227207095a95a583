import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from motionrec.runtime.precision import has_int8
from motionrec.tubes.networks.detector import DenseDetector, Pruning
from motionrec.tubes.networks.folding import fold_norms
from motionrec.tubes.networks.integers import Range, ranges_after_norms, use_integers
from motionrec.tubes.networks.small_flow import conv_block
from motionrec.tubes.networks.streams import Backbones

pytestmark = pytest.mark.skipif(not has_int8("cpu"), reason="this processor has no int8 path")


@torch.no_grad()
def settled(network, run, batches=1000):
    """With the statistics of one batch, as if they were those of many."""
    norms = [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1
        norm.bias.normal_(std=0.5)
    network.train()
    run()
    for norm in norms:
        norm.num_batches_tracked.fill_(batches)
    return network.eval()


def error(values, expected):
    return (values - expected).norm() / expected.norm()


class Residual(nn.Module):
    def __init__(self, inputs, kernel, activation):
        super().__init__()
        self.stem = conv_block(inputs, 8, stride=2)
        self.branch = nn.Sequential(
            *(nn.Conv2d(8, 8, 1), nn.BatchNorm2d(8)),
            *(nn.Conv2d(8, 8, kernel, padding=kernel // 2, groups=8), nn.BatchNorm2d(8), activation),
            *(nn.Conv2d(8, 8, 1), nn.BatchNorm2d(8)),
        )
        self.last = conv_block(8, 6, dilation=2)

    def forward(self, pictures):
        shortcut = self.stem(pictures)
        return self.last(shortcut + self.branch(shortcut)), shortcut


def converted(network, pictures):
    fast = copy.deepcopy(settled(network, lambda: network(pictures)))
    normed = ranges_after_norms(fast)
    fold_norms(fast)
    return fast, use_integers(fast, Range.within(2, pictures.shape[1]), normed)


@settings(max_examples=8)
@given(st.sampled_from([3, 4]), st.sampled_from([1, 3, 5]), st.booleans(), st.integers(0, 99))
def test_integers_follow_floats_whatever_else_is_in_the_batch(inputs, kernel, in_place, seed):
    torch.manual_seed(seed)
    network, pictures = Residual(inputs, kernel, nn.ReLU(in_place)), 4 * torch.rand(4, inputs, 24, 32) - 2
    fast, output = converted(network, pictures)
    assert output and not any(isinstance(layer, nn.Conv2d) for layer in fast.modules())
    for values, expected in zip(fast(pictures), network(pictures), strict=True):
        assert error(values, expected) < 0.08
    assert torch.equal(copy.deepcopy(fast)(pictures[2:3])[0], fast(pictures)[0][2:3])


def test_a_network_with_another_activation_stays_in_floats():
    network, pictures = Residual(3, 3, nn.SiLU(inplace=True)), torch.rand(2, 3, 16, 16)
    fast, output = converted(network, pictures)
    assert output is None and error(fast(pictures)[0], network(pictures)[0]) < 1e-4


@pytest.mark.parametrize(("batches", "floats_left"), [(1000, 1), (3, 22)])
def test_a_detector_uses_integers_once_its_norms_have_settled(monkeypatch, batches, floats_left):
    monkeypatch.setenv("MOTIONREC_FLOAT32", "1")
    torch.manual_seed(0)
    detector = DenseDetector(
        Backbones("small_flow", "small_flow", [0, 1], 16), Pruning(0, 0.5, 1), 2, False, False
    )
    inputs = torch.randint(256, (4, 64, 96, 3)).byte(), torch.randint(-70, 70, (4, 32, 48, 6)).char()
    fast = settled(detector, lambda: detector.network(*inputs), batches).prepared_copy()
    assert sum(isinstance(layer, nn.Conv2d) for layer in fast.modules()) == floats_left
    assert error(fast.network(*inputs).features, detector.network(*inputs).features) < 0.15
