"""What each decoder setting is worth, on the stored validation scores of finished runs.

    python benchmarks/tube_ablation.py RUN...

No network runs and no test video is scored. Each row is one change to the defaults. For "Tuned", the decoder
is tuned on half of a run's validation groups and scored on the other half, and then the halves change places.
"""

import argparse
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import hydra
import numpy as np
from omegaconf import OmegaConf

from motionrec.io.files.run_folder import read_config
from motionrec.io.tubes.datasets import read_dataset
from motionrec.io.tubes.splits import read_split
from motionrec.runtime.paths import at_home
from motionrec.samples.rooms import SampleSize, generate_rooms
from motionrec.training.tubes.earlier_run import SPLIT_FILE
from motionrec.training.tubes.scores import StoredScores
from motionrec.tubes.decoding.decoder import decode
from motionrec.tubes.decoding.online import decode_online
from motionrec.tubes.decoding.tuning import F1_SHARE, IOU_THRESHOLDS, candidates, quality, tune
from motionrec.tubes.metrics.liris import Matching
from motionrec.tubes.metrics.pairs import ROUNDING, Pairs, one_to_one
from motionrec.tubes.model import TubeModel

RESAMPLES = 300
CHANGES = [
    {"threshold": None},
    {"overlap_weight": 0.0},
    {"switch_cost": 0.0},
    {"rival_classes": True},
    {"min_score": -100.0},
    {"contrast": 0.0},
    {"empty_score": None},
    {"duplicate_overlap": None},
    {"max_gap": None},
    {"smoothing": 0.0},
    {"duration_power": 0.0},
    {"short_penalty": 0.0},
]


def decoder_choices(*overrides):
    with hydra.initialize_config_module("motionrec.conf", version_base="1.3"):
        return candidates(OmegaConf.to_container(hydra.compose("config", list(overrides)).decoder))


@dataclass(eq=False)
class Validation:
    """The validation videos of one run, as pairs of scored regions and truth, and their groups."""

    title: str
    videos: list
    groups: np.ndarray
    classes: list
    choices: dict
    context: list

    def tuned(self, choices):
        """For each half of the groups, the classes as tuned on the other half."""
        sides = [np.flatnonzero(self.groups % 2 != half) for half in (0, 1)]
        return [tune(choices, self.classes, [self.videos[row] for row in rows]) for rows in sides]

    @cached_property
    def baseline(self):
        return self.measure()

    def changed(self, change):
        choices = self.choices | {name: [value] for name, value in change.items()}
        return [tune(choices, self.classes, [])] * 2

    def measure(self, halves=None, online=False):
        """Quality, video-mAP at 0.2 and 0.5, and F1: as they are, and then in each resample of the groups."""
        decoding = partial(decode_online, context=self.context) if online else decode
        halves = halves or self.changed({})
        found = [
            decoding(*video, halves[group % 2]) for video, group in zip(self.videos, self.groups, strict=True)
        ]
        truth = [video for _, video in self.videos]
        # The Bayesian bootstrap weighs groups instead of drawing them, so that no class drops out.
        rng = np.random.default_rng(list(truth[0].video.encode()))
        weights = rng.exponential(size=(1 + RESAMPLES, self.groups.max() + 1))
        weights[0] = 1
        by_name = np.argsort([video.video for video in truth])
        table = weighted_metrics(Pairs(found, truth), weights[:, self.groups[by_name]])
        assert abs(table[0, 0] - quality(found, truth)) < 1e-3
        return 100 * table


def weighted_metrics(pairs, video_weights):
    found, true = video_weights[:, pairs.found.video], video_weights[:, pairs.truth.video]
    maps = []
    for iou in IOU_THRESHOLDS:
        close = np.flatnonzero(pairs.same_class & (pairs.tube_iou >= iou - ROUNDING))
        order = close[np.lexsort((-pairs.tube_iou[close], -pairs.found.score[pairs.found_index[close]]))]
        matched = pairs.found_index[one_to_one(pairs.found_index, pairs.true_index, order)]
        by_class = []
        for label in np.unique(pairs.truth.label):
            own = np.flatnonzero(pairs.found.label == label)
            own = own[np.argsort(-pairs.found.score[own])]
            gained = found[:, own] * np.isin(own, matched)
            precision = gained.cumsum(axis=1) / found[:, own].cumsum(axis=1)
            area = (gained[:, ::-1] * np.maximum.accumulate(precision[:, ::-1], axis=1)).sum(axis=1)
            by_class.append(area / true[:, pairs.truth.label == label].sum(axis=1))
        maps.append(np.mean(by_class, axis=0))
    correct = found[:, pairs.found_index[Matching(pairs).accepted()]].sum(axis=1)
    f1 = 2 * correct / (found.sum(axis=1) + true.sum(axis=1))
    return np.column_stack([(1 - F1_SHARE) * np.mean(maps, axis=0) + F1_SHARE * f1, maps[1], maps[4], f1])


def read_run(folder):
    config = at_home(read_config(folder))
    data, cache = config["data"], Path(config["cache_dir"])
    root = data["root"] or generate_rooms(cache / "samples", SampleSize(**data["sample"]))
    number = data["split"] if isinstance(data["split"], int) else 1
    dataset = read_dataset(root, data["first_frame"], data["attribute"], cache, number)
    clips = read_split(folder / SPLIT_FILE, dataset).val
    model = TubeModel.load(folder)
    return Validation(
        f"{Path(root).name if data['root'] else 'Generated'}, `{config['name']}`",
        [(replace(StoredScores(folder).read(clip), shapes=None), clip.truth) for clip in clips],
        np.unique([clip.group for clip in clips], return_inverse=True)[1],
        model.classes,
        decoder_choices(f"experiment={config['name']}"),
        model.detector.context,
    )


def print_row(title, cells):
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def print_table(runs):
    def print_change(title, measure):
        changes = [(measure(run) - run.baseline)[:, 0] for run in runs]
        print_row(title, [f"{change[0]:+z.1f} ± {change[1:].std():.1f}" for change in changes])

    print_row("", [run.title for run in runs])
    print_row("---", ["---"] * len(runs))
    print_row("Validation clips", [str(len(run.videos)) for run in runs])
    print_row("Quality", [f"{run.baseline[0, 0]:.1f}" for run in runs])
    print_change("Tuned", lambda run: run.measure(run.tuned(run.choices)))
    print_change("Online", lambda run: run.measure(online=True))
    for change in CHANGES:
        [(name, value)] = change.items()
        title = f"`{name}={'null' if value is None else str(value).lower()}`"
        print_change(title, lambda run, change=change: run.measure(run.changed(change)))
    paper = decoder_choices("experiment=liris_paper")
    print_change("`decoder=paper`", lambda run: run.measure(run.tuned(paper)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", nargs="*", type=Path, help="folders that a tube experiment wrote")
    if folders := parser.parse_args().runs:
        print_table([read_run(folder) for folder in folders])
    else:
        print("Skipped: name the folders of finished runs.")
