"""Random crops, flips and colour changes of training frames.

A loader draws each frame's view and cuts out the stored bytes that it shows. The device does the arithmetic,
for a whole batch at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple, Self

import cv2
import numpy as np
import torch
from annotated_types import MultipleOf
from jaxtyping import Bool, Float, Int, Int8, Shaped, UInt8
from torch import Tensor
from torch.nn import functional

from motionrec.runtime.settings import Amount, Count, Positive, Share
from motionrec.tubes.frames.flow import MotionImage

_Side = Annotated[Count, MultipleOf(32)]
_GREY = 128  # what a view shows beyond the frame
_RUN = 8  # pixels that are coloured in one product, since matrices of 3x3 are several times slower


@dataclass(frozen=True)
class Augmentation:
    """conf/augment explains each setting."""

    size: tuple[_Side, _Side]
    zoom: Positive
    stretch: Positive
    shift: Amount
    flip: Share
    colour: Amount
    speed: Positive
    sided: Literal["auto"] | list[str | int] = "auto"

    def switched_off(self) -> Self:
        """Only the crop is left."""
        return replace(self, zoom=1, stretch=1, shift=0, flip=0, colour=0, speed=1)


@dataclass(eq=False)
class View:
    """A point of the frame lies at `point * scale + offset` in the view. A mirror has a negative x scale.

    `colour` is an affine map of RGB, and `gain` multiplies the motion images.
    """

    size: tuple[int, int]
    scale: Float[np.ndarray, " 2"]
    offset: Float[np.ndarray, " 2"]
    colour: Float[np.ndarray, "3 4"]
    gain: float

    def boxes(
        self, boxes: Float[np.ndarray, "n 4"]
    ) -> tuple[Float[np.ndarray, "n 4"], Bool[np.ndarray, " n"]]:
        """Boxes of the frame, cut to the view, and whether enough of each is left."""
        corners = np.sort(boxes.reshape(-1, 2, 2) * self.scale + self.offset, axis=1)
        cut = corners.clip(0, self.size)
        whole, left = (np.diff(box, axis=1).prod(axis=(1, 2)) for box in (corners, cut))
        return cut.reshape(-1, 4).astype(np.float32), left > 0.3 * whole


def random_view(
    frame_size: tuple[int, int], focus: np.ndarray | None, settings: Augmentation, rng: np.random.Generator
) -> View:
    """A random crop that keeps the point `focus` in view."""
    size = np.array(settings.size)
    frame = np.array(frame_size)
    scale = settings.zoom ** rng.uniform(-1, 1) * settings.stretch ** (
        rng.uniform(-0.5, 0.5) * np.array([1, -1])
    )
    slack = np.abs(frame * scale - size) / 2 + settings.shift * size / 2
    offset = (size - frame * scale) / 2 + rng.uniform(-slack, slack)
    if focus is not None:
        offset = offset.clip(0.1 * size - focus * scale, 0.9 * size - focus * scale)
    colour = _colour_matrix(settings.colour, rng)
    gain = settings.speed ** rng.uniform(-1, 1)
    if rng.random() < settings.flip:
        scale[0] = -scale[0]
        offset[0] = size[0] - offset[0]
    return View(settings.size, scale, offset, colour, gain)


def _colour_matrix(strength: float, rng: np.random.Generator) -> Float[np.ndarray, "3 4"]:
    saturation, contrast, brightness = rng.uniform(-strength, strength, 3)
    grey = np.full((3, 3), 1 / 3)
    tint = rng.normal(0, strength / 2, (3, 3)) @ (np.eye(3) - grey)
    mixing = (grey + (1 + 1.5 * saturation) * (np.eye(3) - grey) + tint) * (1 + contrast)
    return np.column_stack([mixing, np.full(3, 100 * (brightness - contrast))])


class Taps(NamedTuple):
    """Linear interpolation along one axis: the two stored pixels behind each pixel of a view."""

    places: Int[Tensor, "batch side 2"]
    weights: Float[Tensor, "batch side 2"]


class Windows(NamedTuple):
    """The part of each picture that its view shows, padded to one size, and where the view samples it."""

    stored: Shaped[Tensor, "batch rows columns channels"]
    across: Taps
    down: Taps


class Crops(NamedTuple):
    """A batch of views as a loader hands it over."""

    images: Windows
    motions: Windows
    mixing: Float[Tensor, "batch run*3 run*3"]
    brightness: Float[Tensor, "batch 1 run*3"]
    gains: Float[Tensor, "batch 1 1 stack*3"]

    def rendered(
        self,
    ) -> tuple[UInt8[Tensor, "batch height width 3"], Int8[Tensor, "batch half_height half_width stack*3"]]:
        """The views' frames and motion stacks, computed on the device that holds the crops."""
        stored = self.images.stored
        coloured = (stored.view(len(stored), -1, 3 * _RUN).float() @ self.mixing.float()).add_(
            self.brightness
        )
        images = _resampled(coloured.view(stored.shape).clamp_(-_GREY, 255 - _GREY), self.images)
        motions = _resampled(self.motions.stored.float(), self.motions).mul_(self.gains)
        return images.add_(_GREY + 0.5).byte(), motions.round_().clamp_(-127, 127).char()


def crop(
    views: Sequence[View],
    images: Sequence[UInt8[np.ndarray, "height width 3"]],
    stacks: Sequence[Sequence[MotionImage]],
) -> Crops:
    """What the device needs to render `views` of frames of any size, and of their stacks of motion images."""
    colours = np.stack([view.colour.T for view in views])
    gains = np.array([[np.sign(view.scale[0]) * view.gain, view.gain, view.gain] for view in views])
    return Crops(
        _windows(views, [[image] for image in images], 1),
        _windows(views, stacks, 2),
        torch.from_numpy(np.kron(np.eye(_RUN), colours[:, :3])).float(),
        torch.from_numpy(np.tile(colours[:, 3:] - _GREY, _RUN)).float(),
        torch.from_numpy(np.tile(gains, len(stacks[0]))[:, None, None]).float(),
    )


def _windows(views: Sequence[View], stacks: Sequence[Sequence[np.ndarray]], shrink: int) -> Windows:
    """Each stack becomes the channels of one window. Its pictures are `shrink` times smaller than a frame."""
    taps = []
    spans = []
    for axis in (0, 1):
        sides = np.array([stack[0].shape[1 - axis] for stack in stacks])[:, None, None]
        scales, offsets = np.array([(view.scale[axis], view.offset[axis]) for view in views]).T[..., None]
        # Boxes measure from a pixel's corner, and interpolation from its centre.
        centres = (np.arange(views[0].size[axis] // shrink) + 0.5 - offsets / shrink) / scales - 0.5
        places = np.floor(centres)[..., None] + [0, 1]
        weights = (1 - np.abs(places - centres[..., None])) * (places >= 0) * (places < sides)
        places = places.clip(0, sides - 1).astype(np.int32)
        first = places.min(axis=(1, 2))
        spans.append(np.column_stack([first, places.max(axis=(1, 2)) + 1]))
        taps.append(Taps(torch.from_numpy(places - first[:, None, None]), torch.from_numpy(weights).float()))
    columns, rows = (np.diff(span).max() for span in spans)
    columns += -columns % _RUN
    stored = np.zeros((len(views), rows, columns, 3 * len(stacks[0])), stacks[0][0].dtype)
    for window, stack, (left, right), (top, bottom) in zip(stored, stacks, *spans, strict=True):
        window[: bottom - top, : right - left] = cv2.merge([one[top:bottom, left:right] for one in stack])
    return Windows(torch.from_numpy(stored), *taps)


def _resampled(values: Float[Tensor, "batch rows columns channels"], windows: Windows) -> Tensor:
    """Rows and then columns. On a CPU, this is faster than `grid_sample`."""
    return _along(_along(values[:, None], windows.down)[:, 0], windows.across)


def _along(values: Float[Tensor, "batch lines side *rest"], taps: Taps) -> Tensor:
    batch, lines, side, *rest = values.shape
    starts = torch.arange(0, batch * lines * side, side, dtype=torch.int32, device=values.device)
    places = starts.view(batch, lines, 1) + taps.places.view(batch, 1, -1)
    weights = taps.weights.float().view(batch, 1, -1).expand_as(places)
    table = values.view(batch * lines * side, -1)
    mixed = functional.embedding_bag(
        places.view(-1, 2), table, per_sample_weights=weights.reshape(-1, 2), mode="sum"
    )
    return mixed.view(batch, lines, -1, *rest)
