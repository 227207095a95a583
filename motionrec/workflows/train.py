"""Running an experiment from its config."""

from pathlib import Path
from typing import Any

import hydra
import pytorch_lightning as pl
from omegaconf import DictConfig

from motionrec.training.run import Run


def train(*overrides: str, out: Path | str) -> dict[str, Any]:
    """Run the experiment that Hydra's `overrides` describe into the folder `out`; return its metrics."""
    with hydra.initialize_config_module("motionrec.conf", version_base="1.3"):
        config = hydra.compose("config", list(overrides))
    return run_experiment(config, Path(out))


def run_experiment(config: DictConfig, folder: Path) -> dict[str, Any]:
    pl.seed_everything(config.seed, workers=True, verbose=False)
    with Run(config, folder) as run:
        return run.finish(hydra.utils.get_method(config.workflow)(run))
