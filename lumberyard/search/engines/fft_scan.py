"""The scan for when nothing prunes: every window's correlation, in float32, with a proven slack.

A *tile* is 32 overlapping stretches of the samples, one to a lane. Each is centred and scaled on its own, so an
offset or a spike elsewhere costs it no precision, and its windows' energies are running sums down the lane.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lumberyard.arrays import Ints, Singles
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.samples import LANES, Samples, first_lanes, prefetch_samples, read, read_one
from lumberyard.compiled.vectors import (
    absolute,
    astype,
    at_most,
    filled,
    keep,
    lane,
    load,
    lowest_bit,
    maximum,
    minimum,
    root,
    store,
    transpose,
)
from lumberyard.search.areas import NOWHERE, Area, Chunk, place_of
from lumberyard.search.engines.fourier import (
    ROW,
    correlate,
    correlation_error,
    correlation_weights,
    transform,
    twiddles,
)
from lumberyard.search.state import Search
from lumberyard.threads import scratch

_MIN_SIZE = 256
_MAX_DIRECT = 24  # shorter patterns are multiplied out, which is as quick and rounds far less
_STAGED = 128  # samples of each lane that are converted before they are turned into rows
_HUGE = 1e30  # lanes that reach this, or stay below its inverse, do not fit float32


class Tiles(NamedTuple):
    """Room for one tile at a time or, when patterns share the transforms, for all tiles of a chunk."""

    spectra: Singles  # (tiles, size * ROW)
    energies: Singles  # the same shape: of the centred window that starts at each row
    work: Singles
    table: Singles


def transform_size(length: int, windows: int) -> int:
    """Longer transforms waste less on overlap, but leave the cache."""
    size = 3 * length if length <= 700 else 2 * length if length <= 1 << 16 else length + length // 2
    return max(1 << (min(size, length + windows // ROW) - 1).bit_length(), _MIN_SIZE)


def tile_windows(length: int) -> int:
    return ROW * (transform_size(length, 1 << 40) - length + 1)


class FftScan:
    def __init__(self, area: Area) -> None:
        self._area = area
        self._weights: dict[tuple[Search, int], Singles] = {}

    def screen(self, searches: list[Search], chunk: Chunk) -> Iterator[tuple[Search, Singles, Ints]]:
        """Each search's candidates in the chunk. The searches share the samples' transforms."""
        if not searches:
            return
        area, (start, stop) = self._area, chunk
        size = transform_size(area.length, stop - start + ROW)
        is_shared = len(searches) > 1
        count = -(-(stop - start) // (ROW * (size - area.length + 1))) if is_shared else 1
        room = scratch((2 * count + is_shared) * size * ROW).reshape(-1, size * ROW)
        tiles = Tiles(room[:count], room[count : 2 * count], room[-1 if is_shared else 0], twiddles(size))
        area.require(start, stop, searches[0].stats)
        for number, search in enumerate(searches):
            search.engines.add("fft")
            search.stats.bytes_read += (stop - start + area.length - 1) * area.samples[2]
            weights = self._weights_for(search, size)
            bounds, starts = screen_windows(
                area.samples, area.ranges, start, stop, area.length, weights, tiles, number > 0, search.cutoff
            )
            yield search, bounds, starts

    def _weights_for(self, search: Search, size: int) -> Singles:
        if (search, size) not in self._weights:
            unit = search.pattern.values / search.scale
            is_direct = len(unit) <= _MAX_DIRECT
            self._weights[search, size] = (
                unit[:, None].astype(np.float32) if is_direct else correlation_weights(unit, size)
            )
        return self._weights[search, size]


@kernel
def screen_windows(
    samples: Samples,
    ranges: Ints,
    start: int,
    stop: int,
    length: int,
    weights: Singles,
    tiles: Tiles,
    is_loaded: bool,
    cutoff: float,
) -> tuple[Singles, Ints]:
    size = len(tiles.table)
    lane_windows = size - length + 1
    bounds, starts, count = np.empty(stop - start, np.float32), np.empty(stop - start, np.int64), 0
    staged = np.empty(LANES * _STAGED, np.float32)
    # Besides the products: rounding the samples to float32, and the running sums in float64.
    slack = math.sqrt(length) * (2.0**-21 + math.sqrt(size * 2.0**-50))
    slack += length**1.5 * 2.0**-23 if length <= _MAX_DIRECT else correlation_error(size)
    for tile, first in enumerate(range(start, stop, ROW * lane_windows)):
        rows, energies = tiles.spectra[tile % len(tiles.spectra)], tiles.energies[tile % len(tiles.spectra)]
        if not is_loaded:
            _load_lanes(samples, first, lane_windows, stop + length - 1, staged, rows)
            _scale_and_sum(rows, length, energies)
            if length > _MAX_DIRECT:
                transform(rows, tiles.table)
        if length > _MAX_DIRECT:
            correlate(rows, weights, tiles.table, tiles.work)
        else:
            _multiply_out(rows, weights, lane_windows, tiles.work)
        count += _collect(
            tiles.work,
            energies,
            slack,
            cutoff,
            first,
            lane_windows,
            stop,
            ranges,
            bounds[count:],
            starts[count:],
        )
    return bounds[:count], starts[:count]


@helper
def _load_lanes(samples: Samples, first: int, lane_step: int, end: int, staged: Singles, rows: Singles) -> None:
    """Centre each lane on one of its samples. Missing samples, and those past the end, become that one."""
    size = len(rows) // ROW
    for half in range(0, ROW, LANES):
        for row in range(0, size, _STAGED):
            for member in range(LANES):
                position = first + (half + member) * lane_step
                centre = read_one(samples, min(position + size // 2, end - 1))
                centre = centre if math.isfinite(centre) else 0.0
                prefetch_samples(samples, position + row + _STAGED, _STAGED)
                for offset in range(0, _STAGED, LANES):
                    at = min(position + row + offset, end)
                    values = read(samples, at)
                    values = keep(values - centre, at_most(absolute(values), 1.7976931348623157e308))
                    store(staged, member * _STAGED + offset, astype(first_lanes(values, end - at), np.float32))
            for offset in range(0, _STAGED, LANES):
                transpose(staged, offset, _STAGED, rows, (row + offset) * ROW + half, ROW)


@helper
def _scale_and_sum(rows: Singles, length: int, energies: Singles) -> None:
    """Scale each lane to a peak of 1, and find its windows' energies.

    A lane that does not fit float32 becomes zeros. Its windows then look flat, and flat windows always pass.
    """
    size = len(rows) // ROW
    peak = filled(np.float32(0), ROW)
    for row in range(size):
        peak = maximum(absolute(load(rows, row * ROW, ROW)), peak)
    fitting = at_most(peak, _HUGE) & ~at_most(peak, 1.0 / _HUGE)
    scale = filled(np.float32(1), ROW) / peak
    sums = squares = filled(0.0, ROW)
    for row in range(size):
        scaled = keep(load(rows, row * ROW, ROW) * scale, fitting)
        store(rows, row * ROW, scaled)
        entering = astype(scaled, np.float64)
        sums, squares = sums + entering, squares + entering * entering
        if row >= length - 1:
            first = (row - length + 1) * ROW
            store(energies, first, astype(squares - sums * sums * (1.0 / length), np.float32))
            leaving = astype(load(rows, first, ROW), np.float64)
            sums, squares = sums - leaving, squares - leaving * leaving


@helper
def _multiply_out(rows: Singles, weights: Singles, count: int, products: Singles) -> None:
    for row in range(count):
        product = filled(np.float32(0), ROW)
        for sample in range(len(weights)):
            product += load(rows, (row + sample) * ROW, ROW) * weights[sample, 0]
        store(products, row * ROW, product)


@helper
def _collect(
    products: Singles,
    energies: Singles,
    slack: float,
    cutoff: float,
    first: int,
    lane_windows: int,
    stop: int,
    ranges: Ints,
    bounds: Singles,
    starts: Ints,
) -> int:
    """List the windows whose correlation, `product / sqrt(energy)`, may be high enough. Returns how many."""
    least, count = 1.0 - cutoff**2 / 2.0 - 1e-6, 0
    live = (1 << min((stop - first + lane_windows - 1) // lane_windows, ROW)) - 1
    for row in range(lane_windows):
        product, energy = load(products, row * ROW, ROW) + slack, load(energies, row * ROW, ROW)
        near = live & at_most(energy * (least * abs(least)), product * absolute(product))
        if near:
            correlations = minimum(product / root(maximum(energy, 1e-30)), 1.0)
            distances = root(maximum(correlations * -2.0 + (2.0 - 1e-6), 0.0))
            while near:
                member, near = lowest_bit(near), near & (near - 1)
                start = first + member * lane_windows + row
                if start < stop and place_of(ranges, start) != NOWHERE:
                    bounds[count], starts[count], count = lane(distances, member), start, count + 1
    return count
