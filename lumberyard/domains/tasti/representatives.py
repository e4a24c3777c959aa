"""The labelled records, as stand-ins for those near them."""

import numpy as np

from lumberyard.arrays import Floats, Ints, Singles
from lumberyard.domains.tasti.labels import Labels
from lumberyard.domains.tasti.neighbors import TINY, Neighbors

_NEIGHBORS = 16
_RANDOM_SHARE = 0.4


class Representatives:
    """Every label makes one, whichever query paid for it: the index *cracks* as it is used."""

    def __init__(self, points: Singles, labels: Labels) -> None:
        self._neighbors, self._labels = Neighbors(points, _NEIGHBORS), labels
        self.catch_up()

    def catch_up(self) -> None:
        self._neighbors.add(self._labels.since(self._neighbors.count))

    def proxy(self, values: Floats) -> tuple[Floats, Floats]:
        """For each record, the distance-weighted mean and variance of its nearest representatives' values."""
        self.catch_up()
        return self._neighbors.average(values)

    def remoteness(self, rows: Ints) -> Singles:
        """For each record, how much farther the nearest of these rows is than the nearest representative."""
        self.catch_up()
        return self._squares_to(rows) / self._neighbors.nearest_squares.clip(TINY, 1 / TINY)

    def candidates(self, count: int, random: np.random.Generator) -> Ints:
        """Rows to label next: random ones for the usual cases, then the farthest point first, for the rare."""
        self.catch_up()
        unknown = self._labels.unknown()
        count = min(count, len(unknown))
        chosen = random.choice(unknown, random.binomial(count, _RANDOM_SHARE), replace=False)
        gaps = np.minimum(self._neighbors.nearest_squares, self._squares_to(chosen))
        gaps[self._labels.is_known] = gaps[chosen] = -np.inf
        farthest = np.empty(count - len(chosen), np.int64)
        for number in range(len(farthest)):
            row = farthest[number] = gaps.argmax()
            np.minimum(gaps, self._neighbors.squares_to(int(row)), out=gaps)
            gaps[row] = -np.inf
        return np.concatenate([chosen, farthest])

    def _squares_to(self, rows: Ints) -> Singles:
        nearest = Neighbors(self._neighbors.points, 1)
        nearest.add(rows)
        return nearest.nearest_squares
