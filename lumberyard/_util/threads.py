"""One pool for all parallel work. Kernels release the GIL, so threads use every core."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np

from lumberyard._util.arrays import Array
from lumberyard._util.forking import at_fork

Task = TypeVar("Task")
Result = TypeVar("Result")
# What `itertools.starmap` does. Work that takes one can be given Spark's in its place.
Starmap = Callable[[Callable[..., Any], Sequence[tuple[Any, ...]]], Iterable[Any]]

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_MAX_KEPT_SCRATCH = 1 << 25


class _ThreadState(threading.local):
    sharing_work = False
    scratch = np.empty(0, np.uint8)


_this_thread = _ThreadState()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(CORES - 1, 1), thread_name_prefix="lumberyard")


at_fork(after_in_child=_pool.cache_clear)


def free_cores() -> int:
    """Return how many threads a `parallel_map` would use if this thread called it now."""
    return 1 if _this_thread.sharing_work else CORES


@contextmanager
def one_core() -> Iterator[None]:
    """Make `parallel_map` run serially inside the block, for work that is already one of many parallel tasks."""
    before = _this_thread.sharing_work
    _this_thread.sharing_work = True
    try:
        yield
    finally:
        _this_thread.sharing_work = before


def scratch(count: int, dtype: type) -> Array:
    """Return an uninitialised array, aligned to cache lines, that is valid until this thread asks for another.

    The memory is reused between calls, because fresh memory is slow to touch.
    """
    buffer = _this_thread.scratch
    size = count * np.dtype(dtype).itemsize
    if len(buffer) < size:
        buffer = np.empty(size + 64, np.uint8)
        buffer = buffer[-buffer.ctypes.data % 64 :]
        if len(buffer) <= _MAX_KEPT_SCRATCH:
            _this_thread.scratch = buffer
    return buffer[:size].view(dtype)


def in_background(work: Callable[[], object]) -> None:
    """Have a helper do brief work that nobody waits for. An error in it is dropped."""
    _pool().submit(work)


def parallel_map(work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """Return `[work(task) for task in tasks]`, with the tasks started in order on all cores.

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
