"""Verification: candidates are measured from their stored samples, and those within the limit are collected."""

from collections.abc import Iterable

from lumberyard.search.execution.measuring import measure, measure_best_first
from lumberyard.search.execution.query import Candidates
from lumberyard.search.execution.thinning import measure_with_thinning


def verify(stream: Iterable[Candidates]) -> None:
    """Verify each list of candidates before taking the next, so that the engine goes on under a tighter limit."""
    for query, window_set, starts, bounds, chunk in stream:
        if not len(starts):
            continue
        if bounds is None:
            query.accept(measure(query, window_set, starts, query.limit))
        elif chunk:
            measure_with_thinning(query, window_set, chunk, bounds, starts)
        else:
            measure_best_first(query, window_set, bounds, starts)
