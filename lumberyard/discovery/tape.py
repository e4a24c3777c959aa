"""The samples of some pairs of windows, copied end to end in float64, and the exact distance of any such pair."""

import math
from typing import NamedTuple

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Bytes, Floats, Ints
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.samples import DTYPES, LANES, Samples, first_lanes, read
from lumberyard.compiled.vectors import filled, total
from lumberyard.discovery.pairs import Pairs, Rules
from lumberyard.encoding.window_stats import read_centred, window_stats
from lumberyard.search.execution.top_k import rounded
from lumberyard.search.scope.window_sets import NOWHERE, first_range
from lumberyard.snapshot.samples import read_ranges
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Traffic

ASKED = 1
NEIGHBOR = 2

_FLOAT64 = DTYPES.index(np.dtype(np.float64))


class Tape(NamedTuple):
    """Samples in order of global offset, without those that no window needs. A window goes by its *position* here.

    Windows at consecutive positions are consecutive in their series too, and all samples are finite.
    """

    values: Floats  # a row for each channel, padded with a vector of zeros
    data: Bytes  # the same memory, as the engine's kernels read samples
    roles: Bytes  # for each position, the bits ASKED and NEIGHBOR; 0 if no window starts there
    ranges: Ints  # rows of (first position, stop, shift), where a position plus its shift is a global offset

    def offsets_of(self, positions: Ints) -> Ints:
        return positions + self.ranges[self.ranges[:, 0].searchsorted(positions, side="right") - 1, 2]

    def positions_of(self, offsets: Ints) -> Ints:
        """Return the positions of windows, or NOWHERE for those that the tape does not hold."""
        return _positions_of(self.ranges, self.roles, np.ascontiguousarray(offsets))

    def runs_of(self, windows: Ints) -> Ints:
        """Return rows of (start, stop) positions for a set of intervals of the tape's windows."""
        return windows + (self.positions_of(windows[:, 0]) - windows[:, 0])[:, None]


def read_tape(snapshot: Snapshot, pairs: Pairs) -> Tape:
    """Return the tape of all the windows of these pairs. There must be at least one."""
    needed = intervals.union(pairs.windows + np.array([0, pairs.rules.length - pairs.step]))
    sizes = needed[:, 1] - needed[:, 0]
    stops = sizes.cumsum()
    ranges = np.column_stack([stops - sizes, stops, needed[:, 1] - stops])
    values = np.zeros((pairs.channel_count, stops[-1] + LANES))
    for channel, row in enumerate(values):
        row[:-LANES] = read_ranges(snapshot, pairs.in_channel(needed, channel), Traffic())

    roles = np.zeros(values.shape[1], np.uint8)
    for role, windows in ((ASKED, pairs.asked), (NEIGHBOR, pairs.neighbors)):
        _assign(roles, ranges, np.ascontiguousarray(windows), pairs.step, role)
    return Tape(values, values.reshape(-1).view(np.uint8), roles, ranges)


@kernel
def _assign(roles: Bytes, ranges: Ints, windows: Ints, step: int, role: int) -> None:
    """Give a role to a set of windows, each of whose intervals lies in one of the ranges."""
    row = 0
    for start, stop in windows:
        while ranges[row, 1] + ranges[row, 2] <= start:
            row += 1
        own = roles[start - ranges[row, 2] : stop - ranges[row, 2]]
        if step == 1:  # a loop of its own is vectorised
            for at in range(len(own)):
                own[at] |= role
        else:
            for at in range(0, len(own), step):
                own[at] |= role


@kernel
def _positions_of(ranges: Ints, roles: Bytes, offsets: Ints) -> Ints:
    positions = np.full(len(offsets), NOWHERE)
    for number, offset in enumerate(offsets):
        row = 0
        count = len(ranges)
        while count > 1:
            half = count // 2
            row += half * (ranges[row + half, 0] + ranges[row + half, 2] <= offset)
            count -= half
        position = offset - ranges[row, 2]
        if ranges[row, 0] <= position < ranges[row, 1] and roles[position]:
            positions[number] = position
    return positions


@helper
def offset_at(tape: Tape, position: int) -> int:
    return position + tape.ranges[first_range(tape.ranges, position), 2]


@helper
def samples_of(tape: Tape) -> Samples:
    """Return all channels as one run of samples, in which a channel begins at its number times `len(tape.roles)`."""
    return tape.data, _FLOAT64, 8


@helper
def stats_at(tape: Tape, channel: int, position: int, length: int) -> tuple[float, float, float, float]:
    """Return one channel of a window's (scale, origin, mean, norm), as `window_stats` defines them."""
    start = channel * len(tape.roles) + position
    scale, origin, mean, norm, _ = window_stats(samples_of(tape), start, length, tape.values)
    return scale, origin, mean, norm


@helper
def pair_distance(tape: Tape, rules: Rules, position: int, other: int) -> float:
    """Return the distance between two windows, summed and rounded as a search does it."""
    distance = 0.0
    for channel in range(len(tape.values)):
        if rules.is_raw:
            own = _raw_distance(tape, channel, position, other, rules.length)
        else:
            own = rounded(_normalized_distance(tape, channel, position, other, rules.length))
        distance = math.hypot(distance, own) if channel else own
    return distance if rules.is_raw else rounded(distance)


@helper
def _normalized_distance(tape: Tape, channel: int, position: int, other: int, length: int) -> float:
    scale, origin, mean, norm = stats_at(tape, channel, position, length)
    other_scale, other_origin, other_mean, other_norm = stats_at(tape, channel, other, length)
    if norm == 0.0 or other_norm == 0.0:
        return 0.0 if norm == other_norm else math.sqrt(length)
    samples = samples_of(tape)
    factor = math.sqrt(length) / norm
    other_factor = math.sqrt(length) / other_norm
    squares = filled(0.0, LANES)
    for offset in range(0, length, LANES):
        at = channel * len(tape.roles) + offset
        values = read_centred(samples, position + at, scale, origin, mean) * factor
        others = read_centred(samples, other + at, other_scale, other_origin, other_mean) * other_factor
        gaps = first_lanes(values - others, length - offset)
        squares += gaps * gaps
    return math.sqrt(total(squares))


@helper
def _raw_distance(tape: Tape, channel: int, position: int, other: int, length: int) -> float:
    samples = samples_of(tape)
    squares = filled(0.0, LANES)
    for offset in range(0, length, LANES):
        at = channel * len(tape.roles) + offset
        gaps = first_lanes(read(samples, position + at) - read(samples, other + at), length - offset)
        squares += gaps * gaps
    return math.sqrt(total(squares))


@kernel
def pair_distances(tape: Tape, rules: Rules, positions: Ints, others: Ints) -> Floats:
    """Return `pair_distance` for each position and its other."""
    distances = np.empty(len(positions))
    for row in range(len(positions)):
        distances[row] = pair_distance(tape, rules, positions[row], others[row])
    return distances
