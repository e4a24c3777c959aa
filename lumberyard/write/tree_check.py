"""Checking a stored tree against its own invariants and against the samples."""

from itertools import pairwise

import numpy as np

from lumberyard._util.arrays import Codes, Ints
from lumberyard._util.progress import Progress
from lumberyard._util.threads import parallel_map
from lumberyard.encoding.basis import MAX_CODE, TIER, UNIT, WORD_LENGTH, Basis
from lumberyard.encoding.codes import Entries, encode, project
from lumberyard.snapshot.segment import Segment
from lumberyard.snapshot.tree import Tree
from lumberyard.store import Traffic
from lumberyard.store.manifest import Settings
from lumberyard.tree.layout import LEAF, Nodes
from lumberyard.tree.leaves import from_groups
from lumberyard.write.blobs.trees import entry_positions

_LEAVES_A_TASK = 64


def tree_fault(segment: Segment, tree: Tree, settings: Settings, progress: Progress) -> str | None:
    """Return a description of the tree's first fault, or None if it is sound."""
    leaf_directory = tree.leaf_directory(Traffic())
    nodes = tree.nodes()
    directory = leaf_directory.directory
    sizes = leaf_directory.leaf_sizes
    leaf_nodes = np.flatnonzero(nodes.letters == LEAF)
    node_sizes = (nodes.stops - nodes.starts)[leaf_nodes]
    is_listed_alike = np.array_equal(nodes.letters, directory.letters) and np.array_equal(node_sizes, sizes)
    if not is_listed_alike or not _nodes_nest(nodes, directory.second_children.astype(np.int64)):
        return "its nodes do not divide their entries and words between their children"
    leaf_lows, leaf_highs = (from_groups(directory.boxes[:, side]) for side in (0, 1))
    expected = entry_positions(segment.contents(Traffic()).spans, tree.entry_spec, settings.whole)
    is_listed = np.zeros(len(expected), np.bool_)

    def leaf_fault(leaves: range) -> str | None:
        unpacked = [tree.leaf(leaf, Traffic()) for leaf in leaves]
        positions, codes, lows, highs = map(np.concatenate, zip(*unpacked, strict=True))
        progress.advance(segment.record.length * len(leaves) / len(sizes))
        owners = np.repeat(leaves, sizes[leaves])
        rows = expected.searchsorted(positions).clip(max=len(expected) - 1)
        if (expected[rows] != positions).any():
            return "a leaf names a window that does not exist"
        is_listed[rows] = True
        lows = np.maximum(lows, leaf_lows[owners])
        highs = np.minimum(highs, leaf_highs[owners])
        if ((codes[:, :TIER] < lows) | (codes[:, :TIER] > highs)).any():
            return "a code lies outside its box"
        return _encoding_fault(segment, directory.basis, positions, codes, nodes, leaf_nodes[owners])

    tasks = [range(*ends) for ends in pairwise([*range(0, len(sizes), _LEAVES_A_TASK), len(sizes)])]
    if fault := next(filter(None, parallel_map(leaf_fault, tasks)), None):
        return fault
    usable = encode(segment.samples, directory.basis, Entries.empty(expected[~is_listed], tree.entry_spec.tiers))
    return "a window is missing from it, or is in it twice" if len(usable) or is_listed.sum() != sizes.sum() else None


def _encoding_fault(
    segment: Segment, basis: Basis, positions: Ints, codes: Codes, nodes: Nodes, leaves: Ints
) -> str | None:
    """Return a fault if a code or a leaf's word does not fit its window.

    This allows for another processor's rounding, which may put a value on the other side of a border.
    """
    points = project(segment.samples, positions, basis.vectors, basis.breakpoints)[0]
    if (np.abs((points / (basis.steps * UNIT)).clip(-MAX_CODE, MAX_CODE) - codes) > 0.501).any():
        return "a code does not describe its window"
    coordinates = np.delete(points, TIER - 1, axis=1)[:, :WORD_LENGTH]
    low, high = basis.cells(nodes.symbols[leaves], nodes.bits[leaves])
    if ((coordinates < low - 1e-9) | (coordinates > high + 1e-9)).any():
        return "an entry is in a leaf that does not have its word"
    return None


def _nodes_nest(nodes: Nodes, second_children: Ints) -> bool:
    """Return whether each node's two children share out its entries and refine its word."""
    parents = np.flatnonzero(nodes.letters != LEAF)
    first = parents + 1
    second = second_children[parents].clip(max=len(nodes.starts) - 1)
    divides = (nodes.starts[first] == nodes.starts[parents]) & (nodes.stops[second] == nodes.stops[parents])
    spare_bits = 8 - nodes.bits[parents].astype(np.int64)
    return bool(divides.all()) and all(
        (nodes.bits[child] >= nodes.bits[parents]).all()
        and (nodes.symbols[child] >> spare_bits == nodes.symbols[parents] >> spare_bits).all()
        for child in (first, second)
    )
