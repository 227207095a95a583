"""A mask's outline as evenly spaced samples."""

import numpy as np
from jaxtyping import Float

from motionrec.core.camera import Size
from motionrec.core.masks import Contours

SAMPLES = 500


def sample_outline(contours: Contours, size: Size, scale: float) -> Float[np.ndarray, "5 samples"]:
    """Rows of x, y, the outward normal and the length of outline that each sample stands for.

    Where the mask meets the picture's edge it has no outline, and the last three rows are 0.
    `scale` is the camera's pixels to the mask's.
    """
    samples = np.zeros((5, SAMPLES), np.float32)
    chains = [np.vstack([chain[:, 0], chain[:1, 0]]).astype(float) for chain in contours]
    walked = [np.concatenate([[0], np.hypot(*np.diff(chain, axis=0).T).cumsum()]) for chain in chains]
    spacing = max(sum(along[-1] for along in walked) / SAMPLES, 1.0)
    filled = 0
    for chain, along in zip(chains, walked, strict=True):
        if (count := int(along[-1] / spacing)) < 6:
            continue
        steps = (
            np.arange(count) * along[-1] / count + np.array([[0], [-1], [1]]) * max(spacing / 2, 2)
        ) % along[-1]
        (x, *around_x), (y, *around_y) = (np.interp(steps, along, axis) for axis in chain.T)
        normal = np.array([around_y[0] - around_y[1], around_x[1] - around_x[0]])
        normal /= np.hypot(*normal).clip(1e-9)
        inside = (x > 1) & (y > 1) & (x < size[0] - 2) & (y < size[1] - 2)
        # Chains run through the centres of the mask's last pixels.
        edge = (np.array([x, y]) + 0.5 * normal + 0.5) * scale - 0.5
        samples[:, filled : filled + count] = [*edge, *normal * inside, inside * along[-1] / count * scale]
        filled += count
    return samples
