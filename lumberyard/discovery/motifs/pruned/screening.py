"""Screening pairs of entries: first by the boxes of their branches and leaves, then by their codes, tier by tier.

One side of the join is its *columns*, which are taken a branch at a time, and the other its *rows*. All distances
here are between codes, whose arithmetic is exact.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from lumberyard._util.arrays import Array, Ints
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.vectors import (
    Vector,
    VectorType,
    address,
    astype,
    at_most,
    bit_count,
    filled,
    instruction,
    load,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    shuffle,
    store,
)
from lumberyard.discovery.motifs.pruned.leaves import LEAF, PAIRS, Branches, Leaves
from lumberyard.encoding.basis import TIER
from lumberyard.encoding.bounds import least_part_correlation

_LEAF_CODES = LEAF * TIER  # numbers in one tier of a leaf
_TOGETHER = 4  # rows that share each load of the columns
_ANY_DISTANCE = 33_000.0  # no two codes are farther apart
_MOST_CANDIDATES = 1 << 12  # after these, a call returns, since they may shrink the radius
_MOST_STEPS = 1 << 20  # or after these, so that its caller can look at the clock


class Radius(NamedTuple):
    """The radius of a join, with what turns it into a radius around a code."""

    cutoff: float  # between windows, in the units of bounds
    scale: float  # the length of a code for one such unit
    rounding: float  # the most that rounding adds to the distance of two codes


class _Work(NamedTuple):
    """Memory for comparing a leaf of the rows with one of the columns."""

    limits: Array  # of each row's squared distance
    slots: Ints  # of the rows that are compared
    products: Array  # of the last `_TOGETHER` of those with each column


@kernel
def near_leaves(rows: Branches, first: int, columns: Branches, branch: int, radius: Radius, is_probe: bool) -> Ints:
    """Return the rows' leaves from `first` on whose boxes are near a branch's, or in a probe meet it."""
    found = np.empty(len(rows.boxes) * LEAF, np.int64)
    own, factor = _radii_of(columns.least_fractions[branch], radius)
    count = 0
    for other in range(first // LEAF, len(rows.boxes)):
        other_own, other_factor = _radii_of(rows.least_fractions[other], radius)
        limit = 0.0 if is_probe else (min(own, other_own, factor * other_factor) + radius.rounding + 1) ** 2
        near = _boxes_near(rows, other, columns.boxes, branch, filled(np.float32(limit), LEAF))
        near &= -1 << max(first - other * LEAF, 0)
        while near:
            found[count] = other * LEAF + lowest_bit(near)
            near &= near - 1
            count += 1
    return found[:count]


@kernel
def screen(
    rows: Leaves,
    near_rows: Ints,
    columns: Leaves,
    branches: Branches,
    branch: int,
    resume: int,
    radius: Radius,
    is_probe: bool,
    is_same: bool,
) -> tuple[Ints, int, int]:
    """Screen some leaves of the rows against a branch. A probe compares a row only with the leaves that it lies in.

    If the two sides are the same, a row meets only the columns before it. Returns the positions of the pairs that may
    be within the radius, the steps that were taken, and where to resume: a leaf of the rows times `LEAF`, plus a leaf
    of the branch. A step compares a leaf with a box, or one tier of it with `_TOGETHER` rows.
    """
    candidates = np.empty((_MOST_CANDIDATES + LEAF * LEAF, 2), np.int64)
    first = branch * LEAF
    size = min(LEAF, len(columns.boxes) - first)
    # Radii, as `_radii_of` gives them.
    of_branch = _radii_of(branches.least_fractions[branch], radius)
    of_leaves = np.zeros((2, LEAF), np.float32)
    of_rows = np.empty((2, LEAF), np.float32)
    for leaf in range(size):
        of_leaves[0, leaf], of_leaves[1, leaf] = _radii_of(columns.least_fractions[first + leaf], radius)
    meetings = np.empty((LEAF, 2), np.int64)
    work = _Work(
        np.empty(LEAF, np.float32), np.empty(LEAF + _TOGETHER, np.int64), np.empty((_TOGETHER, LEAF), np.int32)
    )
    reach = 0.0 if is_probe else 1.0

    count = steps = 0
    for number in range(len(near_rows)):
        row = near_rows[number]
        if row >= len(rows.boxes):
            break
        _prefetch_leaf(rows, near_rows[min(number + 1, len(near_rows) - 1)])
        limits = _limits(of_leaves, _radii_of(rows.least_fractions[row], radius), radius)
        leaves = _boxes_near(branches, branch, rows.boxes, row, limits * reach)
        leaves &= -1 << max(resume - row * LEAF, 0)
        leaves &= ~(-2 << min(size - 1, row - first if is_same else LEAF))
        if not leaves:
            continue
        for slot in range(LEAF):
            of_rows[0, slot], of_rows[1, slot] = _radii_of(rows.energy_fractions[row * LEAF + slot], radius)
        limits = _limits(of_rows, of_branch, radius)
        steps += bit_count(leaves)
        for meeting in range(_list_meetings(rows, row, columns, first, leaves, limits * reach, meetings)):
            leaf = meetings[meeting, 0]
            if count >= _MOST_CANDIDATES or steps >= _MOST_STEPS:
                return candidates[:count], steps, row * LEAF + leaf
            store(work.limits, 0, _limits(of_rows, (of_leaves[0, leaf], of_leaves[1, leaf]), radius))
            for at in range(0, _list_slots(meetings[meeting, 1], work.slots), _TOGETHER):
                tiers, is_near = _compare(rows, row, at, columns, first + leaf, work)
                steps += tiers
                if is_near:
                    count = _list_pairs(rows, row, at, columns, first + leaf, work, radius, is_same, candidates, count)
    return candidates[:count], steps, len(rows.boxes) * LEAF


@helper
def _radii_of(energy_fraction: float, radius: Radius) -> tuple[float, float]:
    """Return what bounds the distance of an entry's code from another's, if any of their windows are within the radius.

    That distance is at most the first number of either entry, and at most the product of their second numbers.
    """
    correlation = least_part_correlation(radius.cutoff, energy_fraction)
    own = radius.scale * math.sqrt(2.0 - 2.0 * correlation) if correlation > -1.0 else _ANY_DISTANCE
    factor = math.sqrt(max(radius.cutoff * radius.scale, 1e-3) / math.sqrt(energy_fraction))
    return min(own, _ANY_DISTANCE), factor


@helper
def _limits(radii: Array, other: tuple[float, float], radius: Radius) -> Vector:
    """Return the greatest squared distance that each of `LEAF` codes may have from another, given their radii."""
    own, factor = other
    widest = minimum(load(radii, LEAF, LEAF) * factor, minimum(load(radii, 0, LEAF), own)) + radius.rounding
    return widest * widest


@helper
def _prefetch_leaf(leaves: Leaves, leaf: int) -> None:
    for offset in range(0, _LEAF_CODES, 32):
        prefetch(leaves.codes, leaf * _LEAF_CODES + offset)
    for slot in range(0, LEAF, 8):
        prefetch(leaves.energy_fractions, leaf * LEAF + slot)
    for slot in range(0, LEAF, 16):
        prefetch(leaves.half_squares, leaf * LEAF + slot)


@helper
def _boxes_near(branches: Branches, branch: int, boxes: Array, box: int, limits: Vector) -> int:
    """Return a bit for each leaf of a branch whose box is within its limit of one box."""
    squares = filled(np.int32(0), LEAF)
    for pair in range(PAIRS):
        at = branch * _LEAF_CODES + 2 * LEAF * pair
        below = _pair_at(boxes, 2 * box * TIER + 2 * pair) - load(branches.highs, at, 128)
        above = load(branches.lows, at, 128) - _pair_at(boxes, (2 * box + 1) * TIER + 2 * pair)
        gaps = maximum(maximum(below, above), 0)
        squares += _paired_products(gaps, gaps)
    return at_most(astype(squares, np.float32), limits)


@helper
def _list_meetings(
    rows: Leaves, row: int, columns: Leaves, first: int, leaves: int, limits: Vector, meetings: Ints
) -> int:
    """Write those of a branch's leaves whose boxes are near any of a leaf's rows, each with a bit for those rows.

    Returns how many they are. Which they are is hard to predict, so the loop does not branch on it.
    """
    count = 0
    while leaves:
        leaf = lowest_bit(leaves)
        leaves &= leaves - 1
        squares = filled(np.int32(0), LEAF)
        for pair in range(PAIRS):
            codes = load(rows.codes, row * _LEAF_CODES + 2 * LEAF * pair, 128)
            at = 2 * (first + leaf) * TIER + 2 * pair
            gaps = codes - minimum(maximum(codes, _pair_at(columns.boxes, at)), _pair_at(columns.boxes, at + TIER))
            squares += _paired_products(gaps, gaps)
        near = at_most(astype(squares, np.float32), limits)
        meetings[count, 0] = leaf
        meetings[count, 1] = near
        count += near != 0
    return count


@helper
def _list_slots(bits: int, slots: Ints) -> int:
    """Write the numbers of the set bits, with the last repeated to fill a whole step. Return how many are set."""
    count = 0
    while bits:
        slots[count] = lowest_bit(bits)
        bits &= bits - 1
        count += 1
    for spare in range(count, count + _TOGETHER - 1):
        slots[spare] = slots[max(count - 1, 0)]
    return count


@helper
def _compare(rows: Leaves, row: int, first: int, columns: Leaves, column: int, work: _Work) -> tuple[int, bool]:
    """Compare four rows with a leaf, until no pair is within its limit. Return the tiers read, and whether any is.

    In that case the dot products are left in `products`.
    """
    limits, slots, products = work
    slots = slots[first:]
    a = b = c = d = filled(np.int32(0), LEAF)
    for tier in range(len(rows.codes)):
        row_leaf = tier * len(rows.boxes) + row
        column_leaf = tier * len(columns.boxes) + column
        for pair in range(PAIRS):
            codes = load(columns.codes, column_leaf * _LEAF_CODES + 2 * LEAF * pair, 128)
            at = row_leaf * _LEAF_CODES + 2 * LEAF * pair
            a += _paired_products(codes, _pair_at(rows.codes, at + 2 * slots[0]))
            b += _paired_products(codes, _pair_at(rows.codes, at + 2 * slots[1]))
            c += _paired_products(codes, _pair_at(rows.codes, at + 2 * slots[2]))
            d += _paired_products(codes, _pair_at(rows.codes, at + 2 * slots[3]))
        half_squares = load(columns.half_squares, column_leaf * LEAF, LEAF)
        of_rows = rows.half_squares[tier, row]
        near = _within(a, half_squares, of_rows[slots[0]], limits[slots[0]])
        near |= _within(b, half_squares, of_rows[slots[1]], limits[slots[1]])
        near |= _within(c, half_squares, of_rows[slots[2]], limits[slots[2]])
        near |= _within(d, half_squares, of_rows[slots[3]], limits[slots[3]])
        if not near:
            return tier + 1, False
    store(products, 0, a)
    store(products, LEAF, b)
    store(products, 2 * LEAF, c)
    store(products, 3 * LEAF, d)
    return len(rows.codes), True


@helper
def _within(products: Vector, half_squares: Vector, row_half_square: int, limit: float) -> int:
    """Return a bit for each column whose squared distance from a row, |a|^2 + |b|^2 - 2ab, is within the limit."""
    return at_most(half_squares - products, (int(limit) >> 1) + 1 - row_half_square)


@helper
def _list_pairs(
    rows: Leaves,
    row: int,
    first: int,
    columns: Leaves,
    column: int,
    work: _Work,
    radius: Radius,
    is_same: bool,
    candidates: Ints,
    count: int,
) -> int:
    """Add the positions of the pairs that `_compare` left, if the column's own radii allow. Return the new count."""
    limits, slots, products = work
    slots = slots[first : first + _TOGETHER]
    half_squares = columns.half_squares[-1, column]
    for number, slot in enumerate(slots):
        if number and slot == slots[number - 1]:
            break
        of_row = rows.half_squares[-1, row, slot]
        near = _within(load(products, number * LEAF, LEAF), load(half_squares, 0, LEAF), of_row, limits[slot])
        if is_same and row == column:
            near &= ~(-1 << slot)
        if near:
            _, row_factor = _radii_of(rows.energy_fractions[row * LEAF + slot], radius)
        while near:
            other = lowest_bit(near)
            near &= near - 1
            own, factor = _radii_of(columns.energy_fractions[column * LEAF + other], radius)
            widest = min(own, factor * row_factor) + radius.rounding
            if 2 * (of_row + half_squares[other] - products[number, other]) <= widest * widest:
                candidates[count, 0] = rows.positions[row * LEAF + slot]
                candidates[count, 1] = columns.positions[column * LEAF + other]
                count += 1
    return count


@instruction(lambda codes, index: VectorType(types.int16, 2 * LEAF))
def _pair_at(context: Any, builder: Any, signature: Any, codes: Any, index: Any) -> Any:
    """Return two neighbouring int16 of an array, `LEAF` times over."""
    pair = builder.load(address(context, builder, signature.args[0], codes, index, ir.IntType(32)), align=1)
    one = builder.insert_element(ir.VectorType(ir.IntType(32), 16)(ir.Undefined), pair, ir.IntType(32)(0))
    return builder.bitcast(shuffle(builder, one, one, [0] * LEAF), context.get_value_type(signature.return_type))


@instruction(lambda codes, others: VectorType(types.int32, codes.lanes // 2))
def _paired_products(context: Any, builder: Any, signature: Any, codes: Any, others: Any) -> Any:
    """Return the dot product of each two int16 lanes with the same two of the others. 16 take one multiply-add."""
    wide = ir.VectorType(ir.IntType(32), 32)
    parts = []
    for first in range(0, codes.type.count, 32):
        factors = (shuffle(builder, side, side, range(first, first + 32)) for side in (codes, others))
        products = builder.mul(*(builder.sext(factor, wide) for factor in factors))
        parts.append(builder.add(*(shuffle(builder, products, products, range(side, 32, 2)) for side in (0, 1))))
    while len(parts) > 1:
        lanes = range(2 * parts[0].type.count)
        parts = [shuffle(builder, low, high, lanes) for low, high in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]
