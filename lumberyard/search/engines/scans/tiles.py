"""Samples arranged so that a scan handles 32 windows with each instruction.

A *tile* is 32 consecutive stretches of the samples, one in each *lane* of a vector. Neighbouring stretches overlap by
one sample less than a window, so every window lies in exactly one lane. A *row* is one vector: the same sample of every
lane. With `lane_windows = size - length + 1`, the window at a lane and row starts at `first + lane * lane_windows +
row`.

Each lane is centred on one of its samples and scaled to a peak of 1, so an offset or a spike elsewhere costs it no
precision. As in MASS, its windows' means and *energies* (squared norms about the mean) come from running sums.
"""

import math
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Floats, Ints
from lumberyard._util.threads import scratch
from lumberyard.compiled.centring import copy_centred
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.samples import LANES, Samples, read_one
from lumberyard.compiled.vectors import (
    Vector,
    absolute,
    astype,
    at_most,
    filled,
    filled_like,
    keep,
    load,
    maximum,
    prefetch,
    root,
    store,
    stored_as,
    transpose,
)
from lumberyard.search.execution.metric import Metric, fails_mean_std_filter
from lumberyard.search.scope.window_sets import first_range

ROW = 32
_MIN_SIZE = 256
_BLOCK = 128  # rows that are loaded, and then read again while they are in the first-level cache
_HUGE = 1e30  # lanes that reach this, or stay below its inverse, do not fit float32


class Tiles(NamedTuple):
    """Room for one tile at a time or, when patterns share them, for all the tiles of a chunk. In float32 or float64."""

    rows: Array  # (tiles, size * ROW)
    means: Array  # the same shape: the mean of the window that starts at each row and lane
    energies: Array  # the same shape: that window's energy
    scales: Floats  # (tiles, 2 * ROW): each lane's centre, then its peak, which is NaN if the lane did not fit
    work: Array  # (size * ROW): for the scan to use as it likes
    live: Ints  # (size): for each row, a bit for each lane whose window may match
    rounding: float  # the relative error of one operation


def tile_size(length: int, windows: int = 1 << 40) -> int:
    """Return the number of rows in a tile, a power of two. More rows waste less on overlap, but outgrow the cache."""
    if length <= 100:
        size = 5 * length
    elif length <= 700:
        size = 3 * length
    elif length <= 1 << 16:
        size = 2 * length
    else:
        size = length + length // 2
    size = min(size, length + windows // ROW + 1)  # a few windows need no more
    return max(1 << (size - 1).bit_length(), _MIN_SIZE)


def tile_windows(length: int) -> int:
    """Return how many windows of this length one tile holds."""
    return ROW * (tile_size(length) - length + 1)


def room_for_tiles(size: int, count: int, has_own_work: bool, dtype: type = np.float32) -> Tiles:
    """Return `count` tiles in this thread's scratch. Without `has_own_work`, `work` is the first tile's rows."""
    # A spare row lets a vector be read past the end of `work`.
    room = scratch(((3 * count + has_own_work) * size + 1) * ROW, dtype)[:-ROW].reshape(-1, size * ROW)
    rows = room[:count]
    means = room[count : 2 * count]
    energies = room[2 * count : 3 * count]
    scales = np.empty((count, 2 * ROW))
    live = np.empty(size, np.int64)
    rounding = 2.0**-24 if dtype is np.float32 else 2.0**-53
    return Tiles(rows, means, energies, scales, room[-1 if has_own_work else 0], live, rounding)


@helper
def rounding_error(tiles: Tiles, length: int) -> float:
    """Return how far, in a lane's units, the rounding of its samples can move a window."""
    return math.sqrt(length) * 8.0 * tiles.rounding


@helper
def energy_error(tiles: Tiles, length: int) -> float:
    """Return how far the rounding of the running sums can move a window's energy."""
    return length * len(tiles.live) * 2.0**-50


@helper
def loading_error(tiles: Tiles, length: int) -> float:
    """Return how far the rounding of samples and of sums together can move a window, or its norm."""
    return rounding_error(tiles, length) + math.sqrt(energy_error(tiles, length))


@kernel
def load_tile(samples: Samples, first: int, end: int, length: int, tiles: Tiles, slot: int, needs_means: bool) -> None:
    """Fill tile number `slot` with the windows that start from `first` on. Samples from `end` on are not read."""
    rows = tiles.rows[slot]
    scales = tiles.scales[slot]
    lane_windows = len(rows) // ROW - length + 1
    following = first + ROW * lane_windows
    peak = _load_lanes(samples, first, lane_windows, end, rows, scales)
    _scale_and_sum(rows, peak, length, needs_means, tiles.means[slot], tiles.energies[slot], scales, samples, following)


@helper
def _load_lanes(samples: Samples, first: int, lane_windows: int, end: int, rows: Array, scales: Floats) -> Vector:
    """Transpose the samples into rows, less each lane's middle sample, and return the lanes' peaks.

    Missing samples, and those past the end, are 0.
    """
    size = len(rows) // ROW
    for member in range(ROW):
        centre = read_one(samples, min(first + member * lane_windows + size // 2, end - 1))
        scales[member] = centre if math.isfinite(centre) else 0.0
    peak = filled_like(rows, 0, ROW)
    for block in range(0, size, _BLOCK):
        for half in range(0, ROW, LANES):
            for row in range(block, block + _BLOCK, LANES):
                position = first + half * lane_windows + row
                copy_centred(samples, position, lane_windows, end - 1, scales[half:], rows, row * ROW + half, ROW)
        if first + (ROW - 1) * lane_windows + block + _BLOCK > end:
            for row in range(block, block + _BLOCK):
                lanes = min(max(-((first + row - end) // lane_windows), 0), ROW)
                store(rows, row * ROW, keep(load(rows, row * ROW, ROW), (1 << lanes) - 1))
        for row in range(_BLOCK):
            peak = maximum(absolute(load(rows, (block + row) * ROW, ROW)), peak)
    return peak


@helper
def _scale_and_sum(
    rows: Array,
    peak: Vector,
    length: int,
    needs_means: bool,
    means: Array,
    energies: Array,
    scales: Floats,
    samples: Samples,
    following: int,
) -> None:
    """Scale each lane to a peak of 1, and find its windows' means and energies.

    A lane that does not fit float32 becomes zeros. Its windows then look flat, and flat windows are always candidates.
    Meanwhile memory is idle, so it fetches the samples of the next tile, which begin at `following`.
    """
    size = len(rows) // ROW
    fitting = at_most(peak, _HUGE) & ~at_most(peak, 1.0 / _HUGE)
    store(scales, ROW, keep(astype(peak, np.float64), fitting) + keep(filled(math.nan, ROW), ~fitting))
    scale = filled_like(rows, 1, ROW) / peak
    sums = squares = filled(0.0, ROW)
    data, _, sample_bytes = samples
    for row in range(size):
        for offset in range(0, ROW, 8):  # a cache line of the widest samples
            prefetch(data, (following + row * ROW + offset) * sample_bytes)
        scaled = keep(load(rows, row * ROW, ROW) * scale, fitting)
        store(rows, row * ROW, scaled)
        entering = astype(scaled, np.float64)
        sums = sums + entering
        squares = squares + entering * entering
        if row >= length - 1:
            first = (row - length + 1) * ROW
            mean = sums * (1.0 / length)
            store(energies, first, stored_as(squares - sums * mean, energies))
            if needs_means:
                store(means, first, stored_as(mean, means))
            leaving = astype(load(rows, first, ROW), np.float64)
            sums = sums - leaving
            squares = squares - leaving * leaving


@helper
def in_window_order(rows: Array, lane_windows: int, target: Array, first: int) -> None:
    """Copy a number for each window of a tile to `target`, from `first` on. A lane must have 16 windows or more."""
    for half in range(0, ROW, LANES):
        for block in range(0, lane_windows, LANES):
            row = min(block, lane_windows - LANES)
            transpose(rows, row * ROW + half, ROW, target, first + half * lane_windows + row, lane_windows)


@helper
def describe_row(tiles: Tiles, slot: int, row: int) -> tuple[Vector, Vector, Vector]:
    """Return the means and centred norms of a row's windows, and their lanes' peaks, in the samples' own units."""
    centres = load(tiles.scales[slot], 0, ROW)
    peaks = load(tiles.scales[slot], ROW, ROW)
    norms = root(maximum(load(tiles.energies[slot], row * ROW, ROW), 0.0))
    means = astype(load(tiles.means[slot], row * ROW, ROW), np.float64)
    return means * peaks + centres, astype(norms, np.float64) * peaks, peaks


@helper
def row_fails_mean_std_filter(metric: Metric, tiles: Tiles, slot: int, row: int, length: int) -> int:
    """Return a bit for each window of a row whose mean or deviation is surely outside the query's ranges."""
    levels, norms, peaks = describe_row(tiles, slot, row)
    error = peaks * (loading_error(tiles, length) / math.sqrt(length))
    return fails_mean_std_filter(metric, levels, norms * (1.0 / math.sqrt(length)), error)


@helper
def mark_live(ranges: Ints, first: int, stop: int, lane_windows: int, live: Ints) -> bool:
    """Set a bit in `live` for each window of a tile that the ranges hold, up to `stop`. Return whether there is any.

    Each run of windows first flips its lane's bit only at its two ends. A running XOR down the rows then fills it in.
    """
    following = first + ROW * lane_windows
    stop = min(stop, following)
    earliest = first_range(ranges, first)
    is_full = len(ranges) > 0 and ranges[earliest, 0] <= first and min(ranges[earliest, 1], stop) == following
    for row in range(len(live)):
        live[row] = ((1 << ROW) - 1) * is_full
    if is_full:
        return True
    has_any = False
    for number in range(earliest, len(ranges)):
        if ranges[number, 0] >= stop:
            break
        begin = max(ranges[number, 0], first) - first
        end = min(ranges[number, 1], stop) - first
        while begin < end:
            member, row = divmod(begin, lane_windows)
            count = min(end - begin, lane_windows - row)
            live[row] ^= 1 << member
            live[row + count] ^= 1 << member
            begin = begin + count
            has_any = True
    bits = 0
    for row in range(lane_windows):
        bits ^= live[row]
        live[row] = bits
    return has_any
