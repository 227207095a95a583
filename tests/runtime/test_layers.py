import os
import subprocess
import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from motionrec.runtime import layers
from motionrec.runtime.layers import Convolution, Linear


def random(seed, *shapes):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(shape, generator=generator) for shape in shapes]


def assert_near(found, expected, int8):
    assert (found - expected).abs().max() <= (0.04 if int8 else 1e-5) * max(1, expected.abs().max())


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.integers(1, 70), st.integers(1, 40), st.booleans())
def test_a_linear_layer_equals_torchs_whatever_else_is_in_the_batch(seed, inputs, outputs, int8):
    weight, bias, values = random(seed, (outputs, inputs), (outputs,), (2, 5, inputs))
    values[1] *= 1000
    values[0, 0] = 0
    layer = Linear(weight, bias, int8=int8)
    assert_near(layer(values)[0], F.linear(values[0], weight, bias), int8)
    assert_near(layer(values)[0], layer(values[0]), False)


@pytest.mark.parametrize("way", ["int8", "onednn", "plain"])
@pytest.mark.parametrize(("inputs", "groups", "stride"), [(3, 1, 2), (16, 1, 1), (16, 4, 2), (16, 16, 1)])
def test_a_convolution_equals_torchs_at_any_size(way, inputs, groups, stride, monkeypatch):
    if way == "plain":
        monkeypatch.setattr(layers, "has_onednn", lambda device: False)
    weight, bias = random(0, (16, inputs // groups, 3, 3), (16,))
    layer = Convolution(weight, bias, "cpu", way == "int8", stride, 1, groups, "relu")
    for pictures in random(1, (2, inputs, 9, 12), (2, inputs, 30, 5)):
        pictures[1] *= 1000
        expected = F.conv2d(pictures, weight, bias, stride, 1, groups=groups).relu()
        assert_near(layer(pictures)[0], expected[0], way == "int8")


def test_the_largest_sums_do_not_overflow():
    values = torch.ones(20, 64)
    values[:, 0] = 0
    weight = torch.ones(32, 64) * torch.tensor([1, -1]).repeat(16)[:, None]
    expected = values @ weight.T
    assert_near(Linear(weight, int8=True)(values), expected, True)
    convolution = Convolution(weight[..., None, None], torch.zeros(32), int8=True)
    assert_near(convolution(values.T[None, :, None])[0, :, 0].T, expected, True)


def test_nor_do_they_with_only_avx2():
    code = f"import runpy; runpy.run_path({__file__!r})['test_the_largest_sums_do_not_overflow']()"
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}, check=True)
