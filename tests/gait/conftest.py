import numpy as np
import pytest

from motionrec.core.points import Keypoints, Markers

NAMES = ("Head", "Withers", "Sacrum", "HFL", "HFR", "HHL", "HHR")
MID_STANCES = {"trot": (0.5, 0, 0, 0.5), "walk": (0.5, 0, 0.25, 0.75), "canter": (0.3, 0, 0, 0.7)}
MID_STANCES["rolling canter"] = (0.17, 0.82, 0.85, 0.49)  # Each pair comes nearer to alternating.


class Stick:
    """A seven-marker horse whose asymmetry is known by construction."""

    @staticmethod
    def markers(
        head=(0, 0), withers=(0, 0), pelvis=(0, 0), gait="trot", fps=60, seconds=8, start=0.1, rocking=160
    ):
        """Each part takes (MinDiff, MaxDiff) in millimetres. At canter the trunk also rocks."""
        time = np.arange(round(seconds * fps)) / fps
        phase = start + 1.5 * time
        rest = [[1.2, 0, 1.6], [0.3, 0, 1.5], [-0.6, 0, 1.5]]
        rest += [[x, y, 0.045] for x in (0.45, -0.7) for y in (0.1, -0.1)]
        positions = np.tile(np.array(rest), (len(time), 1, 1))
        for point, (low, high) in enumerate([head, withers, pelvis]):
            turn = 2 * np.pi * (phase - 0.5 * (point == 2))
            positions[:, point, 2] += (
                low * np.cos(turn) - high * np.sin(turn) - 60 * np.cos(2 * turn)
            ) / 2000
        if "canter" in gait:
            positions[:, 1:3, 2] += np.outer(np.cos(2 * np.pi * phase), [rocking, -rocking]) / 2000
        duty = 0.62 if gait == "walk" else 0.42
        for point, middle in enumerate(MID_STANCES[gait], 3):
            since = (phase - middle + duty / 2) % 1
            swing = ((since - duty) / (1 - duty)).clip(0)
            positions[:, point, 0] += 2 * (duty / 2 - since + swing**2 * (3 - 2 * swing))
            positions[:, point, 2] += 0.1 * np.sin(np.pi * swing) ** 2
        positions[..., 0] += 3 * time[:, None]
        return Markers(positions, NAMES, fps)

    @staticmethod
    def mirrored(markers):
        return Markers(markers.positions[:, [0, 1, 2, 4, 3, 6, 5]] * [1, -1, 1], markers.names, markers.fps)

    @staticmethod
    def filmed(markers, facing=1):
        """From a camera that travels beside it."""
        x, y, z = np.moveaxis(markers.positions * [facing, facing, 1], -1, 0)
        pixels = 2000 * np.stack([x - x[:, 1:2], 1.4 - z], -1) / (5 + y[..., None]) + 900
        return Keypoints(pixels, np.ones(x.shape), markers.names, markers.fps)


@pytest.fixture(scope="session")
def stick():
    return Stick
