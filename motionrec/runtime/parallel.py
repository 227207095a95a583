"""Sharing NumPy's work among the cores, without loading torch."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_WORKERS = 4
"""More would wait for the interpreter's lock, and each takes memory."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """On small matrices, BLAS's own threads spend longer waiting for each other than they save."""
    with threadpool_limits(1, "blas"):
        yield


def on_cores(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`map` on a few threads; no more than `OMP_NUM_THREADS`, if that is set."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    workers = min(len(items), usable_cores(), MAX_WORKERS, int(limit) if limit.isdecimal() else MAX_WORKERS)
    if workers < 2:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(workers) as pool:
        yield from pool.map(function, items)
