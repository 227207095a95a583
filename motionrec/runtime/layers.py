"""Frozen layers, each computed in the fastest way that the device has.

On x86 processors oneDNN multiplies weights that were laid out for it once, in float32 or, if asked, as
8-bit integers. GPUs use bfloat16 where they have it, and anything else plain torch in float32.

Integer inputs are scaled anew for each token or picture. So nothing needs calibrating, and no result
depends on the rest of the batch.
"""

from typing import Literal

import torch
from jaxtyping import Float, Int8
from torch import Tensor
from torch.nn import functional as F

from motionrec.runtime.precision import frozen_type, has_int8, has_onednn

Activation = Literal["none", "relu", "hardswish"]
_LEVELS = 255
_TINY = 1e-20


class Linear:
    """`F.linear` with fixed weights. With `int8`, it uses integers on the devices where they are faster."""

    def __init__(
        self,
        weight: Float[Tensor, "outputs inputs"],
        bias: Float[Tensor, " outputs"] | None = None,
        device: torch.device | str = "cpu",
        int8: bool = False,
    ) -> None:
        self._like = torch.empty(0, dtype=frozen_type(device), device=device)
        self._bias = (torch.zeros(len(weight)) if bias is None else bias).to(self._like)
        self._int8 = int8 and has_int8(device)
        weight = weight.to(self._like)
        if self._int8:
            integers, self._steps = quantised(weight)
            self._weight = torch.ops.onednn.qlinear_prepack(integers, None)
            self._zeros = torch.zeros(len(weight), dtype=torch.long)
            self._sums = integers.sum(1, dtype=torch.int32) * self._steps
        elif has_onednn(device):
            self._weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 256)
        else:
            self._weight = weight

    def __call__(self, values: Float[Tensor, "*tokens inputs"]) -> Float[Tensor, "*tokens outputs"]:
        values = values.to(self._like)
        if not self._weight.is_mkldnn:
            return F.linear(values, self._weight, self._bias)
        rows = values.reshape(-1, values.shape[-1]).contiguous()
        if self._int8:
            products = self._in_integers(rows)
        else:
            products = torch.ops.mkldnn._linear_pointwise(rows, self._weight, self._bias, "none", [], "")
        return products.view(*values.shape[:-1], len(self._bias))

    def _in_integers(self, rows: Tensor) -> Tensor:
        low = rows.amin(1, keepdim=True)
        step = (rows.amax(1, keepdim=True) - low).div_(_LEVELS).clamp_(_TINY)
        levels = _as_bytes((rows - low).div_(step))
        products = torch.ops.onednn.qlinear_pointwise(
            levels,
            1.0,
            0,
            self._weight,
            self._steps,
            self._zeros,
            None,
            1.0,
            0,
            torch.float32,
            "none",
            [],
            "",
        )
        return torch.addcmul(self._bias, products, step, out=products).addcmul_(low, self._sums)


class Convolution:
    """`F.conv2d` with fixed weights, and then an activation. It is fastest on channels-last pictures."""

    def __init__(
        self,
        weight: Float[Tensor, "outputs inputs height width"],
        bias: Float[Tensor, " outputs"],
        device: torch.device | str = "cpu",
        int8: bool = False,
        stride: int = 1,
        padding: int = 0,
        groups: int = 1,
        activation: Activation = "none",
    ) -> None:
        self._like = torch.empty(0, dtype=frozen_type(device), device=device)
        self._bias = bias.to(self._like)
        self._weight = weight.to(self._like, memory_format=torch.channels_last)
        self._stride, self._padding, self._dilation = [stride] * 2, [padding] * 2, [1, 1]
        self._groups = groups
        self._activation = activation
        self._onednn = has_onednn(device)
        self._int8 = int8 and has_int8(device) and weight.shape[1] % 2 == 0
        if self._int8:
            integers, self._steps = quantised(self._weight.permute(0, 2, 3, 1).flatten(1))
            self._weight = integers.view(len(weight), *weight.shape[2:], -1).permute(0, 3, 1, 2)
            self._zeros = torch.zeros(len(weight), dtype=torch.long)

    def __call__(self, pictures: Float[Tensor, "pictures inputs height width"]) -> Tensor:
        pictures = pictures.to(self._like).contiguous(memory_format=torch.channels_last)
        if self._int8:
            results = [self._in_integers(picture) for picture in pictures.split(1)]
            return results[0] if len(results) == 1 else torch.cat(results)
        if not self._onednn:
            sums = F.conv2d(pictures, self._weight, self._bias, self._stride, self._padding, 1, self._groups)
            return sums if self._activation == "none" else getattr(F, self._activation)(sums, inplace=True)
        geometry = self._padding, self._stride, self._dilation, self._groups
        # The best layout depends on the picture's size, so the first picture chooses it.
        if not (weight := self._weight).is_mkldnn:
            weight = torch.ops.mkldnn._reorder_convolution_weight(weight, *geometry, pictures.shape)
            self._weight = weight
        return torch.ops.mkldnn._convolution_pointwise(
            pictures, weight, self._bias, *geometry, self._activation, [], ""
        )

    def _in_integers(self, picture: Tensor) -> Tensor:
        low, high = (float(end) for end in picture.permute(0, 2, 3, 1).aminmax())
        # Zero is one of the levels, for the padding's sake. One level is spare for that shift.
        step = max((max(high, 0) - min(low, 0)) / (_LEVELS - 1), _TINY)
        zero = round(-low / step) if low < 0 else 0
        levels = _as_bytes(picture * (1 / step), zero)
        geometry = self._stride, self._padding, self._dilation, self._groups
        if not (weight := self._weight).is_mkldnn:
            weight = torch.ops.onednn.qconv_prepack(weight, self._steps, step, zero, *geometry, picture.shape)
            self._weight = weight
        weights = weight, self._steps, self._zeros, self._bias
        return torch.ops.onednn.qconv2d_pointwise(
            levels, step, zero, *weights, *geometry, 1.0, 0, torch.float32, self._activation, [], ""
        )


def attention(
    query: Float[Tensor, "batch queries width"],
    key: Float[Tensor, "batch keys width"],
    value: Float[Tensor, "batch keys width"],
    heads: int,
    causal: bool = False,
) -> Float[Tensor, "batch queries width"]:
    query, key, value = (part.unflatten(2, (heads, -1)).transpose(1, 2) for part in (query, key, value))
    return F.scaled_dot_product_attention(query, key, value, is_causal=causal).transpose(1, 2).flatten(2)


def quantised(
    weight: Float[Tensor, "outputs inputs"],
) -> tuple[Int8[Tensor, "outputs inputs"], Float[Tensor, " outputs"]]:
    """Integers, and the step between them for each output.

    AVX2 adds each two neighbouring products in 16 bits, so two neighbours may not pass 128 together.
    Newer processors have no such limit, but keep to it, so that all give the same result.
    """
    largest = weight.abs().amax(1)
    if weight.shape[1] > 1:
        largest = largest.maximum((weight[:, :-1:2] + weight[:, 1::2]).abs_().amax(1))
    steps = (largest / 127).clamp_(_TINY)
    return (weight / steps[:, None]).round_().to(torch.int8), steps


def _as_bytes(levels: Tensor, zero: int = 0) -> Tensor:
    """Rounds, and spoils its argument. Going through int16 is twice as fast as going straight."""
    return levels.add_(zero + 0.5).to(torch.int16).to(torch.uint8)
