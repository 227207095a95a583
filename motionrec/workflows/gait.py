"""`motionrec gait`: asymmetry of one recording, or its change between two."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from motionrec.core.errors import InputError
from motionrec.gait.analysis import GaitAnalysis, analyse_recording
from motionrec.gait.course import as_condition
from motionrec.gait.recordings import ReadOptions, Recording, Source, read_recording
from motionrec.io.files.outputs import Input, Output, writing_results
from motionrec.io.files.suffixes import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from motionrec.io.files.tables import write_csv
from motionrec.io.files.writing import write_json
from motionrec.io.horses.fits import is_exported_fit
from motionrec.report.gait import write_gait_report
from motionrec.report.gait_result import ANGLE_COLUMNS, STRIDE_COLUMNS, GaitResult, Trial
from motionrec.runtime.paths import takes_paths

if TYPE_CHECKING:
    from motionrec.gait.classifier.model import Classifier

_FILES = ("gait.json", "strides.csv", "angles.csv", "report.html")
POSES_PER_SECOND = 10.0
"""Fewer than `track` looks at by default, since the millimetres come from the frames themselves."""


@takes_paths
def analyse_gait(
    file: Source,
    after: Source | None = None,
    *,
    out: Path | str | None = None,
    run: "Path | str | Classifier | None" = None,
    height: float | None = None,
    condition: str | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> GaitResult:
    """Measure a horse's strides and asymmetry.

    Args:
        file: A video, a file of markers or keypoints, a fit's file or folder, or `Markers`, `Keypoints` or
            a `Fit`.
        after: A second recording to compare with the first, as after a nerve block.
        out: A folder for `gait.json`, `report.html` and the tables, and for a video's tracking. Without
            it nothing is written.
        run: A lameness run, or its loaded classifier, whose answer is given too.
        height: The withers height in metres, which gives a scale to input that has none.
        condition: `straight`, `left circle` or `right circle`. One camera cannot always see a circle.
        overwrite: Replace the results of other recordings in `out`.
        **reading: What a file does not say: `fps`, `individual`, `unit`, `up`, and a table of `names`.

    Returns:
        The fields of `gait.json`, with a table of the strides and a plot.
    """
    if height is not None and not 0.05 < height < 4:
        raise InputError(f"a height of {height:g} m is not plausible", remedy="Give metres, such as 1.62.")
    sources = [source for source in (file, after) if source is not None]
    for path in (Path(source) for source in sources if isinstance(source, Path | str)):
        if path.is_dir() and not (path / "fit.npz").is_file():
            remedy = "Give one recording, or run `motionrec exam` on a folder of them."
            raise InputError("is a folder, not a file", file=path, remedy=remedy)
    options = ReadOptions(**reading)
    condition = as_condition(condition)
    if out is None:
        return _analysed(sources, options, height, condition, run, None)
    inputs = [_as_input(source) for source in sources]
    if options.individual:  # another animal of the same file is another recording
        inputs.append(Input.in_memory(f"individual {options.individual}", options.individual.encode()))
    also_reads = [options.names, run if isinstance(run, Path | str) else None]
    files = [*_FILES, *filter(None, _overlay_names(sources))]
    with writing_results(
        out, "gait", inputs=inputs, also_reads=also_reads, files=files, overwrite=overwrite
    ) as output:
        result = _analysed(sources, options, height, condition, run, output)
        rows = ([row[column] for column in STRIDE_COLUMNS] for row in result.stride_rows())
        write_csv(output.folder / "strides.csv", STRIDE_COLUMNS, rows)
        write_csv(output.folder / "angles.csv", ANGLE_COLUMNS, result.angle_rows())
        write_gait_report(output.folder / "report.html", result)
        write_json(output.folder / "gait.json", result)
    return result


def _as_input(source: Source) -> Path | Input:
    if isinstance(source, Path | str):
        return Path(source) / "fit.npz" if (Path(source) / "fit.npz").is_file() else Path(source)
    recording = read_recording(source)
    return Input.in_memory(recording.name, recording.points.positions)


def _analysed(
    sources: list[Source],
    options: ReadOptions,
    height: float | None,
    condition: str | None,
    run: "Path | str | Classifier | None",
    output: Output | None,
) -> GaitResult:
    if isinstance(run, Path | str):
        from motionrec.gait.classifier.model import load_classifier

        run = load_classifier(run)
    trials = []
    for source, name in zip(sources, _overlay_names(sources), strict=True):
        recording = open_recording(source, options, output.folder / name if output and name else None)
        trials.append(replace(examine(recording, height, run, condition), overlay=name if output else None))
    if len({trial.name for trial in trials}) < len(trials):
        trials = [
            replace(trial, name=f"{when}: {trial.name}")
            for trial, when in zip(trials, ("before", "after"), strict=True)
        ]
    return GaitResult(trials, output.inputs if output else [trial.name for trial in trials])


def _is_video(source: Source) -> bool:
    return isinstance(source, Path | str) and Path(source).suffix.lower() in VIDEO_SUFFIXES


def _overlay_names(sources: list[Source]) -> list[str | None]:
    """For each source that is a video, the name of the copy with its tracking drawn on it."""
    names = ["tracking.mp4"] if len(sources) == 1 else ["tracking-before.mp4", "tracking-after.mp4"]
    return [name if _is_video(source) else None for source, name in zip(sources, names, strict=True)]


def open_recording(source: Source, options: ReadOptions, overlay: Path | None = None) -> Recording:
    """As `read_recording`, but a video is tracked and measured.

    Args:
        source: A video, or any other recording.
        options: What the file does not say.
        overlay: Where to write a video with its tracking drawn on it.
    """
    if isinstance(source, Path | str) and is_exported_fit(Path(source)):
        problem = "is the export of a fit, in which the model's guesses cannot be told from measurements"
        raise InputError(problem, file=source, remedy="Give the fit's folder, or its fit.npz.")
    if isinstance(source, Path | str) and Path(source).suffix.lower() in IMAGE_SUFFIXES:
        raise InputError("is a still picture", file=source, remedy="Give a video of the horse trotting.")
    if not _is_video(source):
        return read_recording(source, options)
    from motionrec.gait.video.midline import measure_midline
    from motionrec.io.video.reader import Watched, open_video
    from motionrec.report.pose import overlay_writer
    from motionrec.workflows.track import track

    video = open_video(Path(str(source)), options.fps)
    horse = track(video, individual=options.individual, fps=options.fps, rate=POSES_PER_SECOND)
    if overlay is None:
        return measure_midline(video, horse.keypoints, horse.masks)
    with overlay_writer(overlay, video, horse) as add:
        return measure_midline(Watched(video, add), horse.keypoints, horse.masks)


def examine(
    recording: Recording, height: float | None, classifier: "Classifier | None", condition: str | None = None
) -> Trial:
    """One recording's analysis, and the classifier's answer, for which it need not be a horse's."""
    try:
        analysis = analyse_recording(recording, height, condition)
    except InputError as error:
        if classifier is None:
            raise InputError(str(error), file=recording.path if recording.path.name else None) from None
        analysis = GaitAnalysis.impossible(f"The gait was not measured: {error}", recording.points.fps)
    if classifier is None:
        return Trial(recording.name, analysis)
    doubtful = analysis.sides.state == "doubtful"
    declared_circle = bool(condition) and analysis.course.is_circle
    prediction = classifier.classify(recording, sides_in_doubt=doubtful, on_circle=declared_circle)
    analysis = replace(analysis, warnings=[*analysis.warnings, *prediction.cautions])
    return Trial(recording.name, analysis, prediction)
