"""A fit's files, and its report: errors by point, by view and over time, and the frames to look at."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from motionrec.body.export import export_gltf
from motionrec.body.skinning import Motion
from motionrec.core.fit import Flag
from motionrec.core.spans import true_spans
from motionrec.fitting.inputs import Loaded
from motionrec.fitting.result import FitResult
from motionrec.io.files.arrays import Streamed
from motionrec.io.files.writing import write_json
from motionrec.io.horses.calibration import write_calibration
from motionrec.io.horses.fits import write_fit
from motionrec.report.fit_overlay import Overlay, meshes, overlay_name, side_pictures
from motionrec.report.fit_viewer import FitViewer, fit_viewer
from motionrec.report.page import image_uri, write_page
from motionrec.runtime.parallel import on_cores, one_blas_thread
from motionrec.runtime.progress import progress

CAMERAS = "fit_cameras.toml"
FILES = ("fit.npz", "fit.glb", "fit.json", CAMERAS, "report.html", "overlay_*.mp4")
MAX_PLOTTED = 600
HEADLINES = {
    "marker_error_mm": "Marker error (mm)",
    "reprojection_px": "Keypoint error (px)",
    "iou": "IoU",
    "poor_share": "Share of frames fitted badly",
    "implausible_share": "Share not believable",
}
_REASONS = {
    Flag.POOR_FIT: "Fitted badly",
    Flag.IMPLAUSIBLE: "Not a believable pose",
    Flag.NO_POINTS: "Fewer than three points",
    Flag.EMPTY_MASK: "Empty mask",
    Flag.OUTLIERS: "Stray points, which were ignored",
}


@dataclass
class Pictures:
    """One camera's stills by frame, and the name of its overlay video."""

    title: str
    stills: Mapping[int, np.ndarray]
    video: str | None = None


@dataclass
class _Curve:
    title: str
    points: str
    low: float
    high: float


@one_blas_thread()
def write_fit_files(
    folder: Path,
    result: FitResult,
    loaded: Loaded,
    vertices: bool = False,
    *,
    report: bool = True,
    cameras: bool = True,
    generated: bool = False,
) -> None:
    """Write `FILES`, or those of them that are asked for."""
    fit, model = result.fit, result.body
    mesh = {
        "vertices": Streamed((fit.frames, len(model.template), 3), meshes(model, fit)),
        "faces": model.faces.astype(np.int32),
    }
    write_fit(folder / "fit.npz", fit, **mesh if vertices else {})
    export_gltf(folder / "fit.glb", model, Motion(fit.betas, fit.poses, fit.trans, fit.fps))
    summary = {name: getattr(fit, name) for name in ("inputs", "first_frame", "frames", "fps", "scale")}
    summary |= {"unmatched": result.unmatched, "warnings": result.notes, "metrics": result.metrics()}
    write_json(folder / "fit.json", summary)
    if cameras and result.views:
        write_calibration(folder / CAMERAS, [view.camera for view in result.views])
    if report:
        viewer = fit_viewer(model, fit, loaded.observations.markers, _REASONS)
        _write_report(folder / "report.html", result, _draw(folder, result, loaded), viewer, generated)


def _draw(folder: Path, result: FitResult, loaded: Loaded) -> list[Pictures]:
    frames = _frames_to_show(result)
    if not result.views:
        return [Pictures("The fit", side_pictures(result.body, result.fit, frames))]

    def draw(index: int) -> Pictures:
        camera = result.views[index].camera
        name = overlay_name(camera.name)
        view = loaded.observations.views[index]
        overlay = Overlay(view, camera, loaded.videos[index], result.settings.min_confidence)
        return Pictures(
            f"Camera {camera.name}", overlay.write(folder / name, result.body, result.fit, frames), name
        )

    pictures = []
    with progress("Drawing", len(result.views)) as advance:
        for drawn in on_cores(draw, range(len(result.views))):
            pictures.append(drawn)
            advance(1)
    return pictures


def _frames_to_show(result: FitResult) -> list[int]:
    """Three through the recording, and the three with the most energy."""
    energy = np.sum(list(result.energies.values()), 0)
    worst = [
        int(part[energy[part].argmax()]) for part in np.array_split(np.arange(len(energy)), 3) if len(part)
    ]
    return sorted({*(np.array([0.1, 0.47, 0.8]) * len(energy)).astype(int).tolist(), *worst})


def _write_report(
    path: Path, result: FitResult, pictures: Sequence[Pictures], viewer: FitViewer, generated: bool
) -> None:
    fit = result.fit
    flagged = {reason: fit.flags & flag > 0 for flag, reason in _REASONS.items()}
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Means of points never seen.
        tables = {"Markers (mm)": _point_rows(fit.marker_names, 1000 * result.marker_errors)}
        series = {"Marker error (mm)": 1000 * np.nanmean(result.marker_errors, 1)}
        for view in result.views:
            name = view.camera.name
            tables[f"Keypoints, {name} (px)"] = _point_rows(fit.keypoint_names, view.pixel_errors)
            series |= {
                f"Keypoint error, {name} (px)": np.nanmean(view.pixel_errors, 1),
                f"IoU, {name}": view.iou,
            }
    write_page(
        path,
        "fit.html",
        title="Horse fit",
        generated=generated,
        fit=fit,
        viewer=viewer,
        notes=result.notes,
        metrics=result.metrics(),
        pictures=[(p, {frame: image_uri(image) for frame, image in p.stills.items()}) for p in pictures],
        curves=[_curve(title, values) for title, values in series.items() if np.isfinite(values).any()],
        tables={title: rows for title, rows in tables.items() if rows},
        flagged=[(reason, int(on.sum()), _stretches(on)) for reason, on in flagged.items()],
    )


def write_fits_index(path: Path, metrics: Mapping[str, Mapping[str, float]], generated: bool) -> None:
    """A table of several fits, each in the folder of its name."""
    write_page(path, "fits.html", title="Horse fits", generated=generated, trials=metrics, columns=HEADLINES)


def _point_rows(names: Sequence[str], errors: np.ndarray) -> list[tuple[str, float, float, float]]:
    return [
        (name, np.nanmean(column), np.nanpercentile(column, 95), 100 * np.isfinite(column).mean())
        for name, column in zip(names, errors.T, strict=True)
        if np.isfinite(column).any()
    ]


def _curve(title: str, values: np.ndarray) -> _Curve:
    frames = np.flatnonzero(np.isfinite(values))
    frames = frames[:: -(-len(frames) // MAX_PLOTTED)]
    low, high = (
        (min(values[frames].min(), 0.8), 1.0)
        if title.startswith("IoU")
        else (0.0, values[frames].max() + 1e-6)
    )
    x, y = 600 * frames / max(len(values) - 1, 1), 100 * (high - values[frames]) / (high - low)
    return _Curve(title, " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x, y, strict=True)), low, high)


def _stretches(flagged: np.ndarray) -> list[list[int]]:
    """The first and last frame of each run."""
    return (true_spans(flagged) - [0, 1]).tolist()
