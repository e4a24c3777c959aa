"""What the kernels that search a local tree count for a query, as a row of integers."""

from collections.abc import Sequence

from lumberyard.search.execution.query import Query
from lumberyard.search.scope.window_sets import WindowSet
from lumberyard.snapshot.tree import Tree

COSTS = 6
LEAVES, CODES, CANDIDATES, BYTES_READ, TREE_VERIFIED, SAMPLES_VERIFIED = range(COSTS)


def add_costs(query: Query, window_set: WindowSet, tree: Tree, costs: Sequence[int]) -> None:
    """Add a row to the query's stats, and tell the verifiers their part of it."""
    assert window_set.segment
    stats = query.stats
    stats.leaves += costs[LEAVES]
    stats.codes += costs[CODES]
    stats.bytes_read += costs[BYTES_READ]
    query.count_measured(costs[CANDIDATES], window_set)
    tree.verifier.count(costs[TREE_VERIFIED], stats)
    window_set.segment.column.verifier.count(costs[SAMPLES_VERIFIED], stats)
