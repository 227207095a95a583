"""One horse with its tack and people in one place, drawn in any pose through any camera."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8
from numpy.random import Generator

from motionrec.body.horse.centres import to_joint_centres
from motionrec.body.joints import JOINT
from motionrec.body.model import Motion
from motionrec.core.camera import Camera, Size
from motionrec.pose.landmarks import LANDMARKS
from motionrec.pose.render import tack
from motionrec.pose.render.coats import Coat
from motionrec.pose.render.hair import Mane, Tail
from motionrec.pose.render.parts import UP, Label, Part
from motionrec.pose.render.people import Person
from motionrec.pose.render.raster import draw
from motionrec.pose.render.scenery import Scenery, random_scenery
from motionrec.pose.render.skin import Body, horse_skin

_HIDDEN_BEHIND = 0.15
"""Metres. A landmark shows through less than this, so that a leg does not hide its own joints."""


class Worn(Protocol):
    def parts(self, body: Body) -> list[Part]: ...


@dataclass(frozen=True)
class Picture:
    """What a camera saw, and the truth about it. The landmarks are those of `LANDMARKS`."""

    image: UInt8[np.ndarray, "height width 3"]
    mask: Bool[np.ndarray, "height width"]  # what shows of the horse, without rider and saddle
    labels: UInt8[np.ndarray, "height width"]  # a `Label` for each pixel
    landmarks: Float[np.ndarray, "landmarks 2"]  # in pixels, hidden ones too
    visible: Bool[np.ndarray, " landmarks"]
    heading: float  # radians: 0 faces the picture's right, and pi / 2 away from the camera


@dataclass(frozen=True)
class Horse:
    """How a horse looks, and who is with it."""

    coat: Coat
    worn: list[Worn]
    rider: Person | None = None
    handler: Person | None = None
    handler_at: tuple[float, float] = (0.6, 0.8)  # metres ahead of the horse's chest, and to its left
    seat_x: float = 0.0  # where along the back the rider sits

    @classmethod
    def random(cls, random: Generator, ridden: bool = False, led: bool = False) -> Self:
        coat = Coat(random)
        worn: list[Worn] = [Mane(random, coat.hair_colour, ridden), Tail(random, coat.hair_colour)]
        if ridden or led or random.random() < 0.25:
            worn += tack.bridle(random)
        seat_x = random.uniform(-0.05, 0.07)
        if ridden or random.random() < 0.06:
            worn += tack.saddle(random, seat_x)
        elif random.random() < 0.04:
            worn += tack.rug(random)
        if random.random() < (0.4 if ridden else 0.1):
            worn += tack.boots(random)
        place = (random.uniform(-0.2, 1.3), random.choice([-1, 1]) * random.uniform(0.55, 1.1))
        return cls(
            coat, worn, Person(random) if ridden else None, Person(random) if led else None, place, seat_x
        )

    def pose(self, motion: Motion, frame: int) -> tuple[Body, Float[np.ndarray, "landmarks 3"]]:
        """The body and its landmarks in one frame of a motion of the built-in horse."""
        model = horse_skin().model
        one = Motion(
            motion.betas, motion.poses[frame : frame + 1], motion.trans[frame : frame + 1], motion.fps
        )
        with torch.no_grad():
            skeleton = model.skeleton(*one.tensors(model.template))
            vertices = model.skin(skeleton)[0]
            inwards = model.template.new_tensor(to_joint_centres(LANDMARKS))
            landmarks = model.skin(skeleton, replace(model.landmarks(LANDMARKS), offsets=inwards))[0]
        body = self.coat.body(vertices.numpy(), skeleton.joints[0].numpy(), skeleton.rotations[0].numpy())
        return body, landmarks.double().numpy()

    def parts(self, body: Body, seconds: float = 0.0) -> list[Part]:
        parts = [part for layer in (self.coat, *self.worn) for part in layer.parts(body)]
        if self.rider:
            parts += self.rider.riding(body, self.seat_x)
        if self.handler:
            forward, left, _ = body.rotations[JOINT["Spine1"]].T
            place = body.joints[JOINT["Spine2"]] + np.dot(self.handler_at, [forward, left])
            chin = body.vertices[horse_skin().nearest((1.45, 0, 1.41))]
            parts += self.handler.walking(place, np.arctan2(forward[1], forward[0]), 1.3 * seconds, chin)
        return parts


@dataclass(frozen=True)
class Scene:
    horse: Horse
    scenery: Scenery
    props: list[Part] = field(default_factory=list)  # rails, bystanders and other horses

    @classmethod
    def random(cls, seed: int = 0, ridden: bool = False, led: bool = False, radius: float = 30.0) -> Self:
        """A coat and a place. The horse must stay within `radius` metres of the origin."""
        random = np.random.default_rng(seed)
        return cls(Horse.random(random, ridden, led), random_scenery(random, radius))

    def film(
        self, motion: Motion, cameras: Camera | Sequence[Camera], oversample: float = 2.0
    ) -> Iterator[Picture]:
        """Each frame of a motion of the built-in horse, through one camera or through one for each frame.

        Edges are smoothed by drawing `oversample` times as large.
        """
        for frame in range(len(motion.poses)):
            camera = cameras if isinstance(cameras, Camera) else cameras[frame]
            yield self.picture(*self.horse.pose(motion, frame), camera, frame / motion.fps, oversample)

    def picture(
        self, body: Body, landmarks: np.ndarray, camera: Camera, seconds: float = 0.0, oversample: float = 2.0
    ) -> Picture:
        """One frame, from what `Horse.pose` gives."""
        assert camera.size
        large = camera.resized((round(oversample * camera.size[0]), round(oversample * camera.size[1])))
        centre = body.joints[JOINT["Spine2"]]
        drawing = draw([*self.horse.parts(body, seconds), *self.props], self.scenery, large, centre)
        image = cv2.resize(drawing.image, camera.size, interpolation=cv2.INTER_AREA)
        labels = cv2.resize(drawing.labels, camera.size, interpolation=cv2.INTER_NEAREST_EXACT)

        cells = large.project(landmarks).round().astype(int)
        within = cells.clip(0, np.array(drawing.depth.shape[::-1]) - 1)
        covered = drawing.depth[within[:, 1], within[:, 0]] < camera.local(landmarks)[:, 2] - _HIDDEN_BEHIND
        away = (centre - camera.centre) * [1, 1, 0]
        forward = body.rotations[JOINT["Spine1"], :, 0]
        heading = float(np.arctan2(forward @ away, forward @ np.cross(away, UP)))
        visible = (cells == within).all(1) & ~covered
        return Picture(image, labels == Label.HORSE, labels, camera.project(landmarks), visible, heading)


def as_scenery(parts: list[Part], rotation: np.ndarray, shift: np.ndarray) -> list[Part]:
    """The parts moved elsewhere, where they belong to no mask: another horse, for example."""
    return [replace(part, vertices=part.vertices @ rotation.T + shift, label=Label.SCENERY) for part in parts]


def looking_at(target: np.ndarray, eye: np.ndarray, size: Size, focal: float, roll: float = 0.0) -> Camera:
    """A camera at `eye`, with a focal length in pixels."""
    forward = (target - eye) / np.linalg.norm(target - eye)
    level = np.cross(forward, UP) / np.linalg.norm(forward[:2])
    right = np.cos(roll) * level + np.sin(roll) * np.cross(forward, level)
    rotation = np.stack([right, np.cross(forward, right), forward])
    return Camera(
        "generated", Camera.assumed("", size, focal).matrix, np.zeros(0), rotation, -rotation @ eye, size
    )
