from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from motionrec.core.tubes import Tube, VideoTubes
from motionrec.io.tubes.datasets import read_dataset
from motionrec.training.tubes.batches import Batches, StepSampler
from motionrec.training.tubes.clip_store import ClipStore
from motionrec.tubes.frames.augment import Augmentation
from motionrec.tubes.frames.steps import Analysis
from motionrec.tubes.frames.truth import ClipTruth
from motionrec.tubes.proposals.region_sampling import Sampling
from motionrec.tubes.proposals.selective_search import Search

SEARCH = Search(0.5, False, True, 0.0, 150)


@pytest.fixture
def stored(rooms, tmp_path):
    dataset = read_dataset(rooms)

    def make(index=0, **settings):
        store = ClipStore(dataset.train[index], dataset.classes, Analysis(**settings), tmp_path)
        store.prepare()
        return store

    return make


def test_a_batch_has_32_positives_and_96_negatives(stored):
    stores = [stored(0), stored(1)]
    for store in stores:
        store.prepare(SEARCH)
    batches = Batches(
        StepSampler(stores),
        [0],
        Augmentation((256, 192), 1, 1, 0, 0.5, 0, 1),
        8,
        [0],
        Sampling(0.5, 32, 96, 12, 4, 0.5, 1),
    )
    targets = batches[0].targets
    assert [int(targets.positive.sum()), int((~targets.positive).sum())] == [32, 96]
    assert torch.equal(targets.near, targets.positive)
    first, again, second = (batches[index].augmented()[0] for index in (0, 0, 1))
    assert torch.equal(first, again) and not torch.equal(first, second)


def test_the_cache_is_keyed_by_settings_and_mends_itself(stored, tmp_path):
    expected = stored().step(5).motion
    [entry] = tmp_path.glob("steps/*.bin")
    written = entry.stat().st_mtime_ns
    stored()
    assert entry.stat().st_mtime_ns == written
    content = bytearray(entry.read_bytes())
    content[len(content) // 2] ^= 1
    entry.write_bytes(content)
    assert np.array_equal(stored().step(5).motion, expected)
    assert entry.read_bytes()[len(content) // 2] != content[len(content) // 2]
    stored(flow="ultrafast")
    assert len(list(tmp_path.glob("steps/*.bin"))) == 2


@given(st.integers(0, 39), st.integers(1, 40))
def test_only_labelled_steps_are_drawn_and_all_of_them_can_be(start, length):
    tube = Tube("a", start, np.tile([0.0, 0, 9, 9], (1, 1)))
    truths = [
        VideoTubes("part", [tube], 80, 64, 64, labelled=[(start, start + length)]),
        VideoTubes("whole", [], 4, 64, 64),
    ]
    part, whole = (SimpleNamespace(truth=ClipTruth(truth, ["a"], 4, (64, 64))) for truth in truths)
    drawn = StepSampler([part, whole]).at(np.linspace(0, 1, 999))
    assert [4 * step for store, step in drawn if store is part] == [
        frame for frame in range(start, start + length) if frame % 4 == 0
    ]
