"""Generated walks and trots, sound or lame, for a model with hSMAL's skeleton.

The heights of poll, withers and croup are laid down first, so that their asymmetry is known.
The limbs then reach for hooves that stay planted.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch

from motionrec.body.jacobian import linearise
from motionrec.body.joints import JOINT, LIMBS, PARENTS
from motionrec.body.limbs import Limbs, Steps
from motionrec.body.model import BodyModel, Motion
from motionrec.core.errors import InputError

_TAU = 2 * np.pi


@dataclass(frozen=True)
class Gait:
    """`lameness` is the size of MinDiff in metres: of the poll for a forelimb, of the croup for a hindlimb.

    `unevenness` scales a sound horse's own asymmetry and its changes from stride to stride:
    0 is perfectly regular and 1 an ordinary horse.
    """

    kind: str = "trot"
    seconds: float = 10.0
    fps: float = 60.0
    horse: int = 0  # seeds the body and its way of going
    trial: int = 0  # seeds the rest
    lame_limb: str | None = None
    lameness: float = 0.0
    unevenness: float = 0.0
    treadmill: bool = False

    def __post_init__(self) -> None:
        if self.kind not in _STYLES:
            raise InputError(f"unknown gait {self.kind!r}", remedy=f"Choose from {', '.join(_STYLES)}.")
        if self.lame_limb not in (None, *LIMBS) or (self.lameness and not self.lame_limb):
            raise InputError(
                f"the lame limb is {self.lame_limb!r}", remedy=f"Choose from {', '.join(LIMBS)}."
            )
        if not 0 <= self.lameness <= 0.15:
            raise InputError(f"a lameness of {self.lameness} m", remedy="Give 0 to 0.15 m.")
        if not (self.fps > 0 and 1 <= self.seconds * self.fps <= 1e6):
            raise InputError(
                f"{self.seconds} s at {self.fps} frames/s", remedy="Ask for 1 to a million frames."
            )


@dataclass(frozen=True)
class _Style:
    """For a horse of 1.6 m."""

    hertz: float
    stride: float
    mid_stance: tuple[float, ...]  # for each of LIMBS, in strides
    duty: tuple[float, ...]
    ranges: tuple[float, ...]  # of poll, withers and croup; negative where they are highest at mid-stance
    action: float  # how high the hooves are lifted and the joints fold
    load: float  # how far the fetlocks sink


_STYLES = {
    "walk": _Style(
        0.88, 1.5, (0.25, 0.75, 0.0, 0.5), (0.61, 0.61, 0.6, 0.6), (0.08, -0.03, -0.055), 0.7, 0.4
    ),
    "trot": _Style(1.47, 2.08, (0.0, 0.5, 0.5, 0.0), (0.4, 0.4, 0.37, 0.37), (0.07, 0.06, 0.058), 1.0, 1.0),
}


def generate_gait(model: BodyModel, gait: Gait) -> Motion:
    """Along +x, on the floor z = 0."""
    if model.parents != PARENTS:
        raise InputError(
            "gaits need hSMAL's 36 joints", remedy="Use the built-in horse, hSMAL or a learned model."
        )
    horse, trial = np.random.default_rng([0, gait.horse]), np.random.default_rng([1, gait.horse, gait.trial])
    betas = 0.6 * horse.standard_normal(model.num_betas).clip(-2, 2)
    size = float(model.withers_height(torch.tensor(betas).to(model.template))) / 1.6
    style = _individual(_STYLES[gait.kind], size, horse)
    times = np.arange(round(gait.seconds * gait.fps)) / gait.fps
    phase = trial.random() + style.hertz * trial.normal(1, 0.015) * times
    phase += 0.025 * gait.unevenness * _wander(times, 0.25, trial)
    steps = Steps(
        phase, style.stride, np.array(style.mid_stance), np.array(style.duty), style.action, style.load
    )

    trans = np.outer(phase * style.stride, [1, 0, 0])
    motion = Motion(betas, _carriage(phase, style, horse), trans, gait.fps, steps.stance)
    rise = _rise_and_fall(phase, style, _asymmetry(gait, horse, trial))
    for column, (jitter, drift) in enumerate([(0.005, 0.025), (0.0015, 0.002), (0.0015, 0.002)]):
        noise = jitter * _wander(times, style.hertz, trial) + drift * _wander(times, 0.15, trial)
        rise[:, column] += gait.unevenness * noise
    limbs = Limbs(model, betas, steps)
    _follow_heights(model, motion, rise, limbs)
    limbs.plant(motion)
    motion.trans[:, 0] -= style.stride * (phase if gait.treadmill else phase[0])
    return replace(
        motion, **{name: getattr(motion, name).astype(np.float32) for name in ("betas", "poses", "trans")}
    )


def _individual(style: _Style, size: float, horse: np.random.Generator) -> _Style:
    def vary(spread: float) -> float:
        return 1 + spread * float(np.clip(horse.standard_normal(), -2, 2))

    bounce = size * vary(0.1)
    return replace(
        style,
        hertz=style.hertz / size**0.5 * vary(0.04),
        stride=style.stride * size * vary(0.04),
        duty=tuple(np.multiply(style.duty, vary(0.02))),
        ranges=tuple(
            span * bounce * vary(spread)
            for span, spread in zip(style.ranges, (0.15, 0.05, 0.05), strict=True)
        ),
        action=style.action * vary(0.1),
    )


def _wander(times: np.ndarray, hertz: float, random: np.random.Generator) -> np.ndarray:
    """Smooth noise of unit spread."""
    rates, starts = hertz * random.uniform(0.4, 1.6, 8), random.random(8)
    return np.sin(_TAU * (np.outer(times, rates) + starts)).sum(1) / 2


def _asymmetry(gait: Gait, horse: np.random.Generator, trial: np.random.Generator) -> np.ndarray:
    """MinDiff and MaxDiff (columns) of poll, withers and croup (rows). Positive points to the right."""
    own = (horse.standard_normal((3, 2)) + 0.5 * trial.standard_normal((3, 2))) * [[0.008], [0.003], [0.003]]
    fore = np.array([1, horse.uniform(0.05, 0.1), 0])
    # The head mimics the forelimb of the same side, and the withers go to the other.
    hind = np.array([horse.uniform(0.5, 1.2), -horse.uniform(0.35, 0.55), 1])
    limb = gait.lame_limb or "RF"
    lame = np.outer(fore if limb[1] == "F" else hind, [1, horse.uniform(0.3, 0.7)])
    return gait.unevenness * own + gait.lameness * (1 if limb[0] == "R" else -1) * lame


def _rise_and_fall(phase: np.ndarray, style: _Style, asymmetry: np.ndarray) -> np.ndarray:
    since_right = _TAU * (phase[:, None] - np.take(style.mid_stance, [1, 1, 3]))
    even = -np.array(style.ranges) * np.cos(2 * since_right)
    return (even + asymmetry[:, 0] * np.cos(since_right) - asymmetry[:, 1] * np.sin(since_right)) / 2


def _carriage(phase: np.ndarray, style: _Style, horse: np.random.Generator) -> np.ndarray:
    """How the horse holds its neck, head and tail, and the sway of its back."""
    poses = np.zeros((len(phase), len(PARENTS), 3))
    low = horse.normal(0.45 - 0.25 * style.load, 0.12)
    tail = horse.normal(0.25 * style.load - 0.1, 0.12)
    pitches = {
        "Neck": 0.7 * low,
        "Neck1": 0.3 * low,
        "Head": horse.normal(0.1 - 0.5 * low, 0.1),
        "Tail1": tail,
    }
    for name, pitch in pitches.items():
        poses[:, JOINT[name], 1] = pitch
    since_right_hind = _TAU * (phase - style.mid_stance[3])
    roll, yaw = 0.04 * np.cos(since_right_hind), -0.03 * np.sin(since_right_hind)
    poses[:, 0, 0], poses[:, 0, 2] = -roll, yaw
    for name in ("Spine", "Spine1"):
        poses[:, JOINT[name], 0], poses[:, JOINT[name], 2] = roll / 2, -yaw / 2
    for link in range(5):
        poses[:, JOINT["Tail1"] + link, 0] = 0.04 * np.sin(since_right_hind - 0.7 * link)
        poses[:, JOINT["Tail1"] + link, 1] += 0.04 * style.load * np.sin(2 * since_right_hind - 0.8 * link)
    return poses.reshape(len(phase), -1)


def _follow_heights(model: BodyModel, motion: Motion, rise: np.ndarray, limbs: Limbs) -> None:
    """Set the body's height and pitch and the neck's, in place, so that poll, withers and croup rise so."""
    points = model.landmarks(["poll", "withers", "croup"])
    betas, poses, trans = motion.tensors(model.template)
    held = linearise(model, model.skeleton(betas, poses.mean(0, keepdim=True), 0 * trans[:1]), points)
    pitches = [1, 3 * JOINT["Neck"] + 1]
    slopes = np.column_stack([np.ones(3), held.pose[0, :, 2, pitches].cpu().numpy()])
    wanted = held.points[0, :, 2].cpu().numpy() + rise
    for turn in range(5):
        if turn in (1, 2):
            wanted -= limbs.crouch(motion)[[0, 0, 1]]
        step = np.linalg.solve(slopes, (wanted - model.animate(motion, points)[..., 2]).T).T
        motion.trans[:, 2] += step[:, 0]
        motion.poses[:, pitches] += step[:, 1:]
