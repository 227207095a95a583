import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from motionrec.body.gaits import Gait, generate_gait
from motionrec.body.joints import LIMBS
from motionrec.core.errors import InputError

TOES = ["left_fore_toe", "right_fore_toe", "left_hind_toe", "right_hind_toe"]


@given(
    kind=st.sampled_from(["walk", "trot"]),
    seed=st.integers(0, 10**6),
    limb=st.sampled_from(LIMBS),
    lameness=st.floats(0, 0.03),
)
def test_hooves_are_planted_and_joints_within_their_limits(horse, kind, seed, limb, lameness):
    motion = generate_gait(horse, Gait(kind, 2, 50, seed, lame_limb=limb, lameness=lameness, unevenness=1))
    toes = horse.animate(motion, horse.landmarks(TOES))
    assert np.abs(np.diff(toes, axis=0))[motion.stance[1:] & motion.stance[:-1]].max() < 0.001
    assert toes[..., 2].min() > 0 and toes[motion.stance][:, 2].max() < 0.01
    assert toes[..., 2].max(0).min() > 0.04
    assert horse.prior.excess(torch.tensor(motion.poses)).abs().max() < 1e-5


def test_a_trot_is_diagonal_with_flight_and_a_walk_has_four_beats(horse):
    trot = generate_gait(horse, Gait("trot", 3)).stance
    assert (trot[:, :2] == trot[:, [3, 2]]).mean() > 0.95 and not trot.any(1).all()
    walk = generate_gait(horse, Gait("walk", 3)).stance
    landings = "".join(LIMBS[limb] for limb in np.nonzero(walk[1:] & ~walk[:-1])[1])
    assert "LHLFRHRF" in landings and walk.sum(1).min() == 2


def min_diffs(horse, gait):
    """Of poll, withers and croup: the lowest point in right stance less that in left stance."""
    motion = generate_gait(horse, gait)
    heights = horse.animate(motion, horse.landmarks(["poll", "withers", "croup"]))[..., 2].T
    return [
        height[motion.stance[:, left + 1]].min() - height[motion.stance[:, left]].min()
        for height, left in zip(heights, (0, 0, 2), strict=True)
    ]


@pytest.mark.parametrize(("side", "sign"), [("L", -1), ("R", 1)])
def test_lameness_has_its_size_and_its_compensations(horse, side, sign):
    assert min_diffs(horse, Gait(seconds=1.5, fps=200)) == pytest.approx([0, 0, 0], abs=2e-4)
    head, withers, croup = min_diffs(horse, Gait(seconds=1.5, fps=200, lame_limb=side + "F", lameness=0.044))
    assert (head, croup) == pytest.approx((sign * 0.044, 0), abs=5e-4)
    assert 0.045 < withers / head < 0.105
    head, withers, croup = min_diffs(horse, Gait(seconds=1.5, fps=200, lame_limb=side + "H", lameness=0.019))
    assert croup == pytest.approx(sign * 0.019, abs=5e-4)
    assert head / croup > 0.4 and -0.56 < withers / croup < -0.34


def test_seeds_give_the_same_horse_in_another_trial(horse):
    first, again, trial, other = (
        generate_gait(horse, Gait(seconds=0.5, horse=h, trial=t)) for h, t in [(0, 0), (0, 0), (0, 1), (1, 0)]
    )
    assert np.array_equal(first.poses, again.poses) and not np.allclose(first.poses, trial.poses)
    assert np.array_equal(first.betas, trial.betas) and not np.allclose(first.betas, other.betas)


@pytest.mark.parametrize("wrong", [{"kind": "tolt"}, {"lame_limb": "XX"}, {"lameness": 0.02}, {"fps": 0}])
def test_impossible_gaits_are_refused(wrong):
    with pytest.raises(InputError):
        Gait(**wrong)
