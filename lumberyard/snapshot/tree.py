"""A stored tree."""

from typing import NamedTuple

import numpy as np

from lumberyard.arrays import Array, Bytes, Ints
from lumberyard.encoding.basis import TIER
from lumberyard.store import Pages, Traffic
from lumberyard.store.packing import unpack
from lumberyard.tree.layout import GROUP, GROUP_BYTES, LEAF, Directory, Nodes, Shape
from lumberyard.tree.nodes import from_records


class Routes(NamedTuple):
    """What it takes to follow a word from the root to its leaf."""

    letters: Array
    split_bits: Bytes
    second_children: Array
    leaf_numbers: Ints


class Guide(NamedTuple):
    """The directory, and what follows from it."""

    directory: Directory
    routes: Routes
    leaf_sizes: Ints
    leaf_pages: Ints
    leaf_offsets: Ints
    grid: Array  # (tiers, 2, group) int16: the step of each byte, and the most that rounding adds to its gap


class Tree:
    def __init__(self, pages: Pages, shape: Shape) -> None:
        self.pages, self.shape = pages, shape
        self.data = pages.data.view(np.int8)
        self._guide: Guide | None = None

    def guide(self, traffic: Traffic) -> Guide:
        if self._guide is None:
            directory = Directory.from_arrays(unpack(self.pages.page(-1, traffic)))
            leaf_numbers = np.cumsum(directory.letters == LEAF) - 1
            routes = Routes(directory.letters, directory.split_bits, directory.second_children, leaf_numbers)
            steps = directory.basis.steps.reshape(-1, 1, TIER // 2, 1, 2).repeat(GROUP, axis=3)
            grid = np.concatenate([steps, steps // 2 + 1], axis=1).reshape(-1, 2, GROUP_BYTES).astype(np.int16)
            sizes, pages = directory.leaf_sizes.astype(np.int64), directory.leaf_pages.astype(np.int64)
            self._guide = Guide(directory, routes, sizes, pages, self.pages.edges[pages], grid)
        return self._guide

    def nodes(self) -> Nodes:
        """All of them, from the inner nodes' pages."""
        guide = self.guide(Traffic())
        inner = np.setdiff1d(np.arange(self.pages.blob.pages - 1), guide.leaf_pages)
        self.pages.require(inner, Traffic())
        return from_records([guide.directory.root, *(self.pages.page(number, Traffic()) for number in inner.tolist())])
