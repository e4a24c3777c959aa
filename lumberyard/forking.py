"""Keeping a forked child usable. Only the forking thread lives on there, so no other thread's lock is ever released."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property


class ForkSafeLock:
    """A lock that is free in a forked child, whichever of the parent's threads held it."""

    def __init__(self) -> None:
        self._by_process: dict[int, threading.Lock] = {}

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._by_process.setdefault(os.getpid(), threading.Lock()):
            yield


def _free_cached_properties() -> None:
    """Before Python 3.12, a `cached_property` holds a lock while it computes, and all instances share that lock."""
    modules = [module for name, module in sys.modules.items() if name.startswith("lumberyard.")]
    classes = {one for module in modules for one in vars(module).values() if isinstance(one, type)}
    for member in (member for one in classes for member in vars(one).values()):
        if isinstance(member, cached_property):
            vars(member)["lock"] = threading.RLock()


if sys.version_info < (3, 12):
    os.register_at_fork(after_in_child=_free_cached_properties)
