"""What all scans share: going through a window set chunk by chunk, on all cores.

A scan has three rounds. The first measures a few windows from all over, to have a limit at all. The second screens
every chunk, and measures only its most promising candidates, which is enough to tighten the limit. The other
candidates wait for the third round, when the limit has ruled out most of them.
"""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Ints, Singles
from lumberyard._util.intervals import union
from lumberyard.compiled.jit import kernel
from lumberyard.search.engines.protocol import Round, Task
from lumberyard.search.engines.scans.tiles import tile_windows
from lumberyard.search.execution.measuring import few_candidates
from lumberyard.search.execution.query import Candidates, Query
from lumberyard.search.execution.thinning import is_worth_thinning
from lumberyard.search.scope.window_sets import Chunk, WindowSet

Screened = tuple[Query, Singles, Ints]  # a query, with the bounds and the starts of its candidates in one chunk

_CHUNK_WINDOWS = 1 << 20
_COSTLY_CHUNK_WINDOWS = 1 << 16  # for a batch, or where each window costs more
_ROWS_PER_TILE = 1024  # of whole series
_SEEDS = 280  # windows measured before a scan, besides a few for each match wanted
_MAX_DEFERRED = 1 << 14  # candidates of one chunk; if more may match, they are verified at once
_FEW_CANDIDATES = 100  # of one chunk, which are measured sooner than their leaders are chosen
_PARALLEL_WORK = 1 << 20  # samples to verify, below which waking another thread gains nothing
_NO_STARTS = np.empty(0, np.int64)


class ChunkCandidates(NamedTuple):
    """One query's candidates in one chunk. The most promising, the `leaders`, have been measured and taken out."""

    query: Query
    chunk: Chunk
    bounds: Singles
    starts: Ints
    leaders: Ints = _NO_STARTS

    def within_cutoff(self) -> "ChunkCandidates":
        rows = self.bounds <= min(self.query.cutoff, 1e38)
        return ChunkCandidates(self.query, self.chunk, self.bounds[rows], self.starts[rows], self.leaders)


class Scan(ABC):
    """An engine that bounds every window of a set, for queries with the same length and options."""

    costly_windows = False  # whether a window takes so long that chunks should be small
    has_tight_bounds = True  # whether the lowest bounds tell which candidates will tighten the limit

    def __init__(self, queries: Sequence[Query], window_set: WindowSet) -> None:
        self.queries = queries
        self.window_set = window_set
        self._deferred: list[ChunkCandidates] = []

    @property
    def reads_summaries(self) -> bool:
        """Whether it expects to read the summaries and few samples, rather than all samples."""
        return False

    @abstractmethod
    def screen_chunk(self, queries: Sequence[Query], chunk: Chunk) -> Iterator[Screened]:
        """Yield each query's candidates in a chunk. Any number of threads may call this at once."""

    def screen(self) -> Iterator[Round]:
        yield [self._seeds()]
        yield [self.scan_chunk(self._unfinished(chunk), chunk) for chunk in self._chunks()]
        narrowed = map(ChunkCandidates.within_cutoff, self._deferred)
        remaining = [candidates for candidates in narrowed if len(candidates.starts)]
        if sum(len(candidates.starts) for candidates in remaining) * (self.window_set.length + 128) > _PARALLEL_WORK:
            yield [[self._for_verifying(candidates)] for candidates in remaining]
        else:
            yield [map(self._for_verifying, remaining)]

    def scan_chunk(self, queries: Iterator[Query], chunk: Chunk) -> Task:
        """Screen one chunk, and yield its candidates for verification or defer them."""
        unfinished = list(queries)
        if not unfinished:
            return
        for screened in self.screen_chunk(unfinished, chunk):
            candidates = self.in_chunk(chunk, *screened)
            if self.has_tight_bounds and len(candidates.starts) > max(_FEW_CANDIDATES, few_candidates(screened[0])):
                survivors = yield from self.verify_leaders(candidates)
                yield from self.verify_or_defer(survivors)
            else:
                yield self._for_verifying(candidates)

    def in_chunk(self, chunk: Chunk, query: Query, bounds: Singles, starts: Ints) -> ChunkCandidates:
        """Return a chunk's candidates, without those in the exclusion zone of the pattern's source."""
        allowed = query.candidates(self.window_set, starts, bounds)
        assert allowed.bounds is not None
        return ChunkCandidates(query, chunk, allowed.bounds, allowed.starts)

    def verify_leaders(self, candidates: ChunkCandidates) -> Generator[Candidates, None, ChunkCandidates]:
        """Yield the most promising candidates. Once they are verified, return those that may still match."""
        query, chunk, bounds, starts, _ = candidates
        if not len(starts) or query.top_k.k is None:
            return candidates
        rows = _leaders(bounds, starts, chunk, query.top_k.exclusion + self.window_set.start_spacing)
        most = 2 * query.expected_matches
        if len(rows) > most:
            rows = rows[bounds[rows].argpartition(most)[:most]]
        yield Candidates(query, self.window_set, starts[rows])
        bounds[rows] = np.inf
        return ChunkCandidates(query, chunk, bounds, starts, starts[rows]).within_cutoff()

    def verify_or_defer(self, candidates: ChunkCandidates) -> Task:
        """Keep candidates for the last round, unless they are too many to hold or the limit cannot tighten."""
        top_k = candidates.query.top_k
        if top_k.k is None or len(candidates.starts) > _MAX_DEFERRED + 4 * top_k.exclusion:
            yield self._for_verifying(candidates)
        elif len(candidates.starts):
            self._deferred.append(candidates)

    def _seeds(self) -> Task:
        for query in self.queries:
            # A tree is blind to levels, so the limit that it leaves for a raw query may be poor.
            if query.top_k.k and (query.metric.is_raw or not query.is_limited):
                starts = self.window_set.spread_starts(_SEEDS + 4 * query.expected_matches)
                yield query.candidates(self.window_set, starts, np.zeros(len(starts), np.float32))

    def _chunks(self) -> list[Chunk]:
        size = _COSTLY_CHUNK_WINDOWS if self.costly_windows or len(self.queries) > 1 else _CHUNK_WINDOWS
        if size not in self.window_set.chunks:
            self.window_set.chunks[size] = _cut_into_chunks(self.window_set, size)
        return self.window_set.chunks[size]

    def _unfinished(self, chunk: Chunk) -> Iterator[Query]:
        """Yield the queries that still need a chunk. It is lazy, so it is asked when the chunk's turn comes."""
        for query in self.queries:
            if not (query.is_out_of_time() or query.is_finished_before(self.window_set, chunk[0])):
                yield query

    def _for_verifying(self, candidates: ChunkCandidates) -> Candidates:
        query, chunk, bounds, starts, leaders = candidates
        if not is_worth_thinning(query, chunk, len(starts)):
            return Candidates(query, self.window_set, starts, bounds)
        # Thinning must know every window of the chunk that may match, so the leaders go back in.
        return Candidates(query, self.window_set, np.append(starts, leaders), np.pad(bounds, (0, len(leaders))), chunk)


@kernel
def _leaders(bounds: Singles, starts: Ints, chunk: Chunk, width: int) -> Ints:
    """Return the row with the lowest bound in each stretch of `width` starts. Its neighbours would tighten nothing."""
    width = max(width, (chunk[1] - chunk[0]) // (8 * len(starts)))
    rows = np.zeros((chunk[1] - chunk[0]) // width + 1, np.int64)  # each plus 1
    for row in range(len(starts)):
        cell = (starts[row] - chunk[0]) // width
        if rows[cell] == 0 or bounds[row] < bounds[rows[cell] - 1]:
            rows[cell] = row + 1
    count = 0
    for cell in range(len(rows)):
        if rows[cell]:
            rows[count] = rows[cell] - 1
            count = count + 1
    return rows[:count]


def _cut_into_chunks(window_set: WindowSet, most_windows: int) -> list[Chunk]:
    """Return chunks of whole tiles. The first are small and from all over, so that they set a limit cheaply."""
    spacing = window_set.start_spacing
    tile = _ROWS_PER_TILE * spacing if window_set.holds_whole_series else tile_windows(window_set.length)
    largest = most_windows * spacing
    flat = window_set.flat_ranges
    short_flat = flat[flat[:, 1] - flat[:, 0] < largest // 8]  # these are not worth a cut
    chunks: list[Chunk] = []
    for start, stop in union(np.concatenate([window_set.ranges, short_flat])[:, :2], bridge=tile // 2).tolist():
        chunks += pairwise([*range(start, stop, max(largest // tile, 1) * tile), stop])

    scattered = (np.arange(len(chunks)) * 0.618034 % 1).argsort()  # by the golden ratio
    waiting = [chunks[number] for number in scattered]
    ordered = []
    size = largest // 16
    for start, stop in waiting:
        if size < largest and stop - start >= 2 * max(size, tile):
            middle = start + max(size // tile, 1) * tile
            waiting.append((middle, stop))
            stop = middle
            size *= 2
        ordered.append((start, stop))
    return ordered
