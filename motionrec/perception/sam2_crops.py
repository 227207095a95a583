"""SAM 2's masks for a box in a small crop (Ravi et al. 2024; Apache 2.0), without transformers.

SAM 2 was trained on pictures of 1,024 pixels, and does badly on a small one that is placed as if it filled
the view. So the crop gets the position codes of the middle of such a picture, and only the crop is computed.
A test holds the forward pass equal to transformers'.
"""

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor
from torch.nn import functional as F

from motionrec.perception.hub import Layers, normalised, pretrained_weights
from motionrec.runtime.layers import Linear, attention

REPOSITORY = "facebook/sam2.1-hiera-tiny"
SIDE_MULTIPLE = 32
_TRAINED_SIDE = 1024
_BACKBONE = "vision_encoder.backbone"
# Each stage's blocks with their attention windows. Later windows are as large as a crop, and so left out.
_STAGES = ({0: 8}, {1: 8, 2: 4}, {3: 4, **dict.fromkeys(range(4, 10))}, dict.fromkeys((10, 11)))
_NECK = "vision_encoder.neck.convs"
_INT8 = r"backbone|transformer.*mlp"
_HEAD_WIDTH = 96
_DECODER_HEADS = 8
_CANDIDATES = 4

Grid = Float[Tensor, "1 rows columns channels"]


class CropSegmenter:
    """The encoder's last stage holds half of the weights, and runs only with `all_stages`."""

    def __init__(self, all_stages: bool, device: torch.device | str = "cpu") -> None:
        stored = pretrained_weights(REPOSITORY, "MOTIONREC_SAM2", "no_memory_embedding")
        self._layers = Layers(stored, device, int8=_INT8)
        self._stages = _STAGES if all_stages else _STAGES[:-1]
        self._like = torch.empty(0, device=device)
        cells = (_TRAINED_SIDE // 4,) * 2
        self._positions = F.interpolate(self._weight(f"{_BACKBONE}.pos_embed"), cells, mode="bicubic")
        self._skips = [self._skip(stage) for stage in range(2)]

    @torch.inference_mode()
    def __call__(
        self, crop: UInt8[np.ndarray, "height width 3"], box: Float[np.ndarray, "4"]
    ) -> Float[np.ndarray, "candidates height/4 width/4"]:
        """The logits of SAM's four readings of what the box holds, such as a person, a jumper and a face.

        The crop is RGB, with sides that are multiples of `SIDE_MULTIPLE`, and the box is in its pixels.
        """
        levels = self._encode(crop)
        grid = self._linear(f"{_NECK}.1", levels[2]) + self._weight("no_memory_embedding")
        grid += self._weight("prompt_encoder.no_mask_embed.weight")
        for coarse in levels[3:]:
            grid += self._linear(f"{_NECK}.0", coarse).repeat_interleave(2, 1).repeat_interleave(2, 2)
        tokens, grid = self._decode(grid, box)

        grid = self._upscale(1, grid) + self._skips[1](levels[1])
        grid = F.gelu(self._norm("mask_decoder.upscale_layer_norm", grid))
        grid = F.gelu(self._upscale(2, grid) + self._skips[0](levels[0]))
        filters = []
        for index, token in enumerate(tokens):
            name = f"mask_decoder.output_hypernetworks_mlps.{index}"
            hidden = self._linear(f"{name}.layers.0", self._linear(f"{name}.proj_in", token).relu()).relu()
            filters.append(self._linear(f"{name}.proj_out", hidden))
        return torch.einsum("kc,yxc->kyx", torch.stack(filters), grid[0]).float().cpu().numpy()

    def _skip(self, stage: int) -> Linear:
        """The neck widens a fine level and the decoder narrows it again, which is one small product."""
        wide, wide_bias = self._layer(f"{_NECK}.{3 - stage}")
        narrow, narrow_bias = self._layer(f"mask_decoder.conv_s{stage}")
        narrow = narrow.flatten(1)
        return Linear(narrow @ wide.flatten(1), narrow @ wide_bias + narrow_bias, self._layers.device)

    def _encode(self, crop: np.ndarray) -> list[Grid]:
        patches = F.conv2d(
            normalised(crop[None], self._like), *self._layer(f"{_BACKBONE}.patch_embed.projection"), 4, 3
        )
        rows, columns = patches.shape[2:]
        top, left = ((self._positions.shape[-1] - cells) // 2 for cells in (rows, columns))
        in_window = self._weight(f"{_BACKBONE}.pos_embed_window").tile(rows // 8, columns // 8)
        positions = self._positions[..., top : top + rows, left : left + columns] + in_window
        grid = (patches + positions.to(patches)).permute(0, 2, 3, 1)
        outputs = []
        for stage in self._stages:
            for block, window in stage.items():
                grid = self._block(f"{_BACKBONE}.blocks.{block}", grid, window)
            outputs.append(grid)
        return outputs

    def _block(self, name: str, grid: Grid, window: int | None) -> Grid:
        """A stage's first block halves the grid, by pooling its queries."""
        normed = self._norm(f"{name}.layer_norm1", grid)
        rows, columns = (window, window) if window else grid.shape[1:3]
        windows = normed[0].unflatten(1, (-1, columns)).unflatten(0, (-1, rows)).transpose(1, 2)
        query, key, value = self._linear(f"{name}.attn.qkv", windows.flatten(0, 1)).chunk(3, -1)
        if f"{name}.proj.weight" in self._layers.stored:
            grid = _pooled(self._linear(f"{name}.proj", normed))
            query = _pooled(query)
        heads = query.shape[-1] // _HEAD_WIDTH
        mixed = attention(query.flatten(1, 2), key.flatten(1, 2), value.flatten(1, 2), heads)
        mixed = mixed.reshape(*windows.shape[:2], *query.shape[1:]).transpose(1, 2).reshape(grid.shape)
        grid = grid + self._linear(f"{name}.attn.proj", mixed)
        hidden = F.gelu(self._linear(f"{name}.mlp.proj_in", self._norm(f"{name}.layer_norm2", grid)))
        return grid + self._linear(f"{name}.mlp.proj_out", hidden)

    def _decode(self, grid: Grid, box: np.ndarray) -> tuple[Float[Tensor, "candidates channels"], Grid]:
        """The prompt's tokens and the picture's cells attend to each other in turn."""
        rows, columns = grid.shape[1:3]
        middle = torch.tensor([columns, rows]) * 8
        centres = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).flip(1) * 16 + 8
        places = self._position_codes(centres - middle)
        corners = self._position_codes(torch.tensor(box.reshape(2, 2)) + 0.5 - middle)
        outputs = ("obj_score_token", "iou_token", "mask_tokens")
        prompt = torch.cat(
            [
                *(self._weight(f"mask_decoder.{name}.weight") for name in outputs),
                corners + self._weight("prompt_encoder.point_embed.weight")[2:],
                self._weight("prompt_encoder.not_a_point_embed.weight"),
            ]
        )[None]
        tokens = prompt
        cells = grid.flatten(1, 2)
        for layer in range(2):
            name = f"mask_decoder.transformer.layers.{layer}"
            placed = tokens + prompt if layer else tokens
            update = self._attend(f"{name}.self_attn", placed, placed, tokens)
            tokens = self._norm(f"{name}.layer_norm1", tokens + update if layer else update)
            update = self._attend(f"{name}.cross_attn_token_to_image", tokens + prompt, cells + places, cells)
            tokens = self._norm(f"{name}.layer_norm2", tokens + update)
            update = self._linear(f"{name}.mlp.proj_out", self._linear(f"{name}.mlp.proj_in", tokens).relu())
            tokens = self._norm(f"{name}.layer_norm3", tokens + update)
            update = self._attend(
                f"{name}.cross_attn_image_to_token", cells + places, tokens + prompt, tokens
            )
            cells = self._norm(f"{name}.layer_norm4", cells + update)
        name = "mask_decoder.transformer"
        update = self._attend(f"{name}.final_attn_token_to_image", tokens + prompt, cells + places, cells)
        tokens = self._norm(f"{name}.layer_norm_final_attn", tokens + update)
        return tokens[0, 2 : 2 + _CANDIDATES], cells.reshape(grid.shape)

    def _position_codes(self, from_middle: Float[Tensor, "points 2"]) -> Float[Tensor, "points channels"]:
        frequencies = self._layers.stored["shared_image_embedding.positional_embedding"]
        angles = from_middle.float() * (4 * torch.pi / _TRAINED_SIDE) @ frequencies
        return torch.cat([angles.sin(), angles.cos()], -1).to(self._like)

    def _attend(self, name: str, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        query, key, value = (
            self._linear(f"{name}.{part}_proj", values)
            for part, values in zip("qkv", (query, key, value), strict=True)
        )
        return self._linear(f"{name}.o_proj", attention(query, key, value, _DECODER_HEADS))

    def _upscale(self, number: int, grid: Grid) -> Grid:
        layer = self._layer(f"mask_decoder.upscale_conv{number}")
        return F.conv_transpose2d(grid.permute(0, 3, 1, 2), *layer, 2).permute(0, 2, 3, 1)

    def _weight(self, name: str) -> Tensor:
        return self._layers.tensor(name)

    def _layer(self, name: str) -> tuple[Tensor, Tensor]:
        return self._weight(f"{name}.weight"), self._weight(f"{name}.bias")

    def _linear(self, name: str, values: Tensor) -> Tensor:
        return self._layers.linear(name, values)

    def _norm(self, name: str, values: Tensor) -> Tensor:
        epsilon = 1e-5 if name.startswith("mask_decoder.transformer") else 1e-6
        return self._layers.norm(name, values, epsilon)


def _pooled(grid: Tensor) -> Tensor:
    return F.max_pool2d(grid.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)
