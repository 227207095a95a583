"""bfloat16 where the hardware has it; where it is emulated, it is several times slower than float32."""

import os
from typing import Literal

import torch


def has_bf16(device: torch.device | str) -> bool:
    """`device` may also be one of Lightning's accelerators, such as `auto` or `gpu`."""
    if os.environ.get("MOTIONREC_FLOAT32") == "1":
        return False
    kind = str(device).partition(":")[0]
    if kind in ("cuda", "gpu", "auto") and torch.cuda.is_available():
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if kind == "auto" and torch.backends.mps.is_available():
        return False
    if kind not in ("cpu", "auto") or not torch.cpu._is_avx512_bf16_supported():
        return False
    return torch.ops.mkldnn._is_mkldnn_bf16_supported()  # False under ONEDNN_MAX_CPU_ISA=AVX2


def autocast(device: torch.device | str) -> torch.autocast:
    native = has_bf16(device)
    return torch.autocast(torch.device(device).type if native else "cpu", torch.bfloat16, enabled=native)


def lightning_precision(accelerator: str) -> Literal["bf16-mixed", "32-true"]:
    return "bf16-mixed" if has_bf16(accelerator) else "32-true"
