"""The body model as a torch module."""

import numpy as np
import torch
from torch import nn

from motionrec.body.skinning import Body, Motion, Skeleton, SurfacePoints

__all__ = ["BodyModel", "Motion", "Skeleton", "SurfacePoints"]


class BodyModel(Body, nn.Module):
    """A `Body` whose arrays are buffers, so that it is differentiable and moves to any device."""

    def _keep(self, name: str, array: np.ndarray | None) -> None:
        self.register_buffer(name, None if array is None else torch.from_numpy(array), persistent=False)
