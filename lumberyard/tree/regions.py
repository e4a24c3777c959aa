"""A tree is built in regions: ranges of iSAX words of about equal weight, each independent of the others."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lumberyard.arrays import Bytes, Codes, Ints
from lumberyard.encoding.basis import WORD_LENGTH, Basis
from lumberyard.encoding.codes import Entries
from lumberyard.store.packing import pack
from lumberyard.threads import CORES, parallel_map
from lumberyard.tree.layout import LEAF, Directory, Nodes
from lumberyard.tree.leaves import as_groups, pack_leaves
from lumberyard.tree.splitting import grow

_ROOTS_A_REGION = 4  # at least; more would even out the weights further


class Region(NamedTuple):
    subtrees: list[Nodes]  # one for each of its roots, each counting entries and depths from 0
    pages: list[Bytes]
    outlines: Codes


def build_region(entries: Entries, root_edges: Ints, root_bits: Bytes, basis: Basis, leaf_entries: int) -> Region:
    """Grow and pack the subtrees of one region. Root i holds the entries between edges i and i + 1."""
    order = np.arange(len(entries.positions))
    subtrees, leaf_edges = [], [np.zeros(1, np.int64)]
    for (start, stop), bits in zip(pairwise(root_edges), root_bits, strict=True):
        nodes = grow(entries.symbols, order[start:stop], bits, basis.breakpoints, leaf_entries)
        subtrees.append(nodes)
        leaf_edges.append(start + nodes.stops[nodes.letters == LEAF])
    pages, page_edges, outlines = pack_leaves(entries, order, np.concatenate(leaf_edges))
    return Region(subtrees, np.split(pages, page_edges[1:-1]), outlines)


def tree_pages(entries: Entries, kept: Ints, basis: Basis, leaf_entries: int, region_entries: int) -> Iterator[Bytes]:
    """The pages of the tree over the `kept` entries. Only a few regions are in memory at a time."""
    root_entries = max(region_entries // _ROOTS_A_REGION, leaf_entries)
    top = grow(entries.symbols, kept, np.zeros(WORD_LENGTH, np.uint8), basis.breakpoints, root_entries)
    roots = np.flatnonzero(top.letters == LEAF)
    edges = np.append(top.starts[roots], len(kept))
    shares = np.linspace(0, len(kept), -(-len(kept) // region_entries) + 1)
    borders = np.unique(np.searchsorted(edges, shares))

    def build(border: tuple[int, int]) -> Region:
        first, last = border
        members = entries.select(kept[edges[first] : edges[last]])
        own_edges = edges[first : last + 1] - edges[first]
        return build_region(members, own_edges, top.bits[roots[first:last]], basis, leaf_entries)

    subtrees, outlines = [], []
    tasks = list(pairwise(borders))
    for first in range(0, len(tasks), 4 * CORES):
        for region in parallel_map(build, tasks[first : first + 4 * CORES]):
            subtrees += region.subtrees
            outlines.append(region.outlines)
            yield from region.pages

    lows, highs, centres = map(as_groups, np.concatenate(outlines).swapaxes(0, 1))
    directory = Directory(basis, _graft(top, subtrees), edges[borders[:-1]], np.stack([lows, highs], axis=1), centres)
    yield pack(directory.to_arrays())


def _graft(top: Nodes, subtrees: list[Nodes]) -> Nodes:
    """Replace each leaf of `top` by its subtree."""
    parts, remaining = [], iter(subtrees)
    for node, (start, depth, letter) in enumerate(zip(top.starts, top.depths, top.letters, strict=True)):
        if letter == LEAF:
            nodes = next(remaining)
            parts.append(Nodes(nodes.starts + start, nodes.stops + start, nodes.depths + depth, *nodes[3:]))
        else:
            parts.append(Nodes._make(column[node : node + 1] for column in top))
    return Nodes._make(np.concatenate(column) for column in zip(*parts, strict=True))
