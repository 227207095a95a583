"""Trained convolutions in 8-bit integers, which x86 processors multiply twice as fast as floats.

Batch normalisation has recorded where each channel's values lie, so nothing needs calibrating. Each channel
gets a fixed step of its own, and no result depends on the rest of the batch. Between two convolutions the
values stay bytes. A network with any activation but ReLU stays in floats, as its ranges are not known.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from jaxtyping import Float
from numba import njit
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from motionrec.runtime.layers import quantised
from motionrec.tubes.networks.folding import convolutions_with_norms

Channels = Float[Tensor, " channels"]

# In standard deviations. A rectified depthwise layer reads one sparse channel, and so has a long tail.
_SIGNED_REACH, _RECTIFIED_REACH, _DEPTHWISE_REACH = 7.0, 10.0, 20.0
_MIN_BATCHES = 100
_TRIAL_SIDE = 64
_TINY = 1e-6
_SIGNED_ZERO = 128


@dataclass(frozen=True)
class Range:
    """The mean and standard deviation of each channel, and how far from zero its values reach."""

    mean: Channels
    deviation: Channels
    reach: Channels
    signed: bool = True

    @classmethod
    def within(cls, limit: float, channels: int) -> Self:
        return cls(torch.zeros(channels), torch.ones(channels), torch.full((channels,), limit))

    @classmethod
    def normal(cls, mean: Channels, deviation: Channels) -> Self:
        return cls(mean, deviation, mean.abs() + _SIGNED_REACH * deviation)

    @classmethod
    def after(cls, norm: Any) -> Self:
        deviation = norm.weight.abs() * (norm.running_var / (norm.running_var + norm.eps)).sqrt()
        return cls.normal(norm.bias.detach(), deviation.detach() + _TINY)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        fields = zip(*((part.mean, part.deviation, part.reach) for part in parts), strict=True)
        mean, deviation, reach = map(torch.cat, fields)
        return cls(mean, deviation, reach, any(part.signed for part in parts))

    def __add__(self, other: Self) -> "Range":
        summed = Range.normal(self.mean + other.mean, self.deviation.hypot(other.deviation))
        if self.signed or other.signed:
            return summed
        return replace(summed, reach=self.reach.hypot(other.reach), signed=False)

    def rectified(self, is_depthwise: bool = False) -> "Range":
        reach = _DEPTHWISE_REACH if is_depthwise else _RECTIFIED_REACH
        score = self.mean / self.deviation
        density = (-(score**2) / 2).exp() / (2 * torch.pi) ** 0.5
        mean = self.mean * torch.special.ndtr(score) + self.deviation * density
        return Range(mean, self.deviation, self.mean.relu() + reach * self.deviation, signed=False)

    @property
    def zero(self) -> int:
        return _SIGNED_ZERO if self.signed else 0

    @property
    def steps(self) -> Channels:
        return self.reach / (255 - self.zero)


def ranges_after_norms(network: nn.Module) -> dict[nn.Module, Range]:
    """By convolution. The norms of version 0.1's models have seen no batch, and a trial run's too few."""
    pairs = [(convolution, norm) for _, convolution, _, norm in convolutions_with_norms(network)]
    if any(int(norm.num_batches_tracked or 0) < _MIN_BATCHES for _, norm in pairs):
        return {}
    return {convolution: Range.after(norm) for convolution, norm in pairs}


@torch.no_grad()
def use_integers(network: nn.Module, given: Range, normed: dict[nn.Module, Range]) -> Range | None:
    """Replace all of a network's convolutions, or none if the range of any one's input is unknown.

    Args:
        network: It takes one map, and its norms have been folded.
        given: The range of that map.
        normed: The range of each convolution's output.

    Returns:
        The range of its first output, if the convolutions were replaced.
    """
    trial = _Trial(network, normed)
    outputs = trial.run(given)
    if not trial.suits:
        return None
    for name, layer in list(network.named_modules()):
        if layer in trial.convolved:
            inputs, sums = trial.convolved[layer]
            network.set_submodule(
                name, _Convolution(layer, inputs, None if sums.needs_floats else sums.range)
            )
    return outputs[0].range


@dataclass(eq=False)
class _Map:
    range: Range | None
    needs_floats: bool = False
    is_unread_sum: bool = False
    is_depthwise: bool = False


class _Trial(TorchFunctionMode):
    """Follows the maps through one run of a network. Unlike torch.fx, it disturbs no other thread."""

    def __init__(self, network: nn.Module, normed: dict[nn.Module, Range]) -> None:
        super().__init__()
        self._network = network
        self._normed = normed
        self._layers = {layer.weight: layer for layer in network.modules() if type(layer) is nn.Conv2d}
        self._maps: dict[Tensor, _Map] = {}
        self.convolved: dict[nn.Module, tuple[Range, _Map]] = {}
        self.suits = True

    def run(self, given: Range) -> list[_Map]:
        inputs = torch.zeros(1, len(given.mean), _TRIAL_SIDE, _TRIAL_SIDE)
        self._maps[inputs] = _Map(given)
        with self:
            outputs = self._network(inputs)
        return self._read(outputs, needs_floats=True)

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Size):
            return result
        if (
            function is functional.relu
            and result is args[0]
            and self._maps.get(result, _Map(None)).is_unread_sum
        ):
            sums = self._maps[result]  # Bytes stop at zero by themselves.
            sums.range = sums.range and sums.range.rectified(sums.is_depthwise)
            return result
        ranges = [one.range for one in self._read((args, kwargs), function is not functional.conv2d)]
        if function is functional.conv2d:
            self._maps[result] = self._convolve(self._layers.get(args[1]), ranges[0])
        elif isinstance(result, Tensor):
            self._maps[result] = _Map(_range_after(function, ranges) if all(ranges) else None)
        return result

    def _read(self, values: Any, needs_floats: bool) -> list[_Map]:
        tensors = [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]
        maps = [self._maps.get(tensor) or _Map(None) for tensor in tensors]
        for one in maps:
            one.needs_floats |= needs_floats
            one.is_unread_sum = False
        return maps

    def _convolve(self, layer: nn.Conv2d | None, given: Range | None) -> _Map:
        if given is None or layer not in self._normed or layer in self.convolved or not _is_plain(layer):
            self.suits = False
            return _Map(None)
        sums = _Map(self._normed[layer], is_unread_sum=True, is_depthwise=layer.groups > 1)
        self.convolved[layer] = given, sums
        return sums


def _range_after(function: Any, ranges: Sequence[Any]) -> Range | None:
    if function in (functional.interpolate, functional.max_pool2d):
        return ranges[0]
    if function is functional.relu:
        return ranges[0].rectified()
    if function in (Tensor.add, Tensor.add_) and len(ranges) == 2:
        return ranges[0] + ranges[1]
    return None


def _is_plain(layer: nn.Conv2d) -> bool:
    """oneDNN has fast kernels only for these."""
    is_depthwise = layer.groups == layer.in_channels == layer.out_channels
    return (layer.groups == 1 or is_depthwise) and not isinstance(layer.padding, str)


class _Convolution(nn.Module):
    """Takes floats, or bytes in the steps of `given`. Gives bytes in those of `output`, or else floats."""

    def __init__(self, layer: Any, given: Range, output: Range | None) -> None:
        super().__init__()
        self._gains = (1 / given.steps).numpy()
        self._given_zero = given.zero
        outputs = layer.out_channels

        def by_output(channels: Channels) -> Tensor:
            return channels.view(layer.groups, -1).repeat_interleave(outputs // layer.groups, 0)

        weight = layer.weight.detach() * by_output(given.steps)[..., None, None]
        self._weight, self._steps = _rounded(weight)
        # Only padding needs oneDNN to know the byte for zero, which slows it down.
        self._zero = given.zero if any(layer.padding) else 0
        sums = self._weight.sum((2, 3)) * self._steps[:, None]
        # The bias makes up for what rounding takes from the mean.
        lost = ((weight.sum((2, 3)) - sums) * by_output(given.mean / given.steps)).sum(1)
        self._bias = lost - (given.zero - self._zero) * sums.sum(1)
        if layer.bias is not None:
            self._bias += layer.bias.detach()
        if output:
            self._steps = self._steps / output.steps
            self._bias = self._bias / output.steps + output.zero
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        self._geometry = layer.stride, layer.padding, layer.dilation, layer.groups
        self._type = None if output else torch.float32

    def __deepcopy__(self, memo: Any) -> Self:
        """Its weights never change, and cannot be copied once oneDNN has laid them out."""
        return self

    def forward(self, values: Tensor) -> Tensor:
        if values.is_floating_point():
            pixels = values.float().permute(0, 2, 3, 1).contiguous()
            gains = np.tile(self._gains, pixels.shape[2])
            levels = _as_bytes(pixels.numpy().reshape(-1, len(gains)), gains, self._given_zero)
            values = torch.from_numpy(levels).view(pixels.shape).permute(0, 3, 1, 2)
        elif values.dtype == torch.int8:
            values = values.view(torch.uint8) ^ _SIGNED_ZERO
        if not (weight := self._weight).is_mkldnn:  # The first batch's size chooses the layout.
            weight = self._weight = torch.ops.onednn.qconv_prepack(
                weight, self._steps, 1.0, self._zero, *self._geometry, values.shape
            )
        weights = weight, self._steps, self._zeros, self._bias
        return torch.ops.onednn.qconv2d_pointwise(
            values, 1.0, self._zero, *weights, *self._geometry, 1.0, 0, self._type, "none", [], ""
        )


def _rounded(weight: Float[Tensor, "outputs inputs height width"]) -> tuple[Tensor, Channels]:
    """Integers, and their step for each output.

    Neighbouring pixels are alike, so each kernel is rounded in the way that keeps its sum.
    """
    paired = functional.pad(weight.permute(0, 2, 3, 1), (0, weight.shape[1] % 2))
    steps = quantised(paired.flatten(1))[1]
    exact = weight.flatten(2) / steps[:, None, None]
    rest = exact - exact.floor()
    is_raised = rest.argsort(descending=True).argsort() < rest.sum(2, keepdim=True).round()
    return (exact.floor() + is_raised).clamp(-127, 127).to(torch.int8).reshape(weight.shape), steps


@njit(cache=True, nogil=True, fastmath=True)
def _as_bytes(rows: np.ndarray, gains: np.ndarray, zero: int) -> np.ndarray:
    levels = np.empty(rows.shape, np.uint8)
    shift = np.float32(zero + 0.5)
    for row in range(len(rows)):
        for place in range(len(gains)):
            level = np.int32(rows[row, place] * gains[place] + shift)
            levels[row, place] = min(max(level, np.int32(0)), np.int32(255))
    return levels
