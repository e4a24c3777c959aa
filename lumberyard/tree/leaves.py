"""Packing leaves into pages. Entries are ordered so that each block of codes has a tight bounding box."""

import numpy as np

from lumberyard._util.arrays import Bytes, Codes, Ints
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.vectors import astype, filled, lane, load, maximum, minimum, store
from lumberyard.encoding.basis import TIER
from lumberyard.encoding.codes import Entries
from lumberyard.tree.layout import (
    BLOCK_ENTRIES,
    BOXES_BYTES,
    FAR,
    GROUP,
    GROUP_BYTES,
    details_offset,
    group_count,
    in_group,
)


@kernel
def pack_leaves(entries: Entries, order: Ints, edges: Ints) -> tuple[Bytes, Ints, Codes]:
    """Lay out leaf i from the entries `order[edges[i] : edges[i + 1]]`.

    Return the pages end to end, the pages' edges, and each leaf's lowest, highest and mean code.
    """
    tiers = entries.codes.shape[1] // TIER
    page_edges = np.zeros(len(edges), np.int64)
    for leaf in range(len(edges) - 1):
        size = edges[leaf + 1] - edges[leaf]
        page_edges[leaf + 1] = page_edges[leaf] + details_offset(size, tiers, -(-size // GROUP))
    pages = np.zeros(page_edges[-1], np.uint8)
    leaf_stats = np.empty((len(edges) - 1, 3, TIER), np.int8)
    block_stats = np.empty((3, TIER), np.int8)
    spare = np.empty(GROUP * BLOCK_ENTRIES, np.int64)
    tally = np.empty(257, np.int64)

    for leaf in range(len(edges) - 1):
        members = order[edges[leaf] : edges[leaf + 1]]
        page = pages[page_edges[leaf] : page_edges[leaf + 1]]
        _cluster(entries.codes, members, spare, tally)
        _code_stats(entries.codes, members, leaf_stats[leaf])
        for offset in range(details_offset(len(members), tiers, 0)):
            page[offset] = FAR
        for block in range(group_count(len(members)) // 2):
            _code_stats(entries.codes, members[block * BLOCK_ENTRIES : (block + 1) * BLOCK_ENTRIES], block_stats)
            for coordinate in range(TIER):
                page[in_group(block, coordinate)] = block_stats[0, coordinate]
                page[GROUP_BYTES + in_group(block, coordinate)] = block_stats[1, coordinate]
        for slot, member in enumerate(members):
            for coordinate in range(TIER):
                page[BOXES_BYTES + in_group(slot, coordinate)] = entries.codes[member, coordinate]
            details = details_offset(len(members), tiers, slot // GROUP)
            code = entries.codes[member]
            for tier in range(1, tiers):
                for coordinate in range(TIER):
                    page[details + in_group(slot % GROUP, coordinate)] = code[tier * TIER + coordinate]
                details += GROUP_BYTES
            for byte in range(4):
                page[details + 4 * (slot % GROUP) + byte] = entries.positions[member] >> 8 * byte
    return pages, page_edges, leaf_stats


@helper
def _code_stats(codes: Codes, members: Ints, stats: Codes) -> None:
    """Write the members' lowest, highest and mean first-tier code into the three rows of `stats`."""
    low = high = load(codes, members[0] * codes.shape[1], TIER)
    sums = filled(np.float32(0), TIER)
    for member in members:
        code = load(codes, member * codes.shape[1], TIER)
        low = minimum(low, code)
        high = maximum(high, code)
        sums = sums + astype(code, np.float32)
    store(stats, 0, low)
    store(stats, TIER, high)
    for coordinate in range(TIER):
        stats[2, coordinate] = np.rint(lane(sums, coordinate) / len(members))


@helper
def _cluster(codes: Codes, members: Ints, spare: Ints, tally: Ints) -> None:
    """Reorder the members as the cells of a k-d tree, each cell being one block."""
    cell = GROUP * BLOCK_ENTRIES
    while cell > BLOCK_ENTRIES:
        for start in range(0, len(members) - cell // 2, cell):
            part = members[start : start + cell]
            _sort_by(codes, part, _widest_coordinate(codes, part), spare, tally)
        cell //= 2


@helper
def _widest_coordinate(codes: Codes, members: Ints) -> int:
    """Return the first-tier coordinate in which the members' codes vary most."""
    sums = squares = filled(np.float32(0), TIER)
    for member in members:
        code = astype(load(codes, member * codes.shape[1], TIER), np.float32)
        sums = sums + code
        squares = squares + code * code
    spread = squares - sums * sums / len(members)
    widest = 0
    for coordinate in range(TIER):
        if lane(spread, coordinate) > lane(spread, widest):
            widest = coordinate
    return widest


@helper
def _sort_by(codes: Codes, members: Ints, coordinate: int, spare: Ints, tally: Ints) -> None:
    """Sort the members in place by one coordinate, with a counting sort."""
    for value in range(len(tally)):
        tally[value] = 0
    for row, member in enumerate(members):
        spare[row] = member
        tally[codes[member, coordinate] + 129] += 1
    for value in range(1, len(tally)):
        tally[value] += tally[value - 1]
    for member in spare[: len(members)]:
        value = codes[member, coordinate] + 128
        members[tally[value]] = member
        tally[value] += 1


def as_groups(codes: Codes) -> Codes:
    """Return rows of one tier rearranged as groups, with `FAR` in the unused slots."""
    padded = np.pad(codes, ((0, -len(codes) % GROUP), (0, 0)), constant_values=FAR)
    return padded.reshape(-1, GROUP, TIER // 2, 2).transpose(0, 2, 1, 3).reshape(-1, GROUP_BYTES)


def from_groups(groups: Codes) -> Codes:
    """Return the rows that `as_groups` rearranged, including its padding."""
    return groups.reshape(-1, TIER // 2, GROUP, 2).transpose(0, 2, 1, 3).reshape(-1, TIER)


def unpack_leaf(page: Bytes, entries: int, tiers: int) -> tuple[Ints, Codes, Codes, Codes]:
    """Return the positions and codes of a leaf's entries, and the low and high corners of their blocks' boxes."""
    boxes, first_tier, details = np.split(page.view(np.int8), [BOXES_BYTES, details_offset(entries, tiers, 0)])
    *later_tiers, positions = np.hsplit(details.reshape(-(-entries // GROUP), -1), np.arange(1, tiers) * GROUP_BYTES)
    codes = np.hstack([from_groups(tier)[:entries] for tier in (first_tier, *later_tiers)])
    lows, highs = from_groups(boxes).reshape(2, GROUP, TIER)[:, np.arange(entries) // BLOCK_ENTRIES]
    return positions.ravel().view(np.uint32)[:entries].astype(np.int64), codes, lows, highs
