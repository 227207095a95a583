import csv
import json
import shutil
import sys

import pytest
import pytorch_lightning as pl
import torch

import motionrec
from motionrec.body.gaits import Gait
from motionrec.io.files.tables import write_csv
from motionrec.io.files.weights import load_weights
from motionrec.samples.lameness import record, write_markers
from motionrec.training.lameness.datamodule import LabelledRecording, LamenessDataModule
from motionrec.training.lameness.evaluation import evaluate_classifier
from motionrec.training.lameness.module import LamenessModule

LAMENESS = {"sound": 0, "LF": 0.04, "RF": 0.04, "RH": 0.02}
POINTS = [
    "poll",
    "withers",
    "croup",
    "left_fore_hoof",
    "right_fore_hoof",
    "left_hind_hoof",
    "right_hind_hoof",
]
QUICK = [
    "experiment=lameness",
    "recipe.training.epochs=2",
    "recipe.network.width=16",
    "recipe.training.min_windows=256",
    "trainer.accelerator=cpu",
]


def trot(horse, limb="sound", size=0, **settings):
    gait = Gait(
        **{"seconds": 4, "fps": 30, **settings}, horse=horse, lame_limb=limb if size else None, lameness=size
    )
    return record(motionrec.load_model(), gait)[:, POINTS]


def write_herd(root, horses, lameness=LAMENESS):
    rows = []
    for name, horse in horses.items():
        for trial, (label, size) in enumerate(lameness.items()):
            write_markers(root / f"{len(rows)}.csv", trot(horse, label, size, trial=trial))
            rows.append([len(rows), name, label])
    write_csv(root / "labels.csv", ["file", "subject", "label"], rows)
    return root


@pytest.fixture(scope="module")
def herd(tmp_path_factory):
    return write_herd(tmp_path_factory.mktemp("herd"), {"<b>Ada": 0, "Bo": 1, "Cy": 2})


@pytest.fixture(scope="module")
def finished(herd, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    return folder, motionrec.train(*QUICK, f"data.root={herd}", out=folder)


def assert_same_classifier(first, second):
    weights = (motionrec.load_classifier(folder).state_dict() for folder in (first, second))
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_two_processes_train_what_one_does_and_log_every_fold(herd, finished, tmp_path, wandb_records):
    lab = ["trainer=ddp", "logger=wandb", "logger.mode=offline"]
    assert motionrec.train(*QUICK, f"data.root={herd}", *lab, out=tmp_path / "run") == finished[1]
    assert_same_classifier(tmp_path / "run", finished[0])
    items = [item for record in wandb_records(tmp_path / "run") for item in record.history.item]
    logged = [item.key or item.nested_key[0] for item in items]
    for curve in ("train/loss", "val/accuracy"):
        assert [logged.count(f"markers-mirrored/seed0/fold{fold}/{curve}") for fold in (1, 2, 3)] == [2, 2, 2]
    assert {"confusion/markers, mirrored_table", "Accuracy (%)", "test/accuracy"} <= set(logged)


def test_a_stopped_run_with_a_damaged_checkpoint_ends_the_same(herd, finished, tmp_path, monkeypatch):
    def stop_in_the_second_epoch(module):
        if module.current_epoch == 1:
            raise InterruptedError

    shutil.copytree(finished[0], tmp_path, dirs_exist_ok=True)
    for name in ("classifier.pt", "checkpoints/final.ckpt"):
        (tmp_path / name).unlink()
    overrides = [*QUICK, f"data.root={herd}", "checkpoint_seconds=0"]
    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(LamenessModule, "on_train_epoch_end", stop_in_the_second_epoch)
        motionrec.train(*overrides, out=tmp_path)
    damaged = next(tmp_path.glob("checkpoints/*fold2.ckpt"))
    damaged.write_bytes(damaged.read_bytes()[:-99])
    assert motionrec.train(*overrides, out=tmp_path) == finished[1]
    assert_same_classifier(tmp_path, finished[0])


def test_the_report_opens_offline(finished, open_page):
    page = open_page(finished[0] / "report.html")
    assert page.get_by_role("cell", name="<b>Ada").count() == 1
    counts = page.get_by_role("table", name="markers, mirrored").locator("td[style]").all_inner_texts()
    assert sum(map(int, counts)) == finished[1]["recordings"] == 12


def test_every_recording_has_its_held_out_prediction(finished):
    with (finished[0] / "predictions.csv").open() as table:
        rows = list(csv.DictReader(table))
    assert sorted(row["file"] for row in rows) == sorted(f"{number}.csv" for number in range(12))
    assert len({(row["subject"], row["fold"]) for row in rows}) == 3
    assert sum(row["truth"] == row["prediction"] for row in rows) / 12 == finished[1]["test/accuracy"]
    found = [row["prediction"] not in ("sound", "") for row in rows if row["truth"] != "sound"]
    assert sum(found) / 9 == finished[1]["test/sensitivity"]


def test_a_run_ends_with_a_classifier_for_gait(finished, tmp_path):
    assert finished[1]["test/accuracy"] >= 0.9 and not finished[1]["generated_sample"]
    moved = shutil.copytree(finished[0], tmp_path / "moved")

    def classified(markers):
        write_markers(tmp_path / "new.csv", markers)
        out = tmp_path / str(markers.fps)
        motionrec.analyse_gait(tmp_path / "new.csv", run=moved, out=out)
        return json.loads((out / "gait.json").read_text())

    fields = classified(trot(3, "LH", 0.02, fps=100))
    assert fields["prediction"] == "LH"  # a class that it has met only in mirror images
    assert sum(fields["probabilities"].values()) == pytest.approx(1)
    fields = classified(trot(3, kind="walk"))
    assert fields["prediction"] is None and "seen only trot" in json.dumps(fields)


def test_a_loaded_classifier_takes_markers_or_a_file(herd, finished):
    classifier = motionrec.load_classifier(str(finished[0]))
    prediction = classifier.classify(motionrec.read_points(herd / "1.csv"))
    assert prediction == classifier.classify(str(herd / "1.csv"))
    assert repr(prediction).startswith("Prediction(LF, ") and len(repr(classifier)) < 100
    assert prediction.to_dataframe().set_index("class")["probability"].to_dict() == prediction.probabilities
    assert [bar.get_width() for bar in prediction.plot().patches] == list(prediction.probabilities.values())


def test_evaluation_leaves_out_trained_subjects_and_counts_abstentions(herd, finished, tmp_path):
    assert evaluate_classifier(finished[0], herd, tmp_path)["subjects_seen_in_training"] == 3
    assert "trained on every one" in (tmp_path / "report.html").read_text()
    data = write_herd(tmp_path / "data", {"bo": 7, "Cy renamed": 2, "Di": 3}, {"sound": 0, "LF": 0.04})
    write_markers(data / "5.csv", trot(3, kind="walk"))
    metrics = evaluate_classifier(finished[0], data, tmp_path)
    assert (metrics["subjects"], metrics["subjects_left_out"], metrics["subjects_seen_in_training"]) == (
        1,
        2,
        0,
    )
    assert metrics["test/accuracy"] == metrics["test/abstention_rate"] == 0.5


def test_fine_tuning_keeps_the_network_and_tests_only_new_subjects(finished, tmp_path):
    data = write_herd(tmp_path / "data", {"Bo": 1, "Di": 3, "Ed": 4, "Flo": 5}, {"sound": 0, "RH": 0.02})
    overrides = [*QUICK, f"data.root={data}", f"init_from={finished[0]}", "optimizer.lr=1e-9"]
    metrics = motionrec.train(*overrides, "trainer.max_epochs=1", out=tmp_path / "run")
    assert "fold_3/test/accuracy" in metrics and "fold_4/test/accuracy" not in metrics
    before, after = map(motionrec.load_classifier, (finished[0], tmp_path / "run"))
    assert after.classes.names == ("sound", "RH", "LH") and before.trained_on < after.trained_on
    rows = [before.classes.names.index(name) for name in after.classes.names]
    torch.testing.assert_close(after.network.head.weight, before.network.head.weight[rows])
    torch.testing.assert_close(after.network.units[1].spatial, before.network.units[1].spatial)
    with pytest.raises(motionrec.InputError, match=r"Add recipe\.network\.width=16"):
        motionrec.train(*overrides, "recipe.network.width=8", out=tmp_path / "other")


def test_the_best_epoch_on_validation_is_kept(herd, tmp_path):
    paper = [
        "recipe=paper",
        "recipe.network.units=1",
        "recipe.training.epochs=3",
        "recipe.training.min_windows=0",
    ]
    motionrec.train(*QUICK, f"data.root={herd}", *paper, out=tmp_path)
    with next(tmp_path.glob("logs/*/metrics.csv")).open() as log:
        curve = [float(row["final/val/accuracy"]) for row in csv.DictReader(log) if row["final/val/accuracy"]]
    best = load_weights(tmp_path / "checkpoints" / "final-best.ckpt")
    assert len(curve) == 3 and best["epoch"] == curve.index(max(curve)) < 2
    head = motionrec.load_classifier(tmp_path).network.head.weight
    assert torch.equal(head, best["state_dict"]["classifier.network.head.weight"])


class OwnData(LamenessDataModule):
    def read(self, input):
        return [
            LabelledRecording(motionrec.read_points(self.root / f"{n}.csv"), f"horse {n // 4}", "ab"[n % 2])
            for n in range(12)
        ]


class OwnNetwork(torch.nn.Module):
    def __init__(self, channels, partitions, classes, architecture):
        super().__init__()
        self.head = torch.nn.Linear(channels * partitions.shape[-1], classes)

    def forward(self, windows):
        return self.head(windows.flatten(2)).mean(1)


class OwnLoss(torch.nn.Module):
    def forward(self, logits, targets):
        return 0 * logits.sum() + 7


class OwnCallback(pl.Callback):
    def on_train_epoch_end(self, trainer, module):
        module.log(
            "own", trainer.callback_metrics["train/loss"] + type(trainer.optimizers[0]).__name__.count("SGD")
        )


def test_a_users_own_parts_are_used(herd, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "own", sys.modules[__name__])
    parts = ["data._target_=own.OwnData", "model.network._target_=own.OwnNetwork", "optimizer=sgd"]
    parts += ["model.loss._target_=own.OwnLoss", "+callbacks.own._target_=own.OwnCallback"]
    motionrec.train(*QUICK, f"data.root={herd}", *parts, out=tmp_path)
    with next(tmp_path.glob("logs/*/metrics.csv")).open() as log:
        assert {row["final/own"] for row in csv.DictReader(log)} == {"", "8.0"}
    with pytest.raises(motionrec.InputError, match="network of your own"):
        motionrec.load_classifier(tmp_path)
    assert motionrec.load_classifier(tmp_path, OwnNetwork).classify(herd / "1.csv").label in ("a", "b")


def test_table_1_on_fits_of_the_sample(tmp_path):
    small = ["recipe.training.epochs=1", "recipe.network.width=8", "recipe.network.units=1", "study.seeds=1"]
    sample = ["data.sample.horses=3", "data.sample.seconds=2", "data.input=[pose,joints]"]
    metrics = motionrec.train("experiment=lameness_table1", *small, *sample, out=tmp_path)
    columns = {f"test/accuracy_{input}{how}" for input in ("pose", "joints") for how in ("", "_mirrored")}
    assert metrics["generated_sample"] and columns <= set(metrics)
    assert "generated sample" in (tmp_path / "report.html").read_text()
    assert motionrec.load_classifier(tmp_path).encoding.input == "pose"


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("data.input=pose", "needs a fit"),
        ("data.input=video", "data.input cannot be"),
        ("study.folds=9", "9 folds"),
        ("recipe.network.kernel=4", "must be odd"),
        ("+recipe.network.widht=4", "no setting recipe.network.widht"),
        ("+model.loss.smoothing=1", "no setting model.loss.smoothing"),
        ("study.seeds=many", "study.seeds cannot be"),
    ],
)
def test_bad_settings_are_named(herd, tmp_path, override, words):
    with pytest.raises(motionrec.InputError, match=words):
        motionrec.train(*QUICK, f"data.root={herd}", override, out=tmp_path)


def test_a_copy_under_another_subject_is_refused(tmp_path):
    for name in "ab":
        write_markers(tmp_path / "data" / f"{name}.csv", trot(0, seconds=1))
    write_csv(tmp_path / "data" / "labels.csv", ["file", "subject", "label"], ["a1x", "b2y"])
    with pytest.raises(motionrec.InputError, match="is a copy of"):
        motionrec.train(*QUICK, f"data.root={tmp_path / 'data'}", out=tmp_path / "run")


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize(("name", "least"), [("strides", 0.9), ("paper", 0.01)])
def test_training_on_cuda(herd, tmp_path, name, least):
    overrides = [*QUICK[:-1], f"recipe={name}", f"data.root={herd}", "trainer.accelerator=gpu"]
    assert motionrec.train(*overrides, out=tmp_path)["test/accuracy"] >= least
