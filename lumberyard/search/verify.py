"""Measuring candidates from their stored samples, in float64."""

import math

import numpy as np

from lumberyard.arrays import Floats, Ints, Singles
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.samples import LANES, Samples, first_lanes, prefetch_samples
from lumberyard.compiled.vectors import filled, load, total
from lumberyard.encoding.moments import moments, read_centred
from lumberyard.search.areas import NOWHERE, Area, place_of
from lumberyard.search.best import Found, Limit
from lumberyard.search.state import RESOLUTION, Search

_AHEAD = 3  # candidates whose samples are on their way to the cache


def verify(search: Search, area: Area, bounds: Singles, starts: Ints) -> None:
    """Measure candidates in growing batches, lowest bounds first, until the limit rules out the rest."""
    batch = 32 + 4 * search.wanted
    if len(starts) <= 2 * batch or search.best.k is None:
        measure(search, area, starts)
        return
    order = bounds.argsort()
    bounds, done = bounds[order], 0
    while done < (stop := min(done + batch, int(bounds.searchsorted(np.float32(search.cutoff), "right")))):
        measure(search, area, starts[order[done:stop]])
        done, batch = stop, 4 * batch


def measure(search: Search, area: Area, starts: Ints) -> None:
    if len(starts):
        search.best.add(measured(search, area, area.ranges, starts))


def measured(search: Search, area: Area, ranges: Ints, starts: Ints) -> Found:
    """Those of these windows that are within the ranges and the search's limit."""
    area.require_each(starts, search.stats)
    search.stats.candidates += len(starts)
    search.stats.bytes_read += len(starts) * area.length * area.samples[2]
    pattern = search.pattern
    return _measure(
        area.samples,
        ranges,
        starts,
        pattern.padded,
        pattern.is_flat,
        search.best.limit,
        search.min_correlation,
    )


@kernel
def _measure(
    samples: Samples,
    ranges: Ints,
    starts: Ints,
    pattern: Floats,
    is_flat: bool,
    limit: Limit,
    min_correlation: float,
) -> Found:
    length = len(pattern) - LANES
    distances, places, correlations = (
        np.empty(len(starts)),
        np.empty(len(starts), np.int64),
        np.empty(len(starts)),
    )
    count = 0
    for row, start in enumerate(starts):
        prefetch_samples(samples, starts[min(row + _AHEAD, len(starts) - 1)], min(length, 256))
        place = place_of(ranges, start)
        if place == NOWHERE:
            continue
        distance, correlation = _compare(samples, start, pattern, is_flat, limit[0])
        distance = np.rint(distance / RESOLUTION) * RESOLUTION
        is_within = distance < limit[0] or (distance == limit[0] and place <= limit[1])
        if is_within and correlation >= min_correlation:
            distances[count], places[count], correlations[count] = distance, place, correlation
            count += 1
    return distances[:count].copy(), places[:count].copy(), correlations[:count].copy()


@helper
def _compare(samples: Samples, start: int, pattern: Floats, is_flat: bool, limit: float) -> tuple[float, float]:
    """A window's distance and correlation. The distance is infinite if it is surely above the limit."""
    length = len(pattern) - LANES
    scale, origin, mean, norm, product = moments(samples, start, length, pattern)
    if math.isnan(norm):
        return math.inf, 0.0
    if is_flat or norm == 0.0:
        return (0.0, 1.0) if is_flat and norm == 0.0 else (math.sqrt(length), 0.0)
    factor = math.sqrt(length) / norm
    if 2.0 * (length - product * factor) > limit * limit + 1e-8 * length:
        return math.inf, 0.0
    # That formula loses half the digits of a small distance, so the differences are summed too.
    squares = filled(0.0, LANES)
    for offset in range(0, length, LANES):
        gaps = read_centred(samples, start + offset, scale, origin, mean) * factor - load(pattern, offset, LANES)
        gaps = first_lanes(gaps, length - offset)
        squares += gaps * gaps
    return math.sqrt(total(squares)), max(1.0 - total(squares) / (2 * length), -1.0)
