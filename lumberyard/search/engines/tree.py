"""Searching a tree in rounds: the nearest leaves set a limit, and the limit rules out most of the others."""

import math

import numpy as np

from lumberyard.arrays import Ints
from lumberyard.encoding.codes import project
from lumberyard.search.areas import Area
from lumberyard.search.engines.tree_kernels import Parts, rank_leaves, screen_leaves
from lumberyard.search.state import Search
from lumberyard.search.verify import verify
from lumberyard.snapshot.tree import Tree
from lumberyard.threads import free_cores, parallel_map
from lumberyard.tree.layout import BOXES_BYTES

_FIRST_LEAVES = 16
_GROWTH = 8
_FIRST_QUOTA = 8
_LEAVES_A_THREAD = 200  # fewer are done before another thread wakes
_SCAN_WORTH = 64  # a scan screens about this many windows in the time that one candidate takes


class TreeSearch:
    """One pattern against one tree, whose window may be shorter than the pattern."""

    def __init__(self, search: Search, area: Area, tree: Tree) -> None:
        self._search, self._area, self._tree = search, area, tree
        directory, routes, self._sizes = tree.guide(search.stats)
        basis, pattern, shape = directory.basis, search.pattern, tree.shape
        self._first_offset = _liveliest_stretch(pattern.values, shape.length + shape.stride - 1)
        offsets = np.arange(self._first_offset, self._first_offset + shape.stride)
        parts, self._bounds, self._remoteness = rank_leaves(
            project(pattern.samples, offsets, basis.vectors),
            pattern.length,
            basis.breakpoints,
            basis.sketch_steps,
            directory.boxes,
            directory.centres,
            routes,
        )
        self._parts = Parts(*parts)
        search.engines.add("tree")
        search.stats.bytes_read += directory.boxes.nbytes + directory.centres.nbytes

    def run(self) -> bool:
        """Find every match in the tree. Returns False, having found some, if a scan will be sooner."""
        search, most = self._search, _FIRST_LEAVES
        first = self._nearest(self._open_leaves(), most)
        self._visit(first, _FIRST_QUOTA * search.wanted * min(self._tree.shape.stride, 2))
        # Whole series have no faster scan to turn to.
        quota = self._area.count if self._area.step > 1 else self._area.count // _SCAN_WORTH + 64 * search.wanted
        while len(leaves := self._open_leaves()):
            most *= _GROWTH
            if len(leaves) > 3 * most:
                leaves = self._nearest(leaves, most)
            threads = max(min(free_cores(), len(leaves) // _LEAVES_A_THREAD), 1)
            shares = [leaves] if threads == 1 else [leaves[thread::threads].copy() for thread in range(threads)]
            if not all(parallel_map(lambda share: self._visit(share, quota + 1), shares)):
                return False
        return True

    def _open_leaves(self) -> Ints:
        return (self._bounds <= self._search.cutoff).nonzero()[0]

    def _nearest(self, leaves: Ints, count: int) -> Ints:
        if len(leaves) > count:
            leaves = leaves[self._remoteness[leaves].argpartition(count)[:count]]
        return leaves[self._remoteness[leaves].argsort()]

    def _visit(self, leaves: Ints, quota: int) -> bool:
        """Verify the best candidates in these leaves. Returns whether no other window in them can match."""
        search, tree, stats = self._search, self._tree, self._search.stats
        tree.pages.require(leaves, stats)
        (bounds, starts, horizon), codes = screen_leaves(
            tree.data, tree.pages.edges, self._sizes, leaves, self._parts, self._first_offset,
            self._area.ranges, search.cutoff, quota,
        )  # fmt: skip
        stats.leaves += len(leaves)
        stats.codes += codes
        stats.bytes_read += len(leaves) * BOXES_BYTES + codes * 16
        verify(search, self._area, bounds, starts)
        self._bounds[leaves] = horizon
        return search.cutoff < horizon


def _liveliest_stretch(values: np.ndarray, window: int) -> int:
    """Where the stretch of `window` samples with the most energy begins."""
    if len(values) == window:
        return 0
    sums, squares = (np.cumulative_sum(terms, include_initial=True) for terms in (values, values**2))
    return int(np.argmax(squares[window:] - squares[:-window] - (sums[window:] - sums[:-window]) ** 2 / window))
