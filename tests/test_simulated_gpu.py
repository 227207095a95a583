"""The simulation refuses what CUDA refuses, or the tests that run on it would show nothing."""

import pytest
import torch


@pytest.mark.parametrize(
    "fault",
    [
        lambda there, here: there + here,
        lambda there, here: torch.cat([there[1:], here]),
        lambda there, here: here[there > 0],
        lambda there, here: (2 * there).numpy(),
        lambda there, here: torch.nn.Linear(3, 1)(there),
        lambda there, here: torch.nn.Linear(3, 1).cuda()(here),
        lambda there, here: torch.rand(3, device="cuda", generator=torch.Generator()),
    ],
)
def test_mixing_the_devices_is_refused(gpu, fault):
    with pytest.raises((RuntimeError, TypeError)):
        fault(torch.ones(3, device="cuda"), torch.ones(3))


def test_tensors_know_where_they_are(gpu):
    here = torch.arange(3.0)
    there = here.to("cuda")
    assert here.is_cpu and there.is_cuda and there[torch.tensor([1])].is_cuda
    assert (there * torch.tensor(2)).cpu().numpy().tolist() == [0, 2, 4]
