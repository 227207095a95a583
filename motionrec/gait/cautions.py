"""Why a recording's asymmetry cannot be weighed, and what else its reader should be told."""

from typing import TYPE_CHECKING

import numpy as np

from motionrec.gait.camera.side_view import View
from motionrec.gait.course import Course
from motionrec.gait.strides import MIN_STRIDES, Stride
from motionrec.gait.trajectories import PARTS, Trajectories
from motionrec.gait.video.agreement import shows
from motionrec.gait.video.steps import SLOWEST_TROT

if TYPE_CHECKING:
    from motionrec.gait.analysis import GaitAnalysis

_HEIGHTS = (0.3, 2.8)  # beyond those of any pony or draught horse
_STRIDE_HZ = (0.4, 4.0)
_SLOWEST_RUN_HZ = 0.85  # at trot or canter; a passage has about 0.92
_TEMPO_CHANGE = 1.6  # more than from a passage to a working trot
_MIN_BOUNCE = 5  # mm, which is a fifth of the usual amplitude


def has_wrong_rate(analysis: "GaitAnalysis") -> bool:
    """As in a slow-motion file."""
    slowest = _SLOWEST_RUN_HZ if analysis.gait in ("trot", "canter") else _STRIDE_HZ[0]
    return analysis.stride_hz < slowest or analysis.stride_hz > _STRIDE_HZ[1]


def slowed_in_part(strides: list[Stride]) -> list[str]:
    """Phones slow only the middle of a clip, while tracking and filters assume one stride rate."""
    quick, slow = np.quantile([stride.end - stride.start for stride in strides] or [1], [0.15, 0.85])
    if slow < _TEMPO_CHANGE * quick:
        return []
    return [
        f"Some strides take {slow / quick:.1f} times as long as others, as when only part of a video is in "
        "slow motion, so asymmetry is not judged. Trim it to a part of one speed."
    ]


def on_a_circle(course: Course) -> str:
    size = f", {2 * course.radius:.0f} m across" if np.isfinite(course.radius) else ""
    return (
        f"This is a {course.condition}{size}. Sound horses move unevenly on a circle, so no limb is named. "
        "Compare it with the other rein."
    )


def find_obstacles(analysis: "GaitAnalysis") -> list[str]:
    """Why asymmetry cannot be weighed."""
    obstacles, count = [], len(analysis.strides)
    if not count:
        obstacles.append(
            "No stride was found: the horse stands, its feet were lost, or the clip is too short."
        )
    elif count < MIN_STRIDES:
        cause = (
            "Some strides were left out, so there are" if analysis.left_out else "The recording is too short:"
        )
        obstacles.append(f"{cause} too few strides ({count}), where {MIN_STRIDES} are needed.")
    if analysis.gait not in ("trot", "unknown"):
        obstacles.append(f"This is a {analysis.gait}, and judging asymmetry needs a trot.")
    elif count and analysis.gait == "unknown":
        obstacles.append("The steps follow no regular gait, or the legs were mixed up in tracking.")
    if not obstacles and all(
        analysis.share(part, "min_diff").count < MIN_STRIDES for part in ("head", "pelvis")
    ):
        obstacles.append(
            f"Neither the head nor the pelvis was tracked through {MIN_STRIDES} strides of trot."
        )
    # Pictures that are cropped about the horse, or a wrong up axis, leave no low point to read.
    bounces = [analysis.parts[part].bounce.real for part in ("withers", "pelvis") if part in analysis.parts]
    if not obstacles and max(bounces, default=np.inf) < _MIN_BOUNCE:
        obstacles.append("The back does not sink as each pair of limbs takes its weight, as it does at trot.")
    return obstacles


def implausible_size(paths: Trajectories) -> list[str]:
    """A wrong unit or up axis would turn any horse's unevenness into lameness."""
    floor = paths.positions[:, [limb for limb in paths.limbs if limb is not None], 2].min(1)
    for part in [part for part in ("withers", "pelvis") if part in paths.parts] or paths.parts:
        height = float(np.median(paths.positions[:, paths.parts[part], 2].mean(1) - floor))
        if not _HEIGHTS[0] < height < _HEIGHTS[1]:
            return [f"As read, the {part} would be {height:,.2f} m above the feet. Check --unit and --up."]
    return []


def _why_unmeasured(part: str, analysis: "GaitAnalysis", view: View | None) -> str:
    if view:
        starts = np.array([stride.start for stride in analysis.strides])
        facing = view.facing(starts)
        end = "from the front" if facing.mean() > 0 else "from behind"
        if not any(shows(part, one) for one in facing):
            return end
        if view.mostly_end_on(starts) and analysis.stride_hz < SLOWEST_TROT:
            return f"{end}, where only steps as quick as a trot's can be timed. For slow motion, give --fps"
    return "on the frames, as happens behind tack or a rider, against a plain background, or in a short pass"


def find_cautions(analysis: "GaitAnalysis", paths: Trajectories, found: int, view: View | None) -> list[str]:
    cautions, count = [], len(analysis.strides)
    for reason, strides in analysis.left_out.items():
        if reason != "another gait" or 5 * len(strides) > found:
            were = "in another gait" if reason == "another gait" else reason
            cautions.append(f"{len(strides)} of {found} strides were {were} and were left out.")
    for part in PARTS:
        if part not in paths.parts:
            cautions.append(f"No well-tracked point stands for the {part}.")
        elif count and part not in analysis.parts:
            cautions.append(f"The {part} could not be measured {_why_unmeasured(part, analysis, view)}.")
        elif 5 * (kept := analysis.share(part, "range").count) < 4 * count:
            cautions.append(
                f"The {part} went unseen or moved irregularly in {count - kept} of {count} strides."
            )
    if not analysis.has_scale:
        cautions.append(
            "The scale is unknown, so sizes are shares of the range. Give --height for millimetres."
        )
    if has_wrong_rate(analysis):
        cautions.append(
            f"No horse takes {analysis.stride_hz:.2g} strides a second in this gait, so the speed and the "
            "times of the footfalls are left out. Check --fps: for slow motion, give the rate of filming."
        )
    if analysis.fps is None:
        cautions.append("The file gives no frame rate, so times are in frames. Give --fps for seconds.")
    return cautions
