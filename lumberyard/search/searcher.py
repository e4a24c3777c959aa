"""The way into search: from users' patterns and options to their answers, on one snapshot of an index."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar

from lumberyard._util.checks import whole_number
from lumberyard._util.interrupts import interruptible
from lumberyard.errors import InputError, ScanLimitError
from lumberyard.matches import Matches
from lumberyard.search import pipeline
from lumberyard.search.distribution.cluster import Cluster
from lumberyard.search.distribution.shares import Share
from lumberyard.search.engines.tree.bucket import BucketEngine
from lumberyard.search.execution.merging import merge_steps
from lumberyard.search.execution.query import Collector, Query
from lumberyard.search.execution.ranking import rank
from lumberyard.search.request.options import Options
from lumberyard.search.request.pattern import Pattern, stored_pattern
from lumberyard.search.request.preparation import Request, prepare, prepare_all
from lumberyard.search.scope.selection import Selector
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Traffic

Result = TypeVar("Result")
Task = TypeVar("Task")

_COPY_CORRELATION = 0.9999  # a copy of a stored window may have been scaled, or rounded for a text file


class Searcher:
    """Answers searches on one snapshot of an index, in this process or on a cluster. Threads may share it."""

    def __init__(self, snapshot: Snapshot, cluster: Cluster | None = None) -> None:
        self.selector = Selector(snapshot)
        self._cluster = cluster
        self._run = cluster.search if cluster else pipeline.search

    @property
    def snapshot(self) -> Snapshot:
        return self.selector.snapshot

    @property
    def processes(self) -> int:
        """How many processes do its work."""
        return self._cluster.size if self._cluster else 1

    @property
    def has_cluster(self) -> bool:
        return self._cluster is not None

    def map_shares(self, function: Callable[..., Result], *arguments: Any) -> list[Result]:
        """Return `function(searcher, share, *arguments)` for some shares that together hold each segment once.

        Each call runs where its share's samples are, with a searcher that sees this state whole and works in that
        process. A call may be repeated after a failure. The function, its arguments and its result must be picklable.
        """
        if self._cluster:
            return self._cluster.map_shares(self.selector, function, arguments)
        return [function(self, Share(self.selector), *arguments)]

    def homes_of(self, global_offsets: Sequence[int]) -> list[int] | None:
        """Return the number of the process that probably keeps each of these samples, or None if none keeps any."""
        return self._cluster.homes_of(self.selector, global_offsets) if self._cluster else None

    def map_tasks(
        self, function: Callable[["Searcher", Task], Result], tasks: Sequence[Task], homes: Sequence[int] | None = None
    ) -> list[Result]:
        """Return `function(searcher, task)` for each task, as for `map_shares`.

        Each runs in the process that `homes` has for it, unless that is down, or else in whichever is free.
        """
        if self._cluster:
            return self._cluster.map_tasks(self.selector, function, tasks, homes)
        return [function(self, task) for task in tasks]

    @interruptible
    def search(self, patterns: Sequence[Pattern], options: Options) -> list[Matches]:
        """Return the answer for each pattern."""
        began = time.perf_counter()
        deadline = math.inf if options.time_budget is None else began + options.time_budget

        traffic = Traffic()  # of the preparation
        is_stored = partial(self._is_stored, deadline=deadline, traffic=traffic)
        # A pattern makes one request, or one for each step if the series differ in theirs.
        by_pattern = prepare_all(patterns, options, self.selector, is_stored)
        answers = self._run(self.selector, list(chain.from_iterable(by_pattern)), deadline)
        if len(answers) > len(patterns):
            results = iter(answers)
            answers = [merge_steps(list(islice(results, len(own))), options.max_matches) for own in by_pattern]
        seconds = time.perf_counter() - began
        for answer in answers:
            answer.stats.seconds = seconds / len(answers)
            traffic.move_to(answer.stats)
        return answers

    def prepare(self, pattern: Pattern, options: Options) -> list[Request]:
        """Return a pattern as a search would compare it: once, or once for each step if the series differ in theirs."""
        return prepare(pattern, options, self.selector, partial(self._is_stored, deadline=math.inf, traffic=Traffic()))

    def search_like(self, series_id: int, start: int, stop: int, options: Options) -> Matches:
        """Return the matches of a stretch of the index, anywhere but in its own exclusion zone."""
        if options.filter_pattern:
            raise InputError("A pattern from the index has been filtered already. Leave out filter_pattern.")
        return self.search([stored_pattern(self.snapshot, series_id, start, stop, options)], options)[0]

    @interruptible
    def bucket(self, pattern: Pattern, bits: int, k: int | None) -> Matches:
        """Return the indexed entries that have the pattern's iSAX word, nearest first."""
        began = time.perf_counter()
        bits = whole_number("bits", bits, 1, 8)
        length = len(pattern.values)
        windows = list(self.snapshot.settings.windows)
        if pattern.values.ndim > 1 or length not in windows:
            raise InputError(
                f"The pattern has {pattern.values.size} samples, and only the index's windows, {windows}, have words."
            )
        options = Options(k, radius=math.inf, exclusion=0, exact=False, resample_pattern=False)
        traffic = Traffic()
        is_stored = partial(self._is_stored, deadline=math.inf, traffic=traffic)
        (request,) = prepare(pattern, options, self.selector, is_stored)
        scope = self.selector.select(request.filters)
        query = Query(request, Collector(request, scope))
        traffic.move_to(query.stats)
        scope.traffic.move_to(query.stats)
        for window_set in scope.window_sets[0]:
            if window_set.segment and (tree := window_set.segment.trees.get(length)):
                pipeline.screen_and_verify(BucketEngine(query, window_set, tree, bits))
        query.skip(0.0)  # a bucket proves nothing about the windows outside it

        answer = rank(query, scope, self.selector)
        answer.stats.seconds = time.perf_counter() - began
        if not answer:
            answer.notes += ("An empty bucket does not prove that the shape never occurred. --radius can.",)
        if any(length not in segment.trees for segment in self.snapshot.segments):
            answer.notes += ("The latest appends are in no tree, and so in no bucket, until 'lumberyard compact'.",)
        return answer

    def preload(self) -> None:
        """Read and verify every page now."""
        snapshot = self.snapshot
        size = sum(blob.size for blob in snapshot.manifest.blobs())
        if snapshot.store.cache_bytes is not None and size * 1.05 > snapshot.store.cache_bytes:
            raise InputError(f"The index does not fit its cache. Add ?cache={size * 2.2e-6:.0f} to its location.")
        for pages in snapshot.blobs():
            pages.require_all()

    def retire(self) -> None:
        """Drop the pages cached from a remote store. Answers that are still around would keep them alive."""
        self.selector.drop_cached_pages()

    def _is_stored(self, request: Request, deadline: float, traffic: Traffic) -> bool:
        """Whether the index holds a copy of a request's pattern. It looks within the request's filters first."""
        options = Options(1, min_correlation=_COPY_CORRELATION, scan_limit=request.options.scan_limit)
        anywhere = request.filters._replace(
            series=None, where=None, since=None, until=None, every=None, period_origin=None
        )
        for filters in dict.fromkeys([request.filters, anywhere]):
            # The pattern may fit the series only once it is resampled, and the scan limit only within the filters.
            # Any error that applies to the search itself is raised there.
            with suppress(InputError, ScanLimitError):
                (copies,) = self._run(self.selector, [request._replace(options=options, filters=filters)], deadline)
                traffic.round_trips += copies.stats.round_trips
                traffic.bytes_fetched += copies.stats.bytes_fetched
                if copies:
                    return True
        return False
