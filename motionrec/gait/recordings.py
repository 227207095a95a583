"""A recording to analyse or classify: markers, keypoints or a fit."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from motionrec.body.names import match_names
from motionrec.core.errors import InputError
from motionrec.core.fit import Fit, Flag
from motionrec.core.points import Markers, Points
from motionrec.io.fits import is_fit, read_fit
from motionrec.io.points import read_points


@dataclass(frozen=True)
class ReadOptions:
    """What a file does not say, or says wrongly."""

    fps: float | None = None
    individual: str | None = None
    unit: str | None = None
    up: str | None = None


@dataclass(frozen=True)
class Recording:
    path: Path
    points: Points
    fit: Fit | None = None

    @property
    def scale_known(self) -> bool:
        return self.fit is None or self.fit.scale != "assumed"


def read_recording(path: Path, options: ReadOptions = ReadOptions()) -> Recording:
    if options.fps is not None and not 0 < options.fps < 1e5:
        raise InputError(f"{options.fps:g} is not a frame rate", remedy="Give frames a second, such as 60.")
    fit = read_fit(path) if (path / "fit.npz").is_file() or is_fit(path) else None
    points = (
        fitted_points(fit) if fit else read_points(path, options.individual, unit=options.unit, up=options.up)
    )
    return Recording(path, replace(points, fps=options.fps or points.fps), fit)


def fitted_points(fit: Fit) -> Markers:
    """A fit's markers, which sit where the real ones did, then its landmarks for whatever they lack."""
    covered = set(match_names(fit.marker_names))
    extra = [index for index, name in enumerate(fit.landmark_names) if name not in covered]
    positions = np.concatenate([fit.markers, fit.landmarks[:, extra]], 1).astype(float)
    positions[(fit.flags & Flag.NO_POINTS) > 0] = np.nan
    return Markers(positions, (*fit.marker_names, *(fit.landmark_names[index] for index in extra)), fit.fps)
