"""For a network that learned the limbs' landmarks on the skin: the centres of the joints beneath them."""

from functools import cache

import numpy as np
from jaxtyping import Float

from motionrec.body.horse.centres import resting_landmarks, to_joint_centres
from motionrec.pose.landmarks import LANDMARKS


def centred(
    points: Float[np.ndarray, "landmarks 2"],
    mass: Float[np.ndarray, " landmarks"],
    heading: Float[np.ndarray, "2"],
) -> Float[np.ndarray, "landmarks 2"]:
    """The built-in horse's offsets, seen from the `heading` and at the size of the points that are sure."""
    view = np.array([[heading[0], 0], [-heading[1], 0], [0, -1]])
    resting, offsets = _anatomy() @ view
    weights = (mass**2 + 1e-12) / (mass**2 + 1e-12).sum()
    seen, metres = (np.sqrt(weights @ np.square(one - weights @ one).sum(1)) for one in (points, resting))
    return points + offsets * seen / max(metres, 1e-3)


@cache
def _anatomy() -> Float[np.ndarray, "2 landmarks 3"]:
    return np.array([[resting_landmarks()[name] for name in LANDMARKS], to_joint_centres(LANDMARKS)])
