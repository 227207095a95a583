"""How asymmetry changed between two recordings, such as before and after a nerve block."""

from dataclasses import dataclass

import numpy as np

from motionrec.gait.analysis import MIN_STRIDES, Analysis
from motionrec.gait.evidence import YARDSTICKS
from motionrec.gait.track import PARTS


@dataclass(frozen=True)
class Change:
    """In millimetres if both recordings have a scale, otherwise as shares of the range."""

    part: str
    measure: str
    before: float
    after: float
    margin: float  # of the difference, at 95%
    verdict: str


def compare(before: Analysis, after: Analysis) -> list[Change]:
    """Empty unless both recordings are of a trot that is long enough, with sides that can be trusted."""
    if not (before.judged and after.judged):
        return []
    in_mm = before.has_scale and after.has_scale
    changes = []
    for part in PARTS:
        for measure in ("min_diff", "max_diff"):
            first, second = ((a.millimetres if in_mm else a.share)(part, measure) for a in (before, after))
            if min(first.count, second.count) < MIN_STRIDES:
                continue
            yardstick = YARDSTICKS.get(part, YARDSTICKS["pelvis"])
            variation = yardstick.variation / (1 if in_mm else yardstick.usual_range)
            margin = float(np.hypot(first.margin, second.margin))
            verdict = _verdict(first.mean, second.mean, max(margin, variation))
            changes.append(Change(part, measure, first.mean, second.mean, margin, verdict))
    return changes


def _verdict(before: float, after: float, least: float) -> str:
    if abs(after - before) <= least:
        return "no clear change"
    if before * after < 0 and min(abs(before), abs(after)) > least:
        return "changed sides"
    return "smaller" if abs(after) < abs(before) else "larger"
