"""Measuring candidates from their stored samples, in float64."""

import math

import numpy as np

from lumberyard._util.arrays import Floats, Ints, Singles
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.samples import LANES, Samples, first_lanes, prefetch_samples, read
from lumberyard.compiled.vectors import filled, load, total
from lumberyard.encoding.window_stats import read_centred, window_stats
from lumberyard.search.execution.metric import Metric, passes_mean_std_filter
from lumberyard.search.execution.query import Query
from lumberyard.search.execution.top_k import Limit, Measured, rounded
from lumberyard.search.scope.window_sets import NOWHERE, WindowSet, global_offset_of

_PREFETCHED = 3  # candidates whose samples are on their way to the processor's cache
_BATCH_WORK = 1 << 24  # samples compared between two looks at the limit and the clock
_FEW_WORK = 1 << 14  # samples. A short pattern's bounds are often too vague to be worth sorting.
_NOT_WARPED = np.empty(0)


def measure_best_first(query: Query, window_set: WindowSet, bounds: Singles, starts: Ints) -> None:
    """Measure and collect candidates in growing batches, lowest bounds first, until the limit rules out the rest."""
    largest = largest_batch(query)
    batch = min(32 + 4 * query.expected_matches, largest)
    if len(starts) <= max(2 * batch, few_candidates(query)):
        query.accept(measure(query, window_set, starts, query.limit))
        return
    order = bounds.argsort()
    bounds = bounds[order]
    done = 0
    while True:
        within_cutoff = int(bounds.searchsorted(np.float32(min(query.cutoff, 1e38)), "right"))
        if done >= within_cutoff or (done and query.is_out_of_time(float(bounds[done]))):
            return
        stop = min(done + batch, within_cutoff)
        query.accept(measure(query, window_set, starts[order[done:stop]], query.limit))
        done = stop
        batch = min(4 * batch, largest)


def few_candidates(query: Query) -> int:
    """Return how many candidates are measured sooner than the best of them are chosen."""
    return _FEW_WORK // (query.length * (1 + query.metric.band) + 4)


def largest_batch(query: Query) -> int:
    """Return how many candidates may be measured without a look at the limit and the clock."""
    return max(_BATCH_WORK // (query.length * (1 + query.metric.band)), 64)


def measure(query: Query, window_set: WindowSet, starts: Ints, limit: Limit) -> Measured:
    """Return those of these windows that pass the metric's filters and are within the limit, with their distances."""
    window_set.require_each(starts, query.stats)
    query.count_measured(len(starts), window_set)
    warped = _NOT_WARPED
    if query.metric.band:
        starts, warped = query.warper.within(window_set.samples, starts, limit[0])
    return measure_windows(window_set.samples, window_set.all_ranges, starts, warped, query.metric, limit)


@kernel
def measure_windows(
    samples: Samples, ranges: Ints, starts: Ints, warped: Floats, metric: Metric, limit: Limit
) -> Measured:
    """Return the windows that are in the ranges and within the limit. Under DTW, `warped` has their distances."""
    room = np.empty(len(starts)), np.empty(len(starts), np.int64), np.empty(len(starts))
    count = _measure_into(room, samples, ranges, starts, warped, metric, limit)
    return room[0][:count].copy(), room[1][:count].copy(), room[2][:count].copy()


@helper
def _measure_into(
    room: Measured, samples: Samples, ranges: Ints, starts: Ints, warped: Floats, metric: Metric, limit: Limit
) -> int:
    distances, global_offsets, correlations = room
    count = 0
    ahead = min(len(metric.raw) - LANES, 256)
    for row, start in enumerate(starts):
        prefetch_samples(samples, starts[min(row + _PREFETCHED, len(starts) - 1)], ahead)
        distance, correlation = compare(samples, start, warped[row] if metric.band else 0.0, metric, limit[0])
        if distance < math.inf:
            global_offset = global_offset_of(ranges, start)
            if global_offset != NOWHERE and (distance < limit[0] or global_offset <= limit[1]):
                distances[count] = distance
                global_offsets[count] = global_offset
                correlations[count] = correlation
                count += 1
    return count


@helper
def compare(samples: Samples, start: int, warped: float, metric: Metric, limit: float) -> tuple[float, float]:
    """Return a window's distance and correlation. The distance is infinite if it is over the limit or filtered out.

    One reading of the window gives its mean, its norm and its correlation r with the pattern. As in MASS, the squared
    z-normalised distance is `2 * length * (1 - r)`, so only a window that may be within the limit is read again.
    """
    length = len(metric.normalized) - LANES
    scale, origin, mean, norm, product = window_stats(samples, start, length, metric.normalized)
    deviation = norm / math.sqrt(length)
    if not passes_mean_std_filter(metric, (origin + mean) / scale, deviation / scale):
        return math.inf, 0.0  # also if a sample is missing
    is_flat = norm == 0.0 or metric.norm == 0.0
    correlation = 1.0 * (norm == metric.norm) if is_flat else min(max(product / deviation / length, -1.0), 1.0)
    if is_flat and not metric.is_raw:
        distance = 0.0 if norm == metric.norm else math.sqrt(length)
    elif metric.band:
        distance = warped
    elif metric.is_raw:
        distance = _raw_distance(samples, start, metric)
    elif 2.0 * length * (1.0 - correlation) <= limit**2 + 1e-8 * length:
        # That formula loses half the digits of a small distance, so the differences are summed too.
        distance = _normalized_distance(samples, start, metric, scale, origin, mean, 1.0 / deviation)
        correlation = max(1.0 - distance**2 / (2 * length), -1.0)
    else:
        return math.inf, 0.0
    if not metric.is_raw:
        distance = rounded(distance)
    is_match = distance <= limit and correlation >= metric.min_correlation
    return (distance if is_match else math.inf), correlation


@helper
def _normalized_distance(
    samples: Samples, start: int, metric: Metric, scale: float, origin: float, mean: float, factor: float
) -> float:
    length = len(metric.normalized) - LANES
    squares = filled(0.0, LANES)
    for offset in range(0, length, LANES):
        values = read_centred(samples, start + offset, scale, origin, mean) * factor
        gaps = first_lanes(values - load(metric.normalized, offset, LANES), length - offset)
        squares += gaps * gaps
    return math.sqrt(total(squares))


@helper
def _raw_distance(samples: Samples, start: int, metric: Metric) -> float:
    length = len(metric.raw) - LANES
    squares = filled(0.0, LANES)
    for offset in range(0, length, LANES):
        gaps = first_lanes(read(samples, start + offset) - load(metric.raw, offset, LANES), length - offset)
        squares += gaps * gaps
    return math.sqrt(total(squares))
