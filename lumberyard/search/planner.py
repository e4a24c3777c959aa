"""The planner: every choice of an engine is made here.

Trees go first, since they read the least. An engine may find that it prunes too little, so the plan is a generator:
each stage is chosen once the one before has run. Whatever the trees leave is scanned.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, product

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.threads import free_cores
from lumberyard.search.engines.direct import DirectEngine
from lumberyard.search.engines.flat import FlatPatternEngine, FlatWindowEngine
from lumberyard.search.engines.protocol import Engine
from lumberyard.search.engines.scans.base import Scan
from lumberyard.search.engines.scans.fft import FftScan
from lumberyard.search.engines.scans.joint import JointScan, Runs, find_runs
from lumberyard.search.engines.scans.prefetch import prepare_remote_scans
from lumberyard.search.engines.scans.rows import RowScan
from lumberyard.search.engines.scans.summary import PatternSummary, SummaryScan
from lumberyard.search.engines.scans.summary_normalized import block_pattern
from lumberyard.search.engines.scans.summary_raw import block_levels
from lumberyard.search.engines.tree.engine import TreeEngine
from lumberyard.search.engines.tree.one_kernel import suits_one_kernel
from lumberyard.search.engines.tree.prefetch import fetch_directories
from lumberyard.search.engines.tree.sharing import MOST_SHARING, SharedTreeEngine
from lumberyard.search.engines.warped.scan import EnvelopeScan
from lumberyard.search.execution.channels import MultichannelQuery, new_query
from lumberyard.search.execution.query import PatternQuery, Query
from lumberyard.search.execution.ranking import unseen_distance
from lumberyard.search.scope.selection import Scope
from lumberyard.search.scope.window_sets import WindowSet
from lumberyard.snapshot.tree import Tree

Stages = Iterator[Sequence[Engine]]  # the engines of one stage may run at the same time
_Unfinished = Mapping[WindowSet, list[Query]]  # the queries for which each window set must still be screened

_MIN_TREE_FRACTION = 1 / 16  # of a segment. If filters leave less, a scan is quicker than its tree.
_MAX_DIRECT_WINDOWS = 1500  # fewer are measured in less time than a scan takes for one tile
_FEWEST_SHARING = 8  # queries of whole series, from which a pass through a tree for all beats a search for each
_QUERIES_PER_SCAN = 32
# Outside these lengths, the FFT scan is quicker than the summaries.
_RAW_SUMMARY_LENGTHS = range(47, 8193)
_NORMALIZED_SUMMARY_LENGTHS = range(144, 8193)
_MAX_RESIDUAL_FRACTION = 0.6  # of a normalised pattern's energy, that the means of its blocks do not hold
_MAX_SCANNED_BY_CHANNEL = 1 << 17  # windows; more are scanned in all channels at once
_MIN_JOINT_RUN = 4096  # windows on average, below which a joint scan is mostly Python
# A search takes several passes if the data has room for fewer than this many separate windows for each match.
_ROOM_PER_MATCH = 16
_MIN_EXCLUSION_FOR_PASSES = 16
_MIN_WORK_FOR_PASSES = 1 << 24  # windows times samples; below this, measuring them all is quick


def plan(queries: Sequence[PatternQuery], scope: Scope) -> Stages:
    """Yield the stages that find the matches of queries with the same length and options."""
    top_k = queries[0].collector.top_k
    if top_k.k and matches_per_pass(scope, top_k.exclusion, top_k.k) < top_k.k:
        for query in queries:
            yield from _plan_several_passes(query, scope)
    else:
        yield from plan_one_pass(queries, scope)


def plan_one_pass(queries: Sequence[PatternQuery], scope: Scope) -> Stages:
    """Yield the stages that leave no window of the scope within the queries' limits unmeasured."""
    for channel, window_sets in enumerate(scope.window_sets):
        searching = [query.searched_channels[channel] for query in queries if channel in query.searched_channels]
        if not searching:
            continue

        trees = _trees_for(window_sets, searching[0])
        shared = _shared_tree_engines(searching, trees)
        yield shared
        served = {query for engine in shared for query in engine.finished}
        tree_engines = {
            query: TreeEngine(query, trees, _is_approximate(query))
            for query in searching
            if trees and _suits_trees(query) and query not in served
        }
        yield list(tree_engines.values())
        finished = {(query, window_set) for query, engine in tree_engines.items() for window_set in engine.finished}
        finished.update(product(served, trees))
        unfinished = {
            window_set: [query for query in searching if (query, window_set) not in finished]
            for window_set in window_sets
            if window_set.count
        }

        # The less the channels have in common, the less their trees prune. They are then scanned together.
        joint = [query for query in queries if _prefers_joint_scan(query, scope, channel, unfinished)]
        runs = find_runs(scope) if joint else []
        if joint and _runs_are_long(runs, scope):
            yield from _plan_joint_scans(joint, scope, runs)
            queries = [query for query in queries if query not in joint]
            searching = [query.searched_channels[channel] for query in queries if channel in query.searched_channels]
            unfinished = {
                window_set: [query for query in waiting if query in searching]
                for window_set, waiting in unfinished.items()
            }

        yield from _plan_scans(unfinished)
        yield from _plan_flat_windows(searching, window_sets)


def _trees_for(window_sets: Sequence[WindowSet], query: Query) -> dict[WindowSet, Tree]:
    """Return the tree of each window set that has one for this length, and that filters have left enough of."""
    trees = {}
    for window_set in window_sets:
        segment = window_set.segment
        if not segment or window_set.count * window_set.start_spacing < _MIN_TREE_FRACTION * segment.record.length:
            continue
        if tree := segment.tree_for(window_set.length):
            trees[window_set] = tree
    if query.collector.is_remote:
        fetch_directories(query, list(trees.values()))
    return trees


def _shared_tree_engines(queries: Sequence[Query], trees: Mapping[WindowSet, Tree]) -> list[SharedTreeEngine]:
    """Return engines for those of a batch of whole series that can share their trees' leaves, if they are many."""
    if len(queries) < _FEWEST_SHARING or not any(window_set.holds_whole_series for window_set in trees):
        return []
    like = queries[0]
    if not (suits_one_kernel(like) and like.options.exact and like.top_k.k) or like.metric.is_raw or like.options.dtw:
        return []
    sharing = [query for query in queries if not query.is_flat and query.source is None]
    size = min(max(-(-len(sharing) // free_cores()), _FEWEST_SHARING), MOST_SHARING)
    return [SharedTreeEngine(sharing[first : first + size], trees) for first in range(0, len(sharing), size)]


def _suits_trees(query: Query) -> bool:
    """Whether trees can help. Their normalised shapes say nothing of a flat pattern, or of raw values under DTW."""
    return not query.is_flat and not (query.metric.is_raw and query.metric.band)


def _is_approximate(query: Query) -> bool:
    """Whether only the nearest leaves are read. They make a poor answer if levels or amplitudes matter."""
    is_asked = not query.options.exact and query.options.recall is None  # a tree's recall is not calibrated
    return is_asked and not (query.metric.is_raw or query.metric.filters_mean_std)


def _plan_scans(unfinished: _Unfinished) -> Stages:
    queries = list(dict.fromkeys(chain.from_iterable(unfinished.values())))
    if not queries:
        return
    has_summaries = any(waiting and window_set.segment for window_set, waiting in unfinished.items())  # seams have none
    summaries = {query: one for query in queries if has_summaries and (one := _summary_of(query)) is not None}
    engines: Iterable[Engine] = chain.from_iterable(
        _scans_for(window_set, waiting, summaries) for window_set, waiting in unfinished.items()
    )
    if queries[0].collector.is_remote:
        engines = list(engines)
        prepare_remote_scans(queries[0], [engine for engine in engines if isinstance(engine, Scan | DirectEngine)])
    for engine in engines:
        yield [engine]  # one at a time, since each uses all cores


def _scans_for(
    window_set: WindowSet, queries: Sequence[Query], summaries: Mapping[Query, PatternSummary]
) -> Iterator[Engine]:
    """Yield the engines that screen all of one window set for these queries."""
    if not window_set.holds_whole_series:
        flat = [query for query in queries if query.is_flat and not query.metric.is_raw]
        for query in flat:
            yield FlatPatternEngine(query, window_set)
        queries = [query for query in queries if query not in flat]
    if queries and (window_set.count <= _MAX_DIRECT_WINDOWS or _is_sparse(window_set)):
        yield DirectEngine(queries, window_set)
        return
    for is_warped in (False, True):  # a flat pattern is never warped, so a batch may have both kinds
        alike = [query for query in queries if bool(query.metric.band) == is_warped]
        for first in range(0, len(alike), _QUERIES_PER_SCAN):
            batch = alike[first : first + _QUERIES_PER_SCAN]
            if window_set.holds_whole_series:
                yield RowScan(batch, window_set)
            elif is_warped:
                yield EnvelopeScan(batch, window_set)
            elif window_set.segment and any(query in summaries for query in batch):
                yield SummaryScan(batch, window_set, summaries)
            else:
                yield FftScan(batch, window_set)


def _is_sparse(window_set: WindowSet) -> bool:
    """Whether its windows stand alone, and so far apart that measuring each beats scanning all between them."""
    if window_set.holds_whole_series or window_set.count != len(window_set.ranges):
        return False
    span = window_set.ranges[-1, 1] - window_set.ranges[0, 0]
    return window_set.count * (window_set.length + 64) < 4 * span


def _summary_of(query: Query) -> PatternSummary | None:
    """Return the pattern in blocks, or None if the summaries would prune too little for it."""
    if query.metric.band:
        return None
    if query.metric.is_raw:
        return block_levels(query.metric, query.length) if query.length in _RAW_SUMMARY_LENGTHS else None
    if query.length not in _NORMALIZED_SUMMARY_LENGTHS:
        return None
    summary = block_pattern(query.normalized)
    return summary if summary.axis[-1] ** 2 < _MAX_RESIDUAL_FRACTION else None


def _plan_flat_windows(queries: Sequence[Query], window_sets: Sequence[WindowSet]) -> Stages:
    for window_set in window_sets:
        if len(window_set.flat_ranges):
            # A normalised flat window is at sqrt(length) from any other pattern, which is a bound of 1.
            may_match = [query for query in queries if query.is_flat or query.metric.is_raw or query.cutoff >= 1]
            yield [FlatWindowEngine(query, window_set) for query in may_match]


def _prefers_joint_scan(query: PatternQuery, scope: Scope, channel: int, unfinished: _Unfinished) -> bool:
    """Whether the query's channels can be scanned together, and the trees have left enough of this one for that."""
    # From a remote store a joint scan would pull every sample.
    if not isinstance(query, MultichannelQuery) or scope.is_remote:
        return False
    if any(column.is_flat or column.metric.is_raw or column.metric.band for column in query.channels):
        return False
    left = [window_set for window_set, waiting in unfinished.items() if query.channels[channel] in waiting]
    has_sliding_windows = not any(window_set.holds_whole_series for window_set in unfinished)
    return has_sliding_windows and sum(window_set.count for window_set in left) > _MAX_SCANNED_BY_CHANNEL


def _runs_are_long(runs: Sequence[Runs], scope: Scope) -> bool:
    return sum(len(set_runs.starts) for set_runs in runs) * _MIN_JOINT_RUN <= scope.window_count


def _plan_joint_scans(queries: Sequence[PatternQuery], scope: Scope, runs: Sequence[Runs]) -> Stages:
    joint = [query for query in queries if isinstance(query, MultichannelQuery)]
    for query in joint:
        query.search_first_channel_only()
    for window_set, set_runs in zip(scope.window_sets[0], runs, strict=True):
        if window_set.count:
            yield [JointScan(query.channels, window_set, set_runs, scope) for query in joint]
    yield from _plan_flat_windows([query.channels[0] for query in joint], scope.window_sets[0])


def is_crowded(windows: int, length: int, exclusion: int, k: int | None) -> bool:
    """Whether the exclusion zones of k matches would cover much of so many windows.

    There may then be no k windows two zones apart to set a limit, or only very poor ones.
    """
    if k is None or k == 1 or exclusion < _MIN_EXCLUSION_FOR_PASSES or windows * length < _MIN_WORK_FOR_PASSES:
        return False
    return windows < k * _ROOM_PER_MATCH * (2 * exclusion + 1)


def _plan_several_passes(query: PatternQuery, scope: Scope) -> Stages:
    """Yield passes that each find a few matches, and cut their exclusion zones out of the scope for the next.

    That is exact because the best few matches do not depend on k.
    """
    collector = query.collector
    top_k = query.collector.top_k
    wanted = top_k.k or 0
    while wanted and scope.window_sets[0]:
        k = matches_per_pass(scope, top_k.exclusion, wanted)
        request = query.request._replace(options=replace(collector.options, k=k, exact=True, epsilon=None))
        this_pass = new_query(request, scope, collector.deadline, part_of=collector)
        collector.last_pass = this_pass
        yield from plan_one_pass([this_pass], scope)
        matches = this_pass.collector.top_k.matches()
        top_k.add(matches)
        _, global_offsets, _ = matches
        if len(global_offsets) < k or unseen_distance(this_pass) is not None:
            return
        wanted -= k
        scope = scope.without(global_offsets, top_k.exclusion)


def matches_per_pass(scope: Scope, exclusion: int, wanted: int) -> int:
    """Return how many of the wanted matches the next pass should find."""
    if not is_crowded(scope.window_count, scope.length, exclusion, wanted):
        return wanted
    ranges = np.concatenate([window_set.global_ranges for window_set in scope.window_sets[0]])
    separate_windows = -(-np.diff(intervals.union(ranges, bridge=2 * exclusion)) // (2 * exclusion + 1))
    return min(max(int(separate_windows.sum()) // _ROOM_PER_MATCH, 1), wanted)
