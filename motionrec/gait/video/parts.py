"""Where the head, the withers or the pelvis lies in each of a few strides' patches, found in two ways.

Results are frames x 2 ways x (pixels to the right, pixels down), with NaN where a way lost the part.
"""

import numpy as np

from motionrec.gait.video.patches import ACROSS, DOWN
from motionrec.gait.video.registration import RIGID, TURNING, edges_of, register, shading_of
from motionrec.gait.video.topline import ARCH, rows_of_outline


def _about(right: float, down: float, half_width: float, half_height: float) -> np.ndarray:
    """Weights that fall away from a place in the patch. All are in metres."""
    return np.exp(-0.5 * (((ACROSS - right) / half_width) ** 2 + ((DOWN - down) / half_height) ** 2))


_HEAD_REACH, _BACK_REACH = 0.09, 0.04  # metres by which the tracker may be off
_POLL, _BACK = _about(0, 0, 0.08, 0.08), _about(0, 0.02, 0.12, 0.04)
# End on, the forelock or the mane covers the poll, and only the ears are as far along the horse as it is.
_EARS = np.maximum(*(_about(right, -0.03, 0.04, 0.07) for right in (-0.09, 0.09)))
# Both hindquarters count alike, so the pelvis's roll cancels.
_QUARTERS = np.exp(-0.5 * ((DOWN - ARCH * ACROSS**2 - 0.06) / 0.05) ** 2) * (np.abs(ACROSS) < 0.2)


def places_of_poll(patches: np.ndarray, eyes: np.ndarray, end_on: bool) -> np.ndarray:
    """By the outlines about the poll, and by the shading of the face.

    The head's pitch moves the face and the poll differently, so each fit is read at the poll. `eyes` is the
    way from there to the point between the eyes, in metres.
    """
    face = _about(0.4 * eyes[0], 0.4 * eyes[1], 0.08, 0.08)
    ways = [
        register(np.array([look(patch) for patch in patches]), weights, TURNING, _HEAD_REACH)
        for look, weights in ((edges_of, _EARS if end_on else _POLL), (shading_of, face))
    ]
    return np.stack(ways, 1)


def places_of_back(patches: np.ndarray, part: str, end_on: bool) -> np.ndarray | None:
    """By all the edges about the part, and by its outline alone. None if the outline is not clear."""
    if (rows := rows_of_outline(patches, part, end_on)) is None:
        return None
    edges = np.array([edges_of(patch) for patch in patches])
    by_edges = register(edges, _QUARTERS if end_on else _BACK, RIGID, _BACK_REACH)
    return np.stack([by_edges, np.outer(rows, [0, 1])], 1)
