"""Draws the contact sheet of horse-model.md."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from motionrec import load_model
from motionrec.body.gaits import Gait, generate_gait
from motionrec.body.horse.postures import posture
from motionrec.body.model import Motion
from motionrec.report.mesh import picture

horse = load_model()
font = ImageFont.load_default(17)


def panel(vertices, label, size, view=(-90, 0), centre=(0.25, 0, 1.1), metres=3.5):
    image = Image.fromarray(picture(vertices, horse.source.faces, view, size, (np.array(centre), metres)))
    ImageDraw.Draw(image).text((10, 6), label, "#333", font)
    return np.array(image)


def sides():
    rest = horse.source.template
    views = [
        ("side", 880, (-90, 0)),
        ("front", 220, (0, 0)),
        ("behind", 220, (180, 0)),
        ("above", 280, (0, 90)),
    ]
    return [
        panel(rest, label, (width, 660), view, (0.25, 0, 1.03), width / (220 if label == "above" else 295))
        for label, width, view in views
    ]


def shapes(deviations):
    bodies = horse.rest_vertices(deviations * torch.eye(4)).numpy()
    return [
        panel(body, f"component {number}, {deviations:+} sd", (400, 290), (-70, 5), (0.3, 0, 1.2), 3.8)
        for number, body in enumerate(bodies, 1)
    ]


def trot(steps):
    motion = generate_gait(horse, Gait(seconds=2, fps=240, horse=3, treadmill=True))
    first, second = np.flatnonzero(np.diff(motion.stance[:, 0].astype(int)) > 0)[:2]
    frames = horse.animate(motion)
    return [
        panel(frames[first + (second - first) * step // 8], f"trot {step}/8", (400, 270)) for step in steps
    ]


def postures():
    names = ["graze", "rear", "jump", "turn"]
    bodies = horse.animate(Motion(np.zeros(1), np.array([*map(posture, names)]), np.zeros((4, 3)), 1))
    return [
        panel(body, name, (400, 330), (-75, 5), (body.min(0) + body.max(0)) / 2, 3.8)
        for name, body in zip(names, bodies, strict=True)
    ]


rows = [sides(), shapes(-2), shapes(2), trot(range(4)), trot(range(4, 8)), postures()]
sheet = Image.fromarray(np.vstack([np.hstack(row) for row in rows]))
sheet.quantize(256).save(Path(__file__).parent / "images" / "horse-model.png", optimize=True)
