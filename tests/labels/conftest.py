import numpy as np
import pytest

from motionrec.core.tubes import Tube
from motionrec.io.video import write_video


@pytest.fixture
def tube():
    def make(label="walk", start=0, frames=4, box=(8, 8, 24, 40), score=1.0):
        return Tube(label, start, np.tile(np.array(box, float), (frames, 1)), score)

    return make


@pytest.fixture
def film():
    """Write a 64x48 video in which frame n has the grey level 10 n."""

    def make(path, frames=10):
        with write_video(path, (64, 48), 25) as writer:
            for frame in range(frames):
                writer.write(np.full((48, 64, 3), 10 * frame, np.uint8))
        return path

    return make
