"""Turning a finished query into its answer."""

import math
from collections.abc import Callable

import numpy as np

from lumberyard._util.arrays import Array
from lumberyard.matches import Matches
from lumberyard.search.execution.query import Collector, PatternQuery
from lumberyard.search.request.preparation import Request
from lumberyard.search.scope.alignment import read_window
from lumberyard.search.scope.selection import Scope, Selector

_ENGINES = ("global", "tree", "summary", "fft", "envelope", "direct", "flat")


def rank(query: PatternQuery, scope: Scope, selector: Selector) -> Matches:
    """Return the query's matches, best first, with what was proved about any windows that it skipped."""
    alignment = scope.alignment

    def read(series_id: int, start: int, length: int) -> Array:
        return read_window(selector.snapshot, alignment, series_id, start, length)

    unseen = unseen_distance(query.collector.last_pass or query)
    return answer_of(query.request, query.collector, unseen, scope.notes, selector, read)


def answer_of(
    request: Request,
    collector: Collector,
    unseen: float | None,
    scope_notes: tuple[str, ...],
    selector: Selector,
    read: Callable[[int, int, int], Array],
) -> Matches:
    """Return the matches that were collected, given how near a skipped window may be.

    The answer reads names and samples later, through the selector, so that it keeps no cached pages alive.
    """
    distances, global_offsets, correlations = collector.top_k.matches()
    ids, starts = np.divmod(global_offsets, selector.snapshot.series_spacing)
    collector.stats.engine = "+".join([name for name in _ENGINES if name in collector.engines])
    collector.stats.accelerators = "global" if "global" in collector.engines else ""

    is_full = len(distances) == collector.top_k.k
    farthest = distances[-1] if is_full else collector.top_k.limit[0]  # that a missed match could be at
    factor = 1.0
    if unseen is not None and farthest > unseen * (1 + 1e-9):
        factor = float(distances[-1]) / unseen if unseen and is_full else math.inf

    return Matches(
        ids=ids,
        starts=starts,
        distances=distances,
        correlations=correlations,
        pattern=request.values,
        normalized=collector.options.normalize,
        exact=unseen is None and not collector.is_approximate,
        unseen_bound=math.inf if unseen is None else unseen,
        factor=factor,
        stats=collector.stats,
        notes=request.notes + scope_notes,
        is_pattern_filtered=request.is_filtered,
        _labels=lambda ranks: selector.snapshot.labels_of(ids[ranks], starts[ranks]),
        _read=read,
    )


def unseen_distance(query: PatternQuery) -> float | None:
    """Return how near a window that was not measured may be, or None if no window that could match was skipped."""
    channels = query.searched_channels.values()
    if not query.collector.is_approximate and all(channel.skipped_bound == math.inf for channel in channels):
        return None
    # A window that was never measured was skipped in every channel that was searched.
    distances = [min(channel.skipped_bound * channel.metric.scale, channel.search_radius) for channel in channels]
    return math.hypot(*distances)
