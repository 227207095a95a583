import json
import shutil

import pytest
import torch
from typer.testing import CliRunner

import motionrec
from motionrec import InputError
from motionrec.cli.main import app
from motionrec.io.tubes.tubes_json import write_tubes
from motionrec.samples.lameness import Herd, herd_folder


def test_the_test_videos_get_the_figures_of_the_run(tiny_run, rooms, tmp_path):
    result = CliRunner().invoke(app, ["evaluate", str(tiny_run), str(rooms), "--out", str(tmp_path)])
    assert "test/video_map_50" in result.output
    trained, measured = (json.loads((folder / "metrics.json").read_text()) for folder in (tiny_run, tmp_path))
    shared = [name for name in measured if name.startswith("test/")]
    assert any(measured[name] for name in shared)
    assert [measured[name] for name in shared] == pytest.approx([trained[name] for name in shared], abs=1e-6)
    assert "2 videos, with" in (tmp_path / "report.html").read_text()
    for folder in (tiny_run, tmp_path):
        scored = motionrec.score(folder / "tubes", rooms).metrics
        assert [scored[name.removeprefix("test/")] for name in shared] == [measured[name] for name in shared]


def test_scoring_what_detect_finds_gives_the_figures_of_evaluate(tiny_run, rooms, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    detector = motionrec.load_detector(tiny_run, "cpu")
    scored = motionrec.score([detector(video) for video in rooms.glob("test/*/")], rooms).evaluation.flat(
        "test/"
    )
    measured = motionrec.evaluate(tiny_run, rooms, device="cpu")
    assert any(scored.values()) and scored == pytest.approx(
        {name: measured[name] for name in scored}, abs=1e-3
    )


def test_videos_that_the_model_has_seen_are_never_counted(tiny_run, rooms, tmp_path):
    metrics = motionrec.evaluate(tiny_run, rooms, videos="all")
    assert metrics["videos"] == 2
    assert "5 videos that the model was trained or tuned on were left out" in metrics["warnings"]
    with pytest.raises(InputError, match="all of these videos"):
        motionrec.evaluate(
            tiny_run, shutil.copytree(rooms, tmp_path / "other", ignore=shutil.ignore_patterns("test"))
        )


@pytest.mark.parametrize("masks", [None, "motion"])
def test_without_true_masks_none_are_made_unless_asked_for(tiny_run, film, tube, tmp_path, masks):
    (tmp_path / "data").mkdir()
    film(tmp_path / "data/a.mp4")
    write_tubes(tmp_path / "data/a.tubes.json", motionrec.VideoTubes("a", [tube("wave")]))
    motionrec.evaluate(tiny_run, tmp_path / "data", out=tmp_path / "out", masks=masks)
    tubes = motionrec.read_tubes(tmp_path / "out/tubes/a.tubes.json").tubes
    assert {bool(one.masks) for one in tubes} == {bool(masks)}


def test_a_runs_own_results_are_not_replaced(tiny_run, rooms):
    with pytest.raises(InputError, match="holds a training run"):
        motionrec.evaluate(tiny_run, rooms, out=tiny_run, overwrite=True)


def test_results_belong_to_one_model_and_to_the_datas_contents(rooms, tmp_path, monkeypatch):
    monkeypatch.setattr("motionrec.workflows.evaluate._evaluate_tubes", lambda *_: {})
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "model.pt").write_text(name)
    motionrec.evaluate(tmp_path / "first", rooms, out=tmp_path / "out")
    copy = shutil.copytree(rooms, tmp_path / "copy", copy_function=shutil.copy)
    motionrec.evaluate(tmp_path / "first", copy, out=tmp_path / "out")
    with pytest.raises(InputError, match="--overwrite"):
        motionrec.evaluate(tmp_path / "second", rooms, out=tmp_path / "out")


def test_a_lameness_classifier_is_evaluated_too(real_data, tmp_path):
    herd = herd_folder(tmp_path, Herd(horses=1, trials=1, seconds=6), fitted=False)
    run = real_data / "released/0b5783f/lameness"
    result = CliRunner().invoke(app, ["evaluate", str(run), str(herd), "--out", str(tmp_path / "out")])
    assert "test/accuracy" in result.output
    assert json.loads((tmp_path / "out/metrics.json").read_text())["test/accuracy"] > 1 / 5
    assert (tmp_path / "out/report.html").exists()
    with pytest.raises(InputError, match="takes no option attribute"):
        motionrec.evaluate(run, herd, attribute="action")
