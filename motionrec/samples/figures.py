"""Articulated people seen from the front: how they look, how they hold their arms, and drawing them."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from jaxtyping import Float

Point = Float[np.ndarray, " 2"]
Hands = Float[np.ndarray, "2 2"]
"""The picture's left and right hand, each as outwards and upwards from its shoulder, in body heights."""

_ARM = 0.17
_SHOULDER = 0.105
_SUBPIXEL = 3
HANGING = np.array([0.05, -0.325])
HANDSHAKE_DISTANCE = 2 * (_SHOULDER + 0.25)


def gesture(label: str, phase: float) -> Point:
    """Where the acting hand is. The two circles pass through the same poses, in opposite order."""
    if label == "wave":
        return np.array([0.1 + 0.09 * np.sin(2 * phase), 0.28 - 0.03 * np.sin(2 * phase) ** 2])
    if label == "telephone":
        return np.array([-0.025, 0.1])
    if label == "handshake":
        return np.array([0.25, -0.17 + 0.035 * np.sin(2 * phase)])
    turn = phase if label == "circle inward" else -phase
    return np.array([0.17 + 0.12 * np.cos(turn), -0.02 + 0.16 * np.sin(turn)])


@dataclass(eq=False)
class Pose:
    """`stride` swings the legs, from -1 to 1."""

    feet: Point
    hands: Hands
    lean: float = 0.0
    stride: float = 0.0


@dataclass(eq=False)
class Figure:
    height: float
    girth: float
    seated: bool
    colours: dict[str, list[float]]

    @classmethod
    def random(cls, height: float, seated: bool, rng: np.random.Generator) -> Self:
        colours = {part: rng.uniform(15, 245, 3) for part in ("shirt", "stripe", "trousers")}
        colours["skin"] = np.array([250, 200, 165]) * rng.uniform(0.4, 1)
        colours["hair"] = np.array([150, 110, 60]) * rng.uniform(0.1, 1.3)
        colours["sleeve"] = colours["shirt"] * 0.75
        colours["cuff"] = colours["skin" if rng.random() < 0.5 else "stripe"]
        return cls(
            height, rng.uniform(0.9, 1.2), seated, {part: rgb.tolist() for part, rgb in colours.items()}
        )

    @property
    def hip_height(self) -> float:
        return 0.3 if self.seated else 0.48

    def draw(self, pose: Pose, image: np.ndarray, owners: np.ndarray, owner: int) -> None:
        """Paint the figure on `image`, and the number `owner` on the pixels of `owners` that it covers."""
        for start, end, width, part in self._limbs(pose):
            ends = [
                ((pose.feet + point * [self.height, -self.height]) * 2**_SUBPIXEL).astype(int).tolist()
                for point in (start, end)
            ]
            thickness = max(1, round(width * self.height * self.girth))
            cv2.line(image, *ends, self.colours[part], thickness, cv2.LINE_AA, _SUBPIXEL)
            cv2.line(owners, *ends, owner, thickness, cv2.LINE_8, _SUBPIXEL)

    def _limbs(self, pose: Pose) -> list[tuple[Point, Point, float, str]]:
        """Capsules from back to front, in body heights above the feet."""
        hip = np.array([pose.lean / 2, self.hip_height])
        neck = hip + np.array([pose.lean / 2, 0.32])
        up = np.array([0.0, 1.0])
        limbs = []
        for side in (-1, 1):
            swing = side * pose.stride
            knee = np.array([side * (0.11 if self.seated else 0.055) + 0.09 * swing, 0.25])
            foot = np.array([side * 0.065 + 0.15 * swing, 0.03 + 0.03 * max(swing, 0)])
            limbs += [
                (hip + np.array([side * 0.04, 0]), knee, 0.09, "trousers"),
                (knee, foot, 0.07, "trousers"),
                (foot, foot + np.array([side * 0.03, 0]), 0.055, "hair"),
            ]
        limbs.append((hip + 0.07 * up, neck - 0.08 * up, 0.19, "shirt"))
        across = np.array([0.075, 0.0])
        limbs += [
            (neck - drop * up - across, neck - drop * up + across, 0.022, "stripe") for drop in (0.1, 0.19)
        ]
        limbs += [
            (neck + 0.115 * up, neck + 0.125 * up, 0.125, "hair"),
            (neck + 0.06 * up, neck + 0.095 * up, 0.1, "skin"),
        ]
        for side, hand in zip((-1, 1), pose.hands, strict=True):
            shoulder = neck + np.array([side * _SHOULDER, -0.02])
            elbow, wrist = (shoulder + point * [side, 1] for point in (_elbow(hand), hand))
            limbs += [
                (shoulder, elbow, 0.068, "sleeve"),
                (elbow, wrist, 0.058, "cuff"),
                (wrist, wrist, 0.075, "skin"),
            ]
        return limbs


def _elbow(hand: Point) -> Point:
    """Of the two places that join two equal bones, the one that is outwards or down."""
    reach = max(float(np.hypot(*hand)), 1e-6)
    bend = np.sqrt(max(_ARM**2 - reach**2 / 4, 0))
    return hand / 2 + bend * np.array([hand[1], -hand[0]]) / reach
