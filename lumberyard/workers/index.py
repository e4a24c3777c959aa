"""An index whose questions are answered by search workers."""

import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from lumberyard._util.checks import real_number, whole_number
from lumberyard._util.times import Moment
from lumberyard.errors import DamagedIndexError, InputError
from lumberyard.index import StoredIndex
from lumberyard.index.warmup import ensure_compiled
from lumberyard.matches import Matches
from lumberyard.questions.answer import Answer
from lumberyard.questions.question import Question
from lumberyard.search.request.options import Options
from lumberyard.search.request.pattern import Pattern
from lumberyard.search.searcher import Searcher
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Location
from lumberyard.workers.cluster import RayCluster
from lumberyard.workers.pool import Pool, WorkerStatus

Result = TypeVar("Result")

MOST_WORKERS = 1000
_LONG_SECONDS = 1.0  # a quicker question is simply asked again, since a pin makes writers keep and sweep their files


class WorkerIndex(StoredIndex):
    """It reads names and times, and makes changes, in this process. Searching is all done by its workers."""

    def __init__(
        self, location: Location, ray: str, workers: int | None = None, worker_cache: float | None = None
    ) -> None:
        if not isinstance(ray, str) or not ray:
            raise InputError(f"ray must be 'local' or the address of a Ray cluster, not {ray!r}.")
        count = None if workers is None else whole_number("workers", workers, 1, MOST_WORKERS)
        megabytes = None if worker_cache is None else real_number("worker_cache", worker_cache, 0.001, 1e9)
        self._pool = Pool(ray, count, None if megabytes is None else int(megabytes * 1e6))
        self._cluster = RayCluster(self._pool)
        super().__init__(location)
        ensure_compiled()  # or each worker on this machine would compile the same kernels, all at once
        self._pool.start()
        self._end_workers = weakref.finalize(self, self._pool.close)

    def workers(self) -> list[WorkerStatus]:
        """Return how each worker is, as of at most a second ago."""
        return self._pool.status()

    def resize(self, workers: int) -> None:
        """Start or end workers until there are so many. Only the segments that even out their shares move."""
        self._pool.resize(whole_number("workers", workers, 1, MOST_WORKERS))

    def preload(self) -> None:
        """Wait until each worker has its share on its disk, unless that exceeds its cache."""
        self._pool.await_shares()

    def close(self) -> None:
        super().close()
        self._end_workers()

    def _searcher_for(self, snapshot: Snapshot) -> Searcher:
        self._pool.follow(snapshot)
        return Searcher(snapshot, self._cluster)

    def _search(self, patterns: list[Pattern], options: Options) -> list[Matches]:
        return self._on_one_state(_within_budget(partial(super()._search, patterns), options))

    def _search_like(self, name: str, start: Moment, stop: Moment, options: Options) -> Matches:
        return self._on_one_state(_within_budget(partial(super()._search_like, name, start, stop), options))

    def _answer(self, question: Question) -> Answer:
        with self._cluster.metered() as cost:
            answer = self._on_one_state(_within_budget(super()._answer, question))
        answer.stats.round_trips = cost.round_trips
        answer.stats.bytes_fetched = cost.bytes_fetched
        answer.stats.worker_seconds = cost.worker_seconds
        return answer

    def _on_one_state(self, ask: Callable[[], Result]) -> Result:
        """Return an answer, which is asked for again on the newest state if a worker finds this one gone.

        This process may still have the files of a state that a writer has deleted, but a worker cannot open them.
        Under steady ingest a long question would lose every state in turn, so its next one is pinned.
        """
        began = time.monotonic()
        with ExitStack() as pins:
            while True:
                asked_of = self.snapshot.content
                try:
                    return ask()
                except DamagedIndexError:
                    if time.monotonic() - began >= _LONG_SECONDS:
                        pins.enter_context(self._store.pinned())
                    self.refresh()
                    if self.snapshot.content == asked_of:
                        raise


def _within_budget(ask: Callable[[Any], Result], options: Any) -> Callable[[], Result]:
    """Return a function that asks with these options, and each time with what is left of their time budget."""
    budget = getattr(options, "time_budget", None)
    if budget is None:
        return partial(ask, options)
    deadline = time.monotonic() + budget
    return lambda: ask(replace(options, time_budget=max(deadline - time.monotonic(), 0.0)))
