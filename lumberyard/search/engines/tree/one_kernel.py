"""The Python on either side of `search_leaves`: which queries it serves, and collecting what it returns."""

import math

from lumberyard._util.arrays import Ints
from lumberyard.compiled.pending import is_pending
from lumberyard.search.engines.tree.costs import add_costs
from lumberyard.search.engines.tree.searching import Effort, Pattern, Team, Windows, search_leaves
from lumberyard.search.execution.query import Query
from lumberyard.search.scope.window_sets import WindowSet
from lumberyard.snapshot.tree import Tree

_MAX_K = 200  # for more matches, Python's share of the time is small


def suits_one_kernel(query: Query) -> bool:
    """Whether a kernel can do a query's rounds: nothing must be fetched, warped, joined or timed between them."""
    if is_pending(search_leaves):  # on a first use, it would add half to the wait
        return False
    is_plain = query.decides_ranking and not query.metric.band and query.expected_matches <= _MAX_K
    return is_plain and not query.collector.is_remote and query.collector.deadline == math.inf


class KernelSearch:
    """One query's search of one tree by `search_leaves`, among the windows in `ranges`."""

    def __init__(self, query: Query, window_set: WindowSet, ranges: Ints, tree: Tree, pattern: Pattern) -> None:
        assert window_set.segment
        column = window_set.segment.column
        self._query = query
        self._window_set = window_set
        self._tree = tree
        self._pattern = pattern
        self._windows = Windows(ranges, window_set.samples, column.verifier.checks, column.per_page)

    def run(self, team: Team, leaves: Ints, effort: Effort) -> tuple[float, bool]:
        """Do one thread's part, and collect its windows and costs. Return its horizon, and whether it stopped early."""
        query = self._query
        found, limit, horizon, has_stopped, costs = search_leaves(
            self._tree.leaf_pages, self._windows, self._pattern, effort, team, leaves, query.top_k.limit
        )
        query.top_k.tighten(limit)
        query.accept(found)
        add_costs(query, self._window_set, self._tree, costs.tolist())
        return horizon, has_stopped
