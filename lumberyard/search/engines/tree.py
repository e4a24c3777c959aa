"""Searching a tree in rounds: the nearest leaves set a limit, and the limit rules out most of the others.

A tree bounds only the z-normalised Euclidean distance, so all bounds here are of that. Under the raw distance they
still prove something. Under DTW they prove nothing, and the tree only suggests where to look first.
"""

import math
from functools import partial

import numpy as np

from lumberyard.arrays import Floats, Ints
from lumberyard.encoding.codes import project
from lumberyard.search.areas import Area
from lumberyard.search.engines.tree_kernels import Parts, rank_leaves, screen_leaves
from lumberyard.search.metric import from_shape_bounds
from lumberyard.search.state import Search
from lumberyard.search.verify import verify
from lumberyard.snapshot.tree import Tree
from lumberyard.threads import free_cores, parallel_map

_FIRST_LEAVES, _GROWTH = 16, 8
_FIRST_QUOTA, _PROBE_QUOTA = 8, 32  # candidates for each match wanted
_PROBED_SHARE, _FEWEST_PROBED = 0.02, 3  # of the codes; leaves
_WORK_A_THREAD = 1000  # leaves times phases; less is done before another thread wakes
_SCAN_WORTH = 400  # a scan screens about this many windows in the time that one candidate takes
_WIDEST, _WIDEST_RAW = 1.1, 0.85  # cutoffs beyond which a large tree prunes too little
_HOPELESS = 0.6  # a full shortlist whose horizon is below this share of the cutoff is the tip of a great many


class TreeSearch:
    """One pattern against one tree, whose window may be shorter than the pattern."""

    def __init__(self, search: Search, area: Area, tree: Tree) -> None:
        self._search, self._area, self._tree = search, area, tree
        self._guide = guide = tree.guide(search.stats)
        directory, pattern, shape = guide.directory, search.pattern, tree.shape
        basis = directory.basis
        self._first_offset = _liveliest_stretch(pattern.values, shape.length + shape.stride - 1)
        offsets = np.arange(self._first_offset, self._first_offset + shape.stride)
        projected = project(pattern.samples, offsets, basis.vectors, basis.breakpoints)
        points, shares, self._bounds, self._remoteness = rank_leaves(
            projected, pattern.length, basis.steps, directory.boxes, directory.centres, guide.routes
        )
        self._parts = Parts(points, shares)
        search.findings.engines.add("tree")
        search.stats.bytes_read += directory.boxes.nbytes + directory.centres.nbytes

    def seed(self) -> None:
        """Measure the best few candidates of the nearest leaves."""
        search = self._search
        quota = _PROBE_QUOTA * search.wanted + 256 if search.metric.band else _FIRST_QUOTA * search.wanted
        self._visit(self._nearest(self._open_leaves(), _FIRST_LEAVES), quota)

    def finish(self) -> bool:
        """Find every other match in the tree. Returns False, having found some, if a scan will be sooner."""
        search, area = self._search, self._area
        most, quota = _FIRST_LEAVES, 2048 + _PROBE_QUOTA * search.wanted
        budget = area.count * (16 if area.step > 1 else 1) // _SCAN_WORTH + 100 * search.wanted
        if (
            search.shape_cutoff > (_WIDEST_RAW if search.metric.is_raw and area.step == 1 else _WIDEST)
            and len(self._bounds) > _FIRST_LEAVES * _GROWTH
        ):
            return False
        while len(leaves := self._open_leaves()):
            if search.gives_up(self._lowest_bound):
                return True
            most, quota = most * _GROWTH, quota * 4
            if len(leaves) > 3 * most:
                leaves = self._nearest(leaves, most)
            horizon, cutoff = self._visit_in_parallel(leaves, min(quota, budget)), search.shape_cutoff
            if horizon < _HOPELESS * cutoff or (horizon <= cutoff and quota >= budget):
                return False
        return True

    def probe(self) -> None:
        """Read only the nearest leaves, and pass over the rest."""
        search, sizes = self._search, self._guide.leaf_sizes
        count = max(int(_PROBED_SHARE * len(sizes)), _FEWEST_PROBED)
        nearest = self._nearest(np.arange(len(sizes)), count)
        count = int(sizes[nearest].cumsum().searchsorted(_PROBED_SHARE * self._guide.directory.nodes.stops[0], "right"))
        nearest, quota = nearest[: max(count, _FEWEST_PROBED)], _PROBE_QUOTA * search.wanted
        while True:
            horizon = self._visit_in_parallel(nearest[self._bounds[nearest] <= search.shape_cutoff], quota)
            is_exhausted = horizon > search.shape_cutoff and (len(nearest) == len(sizes) or not search.best.k)
            # A short answer would look like proof that there are no more matches, so go on until there are k.
            if is_exhausted or search.best.is_full or search.gives_up(self._lowest_bound):
                break
            if search.best.k:
                nearest = self._nearest(np.arange(len(sizes)), 2 * len(nearest))
            quota *= _GROWTH
        search.pass_over(self._lowest_bound())

    def _lowest_bound(self) -> float:
        lowest = self._bounds.min(keepdims=True)
        return float(from_shape_bounds(self._search.metric, lowest)[0]) if lowest < math.inf else math.inf

    def _open_leaves(self) -> Ints:
        return (self._bounds <= self._search.shape_cutoff).nonzero()[0]

    def _nearest(self, leaves: Ints, count: int) -> Ints:
        if len(leaves) > count:
            leaves = leaves[self._remoteness[leaves].argpartition(count)[:count]]
        return leaves[self._remoteness[leaves].argsort()]

    def _visit_in_parallel(self, leaves: Ints, quota: int) -> float:
        threads = min(free_cores(), len(leaves) * self._tree.shape.stride // _WORK_A_THREAD)
        if threads < 2:
            return self._visit(leaves, quota)
        shares = [leaves[thread::threads].copy() for thread in range(threads)]
        return min(parallel_map(partial(self._visit, quota=quota), shares))

    def _visit(self, leaves: Ints, quota: int) -> float:
        """Verify the best candidates in these leaves. Returns the lowest bound of any that remain."""
        search, tree, stats = self._search, self._tree, self._search.stats
        tree.pages.require(leaves, stats)
        (bounds, starts, horizon), codes, bytes_read = screen_leaves(
            tree.data, tree.pages.edges, self._guide.leaf_sizes, self._guide.grid, leaves, self._parts,
            self._first_offset, self._area.ranges, search.shape_cutoff, min(quota, self._area.count + 1),
        )  # fmt: skip
        stats.leaves += len(leaves)
        stats.codes += codes
        stats.bytes_read += bytes_read
        verify(search, self._area, from_shape_bounds(search.metric, bounds), starts)
        self._bounds[leaves] = horizon
        return horizon


def _liveliest_stretch(values: Floats, window: int) -> int:
    """Where the stretch of `window` samples with the most energy begins."""
    if len(values) == window:
        return 0
    sums, squares = (np.cumulative_sum(terms, include_initial=True) for terms in (values, values**2))
    return int(np.argmax(squares[window:] - squares[:-window] - (sums[window:] - sums[:-window]) ** 2 / window))
