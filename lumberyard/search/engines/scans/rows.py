"""The scan for an index of whole series, under any metric. A *row* is one series.

A row's summary has its mean, its centred norm, and a *point* for its normalised shape: 15 PAA coordinates and the norm
of the residual that they leave. The bound is the distance from that point to the pattern's *corridor*, a box in the
same coordinates. Under DTW the box is the PAA of the pattern's envelope, which gives LB_PAA. Otherwise it shrinks to
the pattern's own point. For the raw distance, a row's point is first given back its norm and its level.

Where this prunes little, as on noise, the rows' samples are correlated with the patterns in float32 instead.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from lumberyard._util.arrays import Floats, Ints, Singles
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.samples import LANES, Samples, first_lanes, prefetch_samples, read
from lumberyard.compiled.vectors import astype, filled, load, maximum, minimum, store, total
from lumberyard.encoding.basis import TIER
from lumberyard.encoding.summaries import row_basis
from lumberyard.search.engines.scans.base import Scan, Screened
from lumberyard.search.execution.metric import Metric, fails_mean_std_filter
from lumberyard.search.execution.query import Query
from lumberyard.search.scope.window_sets import NOWHERE, Chunk, WindowSet, global_offset_of

_MAX_SURVIVING = 1 / 8  # of the rows in a chunk; if the summaries leave more, later chunks are correlated
_UNCORRELATED = np.empty(0, np.float32)


class RowScan(Scan):
    """Screens whole series by their summaries or, once those have pruned too little, by their correlations."""

    costly_windows = True

    def __init__(self, queries: Sequence[Query], window_set: WindowSet) -> None:
        super().__init__(queries, window_set)
        self.has_tight_bounds = not queries[0].metric.band
        basis = row_basis(window_set.length)
        self._corridors = {query: _corridor(query, basis) for query in queries}
        self._noisy: set[Query] = set()  # the queries for which the summaries have pruned too little

    @property
    def reads_summaries(self) -> bool:
        return True

    def screen_chunk(self, queries: Sequence[Query], chunk: Chunk) -> Iterator[Screened]:
        window_set = self.window_set
        segment = self.window_set.segment
        assert segment is not None  # whole series have no seams
        first, stop = (-(-position // window_set.length) for position in chunk)
        segment.means.require(2 * first, 2 * stop, queries[0].stats)
        segment.residuals.require(TIER * first, TIER * stop, queries[0].stats)
        means = segment.means.values[2 * first : 2 * stop]
        residuals = segment.residuals.values[TIER * first : TIER * stop]
        noisy = [query for query in queries if query in self._noisy]
        correlations = dict(zip(noisy, self._correlate(noisy, means, first), strict=True)) if noisy else {}
        for query in queries:
            query.collector.engines.add("summary")
            query.stats.bytes_read += means.nbytes + residuals.nbytes
            metric = query.metric
            rows = (means, residuals, correlations.get(query, _UNCORRELATED))
            bounds, starts = screen_rows(*rows, first, window_set.ranges, metric, self._corridors[query], query.cutoff)
            is_limited = query.top_k.k and query.is_limited
            if is_limited and len(starts) > _MAX_SURVIVING * (stop - first) and metric.norm and not metric.band:
                self._noisy.add(query)
            yield query, bounds, starts

    def _correlate(self, queries: list[Query], means: Floats, first: int) -> Singles:
        """Return a row for each query, with upper bounds on its correlations with the series of a chunk."""
        window_set = self.window_set
        count = len(means) // 2
        window_set.require(first * window_set.length, (first + count - 1) * window_set.length + 1, queries[0].stats)
        for query in queries:
            query.stats.bytes_read += count * window_set.length * window_set.sample_bytes
        units = np.array([query.metric.normalized / math.sqrt(window_set.length) for query in queries], np.float32)
        return correlate_rows(window_set.samples, means, first, units)


def _corridor(query: Query, basis: Floats) -> Floats:
    """Return three points: that of a constant series of ones, and the corridor's low corner and high corner."""
    target, lows, highs = query.warper.envelope[:, : len(basis)]
    corridor = np.array([np.ones(len(basis)), lows, highs]) @ basis
    residual = np.linalg.norm(target - basis @ (target @ basis))
    corridor[1:, -1] = (-np.inf, np.inf) if query.metric.band else residual  # this norm says nothing under DTW
    return corridor


@kernel
def screen_rows(
    means: Floats,
    residuals: Singles,
    correlations: Singles,
    first: int,
    ranges: Ints,
    metric: Metric,
    corridor: Floats,
    cutoff: float,
) -> tuple[Singles, Ints]:
    """Return the bounds and the starts of the candidates among the rows from number `first` on.

    The bounds come from the `correlations` if there are any, and otherwise from the `residuals`.
    """
    bounds = np.empty(len(means) // 2, np.float32)
    starts = np.empty(len(means) // 2, np.int64)
    count = 0
    length = len(metric.raw) - LANES
    constant = load(corridor, 0, TIER)
    lows = load(corridor, TIER, TIER)
    highs = load(corridor, 2 * TIER, TIER)
    for row in range(len(means) // 2):
        level = means[2 * row]
        norm = means[2 * row + 1]
        row_norm = 1.0  # this and the gap are in the units of bounds
        level_gap = 0.0
        error = 1e-6
        if metric.is_raw:
            row_norm = norm / metric.scale
            level_gap = (level - metric.level) / metric.scale
            error = (norm * 1e-6 + abs(level) * math.sqrt(length) * 1e-14) / metric.scale
        if len(correlations):
            pattern_norm = metric.norm / metric.scale if metric.is_raw else 1.0
            squares = length * level_gap * level_gap + (row_norm - pattern_norm) ** 2
            squares += 2.0 * row_norm * pattern_norm * (1.0 - correlations[row])
        else:
            point = astype(load(residuals, row * TIER, TIER), np.float64) * row_norm + constant * level_gap
            gaps = point - minimum(maximum(point, lows), highs)
            squares = total(gaps * gaps)
        if squares > (cutoff + error) ** 2 or math.isnan(norm):
            continue
        deviation = norm / math.sqrt(length)
        if fails_mean_std_filter(metric, filled(level, TIER), filled(deviation, TIER), filled(deviation * 1e-12, TIER)):
            continue
        if global_offset_of(ranges, (first + row) * length) != NOWHERE:
            bound = math.sqrt(squares) - error
            bounds[count] = min(bound, 1e18) if bound > 0.0 else 0.0
            starts[count] = (first + row) * length
            count += 1
    return bounds[:count], starts[:count]


@kernel
def correlate_rows(samples: Samples, means: Floats, first: int, units: Singles) -> Singles:
    """Return an upper bound on the correlation of each pattern with each row from number `first` on.

    `units` has the patterns, centred, scaled to norm 1 and padded. A row that is flat, or too extreme, gets 1.
    """
    length = units.shape[1] - LANES
    count = len(means) // 2
    correlations = np.empty((len(units), count), np.float32)
    unit = np.zeros(length + LANES, np.float32)
    for row in range(count):
        start = (first + row) * length
        level = means[2 * row]
        norm = means[2 * row + 1]
        prefetch_samples(samples, start + 2 * length, min(length, 256))
        fits = 1e-150 < norm < 1e150 and abs(level) * math.sqrt(length) < 1e8 * norm
        for at in range(0, length, LANES):
            values = first_lanes((read(samples, start + at) - level) * (1.0 / norm), length - at)
            store(unit, at, astype(values, np.float32))
        for number in range(len(units)):
            highest = _dot(unit, units, number * units.shape[1], length) + (length / LANES + 32) * 2.0**-23
            correlations[number, row] = min(highest, 1.0) if fits else 1.0
    return correlations


@helper
def _dot(row: Singles, patterns: Singles, first: int, length: int) -> float:
    even = odd = filled(np.float32(0), LANES)  # two sums, so that no product waits for the one before
    for at in range(0, length, LANES):
        even, odd = odd, even + load(row, at, LANES) * load(patterns, first + at, LANES)
    return total(even + odd)
