"""Asymmetry from a video, whose interval is as wide as two ways of measuring it disagree."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from motionrec.gait.asymmetry import Estimate, PartMotion, measure_part
from motionrec.gait.camera.shake import GroundMotion
from motionrec.gait.camera.side_view import side_view
from motionrec.gait.recordings import MIDLINE, VideoChecks
from motionrec.gait.strides import Stride
from motionrec.gait.trajectories import Trajectories

# The standard deviation, in mm, of what both ways get wrong alike, which is mostly the camera's motion.
_SHARED_ERROR, _WITHOUT_GROUND = 1.5, 4.0
END_ON = 0.8  # the cosine of the angle from the horse's axis within which its near end hides the rest


def shows(part: str, facing: float) -> bool:
    """Whether the part is in view. `facing` is 1 if the horse comes, and -1 if it goes away."""
    return abs(facing) <= END_ON or part == ("head" if facing > 0 else "pelvis")


def measure_both_ways(
    pictured: Trajectories, video: VideoChecks, strides: Sequence[Stride], height: float
) -> dict[str, PartMotion]:
    """Each part that was measured on the frames.

    Args:
        pictured: The steadied keypoints, before they are turned to a side view.
        video: Their second measurement.
        strides: Of one gait.
        height: At the withers, in metres.
    """
    columns = [pictured.names.index(name) for name in MIDLINE.values()]
    second = video.second
    shared = _WITHOUT_GROUND + video.ground_seen * (_SHARED_ERROR - _WITHOUT_GROUND)
    measured = np.isfinite(second.positions[..., 1])
    other = pictured.positions.copy()
    other[:, columns, ::2] = np.where(measured[..., None], second.positions * [1, -1], other[:, columns, ::2])
    ways = []
    for positions in (pictured.positions, other):
        paths, view = side_view(replace(pictured, positions=positions), height, video.timing)
        parts = [
            part
            for part, name in MIDLINE.items()
            if part in paths.parts and paths.names[paths.parts[part][0]] == name
        ]
        for part in parts:
            paths.known[:, paths.parts[part][0]] &= measured[:, list(MIDLINE).index(part)]
        still = GroundMotion.still(len(positions))
        ways.append({part: measure_part(paths, strides, part, still, view, precise=True) for part in parts})
    return {
        part: _widened(first, ways[1][part]).with_error(shared)
        for part, first in ways[0].items()
        if np.isfinite(first.range).any()
    }


def _widened(first: PartMotion, second: PartMotion) -> PartMotion:
    """`first` is the mean of both ways, so its 95% interval grows until it holds the result of either."""
    apart = {name: Estimate.of(getattr(first, name) - getattr(second, name)).mean for name in first.bias_sd}
    return first.with_error({name: np.nan_to_num(mm) / 1.96 for name, mm in apart.items()})
