"""A stored tree."""

from typing import NamedTuple

import numpy as np

from lumberyard.arrays import Array, Bytes, Ints
from lumberyard.encoding.basis import TIER
from lumberyard.store import Pages, Traffic
from lumberyard.store.packing import unpack
from lumberyard.tree.layout import GROUP, GROUP_BYTES, LEAF, Directory, Shape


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
    grid: Array  # (tiers, 2, group) int16: the step of each byte, and the most that rounding adds to its gap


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
            steps = directory.basis.steps.reshape(-1, 1, TIER // 2, 1, 2).repeat(GROUP, axis=3)
            grid = np.concatenate([steps, steps // 2 + 1], axis=1).reshape(-1, 2, GROUP_BYTES).astype(np.int16)
            self._guide = Guide(directory, routes, (nodes.stops - nodes.starts)[is_leaf], grid)
        return self._guide
