"""The workers as a `Searcher`'s cluster."""

import math
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lumberyard._util.arrays import Ints
from lumberyard.matches import Matches, Stats
from lumberyard.search.distribution.head_start import head_starts
from lumberyard.search.distribution.rounds import Exchange, Participant, search_in_rounds
from lumberyard.search.distribution.shares import Share, keys_near
from lumberyard.search.request.preparation import Request
from lumberyard.search.scope.selection import Selector, starts_chosen_by
from lumberyard.search.searcher import Searcher
from lumberyard.workers.calls import Job
from lumberyard.workers.pool import Pool


class _Result(NamedTuple):
    """The value of a part that takes one call."""

    value: Any
    is_last: bool = True


class RayCluster:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._this_thread = threading.local()

    @property
    def size(self) -> int:
        return len(self._pool.members)

    def search(self, selector: Selector, requests: Sequence[Request], deadline: float) -> list[Matches]:
        # The scan limit guards a client from pulling an index, which is just what a worker is there for.
        unlimited = [request._replace(options=replace(request.options, scan_limit=math.inf)) for request in requests]

        def convene(batch: Sequence[Request], earlier_matches: Ints) -> Exchange:
            snapshot = selector.snapshot
            job = Job(self._pool, snapshot, _participate, cost, deadline)
            filters = batch[0].filters
            near = keys_near(snapshot, starts_chosen_by(snapshot, filters)) if filters.is_limited else None
            job.divide((batch, earlier_matches), near)
            return job.round

        with self.metered() as cost:
            begun = head_starts(partial(self.map_tasks, selector, homes=None), selector, unlimited, deadline)
            answers = search_in_rounds(convene, selector, unlimited, deadline, begun)
        for answer in answers:
            answer.stats.round_trips = math.ceil(cost.round_trips / len(answers))
            answer.stats.bytes_fetched = cost.bytes_fetched // len(answers)
            answer.stats.worker_seconds = [seconds / len(answers) for seconds in cost.worker_seconds]
        return answers

    def map_shares(self, selector: Selector, function: Callable[..., Any], arguments: Sequence[Any]) -> list[Any]:
        with self.metered() as cost:
            job = Job(self._pool, selector.snapshot, _on_share, cost, math.inf)
            job.divide((self._pickled(function), arguments))
            return [result.value for result in job.round(None)]

    def map_tasks(
        self, selector: Selector, function: Callable[..., Any], tasks: Sequence[Any], homes: Sequence[int] | None
    ) -> list[Any]:
        pickled = self._pickled(function)
        with self.metered() as cost:
            job = Job(self._pool, selector.snapshot, _on_task, cost, math.inf)
            return [result.value for result in job.spread([(pickled, task) for task in tasks], homes)]

    def homes_of(self, selector: Selector, global_offsets: Sequence[int]) -> list[int]:
        snapshot = selector.snapshot
        shares = self._pool.shares_of(snapshot, self.size)
        near = (keys_near(snapshot, np.array([[offset, offset + 1]])) for offset in global_offsets)
        return [shares.owners[keys[0]] if keys else 0 for keys in near]

    @contextmanager
    def metered(self) -> Iterator[Stats]:
        """Yield stats that count the rounds, bytes and workers' time of this thread's calls during the block."""
        outer: Stats | None = getattr(self._this_thread, "cost", None)
        self._this_thread.cost = cost = Stats()
        try:
            yield cost
        finally:
            self._this_thread.cost = outer
            if outer:
                vars(outer).update(vars(outer.joined(cost)))

    def _pickled(self, function: Callable[..., Any]) -> bytes:
        """Return a function in a form that workers can load, even if they cannot import its module."""
        return self._pool.ray.cloudpickle.dumps(function)


def _participate(searcher: Searcher, share: Share, requests: Sequence[Request], earlier_matches: Ints) -> Participant:
    return Participant(share, requests, earlier_matches)


def _on_share(searcher: Searcher, share: Share, function: bytes, arguments: Sequence[Any]) -> Callable[[None], _Result]:
    return lambda _: _Result(pickle.loads(function)(searcher, share, *arguments))


def _on_task(searcher: Searcher, share: Share, function: bytes, task: Any) -> Callable[[None], _Result]:
    return lambda _: _Result(pickle.loads(function)(searcher, task))
