"""Searching one tree in rounds: the nearest leaves set a limit, and the limit rules out most of the others.

A tree bounds only the z-normalised Euclidean distance, so all bounds here are of that. Under the raw distance they
still prove something. Under DTW they prove nothing.

A visit to some leaves keeps only a *quota* of their best candidates. Its *horizon* is the lowest bound that any
candidate beyond the quota may have, and it becomes the bound of those leaves. They stay *open* while their bound is
within the cutoff.

For the usual search of a local index, one kernel makes the visits. The cursor makes whatever visits that leaves.
"""

import math
from collections.abc import Iterator

import numpy as np

from lumberyard._util.arrays import Floats, Ints
from lumberyard._util.threads import free_cores
from lumberyard.encoding.codes import project
from lumberyard.search.engines.protocol import Round, Task
from lumberyard.search.engines.tree.kernels import Parts, nearest_open_leaves, rank_leaves, screen_leaves
from lumberyard.search.engines.tree.one_kernel import KernelSearch, suits_one_kernel
from lumberyard.search.engines.tree.searching import FIRST_LEAVES, Effort, Pattern, Team
from lumberyard.search.engines.tree.shortlist import Shortlisted
from lumberyard.search.execution.metric import from_normalized_bounds
from lumberyard.search.execution.query import Candidates, Query
from lumberyard.search.execution.top_k import LAST_OFFSET
from lumberyard.search.scope.window_sets import WindowSet
from lumberyard.snapshot.tree import Tree
from lumberyard.store.pages import Want

Visit = tuple[Ints, int]  # some leaves, and the quota of their candidates to verify

_GROWTH = 8  # each round takes this many times the leaves of the one before
_SEED_QUOTA = 8  # candidates for each match wanted
_PROBE_QUOTA = 32
_PROBED_FRACTION = 0.02  # of a tree's codes, that an approximate search reads
_PROBED_IN_FULL = 1 << 20  # entries. In a larger tree, near neighbours lie in a smaller fraction of it.
_FEWEST_PROBED = 3  # leaves
_WORK_PER_THREAD = 1300  # leaves times phases; less is done before another thread wakes
_WINDOWS_PER_CANDIDATE = 400  # a scan screens about this many windows in the time that one candidate takes
_SCAN_START_COST = 840  # even the shortest scan takes as long as verifying this many candidates
_MAX_CUTOFF = 1.1  # beyond this, a large tree prunes too little
_MAX_RAW_CUTOFF = 0.85
_MAX_WHOLE_CUTOFF = 1.3  # a scan of whole series reads ten times the bytes of their tree, if that is local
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
        self._horizon = math.inf  # of the last round after the seed
        self._kernel: KernelSearch | None = None
        if query.options.exact and suits_one_kernel(query):
            pattern = Pattern(query.metric, self._parts, self._first_sample, self._bounds, self._centroid_distances)
            self._kernel = KernelSearch(query, window_set, self._ranges, tree, pattern)
        else:  # where each leaf costs more, those of the pattern's own words come first
            self._centroid_distances[self._leaf_directory.routes.leaves_of(projected[1])] = -1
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
        return self._query.normalized_cutoff <= self._max_cutoff

    def seed(self, is_only_tree: bool) -> Iterator[Round]:
        """Yield the best few candidates of the nearest leaves. If no other tree waits for its turn, it may go on."""
        query = self._query
        quota = self._seed_quota
        while True:
            if self._kernel:
                stride = self._tree.entry_spec.stride
                most_open = len(self._bounds) if free_cores() == 1 else 2 * _WORK_PER_THREAD // stride
                if is_on_disk := self._tree.pages.may_be_on_disk():
                    self._read_ahead(self.seed_visit()[0])
                may_go_on = is_only_tree and not is_on_disk  # a kernel cannot read ahead
                yield self._kernel_round(np.arange(len(self._bounds)), 1, quota, most_open * may_go_on)
            if not self._kernel:  # also if it has just met a page that it could not verify
                yield [self._visit(self.seed_visit()[0], quota)]
            # On smooth data, a long pattern's best candidates may lie in fewer than k places, and prove no limit.
            quota *= 4
            lacks_witnesses = query.top_k.k and query.top_k.limit[1] == LAST_OFFSET and not query.metric.band
            if not lacks_witnesses or self.is_promising or 4 * quota > self.candidate_budget:
                return
            if query.is_out_of_time(self._lowest_bound):
                return

    def finish(self) -> Iterator[Round]:
        """Yield every other candidate of the tree. It stops early, and is not finished, if a scan will be sooner."""
        query = self._query
        if self.is_finished or not self.is_promising:
            return
        leaves = self.open_leaves()
        if len(leaves) and self._kernel and self._horizon > query.normalized_cutoff:
            if self._tree.pages.may_be_on_disk():
                self._read_ahead(leaves)
            yield self._kernel_round(leaves, self._threads_for(leaves))
            if self.is_finished:
                return
            leaves = self.open_leaves()
        most_leaves = FIRST_LEAVES
        quota = self._first_quota
        while len(leaves) and not query.is_out_of_time(self._lowest_bound):
            cutoff = query.normalized_cutoff
            if self._horizon < _HOPELESS * cutoff or (self._horizon <= cutoff and quota >= self.candidate_budget):
                return
            most_leaves *= _GROWTH
            quota *= 4 if self._horizon <= cutoff else 1
            if len(leaves) > 3 * most_leaves:
                leaves = self.nearest(leaves, most_leaves)
            visits = self._split_among_threads(leaves, min(quota, self.candidate_budget))
            yield [self._visit(*visit) for visit in visits]
            self._horizon = self._horizon_of(leaves)
            leaves = self.open_leaves()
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
        cutoff = self._query.normalized_cutoff
        return nearest_open_leaves(self._bounds, self._centroid_distances, cutoff, FIRST_LEAVES), self._seed_quota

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

    @property
    def _max_cutoff(self) -> float:
        if len(self._bounds) <= FIRST_LEAVES * _GROWTH:
            return math.inf
        is_raw = self._query.metric.is_raw
        if self.window_set.holds_whole_series:
            return _MAX_CUTOFF if is_raw or self._query.collector.is_remote else _MAX_WHOLE_CUTOFF
        return _MAX_RAW_CUTOFF if is_raw else _MAX_CUTOFF

    @property
    def _seed_quota(self) -> int:
        expected = self._query.expected_matches
        if self._query.metric.band:
            return _PROBE_QUOTA * expected + 256
        # Only sliding windows have near neighbours that are no matches.
        return expected * (_SEED_QUOTA // 2 if self.window_set.holds_whole_series else _SEED_QUOTA)

    @property
    def _first_quota(self) -> int:
        """The quota of the first round after the seed."""
        return 4 * (2048 + _PROBE_QUOTA * self._query.expected_matches)

    def _read_ahead(self, leaves: Ints) -> None:
        pages, numbers = self.pages_of(leaves)
        pages.read_ahead(pages.lacking(numbers))

    def _kernel_round(self, leaves: Ints, threads: int, seed_quota: int = 0, most_open: int = 0) -> Round:
        """Return a task for each thread of a team, which verifies its own candidates and so yields none."""
        kernel = self._kernel
        assert kernel
        team = Team.of(self._query.top_k)
        budget = self.candidate_budget
        effort = Effort(seed_quota, self._max_cutoff, most_open, min(self._first_quota, budget), 2 * budget)
        self.is_finished = True  # unless a thread stops early

        def search() -> Task:
            horizon, has_stopped = kernel.run(team, leaves, effort)
            if has_stopped:
                self.is_finished = False
            if math.isnan(horizon):
                self._kernel = None
            elif horizon < self._horizon:
                self._horizon = horizon
            yield from ()

        return [search() for _ in range(threads)]

    def _visit(self, leaves: Ints, quota: int) -> Task:
        """Yield the leaves' best candidates. Once those are verified, raise the leaves' bounds to the horizon."""
        bounds, starts, horizon = self.shortlist(leaves, quota, is_counted=True)
        yield Candidates(self._query, self.window_set, starts, bounds)
        self._bounds[leaves] = horizon

    def _split_among_threads(self, leaves: Ints, quota: int) -> list[Visit]:
        threads = self._threads_for(leaves)
        return [(leaves[thread::threads].copy(), quota) for thread in range(threads)]

    def _threads_for(self, leaves: Ints) -> int:
        return max(min(free_cores(), len(leaves) * self._tree.entry_spec.stride // _WORK_PER_THREAD), 1)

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
