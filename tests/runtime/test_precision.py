import torch

from motionrec.runtime.precision import autocast, lightning_precision


def test_bfloat16_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("MOTIONREC_FLOAT32", "1")
    with autocast("cpu"):
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == torch.float32
    assert lightning_precision("cpu") == "32-true"
