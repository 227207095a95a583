"""Loops that numba compiles when they are first used, and keeps on the disk."""

from numba import njit

kernel = njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False)
"""For a loop that fills arrays which it is given.

It cannot allocate, and so counts no references, which would slow a loop over small slices eightfold. It
should call no other kernel, NumPy function, `min` or `max`: numba compiles each of those separately.
"""
