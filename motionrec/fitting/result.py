"""What a fit found, and how well it agrees with what was observed."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float

from motionrec.body.skinning import Body
from motionrec.core.camera import Camera
from motionrec.core.fit import Fit, Flag
from motionrec.fitting.settings import Settings

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from motionrec.body.model import BodyModel

_HEADLINE = {
    "marker_error_mm": "marker error {:.1f} mm",
    "reprojection_px": "keypoint error {:.1f} px",
    "iou": "IoU {:.3f}",
    "poor_share": "{:.0%} fitted badly",
}


@dataclass(frozen=True)
class ViewResult:
    """Errors are NaN where nothing was observed. `extent` is the diagonal of the keypoints' box."""

    camera: Camera
    pixel_errors: Float[np.ndarray, "frames keypoints"]
    extent: Float[np.ndarray, " frames"]
    iou: Float[np.ndarray, " frames"]


@dataclass(eq=False, repr=False)
class FitResult:
    """A fit, and how well it agrees with what was observed.

    `body` has this animal's own detail, so `fit.betas`, `fit.poses` and `fit.trans` drive it. `errors` is
    each frame's mean over markers and keypoints, in metres at the animal. `unmatched` lists the names that
    were left out, and `notes` everything that was assumed or looks wrong.
    """

    fit: Fit
    errors: Float[np.ndarray, " frames"]
    marker_errors: Float[np.ndarray, "frames markers"]
    views: list[ViewResult]
    energies: dict[str, Float[np.ndarray, " frames"]]
    unmatched: list[str]
    notes: list[str]
    body: Body
    settings: Settings

    @cached_property
    def model(self) -> "BodyModel":
        """`body` as a torch module."""
        from motionrec.body.model import BodyModel

        return BodyModel.of(self.body)

    def __repr__(self) -> str:
        return f"FitResult({self.headline()}; scale {self.fit.scale}, {len(self.notes)} notes)"

    def headline(self) -> str:
        metrics = self.metrics()
        figures = [text.format(metrics[name]) for name, text in _HEADLINE.items() if name in metrics]
        if metrics["implausible_share"]:
            figures.append(f"{metrics['implausible_share']:.0%} not believable")
        return f"{self.fit.frames} frames: {', '.join(figures)}"

    def to_dataframe(self) -> "pd.DataFrame":
        """A row for each frame: its time, flags, error and each camera's IoU, then every landmark."""
        table = self.fit.to_dataframe()
        overlaps = {f"{view.camera.name}_iou": view.iou for view in self.views if np.isfinite(view.iou).any()}
        for position, (name, values) in enumerate(({"error_mm": 1000 * self.errors} | overlaps).items(), 3):
            table.insert(position, name, values)
        return table

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The heights of the poll, the withers and the croup. Untrusted frames are left blank."""
        return self.fit.plot(ax)

    def metrics(self) -> dict[str, float]:
        """Means over everything that was observed, outliers included; over views, then for each."""
        by_view = {
            "reprojection_px": [view.pixel_errors for view in self.views],
            "reprojection_percent": [100 * view.pixel_errors / view.extent[:, None] for view in self.views],
            "iou": [view.iou for view in self.views],
        }
        values = {"error_mm": 1000 * self.errors, "marker_error_mm": 1000 * self.marker_errors}
        values["flagged_share"] = self.fit.flags > 0
        values["poor_share"] = self.fit.flags & Flag.POOR_FIT > 0
        values["implausible_share"] = self.fit.flags & Flag.IMPLAUSIBLE > 0
        for name, arrays in by_view.items():
            values[name] = np.array(arrays)
            values |= {f"{camera}/{name}": a for camera, a in zip(self.fit.camera_names, arrays, strict=True)}
        values |= {f"energy/{name}": energy for name, energy in self.energies.items()}
        return {name: float(np.nanmean(array)) for name, array in values.items() if np.isfinite(array).any()}
