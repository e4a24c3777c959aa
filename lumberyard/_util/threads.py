"""One pool for all parallel work. Kernels release the GIL, so threads use every core."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import numpy as np

from lumberyard._util.arrays import Array

Task = TypeVar("Task")
Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_MAX_KEPT_SCRATCH = 1 << 25


class _ThreadState(threading.local):
    sharing_work = False
    scratch = np.empty(0, np.uint8)


_this_thread = _ThreadState()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(CORES - 1, 1), thread_name_prefix="lumberyard")


os.register_at_fork(after_in_child=_pool.cache_clear)


def free_cores() -> int:
    """How many threads a `parallel_map` from here would use."""
    return 1 if _this_thread.sharing_work else CORES


@contextmanager
def one_core() -> Iterator[None]:
    """For work that is already one of many at once."""
    before = _this_thread.sharing_work
    _this_thread.sharing_work = True
    try:
        yield
    finally:
        _this_thread.sharing_work = before


def scratch(count: int, dtype: type) -> Array:
    """Room, aligned to cache lines, that is this thread's until it asks again. Fresh memory is slow to touch."""
    room = _this_thread.scratch
    size = count * np.dtype(dtype).itemsize
    if len(room) < size:
        room = np.empty(size + 64, np.uint8)
        room = room[-room.ctypes.data % 64 :]
        if len(room) <= _MAX_KEPT_SCRATCH:
            _this_thread.scratch = room
    return room[:size].view(dtype)


def parallel_map(work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """`[work(task) for task in tasks]`, started in order on all cores.

    The caller works too, and waits only for helpers that have begun. So a busy pool delays nobody.
    """
    helpers = min(free_cores(), len(tasks)) - 1
    if helpers < 1:
        return [work(task) for task in tasks]

    results: dict[int, Result] = {}
    unclaimed = iter(range(len(tasks)))

    def drain() -> None:
        try:
            with one_core():
                for number in unclaimed:
                    results[number] = work(tasks[number])
        finally:
            for _ in unclaimed:  # after an error, leave nothing for the others
                pass

    futures = [_pool().submit(drain) for _ in range(helpers)]
    try:
        drain()
    finally:
        failures = [future.exception() for future in futures if not future.cancel()]
    for failure in filter(None, failures):
        raise failure
    return [results[number] for number in range(len(tasks))]
