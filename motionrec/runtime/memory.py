"""Less time spent on managing memory."""

import atexit
import ctypes
import gc
import platform

_TRIM_THRESHOLD = -1  # from glibc's malloc.h
_TOP_PAD = -2
_MMAP_THRESHOLD = -3
_YOUNG_COLLECTIONS = 200


def reuse_freed_memory() -> None:
    """glibc gives back each large tensor; faulting the next one in can cost more than using it."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 256 << 20)
        mallopt(_TRIM_THRESHOLD, 1 << 30)
        mallopt(_TOP_PAD, 64 << 20)  # Other threads have heaps of this size, which are else unmapped.


def collect_rarely() -> None:
    """For a process of our own: going over torch's objects, as they load and at exit, takes seconds."""
    gc.set_threshold(*gc.get_threshold()[:2], _YOUNG_COLLECTIONS)
    atexit.register(gc.freeze)
