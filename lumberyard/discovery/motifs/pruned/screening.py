"""Screening pairs of entries: first by the boxes of their branches and leaves, then by their codes, tier by tier.

One side of the join is its *rows*, which are taken a branch at a time, and the other its *columns*. All distances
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
    filled,
    instruction,
    load,
    lowest_bit,
    maximum,
    minimum,
    paired_squares,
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


@kernel
def near_leaves(rows: Branches, branch: int, columns: Branches, radius: Radius, is_probe: bool) -> Ints:
    """Return, in order, the columns' leaves whose boxes are near that of a branch. A probe takes those that meet it."""
    found = np.empty(len(columns.boxes) * LEAF, np.int64)
    limits = np.empty(LEAF, np.float32)
    own, factor = _radii_of(rows.least_fractions[branch], radius)
    count = 0
    for other in range(len(columns.boxes)):
        other_own, other_factor = _radii_of(columns.least_fractions[other], radius)
        limits[:] = (min(own, other_own, factor * other_factor, _ANY_DISTANCE) + radius.rounding + 1) ** 2
        near = _near_box(columns.lows, columns.highs, other * _LEAF_CODES, rows.boxes, branch, limits, is_probe)
        while near:
            found[count] = other * LEAF + lowest_bit(near)
            near &= near - 1
            count += 1
    return found[:count]


@kernel
def screen(
    rows: Leaves,
    branches: Branches,
    branch: int,
    columns: Leaves,
    near_columns: Ints,
    resume: int,
    radius: Radius,
    is_probe: bool,
) -> tuple[Ints, int, int]:
    """Screen a branch against some leaves of the columns. A probe compares a row only with those whose box it lies in.

    Returns the positions of the pairs that may be within the radius, the steps that were taken, and where to resume:
    a leaf of the columns times `LEAF`, plus a leaf of the branch. A step compares one tier of `_TOGETHER` rows with a
    leaf.
    """
    candidates = np.empty((_MOST_CANDIDATES + LEAF * LEAF, 2), np.int64)
    # The radii of the branch's entries and then of its leaves, as `_radii_of` gives them.
    radii = np.zeros((2, LEAF + 1, LEAF), np.float32)
    size = min(LEAF, len(rows.boxes) - branch * LEAF)
    for leaf in range(size):
        for slot in range(LEAF):
            own, factor = _radii_of(rows.energy_fractions[(branch * LEAF + leaf) * LEAF + slot], radius)
            radii[0, leaf, slot] = own
            radii[1, leaf, slot] = factor
            radii[0, LEAF, leaf] = max(radii[0, LEAF, leaf], own)
            radii[1, LEAF, leaf] = max(radii[1, LEAF, leaf], factor)
    limits = np.empty(LEAF, np.float32)
    slots = np.empty(LEAF + _TOGETHER, np.int64)
    products = np.empty((_TOGETHER, LEAF), np.int32)

    count = steps = 0
    for column in near_columns:
        if not resume // LEAF <= column < len(columns.boxes):
            continue
        of_column = _radii_of(columns.least_fractions[column], radius)
        _find_limits(radii, LEAF, of_column, radius, limits)
        leaves = _near_box(branches.lows, branches.highs, branch * _LEAF_CODES, columns.boxes, column, limits, is_probe)
        leaves &= -1 << max(resume - column * LEAF, 0)
        while leaves and lowest_bit(leaves) < size:
            leaf = lowest_bit(leaves)
            leaves &= leaves - 1
            if count >= _MOST_CANDIDATES or steps >= _MOST_STEPS:
                return candidates[:count], steps, column * LEAF + leaf
            row = branch * LEAF + leaf
            _find_limits(radii, leaf, of_column, radius, limits)
            near = _near_box(rows.codes, rows.codes, row * _LEAF_CODES, columns.boxes, column, limits, is_probe)
            steps += 1
            for first in range(0, _list_slots(near, slots), _TOGETHER):
                chosen = slots[first : first + _TOGETHER]
                tiers, is_near = _compare(rows, row, chosen, columns, column, limits, products)
                steps += tiers
                if is_near:
                    count += _list_pairs(
                        rows, row, chosen, columns, column, limits, products, radius, candidates[count:]
                    )
    return candidates[:count], steps, len(columns.boxes) * LEAF


@helper
def _radii_of(energy_fraction: float, radius: Radius) -> tuple[float, float]:
    """Return what bounds the distance of an entry's code from another's, if any of their windows are within the radius.

    That distance is at most the first number of either entry, and at most the product of their second numbers.
    """
    correlation = least_part_correlation(radius.cutoff, energy_fraction)
    own = radius.scale * math.sqrt(2.0 - 2.0 * correlation) if correlation > -1.0 else _ANY_DISTANCE
    factor = math.sqrt(max(radius.cutoff * radius.scale, 1e-3) / math.sqrt(energy_fraction))
    return own, factor


@helper
def _find_limits(radii: Array, leaf: int, of_column: tuple[float, float], radius: Radius, limits: Array) -> None:
    """Write the greatest squared distance that each of a leaf's entries may have from a column."""
    for slot in range(leaf * LEAF, (leaf + 1) * LEAF, 16):
        own = minimum(load(radii, slot, 16), min(of_column[0], _ANY_DISTANCE))
        widest = minimum(load(radii, (LEAF + 1) * LEAF + slot, 16) * of_column[1], own) + radius.rounding
        store(limits, slot - leaf * LEAF, widest * widest)


@helper
def _near_box(lows: Array, highs: Array, first: int, boxes: Array, box: int, limits: Array, is_probe: bool) -> int:
    """Return a bit for each of `LEAF` boxes, or points, that is within its limit of one box."""
    near = 0
    for slot in range(0, LEAF, 16):
        squares = filled(np.int32(0), 16)
        for pair in range(PAIRS):
            at = first + 2 * (pair * LEAF + slot)
            below = _pair_at(boxes, 2 * box * TIER + 2 * pair) - load(highs, at, 32)
            above = load(lows, at, 32) - _pair_at(boxes, (2 * box + 1) * TIER + 2 * pair)
            squares += paired_squares(maximum(maximum(below, above), 0))
        near |= at_most(astype(squares, np.float32), load(limits, slot, 16) * (0.0 if is_probe else 1.0)) << slot
    return near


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
def _compare(
    rows: Leaves, row: int, slots: Ints, columns: Leaves, column: int, limits: Array, products: Array
) -> tuple[int, bool]:
    """Compare four rows with a leaf, until no pair is within its limit. Return the tiers read, and whether any is.

    In that case the dot products are left in `products`.
    """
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
    slots: Ints,
    columns: Leaves,
    column: int,
    limits: Array,
    products: Array,
    radius: Radius,
    candidates: Ints,
) -> int:
    """Write the positions of the pairs that `_compare` left, if the column's own radii allow them. Return how many."""
    count = 0
    half_squares = columns.half_squares[-1, column]
    for number, slot in enumerate(slots):
        if number and slot == slots[number - 1]:
            break
        of_row = rows.half_squares[-1, row, slot]
        near = _within(load(products, number * LEAF, LEAF), load(half_squares, 0, LEAF), of_row, limits[slot])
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


@instruction(lambda codes, index: VectorType(types.int16, 32))
def _pair_at(context: Any, builder: Any, signature: Any, codes: Any, index: Any) -> Any:
    """Return two neighbouring int16 of an array, 16 times over."""
    pair = builder.load(address(context, builder, signature.args[0], codes, index, ir.IntType(32)), align=1)
    one = builder.insert_element(ir.VectorType(ir.IntType(32), 16)(ir.Undefined), pair, ir.IntType(32)(0))
    return builder.bitcast(shuffle(builder, one, one, [0] * 16), context.get_value_type(signature.return_type))


@instruction(lambda codes, pair: VectorType(types.int32, codes.lanes // 2))
def _paired_products(context: Any, builder: Any, signature: Any, codes: Any, pair: Any) -> Any:
    """Return the dot product of each two int16 lanes with the pair from `_pair_at`. 16 take one multiply-add."""
    wide = ir.VectorType(ir.IntType(32), 32)
    parts = []
    for first in range(0, codes.type.count, 32):
        part = shuffle(builder, codes, codes, range(first, first + 32))
        products = builder.mul(builder.sext(part, wide), builder.sext(pair, wide))
        parts.append(builder.add(*(shuffle(builder, products, products, range(side, 32, 2)) for side in (0, 1))))
    while len(parts) > 1:
        lanes = range(2 * parts[0].type.count)
        parts = [shuffle(builder, low, high, lanes) for low, high in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]
