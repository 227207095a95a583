"""The normal equations of frames that a penalty on acceleration ties to their neighbours."""

import numpy as np
from jaxtyping import Float
from numpy.lib.stride_tricks import as_strided
from scipy.linalg.lapack import get_lapack_funcs

_REACH = 2
"""The stiffness couples only the three components of one vector."""
_SINGLE_PRECISION_STIFFNESS = 1e6


class Chain:
    """The factors of blockdiag(blocks) + D'D (x) stiffness, where D takes second differences.

    The matrix is banded, so time and memory grow in proportion to the frames.
    """

    def __init__(
        self, blocks: Float[np.ndarray, "frames step step"], stiffness: Float[np.ndarray, "step step"]
    ) -> None:
        frames, size, _ = blocks.shape
        dtype = np.float32 if stiffness.max() < _SINGLE_PRECISION_STIFFNESS else np.float64
        # LAPACK's lower band: for each unknown, its column of the matrix from the diagonal down.
        band: np.ndarray = np.zeros((frames, size, 2 * size + _REACH + 1), dtype)
        by_frame, by_column, by_row = band.strides
        sheared = as_strided(band, blocks.shape, (by_frame, by_column - by_row, by_row))
        np.multiply(blocks, np.triu(np.ones((size, size), blocks.dtype)), out=sheared)
        inner, springs = np.ones(frames - 2), stiffness.astype(float)
        for lag, taps in enumerate(([1, 4, 1], [-2, -2], [1])):
            strengths = np.convolve(inner, taps)
            for skew in range(-_REACH if lag else 0, _REACH + 1):
                if (diagonal := springs.diagonal(skew)).any():
                    unknowns = slice(max(-skew, 0), size - max(skew, 0))
                    band[: frames - lag, unknowns, lag * size + skew] += np.outer(strengths, diagonal)
        factorise, self._solve = get_lapack_funcs(("pbtrf", "pbtrs"), dtype=dtype)
        self._factor, self._failed = factorise(band.reshape(frames * size, -1).T, lower=1, overwrite_ab=1)

    def solve(self, right: Float[np.ndarray, "frames step"]) -> Float[np.ndarray, "frames step"]:
        """Zero if the matrix was not positive definite."""
        if self._failed:
            return np.zeros_like(right)
        return self._solve(self._factor, right.ravel(), lower=1)[0].reshape(right.shape).astype(right.dtype)
