"""Following the top of a horse's outline, which lies on its midline, through small patches."""

import cv2
import numpy as np

from motionrec.gait import signals
from motionrec.gait.video.patches import MIDDLE, PIXEL

ARCH = 1 / 0.55  # From behind the outline falls by this many metres for each square metre from the middle.
_COLUMN, _ROW = MIDDLE
_HALF_LENGTHS, _HALF_WIDTH_FROM_BEHIND = {"withers": 0.08, "pelvis": 0.16}, 0.2  # metres of outline
_HALF_NECK = 0.07  # metres
_MIN_CLARITY = {"withers": 0.55, "pelvis": 0.3}  # A rider's hands and reins make false edges at the withers.
_MAX_SLOPE = 2  # rows a column
_REACH = 10  # rows by which the outline may rise or fall in its patch, through the tracker's error
_OTHER_COLOUR = 3  # a distance between the roots of RGB bytes
_TILTS = np.linspace(-0.1, 0.1, 5)


def rows_of_outline(patches: np.ndarray, part: str, end_on: bool) -> np.ndarray | None:
    """How far below its usual row the part's outline lies in each patch, if it is clear."""
    reach = (_HALF_WIDTH_FROM_BEHIND if end_on else _HALF_LENGTHS[part]) / PIXEL
    columns = np.arange(-reach, reach + 1)
    # From behind the neck stands over the middle of the arch.
    counted = np.abs(columns) >= end_on * _HALF_NECK / PIXEL
    rows, clarity = _follow_outline(patches, columns, end_on * ARCH * PIXEL, counted)
    return rows if clarity >= _MIN_CLARITY[part] else None


def _follow_outline(
    patches: np.ndarray, columns: np.ndarray, arch: float, counted: np.ndarray
) -> tuple[np.ndarray, float]:
    """Find the edge that stays with the horse while the background passes, and measure it on each frame.

    Args:
        patches: Frames x rows x columns x RGB.
        columns: The columns, about the centre, in which the outline is to be found.
        arch: How the outline is expected to fall away from the centre, in rows for each column squared.
        counted: The columns in which the outline is the part's own.

    Returns:
        Each frame's row offset, and how clear the outline is, from 0 to 1.
    """
    edges = _edges(patches)
    rows = np.arange(-20.0, 21)[:, None] + arch * columns**2
    down = level = np.zeros(len(patches))
    for _ in range(2):
        mean = _sampled(edges, down, columns, rows).mean(0)
        path = _best_path(mean * counted * np.exp(-0.5 * (np.arange(-20, 21)[:, None] / 16) ** 2))
        outline = signals.low_pass(rows[path, np.arange(len(columns))], 10)
        shifts = np.arange(-_REACH, _REACH + 0.1, 0.5)
        tried = (outline + shifts[:, None, None] + _TILTS[:, None] * columns).reshape(-1, len(columns))
        strengths = _sampled(edges, level, columns, tried)
        scores = strengths[..., counted].mean(-1).reshape(len(edges), len(shifts), len(_TILTS)).max(-1)
        down = _peaks(scores, shifts)
    clarity = 1 - np.median(mean) / max(mean[path, np.arange(len(columns))][counted].mean(), 1e-6)
    return down, float(clarity)


def _edges(patches: np.ndarray) -> np.ndarray:
    """The change of colour from row to row, which counts most where the coat's colour lies just below.

    Roots are taken, so that a white rail does not outshine the horse.
    """
    below = patches[::2, round(_ROW) + 10 : round(_ROW) + 16]
    coat = np.sqrt(np.median(below, (0, 1)), dtype=np.float32)
    edges = np.empty(patches.shape[:3], np.float32)
    for index, patch in enumerate(patches):
        roots = np.sqrt(patch, dtype=np.float32)
        change, unlike = (
            cv2.transform(np.square(colours), np.ones((1, 3)))
            for colours in (cv2.Sobel(roots, cv2.CV_32F, 0, 1), np.roll(roots, -4, 0) - coat)
        )
        edges[index] = np.sqrt(np.sqrt(change)) * (0.3 + 0.7 / (1 + unlike / _OTHER_COLOUR**2))
    return edges


def _sampled(edges: np.ndarray, down: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    xs, ys = (
        np.broadcast_to(place, rows.shape).astype("f4", "C") for place in (_COLUMN + columns, _ROW + rows)
    )
    return np.stack(
        [
            cv2.remap(edge, xs, ys + np.float32(y), cv2.INTER_CUBIC)
            for edge, y in zip(edges, down, strict=True)
        ]
    )


def _best_path(strengths: np.ndarray, bend: float = 0.005, max_slope: float = _MAX_SLOPE) -> np.ndarray:
    """The row in each column of the unbroken path that gathers most, by dynamic programming."""
    rows = np.arange(len(strengths))
    jumps = np.abs(rows[:, None] - rows)
    costs = np.where(jumps > max_slope, np.inf, bend * strengths.max() * jumps**2)
    total, choices = strengths[:, 0], []
    for column in strengths.T[1:]:
        choices.append((total - costs).argmax(1))
        total = column + (total - costs).max(1)
    path = [int(total.argmax())]
    for choice in reversed(choices):
        path.append(choice[path[-1]])
    return np.array(path[::-1])


def _peaks(scores: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """The shift on each frame, between the samples, along the best path through time."""
    best = _best_path(scores.T, bend=0.002, max_slope=np.inf).clip(1, len(shifts) - 2)
    before, at, after = (scores[np.arange(len(best)), best + step] for step in (-1, 0, 1))
    within = (after - before) / (2 * (2 * at - before - after).clip(1e-6))
    return shifts[best] + (shifts[1] - shifts[0]) * within.clip(-1, 1)
