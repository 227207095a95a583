"""One recording of an examination, reduced to plain values that can be stored as JSON."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from motionrec.gait.analysis import MEASURES, Asymmetries, GaitAnalysis
from motionrec.gait.asymmetry import Estimate
from motionrec.gait.course import Course
from motionrec.gait.evidence import Finding
from motionrec.gait.measures import stride_rows, trial_measures
from motionrec.io.horses.exam_table import Entry

Estimates = dict[str, dict[str, Estimate]]  # by part, then by measure

_TRACE_SAMPLES = 24  # in a stride


@dataclass(frozen=True)
class Span:
    """A stride, in samples of the traces."""

    start: float
    end: float
    left_out: str  # the reason, if it counts for no part
    rejected: list[str]  # the parts for which it does not count


@dataclass(frozen=True)
class Traces:
    """Each part's height through the whole recording, with None where it was lost."""

    heights: dict[str, list[int | None]]
    frames_per_sample: int
    first_frame: int
    fps: float | None
    strides: list[Span]


@dataclass(frozen=True, repr=False)
class Measurement(Asymmetries):
    """What an examination keeps of a `GaitAnalysis`.

    Attributes:
        estimates: In millimetres or, without a scale, in those of a horse with the usual range of motion.
        row: The measures of `trials.csv`.
        strides: The rows of `strides.csv`.
        curves: Each part's height through the mean stride, as a share of its range.
        angles: Each angle's `mean` and `sd` through the stride.
        side_warnings: Those of the warnings that concern left and right.
        made_from: For a fit, the names of the files that were fitted.
    """

    gait: str
    course: Course
    has_scale: bool
    judged: bool
    finding: Finding
    estimates: Estimates
    row: dict[str, Any]
    strides: list[dict[str, Any]]
    curves: dict[str, list[float]]
    angles: dict[str, dict[str, list[float]]]
    traces: Traces
    warnings: list[str]
    side_warnings: list[str]
    notes: list[str]
    made_from: list[str]

    @classmethod
    def of(cls, analysis: GaitAnalysis, made_from: list[str] | None = None) -> "Measurement":
        return cls(
            gait=analysis.gait,
            course=analysis.course,
            has_scale=analysis.has_scale,
            judged=analysis.judged,
            finding=analysis.finding,
            estimates={part: {m: analysis.comparable(part, m) for m in MEASURES} for part in analysis.parts},
            row=trial_measures(analysis),
            strides=[{k: v for k, v in row.items() if v is not None} for row in stride_rows(analysis)],
            curves={
                part: (motion.curves[kept].mean(0) / motion.range[kept].mean()).round(3).tolist()
                for part, motion in analysis.parts.items()
                if (kept := motion.range > 0).any()
            },
            angles=analysis.kinematics.mean_curves(),
            traces=_traces(analysis),
            warnings=list(analysis.warnings),
            side_warnings=list(analysis.sides.warnings),
            notes=list(analysis.notes),
            made_from=made_from or [],
        )

    def _estimate(self, part: str, measure: str) -> Estimate:
        return self.estimates[part][measure] if part in self.estimates else Estimate.of(np.empty(0))


@dataclass(eq=False, repr=False)
class ExamTrial:
    """A recording with its measurement, or with the `error` that kept it from being measured.

    Attributes:
        repeats: The name of another trial that is the same recording, in whose favour this one is not pooled.
        overlay: For a video, the file that shows its tracking. It is written only with an output folder.
    """

    entry: Entry
    measurement: Measurement | None = None
    error: str = ""
    repeats: str = ""
    overlay: Path | None = None

    def __repr__(self) -> str:
        return (
            f"ExamTrial({self.entry.file!r}, {self.measurement.gait if self.measurement else 'not measured'})"
        )

    @property
    def warnings(self) -> list[str]:
        if self.measurement is None:
            return []
        warnings = list(self.measurement.warnings)
        stated, found = self.entry.gait, self.measurement.gait
        if stated in ("walk", "trot", "canter", "pace") and found not in (stated, "unknown"):
            warnings.append(f"The table calls this a {stated}, but its footfalls are those of a {found}.")
        if self.repeats:
            warnings.append(f"This is the same recording as {self.repeats}, so it counts only once.")
        return warnings


def _traces(analysis: GaitAnalysis) -> Traces:
    lengths = [stride.end - stride.start for stride in analysis.strides]
    step = max(1, int(np.median(lengths or [1]) // _TRACE_SAMPLES))
    heights = {}
    for part, motion in analysis.parts.items():
        trace = motion.trace[::step]
        if np.isfinite(trace).any():
            centred = trace - np.nanmedian(trace)
            heights[part] = [None if value != value else round(value) for value in centred.tolist()]
    spans = [
        Span(
            stride.start / step,
            stride.end / step,
            "",
            [part for part, motion in analysis.parts.items() if np.isnan(motion.range[index])],
        )
        for index, stride in enumerate(analysis.strides)
    ]
    spans += [
        Span(stride.start / step, stride.end / step, reason, [])
        for reason, strides in analysis.left_out.items()
        for stride in strides
    ]
    return Traces(heights, step, analysis.first_frame, analysis.fps, spans)
