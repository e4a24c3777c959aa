"""A tree is built in regions: ranges of iSAX words of about equal weight, each independent of the others.

`plan_tree` grows the top of the tree, `build_region` each region below it, and `last_pages` ties them together.
A local build calls these three from `tree_pages`, and a Spark build calls them from its tasks.

These regions are units of work. They are not HBase regions, which are ranges of row keys that HBase splits by itself.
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
    """The top of a tree, and its division into regions."""

    top: Nodes  # its leaves are the roots of the regions' subtrees
    borders: Ints  # region i has the roots from borders[i] up to borders[i + 1]

    @property
    def roots(self) -> Ints:
        return np.flatnonzero(self.top.letters == LEAF)

    @property
    def region_edges(self) -> Ints:
        """The number of each region's first entry, followed by the number of all entries."""
        return np.append(self.top.starts[self.roots], self.top.stops[0])[self.borders]


class Region(NamedTuple):
    """What the directory needs to know of a region once its pages are written."""

    nodes: Nodes
    leaf_stats: Codes  # (leaves, 3, TIER): each leaf's lowest, highest and mean code


def plan_tree(
    symbols: Bytes, order: Ints, basis: Basis, leaf_entries: int, region_entries: int, share: float = 1
) -> Plan:
    """Grow the top of a tree over the entries in `order`, and return it divided into regions.

    The entries may be a sample, which is this `share` of all entries. `order` is rearranged, stably, so that the
    entries of each root are together.
    """
    root_entries = max(int(max(region_entries // _ROOTS_A_REGION, leaf_entries) * share), 1)
    top = grow(symbols, order, np.zeros(WORD_LENGTH, np.uint8), basis.breakpoints, root_entries, share < 1)
    edges = np.append(top.starts[top.letters == LEAF], len(order))
    shares = np.linspace(0, len(order), math.ceil(len(order) / share / region_entries) + 1)
    return Plan(top, np.unique(np.searchsorted(edges, shares)))


class Router(NamedTuple):
    """Assigns all of a tree's entries to the roots of a plan that was made from a sample of them."""

    plan: Plan
    dividers: Ints  # for each paged node, the lowest position that goes to its second child

    @classmethod
    def of(cls, plan: Plan, sampled_positions: Ints) -> "Router":
        """Return the router for a plan, given the positions of the sampled entries in the plan's order."""
        top = plan.top
        paged = np.flatnonzero(top.letters == PAGED)
        dividers = np.zeros(len(top.letters), np.int64)
        for node, second in zip(paged, second_children(top)[paged], strict=True):
            # The node was halved by position, but its second half may have been rearranged since.
            dividers[node] = sampled_positions[top.starts[second] : top.stops[second]].min()
        return cls(plan, dividers)

    def roots_of(self, entries: Entries) -> Ints:
        """Return the number of the root that each entry belongs under."""
        return Routes.of(self.plan.top).leaves_of(entries.symbols, entries.positions, self.dividers)

    def with_sizes(self, root_sizes: Ints) -> Plan:
        """Return the plan with each node's true range of entries instead of its range in the sample."""
        top = self.plan.top
        edges = np.cumulative_sum(root_sizes, include_initial=True)
        starts, stops = (edges[top.starts[self.plan.roots].searchsorted(ends)] for ends in (top.starts, top.stops))
        return self.plan._replace(top=top._replace(starts=starts, stops=stops))


def build_region(
    plan: Plan, number: int, entries: Entries, basis: Basis, leaf_entries: int
) -> tuple[Region, list[Page]]:
    """Grow and pack the subtrees of one region, given its entries in the plan's order.

    Return the region and its pages, of which the leaves' come first.
    """
    top = plan.top
    roots = plan.roots[plan.borders[number] : plan.borders[number + 1]]
    order = np.arange(len(entries.positions))
    first = top.starts[roots[0]]
    subtrees = []
    for root in roots:
        start = top.starts[root]
        members = order[top.starts[root] - first : top.stops[root] - first]
        subtree = grow(entries.symbols, members, top.bits[root], basis.breakpoints, leaf_entries)
        depths = subtree.depths + top.depths[root]
        subtrees.append(subtree._replace(starts=subtree.starts + start, stops=subtree.stops + start, depths=depths))
    nodes = _end_to_end(subtrees)
    leaves = np.flatnonzero(nodes.letters == LEAF)
    content, edges, leaf_stats = pack_leaves(entries, order, np.append(0, nodes.stops[leaves] - first))
    leaf_pages = map(NamedPage, names_of(nodes, number, leaves), np.split(content, edges[1:-1]))
    parents = np.flatnonzero(nodes.letters != LEAF)
    return Region(nodes, leaf_stats), [*leaf_pages, *inner_pages(nodes, number, parents)]


def last_pages(plan: Plan, regions: Sequence[Region], basis: Basis) -> Iterator[Page]:
    """Yield the pages of the nodes above the regions, then the directory's page."""
    above = Nodes._make(column[plan.top.letters != LEAF] for column in plan.top)
    unsorted = _end_to_end([above, *(region.nodes for region in regions)])
    order = np.lexsort((unsorted.depths, unsorted.starts))
    nodes = Nodes._make(column[order] for column in unsorted)
    yield from inner_pages(nodes, ABOVE_REGIONS, np.flatnonzero(order < len(above.starts)))

    first_pages = np.cumulative_sum([len(region.nodes.starts) for region in regions], include_initial=True)
    leaf_pages = np.concatenate(
        [first + np.arange(len(region.leaf_stats)) for first, region in zip(first_pages, regions, strict=False)]
    )
    leaf_stats = np.concatenate([region.leaf_stats for region in regions])
    lows, highs, centroids = map(as_groups, leaf_stats.swapaxes(0, 1))
    leaf_sizes = (nodes.stops - nodes.starts)[nodes.letters == LEAF].astype(np.uint16)
    routes = Routes.of(nodes)
    boxes = np.stack([lows, highs], axis=1)
    directory = Directory(
        basis, to_records(nodes)[0], routes.letters, routes.split_bits, routes.second_children,
        leaf_sizes, leaf_pages.astype(np.uint32), plan.region_edges[:-1], boxes, centroids,
    )  # fmt: skip
    yield pack(directory.to_arrays())


def tree_pages(entries: Entries, kept: Ints, basis: Basis, leaf_entries: int, region_entries: int) -> Iterator[Page]:
    """Yield the pages of a tree over the `kept` entries. Only a few regions are in memory at a time."""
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
