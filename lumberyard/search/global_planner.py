"""The planner's choices for the global index: whether a search goes through it, and what is left for other engines."""

from collections.abc import Iterator
from dataclasses import replace

from lumberyard.global_index.margins import DEFAULT_RECALL, margins_for
from lumberyard.search.engines.protocol import Engine
from lumberyard.search.execution.query import Query
from lumberyard.search.planner import plan_one_pass
from lumberyard.search.request.options import Options
from lumberyard.search.request.preparation import Request
from lumberyard.search.scope.global_scope import GlobalScope
from lumberyard.snapshot.snapshot import Snapshot

_FEW_SEGMENTS = 32  # the nearest leaves of up to so many trees give an exact search its first limit sooner


def recall_of(options: Options) -> float | None:
    """Return the mean recall that a search asks for, or None if it must be exact."""
    if options.recall is None:
        return None if options.exact else DEFAULT_RECALL
    return options.recall if options.recall < 1 else None


def uses_global_index(request: Request, snapshot: Snapshot) -> bool:
    """Whether the global index can answer a search, or give an exact one its first limit. This reads nothing."""
    options = request.options
    filters = request.filters
    records = [record for record in snapshot.manifest.global_runs if record.window == filters.length]
    if not records or not _is_as_calibrated(request):
        return False
    recall = recall_of(options)
    if recall is None and (filters.is_limited or len(snapshot.segments) <= _FEW_SEGMENTS):
        return False
    return any(margins_for(record.levels, recall or DEFAULT_RECALL, options.max_matches or 0) for record in records)


def _is_as_calibrated(request: Request) -> bool:
    """Whether it is a k-NN search of one channel under the z-normalised Euclidean distance."""
    options = request.options
    filters = request.filters
    has_other_metric = not options.normalize or options.band or options.level or options.amplitude
    has_channels = filters.channel_count > 1 or filters.channels or filters.lags
    has_radius = options.radius is not None or options.min_correlation is not None
    is_unusual = (
        options.epsilon or filters.samplings is not None or options.exclusion_for(filters.length) > filters.length
    )
    return not (has_other_metric or has_channels or has_radius or is_unusual)


class GlobalPlan:
    """One query's search of the global index. Unless it `is_finished` then, the query has only been given a limit."""

    def __init__(self, query: Query, scope: GlobalScope) -> None:
        self.is_finished = False
        self._query = query
        self._scope = scope

    def stages(self) -> Iterator[list[Engine]]:
        from lumberyard.search.engines.global_index.engine import GlobalEngine  # whose kernels most programs never need

        query = self._query
        if query.is_flat:
            return
        recall = recall_of(query.options)
        engine = GlobalEngine(query, self._scope, recall or DEFAULT_RECALL)
        yield [engine]
        # A short answer would look like proof that there are no more matches. And flat windows are in no run, so the
        # matches must be nearer than those, whose bound is 1.
        distances, _, _ = query.top_k.matches()
        is_usable = len(distances) == query.top_k.k and distances[-1] < query.metric.scale
        query.is_seeded = bool(engine.finished and is_usable)
        if recall is None or not query.is_seeded:
            return

        query.skip(0.0)  # the nearest of the leaves that were passed over nearly always overlap the pattern
        rest = self._scope.rest(engine.finished)
        rest.traffic.move_to(query.stats)
        if rest.window_sets[0]:
            query.options = replace(query.options, recall=recall)  # a tree's nearest leaves alone would fall below it
            yield from map(list, plan_one_pass([query], rest))
        self.is_finished = True
