"""Running the frozen networks over a video: its actors, window by window."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
import torch
from jaxtyping import Float
from torch.nn import functional as F

from motionrec.core.errors import InputError
from motionrec.io.video.reader import Video
from motionrec.perception import detr, xclip
from motionrec.perception.actors import MIN_SCORE, Actor, follow_actors
from motionrec.perception.following import survey_size, whole_objects
from motionrec.runtime.settings import Count
from motionrec.tubes.frames.flow import Flow, FlowEstimator, camera_flow, pixel_grid
from motionrec.tubes.frames.steps import Analysis, sampled_frames
from motionrec.tubes.pretrained.features import FLOW_CELLS, Observed
from motionrec.tubes.pretrained.movers import mover
from motionrec.tubes.pretrained.windows import Stay, crop_boxes, cropped, in_windows, stays

SAMPLING = Analysis(rate=8.0, side=222, flow="fast")
"""The steps of a video, and the size at which their flow is measured."""
_USUAL_ACTORS = 3
_MIN_PROMINENCE = 0.3  # as a share of the most prominent actor's
_CLEARLY_PRESENT = 0.9


@dataclass(frozen=True)
class Cast:
    """Whose actions are looked at; conf/network/pretrained.yaml explains each setting."""

    actor: str = "person"
    max_actors: Count | None = None

    def __post_init__(self) -> None:
        if self.actor not in detr.CLASSES:
            remedy = f"Choose from {', '.join(detr.CLASSES)}."
            raise InputError(f"{self.actor!r} is not a kind of actor that can be found", remedy=remedy)

    def chosen(self, found: list[Stay]) -> list[Stay]:
        """Each costs a pass of X-CLIP. `found` has the most prominent first."""
        min_share = 0 if self.max_actors else _MIN_PROMINENCE
        largest = found[: self.max_actors or _USUAL_ACTORS]
        return [stay for stay in largest if stay.prominence > min_share * found[0].prominence]


class Window(NamedTuple):
    """`left_out` counts those who were clearly in view but not looked at."""

    steps: range
    actors: list[Observed]
    left_out: int


class _Moment(NamedTuple):
    image: np.ndarray
    actors: list[Actor]
    flow: Flow | None  # less the camera's
    camera: Flow | None


class Observer:
    """The networks are loaded when they are first needed, which is never if their results are cached."""

    def __init__(self, cast: Cast, device: torch.device) -> None:
        self.cast = cast
        self.device = device

    @cached_property
    def video_network(self) -> xclip.XClip:
        return xclip.XClip(self.device)

    @cached_property
    def _detector(self) -> detr.ObjectDetector:
        return detr.ObjectDetector(self.device)

    def actors(self, images: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, list[Actor]]]:
        return follow_actors(
            images, lambda image: whole_objects(self._detector.detect(image, self.cast.actor, MIN_SCORE))
        )

    def windows(self, images: Iterable[np.ndarray], with_movers: bool) -> Iterator[Window]:
        """`images` come from `pictures`. Movers may be anything, so only a trained head can use them."""
        first = 0
        for moments in in_windows(_with_flow(self.actors(images))):
            found = stays(moment.actors for moment in moments)
            chosen = self.cast.chosen(found)
            observed = [
                self._observe(stay, moments, first, stay.prominence / found[0].prominence) for stay in chosen
            ]
            height, width = moments[0].image.shape[:2]
            if with_movers and (
                moving := mover([moment.flow for moment in moments], chosen, (width, height))
            ):
                observed.append(self._observe(moving, moments, first, 0))
            clear = [min(actor.presence for actor in stay.actors) > _CLEARLY_PRESENT for stay in found]
            yield Window(range(first, first + len(moments)), observed, sum(clear[len(chosen) :]))
            first += len(moments)

    def _observe(self, stay: Stay, moments: Sequence[_Moment], first: int, prominence: float) -> Observed:
        height, width = moments[0].image.shape[:2]
        boxes = stay.boxes
        crops = crop_boxes(boxes, width, height)
        encoded = self.video_network.encode_frames(
            np.stack([cropped(moments[stay.steps[index]].image, crops[index]) for index in stay.shown])
        )
        inside = (boxes - np.tile(crops[:, :2], 2)) / np.tile(crops[:, 2:] - crops[:, :2], 2)
        # A video's first step has no motion of its own, and takes that of the second.
        moved = [moments[min(max(step, first == 0), len(moments) - 1)] for step in stay.steps]
        flow, camera = zip(*map(_motion_in, moved, boxes), strict=True)
        return Observed(
            steps=first + stay.steps,
            boxes=boxes,
            picture=(width, height),
            presence=np.array([actor.presence for actor in stay.actors]),
            prominence=prominence,
            detector=np.array([actor.features for actor in stay.actors]),
            video=F.normalize(encoded.video, dim=0).cpu().numpy(),
            frames=encoded.frames.cpu().numpy(),
            body=_mean_inside(F.layer_norm(encoded.patches, [768]).cpu().numpy(), inside[stay.shown]),
            flow=np.array(flow),
            camera=np.array(camera),
        )


def pictures(video: Video, progress: Callable[[int], None] = lambda frames: None) -> Iterator[np.ndarray]:
    """The steps of a video, at a size at which a small actor can still be cut out."""
    return sampled_frames(video, survey_size(video), SAMPLING, progress)


def _with_flow(steps: Iterable[tuple[np.ndarray, list[Actor]]]) -> Iterator[_Moment]:
    estimate = FlowEstimator(SAMPLING.flow)
    before = None
    for image, actors in steps:
        size = SAMPLING.size(*image.shape[1::-1])
        grey = cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)
        flow = camera = None
        if before is not None:
            flow = estimate(before, grey)
            camera = camera_flow(flow, pixel_grid(*flow.shape[:2]))
            flow -= camera
        yield _Moment(image, actors, flow, camera)
        before = grey


def _motion_in(moment: _Moment, box: Float[np.ndarray, " 4"]) -> tuple[np.ndarray, np.ndarray]:
    """The flow in a box less the camera's, and the camera's own there, in the picture's pixels."""
    if moment.flow is None or moment.camera is None:
        return np.zeros((*FLOW_CELLS[::-1], 2)), np.zeros(2)
    scale = np.divide(moment.flow.shape[1::-1], moment.image.shape[1::-1])
    left, top = (box[:2] * scale).astype(int)
    right, bottom = np.ceil(box[2:] * scale).astype(int)
    flow, camera = (field[top:bottom, left:right] for field in (moment.flow, moment.camera))
    return cv2.resize(flow, FLOW_CELLS, interpolation=cv2.INTER_AREA) / scale, camera.mean((0, 1)) / scale


def _mean_inside(
    patches: Float[np.ndarray, "frames 49 width"], boxes: Float[np.ndarray, "frames 4"]
) -> np.ndarray:
    """Each patch counts by how much of it the frame's box covers. Boxes are shares of the crop."""
    edges = np.linspace(0, 1, 8)
    columns, rows = (np.diff(edges.clip(boxes[:, axis, None], boxes[:, axis + 2, None])) for axis in (0, 1))
    weights = (rows[:, :, None] * columns[:, None]).reshape(len(boxes), -1)
    return np.einsum("fp,fpw->fw", (weights / weights.sum(1, keepdims=True)).astype(np.float32), patches)
