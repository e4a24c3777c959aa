"""Reading the leaves that many queries have chosen, and keeping each query's lowest estimates.

A leaf is decoded once, with its entries' squared norms. A query's estimates are then one integer dot product each, and
equal those of `kernels.shortlist_entries`. A heap would take longer than that. So a query's shortlist only grows, and
is cut down whenever it is full.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from lumberyard._util.arrays import Array, Bytes, Ints
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.vectors import (
    VectorType,
    at_most,
    bit_count,
    filled,
    instruction,
    load,
    lowest_bit,
    paired_squares,
    prefetch,
    shuffle,
    store,
)
from lumberyard.global_index.leaves import leaf_size
from lumberyard.search.engines.global_index.kernels import decode, entry_number, holds, read_grid
from lumberyard.tree.layout import GROUP, GROUP_BYTES

EMPTY = 1 << 30  # in place of an estimate
SPARE_ROWS = 6  # of the room for a decoded leaf: two for its grid, and four since groups are taken four at a time

_TOGETHER = 4 * GROUP  # entries
_PAIR = 2 * GROUP  # a group's values of two coordinates


class Shortlists(NamedTuple):
    """A row for each query, which has at least the `quota` lowest estimates that it has been offered."""

    estimates: Array  # in squared units
    numbers: Ints  # of their entries
    sizes: Ints
    cutoffs: Ints
    passed: Ints  # how many of the groups that were read begin with an allowed entry
    quota: int

    @classmethod
    def empty(cls, count: int, quota: int) -> "Shortlists":
        shape = count, (2 * quota // _TOGETHER + 2) * _TOGETHER
        sizes, passed = np.zeros((2, count), np.int64)
        cutoffs = np.full(count, EMPTY // 2)
        return cls(np.full(shape, EMPTY, np.int32), np.empty(shape, np.int64), sizes, cutoffs, passed, quota)


@kernel
def shortlist_pairs(
    data: Bytes, pairs: Ints, units: Ints, points: Array, norms: Ints, allowed: Ints, lists: Shortlists, room: Array
) -> None:
    """Offer the allowed entries of some leaves to their queries' shortlists.

    A row of `pairs` has a query, its leaf's offset and its leaf's size. Pairs with one leaf follow each other. `points`
    has each query's coordinates, two to an int32, and `norms` their squared norm. `room` has a row for each group.
    """
    header = np.empty((2, len(units)), np.int64)
    grid, decoded = room[:2], room[2:]
    entry_norms = np.empty(len(decoded) * GROUP, np.int32)
    estimates = np.empty(len(decoded) * GROUP, np.int32)
    ahead = allowed_groups = 0
    for row in range(len(pairs)):
        query, offset, size = pairs[row, 0], pairs[row, 1], pairs[row, 2]
        if row == ahead:  # the first pair of its leaf
            while ahead < len(pairs) and pairs[ahead, 1] == offset:
                ahead += 1
            read_grid(data, offset, units, header, grid)
            following = pairs[min(ahead, len(pairs) - 1), 1]
            allowed_groups = _decode_leaf(data, offset, size, following, grid, allowed, decoded, entry_norms)
        lists.passed[query] += allowed_groups
        for first in range(0, size, _TOGETHER):
            _estimate(decoded, entry_norms, first, points, query, norms[query], estimates)
        _offer(estimates, size, data, offset, len(units), allowed, lists, query)


@helper
def _decode_leaf(
    data: Bytes, offset: int, size: int, following: int, grid: Array, allowed: Ints, decoded: Array, norms: Array
) -> int:
    """Write a leaf's coordinates and squared norms, while the leaf at the `following` offset arrives in the cache.

    Return how many of its groups begin with an allowed entry.
    """
    width = grid.shape[1]
    columns = width // GROUP
    count = 0
    for group in range(-(-size // GROUP)):
        start = leaf_size(group * GROUP, columns)
        for line in range(start, leaf_size((group + 1) * GROUP, columns), 64):
            prefetch(data, following + line)
        decode(data, offset + start, grid, decoded[group : group + 1])
        squares = filled(np.int32(0), GROUP)
        for tier in range(0, width, GROUP_BYTES):
            squares = squares + paired_squares(load(decoded, group * width + tier, GROUP_BYTES))
        store(norms, group * GROUP, squares)
        count += holds(allowed, _number_of(data, offset, columns, group * GROUP))
    store(norms, size, filled(np.int32(EMPTY), _TOGETHER))
    return count


@helper
def _estimate(decoded: Array, norms: Array, first: int, points: Array, query: int, norm: int, estimates: Array) -> None:
    """Write the estimates of four groups. Each has two sums, so that no addition waits for another."""
    width = decoded.shape[1]
    a = b = c = d = e = f = g = h = filled(np.int32(0), GROUP)
    for pair in range(0, points.shape[1], 2):
        at = first // GROUP * width + pair * _PAIR
        even = filled(points[query, pair], GROUP)
        odd = filled(points[query, pair + 1], GROUP)
        a += _paired_products(load(decoded, at, _PAIR), even)
        b += _paired_products(load(decoded, at + _PAIR, _PAIR), odd)
        c += _paired_products(load(decoded, at + width, _PAIR), even)
        d += _paired_products(load(decoded, at + width + _PAIR, _PAIR), odd)
        e += _paired_products(load(decoded, at + 2 * width, _PAIR), even)
        f += _paired_products(load(decoded, at + 2 * width + _PAIR, _PAIR), odd)
        g += _paired_products(load(decoded, at + 3 * width, _PAIR), even)
        h += _paired_products(load(decoded, at + 3 * width + _PAIR, _PAIR), odd)
    for group, products in enumerate((a + b, c + d, e + f, g + h)):
        at = first + group * GROUP
        store(estimates, at, load(norms, at, GROUP) + norm - products * 2)


@helper
def _offer(
    estimates: Array, size: int, data: Bytes, offset: int, columns: int, allowed: Ints, lists: Shortlists, query: int
) -> None:
    for first in range(0, size, _TOGETHER):
        if lists.sizes[query] > lists.estimates.shape[1] - _TOGETHER:
            _cut_down(lists, query)
        count = lists.sizes[query]
        near = at_most(load(estimates, first, _TOGETHER), lists.cutoffs[query])
        while near:
            entry = first + lowest_bit(near)
            near = near & (near - 1)
            number = _number_of(data, offset, columns, entry)
            if holds(allowed, number):
                lists.estimates[query, count] = estimates[entry]
                lists.numbers[query, count] = number
                count += 1
        lists.sizes[query] = count


@helper
def _cut_down(lists: Shortlists, query: int) -> None:
    """Keep a few more than the quota of a list, and lower its cutoff to match. That is found by bisection."""
    estimates, numbers = lists.estimates[query], lists.numbers[query]
    most = lists.quota + lists.quota // 4
    low, high = -1, lists.cutoffs[query] + 1
    below = 0  # how many are no higher than `low`
    while high - low > 1:
        middle = (low + high) // 2
        count = 0
        for first in range(0, len(estimates), _TOGETHER):
            count += bit_count(at_most(load(estimates, first, _TOGETHER), middle))
        if count < lists.quota:
            low, below = middle, count
        else:
            high = middle
            if count <= most:
                break
    spare = most - below  # places for those above `low`, of which any number may be equal
    kept = 0
    for row in range(lists.sizes[query]):
        estimate = estimates[row]
        estimates[kept] = estimate
        numbers[kept] = numbers[row]
        is_spare = (low < estimate) & (estimate <= high) & (spare > 0)
        kept += (estimate <= low) | is_spare
        spare -= is_spare
    for row in range(kept, lists.sizes[query]):
        estimates[row] = EMPTY
    lists.sizes[query] = kept
    lists.cutoffs[query] = high - 1


@helper
def _number_of(data: Bytes, offset: int, columns: int, entry: int) -> int:
    end_of_group = offset + leaf_size(entry + 1, columns)
    return entry_number(data, end_of_group - 4 * (GROUP - entry % GROUP))


@instruction(lambda values, pairs: VectorType(types.int32, GROUP))
def _paired_products(context: Any, builder: Any, signature: Any, values: Any, pairs: Any) -> Any:
    """Return the sums of the products of each two int16 `values` with the two halves of an int32 of `pairs`."""
    wide = ir.VectorType(ir.IntType(32), _PAIR)
    products = builder.mul(builder.sext(values, wide), builder.sext(builder.bitcast(pairs, values.type), wide))
    return builder.add(*(shuffle(builder, products, products, range(first, _PAIR, 2)) for first in (0, 1)))
