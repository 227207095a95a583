"""`motionrec track`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from motionrec.cli.options import Overwrite
from motionrec.core.errors import InputError


def track(
    videos: Annotated[list[Path], Argument(help="Videos, or folders of frames.")],
    out: Annotated[Path, Option(help="The folder for each video's keypoints and overlay.")],
    individual: Annotated[
        int | None, Option(help="Which horse, from 1; by default the one that moves most prominently.")
    ] = None,
    run: Annotated[
        Path | None, Option(help="A horse_pose run, whose model replaces the built-in one.")
    ] = None,
    fps: Annotated[
        float | None, Option(help="The rate of filming, for slow motion and folders of frames.")
    ] = None,
    rate: Annotated[float, Option(help="The frames a second that the pose network looks at.")] = 15.0,
    overlay: Annotated[bool, Option(help="Also write the video with the tracking drawn on it.")] = True,
    device: Annotated[str | None, Option(help="cpu or cuda; the GPU if there is one.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Find a horse in each video, and write its keypoints."""
    from motionrec.workflows import track as workflow

    named: dict[str, Path] = {}
    for video in videos:
        other = named.setdefault(workflow.result_name(video).casefold(), video)
        if other.resolve() != video.resolve():
            remedy = "Rename one, or track them into different folders."
            raise InputError(
                f"its results would have the same name as those of {other}", file=video, remedy=remedy
            )
    failed = False
    for video in named.values():
        try:
            horse = workflow.track(
                video,
                out=out,
                individual=individual,
                run=run,
                fps=fps,
                rate=rate,
                overlay=overlay,
                device=device,
                overwrite=overwrite,
            )
        except InputError as error:
            typer.echo(f"error: {error}", err=True)
            failed = True
            continue
        result = out / f"{workflow.result_name(video)}.keypoints.csv"
        typer.echo(f"{video}: tracked in {horse.seen.sum()} of {len(horse.seen)} frames. Keypoints: {result}")
        for warning in horse.keypoints.warnings:
            typer.echo(f"warning: {warning}")
        for note in horse.keypoints.notes:
            typer.echo(f"note: {note}")
    raise typer.Exit(int(failed))
