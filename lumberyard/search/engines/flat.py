"""The engines for flat windows and flat patterns. Their distances tie, so only the earliest few can match."""

import math
from collections.abc import Iterator

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Ints
from lumberyard.compiled.jit import kernel
from lumberyard.compiled.samples import Samples, read_one
from lumberyard.search.engines.protocol import Round, Task
from lumberyard.search.execution.measuring import largest_batch, measure
from lumberyard.search.execution.query import Query
from lumberyard.search.execution.ties import AllWithin
from lumberyard.search.execution.top_k import rounded
from lumberyard.search.scope.window_sets import WindowSet, within

_CHUNK = 1 << 16


class _TieEngine:
    def __init__(self, query: Query, window_set: WindowSet) -> None:
        self._query = query
        self._window_set = window_set
        query.collector.engines.add("flat")

    def _ties(self, starts: Ints, shift: int, distance: float) -> Task:
        """Yield windows that are all at one distance, in order, until the limit rules out the next."""
        done = 0
        batch = 64
        while done < len(starts) and not self._is_ruled_out(distance, int(starts[done]) + shift):
            if done and self._query.is_out_of_time():
                return
            yield self._query.candidates(self._window_set, starts[done : done + batch])
            done += batch
            batch = min(2 * batch, largest_batch(self._query))

    def _is_ruled_out(self, distance: float, global_offset: int) -> bool:
        return (distance, global_offset) > self._query.limit


class FlatWindowEngine(_TieEngine):
    """Screens the flat stretches of a window set. The windows of one are all alike, so its first stands for them."""

    def screen(self) -> Iterator[Round]:
        query = self._query
        ranges = self._ranges_to_measure()
        distances, global_offsets, _ = measure(query, self._window_set, ranges[:, 0].copy(), query.limit)
        rows = (ranges[:, 0] + ranges[:, 2]).searchsorted(global_offsets)
        for number in distances.argsort(kind="stable"):
            first, stop, shift = ranges[rows[number]].tolist()
            for start in range(first, stop, _CHUNK):
                if self._is_ruled_out(distances[number], start + shift):
                    return
                yield [self._ties(np.arange(start, min(start + _CHUNK, stop)), shift, distances[number])]
                if query.skipped_bound == 0 and query.is_out_of_time():
                    return

    def _ranges_to_measure(self) -> Ints:
        """Return the flat ranges, less their repeats if all matches within a radius are wanted."""
        query = self._query
        top_k = query.top_k
        ranges = self._window_set.flat_ranges
        if not isinstance(top_k, AllWithin) or not query.decides_ranking:
            return ranges
        if query.source is not None:
            zone = np.array([self._window_set.exclusion_zone(query.source, top_k.exclusion)])
            ranges = within(ranges, intervals.complement(zone))
        return within(ranges, intervals.complement(top_k.leave_out_repeats(ranges)))


class FlatPatternEngine(_TieEngine):
    """Screens for a flat pattern. Once normalised, every window is at 0 or at sqrt(length) from it."""

    def screen(self) -> Iterator[Round]:
        query = self._query
        window_set = self._window_set
        far = rounded(math.sqrt(window_set.length)) if query.metric.min_correlation <= 0 else math.inf
        for first, stop, shift in window_set.ranges.tolist():
            for start in range(first, stop, _CHUNK):
                end = min(start + _CHUNK, stop)
                window_set.require(start, end, query.stats)
                query.stats.bytes_read += (end - start + window_set.length - 1) * window_set.sample_bytes
                flat, varying = _classify_windows(window_set.samples, start, end, window_set.length)
                yield [self._ties(flat, shift, 0.0)]
                if self._is_ruled_out(0.0, end + shift) or query.is_out_of_time():
                    return
                yield [self._ties(varying, shift, far)]


@kernel
def _classify_windows(samples: Samples, start: int, stop: int, length: int) -> tuple[Ints, Ints]:
    """Return the starts of the flat windows, and of the others that have no missing sample."""
    flat = np.empty(stop - start, np.int64)
    varying = np.empty(stop - start, np.int64)
    flat_count = varying_count = 0
    equal = finite = 0  # the lengths of the runs of equal and of finite samples that end at this position
    previous = math.nan
    for position in range(start, stop + length - 1):
        value = read_one(samples, position)
        finite = finite + 1 if math.isfinite(value) else 0
        equal = equal + 1 if value == previous else 1
        previous = value
        flat[flat_count] = varying[varying_count] = position - length + 1
        flat_count += finite >= length and equal >= length
        varying_count += finite >= length and equal < length
    return flat[:flat_count], varying[:varying_count]
