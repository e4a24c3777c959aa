"""A stored tree, opened for reading."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Codes, Ints
from lumberyard.compiled.alignment import aligned
from lumberyard.encoding.basis import TIER
from lumberyard.snapshot.checks import Checks, Verifier
from lumberyard.store import Pages, Traffic
from lumberyard.store.packing import unpack
from lumberyard.store.pages import LAST_PAGE, Want
from lumberyard.tree.layout import GROUP, GROUP_BYTES, Directory, EntrySpec, Nodes
from lumberyard.tree.leaves import unpack_leaf
from lumberyard.tree.nodes import from_records
from lumberyard.tree.routes import Routes


class LeafDirectory(NamedTuple):
    """A tree's stored directory, with the arrays that searches derive from it."""

    directory: Directory
    routes: Routes
    leaf_sizes: Ints
    leaf_pages: Ints
    leaf_offsets: Ints  # where each leaf's page begins in the tree's bytes
    grid: Array  # (tiers, 2, group) int16: the step of each byte, and the most that rounding adds to its gap


class LeafPages(NamedTuple):
    """What a kernel needs to verify and to screen a tree's leaves. `LeafDirectory` describes the last four fields."""

    data: Codes
    checks: Checks
    pages: Ints
    offsets: Ints
    sizes: Ints
    grid: Array


class Tree:
    """One segment's iSAX tree for one window length. Its directory is read on first use."""

    def __init__(self, pages: Pages, entry_spec: EntrySpec) -> None:
        self.pages = pages
        self.entry_spec = entry_spec
        self.data = pages.data.view(np.int8)
        self._leaf_directory: LeafDirectory | None = None

    def leaf_directory(self, traffic: Traffic) -> LeafDirectory:
        if self._leaf_directory is None:
            directory = Directory.from_arrays(unpack(self.pages.page(-1, traffic)))
            routes = Routes.stored_in(directory)
            steps = directory.basis.steps.reshape(-1, 1, TIER // 2, 1, 2).repeat(GROUP, axis=3)
            grid = aligned((len(steps), 2, GROUP_BYTES), np.int16)
            grid[:] = np.concatenate([steps, steps // 2 + 1], axis=1).reshape(grid.shape)
            sizes = directory.leaf_sizes.astype(np.int64)
            pages = directory.leaf_pages.astype(np.int64)
            self._leaf_directory = LeafDirectory(directory, routes, sizes, pages, self.pages.edges[pages], grid)
        return self._leaf_directory

    @cached_property
    def verifier(self) -> Verifier:
        return Verifier(self.pages)

    @cached_property
    def leaf_pages(self) -> LeafPages:
        _, _, sizes, pages, offsets, grid = self.leaf_directory(Traffic())
        return LeafPages(self.data, self.verifier.checks, pages, offsets, sizes, grid)

    def leaf(self, number: int, traffic: Traffic) -> tuple[Ints, Codes, Codes, Codes]:
        """Return the positions and codes of a leaf's entries, and the low and high corners of their blocks' boxes."""
        leaf_directory = self.leaf_directory(traffic)
        page = self.pages.page(leaf_directory.leaf_pages[number], traffic)
        return unpack_leaf(page, leaf_directory.leaf_sizes[number], self.entry_spec.tiers)

    def overview(self) -> list[Want]:
        """Return the pages that a search reads before any leaf."""
        return [(self.pages, LAST_PAGE)]

    def nodes(self) -> Nodes:
        """Return all nodes, which are read from the inner nodes' pages."""
        leaf_directory = self.leaf_directory(Traffic())
        inner = np.setdiff1d(np.arange(self.pages.blob.pages - 1), leaf_directory.leaf_pages)
        self.pages.require(inner, Traffic())
        child_records = [self.pages.page(number, Traffic()) for number in inner.tolist()]
        return from_records([leaf_directory.directory.root, *child_records])
