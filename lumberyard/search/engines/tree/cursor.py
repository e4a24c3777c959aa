"""Searching one tree in rounds: the nearest leaves set a limit, and the limit rules out most of the others.

A tree bounds only the z-normalised Euclidean distance, so all bounds here are of that. Under the raw distance they
still prove something. Under DTW they prove nothing.

A visit to some leaves keeps only a *quota* of their best candidates. Its *horizon* is the lowest bound that any
candidate beyond the quota may have, and it becomes the bound of those leaves. They stay *open* while their bound is
within the cutoff.
"""

import math
from collections.abc import Iterator

import numpy as np

from lumberyard._util.arrays import Floats, Ints
from lumberyard._util.threads import free_cores
from lumberyard.encoding.codes import project
from lumberyard.search.engines.protocol import Round, Task
from lumberyard.search.engines.tree.kernels import Parts, nearest_open_leaves, rank_leaves, screen_leaves
from lumberyard.search.engines.tree.shortlist import Shortlisted
from lumberyard.search.execution.metric import from_normalized_bounds
from lumberyard.search.execution.query import Candidates, Query
from lumberyard.search.scope.window_sets import WindowSet
from lumberyard.snapshot.tree import Tree
from lumberyard.store.pages import Want

Visit = tuple[Ints, int]  # some leaves, and the quota of their candidates to verify

_FIRST_LEAVES = 16
_GROWTH = 8  # each round takes this many times the leaves of the one before
_SEED_QUOTA = 8  # candidates for each match wanted
_PROBE_QUOTA = 32
_PROBED_FRACTION = 0.02  # of a tree's codes, that an approximate search reads
_PROBED_IN_FULL = 1 << 20  # entries. In a larger tree, near neighbours lie in a smaller fraction of it.
_FEWEST_PROBED = 3  # leaves
_WORK_PER_THREAD = 1000  # leaves times phases; less is done before another thread wakes
_WINDOWS_PER_CANDIDATE = 400  # a scan screens about this many windows in the time that one candidate takes
_SCAN_START_COST = 840  # even the shortest scan takes as long as verifying this many candidates
_MAX_CUTOFF = 1.1  # beyond this, a large tree prunes too little
_MAX_RAW_CUTOFF = 0.85
_HOPELESS = 0.6  # a horizon below this fraction of the cutoff means that a great many candidates are left


class TreeCursor:
    """One query's progress through one tree, whose window may be shorter than the pattern."""

    def __init__(self, query: Query, window_set: WindowSet, tree: Tree) -> None:
        self.window_set = window_set
        self.is_finished = False
        self._query = query
        self._tree = tree
        self._leaf_directory = tree.leaf_directory(query.stats)
        self._ranges = window_set.ranges
        if query.source is not None:  # or the source's own neighbours would fill the first quota
            self._ranges = window_set.ranges_without(*window_set.exclusion_zone(query.source, query.top_k.exclusion))

        directory = self._leaf_directory.directory
        entry_spec = tree.entry_spec
        basis = directory.basis
        self._first_sample = _most_energetic_stretch(query.normalized, entry_spec.length + entry_spec.stride - 1)
        phases = np.arange(self._first_sample, self._first_sample + entry_spec.stride)
        projected = project(query.metric.samples, phases, basis.vectors, basis.breakpoints)
        points, energy_fractions, self._bounds, self._centroid_distances = rank_leaves(
            projected,
            query.length,
            basis.steps,
            directory.boxes,
            directory.centres,
            len(self._leaf_directory.leaf_sizes),
        )
        self._parts = Parts(points, energy_fractions)
        home_leaves = self._leaf_directory.routes.leaves_of(projected[1])
        self._centroid_distances[home_leaves] = -1  # the leaves of the pattern's own words come first
        query.collector.engines.add("tree")
        query.stats.bytes_read += directory.boxes.nbytes + directory.centres.nbytes

    @property
    def candidate_budget(self) -> int:
        """Verifying more candidates than this takes longer than a scan."""
        windows = self.window_set.count * (16 if self.window_set.holds_whole_series else 1)
        return windows // _WINDOWS_PER_CANDIDATE + _SCAN_START_COST + 16 * self._query.expected_matches

    @property
    def is_promising(self) -> bool:
        """Whether the limit is tight enough, or the tree small enough, for the tree to beat a scan."""
        is_raw_window = self._query.metric.is_raw and not self.window_set.holds_whole_series
        max_cutoff = _MAX_RAW_CUTOFF if is_raw_window else _MAX_CUTOFF
        return self._query.normalized_cutoff <= max_cutoff or len(self._bounds) <= _FIRST_LEAVES * _GROWTH

    def seed(self) -> Iterator[Round]:
        """Yield the best few candidates of the nearest leaves."""
        yield [self._visit(*self.seed_visit())]

    def finish(self) -> Iterator[Round]:
        """Yield every other candidate of the tree. It stops early, and is not finished, if a scan will be sooner."""
        query = self._query
        budget = self.candidate_budget
        most_leaves = _FIRST_LEAVES
        quota = 2048 + _PROBE_QUOTA * query.expected_matches
        if not self.is_promising:
            return
        while True:
            leaves = self.open_leaves()
            if not len(leaves) or query.is_out_of_time(self._lowest_bound):
                break
            most_leaves *= _GROWTH
            quota *= 4
            if len(leaves) > 3 * most_leaves:
                leaves = self.nearest(leaves, most_leaves)
            yield [self._visit(*visit) for visit in self._split_among_threads(leaves, min(quota, budget))]
            horizon = self._horizon_of(leaves)
            cutoff = query.normalized_cutoff
            if horizon < _HOPELESS * cutoff or (horizon <= cutoff and quota >= budget):
                return
        self.is_finished = True

    def probe(self) -> Iterator[Round]:
        """Yield the candidates of only the nearest leaves, and skip the rest."""
        query = self._query
        all_leaves = np.arange(len(self._bounds))
        leaves = self.probed_leaves()
        quota = _PROBE_QUOTA * query.expected_matches
        while True:
            yield [self._visit(*visit) for visit in self.probe_visits(leaves, quota)]
            may_widen = query.top_k.k and len(leaves) < len(all_leaves)
            is_exhausted = self._horizon_of(leaves) > query.normalized_cutoff and not may_widen
            # A short answer would look like proof that there are no more matches, so it goes on until there are k.
            if is_exhausted or query.top_k.is_full or query.is_out_of_time(self._lowest_bound):
                break
            if may_widen:
                leaves = self.nearest(all_leaves, 2 * len(leaves))
            quota *= _GROWTH
        query.skip(self._lowest_bound())
        self.is_finished = True

    def seed_visit(self) -> Visit:
        """Return the first visit of an exact search."""
        expected = self._query.expected_matches
        if self._query.metric.band:
            quota = _PROBE_QUOTA * expected + 256
        else:  # only sliding windows have near neighbours that are no matches
            quota = expected * (_SEED_QUOTA // 2 if self.window_set.holds_whole_series else _SEED_QUOTA)
        cutoff = self._query.normalized_cutoff
        return nearest_open_leaves(self._bounds, self._centroid_distances, cutoff, _FIRST_LEAVES), quota

    def probe_visits(self, leaves: Ints, quota: int | None = None) -> list[Visit]:
        """Return the visits of an approximate search to those of these leaves that are still open."""
        still_open = leaves[self._bounds[leaves] <= self._query.normalized_cutoff]
        return self._split_among_threads(still_open, quota or _PROBE_QUOTA * self._query.expected_matches)

    def probed_leaves(self) -> Ints:
        """Return the leaves that an approximate search begins with, nearest first."""
        sizes = self._leaf_directory.leaf_sizes
        entries = int(sizes.sum())
        fraction = _PROBED_FRACTION * min(_PROBED_IN_FULL / entries, 1) ** 0.75
        nearest = self.nearest(np.arange(len(sizes)), max(int(fraction * len(sizes)), _FEWEST_PROBED))
        return nearest[: max(int(sizes[nearest].cumsum().searchsorted(fraction * entries, "right")), _FEWEST_PROBED)]

    def open_leaves(self) -> Ints:
        """Return the leaves that may still hold a match that has not been verified."""
        return (self._bounds <= self._query.normalized_cutoff).nonzero()[0]

    def nearest(self, leaves: Ints, count: int) -> Ints:
        """Return up to `count` of these leaves, in the order of their centroids' distances from the pattern."""
        if len(leaves) > count:
            leaves = leaves[self._centroid_distances[leaves].argpartition(count)[:count]]
        return leaves[self._centroid_distances[leaves].argsort()]

    def pages_of(self, leaves: Ints) -> Want:
        return self._tree.pages, self._leaf_directory.leaf_pages[leaves]

    def shortlist(self, leaves: Ints, quota: int, is_counted: bool = False) -> Shortlisted:
        """Return the best candidates of these leaves, with their bounds in the query's own metric, and the horizon."""
        query = self._query
        directory = self._leaf_directory
        self._tree.pages.require(directory.leaf_pages[leaves], query.stats)
        (bounds, starts, horizon), codes, bytes_read = screen_leaves(
            self._tree.data, directory.leaf_offsets, directory.leaf_sizes, directory.grid, leaves, self._parts,
            self._first_sample, self._ranges, query.normalized_cutoff, min(quota, self.window_set.count + 1),
        )  # fmt: skip
        if is_counted:
            query.stats.leaves += len(leaves)
            query.stats.codes += codes
            query.stats.bytes_read += bytes_read
        return from_normalized_bounds(query.metric, bounds), starts, horizon

    def _visit(self, leaves: Ints, quota: int) -> Task:
        """Yield the leaves' best candidates. Once those are verified, raise the leaves' bounds to the horizon."""
        bounds, starts, horizon = self.shortlist(leaves, quota, is_counted=True)
        yield Candidates(self._query, self.window_set, starts, bounds)
        self._bounds[leaves] = horizon

    def _split_among_threads(self, leaves: Ints, quota: int) -> list[Visit]:
        threads = min(free_cores(), len(leaves) * self._tree.entry_spec.stride // _WORK_PER_THREAD)
        if threads < 2:
            return [(leaves, quota)]
        return [(leaves[thread::threads].copy(), quota) for thread in range(threads)]

    def _horizon_of(self, leaves: Ints) -> float:
        return float(self._bounds[leaves].min()) if len(leaves) else math.inf

    def _lowest_bound(self) -> float:
        """Return the lowest bound of any window that has not been verified, in the query's own metric."""
        lowest = self._bounds.min(keepdims=True)
        return float(from_normalized_bounds(self._query.metric, lowest)[0]) if lowest < math.inf else math.inf


def _most_energetic_stretch(values: Floats, length: int) -> int:
    """Return where the stretch of `length` samples with the most energy begins."""
    if len(values) == length:
        return 0
    sums, squares = (np.cumulative_sum(terms, include_initial=True) for terms in (values, values**2))
    return int(np.argmax(squares[length:] - squares[:-length] - (sums[length:] - sums[:-length]) ** 2 / length))
