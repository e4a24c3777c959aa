"""Keeping a forked child usable. Only the forking thread lives on in it, so other threads' locks stay locked."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import cached_property, wraps
from typing import ParamSpec, TypeVar

from lumberyard.errors import InputError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_POLARS_PATIENCE = 3.0  # seconds without any work done, after which Polars counts as hung
_inherited_polars = False


def at_fork(**hooks: Callable[[], object]) -> None:
    """Call `os.register_at_fork`, on systems that can fork."""
    if sys.platform != "win32":
        os.register_at_fork(**hooks)


class ForkSafeLock:
    """A lock that is free in a forked child, whichever of the parent's threads held it."""

    def __init__(self) -> None:
        self._by_process: dict[int, threading.Lock] = {}

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._by_process.setdefault(os.getpid(), threading.Lock()):
            yield


def unless_polars_hangs(read: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make a read raise an error, rather than hang, in a forked child that has Polars' pool but not its threads.

    Many reads need none of those threads, so the read is tried, and given up only once it has stopped working.
    """

    @wraps(read)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if not _inherited_polars:
            return read(*arguments, **keywords)
        reading = _in_daemon_thread(lambda: read(*arguments, **keywords))
        if wait([reading], 1).done:
            return reading.result()
        # A read may also be idle because its pipe is slow. This trivial one finishes unless Polars is hung.
        probe = _in_daemon_thread(lambda: sys.modules["polars"].read_csv(b"a\n1\n"))
        while not reading.done():
            cpu_time = time.process_time()
            is_waiting = wait([reading], _POLARS_PATIENCE).not_done and time.process_time() - cpu_time < 0.01
            if is_waiting and not probe.done():
                raise InputError(
                    "Polars, which reads tables, cannot run in a process that was forked after it had been used. Start "
                    "processes with multiprocessing.get_context('spawn'), or read the data before the fork, with "
                    "`survey`."
                )
        return reading.result()

    return call


def _in_daemon_thread(work: Callable[[], Result]) -> Future[Result]:
    """Start the work and return its future. An executor's thread would keep the process alive if the work hung."""
    future = Future[Result]()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _note_inherited_polars() -> None:
    global _inherited_polars
    _inherited_polars = "polars" in sys.modules


def _free_cached_properties() -> None:
    """Replace the locks of cached properties. Before Python 3.12, each holds one for all instances as it computes."""
    modules = [module for name, module in sys.modules.items() if name.startswith("lumberyard.")]
    classes = {value for module in modules for value in vars(module).values() if isinstance(value, type)}
    for cls in classes:
        for member in vars(cls).values():
            if isinstance(member, cached_property):
                vars(member)["lock"] = threading.RLock()


at_fork(after_in_child=_note_inherited_polars)
if sys.version_info < (3, 12):
    at_fork(after_in_child=_free_cached_properties)
