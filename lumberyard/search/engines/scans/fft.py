"""The scan for when nothing else prunes: MASS, a tile at a time, turned into a lower bound.

Let u be the z-normalised pattern, scaled to norm 1. It sums to 0, so a window's correlation with the pattern is `r =
(window . u) / sqrt(energy)`, and the distance between their unit vectors is `sqrt(2 - 2r)`. The FFT gives all the dot
products, and the tile has the energies. Adding a *slack* that covers all rounding makes r an upper bound, and so the
distance a lower one.

The scan works in float32. Where the slack is so large that it hides the differences between windows, as on a steadily
rising counter, the bounds are *vague*, and it changes to float64.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Ints, Singles
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.samples import LANES, Samples, first_lanes, read, read_one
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
_RULED_OUT = 1e9
_VAGUE = 8  # a bound is vague if 1 - r is below this many times the slack
_FLOAT64_COST = 16  # measuring this many samples takes as long as screening one window in float64


class _Screening(NamedTuple):
    """What the kernel is to do for one query in one chunk."""

    normalized_cutoff: float
    cutoff: float
    is_loaded: bool  # the tiles hold the chunk's transforms already
    carried: Singles  # in a joint scan: each window's squared bound from earlier channels, in the order of the rows
    lists_candidates: bool  # False for all channels of a joint scan but the last


class FftScan(Scan):
    """Screens under the Euclidean distance, normalised or raw. A batch of queries transforms the samples once."""

    def __init__(self, queries: Sequence[Query], window_set: WindowSet) -> None:
        super().__init__(queries, window_set)
        self._weights: dict[tuple[Query, int, type], Array] = {}
        self._needs_doubles: set[Query] = set()

    def screen_chunk(self, queries: Sequence[Query], chunk: Chunk) -> Iterator[Screened]:
        self.window_set.require(*chunk, queries[0].stats)
        doubles = [query for query in queries if query in self._needs_doubles]
        singles = [query for query in queries if query not in doubles]
        for query, bounds, starts, vague in self._screen_in(np.float32, singles, chunk):
            if vague * self.window_set.length > _FLOAT64_COST * (chunk[1] - chunk[0]):
                self._needs_doubles.add(query)
                doubles.append(query)
            else:
                yield query, bounds, starts
        for query, bounds, starts, _ in self._screen_in(np.float64, doubles, chunk):
            yield query, bounds, starts

    def carry(self, query: Query, chunk: Chunk, cutoff: float, carried: Singles, is_last: bool) -> tuple[Singles, Ints]:
        """Add one normalised channel's squared bounds to `carried`, which has those of the channels before it.

        For the last channel, it returns the joint bounds and the starts of the candidates. For others, both are empty.
        """
        window_set = self.window_set
        window_set.require(*chunk, query.stats)
        tiles = room_for_tiles(tile_size(window_set.length, chunk[1] - chunk[0]), 1, has_own_work=False)
        ranges = window_set.ranges if is_last else window_set.all_ranges
        return self._run(query, ranges, chunk, tiles, _Screening(cutoff, cutoff, False, carried, is_last))[:2]

    def _screen_in(self, dtype: type, queries: list[Query], chunk: Chunk) -> list[tuple[Query, Singles, Ints, int]]:
        """Return each query with its candidates' bounds and starts, and the number of those that are vague.

        It is no generator, since the transforms lie in the thread's scratch memory, which verification may overwrite.
        """
        if not queries:
            return []
        window_set = self.window_set
        windows = chunk[1] - chunk[0]
        is_batch = len(queries) > 1
        size = tile_size(window_set.length, windows)
        count = -(-windows // (ROW * (size - window_set.length + 1))) if is_batch else 1
        tiles = room_for_tiles(size, count, is_batch, dtype)
        screened = []
        for number, query in enumerate(queries):
            screening = _Screening(query.normalized_cutoff, query.cutoff, number > 0, _NOTHING_CARRIED, True)
            screened.append((query, *self._run(query, window_set.ranges, chunk, tiles, screening)))
        return screened

    def _run(
        self, query: Query, ranges: Ints, chunk: Chunk, tiles: Tiles, screening: _Screening
    ) -> tuple[Singles, Ints, int]:
        window_set = self.window_set
        size = len(tiles.live)
        dtype: type = tiles.work.dtype.type
        query.collector.engines.add("fft")
        query.stats.bytes_read += (chunk[1] - chunk[0] + window_set.length - 1) * window_set.sample_bytes
        transforms = twiddles(size, dtype), self._weights_for(query, size, dtype)
        return screen_windows(window_set.samples, ranges, chunk, tiles, query.metric, transforms, screening)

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
    screening: _Screening,
) -> tuple[Singles, Ints, int]:
    """Return the bounds and the starts of a chunk's candidates, and the number of those bounds that are vague."""
    start, stop = chunk
    table, weights = transforms
    normalized_cutoff, cutoff, is_loaded, carried, lists_candidates = screening
    size = len(table)
    length = len(metric.raw) - LANES
    lane_windows = size - length + 1
    is_direct = length <= _MAX_DIRECT
    bounds = np.empty(stop - start, np.float32)
    starts = np.empty(stop - start, np.int64)
    count = 0
    vague_count = 0
    error = 2.0 * length**1.5 * tiles.rounding if is_direct else correlation_error(size, tiles.rounding)
    slack = error + loading_error(tiles, length)
    min_r = 1.0 - normalized_cutoff**2 / 2.0 - 16.0 * tiles.rounding  # the correlation that a match needs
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
        row = -1
        while True:
            # A joint scan must mark every row. Other scans have nothing to do in most.
            row = row + 1 if len(carried) else _next_near_row(tiles.work, energies, row + 1, lane_windows, slack, min_r)
            if row == lane_windows:
                break
            product = load(tiles.work, row * ROW, ROW)
            energy = load(energies, row * ROW, ROW)
            max_product = product + slack
            at = (tile * lane_windows + row) * ROW
            near = tiles.live[row] & _may_correlate(max_product, energy, min_r)
            if near and metric.filters_mean_std:
                near &= ~row_fails_mean_std_filter(metric, tiles, slot, row, length)
            if not near:
                if len(carried):
                    store(carried, at, filled_like(carried, _RULED_OUT, ROW))
                continue
            if metric.is_raw:
                squares = _raw_squares(metric, tiles, slot, row, length, max_product, slack)
                vague_lanes = 0
            else:
                squares, vague_lanes = _normalized_squares(tiles, length, product, energy, error)
            if len(carried):
                squares = (squares + load(carried, at, ROW)) * (1.0 - 2.0**-22)
                store(carried, at, squares + keep(filled_like(carried, _RULED_OUT, ROW), ~near))
            near &= at_most(squares, cutoff * cutoff) * lists_candidates
            flat = _flat_among(near & vague_lanes, energy, samples, first + row, tiles, length)
            if flat:
                # A flat window is vague in any precision, but its samples tell its distance.
                squares = maximum(squares, keep(filled_like(bounds, 1, ROW), flat))
                near &= at_most(squares, cutoff * cutoff)
            vague_count += bit_count(near & vague_lanes & ~flat)
            while near:
                member = lowest_bit(near)
                near = near & (near - 1)
                bounds[count] = math.sqrt(lane(squares, member))
                starts[count] = first + member * lane_windows + row
                count += 1
    return bounds[:count], starts[:count], vague_count


@helper
def _may_correlate(max_product: Vector, energy: Vector, min_r: float) -> int:
    """Return a bit for each lane that may reach a correlation. Both sides are signed squares, which saves a root."""
    return at_most(energy * (min_r * abs(min_r)), max_product * absolute(max_product))


@helper
def _flat_among(lanes: int, energy: Vector, samples: Samples, first: int, tiles: Tiles, length: int) -> int:
    """Return those of a row's lanes whose windows are surely flat. The first lane's window starts at `first`."""
    lanes = lanes & at_most(energy, energy_error(tiles, length))
    flat = 0
    while lanes:
        member = lowest_bit(lanes)
        lanes = lanes & (lanes - 1)
        flat |= _is_flat(samples, first + member * (len(tiles.live) - length + 1), length) << member
    return flat


@helper
def _is_flat(samples: Samples, start: int, length: int) -> bool:
    level = read_one(samples, start)
    offset = 0
    while offset < length:
        gaps = first_lanes(absolute(read(samples, start + offset) - level), length - offset)
        if at_most(gaps, 0.0) != (1 << LANES) - 1:
            break
        offset = offset + LANES
    return offset >= length


@helper
def _next_near_row(products: Array, energies: Array, row: int, stop: int, slack: float, min_r: float) -> int:
    """Return the first row from this one on in which a window may reach a correlation, or else `stop`."""
    while row < stop:
        if _may_correlate(load(products, row * ROW, ROW) + slack, load(energies, row * ROW, ROW), min_r):
            break
        row = row + 1
    return row


@helper
def _multiply_out(rows: Array, weights: Array, count: int, products: Array) -> None:
    """Compute the dot products of a short pattern sample by sample, without the FFT."""
    whole = count - count % 4
    for row in range(0, whole, 4):  # four rows share each load, and no product waits for the one before
        a = b = c = d = filled_like(rows, 0, ROW)
        first = load(rows, row * ROW, ROW)
        second = load(rows, (row + 1) * ROW, ROW)
        third = load(rows, (row + 2) * ROW, ROW)
        for sample in range(len(weights)):
            fourth = load(rows, (row + sample + 3) * ROW, ROW)
            weight = weights[sample, 0]
            a, b, c, d = a + first * weight, b + second * weight, c + third * weight, d + fourth * weight
            first, second, third = second, third, fourth
        store(products, row * ROW, a)
        store(products, (row + 1) * ROW, b)
        store(products, (row + 2) * ROW, c)
        store(products, (row + 3) * ROW, d)
    for row in range(whole, count):
        product = filled_like(rows, 0, ROW)
        for sample in range(len(weights)):
            product += load(rows, (row + sample) * ROW, ROW) * weights[sample, 0]
        store(products, row * ROW, product)


@helper
def _normalized_squares(tiles: Tiles, length: int, product: Vector, energy: Vector, error: float) -> tuple[Vector, int]:
    """Return a row's squared bounds under the normalised distance, and a bit for each that is vague.

    An error of e in an energy moves the norm by at most `e / norm`, and by at most `sqrt(e)`.
    """
    energy_slack = energy_error(tiles, length)
    inverse_norm = filled_like(tiles.work, 1, ROW) / root(maximum(energy, 1e-30))
    slack = (
        minimum(inverse_norm * energy_slack, math.sqrt(energy_slack)) + (error + rounding_error(tiles, length))
    ) * inverse_norm
    one_less_r = maximum((product * inverse_norm + slack) * -1.0 + (1.0 - 8.0 * tiles.rounding), 0.0)
    return astype(one_less_r * 2.0, np.float32), at_most(one_less_r, slack * _VAGUE)


@helper
def _raw_squares(
    metric: Metric, tiles: Tiles, slot: int, row: int, length: int, max_product: Vector, slack: float
) -> Vector:
    """Return a row's squared bounds under the raw distance. A lane that did not fit float32 gets 0.

    The squared distance has a part from the levels and a part from the centred shapes:

        length * (mean - pattern's mean)^2  +  norm^2 + pattern's norm^2 - 2 * pattern's norm * (window . u)
    """
    levels, norms, peaks = describe_row(tiles, slot, row)
    unit = 1.0 / metric.scale
    pattern_norm = metric.norm / metric.scale
    error = peaks * (slack * unit)
    level_gaps = (absolute(levels - metric.level) - absolute(levels) * 1e-14) * (math.sqrt(length) * unit)
    level_gaps = maximum(level_gaps - error, 0.0)
    norms = maximum(norms * unit - error, 0.0)
    cross_term = astype(max_product, np.float64) * peaks * (2.0 * pattern_norm * unit)
    shapes = norms * norms + pattern_norm * pattern_norm - cross_term
    return astype(minimum(level_gaps * level_gaps + maximum(shapes - 1e-12, 0.0), 1e36), np.float32)
