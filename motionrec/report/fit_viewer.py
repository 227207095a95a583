"""The data of the report's 3D horse. The page skins the mesh itself, so a frame costs only its pose."""

import base64
import json
import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from motionrec.body.export import pose_morphs
from motionrec.body.skinning import Body
from motionrec.core.fit import Fit, Flag
from motionrec.core.points import Markers
from motionrec.core.spans import true_spans
from motionrec.report.fit_overlay import meshes

MAX_VALUES = 2_000_000
"""About 2 MB on the page. Of a recording with more values, only every nth frame is kept."""

_METRES = 0.0005  # the step to which positions are rounded
_RADIANS = 0.0005
_SHARE = 0.002
_MORPH_TOLERANCE = 0.001  # metres, RMS
_MISSING = 10**9
_STRIP_CELLS = 600
_FLOOR_SAMPLES = 64


@dataclass(frozen=True)
class FitViewer:
    """What `fit_viewer.html` needs.

    Attributes:
        scene: Compressed JSON, in Base64.
        step: The page holds every `step`th frame.
        has_markers: Whether observed markers are drawn.
        strip: The stretches of flagged frames under the slider: a kind, and a start and a width from 0 to 1.
    """

    scene: str
    step: int
    has_markers: bool
    strip: list[tuple[str, float, float]]


def fit_viewer(model: Body, fit: Fit, markers: Markers | None, reasons: Mapping[Flag, str]) -> FitViewer:
    """`model` has the fit's offsets, `markers` are on the fit's frames, and `reasons` explain the flags."""
    observed = markers.positions if markers else np.zeros((fit.frames, 0, 3))
    step = math.ceil(fit.frames * (fit.poses.shape[1] + observed[0].size) / MAX_VALUES)
    poses = fit.poses[::step]
    roots = fit.joints[::step, 0]
    betas = fit.betas
    vertices = model.rest_vertices(betas)
    morphs = np.zeros((0, *vertices.shape))
    amounts = np.zeros((len(poses), 0))
    if model.pose_dirs is not None:
        turns = poses.reshape(len(poses), -1, 3).astype(float)
        morphs, amounts = pose_morphs(model.pose_dirs, turns, _MORPH_TOLERANCE)
    scene = {
        "fps": fit.fps,
        "step": step,
        "floor": _floor(model, fit),
        "parents": fit.parents,
        "faces": model.faces.flatten().tolist(),
        "vertices": _packed(vertices, _METRES),
        "joints": _packed(model.rest_joints(betas), _METRES),
        "weights": _packed(model.weights, _SHARE),
        "morphs": _packed(morphs, _METRES),
        "amounts": _packed(amounts, _SHARE),
        "poses": _packed(poses, _RADIANS),
        "roots": _packed(roots, _METRES),
        "markers": _packed(observed[::step] - roots[:, None], _METRES),
        "markerNames": markers.names if markers else (),
        "fittedNames": fit.marker_names,
        "flags": fit.flags[::step].tolist(),
        "untrusted": int(Flag.UNTRUSTED),
        "reasons": [(int(flag), reason) for flag, reason in reasons.items()],
    }
    compressed = zlib.compress(json.dumps(scene, separators=(",", ":")).encode())
    strip = [
        (kind, start, width)
        for kind, flagged in (("flagged", fit.flags > 0), ("untrusted", ~fit.trusted))
        for start, width in _stretches(flagged)
    ]
    return FitViewer(base64.b64encode(compressed).decode(), step, markers is not None, strip)


def _packed(rows: np.ndarray, unit: float) -> dict[str, Any]:
    """Column by column, each value's change from the row before, in whole units. That compresses well."""
    table = rows.reshape(len(rows), math.prod(rows.shape[1:])) / unit
    whole = np.rint(np.where(np.isfinite(table), table, _MISSING)).astype(np.int64)
    changes = np.diff(whole, axis=0, prepend=0).T
    return {"rows": len(rows), "unit": unit, "missing": _MISSING, "changes": changes.ravel().tolist()}


def _floor(model: Body, fit: Fit) -> float:
    """The height that the lowest hoof is at on most frames, leaving aside those in the air."""
    frames = np.flatnonzero(fit.trusted) if fit.trusted.any() else np.arange(fit.frames)
    sample = frames[:: math.ceil(len(frames) / _FLOOR_SAMPLES)]
    lowest = np.concatenate([batch[..., 2].min(axis=1) for batch in meshes(model, fit, sample)])
    return float(np.quantile(lowest, 0.3))


def _stretches(flagged: np.ndarray) -> list[tuple[float, float]]:
    """A cell of the strip is marked if any of its frames is, so that none is too short to see."""
    cells = min(len(flagged), _STRIP_CELLS)
    marked = np.logical_or.reduceat(flagged, np.arange(cells) * len(flagged) // cells)
    edges = true_spans(marked) / cells
    return [(start, end - start) for start, end in edges.tolist()]
