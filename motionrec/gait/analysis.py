"""One recording's gait, asymmetry and warnings."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from motionrec.body.joints import LIMBS
from motionrec.body.names import match_names
from motionrec.core.errors import InputError
from motionrec.core.points import Keypoints, Points
from motionrec.gait import evidence
from motionrec.gait.asymmetry import Estimate, PartMotion, measure_part
from motionrec.gait.evidence import Finding, no_limb
from motionrec.gait.strides import Stride, find_strides
from motionrec.gait.track import PARTS, Track, track_of

MIN_STRIDES = 5
MEASURES = ("min_diff", "max_diff", "range")

_USUAL_RANGES = {part: y.usual_range for part, y in evidence.YARDSTICKS.items()} | {
    "withers": evidence.USUAL_WITHERS_RANGE
}
_HEIGHTS, _STRIDE_HZ = (0.3, 2.8), (0.4, 4.0)  # beyond those of any pony or draught horse
_FETLOCK_SHARE = 0.92  # of the height, from the withers down to a fetlock
_TRACKED_SHARE = 0.97  # of the withers height: hoof points lie above the ground, and moving horses crouch


@dataclass(frozen=True)
class Analysis:
    gait: str
    strides: list[Stride]
    fps: float | None
    parts: dict[str, PartMotion]  # in millimetres if `has_scale`, otherwise in any unit
    has_scale: bool
    warnings: list[str] = field(default_factory=list)
    finding: Finding = field(default_factory=lambda: no_limb(""))
    judged: bool = False  # whether the recording allowed its asymmetry to be weighed
    first_frame: int = 0  # the video frame from which the strides' frames count

    @classmethod
    def impossible(cls, reason: str, fps: float | None) -> "Analysis":
        return cls("unknown", [], fps, {}, has_scale=False, warnings=[reason], finding=no_limb(reason))

    def duty(self, limb: str) -> Estimate:
        """The share of a stride that the limb spends in stance."""
        return Estimate.of(np.array([stride.duty[LIMBS.index(limb)] for stride in self.strides]))

    @property
    def stride_hz(self) -> float:
        if not (self.strides and self.fps):
            return np.nan
        return self.fps / float(np.mean([stride.end - stride.start for stride in self.strides]))

    def millimetres(self, part: str, measure: str) -> Estimate:
        return self._estimate(part, measure) if self.has_scale else Estimate(np.nan, np.nan, 0)

    def share(self, part: str, measure: str) -> Estimate:
        """As a share of the part's mean range of motion."""
        return self._estimate(part, measure).scaled(1 / (self._estimate(part, "range").mean or np.nan))

    def comparable(self, part: str, measure: str) -> Estimate:
        """In millimetres or, without a scale, in those of a horse with the usual range of motion."""
        if self.has_scale:
            return self.millimetres(part, measure)
        return self.share(part, measure).scaled(_USUAL_RANGES[part])

    def _estimate(self, part: str, measure: str) -> Estimate:
        return Estimate.of(getattr(self.parts[part], measure) if part in self.parts else np.empty(0))


def analyse(
    points: Points, *, height: float | None = None, scale_known: bool = True, from_pictures: bool = False
) -> Analysis:
    """`height`, at the withers in metres, gives a scale to keypoints, or to markers that have none.

    `from_pictures` marks points fitted to keypoints, whose sides rest on the keypoints' labels.
    """
    track = track_of(points)
    if all(limb is None for limb in track.limbs):
        remedy = "Name at least one, such as LeftForeHoof or RH_fetlock."
        raise InputError(
            f"no limb is named and well tracked among {', '.join(track.names[:12])}", remedy=remedy
        )
    found = find_strides(track)
    counts = Counter(stride.gait for stride in found)
    gait = "trot" if counts["trot"] >= MIN_STRIDES else max(counts, key=counts.__getitem__, default="unknown")
    strides = [stride for stride in found if stride.gait == gait]
    measured = scale_known and not track.side_view
    scales = np.full(len(strides), 1000.0)
    if height is not None and not measured:
        scales = scales * _metres_per_unit(track, strides, height)
    parts = {part: measure_part(track, strides, part, scales) for part in track.parts if strides}
    analysis = Analysis(gait, strides, points.fps, parts, has_scale=measured or height is not None)
    swaps, obstacles = _swaps(track, strides, gait, from_pictures), _obstacles(analysis)
    obstacles = [*(_wrong_size(track) if measured else ()), *obstacles]
    warnings = [*swaps, *obstacles, *_cautions(analysis, track, len(found))]
    if swaps and (track.side_view or any(len(stride.bout.swapped) == 2 for stride in strides)):
        obstacles.append("No limb is named while left and right are in doubt.")
    finding = no_limb(" ".join(obstacles)) if obstacles else evidence.weigh(_pattern(analysis))
    first_frame = points.start if isinstance(points, Keypoints) else 0
    return replace(
        analysis, warnings=warnings, finding=finding, judged=not obstacles, first_frame=first_frame
    )


def _metres_per_unit(track: Track, strides: list[Stride], height: float) -> np.ndarray:
    """For each stride, since an animal's distance from the camera may change."""
    hooves = [point for point in track.limbs[:2] if point is not None]
    if "withers" not in track.parts or not hooves:
        remedy = "Track them too, or leave the height out."
        raise InputError("a scale from the height needs the withers and a fore hoof", remedy=remedy)
    heights = track.in_body_frame(track.positions[:, [*track.parts["withers"], *hooves]])[..., 2]
    spans = []
    for stride in strides:
        during = heights[int(stride.start) : int(stride.end) + 1]
        # A moving horse reaches its standing height only near the top of each step.
        spans.append(np.quantile(during[:, 0], 0.9) - np.quantile(during[:, 1:], 0.2, axis=0).mean())
    on_fetlocks = "fetlock" in str(match_names(track.names)[hooves[0]])
    return (_FETLOCK_SHARE if on_fetlocks else _TRACKED_SHARE) * height / np.array(spans).clip(1e-9)


def _pattern(analysis: Analysis) -> evidence.Pattern:
    measures = [*((part, "min_diff") for part in PARTS), ("pelvis", "max_diff")]
    estimates = [analysis.comparable(part, measure) for part, measure in measures]
    return evidence.Pattern(
        *(e if e.count >= MIN_STRIDES else Estimate(np.nan, np.nan, 0) for e in estimates)
    )


def _swaps(track: Track, strides: list[Stride], gait: str, from_pictures: bool) -> list[str]:
    if (track.side_view or from_pictures) and gait in ("pace", "diagonal walk"):
        return [
            "The left and right labels of the fore or the hind hooves look swapped: as labelled, "
            f"the footfalls are those of a {gait}. Unless that is its gait, correct the labels."
        ]
    if track.side_view:
        if 2 * sum(bool(stride.bout.swapped) for stride in strides) > len(strides):
            return [
                "Left and right look swapped: the hooves labelled as nearer the camera stand higher in the "
                "picture. If they are swapped, every sign here is reversed. Check them against the video."
            ]
        return []
    counts = Counter(pair for stride in strides for pair in stride.bout.swapped)
    warnings = [
        f"The {pair} hooves' labels are swapped in {count} of {len(strides)} strides: the one called left "
        "runs on the right. Sides were taken from where the hooves are."
        for pair, count in counts.items()
    ]
    if any(len(stride.bout.swapped) == 2 for stride in strides):
        warnings.append("Left-handed axes look swapped too, and would reverse every sign here.")
    return warnings


def _obstacles(analysis: Analysis) -> list[str]:
    """Why asymmetry cannot be weighed."""
    obstacles, count = [], len(analysis.strides)
    if count < MIN_STRIDES:
        obstacles.append(
            f"The recording is too short: too few strides ({count}), where {MIN_STRIDES} are needed."
        )
    if analysis.gait not in ("trot", "unknown"):
        obstacles.append(f"This is a {analysis.gait}, and judging asymmetry needs a trot.")
    if not obstacles and all(
        analysis.share(part, "min_diff").count < MIN_STRIDES for part in ("head", "pelvis")
    ):
        obstacles.append(
            f"Neither the head nor the pelvis was tracked through {MIN_STRIDES} strides of trot."
        )
    return obstacles


def _wrong_size(track: Track) -> list[str]:
    """A wrong unit or up axis would turn any horse's unevenness into lameness."""
    floor = track.positions[:, [limb for limb in track.limbs if limb is not None], 2].min(1)
    for part in [part for part in ("withers", "pelvis") if part in track.parts] or track.parts:
        height = float(np.median(track.positions[:, track.parts[part], 2].mean(1) - floor))
        if not _HEIGHTS[0] < height < _HEIGHTS[1]:
            return [f"As read, the {part} would be {height:,.2f} m above the feet. Check --unit and --up."]
    return []


def _cautions(analysis: Analysis, track: Track, found: int) -> list[str]:
    cautions, count = [], len(analysis.strides)
    if 5 * count < 4 * found:
        cautions.append(f"{found - count} of {found} strides were in another gait and were left out.")
    for part in PARTS:
        if part not in track.parts:
            cautions.append(f"No well-tracked point stands for the {part}.")
        elif 5 * (kept := analysis.share(part, "range").count) < 4 * count:
            cautions.append(f"The {part} was lost or moved irregularly in {count - kept} of {count} strides.")
    if not analysis.has_scale:
        cautions.append(
            "The scale is unknown, so sizes are shares of the range. Give --height for millimetres."
        )
    if analysis.stride_hz < _STRIDE_HZ[0] or analysis.stride_hz > _STRIDE_HZ[1]:
        cautions.append(f"No horse takes {analysis.stride_hz:.2g} strides a second. Check --fps.")
    if analysis.fps is None:
        cautions.append("The file gives no frame rate, so times are in frames. Give --fps for seconds.")
    return cautions
