"""What a user may choose about a fit."""

from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, Literal

from motionrec.core.errors import InputError
from motionrec.runtime.settings import Amount, Count, Positive, Share, Whole, checked

Silhouette = Literal["outline", "softras", "pytorch3d"]


@dataclass(frozen=True)
class Settings:
    """Each `sigma` is the error expected of one observation, in metres at the animal."""

    silhouette: Silhouette = "outline"
    """Distances between outlines; or pixel by pixel, through our soft rasteriser or pytorch3d's."""
    solver: Literal["lm", "adam"] | None = None
    """By default `lm`, or `adam` with a soft silhouette."""
    device: str = "cpu"
    """Where soft silhouettes are drawn. Everything else is many small steps, and runs on the CPU."""
    height: float | None = None
    """At the withers. It sets the scale where one camera sees the animal."""

    shape_frames: Count = 20
    max_betas: Count = 50
    refine_points: bool = True
    """Move markers and keypoints on the skin to where this animal has them."""
    refine_shape: bool | None = None
    """Let skin and joints leave the shape space. By default, only where no model is given."""
    plant_hooves: bool = True
    """Straighten limbs that have only a hoof marker while they bear weight."""
    repair_sides: bool = True
    """Undo left and right labels that the other observations show to be swapped."""
    remove_spikes: bool = True
    """Leave out a point that jumps away for a single frame."""
    joint_limits: bool = True
    """Keep each joint within its anatomical range."""
    upright: bool = True
    """Prefer a level body, and one that is straight where a lone camera sees it only from the side."""
    smoothing: Amount = 1.0
    """Scales the penalty on acceleration; 0 fits each frame alone."""

    marker_sigma: Positive = 0.005
    keypoint_sigma: Positive = 0.012
    outline_sigma: Positive = 0.009
    min_confidence: Share = 0.4
    silhouette_weight: Amount = 1.0
    pose_weight: Positive = 1.0
    shape_weight: Positive = 10.0

    adam_steps: Count = 300
    silhouette_steps: Whole = 50
    """Adam's further steps with silhouettes."""
    raster_size: Count = 256
    faces_per_pixel: Count = 4
    """Only pytorch3d has such a limit."""

    @classmethod
    def of(cls, values: dict[str, Any], section: str = "") -> "Settings":
        """From what a user gave."""
        settings = checked(cls, values, section)
        if settings.silhouette != "outline" and settings.solver == "lm":
            raise InputError("a soft silhouette has no Jacobian", remedy="Use solver=adam with it.")
        if settings.height is not None and not 0.3 <= settings.height <= 2.5:
            remedy = "Give the height at the withers in metres, such as 1.62; a hand is 0.1016 m."
            raise InputError(f"height is {settings.height:g}", remedy=remedy)
        settings.check_available()
        return settings

    def check_available(self) -> None:
        """Refuse a device or a rasteriser that this machine lacks."""
        if self.device != "cpu":
            from motionrec.runtime.devices import find_device  # It loads torch.

            find_device(self.device)
        try:
            if self.silhouette == "pytorch3d":
                import_module("pytorch3d.renderer")
        except ImportError as error:
            remedy = "Build it as docs/fitting.md describes, or use silhouette=outline or softras."
            raise InputError(f"silhouette=pytorch3d needs pytorch3d ({error})", remedy=remedy) from None

    def for_model(self, given: bool) -> "Settings":
        """With `refine_shape` decided, by whether the user gave a model."""
        return self if self.refine_shape is not None else replace(self, refine_shape=not given)

    @property
    def first_order(self) -> bool:
        return self.solver == "adam" or self.silhouette != "outline"
