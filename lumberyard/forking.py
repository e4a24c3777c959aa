"""Keeping a forked child usable. Only the forking thread lives on there, so no other thread's lock is ever released."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property

from lumberyard.errors import InputError

_POLARS_PATIENCE = 5.0  # seconds for a task of microseconds
_inherited_polars = False


class ForkSafeLock:
    """A lock that is free in a forked child, whichever of the parent's threads held it."""

    def __init__(self) -> None:
        self._by_process: dict[int, threading.Lock] = {}

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._by_process.setdefault(os.getpid(), threading.Lock()):
            yield


def check_polars_works() -> None:
    """Raise an error, rather than hang, in a forked child that has Polars' thread pool but not its threads."""
    if _inherited_polars and not _polars_answers(os.getpid()):
        raise InputError(
            "Polars, which reads tables, cannot run in a process that was forked after it had been used. Start "
            "processes with multiprocessing.get_context('spawn'), or read the data before the fork, with `survey`."
        )


@cache
def _polars_answers(process_id: int) -> bool:
    probe = threading.Thread(target=sys.modules["polars"].read_csv, args=[b"a\n1\n"], daemon=True)
    probe.start()
    probe.join(_POLARS_PATIENCE)
    return not probe.is_alive()


def _note_inherited_polars() -> None:
    global _inherited_polars
    _inherited_polars = "polars" in sys.modules


def _free_cached_properties() -> None:
    """Before Python 3.12, a `cached_property` holds a lock while it computes, and all instances share that lock."""
    modules = [module for name, module in sys.modules.items() if name.startswith("lumberyard.")]
    classes = {one for module in modules for one in vars(module).values() if isinstance(one, type)}
    for member in (member for one in classes for member in vars(one).values()):
        if isinstance(member, cached_property):
            vars(member)["lock"] = threading.RLock()


os.register_at_fork(after_in_child=_note_inherited_polars)
if sys.version_info < (3, 12):
    os.register_at_fork(after_in_child=_free_cached_properties)
