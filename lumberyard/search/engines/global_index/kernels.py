"""Estimating the squared distances between a pattern's parts and the leaves and entries of a global index.

The distance between two codes is a lower bound, as if what their coordinates leave were alike in both. Near neighbours'
residuals are in fact only weakly correlated. With a correlation c, the squared distance between residuals of norms a
and b is (b - c * a)^2 plus a constant. So to rank entries by their expected distance, the pattern's residual is shrunk.

As in a tree, the pattern has a part for each phase, and gaps are 16-bit multiples of `UNIT`, 16 codes at a time.
"""

import numpy as np

from lumberyard._util.arrays import Array, Bytes, Codes, Floats, Ints, Singles
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.vectors import (
    Vector,
    astype,
    at_most,
    filled,
    lane,
    load,
    lowest_bit,
    minimum,
    paired_squares,
    prefetch,
    store,
)
from lumberyard.encoding.basis import MAX_CODE, TIER, UNIT
from lumberyard.global_index.leaves import group_size
from lumberyard.search.engines.tree.shortlist import Shortlist, offer
from lumberyard.search.scope.window_sets import first_range
from lumberyard.tree.layout import GROUP, GROUP_BYTES

RESIDUAL_CORRELATION = 0.5
# A shortlist's "start" has an entry's number, then its leaf's rank, then its phase.
PHASE_BITS = 3
RANK_BITS = 24
_FAR = 1 << 30


@kernel
def spread_parts(projected: Floats, units: Ints) -> tuple[Array, Singles]:
    """Return the parts' first columns, as many as there are `units`, repeated to fill their groups and as points."""
    columns = len(units)
    points = np.empty((len(projected), columns), np.float32)
    values = np.empty(columns, np.int64)
    spread = np.empty((len(projected), columns * GROUP), np.int16)
    for phase in range(len(projected)):
        for column in range(columns):
            value = projected[phase, column] * (RESIDUAL_CORRELATION if column == columns - 1 else 1.0) / UNIT
            values[column] = np.rint(min(max(value, -MAX_CODE * units[column]), MAX_CODE * units[column]))
            points[phase, column] = values[column] * UNIT
        _spread(values, spread[phase].view(np.int32))
    return spread, points


@helper
def _spread(values: Ints, pairs: Array) -> None:
    """Repeat each pair of 16-bit values 16 times, as a group has them."""
    for pair in range(len(values) // 2):
        both = np.int32(values[2 * pair] & 0xFFFF | values[2 * pair + 1] << 16)
        store(pairs, pair * GROUP, filled(both, GROUP))


@kernel
def leaf_costs(centres: Codes, units: Ints, firsts: Ints, counts: Ints, parts: Array) -> tuple[Singles, Ints]:
    """Return the squared distance from the nearest part to each leaf's centre, and the leaves' slots.

    The leaves are `counts[i]` from each of the `firsts`.
    """
    steps = np.empty(2 * GROUP_BYTES, np.int16)
    _spread(units, steps.view(np.int32))
    total = counts.sum()
    costs = np.empty(total + GROUP, np.float32)
    slots = np.empty(total, np.int64)
    done = 0
    for region, count in enumerate(counts):
        for leaf in range(0, count, GROUP):
            offset = (firsts[region] + leaf) * 2 * TIER
            first = astype(load(centres, offset, GROUP_BYTES), np.int16) * load(steps, 0, GROUP_BYTES)
            second = astype(load(centres, offset + GROUP_BYTES, GROUP_BYTES), np.int16)
            second = second * load(steps, GROUP_BYTES, GROUP_BYTES)
            nearest = filled(np.int32(_FAR), GROUP)
            for phase in range(len(parts)):
                gaps = paired_squares(first - _tier(parts, phase, 0)) + paired_squares(second - _tier(parts, phase, 1))
                nearest = minimum(nearest, gaps)
            store(costs, done + leaf, astype(nearest, np.float32) * UNIT**2)
        for leaf in range(count):
            slots[done + leaf] = firsts[region] + leaf
        done += count
    return costs[:total], slots


@helper
def _tier(groups: Array, row: int, tier: int) -> Vector:
    return load(groups, row * groups.shape[1] + tier * GROUP_BYTES, GROUP_BYTES)


@kernel
def shortlist_entries(
    data: Bytes, leaves: Ints, units: Ints, parts: Array, allowed: Ints, excluded: tuple[int, int], shortlist: Shortlist
) -> tuple[int, int]:
    """Offer each allowed entry of some leaves to the shortlist, with its lowest estimate, in squared units.

    A row of `leaves` has a leaf's rank, the offset of its page, and its size. One entry of each group is a sample of
    the filters. Return how many of those are allowed, and how many there are.
    """
    columns = len(units)
    header = np.empty((2, columns), np.int64)
    grid = np.empty((2, columns * GROUP), np.int16)  # each column's lowest value, and its step
    decoded = np.empty((1, columns * GROUP), np.int16)
    estimates = np.empty(len(parts) * GROUP, np.int32)
    passed = sampled = 0
    for row in range(len(leaves)):
        rank, offset, size = leaves[row]
        read_grid(data, offset, units, header, grid)
        ahead = leaves[min(row + 1, len(leaves) - 1), 1] - offset
        offset += 2 * columns
        for first in range(0, size, GROUP):
            for line in range(0, group_size(columns), 64):
                prefetch(data, offset + ahead + line)
            decode(data, offset, grid, decoded)
            cutoff = np.int32(min(shortlist.cutoff[0], _FAR - 1))
            nearest = _estimate(decoded, parts, cutoff, estimates)
            offset += group_size(columns)
            numbers = offset - 4 * GROUP
            passed += holds(allowed, entry_number(data, numbers))
            sampled += 1

            near = at_most(nearest, cutoff) & (1 << min(size - first, GROUP)) - 1
            while near:
                member = lowest_bit(near)
                near = near & (near - 1)
                number = entry_number(data, numbers + 4 * member)
                if holds(allowed, number) and not excluded[0] <= number < excluded[1]:
                    phase = 0
                    while estimates[phase * GROUP + member] != lane(nearest, member):
                        phase += 1
                    offer(shortlist, lane(nearest, member), (number << RANK_BITS | rank) << PHASE_BITS | phase)
    return passed, sampled


@helper
def read_grid(data: Bytes, offset: int, units: Ints, header: Ints, grid: Array) -> None:
    """Write the lowest value and the step of each column of the leaf at an offset, plainly and then as groups."""
    for column in range(len(units)):
        header[0, column] = np.int8(data[offset + column]) * units[column]
        header[1, column] = data[offset + len(units) + column]
    _spread(header[0], grid[0].view(np.int32))
    _spread(header[1], grid[1].view(np.int32))


@helper
def decode(data: Bytes, offset: int, grid: Array, decoded: Array) -> None:
    """Write the coordinates of 16 entries, in units."""
    for tier in range(0, grid.shape[1] // GROUP_BYTES, 2):
        both = astype(load(data, offset + tier // 2 * GROUP_BYTES, GROUP_BYTES), np.int16)
        high = both / 16
        low = both - high * 16
        store(decoded, tier * GROUP_BYTES, low * _tier(grid, 1, tier) + _tier(grid, 0, tier))
        store(decoded, (tier + 1) * GROUP_BYTES, high * _tier(grid, 1, tier + 1) + _tier(grid, 0, tier + 1))


@helper
def _estimate(decoded: Array, parts: Array, cutoff: np.int32, estimates: Array) -> Vector:
    """Write each phase's estimates for 16 entries, and return the lowest. A sum stops once all are past the cutoff."""
    nearest = filled(np.int32(_FAR), GROUP)
    for phase in range(len(parts)):
        sums = paired_squares(_tier(decoded, 0, 0) - _tier(parts, phase, 0))
        tier = 1
        while tier * GROUP_BYTES < parts.shape[1] and at_most(sums, cutoff):
            sums = sums + paired_squares(_tier(decoded, 0, tier) - _tier(parts, phase, tier))
            tier += 1
        store(estimates, phase * GROUP, sums)
        nearest = minimum(nearest, sums)
    return nearest


@helper
def holds(ranges: Ints, number: int) -> bool:
    row = first_range(ranges, number)
    return bool(ranges[row, 0] <= number < ranges[row, 1])


@helper
def entry_number(data: Bytes, offset: int) -> int:
    number = np.int64(0)
    for byte in range(4):
        number |= np.int64(data[offset + byte]) << 8 * byte
    return int(number)
