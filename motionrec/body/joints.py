"""The skeletons of hSMAL (which the built-in horse shares) and SMAL, and mirroring a pose."""

from collections.abc import Sequence

import numpy as np

LIMBS = ("LF", "RF", "LH", "RH")
_BONES = ("Leg1", "Leg2", "Leg3", "Leg4", "Toe")

JOINT_NAMES = (
    *("Pelvis", "Spine", "Spine1", "Spine2"),
    *(limb + bone for limb in ("LF", "RF") for bone in _BONES),
    *("Neck", "Neck1", "Neck2", "Head"),
    *(limb + bone for limb in ("LB", "RB") for bone in _BONES),
    *("Tail1", "Tail2", "Tail3", "Tail4", "Tail5", "Mouth", "LEar", "REar"),
)
JOINT = {name: index for index, name in enumerate(JOINT_NAMES)}
LIMB_JOINTS = np.array([[JOINT[limb.replace("H", "B") + bone] for bone in _BONES] for limb in LIMBS])


def _tree(size: int, branches: dict[int, int]) -> tuple[int, ...]:
    return tuple(branches.get(joint, joint - 1) for joint in range(size))


PARENTS = _tree(36, {9: 3, 14: 3, 18: 0, 23: 0, 28: 0, 33: 17, 34: 17, 35: 17})

_SMAL_NAMES = (
    *("root", "pelvis0", "spine", "spine0", "spine1", "spine2", "spine3"),
    *(side + bone for side in "LR" for bone in ("Leg1", "Leg2", "Leg3", "Foot")),
    *("Neck", "Head"),
    *(side + bone for side in "LR" for bone in ("LegBack1", "LegBack2", "LegBack3", "FootBack")),
    *(f"Tail{number}" for number in range(1, 8)),
    *("Mouth", "LEar", "REar"),
)


def name_joints(parents: Sequence[int]) -> tuple[str, ...]:
    """Names for a model file that stores none."""
    if tuple(parents) == PARENTS:
        return JOINT_NAMES
    if len(parents) in (33, 35) and parents[7] == parents[11] and parents[17] == parents[21]:
        return _SMAL_NAMES[: len(parents)]
    return tuple(f"joint{index}" for index in range(len(parents)))


def mirror_order(names: Sequence[str] = JOINT_NAMES) -> list[int]:
    """For each joint, the index of its twin on the other side, or its own."""
    twins = [{"L": "R", "R": "L"}.get(name[:1], name[:1]) + name[1:] for name in names]
    return [list(names).index(twin) if twin in names else index for index, twin in enumerate(twins)]


def mirror_poses(poses: np.ndarray, order: Sequence[int] | None = None) -> np.ndarray:
    """Axis-angle poses (..., 3 joints) reflected in the plane y = 0."""
    turns = poses.reshape(*poses.shape[:-1], -1, 3)[..., list(order or mirror_order()), :]
    return (turns * np.array([-1, 1, -1], poses.dtype)).reshape(poses.shape)
