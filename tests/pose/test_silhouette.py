from dataclasses import replace

import cv2
import numpy as np
import pytest

from motionrec import load_model
from motionrec.body.model import Motion
from motionrec.core.masks import Masks, mask_iou
from motionrec.pose.landmarks import LANDMARKS
from motionrec.pose.render.scene import Scene, looking_at
from motionrec.pose.silhouette import outline

SIDE = 252


@pytest.fixture(scope="module")
def ridden_and_bare():
    model = load_model()
    standing = Motion(np.zeros(model.num_betas), np.zeros((1, 3 * model.num_joints)), np.zeros((1, 3)), 1)
    camera = looking_at(np.array([0.25, 0, 1]), np.array([0.25, 7, 1.3]), (SIDE, SIDE), 560)
    scene = Scene.random(2, ridden=True)
    bare = replace(scene, horse=replace(scene.horse, rider=None, worn=scene.horse.worn[:2]))
    return [next(one.film(standing, camera)) for one in (scene, bare)]


def drawn(picture, mass, image=None):
    coarse = cv2.resize(picture.mask.astype(np.float32), (72, 72), interpolation=cv2.INTER_AREA)
    chains = outline(
        picture.image if image is None else image,
        8 * coarse - 4,
        (picture.landmarks + 0.5) / SIDE,
        np.full(len(LANDMARKS), mass),
    )
    return Masks([tuple((SIDE * one).astype(np.int32)[:, None] for one in chains)], (SIDE, SIDE)).image(0)


@pytest.mark.parametrize(("mass", "least", "most"), [(0.9, 0.85, 1), (0.05, 0, 0.1)])
def test_the_trunk_is_closed_under_saddle_and_leg_if_its_landmarks_are_sure(
    ridden_and_bare, mass, least, most
):
    ridden, bare = ridden_and_bare
    mask = drawn(ridden, mass)
    assert least <= mask[bare.mask & ~ridden.mask].mean() <= most
    assert (mask & ~bare.mask).sum() < 0.06 * bare.mask.sum()


def test_edges_follow_the_picture(ridden_and_bare):
    bare = ridden_and_bare[1]
    shifted = np.roll(bare.mask, 2, 1)
    image = np.dstack([np.where(shifted, 40, 200).astype(np.uint8)] * 3)
    assert mask_iou(drawn(bare, 0.9, image), shifted) > mask_iou(bare.mask, shifted) + 0.04
