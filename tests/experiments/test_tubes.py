import json
import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
import torch

import motionrec
from motionrec import InputError
from motionrec.core import rle
from motionrec.io.tubes.datasets import read_dataset
from motionrec.samples.figures import gesture
from motionrec.samples.scenes import cast
from motionrec.training.tubes.clip_store import ClipStore
from motionrec.training.tubes.modules import TubeModule
from motionrec.tubes.model import TubeModel


def tubes_of(folder):
    return {file.name: json.loads(file.read_text())["tubes"] for file in (folder / "tubes").iterdir()}


@pytest.mark.parametrize("experiment", ["liris_hms", "liris_ss"])
def test_an_experiment_on_the_sample_leaves_a_whole_run_folder(tmp_path, rooms, experiment):
    metrics = motionrec.train(f"experiment={experiment}", "+preset=tiny", out=tmp_path / "run")
    assert json.loads((tmp_path / "run/metrics.json").read_text())["generated_sample"] is True
    assert {"test/liris_f1", "test/video_map_50", "test/frame_map_50", "val/liris_f1"} <= metrics.keys()
    assert "generated sample" in (tmp_path / "run/report.html").read_text()
    result = motionrec.detect(
        rooms / "test/vid0006", run=tmp_path / "run", out=tmp_path / "out", report=False
    )
    assert result.videos["vid0006"].frames == 40


def test_decoding_again_runs_no_network_and_follows_the_new_settings(tiny_run, rooms, tmp_path, monkeypatch):
    monkeypatch.delattr(ClipStore, "prepare")
    motionrec.train(
        "experiment=tubes", f"data.root={rooms}", f"reuse={tiny_run}", "decoder.threshold=0.99", out=tmp_path
    )
    assert any(tubes_of(tiny_run).values()) and not any(tubes_of(tmp_path).values())
    assert TubeModel.load(tmp_path).classes[0].decoder.threshold == 0.99


def test_binary_maps_made_elsewhere_become_the_proposals_and_masks(rooms, eager, tmp_path):
    block = np.zeros((240, 320), np.uint8)
    block[60:180, 80:160] = 1
    for clip in read_dataset(rooms).clips:
        folder = tmp_path / "maps" / clip.path.name
        folder.mkdir(parents=True)
        for frame in range(clip.truth.frames):
            cv2.imwrite(str(folder / f"{frame}.png"), block)
    overrides = [f"proposals.maps={tmp_path / 'maps'}", "proposals.refinements=0"]
    motionrec.train("experiment=liris_hms", *eager, *overrides, out=tmp_path / "run")
    tubes = [tube for own in tubes_of(tmp_path / "run").values() for tube in own]
    assert tubes
    assert all(rle.iou(mask, rle.encode(block)) > 0.9 for tube in tubes for mask in tube["masks"])


def test_the_two_circles_differ_only_in_the_order_of_their_poses():
    for phase in np.linspace(0, 6, 7):
        assert gesture("circle inward", phase) == pytest.approx(gesture("circle outward", -phase))


def test_the_sample_has_concurrent_actions_bystanders_and_empty_videos():
    scenes = [cast(100, np.random.default_rng([0, index])) for index in range(66)]
    actions = [list({action for person in people for action, _ in person.parts}) for people in scenes]
    together = [
        a.label == b.label
        for own in actions
        for a in own
        for b in own
        if a is not b and a.start <= b.start < a.end
    ]
    assert any(together) and not all(together)
    assert not all(actions)
    assert any(person.speed and not person.parts for people in scenes for person in people)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("experiment", ["tubes", "liris_hms", "liris_ss"])
def test_a_model_trained_with_cuda_detects_on_either_device(tmp_path, rooms, experiment):
    settings = [f"data.root={rooms}", "trainer.accelerator=cuda", "callbacks.decode_tubes.masks=none"]
    motionrec.train(f"experiment={experiment}", "+preset=tiny", *settings, out=tmp_path)
    for device in ("cpu", "cuda"):
        result = motionrec.detect(rooms / "test/vid0006", run=tmp_path, masks="none", device=device)
        assert result.videos["vid0006"].frames == 40


def test_one_labelled_video_is_enough_to_train(rooms, tmp_path):
    shutil.copytree(rooms / "test/vid0006", tmp_path / "data/vid0006")
    shutil.copy(rooms / "test/vid0006.tubes.json", tmp_path / "data")
    motionrec.train(
        "experiment=tubes", "+preset=tiny", f"data.root={tmp_path / 'data'}", out=tmp_path / "run"
    )
    assert "too few videos" in (tmp_path / "run/report.html").read_text()
    assert TubeModel.load(tmp_path / "run").labels


def test_training_logs_a_validation_curve(tiny_run):
    log = pd.read_csv(next(tiny_run.glob("logs/*/metrics.csv")))
    assert log[["val/loss", "val/sampled_frame_map"]].notna().all(axis=1).sum() == 1


def test_fine_tuning_keeps_what_was_learnt_of_each_class_and_holds_out_no_video_that_was_seen(
    tiny_run, rooms, tmp_path
):
    data = shutil.copytree(rooms, tmp_path / "data")
    for labels in [*data.rglob("*.xml"), *data.rglob("*.tubes.json")]:
        labels.write_text(labels.read_text().replace("wave", "a new class"))
    overrides = [f"data.root={data}", f"init_from={tiny_run}", "optimizer.lr=0", "analysis.side=110"]
    motionrec.train("experiment=tubes", *overrides, "trainer.fast_dev_run=true", out=tmp_path / "run")
    before, after = TubeModel.load(tiny_run), TubeModel.load(tmp_path / "run")
    assert set(after.labels) ^ set(before.labels) == {"wave", "a new class"}
    for label in set(before.labels) - {"wave"}:
        rows = [
            model.detector.network.predict.weight[5 + model.labels.index(label)] for model in (before, after)
        ]
        assert torch.equal(*rows)
    assert torch.equal(*(model.detector.classifier.means[0] for model in (before, after)))
    assert torch.equal(*(model.detector.network.flow.backbone.conv_stem.weight for model in (before, after)))
    assert json.loads((tmp_path / "run/split.json").read_text())["val"] == []


@pytest.mark.parametrize(
    "override", ["init_from={run} network.backbones.flow=resnet18", "reuse={run} schedule.passes=3"]
)
def test_an_override_that_an_earlier_run_has_settled_is_refused(tiny_run, eager, tmp_path, override):
    with pytest.raises(InputError, match="cannot change"):
        motionrec.train("experiment=tubes", *eager, *override.format(run=tiny_run).split(), out=tmp_path)


def test_a_split_file_that_has_changed_is_noticed(tiny_run, eager, tmp_path):
    split = json.loads((tiny_run / "split.json").read_text())
    overrides = ["experiment=tubes", *eager, f"data.split={tmp_path}/split.json", "trainer.fast_dev_run=true"]
    (tmp_path / "split.json").write_text(json.dumps(split))
    motionrec.train(*overrides, out=tmp_path / "run")
    split["test"].append(split["train"].pop())
    (tmp_path / "split.json").write_text(json.dumps(split))
    with pytest.raises(InputError, match="their split changed"):
        motionrec.train(*overrides, out=tmp_path / "run")


def test_the_papers_config_runs_with_none_of_our_additions(tmp_path, monkeypatch):
    seen = {}

    def inspect_step(module, batch, index):
        terms = module.loss(module(*batch), batch[2])
        learns = torch.autograd.grad(
            terms["person"], [*module.detector.network.appearance.parameters()], allow_unused=True
        )
        seen.update(smoothing=module.loss.label_smoothing, person=any(one is not None for one in learns))

    monkeypatch.setattr(TubeModule, "on_train_batch_start", inspect_step)
    small = [
        "analysis.rate=2",
        "proposals.search.max_boxes=4",
        "sampling.positives=2",
        "sampling.negatives=2",
        "svm.frames=4",
    ]
    metrics = motionrec.train(
        "experiment=liris_paper", "+preset=tiny", *small, "trainer.fast_dev_run=true", out=tmp_path
    )
    assert "test/liris_f1" in metrics
    assert seen == {"smoothing": 0, "person": False}
    proposals = TubeModel.load(tmp_path).design.proposals
    assert (proposals.power_set, proposals.max_components, proposals.refinements) == (None, None, 0)
