"""Finding each point's cheapest bin, in two levels.

A bin's *cost* for a point is the squared distance to the bin's centre, plus the bin's bias. Up to the point's own norm
that is linear in the point, so the bins of a level are one layer of a network. The first level's bins are *groups* of
the second's, and a point looks only into its few cheapest groups.
"""

from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Ints, Singles, aligned_zeros
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.least import BLOCK, take_least
from lumberyard.compiled.vectors import filled, load, store


class Layer(NamedTuple):
    """The bins of one level, laid out with one bin in each SIMD lane."""

    weights: Singles  # (groups, blocks, dimensions, BLOCK): -2 times the centres
    terms: Singles  # (groups, blocks * BLOCK): squared norms plus biases, and infinite in a lane that holds no bin
    firsts: Ints  # group i has the bins from firsts[i] up to firsts[i + 1]

    @classmethod
    def of(cls, centres: Singles, biases: Singles, groups: int = 1) -> "Layer":
        count, dimensions = centres.shape
        firsts = group_edges(count, groups)
        sizes = np.diff(firsts)
        blocks = -(-int(sizes.max()) // BLOCK)
        owners = np.arange(groups).repeat(sizes)
        slots = np.arange(count) - firsts[owners]
        weights = aligned_zeros((groups, blocks, dimensions, BLOCK), np.float32)
        weights[owners, slots // BLOCK, :, slots % BLOCK] = -2 * centres
        terms = np.full((groups, blocks * BLOCK), np.inf, np.float32)
        terms[owners, slots] = np.einsum("ij,ij->i", centres, centres) + biases
        return cls(weights, terms, firsts)


def group_edges(count: int, groups: int) -> Ints:
    """Return the first bin of each group, followed by the number of bins."""
    return np.arange(groups + 1) * count // groups


@kernel
def cheapest_bins(points: Singles, top: Layer, bottom: Layer, beam: int, bins: Array, costs: Singles) -> None:
    """Write each point's cheapest bins in its `beam` cheapest groups, cheapest first, and their costs less its norm.

    `bins` and `costs` have a column for each bin that is wanted, and those groups must have that many.
    """
    width = bottom.terms.shape[1]
    groups = np.empty(min(beam, len(bottom.terms)), np.int64)
    group_costs = np.empty(top.terms.shape[1], np.float32)
    bin_costs = np.empty(len(groups) * width, np.float32)
    for row in range(len(points)):
        _fill_costs(points[row], top, 0, group_costs, 0)
        for rank in range(len(groups)):
            groups[rank] = take_least(group_costs)[0]
        for rank in range(len(groups)):
            _fill_costs(points[row], bottom, groups[rank], bin_costs, rank * width)
        for rank in range(bins.shape[1]):
            slot, costs[row, rank] = take_least(bin_costs)
            bins[row, rank] = bottom.firsts[groups[slot // width]] + slot % width


@kernel
def all_costs(points: Singles, layer: Layer) -> Singles:
    """Return each point's cost for every bin of a layer that has one group, and then infinities."""
    costs = np.empty((len(points), layer.terms.shape[1]), np.float32)
    for row in range(len(points)):
        own = costs[row]
        _fill_costs(points[row], layer, 0, own, 0)
        norm = np.float32(0)
        for value in points[row]:
            norm += value * value
        for number in range(len(own)):
            own[number] += norm
    return costs


@helper
def _fill_costs(point: Singles, layer: Layer, group: int, costs: Singles, start: int) -> None:
    """Write the costs of one group's bins, from `start` on. The number of dimensions must be even."""
    _, blocks, dimensions, _ = layer.weights.shape
    for block in range(blocks):
        number = group * blocks + block
        even = load(layer.terms, number * BLOCK, BLOCK)
        odd = filled(np.float32(0), BLOCK)  # two sums, so that one need not wait for the other
        for column in range(0, dimensions, 2):
            offset = (number * dimensions + column) * BLOCK
            even += load(layer.weights, offset, BLOCK) * point[column]
            odd += load(layer.weights, offset + BLOCK, BLOCK) * point[column + 1]
        store(costs, start + block * BLOCK, even + odd)
