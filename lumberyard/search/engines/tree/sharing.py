"""Searching a local tree of whole series for many queries at once, so that they share each leaf that they read.

Each query first gets a limit from its own nearest leaves. Then one pass goes through the leaves, in which the queries
take the place of a window's phases: a block of codes is loaded once, and tested for all that it may match. A whole
series has no exclusion zone, so a query's k best so far are its limit, and candidates are measured a few at a time.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Floats, Ints, Singles
from lumberyard.compiled.jit import helper, kernel, routine
from lumberyard.compiled.samples import LANES, as_samples, prefetch_samples
from lumberyard.compiled.vectors import at_most, lane, load, lowest_bit, store
from lumberyard.encoding.codes import Projected, project
from lumberyard.search.engines.protocol import Round
from lumberyard.search.engines.tree import costs, queues
from lumberyard.search.engines.tree.kernels import Parts, nearest_open_leaves, rank_leaves, screen_leaves
from lumberyard.search.engines.tree.searching import FIRST_LEAVES, Windows
from lumberyard.search.execution.measuring import compare
from lumberyard.search.execution.metric import Metric, cutoff_for
from lumberyard.search.execution.query import Query
from lumberyard.search.execution.top_k import LAST_OFFSET
from lumberyard.search.scope.window_sets import NOWHERE, WindowSet, global_offset_of
from lumberyard.snapshot.checks import UNVERIFIED, verify_each
from lumberyard.snapshot.tree import LeafPages, Tree
from lumberyard.tree.layout import GROUP, GROUP_BYTES

MOST_SHARING = 32  # queries, since a block has two bits for each in one word
_SEED_QUOTA = 3  # candidates for each match wanted
_MAX_CUTOFF = 1.1  # a query with a higher one after its seed is left to the other engines
_CANDIDATE_BUDGET = 2048  # and so is one with more candidates, besides a few for each match wanted
_GIVEN_UP = -1.0  # the cutoff of such a query
_PREFETCHED = 3  # candidates whose samples are on their way to the processor's cache


class _Batch(NamedTuple):
    """The state of the queries, with a row for each."""

    like: Metric  # of one of them. The others differ only in their patterns.
    normalized: Floats
    distances: Floats  # of the k best so far, in order. Those that are still missing have the query's first limit.
    global_offsets: Ints
    correlations: Floats
    cutoffs: Array  # padded to MOST_SHARING
    counts: Ints


class _Candidates(NamedTuple):
    """Room for the candidates that wait to be measured."""

    queries: Ints
    bounds: Singles
    starts: Ints


class SharedTreeEngine:
    """Searches trees of whole series for the k best of a few normalised patterns that are not flat.

    It records in `finished` the queries that need no other engine for those trees.
    """

    def __init__(self, queries: Sequence[Query], trees: Mapping[WindowSet, Tree]) -> None:
        self.finished = list(queries)
        self._trees = trees

    def screen(self) -> Iterator[Round]:
        for window_set, tree in self._trees.items():
            if self.finished:
                self.finished = _search(self.finished, window_set, tree)
        yield from ()  # the kernel has verified its own candidates


def _search(queries: Sequence[Query], window_set: WindowSet, tree: Tree) -> list[Query]:
    """Collect the queries' matches in one tree, and return those of them that were not given up."""
    assert window_set.segment
    column = window_set.segment.column
    directory = tree.leaf_directory(queries[0].stats).directory
    basis = directory.basis
    normalized = np.array([query.metric.normalized for query in queries])
    samples = as_samples(normalized.ravel().view(np.uint8), normalized.dtype)
    projected = project(samples, np.arange(0, normalized.size, normalized.shape[1]), basis.vectors, basis.breakpoints)
    distances = np.array([[query.limit[0]] for query in queries]).repeat(queries[0].expected_matches, axis=1)
    batch = _Batch(
        queries[0].metric, normalized, distances, np.full(distances.shape, LAST_OFFSET), np.empty_like(distances),
        np.full(MOST_SHARING, _GIVEN_UP, np.float32), np.zeros((len(queries), costs.COSTS), np.int64),
    )  # fmt: skip
    windows = Windows(window_set.ranges, window_set.samples, column.verifier.checks, column.per_page)
    search_together(tree.leaf_pages, (basis.steps, directory.boxes, directory.centres), windows, projected, batch)

    found_counts = (batch.global_offsets < LAST_OFFSET).sum(axis=1).tolist()
    for row, (query, found, counts) in enumerate(zip(queries, found_counts, batch.counts.tolist(), strict=True)):
        query.accept((distances[row, :found], batch.global_offsets[row, :found], batch.correlations[row, :found]))
        query.collector.engines.add("tree")
        costs.add_costs(query, window_set, tree, counts)
    return [query for query, cutoff in zip(queries, batch.cutoffs.tolist(), strict=False) if cutoff != _GIVEN_UP]


@kernel
def search_together(
    tree: LeafPages, directory: tuple[Ints, Array, Array], windows: Windows, projected: Projected, batch: _Batch
) -> None:
    """Fill in the batch's matches and counts. A query that needs another engine is left with the cutoff `_GIVEN_UP`."""
    count, k = batch.distances.shape
    leaves = len(tree.sizes)
    points = queues.new_points(count, len(tree.grid))
    leaf_bounds = np.ones((leaves, MOST_SHARING), np.float32)
    room = max(_SEED_QUOTA * k, 2 * GROUP)
    waiting = _Candidates(np.empty(room, np.int64), np.empty(room, np.float32), np.empty(room, np.int64))
    for query in range(count):
        rows = slice(query, query + 1)
        own = projected[0][rows], projected[1][rows], projected[2][rows], projected[3][rows]
        point, fractions, bounds, centroid_distances = rank_leaves(own, len(batch.like.raw) - LANES, *directory, leaves)
        for at in range(0, point.size, GROUP_BYTES):
            store(points, query * point.size + at, load(point, at, GROUP_BYTES))
        for leaf in range(leaves):
            leaf_bounds[leaf, query] = bounds[leaf]
        cutoff = batch.cutoffs[query] = cutoff_for(batch.like, batch.distances[query, -1])
        nearest = nearest_open_leaves(bounds, centroid_distances, cutoff, FIRST_LEAVES)
        if _has_leaves(tree, nearest, batch, query):
            (bounds, starts, _), _, bytes_read = screen_leaves(
                tree.data, tree.offsets, tree.sizes, tree.grid, nearest, Parts(point, fractions), 0, windows.ranges,
                cutoff, _SEED_QUOTA * k,
            )  # fmt: skip
            batch.counts[query, costs.BYTES_READ] += bytes_read
            for row in range(len(starts)):  # a heap has its highest bounds first
                waiting.queries[row], waiting.bounds[row], waiting.starts[row] = query, bounds[~row], starts[~row]
            _measure_all(windows, batch, waiting, len(starts))
        if batch.cutoffs[query] > _MAX_CUTOFF:
            batch.cutoffs[query] = _GIVEN_UP

    radii = np.empty((1 + len(tree.grid), count), np.int32)
    _pass_through(tree, windows, batch, points, leaf_bounds, radii, queues.new_queues(count), waiting)


@helper
def _pass_through(
    tree: LeafPages,
    windows: Windows,
    batch: _Batch,
    points: Array,
    leaf_bounds: Singles,
    radii: Array,
    room: queues.Queues,
    waiting: _Candidates,
) -> None:
    """Search each leaf for all queries that it may match."""
    blocks, groups, sums = room
    leaves = len(leaf_bounds)
    for query in range(len(points)):
        queues.set_radii(radii, query, batch.cutoffs[query], 1.0, tree.grid)
    queued = count = 0
    for leaf in range(leaves):
        queues.prefetch_boxes(tree.data, tree.offsets[min(leaf + queues.LEAVES_AHEAD, leaves - 1)])
        wanting = at_most(load(leaf_bounds, leaf * MOST_SHARING, MOST_SHARING), load(batch.cutoffs, 0, MOST_SHARING))
        if wanting and _has_page(tree, leaf, batch, lowest_bit(wanting)):
            before = queued
            queued = queues.queue_blocks(
                tree.data, tree.offsets[leaf], tree.sizes[leaf], points, wanting, radii, blocks, queued
            )
            _count_leaf(batch.counts, wanting, tree.sizes[leaf], 2 * (1 + queued - before) * GROUP_BYTES)
        elif wanting:
            for query in range(len(points)):
                batch.cutoffs[query] = _GIVEN_UP
        if queued < queues.MOST_QUEUED and leaf < leaves - 1:
            continue
        surviving, _ = queues.pass_tiers(tree.data, tree.grid, points, radii, blocks[:queued], groups, sums)
        queued = 0
        for row in range(surviving):
            group_bounds, near = queues.bound_group(tree.data, tree.grid, points, radii, groups[row], 1.0)
            while near:
                member = lowest_bit(near)
                near = near & (near - 1)
                waiting.queries[count], waiting.bounds[count] = groups[row, queues.PHASES], lane(group_bounds, member)
                waiting.starts[count] = queues.position_of(tree.data, len(tree.grid), groups[row], member)
                count = count + 1
            if count >= GROUP:  # enough to fetch their samples ahead
                improved = _measure_all(windows, batch, waiting, count)
                count = 0
                while improved:
                    queues.set_radii(radii, lowest_bit(improved), batch.cutoffs[lowest_bit(improved)], 1.0, tree.grid)
                    improved = improved & (improved - 1)
    _measure_all(windows, batch, waiting, count)


@helper
def _has_leaves(tree: LeafPages, leaves: Ints, batch: _Batch, query: int) -> bool:
    has_all = True
    for leaf in leaves:
        has_all = has_all and _has_page(tree, leaf, batch, query)
    return has_all


@helper
def _has_page(tree: LeafPages, leaf: int, batch: _Batch, query: int) -> bool:
    """Verify a leaf on a query's account. If that fails, give the query up and return False."""
    verified = verify_each(tree.checks, 0, 1, tree.pages[leaf : leaf + 1], 1)
    if verified == UNVERIFIED:
        batch.cutoffs[query] = _GIVEN_UP
        return False
    batch.counts[query, costs.TREE_VERIFIED] += verified
    return True


@helper
def _count_leaf(counts: Ints, queries: int, size: int, bytes_read: int) -> None:
    """Count a leaf for each query that has a bit, and its bytes for the first."""
    counts[lowest_bit(queries), costs.BYTES_READ] += bytes_read
    while queries:
        counts[lowest_bit(queries), costs.LEAVES] += 1
        counts[lowest_bit(queries), costs.CODES] += size
        queries = queries & (queries - 1)


@routine
def _measure_all(windows: Windows, batch: _Batch, waiting: _Candidates, count: int) -> int:
    """Measure the first `count` candidates. Return a bit for each query whose best have changed."""
    return _measure_each(windows, batch, waiting, count)  # so that it is compiled once, and counts no references


@helper
def _measure_each(windows: Windows, batch: _Batch, waiting: _Candidates, count: int) -> int:
    queries, bounds, starts = waiting
    improved = 0
    for row in range(-_PREFETCHED, count):
        ahead = row + _PREFETCHED
        if ahead < count and bounds[ahead] <= batch.cutoffs[queries[ahead]]:
            prefetch_samples(windows.samples, starts[ahead], min(batch.normalized.shape[1] - LANES, 256))
        if row >= 0 and bounds[row] <= batch.cutoffs[queries[row]]:
            improved |= _measure(windows, batch, queries[row], starts[row : row + 1]) << queries[row]
    return improved


@helper
def _measure(windows: Windows, batch: _Batch, query: int, one_start: Ints) -> bool:
    """Measure a candidate, unless it is known. Return whether it is now among the query's best."""
    start = one_start[0]
    distances, global_offsets = batch.distances[query], batch.global_offsets[query]
    correlations = batch.correlations[query]
    global_offset = global_offset_of(windows.ranges, start)
    for known in global_offsets:
        if global_offset in (known, NOWHERE):
            return False

    like = batch.like
    verified = verify_each(windows.checks, 0, windows.samples_per_page, one_start, len(like.raw) - LANES)
    if verified == UNVERIFIED or batch.counts[query, costs.CANDIDATES] > _CANDIDATE_BUDGET + 32 * len(distances):
        batch.cutoffs[query] = _GIVEN_UP
        return False
    batch.counts[query, costs.SAMPLES_VERIFIED] += verified
    batch.counts[query, costs.CANDIDATES] += 1
    metric = Metric(batch.normalized[query], *like[1:])
    distance, correlation = compare(windows.samples, start, 0.0, metric, distances[-1])
    rank = len(distances) - 1
    if distance == np.inf or (distance, global_offset) > (distances[rank], global_offsets[rank]):
        return False

    while rank and (distance, global_offset) < (distances[rank - 1], global_offsets[rank - 1]):
        distances[rank], global_offsets[rank] = distances[rank - 1], global_offsets[rank - 1]
        correlations[rank] = correlations[rank - 1]
        rank -= 1
    distances[rank], global_offsets[rank], correlations[rank] = distance, global_offset, correlation
    batch.cutoffs[query] = cutoff_for(like, distances[-1])
    return True
