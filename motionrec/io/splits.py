"""Validation and test splits for data sets that lack them, and the file that records a split."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from motionrec.core.errors import InputError
from motionrec.core.tubes import Clip, Dataset
from motionrec.io.files import write_json


def split_dataset(
    dataset: Dataset, val: float = 0.2, test: float = 0.2, seed: int = 0, stored: Path | None = None
) -> Dataset:
    """Fill an empty `val` or `test` with about that share of the training groups, or leave it for 0.

    Every class stays in train, and enters the other splits where it has groups to spare. The split is
    read from the file `stored` if that exists, and otherwise written there.
    """
    if stored and stored.exists():
        return read_split(stored, dataset)
    if not (0 <= val < 1 and 0 <= test < 1):
        raise InputError(
            f"the shares {val} and {test} cannot be held out", remedy="Give shares from 0 to under 1."
        )
    if not dataset.train:
        raise InputError("no video is left to train on", remedy="Add some to the training folder or list.")
    if test and not dataset.test:
        train, held = _hold_out(dataset.train, test, seed)
        dataset = replace(dataset, train=train, test=held)
    if val and not dataset.val:
        train, held = _hold_out(dataset.train, val, seed)
        dataset = replace(dataset, train=train, val=held)
    if stored:
        write_json(
            stored, {split: [clip.truth.video for clip in clips] for split, clips in dataset.splits.items()}
        )
    return dataset


def read_split(path: Path, dataset: Dataset) -> Dataset:
    """`dataset` divided as the file says."""
    try:
        fields = json.loads(path.read_bytes())
        splits = {split: [str(name) for name in fields.get(split, [])] for split in dataset.splits}
    except (AttributeError, TypeError, ValueError):
        raise InputError(
            "is not a split", file=path, remedy='Give lists "train", "val" and "test" of videos.'
        ) from None
    clips = {clip.truth.video: clip for clip in dataset.clips}
    listed = Counter(name for names in splits.values() for name in names)
    if odd := sorted(name for name in {*clips, *listed} if listed[name] != 1 or name not in clips):
        problem = f"{odd[0]!r} is not both in the data and listed once in this split"
        raise InputError(problem, file=path, remedy="If the data has changed, train into a new folder.")
    train, val, test = ([clips[name] for name in names] for names in splits.values())
    return replace(dataset, train=train, val=val, test=test)


def _hold_out(clips: Sequence[Clip], share: float, seed: int) -> tuple[list[Clip], list[Clip]]:
    """Each class, rarest first, gets its share of groups. `None` is the class of groups with no action."""
    labels: dict[str, set[str | None]] = defaultdict(set)
    for clip in clips:
        labels[clip.group].update(tube.label for tube in clip.truth.tubes)
    labels = {group: own or {None} for group, own in labels.items()}
    total = Counter(label for own in labels.values() for label in own)
    wanted = {label: max(round(share * count), label is not None) for label, count in total.items()}
    # Ordering by hash keeps most groups where they were when videos are added.
    free = sorted(labels, key=lambda group: hashlib.sha256(f"{seed} {group}".encode()).digest())
    held: Counter[str | None] = Counter()
    for label in sorted(total, key=lambda label: (total[label], str(label))):
        while held[label] < wanted[label]:
            spare = [g for g in free if label in labels[g] and all(held[x] + 1 < total[x] for x in labels[g])]
            if not spare:
                break
            group = min(spare, key=lambda group: sum(held[other] >= wanted[other] for other in labels[group]))
            free.remove(group)
            held.update(labels[group])
    kept = set(free)
    return [clip for clip in clips if clip.group in kept], [clip for clip in clips if clip.group not in kept]
