"""Backbones: networks that turn pictures into feature maps, from timm or from the user's own code.

A model stores a backbone's name and weights. The name of a user's backbone is never imported from there: it
is only looked up among those that the user has supplied.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from motionrec.core.errors import InputError
from motionrec.runtime.imports import locate
from motionrec.tubes.networks import mobilenet
from motionrec.tubes.networks.small_flow import SmallFlow

Pretrained = bool | str
"""Whether to start from downloaded weights, or a folder that holds them."""

SMALL_FLOW = "small_flow"
_TRIAL_SIZE = (64, 96)
_supplied: dict[str, Callable[..., nn.Module]] = {}


@dataclass(frozen=True)
class OwnBackbone:
    """A user's class or function, by the name that the config gave it, with its arguments."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)


Backbone = str | OwnBackbone


def supplied_in_config(node: Any) -> Any:
    """A config's backbone as a model describes it. Only here, never in loading, is a `_target_` imported."""
    if not isinstance(node, dict) or "_target_" not in node:
        return node
    register_backbone(node["_target_"])
    return {"name": node["_target_"], "arguments": {name: node[name] for name in node if name != "_target_"}}


def register_backbone(backbone: Callable[..., nn.Module] | str) -> None:
    """Supply a backbone of your own, so that models which were trained with it can be loaded.

    Args:
        backbone: The class or function that builds it, or its dotted name, such as `"my_parts.SmallNet"`.
    """
    name = backbone if isinstance(backbone, str) else backbone.__name__
    _supplied[name.rpartition(".")[2]] = (
        locate(backbone, "backbone") if isinstance(backbone, str) else backbone
    )


def build_backbone(
    backbone: Backbone, strides: Sequence[int], pretrained: Pretrained
) -> tuple[nn.Module, list[int]]:
    """A network that returns a list of its maps at `strides`, and the channels of each.

    A user's backbone loads its own weights, and may end before the last of `strides`.
    """
    if backbone == SMALL_FLOW:
        return _own_levels(SmallFlow(), SMALL_FLOW, strides)
    if backbone == mobilenet.NAME and tuple(strides) == mobilenet.STRIDES and not pretrained:
        return mobilenet.MobileNetV4(), list(mobilenet.WIDTHS)
    if isinstance(backbone, str):
        return _timm_backbone(backbone, strides, pretrained)
    make = _supplied.get(backbone.name.rpartition(".")[2])
    if make is None:
        remedy = (
            "Loading a model never imports the code that it names. If you trust that code, add "
            f"--backbone {backbone.name}, or call motionrec.register_backbone with it."
        )
        raise InputError(f"the model was trained with the backbone {backbone.name}", remedy=remedy)
    try:
        network = make(**backbone.arguments)
    except TypeError as error:
        raise InputError(
            str(error), place=f"the backbone {backbone.name}", remedy="Correct its arguments."
        ) from error
    return _own_levels(network, backbone.name, strides)


def _own_levels(network: nn.Module, name: str, strides: Sequence[int]) -> tuple[nn.Module, list[int]]:
    with _suiting(name, strides):
        levels = _Levels(network, strides)
        return levels, [level.shape[1] for level in _trial(levels)]


@contextmanager
def getting_weights(name: str, file: str) -> Iterator[None]:
    """Turns a failure to get pretrained weights into advice."""
    try:
        yield
    except Exception as error:  # each hub client raises its own kinds
        remedy = (
            f"Connect to the internet once. Or save its weights as DIR/{file} and set "
            "network.pretrained=DIR, or train from scratch with network.pretrained=false."
        )
        reason = str(error).partition("\n")[0]
        raise InputError(f"cannot get the pretrained weights of {name} ({reason})", remedy=remedy) from None


def widen_stem(backbone: nn.Module, images: int) -> None:
    """Let the first layer take a stack of motion images, each filter through a random mixture of its own.

    The usual copy of the filters for every image averages over time, which cancels a repeated gesture.
    """
    layers = (layer for layer in backbone.modules() if isinstance(layer, nn.Conv2d))
    stem = next((layer for layer in layers if layer.in_channels == 3), None)
    if stem is None:
        remedy = "Begin it with a Conv2d of 3 channels, which is then widened to take the stack."
        raise InputError("the flow backbone cannot take a stack of motion images", remedy=remedy)
    mixture = torch.randn(stem.out_channels, 3 * images, 3) / (3 * images) ** 0.5
    stem.weight = nn.Parameter(torch.einsum("fic,fcyx->fiyx", mixture, stem.weight.detach()))
    stem.in_channels = 3 * images


class _Levels(nn.Module):
    """The last map of each stride, from a network that returns one map, or a list or dict of them."""

    def __init__(self, network: nn.Module, strides: Sequence[int]) -> None:
        super().__init__()
        self.network = network
        found = {_stride(level): index for index, level in enumerate(_trial(network))}
        if strides[0] not in found:
            raise ValueError(f"its maps have the strides {list(found)}")
        self._chosen = [found[stride] for stride in strides if stride in found]

    def forward(self, pictures: Tensor) -> list[Tensor]:
        levels = _listed(self.network(pictures))
        return [levels[index] for index in self._chosen]


def _timm_backbone(name: str, strides: Sequence[int], pretrained: Pretrained) -> tuple[nn.Module, list[int]]:
    import timm

    if ":" in name or not timm.is_model(name):  # a source before a colon would send us to a hub
        remedy = "Choose from timm.list_models(), or give your own as {_target_: my_parts.MyBackbone}."
        raise InputError(f"timm has no backbone named {name}", remedy=remedy)
    if pretrained:
        with torch.random.fork_rng([]):  # an unsuitable one is refused before anything is downloaded
            _timm_backbone(name, strides, pretrained=False)
        if pretrained is True and not timm.is_model_pretrained(name):
            remedy = "Choose from timm.list_pretrained(), or set network.pretrained=false."
            raise InputError(f"timm has no pretrained weights for {name}", remedy=remedy)
    file = f"{name}.safetensors"
    source = {"file": str(Path(pretrained, file))} if isinstance(pretrained, str) else None
    with getting_weights(name, file) if pretrained else _suiting(name, strides):
        whole: Any = timm.create_model(name, bool(pretrained), pretrained_cfg_overlay=source)
    with _suiting(name, strides):
        reductions = [level["reduction"] for level in getattr(whole, "feature_info", ())]
        if not {*strides} <= {*reductions}:
            raise ValueError(f"its maps have the strides {sorted({*reductions})}")
        nested = any("." in level["module"] for level in whole.feature_info)
        chosen = [reductions.index(stride) for stride in strides]
        network = timm.models.FeatureListNet(whole, chosen, flatten_sequential=nested)
        levels = _trial(network)
        if [_stride(level) for level in levels] != [*strides]:
            raise ValueError("its maps are not laid out as channels, rows and columns")
        return network, [level.shape[1] for level in levels]


@contextmanager
def _suiting(name: str, strides: Sequence[int]) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a trial runs the backbone's own code
        remedy = (
            "It must take pictures of any size and return maps (batch, channels, rows, columns) of the "
            f"strides {list(strides)}, as ResNets and MobileNets do."
        )
        reason = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"the backbone {name} is not suitable ({reason})", remedy=remedy) from error


@torch.no_grad()
def _trial(network: nn.Module) -> list[Tensor]:
    levels = _listed(network.eval()(torch.zeros(1, 3, *_TRIAL_SIZE)))
    network.train()
    return levels


def _listed(output: Any) -> list[Tensor]:
    return (
        [output]
        if isinstance(output, Tensor)
        else list(output.values() if isinstance(output, Mapping) else output)
    )


def _stride(level: Tensor) -> float:
    if level.ndim != 4:
        raise ValueError(f"it returns a tensor of shape {tuple(level.shape)}")
    stride = _TRIAL_SIZE[0] / level.shape[2]
    if stride * level.shape[3] != _TRIAL_SIZE[1]:
        raise ValueError(f"a picture of {_TRIAL_SIZE} gives a map of shape {tuple(level.shape)}")
    return round(stride) if stride.is_integer() else stride
