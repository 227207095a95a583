import csv
import json
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

import motionrec
from motionrec.cli.main import app
from motionrec.core import rle
from motionrec.core.tubes import VideoTubes
from motionrec.io.files.pictures import image_files
from motionrec.io.files.weights import load_weights, save_weights
from motionrec.io.tubes.tubes_json import write_tubes
from motionrec.io.video.reader import open_video, write_video
from motionrec.tubes import model
from motionrec.tubes.masks.methods import COLOURS
from motionrec.workflows.detect import Listener


@pytest.fixture(scope="module")
def clip(rooms, tmp_path_factory):
    path = tmp_path_factory.mktemp("videos") / "my clip é.mp4"
    with write_video(path, (320, 240), 25) as writer:
        for image in open_video(rooms / "test/vid0006").frames():
            writer.write(image)
    return path


@pytest.fixture(scope="module")
def frames(clip):
    return np.array(list(open_video(clip).frames()))


@pytest.fixture(scope="module")
def detector(tiny_run):
    return motionrec.load_detector(tiny_run)


def test_a_moved_run_writes_everything_in_a_new_process(tiny_run, clip, tmp_path):
    (tmp_path / "moved").mkdir()
    shutil.copy(tiny_run / "model.pt", tmp_path / "moved")
    command = [sys.executable, "-X", "importtime", "-m", "motionrec", "detect", clip, "--run", "moved"]
    done = subprocess.run(
        [*command, "--out", "out"], cwd=tmp_path, check=True, capture_output=True, text=True
    )
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert imported & {"torch", "sklearn", "pytorch_lightning"} == {"torch"}
    found = motionrec.read_tubes(tmp_path / "out/my clip é.tubes.json")
    assert (found.frames, found.width, found.height, found.fps) == (40, 320, 240, 25)
    assert found.tubes and all(len(tube.masks) == len(tube.boxes) for tube in found.tubes)
    with (tmp_path / "out/my clip é.events.csv").open(encoding="utf-8-sig") as file:
        events = sorted(
            (row["label"], float(row["start"]), float(row["end"])) for row in csv.DictReader(file)
        )
    assert events == sorted((tube.label, tube.start / 25, tube.end / 25) for tube in found.tubes)
    assert open_video(tmp_path / "out/my clip é.overlay.mp4").count() == 40
    assert (tmp_path / "out/report.html").exists()


def test_a_model_without_some_of_its_weights_is_refused(tiny_run, clip, tmp_path):
    def detect_without(part):
        state = load_weights(tiny_run / "model.pt")
        state["weights"] = {name: value for name, value in state["weights"].items() if part not in name}
        save_weights(tmp_path / "model.pt", state)
        return motionrec.detect(clip, run=tmp_path, out=tmp_path, report=False).videos[clip.stem]

    with pytest.raises(motionrec.InputError, match="does not fit"):
        detect_without("fuse")


def visible(folder):
    files = (path.relative_to(folder).as_posix() for path in folder.rglob("*.*") if path.is_file())
    return {name for name in files if not name.startswith(".")}


def test_labels_and_earlier_results_are_never_lost(detector, clip, tmp_path):
    def detect(**options):
        return motionrec.detect(clip, run=detector, out=tmp_path, **options)

    (tubes := tmp_path / f"{clip.stem}.tubes.json").write_text("my labels")
    assert "--overwrite" in detect().failures[0]
    assert tubes.read_text() == "my labels"
    tubes.unlink()
    detect()
    assert json.loads(tubes.read_text())["inputs"] == [str(clip), str(detector.run / "model.pt")]
    tubes.write_text("corrected")
    detect(report=False)
    detect(report=False)
    left = {name.removeprefix(clip.stem) for name in visible(tmp_path)}
    assert left == {".tubes.json", ".tubes.json.1.bak", ".events.csv"}
    assert (tmp_path / f"{tubes.name}.1.bak").read_text() == "corrected"


def test_videos_share_a_folder_and_its_report_unless_their_names_collide(detector, frames, tmp_path):
    def detect(name, images, **options):
        return motionrec.detect({name: images}, run=detector, out=tmp_path, fps=25, **options)

    detect("door", frames[:9])
    detect("yard", frames[:12])
    assert "--overwrite" in detect("door", frames[:10]).failures[0]
    assert motionrec.read_tubes(tmp_path / "door.tubes.json").frames == 9
    detect("door", frames[:10], overwrite=True)
    assert len(visible(tmp_path)) == 7
    assert re.findall(r"(\d+) frames,", (tmp_path / "report.html").read_text(encoding="utf-8")) == [
        "10",
        "12",
    ]


def test_class_subfolders_are_searched_and_pair_off_with_their_labels(detector, film, tube, tmp_path):
    for name in ("train/walk/a", "train/run/a", "test/run/b"):
        film(tmp_path / f"data/{name}.mp4")
        write_tubes(tmp_path / f"data/{name}.tubes.json", VideoTubes(name, [tube()]))
    result = motionrec.detect(tmp_path / "data", run=detector, out=tmp_path / "out", report=False)
    assert set(result.videos) == {"train/walk/a", "train/run/a", "b"}
    assert {f"{name}.tubes.json" for name in result.videos} < visible(tmp_path / "out")
    for found in (result, tmp_path / "out"):
        score = motionrec.score(found, tmp_path / "data")
        assert score.videos == 3 and not any("no result" in note for note in score.notes)


def test_frames_in_memory_give_the_tubes_of_their_file(detector, clip, frames, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = motionrec.detect([clip, frames], run=detector)
    assert not list(tmp_path.iterdir())
    assert len(result.warnings) == 1 and "25 frames a second were assumed" in result.warnings[0]
    assert motionrec.score(result.videos["frames"], result.videos[clip.stem]).metrics["video_map_20"] > 0.5
    found = detector(list(frames), fps=25)
    assert found.tubes and found.to_dataframe().equals(result.videos["frames"].to_dataframe())
    assert len(result.to_dataframe()) == sum(len(ax.patches) for ax in result.plot())
    assert all(len(repr(shown)) < 150 for shown in (result, found, found.tubes[0]))


def test_wide_pixels_give_boxes_in_stored_pixels_and_an_overlay_that_is_shown_wide(
    detector, frames, tmp_path
):
    with write_video(tmp_path / "wide.mp4", (160, 240), 25, pixel_aspect=2) as writer:
        for image in frames[:12]:
            writer.write(image)
    found = motionrec.detect(tmp_path / "wide.mp4", run=detector, out=tmp_path).videos["wide"]
    assert found.width == 160 and max(tube.boxes[:, 2].max() for tube in found.tubes) <= 160
    overlay = open_video(tmp_path / "wide.overlay.mp4")
    assert (overlay.width * overlay.pixel_aspect, overlay.height) == (320, 240)


def test_one_unreadable_video_costs_the_others_nothing(tiny_run, clip, tmp_path):
    (tmp_path / "bad.mp4").write_bytes(clip.read_bytes()[:-5000])
    videos = [tmp_path / "bad.mp4", tmp_path / "absent.mp4", clip, shutil.copy(clip, tmp_path)]
    done = CliRunner().invoke(
        app, ["detect", *map(str, videos), f"--run={tiny_run}", f"--out={tmp_path / 'out'}", "--no-report"]
    )
    assert done.exit_code == 1
    assert "bad.mp4" in done.stderr and "absent.mp4" in done.stderr
    names = {f"my clip é{number}.{kind}" for number in ("", "-2") for kind in ("tubes.json", "events.csv")}
    assert visible(tmp_path / "out") == names


def test_online_prints_a_start_and_an_end_for_each_tube(tiny_run, clip, tmp_path):
    done = CliRunner().invoke(
        app, ["detect", str(clip), f"--run={tiny_run}", f"--out={tmp_path}", "--online", "--no-report"]
    )
    kinds = [line.split("\t")[2] for line in done.stdout.splitlines()]
    assert (
        kinds.count("start")
        == kinds.count("end")
        == len(motionrec.read_tubes(tmp_path / "my clip é.tubes.json").tubes)
        > 0
    )


def test_a_stream_is_followed_and_its_password_is_written_nowhere(
    detector, frames, serve, mjpeg, tmp_path, capfd
):
    host = serve(lambda: mjpeg(frames, 1000))
    refusing = serve(list, status=401)
    addresses = [f"http://me:hunter2@{one}/user=me&password=hunter2?key=hunter2" for one in (host, refusing)]
    result = motionrec.detect(addresses, run=detector, out=tmp_path, online=True, fps=25)
    [found] = result.videos.values()
    stored = motionrec.read_tubes(tmp_path / "127.0.0.1.tubes.json")
    assert (stored.frames, stored.fps) == (found.frames, found.fps) == (40, 25)
    assert found.tubes and [list(t.masks) for t in found.in_order()] == [t.masks for t in stored.in_order()]
    assert "401" in result.failures[0]
    written = [f"{file}{file.read_bytes()}" for file in tmp_path.rglob("*") if file.is_file()]
    assert "hunter2" not in repr([written, result.failures, result.warnings, capfd.readouterr()])


@pytest.mark.parametrize("live", [True, False])
@pytest.mark.parametrize("name", ["SIGHUP", "SIGTERM", "SIGINT"])
def test_a_signal_ends_the_watch_and_its_actions(detector, frames, serve, mjpeg, tmp_path, name, live):
    class Stopper(Listener):
        def advanced(self, video, frames):
            if frames == 22:
                signal.raise_signal(getattr(signal, name))

    source = f"http://{serve(lambda: mjpeg(frames, 1000))}/video" if live else frames
    earlier = signal.signal(getattr(signal, name), signal.SIG_DFL)
    result = motionrec.detect(
        {"a": source}, run=detector, out=tmp_path, online=True, fps=25, listener=Stopper()
    )
    assert signal.signal(getattr(signal, name), earlier) == signal.SIG_DFL
    stored = motionrec.read_tubes(tmp_path / "a.tubes.json")
    assert stored.frames == 22 and stored.tubes and (tmp_path / "report.html").exists()
    assert bool(result.failures) != live


def test_each_action_is_on_disk_when_it_is_announced_and_a_new_watch_keeps_it(
    detector, frames, serve, mjpeg, tmp_path
):
    class Killed(BaseException):
        pass

    class Killer(Listener):
        def happened(self, video, event, seconds):
            if event.kind == "end":
                shutil.copytree(tmp_path / "out", tmp_path / "as killed")
                raise Killed

    options = {"run": detector, "online": True, "fps": 25}
    address = f"http://{serve(lambda: mjpeg(frames, 1000))}/video"
    with pytest.raises(Killed):
        motionrec.detect(address, out=tmp_path / "out", listener=Killer(), **options)
    [tube] = motionrec.read_tubes(tmp_path / "as killed/video.tubes.json").tubes
    events = (tmp_path / "as killed/video.events.csv").read_text()
    assert events.splitlines()[1].startswith(f"{tube.label},{tube.start / 25},{tube.end / 25},")
    assert not motionrec.detect(address, out=tmp_path / "as killed", **options).failures
    assert (tmp_path / "as killed/video.events.csv.1.bak").read_text() == events


def test_the_output_folder_is_checked_before_the_model_is_loaded(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(motionrec.InputError, match="is a file"):
        motionrec.detect("a.mp4", run="no such run", out=tmp_path / "file/out", online=True)


def test_a_video_of_one_frame_is_no_error(tiny_run, rooms, tmp_path):
    (tmp_path / "one").mkdir()
    shutil.copy(rooms / "test/vid0006/rgb-000001.jpg", tmp_path / "one")
    assert motionrec.detect(tmp_path / "one", run=tiny_run, out=tmp_path).videos["one"].frames == 1


def test_a_picture_of_another_size_between_steps_costs_only_its_own_overlay(tiny_run, rooms, clip, tmp_path):
    frames = shutil.copytree(rooms / "test/vid0006", tmp_path / "videos/frames")
    cv2.imwrite(str(frames / "rgb-000002.jpg"), np.zeros((8, 8, 3), np.uint8))
    shutil.copy(clip, tmp_path / "videos/good.mp4")
    result = motionrec.detect(tmp_path / "videos", run=tiny_run, out=tmp_path / "out", masks="none")
    assert set(result.videos) == {"frames", "good"} and "rgb-000002.jpg" in result.failures[0]
    assert [file.name for file in (tmp_path / "out").glob("*.mp4")] == ["good.overlay.mp4"]
    assert (tmp_path / "out/report.html").exists()


def test_predictions_exported_to_cvat_score_one(tiny_run, clip, tmp_path):
    motionrec.detect(clip, run=tiny_run, out=tmp_path, report=False)
    found, exported = tmp_path / "my clip é.tubes.json", tmp_path / "my clip é.xml"
    motionrec.export_tubes(found, out=exported)
    metrics = motionrec.score(found, exported).metrics
    assert metrics["video_map_50"] == metrics["liris_f1"] == 1


@pytest.mark.parametrize("online", [False, True])
@pytest.mark.parametrize("masks", ["learned", "sam2"])
def test_the_chosen_masks_are_written(tiny_run, clip, tmp_path, monkeypatch, masks, online):
    full = replace(COLOURS, segment=lambda crop, box: np.ones((8, 8), np.float32))
    monkeypatch.setattr(model, "mask_method", lambda name, *_: full if name == masks else COLOURS)
    motionrec.detect(clip, run=tiny_run, out=tmp_path, report=False, masks=masks, online=online)
    tubes = motionrec.read_tubes(tmp_path / "my clip é.tubes.json").tubes
    filled = [rle.decode(mask).sum() for tube in tubes for mask in tube.masks]
    areas = np.concatenate([(tube.boxes[:, 2:] - tube.boxes[:, :2]).prod(axis=1) for tube in tubes])
    assert np.median(filled / areas) == pytest.approx(1, abs=0.1)


def test_a_damaged_picture_between_steps_costs_no_masks(detector, rooms, tmp_path):
    folder = shutil.copytree(rooms / "test/vid0006", tmp_path / "frames")
    image_files(folder)[1].write_bytes(b"not a picture")
    tubes = detector(folder).tubes
    assert tubes and all(len(tube.masks) == len(tube.boxes) for tube in tubes)


def test_masks_can_be_left_out(detector, frames):
    tubes = detector(frames, masks="none").tubes
    assert tubes and not any(tube.masks for tube in tubes)


def test_a_portrait_phone_clip_gives_upright_results(tiny_run, real_data, tmp_path):
    [found] = motionrec.detect(
        real_data / "videos/iphone_rotated.mov", run=tiny_run, out=tmp_path
    ).videos.values()
    overlay = open_video(tmp_path / "iphone_rotated.overlay.mp4")
    assert (found.width, found.height) == (overlay.width, overlay.height) == (320, 568)
    assert found.tubes and all(tube.masks[0]["size"] == [568, 320] for tube in found.tubes)
