from dataclasses import replace

import numpy as np
import pytest

import motionrec
from motionrec.body.gaits import Gait, generate_gait
from motionrec.body.names import mirror_name
from motionrec.core.masks import Masks
from motionrec.core.points import OWN_SCORER, Keypoints
from motionrec.gait import signals
from motionrec.gait.analysis import analyse, analyse_recording
from motionrec.gait.video.midline import measure_midline
from motionrec.io.video import open_video
from motionrec.samples.trot_video import film_by_hand


@pytest.fixture(scope="module")
def lame(tmp_path_factory):
    """A video of a left hind lameness, its true analysis, and its true keypoints."""
    path = tmp_path_factory.mktemp("video") / "trot #1.mp4"
    gait = Gait("trot", seconds=5, fps=25, lame_limb="LH", lameness=0.03)
    markers, keypoints = film_by_hand(
        path, generate_gait(motionrec.load_model(), gait), seed=2, size=(480, 320)
    )
    return path, analyse(markers), keypoints


def diffs(analysis, part):
    return [analysis.millimetres(part, measure).mean for measure in ("min_diff", "max_diff")]


def pelvis(analysis):
    return diffs(analysis, "pelvis")


def test_a_trackers_error_that_repeats_with_the_stride_is_not_measured(lame):
    path, true, keypoints = lame
    wrong = replace(keypoints, positions=keypoints.positions.copy(), scorer=OWN_SCORER)
    swing = keypoints["left_hind_hoof"][:, 0] - keypoints["right_hind_hoof"][:, 0]
    wrong["croup"][:, 1] += 2 * swing / swing.std()
    wrong["poll"][:, 1] += 2 * swing / swing.std()
    coarse = analyse(wrong, height=1.6)
    assert pelvis(coarse) != pytest.approx(pelvis(true), abs=20)
    assert coarse.millimetres("pelvis", "min_diff").margin > 20
    measured = analyse_recording(measure_midline(open_video(path), wrong), 1.6)
    assert pelvis(measured) == pytest.approx(pelvis(true), abs=4)
    assert diffs(measured, "head") == pytest.approx(diffs(true, "head"), abs=4)
    assert measured.finding.limb == "LH"


def test_the_background_gives_the_stride_length_unless_the_horse_is_on_a_treadmill(lame):
    path, true, keypoints = lame
    recording = measure_midline(open_video(path), keypoints)

    def length(share):
        video = replace(recording.video, pace=share * recording.video.pace)
        return (
            analyse_recording(replace(recording, video=video), 1.6)
            .kinematics.estimate("stride_length_m")
            .mean
        )

    assert length(1.1) == pytest.approx(1.1 * length(1))
    assert [length(1), length(0)] == pytest.approx(
        [true.kinematics.estimate("stride_length_m").mean] * 2, rel=0.07
    )


def test_smoothed_hooves_are_not_timed_by_their_acceleration(lame):
    _, true, keypoints = lame
    smooth = replace(keypoints, positions=signals.low_pass(keypoints.positions, 10))
    plain, tracked = (
        abs(analyse(replace(smooth, scorer=scorer)).duty("LF").mean - true.duty("LF").mean)
        for scorer in ("", OWN_SCORER)
    )
    assert tracked < plain / 2


def test_a_head_that_is_not_in_the_horses_mask_is_not_measured(lame):
    path, _, keypoints = lame
    headless = np.ones((len(keypoints), 320, 480), bool)
    for mask, (x, y) in zip(headless, keypoints["poll"].astype(int), strict=True):
        mask[: y + 30, x - 30 : x + 30] = False
    recording = measure_midline(open_video(path), keypoints, Masks.from_images(headless))
    assert list(analyse_recording(recording, 1.6).parts) == ["withers", "pelvis"]


@pytest.mark.parametrize("fps", [30, 60])
def test_a_video_that_was_converted_to_a_higher_rate_gives_the_same_result(lame, fps):
    path, true, keypoints = lame
    shown = np.arange(5 * fps) * 25 // fps
    video = open_video(np.array(list(open_video(path).frames()))[shown], fps)
    recording = measure_midline(video, Keypoints(keypoints.positions[shown], names=keypoints.names, fps=fps))
    assert pelvis(analyse_recording(recording, 1.6)) == pytest.approx(pelvis(true), abs=4)
    assert np.abs(np.diff(recording.points["croup"][fps:-fps, 1], 3)).mean() < 0.8 * (30 / fps) ** 2


def test_disagreement_widens_the_interval(lame):
    path, _, keypoints = lame
    recording = measure_midline(open_video(path), keypoints)
    swing = keypoints["left_hind_hoof"][:, 0] - keypoints["right_hind_hoof"][:, 0]
    before = analyse_recording(recording, 1.6).millimetres("pelvis", "max_diff")
    recording.video.second["croup"][:, 1] += 2 * swing / swing.std()
    after = analyse_recording(recording, 1.6).millimetres("pelvis", "max_diff")
    assert after.mean == before.mean and after.margin > before.margin + 20


def test_ground_that_shows_nothing_widens_the_interval(lame):
    path, _, keypoints = lame
    frames = np.array(list(open_video(path).frames()))
    seen = measure_midline(open_video(frames, 25), keypoints).video.ground_seen
    frames[:, 155:] = 90
    assert measure_midline(open_video(frames, 25), keypoints).video.ground_seen < 0.3 < seen


def test_without_a_background_the_camera_is_unknown_and_no_limb_is_named(lame):
    _, _, keypoints = lame
    plain = open_video(np.full((len(keypoints), 320, 480, 3), 90, np.uint8), 25)
    analysis = analyse_recording(measure_midline(plain, keypoints), 1.6)
    assert analysis.gait == "trot" and not analysis.judged and not analysis.parts


def test_a_video_that_is_slowed_only_in_part_is_not_judged(lame):
    path, _, keypoints = lame
    shown = np.sort(np.r_[0:125, 60:125])
    video = open_video(np.array(list(open_video(path).frames()))[shown], 25)
    slowed = Keypoints(keypoints.positions[shown], names=keypoints.names, fps=25)
    analysis = analyse_recording(measure_midline(video, slowed), 1.6)
    assert not analysis.judged and "slow motion" in analysis.finding.summary
    assert "stride_length_m" not in analysis.kinematics.measures


def without(keypoints, *words):
    lost = [any(word in name for word in words) for name in keypoints.names]
    positions = np.where(np.array(lost)[:, None], np.nan, keypoints.positions)
    return Keypoints(positions, names=keypoints.names, fps=keypoints.fps)


def test_points_that_are_never_in_the_picture(lame):
    path, true, keypoints = lame
    headless = without(keypoints, "poll", "nose", "withers")
    analysis = analyse_recording(measure_midline(open_video(path), headless), 1.6)
    assert list(analysis.parts) == ["pelvis"] and pelvis(analysis) == pytest.approx(pelvis(true), abs=5)
    with pytest.raises(motionrec.InputError, match="feet could not be tracked"):
        measure_midline(open_video(path), without(keypoints, "fore_", "hind_", "hock"))


def test_a_horse_that_turns_out_of_the_picture_is_not_on_a_circle(lame):
    path, _, keypoints = lame
    frames, out = np.array(list(open_video(path).frames())), keypoints.positions
    twins = [keypoints.names.index(mirror_name(name)) for name in keypoints.names]
    positions = np.concatenate([out, np.nan * out[:50], [479, 0] + out[:, twins] * [-1, 1]])
    video = open_video(np.concatenate([frames, frames[:50], frames[:, :, ::-1]]), 25)
    analysis = analyse_recording(measure_midline(video, Keypoints(positions, names=keypoints.names, fps=25)))
    assert analysis.judged and not analysis.course.is_circle


@pytest.fixture(scope="module")
def from_behind(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "away.mp4"
    gait = Gait("trot", seconds=5, fps=25, lame_limb="RH", lameness=0.03)
    motion = generate_gait(motionrec.load_model(), gait)
    markers, keypoints = film_by_hand(path, motion, "rear", seed=2, size=(320, 320))
    return path, analyse(markers), keypoints


def with_legs_as(keypoints, fore, hind):
    """As from a tracker that finds only a share of the difference in height between partners."""
    positions = keypoints.positions.copy()
    partners = positions[:, [keypoints.names.index(mirror_name(name)) for name in keypoints.names], 1]
    far = np.array(["fore" in name or "carpus" in name for name in keypoints.names])
    positions[..., 1] += (partners - positions[..., 1]) * (1 - np.where(far, fore, hind)) / 2
    return replace(keypoints, positions=positions)


def test_from_behind_the_trunk_times_the_steps(from_behind):
    path, true, keypoints = from_behind
    analysis = analyse_recording(measure_midline(open_video(path), with_legs_as(keypoints, 0.2, 0.5)), 1.6)
    assert (analysis.gait, analysis.finding.limb) == ("trot", "RH")
    assert pelvis(analysis) == pytest.approx(pelvis(true), abs=6)
    assert "The head could not be measured from behind." in analysis.warnings


def test_from_behind_slow_motion_is_not_measured_without_its_rate(from_behind):
    path, _, keypoints = from_behind
    analysis = analyse_recording(measure_midline(open_video(path), replace(keypoints, fps=6)), 1.6)
    assert not analysis.parts and not analysis.judged
    assert any("pelvis" in warning and "--fps" in warning for warning in analysis.warnings)


@pytest.mark.parametrize("shares", [(-0.05, -0.05), (-1, 0.5)])
def test_from_behind_legs_that_do_not_show_the_side_give_no_measure(from_behind, shares):
    path, _, keypoints = from_behind
    analysis = analyse_recording(measure_midline(open_video(path), with_legs_as(keypoints, *shares)), 1.6)
    assert not analysis.parts and not analysis.judged


def test_a_video_alone_gives_the_report(lame, tmp_path, open_page):
    path, true, _ = lame
    result = motionrec.analyse_gait(path, height=1.6, out=tmp_path)
    assert (result.gait, result.limb) == ("trot", "LH")
    assert result.pelvis["min_diff_mm"]["mean"] == pytest.approx(pelvis(true)[0], abs=5)
    assert open_video(tmp_path / "tracking.mp4").count() == 125
    assert open_page(tmp_path / "report.html").locator("video").get_attribute("src") == "./tracking.mp4"
