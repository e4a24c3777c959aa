"""The labelled records, which stand in for the records near them."""

import numpy as np

from lumberyard._util.arrays import Array, Floats, Ints, Singles
from lumberyard._util.interrupts import interruptible
from lumberyard.compiled.jit import kernel
from lumberyard.domains.tasti.labels import Labels
from lumberyard.numerics.knn import Neighbors, Points, References

_NEIGHBORS = 16
_RANDOM_SHARE = 0.4
_TINY = 1e-12  # stands for a squared distance of 0


class Representatives:
    """Each record's nearest labelled records. Every new label joins them, which the TASTI paper calls cracking.

    A record is not its own neighbour, so the proxy score of a labelled one shows how good the proxy is.
    """

    def __init__(self, points: Singles, labels: Labels) -> None:
        self._points = Points.of(points)
        self._labels = labels
        self._rows = np.empty(0, np.int64)  # the representatives, in the order in which they were added
        self._neighbors = Neighbors(self._points, _NEIGHBORS, exclusion=0)
        self.add_new_labels()

    def add_new_labels(self) -> None:
        if len(rows := self._labels.since(len(self._rows))):
            self._neighbors.add(self._references(rows))
            self._rows = np.append(self._rows, rows)

    @interruptible
    def proxy(self, values: Floats) -> tuple[Floats, Floats]:
        """Return, for each record, the distance-weighted mean and variance of its nearest representatives' values."""
        self.add_new_labels()
        return _weighted_moments(values[self._rows], self._neighbors.rows, self._neighbors.distances)

    def distance_ratios(self, rows: Ints) -> Singles:
        """Return each record's squared distance to the nearest of these rows, over that to its first neighbour."""
        return self._squares_to(rows) / self._squares_to_nearest().clip(_TINY, 1 / _TINY)

    def candidates(self, count: int, random: np.random.Generator) -> Ints:
        """Return rows to label next: random ones for the usual cases, then furthest-point-first for the rare ones."""
        unlabelled = self._labels.unlabelled()
        count = min(count, len(unlabelled))
        chosen = random.choice(unlabelled, random.binomial(count, _RANDOM_SHARE), replace=False)
        squares = np.minimum(self._squares_to_nearest(), self._squares_to(chosen))
        squares[self._labels.is_labelled] = squares[chosen] = -np.inf
        _, points, squared_norms = self._points
        farthest = np.empty(count - len(chosen), np.int64)
        for number in range(len(farthest)):
            row = farthest[number] = squares.argmax()
            np.minimum(squares, points @ (-2 * points[row]) + squared_norms + squared_norms[row], out=squares)
            squares[row] = -np.inf
        return np.concatenate([chosen, farthest])

    def _references(self, rows: Ints) -> References:
        return References.of(self._points.take(rows), ids=rows)

    def _squares_to_nearest(self) -> Singles:
        self.add_new_labels()
        return self._neighbors.distances[:, 0] ** 2

    def _squares_to(self, rows: Ints) -> Singles:
        return Neighbors(self._points, 1, exclusion=0).add(self._references(rows)).distances[:, 0] ** 2


@kernel
def _weighted_moments(values: Floats, neighbors: Array, distances: Singles) -> tuple[Floats, Floats]:
    """Return the mean and the variance of each record's neighbours' values, weighted by distance to the power -4."""
    means = np.zeros(len(neighbors))
    variances = np.zeros(len(neighbors))
    for record in range(len(neighbors)):
        total = first_moment = second_moment = 0.0
        for rank in range(neighbors.shape[1]):
            if neighbors[record, rank] < 0:
                break
            weight = 1 / (distances[record, rank] ** 2 + _TINY) ** 2
            value = values[np.uint32(neighbors[record, rank])]
            total += weight
            first_moment += weight * value
            second_moment += weight * value * value
        if total:
            means[record] = first_moment / total
            variances[record] = max(second_moment / total - means[record] ** 2, 0)
    return means, variances
