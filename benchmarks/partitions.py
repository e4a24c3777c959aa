"""Ways to divide the global index's entries, for `regions.py`. Each has `train` and `divide`, as a `Design` does."""

from unittest.mock import patch

import numba
import numpy as np

from lumberyard.learned import NeuralLSH
from lumberyard.learned.regions import RegionModel, clustering, model
from lumberyard.learned.regions.levels import Bins, Router
from lumberyard.tree.layout import LEAF
from lumberyard.tree.routes import Routes
from lumberyard.tree.splitting import grow

LETTERS = [*range(15), 16]  # a point's coordinates that make its word


class Shipped:
    """k-means, with a bias for each bin that evens out their weights."""

    train = RegionModel.train
    divide = staticmethod(model.divide)

    @staticmethod
    def patches():
        return []


class ISAX(Shipped):
    """The leaves of the finest iSAX tree that has no more than `count`, ranked by their centroids."""

    def __init__(self, sample, count):
        ranks = np.arange(1, 256) / 256
        self._cuts = np.ascontiguousarray(np.quantile(sample[:, LETTERS].astype(np.float64), ranks, axis=0).T)
        words = self._words(sample)
        for capacity in np.geomspace(1, 4, 15) * len(sample) / count:
            nodes = grow(words, np.arange(len(sample)), np.zeros(16, np.uint8), self._cuts, int(capacity) + 1, True)
            if np.count_nonzero(nodes.letters == LEAF) <= count:
                break
        self._routes = Routes.of(nodes)
        self._count = count
        regions = self.assign(sample)
        sums = np.column_stack([np.bincount(regions, column, count) for column in sample.T])
        self._centroids = (sums / np.bincount(regions, minlength=count).clip(1)[:, None]).astype(np.float32)
        self.arrays = {"centroids": np.rint(127 * self._centroids).astype(np.int8)}

    train = classmethod(lambda cls, sample, count: cls(sample, count))

    @classmethod
    def divide(cls, points, count):
        return cls(points, count).assign(points)

    def _words(self, points):
        columns = [cuts.searchsorted(points[:, at], "right") for at, cuts in zip(LETTERS, self._cuts, strict=True)]
        return np.column_stack(columns).astype(np.uint8)

    def assign(self, points):
        return self._routes.leaves_of(self._words(points)).clip(max=self._count - 1)

    def costs(self, points):
        return np.square(points[:, None] - self._centroids).sum(axis=2)


class RegressionLSH(Shipped):
    """Neural LSH with no hidden layer, at both levels. It starts from the balanced k-means, which spares METIS."""

    @staticmethod
    def patches():
        def cluster(points, *arguments):
            bins, groups = clustering.cluster(points, *arguments)
            return refined(points, bins, groups), groups

        return [patch.object(model, "cluster", cluster)]


def refined(points, bins, groups, candidate_count=8, neighbour_count=5, epochs=4):
    """Link neighbours, cut that graph, and teach the bins the share of each point's neighbours that lie in them."""
    count = len(bins.centres)
    if count < candidate_count:
        return bins
    candidates, costs = Router(bins, groups).cheapest(points, candidate_count)
    own = candidates[:, 0].copy()
    graph = np.arange(len(points))[:, None].repeat(neighbour_count, axis=1)
    for number in range(count):
        near = np.flatnonzero(candidates[:, :3] == number) // 3
        if len(near) >= neighbour_count:
            router = Router(Bins(points[near], np.zeros(len(near), np.float32)))
            graph[own == number] = near[router.cheapest(points[own == number], neighbour_count)[0]]
    labels = (cut(graph, own.copy(), count)[graph][:, :, None] == candidates[:, None]).mean(axis=1)
    temperatures = np.bincount(own, costs[:, 1] - costs[:, 0], count) / np.bincount(own, minlength=count).clip(1) / 2
    centres, biases = bins.centres.copy(), bins.biases.copy()
    for epoch in range(epochs):
        descend(points, candidates, labels, temperatures + 1e-9, 0.005 * (1 - epoch / epochs), centres, biases)
    return Bins(centres, biases)


@numba.njit(nogil=True)
def cut(graph, parts, count):
    """Move points to the parts of most of their neighbours, while no part grows or shrinks by over 3%."""
    slack = 0.03 * len(parts) / count
    growth = np.zeros(count)
    for row in range(len(parts)):
        theirs = parts[graph[row]]
        for part in theirs:
            is_better = (theirs == part).sum() > (theirs == parts[row]).sum()
            if is_better and growth[part] < slack and growth[parts[row]] > -slack:
                growth[part] += 1
                growth[parts[row]] -= 1
                parts[row] = part
    return parts


@numba.njit(nogil=True, fastmath=True)
def descend(points, candidates, labels, temperatures, rate, centres, biases):
    """Take a step down the cross-entropy of the softmax over each point's negated costs."""
    costs = np.empty(candidates.shape[1])
    for row, point in enumerate(points):
        temperature = temperatures[candidates[row, 0]]
        for rank, number in enumerate(candidates[row]):
            costs[rank] = biases[number]
            for column in range(len(point)):
                costs[rank] += (point[column] - centres[number, column]) ** 2
        odds = np.exp((costs.min() - costs) / temperature)
        steps = rate * (labels[row] - odds * labels[row].sum() / odds.sum())
        for rank, number in enumerate(candidates[row]):
            biases[number] -= steps[rank] * temperature
            for column in range(len(point)):
                centres[number, column] += steps[rank] * (point[column] - centres[number, column])


class Neural(Shipped):
    """The paper's Neural LSH for the regions: METIS, then a network with a hidden layer. k-means makes their cells."""

    def __init__(self, sample, count):
        self._lsh = NeuralLSH(count, hidden=(64,), neighbours=10, cuts=8, epochs=20).fit(sample).without_rows()
        self.assign = self._lsh.assign
        self.arrays = {"weights": np.zeros(self._lsh.nbytes // 4, np.uint8)}  # as if they were quantised too

    train = classmethod(lambda cls, sample, count: cls(sample, count))

    def costs(self, points):
        return 1 - np.log(self._lsh.bin_scores(points) + 1e-30) / 8  # whose ratios are like those of squared distances


WAYS = {
    "iSAX": ISAX,
    "balanced k-means": Shipped,
    "Neural LSH, linear": RegressionLSH,
    "Neural LSH, METIS and a hidden layer": Neural,
}
