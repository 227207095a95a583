"""What a user may choose about a fit."""

import math
from dataclasses import dataclass

from motionrec.core.errors import InputError

_CHOICES = {"silhouette": ("outline", "pytorch3d"), "solver": (None, "lm", "adam")}
_MAY_BE_ZERO = ("smoothing", "min_confidence", "silhouette_weight", "silhouette_steps")


@dataclass(frozen=True)
class Settings:
    """Each `sigma` is the error expected of one observation, in metres at the animal."""

    silhouette: str = "outline"
    solver: str | None = None
    """By default `lm`, or `adam` where the silhouette is pytorch3d's."""
    device: str = "cpu"
    height: float | None = None
    """At the withers. It sets the scale where one camera sees the animal."""

    shape_frames: int = 20
    max_betas: int = 50
    refine_points: bool = True
    """Move markers and keypoints on the skin to where this animal has them."""
    refine_shape: bool | None = None
    """Let skin and joints leave the shape space. By default, only where no model is given."""
    plant_hooves: bool = True
    """Straighten limbs that have only a hoof marker while they bear weight."""
    smoothing: float = 1.0
    """Scales the penalty on acceleration; 0 fits each frame alone."""

    marker_sigma: float = 0.005
    keypoint_sigma: float = 0.012
    outline_sigma: float = 0.009
    min_confidence: float = 0.4
    silhouette_weight: float = 1.0
    pose_weight: float = 1.0
    shape_weight: float = 10.0

    adam_steps: int = 300
    silhouette_steps: int = 50
    """Adam's further steps with silhouettes."""
    raster_size: int = 256
    faces_per_pixel: int = 4

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in _CHOICES and value not in _CHOICES[name]:
                remedy = f"Choose {' or '.join(filter(None, _CHOICES[name]))}."
                raise InputError(f"unknown {name} {value!r}", remedy=remedy)
            if name not in (*_CHOICES, "device") and value is not None and not isinstance(value, bool):
                usable = isinstance(value, int | float) and 0 <= value < math.inf
                if not usable or (value == 0 and name not in _MAY_BE_ZERO):
                    raise InputError(f"{name} is {value!r}", remedy="Give a positive number.")
        if self.silhouette == "pytorch3d" and self.solver == "lm":
            raise InputError("pytorch3d's silhouette has no Jacobian", remedy="Use solver=adam with it.")
        if self.height is not None and not 0.3 <= self.height <= 2.5:
            remedy = "Give the height at the withers in metres, such as 1.62; a hand is 0.1016 m."
            raise InputError(f"height is {self.height:g}", remedy=remedy)

    @property
    def first_order(self) -> bool:
        return self.solver == "adam" or self.silhouette == "pytorch3d"
