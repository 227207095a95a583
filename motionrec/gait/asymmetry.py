"""MinDiff, MaxDiff and range of motion for each stride, as clinics define them.

MinDiff is the low point at right mid-stance less that at left mid-stance. MaxDiff is the peak before right
stance less the peak before left stance. Positive values point to the right limb.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from motionrec.gait import signals
from motionrec.gait.camera.shake import GroundMotion
from motionrec.gait.camera.side_view import View
from motionrec.gait.strides import STEP, Stride
from motionrec.gait.trajectories import Trajectories

_HARMONICS = 5.5  # of the stride; above them is noise
_UNRULY = 4  # times a stride's usual departure from the median stride, as in a toss of the head


@dataclass(frozen=True)
class Estimate:
    """A mean over strides."""

    mean: float
    sd: float
    count: int
    bias_sd: float = 0.0  # of the error that all strides share, which more strides do not lessen

    @classmethod
    def of(cls, values: np.ndarray, bias_sd: float = 0.0) -> "Estimate":
        values = values[np.isfinite(values)]
        mean = values.mean() if len(values) else np.nan
        sd = values.std(ddof=1) if len(values) > 1 else np.nan
        return cls(float(mean), float(sd), len(values), bias_sd)

    @property
    def margin(self) -> float:
        """Half the width of the mean's 95% confidence interval."""
        if self.count < 2:
            return np.nan
        return float(np.hypot(student_95(self.count - 1) * self.sd / self.count**0.5, 1.96 * self.bias_sd))

    @property
    def smallest(self) -> float:
        """The smallest size within that interval; 0 if it is not known."""
        return float(np.fmax(0, abs(self.mean) - self.margin))

    def scaled(self, factor: float) -> "Estimate":
        return Estimate(self.mean * factor, self.sd * abs(factor), self.count, self.bias_sd * abs(factor))


@dataclass(frozen=True)
class PartMotion:
    """The head's, withers' or pelvis's vertical motion, with NaN for the strides where it is not known."""

    curves: np.ndarray  # strides x samples, with left stance of the leading pair in the first half
    min_diff: np.ndarray
    max_diff: np.ndarray
    range: np.ndarray
    bias_sd: dict[str, float]  # of the mean MinDiff and MaxDiff, from what the camera leaves unknown
    bounce: complex  # the twice-a-stride motion; it is real and positive if it is lowest at mid-stance
    trace: np.ndarray  # the height on every frame, with its drift

    def estimate(self, measure: str) -> Estimate:
        return Estimate.of(getattr(self, measure), self.bias_sd.get(measure, 0.0))

    def with_error(self, sd: float | Mapping[str, float]) -> "PartMotion":
        """With a further error that all strides share, for both measures or for each."""
        more = sd if isinstance(sd, Mapping) else dict.fromkeys(self.bias_sd, sd)
        return replace(
            self, bias_sd={name: float(np.hypot(own, more[name])) for name, own in self.bias_sd.items()}
        )


def measure_part(
    paths: Trajectories,
    strides: Sequence[Stride],
    part: str,
    ground: GroundMotion,
    view: View | None,
    precise: bool = False,
) -> PartMotion:
    """In millimetres above the ground. The strides are of one gait, and `view` is the camera's, if any.

    Keypoints are `precise` if they were measured on the frames, and are then read as markers are.
    """
    points = paths.parts[part]
    period = float(np.median([stride.end - stride.start for stride in strides]))
    place = np.array([1, np.median(paths.in_body_frame(paths.positions[:, points])[..., 0])])
    height = signals.low_pass(
        paths.positions[:, points, 2].mean(1) - ground.heights @ place, period / _HARMONICS
    )
    heights = 1000 * _around_strides(height, paths.known[:, points].min(1), strides)
    right_first = np.array([stride.right_first for stride in strides])
    curves = heights[:, STEP : 3 * STEP].copy()
    curves[right_first] = np.roll(curves[right_first], STEP, axis=1)
    kept = _orderly(curves)
    curves[~kept] = heights[~kept] = np.nan
    # The pelvis follows the hind limbs, and the head and withers the forelimbs.
    gait, hind_leads = strides[0].gait, strides[0].bout.hind_leads
    diagonal = (part == "pelvis") != hind_leads and gait == "trot"
    sign = np.where(right_first != diagonal, 1, -1) * (1 if gait in ("trot", "pace", "walk") else np.nan)
    shown = _left_first(heights, right_first)
    if paths.side_view and not precise:
        heights = _once_a_stride(heights)
    bounce = complex(np.sum(curves[kept] @ np.exp(2j * np.pi * np.arange(2 * STEP) / STEP))) / STEP
    # Reading every stride where the twice-a-stride motion has its extremes, and not at its own, is unbiased
    # by noise, and still works when severe lameness flattens one low point away.
    # A walk's low points come later in the step: from the forelimb's mid-stance until its partner lands.
    earliest = 0.25 + 0.5 * hind_leads if gait == "walk" else 0
    lowest = earliest + (np.angle(-bounce) / (2 * np.pi) - earliest) % 1
    readings = STEP * (1 + lowest + np.arange(-1, 3) / 2)
    peak, low, next_peak, next_low = signals.sample(heights.T, readings)
    frames = np.array([stride.bout.frames_at(stride.step - 1.5 + readings / STEP) for stride in strides])
    leak = view.sway_error(part, frames[kept, 1]) if view and kept.any() else 0.0
    bias_sd = {
        measure: float(1000 * np.hypot(leak, ground.error(place, frames[kept, first::2], sign[kept])))
        for measure, first in (("max_diff", 0), ("min_diff", 1))
    }
    min_diff, max_diff = sign * (low - next_low), sign * (peak - next_peak)
    trace = np.where(paths.known[:, points].all(1), 1000 * height, np.nan)
    return PartMotion(
        shown, min_diff, max_diff, np.ptp(curves, axis=1), bias_sd, bounce / max(1, kept.sum()), trace
    )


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


def _left_first(heights: np.ndarray, right_first: np.ndarray) -> np.ndarray:
    """Each stride from its left step on, in one piece. Joining its end to its start would leave a kink."""
    earlier, own, later = (heights[:, step * STEP : (step + 2) * STEP] for step in range(3))
    joined = np.roll(own, STEP, axis=1)
    for shifted in (earlier, later):
        joined = np.where(np.isfinite(shifted).all(1, keepdims=True), shifted, joined)
    return np.where(right_first[:, None], joined, own)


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


def student_95(freedom: int) -> float:
    """Student's two-sided 95% point, within 0.3%. Importing SciPy's would double the command's time."""
    return {1: 12.706, 2: 4.303}.get(freedom, 1.96 + 2.372 / freedom + 2.823 / freedom**2 + 3.1 / freedom**3)
