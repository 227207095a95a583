import contextlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.transform import Rotation

from motionrec.body.joints import LIMBS
from motionrec.core.errors import InputError
from motionrec.core.points import Markers
from motionrec.gait.analysis import analyse
from motionrec.gait.asymmetry import Estimate
from motionrec.gait.comparison import compare
from motionrec.gait.evidence import Pattern, weigh
from motionrec.gait.trajectories import PARTS
from motionrec.io.points.reader import read_markers

SIZES = st.tuples(st.floats(-60, 60), st.floats(-60, 60))
LAME = {"head": (30, -8), "withers": (4, 2), "pelvis": (-12, 6)}


def diffs(analysis):
    return np.array([[analysis.millimetres(p, m).mean for m in ("min_diff", "max_diff")] for p in PARTS])


def assert_lame(analysis, within=0.5):
    np.testing.assert_allclose(diffs(analysis), list(LAME.values()), atol=within)


@given(SIZES, SIZES, SIZES, st.sampled_from([25, 60, 120]), st.floats(0, 1))
def test_asymmetry_is_recovered(stick, head, withers, pelvis, fps, start):
    analysis = analyse(stick.markers(head, withers, pelvis, fps=fps, start=start))
    np.testing.assert_allclose(diffs(analysis), [head, withers, pelvis], atol=0.7)
    assert analysis.gait == "trot" and analysis.stride_hz == pytest.approx(1.5, abs=0.005)


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_mirroring_negates_every_result(stick, seed):
    markers = stick.markers(**LAME, start=seed / 1000)
    markers.positions[:] += np.random.default_rng(seed).normal(0, 0.004, markers.positions.shape)
    first, second = analyse(markers), analyse(stick.mirrored(markers))
    np.testing.assert_allclose(diffs(first), -diffs(second), atol=1e-6)
    assert (first.finding.limb, second.finding.limb) == ("RF", "LF")


def test_drift_gaps_and_outliers_change_little(stick):
    markers = stick.markers(**LAME)
    markers.positions[:, 0, 2] += 0.1 * np.sin(np.arange(len(markers)) / 90)
    markers.positions[[50, 211, 333], [0, 2, 3], 2] += 0.3
    markers.positions[100:103, :] = markers.positions[250:290, 0] = markers.positions[400:430, 4] = np.nan
    analysis = analyse(markers)
    assert_lame(analysis, within=1)
    assert analysis.millimetres("head", "range").count < analysis.millimetres("pelvis", "range").count


def test_a_circle_gives_the_same_as_a_straight_line(stick):
    markers = stick.markers(**LAME)
    angle = np.arange(len(markers)) / markers.fps * 0.6
    markers.positions[..., 0] -= 5 * angle[:, None]
    turns = Rotation.from_rotvec(np.outer(angle, [0, 0, 1])).as_matrix()
    analysis = analyse(replace(markers, positions=(markers.positions - [0, 5, 0]) @ turns.swapaxes(1, 2)))
    assert_lame(analysis)
    assert not analysis.warnings and analysis.course.condition == "left circle"


def test_standing_and_walking_are_left_out_of_a_trot(stick):
    walk, trot = stick.markers(gait="walk", seconds=6), stick.markers(**LAME, seconds=6)
    positions = np.concatenate(
        [walk.positions, walk.positions[-1:].repeat(120, 0), trot.positions + np.array([18, 0, 0])]
    )
    analysis = analyse(replace(trot, positions=positions))
    assert_lame(analysis)
    assert "another gait" in analysis.warnings[0]


@pytest.mark.parametrize(("gait", "duty"), [("trot", 0.42), ("walk", 0.62)])
def test_stance_phases(stick, gait, duty):
    analysis = analyse(stick.markers(gait=gait))
    assert [analysis.duty(limb).mean for limb in LIMBS] == pytest.approx([duty] * 4, abs=0.01)


@pytest.mark.parametrize(
    ("options", "gait", "words"),
    [
        ({"gait": "walk"}, "walk", "is a walk"),
        ({"gait": "canter"}, "canter", "is a canter"),
        ({"gait": "rolling canter"}, "canter", "is a canter"),
        ({"seconds": 3}, "trot", "too short"),
        ({"seconds": 0.05}, "unknown", "too short"),
        ({"seconds": 1 / 60}, "unknown", "too short"),
    ],
)
def test_no_limb_without_enough_trot(stick, options, gait, words):
    analysis = analyse(stick.markers(head=(60, 0), **options))
    assert (analysis.gait, analysis.finding.limb) == (gait, None)
    assert words in analysis.finding.summary and words in " ".join(analysis.warnings)


def test_uneven_steps_under_a_level_trunk_are_no_canter(stick):
    shuffle = stick.markers(gait="canter", rocking=0)
    analysis = analyse(shuffle)
    assert (analysis.gait, analysis.judged) == ("unknown", False)
    assert "no regular gait" in analysis.finding.summary
    positions = np.concatenate([shuffle.positions[:320], stick.markers(gait="walk").positions[320:]])
    assert analyse(replace(shuffle, positions=positions)).gait == "walk"
    trunk_unseen = shuffle[["Head", "HFL", "HFR", "HHL", "HHR"]]
    assert analyse(trunk_unseen).gait == "canter"


@pytest.mark.parametrize(
    ("order", "limb"), [([4, 3, 5, 6], "RF"), ([3, 4, 6, 5], "RF"), ([4, 3, 6, 5], None)], ids=str
)
def test_swapped_hooves_are_reported_and_do_not_flip_the_result(stick, order, limb):
    markers = stick.markers(**LAME)
    swapped = replace(markers, positions=markers.positions[:, [0, 1, 2, *order]])
    analysis, filmed = analyse(swapped), analyse(stick.filmed(swapped))
    assert_lame(analysis)
    assert "swapped" in analysis.warnings[0] and analysis.finding.limb == limb
    assert "swapped" in filmed.warnings[0] and filmed.finding.limb is None


def test_a_swap_in_half_of_a_recording(stick):
    markers = stick.markers(**LAME, seconds=12)
    markers.positions[370:, [3, 4]] = markers.positions[370:, [4, 3]]
    analysis = analyse(markers)
    assert_lame(analysis, within=1)
    assert "swapped" in analysis.warnings[0]


@pytest.mark.parametrize("facing", [1, -1])
def test_a_side_view_gives_shares_or_with_a_height_millimetres(stick, facing):
    keypoints = stick.filmed(stick.markers(**LAME), facing)
    analysis = analyse(keypoints)
    assert np.isnan(diffs(analysis)).all() and "swapped" not in " ".join(analysis.warnings)
    expected = analyse(stick.markers(**LAME)).share("head", "min_diff").mean
    assert analysis.share("head", "min_diff").mean == pytest.approx(expected, abs=0.01)
    assert_lame(analyse(keypoints, height=1.53), within=1.5)


def test_the_limbs_of_one_side_are_enough(stick):
    keypoints = stick.filmed(stick.markers(**LAME), facing=1)
    kept, names = [0, 1, 2, 4, 6], ("poll", "withers", "croup", "off fore hoof", "off hind hoof")
    near = replace(
        keypoints, positions=keypoints.positions[:, kept], confidence=np.ones((480, 5)), names=names
    )
    assert analyse(near, height=1.53).millimetres("head", "min_diff").mean == pytest.approx(30, abs=1.5)


@pytest.mark.parametrize(
    ("head", "withers", "pelvis", "limb", "evidence"),
    [
        (15, 2, 6, None, "none"),
        (-50, -4, 0, "LF", "strong"),
        (36, 3, -10, "RF", "moderate"),
        (25, -9, 22, "RH", "strong"),
        (0, 0, -10, "LH", "weak"),
        (50, 4, 22, "RF", "moderate"),
    ],
)
def test_compensation_is_taken_into_account(stick, head, withers, pelvis, limb, evidence):
    finding = analyse(stick.markers((head, 0), (withers, 0), (pelvis, 0))).finding
    assert (finding.limb, finding.evidence) == (limb, evidence)


@pytest.mark.parametrize(
    ("head", "withers", "limb", "evidence"),
    [(25, None, None, "none"), (50, -10, None, "none"), (50, None, "RF", "weak"), (50, 4, "RF", "strong")],
)
def test_without_the_pelvis_a_nod_may_come_from_behind(stick, head, withers, limb, evidence):
    markers = stick.markers((head, 0), (withers or 0, 0))
    unseen = ["Sacrum"] if withers else ["Sacrum", "Withers"]
    finding = analyse(markers[[name for name in markers.names if name not in unseen]]).finding
    assert (finding.limb, finding.evidence) == (limb, evidence)


@pytest.mark.parametrize(("pelvis", "limb"), [(12, None), (-12, "RF"), (2, "RF")])
def test_a_roughly_measured_pelvis_may_explain_the_head(pelvis, limb):
    assert weigh(Pattern(*(Estimate(mean, 0, 10, 6) for mean in (36, 0, pelvis, 0)))).limb == limb


def test_a_horse_is_called_ordinary_only_as_far_as_it_was_measured(stick):
    rough = weigh(Pattern(Estimate(50, 0, 10, 28), *[Estimate(0, 1, 10)] * 3))
    assert rough.limb is None and "head is not ruled out" in rough.reason
    markers = stick.markers(pelvis=(20, 0))
    assert "forelimbs were not assessed" in analyse(markers[list(markers.names[1:])]).finding.reason
    without_pelvis = markers[[name for name in markers.names if name != "Sacrum"]]
    assert "hind limbs were not assessed" in analyse(without_pelvis).finding.reason


def test_exchanged_ends_and_reversed_time_do_not_name_the_other_side(stick):
    markers = stick.markers(**LAME)
    exchanged = replace(markers, positions=markers.positions[:, [0, 1, 2, 5, 6, 3, 4]])
    backwards = replace(markers, positions=markers.positions[::-1])
    for points in (exchanged, backwards, stick.filmed(backwards)):
        analysis = analyse(points)
        assert (analysis.sides.state, analysis.finding.limb) == ("doubtful", None)


def test_slow_motion_gives_asymmetry_and_lengths_but_no_speed(stick):
    analysis = analyse(replace(stick.markers(**LAME), fps=30))
    assert_lame(analysis)
    assert analysis.kinematics.estimate("stride_length_m").mean == pytest.approx(2, abs=0.02)
    assert not {"speed_m_s", "LF_stance_s"} & set(analysis.kinematics.measures)
    assert "slow motion" in " ".join(analysis.warnings)


def test_too_few_points_are_refused(stick):
    markers = stick.markers()
    with pytest.raises(InputError, match="which way the horse faces"):
        analyse(markers[["Sacrum", "HHL"]])
    for points in (markers, stick.filmed(markers)):
        for empty in (points[:0], replace(points, positions=np.nan * points.positions)):
            with pytest.raises(InputError, match="every point is missing"):
                analyse(empty)


def test_comparison(stick):
    before, after = (
        analyse(stick.markers((40, 30), pelvis=(2, 0))),
        analyse(stick.markers((5, -30), pelvis=(12, 0))),
    )
    verdicts = [change.verdict for change in compare(before, after).changes]
    assert verdicts == ["smaller", "changed sides", *["no clear change"] * 2, "larger", "no clear change"]
    assert compare(before, analyse(stick.markers(gait="walk"))).change is None


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        ({"head": (44, 0)}, {}, "smaller"),
        ({}, {"pelvis": (-19, 0)}, "larger"),
        ({"head": (44, 0)}, {"head": (-30, 0)}, "moved"),
        ({"head": (44, 0)}, {"pelvis": (-19, 0)}, "moved"),
        ({"head": (44, 0), "pelvis": (-10, 0)}, {"pelvis": (-10, 0)}, "smaller"),
        ({"head": (30, 0), "pelvis": (2, 0)}, {"head": (16, 25), "pelvis": (8, 0)}, "none"),
    ],
)
def test_one_verdict_for_before_and_after(stick, before, after, change):
    assert compare(analyse(stick.markers(**before)), analyse(stick.markers(**after))).change == change


@pytest.mark.parametrize("count", [2, 3, 4, 5, 10, 100])
def test_the_margin_is_students(count):
    assert Estimate(0, 2, count).margin == pytest.approx(
        stats.t.ppf(0.975, count - 1) * 2 / count**0.5, rel=0.003
    )


@pytest.mark.parametrize(
    "turn", [10 * np.eye(3), np.eye(3) / 10, np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])]
)
def test_a_wrong_unit_or_up_axis_names_no_limb(stick, turn):
    markers = stick.markers(head=(40, 0))
    analysis = analyse(Markers(markers.positions @ turn, markers.names, 600))
    assert analysis.finding.limb is None
    assert "Check --unit and --up" in analysis.finding.summary
    assert any("Check --fps" in warning for warning in analysis.warnings)


def test_points_with_no_limb_are_refused(stick):
    with pytest.raises(InputError, match="no limb"):
        analyse(Markers(stick.markers().positions[:, :3], ("Head", "Withers", "Sacrum")))


@given(st.integers(1, 200), st.floats(0, 0.95), st.integers(0, 99))
def test_noise_names_no_limb(stick, frames, missing, seed):
    random = np.random.default_rng(seed)
    positions = random.normal(size=(frames, 7, 3))
    positions[1:][random.random((frames - 1, 7)) < missing] = np.nan
    with contextlib.suppress(InputError):  # if no hoof is left
        assert analyse(Markers(positions, stick.markers().names, 60)).finding.limb is None


def test_the_vienna_recordings(real_data):
    analyses = {path.stem: analyse(read_markers(path)) for path in real_data.glob("horse_mocap/*/Horse*")}

    def warned(word):
        return sorted(name[:15] for name, one in analyses.items() if word in " ".join(one.warnings))

    assert warned("swapped") == ["Horse1_M2_trot2"]
    assert warned("too short") == [f"Horse5_M3_trot{number}" for number in (1, 2, 3)]
    assert not [
        note for one in analyses.values() for note in one.notes if "ground" in note or "camera" in note
    ]
    assert all(one.gait in name for name, one in analyses.items() if one.strides)
    assert np.mean([one.finding.limb is not None for one in analyses.values() if one.judged]) < 0.2
