"""Each record's nearest among some chosen ones."""

import numpy as np

from lumberyard.arrays import Array, Floats, Ints, Singles
from lumberyard.compiled.jit import kernel
from lumberyard.compiled.vectors import at_most, load, lowest_bit
from lumberyard.interrupts import interruptible

_RECORDS, _CHOSEN = 1024, 128  # in a block of distances, which then stays in the cache
_LANES = 32
TINY = 1e-12  # stands for a squared distance of 0


class Neighbors:
    """Nearest first. A record is not its own neighbour, so a labelled one's proxy score shows how good the proxy is."""

    def __init__(self, points: Singles, k: int) -> None:
        self.points, self._norms = points, np.einsum("ij,ij->i", points, points)
        self._rows = np.zeros((len(points), k), np.int32)
        self._squares = np.full((len(points), k), np.inf, np.float32)  # of their distances
        self.count = 0  # of those chosen

    @property
    def nearest_squares(self) -> Singles:
        return self._squares[:, 0]

    def squares_to(self, row: int) -> Singles:
        return self.points @ (-2 * self.points[row]) + self._norms + self._norms[row]

    def add(self, rows: Ints) -> None:
        for start in range(0, len(rows), _CHOSEN):
            added = np.array(rows[start : start + _CHOSEN])
            doubled = -2 * self.points[added]
            for first in range(0, len(self.points), _RECORDS):
                products = doubled @ self.points[first : first + _RECORDS].T
                _insert(products, self._norms, added, first, self._rows, self._squares)
            self.count += len(added)

    @interruptible
    def average(self, values: Floats) -> tuple[Floats, Floats]:
        """For each record, the mean and variance of its neighbours' values, weighted by distance to the power -4."""
        return _average(values, self._rows, self._squares)


@kernel
def _insert(products: Singles, norms: Singles, added: Ints, first: int, rows: Array, squares: Singles) -> None:
    """`products` is -2 x.y for each added record, and each record from `first` on."""
    last, size = rows.shape[1] - 1, products.shape[1]
    own = norms[first : first + size]
    limits = squares[first : first + size, last] - own
    for number, new in enumerate(added):
        line, norm = products[number], norms[new]
        for group in range(0, size, _LANES):
            if group + _LANES <= size:
                near = at_most(load(line, group, _LANES) + norm, load(limits, group, _LANES))
            else:
                near = (1 << (size - group)) - 1
            while near:
                at, near = group + lowest_bit(near), near & (near - 1)
                record, square, place = first + at, max(line[at] + norm + own[at], np.float32(0)), last
                if record == new or square >= squares[record, last]:
                    continue
                while place and squares[record, place - 1] > square:
                    squares[record, place], rows[record, place] = squares[record, place - 1], rows[record, place - 1]
                    place -= 1
                squares[record, place], rows[record, place] = square, new
                limits[at] = squares[record, last] - own[at]


@kernel
def _average(values: Floats, rows: Array, squares: Singles) -> tuple[Floats, Floats]:
    means, variances = np.zeros(len(rows)), np.zeros(len(rows))
    for record in range(len(rows)):
        total = first = second = 0.0
        for place in range(rows.shape[1]):
            weight = 1 / (squares[record, place] + TINY) ** 2
            value = values[rows[record, place]]
            total, first, second = total + weight, first + weight * value, second + weight * value * value
        if total:
            means[record] = first / total
            variances[record] = max(second / total - means[record] ** 2, 0)
    return means, variances
