"""The tests by envelopes, which list the groups that are worth warping."""

from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Floats, Ints, Singles
from lumberyard.compiled.jit import helper, routine
from lumberyard.compiled.samples import LANES, Samples, prefetch_samples
from lumberyard.compiled.vectors import Vector, at_most, filled, lane, load, lowest_bit, maximum, minimum
from lumberyard.search.engines.warped.grouping import Grouping, Segments
from lumberyard.search.engines.warped.pieces import Layout, find_envelope, lay_out, units_of
from lumberyard.search.engines.warped.spreads import Spread, gains_of, normalized_range, spread_of
from lumberyard.search.execution.dtw import BATCH
from lumberyard.search.execution.metric import Metric
from lumberyard.search.scope.window_sets import Chunk, first_range

_CHECKED_EVERY = 16  # segments. A test is abandoned once it has ruled out all of its groups.


class Groups(NamedTuple):
    starts: Ints  # of their first windows
    scales: Floats  # six rows, padded by a batch: each group's units, and then its gains


@routine
def screen_groups(
    samples: Samples,
    ranges: Ints,
    chunk: Chunk,
    metric: Metric,
    grouping: Grouping,
    cutoff: float,
    most: int,
    room: Singles,
) -> tuple[Groups, int]:
    """Return up to `most` groups that may have a window of the ranges within the cutoff, and where to go on from."""
    first, stop = chunk
    layout = grouping.layout
    size = layout.size
    squared_cutoff = cutoff**2 * (1.0 + (layout.length + 64) * 2.0**-21)  # allows for rounding in float32 sums
    starts = np.empty(most, np.int64)
    scales = np.empty((6, most + BATCH))
    live = np.empty(layout.groups // LANES, np.int64)
    count = 0
    while True:
        first, groups = _next_piece(ranges, first, stop, layout, live)
        if not groups:
            return Groups(starts[:count], scales), stop
        end = min(first + groups * size, stop) + layout.length - 1
        units = (metric.level, 1.0 / metric.scale) if metric.is_raw else units_of(samples, first, end)
        columns = -(-groups // LANES) * LANES + layout.length // size + 1
        lay_out(samples, first, end, units, layout, columns, room)
        envelope = 0, 0  # found when it is first needed
        for column in range(0, groups, LANES):
            if count + LANES > most:
                return Groups(starts[:count], scales), first + column * size
            prefetch_samples(samples, end + column * size, LANES * size)
            near = live[column // LANES]
            if not near:
                continue
            spread, failing = spread_of(metric, units, layout, column, room)
            _, near = _forward(room, column, grouping.coarse, spread, squared_cutoff, near & ~failing)
            if not near:
                continue
            forward, near = _forward(room, column, grouping.fine, spread, squared_cutoff, near)
            if not near:
                continue
            if not envelope[0]:
                envelope = find_envelope(layout, columns, room)
            gains = gains_of(spread)
            near = _reverse(room, envelope, column, grouping.reverse, gains, forward, squared_cutoff, near)
            while near:
                member = lowest_bit(near)
                near &= near - 1
                starts[count] = first + (column + member) * size
                scales[0, count], scales[1, count] = units
                for row, values in enumerate(gains):
                    scales[2 + row, count] = lane(values, member)
                count += 1
        first += groups * size


@helper
def _next_piece(ranges: Ints, first: int, stop: int, layout: Layout, live: Ints) -> tuple[int, int]:
    """Return where the next piece begins and how many groups it has. Set a bit in `live` for each that has a window."""
    size = layout.size
    for word in range(len(live)):
        live[word] = 0
    groups = 0
    for number in range(first_range(ranges, first), len(ranges)):
        begin = max(ranges[number, 0], first)
        end = min(ranges[number, 1], stop)
        if begin >= stop:
            break
        if begin >= end:
            continue
        if not groups:
            first = begin
        group = (begin - first) // size
        if group >= layout.groups or (group - groups) * size > layout.length:  # no samples would be shared
            break
        groups = min((end - 1 - first) // size + 1, layout.groups)
        while group < groups:
            word, bit = divmod(group, LANES)
            run = min(groups - group, LANES - bit)
            live[word] |= (1 << run) - 1 << bit
            group += run
    return first, groups


@helper
def _forward(
    room: Singles, column: int, segments: Segments, spread: Spread, squared_cutoff: float, near: int
) -> tuple[Vector, int]:
    """Return the squared LB_PAA of 16 groups, and those bits of `near` that it leaves.

    The envelope is brought to the samples' units, since the signs of its sides say which norm widens it most.
    """
    low_mean, high_mean, low_norm, high_norm = spread
    width, places, values = segments
    factor = filled(np.float32(width), LANES) / (high_norm * high_norm)
    even = odd = filled(np.float32(0), LANES)  # two sums, so that no product waits for the one before
    for first in range(0, len(places), _CHECKED_EVERY):
        for segment in range(np.uint64(first), np.uint64(min(first + _CHECKED_EVERY, len(places)))):
            means = load(room, places[segment] + column, LANES)
            low = low_mean + low_norm * values[segment, 0] + high_norm * values[segment, 1]
            high = high_mean + high_norm * values[segment, 2] + low_norm * values[segment, 3]
            gaps = means - minimum(maximum(means, low), high)
            even, odd = odd, even + gaps * gaps
        near &= at_most((even + odd) * factor, squared_cutoff)
        if not near:
            break
    return (even + odd) * factor, near


@helper
def _reverse(
    room: Singles,
    envelope: tuple[int, int],
    column: int,
    segments: Segments,
    gains: Spread,
    forward: Vector,
    squared_cutoff: float,
    near: int,
) -> int:
    """Return those bits of `near` that are left by the pattern's distance from the groups' envelopes, and by LB_Webb.

    LB_Webb adds that distance to the forward one, less the part that both may have counted.
    """
    width, places, values = segments
    squares = shared = filled(np.float32(0), LANES)
    for first in range(0, len(places), _CHECKED_EVERY):
        for segment in range(np.uint64(first), np.uint64(min(first + _CHECKED_EVERY, len(places)))):
            lows = load(room, envelope[0] + places[segment] + column, LANES)
            highs = load(room, envelope[1] + places[segment] + column, LANES)
            low, high = normalized_range(lows, highs, gains)
            nearest = minimum(maximum(low, values[segment, 0]), high)
            gaps = nearest - values[segment, 0]
            outer_gaps = nearest - minimum(maximum(nearest, values[segment, 1]), values[segment, 2])
            squares += gaps * gaps
            shared += outer_gaps * outer_gaps
        near &= at_most(squares * width + maximum(forward - shared * width, 0.0), squared_cutoff)
        if not near:
            break
    return near
