"""Lower bounds from a tree: for each leaf, then for each block of a leaf, then for each entry of a block.

An entry is a stretch of samples, z-normalised to norm 1. Its *code* is its coordinates on an orthonormal basis, rounded
to bytes. It comes in *tiers* of 15 coordinates, each followed by the norm of the residual that the tiers so far leave.
The distance between two codes, less their rounding, is a lower bound on that between their stretches, and each tier
tightens it. A leaf and a block each have a *box* around their entries' first tiers, and the distance to the box plays
the role of iSAX's MINDIST. `tree/layout.py` says how all this is stored, in *groups* of 16.

Only every `stride`-th stretch is an entry, so each window holds exactly one, at an offset that is its *phase*. The
pattern therefore has a *part*, and a *point* in the basis, for each phase. `encoding/bounds.py` turns the distance
between a part and an entry into a bound for the whole window.
"""

import math
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Codes, Floats, Ints, Singles
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.vectors import (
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
from lumberyard.encoding.basis import COARSEST, MAX_CODE, TIER, UNIT
from lumberyard.encoding.bounds import bound_from_misfit, least_part_correlation
from lumberyard.encoding.codes import Projected
from lumberyard.search.engines.tree.gaps import (
    box_gaps,
    least_tier_gaps,
    load_boxes,
    load_group,
    misfits,
    point_of,
    residual_squares,
    tier_gaps,
)
from lumberyard.search.engines.tree.shortlist import Shortlist, Shortlisted, horizon, new_shortlist, offer
from lumberyard.search.scope.window_sets import NOWHERE, global_offset_of
from lumberyard.tree.layout import BOXES_BYTES, GROUP, GROUP_BYTES, details_offset, details_size, in_group

_MOST_QUEUED = 48  # blocks. More would wait too long for a tighter cutoff, and would leave the first-level cache.
_AHEAD = 8  # rows of a queue whose codes are on their way to the processor's cache
_LEAVES_AHEAD = 4
# A queue's row has where a block's or a group's first tier begins, where its details do, and what to test it for:
# a bit for each phase if it is a block, and one phase's number if it is a group.
_FIRST_TIER, _DETAILS, _PHASES = range(3)
_UNROUNDED = -1  # the last row of the radii


class Parts(NamedTuple):
    """The stretches of the pattern that can line up with an entry: one for each phase of the stride."""

    points: Array  # (phases, tiers, group) int16: each point, repeated to fill its groups
    energy_fractions: Floats  # for each phase: the part's centred energy, over the whole pattern's


@kernel
def rank_leaves(
    projected: Projected, pattern_length: int, quantization_steps: Ints, boxes: Codes, centres: Codes, leaves: int
) -> tuple[Array, Floats, Singles, Array]:
    """Return the two fields of `Parts`, then each leaf's bound, then its squared centroid distance.

    The last two are the lowest over all phases. `quantization_steps` has one for each byte of a code, in `UNIT`s.
    """
    exact_points, _, norms, _ = projected
    phases = len(norms)
    tiers = len(quantization_steps) // TIER
    room = np.empty(phases * tiers * GROUP_BYTES + 32, np.int16)
    skipped = -np.int64(room.ctypes.data) % 64 // 2  # to begin at a cache line
    points = room[skipped : skipped + len(room) - 32].reshape(phases, tiers, GROUP_BYTES)
    energy_fractions = np.empty(phases)
    for phase in range(phases):
        energy_fractions[phase] = min(norms[phase] ** 2 / pattern_length, 1.0)
        for column, quantum in enumerate(quantization_steps):
            # Codes saturate. Clamping both sides alike can only shrink a gap.
            value = np.rint(min(max(exact_points[phase, column] / UNIT, -MAX_CODE * quantum), MAX_CODE * quantum))
            for member in range(GROUP):
                points[phase, column // TIER, in_group(member, column % TIER)] = value

    bounds = np.empty(len(boxes) * GROUP, np.float32)
    centroid_distances = np.empty(len(boxes) * GROUP, np.int32)
    for group in range(len(boxes)):
        low, high = load_boxes(boxes, group * BOXES_BYTES)
        centre = load_group(centres, group * GROUP_BYTES) * COARSEST
        misfit = filled(np.float32(1), GROUP)
        nearest = filled(np.int32(1 << 30), GROUP)
        for phase in range(phases):
            point = point_of(points, phase, 0)
            misfit = minimum(misfit, misfits(box_gaps(low, high, point), energy_fractions[phase]))
            nearest = minimum(nearest, paired_squares(centre - point))
        store(bounds, group * GROUP, bound_from_misfit(misfit))
        store(centroid_distances, group * GROUP, nearest)
    return points, energy_fractions, bounds[:leaves], centroid_distances[:leaves]


@kernel
def nearest_open_leaves(bounds: Singles, centroid_distances: Array, cutoff: float, count: int) -> Ints:
    """Return a few leaves whose bounds are within the cutoff: those with the nearest centroids, nearest first."""
    nearest = np.empty(count + 1, np.int64)  # the last slot takes the leaf that drops out
    found = 0
    for leaf, distance in enumerate(centroid_distances):
        if (found == count and distance >= centroid_distances[nearest[count - 1]]) or bounds[leaf] > cutoff:
            continue
        slot = found
        while slot and centroid_distances[nearest[slot - 1]] > distance:
            nearest[slot] = nearest[slot - 1]
            slot -= 1
        nearest[slot] = leaf
        found = min(found + 1, count)
    return nearest[:found].copy()


@kernel
def screen_leaves(
    data: Codes,
    offsets: Ints,
    sizes: Ints,
    grid: Array,
    leaves: Ints,
    parts: Parts,
    first_sample: int,
    ranges: Ints,
    cutoff: float,
    quota: int,
) -> tuple[Shortlisted, int, int]:
    """Return the shortlist of these leaves' candidates, the number of codes in the leaves, and the bytes read.

    Phase p lines an entry up with the pattern from `first_sample + p` on. The blocks whose boxes are near enough wait
    in a queue. Each tier then makes one pass over the queue, and so knows which memory it will need next.
    """
    phases, tiers, _ = parts.points.shape
    shortlist = new_shortlist(quota, cutoff)
    radii = np.empty((1 + tiers, phases), np.int32)
    blocks = np.empty((_MOST_QUEUED + GROUP, 3), np.int64)
    groups = np.empty((2 * phases * len(blocks), 3), np.int64)
    sums = np.empty(len(groups) * GROUP, np.int32)  # for each of the groups: its entries' squared distances so far
    applied = math.inf  # the cutoff that the radii are for
    queued = codes = groups_read = 0
    enough = 1  # the first passes are short, since they may tighten the cutoff a great deal
    for turn, leaf in enumerate(leaves):
        if shortlist.cutoff[0] < 0.99 * applied:
            applied = shortlist.cutoff[0]
            _set_radii(radii, applied, parts, grid)
        _prefetch(data, offsets[leaves[min(turn + _LEAVES_AHEAD, len(leaves) - 1)]], BOXES_BYTES)
        queued = _queue_blocks(data, offsets[leaf], sizes[leaf], parts.points, radii, blocks, queued)
        codes += sizes[leaf]
        if queued >= enough or turn == len(leaves) - 1:
            _test_first_tier(data, parts.points, radii, blocks[:queued])
            count = _queue_groups(data, parts.points, blocks[:queued], groups, sums)
            groups_read += 2 * queued
            for tier in range(1, tiers):
                groups_read += count
                count = _test_later_tier(data, grid, parts.points, radii, tier, groups[:count], sums)
            for row in range(count):
                _offer_group(data, grid, parts, radii, groups[row], first_sample, ranges, shortlist)
            enough = min(2 * queued + 1, _MOST_QUEUED)
            queued = 0
    groups_read += 2 * len(leaves)
    count = shortlist.size[0]
    return (shortlist.bounds[:count], shortlist.starts[:count], horizon(shortlist)), codes, groups_read * GROUP_BYTES


@helper
def _set_radii(radii: Array, cutoff: float, parts: Parts, grid: Array) -> None:
    """Set, for each phase, the squared distance from its point within which an entry may match.

    Row t is for the codes up to tier t, with room for the most that rounding can have moved those. The last row is
    for distances from which the rounding has been taken.
    """
    for phase, energy_fraction in enumerate(parts.energy_fractions):
        radius = math.sqrt(2.0 - 2.0 * least_part_correlation(cutoff, energy_fraction)) / UNIT
        rounding = ((COARSEST + 1) / 2) ** 2  # of a residual
        for tier in range(len(grid)):
            for coordinate in range(TIER - 1):
                rounding += ((grid[tier, 0, in_group(0, coordinate)] + 1) / 2) ** 2
            radii[tier, phase] = (radius + math.sqrt(rounding)) ** 2 + 1.0
        radii[_UNROUNDED, phase] = radius**2 + 1.0


@helper
def _prefetch(data: Codes, offset: int, size: int) -> None:
    for line in range(0, size, 64):
        prefetch(data, offset + line)


@helper
def _queue_blocks(
    data: Codes, leaf_offset: int, size: int, points: Array, radii: Array, blocks: Ints, queued: int
) -> int:
    """Queue each block of a leaf whose box is near any phase's point. Return the new length of the queue."""
    low, high = load_boxes(data, leaf_offset)
    near_blocks = near_phases = 0
    for phase in range(len(points)):
        near = at_most(box_gaps(low, high, point_of(points, phase, 0)), radii[_UNROUNDED, phase])
        near_blocks = near_blocks | near
        near_phases = near_phases | (near != 0) << phase
    while near_blocks:
        group = 2 * lowest_bit(near_blocks)
        near_blocks = near_blocks & (near_blocks - 1)
        blocks[queued, _FIRST_TIER] = leaf_offset + BOXES_BYTES + group * GROUP_BYTES
        blocks[queued, _DETAILS] = leaf_offset + details_offset(size, points.shape[1], group)
        blocks[queued, _PHASES] = near_phases
        queued = queued + 1
    return queued


@helper
def _test_first_tier(data: Codes, points: Array, radii: Array, blocks: Ints) -> None:
    """Replace each block's bit for a phase by two, which say for each of its groups whether any entry is near."""
    for row in range(min(_AHEAD, len(blocks))):
        _prefetch(data, blocks[row, _FIRST_TIER], 2 * GROUP_BYTES)
    for row in range(len(blocks)):
        _prefetch(data, blocks[min(row + _AHEAD, len(blocks) - 1), _FIRST_TIER], 2 * GROUP_BYTES)
        first = load_group(data, blocks[row, _FIRST_TIER]) * COARSEST
        second = load_group(data, blocks[row, _FIRST_TIER] + GROUP_BYTES) * COARSEST
        phases = blocks[row, _PHASES]
        near = 0
        while phases:
            phase = lowest_bit(phases)
            phases = phases & (phases - 1)
            point = point_of(points, phase, 0)
            is_first_near = at_most(paired_squares(first - point), radii[0, phase]) != 0
            is_second_near = at_most(paired_squares(second - point), radii[0, phase]) != 0
            near = near | (is_first_near + 2 * is_second_near) << 2 * phase
        blocks[row, _PHASES] = near


@helper
def _queue_groups(data: Codes, points: Array, blocks: Ints, groups: Ints, sums: Array) -> int:
    """Queue each group and phase that passed the first tier, with its sums. Return the length of that queue."""
    count = 0
    for row in range(len(blocks)):
        near = blocks[row, _PHASES]
        while near:
            phase, half = divmod(lowest_bit(near), 2)
            near = near & (near - 1)
            first_tier = blocks[row, _FIRST_TIER] + half * GROUP_BYTES
            details = blocks[row, _DETAILS] + half * details_size(points.shape[1])
            _prefetch(data, details, GROUP_BYTES)
            groups[count, _FIRST_TIER], groups[count, _DETAILS], groups[count, _PHASES] = first_tier, details, phase
            gaps = load_group(data, first_tier) * COARSEST - point_of(points, phase, 0)
            store(sums, count * GROUP, paired_squares(gaps) - residual_squares(gaps))
            count = count + 1
    return count


@helper
def _test_later_tier(
    data: Codes, grid: Array, points: Array, radii: Array, tier: int, groups: Ints, sums: Array
) -> int:
    """Add a tier to the groups' sums. Move those that are still near enough to the front, and return their number.

    The coordinates' gaps add up from tier to tier, while each tier's residual counts only for its own test.
    """
    count = 0
    for row in range(len(groups)):
        first_tier, details, phase = groups[row, _FIRST_TIER], groups[row, _DETAILS], groups[row, _PHASES]
        gaps = tier_gaps(data, details + (tier - 1) * GROUP_BYTES, grid, tier, point_of(points, phase, tier))
        squares = load(sums, row * GROUP, GROUP) + paired_squares(gaps)
        if at_most(squares, radii[tier, phase]):
            _prefetch(data, details + tier * GROUP_BYTES, GROUP_BYTES if tier + 1 < len(grid) else 4 * GROUP)
            store(sums, count * GROUP, squares - residual_squares(gaps))
            groups[count, _FIRST_TIER], groups[count, _DETAILS], groups[count, _PHASES] = first_tier, details, phase
            count = count + 1
    return count


@helper
def _offer_group(
    data: Codes,
    grid: Array,
    parts: Parts,
    radii: Array,
    group: Ints,
    first_sample: int,
    ranges: Ints,
    shortlist: Shortlist,
) -> None:
    """Bound a group's entries as tightly as their codes allow, and offer those within the cutoff to the shortlist."""
    phase = group[_PHASES]
    summed, residual = least_tier_gaps(data, group[_FIRST_TIER], grid, 0, point_of(parts.points, phase, 0))
    offset = group[_DETAILS]
    for tier in range(1, len(grid)):
        more, residual = least_tier_gaps(data, offset, grid, tier, point_of(parts.points, phase, tier))
        summed = summed + more
        offset = offset + GROUP_BYTES
    bounds = bound_from_misfit(misfits(summed + residual, parts.energy_fractions[phase]))
    # No bound is above sqrt(2), so it takes the radius to rule out a group's unused slots.
    near = at_most(bounds, shortlist.cutoff[0]) & at_most(summed + residual, radii[_UNROUNDED, phase])
    while near:
        member = lowest_bit(near)
        near = near & (near - 1)
        start = _position(data, offset + 4 * member) - first_sample - phase
        if global_offset_of(ranges, start) != NOWHERE:
            offer(shortlist, lane(bounds, member), start)


@helper
def _position(data: Codes, offset: int) -> int:
    """Return an entry's position in the segment, which is stored as a little-endian uint32."""
    position = 0
    for byte in range(4):
        position |= (data[offset + byte] & 255) << 8 * byte
    return position
