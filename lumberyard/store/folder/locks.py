"""Locks on files, which the system releases if their process dies."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lumberyard._util.forking import at_fork
from lumberyard._util.system import system

_LOCK_DESCRIPTORS = set[int]()  # of the lock files that this process has open


@contextmanager
def lock_file(path: Path, flags: int = os.O_RDWR | os.O_CREAT) -> Iterator[int]:
    """Yield a file's descriptor, and release any lock on it afterwards.

    A child that is forked meanwhile drops its copy, or it would keep the lock for ever if the parent were killed.
    """
    descriptor = system.open_file(path, flags)
    _LOCK_DESCRIPTORS.add(descriptor)
    try:
        yield descriptor
    finally:
        with suppress(OSError):
            system.unlock(descriptor)  # a child may not have dropped its copy yet
        _LOCK_DESCRIPTORS.discard(descriptor)
        os.close(descriptor)


def lock_alone(descriptor: int, patience: float) -> bool:
    """Wait up to `patience` seconds for an exclusive lock, and return whether it was taken."""
    deadline = time.monotonic() + patience
    while not system.try_lock_alone(descriptor):
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.002)
    return True


def _drop_inherited_locks() -> None:
    """Point each lock's descriptor at the null device. It cannot be closed, since `lock_file` owns its number."""
    while _LOCK_DESCRIPTORS:
        nothing = os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, _LOCK_DESCRIPTORS.pop(), inheritable=False)
        os.close(nothing)


at_fork(after_in_child=_drop_inherited_locks)
