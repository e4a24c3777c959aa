"""The scan for when nothing prunes: every window's dot product with the pattern, with a proven slack.

It works in float32 while that tells the windows apart, and in float64 where it does not, as on a counter.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Ints, Singles
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.samples import LANES, Samples
from lumberyard.compiled.vectors import (
    Vector,
    absolute,
    astype,
    at_most,
    bit_count,
    filled_like,
    keep,
    lane,
    load,
    lowest_bit,
    maximum,
    minimum,
    root,
    store,
)
from lumberyard.search.engines.scans.base import Scan, Screened
from lumberyard.search.engines.scans.fourier import (
    correlate,
    correlation_error,
    correlation_weights,
    transform,
    twiddles,
)
from lumberyard.search.engines.scans.tiles import (
    ROW,
    Tiles,
    describe_row,
    energy_error,
    load_tile,
    loading_error,
    mark_live,
    room_for_tiles,
    rounding_error,
    row_fails_mean_std_filter,
    tile_size,
)
from lumberyard.search.execution.metric import Metric
from lumberyard.search.execution.query import Query
from lumberyard.search.scope.window_sets import Chunk, WindowSet

_MAX_DIRECT = 24  # shorter patterns are multiplied out, which is as quick and rounds far less
_NOTHING_CARRIED = np.empty(0, np.float32)
_OUT_OF_REACH = 1e9
_VAGUE = 8  # a bound is vague if the window's misfit is below this many slacks
_DOUBLE_WORTH = 16  # measuring this many samples takes as long as screening one window in float64


class _Pass(NamedTuple):
    normalized_cutoff: float
    cutoff: float
    is_loaded: bool  # the tiles hold the chunk's transforms already
    carried: Singles  # if it is not empty: each window's squared bound so far, in the order of the tiles' rows
    is_listing: bool


class FftScan(Scan):
    def __init__(self, queries: Sequence[Query], window_set: WindowSet) -> None:
        super().__init__(queries, window_set)
        self._weights: dict[tuple[Query, int, type], Array] = {}
        self._needs_doubles: set[Query] = set()

    def screen_chunk(self, queries: Sequence[Query], chunk: Chunk) -> Iterator[Screened]:
        self.window_set.require(*chunk, queries[0].stats)
        doubles = [query for query in queries if query in self._needs_doubles]
        singles = [query for query in queries if query not in doubles]
        for query, bounds, starts, vague in self._screen_in(np.float32, singles, chunk):
            if vague * self.window_set.length > _DOUBLE_WORTH * (chunk[1] - chunk[0]):
                self._needs_doubles.add(query)
                doubles.append(query)
            else:
                yield query, bounds, starts
        for query, bounds, starts, _ in self._screen_in(np.float64, doubles, chunk):
            yield query, bounds, starts

    def carry(self, query: Query, chunk: Chunk, cutoff: float, carried: Singles, is_last: bool) -> tuple[Singles, Ints]:
        """Add a normalised channel to the bounds of those before it. Only the last lists candidates."""
        window_set = self.window_set
        window_set.require(*chunk, query.stats)
        tiles = room_for_tiles(tile_size(window_set.length, chunk[1] - chunk[0]), 1, has_own_work=False)
        ranges = window_set.ranges if is_last else window_set.all_ranges
        return self._run(query, ranges, chunk, tiles, _Pass(cutoff, cutoff, False, carried, is_last))[:2]

    def _screen_in(self, dtype: type, queries: list[Query], chunk: Chunk) -> list[tuple[Query, Singles, Ints, int]]:
        """The searches share the samples' transforms, in the thread's scratch, so none is returned before the last."""
        if not queries:
            return []
        window_set = self.window_set
        windows = chunk[1] - chunk[0]
        is_shared = len(queries) > 1
        size = tile_size(window_set.length, windows)
        count = -(-windows // (ROW * (size - window_set.length + 1))) if is_shared else 1
        tiles = room_for_tiles(size, count, is_shared, dtype)
        screened = []
        for number, query in enumerate(queries):
            how = _Pass(query.normalized_cutoff, query.cutoff, number > 0, _NOTHING_CARRIED, True)
            screened.append((query, *self._run(query, window_set.ranges, chunk, tiles, how)))
        return screened

    def _run(self, query: Query, ranges: Ints, chunk: Chunk, tiles: Tiles, how: _Pass) -> tuple[Singles, Ints, int]:
        window_set = self.window_set
        size = len(tiles.live)
        dtype: type = tiles.work.dtype.type
        query.collector.engines.add("fft")
        query.stats.bytes_read += (chunk[1] - chunk[0] + window_set.length - 1) * window_set.sample_bytes
        transforms = twiddles(size, dtype), self._weights_for(query, size, dtype)
        return screen_windows(window_set.samples, ranges, chunk, tiles, query.metric, transforms, how)

    def _weights_for(self, query: Query, size: int, dtype: type) -> Array:
        if (key := (query, size, dtype)) not in self._weights:
            unit = query.normalized / math.sqrt(self.window_set.length)
            is_direct = len(unit) <= _MAX_DIRECT
            self._weights[key] = unit[:, None].astype(dtype) if is_direct else correlation_weights(unit, size, dtype)
        return self._weights[key]


@kernel
def screen_windows(
    samples: Samples,
    ranges: Ints,
    chunk: Chunk,
    tiles: Tiles,
    metric: Metric,
    transforms: tuple[Array, Array],
    how: _Pass,
) -> tuple[Singles, Ints, int]:
    """The candidates' bounds and starts, and how many of the bounds are vague."""
    (start, stop) = chunk
    (table, weights) = transforms
    (normalized_cutoff, cutoff, is_loaded, carried, is_listing) = how
    size = len(table)
    length = len(metric.raw) - LANES
    lane_windows = size - length + 1
    is_direct = length <= _MAX_DIRECT
    bounds = np.empty(stop - start, np.float32)
    starts = np.empty(stop - start, np.int64)
    count = 0
    vague = 0
    error = 2.0 * length**1.5 * tiles.rounding if is_direct else correlation_error(size, tiles.rounding)
    slack = error + loading_error(tiles, length)
    # The correlation, `product / sqrt(energy)`, that a match needs.
    least = 1.0 - normalized_cutoff**2 / 2.0 - 16.0 * tiles.rounding
    for tile, first in enumerate(range(start, stop, ROW * lane_windows)):
        if not mark_live(ranges, first, stop, lane_windows, tiles.live):
            continue
        slot = tile % len(tiles.rows)
        if not is_loaded:
            load_tile(samples, first, stop + length - 1, length, tiles, slot, metric.is_raw or metric.filters_mean_std)
            if not is_direct:
                transform(tiles.rows[slot], table)
        if is_direct:
            _multiply_out(tiles.rows[slot], weights, lane_windows, tiles.work)
        else:
            correlate(tiles.rows[slot], weights, table, tiles.work)

        energies = tiles.energies[slot]
        for row in range(lane_windows):
            product, energy = load(tiles.work, row * ROW, ROW), load(energies, row * ROW, ROW)
            most = product + slack
            at = (tile * lane_windows + row) * ROW
            near = tiles.live[row] & at_most(energy * (least * abs(least)), most * absolute(most))
            if near and metric.filters_mean_std:
                near &= ~row_fails_mean_std_filter(metric, tiles, slot, row, length)
            if not near:
                if len(carried):
                    store(carried, at, filled_like(carried, _OUT_OF_REACH, ROW))
                continue
            if metric.is_raw:
                squares = _raw_squares(metric, tiles, slot, row, length, most, slack)
                doubtful = 0
            else:
                squares, doubtful = _normalized_squares(tiles, length, product, energy, error)
            if len(carried):
                squares = (squares + load(carried, at, ROW)) * (1.0 - 2.0**-22)
                store(carried, at, squares + keep(filled_like(carried, _OUT_OF_REACH, ROW), ~near))
            near &= at_most(squares, cutoff * cutoff) * is_listing
            vague += bit_count(near & doubtful)
            while near:
                member = lowest_bit(near)
                near = near & (near - 1)
                bounds[count] = math.sqrt(lane(squares, member))
                starts[count] = first + member * lane_windows + row
                count += 1
    return bounds[:count], starts[:count], vague


@helper
def _multiply_out(rows: Array, weights: Array, count: int, products: Array) -> None:
    for row in range(count):
        product = filled_like(rows, 0, ROW)
        for sample in range(len(weights)):
            product += load(rows, (row + sample) * ROW, ROW) * weights[sample, 0]
        store(products, row * ROW, product)


@helper
def _normalized_squares(tiles: Tiles, length: int, product: Vector, energy: Vector, error: float) -> tuple[Vector, int]:
    """Squared bounds, and a bit for each vague one. An error of e in an energy is one of e / norm in its norm."""
    drift = energy_error(tiles, length)
    inverse = filled_like(tiles.work, 1, ROW) / root(maximum(energy, 1e-30))
    slack = (minimum(inverse * drift, math.sqrt(drift)) + (error + rounding_error(tiles, length))) * inverse
    misfit = maximum((product * inverse + slack) * -1.0 + (1.0 - 8.0 * tiles.rounding), 0.0)
    return astype(misfit * 2.0, np.float32), at_most(misfit, slack * _VAGUE)


@helper
def _raw_squares(
    metric: Metric, tiles: Tiles, slot: int, row: int, length: int, product: Vector, slack: float
) -> Vector:
    """Squared, a raw distance is `length * (gap in level)^2` plus that of the centred windows. NaN becomes 0."""
    levels, norms, peaks = describe_row(tiles, slot, row)
    unit = 1.0 / metric.scale
    own = metric.norm / metric.scale
    error = peaks * (slack * unit)
    gaps = (absolute(levels - metric.level) - absolute(levels) * 1e-14) * (math.sqrt(length) * unit)
    gaps, norms = maximum(gaps - error, 0.0), maximum(norms * unit - error, 0.0)
    shapes = norms * norms + own * own - astype(product, np.float64) * peaks * (2.0 * own * unit)
    return astype(minimum(gaps * gaps + maximum(shapes - 1e-12, 0.0), 1e36), np.float32)
