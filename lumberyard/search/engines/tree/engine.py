"""The engine that searches the trees of all segments for one query."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, zip_longest

from lumberyard._util.threads import CORES, parallel_map
from lumberyard.search.engines.protocol import Round
from lumberyard.search.engines.tree import prefetch
from lumberyard.search.engines.tree.cursor import TreeCursor
from lumberyard.search.execution.query import Query
from lumberyard.search.scope.window_sets import WindowSet
from lumberyard.snapshot.tree import Tree


class TreeEngine:
    """Searches the trees of several window sets, and records in `finished` the sets that need no other engine.

    A set is left out if its tree prunes too little. The planner then has it scanned.
    """

    def __init__(self, query: Query, trees: Mapping[WindowSet, Tree], is_approximate: bool) -> None:
        self._query = query
        self.finished: set[WindowSet] = set()
        self._trees = trees
        self._is_approximate = is_approximate

    def screen(self) -> Iterator[Round]:
        query = self._query
        map_trees = parallel_map if len(self._trees) > CORES else map
        cursors = list(
            map_trees(lambda window_set: TreeCursor(query, window_set, self._trees[window_set]), [*self._trees])
        )
        if query.collector.is_remote and not query.is_seeded:
            prefetch.first_leaves(query, cursors, self._is_approximate)
        if self._is_approximate:
            yield from _combined([cursor.probe() for cursor in cursors], CORES)
        else:
            # Every tree's nearest leaves come before any tree's others, so that all are searched under a good limit.
            if not query.is_seeded:
                yield from _combined([cursor.seed(len(cursors) == 1) for cursor in cursors], CORES)
            if query.metric.band:
                return  # under DTW a tree proves nothing, and only suggests where to look first
            if query.is_limit_hopeless:
                return
            if query.collector.is_remote:
                cursors = yield from prefetch.remaining_leaves(query, cursors)
            yield from _combined([cursor.finish() for cursor in cursors], 2 * CORES)
        self.finished = {cursor.window_set for cursor in cursors if cursor.is_finished}


def _combined(rounds_by_tree: Sequence[Iterator[Round]], most_in_turn: int) -> Iterator[Round]:
    """Yield the rounds of a few trees in turn, each with all cores, or else join the rounds of all trees."""
    if len(rounds_by_tree) <= most_in_turn:
        return chain.from_iterable(rounds_by_tree)
    return (list(chain.from_iterable(rounds)) for rounds in zip_longest(*rounds_by_tree, fillvalue=()))
