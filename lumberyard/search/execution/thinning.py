"""Measuring a chunk in which most candidates lie in the exclusion zone of a better one, as under a wide radius.

Suppose that a window's distance is below the bound of every other window in its exclusion zone. Then none of those can
displace it, and it displaces them all, so they need no measuring. The kernel finds such windows by walking downhill
through the chunk's distance profile, which begins as bounds and is filled in only where the walk stops.

The argument needs all of a window's neighbours. A window near an end of the chunk or of a range is therefore *in
doubt*: an unknown neighbour may displace it. It is kept, it removes nothing, and it puts the rest of its exclusion zone
in doubt too. `TopK` makes the final choice among all that are kept.
"""

import math
from typing import NamedTuple

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Array, Bytes, Floats, Ints, Singles
from lumberyard._util.threads import scratch
from lumberyard.compiled.jit import helper, kernel, routine
from lumberyard.compiled.least import least_lane
from lumberyard.compiled.samples import LANES, Samples
from lumberyard.compiled.vectors import at_most, filled, keep, load, lowest_bit, minimum
from lumberyard.search.execution.measuring import compare, largest_batch, measure_best_first
from lumberyard.search.execution.metric import Metric
from lumberyard.search.execution.query import Query
from lumberyard.search.execution.ties import AllWithin, find_ramps
from lumberyard.search.execution.top_k import Measured
from lumberyard.search.scope.window_sets import Chunk, WindowSet, first_range, within

_LAYOUT_COST = 8  # measuring this many samples takes as long as laying out one of the chunk's windows
_MEASURED, _IN_DOUBT = 1, 2  # the bits of a window's state


class _ChunkWindows(NamedTuple):
    """What is known of each window of a chunk, in order of their starts."""

    origin: int  # the start of the first
    profile: Floats  # a bound until the window is measured, then its distance, and infinite once it is dealt with
    correlations: Floats
    states: Bytes


def is_worth_thinning(query: Query, chunk: Chunk, candidates: int) -> bool:
    """Whether thinning is valid for this query, and measuring so many candidates would cost more than it does."""
    exclusion = query.top_k.exclusion
    length = query.length
    if not query.decides_ranking or query.metric.band or not 4 <= exclusion <= 4 * length:
        return False
    return candidates * (length + 64) > _LAYOUT_COST * (chunk[1] - chunk[0])


def measure_with_thinning(query: Query, window_set: WindowSet, chunk: Chunk, bounds: Singles, starts: Ints) -> None:
    """Measure and collect candidates, which must be all of the chunk's windows that may be within the limit."""
    window_set.require_each(starts, query.stats)
    size = chunk[1] - chunk[0]
    metric = query.metric
    memory = scratch(2 * size + LANES, np.float64)
    windows = _ChunkWindows(chunk[0], memory[: size + LANES], memory[size + LANES :], np.zeros(size, np.uint8))
    _lay_out(windows, bounds, starts, metric.scale)
    ranges = _without_repeats(query, window_set, windows)
    reached = 0
    sizes = (query.top_k.exclusion, len(starts), largest_batch(query))
    while reached < size and not query.is_finished_before(window_set, chunk[0] + reached):
        kept, count, reached = _thin(window_set.samples, ranges, windows, reached, metric, query.limit[0], sizes)
        query.count_measured(count, window_set)
        query.accept(query.top_k.without_repeats(kept) if isinstance(query.top_k, AllWithin) else kept)
        if reached < size and query.is_out_of_time(math.inf):
            rows = windows.profile[starts - chunk[0]] < math.inf
            measure_best_first(query, window_set, bounds[rows], starts[rows])  # one batch; it records what it skips
            return


def _without_repeats(query: Query, window_set: WindowSet, windows: _ChunkWindows) -> Ints:
    """Return the ranges to walk through. Each window of a ramp would put the next in doubt, so most are left out."""
    top_k = query.top_k
    if not isinstance(top_k, AllWithin) or query.metric.is_raw or query.metric.filters_mean_std:
        return window_set.ranges
    profile = windows.profile[: len(windows.states)]
    ramps = find_ramps(window_set.samples, window_set.ranges, windows.origin, profile, query.length)
    if not len(ramps):
        return window_set.ranges
    return within(window_set.ranges, intervals.complement(top_k.leave_out_repeats(ramps)))


@kernel
def _lay_out(windows: _ChunkWindows, bounds: Singles, starts: Ints, scale: float) -> None:
    """Begin the profile: each candidate's bound as a distance, and infinity for the other windows."""
    _fill(windows.profile, 0, len(windows.profile), math.inf)
    for row, start in enumerate(starts):
        windows.profile[start - windows.origin] = max(bounds[row] * (1 - 1e-6) - 1e-6, 0.0) * scale


@kernel
def _thin(
    samples: Samples,
    ranges: Ints,
    windows: _ChunkWindows,
    reached: int,
    metric: Metric,
    limit: float,
    sizes: tuple[int, int, int],
) -> tuple[Measured, int, int]:
    """Walk on from window `reached` until the chunk ends or one batch has been measured.

    It returns the windows that were kept, the number measured, and the window to go on from.
    """
    origin, profile, window_correlations, states = windows
    exclusion, candidates, batch = sizes
    size = len(states)
    path = np.empty(candidates, np.int64)
    distances = np.empty(candidates)
    global_offsets = np.empty(candidates, np.int64)
    correlations = np.empty(candidates)
    kept = measured = 0
    for number in range(first_range(ranges, origin + reached), len(ranges)):
        first = max(ranges[number, 0] - origin, 0)
        stop = min(ranges[number, 1] - origin, size)
        if first >= size:
            break
        for beginning in range(max(first, reached), stop):
            depth = 0  # of a path of ever better windows, each in the exclusion zone of the one before
            while depth or profile[beginning] < math.inf:
                at = path[depth - 1] if depth else beginning
                low = max(at - exclusion, first)
                high = min(at + exclusion + 1, stop)
                best = _first_lowest(profile, low, high) if profile[at] < math.inf else at
                if best != at:
                    path[depth] = best
                    depth = depth + 1
                    continue
                # Nothing in its exclusion zone is lower. Measure it and look again or, if it was measured, keep it.
                depth = max(depth - 1, 0)
                if profile[at] == math.inf:
                    continue
                if not states[at] & _MEASURED:
                    if measured == batch:
                        return _head((distances, global_offsets, correlations), kept), measured, beginning
                    profile[at], window_correlations[at] = compare(samples, origin + at, 0.0, metric, limit)
                    states[at] = states[at] | _MEASURED
                    measured = measured + 1
                    continue
                distances[kept] = profile[at]
                correlations[kept] = window_correlations[at]
                global_offsets[kept] = origin + at + ranges[number, 2]
                kept = kept + 1
                if states[at] & _IN_DOUBT or high - low <= 2 * exclusion:
                    profile[at] = math.inf
                    for neighbour in range(np.uint64(low), np.uint64(high)):  # unsigned, so that it is vectorised
                        states[neighbour] |= _IN_DOUBT
                else:
                    _fill(profile, low, high, math.inf)
    return _head((distances, global_offsets, correlations), kept), measured, size


@routine
def _head(measured: Measured, count: int) -> Measured:
    return measured[0][:count].copy(), measured[1][:count].copy(), measured[2][:count].copy()


@helper
def _fill(values: Array, first: int, stop: int, value: float) -> None:
    for at in range(np.uint64(first), np.uint64(stop)):
        values[at] = value


@helper
def _first_lowest(values: Floats, first: int, stop: int) -> int:
    """Return the index of the lowest value from `first` up to `stop`, and the earliest if several tie."""
    lows = filled(math.inf, LANES)
    for at in range(first, stop - LANES, LANES):
        lows = minimum(load(values, at, LANES), lows)
    last = max(stop - LANES, first)
    beyond = keep(filled(math.inf, LANES), -1 << stop - last)  # lanes from `stop` on
    lowest = least_lane(minimum(load(values, last, LANES) + beyond, lows))
    while not at_most(load(values, first, LANES), lowest):
        first += LANES
    return first + lowest_bit(at_most(load(values, first, LANES), lowest))
