"""`experiment=lameness`: cross-validate a classifier by subject, then train the final one."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from omegaconf import OmegaConf
from rich.table import Table
from rich.text import Text

from motionrec.core.errors import InputError
from motionrec.core.precision import lightning_precision
from motionrec.gait.classifier import Classes, Classifier, Example
from motionrec.gait.recipe import Recipe
from motionrec.gait.recordings import ReadOptions, Recording, read_recording
from motionrec.gait.strides import find_strides
from motionrec.gait.study import Fold, Outcome, accuracy, confusion, results_table, split
from motionrec.gait.windows import INPUTS, Encoding
from motionrec.io.recording_labels import Labelled, read_recording_labels
from motionrec.report.page import write_page
from motionrec.training.checkpoints import reseed
from motionrec.training.lameness import KeepBest, LamenessData, LamenessModule
from motionrec.training.run import Run


@dataclass(frozen=True)
class _Data:
    """The recordings, as one input."""

    encoding: Encoding
    classes: Classes
    subjects: list[str]
    examples: list[Example]
    gaits: list[str]
    skipped: list[str]

    def of(self, subjects: Collection[int]) -> list[Example]:
        return [example for example in self.examples if example.subject in subjects]


def run_lameness(run: Run) -> dict[str, Any]:
    config = cast(dict[str, Any], OmegaConf.to_container(run.config, resolve=True))
    recipe, study = Recipe.of(config["recipe"]), config["study"]
    inputs = _listed(config["data"]["input"])
    if not inputs or not set(inputs) <= set(INPUTS):
        raise InputError(f"unknown input {inputs}", place="data.input", remedy=f"Use {', '.join(INPUTS)}.")
    if not (isinstance(study["seeds"], int) and study["seeds"] >= 1):
        raise InputError(f"is {study['seeds']}", place="study.seeds", remedy="Give how many seeds to run.")
    mirroring = _listed(recipe.mirror if study["mirroring"] is None else study["mirroring"])
    sets = [_load(run, config, input, recipe) for input in inputs]
    seeds = range(run.config.seed, run.config.seed + study["seeds"])
    splits = [split(sets[0].examples, study["folds"], seed) for seed in seeds]
    outcomes = [
        _cross_validate(run, data, replace(recipe, mirror=mirror), splits)
        for data in sets
        for mirror in mirroring
    ]
    everyone = frozenset().union(*(fold.test for fold in splits[0]))
    held_out = splits[0][0].validation if recipe.training.keep_best else frozenset()
    fold = Fold(frozenset(), held_out, everyone - held_out)
    final = _train(run, "final", sets[0], replace(recipe, mirror=mirroring[-1]), fold)
    final.gaits, final.generated = sets[0].gaits, run.generated
    if run.is_main:
        final.save(run.folder)
        _present(run, sets[0], outcomes, splits[0], recipe)
    metrics: dict[str, Any] = outcomes[len(mirroring) - 1].metrics()
    for outcome in outcomes if len(outcomes) > 1 else ():
        name = f"test/accuracy_{outcome.input}{'_mirrored' * outcome.mirror}"
        metrics[name] = outcome.metrics()["test/accuracy"]
    return metrics | {
        "recordings": len(sets[0].examples),
        "subjects": len(everyone),
        "skipped": len(sets[0].skipped),
    }


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _root(run: Run, config: dict[str, Any], input: str) -> Path:
    if run.data_root:
        return run.data_root
    from motionrec.samples.lameness import Herd, herd_folder, write_examination

    if run.is_main:
        write_examination(run.folder / "sample")
    return herd_folder(run.cache, Herd(**config["data"]["sample"]), fitted=input != "markers")


def _load(run: Run, config: dict[str, Any], input: str, recipe: Recipe) -> _Data:
    settings = config["data"]
    listed = read_recording_labels(_root(run, config, input), settings["table"], settings["classes"])
    options = ReadOptions(**{name: settings[name] for name in ("fps", "individual", "unit", "up")})
    recordings = [read_recording(one.path, replace(options, fps=one.fps or options.fps)) for one in listed]
    _refuse_copies(listed, recordings)
    encoding = Encoding.of(recordings, input, recipe.windows)
    classes = Classes.of([one.label for one in listed], settings["opposites"])
    subjects = sorted({one.subject for one in listed}, key=lambda name: (len(name), name))
    labels = [classes.names.index(one.label) for one in listed]
    if config["study"]["shuffle_labels"]:
        labels = np.random.default_rng(run.config.seed).permutation(labels).tolist()
    examples, skipped = [], []
    for one, label, recording in zip(listed, labels, recordings, strict=True):
        if len((windows := encoding.cut(recording)).values):
            examples.append(Example(windows, label, subjects.index(one.subject)))
        else:
            skipped.append(recording.name)
            run.console.print(f"{one.path} is too short for one window, and was left out.", soft_wrap=True)
    some = recordings[:: 1 + len(recordings) // 40]
    counts = Counter(stride.gait for recording in some for stride in find_strides(recording.track))
    gaits = [gait for gait, count in counts.items() if count > counts.total() / 10]
    return _Data(encoding, classes, subjects, examples, gaits, skipped)


def _refuse_copies(listed: Sequence[Labelled], recordings: Sequence[Recording]) -> None:
    """A copy under another subject's name would put one animal on both sides of a split."""
    first: dict[int, Labelled] = {}
    for one, recording in zip(listed, recordings, strict=True):
        other = first.setdefault(hash(recording.points.positions.tobytes()), one)
        if other.subject != one.subject:
            problem = f"it is a copy of {other.path}, but is listed under another subject"
            raise InputError(problem, file=one.path, remedy="Correct the subject, or delete one row.")


def _cross_validate(run: Run, data: _Data, recipe: Recipe, splits: Sequence[Sequence[Fold]]) -> Outcome:
    shape = (len(splits), len(splits[0]), *[len(data.classes.names)] * 2)
    outcome = Outcome(data.encoding.input, recipe.mirror, np.zeros(shape, int), np.zeros(shape, int))
    for seed, index in np.ndindex(shape[:2]):
        fold = splits[seed][index]
        stage = f"{outcome.input}{'-mirrored' * recipe.mirror}/seed{run.config.seed + seed}/fold{index + 1}"
        classifier = _train(run, stage, data, recipe, fold)
        outcome.validation[seed, index] = confusion(classifier, data.of(fold.validation))
        classifier.fit_statistics(data.of(fold.training | fold.validation))
        outcome.test[seed, index] = confusion(classifier, data.of(fold.test))
        run.console.print(f"{stage} of {shape[1]}: {accuracy(outcome.test[seed, index]):.1%}")
    return outcome


def _train(run: Run, stage: str, data: _Data, recipe: Recipe, fold: Fold) -> Classifier:
    reseed(run.config.seed, stage, "weights")
    classifier, examples = Classifier(data.encoding, data.classes, recipe), data.of(fold.training)
    run.fit(
        stage,
        LamenessModule(classifier, stage),
        LamenessData(examples, classifier),
        [KeepBest(data.of(fold.validation))] if recipe.training.keep_best else [],
        max_epochs=recipe.training.epochs,
        precision=lightning_precision(run.config.trainer.accelerator),
        enable_progress_bar=False,
    )
    classifier.cpu().eval().fit_statistics(examples)
    return classifier


def _present(
    run: Run, data: _Data, outcomes: Sequence[Outcome], folds: Sequence[Fold], recipe: Recipe
) -> None:
    alone = all(len(fold.test) == 1 for fold in folds)
    names = [data.subjects[min(fold.test)] if alone else str(i + 1) for i, fold in enumerate(folds)]
    tables = {
        "Accuracy (%)": [
            ["Subject" if alone else "Fold", *(o.name for o in outcomes)],
            *results_table(outcomes, names),
        ]
    }
    for outcome in outcomes:
        counts = outcome.test.sum((0, 1)).astype(str).tolist()
        rows = [[name, *row] for name, row in zip(data.classes.names, counts, strict=True)]
        tables[f"Confusion: {outcome.name}"] = [["true \\ predicted", *data.classes.names], *rows]
    for title, (header, *rows) in tables.items():
        table = Table(*header, title=title)
        for row in rows:
            table.add_row(*map(Text, row))
        run.console.print(table)
        run.log_table(title, header, rows)
    write_page(
        run.folder / "report.html",
        "lameness.html",
        title="Lameness classifier",
        generated=run.generated,
        accuracies=tables["Accuracy (%)"],
        outcomes=outcomes,
        data=data,
        recipe=recipe,
        shuffled=run.config.study.shuffle_labels,
    )
