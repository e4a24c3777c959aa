"""Codes sorted into the leaves of a k-d tree, and laid out so that one instruction compares 16 of them."""

from functools import partial
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Floats, Ints, aligned_zeros
from lumberyard._util.threads import parallel_map
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.vectors import astype, filled, lane, load, maximum, minimum, prefetch, store, total
from lumberyard.encoding.basis import TIER

LEAF = 64  # entries in a leaf, and leaves in a branch
PAIRS = TIER // 2  # a tier's coordinates are kept two to an int32

_BUCKETS = 64  # of the counting sort that splits a cell
_CACHED = LEAF << 7  # codes in a cell that fits the second cache, where it is split all the way to leaves
_PREFETCHED = 16  # codes that are on their way to the processor's cache
_SAMPLED = 64  # codes that choose the coordinate by which a cell is split


class Entries(NamedTuple):
    """The entries of one side of a join."""

    positions: Ints  # on the tape
    energy_fractions: Floats
    codes: Array  # (tiers, entries, TIER) int16


class Leaves(NamedTuple):
    """Entries in the order of a k-d tree. The last leaf is filled up with copies of its last entry."""

    positions: Ints  # (entries,)
    energy_fractions: Floats  # (entries,)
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


class _Points(NamedTuple):
    """The first tiers of some entries' codes, as they are being sorted."""

    codes: Array
    rows: Array  # among the entries

    def cell(self, first: int, size: int) -> "_Points":
        return _Points(self.codes[first : first + size], self.rows[first : first + size])


def as_leaves(entries: Entries) -> Leaves:
    """Return at least one entry as leaves. The first tier of their codes is overwritten.

    Each aligned run of `LEAF * 2**n` entries becomes a cell of the tree.
    """
    tiers, size, _ = entries.codes.shape
    count = -(-size // LEAF)
    leaves = Leaves(
        positions=np.empty(count * LEAF, np.int64),
        energy_fractions=np.empty(count * LEAF),
        least_fractions=np.empty(count),
        codes=aligned_zeros((tiers, count, PAIRS, LEAF, 2), np.int16),
        half_squares=aligned_zeros((tiers, count, LEAF), np.int32),
        boxes=aligned_zeros((count, 2, TIER), np.int16),
    )
    points = _Points(entries.codes[0], np.arange(size, dtype=np.int32))
    # Fresh memory is slow, so the leaves lend theirs. A cell is copied out before its own leaves overwrite it.
    spare = _Points(leaves.codes[0].reshape(-1, TIER)[:size], np.empty(size, np.int32))
    cell = LEAF << (count - 1).bit_length()
    while cell > _CACHED:
        cells = [(points.cell(first, cell), spare.cell(first, cell)) for first in range(0, size, cell)]
        parallel_map(lambda both: _sort_cell(*both), cells)
        points, spare = spare, points
        cell //= 2
    parallel_map(partial(_finish_cell, entries, points, leaves), range(0, size, _CACHED))
    return leaves


@kernel
def _finish_cell(entries: Entries, points: _Points, leaves: Leaves, first: int) -> None:
    """Split the cell that begins here into leaves, and fill those in."""
    own = _Points(points.codes[first : first + _CACHED].copy(), points.rows[first : first + _CACHED].copy())
    spare = _Points(np.empty_like(own.codes), np.empty_like(own.rows))
    cell = _CACHED
    while cell > LEAF:
        for start in range(0, len(own.rows), cell):
            rows = slice(start, start + cell)
            _sort_cell(_Points(own.codes[rows], own.rows[rows]), _Points(spare.codes[rows], spare.rows[rows]))
        own, spare = spare, own
        cell //= 2
    for start in range(0, len(own.rows), LEAF):
        _fill_leaf(entries, own, start, leaves, (first + start) // LEAF)


@kernel
def _sort_cell(points: _Points, target: _Points) -> None:
    """Copy the points to the target, sorted into buckets by the coordinate in which they vary most."""
    codes = points.codes
    coordinate, mean, deviation = _widest_coordinate(codes)
    factor = _BUCKETS / (4.0 * deviation + 1.0)
    tally = np.zeros(_BUCKETS + 1, np.uint32)
    buckets = np.empty(len(codes), np.uint8)
    for row in range(len(codes)):
        buckets[row] = _bucket_of(codes[row, coordinate], mean, factor)
        tally[buckets[row] + 1] += 1
    for bucket in range(1, len(tally)):
        tally[bucket] += tally[bucket - 1]
    for row in range(len(codes)):
        place = tally[buckets[row]]
        tally[buckets[row]] = place + 1
        target.rows[place] = points.rows[row]
        store(target.codes, np.int64(place) * TIER, load(codes, row * TIER, TIER))


@helper
def _bucket_of(value: int, mean: float, factor: float) -> int:
    return min(max(int((value - mean) * factor + _BUCKETS / 2), 0), _BUCKETS - 1)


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
def _fill_leaf(entries: Entries, points: _Points, start: int, leaves: Leaves, leaf: int) -> None:
    """Fill in one leaf with the points from `start` on."""
    tiers, size, _ = entries.codes.shape
    last = len(points.rows) - 1
    low = high = load(points.codes, start * TIER, TIER)
    least_fraction = 1.0
    for slot in range(LEAF):
        coming = np.int64(points.rows[min(start + slot + _PREFETCHED, last)])
        prefetch(entries.positions, coming)
        prefetch(entries.energy_fractions, coming)
        point = min(start + slot, last)
        row = np.int64(points.rows[point])
        leaves.positions[leaf * LEAF + slot] = entries.positions[row]
        leaves.energy_fractions[leaf * LEAF + slot] = entries.energy_fractions[row]
        least_fraction = min(least_fraction, entries.energy_fractions[row])
        low = minimum(low, load(points.codes, point * TIER, TIER))
        high = maximum(high, load(points.codes, point * TIER, TIER))
        squares = _put_code(points.codes, point, leaves, leaf, slot)
        leaves.half_squares[0, leaf, slot] = squares // 2
        for tier in range(1, tiers):
            prefetch(entries.codes, (tier * size + coming) * TIER)
            squares += _put_code(entries.codes, tier * size + row, leaves, tier * len(leaves.boxes) + leaf, slot)
            leaves.half_squares[tier, leaf, slot] = squares // 2
    leaves.least_fractions[leaf] = least_fraction
    store(leaves.boxes, 2 * leaf * TIER, low)
    store(leaves.boxes, (2 * leaf + 1) * TIER, high)


@helper
def _put_code(codes: Array, row: int, leaves: Leaves, leaf: int, slot: int) -> int:
    """Copy one tier of a code to its slot, and return its squared norm. Rows and leaves count on through the tiers."""
    for pair in range(PAIRS):
        store(leaves.codes, (leaf * PAIRS + pair) * 2 * LEAF + 2 * slot, load(codes, row * TIER + 2 * pair, 2))
    values = astype(load(codes, row * TIER, TIER), np.float64)
    return int(total(values * values))
