"""Training batches for the tube networks. A batch depends only on its seed, so runs repeat and resume."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import Dataset

from motionrec.training.tubes.clip_store import ClipStore
from motionrec.tubes.frames.augment import Augmentation, Crops, View, crop, random_view
from motionrec.tubes.frames.truth import StepTruth, sampling_weights
from motionrec.tubes.networks.losses import DenseTargets, RegionTargets
from motionrec.tubes.networks.pooling import as_regions
from motionrec.tubes.networks.streams import MAP_STRIDE, Images, Motions
from motionrec.tubes.proposals.region_sampling import Sampling, candidates, draw, match, person_map
from motionrec.tubes.proposals.selective_search import Search

_FOCUS_STEPS = 8


class StepSampler:
    """Draws from the labelled steps of some clips."""

    def __init__(self, stores: Sequence[ClipStore]) -> None:
        self._stores = stores
        self._firsts = np.cumsum([0, *(store.truth.steps for store in stores)])
        weights = sampling_weights([store.truth for store in stores])
        self._labelled = np.flatnonzero(weights)
        self._chances = np.cumsum(weights[self._labelled])

    def at(self, quantiles: np.ndarray) -> list[tuple[ClipStore, int]]:
        """The distinct steps at these points, from 0 to 1, of the sampling distribution."""
        places = self._labelled[np.unique(np.searchsorted(self._chances[:-1], quantiles))]
        owners = np.searchsorted(self._firsts, places, side="right") - 1
        return [
            (self._stores[owner], int(place - self._firsts[owner]))
            for owner, place in zip(owners, places, strict=True)
        ]


@dataclass(eq=False)
class Example:
    """`store` and `index` say which step the view shows; `truth` is in the view's pixels."""

    store: ClipStore
    index: int
    view: View
    truth: StepTruth

    def in_view(self, boxes: np.ndarray) -> np.ndarray:
        cut, visible = self.view.boxes(boxes)
        return cut[visible]


class StoredBatch(NamedTuple):
    """What a loader hands over. Once it is on the device, it is `augmented` there."""

    crops: Crops
    targets: DenseTargets | RegionTargets

    def augmented(self) -> tuple[Images, Motions, Any]:
        return *self.crops.rendered(), self.targets


@dataclass
class Batches(Dataset):
    """Batches of `frames` random views, by number, without end.

    `sided` numbers the classes that must not be flipped. `search` is for stores without cached proposals.
    """

    sampler: StepSampler
    context: Sequence[int]
    augmentation: Augmentation
    frames: int
    seed: Sequence[int]
    sampling: Sampling | None = None
    sided: Sequence[int] = ()
    search: Search | None = None

    def __getitem__(self, index: int) -> StoredBatch:
        rng = np.random.default_rng([*self.seed, index])
        examples = [self._example(rng) for _ in range(self.frames)]
        crops = crop(
            [example.view for example in examples],
            [example.store.image(example.index) for example in examples],
            [example.store.motions(example.index, self.context) for example in examples],
        )
        if self.sampling:
            return StoredBatch(crops, _region_targets(examples, self.sampling, self.search, rng))
        return StoredBatch(crops, _dense_targets(examples))

    def _example(self, rng: np.random.Generator) -> Example:
        [(store, index)] = self.sampler.at(rng.random(1))
        truth = store.truth.at(index)
        near = store.truth.around(index, _FOCUS_STEPS)
        augmentation = self.augmentation
        # A frame without an action may show the mirror image of a sided one, such as a walk the other way.
        if self.sided and (truth.labels[:, self.sided].any() or not len(truth.boxes)):
            augmentation = replace(augmentation, flip=0)
        focus = rng.choice(near).reshape(2, 2).mean(axis=0) if len(near) else None
        view = random_view(store.size, focus, augmentation, rng)
        boxes, visible = view.boxes(truth.boxes)
        return Example(store, index, view, StepTruth(boxes[visible], truth.labels[visible]))


def _dense_targets(examples: Sequence[Example]) -> DenseTargets:
    places = max(1, *(len(example.truth.boxes) for example in examples))
    boxes = np.tile(np.array([0, 0, 1, 1], np.float32), (len(examples), places, 1))
    labels = np.zeros((len(examples), places, examples[0].truth.labels.shape[1]), np.float32)
    for frame, example in enumerate(examples):
        actors = len(example.truth.boxes)
        boxes[frame, :actors] = example.truth.boxes
        labels[frame, :actors] = example.truth.labels
    return DenseTargets(torch.from_numpy(boxes), torch.from_numpy(labels))


def _region_targets(
    examples: Sequence[Example], sampling: Sampling, search: Search | None, rng: np.random.Generator
) -> RegionTargets:
    matches = []
    people = []
    emphasis = []
    for example in examples:
        store = example.store
        searched = search.boxes(store.step(example.index)) if search else store.searched(example.index)
        actors = example.in_view(store.truth.around(example.index, sampling.idle_steps))
        size = example.view.size
        # The whole view keeps a still, empty frame from giving no example at all.
        proposals = np.vstack([example.in_view(searched), np.array([0, 0, *size], np.float32)])
        matches.append(match(candidates(proposals, actors, sampling.jitter, rng), example.truth))
        people.append(person_map(actors, size, MAP_STRIDE))
        # Boxes on and near people are few among the proposals, and are the negatives that teach most.
        emphasis.append(
            np.repeat(
                [3 if sampling.jitter else 1, 1], [len(matches[-1].boxes) - len(proposals), len(proposals)]
            )
        )
    overlaps = np.concatenate([found.overlaps for found in matches])
    weights = np.concatenate(emphasis)
    positive = overlaps.max(axis=1) > sampling.positive_overlap
    rows = draw(positive * 1.0, sampling.positives, rng)
    rows = np.concatenate(
        [rows, draw(weights * ~positive, sampling.positives + sampling.negatives - len(rows), rng)]
    )
    # The noise picks among the classes of an actor who does two things at once.
    labels = (overlaps[rows] + rng.uniform(0, 1e-4, overlaps[rows].shape)).argmax(axis=1)
    return RegionTargets(
        as_regions([found.boxes for found in matches])[rows],
        torch.from_numpy(positive[rows]),
        torch.from_numpy(overlaps[rows].max(axis=1) > sampling.near_overlap),
        torch.from_numpy(labels),
        torch.from_numpy(np.concatenate([found.offsets for found in matches])[rows]).float(),
        torch.from_numpy(np.stack(people)),
    )
