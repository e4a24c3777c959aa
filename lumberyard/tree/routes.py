"""Following words from a tree's root to their leaves."""

from typing import Any, NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Bytes, Codes, Ints
from lumberyard.compiled.jit import kernel
from lumberyard.tree.layout import LEAF, PAGED, Directory, Nodes
from lumberyard.tree.nodes import second_children

_NONE = np.empty(0, np.int64)


class Routes(NamedTuple):
    """For each node, in preorder. A `Directory` stores the first three."""

    letters: Codes
    split_bits: Bytes
    second_children: Array
    leaf_numbers: Ints

    @classmethod
    def of(cls, nodes: Nodes) -> "Routes":
        letters = nodes.letters.astype(np.int8)
        split_bits = np.roll(nodes.bits, -1, axis=0)[np.arange(len(letters)), letters.clip(0)]
        return cls(letters, split_bits, second_children(nodes).astype(np.uint32), _numbered(letters))

    @classmethod
    def stored_in(cls, directory: Directory) -> "Routes":
        return cls(directory.letters, directory.split_bits, directory.second_children, _numbered(directory.letters))

    def leaves_of(self, words: Bytes, positions: Ints = _NONE, dividers: Ints = _NONE) -> Ints:
        """A paged node's second child takes the positions from its divider on. Without dividers, it takes none."""
        return _descend(self, words, positions, dividers)


def _numbered(letters: Codes) -> Ints:
    return np.cumsum(letters == LEAF) - 1


@kernel
def _descend(routes: Routes, words: Bytes, positions: Ints, dividers: Ints) -> Ints:
    leaves = np.empty(len(words), np.int64)
    for row in range(len(words)):
        node: Any = 0
        while routes.letters[node] != LEAF:
            letter = routes.letters[node]
            if letter == PAGED:
                is_second = len(dividers) > 0 and positions[row] >= dividers[node]
            else:
                is_second = words[row, letter] >> (8 - routes.split_bits[node]) & 1 == 1
            node = np.int64(routes.second_children[node]) if is_second else node + 1
        leaves[row] = routes.leaf_numbers[node]
    return leaves
