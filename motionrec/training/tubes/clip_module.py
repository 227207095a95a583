"""What the Lightning modules of all tube experiments share."""

from collections.abc import Callable
from typing import Any

import pytorch_lightning as pl

from motionrec.core.tubes import Dataset, Detections
from motionrec.training.tubes.earlier_run import EarlierRun
from motionrec.training.tubes.labelled_clips import ClipBatch
from motionrec.tubes.decoding.decoder import ActionClass
from motionrec.tubes.model import TubeModel


class ClipModule(pl.LightningModule):
    """Holds a tube model, and predicts the scored regions of whole clips.

    Args:
        earlier: A run whose model is used as it is, or is trained further.
        new_model: Builds the model to train, from the one that it starts from, if any.
    """

    def __init__(
        self, earlier: EarlierRun | None, new_model: Callable[[TubeModel | None], TubeModel]
    ) -> None:
        super().__init__()
        start = earlier.model if earlier else None
        self.model = earlier.model if earlier and earlier.is_reused else new_model(start)
        self.detector: Any = self.model.detector

    def on_predict_start(self) -> None:
        """Clips are scored by the detector as `detect` prepares it, so that both find the same."""
        self._prepared = [self.detector.prepared_copy()]  # in a list, so that it is not stored

    def predict_step(self, batch: ClipBatch | None) -> Detections | tuple[()]:
        return () if batch is None else batch.detections(self._prepared[0])


def measured_classes(dataset: Dataset) -> list[ActionClass]:
    truth = [clip.truth for clip in dataset.train]
    return [ActionClass.measure(label, truth) for label in dataset.classes]


def known_classes(labels: list[str], earlier: TubeModel) -> dict[int, int]:
    """The number in `earlier` of each of `labels` that it knew, by its own number."""
    return {new: earlier.labels.index(label) for new, label in enumerate(labels) if label in earlier.labels}
