"""Asking the search engine for the nearest neighbours of some windows of the index."""

import math
import weakref
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Floats, Ints
from lumberyard._util.threads import one_core, parallel_map
from lumberyard.discovery.pairs import Pairs
from lumberyard.discovery.tape import Tape
from lumberyard.search.execution.channels import MultichannelQuery
from lumberyard.search.execution.query import Collector, PatternQuery, Query
from lumberyard.search.execution.top_k import Measured, TopK
from lumberyard.search.pipeline import screen_and_verify
from lumberyard.search.planner import plan
from lumberyard.search.request.options import Options
from lumberyard.search.request.preparation import Request
from lumberyard.search.scope.selection import Scope, Selector
from lumberyard.search.scope.window_sets import without_empty

_MIN_SHARED_WINDOWS = 1 << 17  # a search among fewer is mostly Python, so threads would only queue for the interpreter

# What a search costs one core, for choosing between searches and other work.
_SECONDS_PER_SEARCH = 4e-4
_SECONDS_PER_WINDOW = 8e-10
_SECONDS_PER_WHOLE_SERIES = 1e-9


class Found(NamedTuple):
    """One window's nearest neighbours, nearest first. Each lies outside the exclusion zones of those before it."""

    distances: Floats
    offsets: Ints


class _AbandoningTopK(TopK):
    """Ends a search once it has a match nearer than `enough`. The engines stop as they do when time runs out."""

    def __init__(self, collector: Collector, enough: float) -> None:
        super().__init__(collector.top_k.k, collector.top_k.exclusion, collector.top_k.limit[0])
        self._collector = weakref.proxy(collector)
        self._enough = enough

    def add(self, measured: Measured) -> None:
        super().add(measured)
        if len(measured[0]) and measured[0].min() < self._enough:
            self._collector.deadline = -math.inf


class NeighborSearch:
    """Searches among the possible neighbours of some pairs, with whichever engines the planner chooses."""

    def __init__(self, selector: Selector, pairs: Pairs) -> None:
        self._selector = selector
        self._pairs = pairs
        self._selected: Scope | None = None
        self._restricted: Scope | None = None

    def nearest(
        self, tape: Tape, positions: Ints, k: int = 1, radius: float | Floats = math.inf, enough: float = 0.0
    ) -> list[Found]:
        """Return up to k neighbours for each of these windows of a tape, within one radius or each one's own.

        A search is abandoned once it has one that is nearer than `enough`, which then need not be the nearest.
        """
        pairs = self._pairs
        rules = pairs.rules
        requests = []
        radii = np.broadcast_to(radius, len(positions))
        for position, offset, own in zip(positions, tape.offsets_of(positions).tolist(), radii.tolist(), strict=True):
            window = tape.values[:, position : position + rules.length]
            options = Options(k, radius=own, exclusion=rules.exclusion, normalize=not rules.is_raw, scan_limit=math.inf)
            requests.append(
                Request(window.T if pairs.alignment else window[0], options, pairs.neighbor_filters, offset)
            )
        scope = self._scope()

        def search_past(request: Request) -> Found:
            assert request.source is not None
            past = [request.source - request.source % rules.series_spacing, request.source - rules.exclusion]
            return _search([request], self._within(scope, np.array([past])), enough)[0]

        is_small = pairs.count(pairs.neighbors) * pairs.channel_count < _MIN_SHARED_WINDOWS and not scope.is_remote
        with one_core() if is_small else nullcontext():
            return parallel_map(search_past, requests) if rules.past_only else _search(requests, scope, enough)

    def _scope(self) -> Scope:
        """Return the scope that holds just the neighbours. It is made anew if the selector has emptied its cache."""
        selected = self._selector.select(self._pairs.neighbor_filters)
        if selected is not self._selected or self._restricted is None:
            self._selected = selected
            self._restricted = self._within(selected, self._pairs.neighbors)
        return self._restricted

    def _within(self, scope: Scope, windows: Ints) -> Scope:
        by_channel = []
        for channel, window_sets in enumerate(scope.window_sets):
            allowed = intervals.union(self._pairs.in_channel(windows, channel)) if scope.alignment else windows
            by_channel.append(without_empty([window_set.restricted(allowed) for window_set in window_sets]))
        return scope._replace(window_sets=by_channel)


def search_cost(pairs: Pairs) -> float:
    """Return about how many seconds of one core the search for one window's neighbours takes."""
    each = _SECONDS_PER_WHOLE_SERIES if pairs.step > 1 else _SECONDS_PER_WINDOW
    return pairs.channel_count * (_SECONDS_PER_SEARCH + each * pairs.count(pairs.neighbors))


def _search(requests: list[Request], scope: Scope, enough: float) -> list[Found]:
    queries: list[PatternQuery] = []
    for request in requests:
        collector = Collector(request, scope)
        collector.top_k = _AbandoningTopK(collector, enough)
        queries.append(MultichannelQuery(request, collector, scope) if scope.alignment else Query(request, collector))
    for engines in plan(queries, scope):
        parallel_map(screen_and_verify, engines)
    return [Found(*query.collector.top_k.matches()[:2]) for query in queries]
