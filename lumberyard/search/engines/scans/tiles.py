"""Samples arranged so that a scan handles 32 windows with each instruction.

A *tile* is 32 overlapping stretches of the samples, one to a lane; a *row* holds one sample of each. A lane is
centred and scaled on its own, so an offset or a spike elsewhere costs it no precision, and its windows' means and
energies are running sums down the lane.
"""

import math
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Floats, Ints
from lumberyard._util.threads import scratch
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.samples import LANES, Samples, first_lanes, prefetch_samples, read, read_one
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
    root,
    store,
    stored_as,
    transpose,
)
from lumberyard.search.execution.metric import Metric, fails_mean_std_filter
from lumberyard.search.scope.window_sets import first_range

ROW = 32
_MIN_SIZE = 256
_STAGED = 128  # samples of each lane that are converted before they are turned into rows
_HUGE = 1e30  # lanes that reach this, or stay below its inverse, do not fit float32


class Tiles(NamedTuple):
    """Room for one tile at a time or, when patterns share them, for all the tiles of a chunk. In float32 or float64."""

    rows: Array  # (tiles, size * ROW)
    means: Array  # the same shape: of the window that starts at each row
    energies: Array  # of that window, centred
    scales: Floats  # (tiles, 2 * ROW): each lane's centre, then its peak, which is NaN if the lane did not fit
    work: Array  # (size * ROW)
    staged: Array
    live: Ints  # (size): for each row, a bit for each lane whose window may match
    rounding: float  # the relative error of one operation


def tile_size(length: int, windows: int = 1 << 40) -> int:
    """Rows in a tile. More waste less on overlap, but leave the cache."""
    size = 3 * length if length <= 700 else 2 * length if length <= 1 << 16 else length + length // 2
    return max(1 << (min(size, length + windows // ROW + 1) - 1).bit_length(), _MIN_SIZE)


def tile_windows(length: int) -> int:
    return ROW * (tile_size(length) - length + 1)


def room_for_tiles(size: int, count: int, has_own_work: bool, dtype: type = np.float32) -> Tiles:
    room = scratch((3 * count + has_own_work) * size * ROW + LANES * _STAGED, dtype)
    # `staged` comes last, so that reading a vector past the end of `work` stays within the scratch.
    room, staged = room[: -LANES * _STAGED].reshape(-1, size * ROW), room[-LANES * _STAGED :]
    rows, means, energies = room[:count], room[count : 2 * count], room[2 * count : 3 * count]
    scales, live = np.empty((count, 2 * ROW)), np.empty(size, np.int64)
    rounding = 2.0**-24 if dtype is np.float32 else 2.0**-53
    return Tiles(rows, means, energies, scales, room[-1 if has_own_work else 0], staged, live, rounding)


@helper
def rounding_error(tiles: Tiles, length: int) -> float:
    """How far, in a lane's units, rounding its samples can move a window."""
    return math.sqrt(length) * 8.0 * tiles.rounding


@helper
def energy_error(tiles: Tiles, length: int) -> float:
    """How far the running sums can move a window's energy."""
    return length * len(tiles.live) * 2.0**-50


@helper
def loading_error(tiles: Tiles, length: int) -> float:
    """How far both can move a window or its norm."""
    return rounding_error(tiles, length) + math.sqrt(energy_error(tiles, length))


@kernel
def load_tile(samples: Samples, first: int, end: int, length: int, tiles: Tiles, slot: int, needs_means: bool) -> None:
    """Load the windows from `first` on. Samples from `end` on are not read."""
    rows = tiles.rows[slot]
    scales = tiles.scales[slot]
    _load_lanes(samples, first, len(rows) // ROW - length + 1, end, tiles.staged, rows, scales)
    _scale_and_sum(rows, length, needs_means, tiles.means[slot], tiles.energies[slot], scales)


@helper
def _load_lanes(
    samples: Samples, first: int, lane_step: int, end: int, staged: Array, rows: Array, scales: Floats
) -> None:
    """Centre each lane on one of its samples. Missing samples, and those past the end, become that one."""
    size = len(rows) // ROW
    for member in range(ROW):
        centre = read_one(samples, min(first + member * lane_step + size // 2, end - 1))
        scales[member] = centre if math.isfinite(centre) else 0.0
    for half in range(0, ROW, LANES):
        for row in range(0, size, _STAGED):
            for member in range(LANES):
                position = first + (half + member) * lane_step
                centre = scales[half + member]
                prefetch_samples(samples, position + row + _STAGED, _STAGED)
                for offset in range(0, _STAGED, LANES):
                    at = min(position + row + offset, end)
                    values = read(samples, at)
                    values = keep(values - centre, at_most(absolute(values), 1.7976931348623157e308))
                    store(staged, member * _STAGED + offset, stored_as(first_lanes(values, end - at), staged))
            for offset in range(0, _STAGED, LANES):
                transpose(staged, offset, _STAGED, rows, (row + offset) * ROW + half, ROW)


@helper
def _scale_and_sum(rows: Array, length: int, needs_means: bool, means: Array, energies: Array, scales: Floats) -> None:
    """Scale each lane to a peak of 1, and find its windows' means and energies.

    A lane that does not fit float32 becomes zeros. Its windows then look flat, and flat windows always pass.
    """
    size = len(rows) // ROW
    peak = filled_like(rows, 0, ROW)
    for row in range(size):
        peak = maximum(absolute(load(rows, row * ROW, ROW)), peak)
    fitting = at_most(peak, _HUGE) & ~at_most(peak, 1.0 / _HUGE)
    store(scales, ROW, keep(astype(peak, np.float64), fitting) + keep(filled(math.nan, ROW), ~fitting))
    scale = filled_like(rows, 1, ROW) / peak
    sums = squares = filled(0.0, ROW)
    for row in range(size):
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
def describe_row(tiles: Tiles, slot: int, row: int) -> tuple[Vector, Vector, Vector]:
    """A row's windows in the samples' own units: their means, their centred norms, and their lanes' peaks."""
    centres, peaks = load(tiles.scales[slot], 0, ROW), load(tiles.scales[slot], ROW, ROW)
    norms = root(maximum(load(tiles.energies[slot], row * ROW, ROW), 0.0))
    means = astype(load(tiles.means[slot], row * ROW, ROW), np.float64)
    return means * peaks + centres, astype(norms, np.float64) * peaks, peaks


@helper
def row_fails_mean_std_filter(metric: Metric, tiles: Tiles, slot: int, row: int, length: int) -> int:
    levels, norms, peaks = describe_row(tiles, slot, row)
    error = peaks * (loading_error(tiles, length) / math.sqrt(length))
    return fails_mean_std_filter(metric, levels, norms * (1.0 / math.sqrt(length)), error)


@helper
def mark_live(ranges: Ints, first: int, stop: int, lane_windows: int, live: Ints) -> bool:
    """Set the bits of a tile's windows that the ranges hold, up to `stop`. Returns whether there are any."""
    for row in range(len(live)):
        live[row] = 0
    stop = min(stop, first + ROW * lane_windows)
    has_any = False
    for number in range(first_range(ranges, first), len(ranges)):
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
    bits = 0  # so far, each row has those that change there
    for row in range(lane_windows):
        bits ^= live[row]
        live[row] = bits
    return has_any
