"""X-CLIP (Ni et al. 2022; MIT), which places eight frames and a phrase in one space.

The forward pass is written out, because importing transformers would add seconds to every command. A test
holds it equal to transformers'. Its adjustment of each phrase to the video is left out: it found less.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor
from torch.nn import functional as F

from motionrec.core.errors import InputError
from motionrec.perception.hub import Layers, patches, pretrained_file, pretrained_weights
from motionrec.runtime.layers import attention

REPOSITORY = "microsoft/xclip-base-patch32"
FRAMES = 8
SIDE = 224
_VARIABLE = "MOTIONREC_XCLIP"
_PATCH = 32
_HEAD_WIDTH = 64
_MAX_TOKENS = 77
_DEPTH = 12
_INT8 = "vision_model.encoder"


class Encoded(NamedTuple):
    """`video` is comparable with phrases. The rest are the last layer's tokens of each frame."""

    video: Float[Tensor, " 512"]
    frames: Float[Tensor, "8 768"]
    patches: Float[Tensor, "8 49 768"]


class XClip:
    def __init__(self, device: torch.device | str = "cpu") -> None:
        weights = pretrained_weights(REPOSITORY, _VARIABLE, "mit.position_embedding")
        self._layers = Layers(weights, device, _INT8)

    @torch.no_grad()
    def encode_frames(self, images: UInt8[np.ndarray, "8 224 224 3"]) -> Encoded:
        """Describe `FRAMES` RGB pictures of one place, in the order of time."""
        layers = self._layers
        name = "vision_model.embeddings"
        tokens = layers.linear(f"{name}.patch_embedding", patches(images, _PATCH, layers.device))
        tokens = torch.cat([layers.tensor(f"{name}.class_embedding").expand(FRAMES, 1, -1), tokens], 1)
        tokens = tokens + layers.tensor(f"{name}.position_embedding.weight")
        tokens = layers.norm("vision_model.pre_layernorm", tokens)
        for layer in range(_DEPTH):
            name = f"vision_model.encoder.layers.{layer}"
            messages = layers.linear(f"{name}.message_fc", tokens[None, :, 0]).float()
            messages += self._attend(f"{name}.message_attn", layers.norm(f"{name}.message_ln", messages))
            tokens = self._block(name, tokens, messages.transpose(0, 1))
        frames = layers.norm("vision_model.post_layernorm", tokens[:, 0])
        projected = layers.linear("visual_projection", frames)[None].float()
        mixed = self._block("mit.encoder.layers.0", projected + layers.tensor("mit.position_embedding"))
        return Encoded((mixed + projected)[0].mean(0), frames, tokens[:, 1:])

    @torch.no_grad()
    def encode_phrases(self, phrases: Sequence[str]) -> Float[Tensor, "phrases 512"]:
        from tokenizers import Tokenizer

        layers = self._layers
        tokenizer = Tokenizer.from_file(str(pretrained_file(REPOSITORY, _VARIABLE, "tokenizer.json")))
        rows = [torch.tensor(tokenizer.encode(phrase).ids, device=layers.device) for phrase in phrases]
        for phrase, row in zip(phrases, rows, strict=True):
            if len(row) > _MAX_TOKENS:
                raise InputError(f"the phrase '{phrase[:40]}...' is too long", remedy="Use a few words.")
        encoded = torch.empty(len(rows), len(layers.stored["text_projection.weight"]), device=layers.device)
        # Phrases of one length go together, so that nothing is padded.
        for length in {len(row) for row in rows}:
            alike = [index for index, row in enumerate(rows) if len(row) == length]
            tokens = layers.tensor("text_model.embeddings.token_embedding.weight")[
                torch.stack([rows[index] for index in alike])
            ]
            tokens = tokens + layers.tensor("text_model.embeddings.position_embedding.weight")[:length]
            for layer in range(_DEPTH):
                tokens = self._block(f"text_model.encoder.layers.{layer}", tokens, causal=True)
            last = layers.norm("text_model.final_layer_norm", tokens[:, -1])
            encoded[alike] = layers.linear("text_projection", last).float()
        return encoded

    def _attend(self, name: str, tokens: Tensor, queries: int | None = None, causal: bool = False) -> Tensor:
        """Only the first `queries` tokens get a result."""
        inputs = tuple(f"{name}.{part}_proj" for part in "qkv")
        query, key, value = self._layers.linears(inputs, tokens).chunk(3, 2)
        mixed = attention(query[:, :queries], key, value, tokens.shape[2] // _HEAD_WIDTH, causal)
        return self._layers.linear(f"{name}.out_proj", mixed)

    def _mix(self, name: str, tokens: Tensor) -> Tensor:
        """CLIP's activation, x sigmoid(1.702 x), is a SiLU between two scalings."""
        hidden = F.silu(self._layers.linear(f"{name}.fc1", tokens).mul_(1.702), inplace=True)
        return self._layers.linear(f"{name}.fc2", hidden.div_(1.702))

    def _block(
        self, name: str, tokens: Tensor, messages: Tensor | None = None, causal: bool = False
    ) -> Tensor:
        """`messages` from the other frames are attended to, and then dropped."""
        source = tokens if messages is None else torch.cat([tokens, messages], 1)
        source = self._layers.norm(f"{name}.layer_norm1", source)
        tokens = tokens + self._attend(f"{name}.self_attn", source, tokens.shape[1], causal)
        return tokens + self._mix(f"{name}.mlp", self._layers.norm(f"{name}.layer_norm2", tokens))
