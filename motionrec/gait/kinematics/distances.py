"""Stride length, overtrack and hip hike, in the unit of the positions.

Distances along the ground are measured against the hooves in stance, so a treadmill's belt, or a camera
that follows the horse, changes nothing.
"""

from collections.abc import Sequence

import numpy as np

from motionrec.gait import signals
from motionrec.gait.kinematics.contacts import labelled_limbs, mid_stances
from motionrec.gait.strides import Stride
from motionrec.gait.trajectories import Trajectories

_FLAT = np.linspace(0.15, 0.65, 9)  # the part of a stance between the hoof's slide and the lift of its heel
_MIN_BELT = 0.15  # of the horse's speed; ground that seems to move less is still
_SAME_GROUND = 0.2  # the share by which the hooves and the background may differ about the distance


class Prints:
    """Where the hooves stood, and how fast the ground moved under them. Arrays are strides x `LIMBS`."""

    def __init__(self, paths: Trajectories, strides: Sequence[Stride], contacts: np.ndarray) -> None:
        self.paths = paths
        self.ends = np.array([(stride.start, stride.end) for stride in strides])
        frames = contacts[..., :1] + np.diff(contacts) * _FLAT
        self.frames = frames.mean(-1)
        self.places = np.full((*self.frames.shape, 2), np.nan)
        self.drift = self.places.copy()  # of the ground, in a frame
        labelled = labelled_limbs(strides)
        for label, point in enumerate(paths.limbs):
            own = (labelled == label) & np.isfinite(self.frames)
            if point is None or not own.any():
                continue
            own[own] = signals.known_at(paths.known[:, point], frames[own]).all(1)
            standing = signals.sample(paths.positions[:, point, :2], frames[own])
            since = frames[own] - self.frames[own, None]
            self.places[own] = standing.mean(1)
            self.drift[own] = np.einsum("sn,sna->sa", since, standing) / np.sum(since**2, 1, keepdims=True)
        self.pace = signals.sample(
            np.gradient(paths.centre[:, :2], axis=0), self.ends[:, :1] + np.diff(self.ends) * np.arange(8) / 8
        )
        belt = np.linalg.norm(signals.mean_of_known(self.drift, (0, 1)))
        if belt < _MIN_BELT * np.median(np.linalg.norm(self.pace, axis=-1)):
            self.drift = np.zeros_like(self.drift)

    def stride_lengths(self, travel: np.ndarray | None = None) -> np.ndarray:
        """How far the trunk goes over the ground in each stride.

        Its `travel` against a video's background is more exact than tracked hooves, except on a treadmill.
        """
        ground = signals.mean_of_known(self.drift, 1)
        lengths = np.linalg.norm(self.pace - ground[:, None], axis=-1).mean(1) * np.diff(self.ends)[:, 0]
        if travel is None:
            return lengths
        passed = np.where(np.isnan(lengths), np.nan, np.abs(np.diff(signals.sample(travel, self.ends))[:, 0]))
        return passed if abs(np.nansum(passed - lengths)) < _SAME_GROUND * np.nansum(lengths) else lengths

    def overtrack(self, side: int) -> np.ndarray:
        """How far each hind print lies ahead of the last fore print of its side, which is 0 for the left."""
        fore, hind = self.paths.limbs[side], self.paths.limbs[2 + side]
        if fore is None or hind is None or self._kind(fore) != self._kind(hind):
            return np.full(len(self.ends), np.nan)
        last = (np.arange(len(self.ends)) - ~(self.frames[:, side] < self.frames[:, 2 + side])).clip(0)
        since = self.frames[:, 2 + side] - self.frames[last, side]
        ground = (self.drift[:, 2 + side] + self.drift[last, side]) / 2
        apart = self.places[:, 2 + side] - self.places[last, side] - since[:, None] * ground
        forward = signals.sample(self.paths.forward[:, :2], np.nan_to_num(self.frames[:, 2 + side]))
        return np.where((since > 0) & (since < np.diff(self.ends)[:, 0]), np.sum(apart * forward, 1), np.nan)

    def _kind(self, point: int) -> str:
        return str(self.paths.landmarks[point]).rpartition("_")[2]


def hip_hike(paths: Trajectories, strides: Sequence[Stride], side: int) -> np.ndarray:
    """How far a tuber coxae rises before its own limb lands, from its low point in the other's stance."""
    landmark = f"{('left', 'right')[side]}_tuber_coxae"
    if landmark not in paths.landmarks:
        return np.full(len(strides), np.nan)
    point = paths.landmarks.index(landmark)
    height = signals.low_pass(paths.positions[:, point, 2], paths.period / 8)
    periods = np.array([stride.end - stride.start for stride in strides])
    shares = np.linspace(-0.12, 0.4, 53)
    frames = mid_stances(strides)[:, [3 - side]] + np.outer(periods, shares)
    heights = signals.sample_known(np.where(paths.known[:, point], height, np.nan), frames)
    return heights[:, shares > 0.12].max(1) - heights[:, shares <= 0.12].min(1)
