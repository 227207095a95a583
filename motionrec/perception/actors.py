"""Everyone's box in every picture of a stream: detected in a few, and carried by optical flow between.

`following.survey` chooses one animal with the whole video in view. This keeps all, and looks only a few
pictures ahead, so it needs no more memory for a long video and serves a live one.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice, pairwise

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from motionrec.core.boxes import area, clip
from motionrec.perception.detr import Detections

DETECTION_STEPS = 5
"""From one picture that the detector sees to the next. In doubt, it also sees the one halfway."""
MIN_SCORE = 0.3
"""Of a detection that continues an actor. It takes `_NEW_SCORE` to start one."""
_NEW_SCORE = 0.7
_MAX_MISSES = 2
_MAX_DISTANCE = 0.6  # between two paths of one actor, as a share of the actor's size
_STEADY_DISTANCE = 0.25
_GREY_PIXELS = 320 * 240
_POINTS = np.dstack(np.meshgrid(np.linspace(0.3, 0.7, 3), np.linspace(0.15, 0.75, 5))).reshape(-1, 2)


@dataclass(frozen=True, eq=False)
class Actor:
    """One actor in one picture.

    `presence` is the detector's score, which fades to 0 towards a picture in which it missed the actor.
    """

    number: int
    box: Float[np.ndarray, " 4"]
    presence: float
    features: Float[np.ndarray, " 256"]
    misses: int = 0

    @property
    def prominence(self) -> float:
        return self.presence * float(area(self.box)) ** 0.5


def follow_actors(
    images: Iterable[UInt8[np.ndarray, "height width 3"]], detect: Callable[[np.ndarray], Detections]
) -> Iterator[tuple[np.ndarray, list[Actor]]]:
    """Each of `images`, about eight to a second, with its actors. An actor keeps its `number`."""
    remaining = iter(images)
    stretch = list(islice(remaining, 1))
    if not stretch:
        return
    numbers = count()
    actors = [one for one in _as_actors(detect(stretch[0]), numbers) if one.presence >= _NEW_SCORE]

    def through(
        images: list[np.ndarray], after: list[Actor], may_look: bool
    ) -> Iterator[tuple[np.ndarray, list[Actor]]]:
        nonlocal actors
        paths, is_sure = _paths(images, actors, after)
        middle = len(images) // 2
        if may_look and not is_sure and len(images) > 3:
            yield from through(images[: middle + 1], _as_actors(detect(images[middle]), numbers), False)
            yield from through(images[middle:], after, False)
            return
        for step, image in enumerate(images[:-1]):
            yield image, _visible([path[step] for path in paths], image)
        actors = [path[-1] for path in paths if path[-1].misses < _MAX_MISSES]

    while later := list(islice(remaining, DETECTION_STEPS)):
        stretch = [stretch[-1], *later]
        yield from through(stretch, _as_actors(detect(stretch[-1]), numbers), True)
    yield stretch[-1], _visible(actors, stretch[-1])


def _as_actors(found: Detections, numbers: Iterator[int]) -> list[Actor]:
    return [
        Actor(next(numbers), box, float(score), features) for box, score, features in zip(*found, strict=True)
    ]


def _visible(actors: list[Actor], image: np.ndarray) -> list[Actor]:
    inside = [replace(actor, box=clip(actor.box, image.shape[1], image.shape[0])) for actor in actors]
    return [actor for actor in inside if (actor.box[2:] - actor.box[:2]).min() >= 2]


def _paths(
    images: Sequence[np.ndarray], before: list[Actor], after: list[Actor]
) -> tuple[list[list[Actor]], bool]:
    """The way through `images` of everyone who is in the first or the last, and whether it is sure.

    It is not if the most prominent actor comes or goes, or if the flow from the two ends disagrees on them.
    """
    if not before and not after:
        return [], True
    scale = min((_GREY_PIXELS / images[0][..., 0].size) ** 0.5, 1)
    greys = [
        cv2.resize(
            cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA
        )
        for image in images
    ]
    forward = _carried(greys, before, scale)
    backward = _carried(greys[::-1], after, scale)[:, ::-1]
    sizes = np.sqrt((area(forward[:, None, 0]) + area(backward[:, -1])) / 2)
    # Flow may lose a fast actor from either side, so the paths need to meet only somewhere.
    apart = np.abs(forward[:, None] - backward).mean(-1) / sizes[..., None]
    distances = apart.min(-1)
    doubts = 0.2 * (1 - np.array([one.presence for one in after]))
    from scipy.optimize import linear_sum_assignment  # It would slow the start of every `detect`.

    rows, columns = linear_sum_assignment(np.minimum(distances + doubts, _MAX_DISTANCE))
    pairs = {
        row: column
        for row, column in zip(rows, columns, strict=True)
        if (distances + doubts)[row, column] < _MAX_DISTANCE
    }
    paths = []
    for row, first in enumerate(before):
        if row in pairs:
            paths.append(_between(first, after[pairs[row]], forward[row], backward[pairs[row]]))
        else:
            lost = replace(first, presence=0.0, misses=first.misses + 1)
            paths.append(_between(first, lost, forward[row], forward[row]))
    for column, last in enumerate(after):
        if column not in pairs.values() and last.presence >= _NEW_SCORE:
            paths.append(_between(replace(last, presence=0.0), last, backward[column], backward[column]))
    steady = [(row, column) for row, column in pairs.items() if apart[row, column].mean() < _STEADY_DISTANCE]
    is_sure = all(
        np.argmax([one.prominence for one in side]) in [pair[end] for pair in steady]
        for end, side in enumerate((before, after))
        if any(one.presence >= _NEW_SCORE for one in side)
    )
    return paths, is_sure


def _between(first: Actor, last: Actor, forward: np.ndarray, backward: np.ndarray) -> list[Actor]:
    return [
        Actor(
            first.number,
            (1 - share) * onward + share * back,
            (1 - share) * first.presence + share * last.presence,
            (1 - share) * first.features + share * last.features,
            last.misses,
        )
        for share, onward, back in zip(
            np.linspace(0, 1, len(forward)).tolist(), forward, backward, strict=True
        )
    ]


def _carried(
    greys: Sequence[np.ndarray], actors: list[Actor], scale: float
) -> Float[np.ndarray, "actors steps 4"]:
    """Each box moves by the median flow of points on the actor's head and body."""
    if not actors:
        return np.zeros((0, len(greys), 4))
    boxes = [scale * np.array([actor.box for actor in actors])]
    for before, now in pairwise(greys):
        corners = boxes[-1][:, None, :2]
        points = (corners + _POINTS * (boxes[-1][:, None, 2:] - corners)).astype(np.float32)
        moved, found, _ = cv2.calcOpticalFlowPyrLK(before, now, points.reshape(-1, 2), None, winSize=(11, 11))
        shifts = np.where(found, moved - points.reshape(-1, 2), 0).reshape(points.shape)
        boxes.append(boxes[-1] + np.tile(np.median(shifts, 1), 2))
    return np.stack(boxes, 1) / scale
