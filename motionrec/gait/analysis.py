"""One recording's gait, asymmetry and warnings."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from motionrec.core.errors import InputError
from motionrec.core.fit import Fit
from motionrec.core.points import OWN_SCORER, Keypoints, Markers, Points
from motionrec.gait import cautions, evidence
from motionrec.gait.asymmetry import Estimate, PartMotion, measure_part
from motionrec.gait.camera.levelling import levelled, standing_height
from motionrec.gait.camera.shake import GroundMotion, ground_motion
from motionrec.gait.camera.side_view import View, side_view
from motionrec.gait.course import Course, find_course
from motionrec.gait.evidence import Finding, no_limb
from motionrec.gait.kinematics.measures import Kinematics, measure_kinematics
from motionrec.gait.recordings import Recording, VideoChecks, observations, projected_points
from motionrec.gait.sides import Sides, check_sides, sides_by_footfalls
from motionrec.gait.strides import MIN_STRIDES, Stride, find_strides
from motionrec.gait.trajectories import PARTS, Trajectories, trajectories_of
from motionrec.gait.video.agreement import measure_both_ways

MEASURES = ("min_diff", "max_diff", "range")

_USUAL_RANGES = {part: y.usual_range for part, y in evidence.YARDSTICKS.items()} | {
    "withers": evidence.USUAL_WITHERS_RANGE
}
_USUAL_HEIGHT = 1.6
_TRACKER_ERROR = 10  # mm: the standard deviation of the false asymmetry in the keypoints that `track` finds
_SHAKEN = "The camera moved up and down, so heights were measured against the hooves in stance."
_IF_STRAIGHT = (
    "This holds only if the horse went straight: a circle round the camera would look the same. "
    "Say which it was with --condition."
)


class Asymmetries:
    """The measures of one recording, or of several that were pooled, in each of their units."""

    has_scale: bool
    finding: Finding
    judged: bool
    course: Course

    def millimetres(self, part: str, measure: str) -> Estimate:
        return self._estimate(part, measure) if self.has_scale else Estimate(np.nan, np.nan, 0)

    def share(self, part: str, measure: str) -> Estimate:
        """As a share of the part's mean range of motion."""
        return self._estimate(part, measure).scaled(1 / (self._estimate(part, "range").mean or np.nan))

    def comparable(self, part: str, measure: str) -> Estimate:
        """In millimetres or, without a scale, in those of a horse with the usual range of motion."""
        return (self.millimetres if self.has_scale else self.as_usual)(part, measure)

    def as_usual(self, part: str, measure: str) -> Estimate:
        return self.share(part, measure).scaled(_USUAL_RANGES[part])

    def pattern(self) -> evidence.Pattern:
        measures = [*((part, "min_diff") for part in PARTS), ("pelvis", "max_diff")]
        estimates = [self.comparable(part, measure) for part, measure in measures]
        return evidence.Pattern(
            *(e if e.count >= MIN_STRIDES else Estimate(np.nan, np.nan, 0) for e in estimates)
        )

    def _estimate(self, part: str, measure: str) -> Estimate:
        raise NotImplementedError


@dataclass(frozen=True)
class GaitAnalysis(Asymmetries):
    gait: str
    strides: list[Stride]
    fps: float | None
    parts: dict[str, PartMotion]  # in millimetres if `has_scale`, otherwise in any unit
    has_scale: bool
    sides: Sides = field(default_factory=lambda: Sides("unchecked"))
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    finding: Finding = field(default_factory=lambda: no_limb(""))
    judged: bool = False  # whether the recording allowed its asymmetry to be weighed
    first_frame: int = 0  # the video frame from which the strides' frames count
    course: Course = field(default_factory=Course)
    kinematics: Kinematics = field(default_factory=Kinematics)
    left_out: dict[str, list[Stride]] = field(default_factory=dict)  # by the reason

    @classmethod
    def impossible(cls, reason: str, fps: float | None) -> "GaitAnalysis":
        return cls("unknown", [], fps, {}, has_scale=False, warnings=[reason], finding=no_limb(reason))

    def duty(self, limb: str) -> Estimate:
        """The share of a stride that the limb spends in stance."""
        return self.kinematics.estimate(f"{limb}_duty_factor")

    @property
    def stride_hz(self) -> float:
        if not (self.strides and self.fps):
            return np.nan
        return self.fps / float(np.mean([stride.end - stride.start for stride in self.strides]))

    def _estimate(self, part: str, measure: str) -> Estimate:
        return self.parts[part].estimate(measure) if part in self.parts else Estimate.of(np.empty(0))


def analyse_recording(
    recording: Recording, height: float | None = None, condition: str | None = None
) -> GaitAnalysis:
    """As `analyse`, but a fit is held to its observations, since a model hides swaps and camera faults."""
    fit, points = recording.fit, recording.points
    if fit is None:
        return analyse(points, height=height, condition=condition, video=recording.video)
    observed = observations(fit)
    if fit.marker_names or not fit.keypoint_names or (fit.scale == "measured" and len(fit.camera_names) > 1):
        known = fit.scale != "assumed"
        return analyse(
            points, height=height, condition=condition, scale_known=known, sides=_sides_of(observed), fit=fit
        )
    # One camera tells the model nothing about height that its keypoints do not.
    seen = max(
        observed, key=lambda view: np.isfinite(view.positions).sum(), default=None
    ) or projected_points(fit)
    if height is None and fit.scale != "assumed":
        model = trajectories_of(fit.points)  # It has withers, whether or not they were seen.
        height = standing_height(model, np.flatnonzero(fit.trusted), np.array([0, 0, 1]))
    seen = replace(seen, fps=seen.fps and points.fps, notes=tuple(fit.notes), warnings=points.warnings)
    sides = _sides_of(observed) if len(observed) != 1 else None
    return analyse(seen, height=height, condition=condition, sides=sides, fit=fit)


def _sides_of(observed: list[Points]) -> Sides:
    found = []
    for points in observed:
        with suppress(InputError):
            found.append(analyse(points).sides)
    warnings = tuple(dict.fromkeys(warning for sides in found for warning in sides.warnings))
    states = {sides.state for sides in found}
    return Sides(
        "doubtful" if "doubtful" in states else "checked" if "checked" in states else "unchecked", warnings
    )


def analyse(
    points: Points,
    *,
    height: float | None = None,
    condition: str | None = None,
    scale_known: bool = True,
    sides: Sides | None = None,
    fit: Fit | None = None,
    video: VideoChecks | None = None,
) -> GaitAnalysis:
    """Find the strides, measure each part's asymmetry against the ground, and weigh it.

    Args:
        points: Markers in any axes, or keypoints from any one camera.
        height: At the withers, in metres. It gives a scale to keypoints, or to markers that have none.
        condition: `straight`, `left circle`, `right circle` or `circle`, if the user said which.
        scale_known: Whether markers are in true metres.
        sides: For fitted points, whose sides always look right: what the observations said of them.
        fit: The fit that the points are of, which supplies the joint angles.
        video: For keypoints that were measured and steadied on a video, what else its frames showed.
    """
    paths = pixels = trajectories_of(points)
    _check_points(paths)
    measured = scale_known and not paths.side_view
    view: View | None = None
    if isinstance(points, Markers):
        paths, found, notes = levelled(points, paths, None if measured else height)
    else:
        paths, view = side_view(paths, height or _USUAL_HEIGHT, video.timing if video else None)
        _check_view(view)
        found = find_strides(paths)
        notes = ["The hooves lie above the back, so y was taken to run upwards."] * view.y_up
    counts = Counter(stride.gait for stride in found if stride.gait != "unknown")
    gait = "trot" if counts["trot"] >= MIN_STRIDES else max(counts, key=counts.__getitem__, default="unknown")
    in_gait = [stride for stride in found if stride.gait == gait]
    course, on_course = find_course(
        pixels if view else paths, in_gait, view, condition or (video.circle if video else None)
    )
    strides = list(compress(in_gait, on_course))
    left_out = {
        "another gait": [stride for stride in found if stride.gait != gait],
        "not on the circle" if course.is_circle else "turning": list(compress(in_gait, ~on_course)),
    }
    if not strides:
        parts = {}
    elif video:
        parts = measure_both_ways(pixels, video, strides, height or _USUAL_HEIGHT)
    else:
        ground = ground_motion(paths, strides, view) if gait == "trot" else GroundMotion.still(len(points))
        parts = {part: measure_part(paths, strides, part, ground, view) for part in paths.parts}
        notes += [_SHAKEN] * bool(ground.errors)
        if _is_coarse(points, fit):
            parts = {part: motion.with_error(_TRACKER_ERROR) for part, motion in parts.items()}
            notes.append("Tracked points are too coarse for small asymmetries. Give `gait` the video itself.")
    if sides is None:
        sides = check_sides(paths, strides, view, by_bout=video is not None)
    elif sides.state == "unchecked":
        sides = sides_by_footfalls(gait)
    has_scale = measured or height is not None
    wrong_size = cautions.implausible_size(paths) if measured else []
    in_metres = has_scale and not wrong_size
    camera = (pixels, view) if view else None
    analysis = GaitAnalysis(
        gait,
        strides,
        points.fps,
        parts,
        has_scale=has_scale,
        sides=sides,
        first_frame=points.start,
        notes=[*points.notes, *notes],
        course=course if in_metres else replace(course, radius=np.nan),
        left_out={reason: some for reason, some in left_out.items() if some},
    )
    partly_slowed = cautions.slowed_in_part(strides) if video else []
    fps = None if cautions.has_wrong_rate(analysis) or partly_slowed else points.fps
    kinematics = measure_kinematics(
        paths,
        strides,
        fps=fps,
        has_scale=in_metres and not partly_slowed,
        camera=camera,
        fit=fit,
        pace=video.pace if video else None,
        smoothed=_is_coarse(points, fit),
    )
    analysis = replace(analysis, kinematics=kinematics)
    obstacles = [*wrong_size, *partly_slowed, *cautions.find_obstacles(analysis)]
    warnings = [
        *analysis.sides.warnings,
        *obstacles,
        *course.warnings,
        *cautions.find_cautions(analysis, paths, len(found), view),
        *points.warnings,
    ]
    if analysis.sides.state == "doubtful":
        obstacles.append("No limb is named while left and right are in doubt.")
    reasons = obstacles + [cautions.on_a_circle(analysis.course)] * course.is_circle
    finding = no_limb(" ".join(reasons)) if reasons else evidence.weigh(analysis.pattern())
    if finding.limb and course.condition == "unknown" and not video:
        finding = replace(finding, reason=f"{finding.reason} {_IF_STRAIGHT}")
    if view and not video and finding.evidence in ("moderate", "strong"):
        # A camera that bobs exactly in step can go unseen, so more than weak evidence must hold even then.
        ground = ground_motion(paths, strides, view, suspicious=True)
        parts = {part: measure_part(paths, strides, part, ground, view) for part in paths.parts}
        if evidence.weigh(replace(analysis, parts=parts).pattern()).limb != finding.limb:
            finding = replace(finding, evidence="weak")
    finding = replace(finding, sides_checked=analysis.sides.state == "checked")
    return replace(analysis, warnings=warnings, finding=finding, judged=not obstacles)


def _check_points(paths: Trajectories) -> None:
    feet = sum(limb is not None for limb in paths.limbs)
    if not feet:
        remedy = "Name at least one, such as LeftForeHoof or RH_fetlock, or give a table with --names."
        raise InputError(
            f"no limb is named and well tracked among {', '.join(paths.names[:12])}", remedy=remedy
        )
    if feet == 1 and len(paths.parts) < 2:
        remedy = "Track another foot, or two of the head, the withers and the pelvis."
        raise InputError("too few points are well tracked to show which way the horse faces", remedy=remedy)


def _check_view(view: View) -> None:
    """End on, a foot's swing shows only against its partner's."""
    if not view.viewpoints.figure.pairs and view.mostly_end_on(view.frames):
        problem = "from the front or from behind, the steps cannot be timed without a pair of feet"
        raise InputError(problem, remedy="Track both forefeet or both hind feet, or film from the side.")


def _is_coarse(points: Points, fit: Fit | None) -> bool:
    """Whether the points come from `track`, whose error a fit to them keeps."""
    sources = fit.observed_keypoints.values() if fit and not fit.marker_names else [points]
    return any(isinstance(source, Keypoints) and source.scorer == OWN_SCORER for source in sources)
