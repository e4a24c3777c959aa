"""Numerosity reduction, after Xi, Keogh, Shelton, Wei and Ratanamahatana (ICML 2006).

Rows are removed one at a time, the least useful first. Fewer rows need more warping, so the band widens on the way.
A removed row still votes on the others. If only the remaining rows vote, the result is worse than random removal.
"""

from collections.abc import Sequence

import numpy as np

from lumberyard._util.arrays import Array, Ints
from lumberyard.domains.classifier.neighbors import NeighborSearch, in_parts
from lumberyard.domains.classifier.training_set import TrainingSet

_RIGHT, _WRONG = 1, -2  # the votes that a row gets from each row whose neighbour it is
_NEAREST = 1e-100  # in place of a distance of 0, which has no inverse


class _LeaveOneOut:
    """Each training row's nearest other row under one band, among those that remain."""

    def __init__(self, training: TrainingSet, band: int, is_removed: Array) -> None:
        self._training = training
        self.band = band
        self.rows = np.empty(training.count, np.int64)
        self.distances = np.empty(training.count)
        self._find(np.arange(training.count), is_removed)

    def update(self, is_removed: Array) -> None:
        """Find new neighbours for the rows whose neighbour was removed."""
        if len(orphans := np.flatnonzero(is_removed[self.rows])):
            self._find(orphans, is_removed)

    def errors(self, classes: Ints, is_voter: Array) -> int:
        return int(np.count_nonzero(is_voter & (classes[self.rows] != classes)))

    def _find(self, queries: Ints, is_removed: Array) -> None:
        def find(part: slice) -> None:
            rows = queries[part]
            search = NeighborSearch.leaving_out(self._training, rows, is_removed)
            self.rows[rows], self.distances[rows] = search.nearest_with_distances(self.band)

        in_parts(find, self._training, len(queries), self.band)


def reduce_rows(training: TrainingSet, classes: Ints, keep: int, bands: Sequence[int]) -> tuple[Ints, int]:
    """Return the rows to keep, and their band, which is one of the ascending `bands`. No class loses its last row."""
    is_voter = _is_first_copy(training, classes)  # copies would vouch for each other
    is_removed = ~is_voter
    sizes = np.bincount(classes[is_voter])
    if keep >= sizes.sum() or len(sizes) == 1:
        return np.sort(np.argsort(is_removed, kind="stable")[:keep]), bands[0]
    tried = [_LeaveOneOut(training, band, is_removed) for band in bands[:2]]
    for _ in range(sizes.sum() - keep):
        row = _least_useful(tried[0], classes, is_voter, ~is_removed & (sizes[classes] > 1))
        is_removed[row] = True
        sizes[classes[row]] -= 1
        for neighbors in tried:
            neighbors.update(is_removed)
        if len(tried) > 1 and tried[1].errors(classes, is_voter) < tried[0].errors(classes, is_voter):
            bands = bands[1:]
            tried = [tried[1], *(_LeaveOneOut(training, band, is_removed) for band in bands[1:2])]
    return np.flatnonzero(~is_removed), bands[0]


def _is_first_copy(training: TrainingSet, classes: Ints) -> Array:
    is_first = np.zeros(training.count, np.bool_)
    is_first[np.unique(np.column_stack([classes, training.points.exact]), axis=0, return_index=True)[1]] = True
    return is_first


def _least_useful(neighbors: _LeaveOneOut, classes: Ints, is_voter: Array, may_go: Array) -> int:
    """Return the row with the fewest votes. Of several, take the one that is farthest from its voters."""
    votes = np.where(classes[neighbors.rows] == classes, _RIGHT, _WRONG) * is_voter
    ranks = np.bincount(neighbors.rows, votes, len(classes))
    priorities = np.bincount(neighbors.rows, is_voter / np.maximum(neighbors.distances, _NEAREST) ** 2, len(classes))
    lowest = np.flatnonzero(may_go & (ranks == ranks[may_go].min()))
    return int(lowest[priorities[lowest].argmin()])
