"""Sharing the cores among torch, OpenCV and threads of our own."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import cv2
import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def torch_threads(count: int | None) -> Iterator[None]:
    """None leaves the number as it is."""
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def opencv_threads(count: int) -> Iterator[None]:
    before = cv2.getNumThreads()
    cv2.setNumThreads(count)
    try:
        yield
    finally:
        cv2.setNumThreads(before)


@contextmanager
def shared_threads(workers: int) -> Iterator[int]:
    """Each of `workers` gets its share of torch's threads; one that waits for a busy core stalls them all."""
    threads = torch.get_num_threads()
    share = max(1, threads // workers)
    with torch_threads(share), opencv_threads(max(1, threads // 4)):
        yield share


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Iterator[Result]:
    """As `map`, on threads that share the cores, while the calling thread makes the next item."""
    pending: deque[Future[Result]] = deque()
    with shared_threads(workers) as share:
        pool = _lasting_pool(workers, share, os.getpid())
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@cache
def _lasting_pool(workers: int, share: int, process: int) -> ThreadPoolExecutor:
    """Threads that serve one video after another, because cuDNN plans each layer anew in every new thread."""
    return ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(share,))
