"""The scan for DTW: how far each window, normalised as a whole, lies outside the pattern's envelope.

Segment means (PAA) are tested first, a row of a tile at a time. Where many lanes survive that, so is every sample.
The rest face LB_Keogh both ways, for which all windows of a lane share one envelope.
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
_UNKNOWN = 1e15
_MANY_SURVIVORS = 12  # surviving lanes, from which testing a whole row is cheaper than measuring each

Corridor = tuple[int, Ints, Singles, Singles]  # a segment's width; each one's offset, lowest mean and highest mean


class PatternEnvelope(NamedTuple):
    """The pattern, in the units of bounds, as each test needs it."""

    coarse: Corridor
    fine: Corridor
    # Padded rows: the pattern; its envelope's low and high side; the lowest of the high side and highest of the low.
    sides: Singles


class EnvelopeScan(Scan):
    costly_windows = True
    has_tight_bounds = False

    def __init__(self, queries: Sequence[Query], window_set: WindowSet) -> None:
        super().__init__(queries, window_set)
        self._envelopes = {query: _pattern_envelope(query) for query in queries}

    def screen_chunk(self, queries: Sequence[Query], chunk: Chunk) -> Iterator[Screened]:
        window_set = self.window_set
        (start, stop) = chunk
        tiles = room_for_tiles(tile_size(window_set.length, stop - start), 1, has_own_work=True)
        window_set.require(start, stop, queries[0].stats)
        for query in queries:
            query.collector.engines.add("envelope")
            query.stats.bytes_read += (stop - start + window_set.length - 1) * window_set.sample_bytes
            pattern = self._envelopes[query]
            metric = query.metric
            cutoff = query.cutoff
            yield (
                query,
                *screen_by_envelope(window_set.samples, window_set.ranges, chunk, metric, pattern, tiles, cutoff),
            )


def _pattern_envelope(query: Query) -> PatternEnvelope:
    length = query.length
    band = query.metric.band
    envelope = query.warper.envelope
    _, lows, highs = own = envelope[:, :length]
    inner = np.pad([extremes(highs, band)[0], extremes(lows, band)[1]], ((0, 0), (0, envelope.shape[1] - length)))
    width = 1 << max(length // _SEGMENTS, 1).bit_length() - 1
    return PatternEnvelope(_corridor(own, width), _corridor(own, 1), np.vstack([envelope, inner], dtype=np.float32))


def _corridor(envelope: Floats, width: int) -> Corridor:
    """Segments in the order most likely to end a sum early: those farthest from the mean first."""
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
    (start, stop) = chunk
    length = len(metric.raw) - LANES
    size = len(tiles.work) // ROW
    band = metric.band
    lane_windows = size - length + 1
    shrink = 1.0 - (length + 64) * 2.0**-23
    bounds = np.empty(stop - start, np.float32)
    starts = np.empty(stop - start, np.int64)
    count = 0
    survivors, counts = np.empty((ROW, lane_windows), np.int32), np.empty(ROW, np.int64)
    room = np.zeros((2, size + 2 * band + 2 * LANES), np.float32)
    for first in range(start, stop, ROW * lane_windows):
        if not mark_live(ranges, first, stop, lane_windows, tiles.live):
            continue
        load_tile(samples, first, stop + length - 1, length, tiles, 0, True)
        _screen_rows(metric, pattern, tiles, cutoff, shrink, survivors, counts)
        for half in range(0, ROW, LANES):
            for row in range(0, size, LANES):
                transpose(tiles.rows, row * ROW + half, ROW, tiles.work, half * size + row, size)
        for member in range(ROW):
            if counts[member]:
                for row in range(0, size, LANES):
                    store(room, band + row, load(tiles.work, member * size + row, LANES))
                widen(room, size, band)
            for row in survivors[member, : counts[member]]:
                position = first + member * lane_windows + row
                gain = tiles.energies[0, row * ROW + member]
                offset = tiles.means[0, row * ROW + member]
                squares = _keogh_both_ways(
                    tiles.work, member * size + row, room, row, pattern.sides, length, gain, offset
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
    """List each lane's surviving rows. Their gains and offsets replace the tile's energies and means."""
    rows = tiles.rows[0]
    size = len(tiles.work) // ROW
    length = len(metric.raw) - LANES
    _average(rows, pattern.coarse[0], tiles.work)
    for member in range(ROW):
        counts[member] = 0
    for row in range(size - length + 1):
        near = tiles.live[row]
        if metric.filters_mean_std:
            near &= ~row_fails_mean_std_filter(metric, tiles, 0, row, length)
        gain, offset = _to_pattern_units(metric, tiles, row)
        reach = (_error(gain, offset, tiles, length) + cutoff) * (1.0 / shrink)
        near = _within(tiles.work, row, pattern.coarse, gain, offset, reach * reach, near)
        if bit_count(near) >= _MANY_SURVIVORS:
            near = _within(rows, row, pattern.fine, gain, offset, reach * reach, near)
        store(tiles.energies, row * ROW, gain)
        store(tiles.means, row * ROW, offset)
        while near:
            member = lowest_bit(near)
            near = near & (near - 1)
            survivors[member, counts[member]] = row
            counts[member] += 1


@helper
def _average(rows: Singles, width: int, averages: Singles) -> None:
    """The mean of `width` rows from each row on, by doubling."""
    for at in range(0, len(rows), ROW):
        store(averages, at, load(rows, at, ROW))
    step = ROW
    while step < width * ROW:
        for at in range(0, len(rows) - step, ROW):
            store(averages, at, (load(averages, at, ROW) + load(averages, at + step, ROW)) * 0.5)
        step *= 2


@helper
def _to_pattern_units(metric: Metric, tiles: Tiles, row: int) -> tuple[Vector, Vector]:
    """A window's sample is `value * gain + offset`. The gain is _UNKNOWN if the window is flat or did not fit."""
    if metric.is_raw:
        centres, peaks = load(tiles.scales, 0, ROW), load(tiles.scales, ROW, ROW)
        offset = minimum(maximum((centres - metric.level) * (1.0 / metric.scale), -_UNKNOWN), _UNKNOWN)
        return astype(minimum(peaks * (1.0 / metric.scale), _UNKNOWN), np.float32), astype(offset, np.float32)
    gain = filled(np.float32(1), ROW) / root(maximum(load(tiles.energies, row * ROW, ROW), _UNKNOWN**-2))
    return gain, load(tiles.means, row * ROW, ROW) * gain * -1.0


@helper
def _error(gain: Vector, offset: Vector, tiles: Tiles, length: int) -> Vector:
    """How far rounding may have moved a bound. It covers the window, and the envelope made from it."""
    known = gain * (8.0 * loading_error(tiles, length)) + absolute(offset) * (math.sqrt(length) * 2.0**-21)
    return known + maximum(gain - 0.9 * _UNKNOWN, 0.0) * _UNKNOWN


@helper
def _within(
    values: Singles, row: int, corridor: Corridor, gain: Vector, offset: Vector, limits: Vector, near: int
) -> int:
    """Those lanes of `near` whose squared distance to the corridor is within their limits."""
    width, offsets, lows, highs = corridor
    squares = filled(np.float32(0), ROW)
    limits = limits * (1.0 / width)
    for segment in range(len(offsets)):
        own = load(values, (row + offsets[segment]) * ROW, ROW) * gain + offset
        gaps = own - minimum(maximum(own, lows[segment]), highs[segment])
        squares += gaps * gaps
        if segment % 16 == 15 and bit_count(near & at_most(squares, limits)) < _MANY_SURVIVORS // 4:
            break
    return near & at_most(squares, limits)


@helper
def _keogh_both_ways(
    values: Singles, first: int, room: Singles, row: int, sides: Singles, length: int, gain: float, offset: float
) -> float:
    """The window outside the pattern's envelope, plus the pattern outside that of the window's projection on it.

    The projection's envelope lies within the lane's own, in `room`, widened to the pattern's inner sides.
    """
    width = sides.shape[1]
    squares = filled(np.float32(0), LANES)
    back = filled(np.float32(0), LANES)
    for at in range(0, length, LANES):
        own = load(values, first + at, LANES) * gain + offset
        target = load(sides, at, LANES)
        gaps = own - minimum(maximum(own, load(sides, width + at, LANES)), load(sides, 2 * width + at, LANES))
        low = minimum(load(room, row + at, LANES) * gain + offset, load(sides, 3 * width + at, LANES))
        high = maximum(load(room, room.shape[1] + row + at, LANES) * gain + offset, load(sides, 4 * width + at, LANES))
        others = target - minimum(maximum(target, low), high)
        if at + LANES > length:
            gaps, others = first_lanes(gaps, length - at), first_lanes(others, length - at)
        squares, back = squares + gaps * gaps, back + others * others
    return total(squares + back)
