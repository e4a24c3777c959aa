"""The pages of a region: its leaves, and then its directory.

A leaf's codes lie close together, so four bits tell where a coordinate lies between the leaf's lowest and highest.
That makes room for twice a tree's coordinates, and each candidate that those spare is a page of samples less.
A leaf's page holds, in order:

- each coordinate's lowest code, as int8, and then each one's step, in units, as uint8;
- for each 16 entries, a group for each pair of tiers, the first tier in the low four bits; then 16 uint32 numbers.

A directory's page holds each leaf's size, as uint16, and then each leaf's *centre*: its mean *point*. A point is the
first two tiers of a code. Entries are divided into regions and cells by their points.
"""

from typing import Any

import numpy as np

from lumberyard._util.arrays import Array, Bytes, Codes, Ints
from lumberyard.compiled.jit import helper, kernel
from lumberyard.encoding.basis import MAX_CODE, TIER, UNIT, Basis
from lumberyard.tree.layout import GROUP, in_group

POINT = 2 * TIER
DIRECTORY_ROW = 2 + POINT  # bytes for each leaf
_TOP_NIBBLE = 15


def units_of(basis: Basis, columns: int) -> Ints:
    """Return the steps of a code's first columns. All residuals but the last get 0, as later columns hold them."""
    steps = basis.steps[:columns].copy()
    steps[TIER - 1 : -1 : TIER] = 0
    return steps


def points_of(codes: Codes, basis: Basis) -> Array:
    return codes[:, :POINT] * (units_of(basis, POINT) * UNIT).astype(np.float32)


@helper
def group_size(columns: int) -> int:
    """Return the bytes that 16 entries take in a leaf."""
    return GROUP * (columns // 2 + 4)


@helper
def leaf_size(entries: Any, columns: int) -> Any:
    """Return the bytes of a leaf with this many entries, or of each of several."""
    return 2 * columns + (entries + GROUP - 1) // GROUP * group_size(columns)


def region_pages(codes: Codes, numbers: Array, order: Ints, edges: Ints, basis: Basis) -> tuple[list[Bytes], Codes]:
    """Return the page and the centre of each leaf, where leaf i has the entries `order[edges[i] : edges[i + 1]]`."""
    page_edges = np.cumulative_sum(leaf_size(np.diff(edges), codes.shape[1]), include_initial=True)
    content = np.zeros(page_edges[-1], np.uint8)
    centres = np.empty((len(edges) - 1, POINT), np.int8)
    _pack_leaves(codes, numbers, order, edges, units_of(basis, codes.shape[1]), content, page_edges, centres)
    return np.split(content, page_edges[1:-1]), centres


def numbers_in(page: Bytes, entries: int, columns: int) -> Array:
    """Return the numbers of a leaf's entries."""
    return page[2 * columns :].reshape(-1, group_size(columns))[:, -4 * GROUP :].ravel().view("<u4")[:entries]


def pack_directory(sizes: Ints, centres: Codes) -> Bytes:
    return np.concatenate([sizes.astype("<u2").view(np.uint8), centres.ravel().view(np.uint8)])


def unpack_directory(page: Bytes) -> tuple[Ints, Codes]:
    leaves = len(page) // DIRECTORY_ROW
    return page[: 2 * leaves].view("<u2").astype(np.int64), page[2 * leaves :].view(np.int8).reshape(leaves, POINT)


@kernel
def _pack_leaves(
    codes: Codes, numbers: Array, order: Ints, edges: Ints, units: Ints, content: Bytes, starts: Ints, centres: Codes
) -> None:
    columns = codes.shape[1]
    lows = np.empty(columns, np.int32)
    highs = np.empty(columns, np.int32)
    sums = np.empty(columns, np.int32)
    scales = np.empty(columns, np.float32)
    nibbles = np.empty(columns, np.uint8)
    for leaf in range(len(centres)):
        members = order[edges[leaf] : edges[leaf + 1]]
        page = content[starts[leaf] : starts[leaf + 1]]
        _measure_columns(codes, members, lows, highs, sums)
        for column in range(columns):
            step = min(-((lows[column] - highs[column]) * units[column] // _TOP_NIBBLE), 255)
            page[column] = lows[column]
            page[columns + column] = step
            scales[column] = units[column] / max(step, 1)
        for column in range(POINT):
            centres[leaf, column] = np.rint(sums[column] / len(members))

        for slot, member in enumerate(members):
            for column in range(columns):
                place = np.float32(codes[member, column] - lows[column]) * scales[column]
                nibbles[column] = np.int32(min(place + np.float32(0.5), np.float32(_TOP_NIBBLE)))
            offset = 2 * columns + slot // GROUP * group_size(columns)
            for first in range(0, columns, 2 * TIER):
                for column in range(TIER):
                    both = nibbles[first + column] | nibbles[first + TIER + column] << 4
                    page[offset + in_group(slot % GROUP, column)] = both
                offset += GROUP * TIER
            for byte in range(4):
                page[offset + 4 * (slot % GROUP) + byte] = numbers[member] >> 8 * byte


@helper
def _measure_columns(codes: Codes, members: Ints, lows: Array, highs: Array, sums: Array) -> None:
    """Write the lowest, the highest and the sum of each column of the members' codes."""
    for column in range(len(sums)):
        lows[column] = MAX_CODE
        highs[column] = -MAX_CODE
        sums[column] = 0
    for member in members:
        for column in range(len(sums)):
            value = np.int32(codes[member, column])
            lows[column] = min(lows[column], value)
            highs[column] = max(highs[column], value)
            sums[column] += value
