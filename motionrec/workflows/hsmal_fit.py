"""`experiment=hsmal_fit`: fit every recording under `data.root`."""

from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from motionrec.core.errors import InputError
from motionrec.fitting.result import Result
from motionrec.fitting.settings import Settings
from motionrec.fitting.soft_silhouette import require_pytorch3d
from motionrec.io.trials import Trial, find_trials
from motionrec.report.fit import write_fits_index
from motionrec.report.fit_overlay import meshes
from motionrec.samples.studio import generate_studio, write_studio
from motionrec.training.fitting import FitData, FitModule
from motionrec.training.run import Run
from motionrec.workflows.fit import Job, Outcome, fit_trial

SAMPLE_FRAMES, RASTERISED_SAMPLE_FRAMES = 180, 2
INPUTS = ("markers", "keypoints", "masks")


def hsmal_fit(run: Run) -> dict[str, Any]:
    """One recording's files go into the run folder itself; several get a folder each."""
    config = run.config
    settings = Settings(silhouette=config.silhouette, solver=config.solver, **config.fit)
    if settings.silhouette == "pytorch3d":
        require_pytorch3d()
    job = Job(settings, _path(config.model), _path(config.prior), config.vertices, generated=run.generated)
    trials = _trials(run, settings)

    def fit_one(name: str, device: torch.device) -> Result:
        folder = run.folder / name if len(trials) > 1 else run.folder
        outcome = fit_trial(
            trials[name], replace(job, settings=replace(settings, device=str(device))), folder
        )
        _log(run, name, outcome, folder)
        return outcome.result

    trainer = run.trainer(inference_mode=False, use_distributed_sampler=False, enable_progress_bar=False)
    found = trainer.predict(FitModule(fit_one), datamodule=FitData(run.shard(list(trials))))
    metrics = dict(zip(trials, run.gather(cast(list[dict[str, float]], found or [])), strict=True))
    if len(trials) > 1 and run.is_main:
        write_fits_index(run.folder / "report.html", metrics, run.generated)
    names = dict.fromkeys(name for one in metrics.values() for name in one)
    return {f"test/{name}": np.mean([one[name] for one in metrics.values() if name in one]) for name in names}


def _trials(run: Run, settings: Settings) -> dict[str, Trial]:
    data, root = run.config.data, run.data_root or run.folder / "sample"
    if run.generated and run.is_main:
        usual = RASTERISED_SAMPLE_FRAMES if settings.silhouette == "pytorch3d" else SAMPLE_FRAMES
        write_studio(root, generate_studio(data.sample_frames or usual, run.config.seed))
    run.gather([])
    trials = find_trials(root)
    inputs = _listed(data.inputs)
    for given, known, place in (
        (_listed(data.trials), trials, "data.trials"),
        (inputs, INPUTS, "data.inputs"),
    ):
        if unknown := [name for name in given if name not in known]:
            raise InputError(
                f"unknown {unknown[0]!r}", place=place, remedy=f"Choose from {', '.join(known)}."
            )
    changes: dict[str, Any] = {
        kind: None if kind == "markers" else () for kind in INPUTS if kind not in inputs
    }
    changes |= {name: data[name] for name in ("fps", "focal", "unit", "up", "individual")}
    changes |= {"names": _path(data.names)} if data.names else {}
    return {name: replace(trials[name], **changes) for name in _listed(data.trials) or trials}


def _log(run: Run, name: str, outcome: Outcome, folder: Path) -> None:
    for note in outcome.result.notes:
        run.console.print(f"{name}: {note}", soft_wrap=True)
    for pictures in outcome.pictures:
        run.log_image(f"{name}/{pictures.title}", next(iter(pictures.stills.values())))
        if pictures.video:
            run.log_video(f"{name}/{pictures.title} video", folder / pictures.video)
    first = next(meshes(outcome.model, outcome.result.fit, np.zeros(1, int)))[0]
    run.log_mesh(f"{name}/mesh", first, outcome.model.faces.cpu().numpy())


def _listed(value: Any) -> list[str]:
    return [] if value is None else [str(value)] if isinstance(value, str | int) else [str(v) for v in value]


def _path(value: Any) -> Path | None:
    return None if value is None else Path(str(value)).expanduser()
