"""The overlap of every found tube with every true tube of its video, computed in one pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int

from motionrec.core import boxes
from motionrec.core.tubes import Tube, VideoTubes

ROUNDING = 1e-9
"""An overlap this far under a threshold still reaches it."""
_BLOCK = 4096  # Rows that stay in the processor's cache.


@dataclass(eq=False)
class Tubes:
    """The tubes of many videos, as columns."""

    items: list[Tube]
    video: Int[np.ndarray, " tubes"]
    label: Int[np.ndarray, " tubes"]

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def score(self) -> Float[np.ndarray, " tubes"]:
        return np.array([tube.score for tube in self.items], float)

    @cached_property
    def start(self) -> Int[np.ndarray, " tubes"]:
        return np.array([tube.start for tube in self.items], int)

    @cached_property
    def length(self) -> Int[np.ndarray, " tubes"]:
        return np.array([len(tube.boxes) for tube in self.items], int)

    @cached_property
    def first_row(self) -> Int[np.ndarray, " tubes"]:
        return np.cumsum(self.length) - self.length

    @cached_property
    def boxes(self) -> Float[np.ndarray, "rows 4"]:
        return np.concatenate([np.empty((0, 4)), *(tube.boxes for tube in self.items)])

    @cached_property
    def pixels(self) -> Float[np.ndarray, " tubes"]:
        return np.bincount(np.repeat(np.arange(len(self)), self.length), boxes.area(self.boxes), len(self))


class Pairs:
    """Found tube `f[k]` and true tube `t[k]` share `shared[k]` frames; other pairs share none.

    `pair`, `found_row`, `true_row`, `common` and `box_iou` have an entry for each shared frame of each pair.
    """

    def __init__(self, found: Sequence[VideoTubes], truth: Sequence[VideoTubes]) -> None:
        videos = sorted({video.video for video in (*found, *truth)})
        self.classes = sorted({tube.label for video in (*found, *truth) for tube in video.tubes})
        self.found, self.truth = (_columns(side, videos, self.classes) for side in (found, truth))
        self.f, self.t = _concurrent(self.found, self.truth)
        found_start, true_start = self.found.start[self.f], self.truth.start[self.t]
        self.first = np.maximum(found_start, true_start)
        ends = np.minimum(found_start + self.found.length[self.f], true_start + self.truth.length[self.t])
        self.shared = ends - self.first
        self.pair, step = _ranges(self.shared)
        self.found_row = (self.found.first_row[self.f] + self.first - found_start)[self.pair] + step
        self.true_row = (self.truth.first_row[self.t] + self.first - true_start)[self.pair] + step
        self.common, self.found_area, self.true_area, self.box_iou = np.empty((4, len(self.pair)))
        for first in range(0, len(self.pair), _BLOCK):
            self._measure(slice(first, first + _BLOCK))

    def _measure(self, rows: slice) -> None:
        a = self.found.boxes.take(self.found_row[rows], axis=0)
        b = self.truth.boxes.take(self.true_row[rows], axis=0)
        common, found, true = boxes.intersection(a, b), boxes.area(a), boxes.area(b)
        self.common[rows], self.found_area[rows], self.true_area[rows] = common, found, true
        self.box_iou[rows] = ratio(common, found + true - common)

    def total(self, per_frame: np.ndarray) -> Float[np.ndarray, " pairs"]:
        return np.add.reduceat(per_frame, np.cumsum(self.shared) - self.shared)

    @cached_property
    def same_class(self) -> Bool[np.ndarray, " pairs"]:
        return self.found.label[self.f] == self.truth.label[self.t]

    @cached_property
    def tube_iou(self) -> Float[np.ndarray, " pairs"]:
        """Temporal IoU times the mean box IoU over the shared frames."""
        return self.total(self.box_iou) / (
            self.found.length[self.f] + self.truth.length[self.t] - self.shared
        )


def ratio(part: np.ndarray | float, whole: np.ndarray | float) -> np.ndarray:
    """0 where there is nothing to divide."""
    return part / np.maximum(whole, 1e-12)


def one_to_one(left: np.ndarray, right: np.ndarray, order: np.ndarray) -> Int[np.ndarray, " kept"]:
    """Go through the pairs numbered in `order`, and keep each whose two members are both still free."""
    kept, used_left, used_right = [], set(), set()
    for pair, a, b in zip(order.tolist(), left[order].tolist(), right[order].tolist(), strict=True):
        if a not in used_left and b not in used_right:
            kept.append(pair)
            used_left.add(a)
            used_right.add(b)
    return np.array(kept, int)


def _columns(side: Sequence[VideoTubes], videos: list[str], classes: list[str]) -> Tubes:
    video_index = {name: index for index, name in enumerate(videos)}
    class_index = {name: index for index, name in enumerate(classes)}
    rows = [(video_index[video.video], tube) for video in side for tube in video.tubes if len(tube.boxes)]
    rows.sort(key=lambda row: (row[0], row[1].start))
    return Tubes(
        [tube for _, tube in rows],
        np.array([video for video, _ in rows], int),
        np.array([class_index[tube.label] for _, tube in rows], int),
    )


def _concurrent(found: Tubes, truth: Tubes) -> tuple[np.ndarray, np.ndarray]:
    """Two tubes share a frame when one starts within the other, so the pairs are found by bisection."""
    found_start, true_start = (found.video << 40) + found.start, (truth.video << 40) + truth.start
    f, later_truth = _within(true_start, found_start, found_start + found.length)
    t, later_found = _within(found_start, true_start + 1, true_start + truth.length)
    return np.concatenate([f, later_found]), np.concatenate([later_truth, t])


def _within(points: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    first = np.searchsorted(points, low)
    span, step = _ranges(np.searchsorted(points, high) - first)
    return span, first[span] + step


def _ranges(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For ranges of these lengths laid end to end: each entry's range, and its place in that range."""
    owner = np.repeat(np.arange(len(lengths)), lengths)
    return owner, np.arange(len(owner)) - (np.cumsum(lengths) - lengths)[owner]
