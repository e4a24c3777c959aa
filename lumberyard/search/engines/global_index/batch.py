"""Many whole series through the global index at once.

One approximate search is mostly Python. Here each of a cursor's steps is one kernel for all queries, and a leaf that
many of them choose is decoded only once. They read what their own cursors would, so the same calibration holds.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Floats, Ints, aligned_zeros
from lumberyard.compiled.samples import LANES, as_samples
from lumberyard.encoding.basis import UNIT
from lumberyard.encoding.codes import project
from lumberyard.global_index.leaves import DIRECTORY_ROW, POINT, leaf_size, units_of
from lumberyard.global_index.margins import FEW_MATCHES, Margins
from lumberyard.search.engines.global_index import batch_kernels as kernels
from lumberyard.search.engines.global_index.batch_leaves import EMPTY, SPARE_ROWS, Shortlists, shortlist_pairs
from lumberyard.search.engines.global_index.cursor import FEWEST_LEAVES
from lumberyard.search.engines.global_index.engine import CHANCE
from lumberyard.search.engines.global_index.kernels import spread_parts
from lumberyard.search.execution.metric import Metric
from lumberyard.search.scope.global_scope import GlobalScope, RunScope
from lumberyard.snapshot.samples import require_pieces
from lumberyard.store import Traffic
from lumberyard.store.pages import require_together
from lumberyard.tree.layout import GROUP

_FLOAT64 = np.dtype(np.float64)


class Found(NamedTuple):
    """Each query's k matches, best first, as rows."""

    global_offsets: Ints
    distances: Floats
    correlations: Floats
    work: Ints  # as in `Stats`: leaves, codes, candidates and bytes read
    is_usable: Array  # a query for which this is False must be searched alone


class Batch:
    """Some patterns of whole series, whose metrics are `like` that of the first."""

    def __init__(self, patterns: Sequence[Floats], like: Metric, k: int, traffic: Traffic) -> None:
        self._like = like
        self._k = k
        self._traffic = traffic
        self._count = len(patterns)
        self._length = len(patterns[0])
        raw = np.zeros((self._count, self._length + LANES))
        raw[:, : self._length] = patterns
        self._normalized, self._norms = kernels.normalize_each(as_samples(raw.ravel().view(np.uint8), _FLOAT64), raw)
        self._work = np.zeros((4, self._count), np.int64)
        self._is_usable = self._norms > 0

    def search(self, scope: GlobalScope, margins: Sequence[Margins]) -> Found:
        """Search each part of the scope under its margins."""
        suggested = [self._suggest(*arguments) for arguments in zip(scope.parts, margins, strict=True)]
        queries, offsets = map(np.concatenate, zip(*suggested, strict=True))
        distances, correlations = self._measure(scope, queries, offsets)
        best = kernels.best_of_each(queries, distances, offsets, self._count, self._k)
        # Flat series are in no run, so the matches must be nearer than those. The place of a missing one is the last.
        is_usable = self._is_usable & (distances[best[:, -1]] < self._like.scale)
        return Found(np.append(offsets, 0)[best], distances[best], correlations[best], self._work.T, is_usable)

    def _suggest(self, part: RunScope, margins: Margins) -> tuple[Ints, Ints]:
        """Return pairs of a query and the global offset of a series that the codes suggest for it."""
        top = part.run.top
        samples = as_samples(self._normalized.ravel().view(np.uint8), _FLOAT64)
        starts = np.arange(self._count) * self._normalized.shape[1]
        projected, *_ = project(samples, starts, top.basis.vectors, top.basis.breakpoints)
        point_units = units_of(top.basis, POINT)
        parts, points = spread_parts(projected, point_units)

        region_costs = top.model.costs(points).take(top.filled_regions, axis=1)
        queries, rows = kernels.cheapest_in_rows(region_costs, 1, margins.regions)
        regions = top.filled_regions[rows]
        distinct = np.flatnonzero(np.bincount(regions))
        require_together(top.lacking_directories(distinct), self._traffic)
        top.read_directories(distinct)

        counts = top.region_leaves[regions]
        self._add_work(3, queries, DIRECTORY_ROW * counts)
        edges = queries.searchsorted(np.arange(self._count + 1))
        queries, slots = kernels.cheapest_leaves(
            top.centres, point_units, parts, edges, top.first_slots[regions], counts, FEWEST_LEAVES, margins.leaves
        )

        fewest = max(self._k, FEW_MATCHES)
        lists = self._shortlists(part, projected, queries, slots, max(int(math.exp(margins.candidates)), fewest))
        costs = lists.estimates.astype(np.float32) * np.float32(UNIT**2)
        costs[lists.estimates == EMPTY] = np.inf
        queries, columns = kernels.cheapest_in_rows(costs, fewest, margins.candidates)
        return queries, part.run.numbering.offsets_of(lists.numbers[queries, columns])

    def _shortlists(self, part: RunScope, projected: Floats, queries: Ints, slots: Ints, quota: int) -> Shortlists:
        """Return a row for each query, with the lowest estimates in its leaves and their entries' numbers."""
        top = part.run.top
        count = self._count
        units = units_of(top.basis, len(top.basis.steps))
        points = np.ascontiguousarray(spread_parts(projected, units)[0].view(np.int32)[:, ::GROUP])
        norms = np.square(points.view(np.int16), dtype=np.int64).sum(axis=1)
        lists = Shortlists.empty(count, quota)
        sizes = top.leaf_sizes[slots]
        for column, amounts in ((0, None), (1, sizes), (3, leaf_size(sizes, len(units)))):
            self._add_work(column, queries, amounts)

        room = aligned_zeros((sizes.max() // GROUP + 1 + SPARE_ROWS, len(units) * GROUP), np.int16)
        is_first = np.diff(queries, prepend=-1) > 0  # each query's nearest leaf goes first, and gives it a cutoff
        for chosen in (is_first, ~is_first):
            own_slots, own_queries = np.divmod(np.sort(slots[chosen] * count + queries[chosen]), count)
            pairs = np.column_stack([own_queries, top.leaf_offsets[own_slots], top.leaf_sizes[own_slots]])
            edges = own_slots.searchsorted(
                top.first_slots[top.region_volumes.searchsorted(range(len(top.volumes) + 1))]
            )
            for volume, start, stop in zip(top.volumes, edges, edges[1:], strict=False):
                if start < stop:
                    volume.notice_changes()
                    volume.require(top.leaf_pages[own_slots[start:stop]], self._traffic)
                    shortlist_pairs(volume.data, pairs[start:stop], units, points, norms, part.entries, lists, room)
        self._is_usable &= lists.passed >= CHANCE * part.share * np.bincount(queries, -(-sizes // GROUP), count)
        return lists

    def _measure(self, scope: GlobalScope, queries: Ints, offsets: Ints) -> tuple[Floats, Floats]:
        """Return the distance and the correlation of each pair, followed by an infinite one."""
        distances, correlations = np.full((2, len(queries) + 1), np.inf)
        pieces = scope.placement.pieces_of(offsets[:, None] + np.array([0, self._length]), self._traffic)
        require_pieces(pieces, self._traffic)
        self._add_work(2, queries, None)
        for segment, positions, targets, lengths in pieces:
            rows = targets // self._length
            self._add_work(3, queries[rows], lengths * segment.column.values.itemsize)
            distances[rows], correlations[rows] = kernels.measure_pairs(
                segment.samples, queries[rows], positions, self._normalized, self._norms, self._like
            )
        return distances, correlations

    def _add_work(self, column: int, queries: Ints, amounts: Ints | None) -> None:
        self._work[column] += np.bincount(queries, amounts, self._count).astype(np.int64)
