"""Searching a local tree of whole series for many queries at once, so that they share each leaf that they read.

Each query first gets a limit from its own nearest leaves. Then one pass goes through the leaves, in which the queries
take the place of a window's phases: a block of codes is loaded once, and tested for all that it may match. A whole
series has no exclusion zone, so a query's k best so far are its limit, and each candidate is measured at once.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Floats, Ints
from lumberyard.compiled.jit import helper, kernel, routine
from lumberyard.compiled.samples import LANES, as_samples
from lumberyard.compiled.vectors import at_most, lane, load, lowest_bit, store
from lumberyard.encoding.codes import Projected, project
from lumberyard.search.engines.protocol import Round
from lumberyard.search.engines.tree import queues
from lumberyard.search.engines.tree.kernels import Parts, nearest_open_leaves, rank_leaves, screen_leaves
from lumberyard.search.engines.tree.searching import FIRST_LEAVES, Windows
from lumberyard.search.execution.measuring import compare
from lumberyard.search.execution.metric import Metric, cutoff_for
from lumberyard.search.execution.query import Query
from lumberyard.search.execution.top_k import LAST_OFFSET
from lumberyard.search.scope.window_sets import NOWHERE, WindowSet, global_offset_of
from lumberyard.snapshot.checks import UNVERIFIED, verify_values
from lumberyard.snapshot.tree import LeafPages, Tree
from lumberyard.tree.layout import GROUP_BYTES

MOST_SHARING = 32  # queries, since a block has two bits for each in one word
_SEED_QUOTA = 3  # candidates for each match wanted
_MAX_CUTOFF = 1.1  # a query with a higher one after its seed is left to the other engines
_CANDIDATE_BUDGET = 2048  # and so is one with more candidates, besides a few for each match wanted
_GIVEN_UP = -1.0  # the cutoff of such a query
_LEAVES, _CODES, _CANDIDATES, _BYTES_READ, _TREE_VERIFIED, _SAMPLES_VERIFIED = range(6)


class _Batch(NamedTuple):
    """The state of the queries, with a row for each."""

    like: Metric  # of one of them. The others differ only in their patterns.
    normalized: Floats
    distances: Floats  # of the k best so far, in order. Those that are still missing have the query's first limit.
    global_offsets: Ints
    correlations: Floats
    cutoffs: Array  # padded to MOST_SHARING
    counts: Ints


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
        np.full(MOST_SHARING, _GIVEN_UP, np.float32), np.zeros((len(queries), 6), np.int64),
    )  # fmt: skip
    windows = Windows(window_set.ranges, window_set.samples, column.verifier.checks, column.per_page)
    search_together(tree.leaf_pages, (basis.steps, directory.boxes, directory.centres), windows, projected, batch)

    found_counts = (batch.global_offsets < LAST_OFFSET).sum(axis=1).tolist()
    for row, (query, found, counts) in enumerate(zip(queries, found_counts, batch.counts.tolist(), strict=True)):
        query.accept((distances[row, :found], batch.global_offsets[row, :found], batch.correlations[row, :found]))
        query.collector.engines.add("tree")
        query.count_measured(counts[_CANDIDATES], window_set)
        query.stats.leaves += counts[_LEAVES]
        query.stats.codes += counts[_CODES]
        query.stats.bytes_read += counts[_BYTES_READ]
        tree.verifier.count(counts[_TREE_VERIFIED], query.stats)
        column.verifier.count(counts[_SAMPLES_VERIFIED], query.stats)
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
    pages = np.empty(FIRST_LEAVES, np.int64)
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
        if _has_leaves(tree, nearest, pages, batch, query):
            (bounds, starts, _), _, bytes_read = screen_leaves(
                tree.data, tree.offsets, tree.sizes, tree.grid, nearest, Parts(point, fractions), 0, windows.ranges,
                cutoff, _SEED_QUOTA * k,
            )  # fmt: skip
            batch.counts[query, _BYTES_READ] += bytes_read
            for row in range(len(starts) - 1, -1, -1):  # a heap has its highest bounds first
                _measure(windows, batch, query, bounds[row], starts[row], pages)
        if batch.cutoffs[query] > _MAX_CUTOFF:
            batch.cutoffs[query] = _GIVEN_UP

    radii = np.empty((1 + len(tree.grid), count), np.int32)
    for query in range(count):
        queues.set_radii(radii, query, batch.cutoffs[query], 1.0, tree.grid)
    blocks, groups, sums = queues.new_queues(count)
    queued = 0
    one_leaf = np.empty(1, np.int64)
    for leaf in range(leaves):
        queues.prefetch_boxes(tree.data, tree.offsets[min(leaf + queues.LEAVES_AHEAD, leaves - 1)])
        wanting = at_most(load(leaf_bounds, leaf * MOST_SHARING, MOST_SHARING), load(batch.cutoffs, 0, MOST_SHARING))
        one_leaf[0] = leaf
        if wanting and _has_leaves(tree, one_leaf, pages, batch, lowest_bit(wanting)):
            before = queued
            queued = queues.queue_blocks(
                tree.data, tree.offsets[leaf], tree.sizes[leaf], points, wanting, radii, blocks, queued
            )
            _count_leaf(batch.counts, wanting, tree.sizes[leaf], 2 * (1 + queued - before) * GROUP_BYTES)
        elif wanting:
            for query in range(count):
                batch.cutoffs[query] = _GIVEN_UP
        if queued >= queues.MOST_QUEUED or leaf == leaves - 1:
            surviving, _ = queues.pass_tiers(tree.data, tree.grid, points, radii, blocks[:queued], groups, sums)
            queued = 0
            for row in range(surviving):
                query = groups[row, queues.PHASES]
                group_bounds, near = queues.bound_group(tree.data, tree.grid, points, radii, groups[row], 1.0)
                while near:
                    member = lowest_bit(near)
                    near = near & (near - 1)
                    start = queues.position_of(tree.data, len(tree.grid), groups[row], member)
                    if _measure(windows, batch, query, lane(group_bounds, member), start, pages):
                        queues.set_radii(radii, query, batch.cutoffs[query], 1.0, tree.grid)


@routine
def _has_leaves(tree: LeafPages, leaves: Ints, room: Ints, batch: _Batch, query: int) -> bool:
    """Verify leaves on a query's account. If that fails, give the query up and return False."""
    for slot, leaf in enumerate(leaves):
        room[slot] = tree.pages[leaf]
    verified = verify_values(tree.checks, 0, 1, room[: len(leaves)], 1)
    if verified == UNVERIFIED:
        batch.cutoffs[query] = _GIVEN_UP
        return False
    batch.counts[query, _TREE_VERIFIED] += verified
    return True


@helper
def _count_leaf(counts: Ints, queries: int, size: int, bytes_read: int) -> None:
    """Count a leaf for each query that has a bit, and its bytes for the first."""
    counts[lowest_bit(queries), _BYTES_READ] += bytes_read
    while queries:
        counts[lowest_bit(queries), _LEAVES] += 1
        counts[lowest_bit(queries), _CODES] += size
        queries = queries & (queries - 1)


@routine
def _measure(windows: Windows, batch: _Batch, query: int, bound: float, start: int, room: Ints) -> bool:
    """Measure a candidate, unless it is ruled out or known. Return whether it is now among the query's best."""
    if bound > batch.cutoffs[query]:
        return False
    distances, global_offsets = batch.distances[query], batch.global_offsets[query]
    correlations = batch.correlations[query]
    global_offset = global_offset_of(windows.ranges, start)
    for known in global_offsets:
        if global_offset in (known, NOWHERE):
            return False

    like = batch.like
    room[0] = start
    verified = verify_values(windows.checks, 0, windows.samples_per_page, room[:1], len(like.raw) - LANES)
    if verified == UNVERIFIED or batch.counts[query, _CANDIDATES] > _CANDIDATE_BUDGET + 32 * len(distances):
        batch.cutoffs[query] = _GIVEN_UP
        return False
    batch.counts[query, _SAMPLES_VERIFIED] += verified
    batch.counts[query, _CANDIDATES] += 1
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
