"""Searching a tree in rounds: the nearest leaves set a limit, and the limit rules out most of the others."""

import math
from functools import partial

import numpy as np

from lumberyard.arrays import Floats, Ints
from lumberyard.encoding.codes import project
from lumberyard.search.areas import Area
from lumberyard.search.engines.tree_kernels import Parts, rank_leaves, screen_leaves
from lumberyard.search.state import Search
from lumberyard.search.verify import verify
from lumberyard.snapshot.tree import Tree
from lumberyard.threads import free_cores, parallel_map

_FIRST_LEAVES, _GROWTH = 16, 8
_PROBED_SHARE, _FEWEST_PROBED = 0.02, 3  # of the codes; leaves
_FIRST_QUOTA, _PROBE_QUOTA = 8, 100  # candidates for each match wanted
_WORK_A_THREAD = 1000  # leaves times phases; less is done before another thread wakes
_SCAN_WORTH = 400  # a scan screens about this many windows in the time that one candidate takes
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
        search.engines.add("tree")
        search.stats.bytes_read += directory.boxes.nbytes + directory.centres.nbytes

    def run(self) -> bool:
        """Find every match in the tree. Returns False, having found some, if a scan will be sooner."""
        search, area = self._search, self._area
        most, quota = _FIRST_LEAVES, _FIRST_QUOTA * search.wanted
        # Past this many candidates a scan is quicker. For whole series there is no quicker scan to turn to.
        budget = area.count // _SCAN_WORTH + 100 * search.wanted if area.step == 1 else math.inf
        self._visit(self._nearest(self._open_leaves(), most), quota)
        quota *= _GROWTH
        while len(leaves := self._open_leaves()):
            most, quota = most * _GROWTH, quota * 4
            if len(leaves) > 3 * most:
                leaves = self._nearest(leaves, most)
            horizon = self._visit_in_parallel(leaves, int(min(quota, budget)))
            if horizon < _HOPELESS * search.cutoff:
                if area.step == 1:
                    return False
                quota *= _GROWTH
            elif horizon <= search.cutoff and quota >= budget:
                return False
        return True

    def probe(self) -> float:
        """Read only the nearest leaves. Returns the lowest bound of what is left."""
        search, sizes = self._search, self._guide.leaf_sizes
        nearest = self._remoteness.argsort()
        count = max(int(sizes[nearest].cumsum().searchsorted(_PROBED_SHARE * sizes.sum(), "right")), _FEWEST_PROBED)
        quota = _PROBE_QUOTA * search.wanted
        while len(leaves := nearest[:count][self._bounds[nearest[:count]] <= search.cutoff]) or count < len(sizes):
            horizon = self._visit_in_parallel(leaves, quota)
            # A short answer would look like proof that there are no more matches, so go on until there are k.
            if search.best.is_full if search.best.k else horizon > search.cutoff:
                break
            count, quota = 2 * count if search.best.k else count, _GROWTH * quota
        return float(self._bounds.min())

    def _visit_in_parallel(self, leaves: Ints, quota: int) -> float:
        threads = min(free_cores(), len(leaves) * self._tree.shape.stride // _WORK_A_THREAD)
        if threads < 2:
            return self._visit(leaves, quota)
        shares = [leaves[thread::threads].copy() for thread in range(threads)]
        return min(parallel_map(partial(self._visit, quota=quota), shares))

    def _open_leaves(self) -> Ints:
        return (self._bounds <= self._search.cutoff).nonzero()[0]

    def _nearest(self, leaves: Ints, count: int) -> Ints:
        if len(leaves) > count:
            leaves = leaves[self._remoteness[leaves].argpartition(count)[:count]]
        return leaves[self._remoteness[leaves].argsort()]

    def _visit(self, leaves: Ints, quota: int) -> float:
        """Verify the best candidates in these leaves. Returns the lowest bound of any that remain."""
        search, tree, stats = self._search, self._tree, self._search.stats
        tree.pages.require(leaves, stats)
        (bounds, starts, horizon), codes, bytes_read = screen_leaves(
            tree.data, tree.pages.edges, self._guide.leaf_sizes, self._guide.grid, leaves, self._parts,
            self._first_offset, self._area.ranges, search.cutoff, min(quota, self._area.count + 1),
        )  # fmt: skip
        stats.leaves += len(leaves)
        stats.codes += codes
        stats.bytes_read += bytes_read
        verify(search, self._area, bounds, starts)
        self._bounds[leaves] = horizon
        return horizon


def _liveliest_stretch(values: Floats, window: int) -> int:
    """Where the stretch of `window` samples with the most energy begins."""
    if len(values) == window:
        return 0
    sums, squares = (np.cumulative_sum(terms, include_initial=True) for terms in (values, values**2))
    return int(np.argmax(squares[window:] - squares[:-window] - (sums[window:] - sums[:-window]) ** 2 / window))
