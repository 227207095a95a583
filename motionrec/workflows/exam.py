"""`motionrec exam`: every recording of a folder or a table, as tidy tables and a report for each horse."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from motionrec.core.errors import InputError
from motionrec.gait.exam.horses import horses_of
from motionrec.gait.exam.measuring import Measurer
from motionrec.gait.exam.trials import ExamTrial
from motionrec.io.files.fingerprints import fingerprint
from motionrec.io.files.guards import check_exists
from motionrec.io.files.outputs import RECORDS, Input, records, writing_results
from motionrec.io.files.writing import DISK_FULL
from motionrec.io.horses.exam_table import Entry, Listing, as_text, list_recordings
from motionrec.io.horses.typed_values import read_condition, read_height
from motionrec.io.points.tables import NoPoints
from motionrec.report.exam.pages import report_names, write_exam_reports
from motionrec.report.exam.result import TABLES, ExamResult
from motionrec.runtime.paths import takes_paths
from motionrec.runtime.progress import progress
from motionrec.workflows.gait import open_recording

_log = logging.getLogger(__name__)


@takes_paths
def exam(
    source: Path | str,
    *,
    out: Path | str | None = None,
    horse: str | None = None,
    height: float | str | None = None,
    condition: str | None = None,
    fps: float | None = None,
    unit: str | None = None,
    up: str | None = None,
    names: Path | str | None = None,
    overwrite: bool = False,
) -> ExamResult:
    """Measure every recording of an examination, pool repeated trials, and compare what differs.

    Args:
        source: A folder of videos, markers, keypoints and fits, or a table that lists them. A table at the
            top of the folder is found.
        out: A folder for the tables and reports. Without it nothing is written, and nothing is reused.
        horse: The horse of the recordings, where a table does not name it.
        height: Likewise the height at the withers, such as 1.62 or "16.1 hh".
        condition: Likewise `straight`, `left circle` or `right circle`.
        fps: Likewise the frame rate.
        unit: Likewise the unit of markers: mm, cm or m.
        up: Likewise their upward axis, such as z or -y.
        names: A table of your points' names and their landmarks.
        overwrite: Replace the results of another examination in `out`.

    Returns:
        The horses with their findings, and every trial. One that could not be measured holds its `error`.

    Raises:
        InputError: If the table cannot be read for sure, or if no recording could be measured.
    """
    try:
        metres = None if height is None else read_height(str(height))
        way = read_condition(condition or "")[0]
    except ValueError as error:
        raise InputError(str(error)) from None
    listing = list_recordings(Path(source), horse or "")
    names = None if names is None else Path(names)
    if names:
        check_exists(names)
    listing.entries = [
        replace(
            entry,
            height=entry.height or metres,
            condition=entry.condition or way,
            fps=fps if entry.fps is None else entry.fps,
            unit=entry.unit or unit or "",
            up=entry.up or up or "",
        )
        for entry in listing.entries
        if not (names and entry.files and entry.files[0].resolve() == names.resolve())
    ]
    if out is None:
        return _examined(listing, Measurer(open_recording, names))
    out = Path(out)
    measurer = Measurer(open_recording, names, out / RECORDS / "exam")
    contents = {measurer.content(entry.files[0]) for entry in listing.entries if entry.files}
    folder = str(listing.folder.resolve())
    inside = [
        file for entry in listing.entries for file in entry.files if file.parent.resolve() == out.resolve()
    ]
    with writing_results(
        out,
        "exam",
        inputs=[Input(str(source), _identity(out, folder, contents))],
        also_reads=[listing.table, names, *(file for file in inside if file.name in TABLES)],
        files=[*TABLES, "report.html", "horse-*.html"],
        overwrite=overwrite,
    ) as output:
        result = _examined(listing, measurer)
        result.write_tables(output.folder)
        write_exam_reports(output.folder, result, out)
        output.summary = {"folder": folder, "recordings": sorted(contents)}
    measurer.forget_unused()
    result.reports = [out / name for name in report_names(result.horses)]
    return result


def _identity(out: Path, folder: str, contents: set[str]) -> str:
    """An examination stays the same one as it grows, and as some recordings of its folder change."""
    for earlier in records(out, "exam-*"):
        before = set(earlier.summary.get("recordings", ()))
        if before <= contents or (before & contents and earlier.summary.get("folder") == folder):
            return "".join(earlier.digests)
    return fingerprint(sorted(contents))


def _examined(listing: Listing, measurer: Measurer) -> ExamResult:
    trials, skipped = [], []
    with progress("Measuring", len(listing.entries)) as advance:
        for entry in listing.entries:
            trial = ExamTrial(entry, error=entry.missing)
            try:
                if entry.files:
                    trial.measurement = measurer.measured(entry)
                    trial.overlay = measurer.overlay(entry)
            except Exception as error:  # Whatever is wrong with one file must not cost the others.
                if getattr(error, "errno", None) in DISK_FULL:
                    raise
                _log.debug("%s was not measured", entry.file, exc_info=True)
                trial.error = as_text(_reason(error, entry))
                if isinstance(error, NoPoints) and not entry.listed:
                    skipped.append(trial)
            if trial not in skipped[-1:]:
                trials.append(trial)
            advance(1)
    if not any(trial.measurement for trial in trials):
        reasons = [f"{trial.entry.file}: {trial.error}" for trial in [*trials, *skipped][:5]]
        raise InputError("\n".join(["no recording could be measured", *reasons]), file=listing.folder)
    # A file that gave nothing and names no horse is no horse.
    horses = horses_of(trial for trial in trials if trial.measurement or trial.entry.horse)
    notes = [*listing.notes, *_notes(listing, trials, skipped)]
    return ExamResult(horses, trials, notes, reused=measurer.reused)


def _reason(error: Exception, entry: Entry) -> str:
    if not isinstance(error, InputError | OSError):
        return f"It could not be analysed ({type(error).__name__}: {error})."
    reason = str(error).removeprefix(f"{entry.files[0]}: ")
    return reason[:1].upper() + reason[1:]


def _notes(listing: Listing, trials: Sequence[ExamTrial], skipped: Sequence[ExamTrial]) -> list[str]:
    notes = []
    if skipped:
        notes.append(f"These files hold no points, and were left out: {_some(skipped)}.")
    if listing.table and (unlisted := [trial for trial in trials if not trial.entry.listed]):
        notes.append(f"Not in {listing.table.name}, and so each reported by itself: {_some(unlisted)}.")
    elif len(trials) > 1 and not all(trial.entry.horse for trial in trials if trial.measurement):
        notes.append(
            "A recording whose horse is not named is reported by itself. To pool recordings, list them in a "
            "table with the columns file and horse, or give --horse if all are of one horse."
        )
    return notes


def _some(trials: Sequence[ExamTrial]) -> str:
    more = f" and {len(trials) - 10} more" * (len(trials) > 10)
    return ", ".join(trial.entry.file for trial in trials[:10]) + more
