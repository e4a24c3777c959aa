"""A lower bound on the DTW distances of all a group's windows, from one cost matrix.

Its rows are the samples of the group's stretch, each as the interval of values that normalising may give it. A path may
begin where any window begins, and end where any ends. So it holds every path of every window, at no higher cost.

Costs are uint16, which is over twice as fast as float32. Intervals are rounded outwards and costs downwards, and a sum
stops at the highest number, which is beyond the cutoff.
"""

import math
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Ints, Singles
from lumberyard.compiled.jit import helper, routine
from lumberyard.compiled.samples import LANES, Samples, prefetch_samples
from lumberyard.compiled.unsigned import HIGHEST, capped_sum, excess, high_product, lesser, rounded_down
from lumberyard.compiled.vectors import Vector, astype, filled, load, maximum, minimum, store
from lumberyard.search.engines.warped.grouping import Grouping
from lumberyard.search.engines.warped.pieces import read_singles
from lumberyard.search.engines.warped.screening import Groups
from lumberyard.search.engines.warped.spreads import Spread, normalized_range
from lumberyard.search.execution.dtw import BATCH, LARGEST_SINGLE, to_lanes

_PREFETCHED = 4  # groups whose samples are on their way to the processor's cache
_STRETCHED_CUTOFF = 63_000  # at most: a gap as wide as the cutoff, once it is stretched


class _Grid(NamedTuple):
    """The pattern as whole numbers, on a grid that reaches one cutoff beyond it on each side."""

    target: Array
    origin: float
    step: float
    stretch: int  # what a gap is multiplied by before it is squared, so that costs use all of their 16 bits


def room_size(grouping: Grouping) -> int:
    """Return how many float32 `warp_groups` needs: a batch of stretches, its transpose, and one row of cells."""
    layout = grouping.layout
    return (2 * (layout.length + layout.size + LANES) + grouping.band + layout.size) * BATCH


@routine
def warp_groups(
    samples: Samples, end: int, grouping: Grouping, groups: Groups, cutoff: float, room: Singles
) -> tuple[Singles, Ints]:
    """Return the bounds and the starts of the groups that are within the cutoff. Samples from `end` on are not read."""
    width = -(-(grouping.layout.length + grouping.layout.size - 1) // LANES) * LANES
    batch = room[: width * BATCH].reshape(BATCH, width)
    columns = room[width * BATCH : 2 * width * BATCH]
    cells = room[2 * width * BATCH :].view(np.uint16)
    starts = groups.starts
    grid = _grid_for(grouping.target, min(cutoff, LARGEST_SINGLE))
    bounds = np.empty(len(starts), np.float32)
    kept = np.empty(len(starts), np.int64)
    count = 0
    for first in range(0, len(starts), BATCH):
        gains = _load_batch(samples, end, groups, first, batch)
        to_lanes(batch, columns)
        store(cells, 0, _warp(columns, gains, grid, grouping.layout.size, grouping.band, cells))
        for member in range(min(len(starts) - first, BATCH)):
            bounds[count] = math.sqrt(cells[member] * (HIGHEST + 1.0)) * grid.step / grid.stretch
            kept[count] = starts[first + member]
            count += bounds[count] <= cutoff
    return bounds[:count], kept[:count]


@routine
def _grid_for(target: Singles, cutoff: float) -> _Grid:
    lowest = highest = 0.0
    for value in target:
        lowest = min(lowest, value)
        highest = max(highest, value)
    origin = lowest - cutoff
    step = (highest + cutoff - origin) / HIGHEST
    whole_numbers = np.empty(len(target), np.uint16)
    for sample, value in enumerate(target):
        whole_numbers[sample] = (value - origin) / step + 0.5
    return _Grid(whole_numbers, origin, step, int(_STRETCHED_CUTOFF / max(cutoff / step, 1.0)))


@helper
def _load_batch(samples: Samples, end: int, groups: Groups, first: int, batch: Singles) -> Spread:
    """Put the stretches of the groups from number `first` on in the batch's rows, and return their gains."""
    starts, scales = groups
    width = batch.shape[1]
    for member in range(BATCH):
        group = min(first + member, len(starts) - 1)  # spare lanes repeat the last group
        prefetch_samples(samples, starts[min(group + _PREFETCHED, len(starts) - 1)], min(width, 512))
        units = scales[0, group], scales[1, group]
        read_singles(samples, starts[group], end, units, batch, member * width, width)
        for row in range(2, 6):
            scales[row, first + member] = scales[row, group]
    return (
        astype(load(scales[2], first, BATCH), np.float32),
        astype(load(scales[3], first, BATCH), np.float32),
        astype(load(scales[4], first, BATCH), np.float32),
        astype(load(scales[5], first, BATCH), np.float32),
    )


@helper
def _warp(columns: Singles, gains: Spread, grid: _Grid, size: int, band: int, cells: Array) -> Vector:
    """Return the cost of the cheapest path for each group of a batch.

    Only the band of one row is kept: cell c pairs the row's sample with the pattern's sample `row + c - lag`.
    """
    target = grid.target
    lag = band + size - 1
    widest_gap = filled(np.uint16(HIGHEST // grid.stretch), BATCH)
    cheapest = unreachable = filled(np.uint16(HIGHEST), BATCH)
    for cell in range(lag + band + 2):
        store(cells, cell * BATCH, unreachable)
    for row in range(len(target) + size - 1):
        values = load(columns, row * BATCH, BATCH)
        lows, highs = normalized_range(values, values, gains)
        low = _on_grid(lows, grid, -0.6)  # a sample of the pattern may have moved by half a step
        high = _on_grid(highs, grid, 1.6)
        first = max(lag - row, 0)
        left = filled(np.uint16(0), BATCH) if row < size else unreachable
        diagonal = load(cells, first * BATCH, BATCH)
        paired = target[max(row - lag, 0) : row + band + 1]
        for cell, value in enumerate(paired, first):
            above = load(cells, (cell + 1) * BATCH, BATCH)
            sample = filled(value, BATCH)
            gap = lesser(excess(low, sample) | excess(sample, high), widest_gap) * grid.stretch
            left = capped_sum(lesser(left, lesser(above, diagonal)), high_product(gap, gap))
            store(cells, cell * BATCH, left)
            diagonal = above
        if row >= len(target) - 1:
            cheapest = lesser(cheapest, left)
    return cheapest


@helper
def _on_grid(values: Vector, grid: _Grid, shift: float) -> Vector:
    steps = values * (1.0 / grid.step) + (shift - grid.origin / grid.step)
    return rounded_down(minimum(maximum(steps, 0.0), HIGHEST))
