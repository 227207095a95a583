"""A report for each horse of an examination, and an index of them. The templates draw the plots."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from motionrec.gait.comparison import yardstick_of
from motionrec.gait.evidence import DECIDING, YARDSTICKS
from motionrec.gait.exam.horses import HorseExam
from motionrec.gait.exam.trials import Span, Traces
from motionrec.gait.trajectories import PARTS
from motionrec.io.files.fingerprints import fingerprint
from motionrec.io.files.outputs import REPORT
from motionrec.report.exam import owner
from motionrec.report.exam.result import ExamResult
from motionrec.report.page import write_page

_ROW_SAMPLES = 800  # about 25 strides


@dataclass(frozen=True)
class _TraceRow:
    """A stretch of a recording, in samples. Each part has its path, and the height of its lane in mm."""

    start: int
    length: int
    lanes: dict[str, tuple[str, int]]
    strides: list[Span]


def report_names(horses: Sequence[HorseExam]) -> list[str]:
    if len(horses) == 1:
        return [REPORT]
    stems = [re.sub(r"\W+", "-", horse.name).strip("-")[:60] for horse in horses]
    counts = Counter(stem.casefold() for stem in stems)
    return [
        f"horse-{stem}{f'-{fingerprint(horse.name, index)[:6]}' * (counts[stem.casefold()] > 1)}.html"
        for index, (horse, stem) in enumerate(zip(horses, stems, strict=True))
    ]


def write_exam_reports(folder: Path, result: ExamResult, home: Path) -> None:
    """With several horses, `report.html` is the index. No horse's report names another horse.

    `home` is the folder in which they will end up, from which they link to the trials' overlays.
    """
    names = report_names(result.horses)
    for horse, name in zip(result.horses, names, strict=True):
        write_page(
            folder / name,
            "exam.html",
            title=_title(horse),
            horse=horse,
            statements=owner.statements(horse.visits[-1]),
            changes=owner.changes(horse),
            legs=owner.LEGS,
            deciding=DECIDING,
            yardsticks=YARDSTICKS,
            reach=_reach(horse),
            numbers={trial: number for number, trial in enumerate(horse.trials)},
            trace_rows=_trace_rows,
            home=home,
        )
    if len(names) > 1:
        rows = [
            (_title(horse), horse, name, owner.statements(horse.visits[-1]), owner.changes(horse))
            for horse, name in zip(result.horses, names, strict=True)
        ]
        write_page(folder / REPORT, "exam_index.html", title="Examinations", rows=rows, result=result)


def _title(horse: HorseExam) -> str:
    return f"Horse {horse.name}" if horse.name.isdecimal() else horse.name


def _reach(horse: HorseExam) -> dict[str, int]:
    """How far each part's axes run to either side, in mm. All plots of a horse share them."""
    judged = [trial.measurement for trial in horse.trials if trial.measurement and trial.measurement.judged]
    reach = {}
    for part in PARTS:
        means = [abs(one.comparable(part, m).mean) for one in judged for m in ("min_diff", "max_diff")]
        least = yardstick_of(part).induced
        reach[part] = 10 * math.ceil(1.3 * max([least, *filter(math.isfinite, means)]) / 10)
    return reach


def _trace_rows(traces: Traces) -> list[_TraceRow]:
    samples = max(map(len, traces.heights.values()), default=0)
    length = math.ceil(samples / (math.ceil(samples / _ROW_SAMPLES) or 1)) or 1
    rows = [
        _TraceRow(
            start,
            length,
            {part: _lane(own[start : start + length + 1]) for part, own in traces.heights.items()},
            [],
        )
        for start in range(0, samples, length)
    ]
    for stride in traces.strides:
        for row in rows[max(0, int(stride.start // length)) : int(stride.end // length) + 1]:
            row.strides.append(stride)
    return rows


def _lane(heights: Sequence[int | None]) -> tuple[str, int]:
    """An SVG path with y down from the lane's top, which lifts the pen where the point was lost."""
    known = [height for height in heights if height is not None] or [0]
    span = 50 * math.ceil((max(known) - min(known) + 1) / 50)
    top = (max(known) + min(known) + span) // 2
    steps = [
        f"{' ' if before is not None else 'M'}{index} {top - height}"
        for index, (before, height) in enumerate(zip([None, *heights], heights, strict=False))
        if height is not None
    ]
    return "".join(steps), span
