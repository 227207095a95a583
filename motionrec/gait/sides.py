"""Whether a recording's left and right can be trusted."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from motionrec.gait import signals
from motionrec.gait.camera.shake import firm_frames
from motionrec.gait.camera.side_view import View
from motionrec.gait.strides import MIN_STRIDES, Stride
from motionrec.gait.trajectories import Trajectories

_CLEAR = 3.0  # chi-squared by which one reading of left and right must fit the picture better than the other
_USUAL_MISFIT = 8.0  # chi-squared
_TOLERATED = 0.25  # the share of strides that may look swapped by chance
_LIFTED = 0.01  # of the animal's length


@dataclass(frozen=True)
class Sides:
    """`checked` against where the feet are, `unchecked` where that cannot be seen, or `doubtful`."""

    state: Literal["checked", "unchecked", "doubtful"]
    warnings: tuple[str, ...] = ()


def check_sides(
    paths: Trajectories, strides: Sequence[Stride], view: View | None, by_bout: bool = False
) -> Sides:
    """Of level markers, or of the side view of a camera's keypoints.

    With `by_bout`, each run of regular steps is judged as a whole, as a swap within it would break it.
    """
    if warning := _ends_exchanged(paths) or _running_backwards(paths, strides):
        return Sides("doubtful", (warning,))
    return _sides_in_view(paths, strides, view, by_bout) if view else _sides_in_space(strides)


def _ends_exchanged(paths: Trajectories) -> str | None:
    """At trot a hind foot keeps time with the other side's forefoot, so this too would reverse every sign."""
    pairs = (paths.limbs[:2], paths.limbs[2:])
    fore, hind = ([point for point in pair if point is not None] for pair in pairs)
    ahead = paths.in_body_frame(paths.positions[:, fore + hind])[..., 0].mean(0)
    if fore and hind and ahead[: len(fore)].max() < ahead[len(fore) :].min():
        return "The feet labelled fore run behind those labelled hind. Check which end is which."
    return None


def _running_backwards(paths: Trajectories, strides: Sequence[Stride]) -> str | None:
    """Stance is taken to be the time in which a foot moves backwards, so it must be low then."""
    lifts = []
    for limb, frames in firm_frames(paths, strides) if len(strides) >= MIN_STRIDES else ():
        height = paths.positions[:, paths.limbs[limb], 2]
        lifts.append(
            np.mean(signals.sample(height, frames + paths.period / 2) - signals.sample(height, frames))
        )
    if lifts and max(lifts) < -_LIFTED * paths.length:
        return (
            "The feet are in the air as they move backwards, which would reverse every sign. "
            "Check that the recording runs forwards, and that the head and the pelvis are named rightly."
        )
    return None


def _sides_in_space(strides: Sequence[Stride]) -> Sides:
    """Markers show where each hoof is. If no pair is as labelled, left-handed axes would look the same."""
    counts = Counter(pair for stride in strides for pair in stride.bout.swapped)
    warnings = [
        f"The {pair} hooves' labels are swapped in {count} of {len(strides)} strides: the one called left "
        "runs on the right. Sides were taken from where the hooves are."
        for pair, count in counts.items()
    ]
    if any(stride.bout.swapped and not stride.bout.confirmed for stride in strides):
        warnings.append("Left-handed axes look swapped too, and would reverse every sign here.")
        return Sides("doubtful", tuple(warnings))
    checked = 2 * sum(bool(stride.bout.confirmed) for stride in strides) > len(strides)
    return Sides("checked" if checked else "unchecked", tuple(warnings))


def sides_by_footfalls(gait: str) -> Sides:
    """Labels from pictures, where a swap of one pair turns a trot into a pace."""
    if gait not in ("pace", "diagonal walk"):
        return Sides("unchecked")
    warning = (
        "The left and right labels of the fore or the hind hooves look swapped: as labelled, "
        f"the footfalls are those of a {gait}. Unless that is its gait, correct the labels."
    )
    return Sides("doubtful", (warning,))


def _sides_in_view(paths: Trajectories, strides: Sequence[Stride], view: View, by_bout: bool) -> Sides:
    """With both pairs swapped, the picture would have been taken from under the ground."""
    if not strides:
        return Sides("unchecked")
    if (by_footfalls := sides_by_footfalls(strides[0].gait)).state == "doubtful":
        return by_footfalls
    frames = np.array([(stride.start + stride.end) / 2 for stride in strides])
    tracked = {"right" if limb % 2 else "left" for limb, point in enumerate(paths.limbs) if point is not None}
    camera_side = "left" if view.at(frames, np.sin(view.viewpoints.azimuth)).mean() > 0 else "right"
    if camera_side not in tracked and not view.end_on(frames).all():
        warning = (
            f"Left and right look swapped: only {tracked.pop()} limbs are tracked, but the camera sees the "
            f"{camera_side} side. Note that 'near' means the horse's left, wherever the camera stands."
        )
        return Sides("doubtful", (warning,))
    misfits = view.viewpoints.misfit, view.exchanged_misfit
    # Labels that fit no camera well are that much less sure of either reading.
    sloppiness = (np.minimum(*misfits) / _USUAL_MISFIT).clip(1)
    support = view.at(frames, (misfits[1] - misfits[0]) / sloppiness)
    if by_bout:
        bouts = np.unique([id(stride.bout) for stride in strides], return_inverse=True)[1]
        support = (np.bincount(bouts, support) / np.bincount(bouts))[bouts]
    if np.mean(support < -_CLEAR) > _TOLERATED:
        warning = (
            "Left and right look swapped: the hooves labelled left run on the horse's right. "
            "If they are swapped, every sign here is reversed. Check them against the video."
        )
        return Sides("doubtful", (warning,))
    return Sides("checked" if np.median(support) > _CLEAR else "unchecked")
