"""Fitting under Lightning, which supplies the device, the logger and the sharing of recordings."""

from collections.abc import Callable, Sequence

import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader

from motionrec.fitting.result import Result

MOST_LOGGED_FRAMES = 500


class FitData(pl.LightningDataModule):
    """A batch is the name of one recording."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self.names = list(names)

    def predict_dataloader(self) -> DataLoader:
        return DataLoader(self.names, batch_size=None)  # type: ignore[arg-type]


class FitModule(pl.LightningModule):
    """Logs each energy term against the frame, counted on through the recordings."""

    def __init__(self, fit: Callable[[str, torch.device], Result]) -> None:
        super().__init__()
        self._fit, self._frames_done = fit, 0

    def predict_step(self, name: str) -> dict[str, float]:
        result = self._fit(name, self.device)
        frames = result.fit.frames
        for logger in self.loggers:
            for frame in range(0, frames, -(-frames // MOST_LOGGED_FRAMES)):
                terms = {f"energy/{term}": float(values[frame]) for term, values in result.energies.items()}
                logger.log_metrics(terms, self._frames_done + frame)
        self._frames_done += frames
        return result.metrics()
