"""The engine for a few windows: it screens nothing, and has them all measured."""

from collections.abc import Iterator, Sequence

import numpy as np

from lumberyard.search.engines.protocol import Round
from lumberyard.search.execution.query import Query
from lumberyard.search.scope.window_sets import WindowSet


class DirectEngine:
    def __init__(self, queries: Sequence[Query], window_set: WindowSet) -> None:
        self._queries = queries
        self.window_set = window_set

    def screen(self) -> Iterator[Round]:
        starts = self.window_set.starts_at(np.arange(self.window_set.count))
        bounds = np.zeros(len(starts), np.float32)
        for query in self._queries:
            query.collector.engines.add("direct")
        yield [[query.candidates(self.window_set, starts, bounds)] for query in self._queries]
