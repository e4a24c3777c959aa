"""Each query's nearest training row, by Euclidean distance or by DTW."""

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from lumberyard._util.arrays import Array, Floats, Ints, Singles
from lumberyard._util.threads import free_cores, parallel_map, scratch
from lumberyard.domains.classifier import dtw_kernels
from lumberyard.domains.classifier.dtw_kernels import Pairs
from lumberyard.domains.classifier.training_set import TrainingSet
from lumberyard.numerics.knn import Neighbors, Points
from lumberyard.search.execution.dtw import BATCH
from lumberyard.search.execution.top_k import RESOLUTION, rounded

Result = TypeVar("Result")

# Limits on one part of the queries. Work is counted in comparisons of two samples.
_MOST_PAIRS = 1 << 22  # bounds the memory of DTW's table
_MOST_SAMPLES = 1 << 16  # these stay in the cache
_MOST_WORK = 1 << 33  # so that an interrupt is soon noticed
_LEAST_SHARED_WORK = 1 << 23  # less is done before another thread has woken
_PREPARING = 80  # a query takes as long to prepare as to compare with this many rows
_UNDERFLOW = 1e-15  # float32 loses the squares of smaller differences


def in_parts(work: Callable[[slice], Result], training: TrainingSet, queries: int, band: int) -> list[Result]:
    """Split the queries into parts of bounded memory, and return the result of `work` on each, using all cores."""
    cost = (training.count * (1 + band) + _PREPARING) * training.length
    largest = min(_MOST_PAIRS // training.count, max(_MOST_SAMPLES // training.length, BATCH), _MOST_WORK // cost)
    cores = free_cores() if queries * cost >= _LEAST_SHARED_WORK else 1
    parts = cores * math.ceil(queries / max(largest, 1) / cores)
    size = math.ceil(queries / parts)
    return parallel_map(work, [slice(start, start + size) for start in range(0, queries, size)])


class NeighborSearch:
    """A search of the training set for some queries, under one DTW band or under a sequence of ever narrower ones.

    The Euclidean neighbours are the answer for a band of 0, and the first guesses for any other. Under DTW, float32
    screens the pairs, and float64 decides among those that are close. A narrower band never shortens a distance, so
    what one band has measured serves the next as lower bounds.

    For leave-one-out, `own_rows` gives each query's own training row, which is then not its neighbour. Nor is a row
    that `is_removed` marks. At least one other row must remain.
    """

    def __init__(
        self, training: TrainingSet, queries: Points, own_rows: Ints | None = None, is_removed: Array | None = None
    ) -> None:
        self._training = training
        self._queries = queries
        self._own_rows = own_rows
        self._query_numbers = np.arange(len(queries.exact))
        self._references = training.references if is_removed is None else training.references.without(is_removed)
        exclusion = -1 if own_rows is None else 0
        resolution = RESOLUTION if training.units.normalize else 0.0
        self._euclidean = Neighbors(queries, 1, exclusion=exclusion, ids=own_rows, resolution=resolution)
        self._euclidean.add(self._references)
        self._guesses = self._euclidean.rows[:, 0].astype(np.int64)
        self._bounds: Singles | None = None

    @classmethod
    def leaving_out(cls, training: TrainingSet, rows: Ints, is_removed: Array | None = None) -> "NeighborSearch":
        """Return the search of these training rows, each among all others that are not removed."""
        return cls(training, training.points.take(rows), rows, is_removed)

    def nearest(self, band: int) -> Ints:
        """Return each query's nearest training row. Ties go to the first row."""
        if not band:
            return self._euclidean.rows[:, 0].astype(np.int64)
        self._guesses = self._decide(self._screen(band), band)
        return self._guesses

    def nearest_with_distances(self, band: int) -> tuple[Ints, Floats]:
        rows = self.nearest(band)
        return rows, self._measure((self._query_numbers, rows), band) if band else self._euclidean.distances[:, 0]

    def _first_bounds(self) -> Singles:
        """Return a table of lower bounds on squared DTW distances: 0, or infinity where the row is left out."""
        bounds = np.zeros((len(self._query_numbers), len(self._references.bound_terms)), np.float32)
        np.copyto(bounds, np.inf, where=self._references.bound_terms == np.inf)
        if self._own_rows is not None:
            bounds[self._query_numbers, self._own_rows] = np.inf
        return bounds

    def _screen(self, band: int) -> Pairs:
        """Return the pairs that float32 cannot rule out as a query and its nearest row."""
        bounds = self._bounds = self._first_bounds() if self._bounds is None else self._bounds
        limits = np.full(len(bounds), np.inf)  # each warp lowers these
        # Rounding moves each value a little, and a warping path meets a value up to 2 * band + 1 times.
        slacks = dtw_kernels.ROUNDING * np.sqrt((2 * band + 1) * self._queries.squared_norms) + _UNDERFLOW
        rough = self._queries.rough, self._training.points.rough
        guessed = self._query_numbers, self._guesses
        guessed_squares = self._warp(*rough, guessed, bounds[guessed], band, limits, slacks)
        bounds[guessed] = np.inf  # so that they are not warped twice
        dtw_kernels.apply_lb_keogh(self._queries.rough, self._references.blocks, band, limits, bounds)
        pairs = dtw_kernels.pairs_within(bounds, limits)
        bounds[pairs] = self._warp(*rough, pairs, bounds[pairs], band, limits, slacks)
        bounds[guessed] = guessed_squares
        return dtw_kernels.pairs_within(bounds, limits)

    def _decide(self, finalists: Pairs, band: int) -> Ints:
        """Return each query's nearest finalist. Only a query with several needs them measured."""
        queries, rows = finalists
        if len(queries) == len(self._query_numbers):
            return rows
        counts = np.bincount(queries)
        is_contested = counts[queries] > 1
        distances = np.zeros(len(rows))
        distances[is_contested] = self._measure((queries[is_contested], rows[is_contested]), band)
        least = np.minimum.reduceat(distances, counts.cumsum() - counts)
        winners = np.flatnonzero(distances == least[queries])
        return rows[winners[queries[winners].searchsorted(self._query_numbers)]]

    def _measure(self, pairs: Pairs, band: int) -> Floats:
        """Return each pair's DTW distance, computed in float64."""
        exact = self._queries.exact, self._training.points.exact
        unlimited = np.full(len(self._query_numbers), np.inf)
        distances = np.sqrt(self._warp(*exact, pairs, np.zeros(len(pairs[0])), band, unlimited, unlimited))
        return rounded(distances) if self._training.units.normalize else distances

    def _warp(
        self, queries: Array, training: Array, pairs: Pairs, bounds: Array, band: int, limits: Floats, slacks: Floats
    ) -> Array:
        buffer = scratch(dtw_kernels.buffer_size(queries.shape[1], band), queries.dtype.type)
        dtw_kernels.warp_pairs(queries, training, pairs, bounds, self._training.length, band, limits, slacks, buffer)
        return bounds
