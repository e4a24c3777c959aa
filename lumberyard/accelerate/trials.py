"""Measuring a tree's accelerators on held-out queries, in leaves read. On HBase, a leaf is a row."""

import numpy as np

from lumberyard._util.arrays import Floats, Ints
from lumberyard.accelerate import queries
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
_QUERIES = 300
_RECALL = 0.9
_WEIGHTS = (0.02, 0.05, 0.15, 0.5)


class Trials:
    """The measurements of one tree, which must have all its accelerators. `segment` is the number of its segment."""

    def __init__(self, segment: int, window_set: WindowSet, tree: Tree) -> None:
        self._segment = segment
        self._window_set = window_set
        self._tree = tree
        self._test_queries = queries.synthesize(window_set, queries.TEST, _QUERIES)

    def buckets(self) -> list[Verdict]:
        """Return the verdicts on the Bloom filter and the RMI for bucket lookups.

        The RMI is by far the larger, so if the filter is kept, the RMI must save leaves on top of it.
        """
        words = queries.words_of(self._tree, self._test_queries)

        def leaves(*kinds: str) -> float:
            return float(np.mean([len(leaves_of(self._tree, word, BITS, kinds, Traffic())) for word in words]))

        plain = leaves()
        filtered = leaves(BLOOM)
        bloom = self._verdict(BLOOM, "bucket", plain, filtered)
        saved = filtered - leaves(BLOOM, RMI) if bloom.is_kept else plain - leaves(RMI)
        # The gain is a share of all leaves. A tenth of the few that pass the Bloom filter would be no real gain.
        return [bloom, self._verdict(RMI, "bucket", plain, plain - saved)]

    def searches(self) -> tuple[list[Verdict], Tuning]:
        """Return the verdicts on Neural LSH and the Bloom filter for searches, and the tuning that uses them.

        Neural LSH's weight is chosen on the validation queries, and the verdicts come from the test queries.
        """
        validation_queries = queries.synthesize(self._window_set, queries.VALIDATION, _QUERIES)
        validation = _GroundTruth(self._window_set, self._tree, validation_queries)
        weight = min(_WEIGHTS, key=lambda weight: validation.leaves(Tuning(weight)))

        test = _GroundTruth(self._window_set, self._tree, self._test_queries)
        plain = test.leaves(PLAIN)
        lsh = self._verdict(LSH, "search", plain, test.leaves(Tuning(weight)))
        weight = weight if lsh.is_kept else 0.0
        remaining = lsh.leaves_with if lsh.is_kept else plain
        bloom = self._verdict(BLOOM, "search", remaining, test.leaves(Tuning(weight, skips_empty=True)))
        remaining = bloom.leaves_with if bloom.is_kept else remaining
        return [lsh, bloom], Tuning(weight, skips_empty=bloom.is_kept, share=remaining / plain)

    def _verdict(self, kind: str, use: str, leaves_without: float, leaves_with: float) -> Verdict:
        size = self._tree.accelerators.blobs[kind].blob.size
        verdict = Verdict(
            self._segment, self._window_set.length, kind, use, leaves_without, leaves_with, size, is_kept=False
        )
        return verdict._replace(is_kept=verdict.gain >= LEAST_GAIN)


class _GroundTruth:
    """Queries, with the leaves in which their ten exact matches lie."""

    def __init__(self, window_set: WindowSet, tree: Tree, patterns: Floats) -> None:
        self._window_set = window_set
        self._tree = tree
        self._patterns = patterns
        max_exclusion = 0 if window_set.holds_whole_series else window_set.length
        self._scope = Scope(window_set.length, [[window_set]], max_exclusion, is_remote=False, traffic=Traffic())
        tree.accelerators.tuning = PLAIN
        self._match_leaves = [self._leaves_of_matches(pattern) for pattern in self._patterns]
        usual = len(self._cursor(self._patterns[0]).probed_leaves())
        self._recall = min(float(np.mean(self._ranks() < usual)), _RECALL)

    def leaves(self, tuning: Tuning) -> float:
        """Return how many leaves a search must read for a recall of 0.9, or for its usual recall if lower."""
        self._tree.accelerators.tuning = tuning
        return float(np.quantile(self._ranks(), self._recall)) + 1

    def _query(self, pattern: Floats) -> Query:
        request = Request(pattern, Options(), Filters(len(pattern)))
        return Query(request, Collector(request, self._scope))

    def _cursor(self, pattern: Floats) -> TreeCursor:
        return TreeCursor(self._query(pattern), self._window_set, self._tree)

    def _leaves_of_matches(self, pattern: Floats) -> Ints:
        query = self._query(pattern)
        for engines in plan_one_pass([query], self._scope):
            for engine in engines:
                screen_and_verify(engine)
        leaf_directory = self._tree.leaf_directory(Traffic())
        stride = self._tree.entry_spec.stride
        positions = -(-self._window_set.starts_of(query.top_k.matches()[1]) // stride) * stride
        return leaf_directory.routes.leaves_of(queries.projected(self._tree, self._window_set.samples, positions)[1])

    def _ranks(self) -> Ints:
        """Return, for each match, how many leaves a search reads before the one that holds it."""
        count = len(self._tree.leaf_directory(Traffic()).leaf_sizes)
        orders = (self._cursor(pattern).nearest(np.arange(count), count) for pattern in self._patterns)
        ranks = [order.argsort()[leaves] for order, leaves in zip(orders, self._match_leaves, strict=True)]
        return np.concatenate(ranks)
