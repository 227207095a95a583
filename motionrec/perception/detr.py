"""DETR (Carion et al. 2020; Apache 2.0), which finds people, animals and things in a picture.

The forward pass is written out, with the batch norms folded into the convolutions, because importing
transformers would add seconds to every command. A test holds it equal to transformers'.
"""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor
from torch.nn import functional as F

from motionrec.core import boxes as box_maths
from motionrec.perception.hub import Layers, normalised, pretrained_weights
from motionrec.runtime.layers import Activation, Convolution, attention

REPOSITORY = "facebook/detr-resnet-50"
_NAMES = (
    ",person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,,stop sign,"
    "parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,,backpack,umbrella,,,"
    "handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,baseball bat,baseball glove,skateboard,"
    "surfboard,tennis racket,bottle,,wine glass,cup,fork,knife,spoon,bowl,banana,apple,sandwich,orange,"
    "broccoli,carrot,hot dog,pizza,donut,cake,chair,couch,potted plant,bed,,dining table,,,toilet,,tv,laptop,"
    "mouse,remote,keyboard,cell phone,microwave,oven,toaster,sink,refrigerator,,book,clock,vase,scissors,"
    "teddy bear,hair drier,toothbrush"
)
CLASSES = {name: number for number, name in enumerate(_NAMES.split(",")) if name}
"""COCO's numbers for what it can find."""
PIXELS = 512 * 288
_RESNET = "model.backbone.conv_encoder.model"
_RESNET_BLOCKS = (3, 4, 6, 3)
_LAYERS = 6
_HEADS = 8
_WIDTH = 256
_SAME_OBJECT = 0.7
_INT8 = r"\.fc\d|projection"


class Detections(NamedTuple):
    """The likeliest first."""

    boxes: Float[np.ndarray, "objects 4"]  # x1 y1 x2 y2, in the picture's pixels
    scores: Float[np.ndarray, " objects"]
    features: Float[np.ndarray, "objects 256"]  # what the network predicts each box and class from

    def only(self, kept: np.ndarray | list[int]) -> "Detections":
        return Detections(*(values[kept] for values in self))


class ObjectDetector:
    def __init__(self, device: torch.device | str = "cpu") -> None:
        weights = pretrained_weights(REPOSITORY, "MOTIONREC_DETR", "class_labels_classifier.weight")
        self._layers = Layers(weights, device, _INT8)
        self._convolutions: dict[str, Convolution] = {}

    def detect(
        self,
        image: UInt8[np.ndarray, "height width 3"],
        kind: str,
        min_score: float = 0.5,
        pixels: int = PIXELS,
    ) -> Detections:
        """The objects of one of `CLASSES` in an RGB picture, scaled to about `pixels` pixels."""
        height, width = image.shape[:2]
        scale = (pixels / (height * width)) ** 0.5
        size = (max(round(scale * width), 32), max(round(scale * height), 32))
        small = cv2.resize(image, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
        probabilities, centred, features = self.queries(small)
        scores = probabilities[:, CLASSES[kind]]
        boxes = np.hstack([centred[:, :2] - centred[:, 2:] / 2, centred[:, :2] + centred[:, 2:] / 2])
        boxes = boxes.clip(0, 1) * [width, height, width, height]
        kept: list[int] = []
        for query in np.argsort(-scores)[: (scores >= min_score).sum()]:
            if not (box_maths.iou(boxes[kept], boxes[query]) > _SAME_OBJECT).any():
                kept.append(query)
        return Detections(boxes, scores, features).only(kept)

    @torch.no_grad()
    def queries(self, image: UInt8[np.ndarray, "height width 3"]) -> tuple[np.ndarray, ...]:
        """For each query: COCO's class probabilities, a box's centre and sides from 0 to 1, and features."""
        layers = self._layers
        features = self._resnet(image)
        places = _sine_positions(*features.shape[2:]).to(layers.device)
        memory = layers.linear("model.input_projection", features.flatten(2).mT).float()
        for layer in range(_LAYERS):
            name = f"model.encoder.layers.{layer}"
            memory = self._mix(name, self._attend(f"{name}.self_attn", memory, places, memory, places))
        slots = layers.tensor("model.query_position_embeddings.weight")
        objects = torch.zeros_like(slots)[None]
        for layer in range(_LAYERS):
            name = f"model.decoder.layers.{layer}"
            objects = self._attend(f"{name}.self_attn", objects, slots, objects, slots)
            objects = self._mix(name, self._attend(f"{name}.encoder_attn", objects, slots, memory, places))
        objects = layers.norm("model.decoder.layernorm", objects[0])
        probabilities = self._precisely("class_labels_classifier", objects).softmax(1)
        hidden = self._precisely("bbox_predictor.layers.0", objects).relu()
        hidden = self._precisely("bbox_predictor.layers.1", hidden).relu()
        boxes = self._precisely("bbox_predictor.layers.2", hidden).sigmoid()
        return tuple(values.cpu().numpy() for values in (probabilities, boxes, objects))

    def _precisely(self, name: str, values: Tensor) -> Tensor:
        """In float32 on every device, since bfloat16 would round a box by several pixels."""
        return F.linear(values, self._layers.tensor(f"{name}.weight"), self._layers.tensor(f"{name}.bias"))

    def _convolve(self, name: str, features: Tensor, activation: Activation, stride: int = 1) -> Tensor:
        if name not in self._convolutions:
            stored = self._layers.stored
            norm = f"{_RESNET}.{name.replace('conv', 'bn').replace('downsample.0', 'downsample.1')}"
            scale = stored[f"{norm}.weight"] * (stored[f"{norm}.running_var"] + 1e-5).rsqrt()
            weight = stored[f"{_RESNET}.{name}.weight"] * scale[:, None, None, None]
            self._convolutions[name] = Convolution(
                weight,
                stored[f"{norm}.bias"] - scale * stored[f"{norm}.running_mean"],
                self._layers.device,
                int8=True,
                stride=stride,
                padding=weight.shape[-1] // 2,
                activation=activation,
            )
        return self._convolutions[name](features)

    def _resnet(self, image: np.ndarray) -> Tensor:
        pixels = normalised(image[None], torch.empty(0, device=self._layers.device))
        features = F.max_pool2d(self._convolve("conv1", pixels, "relu", 2), 3, 2, 1)
        for stage, blocks in enumerate(_RESNET_BLOCKS, 1):
            for block in range(blocks):
                name = f"layer{stage}.{block}"
                stride = 2 if stage > 1 and block == 0 else 1
                hidden = self._convolve(f"{name}.conv1", features, "relu")
                hidden = self._convolve(f"{name}.conv2", hidden, "relu", stride)
                if block == 0:
                    features = self._convolve(f"{name}.downsample.0", features, "none", stride)
                features = self._convolve(f"{name}.conv3", hidden, "none").add_(features).relu_()
        return features

    def _attend(
        self, name: str, tokens: Tensor, places: Tensor, source: Tensor, source_places: Tensor
    ) -> Tensor:
        layers = self._layers
        inputs = {"q": tokens + places, "k": source + source_places, "v": source}
        query, key, value = (layers.linear(f"{name}.{part}_proj", values) for part, values in inputs.items())
        update = layers.linear(f"{name}.out_proj", attention(query, key, value, _HEADS))
        return layers.norm(f"{name}_layer_norm", tokens + update)

    def _mix(self, name: str, tokens: Tensor) -> Tensor:
        layers = self._layers
        update = layers.linear(f"{name}.fc2", layers.linear(f"{name}.fc1", tokens).relu_())
        return layers.norm(f"{name}.final_layer_norm", tokens + update)


def _sine_positions(rows: int, columns: int) -> Float[Tensor, "cells width"]:
    places = torch.cartesian_prod(torch.arange(1, rows + 1) / rows, torch.arange(1, columns + 1) / columns)
    angles = 2 * torch.pi * places[..., None] / 10000 ** (torch.arange(_WIDTH // 4) / (_WIDTH // 4))
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)
