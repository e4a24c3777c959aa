"""Measuring a tree's accelerators on held-out queries, in leaves read. On HBase, a leaf is a row."""

import numpy as np

from lumberyard.accelerate import queries
from lumberyard.arrays import Floats, Ints
from lumberyard.search.engines.tree.bucket import leaves_of
from lumberyard.search.engines.tree.cursor import TreeCursor
from lumberyard.search.execution.query import Collector, Query
from lumberyard.search.pipeline import screen_and_verify
from lumberyard.search.planner import plan_one_pass
from lumberyard.search.request.options import Options
from lumberyard.search.request.preparation import Request
from lumberyard.search.scope.selection import Filters, Scope
from lumberyard.search.scope.window_sets import WindowSet
from lumberyard.snapshot.accelerators import BITS, BLOOM, LSH, PLAIN, RMI, Tuning
from lumberyard.snapshot.description import Verdict
from lumberyard.snapshot.tree import Tree
from lumberyard.store import Traffic

LEAST_GAIN = 0.1
_QUERIES, _RECALL = 300, 0.9
_WEIGHTS = (0.02, 0.05, 0.15, 0.5)


class Trials:
    """Of one tree, which has all its accelerators, in the segment with this number."""

    def __init__(self, segment: int, window_set: WindowSet, tree: Tree) -> None:
        self._segment, self._window_set, self._tree = segment, window_set, tree
        self._judging = queries.made_up(window_set, queries.JUDGING, _QUERIES)

    def buckets(self) -> list[Verdict]:
        """The RMI is the larger by far, so it must help beside the Bloom filter if that is kept."""
        words = queries.words_of(self._tree, self._judging)

        def leaves(*kinds: str) -> float:
            return float(np.mean([len(leaves_of(self._tree, word, BITS, kinds, Traffic())) for word in words]))

        plain, filtered = leaves(), leaves(BLOOM)
        bloom = self._verdict(BLOOM, "bucket", plain, filtered)
        saved = filtered - leaves(BLOOM, RMI) if bloom.is_kept else plain - leaves(RMI)
        # Beside all leaves, not those that the Bloom filter leaves: a tenth of so few is no gain to speak of.
        return [bloom, self._verdict(RMI, "bucket", plain, plain - saved)]

    def searches(self) -> tuple[list[Verdict], Tuning]:
        """Neural LSH's weight is chosen on one set of queries, and all is judged on another."""
        setting = _Exam(self._window_set, self._tree, queries.made_up(self._window_set, queries.SETTING, _QUERIES))
        weight = min(_WEIGHTS, key=lambda weight: setting.leaves(Tuning(weight)))

        judging = _Exam(self._window_set, self._tree, self._judging)
        plain = judging.leaves(PLAIN)
        lsh = self._verdict(LSH, "search", plain, judging.leaves(Tuning(weight)))
        weight, left = (weight, lsh.leaves_with) if lsh.is_kept else (0.0, plain)
        bloom = self._verdict(BLOOM, "search", left, judging.leaves(Tuning(weight, skips_empty=True)))
        left = bloom.leaves_with if bloom.is_kept else left
        return [lsh, bloom], Tuning(weight, skips_empty=bloom.is_kept, share=left / plain)

    def _verdict(self, kind: str, use: str, leaves_without: float, leaves_with: float) -> Verdict:
        size = self._tree.accelerators.blobs[kind].blob.size
        verdict = Verdict(
            self._segment, self._window_set.length, kind, use, leaves_without, leaves_with, size, is_kept=False
        )
        return verdict._replace(is_kept=verdict.gain >= LEAST_GAIN)


class _Exam:
    """Queries, with the leaves in which their ten exact matches lie."""

    def __init__(self, window_set: WindowSet, tree: Tree, patterns: Floats) -> None:
        self._window_set, self._tree = window_set, tree
        self._patterns = patterns
        max_exclusion = 0 if window_set.holds_whole_series else window_set.length
        self._scope = Scope(window_set.length, [[window_set]], max_exclusion, is_remote=False, traffic=Traffic())
        tree.accelerators.tuning = PLAIN
        self._homes = [self._homes_of(pattern) for pattern in self._patterns]
        usual = len(self._cursor(self._patterns[0]).probed_leaves())
        self._recall = min(float(np.mean(self._ranks() < usual)), _RECALL)

    def leaves(self, tuning: Tuning) -> float:
        """How many a search must read for a recall of 0.9, or for that of its usual leaves if that is lower."""
        self._tree.accelerators.tuning = tuning
        return float(np.quantile(self._ranks(), self._recall)) + 1

    def _query(self, pattern: Floats) -> Query:
        request = Request(pattern, Options(), Filters(len(pattern)))
        return Query(request, Collector(request, self._scope))

    def _cursor(self, pattern: Floats) -> TreeCursor:
        return TreeCursor(self._query(pattern), self._window_set, self._tree)

    def _homes_of(self, pattern: Floats) -> Ints:
        query = self._query(pattern)
        for engines in plan_one_pass([query], self._scope):
            for engine in engines:
                screen_and_verify(engine)
        guide, stride = self._tree.guide(Traffic()), self._tree.shape.stride
        positions = -(-self._window_set.starts_of(query.top_k.matches()[1]) // stride) * stride
        return guide.routes.leaves_of(queries.projected(self._tree, self._window_set.samples, positions)[1])

    def _ranks(self) -> Ints:
        """For each match, how many leaves a search reads before the one that holds it."""
        count = len(self._tree.guide(Traffic()).leaf_sizes)
        orders = (self._cursor(pattern).nearest(np.arange(count), count) for pattern in self._patterns)
        return np.concatenate([order.argsort()[homes] for order, homes in zip(orders, self._homes, strict=True)])
