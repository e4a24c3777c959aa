"""A tree is built in regions: ranges of iSAX words of about equal weight, each independent of the others.

`plan_tree` grows the top of the tree, `build_region` each region below it, and `last_pages` ties them together.
Threads call them here, and Spark's tasks call the same.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Bytes, Codes, Ints
from lumberyard._util.threads import CORES, parallel_map
from lumberyard.encoding.basis import WORD_LENGTH, Basis
from lumberyard.encoding.codes import Entries
from lumberyard.store import NamedPage, Page
from lumberyard.store.packing import pack
from lumberyard.tree.layout import LEAF, PAGED, Directory, Nodes
from lumberyard.tree.leaves import as_groups, pack_leaves
from lumberyard.tree.nodes import ABOVE_REGIONS, inner_pages, names_of, second_children, to_records
from lumberyard.tree.routes import Routes
from lumberyard.tree.splitting import grow

_ROOTS_A_REGION = 4  # at least; more would even out the weights further


class Plan(NamedTuple):
    top: Nodes  # its leaves are the roots of the regions' subtrees
    borders: Ints  # region i has the roots from borders[i] up to borders[i + 1]

    @property
    def roots(self) -> Ints:
        return np.flatnonzero(self.top.letters == LEAF)

    @property
    def region_edges(self) -> Ints:
        """In entries."""
        return np.append(self.top.starts[self.roots], self.top.stops[0])[self.borders]


class Region(NamedTuple):
    """What is left to know of a region once its pages are written."""

    nodes: Nodes
    outlines: Codes


def plan_tree(
    symbols: Bytes, order: Ints, basis: Basis, leaf_entries: int, region_entries: int, share: float = 1
) -> Plan:
    """For the entries in `order`, which may be a `share` of all. They are grouped by root, in a stable order."""
    root_entries = max(int(max(region_entries // _ROOTS_A_REGION, leaf_entries) * share), 1)
    top = grow(symbols, order, np.zeros(WORD_LENGTH, np.uint8), basis.breakpoints, root_entries, share < 1)
    edges = np.append(top.starts[top.letters == LEAF], len(order))
    shares = np.linspace(0, len(order), math.ceil(len(order) / share / region_entries) + 1)
    return Plan(top, np.unique(np.searchsorted(edges, shares)))


class Router(NamedTuple):
    """A plan that was made from a sample, and takes all the other entries too."""

    plan: Plan
    dividers: Ints

    @classmethod
    def of(cls, plan: Plan, sampled_positions: Ints) -> "Router":
        """The positions are in the plan's order."""
        # A paged node was halved by position, and its second half may have been rearranged since.
        seconds = zip(plan.top.letters, second_children(plan.top).clip(max=len(plan.top.starts) - 1), strict=True)
        halves = (
            sampled_positions[plan.top.starts[node] : plan.top.stops[node]] if letter == PAGED else [0]
            for letter, node in seconds
        )
        return cls(plan, np.array([min(half) for half in halves]))

    def roots_of(self, entries: Entries) -> Ints:
        return Routes.of(self.plan.top).leaves_of(entries.symbols, entries.positions, self.dividers)

    def with_sizes(self, root_sizes: Ints) -> Plan:
        """The plan, with each node's true entries in place of the sample's."""
        top = self.plan.top
        edges = np.cumulative_sum(root_sizes, include_initial=True)
        starts, stops = (edges[top.starts[self.plan.roots].searchsorted(ends)] for ends in (top.starts, top.stops))
        return self.plan._replace(top=top._replace(starts=starts, stops=stops))


def build_region(
    plan: Plan, number: int, entries: Entries, basis: Basis, leaf_entries: int
) -> tuple[Region, list[Page]]:
    """Grow and pack the subtrees of one region, from its entries in the plan's order. Its leaves' pages come first."""
    top = plan.top
    roots = plan.roots[plan.borders[number] : plan.borders[number + 1]]
    order = np.arange(len(entries.positions))
    first = top.starts[roots[0]]
    subtrees = []
    for root in roots:
        start = top.starts[root]
        members = order[top.starts[root] - first : top.stops[root] - first]
        own = grow(entries.symbols, members, top.bits[root], basis.breakpoints, leaf_entries)
        subtrees.append(Nodes(own.starts + start, own.stops + start, own.depths + top.depths[root], *own[3:]))
    nodes = _end_to_end(subtrees)
    leaves = np.flatnonzero(nodes.letters == LEAF)
    content, edges, outlines = pack_leaves(entries, order, np.append(0, nodes.stops[leaves] - first))
    leaf_pages = map(NamedPage, names_of(nodes, number, leaves), np.split(content, edges[1:-1]))
    return Region(nodes, outlines), [*leaf_pages, *inner_pages(nodes, number, np.flatnonzero(nodes.letters != LEAF))]


def last_pages(plan: Plan, regions: Sequence[Region], basis: Basis) -> Iterator[Page]:
    """The nodes above the regions, then the directory."""
    above = Nodes._make(column[plan.top.letters != LEAF] for column in plan.top)
    unsorted = _end_to_end([above, *(region.nodes for region in regions)])
    order = np.lexsort((unsorted.depths, unsorted.starts))
    nodes = Nodes._make(column[order] for column in unsorted)
    yield from inner_pages(nodes, ABOVE_REGIONS, np.flatnonzero(order < len(above.starts)))

    firsts = np.cumulative_sum([len(region.nodes.starts) for region in regions], include_initial=True)
    leaf_pages = np.concatenate(
        [first + np.arange(len(one.outlines)) for first, one in zip(firsts, regions, strict=False)]
    )
    lows, highs, centres = map(as_groups, np.concatenate([region.outlines for region in regions]).swapaxes(0, 1))
    leaf_sizes = (nodes.stops - nodes.starts)[nodes.letters == LEAF].astype(np.uint16)
    routes = Routes.of(nodes)
    boxes = np.stack([lows, highs], axis=1)
    directory = Directory(
        basis, to_records(nodes)[0], routes.letters, routes.split_bits, routes.second_children,
        leaf_sizes, leaf_pages.astype(np.uint32), plan.region_edges[:-1], boxes, centres,
    )  # fmt: skip
    yield pack(directory.to_arrays())


def tree_pages(entries: Entries, kept: Ints, basis: Basis, leaf_entries: int, region_entries: int) -> Iterator[Page]:
    """The pages of the tree over the `kept` entries. Only a few regions are in memory at a time."""
    plan = plan_tree(entries.symbols, kept, basis, leaf_entries, region_entries)
    members = [kept[start:stop] for start, stop in pairwise(plan.region_edges)]
    regions = []

    def build(number: int) -> tuple[Region, list[Page]]:
        return build_region(plan, number, entries.select(members[number]), basis, leaf_entries)

    for first in range(0, len(members), 4 * CORES):
        for region, pages in parallel_map(build, range(first, min(first + 4 * CORES, len(members)))):
            regions.append(region)
            yield from pages
    yield from last_pages(plan, regions, basis)


def _end_to_end(parts: Sequence[Nodes]) -> Nodes:
    return Nodes._make(np.concatenate(column) for column in zip(*parts, strict=True))
