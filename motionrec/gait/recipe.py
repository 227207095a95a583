"""How a classifier is built, trained and asked. The values are in conf/recipe."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from motionrec.core.errors import InputError
from motionrec.gait.channels import CHANNELS
from motionrec.gait.stgcn import Architecture
from motionrec.gait.windows import Windowing


@dataclass(frozen=True)
class Schedule:
    optimiser: str  # adamw, with one cycle of the learning rate; or sgd, at a constant one
    learning_rate: Mapping[str, float]  # for each input
    weight_decay: float
    epochs: int
    batch: int
    least_windows: int  # an epoch draws from every recording, and again until it has this many
    mixup: float
    posture_noise: float  # as a share of the spread between windows
    label_smoothing: float
    keep_best: bool  # the epoch that is best on the validation subjects, not the last


@dataclass(frozen=True)
class Recipe:
    windows: Windowing
    channels: tuple[str, ...]
    network: Architecture
    training: Schedule
    mirror: bool  # train on mirror images too
    equivariant: bool  # and average each prediction with that of the mirror image
    vote: bool  # score recordings, not single windows
    statistics: float  # the weight in that vote of the kernel classifier on the mean stride

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Recipe":
        parts = {"windows": Windowing, "network": Architecture, "training": Schedule}
        built = {name: part(**values[name]) for name, part in parts.items()}
        return cls(**{**values, **built, "channels": tuple(values["channels"])})

    def __post_init__(self) -> None:
        windows, network, training = self.windows, self.network, self.training
        counts = (windows.averaged, network.units, network.width, training.epochs, training.batch)
        rules = {
            f"channels must be among {', '.join(CHANNELS)}": set() < set(self.channels) <= set(CHANNELS),
            "windows.frames must be even and at least 4": windows.frames >= 4 and windows.frames % 2 == 0,
            "network.kernel must be odd": network.kernel % 2 == 1,
            "network.dropout must be from 0 to 0.9": 0 <= network.dropout <= 0.9,
            "training.optimiser must be adamw or sgd": training.optimiser in ("adamw", "sgd"),
            "units, width, averaged, epochs and batch must be at least 1": min(counts) >= 1,
            "statistics must be from 0 to 1": 0 <= self.statistics <= 1,
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise InputError(broken[0], place="recipe", remedy="Correct the override.")
