"""Landmarks drawn on pictures: the overlay of `track`, and the report of a `horse_pose` run."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from motionrec.io.video.reader import Video, write_video
from motionrec.perception.following import working_size
from motionrec.pose.landmarks import LANDMARKS, LIMB_PAIRS, share_correct
from motionrec.pose.scores import Scores

if TYPE_CHECKING:
    from motionrec.pose.tracking import TrackedHorse

LEFT_COLOUR = (255, 110, 40)
RIGHT_COLOUR = (40, 200, 255)
MIDLINE_COLOUR = (255, 240, 90)
_OVERLAY_SIDE = 960
_MAX_WAITING = 4
_SURE = 0.5
_COLOURS = [
    {"left": LEFT_COLOUR, "right": RIGHT_COLOUR}.get(name.split("_")[0], MIDLINE_COLOUR) for name in LANDMARKS
]
_TOPLINE = [
    LANDMARKS.index(name)
    for name in ("nose", "forehead", "poll", "crest", "withers", "back", "croup", "tail_base")
]
_BONES = [bone for chain in (_TOPLINE, *LIMB_PAIRS.reshape(4, -1).tolist()) for bone in pairwise(chain)]


def draw_landmarks(image: np.ndarray, points: np.ndarray, confidence: np.ndarray) -> None:
    """Paint the points of `LANDMARKS` on an RGB picture. Unsure ones are rings, and are not joined."""
    seen = np.isfinite(points).all(1)
    fine = np.where(seen[:, None], 16 * points, 0).round().astype(int).tolist()
    sure = seen & (confidence >= _SURE)
    for start, end in _BONES:
        if sure[start] and sure[end]:
            cv2.line(image, fine[start], fine[end], _COLOURS[start], 1, cv2.LINE_AA, 4)
    for index in np.flatnonzero(seen):
        cv2.circle(image, fine[index], 40, _COLOURS[index], -1 if sure[index] else 1, cv2.LINE_AA, 4)


def write_overlay(path: Path, video: Video, horse: "TrackedHorse") -> None:
    """The video with the horse's outline and landmarks, frame for frame."""
    with overlay_writer(path, video, horse) as add:
        for image in video.frames():
            add(image)


@contextmanager
def overlay_writer(path: Path, video: Video, horse: "TrackedHorse") -> Iterator[Callable[[np.ndarray], None]]:
    """For a caller who reads the frames anyway: takes each in turn, and draws it on a thread of its own."""
    size = working_size(video, _OVERLAY_SIDE / max(video.width * video.pixel_aspect, video.height))
    scale = np.divide(size, (video.width, video.height))
    shrinking = cv2.INTER_LINEAR if scale.min() >= 0.5 else cv2.INTER_AREA
    numbers = count()
    waiting: deque[Future[None]] = deque()

    def draw(frame: int, original: np.ndarray) -> None:
        image = cv2.resize(original, size, interpolation=shrinking)
        outline = [
            (16 * ((chain + 0.5) * scale - 0.5)).astype(np.int32) for chain in horse.masks.contours[frame]
        ]
        cv2.polylines(image, outline, True, (255, 255, 255), 1, cv2.LINE_8, 4)
        points = (horse.keypoints.positions[frame] + 0.5) * scale - 0.5
        draw_landmarks(image, points, horse.keypoints.confidence[frame])
        image[:22, :170] = 0
        for text, x, colour in (
            ("left", 6, LEFT_COLOUR),
            ("right", 46, RIGHT_COLOUR),
            (str(frame), 104, (255, 255, 255)),
        ):
            cv2.putText(image, text, (x, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, 1, cv2.LINE_AA)
        writer.write(image)

    def add(image: np.ndarray) -> None:
        waiting.append(beside.submit(draw, next(numbers), image))
        if len(waiting) > _MAX_WAITING:
            waiting.popleft().result()

    with write_video(path, size, video.fps) as writer, ThreadPoolExecutor(1) as beside:
        yield add
        for drawing in waiting:
            drawing.result()


def write_pose_report(
    path: Path, scores: Mapping[str, Scores], notes: Sequence[str], generated: bool
) -> None:
    """`scores` are by split: `val`, perhaps `test`, and with `_before` those of the starting model."""
    from motionrec.report.page import image_uri, write_page

    titles = {
        "val": "Validation",
        "test": "Test",
        "val_before": "Validation, before",
        "test_before": "Test, before",
    }
    rows = [
        (
            name,
            [
                share_correct(one.errors[:, index]) if not np.isnan(one.errors[:, index]).all() else None
                for one in scores.values()
            ],
        )
        for index, name in enumerate(LANDMARKS)
    ]
    pictures = []
    for image, true, found in scores["val"].shown:
        drawn = image.copy()
        for start, end in np.stack([true, found], 1)[np.isfinite(true[:, 0])].round().astype(int).tolist():
            cv2.line(drawn, start, end, (255, 255, 255), 1, cv2.LINE_AA)
        draw_landmarks(drawn, np.where(np.isfinite(true), found, np.nan), np.ones(len(found)))
        pictures.append(image_uri(drawn))
    write_page(
        path,
        "pose.html",
        title="Horse pose",
        generated=generated,
        notes=notes,
        scores={titles[split]: one for split, one in scores.items()},
        rows=[(name, shares) for name, shares in rows if any(share is not None for share in shares)],
        reliability=scores["val"].reliability(),
        pictures=pictures,
    )
