"""One search of all shares, in rounds between which they exchange their limits.

In each round, every share searches for a while and reports its best matches. Together those prove a limit that no
share could prove alone, and the next round runs under it. The first round is just long enough for the trees' nearest
leaves. Each later one is a few times as long as all before it, so a long search has few.
"""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Ints
from lumberyard.matches import Matches, Stats
from lumberyard.search.distribution.partial import (
    NO_MATCHES,
    ShareResult,
    ShareSearch,
    joined,
    new_collector,
    rank_shares,
)
from lumberyard.search.distribution.shares import Share
from lumberyard.search.execution.top_k import Limit, Measured, TopK
from lumberyard.search.planner import is_crowded, matches_per_pass
from lumberyard.search.request.preparation import Request, batches_of
from lumberyard.search.scope.selection import Selector

_BATCH = 32  # patterns whose paused searches a share holds at once
_FIRST_SECONDS = 0.0005
_FEWEST_SECONDS = 0.003  # of a later round. A shorter one saves less than it costs.
_GROWTH = 3
_LATE_NOTE = "A worker did not answer within the time budget, so its share of the index was not searched to the end."


class Order(NamedTuple):
    """What a round asks of every share."""

    limits: list[Limit]  # for each request
    seconds: float  # of work, after which it should pause
    seconds_left: float  # of the search's time budget


class Report(NamedTuple):
    """What a share says after a round."""

    window_count: int
    seconds: float  # of work, in all rounds so far
    best: list[Measured]  # for each request, its best matches so far
    results: list[ShareResult] | None  # once it has finished

    @property
    def is_last(self) -> bool:
        return self.results is not None


class Participant:
    """A share's side of the rounds."""

    def __init__(self, share: Share, requests: Sequence[Request], earlier_matches: Ints) -> None:
        self._search = ShareSearch(share, requests, earlier_matches)

    def __call__(self, order: Order) -> Report:
        search = self._search
        collectors = [query.collector for query in search.queries]
        for collector, limit in zip(collectors, order.limits, strict=True):
            collector.top_k.tighten(limit)
            collector.deadline = time.perf_counter() + order.seconds_left
        if search.advance(order.seconds):
            results = search.results()
            return Report(search.scope.window_count, search.seconds, [result.measured for result in results], results)
        best = [collector.top_k.matches() for collector in collectors]
        return Report(search.scope.window_count, search.seconds, best, None)


# Runs a round on each share that has not finished. A share that is silent past the deadline has None for its report.
Exchange = Callable[[Order], Sequence[Report | None]]
# Makes a `Participant` of each share, with these arguments.
Convene = Callable[[Sequence[Request], Ints], Exchange]


def search_in_rounds(
    convene: Convene,
    selector: Selector,
    requests: Sequence[Request],
    deadline: float,
    head_starts: Mapping[int, Matches | Limit] | None = None,
) -> list[Matches]:
    """Return the answer to each request, as `pipeline.search` would. Some may have one, or a limit, already."""
    answers = {number: one for number, one in (head_starts or {}).items() if isinstance(one, Matches)}
    limits = {number: one for number, one in (head_starts or {}).items() if not isinstance(one, Matches)}
    search = _Search(convene, selector, deadline)
    for all_alike in batches_of(requests, selector.snapshot):
        alike = [number for number in all_alike if number not in answers]
        for first in range(0, len(alike), _BATCH):
            numbers = alike[first : first + _BATCH]
            batch = [requests[number] for number in numbers]
            results = search.one_pass(batch, first_limits=[*map(limits.get, numbers)]) or map(
                search.several_passes, batch
            )
            answers.update(zip(numbers, map(partial(rank_shares, selector), batch, results), strict=True))
    return [answers[number] for number in range(len(requests))]


class _Search(NamedTuple):
    convene: Convene
    selector: Selector
    deadline: float

    def one_pass(
        self,
        requests: Sequence[Request],
        earlier_matches: Ints = NO_MATCHES,
        may_give_up: bool = True,
        first_limits: Sequence[Limit | None] = (),
    ) -> list[ShareResult]:
        """Return each request's joined result, or none at all if the planner would take several passes."""
        exchange = self.convene(requests, earlier_matches)
        top_ks = [new_collector(self.selector, request).top_k for request in requests]
        for top_k, limit in zip(top_ks, first_limits, strict=False):
            top_k.tighten(limit or top_k.limit)
        finished: list[list[ShareResult]] = []
        seconds = _FIRST_SECONDS if top_ks[0].k else math.inf
        while True:
            answers = exchange(Order([top_k.limit for top_k in top_ks], seconds, self.deadline - time.perf_counter()))
            reports = [report for report in answers if report]
            finished += [report.results for report in reports if report.results]
            if len(reports) == len(answers) and all(report.is_last for report in reports):
                return [joined(*results) for results in zip(*finished, strict=True)]

            for top_k, *best in zip(top_ks, *(report.best for report in reports), strict=True):
                top_k.add_all(best)
            if len(reports) < len(answers):
                return [joined(_unfinished(top_k), *results) for top_k, *results in zip(top_ks, *finished, strict=True)]
            windows = sum(report.window_count for report in reports)
            if may_give_up and is_crowded(windows, len(requests[0].values), top_ks[0].exclusion, top_ks[0].k):
                return []
            may_give_up = False
            seconds = max(_GROWTH * max(report.seconds for report in reports), _FEWEST_SECONDS)

    def several_passes(self, request: Request) -> ShareResult:
        """Find a few matches at a time, and cut their exclusion zones out of the next pass, as the planner does."""
        scope = self.selector.select(request.filters)
        found = new_collector(self.selector, request).top_k
        wanted = found.k or 0
        matches = NO_MATCHES
        stats = Stats()
        engines = set[str]()
        while True:
            k = matches_per_pass(scope, found.exclusion, wanted)
            this_pass = request._replace(options=replace(request.options, k=k, exact=True, epsilon=None))
            (result,) = self.one_pass([this_pass], matches, may_give_up=False)
            stats = stats.joined(result.stats)
            engines |= result.engines
            chooser = TopK(k, found.exclusion, result.limit[0])
            chooser.add(result.measured)
            new_matches = chooser.matches()
            found.add(new_matches)
            matches = np.append(matches, new_matches[1])
            scope = scope.without(new_matches[1], found.exclusion)
            wanted -= k
            if len(new_matches[1]) < k or result.unseen is not None or not (wanted and scope.window_sets[0]):
                return ShareResult(found.within_limit(), found.limit, result.unseen, stats, engines, result.notes)


def _unfinished(top_k: TopK) -> ShareResult:
    """Return a result that has what was reported so far, and proves nothing about the other windows."""
    return ShareResult(top_k.within_limit(), top_k.limit, 0.0, Stats(), set(), (_LATE_NOTE,))
