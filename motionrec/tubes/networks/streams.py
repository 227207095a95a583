"""The appearance and flow CNNs: backbones that run once a frame and give a map to pool from."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

import cv2
import numpy as np
import torch
from annotated_types import Len
from jaxtyping import Float, Int8, UInt8
from torch import Tensor, nn
from torch.nn import functional

from motionrec.core.errors import InputError
from motionrec.runtime.precision import has_int8
from motionrec.runtime.settings import Count, Whole
from motionrec.tubes.frames.flow import MotionImage
from motionrec.tubes.networks.backbones import Backbone, Pretrained, build_backbone, widen_stem
from motionrec.tubes.networks.folding import fold_norms
from motionrec.tubes.networks.integers import Range, ranges_after_norms, use_integers
from motionrec.tubes.networks.small_flow import conv_block

MAP_STRIDE = 8
STRIDES = (MAP_STRIDE, 16, 32)
APPEARANCE_LIMIT, FLOW_LIMIT = 2.65, 127 / 32  # the largest values in the streams' inputs

Images = UInt8[Tensor, "batch height width 3"]
Motions = Int8[Tensor, "batch half_height half_width stack*3"]
FeatureMap = Float[Tensor, "batch channels rows columns"]


@dataclass(frozen=True)
class Backbones:
    """conf/network explains each setting. A stream whose backbone is None is left out."""

    appearance: Backbone | None
    flow: Backbone | None
    context: Annotated[list[int], Len(1, 40)] = field(default_factory=lambda: [0])
    channels: Count = 64
    frozen_stride: Whole = 16

    @property
    def streams(self) -> list[str]:
        if not (self.appearance or self.flow):
            raise InputError(
                "has no stream left", place="network.backbones", remedy="Keep appearance or flow."
            )
        return [name for name in ("appearance", "flow") if getattr(self, name)]

    @property
    def stack(self) -> list[int]:
        """The steps whose motion is read. Without flow, a detector need wait for none."""
        return self.context if self.flow else [0]


def appearance_input(images: Images) -> FeatureMap:
    """ImageNet's normalisation, in channels-last memory."""
    statistics = torch.tensor([[123.7, 116.3, 103.5], [58.4, 57.1, 57.4]])
    # By whole rows, which is several times faster than three values at a time.
    mean, deviation = statistics.repeat(1, images.shape[2]).to(images.device, non_blocking=images.is_cuda)
    return images.flatten(2).float().sub_(mean).div_(deviation).view(images.shape).permute(0, 3, 1, 2)


def as_motions(stacks: Iterable[MotionImage]) -> Motions:
    """Each stack's images as the channels of one. OpenCV interleaves them several times faster than torch."""
    return torch.from_numpy(np.stack([cv2.merge(list(stack)) for stack in stacks]))


def flow_input(motions: Motions) -> FeatureMap:
    return motions.float().div_(32).permute(0, 3, 1, 2)


def halved_flow_input(motions: Motions) -> FeatureMap:
    """`flow_input` at half the size. Whole numbers are summed before they become floats, which is faster."""
    wide = motions.to(torch.promote_types(motions.dtype, torch.int16))
    rows = wide[:, ::2] + wide[:, 1::2]
    return flow_input(rows[:, :, ::2] + rows[:, :, 1::2]).div_(4)


class Stream(nn.Module):
    """A backbone whose levels are merged into one map of the finest's size."""

    def __init__(self, backbone: Any, widths: Sequence[int], channels: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.widths = widths
        self.lateral = nn.ModuleList(conv_block(width, channels, 1) for width in widths)
        self.merge = nn.ModuleList(conv_block(channels, channels) for _ in widths[1:])
        self._fixed_norms: list[nn.Module] = []
        self._frozen_copy: list[nn.Module] = []  # in a list, so that it is not stored or averaged

    def freeze(self, stride: int) -> None:
        """Hold a timm backbone up to its level of `stride`, and all its batch statistics.

        A few dozen source videos overwrite the general features that new scenes need.
        """
        if not hasattr(self.backbone, "feature_info"):  # a user's own backbone decides for itself
            return
        levels = [level for level in self.backbone.feature_info.info if level["reduction"] <= stride]
        blocks = dict(self.backbone.named_children())
        held = levels and list(blocks).index(levels[-1]["module"].replace(".", "_")) + 1
        for block in list(blocks.values())[: held or 0]:
            block.requires_grad_(False)
        # On a CPU, the gradients of depthwise weights cost more than the rest of a training step, and the
        # way back through a strided depthwise layer a sixth of it.
        layers = [layer for layer in self.backbone.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)]
        depthwise = [layer for layer in layers if getattr(layer, "groups", 1) > 1]
        strided = [layers.index(layer) for layer in depthwise if layer.stride != (1, 1)]
        for layer in depthwise + layers[: max(strided, default=0) if stride >= STRIDES[-2] else 0]:
            layer.requires_grad_(False)
        self._fixed_norms = [layer for layer in layers if isinstance(layer, nn.BatchNorm2d)]

    def hold_folded_norms(self) -> None:
        """A trained norm that has seen no batch was folded into its convolution, so it must stay as it is."""
        norms = (layer for layer in self.backbone.modules() if isinstance(layer, nn.BatchNorm2d))
        self._fixed_norms += [norm for norm in norms if norm.num_batches_tracked == 0]

    def use_frozen_copy(self) -> None:
        """Train with a faster copy of an appearance backbone, for as long as it learns nothing."""
        if not self._is_frozen():
            return
        backbone = copy.deepcopy(self.backbone).eval()
        normed = ranges_after_norms(backbone) if has_int8(next(self.parameters()).device) else {}
        fold_norms(backbone)
        if normed:
            use_integers(backbone, Range.within(APPEARANCE_LIMIT, 3), normed)
        self._frozen_copy = [backbone]

    def drop_frozen_copy(self) -> None:
        self._frozen_copy = []

    def _is_frozen(self) -> bool:
        learns = any(weight.requires_grad for weight in self.backbone.parameters())
        return bool(self._fixed_norms) and not learns and not any(norm.training for norm in self._fixed_norms)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self._fixed_norms:
            layer.eval()
        return self

    def forward(self, inputs: FeatureMap) -> tuple[FeatureMap, list[FeatureMap]]:
        """The merged map, and the backbone's own levels."""
        if self._frozen_copy and not self._is_frozen():  # a user's callback may thaw it
            self.drop_frozen_copy()
        levels = (self._frozen_copy[0] if self._frozen_copy and self.training else self.backbone)(inputs)
        merged = self.lateral[-1](levels[-1])
        for index in reversed(range(len(self.merge))):
            coarse = functional.interpolate(self.merge[index](merged), size=levels[index].shape[2:])
            merged = self.lateral[index](levels[index]) + coarse
        return merged, levels


def two_streams(backbones: Backbones, pretrained: Pretrained) -> tuple[Stream | None, Stream | None]:
    """The appearance and flow streams. Motion has half the size, so both maps have `MAP_STRIDE`."""
    appearance = flow = None
    if backbones.appearance:
        appearance = Stream(*build_backbone(backbones.appearance, STRIDES, pretrained), backbones.channels)
        if pretrained:
            appearance.freeze(backbones.frozen_stride)
    if backbones.flow:
        halved = [stride // 2 for stride in STRIDES]
        flow = Stream(*build_backbone(backbones.flow, halved, pretrained), backbones.channels)
        widen_stem(flow.backbone, len(backbones.context))
    return appearance, flow
