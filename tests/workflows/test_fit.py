import json
import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import motionrec
from motionrec import InputError
from motionrec.body.load import BUILT_IN, load_model
from motionrec.cli.main import app
from motionrec.core.camera import Camera
from motionrec.fitting import fit as fitting
from motionrec.fitting.inputs import load
from motionrec.io.horses.body_models import write_model
from motionrec.io.horses.calibration import read_calibration
from motionrec.io.horses.trials import Trial, find_trials
from motionrec.io.video.masks import read_masks
from motionrec.io.video.reader import open_video, write_video
from motionrec.samples.studio import POINTS


def test_the_command_writes_every_output(studio_folder, tmp_path):
    markers = tmp_path / "markers.csv"
    markers.write_text((studio_folder / "markers.csv").read_text().replace("nose_", "<script>_"))
    arguments = [
        "fit",
        "--out",
        tmp_path,
        "--vertices",
        "--markers",
        markers,
        "--calibration",
        studio_folder / "calibration.toml",
    ]
    for option, file in [
        ("video", "side.mp4"),
        ("keypoints", "front.csv"),
        ("keypoints", "side.csv"),
        ("masks", "side_masks.mp4"),
    ]:
        arguments += [f"--{option}", studio_folder / file]
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert "Unmatched names" in done.output
    stored, fit = np.load(tmp_path / "fit.npz", allow_pickle=False), motionrec.read_fit(tmp_path)
    assert (stored["poses"].shape, stored["keypoints_2d"].shape) == ((8, 108), (2, 8, len(POINTS), 2))
    assert stored["vertices"].shape == (8, stored["faces"].max() + 1, 3)
    assert (fit.fps, fit.camera_names, len(fit.marker_names)) == (30, ["side", "front"], len(POINTS) - 1)
    summary = json.loads((tmp_path / "fit.json").read_text())
    assert summary["unmatched"] == ["<script>"]
    assert summary["metrics"]["side/iou"] > 0.95
    assert "&lt;script&gt;" in (tmp_path / "report.html").read_text()
    assert [open_video(tmp_path / f"overlay_{name}.mp4").count() for name in fit.camera_names] == [8, 8]
    assert (tmp_path / "fit.glb").read_bytes()[:4] == b"glTF"


def test_a_users_model_is_reproduced_from_betas_and_poses(studio_folder, tmp_path):
    fit = motionrec.fit(
        out=tmp_path, markers=studio_folder / "markers.csv", model=BUILT_IN, vertices=True
    ).fit
    posed = load_model()(*map(torch.tensor, (fit.betas, fit.poses, fit.trans)))
    np.testing.assert_allclose(np.load(tmp_path / "fit.npz")["vertices"], posed, atol=1e-5)
    source = load_model().source
    write_model(tmp_path / "other.npz", replace(source, shape_dirs=source.shape_dirs[..., ::-1]))
    motionrec.export_model(tmp_path / "own.glb", tmp_path)
    with pytest.raises(InputError, match="another model"):
        motionrec.export_model(tmp_path / "other.glb", tmp_path, model=tmp_path / "other.npz")


def test_keypoints_alone_say_what_is_assumed(studio_folder, tmp_path):
    keypoints = shutil.copy(studio_folder / "side.csv", tmp_path / "clip.csv")
    result = motionrec.fit(out=tmp_path, keypoints=keypoints, report=False)
    stored = motionrec.read_fit(tmp_path)
    assert stored.scale == "assumed" and "30 frames/s is assumed" in stored.notes[0]
    assert all(word in " ".join(result.notes) for word in ("--height", "--fps", "focal length"))


def test_the_command_loads_no_torch(studio_folder, tmp_path):
    inputs = {"markers": "markers.csv", "calibration": "calibration.toml", "masks": "side_masks.mp4"}
    options = [f"--{name}={studio_folder / file}" for name, file in inputs.items()]
    script = "import sys; from motionrec.cli.main import app; app(standalone_mode=False); "
    script += "assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, "fit", *options, f"--out={tmp_path / 'fit'}"], check=True)
    assert (tmp_path / "fit/overlay_side.mp4").exists()


def test_a_killed_fit_resumes_to_the_same_result(studio_folder, tmp_path, monkeypatch):
    options = {"markers": studio_folder / "markers.csv", "report": False}
    monkeypatch.setattr(fitting, "WINDOW", 4)
    whole, fit_window, started = (
        motionrec.fit(out=tmp_path / "whole", **options),
        fitting.Fitter.fit_window,
        [],
    )

    def dies_once(fitter, window, shape):
        started.append(window.start)
        if started == [0, 4]:
            raise KeyboardInterrupt
        return fit_window(fitter, window, shape)

    monkeypatch.setattr(fitting.Fitter, "fit_window", dies_once)
    with pytest.raises(KeyboardInterrupt):
        motionrec.fit(out=tmp_path / "killed", **options)
    assert not (tmp_path / "killed/fit.npz").exists()
    assert np.array_equal(motionrec.fit(out=tmp_path / "killed", **options).fit.poses, whole.fit.poses)
    assert started == [0, 4, 4]
    assert not list((tmp_path / "killed").rglob(".windows"))


def test_objects_give_the_fit_that_their_files_give(studio_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"keypoints": [studio_folder / f"{name}.csv" for name in ("side", "front")]}
    files |= {"calibration": studio_folder / "calibration.toml", "masks": studio_folder / "front_masks.mp4"}
    masks = read_masks(files["masks"])
    result = motionrec.fit(
        calibration=read_calibration(files["calibration"]),
        keypoints=[motionrec.read_points(file) for file in files["keypoints"]],
        masks={"front": np.array([masks.image(frame) for frame in range(8)])},
        fps=30,
        shape_frames=2,
    )
    assert not list(tmp_path.iterdir())
    assert np.array_equal(result.fit.poses, motionrec.fit(**files, shape_frames=2).fit.poses)
    assert max(len(repr(result)), len(repr(result.fit))) < 150
    table = result.to_dataframe()
    assert (
        np.array_equal(table["withers_z_m"], result.fit["withers"][:, 2]) and table["front_iou"].min() > 0.9
    )
    assert [line.get_label() for line in result.plot().lines] == ["poll", "withers", "croup"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"markers": np.zeros((4, 7, 3))}, "motionrec.Markers"),
        ({"masks": np.zeros((4, 7, 3, 3))}, "frames x height x width"),
        (
            {"masks": {"roof": np.ones((1, 4, 4))}, "calibration": Camera.assumed("a", (4, 4))},
            "unknown camera",
        ),
    ],
)
def test_a_wrong_object_is_named(given, message):
    with pytest.raises(InputError, match=message):
        motionrec.fit(**given)


def test_a_stored_fit_keeps_what_was_observed_and_its_folder(studio_folder, tmp_path):
    markers = replace(motionrec.read_points(studio_folder / "markers.csv"), start=101, warnings=("Look.",))
    markers = replace(markers, names=("M0", *markers.names[1:]))
    options = {"out": tmp_path, "report": False, "shape_frames": 2, "names": {"M0": "poll"}}
    motionrec.fit(markers=markers, **options)
    fit = motionrec.read_fit(tmp_path)
    np.testing.assert_equal(vars(fit.observed_markers), vars(markers))
    assert (fit.first_frame, fit.warnings, fit.name_table) == (101, ["Look."], {"M0": "poll"})
    with pytest.raises(InputError, match="--overwrite"):
        motionrec.fit(keypoints=studio_folder / "side.csv", **options)
    motionrec.fit(keypoints=studio_folder / "side.csv", overwrite=True, **options)
    fit = motionrec.read_fit(tmp_path)
    seen = replace(motionrec.read_points(studio_folder / "side.csv"), fps=30)
    np.testing.assert_equal(vars(fit.observed_keypoints["side"]), vars(seen))
    assert (fit.observed_markers, fit.inputs) == (None, ["side.csv"])


def test_a_released_fit_opens(real_data):
    path = real_data / "released/0b5783f/fit.npz"
    fit, stored = motionrec.read_fit(path), np.load(path)
    for name in set(stored) - {"format_version"}:
        np.testing.assert_array_equal(getattr(fit, name), stored[name])
    assert (fit.observed_markers, fit.observed_keypoints) == (None, {})


def test_wide_pixels_give_the_horse_that_square_ones_do(studio_folder, tmp_path):
    square = motionrec.read_points(studio_folder / "side.csv")
    wide = replace(square, positions=(square.positions + 0.5) * [0.75, 1] - 0.5)
    with write_video(tmp_path / "wide.mp4", (480, 400), 30, pixel_aspect=4 / 3) as video:
        for frame in open_video(studio_folder / "side.mp4").frames((480, 400)):
            video.write(frame)
    options = {"focal": 850, "shape_frames": 2, "masks": studio_folder / "side_masks.mp4"}
    expected = motionrec.fit(video=studio_folder / "side.mp4", keypoints=square, **options).fit
    fit = motionrec.fit(video=tmp_path / "wide.mp4", keypoints=wide, out=tmp_path / "out", **options).fit
    np.testing.assert_allclose(fit["poll"] - fit["croup"], expected["poll"] - expected["croup"], atol=0.03)
    assert np.median(np.abs(fit.keypoints_2d[0] - wide.positions)) < 1.5
    overlay = open_video(tmp_path / "out/overlay_wide.mp4")
    assert overlay.width / overlay.height == pytest.approx(640 / 400, abs=0.01)


def test_a_height_that_contradicts_the_measured_one_is_refused(studio_folder):
    with pytest.raises(InputError, match=r"given as 1\.1 m, but the inputs measure about 1\.[5-7]"):
        motionrec.fit(markers=studio_folder / "markers.csv", height=1.1, shape_frames=2)


def test_real_studio(real_data):
    observations = load(*find_trials(real_data / "horse_studio").values()).observations
    metrics = fitting.Fitter(observations).run().metrics()
    assert metrics["marker_error_mm"] < 15
    assert min(metrics["side/iou"], metrics["front/iou"]) > 0.9
    fit = fitting.Fitter(replace(observations, markers=None, views=observations.views[:1])).run().fit
    truth = np.load(real_data / "horse_studio/truth.npz")
    for name in ("Poll", "Withers", "Croup"):
        true = truth["landmarks"][:, list(truth["landmark_names"]).index(name), 2]
        assert (fit.landmarks[:, fit.landmark_names.index(name.lower()), 2] - true).std() < 0.004


def test_real_capture(real_data, tmp_path):
    markers = real_data / "horse_mocap/raw/Horse1_M1_trot1_kinematics.csv"
    assert motionrec.fit(out=tmp_path, markers=markers, report=False).metrics()["marker_error_mm"] < 3


@pytest.fixture
def tracker(studio_folder, monkeypatch):
    """Stands in for `track`, with the side camera's true keypoints and masks."""
    keypoints = motionrec.read_points(studio_folder / "side.csv")
    horse = SimpleNamespace(keypoints=keypoints, masks=read_masks(studio_folder / "side_masks.mp4"), cuts=())
    stand_in = Mock(return_value=horse)
    monkeypatch.setattr("motionrec.workflows.track.track", stand_in)
    return stand_in


def test_a_video_alone_is_tracked(studio_folder, tracker, tmp_path):
    result = motionrec.fit(video=studio_folder / "side.mp4", out=tmp_path, report=False, shape_frames=2)
    fit = motionrec.read_fit(tmp_path)
    assert (fit.fps, fit.inputs, fit.keypoint_names) == (30, ["side.mp4"], list(POINTS))
    assert result.metrics()["reprojection_px"] < 2 and result.metrics()["iou"] > 0.9
    with pytest.raises(InputError, match="--overwrite"):
        motionrec.fit(video=studio_folder / "front.mp4", out=tmp_path)
    assert tracker.call_count == 1


def test_masks_are_used_alone_only_if_their_video_cannot_be_tracked(studio_folder, tracker):
    trial = Trial(videos=[studio_folder / "side.mp4"], masks=[studio_folder / "side_masks.mp4"])
    (view,) = load(trial, track=tracker).observations.views
    assert view.keypoints.names == POINTS and not view.rough_masks
    tracker.side_effect = InputError("no horse was found")
    assert "no horse was found" in load(trial, track=tracker).observations.notes[0]
    with pytest.raises(InputError, match="no horse"):
        load(replace(trial, masks=()), track=tracker)
