"""What horses do besides walking and trotting."""

import re

import numpy as np

from motionrec.body.joints import JOINT_NAMES

# Pitch in radians by joint, or (roll, pitch, yaw).
POSTURES: dict[str, dict[str, float | tuple[float, float, float]]] = {
    "graze": {
        "Spine2": 0.2, "Neck": 1.15, "Neck1": 0.55, "Neck2": -0.1, "Head": -1.15,
        "LFLeg1": -0.55, "LFToe": 0.35, "RFLeg1": 0.1, "RFToe": -0.3,
    },
    "rear": {
        "Pelvis": -0.85, "Spine.?": -0.05, "Neck": 0.2, "Neck2": 0.2, "Head": 0.3,
        ".FLeg1": -0.2, "LFLeg2": -0.9, "RFLeg2": -0.5, ".FLeg3": 1.6, ".FLeg4": 0.7,
        ".BLeg1": 0.25, ".BLeg2": 0.6, ".BLeg3": -0.5, ".BLeg4": 0.1, ".BToe": 0.4, "Tail1": 0.8,
    },
    "jump": {
        "Pelvis": -0.3, "Neck": 0.5, "Head": -0.2,
        ".FLeg1": -0.5, ".FLeg2": -1.2, ".FLeg3": 2.3, ".FLeg4": 1.0,
        ".BLeg1": 0.65, ".BLeg2": -0.1, ".BLeg3": 0.15, ".BLeg4": 0.8, "Tail1": 0.9, "Tail[23]": 0.25,
    },
    "land": {
        "Pelvis": 0.45, "Neck": -0.3, ".FLeg1": -0.6, ".FLeg2": -0.2,
        ".BLeg1": -0.6, ".BLeg2": 0.9, ".BLeg3": -1.3, ".BLeg4": 1.2, "Tail1": 1.1, "Tail[23]": 0.4,
    },
    "turn": {"Spine.?": (0, 0, 0.12), "Neck.?": (-0.2, 0, 0.35), "Head": (0, 0, 0.3)},
    "swish": {"Tail.": (0.4, 0.1, 0.3)},
    "tail out": {"Tail1": 0.5, "Tail2": 0.55, "Tail3": 0.25, "Tail4": 0.1},
    "alert": {"Neck": -0.4, "Neck1": -0.1, "Head": 0.35},
}  # fmt: skip


def posture(name: str) -> np.ndarray:
    pose = np.zeros((len(JOINT_NAMES), 3))
    for pattern, turn in POSTURES[name].items():
        chosen = [bool(re.fullmatch(pattern, joint)) for joint in JOINT_NAMES]
        pose[chosen] = turn if isinstance(turn, tuple) else (0, turn, 0)
    return pose.ravel()
