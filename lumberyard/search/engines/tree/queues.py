"""Testing the codes of leaves against some points, tier by tier. `kernels.py` says what those are.

The blocks whose boxes are near enough wait in a queue. Each tier then makes one pass over the queue, and so knows which
memory it will need next. The points are called phases, though in a batch of whole series each is a query's own.
"""

import math

import numpy as np

from lumberyard._util.arrays import Array, Codes, Ints
from lumberyard.compiled.jit import helper, routine
from lumberyard.compiled.vectors import (
    Vector,
    at_most,
    filled,
    keep,
    lane,
    load,
    lowest_bit,
    paired_squares,
    prefetch,
    store,
)
from lumberyard.encoding.basis import COARSEST, TIER, UNIT
from lumberyard.encoding.bounds import bound_from_misfit, least_part_correlation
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
from lumberyard.tree.layout import BOXES_BYTES, GROUP, GROUP_BYTES, details_offset, details_size, in_group

Queues = tuple[Ints, Ints, Array]  # what `new_queues` returns

MOST_QUEUED = 48  # blocks. More would wait too long for a tighter cutoff, and would leave the first-level cache.
LEAVES_AHEAD = 4
# A queue's row has where a block's or a group's first tier begins, where its details do, and what to test it for:
# a bit for each phase if it is a block, and one phase's number if it is a group.
_FIRST_TIER, _DETAILS, PHASES = range(3)
_UNROUNDED = -1  # the last row of the radii


@routine
def new_points(phases: int, tiers: int) -> Array:
    """Return room for points, which begins at a cache line."""
    room = np.empty(phases * tiers * GROUP_BYTES + 32, np.int16)
    skipped = -np.int64(room.ctypes.data) % 64 // 2
    return room[skipped : skipped + len(room) - 32].reshape(phases, tiers, GROUP_BYTES)


@routine
def new_queues(phases: int) -> Queues:
    """Return the queue of blocks, that of groups, and room for the squared distances so far of the groups' entries."""
    blocks = MOST_QUEUED + GROUP
    groups = 2 * phases * blocks
    return np.empty((blocks, 3), np.int64), np.empty((groups, 3), np.int64), np.empty(groups * GROUP, np.int32)


@helper
def set_radii(radii: Array, phase: int, cutoff: float, energy_fraction: float, grid: Array) -> None:
    """Set the squared distances from a phase's point within which an entry may match.

    Row t is for the codes up to tier t, with room for the most that rounding can have moved those. The last row is
    for distances from which the rounding has been taken.
    """
    radius = math.sqrt(2.0 - 2.0 * least_part_correlation(cutoff, energy_fraction)) / UNIT
    rounding = ((COARSEST + 1) / 2) ** 2  # of a residual
    for tier in range(len(grid)):
        for coordinate in range(TIER - 1):
            rounding += ((grid[tier, 0, in_group(0, coordinate)] + 1) / 2) ** 2
        radii[tier, phase] = (radius + math.sqrt(rounding)) ** 2 + 1.0
    radii[_UNROUNDED, phase] = radius**2 + 1.0


@helper
def prefetch_boxes(data: Codes, leaf_offset: int) -> None:
    _prefetch(data, leaf_offset, BOXES_BYTES)


@helper
def _prefetch(data: Codes, offset: int, size: int) -> None:
    for line in range(0, size, 64):
        prefetch(data, offset + line)


@helper
def queue_blocks(
    data: Codes, leaf_offset: int, size: int, points: Array, phases: int, radii: Array, blocks: Ints, queued: int
) -> int:
    """Queue each block of a leaf whose box is near any of the `phases`, given as bits. Return the queue's length."""
    low, high = load_boxes(data, leaf_offset)
    near_blocks = 0
    near_phases = filled(np.uint32(0), GROUP)  # of each block
    while phases:
        phase = lowest_bit(phases)
        phases = phases & (phases - 1)
        near = at_most(box_gaps(low, high, point_of(points, phase, 0)), radii[_UNROUNDED, phase])
        near_blocks = near_blocks | near
        near_phases = near_phases | keep(filled(np.uint32(1 << phase), GROUP), near)
    while near_blocks:
        group = 2 * lowest_bit(near_blocks)
        near_blocks = near_blocks & (near_blocks - 1)
        blocks[queued, _FIRST_TIER] = leaf_offset + BOXES_BYTES + group * GROUP_BYTES
        blocks[queued, _DETAILS] = leaf_offset + details_offset(size, points.shape[1], group)
        blocks[queued, PHASES] = lane(near_phases, group // 2)
        _prefetch(data, blocks[queued, _FIRST_TIER], 2 * GROUP_BYTES)
        queued = queued + 1
    return queued


@helper
def pass_tiers(
    data: Codes, grid: Array, points: Array, radii: Array, blocks: Ints, groups: Ints, sums: Array
) -> tuple[int, int]:
    """Queue the blocks' groups that have an entry near enough in all tiers. Return how many, and the groups read."""
    _test_first_tier(data, points, radii, blocks)
    count = _queue_groups(data, points, blocks, groups, sums)
    groups_read = 2 * len(blocks)
    for tier in range(1, len(grid)):
        groups_read += count
        count = _test_later_tier(data, grid, points, radii, tier, groups[:count], sums)
    return count, groups_read


@helper
def _test_first_tier(data: Codes, points: Array, radii: Array, blocks: Ints) -> None:
    """Replace each block's bit for a phase by two, which say for each of its groups whether any entry is near."""
    for row in range(len(blocks)):
        first = load_group(data, blocks[row, _FIRST_TIER]) * COARSEST
        second = load_group(data, blocks[row, _FIRST_TIER] + GROUP_BYTES) * COARSEST
        phases = blocks[row, PHASES]
        near = 0
        while phases:
            phase = lowest_bit(phases)
            phases = phases & (phases - 1)
            point = point_of(points, phase, 0)
            is_first_near = at_most(paired_squares(first - point), radii[0, phase]) != 0
            is_second_near = at_most(paired_squares(second - point), radii[0, phase]) != 0
            near = near | (is_first_near + 2 * is_second_near) << 2 * phase
        blocks[row, PHASES] = near


@helper
def _queue_groups(data: Codes, points: Array, blocks: Ints, groups: Ints, sums: Array) -> int:
    """Queue each group and phase that passed the first tier, with its sums. Return the length of that queue."""
    count = 0
    for row in range(len(blocks)):
        near = blocks[row, PHASES]
        while near:
            phase, half = divmod(lowest_bit(near), 2)
            near = near & (near - 1)
            first_tier = blocks[row, _FIRST_TIER] + half * GROUP_BYTES
            details = blocks[row, _DETAILS] + half * details_size(points.shape[1])
            _prefetch(data, details, GROUP_BYTES)
            groups[count, _FIRST_TIER], groups[count, _DETAILS], groups[count, PHASES] = first_tier, details, phase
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
        first_tier, details, phase = groups[row, _FIRST_TIER], groups[row, _DETAILS], groups[row, PHASES]
        gaps = tier_gaps(data, details + (tier - 1) * GROUP_BYTES, grid, tier, point_of(points, phase, tier))
        squares = load(sums, row * GROUP, GROUP) + paired_squares(gaps)
        if at_most(squares, radii[tier, phase]):
            _prefetch(data, details + tier * GROUP_BYTES, GROUP_BYTES if tier + 1 < len(grid) else 4 * GROUP)
            store(sums, count * GROUP, squares - residual_squares(gaps))
            groups[count, _FIRST_TIER], groups[count, _DETAILS], groups[count, PHASES] = first_tier, details, phase
            count = count + 1
    return count


@helper
def bound_group(
    data: Codes, grid: Array, points: Array, radii: Array, group: Ints, energy_fraction: float
) -> tuple[Vector, int]:
    """Return bounds for a queued group's entries, as tight as their codes allow, and a bit for each within the radius.

    No bound is above sqrt(2), so only the radius is sure to rule out a group's unused slots.
    """
    phase = group[PHASES]
    summed, residual = least_tier_gaps(data, group[_FIRST_TIER], grid, 0, point_of(points, phase, 0))
    for tier in range(1, len(grid)):
        offset = group[_DETAILS] + (tier - 1) * GROUP_BYTES
        more, residual = least_tier_gaps(data, offset, grid, tier, point_of(points, phase, tier))
        summed = summed + more
    squares = summed + residual
    return bound_from_misfit(misfits(squares, energy_fraction)), at_most(squares, radii[_UNROUNDED, phase])


@helper
def position_of(data: Codes, tiers: int, group: Ints, member: int) -> int:
    """Return the position in the segment of one entry of a queued group. It is stored as a little-endian uint32."""
    offset = group[_DETAILS] + (tiers - 1) * GROUP_BYTES + 4 * member
    position = 0
    for byte in range(4):
        position |= (data[offset + byte] & 255) << 8 * byte
    return position
