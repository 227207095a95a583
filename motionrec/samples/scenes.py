"""Who stands where in a generated room, and who does what when.

Looks, places and times are drawn before the class is, so only the action tells the classes apart.
"""

from dataclasses import dataclass, field

import numpy as np

from motionrec.samples.figures import HANDSHAKE_DISTANCE, HANGING, Figure, Pose, gesture

CLASSES = ("circle inward", "circle outward", "handshake", "telephone", "wave")
WIDTH, HEIGHT = 320, 240
_SOLO = tuple(label for label in CLASSES if label != "handshake")
_RAISE_FRAMES = 4


@dataclass(eq=False)
class Action:
    label: str
    start: int
    end: int
    period: float
    phase: float


@dataclass(eq=False)
class Person:
    """`parts` are their actions, each with the hands (0 is the picture's left) that do it."""

    figure: Figure
    feet: np.ndarray
    sway: np.ndarray
    speed: float = 0.0
    parts: list[tuple[Action, tuple[int, ...]]] = field(default_factory=list)

    def pose(self, frame: int) -> Pose:
        drift = np.sin(frame * self.sway[0] + self.sway[1])
        stride = np.sin(frame * 0.3 + self.sway[1]) if self.speed else 0.0
        hands = np.array([HANGING + np.array([0.012 * drift + side * 0.07 * stride, 0]) for side in (-1, 1)])
        for action, sides in self.parts:
            share = np.clip(min(frame - action.start, action.end - 1 - frame) / _RAISE_FRAMES + 0.6, 0, 1)
            target = gesture(action.label, action.phase + 2 * np.pi * frame / action.period)
            # The hand swings outwards on its way, as it cannot pass through the shoulder.
            detour = np.array([0.5 * share * (1 - share), 0])
            hands[list(sides)] += share * (target + detour - hands[list(sides)])
        return Pose(self.feet + np.array([self.speed * frame, 0]), hands, self.sway[2] * drift, stride)


def cast(frames: int, rng: np.random.Generator) -> list[Person]:
    """People from back to front."""
    people = [_passer_by(frames, rng) for _ in range(rng.choice([0, 1, 1]))]
    if rng.random() < 0.06:
        return people
    height = rng.uniform(112, 140)
    places = rng.uniform(50, 60) + np.arange(3) * rng.uniform(102, 108)
    standing = []
    if rng.random() < 0.55:
        left, floor = rng.integers(2), rng.uniform(205, 232)
        middle, half = places[left : left + 2].mean(), HANDSHAKE_DISTANCE * height / 2
        standing = [_person(middle + side * half, floor, height, False, rng) for side in (-1, 1)]
        places = np.delete(places, [left, left + 1])
        # Some pairs only stand together.
        for action in _actions(("handshake",), frames, rng) if rng.random() < 0.7 else []:
            standing[0].parts.append((action, (1,)))
            standing[1].parts.append((action, (0,)))
    # Now and then everyone does the same, which gives concurrent tubes of one class.
    labels = (str(rng.choice(_SOLO)),) if rng.random() < 0.3 else _SOLO
    for x in places:
        person = _person(x, rng.uniform(205, 232), height * rng.uniform(0.9, 1.05), rng.random() < 0.3, rng)
        for action in _actions(labels, frames, rng) if rng.random() < 0.9 else []:
            person.parts.append(
                (action, (0, 1) if action.label.startswith("circle") else (int(rng.integers(2)),))
            )
        standing.append(person)
    return people + standing


def _person(x: float, floor: float, height: float, seated: bool, rng: np.random.Generator) -> Person:
    sway = rng.uniform([0.05, 0, 0], [0.15, 2 * np.pi, 0 if seated else 0.02])
    return Person(Figure.random(height, seated, rng), np.array([x, floor]), sway)


def _passer_by(frames: int, rng: np.random.Generator) -> Person:
    speed = rng.choice([-1, 1]) * rng.uniform(2, 4)
    person = _person(
        WIDTH / 2 - speed * rng.uniform(0, frames), rng.uniform(172, 190), rng.uniform(95, 115), False, rng
    )
    person.speed = speed
    return person


def _actions(labels: tuple[str, ...], frames: int, rng: np.random.Generator) -> list[Action]:
    actions: list[Action] = []
    start = int(rng.integers(4, frames // 2))
    while (end := start + int(rng.integers(16, 56))) < frames or (not actions and (end := frames - 4)):
        period, phase = rng.uniform(26, 38), rng.uniform(0, 2 * np.pi)
        actions.append(Action(str(rng.choice(labels)), start, end, period, phase))
        start = end + int(rng.integers(18, 40))
    return actions
