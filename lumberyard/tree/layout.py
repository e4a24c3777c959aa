"""The layout of a tree's blob: one page for each node, then one page with the directory.

A group is one tier of 16 codes, shaped (8 pairs of coordinates, 16 codes, 2), so that one instruction handles two
coordinates of all 16. A box is the lowest and the highest value of each coordinate in the first tier.
A leaf's page holds, in order:

- the boxes of its blocks: a group of lows and a group of highs;
- its blocks, each two groups of the first tier;
- for each of those groups that has an entry, its *details*: a group for each later tier, then 16 uint32 positions.
"""

from typing import NamedTuple

from lumberyard._util.arrays import Array, Bytes, Codes, Ints
from lumberyard.compiled.jit import helper
from lumberyard.encoding.basis import MAX_CODE, TIER, Basis

GROUP = 16
GROUP_BYTES = GROUP * TIER
BOXES_BYTES = 2 * GROUP_BYTES
BLOCK_ENTRIES = 2 * GROUP
# The code value in unused slots. Every real point has norm 1 at most, so such a slot is beyond any search's radius.
FAR = -MAX_CODE

MAX_STRIDE = 8
MAX_WINDOW = 1 << 18


class EntrySpec(NamedTuple):
    """Which subsequences a tree indexes, and how many tiers their codes have.

    Only every `stride`-th subsequence is an entry. Entries have `length` samples, a little fewer than a window, so that
    each window contains exactly one entry.
    """

    length: int
    stride: int
    tiers: int

    @classmethod
    def of(cls, window: int, whole: bool) -> "EntrySpec":
        if whole:
            return cls(window, 1, 5)
        stride = min(MAX_STRIDE, window // 4)
        return cls(window - stride + 1, stride, 2)


class Nodes(NamedTuple):
    """A tree's nodes in preorder: a node's first child is the next node."""

    starts: Ints  # the node holds the entries from start to stop, counted in leaf order
    stops: Ints
    depths: Ints
    letters: Ints  # the index of the symbol that its children refine, or LEAF, or PAGED
    bits: Bytes  # (nodes, symbols): how many leading bits of each symbol make its word
    symbols: Bytes  # the symbols of one of its entries, with all 8 bits


LEAF = -1
PAGED = -2  # a node whose entries all have one word, so it is halved by position instead


class Directory(NamedTuple):
    """All that a search needs before it reads a leaf. The field names are part of the stored format."""

    basis: Basis
    root: Bytes  # the root node's record
    letters: Codes  # this field and the next two have an item for each node, in preorder
    split_bits: Bytes  # how many bits of the refined symbol the node's children have
    second_children: Array
    leaf_sizes: Array
    leaf_pages: Array
    region_starts: Ints  # each region's first entry
    boxes: Codes  # (groups of leaves, lows and highs, group)
    centres: Codes  # (groups of leaves, group): each leaf's centroid, which is its mean code

    def to_arrays(self) -> dict[str, Array]:
        return {**self.basis._asdict(), **dict(zip(self._fields[1:], self[1:], strict=True))}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> "Directory":
        return cls(Basis._make(arrays[name] for name in Basis._fields), *(arrays[name] for name in cls._fields[1:]))


@helper
def in_group(member: int, coordinate: int) -> int:
    """Return the byte offset of one coordinate of one code in a run of groups."""
    return member // GROUP * GROUP_BYTES + coordinate // 2 * 2 * GROUP + member % GROUP * 2 + coordinate % 2


@helper
def group_count(entries: int) -> int:
    """Return how many first-tier groups a leaf has. Blocks are whole, so the number is even."""
    return (entries + BLOCK_ENTRIES - 1) // BLOCK_ENTRIES * 2


@helper
def details_size(tiers: int) -> int:
    """Return the bytes that the later tiers and the positions of one group take."""
    return (tiers - 1) * GROUP_BYTES + 4 * GROUP


@helper
def details_offset(entries: int, tiers: int, group: int) -> int:
    """Return where a group's details begin in the page of a leaf with this many entries."""
    return BOXES_BYTES + group_count(entries) * GROUP_BYTES + group * details_size(tiers)
