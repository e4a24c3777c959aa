"""A stored tree."""

from typing import NamedTuple

import numpy as np

from lumberyard.arrays import Bytes, Ints
from lumberyard.store import Pages, Traffic
from lumberyard.store.packing import unpack
from lumberyard.tree.layout import LEAF, Directory, Shape


class Routes(NamedTuple):
    """What it takes to follow a word from the root to its leaf."""

    letters: Ints
    bits: Bytes
    second_children: Ints
    leaf_numbers: Ints


class Guide(NamedTuple):
    """The directory, and what follows from it."""

    directory: Directory
    routes: Routes
    leaf_sizes: Ints


class Tree:
    def __init__(self, pages: Pages, shape: Shape) -> None:
        self.pages, self.shape = pages, shape
        self.data = pages.data.view(np.int8)
        self._guide: Guide | None = None

    def guide(self, traffic: Traffic) -> Guide:
        if self._guide is None:
            directory = Directory.from_arrays(unpack(self.pages.page(-1, traffic)))
            nodes = directory.nodes
            is_leaf = nodes.letters == LEAF
            # A second child is the first node that starts where the first child stops.
            second_children = np.searchsorted(nodes.starts, np.roll(nodes.stops, -1))
            routes = Routes(nodes.letters, nodes.bits, second_children, np.cumsum(is_leaf) - 1)
            self._guide = Guide(directory, routes, (nodes.stops - nodes.starts)[is_leaf])
        return self._guide
