"""A recording, cleaned, with the animal's heading and the points that gait analysis needs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from motionrec.body.names import match_names
from motionrec.core.errors import InputError
from motionrec.core.points import Keypoints, Markers, Points
from motionrec.gait import signals

MIN_CONFIDENCE = 0.5

# In order of preference. A pair stands for its midpoint, because either side alone is asymmetric.
_PARTS = {
    "head": ["poll", "forehead", "*_ear_base", "*_eye", "nose", "left_eye", "right_eye", "*_nostril"],
    "withers": ["withers"],
    "pelvis": ["croup", "*_tuber_coxae", "tail_base"],
}
PARTS = tuple(_PARTS)
_FEET = {
    # Not the carpus: it swings so far ahead of its hoof that a trot would read as a walk.
    "fore": ["fore_hoof", "fore_toe", "fore_heel", "fore_fetlock"],
    "hind": ["hind_hoof", "hind_toe", "hind_heel", "hind_fetlock", "hock"],
}
_FRONT = ("withers", "poll", "forehead", "nose", "fore", "carpus", "elbow", "shoulder", "scapula")
_REAR = ("croup", "tail_base", "hind", "hock", "stifle", "hip", "tuber_coxae")
_LONGEST_BRIDGE = 0.15  # of a stride
_MIN_SPIKE = 0.015  # of the animal's length


def _on_both_sides(choices: Iterable[str]) -> set[str]:
    return {choice.replace("*", side) for choice in choices for side in ("left", "right")}


PART_LANDMARKS = _on_both_sides(choice for own in _PARTS.values() for choice in own)


@dataclass(frozen=True)
class Trajectories:
    """Positions are frames x points x 3, z up, with gaps filled. A side view lies in the plane y = 0."""

    positions: np.ndarray
    known: np.ndarray  # frames x points: seen, or in a gap short enough to bridge
    names: tuple[str, ...]
    landmarks: tuple[str | None, ...]  # None for a point that is unknown or seldom seen
    parts: dict[str, list[int]]  # the points whose mean is the head, the withers and the pelvis
    limbs: tuple[int | None, ...]  # the lowest point of each of LIMBS
    forward: np.ndarray  # frames x 3, level and of unit length
    centre: np.ndarray  # frames x 3: the trunk's path, without its sway
    length: float  # the animal's, in the positions' unit
    period: float  # a usual stride, in frames
    side_view: bool

    @property
    def trunk(self) -> list[int]:
        """The points of the withers and the pelvis. There may be none."""
        return [point for part in ("withers", "pelvis") for point in self.parts.get(part, [])]

    def in_body_frame(self, positions: np.ndarray) -> np.ndarray:
        """Frames x points x 3, about the centre, with x forward and y left."""
        x, y, z = np.moveaxis(positions - self.centre[:, None], -1, 0)
        cos, sin = self.forward[:, :1], self.forward[:, 1:2]
        return np.stack([cos * x + sin * y, cos * y - sin * x, z], -1)


def outranking(landmarks: Sequence[str | None]) -> set[str]:
    """The landmarks that would be preferred to these as the head, the withers or the pelvis."""
    better = []
    for choices in _PARTS.values():
        ranks = (rank for rank, choice in enumerate(choices) if _first_present([choice], landmarks))
        better += choices[: next(ranks, 0)]
    return _on_both_sides(better)


def trajectories_of(points: Points) -> Trajectories:
    if not np.isfinite(points.positions).any():
        raise InputError("every point is missing in every frame", remedy="Check the tracking.")
    positions = _in_space(points)
    extents = np.fmax.reduce(positions, 1) - np.fmin.reduce(positions, 1)
    lengths = np.linalg.norm(extents[:, :2], axis=-1)
    length = float(np.median(lengths[lengths > 0])) if (lengths > 0).any() else 1.0
    # In pictures an animal grows as it comes nearer, and from the front it has height but no length.
    size = np.fmax(length, extents.max(1, keepdims=True)) if isinstance(points, Keypoints) else length
    positions = signals.without_spikes(positions, _MIN_SPIKE * size)
    seen, positions = np.isfinite(positions[..., 0]), signals.fill_gaps(positions)
    usable = seen.mean(0) >= 0.4 * seen.mean(0).max()
    landmarks = [name if ok else None for name, ok in zip(match_names(points.names), usable, strict=True)]
    reference = _reference(positions, landmarks, usable)
    feet = [limb for limb in _limbs(landmarks) if limb is not None] or np.flatnonzero(usable)
    period = signals.dominant_period(positions[:, feet] - reference[:, None])
    forward = _heading(positions[:, usable], [landmarks[i] for i in np.flatnonzero(usable)], round(period))
    if isinstance(points, Keypoints):
        landmarks = _by_true_side(points.names, landmarks, forward[:, 0] > 0, positions, seen)
    return Trajectories(
        positions,
        signals.bridged(seen, max(1, _LONGEST_BRIDGE * period)),
        tuple(points.names),
        tuple(landmarks),
        {part: found for part, choices in _PARTS.items() if (found := _first_present(choices, landmarks))},
        _limbs(landmarks),
        forward,
        signals.trend(reference, round(period)),
        length,
        period,
        isinstance(points, Keypoints),
    )


def _by_true_side(
    names: Sequence[str],
    landmarks: list[str | None],
    faces_right: np.ndarray,
    positions: np.ndarray,
    seen: np.ndarray,
) -> list[str | None]:
    """`Far`, and names with no side, follow the camera: an animal facing right shows its right side.

    Where it runs the less usual way, twins change columns in place, and a point with no twin is unseen.
    """
    mostly_right = faces_right.mean() > 0.5
    usual, turned = (match_names(names, side) for side in ("left", "right")[:: -1 if mostly_right else 1])
    back = faces_right != mostly_right
    there, known = positions[back], seen[back]
    for column, name in enumerate(usual):
        if name != turned[column] and name in turned:
            positions[back, column], seen[back, column] = (
                there[:, turned.index(name)],
                known[:, turned.index(name)],
            )
        elif name != turned[column]:
            seen[back, column] = False
    return [name and side for name, side in zip(landmarks, usual, strict=True)]


def _in_space(points: Points) -> np.ndarray:
    if isinstance(points, Markers):
        return np.asarray(points.positions, float)
    x, y = np.moveaxis(np.asarray(points.positions, float), -1, 0)
    positions = np.stack([x, 0 * x, -y], -1)
    # Trackers differ in how high they score, so the cut follows their confidence while the animal is in view.
    by_frame = np.quantile(points.confidence, 0.75, axis=1)
    usual = np.quantile(points.confidence[by_frame >= MIN_CONFIDENCE * by_frame.max()], 0.75)
    positions[points.confidence < MIN_CONFIDENCE * usual] = np.nan
    return positions


def _first_present(choices: Sequence[str], landmarks: Sequence[str | None]) -> list[int]:
    for choice in choices:
        wanted = sorted(_on_both_sides([choice]))
        if all(name in landmarks for name in wanted):
            return [landmarks.index(name) for name in wanted]
    return []


def _limbs(landmarks: list[str | None]) -> tuple[int | None, ...]:
    """Both limbs of a pair by the same point where possible, so that they can be compared."""
    limbs: list[int | None] = []
    for feet in _FEET.values():
        pair = _first_present([f"*_{foot}" for foot in feet], landmarks)
        alone = [_first_present([f"{side}_{foot}" for foot in feet], landmarks) for side in ("left", "right")]
        limbs += pair or [found[0] if found else None for found in alone]
    return tuple(limbs)


def _reference(positions: np.ndarray, landmarks: list[str | None], usable: np.ndarray) -> np.ndarray:
    trunk = [index for index, name in enumerate(landmarks) if name in ("withers", "back", "loin", "croup")]
    return positions[:, trunk or usable].mean(1)


def _heading(positions: np.ndarray, landmarks: list[str | None], period: int) -> np.ndarray:
    """From the hindquarters to the forehand or, without names for them, along the body as it travels."""
    front, rear = (
        [index for index, name in enumerate(landmarks) if name and any(word in name for word in words)]
        for words in (
            (("withers",), ("croup",)) if {"withers", "croup"} <= set(landmarks) else (_FRONT, _REAR)
        )
    )
    if not rear:
        rear = [index for index, name in enumerate(landmarks) if name == "withers"]
        front = [index for index, name in enumerate(landmarks) if name in ("poll", "forehead", "nose")]
    if not (front and rear):
        front, rear = _ends(positions)
    along = signals.trend(positions[:, front].mean(1) - positions[:, rear].mean(1), period) * [1, 1, 0]
    return along / np.linalg.norm(along, axis=-1, keepdims=True).clip(1e-9)


def _ends(positions: np.ndarray) -> tuple[list[int], list[int]]:
    """The points in each half of the body. The front leads the travel or, on the spot, is named first."""
    level = positions[:: max(1, len(positions) // 100), :, :2]
    shape = level - level.mean(1, keepdims=True)
    place = np.linalg.svd(np.moveaxis(shape, 1, 0).reshape(shape.shape[1], -1), full_matrices=False)[0][:, 0]
    along = np.einsum("p,tpa->ta", place, shape)
    travel = np.sum(along[1:] * np.diff(level.mean(1), axis=0)) / np.mean(np.sum(along**2, -1)).clip(1e-12)
    place = place * np.sign(travel if abs(travel) > 0.5 else place[0])
    return list(np.flatnonzero(place >= np.median(place))), list(np.flatnonzero(place <= np.median(place)))
