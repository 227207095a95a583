"""The appearance and flow CNNs: pretrained trunks that run once a frame and give a map to pool from."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from jaxtyping import Float, Int8, UInt8
from torch import Tensor, nn
from torch.nn import functional

from motionrec.core.errors import InputError

MAP_STRIDE = 8

Images = UInt8[Tensor, "batch height width 3"]
Motions = Int8[Tensor, "batch stack half_height half_width 3"]
FeatureMap = Float[Tensor, "batch channels rows columns"]


@dataclass(frozen=True)
class Trunks:
    """conf/network explains each setting."""

    appearance: str
    flow: str
    context: Sequence[int]
    channels: int
    frozen_stride: int


Pretrained = bool | str
"""Whether to start from downloaded weights, or a folder that holds them."""


def appearance_input(images: Images) -> FeatureMap:
    """ImageNet's normalisation, in channels-last memory."""
    mean, deviation = torch.tensor([[123.7, 116.3, 103.5], [58.4, 57.1, 57.4]], device=images.device)
    return ((images - mean) / deviation).permute(0, 3, 1, 2)


def flow_input(motions: Motions) -> FeatureMap:
    return (motions.permute(0, 2, 3, 1, 4).flatten(3) / 32).permute(0, 3, 1, 2)


def conv_block(inputs: int, outputs: int, kernel: int = 3, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(
        inputs, outputs, kernel, padding=dilation * (kernel // 2), dilation=dilation, bias=False
    )
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


@contextmanager
def loading_trunk(name: str, file: str) -> Iterator[None]:
    """Turns a failure to get pretrained weights into advice."""
    try:
        yield
    except Exception as error:  # each hub client raises its own kinds
        remedy = (
            f"Check the name, and connect to the internet once. Or save its weights as DIR/{file} and set "
            "network.pretrained=DIR, or train from scratch with network.pretrained=false."
        )
        reason = str(error).partition("\n")[0]
        raise InputError(f"cannot load the trunk {name} ({reason})", remedy=remedy) from None


def _timm_trunk(name: str, inputs: int, pretrained: Pretrained) -> Any:
    import timm

    # timm warns of the classifier weights that a feature trunk leaves unused.
    logging.getLogger("timm").setLevel(logging.ERROR)
    file = f"{name}.safetensors"
    with loading_trunk(name, file):
        if ":" in name:  # a stored run must not send us to a hub or another folder
            raise ValueError("give a plain timm name, without a source")
        source = {"file": str(Path(pretrained, file).expanduser())} if isinstance(pretrained, str) else None
        return timm.create_model(
            name, bool(pretrained), pretrained_cfg_overlay=source, features_only=True, in_chans=inputs
        )


class Stream(nn.Module):
    """A timm trunk whose levels from `finest` stride down are merged into one map at that stride."""

    def __init__(self, trunk: Any, finest: int, channels: int) -> None:
        super().__init__()
        self.trunk = trunk
        widths = [
            level["num_chs"] for level in trunk.feature_info.get_dicts() if level["reduction"] >= finest
        ]
        self.lateral = nn.ModuleList(conv_block(width, channels, 1) for width in widths)
        self.merge = nn.ModuleList(conv_block(channels, channels) for _ in widths[1:])
        self.scene_channels = widths[-1]
        self._fixed_norms: list[nn.Module] = []

    def freeze(self, stride: int) -> None:
        """Hold the trunk up to its level of `stride`, and all its batch statistics.

        A few dozen source videos overwrite the general features that new scenes need.
        """
        held = tuple(
            f"{level['module']}."
            for level in self.trunk.feature_info.get_dicts()
            if level["reduction"] <= stride
        )
        inside = False
        for name, layer in reversed(list(self.trunk.named_modules())):
            inside = inside or f"{name}.".startswith(held)
            # On a CPU, the gradient of depthwise weights costs more than the rest of a training step.
            if inside or getattr(layer, "groups", 1) > 1:
                for parameter in layer.parameters(recurse=False):
                    parameter.requires_grad_(False)
        self._fixed_norms = [layer for layer in self.trunk.modules() if isinstance(layer, nn.BatchNorm2d)]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self._fixed_norms:
            layer.eval()
        return self

    def forward(self, inputs: FeatureMap) -> tuple[FeatureMap, Float[Tensor, "batch scene"]]:
        """The merged map, and the mean of the deepest level, which describes the whole scene."""
        levels = self.trunk(inputs)[-len(self.lateral) :]
        merged = self.lateral[-1](levels[-1])
        for index in reversed(range(len(self.merge))):
            coarse = functional.interpolate(self.merge[index](merged), size=levels[index].shape[2:])
            merged = self.lateral[index](levels[index]) + coarse
        return merged, levels[-1].mean(dim=(2, 3))


def two_streams(trunks: Trunks, pretrained: Pretrained) -> tuple[Stream, Stream]:
    """The appearance and flow streams. Motion has half the size, so both maps have `MAP_STRIDE`."""
    appearance = Stream(_timm_trunk(trunks.appearance, 3, pretrained), MAP_STRIDE, trunks.channels)
    if pretrained:
        appearance.freeze(trunks.frozen_stride)
    flow_trunk = _timm_trunk(trunks.flow, 3 * len(trunks.context), pretrained)
    return appearance, Stream(flow_trunk, MAP_STRIDE // 2, trunks.channels)
