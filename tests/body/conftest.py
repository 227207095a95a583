from dataclasses import replace

import numpy as np
import pytest

from motionrec.body.load import load_model
from motionrec.body.model import BodyModel


@pytest.fixture(scope="session")
def horse():
    return load_model()


@pytest.fixture(scope="session")
def corrected(horse):
    """The horse with pose blend shapes, as hSMAL has."""
    pose_dirs = np.random.default_rng(0).normal(0, 0.002, (len(horse.template), 3, 315))
    return BodyModel(replace(horse.source, pose_dirs=pose_dirs, shape_dirs=horse.source.shape_dirs[..., :10]))
