"""The data module of the tube experiments, for any layout that `read_dataset` knows."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import cv2
import pytorch_lightning as pl
from rich.progress import track
from torch.utils.data import DataLoader

from motionrec.core.tubes import Clip, Dataset
from motionrec.training.clip_store import ClipStore
from motionrec.training.run import Run
from motionrec.training.tube_batches import Batches
from motionrec.tubes.selective_search import Search
from motionrec.tubes.steps import Analysis

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(run: Run, work: Callable[[Item], Result], items: Sequence[Item], title: str) -> list[Result]:
    """With a progress bar. OpenCV and PyAV release the interpreter, so each item gets a core of its own."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    pool = ThreadPoolExecutor(min(usable_cores(), 8))
    try:
        quiet = not run.config.trainer.enable_progress_bar
        return list(track(pool.map(work, items), title, len(items), console=run.console, disable=quiet))
    finally:
        pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(threads)


class TubeData(pl.LightningDataModule):
    """Set `batches` before fitting and `scored` before predicting."""

    batches: Batches
    scored: Sequence[ClipStore | Path]

    def __init__(self, run: Run, dataset: Dataset, analysis: Analysis) -> None:
        super().__init__()
        self._run, self.dataset, self._analysis = run, dataset, analysis
        self._prepared = cache(self._prepare)  # checking a clip and its cache reads both whole

    def stores(
        self, clips: Sequence[Clip], search: Search | None, maps: Path | None = None
    ) -> list[ClipStore]:
        prepared = partial(self._prepared, search=search, maps=maps)
        return in_threads(self._run, prepared, clips, "Flow and proposals" if search else "Flow")

    def _prepare(self, clip: Clip, search: Search | None, maps: Path | None) -> ClipStore:
        store = ClipStore(clip, self.dataset.classes, self._analysis, self._run.cache)
        if search:
            store.add_search(search)
        if maps:
            store.add_maps(maps)
        return store

    def train_dataloader(self) -> DataLoader:
        assert self.trainer
        share = self.trainer.current_epoch * self._run.processes + self._run.rank
        batches = replace(self.batches, first=share * self.batches.count)
        on_cpu = self.trainer.strategy.root_device.type == "cpu"
        workers = min(usable_cores() // (4 if on_cpu else 1) // self._run.processes, 8)
        return DataLoader(batches, batch_size=None, collate_fn=_unchanged, num_workers=workers)

    def predict_dataloader(self) -> DataLoader:
        # Lightning refuses a process that has nothing to do.
        items: Any = self.scored or [None]
        return DataLoader(items, batch_size=None, collate_fn=_unchanged)


def _unchanged(item: Item) -> Item:
    return item
