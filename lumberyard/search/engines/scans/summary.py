"""The scan over block summaries, which reads less than a byte a sample."""

import math
from collections.abc import Iterator, Mapping, Sequence

from lumberyard._util.arrays import Floats, Ints, Singles
from lumberyard.encoding.summaries import BLOCK
from lumberyard.search.engines.protocol import Task
from lumberyard.search.engines.scans.fft import FftScan
from lumberyard.search.engines.scans.summary_normalized import BlockPattern, screen_normalized
from lumberyard.search.engines.scans.summary_raw import screen_raw
from lumberyard.search.execution.query import Query
from lumberyard.search.scope.window_sets import Chunk, WindowSet

PatternSummary = BlockPattern | Floats  # a pattern in blocks: for the normalised distance, or for the raw one

_MAX_NORMALIZED_CUTOFF = 1.4  # beyond this, the summaries prune too little
# A short pattern's summaries leave much of it unseen. In a small local set they pay only if its matches are close.
_SHORT_PATTERN = 320
_SMALL_SET = 1 << 24
_MAX_SHORT_CUTOFF = 0.22
_FFT_COST = 8  # measuring so many samples takes as long as the FFT does for one window


class SummaryScan(FftScan):
    """Screens each chunk by its summaries, and falls back on the FFT where they prune too little.

    Queries that have no pattern summary go straight to the FFT, in one batch with those that fell back.
    """

    def __init__(
        self, queries: Sequence[Query], window_set: WindowSet, summaries: Mapping[Query, PatternSummary]
    ) -> None:
        super().__init__(queries, window_set)
        self._summaries = summaries
        # For each query, the cutoff at which the summaries last failed. They are tried again only well below it.
        self._failed_at = {query: _max_cutoff(query, window_set) for query in queries if query in summaries}
        self._failures_in_a_row = dict.fromkeys(self._failed_at, 0)

    @property
    def reads_summaries(self) -> bool:
        return len(self._failed_at) == len(self.queries)

    def scan_chunk(self, queries: Iterator[Query], chunk: Chunk) -> Task:
        unscreened = []
        for query in queries:
            cutoff = query.cutoff
            if cutoff >= 0.9 * self._failed_at.get(query, 0.0):
                unscreened.append(query)
                continue
            bounds, starts, is_complete = self.screen_summaries(query, chunk, cutoff)
            if is_complete:
                survivors = yield from self.verify_leaders(self.in_chunk(chunk, query, bounds, starts))
                # Measuring them, of which later limits drop some, must beat an FFT of the chunk.
                if len(survivors.starts) * (query.length + 512) <= _FFT_COST * (chunk[1] - chunk[0]):
                    self._failures_in_a_row[query] = 0
                    yield from self.verify_or_defer(survivors)
                    continue
            self._record_failure(query, query.cutoff if is_complete else cutoff)
            unscreened.append(query)
        yield from super().scan_chunk(iter(unscreened), chunk)

    def screen_summaries(self, query: Query, chunk: Chunk, cutoff: float) -> tuple[Singles, Ints, bool]:
        """Return the bounds and starts of a chunk's candidates, and False if the kernel gave up on the way."""
        segment = self.window_set.segment
        assert segment
        first = -(-chunk[0] // BLOCK)
        stop = -(-(chunk[1] - 1) // BLOCK) + (query.length - BLOCK + 1) // BLOCK
        segment.means.require(first, stop, query.stats)
        segment.residuals.require(first, stop, query.stats)
        means = segment.means.values[first:stop]
        residuals = segment.residuals.values[first:stop]
        query.collector.engines.add("summary")
        query.stats.bytes_read += means.nbytes + residuals.nbytes
        summary = self._summaries[query]
        if isinstance(summary, BlockPattern):
            return screen_normalized(means, residuals, first, self.window_set.ranges, chunk, summary, cutoff)
        return screen_raw(means, residuals, first, self.window_set.ranges, chunk, query.metric, summary, cutoff)

    def _record_failure(self, query: Query, cutoff: float) -> None:
        # Under the raw distance, a chunk at the pattern's own level says little about the others.
        self._failures_in_a_row[query] += 1
        if self._failures_in_a_row[query] > (2 if query.metric.is_raw else 0):
            self._failed_at[query] = cutoff


def _max_cutoff(query: Query, window_set: WindowSet) -> float:
    """Return the cutoff from which the summaries are not worth trying."""
    if query.metric.is_raw:
        return math.inf
    is_fft_cheap = query.length < _SHORT_PATTERN and window_set.count < _SMALL_SET and not query.collector.is_remote
    return _MAX_SHORT_CUTOFF if is_fft_cheap else _MAX_NORMALIZED_CUTOFF
