"""When each hoof lands and lifts off.

A hoof brakes hard until it lands, and speeds up hard as soon as its toe leaves the ground. While it stands
or rolls over its toe it does neither. So both events lie where its forward acceleration passes half of its
peak, whatever the scale, the slope of the ground or the speed of a belt.
"""

from collections.abc import Sequence

import numpy as np

from motionrec.gait import signals
from motionrec.gait.strides import Stride
from motionrec.gait.trajectories import Trajectories

# Harmonics of the stride that are kept, at walk and in faster gaits. For markers that is 18 to 25 Hz.
_HARMONICS_IN_SPACE = (28, 12)
_HARMONICS_IN_VIEW = (10, 8)
# With fewer frames in a fast stride, acceleration is blurred and a stance is better told by the hoof's speed.
_MIN_FRAMES_IN_SPACE = 28
_MIN_FRAMES_IN_VIEW = 15
_SAMPLES = 400  # in a stride
_REACH = 0.16  # of a stride: no event is farther than this from the end of the limb's swing
_CLEARANCE = 0.006  # of the horse's length: a hoof that is higher has not landed


def find_contacts(paths: Trajectories, strides: Sequence[Stride], smoothed: bool = False) -> np.ndarray:
    """The frames of landing and lift-off: strides x `LIMBS` x 2, with NaN where a hoof was not seen.

    Points that were `smoothed` between a few poses a stride, as `track` does, show no true acceleration.
    """
    contacts = np.full((len(strides), 4, 2), np.nan)
    period = float(np.median([stride.end - stride.start for stride in strides]))
    origin = paths.positions[:, paths.trunk].mean(1) if paths.trunk else paths.centre
    middles, labelled = mid_stances(strides), labelled_limbs(strides)
    at_walk = "walk" in strides[0].gait
    harmonics = (_HARMONICS_IN_VIEW if paths.side_view else _HARMONICS_IN_SPACE)[not at_walk]
    fewest = _MIN_FRAMES_IN_VIEW if paths.side_view else _MIN_FRAMES_IN_SPACE
    too_coarse = not at_walk and (smoothed or period < fewest)
    for label, point in enumerate(paths.limbs):
        own = (labelled == label) & np.isfinite(middles)
        if point is None or "hock" in str(paths.landmarks[point]) or not own.any():
            continue
        known = paths.known[:, point]
        if too_coarse:
            own[own] = signals.known_at(known, middles[own])
            stances = np.array([stride.duty * (stride.end - stride.start) for stride in strides])
            contacts[own] = middles[own, None] + np.outer(stances[own], [-0.5, 0.5])
            continue
        ahead = np.sum((paths.positions[:, point] - origin) * paths.forward, 1)
        ahead = signals.low_pass(ahead, period / harmonics)
        is_fetlock = "fetlock" in str(paths.landmarks[point])
        # Some hooves brake most in the air. A picture's heights are too rough to tell, and a fetlock sinks.
        height = None if paths.side_view or is_fetlock else paths.positions[:, point, 2] / paths.length
        contacts[own, 0] = _end_of_stance(ahead, known, middles[own], -period, height)
        # A fetlock is carried forward as the hoof rolls over, so the toe leaves about when it turns round.
        contacts[own, 1] = _end_of_stance(-ahead, known, middles[own], period, at_turn=is_fetlock)
    return contacts


def mid_stances(strides: Sequence[Stride]) -> np.ndarray:
    """In frames: strides x `LIMBS`. A stance on the border of two strides always goes to the same one."""
    shares = np.array([stride.mid_stance for stride in strides])
    for first in (False, True):
        alike = np.array([stride.right_first == first for stride in strides])
        usual = np.angle(np.nansum(np.exp(2j * np.pi * shares[alike]), 0)) / (2 * np.pi) % 1
        shares[alike] -= np.round(shares[alike] - usual)
    starts, ends = np.array([(stride.start, stride.end) for stride in strides]).T
    return starts[:, None] + (ends - starts)[:, None] * shares


def labelled_limbs(strides: Sequence[Stride]) -> np.ndarray:
    """The limb that each true one is labelled as: strides x `LIMBS`."""
    return np.array([stride.bout.limb_order for stride in strides])


def _end_of_stance(
    reach: np.ndarray,
    known: np.ndarray,
    middles: np.ndarray,
    period: float,
    height: np.ndarray | None = None,
    at_turn: bool = False,
) -> np.ndarray:
    """Where each stance ends, looking back from its middle if `period` is negative.

    `reach` rises from mid-stance until the limb turns round, just past that end. Each turn is timed on its
    own. How long before it the stance ends is read from their mean, since acceleration is noisy.
    """
    step = period / _SAMPLES
    outward = middles[:, None] + step * np.arange(_SAMPLES // 2)
    turns = middles + step * signals.sample(signals.low_pass(reach, abs(period) / 10), outward).argmax(1)
    inward = turns[:, None] - step * np.arange(round(_REACH * _SAMPLES))
    seen = signals.known_at(known, np.column_stack([turns + 0.03 * period, inward])).all(1)
    if at_turn or not seen.any():
        return np.where(seen, turns, np.nan)
    braking = signals.sample(-np.pad(np.diff(reach, 2), 1), inward[seen]).mean(0)
    # A soft threshold, so that a bump near half of the peak cannot move the event by a jump.
    airborne = np.interp(braking / (braking.max() or 1), [0.3, 0.7], [0, 1])
    airborne[: braking.argmax()] = 1
    if height is not None:
        above = signals.sample(height, inward[seen]).mean(0) - signals.sample(height, middles[seen]).mean()
        airborne[above > _CLEARANCE] = 1
    return np.where(seen, turns - step * (airborne.sum() - 0.5), np.nan)
