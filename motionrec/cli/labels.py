"""`motionrec inspect`, `score` and `export`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from motionrec.cli.options import Backbones, Overwrite
from motionrec.runtime.paths import at_home

AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]
FirstFrame = Annotated[int, Option(help="The number of the first frame in LIRIS and MOT files.")]
Split = Annotated[int | None, Option(help="The number of a benchmark's split, as in J-HMDB.")]
Attribute = Annotated[
    str | None, Option(help="The CVAT attributes that hold the action, or `label` for the track's label.")
]


def inspect(
    file: Annotated[Path, Argument(help="Any supported file, a data set or a run folder.")],
    as_json: AsJson = False,
    first_frame: FirstFrame = 1,
    attribute: Attribute = None,
) -> None:
    """Say what a file holds, and what is wrong with it."""
    from motionrec.workflows import inspect as workflow

    show(workflow.inspect(file, first_frame=first_frame, attribute=attribute), as_json)


def score(
    found: Annotated[Path, Argument(help="Found tubes: a file in any label format, or a folder of them.")],
    truth: Annotated[Path, Argument(help="True tubes: a file, a folder or a data set.")],
    as_json: AsJson = False,
    videos: Annotated[str | None, Option(help="Which true videos: all, found, train, val or test.")] = None,
    split: Split = None,
    out: Annotated[Path | None, Option(help="A folder for metrics.json and a report on the errors.")] = None,
    overwrite: Overwrite = False,
    first_frame: FirstFrame = 1,
    attribute: Attribute = None,
) -> None:
    """Score found tubes against true ones."""
    from motionrec.io.files.writing import FORMAT_VERSION
    from motionrec.workflows import score as workflow

    result = workflow.score(
        found,
        truth,
        videos=videos,
        split=split,
        out=out,
        overwrite=overwrite,
        first_frame=first_frame,
        attribute=attribute,
    )
    show({"format_version": FORMAT_VERSION, "inputs": [str(found), str(truth)], **result.fields()}, as_json)
    if out and not as_json:
        typer.echo(f"Report: {out / 'report.html'}")


def export(
    source: Annotated[Path, Argument(help="A fit, a run, a label file, or a folder of label files.")],
    out: Annotated[Path, Option(help="A folder, or one file.")],
    to: Annotated[
        str | None,
        Option(
            "--to",
            "--format",
            help="For a fit: csv, c3d or trc. For tubes: cvat, liris, mot, coco or json. For a run: onnx.",
        ),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files that are already there.")] = False,
    first_frame: FirstFrame = 1,
    attribute: Attribute = None,
    backbone: Backbones = None,
) -> None:
    """Write a fit's landmarks and angles, tubes, or a run's networks, for other programs."""
    source = at_home(source)
    if (to or out.suffix[1:]).casefold() == "onnx":
        from motionrec.workflows.export_onnx import export_onnx

        files = [export_onnx(source, out, overwrite=overwrite)]
    elif _exports_fit(source, (to or "").casefold()):
        from motionrec.workflows.export_fit import export_fit

        exported = export_fit(source, out, to, overwrite=overwrite)
        for warning in exported.warnings:
            typer.echo(f"warning: {warning}", err=True)
        files = exported.files
    else:
        from motionrec.workflows.export_tubes import export_tubes

        files = export_tubes(
            source, out, to, overwrite=overwrite, first_frame=first_frame, attribute=attribute
        )
    for file in files:
        typer.echo(file)


def _exports_fit(source: Path, to: str) -> bool:
    """A folder may hold both a fit and tubes, and the format then says which is meant."""
    if to in ("csv", "c3d", "trc") or source.suffix.lower() == ".npz":
        return True
    return to not in ("cvat", "liris", "mot", "coco", "json") and (source / "fit.npz").is_file()


def show(fields: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps(fields, indent=2))
        return
    shown = {name: value for name, value in fields.items() if name not in ("format_version", "warnings")}
    for name, value in shown.items():
        if value not in (None, [], {}):
            typer.echo(f"{name:{max(map(len, shown))}}  {_text(value)}")
    for warning in fields["warnings"]:
        typer.echo(f"warning: {warning}")


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {_text(item)}" for name, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return str(round(value, 4) if isinstance(value, float) else value)
