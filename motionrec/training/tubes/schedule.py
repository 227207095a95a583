"""How long a tube network is trained, and at what rates."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

from motionrec.runtime.settings import Amount, Count, Positive, Share

EPOCH_BATCHES = 100  # an epoch is only the unit of checkpoints and validation
_AUTO_BATCH = 16
_MAX_SAVING = 2.0
_MIN_BATCHES = 500  # a GPU gets through so few in seconds anyway


@dataclass(frozen=True)
class Pace:
    """`epochs` of `batches` in each process, each of `batch_frames`, at `rate` times the learning rate."""

    epochs: int
    batches: int
    batch_frames: int
    rate: float


@dataclass(frozen=True)
class Schedule:
    """conf/schedule explains each setting."""

    passes: Amount
    min_frames: Positive
    max_frames: Positive
    batch_frames: Count | Literal["auto"]
    appearance_rate: Amount
    flow_rate: Amount
    averaging: Share
    refit: Amount

    def for_refit(self) -> Self:
        shorter = {name: getattr(self, name) * self.refit for name in ("passes", "min_frames", "max_frames")}
        return replace(self, **shorter)

    def frames(self, steps: int) -> int:
        """How many frames are drawn from a training set of `steps` steps."""
        return math.ceil(min(max(self.passes * steps, self.min_frames), self.max_frames))

    def pace(self, steps: int, processes: int, on_gpu: bool) -> Pace:
        """How a training set of `steps` steps is gone through.

        A GPU takes about as long for a larger batch, so `auto` gives it fewer of them. Large batches learn
        less from each frame, so it also gets more frames: half as many batches are four times as large.
        """
        batch_frames = _AUTO_BATCH if self.batch_frames == "auto" else self.batch_frames
        batches = math.ceil(self.frames(steps) / batch_frames / processes)
        saving = 1.0
        if on_gpu and self.batch_frames == "auto":
            # Several processes have made the batch larger already.
            saving = max(1.0, min(batches / _MIN_BATCHES, _MAX_SAVING / processes**0.5))
        epochs = math.ceil(batches / saving / EPOCH_BATCHES)
        return Pace(
            epochs, math.ceil(batches / saving / epochs), round(batch_frames * saving**2), saving**0.5
        )
