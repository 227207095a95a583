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
    # Points are complex numbers, so that x and y are interpolated together.
    chains = [np.concatenate([chain, chain[:1]]).astype(float).view(complex).ravel() for chain in contours]
    walked = [np.concatenate([[0], np.abs(np.diff(chain)).cumsum()]) for chain in chains]
    spacing = max(sum(along[-1] for along in walked) / SAMPLES, 1.0)
    around = np.array([[0], [-1], [1]]) * max(spacing / 2, 2)
    filled = 0
    for chain, along in zip(chains, walked, strict=True):
        if (count := int(along[-1] / spacing)) < 6:
            continue
        steps = np.arange(count) * along[-1] / count + around
        point, before, after = np.interp(steps - along[-1] * np.floor(steps / along[-1]), along, chain)
        normal = 1j * (after - before) / np.maximum(np.abs(after - before), 1e-9)
        x, y = point.real, point.imag
        inside = (x > 1) & (y > 1) & (x < size[0] - 2) & (y < size[1] - 2)
        # Chains run through the centres of the mask's last pixels.
        edge = (point + 0.5 * normal + (0.5 + 0.5j)) * scale - (0.5 + 0.5j)
        own = samples[:, filled : filled + count]
        own[:4] = edge.real, edge.imag, normal.real, normal.imag
        own[4] = along[-1] / count * scale
        own[2:] *= inside
        filled += count
    return samples
