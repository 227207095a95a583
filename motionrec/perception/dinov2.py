"""Patch features of DINOv2 (Oquab et al. 2023; Apache 2.0), frozen.

The forward pass is written out because it can then stop at the last block that is wanted, and because
importing transformers would add seconds to every command. A test holds it equal to transformers'.
"""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor
from torch.nn import functional as F

from motionrec.perception.hub import Layers, patches, pretrained_weights
from motionrec.runtime.layers import attention

REPOSITORY = "facebook/dinov2-small"
PATCH = 14
WIDTH = 384
DEPTH = 12
_HEADS = 6
_INT8 = "encoder"


class Dinov2:
    """For square pictures of `side` pixels. `blocks` are those whose output is wanted, counted from 1."""

    def __init__(self, side: int, blocks: Sequence[int], device: torch.device | str = "cpu") -> None:
        weights = pretrained_weights(REPOSITORY, "MOTIONREC_DINOV2", "embeddings.cls_token")
        self.blocks = tuple(blocks)
        self.grid = side // PATCH
        self._layers = Layers(weights, device, _INT8)

        positions = weights["embeddings.position_embeddings"][0]
        square = positions[1:].T.unflatten(1, (round(len(positions) ** 0.5), -1))
        resized = F.interpolate(square[None], (self.grid, self.grid), mode="bicubic")
        self._positions = resized.flatten(2).mT.contiguous().to(device)
        self._class_token = (weights["embeddings.cls_token"] + positions[0]).to(device)

    @torch.no_grad()
    def __call__(
        self, images: UInt8[np.ndarray, "images side side 3"]
    ) -> Float[Tensor, "images grid grid channels"]:
        """The wanted blocks' patch tokens side by side, each normalised over its own channels."""
        squares = patches(images, PATCH, self._layers.device)
        tokens = self._layers.linear("embeddings.patch_embeddings.projection", squares) + self._positions
        tokens = torch.cat([self._class_token.expand(len(images), -1, -1), tokens], 1)
        wanted = []
        for block in range(max(self.blocks)):
            tokens = self._block(tokens, f"encoder.layer.{block}")
            if block + 1 in self.blocks:
                wanted.append(F.layer_norm(tokens[:, 1:], [WIDTH]))
        return torch.cat(wanted, -1).unflatten(1, (self.grid, self.grid))

    def _block(self, tokens: Tensor, name: str) -> Tensor:
        layers = self._layers
        inputs = tuple(f"{name}.attention.attention.{part}" for part in ("query", "key", "value"))
        query, key, value = layers.linears(inputs, layers.norm(f"{name}.norm1", tokens, 1e-6)).chunk(3, 2)
        update = layers.linear(f"{name}.attention.output.dense", attention(query, key, value, _HEADS))
        tokens.addcmul_(update, layers.tensor(f"{name}.layer_scale1.lambda1"))
        hidden = F.gelu(layers.linear(f"{name}.mlp.fc1", layers.norm(f"{name}.norm2", tokens, 1e-6)))
        update = layers.linear(f"{name}.mlp.fc2", hidden)
        return tokens.addcmul_(update, layers.tensor(f"{name}.layer_scale2.lambda1"))
