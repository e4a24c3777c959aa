"""The scan for DTW: lower bounds from the pattern's envelope, for every window of a tile.

No window is normalised sample by sample. Each has a *gain* and an *offset*, such that `value * gain + offset` brings
its lane's values to the pattern's units. It then meets up to three tests, the cheapest first:

1. LB_PAA, for the 32 windows of a row at once: how far the means of the window's segments lie outside the means of the
   envelope's two sides.
2. LB_Keogh, also for the whole row, if many of its windows are left.
3. LB_Improved, window by window. That needs an envelope of the window, which is costly, so one is made for the whole
   lane. It is no narrower than the window's own, so the bound holds.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Floats, Ints, Singles
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.samples import LANES, Samples, first_lanes
from lumberyard.compiled.vectors import (
    Vector,
    absolute,
    astype,
    at_most,
    bit_count,
    filled,
    lane,
    load,
    lowest_bit,
    maximum,
    minimum,
    root,
    store,
    total,
    transpose,
)
from lumberyard.search.engines.scans.base import Scan, Screened
from lumberyard.search.engines.scans.tiles import (
    ROW,
    Tiles,
    load_tile,
    loading_error,
    mark_live,
    room_for_tiles,
    row_fails_mean_std_filter,
    tile_size,
)
from lumberyard.search.execution.dtw import extremes, widen
from lumberyard.search.execution.metric import Metric
from lumberyard.search.execution.query import Query
from lumberyard.search.scope.window_sets import Chunk, WindowSet

_SEGMENTS = 16  # at least, for a pattern long enough
_UNKNOWN = 1e15  # the gain of a window that is flat or did not fit float32, and so is always a candidate
_MANY_SURVIVORS = 12  # surviving lanes, from which testing a whole row is cheaper than measuring each

# An envelope in segments: their width, then each one's first sample, and the means of its low side and its high side.
Corridor = tuple[int, Ints, Singles, Singles]


class PatternEnvelope(NamedTuple):
    """The pattern, in the units of bounds, as each test needs it."""

    coarse: Corridor  # for LB_PAA
    fine: Corridor  # for LB_Keogh: a segment is one sample
    # Five padded rows: the pattern, its envelope's low side and high side, and two *inner* sides. These are the lowest
    # value of the high side within the band, and the highest value of the low side.
    sides: Singles


class EnvelopeScan(Scan):
    """Screens sliding windows under DTW, normalised or raw."""

    costly_windows = True
    has_tight_bounds = False

    def __init__(self, queries: Sequence[Query], window_set: WindowSet) -> None:
        super().__init__(queries, window_set)
        self._envelopes = {query: _pattern_envelope(query) for query in queries}

    def screen_chunk(self, queries: Sequence[Query], chunk: Chunk) -> Iterator[Screened]:
        window_set = self.window_set
        start, stop = chunk
        tiles = room_for_tiles(tile_size(window_set.length, stop - start), 1, has_own_work=True)
        window_set.require(start, stop, queries[0].stats)
        for query in queries:
            query.collector.engines.add("envelope")
            query.stats.bytes_read += (stop - start + window_set.length - 1) * window_set.sample_bytes
            pattern = self._envelopes[query]
            bounds, starts = screen_by_envelope(
                window_set.samples, window_set.ranges, chunk, query.metric, pattern, tiles, query.cutoff
            )
            yield query, bounds, starts


def _pattern_envelope(query: Query) -> PatternEnvelope:
    length = query.length
    band = query.metric.band
    envelope = query.warper.envelope
    unpadded = envelope[:, :length]
    _, lows, highs = unpadded
    inner = np.pad([extremes(highs, band)[0], extremes(lows, band)[1]], ((0, 0), (0, envelope.shape[1] - length)))
    width = 1 << (max(length // _SEGMENTS, 1).bit_length() - 1)  # a power of two
    sides = np.vstack([envelope, inner], dtype=np.float32)
    return PatternEnvelope(_corridor(unpadded, width), _corridor(unpadded, 1), sides)


def _corridor(envelope: Floats, width: int) -> Corridor:
    """Return an envelope's segments. Those farthest from the mean come first, as they soonest rule a window out."""
    target, lows, highs = envelope.copy()
    lows[[0, -1]] = highs[[0, -1]] = target[[0, -1]]  # every path pairs the first samples, and the last
    count = len(target) // width
    lows, highs = (side[: count * width].reshape(count, width).mean(axis=1) for side in (lows, highs))
    order = np.argsort(np.minimum(-lows, highs))
    return width, order * width, lows[order].astype(np.float32), highs[order].astype(np.float32)


@kernel
def screen_by_envelope(
    samples: Samples, ranges: Ints, chunk: Chunk, metric: Metric, pattern: PatternEnvelope, tiles: Tiles, cutoff: float
) -> tuple[Singles, Ints]:
    """Return the bounds and the starts of a chunk's candidates."""
    start, stop = chunk
    length = len(metric.raw) - LANES
    size = len(tiles.work) // ROW
    band = metric.band
    lane_windows = size - length + 1
    shrink = 1.0 - (length + 64) * 2.0**-23  # allows for rounding in a float32 sum
    bounds = np.empty(stop - start, np.float32)
    starts = np.empty(stop - start, np.int64)
    count = 0
    survivors = np.empty((ROW, lane_windows), np.int32)
    counts = np.empty(ROW, np.int64)
    lane_sides = np.zeros((2, size + 2 * band + 2 * LANES), np.float32)
    for first in range(start, stop, ROW * lane_windows):
        if not mark_live(ranges, first, stop, lane_windows, tiles.live):
            continue
        load_tile(samples, first, stop + length - 1, length, tiles, 0, True)
        _screen_rows(metric, pattern, tiles, cutoff, shrink, survivors, counts)
        for half in range(0, ROW, LANES):  # lay each lane out in one piece, for the last test
            for row in range(0, size, LANES):
                transpose(tiles.rows, row * ROW + half, ROW, tiles.work, half * size + row, size)
        for member in range(ROW):
            if counts[member]:
                for row in range(0, size, LANES):
                    store(lane_sides, band + row, load(tiles.work, member * size + row, LANES))
                widen(lane_sides, size, band)
            for row in survivors[member, : counts[member]]:
                position = first + member * lane_windows + row
                gain = tiles.energies[0, row * ROW + member]
                offset = tiles.means[0, row * ROW + member]
                squares = _lb_improved(
                    tiles.work, member * size + row, lane_sides, row, pattern.sides, length, gain, offset
                )
                error = lane(_error(filled(gain, 2), filled(offset, 2), tiles, length), 0)
                bound = math.sqrt(min(squares, 1e36)) * shrink - error
                if bound <= cutoff:
                    bounds[count] = max(bound, 0.0)
                    starts[count] = position
                    count = count + 1
    return bounds[:count], starts[:count]


@helper
def _screen_rows(
    metric: Metric, pattern: PatternEnvelope, tiles: Tiles, cutoff: float, shrink: float, survivors: Array, counts: Ints
) -> None:
    """Apply the first two tests to a tile, and list the rows that survive in each lane.

    The windows' gains are left in place of the tile's energies, and their offsets in place of its means.
    """
    rows = tiles.rows[0]
    size = len(tiles.work) // ROW
    length = len(metric.raw) - LANES
    _moving_average(rows, pattern.coarse[0], tiles.work)
    for member in range(ROW):
        counts[member] = 0
    for row in range(size - length + 1):
        near = tiles.live[row]
        if metric.filters_mean_std:
            near &= ~row_fails_mean_std_filter(metric, tiles, 0, row, length)
        gain, offset = _to_pattern_units(metric, tiles, row)
        cutoffs = (_error(gain, offset, tiles, length) + cutoff) * (1.0 / shrink)
        near = _within_corridor(tiles.work, row, pattern.coarse, gain, offset, cutoffs * cutoffs, near)
        if bit_count(near) >= _MANY_SURVIVORS:
            near = _within_corridor(rows, row, pattern.fine, gain, offset, cutoffs * cutoffs, near)
        store(tiles.energies, row * ROW, gain)
        store(tiles.means, row * ROW, offset)
        while near:
            member = lowest_bit(near)
            near = near & (near - 1)
            survivors[member, counts[member]] = row
            counts[member] += 1


@helper
def _moving_average(rows: Singles, width: int, averages: Singles) -> None:
    """Set each row of `averages` to the mean of `width` rows from that one on. The width is a power of two."""
    for at in range(0, len(rows), ROW):
        store(averages, at, load(rows, at, ROW))
    apart = ROW
    while apart < width * ROW:
        for at in range(0, len(rows) - apart, ROW):
            store(averages, at, (load(averages, at, ROW) + load(averages, at + apart, ROW)) * 0.5)
        apart *= 2


@helper
def _to_pattern_units(metric: Metric, tiles: Tiles, row: int) -> tuple[Vector, Vector]:
    """Return the gains and the offsets of a row's windows."""
    if metric.is_raw:
        centres = load(tiles.scales, 0, ROW)
        peaks = load(tiles.scales, ROW, ROW)
        offset = minimum(maximum((centres - metric.level) * (1.0 / metric.scale), -_UNKNOWN), _UNKNOWN)
        return astype(minimum(peaks * (1.0 / metric.scale), _UNKNOWN), np.float32), astype(offset, np.float32)
    gain = filled(np.float32(1), ROW) / root(maximum(load(tiles.energies, row * ROW, ROW), _UNKNOWN**-2))
    return gain, load(tiles.means, row * ROW, ROW) * gain * -1.0


@helper
def _error(gain: Vector, offset: Vector, tiles: Tiles, length: int) -> Vector:
    """Return how far rounding may have moved bounds, through the window and through the envelope made from it."""
    known = gain * (8.0 * loading_error(tiles, length)) + absolute(offset) * (math.sqrt(length) * 2.0**-21)
    return known + maximum(gain - 0.9 * _UNKNOWN, 0.0) * _UNKNOWN


@helper
def _within_corridor(
    values: Singles, row: int, corridor: Corridor, gain: Vector, offset: Vector, squared_cutoffs: Vector, near: int
) -> int:
    """Return the bits of those lanes of `near` whose distances to the corridor may be within their cutoffs."""
    width, first_samples, lows, highs = corridor
    squares = filled(np.float32(0), ROW)
    squared_cutoffs = squared_cutoffs * (1.0 / width)
    for segment in range(len(first_samples)):
        window = load(values, (row + first_samples[segment]) * ROW, ROW) * gain + offset
        gaps = window - minimum(maximum(window, lows[segment]), highs[segment])
        squares += gaps * gaps
        if segment % 16 == 15 and bit_count(near & at_most(squares, squared_cutoffs)) < _MANY_SURVIVORS // 4:
            break
    return near & at_most(squares, squared_cutoffs)


@helper
def _lb_improved(
    values: Singles, first: int, lane_sides: Singles, row: int, sides: Singles, length: int, gain: float, offset: float
) -> float:
    """Return a window's squared LB_Keogh, plus the squared distance from the pattern to its projection's envelope.

    The projection is the window clamped to the pattern's envelope. Clamping lowers a value no further than to the high
    side, and raises it no further than to the low side. So the lane's envelope, widened to the pattern's inner sides,
    holds the projection's.
    """
    width = sides.shape[1]
    squares = filled(np.float32(0), LANES)
    reverse_squares = filled(np.float32(0), LANES)
    for at in range(0, length, LANES):
        window = load(values, first + at, LANES) * gain + offset
        target = load(sides, at, LANES)
        gaps = window - minimum(maximum(window, load(sides, width + at, LANES)), load(sides, 2 * width + at, LANES))
        lane_low = load(lane_sides, row + at, LANES) * gain + offset
        low = minimum(lane_low, load(sides, 3 * width + at, LANES))
        lane_high = load(lane_sides, lane_sides.shape[1] + row + at, LANES) * gain + offset
        high = maximum(lane_high, load(sides, 4 * width + at, LANES))
        reverse_gaps = target - minimum(maximum(target, low), high)
        if at + LANES > length:
            gaps = first_lanes(gaps, length - at)
            reverse_gaps = first_lanes(reverse_gaps, length - at)
        squares = squares + gaps * gaps
        reverse_squares = reverse_squares + reverse_gaps * reverse_gaps
    return total(squares + reverse_squares)
