"""Which kinds of number a device computes with quickly. An emulated one is slower than float32."""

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


def has_onednn(device: torch.device | str) -> bool:
    """Whether this is an x86 processor, on which oneDNN's products beat torch's usual ones."""
    x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    usable = torch.backends.mkldnn.is_available() and bool(torch.backends.mkldnn.enabled)
    return torch.device(device).type == "cpu" and x86 and usable


def has_int8(device: torch.device | str) -> bool:
    return has_onednn(device) and os.environ.get("MOTIONREC_INT8") != "0"


def frozen_type(device: torch.device | str) -> torch.dtype:
    """What frozen networks compute in. Processors with bfloat16 are faster still with integers."""
    return torch.bfloat16 if torch.device(device).type != "cpu" and has_bf16(device) else torch.float32
