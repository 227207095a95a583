"""The camera, wherever it stands and however it moves, must not give a limb or hide one."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from motionrec.gait.analysis import analyse
from motionrec.samples.filming import Filming, film

CAMERAS = st.builds(
    Filming,
    azimuth=st.floats(0, 360),
    height=st.floats(0.3, 3),
    distance=st.floats(4, 20),
    support=st.sampled_from(["still", "panning", "travelling"]),
    roll=st.floats(-15, 15),
    noise=st.just(0.5),
    seed=st.integers(0, 99),
)


def swaying(markers):
    """The trunk moves 14 mm to each side once a stride, as real ones do."""
    markers.positions[:, :3, 1] += 0.014 * np.cos(2 * np.pi * (0.1 + 1.5 * markers.times))[:, None]
    return markers


def filmed(markers, camera):
    return analyse(film(markers, camera, 1.5), height=1.53)


@settings(max_examples=15)
@given(CAMERAS)
def test_no_steady_camera_makes_a_sound_horse_lame(stick, camera):
    analysis = filmed(swaying(stick.markers()), camera)
    assert analysis.gait == "trot" and analysis.finding.limb is None
    pelvis = analysis.millimetres("pelvis", "min_diff")
    assert abs(pelvis.mean) < 1.5 * pelvis.margin + 1


def test_a_bobbing_camera_seldom_gives_a_limb_and_then_only_weakly(stick):
    """A bob exactly in step, which is the worst case, cannot always be told from the horse's own motion."""
    random, markers = np.random.default_rng(0), swaying(stick.markers())
    cameras = [
        Filming(
            *random.uniform([0, 1, 4], [360, 2, 12]), bob=random.uniform(0.005, 0.02), noise=0.5, seed=seed
        )
        for seed in range(20)
    ]
    evidence = [filmed(markers, camera).finding.evidence for camera in cameras]
    assert evidence.count("none") >= 19 and set(evidence) <= {"none", "weak"}


@pytest.mark.parametrize("azimuth", [0, 40, 90, 180, 270])
@pytest.mark.parametrize("support", ["panning", "travelling", "fixed"])
def test_a_phone_measures_from_any_side(stick, azimuth, support):
    markers = swaying(stick.markers(head=(-50, 0), pelvis=(0, 12)))
    analysis = filmed(
        markers, Filming(azimuth, distance=9, support=support, roll=8, bob=0.015, bob_rate=1.06)
    )
    assert analysis.finding.limb == "LF" and analysis.sides.state == "checked"
    assert analysis.millimetres("head", "min_diff").mean == pytest.approx(-50, abs=5)
    assert analysis.millimetres("pelvis", "max_diff").mean == pytest.approx(12, abs=3)


def test_a_high_camera_widens_the_interval(stick):
    low, high = (
        filmed(swaying(stick.markers()), Filming(height=height, distance=4.5)) for height in (1.5, 3)
    )
    assert (
        low.millimetres("pelvis", "min_diff").margin < 6 < 10 < high.millimetres("pelvis", "min_diff").margin
    )


@pytest.mark.parametrize("azimuth", [0, 90, 180])
def test_both_pairs_swapped_name_no_limb(stick, azimuth):
    markers = stick.markers(head=(50, 0))
    swapped = replace(markers, positions=markers.positions[:, [0, 1, 2, 4, 3, 6, 5]])
    analysis = filmed(swapped, Filming(azimuth))
    assert (analysis.sides.state, analysis.finding.limb) == ("doubtful", None)


def test_sides_that_cannot_be_checked_are_said_beside_the_limb(stick):
    keypoints = film(stick.markers(head=(50, 0)), Filming(90), 1.5)
    finding = analyse(keypoints[["Head", "Withers", "Sacrum", "HFL", "HHL"]], height=1.53).finding
    assert finding.limb == "RF" and "could not be checked" in finding.summary
    hidden_side = analyse(keypoints[["Head", "Withers", "Sacrum", "HFR", "HHR"]], height=1.53)
    assert (hidden_side.sides.state, hidden_side.finding.limb) == ("doubtful", None)


@pytest.mark.parametrize("gait", ["walk", "canter"])
@pytest.mark.parametrize("azimuth", [0, 180])
def test_other_gaits_are_no_trot_from_the_front_or_behind(stick, gait, azimuth):
    assert filmed(stick.markers(gait=gait), Filming(azimuth)).gait == gait


def test_y_may_run_upwards(stick):
    keypoints = film(stick.markers(pelvis=(20, 0)), Filming(), 1.5)
    analysis = analyse(replace(keypoints, positions=keypoints.positions * [1, -1]), height=1.53)
    assert analysis.finding.limb == "RH"
    assert analysis.millimetres("pelvis", "min_diff").mean == pytest.approx(20, abs=1)


def test_pictures_cropped_about_the_horse_name_no_limb(stick):
    keypoints = film(stick.markers(withers=(-20, 0)), Filming(), 1.5)
    analysis = analyse(replace(keypoints, positions=keypoints.positions - keypoints["Withers"][:, None]))
    assert not analysis.judged


def test_a_horse_that_is_mostly_out_of_view(stick):
    keypoints = film(stick.markers(head=(-50, 0), seconds=30), Filming(), 1.5)
    keypoints.positions[:1400] = np.random.default_rng(0).uniform(0, 1000, (1400, 7, 2))
    keypoints.confidence[:1400] = 0.02
    assert analyse(keypoints, height=1.53).finding.limb == "LF"


@settings(max_examples=15)
@given(st.floats(-30, 30), st.floats(-30, 30), st.floats(0, 360))
def test_markers_in_tilted_axes(stick, pitch, roll, turn):
    markers = swaying(stick.markers(head=(30, 0)))
    tilt = Rotation.from_euler("zyx", [turn, pitch, roll], degrees=True).as_matrix()
    analysis = analyse(replace(markers, positions=markers.positions @ tilt.T))
    measured = [analysis.millimetres(part, "min_diff").mean for part in ("head", "pelvis")]
    assert measured == pytest.approx([30, 0], abs=2)


def test_markers_from_a_bobbing_camera(stick):
    markers = stick.markers()
    markers.positions[..., 2] += 0.012 * np.sin(2 * np.pi * 1.51 * markers.times)[:, None]
    assert analyse(markers).millimetres("pelvis", "max_diff").mean == pytest.approx(0, abs=1)
