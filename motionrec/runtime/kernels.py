"""Loops that numba compiles when they are first used, and keeps on the disk."""

from numba import njit

kernel = njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
"""For a loop that fills arrays which it is given.

It should allocate nothing and call no other kernel, NumPy function, `min` or `max`. numba compiles each of
those separately, and the first run would wait several times as long.
"""
