"""Bounding a tree's leaves, then their blocks, then the blocks' codes, then the survivors' sketches."""

import math
from typing import NamedTuple

import numpy as np

from lumberyard.arrays import Array, Codes, Floats, Ints, Singles
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.vectors import (
    Vector,
    absolute,
    astype,
    at_most,
    filled,
    lane,
    load,
    lowest_bit,
    maximum,
    minimum,
    paired_squares,
    prefetch,
    root,
    store,
    total,
)
from lumberyard.encoding.basis import CODE_LENGTH, CODE_STEPS
from lumberyard.encoding.bounds import bound_from_misfit, least_part_correlation
from lumberyard.encoding.codes import symbol_of
from lumberyard.search.areas import NOWHERE, place_of
from lumberyard.search.engines.shortlist import Screened, Shortlist, horizon, new_shortlist, offer
from lumberyard.snapshot.tree import Routes
from lumberyard.tree.layout import (
    BLOCK_ENTRIES,
    BOXES_BYTES,
    GROUP,
    GROUP_BYTES,
    LEAF,
    MAX_STRIDE,
    PAGED,
    in_group,
    leaf_offsets,
)

_FINE = 16  # the pattern's points are rounded this much more finely than codes
_UNIT = _FINE * CODE_STEPS
_ROUNDING = _FINE // 2 + 1  # the most that rounding a code and a point changes one coordinate's gap
_TOTAL_ROUNDING = _ROUNDING * math.sqrt(CODE_LENGTH)
_LEAF_PLACES = GROUP * BLOCK_ENTRIES
_AHEAD = 8


class Parts(NamedTuple):
    """The stretches of the pattern that can line up with an entry: one for each phase of the stride."""

    points: Array  # (phases, group) int16: each point, repeated to fill a group
    details: Singles  # (phases, sketch length), in steps of the sketch
    steps: Singles
    shares: Floats  # of the pattern's energy


@kernel
def rank_leaves(
    projected: tuple[Floats, Floats, Floats],
    pattern_length: int,
    cuts: Floats,
    sketch_steps: Floats,
    boxes: Codes,
    centres: Codes,
    routes: Routes,
) -> tuple[tuple[Array, Singles, Singles, Floats], Singles, Array]:
    """The fields of `Parts`; each leaf's bound; and how far its centre is, with the pattern's own leaves first."""
    points, details, norms = projected
    phases, sketch_length = details.shape
    fine, scaled = np.empty((phases, GROUP_BYTES), np.int16), np.empty((phases, sketch_length), np.float32)
    steps, shares = np.empty(sketch_length, np.float32), np.empty(phases)
    for phase in range(phases):
        shares[phase] = min(norms[phase] ** 2 / pattern_length, 1.0)
        for coordinate in range(CODE_LENGTH):
            for member in range(GROUP):
                fine[phase, in_group(member, coordinate)] = np.rint(points[phase, coordinate] * _UNIT)
        for column in range(sketch_length):
            steps[column] = sketch_steps[column]
            # Sketches saturate. Clamping both sides alike can only shrink a gap.
            scaled[phase, column] = min(max(details[phase, column] / sketch_steps[column], -CODE_STEPS), CODE_STEPS)

    bounds, remoteness = np.empty(len(boxes) * GROUP, np.float32), np.empty(len(boxes) * GROUP, np.int32)
    for group in range(len(boxes)):
        low, high = _load_box(boxes, group * BOXES_BYTES)
        centre = _load_group(centres, group * GROUP_BYTES)
        misfit, nearest = filled(np.float32(1), GROUP), filled(np.int32(1 << 30), GROUP)
        for phase in range(phases):
            point = load(fine, phase * GROUP_BYTES, GROUP_BYTES)
            gaps = astype(_box_gaps(low, high, point), np.float32) * (1.0 / _UNIT**2)
            misfit = minimum(misfit, _misfit(gaps, shares[phase]))
            nearest = minimum(nearest, paired_squares(centre - point))
        store(bounds, group * GROUP, bound_from_misfit(misfit))
        store(remoteness, group * GROUP, nearest)
    for phase in range(phases):
        remoteness[_own_leaf(routes, points, details, phase, cuts)] = -1
    leaves = routes.leaf_numbers[-1] + 1
    return (fine, scaled, steps, shares), bounds[:leaves], remoteness[:leaves]


@helper
def _own_leaf(routes: Routes, points: Floats, details: Floats, phase: int, cuts: Floats) -> int:
    node = 0
    while routes.letters[node] != LEAF:
        letter, is_high = routes.letters[node], False
        if letter != PAGED:
            is_high = symbol_of(points, details, phase, letter, cuts) >> (8 - routes.bits[node + 1, letter]) & 1 == 1
        node = routes.second_children[node] if is_high else node + 1
    return routes.leaf_numbers[node]


@helper
def _load_group(data: Codes, offset: int) -> Vector:
    return astype(load(data, offset, GROUP_BYTES), np.int16) * _FINE


@helper
def _load_box(data: Codes, offset: int) -> tuple[Vector, Vector]:
    return _load_group(data, offset) - _ROUNDING, _load_group(data, offset + GROUP_BYTES) + _ROUNDING


@helper
def _box_gaps(low: Vector, high: Vector, point: Vector) -> Vector:
    return paired_squares(minimum(maximum(point, low), high) - point)


@helper
def _misfit(squared_gaps: Vector, share: float) -> Vector:
    """Unit vectors whose squared distance is g correlate at r = 1 - g / 2, and 1 - r^2 = g * (1 - g / 4)."""
    gaps = minimum(squared_gaps, 2.0)
    return gaps * (gaps * -0.25 + 1.0) * share


@kernel
def screen_leaves(
    data: Codes,
    edges: Ints,
    sizes: Ints,
    leaves: Ints,
    parts: Parts,
    first_offset: int,
    ranges: Ints,
    cutoff: float,
    quota: int,
) -> tuple[Screened, int]:
    """The windows in these leaves that may be within the cutoff, and how many codes the leaves hold.

    Phase p lines an entry up with the pattern from `first_offset + p`.
    """
    phases = len(parts.shares)
    shortlist = new_shortlist(quota, cutoff)
    radii = np.empty((2, phases), np.int32)  # squared: for boxes, for codes
    near_blocks = np.empty((2, phases), np.int64)  # a bit for each block: of this leaf, of the next
    applied, codes = math.inf, 0
    # Each turn bounds the next leaf's blocks, so that they reach the cache while this leaf's are scanned.
    for turn in range(-1, len(leaves)):
        if shortlist.cutoff[0] < 0.99 * applied:
            applied = shortlist.cutoff[0]
            _set_radii(radii, applied, parts.shares)
        if turn + 3 < len(leaves):
            _prefetch_block(data, edges[leaves[turn + 3]])
        if turn + 1 < len(leaves):
            _bound_blocks(data, edges[leaves[turn + 1]], parts, radii, near_blocks[(turn + 1) % 2])
        if turn >= 0:
            codes += sizes[leaves[turn]]
            _scan_blocks(data, edges[leaves[turn]], leaves[turn], parts, radii, near_blocks[turn % 2], shortlist)

    reach = horizon(shortlist)
    bounds, items, count = shortlist.bounds, shortlist.items, shortlist.count[0]
    kept = 0
    for row in range(count):
        _, position_at, sketch_at, _ = _locate(items[min(row + _AHEAD, count - 1)], edges, sizes, parts)
        prefetch(data, position_at)
        prefetch(data, sketch_at)
        code_at, position_at, sketch_at, phase = _locate(items[row], edges, sizes, parts)
        bound = max(bounds[row], _sketch_bound(data, code_at, sketch_at, parts, phase))
        start = -first_offset - phase
        for byte in range(4):
            start += (data[position_at + byte] & 255) << 8 * byte
        if bound <= cutoff and place_of(ranges, start) != NOWHERE:
            bounds[kept], items[kept], kept = bound, start, kept + 1
    return (bounds[:kept], items[:kept], reach), codes


@helper
def _set_radii(radii: Array, cutoff: float, shares: Floats) -> None:
    for phase, share in enumerate(shares):
        radius = math.sqrt(2.0 - 2.0 * least_part_correlation(cutoff, share)) * _UNIT
        radii[0, phase], radii[1, phase] = radius**2 + 1.0, (radius + _TOTAL_ROUNDING) ** 2 + 1.0


@helper
def _prefetch_block(data: Codes, offset: int) -> None:
    for line in range(0, 2 * GROUP_BYTES, 64):
        prefetch(data, offset + line)


@helper
def _bound_blocks(data: Codes, page: int, parts: Parts, radii: Array, near_blocks: Ints) -> None:
    low, high = _load_box(data, page)
    needed = 0
    for phase in range(len(near_blocks)):
        point = load(parts.points, phase * GROUP_BYTES, GROUP_BYTES)
        near_blocks[phase] = at_most(_box_gaps(low, high, point), radii[0, phase])
        needed |= near_blocks[phase]
    while needed:
        _prefetch_block(data, page + BOXES_BYTES + lowest_bit(needed) * 2 * GROUP_BYTES)
        needed &= needed - 1


@helper
def _scan_blocks(
    data: Codes, page: int, leaf: int, parts: Parts, radii: Array, near_blocks: Ints, shortlist: Shortlist
) -> None:
    for phase, blocks in enumerate(near_blocks):
        point, radius = load(parts.points, phase * GROUP_BYTES, GROUP_BYTES), radii[1, phase]
        while blocks:
            block, blocks = lowest_bit(blocks), blocks & (blocks - 1)
            for group in range(2 * block, 2 * block + 2):
                squares = paired_squares(_load_group(data, page + BOXES_BYTES + group * GROUP_BYTES) - point)
                near = at_most(squares, radius)
                if near:
                    gaps = maximum(root(astype(squares, np.float32)) - _TOTAL_ROUNDING, 0.0) * (1.0 / _UNIT)
                    bounds = bound_from_misfit(_misfit(gaps * gaps, parts.shares[phase]))
                    near &= at_most(bounds, shortlist.cutoff[0])
                    while near:
                        member, near = lowest_bit(near), near & (near - 1)
                        item = (leaf * _LEAF_PLACES + group * GROUP + member) * MAX_STRIDE + phase
                        offer(shortlist, lane(bounds, member), item)


@helper
def _locate(item: int, edges: Ints, sizes: Ints, parts: Parts) -> tuple[int, int, int, int]:
    """Where a listed entry's code, position and sketch are, and its phase."""
    leaf, place, phase = item // MAX_STRIDE // _LEAF_PLACES, item // MAX_STRIDE % _LEAF_PLACES, item % MAX_STRIDE
    page, sketch_length = edges[leaf], len(parts.steps)
    positions_at, sketches_at, _ = leaf_offsets(sizes[leaf], sketch_length)
    code_at = page + BOXES_BYTES + in_group(place, 0)
    return code_at, page + positions_at + 4 * place, page + sketches_at + sketch_length * place, phase


@helper
def _sketch_bound(data: Codes, code_at: int, sketch_at: int, parts: Parts, phase: int) -> float:
    leading = 0
    for coordinate in range(CODE_LENGTH - 1):
        offset = in_group(0, coordinate)
        leading += max(abs(data[code_at + offset] * _FINE - parts.points[phase, offset]) - _ROUNDING, 0) ** 2
    squares = filled(np.float32(0), GROUP)
    for column in range(0, len(parts.steps), GROUP):
        sketch = astype(load(data, sketch_at + column, GROUP), np.float32)
        gaps = absolute(sketch - load(parts.details, phase * len(parts.steps) + column, GROUP))
        gaps = maximum(gaps - 0.501, 0.0) * load(parts.steps, column, GROUP)
        squares += gaps * gaps
    summed = filled(np.float32(total(squares) + leading / _UNIT**2), GROUP)
    return lane(bound_from_misfit(_misfit(summed, parts.shares[phase])), 0)
