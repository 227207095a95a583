"""MinDiff, MaxDiff and range of motion for each stride, as clinics define them.

MinDiff is the low point at right mid-stance less that at left mid-stance. MaxDiff is the peak before right
stance less the peak before left stance. Positive values point to the right limb.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from motionrec.gait import signals
from motionrec.gait.strides import STEP, Stride
from motionrec.gait.track import Track

_HARMONICS = 5.5  # of the stride; above them is noise
_UNRULY = 4  # times a stride's usual departure from the median stride, as in a toss of the head


@dataclass(frozen=True)
class Estimate:
    """A mean over strides."""

    mean: float
    sd: float
    count: int

    @classmethod
    def of(cls, values: np.ndarray) -> "Estimate":
        values = values[np.isfinite(values)]
        mean = values.mean() if len(values) else np.nan
        return cls(float(mean), float(values.std(ddof=1) if len(values) > 1 else np.nan), len(values))

    @property
    def margin(self) -> float:
        """Half the width of the mean's 95% confidence interval."""
        return _student_95(self.count - 1) * self.sd / self.count**0.5 if self.count > 1 else np.nan

    @property
    def least(self) -> float:
        """The smallest size within that interval; 0 if it is not known."""
        return float(np.fmax(0, abs(self.mean) - self.margin))

    def scaled(self, factor: float) -> "Estimate":
        return Estimate(self.mean * factor, self.sd * abs(factor), self.count)


@dataclass(frozen=True)
class PartMotion:
    """The head's, withers' or pelvis's vertical motion, with NaN for the strides where it is not known."""

    curves: np.ndarray  # strides x samples, with left stance of the leading pair in the first half
    min_diff: np.ndarray
    max_diff: np.ndarray
    range: np.ndarray


def measure_part(track: Track, strides: Sequence[Stride], part: str, scales: np.ndarray) -> PartMotion:
    """The strides are of one gait. `scales` turns each stride's heights into the unit wanted."""
    points = track.parts[part]
    period = float(np.median([stride.end - stride.start for stride in strides]))
    height = signals.low_pass(track.positions[:, points, 2].mean(1), period / _HARMONICS)
    heights = _around_strides(height, track.known[:, points].min(1), strides) * scales[:, None]
    right_first = np.array([stride.right_first for stride in strides])
    curves = heights[:, STEP : 3 * STEP].copy()
    curves[right_first] = np.roll(curves[right_first], STEP, axis=1)
    kept = _orderly(curves)
    curves[~kept] = heights[~kept] = np.nan
    # The pelvis follows the hind limbs, and the head and withers the forelimbs.
    lead_is_hind = all(limb is None for limb in track.limbs[:2])
    gait = strides[0].gait
    diagonal = (part == "pelvis") != lead_is_hind and gait != "pace"
    sign = np.where(right_first != diagonal, 1, -1) * (1 if gait in ("trot", "pace") else np.nan)
    if track.side_view:
        heights = _once_a_stride(heights)
    first_low = STEP + _first_low_point(curves[kept])
    peak, low, next_peak, next_low = signals.sample(heights.T, first_low + STEP / 2 * np.arange(-1, 3))
    return PartMotion(curves, sign * (low - next_low), sign * (peak - next_peak), np.ptp(curves, axis=1))


def _around_strides(height: np.ndarray, known: np.ndarray, strides: Sequence[Stride]) -> np.ndarray:
    """Height without its drift, from a step before each stride to a step after it; NaN where unknown."""
    windows = []
    for _, group in groupby(strides, lambda stride: id(stride.bout)):
        members = list(group)
        bout = members[0].bout
        phase = bout.phases(STEP)
        frames = bout.frames_at(phase)
        values = signals.sample(height, frames)
        values = np.where(known[frames.round().astype(int)], values - signals.trend(values, 2 * STEP), np.nan)
        values = np.pad(values, 2 * STEP, constant_values=np.nan)
        starts = [round((stride.step - 1.5 - phase[0] + 2) * STEP) for stride in members]
        windows += [values[start : start + 4 * STEP] for start in starts]
    return np.array(windows)


def _orderly(curves: np.ndarray) -> np.ndarray:
    """Which strides are whole and resemble the others. An asymmetry that they share changes nothing."""
    whole = np.isfinite(curves).all(1)
    if whole.sum() < 5:
        return whole
    usual = np.median(curves[whole], axis=0)
    departure = np.sqrt(np.mean((curves - usual) ** 2, axis=1))
    return whole & (departure <= max(_UNRULY * np.median(departure[whole]), 0.15 * np.ptp(usual)))


def _once_a_stride(heights: np.ndarray) -> np.ndarray:
    """The harmonic that carries the asymmetry. In keypoints, higher odd ones are more noise than motion."""
    wave = np.exp(1j * np.pi * np.arange(heights.shape[1]) / STEP)
    stride = slice(STEP, 3 * STEP)
    return np.outer(heights[:, stride] @ wave[stride].conj() / STEP, wave).real


def _first_low_point(curves: np.ndarray) -> float:
    """Where in a stride's first step the twice-a-stride motion is lowest.

    Reading every stride there, and not at its own extremes, is unbiased by noise and still works
    when severe lameness flattens one low point away.
    """
    second_harmonic = np.sum(curves * np.exp(2j * np.pi * np.arange(2 * STEP) / STEP))
    return float(np.angle(-second_harmonic) / (2 * np.pi) % 1 * STEP)


def _student_95(freedom: int) -> float:
    """Student's two-sided 95% point, within 0.3%. Importing SciPy's would double the command's time."""
    return {1: 12.706, 2: 4.303}.get(freedom, 1.96 + 2.372 / freedom + 2.823 / freedom**2 + 3.1 / freedom**3)
