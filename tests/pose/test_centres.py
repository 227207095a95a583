import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from motionrec import load_model
from motionrec.body.horse.centres import resting_landmarks, to_joint_centres
from motionrec.body.joints import JOINT
from motionrec.pose.centres import centred
from motionrec.pose.landmarks import LANDMARKS, LIMB_PAIRS

SKIN = np.array([resting_landmarks()[name] for name in LANDMARKS])


def test_only_the_limbs_landmarks_move_and_they_reach_the_models_joints():
    offsets = to_joint_centres(LANDMARKS)
    assert set(np.flatnonzero(offsets.any(1))) == set(LIMB_PAIRS.ravel())
    joints = np.asarray(load_model().joint_template)
    for name, joint in (("left_carpus", "LFLeg3"), ("right_stifle", "RBLeg2")):
        np.testing.assert_allclose((SKIN + offsets)[LANDMARKS.index(name)], joints[JOINT[joint]], atol=1e-5)
    assert not to_joint_centres([17, "left_hind_toe"]).any()


@given(st.floats(-np.pi, np.pi), st.floats(20, 900))
def test_the_centres_are_found_from_any_side_and_at_any_size(angle, pixels_per_metre):
    def seen(points):
        turned = (points[:, 0] + 1j * points[:, 1]) * np.exp(1j * angle)
        return pixels_per_metre * np.column_stack([turned.real, 2 - points[:, 2]])

    found = centred(seen(SKIN), np.ones(len(SKIN)), np.array([np.cos(angle), np.sin(angle)]))
    np.testing.assert_allclose(found, seen(SKIN + to_joint_centres(LANDMARKS)), atol=0.01)
