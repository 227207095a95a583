"""Pretrained weights from Hugging Face, and the input that those networks expect."""

import logging
import os
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float, UInt8
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from motionrec.core.errors import InputError
from motionrec.runtime.layers import Linear

_WEIGHTS = "model.safetensors"
_MEAN = 255 * torch.tensor([0.485, 0.456, 0.406])
_SPREAD = 255 * torch.tensor([0.229, 0.224, 0.225])


class Layers:
    """A network's layers, by the names of their weights.

    Each is made ready when it is first used, so the parts that never run stay on the disk. `int8` is a
    pattern that is found in the names of the linear layers which may compute with integers.
    """

    def __init__(
        self, stored: dict[str, Tensor], device: torch.device | str, int8: str | None = None
    ) -> None:
        self.stored = stored
        self.device = torch.device(device)
        self._int8 = int8
        self._tensors: dict[str, Tensor] = {}
        self._linears: dict[tuple[str, ...], Linear] = {}

    def tensor(self, name: str) -> Tensor:
        if name not in self._tensors:
            self._tensors[name] = self.stored[name].to(self.device, torch.float32)
        return self._tensors[name]

    def linear(self, name: str, values: Tensor) -> Tensor:
        return self.linears((name,), values)

    def linears(self, names: tuple[str, ...], values: Tensor) -> Tensor:
        """The outputs of several layers side by side, from one product."""
        if names not in self._linears:
            weights = [self.stored[f"{name}.weight"].flatten(1) for name in names]
            biases = [self.stored[f"{name}.bias"] for name in names if f"{name}.bias" in self.stored]
            self._linears[names] = Linear(
                torch.cat(weights) if len(names) > 1 else weights[0],
                torch.cat(biases) if biases else None,
                self.device,
                int8=bool(self._int8 and re.search(self._int8, names[0])),
            )
        return self._linears[names](values)

    def norm(self, name: str, values: Tensor, epsilon: float = 1e-5) -> Tensor:
        weight, bias = self.tensor(f"{name}.weight"), self.tensor(f"{name}.bias")
        return F.layer_norm(values.float(), weight.shape, weight, bias, epsilon)


def pretrained_weights(repository: str, variable: str, expected: str) -> dict[str, Tensor]:
    """A model's tensors, downloaded on first use and read from the disk ever after.

    The environment variable `variable` may name a folder to read instead. The model must hold the tensor
    named `expected`.
    """
    file = pretrained_file(repository, variable, _WEIGHTS)
    remedy = _remedy(repository, variable, _WEIGHTS)
    try:
        weights = load_file(file)
    except (OSError, SafetensorError):
        raise InputError("the weights cannot be loaded", file=file, remedy=remedy) from None
    if expected not in weights:
        raise InputError("holds the weights of another model", file=file, remedy=remedy)
    return weights


def pretrained_file(repository: str, variable: str, name: str) -> Path:
    """One file of a model, from the folder that `variable` names or else from Hugging Face."""
    folder = os.environ.get(variable)
    with suppress(OSError):
        file = Path(folder).expanduser() / name if folder else Path(_download(repository, name))
        if file.is_file():
            return file
    remedy = _remedy(repository, variable, name)
    raise InputError(f"{name} cannot be loaded", file=folder or repository, remedy=remedy)


def _remedy(repository: str, variable: str, name: str) -> str:
    return f"Download {name} of {repository} from huggingface.co and set {variable} to its folder."


def _download(repository: str, name: str) -> str:
    import huggingface_hub

    stored = huggingface_hub.try_to_load_from_cache(repository, name)
    if isinstance(stored, str):
        return stored
    logging.getLogger(__name__).warning("Downloading %s of %s, which is needed only once.", name, repository)
    return huggingface_hub.hf_hub_download(repository, name)


def patches(
    images: UInt8[np.ndarray, "images height width 3"], side: int, device: torch.device
) -> Float[Tensor, "images patches values"]:
    """`normalised` squares of `side` pixels, each in the order of a convolution's weights."""
    squares = normalised(images, torch.empty(0, device=device)).unfold(2, side, side).unfold(3, side, side)
    return squares.permute(0, 2, 3, 1, 4, 5).flatten(3).flatten(1, 2)


def normalised(
    images: UInt8[np.ndarray, "images height width 3"], like: Tensor
) -> Float[Tensor, "images 3 height width"]:
    """RGB bytes scaled by ImageNet's statistics, of the type and on the device of `like`."""
    return ((torch.tensor(images) - _MEAN) / _SPREAD).to(like).permute(0, 3, 1, 2)
