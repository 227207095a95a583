"""Hydra's entry point."""

from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from motionrec.cli.main import messages_not_tracebacks


@hydra.main(version_base="1.3", config_path="pkg://motionrec.conf", config_name="config")
def main(config: DictConfig) -> float | None:
    from motionrec.workflows.train import run_experiment

    with messages_not_tracebacks():
        metrics = run_experiment(config, Path(HydraConfig.get().runtime.output_dir))
    return metrics.get(config.main_metric)
