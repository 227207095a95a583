"""What NumPy and torch spell differently, for formulas that serve both. NumPy's callers never load torch."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""A NumPy array or a torch tensor."""


def library(array: Array) -> Any:
    """The module `numpy` or `torch`, whichever the array belongs to."""
    if isinstance(array, np.ndarray | np.generic):
        return np
    import torch

    return torch


def like(other: Array, values: Any) -> Array:
    """The numbers as an array of the other's library, precision and device."""
    if library(other) is np:
        return np.asarray(values, np.result_type(other, np.float32))
    return other.new_tensor(values)


def to_numpy(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.detach().cpu().numpy()


def contiguous(array: Array) -> Array:
    return np.ascontiguousarray(array) if isinstance(array, np.ndarray) else array.contiguous()


def take(values: Array, indices: Array, axis: int = 0) -> Array:
    """As indexing that axis, which both libraries do more slowly.

    Indexing a tensor also sums its gradient in the order in which threads arrive, which no seed fixes.
    """
    if isinstance(values, np.ndarray):
        return values.take(indices, axis)
    return values.index_select(axis, indices.flatten()).unflatten(axis, indices.shape)
