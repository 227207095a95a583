"""Measuring a finished run's model on other labelled data."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rich.console import Console
from rich.progress import track

from motionrec.core.errors import InputError
from motionrec.core.tubes import Clip, Dataset
from motionrec.io.files.outputs import writing_results
from motionrec.io.files.run_folder import CONFIG, METRICS, MODEL_KINDS, is_run_folder, model_file, read_config
from motionrec.io.files.text import key
from motionrec.io.files.writing import write_json
from motionrec.runtime.paths import takes_paths

_LAMENESS_OPTIONS = {"table", "fps", "individual", "unit", "up"}
_TUBE_OPTIONS = {"videos", "split", "first_frame", "attribute", "device", "masks"}


@takes_paths
def evaluate(
    run: Path | str,
    data: Path | str,
    *,
    out: Path | str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Measure a tube model or a lameness classifier on labelled data that it was not trained on.

    Args:
        run: The folder of a finished run.
        data: A folder in any layout that the run's experiment can train on.
        out: A folder for `metrics.json`, `report.html` and any tubes. Without it nothing is written.
        overwrite: Replace the results of another model or of other data in `out`.
        options: For tubes, `videos` (`test`, `val` or `all`; by default the test split if the data has one),
            `split` (the number of a benchmark's split; by default the run's own), `first_frame`, `attribute`,
            `device` and `masks` (as for `detect`; by default only where there are true ones to score).
            For lameness, `table`, `fps`, `individual`, `unit` and `up`.

    Returns:
        Flat metrics under the names that training gives them, such as `test/video_map_50`.
    """
    run = Path(run)
    data = Path(data)
    if not data.exists():
        raise InputError("no such folder", file=data, remedy="Give the folder of labelled data.")
    if out is not None and is_run_folder(Path(out)):
        raise InputError("holds a training run", file=out, remedy="Give another folder for the results.")
    model = model_file(run)
    if model is None:
        raise InputError(
            "holds no trained model", file=run, remedy="Give the folder of a run that has finished."
        )
    if MODEL_KINDS[model.name] == "pose":
        raise InputError("holds a pose model", file=run, remedy="Give a tube model or a lameness classifier.")
    is_classifier = MODEL_KINDS[model.name] == "lameness"
    measure = _evaluate_lameness if is_classifier else _evaluate_tubes
    if unknown := sorted(options.keys() - (_LAMENESS_OPTIONS if is_classifier else _TUBE_OPTIONS)):
        raise InputError(f"this kind of model takes no option {unknown[0]}", file=run, remedy="Leave it out.")
    with TemporaryDirectory() as scratch:
        folder = Path(scratch if out is None else out)
        files = [METRICS, "report.html", "predictions.csv"]
        with writing_results(
            folder, "evaluate", inputs=[data, model], files=files, overwrite=overwrite
        ) as output:
            metrics = {"inputs": output.inputs} | measure(run, data, output.folder, **options)
            write_json(output.folder / METRICS, metrics)
    return metrics


def _evaluate_lameness(run: Path, data: Path, out: Path, **options: Any) -> dict[str, Any]:
    from motionrec.training.lameness.evaluation import evaluate_classifier

    metrics = evaluate_classifier(run, data, out, **options)
    seen = "the classifier was trained on all of these subjects, so new ones will score lower"
    return metrics | {"warnings": [seen] if metrics.get("subjects_seen_in_training") else []}


def _evaluate_tubes(run: Path, data: Path, out: Path, **options: Any) -> dict[str, Any]:
    from motionrec.io.tubes.tubes_json import write_tube_folder
    from motionrec.io.video.reader import open_video
    from motionrec.report.tubes import decoder_settings
    from motionrec.training.tubes.earlier_run import EarlierRun
    from motionrec.workflows.detector import load_detector
    from motionrec.workflows.score import score

    detector = load_detector(run, options.get("device"))
    model = detector.model
    masks = options.get("masks")
    detector.load_masks(masks or "auto")
    dataset = _dataset(run, data, options)
    notes = list(dataset.notes)
    clips = _chosen(dataset, options.get("videos"))
    seen = EarlierRun(run, model).seen(dataset, in_tuning=True)
    if known := sum(clip in seen for clip in clips):
        notes.append(f"{known} videos that the model was trained or tuned on were left out")
    clips = [clip for clip in clips if clip not in seen]
    if not clips:
        raise InputError(
            "the model was trained or tuned on all of these videos", file=data, remedy="Give others."
        )
    labels = {tube.label for clip in clips for tube in clip.truth.tubes}
    learnt = {key(label) for label in model.labels}
    strangers = sorted(label for label in labels if key(label) not in learnt)
    if len(strangers) == len(labels):
        remedy = f"Give data labelled with {', '.join(model.labels)}, or fine-tune with init_from={run}."
        raise InputError("has none of the model's classes", file=data, remedy=remedy)
    if strangers:
        notes.append(f"the model does not know {', '.join(strangers)}, so those actions count as missed")
    found = []
    console = Console(stderr=True)
    for clip in track(clips, "Videos", console=console, transient=True, disable=not console.is_terminal):
        video = open_video(clip.path, clip.truth.fps, keep=True)
        found.append(detector.search(video, clip.truth.video))
        if masks or any(tube.masks for tube in clip.truth.tubes):
            model.add_masks(video, found[-1], masks or "auto")
    write_tube_folder(out / "tubes", found)
    result = replace(score(found, clips), notes=notes)
    title = f"{run.resolve().name} on {data.resolve().name}"
    sources = {clip.truth.video: clip.path for clip in clips}
    result.write_report(out / "report.html", title, sources, settings=decoder_settings(model.classes))
    return result.fields("test/")


def _dataset(run: Path, data: Path, options: dict[str, Any]) -> Dataset:
    """A run that was trained on a benchmark's second split is tested on the second, if the data has one."""
    from motionrec.io.tubes.datasets import read_dataset
    from motionrec.io.tubes.labels import NoSuchSplit

    arguments = data, options.get("first_frame", 1), options.get("attribute")
    own = read_config(run)["data"].get("split") if (run / CONFIG).is_file() else None
    if options.get("split") is None and isinstance(own, int):
        with suppress(NoSuchSplit):
            return read_dataset(*arguments, split=own)
    return read_dataset(*arguments, split=1 if options.get("split") is None else options["split"])


def _chosen(dataset: Dataset, videos: str | None) -> list[Clip]:
    choices = {"test": dataset.test, "val": dataset.val, "all": dataset.clips}
    if videos is None:
        return dataset.test or dataset.clips
    if not choices.get(videos):
        offered = " or ".join(name for name, clips in choices.items() if clips)
        raise InputError(f"the data has no videos called {videos!r}", remedy=f"Choose {offered}.")
    return choices[videos]
