"""A recording's kinematics, stride by stride."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from motionrec.body.joints import LIMBS
from motionrec.core.fit import Fit
from motionrec.gait import signals
from motionrec.gait.asymmetry import Estimate
from motionrec.gait.camera.picture import in_picture, travel
from motionrec.gait.camera.side_view import View
from motionrec.gait.kinematics.angles import (
    ANGLE_LIMBS,
    JOINTS,
    SIDES,
    WHOLE_LIMBS,
    fit_angles,
    point_angles,
    seen_landmarks,
)
from motionrec.gait.kinematics.contacts import find_contacts, labelled_limbs, mid_stances
from motionrec.gait.kinematics.distances import Prints, hip_hike
from motionrec.gait.strides import Stride
from motionrec.gait.trajectories import Trajectories

_DIAGONALS = {"LF_RH": (0, 3), "RF_LH": (1, 2)}
_TOGETHER = 0.15  # of a stride: limbs that land farther apart are no pair
_FPS_FOR_DISSOCIATION = 49  # at fewer frames a second, the usual 10 to 30 ms are less than a frame
_LIMB_HARMONICS = 20  # of the stride; above them is noise
_TRUNK_HARMONICS = 6
# How far to the side a camera must stand, as the sine of its angle from the horse's axis.
_FOR_TIMING = 0.4
_FOR_SIZES = 0.85  # it shortens what runs along the horse to this, which bends an angle by up to 5°
_CURVE = np.linspace(0, 1, 101)

MEASURES = (
    *("stride_length_m", "speed_m_s", "suspension_s"),
    *(f"{pair}_dissociation_s" for pair in _DIAGONALS),
    *(
        f"{limb}_{measure}"
        for measure in ("stance_s", "swing_s", "duty_factor", "protraction_deg", "retraction_deg")
        for limb in LIMBS
    ),
    *(f"{side}_{measure}_mm" for measure in ("overtrack", "hip_hike") for side in SIDES),
    "hip_hike_diff_mm",
    *(f"{joint}_{measure}_deg" for joint in JOINTS for measure in ("min", "max", "range")),
)


@dataclass(frozen=True)
class Kinematics:
    """What the input supports. Arrays run over the strides, with NaN where a stride does not show it.

    Attributes:
        measures: Those of `MEASURES` that at least one stride gave.
        curves: Each angle from 0 to 100% of the stride, in degrees: strides x 101. A limb's stride starts as
            its own hoof lands, and that of the neck and back as the left fore lands.
        contacts: The frames of landing and lift-off: strides x `LIMBS` x 2.
        leads: At canter `left`, `right` or `disunited`, and otherwise None.
    """

    measures: dict[str, np.ndarray] = field(default_factory=dict)
    curves: dict[str, np.ndarray] = field(default_factory=dict)
    contacts: np.ndarray = field(default_factory=lambda: np.empty((0, 4, 2)))
    leads: list[str | None] = field(default_factory=list)

    def estimate(self, measure: str) -> Estimate:
        return Estimate.of(self.measures.get(measure, np.empty(0)))

    def mean_curves(self) -> dict[str, dict[str, list[float]]]:
        """Each angle's `mean` and `sd` over strides, at each percent of the stride."""
        return {
            name: {
                "mean": np.nanmean(curves, 0).round(2).tolist(),
                "sd": np.nanstd(curves, 0).round(2).tolist(),
            }
            for name, curves in self.curves.items()
        }

    @property
    def lead(self) -> str | None:
        """That of the strides, or `both` if the horse changed it."""
        known = [lead for lead in self.leads if lead]
        usual = {lead for lead in known if 4 * known.count(lead) >= len(known)}
        return "both" if {"left", "right"} <= usual else max(known, key=known.count, default=None)


def measure_kinematics(
    paths: Trajectories,
    strides: Sequence[Stride],
    *,
    fps: float | None,
    has_scale: bool,
    camera: tuple[Trajectories, View] | None = None,
    fit: Fit | None = None,
    pace: np.ndarray | None = None,
    smoothed: bool = False,
) -> Kinematics:
    """Whatever the points support.

    Args:
        paths: Level markers, or the side view of a camera's keypoints.
        strides: Those of one gait.
        fps: Without it there are no times or speeds.
        has_scale: Whether `paths` are in true metres. If not, there are no distances.
        camera: The keypoints in pixels and their view, if `paths` are a side view.
        fit: The fit that the points are of. It supplies the angles.
        pace: If a video showed it, the pixels that the horse goes over the ground in each frame.
        smoothed: Whether the points come from `track`, which fills in between a few poses a stride.
    """
    if not strides:
        return Kinematics()
    frames = np.arange(len(paths.known))
    sideways = camera[1].sideways(frames) if camera else np.ones(len(frames))
    if fit and not camera:
        paths = _with_observed_limbs(paths, fit)
    contacts = find_contacts(_during(paths, sideways > _FOR_TIMING), strides, smoothed)
    picture = side = _during(paths, sideways > _FOR_SIZES)
    if camera:
        picture = _during(in_picture(camera[0], paths, camera[1]), sideways > _FOR_SIZES)
    if fit:
        shown = np.where(sideways > _FOR_SIZES, frames, np.nan)
        angles = {name: signals.sample_known(angle, shown) for name, angle in fit_angles(fit).items()}
    else:
        angles = point_angles(picture)
    curves = _curves(angles, strides, contacts)
    measures = _timing(strides, contacts, fps or np.nan) | _extremes(curves)
    if has_scale:
        gone = travel(camera[0], paths, camera[1], pace) if camera and pace is not None else None
        measures |= _distances(side, picture, strides, contacts, fps or np.nan, gone)
    known = {name: measures[name] for name in MEASURES if np.isfinite(measures.get(name, np.nan)).any()}
    return Kinematics(known, curves, contacts, [_lead(stride) for stride in strides])


def _during(paths: Trajectories, frames: np.ndarray) -> Trajectories:
    return replace(paths, known=paths.known & frames[:, None])


def _with_observed_limbs(paths: Trajectories, fit: Fit) -> Trajectories:
    """A model has four hooves, whether or not they were seen."""
    seen = seen_landmarks(fit)
    limbs = [
        point if any(name.startswith(limb.removesuffix("limb")) for name in seen) else None
        for point, limb in zip(paths.limbs, WHOLE_LIMBS, strict=True)
    ]
    return replace(paths, limbs=tuple(limbs))


def _timing(strides: Sequence[Stride], contacts: np.ndarray, fps: float) -> dict[str, np.ndarray]:
    """Stance, swing, suspension and diagonal dissociation. `fps` is NaN if it is unknown."""
    periods = np.array([stride.end - stride.start for stride in strides])
    landings = contacts[..., 0] / periods[:, None]
    duties = np.diff(contacts)[..., 0] / periods[:, None]
    seconds = periods / fps
    measures = {}
    for limb, duty in zip(LIMBS, duties.T, strict=True):
        measures[f"{limb}_duty_factor"] = duty
        measures[f"{limb}_stance_s"] = duty * seconds
        measures[f"{limb}_swing_s"] = (1 - duty) * seconds
    # A suspension starts with a lift-off while no other hoof stands, and lasts until the next landing.
    since_landing = ((landings + duties)[..., None] - landings[:, None]) % 1
    carried = ((since_landing < duties[:, None]) & ~np.eye(4, dtype=bool)).any(-1)
    measures["suspension_s"] = np.sum((1 - since_landing).min(-1) * ~carried, 1) * seconds
    paired = strides[0].gait in ("trot", "canter") and fps >= _FPS_FOR_DISSOCIATION
    for pair, (fore, hind) in _DIAGONALS.items() if paired else ():
        lag = _wrapped(landings[:, fore] - landings[:, hind])
        measures[f"{pair}_dissociation_s"] = np.where(np.abs(lag) < _TOGETHER, lag * seconds, np.nan)
    return measures


def _distances(
    paths: Trajectories,
    picture: Trajectories,
    strides: Sequence[Stride],
    contacts: np.ndarray,
    fps: float,
    gone: np.ndarray | None,
) -> dict[str, np.ndarray]:
    prints = Prints(paths, strides, contacts)
    lengths = prints.stride_lengths(gone)
    measures = {"stride_length_m": lengths, "speed_m_s": lengths * fps / np.diff(prints.ends)[:, 0]}
    if picture is not paths:  # A side view keeps each foot's swing, but not its place.
        prints = Prints(picture, strides, contacts)
    for index, side in enumerate(SIDES if strides[0].gait in ("walk", "trot") else ()):
        measures[f"{side}_overtrack_mm"] = 1000 * prints.overtrack(index)
    if strides[0].gait == "trot" and not paths.side_view:
        left, right = (1000 * hip_hike(paths, strides, side) for side in range(2))
        measures |= {"left_hip_hike_mm": left, "right_hip_hike_mm": right, "hip_hike_diff_mm": right - left}
    return measures


def _curves(
    angles: Mapping[str, np.ndarray], strides: Sequence[Stride], contacts: np.ndarray
) -> dict[str, np.ndarray]:
    """Each angle through each stride, from its values on every frame."""
    periods = np.array([stride.end - stride.start for stride in strides])
    middles, labelled = mid_stances(strides), labelled_limbs(strides)
    # A landing that was not seen is put where that limb's landings usually are.
    early = np.nan_to_num(signals.mean_of_known((middles - contacts[..., 0]) / periods[:, None], 0), nan=0.22)
    starts = np.where(np.isnan(contacts[..., 0]), middles - np.outer(periods, early), contacts[..., 0])
    starts[:, 0] = np.where(np.isnan(starts[:, 0]), starts[:, 1] - periods / 2, starts[:, 0])
    smooth = {}
    for name, angle in angles.items():
        harmonics = _LIMB_HARMONICS if name in ANGLE_LIMBS else _TRUNK_HARMONICS
        filtered = signals.low_pass(signals.fill_gaps(angle), float(np.median(periods)) / harmonics)
        smooth[name] = np.where(np.isnan(angle), np.nan, filtered)
    curves = {}
    for name, angle in smooth.items():
        limb = ANGLE_LIMBS.get(name, 0)
        frames = starts[:, [limb]] + np.outer(periods, _CURVE)
        curve = signals.sample_known(angle, frames)
        if name in ANGLE_LIMBS and (swapped := labelled[:, limb] != limb).any():
            # Only the hooves are known to be swapped, so only what rests on them alone can be mended.
            twin = smooth.get(WHOLE_LIMBS[limb ^ 1]) if name in WHOLE_LIMBS else None
            curve[swapped] = np.nan if twin is None else signals.sample_known(twin, frames[swapped])
        curve[np.isnan(curve).any(1)] = np.nan
        if np.isfinite(curve).any():
            curves[name] = curve
    return curves


def _extremes(curves: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each joint's least and greatest angle, and each limb's protraction and retraction."""
    measures: dict[str, np.ndarray] = {}
    for name, curve in curves.items():
        least, greatest = curve.min(1), curve.max(1)
        if name in WHOLE_LIMBS:
            limb = LIMBS[ANGLE_LIMBS[name]]
            measures |= {f"{limb}_protraction_deg": greatest, f"{limb}_retraction_deg": -least}
        else:
            measures |= {f"{name}_min_deg": least, f"{name}_max_deg": greatest}
            measures[f"{name}_range_deg"] = greatest - least
    return measures


def _lead(stride: Stride) -> str | None:
    """At canter the leading limb of each pair lands just after its partner."""
    lags = _wrapped(stride.mid_stance[::2] - stride.mid_stance[1::2])
    leads = {"left" if lag > 0 else "right" for lag in lags if abs(lag) < 0.45}
    if stride.gait != "canter" or not leads:
        return None
    return leads.pop() if len(leads) == 1 else "disunited"


def _wrapped(shares: np.ndarray) -> np.ndarray:
    return shares - np.round(shares)
