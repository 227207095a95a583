"""Steps, strides, stance phases and the gait, from how the limbs swing under the body.

A limb moves backwards under the body while it bears weight, over ground and on a treadmill alike,
and passes its partner at mid-stance. Nothing here favours a side, so mirroring gives the same strides.
"""

from dataclasses import dataclass, replace

import numpy as np

from motionrec.gait import signals
from motionrec.gait.trajectories import Trajectories

STEP = 48  # samples in a step, which is half a stride
MIN_STRIDES = 5  # for a judgement

_MIN_SWING = 0.04  # of the animal's length; less is shifting weight on the spot
_STEP_TOLERANCE = 0.3
_STANCE_SPEED = 0.7  # of the limb's usual speed backwards
_CROSSED = 0.008  # of the animal's length
# The share of a stride by which a canter's partners miss alternating. Real walks and trots stay under 0.06.
_ONE_PAIR_UNEVEN, _BOTH_PAIRS_UNEVEN = 0.17, 0.1
_LEAST_ROCKING = 0.03  # of the animal's length; real canters have 0.05 or more


@dataclass(frozen=True)
class Bout:
    """A run of regular steps. Phase counts steps from the first mid-stance of the leading pair of limbs."""

    mid_stances: np.ndarray  # in frames
    right_first: bool
    last_frame: int
    hind_leads: bool = False  # whether the steps were timed by the hind limbs
    swapped: tuple[str, ...] = ()  # of "fore" and "hind": the pairs whose labels are on the wrong side
    confirmed: tuple[str, ...] = ()  # the pairs whose labels are seen to be on the right side
    limb_order: tuple[int, ...] = (0, 1, 2, 3)  # the labelled limb that each true one is

    def frames_at(self, phase: np.ndarray | float) -> np.ndarray:
        times = self.mid_stances
        extended = [2 * times[0] - times[1], *times, 2 * times[-1] - times[-2]]
        return np.interp(phase, np.arange(-1, len(times) + 1), extended)

    def phases(self, per_step: int) -> np.ndarray:
        """Evenly spaced phases, as far as the recording reaches, up to a step beyond each end."""
        phase = np.arange(-per_step, len(self.mid_stances) * per_step + 1) / per_step
        frames = self.frames_at(phase)
        return phase[(frames >= 0) & (frames <= self.last_frame)]

    def whole_strides(self) -> np.ndarray:
        """The phase of the first mid-stance of each stride that the recording holds from start to end."""
        steps = np.arange(len(self.mid_stances) - 1)
        inside = (self.frames_at(steps - 0.5) >= 0) & (self.frames_at(steps + 1.5) <= self.last_frame)
        return steps[inside][::2]


@dataclass(frozen=True)
class Stride:
    """Two steps. Limbs are in the order of `LIMBS`, with NaN for those that were not tracked."""

    bout: Bout
    step: int  # the phase of its first mid-stance; it starts half a step earlier
    start: float  # in frames
    end: float
    right_first: bool
    gait: str
    mid_stance: np.ndarray  # for each limb, as a share of the stride after its start
    duty: np.ndarray  # roughly the share of the stride that each limb spends in stance


def find_bouts(paths: Trajectories) -> list[Bout]:
    """Empty if no limb is named or the animal stands still."""
    swing, known = _swings(paths)
    by_fore = _bouts_of_pair(paths, swing, known, slice(0, 2))
    if any(len(bout.whole_strides()) for bout in by_fore):
        return by_fore
    return _bouts_of_pair(paths, swing, known, slice(2, 4)) or by_fore


def _bouts_of_pair(paths: Trajectories, swing: np.ndarray, known: np.ndarray, lead: slice) -> list[Bout]:
    count = known[:, lead].sum(1)
    right_ahead = (swing[:, lead] * known[:, lead]) @ [-1, 1] / count.clip(1)
    right_ahead = signals.low_pass(right_ahead, paths.period / 3)
    times, falling = _crossings(right_ahead, _MIN_SWING * paths.length)
    if len(times) < 2:
        return []
    steps = np.diff(times)
    pairs = (steps[1:] + steps[:-1]) / 2 if len(steps) > 1 else steps
    usual = np.array([np.median(pairs[max(0, index - 3) : index + 3]) for index in range(len(steps))])
    unseen = np.concatenate([[0], np.cumsum(count == 0)])[times.astype(int)]
    regular = (np.abs(steps / usual - 1) < _STEP_TOLERANCE) & (np.diff(unseen) < steps / 2)
    regular &= steps < 2 * paths.period
    bouts = [
        Bout(
            _evened(times[run.start : run.stop + 1]), bool(falling[run.start]), len(swing) - 1, lead.start > 0
        )
        for run in signals.runs(regular)
    ]
    return [_with_true_sides(bout, paths, lead.start) for bout in bouts]


def find_strides(paths: Trajectories) -> list[Stride]:
    swing, known = _swings(paths)
    swing = signals.low_pass(swing, paths.period / 6)
    return [stride for bout in find_bouts(paths) for stride in _strides_of(bout, paths, swing, known)]


def _swings(paths: Trajectories) -> tuple[np.ndarray, np.ndarray]:
    """How far forward of its usual place each limb is, and whether that is known: frames x 4."""
    swing, known = np.zeros((len(paths.known), 4)), np.zeros((len(paths.known), 4), bool)
    for limb, point in enumerate(paths.limbs):
        if point is not None and paths.known[:, point].any():
            known[:, limb] = paths.known[:, point]
            ahead = paths.in_body_frame(paths.positions[:, [point]])[:, 0, 0]
            swing[:, limb] = ahead - np.quantile(ahead[known[:, limb]], [0.1, 0.9]).mean()
    return swing, known


def _crossings(signal: np.ndarray, smallest: float) -> tuple[np.ndarray, np.ndarray]:
    """When the signal passes zero between swings beyond a threshold, and whether it was falling."""
    clear = np.abs(signal) > max(smallest, 0.25 * np.quantile(np.abs(signal), 0.95))
    if not clear.any():
        return np.empty(0), np.empty(0, bool)
    clear[[0, -1]] = True
    frames, positive = np.flatnonzero(clear), signal > 0
    turns = np.flatnonzero(np.diff(positive[frames]))
    zeros = np.flatnonzero(np.diff(positive))
    first, last = np.searchsorted(zeros, frames[turns]), np.searchsorted(zeros, frames[turns + 1]) - 1
    at = zeros[(first + last) // 2]
    return at + signal[at] / (signal[at] - signal[at + 1]), positive[frames[turns]]


def _evened(times: np.ndarray) -> np.ndarray:
    """Take the alternation of long and short steps out, so that phase runs evenly through a stride."""
    if len(times) < 3:
        return times
    inner = (times[:-2] + 2 * times[1:-1] + times[2:]) / 4
    return np.array([inner[0] - (times[2] - times[0]) / 2, *inner, inner[-1] + (times[-1] - times[-3]) / 2])


def _strides_of(bout: Bout, paths: Trajectories, swing: np.ndarray, known: np.ndarray) -> list[Stride]:
    steps = bout.whole_strides()
    if not len(steps):
        return []
    share = np.arange(2 * STEP) / (2 * STEP)
    frames = bout.frames_at(steps[:, None] - 0.5 + 2 * share)
    curves = signals.sample(swing, frames)  # strides x samples x limbs
    tracked = known[frames.round().astype(int)].mean(1) > 0.6
    # A swing's fundamental is at its most forward a quarter of a stride before mid-stance.
    forward_at = np.angle(np.einsum("snl,n->sl", curves, np.exp(2j * np.pi * share))) / (2 * np.pi)
    mid_stance = np.where(tracked, (forward_at + 0.25) % 1, np.nan)
    speed = -np.gradient(curves, axis=1)
    in_stance = speed > _STANCE_SPEED * np.quantile(speed, 0.8, axis=1, keepdims=True)
    duty = np.where(tracked, in_stance.mean(1), np.nan)
    order, rocking = list(bout.limb_order), _rocking(paths, frames)
    return [
        Stride(
            bout,
            int(step),
            start=float(bout.frames_at(step - 0.5)),
            end=float(bout.frames_at(step + 1.5)),
            right_first=bout.right_first ^ bool(step % 2),
            gait=_gait(mid_stance[index, order], duty[index], rocking[index]),
            mid_stance=mid_stance[index, order],
            duty=duty[index, order],
        )
        for index, step in enumerate(steps)
    ]


def _with_true_sides(bout: Bout, paths: Trajectories, lead: int) -> Bout:
    """In space a left hoof runs left of its partner, so swapped labels can be undone."""
    frames = np.arange(max(0, round(bout.mid_stances[0])), min(round(bout.mid_stances[-1]), bout.last_frame))
    leftward = {}
    for name, (left, right) in {"fore": paths.limbs[:2], "hind": paths.limbs[2:]}.items():
        if left is None or right is None:
            continue
        both = frames[paths.known[frames, left] & paths.known[frames, right]]
        if len(both) >= 0.7 * paths.period:
            apart = paths.positions[both, left] - paths.positions[both, right]
            leftward[name] = np.cross(paths.forward[both], apart)[:, 2].mean() / paths.length
    swapped = tuple(name for name, apart in leftward.items() if apart < -_CROSSED)
    undone = np.repeat([pair in swapped for pair in ("fore", "hind")], 2)
    return replace(
        bout,
        right_first=bout.right_first != bool(undone[lead]),
        swapped=swapped,
        confirmed=tuple(name for name, apart in leftward.items() if apart > _CROSSED),
        limb_order=tuple((np.arange(4) ^ undone).tolist()),
    )


def _rocking(paths: Trajectories, frames: np.ndarray) -> np.ndarray:
    """How far the trunk rises and falls once a stride, in lengths, or NaN. `frames` is strides x samples."""
    heights = signals.sample(paths.positions[:, paths.trunk, 2], frames) / paths.length
    once = np.abs(np.fft.rfft(heights, axis=1, norm="forward")[:, 1])
    return 4 * np.fmax.reduce(once, 1, initial=np.nan)


def _gait(mid_stance: np.ndarray, duty: np.ndarray, rocking: float) -> str:
    """By Hildebrand's measure: how long after a hind limb the forelimb of the same side follows."""
    turns = np.exp(2j * np.pi * mid_stance)
    uneven = np.abs(np.angle(-turns[::2] * turns[1::2].conj())) / (2 * np.pi)
    if (uneven > _ONE_PAIR_UNEVEN).any() or (uneven > _BOTH_PAIRS_UNEVEN).all():
        # Under a level trunk, uneven steps are a shuffle in a turn, or legs that the tracker mixed up.
        return "unknown" if rocking < _LEAST_ROCKING else "canter"
    fore, hind = (np.nansum(turns[pair] * [1, -1]) for pair in (slice(0, 2), slice(2, 4)))
    if not (fore and hind):
        return "unknown" if np.isnan(duty).all() else "walk" if np.nanmean(duty) > 0.53 else "trot"
    lag = np.angle(fore / hind) / (2 * np.pi) % 1
    if 0.39 < lag < 0.62:
        return "trot"
    return "walk" if 0.1 < lag <= 0.39 else "diagonal walk" if 0.62 <= lag < 0.9 else "pace"
