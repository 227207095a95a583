"""What every experiment shares: its folder, cache, logger and trainers."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import hydra
import numpy as np
import pytorch_lightning as pl
from omegaconf import DictConfig, OmegaConf
from pytorch_lightning.callbacks import RichProgressBar
from pytorch_lightning.loggers import WandbLogger
from rich.console import Console

from motionrec.core.errors import InputError
from motionrec.io.files import FORMAT_VERSION, write_json, write_text


class Run:
    """One job. An experiment's `workflow` takes it, writes `report.html` and returns flat metrics."""

    def __init__(self, config: DictConfig, folder: Path) -> None:
        self.config, self.folder = config, folder
        self.cache = Path(config.cache_dir).expanduser()
        self.console = Console(markup=False, highlight=False)
        self.data_root = None if config.data.root is None else Path(str(config.data.root)).expanduser()
        if self.data_root and not self.data_root.exists():
            remedy = "Correct data.root, or leave it out to use the generated sample."
            raise InputError("no such folder", file=self.data_root, remedy=remedy)

    @property
    def generated(self) -> bool:
        return self.data_root is None

    def __enter__(self) -> Self:
        resolved = OmegaConf.to_yaml(self.config, resolve=True)
        write_text(self.folder / "config.yaml", f"format_version: {FORMAT_VERSION}\n{resolved}")
        self.logger = hydra.utils.instantiate(self.config.logger, save_dir=str(self.folder))
        if self.generated:
            self.console.print("No data.root was given, so this run uses a generated sample.")
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        self.logger.finalize("failed" if error_type else "success")

    def trainer(self, callbacks: Sequence[pl.Callback] = (), **settings: Any) -> pl.Trainer:
        """A trainer from the `trainer` config; `settings` are one stage's own."""
        shared = {str(key): value for key, value in self.config.trainer.items()}
        bars = [RichProgressBar()] if {**shared, **settings}["enable_progress_bar"] else []
        return pl.Trainer(
            **{**shared, **settings},
            logger=self.logger,
            callbacks=[*bars, *callbacks],
            default_root_dir=self.folder,
        )

    def fit(
        self,
        stage: str,
        module: pl.LightningModule,
        data: pl.LightningDataModule,
        callbacks: Sequence[pl.Callback] = (),
        **settings: Any,
    ) -> pl.Trainer:
        """Train one stage, whose name is unique in the run."""
        trainer = self.trainer(callbacks, **settings)
        trainer.fit(module, datamodule=data)
        return trainer

    def log_image(self, name: str, image: np.ndarray) -> None:
        if isinstance(self.logger, WandbLogger):
            self.logger.log_image(name, [image])

    def log_table(self, name: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        if isinstance(self.logger, WandbLogger):
            self.logger.log_table(name, list(columns), [list(row) for row in rows])

    def finish(self, metrics: Mapping[str, Any]) -> dict[str, Any]:
        self.logger.log_metrics(
            {name: value for name, value in metrics.items() if isinstance(value, int | float)}
        )
        fields = {"generated_sample": self.generated, **metrics}
        write_json(self.folder / "metrics.json", fields)
        self.console.print(f"Report: {self.folder / 'report.html'}", soft_wrap=True)
        return fields
