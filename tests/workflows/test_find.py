"""`detect` with no trained model."""

from itertools import islice

import numpy as np
import pytest
from typer.testing import CliRunner

import motionrec
from motionrec import InputError
from motionrec.cli.main import app
from motionrec.io.video.reader import open_video, write_video
from motionrec.tubes.pretrained.phrases import PhraseScorer

RED = (0, 56, lambda frame: 10 + frame)
GREEN = (1, 48, lambda frame: 130 - frame)


def found(frames, **options):
    result = motionrec.detect(frames, fps=8, **{"masks": "none"} | options)
    return next(iter(result.videos.values())).tubes, result.warnings


@pytest.mark.parametrize("online", [False, True])
def test_each_phrase_goes_to_its_actor_and_an_absent_one_to_nobody(blocks, stand_ins, online):
    tubes, warnings = found(
        blocks(RED, GREEN), find=["in red", " in  green", "in blue"], online=online, masks="motion"
    )
    spans = {tube.label: (tube.start, tube.end, round(tube.boxes[10, 0]), len(tube.masks)) for tube in tubes}
    assert spans == {"in red": (0, 20, 20, 20), "in green": (0, 20, 120, 20)}
    assert len(tubes) == 2 and not warnings


def test_a_single_absent_phrase_is_listed_only_with_a_lower_min_score(blocks, stand_ins):
    assert found(blocks(RED), find="in blue")[0] == []
    [tube], _ = found(blocks(RED), find={"b": "in blue"}, min_score=0)
    assert tube.label == "b" and tube.score < 0.1
    assert found(blocks(GREEN, RED), find="in green", min_score=0.99)[0] == []


def test_a_weak_likeness_counts_in_a_short_video_but_not_in_a_long_one(blocks, stand_ins, monkeypatch):
    monkeypatch.setattr(PhraseScorer, "__call__", lambda self, seen: np.array([0.2]))
    short = blocks((0, 56, lambda frame: 40))
    long = [*short] * 8
    assert len(found(short, find="dancing")[0]) == 1
    tubes, [warning] = found(long, find="dancing")
    assert not tubes and "under 0.22" in warning
    tubes, warnings = found(long, find="dancing", min_score=0.1)
    assert len(tubes) == 1 and not warnings


def test_a_phrase_given_twice_finds_its_action_once(blocks, stand_ins):
    assert [tube.label for tube in found(blocks(RED), find=["in red", "In  Red"])[0]] == ["in red"]


def test_the_report_says_what_each_video_was_searched_for(blocks, stand_ins, tmp_path):
    found({"first": blocks(RED)}, find="in blue", out=tmp_path)
    found({"second": blocks(RED)}, find="in red", out=tmp_path)
    top, first, second = (tmp_path / "report.html").read_text().split("<h2>")
    assert "in blue" in first and "in red" not in top + first and "in blue" not in second


def test_left_out_and_missing_actors_are_reported(blocks, stand_ins):
    tubes, [warning] = found(blocks(RED, GREEN), find="in green", max_actors=1)
    assert not tubes and "--max-actors" in warning
    tubes, [warning] = found(blocks(RED), find="in red", actor=" Horse")
    assert not tubes and "No horse was found" in warning


def test_the_command_gives_tracks_that_go_to_cvat(blocks, stand_ins, tmp_path):
    with write_video(tmp_path / "yard.mp4", (160, 96), 8) as writer:
        for image in blocks(RED, GREEN):
            writer.write(image)
    arguments = ["detect", str(tmp_path / "yard.mp4"), "--masks", "none", "--out", str(tmp_path / "found")]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    [labels] = motionrec.export_tubes(tmp_path / "found", tmp_path / "cvat")
    assert labels.read_text().count("<track ") == 2 and 'label="person"' in labels.read_text()
    assert not stand_ins["xclip"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"find": "waving", "run": "run"}, "its own classes"),
        ({"find": ["waving", " ?"]}, "has no words"),
        ({"find": 3}, "3 is not text"),
        ({"find": {"wave": None}}, "None is not text"),
        ({"find": "waving", "max_actors": "2"}, "1 or more"),
        ({"find": []}, "has no words"),
        ({"find": "打高尔夫"}, "no words in English"),
        ({"find": "caf\udce9 visit"}, "not text"),
        ({"actor": "unicorn"}, "Choose from person"),
        ({"max_actors": 2}, "with --find"),
        ({"min_score": 50}, "from 0 to 1"),
        ({"min_score": float("nan")}, "from 0 to 1"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        motionrec.load_detector(**options)


def test_the_real_networks_find_a_cyclist(real_data):
    video = open_video(min(real_data.glob("ucf24/videos/**/v_Biking_g19_c02.*")))
    frames = np.array(list(islice(video.frames(stride=4), 10)))
    tubes, _ = found(frames, find=["riding a bike", "playing piano"])
    assert {tube.label for tube in tubes} == {"riding a bike"}
