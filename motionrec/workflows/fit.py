"""`motionrec fit`: the horse model fitted to markers, keypoints and silhouettes."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from motionrec.body.load import load_body
from motionrec.body.skinning import Body
from motionrec.core.camera import Camera
from motionrec.core.errors import InputError
from motionrec.core.masks import Masks
from motionrec.core.points import Keypoints, Markers
from motionrec.fitting.fit import Fitter
from motionrec.fitting.inputs import load
from motionrec.fitting.result import FitResult
from motionrec.fitting.settings import Settings
from motionrec.io.files.fingerprints import file_states, fingerprint
from motionrec.io.files.guards import check_exists
from motionrec.io.files.outputs import Input, writing_results
from motionrec.io.horses.trials import Trial
from motionrec.report.fit import CAMERAS, FILES, write_fit_files
from motionrec.runtime.paths import takes_paths

File = PathLike[str] | str
Kind = TypeVar("Kind")
PerCamera: TypeAlias = Sequence[Kind] | Mapping[str, Kind] | Kind | None


@takes_paths
def fit(
    *,
    out: File | None = None,
    markers: File | Markers | None = None,
    calibration: File | Camera | Sequence[File | Camera] | None = None,
    video: PerCamera[File] = None,
    keypoints: PerCamera[File | Keypoints] = None,
    masks: PerCamera[File | Masks | np.ndarray] = None,
    model: File | Body | None = None,
    prior: File | None = None,
    names: File | Mapping[str, str | int | None] | None = None,
    vertices: bool = False,
    report: bool = True,
    overwrite: bool = False,
    **options: Any,
) -> FitResult:
    """Fit the horse model to one recording, given as files or as objects.

    `video`, `keypoints` and `masks` take one entry for each camera: alone, in a list, or in a dict by
    camera name. In a list, a file's name picks its camera, and objects follow the calibration's order.

    Args:
        out: The folder for `fit.npz`, `fit.glb`, `fit.json`, overlays and a report. None writes nothing.
        markers: Points in space.
        calibration: Calibration files, or cameras. One camera needs none.
        video: Without keypoints, the horse is tracked in it. The overlay is drawn on it.
        keypoints: Points in the camera's pictures.
        masks: Silhouettes. An array is frames x height x width.
        model: An hSMAL, SMAL or learned model. By default, the built-in horse.
        prior: A pose prior for a model that is given as a file.
        names: The landmark or vertex for each name that is not recognised. None leaves a point out.
        vertices: Also store every frame's mesh in `fit.npz`.
        report: Write the report and the overlay videos.
        overwrite: Replace another recording's results in `out`.
        options: What the files do not say (`fps`, `focal`, `unit`, `up`, `individual`), and the fields of
            `motionrec.fitting.settings.Settings`, such as `height` and `smoothing`.

    Returns:
        The fit, with its errors. `result.fit.points` has the model's landmarks by name and time.

    Raises:
        InputError: An input cannot be read, the inputs do not belong together, or `out` is taken.
    """
    options = {name: value for name, value in options.items() if value is not None}
    reading = {
        name: options.pop(name) for name in ("fps", "focal", "unit", "up", "individual") if name in options
    }
    if unknown := options.keys() - {field.name for field in fields(Settings)}:
        raise InputError(f"unknown option {', '.join(sorted(unknown))}", remedy="See docs/fitting.md.")
    settings = Settings.of(options).for_model(given=model is not None)
    trial = Trial(
        markers=None if markers is None else _one(markers, "markers", Markers),
        calibration=_per_camera(calibration, "calibration", Camera),
        videos=_per_camera(video, "video", Path),
        keypoints=_per_camera(keypoints, "keypoints", Keypoints),
        masks=_per_camera(masks, "masks", Masks),
        names=Path(names) if isinstance(names, str | PathLike) else names,
        **reading,
    )
    if isinstance(model, Body) and prior:
        raise InputError("a loaded model has its prior", remedy="Give the prior to load_model.")
    for file in trial.files:
        check_exists(file)
    body = model if isinstance(model, Body) else load_body(model, prior)
    if out is None:
        loaded = load(trial, track=track_lazily)
        return Fitter(loaded.observations, body, settings).run(**loaded.provenance)

    read = [*trial.files, *(Path(file) for file in (model, prior) if isinstance(file, str | PathLike))]
    # A fit may use the cameras that an earlier one wrote, which then stay as they are.
    cameras = Path(out, CAMERAS).resolve() not in [file.resolve() for file in read]
    with writing_results(
        Path(out),
        "fit",
        inputs=_identity(trial),
        also_reads=read,
        files=[name for name in FILES if cameras or name != CAMERAS],
        overwrite=overwrite,
        resume=None if isinstance(model, Body) else _resume_key(trial, read, settings),
    ) as output:
        loaded = load(trial, track=track_lazily)
        fitter = Fitter(loaded.observations, body, settings)
        result = fitter.run(output.folder / ".windows", **loaded.provenance)
        for earlier in output.folder.glob("[!.]*"):  # Of a killed attempt, which may have had other options.
            earlier.unlink()
        write_fit_files(output.folder, result, loaded, vertices, report=report, cameras=cameras)
    return result


def track_lazily(video: Any, individual: str | None = None, fps: float | None = None) -> Any:
    """`motionrec.track`, whose libraries are loaded only if a video needs it."""
    from motionrec.workflows.track import track

    return track(video, individual=individual, fps=fps)


def _one(given: Any, name: str, kind: type) -> Any:
    if isinstance(given, str | PathLike):
        return Path(given)
    if kind is Masks and isinstance(given, np.ndarray):
        return Masks.from_images(given)
    if not isinstance(given, kind):
        remedy = f"Give a file, or a motionrec.{kind.__name__}." if kind is not Path else "Give a file."
        raise InputError(f"{name} cannot be a {type(given).__name__}", remedy=remedy)
    return given


def _per_camera(given: Any, name: str, kind: type) -> Any:
    if isinstance(given, Mapping) and kind is not Camera:
        return {camera: _one(one, name, kind) for camera, one in given.items()}
    several = given if isinstance(given, list | tuple) else [] if given is None else [given]
    if kind is Masks and several and all(np.ndim(one) == 2 for one in several if isinstance(one, np.ndarray)):
        several = [np.array(several)] if isinstance(several[0], np.ndarray) else several  # A list of frames.
    return [_one(one, name, kind) for one in several]


def _identity(trial: Trial) -> list[Path | Input]:
    """A video is the same recording with new keypoints or masks, but not with another animal chosen."""
    filmed: Any = trial.videos or trial.keypoints or trial.masks
    found: list[Path | Input] = []
    for one in (trial.markers, *(filmed.values() if isinstance(filmed, Mapping) else filmed)):
        if isinstance(one, Masks):
            found.append(Input.in_memory("masks", *(chain for frame in one.contours for chain in frame)))
        elif one is not None:
            found.append(one if isinstance(one, Path) else Input.in_memory("points", one.positions))
    if trial.individual:
        found.append(Input.in_memory(f"individual {trial.individual}", trial.individual.casefold().encode()))
    return found


def _resume_key(trial: Trial, files: list[Path], settings: Settings) -> str | None:
    """Changes with anything that the fit depends on. Only a fit of files is resumed."""
    if all(isinstance(one, Path) for one in (*trial.recorded, *trial.calibration)):
        return fingerprint(trial, file_states(*files), settings)
    return None
