"""Exact k nearest neighbours of many queries among many references, by Euclidean distance.

Float32 dot products give a lower bound for every pair. A pair whose bound is below its query's k-th distance so far is
measured in float64, and only that measurement decides. Bounds are made a tile at a time, so memory follows the answer.
Neighbours are kept in order by insertion, which suits a k of up to about a hundred.
"""

import math
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Floats, Ints, Singles
from lumberyard._util.threads import parallel_map
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.samples import LANES
from lumberyard.compiled.vectors import astype, at_most, filled, lane, load, lowest_bit, minimum, prefetch, store, total

_GROUP = 6  # queries that share each load of a block. Their sums fill the vector registers of AVX2.
_TILE_QUERIES = 8 * _GROUP
_TILE_REFERENCES = 32 * LANES
_PART_WORK = 1 << 28  # multiplications in one thread's task, so that an interrupt is soon noticed
_ROUNDING = 2.0**-23  # twice the relative error of one float32 operation
_UNDERFLOW = 1e-30  # more than float32 can lose by rounding tiny products to 0
_MOST_FINITE = float(np.finfo(np.float32).max)
_LARGEST = 1e15  # rough values are clipped to this, which keeps float32 sums finite and can only shorten a distance


class Points(NamedTuple):
    """Finite points, one a row, with a float32 copy for the bounds. Both arrays are C-contiguous.

    The copy may be shifted and scaled, alike for queries and references. Its bounds are tightest near the origin.
    """

    exact: Array  # float32 or float64
    rough: Singles
    squared_norms: Array  # of the rough rows

    @classmethod
    def of(cls, rows: Array) -> "Points":
        exact = np.ascontiguousarray(rows, np.float32 if rows.dtype == np.float32 else np.float64)
        is_large = max(exact.max(initial=0), -exact.min(initial=0)) > _LARGEST
        rough = (exact.clip(-_LARGEST, _LARGEST) if is_large else exact).astype(np.float32, copy=False)
        return cls(exact, rough, np.einsum("ij,ij->i", rough, rough))

    def take(self, rows: Ints | slice) -> "Points":
        return Points(self.exact[rows], self.rough[rows], self.squared_norms[rows])


class References(NamedTuple):
    """The points among which neighbours are sought, laid out with one point in each SIMD lane."""

    exact: Array
    ids: Ints  # what an exclusion zone is measured in, such as the starts of windows
    blocks: Singles  # (blocks, dimensions, LANES): the rough points
    bound_terms: Singles  # each point's own part of its lower bounds. Infinite for a lane that holds none.
    scale: float  # a rough distance is at most this times the exact one, apart from rounding

    @classmethod
    def of(cls, points: Points, ids: Ints | None = None, dimensions: int = 0, scale: float = 1.0) -> "References":
        """By default the ids are the row numbers. Give `dimensions` if the columns after so many are zero padding."""
        count = len(points.exact)
        dimensions = dimensions or points.exact.shape[1]
        blocks = np.zeros((-(-count // LANES), dimensions, LANES), np.float32)
        bound_terms = np.full(len(blocks) * LANES, np.inf, np.float32)
        _fill_blocks(points.rough, points.squared_norms, blocks, bound_terms)
        return cls(points.exact, np.arange(count) if ids is None else np.array(ids), blocks, bound_terms, scale)

    def without(self, is_removed: Array) -> "References":
        """Return references in which the marked rows are nobody's neighbour. All rows keep their numbers."""
        bound_terms = self.bound_terms.copy()
        bound_terms[: len(is_removed)][is_removed] = np.inf
        return self._replace(bound_terms=bound_terms)


class Neighbors:
    """The k nearest references of each query, nearest first. Of equally near ones, the earlier reference comes first.

    Args:
        exclusion: Leave out each reference whose id is at most this far from the query's. 0 leaves out its own row.
        ids: The queries' ids, for the exclusion zone. By default they are the row numbers.
        resolution: Round distances to multiples of this, so that those that differ only by rounding tie.

    Attributes:
        rows: (queries, k) numbers of references, counted through all that were added. -1 where there are too few.
        distances: (queries, k) in the dtype of the queries, and infinite where there are too few references.
    """

    def __init__(
        self, queries: Points, k: int, *, exclusion: int = -1, ids: Ints | None = None, resolution: float = 0.0
    ) -> None:
        count = len(queries.exact)
        self.rows = np.full((count, k), -1, np.int32)
        self.distances = np.full((count, k), np.inf, queries.exact.dtype)
        self.reference_count = 0
        self._queries = queries
        self._ids = np.arange(count) if ids is None else ids
        self._exclusion = exclusion
        self._resolution = resolution

    def add(self, references: References) -> "Neighbors":
        """Compare all queries with more references, on all cores, and return this object."""
        size = _TILE_QUERIES * math.ceil(_PART_WORK / max(references.blocks.size, 1) / _TILE_QUERIES)
        rules = _Rules(self.reference_count, self._exclusion, self._resolution)

        def search(start: int) -> None:
            part = slice(start, start + size)
            _search(self._queries.take(part), self._ids[part], references, rules, self.rows[part], self.distances[part])

        if self.rows.size and len(self.rows) <= size:  # spares many small calls the cost of slicing
            _search(self._queries, self._ids, references, rules, self.rows, self.distances)
        elif self.rows.size:
            parallel_map(search, range(0, len(self.rows), size))
        self.reference_count += len(references.exact)
        return self


class _Rules(NamedTuple):
    first_row: int  # the number of the first reference
    exclusion: int
    resolution: float


@helper
def _bound_term(squared_norm: float, dimensions: int) -> float:
    """Return a point's part of the bound `|q|² + |r|² - 2 q·r`, lowered by the most that rounding can add to it."""
    return squared_norm * (1 - _ROUNDING * (dimensions + 8)) - _UNDERFLOW


@kernel
def _fill_blocks(rough: Singles, squared_norms: Floats, blocks: Singles, bound_terms: Singles) -> None:
    dimensions = blocks.shape[1]
    for row in range(len(rough)):
        bound_terms[row] = _bound_term(squared_norms[row], dimensions)
        for column in range(dimensions):
            blocks[row // LANES, column, row % LANES] = rough[row, column]


@kernel
def _search(queries: Points, ids: Ints, references: References, rules: _Rules, rows: Array, distances: Array) -> None:
    """Update the queries' `rows` and `distances`, one tile of pairs at a time."""
    bounds = np.empty((_TILE_QUERIES, _TILE_REFERENCES), np.float32)
    found = np.empty(2 * LANES, np.int64)
    measured = np.empty(2 * LANES, distances.dtype)
    k = rows.shape[1]
    for start in range(0, len(rows), _TILE_QUERIES):
        stop = min(start + _TILE_QUERIES, len(rows))
        for first in range(0, len(references.bound_terms), _TILE_REFERENCES):
            width = min(len(references.bound_terms) - first, _TILE_REFERENCES)
            _fill_bounds(queries.rough, start, stop, references, first, width, bounds)
            for query in range(start, stop):
                cells = bounds[query - start, :width]
                term = _bound_term(queries.squared_norms[query], references.blocks.shape[1])
                while True:
                    if distances[query, -1] == math.inf:
                        limit = _likely_limit(cells, k)
                    else:
                        limit = ((distances[query, -1] + rules.resolution) * references.scale) ** 2 - term
                    count = _take_candidates(cells, limit, found)
                    if not count:
                        break
                    for at in range(count):  # all are measured before any is inserted, so that measurements overlap
                        measured[at] = _distance(queries.exact, query, references.exact, first + found[at], rules)
                    for at in range(count):
                        row = first + found[at]
                        if abs(references.ids[row] - ids[query]) > rules.exclusion:
                            _insert(rows[query], distances[query], rules.first_row + row, measured[at])


@helper
def _fill_bounds(
    queries: Singles, start: int, stop: int, references: References, first: int, width: int, bounds: Singles
) -> None:
    """Write the lower bounds of a tile, each without its query's term. The last query fills up the last group."""
    blocks = references.blocks
    dimensions = blocks.shape[1]
    last = stop - 1
    for offset in range(0, width, LANES):
        terms = load(references.bound_terms, first + offset, LANES)
        for group in range(start, stop, _GROUP):
            q0, q1, q2 = queries[group], queries[min(group + 1, last)], queries[min(group + 2, last)]
            q3, q4, q5 = queries[min(group + 3, last)], queries[min(group + 4, last)], queries[min(group + 5, last)]
            next_block = (first + offset + LANES + (group - start) * LANES // _TILE_QUERIES) * dimensions
            next_group = (group + 2 * _GROUP) * queries.shape[1]
            s0 = s1 = s2 = s3 = s4 = s5 = filled(np.float32(0), LANES)
            for column in range(dimensions):
                # The next block and the next group arrive little by little, while this one is multiplied.
                prefetch(blocks, next_block + column * (LANES * _GROUP // _TILE_QUERIES))
                prefetch(queries, next_group + column * _GROUP)
                values = load(blocks, (first + offset) * dimensions + column * LANES, LANES)
                s0 = s0 + values * q0[column]
                s1 = s1 + values * q1[column]
                s2 = s2 + values * q2[column]
                s3 = s3 + values * q3[column]
                s4 = s4 + values * q4[column]
                s5 = s5 + values * q5[column]
            for member, products in enumerate((s0, s1, s2, s3, s4, s5)):
                store(bounds, (group - start + member) * _TILE_REFERENCES + offset, terms - products * 2)


@helper
def _likely_limit(bounds: Singles, k: int) -> float:
    """Return a value that the least bound, and about k in all, do not exceed.

    Measuring those first spares most of the insertions that the references' own order would need. The guess rests on
    the least bound in each lane: about a dozen bounds lie below the mean of those.
    """
    lanes = load(bounds, 0, LANES)
    for offset in range(LANES, len(bounds), LANES):
        lanes = minimum(lanes, load(bounds, offset, LANES))
    least = math.inf
    for number in range(LANES):
        least = min(least, lane(lanes, number))
    spread = total(lanes - least) / LANES
    return least + spread * (k - 1) / 12 if spread < math.inf else least


@helper
def _take_candidates(bounds: Singles, limit: float, found: Ints) -> int:
    """List the first few finite bounds that are within the limit, and strike them out. Return their number."""
    count = 0
    for offset in range(0, len(bounds), LANES):
        within = at_most(load(bounds, offset, LANES), min(limit, _MOST_FINITE))
        while within:
            found[count] = offset + lowest_bit(within)
            bounds[found[count]] = math.inf
            within &= within - 1
            count += 1
        if count > LANES:
            break
    return count


@helper
def _distance(queries: Array, query: int, references: Array, row: int, rules: _Rules) -> float:
    """Return the distance between two rows, summed in float64."""
    width = queries.shape[1]
    sums = filled(0.0, LANES)
    for offset in range(0, width - LANES + 1, LANES):
        own = astype(load(queries, query * width + offset, LANES), np.float64)
        differences = own - astype(load(references, row * width + offset, LANES), np.float64)
        sums += differences * differences
    square = total(sums)
    for column in range(width - width % LANES, width):
        square += (np.float64(queries[query, column]) - references[row, column]) ** 2
    distance = math.sqrt(square)
    return np.rint(distance / rules.resolution) * rules.resolution if rules.resolution else distance


@helper
def _insert(rows: Array, distances: Array, row: int, distance: float) -> None:
    """Put a reference among one query's neighbours, which are sorted by distance and then by row."""
    rank = len(rows) - 1
    if (distance, row) > (distances[rank], rows[rank]):
        return
    while rank > 0 and (distance, row) < (distances[rank - 1], rows[rank - 1]):
        distances[rank] = distances[rank - 1]
        rows[rank] = rows[rank - 1]
        rank -= 1
    distances[rank] = distance
    rows[rank] = row
