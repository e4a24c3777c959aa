"""Bounding a tree's leaves, then their blocks, then the blocks' codes, tier by tier. Gaps are in basis units."""

import math
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Codes, Floats, Ints, Singles
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.vectors import (
    Vector,
    absolute,
    astype,
    at_most,
    every_other,
    filled,
    lane,
    load,
    lowest_bit,
    maximum,
    minimum,
    paired_squares,
    prefetch,
    store,
)
from lumberyard.encoding.basis import COARSEST, MAX_CODE, TIER, UNIT
from lumberyard.encoding.bounds import bound_from_misfit, least_part_correlation
from lumberyard.encoding.codes import Projected
from lumberyard.search.engines.tree.shortlist import Shortlist, Shortlisted, horizon, new_shortlist, offer
from lumberyard.search.scope.window_sets import NOWHERE, global_offset_of
from lumberyard.tree.layout import BOXES_BYTES, GROUP, GROUP_BYTES, details_offset, in_group

_ROUNDING = COARSEST // 2 + 1  # the most that rounding a code and a point adds to one gap in the first tier
_RESIDUALS = in_group(0, TIER - 1)
_STAGES = 3


class Parts(NamedTuple):
    """The stretches of the pattern that can line up with an entry: one for each phase of the stride."""

    points: Array  # (phases, tiers, group) int16: each point, repeated to fill its groups
    shares: Floats  # of the pattern's energy


@kernel
def rank_leaves(
    projected: Projected, pattern_length: int, steps: Ints, boxes: Codes, centres: Codes, leaves: int
) -> tuple[Array, Floats, Singles, Array]:
    """The fields of `Parts`; each leaf's bound; and how far its centre is."""
    exact_points, _, norms, _ = projected
    phases = len(norms)
    tiers = len(steps) // TIER
    points, shares = np.empty((phases, tiers, GROUP_BYTES), np.int16), np.empty(phases)
    for phase in range(phases):
        shares[phase] = min(norms[phase] ** 2 / pattern_length, 1.0)
        for column, step in enumerate(steps):
            # Codes saturate. Clamping both sides alike can only shrink a gap.
            value = np.rint(min(max(exact_points[phase, column] / UNIT, -MAX_CODE * step), MAX_CODE * step))
            for member in range(GROUP):
                points[phase, column // TIER, in_group(member, column % TIER)] = value

    bounds, centroid_distances = np.empty(len(boxes) * GROUP, np.float32), np.empty(len(boxes) * GROUP, np.int32)
    for group in range(len(boxes)):
        low, high = _load_box(boxes, group * BOXES_BYTES)
        centre = _load_group(centres, group * GROUP_BYTES) * COARSEST
        misfit, nearest = filled(np.float32(1), GROUP), filled(np.int32(1 << 30), GROUP)
        for phase in range(phases):
            point = _point(points, phase, 0)
            misfit = minimum(misfit, _misfit(_box_gaps(low, high, point), shares[phase]))
            nearest = minimum(nearest, paired_squares(centre - point))
        store(bounds, group * GROUP, bound_from_misfit(misfit))
        store(centroid_distances, group * GROUP, nearest)
    return points, shares, bounds[:leaves], centroid_distances[:leaves]


@helper
def _point(points: Array, phase: int, tier: int) -> Vector:
    return load(points, (phase * points.shape[1] + tier) * GROUP_BYTES, GROUP_BYTES)


@helper
def _load_group(data: Codes, offset: int) -> Vector:
    return astype(load(data, offset, GROUP_BYTES), np.int16)


@helper
def _load_box(data: Codes, offset: int) -> tuple[Vector, Vector]:
    low, high = _load_group(data, offset), _load_group(data, offset + GROUP_BYTES)
    return low * COARSEST - _ROUNDING, high * COARSEST + _ROUNDING


@helper
def _box_gaps(low: Vector, high: Vector, point: Vector) -> Vector:
    return paired_squares(minimum(maximum(point, low), high) - point)


@helper
def _misfit(squared_gaps: Vector, share: float) -> Vector:
    """Unit vectors whose squared distance is g correlate at r = 1 - g / 2, and 1 - r^2 = g * (1 - g / 4)."""
    gaps = minimum(astype(squared_gaps, np.float32) * UNIT**2, 2.0)
    return gaps * (gaps * -0.25 + 1.0) * share


@kernel
def screen_leaves(
    data: Codes,
    offsets: Ints,
    sizes: Ints,
    grid: Array,
    leaves: Ints,
    parts: Parts,
    first_offset: int,
    ranges: Ints,
    cutoff: float,
    quota: int,
) -> tuple[Shortlisted, int, int]:
    """The windows in these leaves that may be within the cutoff; the codes that the leaves hold; the bytes read.

    Phase p lines an entry up with the pattern from `first_offset + p`. Three leaves are in hand at once, each at
    another stage, so that what one stage picks has reached the cache when the next needs it.
    """
    phases = len(parts.shares)
    tiers = parts.points.shape[1]
    shortlist = new_shortlist(quota, cutoff)
    radii = np.empty((2, phases), np.int32)  # squared: for gaps less their rounding, and for raw gaps
    picks = np.empty((_STAGES, phases), np.int64)  # a bit for each of a leaf's blocks, then for each group
    applied = math.inf
    codes = 0
    groups_read = 0
    for turn in range(len(leaves) + _STAGES - 1):
        if shortlist.cutoff[0] < 0.99 * applied:
            applied = shortlist.cutoff[0]
            _set_radii(radii, applied, parts.shares)
        if turn + 2 < len(leaves):
            _prefetch(data, offsets[leaves[turn + 2]], BOXES_BYTES)
        if turn < len(leaves):
            codes += sizes[leaves[turn]]
            groups_read += 2 + 2 * _pick_blocks(data, offsets[leaves[turn]], parts, radii, picks[turn % _STAGES])
        if 0 <= turn - 1 < len(leaves):
            leaf = leaves[turn - 1]
            picked = picks[(turn - 1) % _STAGES]
            groups_read += (tiers - 1) * _pick_groups(data, offsets[leaf], sizes[leaf], parts, radii, picked)
        if turn >= 2:
            leaf = leaves[turn - 2]
            picked = picks[(turn - 2) % _STAGES]
            _pick_codes(data, offsets[leaf], sizes[leaf], grid, parts, radii, picked, first_offset, ranges, shortlist)
    count = shortlist.size[0]
    return (shortlist.bounds[:count], shortlist.items[:count], horizon(shortlist)), codes, groups_read * GROUP_BYTES


@helper
def _set_radii(radii: Array, cutoff: float, shares: Floats) -> None:
    for phase, share in enumerate(shares):
        radius = math.sqrt(2.0 - 2.0 * least_part_correlation(cutoff, share)) / UNIT
        radii[0, phase] = radius**2 + 1.0
        radii[1, phase] = (radius + _ROUNDING * math.sqrt(TIER)) ** 2 + 1.0


@helper
def _prefetch(data: Codes, offset: int, size: int) -> None:
    for line in range(0, size, 64):
        prefetch(data, offset + line)


@helper
def _pick_blocks(data: Codes, page: int, parts: Parts, radii: Array, picked: Ints) -> int:
    low, high = _load_box(data, page)
    needed = count = 0
    for phase in range(len(picked)):
        picked[phase] = at_most(_box_gaps(low, high, _point(parts.points, phase, 0)), radii[0, phase])
        needed |= picked[phase]
    while needed:
        _prefetch(data, page + BOXES_BYTES + lowest_bit(needed) * 2 * GROUP_BYTES, 2 * GROUP_BYTES)
        needed = needed & (needed - 1)
        count = count + 1
    return count


@helper
def _pick_groups(data: Codes, page: int, size: int, parts: Parts, radii: Array, picked: Ints) -> int:
    needed = count = 0
    for phase in range(len(picked)):
        point = _point(parts.points, phase, 0)
        blocks = picked[phase]
        groups = 0
        while blocks:
            block = lowest_bit(blocks)
            blocks = blocks & (blocks - 1)
            for group in range(2 * block, 2 * block + 2):
                gaps = _load_group(data, page + BOXES_BYTES + group * GROUP_BYTES) * COARSEST - point
                groups |= (at_most(paired_squares(gaps), radii[1, phase]) != 0) << group
        picked[phase] = groups
        needed = needed | groups
    while needed:
        _prefetch(data, page + details_offset(size, parts.points.shape[1], lowest_bit(needed)), GROUP_BYTES + 64)
        needed = needed & (needed - 1)
        count = count + 1
    return count


@helper
def _tier_gaps(data: Codes, offset: int, grid: Array, tier: int, point: Vector) -> tuple[Vector, Vector]:
    """Squared gaps, each less its rounding: summed over a tier's coordinates, and that of its residual."""
    steps = load(grid, 2 * tier * GROUP_BYTES, GROUP_BYTES)
    roundings = load(grid, (2 * tier + 1) * GROUP_BYTES, GROUP_BYTES)
    gaps = maximum(absolute(_load_group(data, offset) * steps - point) - roundings, 0)
    residual = astype(every_other(gaps, _RESIDUALS), np.int32)
    return paired_squares(gaps) - residual * residual, residual * residual


@helper
def _pick_codes(
    data: Codes,
    page: int,
    size: int,
    grid: Array,
    parts: Parts,
    radii: Array,
    picked: Ints,
    first_offset: int,
    ranges: Ints,
    shortlist: Shortlist,
) -> None:
    tiers = parts.points.shape[1]
    for phase, groups in enumerate(picked):
        while groups:
            group = lowest_bit(groups)
            groups = groups & (groups - 1)
            offset = page + BOXES_BYTES + group * GROUP_BYTES
            summed, residual = _tier_gaps(data, offset, grid, 0, _point(parts.points, phase, 0))
            offset = page + details_offset(size, tiers, group)
            tier = 1
            near = 1
            while near and tier < tiers:
                more, residual = _tier_gaps(data, offset, grid, tier, _point(parts.points, phase, tier))
                summed = summed + more
                offset = offset + GROUP_BYTES
                tier = tier + 1
                near = at_most(summed + residual, radii[0, phase])
            if near:
                bounds = bound_from_misfit(_misfit(summed + residual, parts.shares[phase]))
                near &= at_most(bounds, shortlist.cutoff[0])
                while near:
                    member = lowest_bit(near)
                    near = near & (near - 1)
                    start = _position(data, offset + 4 * member) - first_offset - phase
                    if global_offset_of(ranges, start) != NOWHERE:
                        offer(shortlist, lane(bounds, member), start)


@helper
def _position(data: Codes, offset: int) -> int:
    position = 0
    for byte in range(4):
        position |= (data[offset + byte] & 255) << 8 * byte
    return position
