"""`motionrec evaluate`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from motionrec.cli.labels import Attribute, Split, show
from motionrec.cli.options import Backbones, Overwrite


def evaluate(
    run: Annotated[Path, Argument(help="The folder of a finished tube or lameness experiment.")],
    data: Annotated[Path, Argument(help="Labelled data, in any layout that training takes.")],
    out: Annotated[Path, Option(help="The folder for metrics.json and report.html.")],
    videos: Annotated[
        str | None, Option(help="Tubes: test, val or all; the test split if there is one.")
    ] = None,
    split: Split = None,
    first_frame: Annotated[
        int | None, Option(help="Tubes: the number of the first frame in LIRIS and MOT files.")
    ] = None,
    attribute: Attribute = None,
    device: Annotated[str | None, Option(help="Tubes: cpu or cuda; the GPU if there is one.")] = None,
    masks: Annotated[
        str | None, Option(help="Tubes: as for detect; by default only where there are true masks.")
    ] = None,
    backbone: Backbones = None,
    table: Annotated[
        str | None, Option(help="Lameness: the table of labels, if the folder holds several.")
    ] = None,
    fps: Annotated[float | None, Option(help="Lameness: the rate of recordings that state none.")] = None,
    individual: Annotated[str | None, Option(help="Lameness: which animal, if a file holds several.")] = None,
    unit: Annotated[str | None, Option(help="Lameness: the unit of 3D points, such as mm.")] = None,
    up: Annotated[str | None, Option(help="Lameness: the axis that points up, such as z.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure a trained model on labelled data."""
    from motionrec.workflows import evaluate as workflow

    options: dict[str, Any] = {
        "videos": videos,
        "split": split,
        "first_frame": first_frame,
        "attribute": attribute,
        "device": device,
        "masks": masks,
    }
    options |= {"table": table, "fps": fps, "individual": individual, "unit": unit, "up": up}
    given = {name: value for name, value in options.items() if value is not None}
    show(workflow.evaluate(run, data, out=out, overwrite=overwrite, **given), as_json=False)
    typer.echo(f"Report: {out / 'report.html'}")
