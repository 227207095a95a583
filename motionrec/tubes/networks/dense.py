"""The dense head: is an actor centred on this cell of the two streams' maps, in what box, doing what?"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from motionrec.tubes.networks.backbones import Pretrained
from motionrec.tubes.networks.pooling import FrameBoxes, pool_by_frame, unit_motion
from motionrec.tubes.networks.small_flow import conv_block
from motionrec.tubes.networks.streams import (
    MAP_STRIDE,
    Backbones,
    FeatureMap,
    Images,
    Motions,
    appearance_input,
    flow_input,
    halved_flow_input,
    two_streams,
)

ByClass = Float[Tensor, "batch boxes classes"]

MOTION_CELLS = 7
_MOTION_CONTEXT = 1.4
_CELLS = 5
_HIDDEN = 256
_BOX_OUTPUTS = 5  # an actor's logit and the four sides of the box, which come before the classes
_BOX_NOISE = 0.05  # of a box's sides, about what the head's own boxes are off by


@dataclass
class DenseMaps:
    """The head's logits and boxes at each cell, and the maps that a `BoxHead` pools from.

    In training, `corrections` are what the box head adds to the class logits of each true box. `levels` are
    the appearance backbone's own maps, and `flow` is the flow backbone's input at half its size.
    """

    actor: Float[Tensor, "batch rows columns"]
    classes: Float[Tensor, "batch rows columns classes"]
    boxes: Float[Tensor, "batch rows columns 4"]
    features: FeatureMap
    motion: FeatureMap | None
    corrections: ByClass | None = None
    levels: Sequence[FeatureMap] = ()
    flow: FeatureMap | None = None


def cell_centres(like: Float[Tensor, "batch rows columns"]) -> Float[Tensor, "rows columns 2"]:
    rows, columns = (torch.arange(side, device=like.device) for side in like.shape[1:])
    return (torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=-1) + 0.5) * MAP_STRIDE


def box_motion(motion: FeatureMap, boxes: FrameBoxes) -> Float[Tensor, "batch boxes features"]:
    """A `motion_map` in and around each box."""
    return pool_by_frame(motion, boxes, MOTION_CELLS, _MOTION_CONTEXT).flatten(2)


class BoxHead(nn.Module):
    """Corrects an actor's class logits from the features and raw motion in their box.

    There each limb has its place, so that a gesture's direction is learnt from few examples.
    """

    def __init__(self, channels: int, stack: int, classes: int) -> None:
        super().__init__()
        hidden = nn.Linear(3 * stack * MOTION_CELLS**2 + channels * _CELLS**2, _HIDDEN)
        self.layers = nn.Sequential(hidden, nn.ReLU(), nn.Dropout(0.2), nn.Linear(_HIDDEN, classes))

    def forward(self, maps: DenseMaps, boxes: FrameBoxes) -> ByClass:
        parts = [] if maps.motion is None else [20 * unit_motion(box_motion(maps.motion, boxes))]
        parts.append(pool_by_frame(maps.features, boxes, _CELLS).flatten(2) / 2)
        return self.layers(torch.cat(parts, dim=2))


class DenseNetwork(nn.Module):
    """All classes share the search for actors, so a rare class is localised as well as a common one."""

    def __init__(self, backbones: Backbones, classes: int, pretrained: Pretrained) -> None:
        super().__init__()
        width = backbones.channels
        joined = len(backbones.streams) * width
        self.appearance, self.flow = two_streams(backbones, pretrained)
        self.flow_takes_bytes = False
        self.drop_stream = nn.Dropout1d(0.1)
        self.fuse = nn.Sequential(
            conv_block(joined, width, 1), conv_block(width, width), conv_block(width, width, dilation=2)
        )
        self.predict = nn.Conv2d(width, _BOX_OUTPUTS + classes, 1)
        if self.appearance:
            self.scene = nn.Sequential(nn.Dropout(0.3), nn.Linear(self.appearance.widths[-1], classes))
        self.box_head = BoxHead(width, len(backbones.context) if self.flow else 0, classes)
        assert self.predict.bias is not None
        nn.init.normal_(self.predict.weight, std=0.01)
        nn.init.constant_(self.predict.bias[:1], -3.0)

    def forward(self, images: Images, motions: Motions, true_boxes: FrameBoxes | None = None) -> DenseMaps:
        streams = []
        levels = []
        motion = flow = None
        if self.appearance:
            appearance, levels = self.appearance(appearance_input(images))
            streams.append(appearance)
        if self.flow:
            inputs = motions.permute(0, 3, 1, 2) if self.flow_takes_bytes else flow_input(motions)
            streams.append(self.flow(inputs)[0])
            flow = halved_flow_input(motions)
            motion = functional.avg_pool2d(flow, 2)
        if len(streams) > 1 and self.training:
            # Now and then each stream must manage alone, or the one that fits first is the only one used.
            kept = self.drop_stream(streams[0].new_ones(len(images), 2, 1))[..., None]
            streams = [streams[0] * kept[:, :1], streams[1] * kept[:, 1:]]
        fused = self.fuse(torch.cat(streams, dim=1))
        with torch.autocast(fused.device.type, enabled=False):  # bf16 would round box sides by a pixel
            cells = self.predict(fused.float()).permute(0, 2, 3, 1)
            classes = cells[..., _BOX_OUTPUTS:]
            if self.appearance:
                classes = classes + self.scene(levels[-1].mean(dim=(2, 3)).float())[:, None, None]
            centres = cell_centres(cells[..., 0])
            reach = cells[..., 1:_BOX_OUTPUTS].clamp(max=5).exp() * 4 * MAP_STRIDE
            boxes = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], -1)
            maps = DenseMaps(cells[..., 0], classes, boxes, fused, motion, levels=levels, flow=flow)
            if true_boxes is not None:
                sides = (true_boxes[..., 2:] - true_boxes[..., :2]).repeat(1, 1, 2)
                noise = _BOX_NOISE * sides * torch.randn_like(true_boxes) if self.training else 0
                maps.corrections = self.box_head(maps, true_boxes + noise)
        return maps

    def class_layers(self) -> dict[str, int]:
        """The layers that have an output for each class, with the number of the first such output."""
        return {"predict": _BOX_OUTPUTS, "box_head.layers.3": 0} | ({"scene.1": 0} if self.appearance else {})


def peaks(
    maps: DenseMaps, count: int, min_height: float | None
) -> tuple[FrameBoxes, Float[Tensor, "batch boxes"], ByClass]:
    """Boxes, heights and classes of up to `count` peaks a frame: as many as any has above `min_height`.

    With None, there are always `count`. The cells around a peak vote on its box and class.
    """
    actor = maps.actor.sigmoid()[:, None]
    is_peak = actor == functional.max_pool2d(actor, 3, 1, 1)
    height, place = (actor * is_peak).flatten(1).topk(min(count, actor[0].numel()))
    kept = count if min_height is None else max(1, int((height > min_height).sum(1).max()))
    height = height[:, :kept]
    votes = torch.cat([maps.boxes, maps.classes.sigmoid()], dim=-1).permute(0, 3, 1, 2)
    weight = actor.square() + 1e-12
    voted = functional.avg_pool2d(votes * weight, 3, 1, 1) / functional.avg_pool2d(weight, 3, 1, 1)
    chosen = voted.flatten(2).mT.take_along_dim(place[:, :kept, None], dim=1)
    return chosen[..., :4], height, chosen[..., 4:].logit(1e-5)
