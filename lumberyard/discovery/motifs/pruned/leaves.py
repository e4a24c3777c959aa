"""Codes sorted into the leaves of a k-d tree, and laid out so that one instruction compares 16 of them."""

from functools import partial
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Floats, aligned_zeros
from lumberyard._util.threads import parallel_map
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.vectors import astype, filled, lane, load, maximum, minimum, paired_squares, store
from lumberyard.encoding.basis import TIER

LEAF = 64  # entries in a leaf, and leaves in a branch
PAIRS = TIER // 2  # a tier's coordinates are kept two to an int32

_BUCKETS = 64  # among which the middle of a cell is sought
_CACHED = LEAF << 7  # codes in a cell that fits the second cache, where it is split all the way to leaves
_SAMPLED = 64  # codes that choose the coordinate by which a cell is split


class Entries(NamedTuple):
    """The entries of one side of a join. The last is repeated, so that they fill whole leaves."""

    positions: Array  # int32: on the tape
    energy_fractions: Array  # float32, rounded down
    codes: Array  # (tiers, entries, TIER) int16


class Leaves(NamedTuple):
    """Entries in the order of a k-d tree."""

    positions: Array  # (entries,)
    energy_fractions: Array  # (entries,)
    least_fractions: Floats  # (leaves,): the least of each leaf's
    codes: Array  # (tiers, leaves, PAIRS, LEAF, 2) int16
    half_squares: Array  # (tiers, leaves, LEAF) int32: half the squared norm of each code, up to and with that tier
    boxes: Array  # (leaves, lows and highs, TIER) int16: around each leaf's first tier


class Branches(NamedTuple):
    """Each run of `LEAF` leaves. The last is filled up with copies of its last leaf."""

    least_fractions: Floats  # (branches,)
    boxes: Array  # (branches, lows and highs, TIER) int16
    lows: Array  # (branches, PAIRS, LEAF, 2) int16: the corners of its leaves' boxes, laid out as a leaf's codes are
    highs: Array

    @classmethod
    def of(cls, leaves: Leaves) -> "Branches":
        members = np.arange(-(-len(leaves.boxes) // LEAF) * LEAF).clip(max=len(leaves.boxes) - 1).reshape(-1, LEAF)
        lows, highs = leaves.boxes[members].transpose(2, 0, 1, 3)
        boxes = np.stack([lows.min(axis=1), highs.max(axis=1)], axis=1)
        corners = (corner.reshape(-1, LEAF, PAIRS, 2).transpose(0, 2, 1, 3).copy() for corner in (lows, highs))
        return cls(leaves.least_fractions[members].min(axis=1), boxes, *corners)


def as_leaves(entries: Entries) -> Leaves:
    """Return the entries as leaves. They are sorted where they lie, since fresh memory costs more than sorting does.

    Each aligned run of `LEAF * 2**n` entries becomes a cell of the tree.
    """
    tiers, size, _ = entries.codes.shape
    count = size // LEAF
    leaves = Leaves(
        entries.positions,
        entries.energy_fractions,
        least_fractions=np.empty(count),
        codes=entries.codes.reshape(tiers, count, PAIRS, LEAF, 2),
        half_squares=aligned_zeros((tiers, count, LEAF), np.int32),
        boxes=aligned_zeros((count, 2, TIER), np.int16),
    )
    cell = LEAF << (count - 1).bit_length()
    while cell > _CACHED:
        parallel_map(partial(_split_cell, entries, cell), range(0, size, cell))
        cell //= 2
    parallel_map(partial(_finish_cell, entries, leaves), range(0, size, _CACHED))
    return leaves


@kernel
def _split_cell(entries: Entries, cell: int, first: int) -> None:
    size = min(cell, len(entries.positions) - first)
    _split(entries, first, cell, np.empty(size, np.uint8), np.empty(max(size, _BUCKETS), np.int32))


@kernel
def _finish_cell(entries: Entries, leaves: Leaves, first: int) -> None:
    """Split the cell that begins here into leaves, and lay those out."""
    stop = min(first + _CACHED, len(entries.positions))
    buckets = np.empty(_CACHED, np.uint8)
    numbers = np.empty(_CACHED, np.int32)
    cell = _CACHED
    while cell > LEAF:
        for start in range(first, stop, cell):
            _split(entries, start, cell, buckets, numbers)
        cell //= 2
    spare = np.empty((LEAF, TIER), np.int16)
    for leaf in range(first // LEAF, stop // LEAF):
        _lay_out(leaves, leaf, spare)


@helper
def _split(entries: Entries, first: int, cell: int, buckets: Array, numbers: Array) -> None:
    """Give the first half of a cell the entries that are lowest in the coordinate that varies most, or nearly so."""
    codes = entries.codes[0, first : first + cell]
    half = cell // 2
    if len(codes) <= half:
        return
    coordinate, mean, deviation = _widest_coordinate(codes)
    shift = 0
    while _BUCKETS << shift < 2 * deviation:
        shift += 1
    lowest = int(mean) - (_BUCKETS << shift) // 2
    tally = numbers[:_BUCKETS]
    tally[:] = 0
    for row in range(len(codes)):
        buckets[row] = min(max((codes[row, coordinate] - lowest) >> shift, 0), _BUCKETS - 1)
        tally[buckets[row]] += 1
    border = 0
    room = half  # in the first half, for entries of the bucket on the border
    while tally[border] < room:
        room -= tally[border]
        border += 1

    count = 0
    for row in range(len(codes)):
        is_low = (buckets[row] < border) | ((buckets[row] == border) & (room > 0))
        room -= buckets[row] == border
        numbers[np.uint64(count)] = first + row
        count += is_low != (row < half)
    for number in range(count // 2):  # each half has as many entries that belong in the other
        _swap(entries, numbers[number], numbers[count // 2 + number])


@helper
def _swap(entries: Entries, one: int, other: int) -> None:
    positions, fractions, codes = entries
    positions[one], positions[other] = positions[other], positions[one]
    fractions[one], fractions[other] = fractions[other], fractions[one]
    for tier in range(len(codes)):
        start = tier * len(positions) * TIER
        code = load(codes, start + one * TIER, TIER)
        store(codes, start + one * TIER, load(codes, start + other * TIER, TIER))
        store(codes, start + other * TIER, code)


@helper
def _widest_coordinate(points: Array) -> tuple[int, float, float]:
    """Return the coordinate in which a sample of the points varies most, with its mean and deviation."""
    rows = range(0, len(points), len(points) // _SAMPLED + 1)
    sums = squares = filled(0.0, TIER)
    count = 0
    for row in rows:
        point = astype(load(points, row * TIER, TIER), np.float64)
        sums += point
        squares += point * point
        count += 1
    variances = (squares - sums * sums / count) / count
    widest = 0
    for coordinate in range(TIER):
        if lane(variances, coordinate) > lane(variances, widest):
            widest = coordinate
    return widest, lane(sums, widest) / count, max(lane(variances, widest), 0.0) ** 0.5


@helper
def _lay_out(leaves: Leaves, leaf: int, spare: Array) -> None:
    """Rearrange one leaf's codes, which still lie entry by entry, and work out the rest of it."""
    least_fraction = 1.0
    for slot in range(LEAF):
        least_fraction = min(least_fraction, leaves.energy_fractions[leaf * LEAF + slot])
    leaves.least_fractions[leaf] = least_fraction
    low = high = load(leaves.codes, leaf * LEAF * TIER, TIER)
    for slot in range(LEAF):
        low = minimum(low, load(leaves.codes, (leaf * LEAF + slot) * TIER, TIER))
        high = maximum(high, load(leaves.codes, (leaf * LEAF + slot) * TIER, TIER))
    store(leaves.boxes, 2 * leaf * TIER, low)
    store(leaves.boxes, (2 * leaf + 1) * TIER, high)

    for tier in range(len(leaves.codes)):
        first = (tier * len(leaves.boxes) + leaf) * LEAF
        for slot in range(LEAF):
            store(spare, slot * TIER, load(leaves.codes, (first + slot) * TIER, TIER))
        for slot in range(LEAF):
            for pair in range(PAIRS):
                store(leaves.codes, first * TIER + 2 * (pair * LEAF + slot), load(spare, slot * TIER + 2 * pair, 2))
    for slot in range(0, LEAF, 16):
        squares = filled(np.int32(0), 16)
        for tier in range(len(leaves.codes)):
            first = (tier * len(leaves.boxes) + leaf) * LEAF
            for pair in range(PAIRS):
                squares += paired_squares(load(leaves.codes, first * TIER + 2 * (pair * LEAF + slot), 32))
            store(leaves.half_squares, first + slot, squares / 2)
