"""Compiling every kernel of the engine at once, so that no later search stalls."""

import logging
import os
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from lumberyard._util.interrupts import interruptible, interrupts_between_passes
from lumberyard._util.threads import one_core
from lumberyard.compiled.cache import warmup_folders
from lumberyard.readers import Survey
from lumberyard.search.request.options import Options
from lumberyard.search.request.pattern import Pattern
from lumberyard.search.searcher import Searcher
from lumberyard.series import Series
from lumberyard.snapshot.checks import verify_values
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store.manifest import Settings
from lumberyard.store.memory import MemoryStore
from lumberyard.write.build import build_index
from lumberyard.write.ingest.points import Point, Points, plan_points

_log = logging.getLogger("lumberyard.compiling")
_COMPLETE = "complete"  # a file that says that all the kernels are there

has_begun = threading.Event()  # whether this process compiles them all itself


@cache
@interruptible
def ensure_compiled() -> None:
    """Compile the kernels now, unless this machine's cache holds them already."""
    if is_compiled():
        return
    has_begun.set()
    announce_compiling()
    # The compiler's objects are also finalised between two kernels. Only the main thread hears Ctrl-C.
    with interrupts_between_passes(), one_core():
        run_every_kernel()
    if folder := writable_folder():
        with suppress(OSError):
            (folder / _COMPLETE).touch()


def is_compiled() -> bool:
    return any((folder / _COMPLETE).exists() for folder in warmup_folders(__name__))


def writable_folder() -> Path | None:
    """Return the folder for notes on this version's kernels, or None if machine code cannot be saved."""
    return next((folder for folder in warmup_folders(__name__) if os.access(folder, os.W_OK)), None)


@cache
def announce_compiling() -> None:
    once = "Compiling what this needs. That happens once on each machine, and takes some seconds."
    always = "Compiling what this needs, in every run. Set NUMBA_CACHE_DIR to a writable folder to do it once."
    _log.warning(once if writable_folder() else always)


def run_every_kernel() -> None:
    """Build and search small indexes, with data that calls each kernel once."""
    store = MemoryStore()
    walk = np.random.default_rng(0).standard_normal(20_000).cumsum()
    # Every search ends in these kernels. They come first, while a first use in another process is busy with its own.
    build_index(store, Survey([Series("walk", walk[:20])]), Settings(()))
    Searcher(Snapshot.newest(store)).search([Pattern(walk[:8])], Options(k=1))
    ramp = np.arange(20_000) + 1e-3 * walk  # too even for float32
    events = Series("events", walk[:99], np.arange(99) ** 2)
    series = [Series("walk", walk, np.arange(len(walk))), Series("ramp", ramp), events]
    build_index(store, Survey(series), Settings((32,)), overwrite=True)
    searcher = Searcher(Snapshot.newest(store))
    plan_points(searcher.snapshot, Points.of(Point(name, 0, 0.0) for name in "abcd"))
    searcher.search([*map(Pattern, (walk[:32], walk[:8], walk[:400], np.zeros(8)))], Options(k=1))
    searcher.search([Pattern(ramp[:100])], Options(radius=1))
    searcher.search([Pattern(walk[:32])], Options(k=1, exact=False))
    searcher.search([Pattern(walk[:32])], Options(k=1, time_budget=1e9))  # which takes its rounds in Python
    (segment,) = searcher.snapshot.segments
    verify_values(segment.column.verifier.checks, 0, 1, np.zeros(1, np.int64), 1)  # only a folder needs it
    searcher.bucket(Pattern(walk[:32]), bits=3, k=1)
    for options in (Options(k=1, normalize=False), Options(k=1, dtw=2)):
        searcher.search([Pattern(walk[:400])], options)
    noise = np.random.default_rng(0).standard_normal((10_000, 128))
    build_index(store, Survey([Series("", noise[1:])]), Settings((128,), whole=True), overwrite=True)
    with one_core():  # so that the first rows show it to be noise before the last are screened
        Searcher(Snapshot.newest(store)).search([Pattern(noise[0])], Options(k=1, normalize=False))
        Searcher(Snapshot.newest(store)).search([*map(Pattern, noise[:8])], Options(k=1))
