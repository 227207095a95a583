"""The pose network's data: generated pictures, and a lab's labelled frames beside them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pytorch_lightning as pl
from torch.utils.data import DataLoader

from motionrec.io.files.fingerprints import file_states, fingerprint
from motionrec.io.files.pictures import read_image
from motionrec.io.files.writing import locked
from motionrec.pose.crops import MARGIN, SIDE
from motionrec.pose.features import Features
from motionrec.pose.scores import Case
from motionrec.runtime.devices import find_device
from motionrec.runtime.progress import progress
from motionrec.runtime.settings import Count, Whole
from motionrec.training.pose.examples import SHARD, Example, StoredExamples, generated_examples, write_shard
from motionrec.training.pose.labels import in_pixels, labelled_examples, read_labels

Shards = dict[Path, Callable[[], Iterable[Example]]]
"""Where each shard is kept, and what makes its examples."""


class PoseDataModule(pl.LightningDataModule):
    """conf/data/horse_pose.yaml describes the arguments, but for those that the experiment supplies.

    Args:
        blocks: The backbone's blocks whose features are wanted.
        cache: The folder in which features are kept from one run to the next.
        seed: Chooses the generated pictures and the crops.
    """

    def __init__(
        self,
        blocks: Sequence[int],
        cache: Path,
        seed: int = 0,
        root: Path | None = None,
        names: list[str] | None = None,
        pictures: Count = 16384,
        validation_pictures: Count = 384,
        pictures_beside_labels: Whole = 1024,
        crops_per_label: Count = 4,
        batch_size: Count = 32,
    ) -> None:
        super().__init__()
        self.blocks = tuple(blocks)
        self.folder = cache / "pose"
        self.seed = seed
        self.labels = None if root is None else read_labels(root, names)
        self.pictures = pictures if root is None else pictures_beside_labels
        self.validation_pictures = validation_pictures
        self.crops_per_label = crops_per_label
        self.batch_size = batch_size

    def prepare_data(self) -> None:
        """Render and encode what is not yet in the cache. A killed run loses at most one shard."""
        wanted = self._shards["train"] | self._shards["val"]
        missing = [path for path in wanted if not path.exists()]
        if not missing:
            return
        features = Features(self.blocks, find_device(None))
        with progress("Preparing pictures", len(wanted), len(wanted) - len(missing)) as advance:
            for path in missing:
                with locked(path):
                    if not path.exists():
                        write_shard(path, list(wanted[path]()), features)
                advance(1)

    def train_dataloader(self) -> DataLoader:
        examples = StoredExamples(list(self._shards["train"]))
        return DataLoader(examples, self.batch_size, shuffle=True, drop_last=len(examples) > self.batch_size)

    def val_dataloader(self) -> DataLoader:
        return DataLoader(StoredExamples(list(self._shards["val"])), self.batch_size)

    def cases(self, split: str) -> Iterator[Case]:
        """Whole pictures of `val` or `test`, to score a model as it is used. Of generated ones, a shard."""
        if self.labels:
            for animal in self.labels.splits[split]:
                image = read_image(animal.picture)
                yield image, *in_pixels(animal, image)
        elif split == "val":
            whole = SIDE / 2 * (1 + np.array([-1, -1, 1, 1]) / MARGIN) - 0.5  # the box whose crop is all
            for example in next(iter(self._shards["val"].values()))():
                inside = ((example.landmarks > 0) & (example.landmarks < 1)).all(1, keepdims=True)
                yield example.image, np.where(inside, SIDE * example.landmarks - 0.5, np.nan), whole

    @cached_property
    def _shards(self) -> dict[str, Shards]:
        if self.labels is None:
            return {
                "train": self._generated(0, self.pictures),
                "val": self._generated(1, self.validation_pictures),
            }
        train = self._labelled("train", self.crops_per_label) | self._generated(0, self.pictures)
        return {"train": train, "val": self._labelled("val", 1)}

    @cached_property
    def _renderer(self) -> str:
        """Changes when the renderer or the horse does, so that older pictures are not mistaken for theirs."""
        examples = generated_examples((0,), 8)
        parts = (part for one in examples for part in (one.image, (SIDE * one.landmarks).round()))
        return fingerprint(self.blocks, *parts)[:16]

    def _generated(self, split: int, number: int) -> Shards:
        shards: Shards = {}
        for index, start in enumerate(range(0, number, SHARD)):
            size = min(SHARD, number - start)
            path = self.folder / self._renderer / f"{self.seed}-{split}-{index}-{size}.npy"
            shards[path] = partial(generated_examples, (self.seed, split, index), size)
        return shards

    def _labelled(self, split: str, variants: int) -> Shards:
        assert self.labels
        shards: Shards = {}
        for start in range(0, len(self.labels.splits[split]), SHARD):
            animals = self.labels.splits[split][start : start + SHARD]
            facts = [
                (one.picture.resolve(), file_states(one.picture), one.points.tolist(), one.box)
                for one in animals
            ]
            for variant in range(variants):
                seed = (self.seed, start, variant)
                path = self.folder / "labelled" / f"{fingerprint(self.blocks, seed, facts)[:24]}.npy"
                shards[path] = partial(labelled_examples, animals, variant, seed)
        return shards
