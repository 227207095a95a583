"""The data module of the tube experiments, for any layout that `read_dataset` knows."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pytorch_lightning as pl
import torch
from rich.progress import track
from torch.utils.data import DataLoader, Sampler

from motionrec.core.errors import InputError
from motionrec.core.tubes import Clip
from motionrec.io.files.fingerprints import file_states, fingerprint
from motionrec.runtime.parallel import usable_cores
from motionrec.runtime.settings import checked
from motionrec.runtime.threads import opencv_threads
from motionrec.training.config import Section
from motionrec.training.tubes.batches import Batches, StepSampler, StoredBatch
from motionrec.training.tubes.clip_store import ClipStore
from motionrec.training.tubes.flipping import sided_classes
from motionrec.training.tubes.labelled_clips import ClipBatch, LabelledClips, plain_loader, unchanged
from motionrec.training.tubes.schedule import Pace, Schedule
from motionrec.tubes.frames.augment import Augmentation
from motionrec.tubes.frames.steps import Analysis, fitting_side
from motionrec.tubes.networks.detector import Detector
from motionrec.tubes.networks.region_detector import RegionDetector
from motionrec.tubes.networks.streams import Images, Motions
from motionrec.tubes.proposals.region_sampling import Sampling
from motionrec.tubes.proposals.selective_search import Search

_BATCHES_PER_VALIDATION_BATCH = 8


class TubeDataModule(LabelledClips):
    """Gives augmented frames to train on, plain ones to validate on, and whole held-out clips to predict.

    For data in a layout of your own, derive from it and override `read`. conf/data/tubes.yaml explains the
    arguments. What the batches hold depends on the detector of the module that is being trained.
    """

    def __init__(
        self,
        analysis: Section,
        augment: Augmentation,
        schedule: Schedule,
        sampling: Sampling | None = None,
        **clips: Any,
    ) -> None:
        super().__init__(**clips)
        self.augment = augment
        self.schedule = schedule
        self.sampling = sampling
        self._fits_side = analysis.get("side") == "auto"
        self._analysis = checked(
            Analysis, analysis | {"side": Analysis.side} if self._fits_side else analysis, "analysis"
        )
        self._stores: dict[Clip, ClipStore] = {}

    @cached_property
    def analysis(self) -> Analysis:
        if self._reused:
            return self._reused.model.analysis
        side = (
            fitting_side([clip.truth for clip in self.dataset.train])
            if self._fits_side
            else self._analysis.side
        )
        return replace(self._analysis, side=side)

    @cached_property
    def _sided(self) -> list[str]:
        """The classes that are never flipped."""
        classes = self.dataset.classes
        if self.augment.sided != "auto":
            if unknown := [name for name in self.augment.sided if str(name) not in classes]:
                remedy = f"Choose from {', '.join(classes)}."
                raise InputError(f"there is no class {unknown[0]!r}", place="augment.sided", remedy=remedy)
            return [str(name) for name in self.augment.sided]
        sided = sided_classes(self.stores(self.dataset.train), classes) if self.augment.flip else []
        if sided:
            self.run.console.print(
                f"Not flipped in training, since a mirror may change them: {', '.join(sided)}"
            )
        return sided

    @property
    def validation_clips(self) -> list[Clip]:
        return (
            []
            if self.is_refit
            else [clip for clip in self.dataset.val if self._store(clip).truth.labelled.any()]
        )

    @property
    def training_steps(self) -> int:
        return sum(int(self._store(clip).truth.labelled.sum()) for clip in self.training_clips)

    @property
    def pace(self) -> Pace:
        if not self.training_steps:
            remedy = "Label longer stretches, or set analysis.rate=null."
            raise InputError(
                "every labelled frame lies between two analysed ones", file=self.root, remedy=remedy
            )
        return self.schedule.pace(self.training_steps, self.run.processes, self.run.device.type == "cuda")

    def for_refit(self) -> Self:
        """Its training is shorter."""
        refit = super().for_refit()
        refit.schedule = self.schedule.for_refit()
        return refit

    def stores(
        self, clips: Sequence[Clip], search: Search | None = None, maps: Path | None = None
    ) -> list[ClipStore]:
        """The clips' steps, from the cache or computed. OpenCV releases the interpreter, so threads help."""
        stores = [self._store(clip) for clip in clips]
        if waiting := [store for store in stores if not store.is_prepared(search, maps)]:
            pool = ThreadPoolExecutor(min(usable_cores(), 8))
            title = "Flow and proposals" if search else "Flow"
            with opencv_threads(1):
                try:
                    done = pool.map(lambda store: store.prepare(search, maps), waiting)
                    quiet = not self.run.config.trainer.enable_progress_bar
                    list(track(done, title, len(waiting), console=self.run.console, disable=quiet))
                finally:
                    pool.shutdown(cancel_futures=True)
        return stores

    def training_stores(self, detector: Detector) -> list[ClipStore]:
        search = detector.proposals.search if isinstance(detector, RegionDetector) else None
        return self.stores(self.training_clips, search)

    def training_batches(self, detector: Detector) -> Batches:
        return Batches(
            StepSampler(self.training_stores(detector)),
            detector.context,
            self.augment,
            self.pace.batch_frames,
            (self.run.config.seed, int(self.is_refit)),
            self.sampling,
            [self.dataset.classes.index(label) for label in self._sided],
        )

    def prepare_data(self) -> None:
        """Fills the cache for training, in one process on each machine."""
        if self.trainer and self.trainer.state.fn == "fit":
            self.training_stores(self._detector)
            self.stores(self.validation_clips)

    def setup(self, stage: str) -> None:
        if stage == "predict":
            self._predicted = self._clip_batches()
            return
        self._training = self.training_batches(self._detector)
        self._validation = []
        if stores := self.stores(self.validation_clips):
            plain = replace(
                self._training,
                sampler=StepSampler(stores),
                augmentation=self.augment.switched_off(),
                seed=(0, 2),
            )
            if isinstance(self._detector, RegionDetector):
                plain.search = self._detector.proposals.search
            self._validation = [
                plain[index] for index in range(-(-self.pace.batches // _BATCHES_PER_VALIDATION_BATCH))
            ]

    def train_dataloader(self) -> DataLoader:
        assert self.trainer
        return self._loader(self._training, _EpochShare(self.trainer, self.pace.batches))

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        return batch.augmented() if isinstance(batch, StoredBatch) else batch

    def augmented_batches(self, detector: Detector, frames: int) -> Iterator[tuple[Images, Motions, Any]]:
        """This process's share of the first `frames` training frames, on the detector's device."""
        batches = self.training_batches(detector)
        for batch in self._loader(batches, self.run.shard(range(-(-frames // batches.frames)))):
            yield self.transfer_batch_to_device(batch, detector.device, 0).augmented()

    def _loader(self, batches: Batches, numbers: Iterable[int]) -> DataLoader:
        kind = self.run.device.type
        workers = min(usable_cores() // (4 if kind == "cpu" else 1) // self.run.processes, 8)
        return DataLoader(
            batches,
            batch_size=None,
            sampler=numbers,
            collate_fn=unchanged,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=kind == "cuda",
            generator=torch.Generator(),  # or starting the workers would change what dropout draws
        )

    def val_dataloader(self) -> DataLoader:
        """The same frames after every epoch, and in every process."""
        return plain_loader(self._validation)

    @property
    def _detector(self) -> Any:
        assert self.trainer
        return self.trainer.lightning_module.detector

    def _store(self, clip: Clip) -> ClipStore:
        if clip not in self._stores:
            self._stores[clip] = ClipStore(clip, self.dataset.classes, self.analysis, self.run.cache)
        return self._stores[clip]

    def _clip_batches(self) -> list[ClipBatch]:
        stored = self._stored_scores()
        fresh = [clip for clip, detections in stored.items() if detections is None]
        search = maps = None
        if isinstance(self._detector, RegionDetector):
            proposals = self._detector.proposals
            search = None if proposals.segmentation else proposals.search
            maps = Path(proposals.maps) if proposals.maps else None
        if maps and fresh:
            self.run.depends_on("proposals.maps", fingerprint(file_states(maps)))
        self.stores(fresh, search, maps)
        return [ClipBatch(clip, detections or self._store(clip)) for clip, detections in stored.items()]


class _EpochShare(Sampler[int]):
    """The numbers of this process's batches in the coming epoch."""

    def __init__(self, trainer: pl.Trainer, count: int) -> None:
        self._trainer = trainer
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[int]:
        share = self._trainer.current_epoch * self._trainer.world_size + self._trainer.global_rank
        return iter(range(share * self._count, (share + 1) * self._count))
