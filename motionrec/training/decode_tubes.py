"""The tube decoder as a Lightning callback that runs once every clip has been scored."""

from collections.abc import Mapping, Sequence
from typing import Any

import pytorch_lightning as pl

from motionrec.core.tubes import Dataset, Detections
from motionrec.training.run import Run
from motionrec.training.tube_metrics import TubeMetrics
from motionrec.tubes.decoder import ActionClass, Decoder, decode
from motionrec.tubes.tuning import tune


class DecodeTubes(pl.Callback):
    """Expects `run.shard` of the validation clips followed by the test clips.

    Leaves the `decoder` that it chose on the validation clips alone, and both splits' `metrics`.
    """

    decoder: Decoder

    def __init__(
        self, run: Run, dataset: Dataset, classes: Sequence[ActionClass], choices: Mapping[str, Any]
    ) -> None:
        self._run, self._dataset, self._classes, self._choices = run, dataset, classes, choices
        self._scored: list[Detections] = []
        self.metrics = {split: TubeMetrics(f"{split}/") for split in ("val", "test") if dataset.splits[split]}

    def on_predict_batch_end(
        self, trainer: pl.Trainer, module: pl.LightningModule, outputs: Any, *_: Any, **__: Any
    ) -> None:
        if outputs is not None:
            self._scored.append(outputs)

    def on_predict_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        val, test = self._dataset.val, self._dataset.test
        videos = list(zip(self._run.gather(self._scored), (clip.truth for clip in val + test), strict=True))
        with self._run.console.status("Linking and trimming tubes"):
            self.decoder = tune(self._choices, videos[: len(val)], self._classes)
            for split, own in (("val", videos[: len(val)]), ("test", videos[len(val) :])):
                for detections, truth in self._run.shard(own):
                    self.metrics[split].update(decode(detections, truth, self._classes, self.decoder), truth)
