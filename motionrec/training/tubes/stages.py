"""The trainers of the tube experiments' stages."""

import pytorch_lightning as pl

from motionrec.runtime.precision import lightning_precision
from motionrec.runtime.threads import opencv_threads
from motionrec.training.callbacks.decode_tubes import StoreScores
from motionrec.training.run import Run
from motionrec.training.tubes.datamodule import TubeDataModule
from motionrec.training.tubes.labelled_clips import LabelledClips
from motionrec.training.tubes.modules import TubeModule
from motionrec.training.tubes.pretrained.datamodule import FeatureDataModule
from motionrec.training.tubes.pretrained.module import HeadModule
from motionrec.training.tubes.scores import StoredScores

_REFIT_RATE = 0.5  # it goes on from trained weights


def fit(run: Run, stage: str, module: TubeModule, data: TubeDataModule) -> None:
    """Train the networks, and then any linear models on top of them."""
    averages = data.schedule.averaging and run.resolved["callbacks"].get("weight_averaging")
    module.rate = data.pace.rate * (_REFIT_RATE if data.is_refit else 1)
    with opencv_threads(1):  # its own threads would not survive the loaders' fork
        run.fit(
            stage,
            module,
            data,
            [run.build("callbacks.weight_averaging", is_refit=data.is_refit)] if averages else [],
            max_epochs=data.pace.epochs,
            limit_val_batches=None if data.validation_clips else 0,
            use_distributed_sampler=False,
            precision=lightning_precision(run.config.trainer.accelerator),
        )
        if module.is_migrated and run.is_main and not data.is_refit:
            StoredScores(run.folder).clear()  # they come from a model with motion templates
        # Each process has its own batch statistics.
        module.load_state_dict(run.gather([module.state_dict()])[0])
        module.to(run.device).eval().finish_training(data)


def fit_head(run: Run, stage: str, module: HeadModule, data: FeatureDataModule) -> None:
    """Every process takes all clips, since a step on cached features costs next to nothing."""
    run.fit(
        stage,
        module,
        data,
        max_epochs=module.epochs,
        limit_val_batches=None if data.dataset.val and not data.is_refit else 0,
        use_distributed_sampler=False,
        log_every_n_steps=1,
    )
    data.mark_trained(module.model)


def predict(run: Run, module: pl.LightningModule, data: LabelledClips, *callbacks: pl.Callback) -> None:
    """Score the regions of the held-out clips, and store them in the run folder."""
    trainer = run.trainer([StoreScores(run), *callbacks], use_distributed_sampler=False)
    trainer.predict(module, datamodule=data, return_predictions=False)
