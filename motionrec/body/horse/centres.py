"""The centres of the limbs' joints. Markers lie on the skin, but in a picture people point at the centre."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from jaxtyping import Float

from motionrec.body.joints import JOINT
from motionrec.body.load import BUILT_IN
from motionrec.io.horses.body_models import read_model

_JOINT_UNDER = {
    "elbow": "FLeg2", "carpus": "FLeg3", "fore_fetlock": "FLeg4", "fore_hoof": "FToe",
    "stifle": "BLeg2", "hock": "BLeg3", "hind_fetlock": "BLeg4", "hind_hoof": "BToe",
}  # fmt: skip


def to_joint_centres(landmarks: Sequence[object]) -> Float[np.ndarray, "landmarks 3"]:
    """Metres from each landmark to its joint's centre or its hoof's middle, at rest. 0 off the limbs."""
    offsets = np.zeros((len(landmarks), 3))
    for row, name in enumerate(map(str, landmarks)):
        side, _, part = name.partition("_")
        if part in _JOINT_UNDER:
            skin, joints = _at_rest()
            offsets[row] = joints[JOINT[side[0].upper() + _JOINT_UNDER[part]]] - skin[name]
            offsets[row] *= [0, 1, 0] if part.endswith("hoof") else 1
    return offsets


def resting_landmarks() -> dict[str, Float[np.ndarray, "3"]]:
    """Where the built-in horse has them, on its skin."""
    return _at_rest()[0]


@cache
def _at_rest() -> tuple[dict[str, np.ndarray], np.ndarray]:
    horse = read_model(BUILT_IN)
    marks = horse.landmarks
    assert marks
    on_skin = (horse.template[marks.vertices] * marks.weights[..., None]).sum(1)
    return dict(zip(marks.names, on_skin, strict=True)), horse.regressor @ horse.template
