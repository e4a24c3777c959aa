"""Following iSAX words from a tree's root down to its leaves."""

from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Bytes, Codes, Ints
from lumberyard.compiled.jit import helper, kernel
from lumberyard.tree.layout import LEAF, PAGED, Directory, Nodes
from lumberyard.tree.nodes import second_children

_NONE = np.empty(0, np.int64)
_SYMBOL_BITS = 8


class Routes(NamedTuple):
    """How each node, in preorder, chooses between its children. A `Directory` stores the first three fields."""

    letters: Codes
    split_bits: Bytes
    second_children: Array
    leaf_numbers: Ints  # meaningful only for the nodes that are leaves

    @classmethod
    def of(cls, nodes: Nodes) -> "Routes":
        letters = nodes.letters.astype(np.int8)
        first_child_bits = np.roll(nodes.bits, -1, axis=0)
        split_bits = first_child_bits[np.arange(len(letters)), letters.clip(0)]
        return cls(letters, split_bits, second_children(nodes).astype(np.uint32), _leaf_numbers(letters))

    @classmethod
    def stored_in(cls, directory: Directory) -> "Routes":
        return cls(directory.letters, directory.split_bits, directory.second_children, _leaf_numbers(directory.letters))

    def leaves_of(self, words: Bytes, positions: Ints = _NONE, dividers: Ints = _NONE) -> Ints:
        """Return the number of one leaf for each word.

        No word can choose between the children of a paged node. An entry goes to the second child if its position is
        at least `dividers[node]`. Without dividers, every word goes to the first child.
        """
        return _leaves_of(self, words, positions, dividers)

    def leaves_with_prefix(self, word: Bytes, bits: int) -> Ints:
        """Return, in order, all leaves that may hold a word whose symbols begin with the same `bits` bits as these."""
        return _leaves_with_prefix(self, word[None], int(bits))


def _leaf_numbers(letters: Codes) -> Ints:
    return np.cumsum(letters == LEAF) - 1


@helper
def _descend(routes: Routes, node: int, words: Bytes, row: int, bits: int) -> int:
    """Follow `words[row]` down from a node, and return the first node at which the word cannot choose a child.

    That is a leaf, a paged node, or a node that splits by a later bit than the first `bits` of a symbol.
    """
    while routes.letters[node] > LEAF and routes.split_bits[node] <= bits:
        symbol = words[row, routes.letters[node]]
        is_second = symbol >> (_SYMBOL_BITS - routes.split_bits[node]) & 1 == 1
        node = _child(routes, node, is_second)
    return node


@helper
def _child(routes: Routes, node: int, is_second: bool) -> int:
    return np.int64(routes.second_children[node]) if is_second else node + 1  # type: ignore[return-value]


@kernel
def _leaves_of(routes: Routes, words: Bytes, positions: Ints, dividers: Ints) -> Ints:
    leaves = np.empty(len(words), np.int64)
    for row in range(len(words)):
        node = 0
        while True:
            node = _descend(routes, node, words, row, _SYMBOL_BITS)
            if routes.letters[node] != PAGED:
                break
            node = _child(routes, node, len(dividers) > 0 and positions[row] >= dividers[node])
        leaves[row] = routes.leaf_numbers[node]
    return leaves


@kernel
def _leaves_with_prefix(routes: Routes, words: Bytes, bits: int) -> Ints:
    leaves = []
    pending = [0]
    while pending:
        node = _descend(routes, pending.pop(), words, 0, bits)
        if routes.letters[node] == LEAF:
            leaves.append(routes.leaf_numbers[node])
        else:
            pending.append(_child(routes, node, True))
            pending.append(_child(routes, node, False))
    return np.array(leaves)
