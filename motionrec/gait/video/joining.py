"""One part's whole path, from overlapping windows of a few strides that are each measured by themselves."""

from collections.abc import Callable, Iterator

import numpy as np

from motionrec.gait import signals
from motionrec.gait.video.patches import PIXEL

SLOW = 2  # strides; what changes more slowly is left as the tracker and the camera had it
_WINDOW = 4  # strides that share one outline and one mean picture
_LONGEST_BRIDGE = 0.15  # of a stride
_APART = 0.02 / PIXEL  # between the two ways, at which one has lost the part
_MOST_FRAMES_APART = 8


def joined_path(
    measure: Callable[[slice], np.ndarray | None],
    tracked: np.ndarray,
    scale: np.ndarray,
    seen: np.ndarray,
    period: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The part's place by each way (frames x 2 ways x 2), and the frames on which it was measured.

    Args:
        measure: Gives the part's places in the patches of a window, or None if it cannot be seen there.
        tracked: Frames x 2: the middle of each patch, in the steadied picture.
        scale: The picture's pixels in a metre, on each frame.
        seen: The frames on which the part and the background are followed.
        period: The frames in a stride.
    """
    tracked = tracked[:, None]
    steps, weights, lost = np.zeros((len(seen), 2, 2)), np.zeros(len(seen)), np.zeros(len(seen))
    for window in _windows(seen, period):
        if (places := measure(window)) is None:
            continue
        places, found = _agreed(places)
        if found.mean() < 0.5:
            continue
        path = tracked[window] + places * PIXEL * scale[window, None, None]
        first, last = np.flatnonzero(found)[[0, -1]]
        path[:first], path[last:] = path[first], path[last]
        weight = np.hanning(len(path) + 1)[1:-1]
        steps[window][1:] += weight[:, None, None] * np.diff(path, axis=0)
        weights[window][1:] += weight
        lost[window][1:] += weight * ~found[1:]
    steps /= weights.clip(1e-9)[:, None, None]
    steps[weights == 0] = np.diff(tracked, axis=0, prepend=tracked[:1])[weights == 0]
    measured = lost < weights / 2
    measured[0] = measured[1:2].any()  # No step leads to the first frame.
    path = tracked + signals.without_trend(steps.cumsum(0) - tracked, SLOW * period)
    return path, signals.bridged(measured[:, None], _LONGEST_BRIDGE * period)[:, 0]


def _agreed(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both ways without gaps, and the frames on which at least one of them can be believed.

    Where they part, the one that keeps closer to its neighbouring frames stands for both.
    """
    apart = np.diff(places[..., 1])[:, 0]
    agree = np.abs(apart - np.median(np.nan_to_num(apart))) < _APART
    expected = np.nan_to_num(signals.fill_gaps(np.where(agree[:, None, None], places, np.nan)))
    jumps = np.nan_to_num(places - expected, nan=np.inf)
    smaller = jumps[np.arange(len(jumps)), np.abs(jumps[..., 1]).argmin(1)]
    believed = np.abs(smaller[:, 1]) < _APART
    found = believed & signals.bridged(agree[:, None], _MOST_FRAMES_APART)[:, 0]
    return expected + np.where(found[:, None], smaller, 0)[:, None], found


def _windows(seen: np.ndarray, period: float) -> Iterator[slice]:
    """Half-overlapping spans of the runs of frames that are `seen`."""
    for run in signals.runs(seen):
        if (strides := (run.stop - run.start) / period) > 2:
            edges = np.linspace(run.start, run.stop, max(2, round(2 * strides / _WINDOW)) + 1).astype(int)
            yield from map(slice, edges, edges[2:])
