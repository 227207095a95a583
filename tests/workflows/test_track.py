"""`track` with the real networks and the shipped weights, on generated video."""

import numpy as np
import pytest
from typer.testing import CliRunner

import motionrec
from motionrec import InputError
from motionrec.body.gaits import Gait, generate_gait
from motionrec.cli.main import app
from motionrec.core.masks import mask_iou
from motionrec.io.video.reader import open_video, write_video
from motionrec.pose.landmarks import LANDMARKS, relative_errors, share_correct
from motionrec.pose.render.scene import Scene, looking_at
from motionrec.pose.tracking import fill_frames


def filmed(size, eye, frames):
    trot = generate_gait(motionrec.load_model(), Gait("trot", frames / 20, 20))
    cameras = [looking_at(np.array([x + 0.2, 0, 1]), np.array(eye), size, 600) for x in trot.trans[:, 0]]
    return list(Scene.random(0, led=True).film(trot, cameras, oversample=1))


@pytest.fixture(scope="module")
def trot():
    return filmed((400, 240), (1.5, -7, 1.5), 21)


def test_the_command_writes_true_keypoints_and_goes_on_after_a_video_without_a_horse(trot, film, tmp_path):
    with write_video(tmp_path / "trot é.mp4", (400, 240), 20) as writer:
        for picture in trot:
            writer.write(picture.image)
    videos = [film(tmp_path / "empty.mp4", 3), tmp_path / "trot é.mp4"]
    result = CliRunner().invoke(app, ["track", *map(str, videos), "--out", str(tmp_path / "out")])
    assert result.exit_code == 1
    assert "empty.mp4: no horse was found" in result.output
    assert sorted(path.name for path in (tmp_path / "out").glob("[!.]*")) == [
        "trot é.keypoints.csv",
        "trot é.keypoints.mp4",
    ]
    found = motionrec.read_points(tmp_path / "out/trot é.keypoints.csv")
    assert found.names == LANDMARKS
    assert share_correct(relative_errors(found.positions, np.array([one.landmarks for one in trot]))) > 0.7
    assert open_video(tmp_path / "out/trot é.keypoints.mp4").count() == len(trot)


def test_frames_in_memory_in_portrait_format_from_the_front():
    pictures = filmed((200, 320), (8, 1.5, 1.5), 7)
    horse = motionrec.track([picture.image for picture in pictures], fps=20)
    true = np.array([picture.landmarks for picture in pictures])
    assert share_correct(relative_errors(horse.keypoints.positions, true)) > 0.75
    assert mask_iou(horse.masks.image(3), pictures[3].mask) > 0.7
    assert np.cos(horse.heading[3] - pictures[3].heading) > 0.9
    assert repr(horse) == "TrackedHorse(horse 1 of 1, seen in 7 of 7 frames)"
    assert len(horse.to_dataframe()) == len(horse.boxes) == 7


def test_a_photograph_is_tracked(trot):
    found = motionrec.track([trot[4].image]).keypoints.positions[0]
    assert share_correct(relative_errors(found, trot[4].landmarks)) > 0.7


def test_the_rate_of_filming_ends_the_warning_of_slow_motion(trot, monkeypatch):
    def slow(*args):
        return fill_frames(*args)._replace(stride_seconds=[3.0])

    monkeypatch.setattr("motionrec.workflows.track.fill_frames", slow)
    played, filmed = (motionrec.track(open_video([trot[0].image], 30), fps=fps) for fps in (None, 120))
    assert "slow motion" in " ".join(played.keypoints.warnings)
    assert "slow motion" not in " ".join(filmed.keypoints.warnings) and filmed.keypoints.fps == 120


def test_a_horse_that_is_not_there_is_refused(trot):
    with pytest.raises(InputError, match=r"no horse 2.*1 \(first seen at frame 0 in the middle"):
        motionrec.track([trot[0].image], individual=2)


@pytest.mark.parametrize(
    "options", [{"individual": 0}, {"individual": "bay"}, {"rate": 0}, {"run": "nowhere"}]
)
def test_bad_options_are_refused(trot, options):
    with pytest.raises(InputError):
        motionrec.track([trot[0].image], **options)


def test_two_videos_of_one_name_are_refused_before_any_work(tmp_path):
    result = CliRunner().invoke(
        app, ["track", "a/trot.mp4", "b/Trot.mov", "--out", str(tmp_path), "--overwrite"]
    )
    assert "same name" in str(result.exception)
