import copy

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from motionrec.training.muon import KernelMuon, each_orthogonalised, orthogonalised
from motionrec.training.schedules import fused


@given(st.integers(1, 8), st.booleans(), st.sampled_from([1e-6, 1.0, 1e3]))
def test_singular_values_come_near_to_one_and_directions_stay(side, is_tall, scale):
    torch.manual_seed(side)
    matrices = scale * (torch.randn(2, 40, side) if is_tall else torch.randn(2, side, 40))
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalised(matrices) - left @ right, 2).max() < 0.35


@given(st.lists(st.tuples(st.integers(1, 12), st.integers(1, 12)), min_size=1, max_size=6), st.booleans())
def test_grouping_and_padding_change_nothing(shapes, pad):
    torch.manual_seed(0)
    matrices = [torch.randn(shape) for shape in shapes]
    for matrix, together in zip(matrices, each_orthogonalised(matrices, pad), strict=True):
        torch.testing.assert_close(together, orthogonalised(matrix[None])[0], atol=1e-3, rtol=0)


def test_it_learns_and_goes_on_exactly_from_its_stored_state():
    torch.manual_seed(0)
    inputs = torch.randn(4, 32, 6, 6)

    def train(layer, optimizer, steps):
        for _ in range(steps):
            optimizer.zero_grad()
            (loss := (layer(inputs) - inputs - 0.2).square().mean()).backward()
            optimizer.step()
        return loss.item()

    layer = nn.Conv2d(32, 32, 1)
    optimizer = fused(KernelMuon(layer.parameters(), lr=0.01))
    assert train(layer, optimizer, 60) < 0.1
    twin = copy.deepcopy(layer)
    resumed = KernelMuon(twin.parameters())
    resumed.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    assert train(twin, resumed, 3) == train(layer, optimizer, 3)
