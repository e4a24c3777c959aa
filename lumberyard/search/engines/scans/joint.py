"""The FFT scan of several channels at once. A window's bound is the root of the sum of its channels' squared bounds."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Ints
from lumberyard.search.engines.scans.base import Screened
from lumberyard.search.engines.scans.fft import FftScan
from lumberyard.search.engines.scans.tiles import tile_windows
from lumberyard.search.execution.query import Query
from lumberyard.search.scope.alignment import Alignment
from lumberyard.search.scope.selection import Scope
from lumberyard.search.scope.window_sets import Chunk, WindowSet


class Runs(NamedTuple):
    """Runs of one set's windows. In each, every other channel's windows lie in one set too, at a constant shift."""

    starts: Ints  # rows of (first, stop)
    sets: Ints  # (runs, other channels): which of that channel's window sets
    shifts: Ints  # the same shape: what to add to a start to get that channel's start


def find_runs(scope: Scope) -> list[Runs]:
    """Return the runs of each window set of the first channel."""
    assert scope.alignment
    first, *others = (
        [_key_ranges(window_set, scope.alignment, channel) for window_set in window_sets]
        for channel, window_sets in enumerate(scope.window_sets)
    )
    return [_intersect(keys, origins, others) for keys, origins in first]


def _intersect(keys: Ints, origins: Ints, other_channels: Sequence[list[tuple[Ints, Ints]]]) -> Runs:
    """Return the runs in which one set's keys meet those of a set in every other channel."""
    columns = origins[:, None]  # each run's origin; then, for each other channel, its set's number and its origin
    for channel in other_channels:
        all_keys = [keys[:0]]
        all_columns = [np.empty((0, columns.shape[1] + 2), np.int64)]
        for number, (set_keys, set_origins) in enumerate(channel):
            shared, rows = intervals.overlaps(keys, set_keys)
            shared_origins = set_origins[set_keys[:, 0].searchsorted(shared[:, 0], "right") - 1]
            all_keys.append(shared)
            all_columns.append(np.column_stack([columns[rows], np.full(len(rows), number), shared_origins]))
        keys = np.concatenate(all_keys)
        columns = np.concatenate(all_columns)
    return Runs(keys + columns[:, :1], columns[:, 1::2], columns[:, 2::2] - columns[:, :1])


def _key_ranges(window_set: WindowSet, alignment: Alignment, channel: int) -> tuple[Ints, Ints]:
    """Return the keys of a set's windows as intervals that bridge holes, and the *origin* of each: start less key."""
    starts, stops, shifts = window_set.all_ranges.T
    keys = alignment.keys_of(starts + shifts, channel)
    order = keys.argsort()
    origins = (starts - keys)[order]
    key_stops = (keys + stops - starts)[order]
    keys = keys[order]
    firsts = np.flatnonzero(np.append(True, np.diff(origins) | np.diff(keys // alignment.series_spacing)))
    return np.column_stack([keys[firsts], key_stops[np.append(firsts[1:], len(keys)) - 1]]), origins[firsts]


class JointScan(FftScan):
    """Screens one window set of the first channel, whose query must have all of the limit."""

    def __init__(self, channels: Sequence[Query], window_set: WindowSet, runs: Runs, scope: Scope) -> None:
        super().__init__(channels[:1], window_set)
        self._runs = runs
        self._others = [
            (query, [FftScan([query], other_set) for other_set in window_sets])
            for query, window_sets in zip(channels[1:], scope.window_sets[1:], strict=True)
        ]

    def screen_chunk(self, queries: Sequence[Query], chunk: Chunk) -> Iterator[Screened]:
        (query,) = queries
        screened = [(np.empty(0, np.float32), np.empty(0, np.int64))]
        parts, rows = intervals.overlaps(self._runs.starts, np.array([chunk]))
        for (start, stop), row in zip(parts.tolist(), rows.tolist(), strict=True):
            carried = np.zeros(stop - start + tile_windows(self.window_set.length), np.float32)
            partners = zip(self._others, self._runs.sets[row].tolist(), self._runs.shifts[row].tolist(), strict=True)
            for (other, scans), number, shift in partners:
                scans[number].carry(other, (start + shift, stop + shift), query.cutoff, carried, is_last=False)
            screened.append(self.carry(query, (start, stop), query.cutoff, carried, is_last=True))
        bounds, starts = map(np.concatenate, zip(*screened, strict=True))
        yield query, bounds, starts
