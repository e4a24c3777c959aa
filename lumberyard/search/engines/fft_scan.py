"""The scan for when nothing prunes: every window's dot product with the pattern, in float32, with a proven slack."""

import math
from collections.abc import Iterator

import numpy as np

from lumberyard.arrays import Ints, Singles
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.samples import Samples
from lumberyard.compiled.vectors import Vector, absolute, astype, at_most, filled, load, maximum, minimum, root, store
from lumberyard.search.areas import Area, Chunk
from lumberyard.search.engines.fourier import correlate, correlation_error, correlation_weights, transform, twiddles
from lumberyard.search.engines.tiles import (
    ROW,
    Tiles,
    describe_row,
    list_lanes,
    live_lanes,
    load_tile,
    loading_error,
    room_for_tiles,
    row_fails_gate,
    tile_size,
)
from lumberyard.search.metric import Metric
from lumberyard.search.state import Search

_MAX_DIRECT = 24  # shorter patterns are multiplied out, which is as quick and rounds far less


class FftScan:
    def __init__(self, area: Area, searches: list[Search]) -> None:
        self._area = area
        self._weights: dict[Search, dict[int, Singles]] = {search: {} for search in searches}  # by size

    def screen(self, searches: list[Search], chunk: Chunk) -> Iterator[tuple[Search, Singles, Ints]]:
        """Each search's candidates in the chunk. The searches share the samples' transforms."""
        area, (start, stop) = self._area, chunk
        size, is_shared = tile_size(area.length, stop - start), len(searches) > 1
        tiles = room_for_tiles(
            size, -(-(stop - start) // (ROW * (size - area.length + 1))) if is_shared else 1, is_shared
        )
        area.require(start, stop, searches[0].stats)
        for number, search in enumerate(searches):
            search.findings.engines.add("fft")
            search.stats.bytes_read += (stop - start + area.length - 1) * area.samples[2]
            transforms = twiddles(size), self._weights_for(search, size)
            cutoffs = search.shape_cutoff, search.cutoff
            yield (
                search,
                *screen_windows(
                    area.samples, area.ranges, chunk, area.length, search.metric, transforms, tiles, number > 0, cutoffs
                ),
            )

    def _weights_for(self, search: Search, size: int) -> Singles:
        if size not in self._weights[search]:
            unit = search.pattern.values / math.sqrt(self._area.length)
            is_direct = len(unit) <= _MAX_DIRECT
            self._weights[search][size] = (
                unit[:, None].astype(np.float32) if is_direct else correlation_weights(unit, size)
            )
        return self._weights[search][size]


@kernel
def screen_windows(
    samples: Samples,
    ranges: Ints,
    chunk: Chunk,
    length: int,
    metric: Metric,
    transforms: tuple[Singles, Singles],
    tiles: Tiles,
    is_loaded: bool,
    cutoffs: tuple[float, float],
) -> tuple[Singles, Ints]:
    (start, stop), (table, weights), (shape_cutoff, cutoff) = chunk, transforms, cutoffs
    size, is_direct = len(table), length <= _MAX_DIRECT
    lane_windows = size - length + 1
    bounds, starts, count = np.empty(stop - start, np.float32), np.empty(stop - start, np.int64), 0
    slack = loading_error(size, length) + (length**1.5 * 2.0**-23 if is_direct else correlation_error(size))
    least = 1.0 - shape_cutoff**2 / 2.0 - 1e-6  # the correlation, `product / sqrt(energy)`, that a match needs
    for tile, first in enumerate(range(start, stop, ROW * lane_windows)):
        slot = tile % len(tiles.rows)
        if not is_loaded:
            load_tile(samples, first, stop + length - 1, length, tiles, slot, metric.is_raw or metric.is_gated)
            if not is_direct:
                transform(tiles.rows[slot], table)
        if is_direct:
            _multiply_out(tiles.rows[slot], weights, lane_windows, tiles.work)
        else:
            correlate(tiles.rows[slot], weights, table, tiles.work)

        live, energies = live_lanes(first, stop, lane_windows), tiles.energies[slot]
        for row in range(lane_windows):
            product, energy = load(tiles.work, row * ROW, ROW) + slack, load(energies, row * ROW, ROW)
            near = live & at_most(energy * (least * abs(least)), product * absolute(product))
            if near and metric.is_gated:
                near &= ~row_fails_gate(metric, tiles, slot, row, length)
            if near:
                if metric.is_raw:
                    found = _raw_bounds(metric, tiles, slot, row, length, product, slack)
                    near &= at_most(found, cutoff)
                else:
                    correlations = minimum(product / root(maximum(energy, 1e-30)), 1.0)
                    found = root(maximum(correlations * -2.0 + (2.0 - 1e-6), 0.0))
                count += list_lanes(
                    near, found, first + row, lane_windows, stop, ranges, bounds[count:], starts[count:]
                )
    return bounds[:count], starts[:count]


@helper
def _multiply_out(rows: Singles, weights: Singles, count: int, products: Singles) -> None:
    for row in range(count):
        product = filled(np.float32(0), ROW)
        for sample in range(len(weights)):
            product += load(rows, (row + sample) * ROW, ROW) * weights[sample, 0]
        store(products, row * ROW, product)


@helper
def _raw_bounds(
    metric: Metric, tiles: Tiles, slot: int, row: int, length: int, product: Vector, slack: float
) -> Vector:
    """A raw distance squared is `length * (gap in level)^2` plus that of the centred windows. NaN becomes 0."""
    levels, norms, peaks = describe_row(tiles, slot, row)
    unit, own = 1.0 / metric.scale, metric.norm / metric.scale
    error = peaks * (slack * unit)
    gaps = (absolute(levels - metric.level) - absolute(levels) * 1e-14) * (math.sqrt(length) * unit)
    gaps, norms = maximum(gaps - error, 0.0), maximum(norms * unit - error, 0.0)
    shapes = norms * norms + own * own - astype(product, np.float64) * peaks * (2.0 * own * unit)
    return root(astype(minimum(gaps * gaps + maximum(shapes - 1e-12, 0.0), 1e36), np.float32))
