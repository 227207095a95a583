"""`motionrec fit` and `motionrec segment`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from motionrec.cli.options import Height, Overwrite

_Individual = Annotated[str | None, Option(help="Which animal, where a file has several.")]
_Files = list[Path] | None


def fit(
    out: Annotated[Path, Option(help="Folder for fit.npz, fit.glb, overlays and report.html.")],
    markers: Annotated[Path | None, Option(help="3D markers: C3D, TRC, CSV or Qualisys TSV.")] = None,
    calibration: Annotated[_Files, Option(help="Anipose TOML, OpenCV YAML, PFERD npz, or a folder.")] = None,
    video: Annotated[_Files, Option(help="Once per camera. Without keypoints, it is tracked.")] = None,
    keypoints: Annotated[_Files, Option(help="Once per camera: DeepLabCut, SLEAP or PFERD.")] = None,
    masks: Annotated[_Files, Option(help="Once per camera: a folder of pictures, or a video.")] = None,
    model: Annotated[
        Path | None, Option(help="An hSMAL, SMAL or learned model, for the built-in horse.")
    ] = None,
    prior: Annotated[Path | None, Option(help="A pose prior for that model.")] = None,
    names: Annotated[Path | None, Option(help="A table of your points' names and their landmarks.")] = None,
    height: Height = None,
    focal: Annotated[float | None, Option(help="Focal length in pixels, with no calibration.")] = None,
    fps: Annotated[float | None, Option(help="The video's frame rate, or with none the markers'.")] = None,
    unit: Annotated[str | None, Option(help="Unit of the markers: mm, cm or m.")] = None,
    up: Annotated[str | None, Option(help="Up axis of the markers, such as z or -y.")] = None,
    individual: _Individual = None,
    smoothing: Annotated[float, Option(help="Strength of temporal smoothness; 0 turns it off.")] = 1.0,
    silhouette: Annotated[str, Option(help="outline; softras or pytorch3d are slow references.")] = "outline",
    solver: Annotated[str | None, Option(help="lm, or adam for the slow reference.")] = None,
    device: Annotated[str, Option(help="cpu or cuda, for drawing soft silhouettes.")] = "cpu",
    vertices: Annotated[bool, Option("--vertices", help="Also store every frame's mesh.")] = False,
    report: Annotated[bool, Option(help="Write the report and the overlay videos.")] = True,
    overwrite: Overwrite = False,
) -> None:
    """Fit the horse model to a video, or to markers, keypoints and silhouettes."""
    options = dict(locals())
    from motionrec.workflows.fit import fit

    result = fit(**options)
    for note in result.notes:
        typer.echo(f"warning: {note}")
    typer.echo(f"{result.headline()}.")
    typer.echo(f"Report: {out / 'report.html'}" if report else f"Fit: {out / 'fit.npz'}")


def segment(
    video: Annotated[Path, Argument(help="A video, or a folder of frames.")],
    out: Annotated[Path, Option(help="Folder for one PNG mask a frame.")],
    keypoints: Annotated[Path | None, Option(help="This video's keypoints, to point out the animal.")] = None,
    masks: Annotated[Path | None, Option(help="Masks of a few frames, named by frame number.")] = None,
    individual: _Individual = None,
    overwrite: Overwrite = False,
) -> None:
    """Find the animal's mask on every frame, with SAM 2."""
    from motionrec.workflows.segment import segment

    files = segment(
        video, out=out, keypoints=keypoints, masks=masks, individual=individual, overwrite=overwrite
    )
    typer.echo(f"{len(files)} masks: {out}")
