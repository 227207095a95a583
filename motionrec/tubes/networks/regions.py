"""The appearance and flow CNNs as describers of regions (section 3.3 of the paper)."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from motionrec.core.arrays import take
from motionrec.tubes.networks.backbones import (
    Backbone,
    Pretrained,
    build_backbone,
    getting_weights,
    widen_stem,
)
from motionrec.tubes.networks.pooling import Regions, motion_map, pool, unit_motion
from motionrec.tubes.networks.streams import (
    STRIDES,
    Backbones,
    FeatureMap,
    Images,
    Motions,
    appearance_input,
    flow_input,
    two_streams,
)

Features = Float[Tensor, "regions features"]

FEATURE_NORM = 20.0  # R-CNN's scale, which the paper's SVM settings presume
_CELLS = 5
_POOLED_WIDTH = 256
_CROP_SIDE = 227
_CROP_BATCH = 128


@dataclass
class Encoded:
    """What is computed once a frame: the person prior's logit, and each stream's map to cut regions from."""

    person: Float[Tensor, "batch rows columns"]
    maps: dict[str, FeatureMap]
    scene: Float[Tensor, "batch scene"] | None = None
    motion: FeatureMap | None = None


class RegionNetwork(nn.Module):
    """Streams that each describe a region in `widths` features, and give `fused_width` together.

    The person prior stands in for the shape prior of the paper's motion segmentation. With `detach_person`,
    it learns from the first stream's map without changing that stream.
    """

    widths: dict[str, int]
    fused_width: int
    person: nn.Module
    detach_person = False

    def encode(self, images: Images, motions: Motions) -> Encoded:
        raise NotImplementedError

    def describe(self, frames: Encoded, regions: Regions) -> dict[str, Features]:
        raise NotImplementedError

    def features(self, frames: Encoded, regions: Regions) -> Features:
        """The streams' features and any pooled motion, each of unit length, joined and scaled."""
        unit = [functional.normalize(part.float()) for part in self.describe(frames, regions).values()]
        if frames.motion is not None:
            unit.append(unit_motion(pool(frames.motion, regions, _CELLS).flatten(1)))
        return torch.cat(unit, dim=1) * (FEATURE_NORM / len(unit) ** 0.5)

    def class_layers(self) -> dict[str, int]:
        return {}

    def person_prior(self, values: FeatureMap) -> Float[Tensor, "batch rows columns"]:
        return self.person(values.detach() if self.detach_person else values)[:, 0].float()


class PooledNetwork(RegionNetwork):
    """Each backbone runs once a frame, and regions are pooled from its map."""

    def __init__(self, backbones: Backbones, pretrained: Pretrained) -> None:
        super().__init__()
        width = _POOLED_WIDTH
        self.widths = dict.fromkeys(backbones.streams, width)
        self.fused_width = sum(self.widths.values())
        if backbones.flow:
            self.motion = nn.Linear(3 * len(backbones.context) * _CELLS**2, width, bias=False)
            self.fused_width += self.motion.in_features
        self.appearance, self.flow = two_streams(backbones, pretrained)
        self.person = nn.Sequential(
            nn.Conv2d(backbones.channels, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, 1, 1)
        )
        if self.appearance:
            self.scene = nn.Sequential(nn.Dropout(0.3), nn.Linear(self.appearance.widths[-1], width))
        self.fc6 = nn.ModuleList(nn.Linear(backbones.channels * _CELLS**2, width) for _ in self.widths)
        self.fc7 = nn.ModuleList(
            nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.ReLU()) for _ in self.widths
        )

    def encode(self, images: Images, motions: Motions) -> Encoded:
        maps = {}
        scene = motion = None
        if self.appearance:
            maps["appearance"], levels = self.appearance(appearance_input(images))
            scene = self.scene(levels[-1].mean(dim=(2, 3)))
        if self.flow:
            flow = flow_input(motions)
            maps["flow"] = self.flow(flow)[0]
            motion = motion_map(flow).contiguous()
        person = self.person_prior(next(iter(maps.values())))
        return Encoded(
            person, {name: values.float().contiguous() for name, values in maps.items()}, scene, motion
        )

    def describe(self, frames: Encoded, regions: Regions) -> dict[str, Features]:
        hidden = {
            name: fc6(pool(values, regions, _CELLS).flatten(1))
            for fc6, (name, values) in zip(self.fc6, frames.maps.items(), strict=True)
        }
        if frames.scene is not None:
            hidden["appearance"] = hidden["appearance"] + take(frames.scene, regions[:, 0].long())
        if frames.motion is not None:
            hidden["flow"] = hidden["flow"] + self.motion(pool(frames.motion, regions, _CELLS).flatten(1))
        return {name: fc7(values) for fc7, (name, values) in zip(self.fc7, hidden.items(), strict=True)}


class CropStream(nn.Module):
    """AlexNet up to fc7, or another backbone with its last map averaged."""

    def __init__(self, backbone: Backbone, pretrained: Pretrained) -> None:
        super().__init__()
        self._is_alexnet = backbone == "alexnet"
        self.backbone: Any
        if not self._is_alexnet:
            self.backbone, self.widths = build_backbone(backbone, STRIDES, pretrained)
            return
        from torchvision.models import alexnet

        with getting_weights("alexnet", "alexnet.pth"):
            self.backbone = alexnet(weights="DEFAULT" if pretrained is True else None)
            if isinstance(pretrained, str):
                self.backbone.load_state_dict(torch.load(Path(pretrained, "alexnet.pth"), weights_only=True))
        del self.backbone.classifier[-1]
        self.widths = [256, 4096]

    def first_map(self, pictures: FeatureMap) -> FeatureMap:
        return self.backbone.features[:-1](pictures) if self._is_alexnet else self.backbone(pictures)[0]

    def forward(self, pictures: FeatureMap, regions: Regions, stride: int) -> Features:
        outputs = (
            self.backbone(pool(pictures, some, _CROP_SIDE, stride)) for some in regions.split(_CROP_BATCH)
        )
        return torch.cat([output if self._is_alexnet else output[-1].mean((2, 3)) for output in outputs])


class CropNetwork(RegionNetwork):
    """The paper's networks: every region is warped to 227 pixels and goes through each CNN."""

    def __init__(self, backbones: Backbones, pretrained: Pretrained) -> None:
        super().__init__()
        self.widths = {}
        for name in backbones.streams:
            self.add_module(name, CropStream(getattr(backbones, name), pretrained))
            self.widths[name] = getattr(self, name).widths[-1]
        if len(backbones.stack) > 1:
            widen_stem(self.get_submodule("flow"), len(backbones.stack))
        self.fused_width = sum(self.widths.values())
        self.person = nn.Conv2d(getattr(self, backbones.streams[0]).widths[0], 1, 3, padding=1)

    def encode(self, images: Images, motions: Motions) -> Encoded:
        inputs = {"appearance": appearance_input(images), "flow": flow_input(motions)}
        first = next(iter(self.widths))
        person = self.person_prior(getattr(self, first).first_map(inputs[first]))
        return Encoded(person, {name: inputs[name].contiguous() for name in self.widths})

    def describe(self, frames: Encoded, regions: Regions) -> dict[str, Features]:
        strides = {"appearance": 1, "flow": 2}
        return {
            name: getattr(self, name)(values, regions, strides[name]) for name, values in frames.maps.items()
        }
