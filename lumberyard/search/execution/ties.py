"""Long runs of windows at one distance, as on a ramp or a flat stretch, in a search for all within a radius.

The earliest window wins a tie, so the matches in such a run lie one *period* apart: an exclusion zone and one window.
Where they begin depends on the run's neighbours, so that is known only at the end. But whole periods can be left out
of the run's middle without changing any other match. Those are its *repeats*. They are not kept, and need no measuring
where the samples show that they tie. They copy the match in the period before them.
"""

import math

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Floats, Ints
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.samples import LANES, Samples, read, read_one
from lumberyard.compiled.vectors import absolute, at_most
from lumberyard.search.execution.top_k import Measured, TopK
from lumberyard.search.scope.window_sets import first_range

_SHORTEST_RUN = 1024  # windows. A shorter one is measured about as quickly.
_HEAD, _TAIL = 2, 1  # the periods that are measured at each end of a run. Its neighbours reach one period into it.


class AllWithin(TopK):
    """Collects all matches within a radius."""

    def __init__(self, exclusion: int, radius: float) -> None:
        super().__init__(None, exclusion, radius)
        self._repeats = [np.empty((0, 2), np.int64)]  # rows of (first, stop) global offsets

    def leave_out_repeats(self, runs: Ints) -> Ints:
        """Take runs of tied windows, as ranges of a window set. Return the intervals of starts to leave out."""
        period = self.exclusion + 1
        firsts = runs[:, 0] + _HEAD * period
        stops = firsts + ((runs[:, 1] - firsts) // period - _TAIL) * period
        is_long = stops - firsts >= _SHORTEST_RUN
        repeats = np.column_stack([firsts, stops])[is_long]
        self._repeats.append(repeats + runs[is_long, 2:])
        return repeats

    def without_repeats(self, measured: Measured) -> Measured:
        """Return measured windows, less the repeats of any runs among them. No run may be given twice."""
        distances, global_offsets, correlations = measured
        if len(distances) < _SHORTEST_RUN:
            return measured
        is_tied = (np.diff(global_offsets) == 1) & (np.diff(distances) == 0) & (np.diff(correlations) == 0)
        rows = intervals.runs(is_tied)
        repeats = self.leave_out_repeats(np.column_stack([rows, global_offsets[rows[:, 0]] - rows[:, 0]]))
        is_kept = ~intervals.contains(repeats, np.arange(len(distances)))
        return distances[is_kept], global_offsets[is_kept], correlations[is_kept]

    def within_limit(self) -> Measured:
        repeats, measured = self._apart_from_repeats()
        return _with_copies(measured, repeats, self.exclusion + 1, 1)

    def matches(self) -> Measured:
        if not any(map(len, self._repeats)):
            return super().matches()
        repeats, (distances, global_offsets, correlations) = self._apart_from_repeats()
        period = self.exclusion + 1
        left_out = np.cumulative_sum(repeats[:, 1] - repeats[:, 0], include_initial=True)
        closed_up = TopK(None, self.exclusion, math.inf)
        closed_up.add((distances, global_offsets - left_out[repeats[:, 0].searchsorted(global_offsets)], correlations))
        distances, offsets, correlations = closed_up.matches()
        global_offsets = offsets + left_out[(repeats[:, 0] - left_out[:-1]).searchsorted(offsets, "right")]
        matches = _with_copies((distances, global_offsets, correlations), repeats, period, period)
        order = np.lexsort((matches[1], matches[0]))
        return matches[0][order], matches[1][order], matches[2][order]

    def _apart_from_repeats(self) -> tuple[Ints, Measured]:
        """Return the repeats in order, and the windows outside them. A tree may have found some inside."""
        repeats = intervals.union(np.concatenate(self._repeats))
        distances, global_offsets, correlations = super().within_limit()
        is_outside = ~intervals.contains(repeats, global_offsets)
        return repeats, (distances[is_outside], global_offsets[is_outside], correlations[is_outside])


def _with_copies(measured: Measured, repeats: Ints, period: int, step: int) -> Measured:
    """Return the windows, and for each that lies in the period before some repeats, its copies in those."""
    distances, global_offsets, correlations = measured
    (rows,) = intervals.contains(repeats[:, :1] + np.array([-period, 0]), global_offsets).nonzero()
    numbers, unique = np.unique(repeats[:, 0].searchsorted(global_offsets[rows]), return_index=True)
    rows = rows[unique]
    firsts, stops = repeats[numbers].T
    counts = (stops - firsts) // step
    copies = intervals.count_up(firsts + (global_offsets[rows] - firsts) % step, counts, step)
    return (
        np.append(distances, distances[rows].repeat(counts)),
        np.append(global_offsets, copies),
        np.append(correlations, correlations[rows].repeat(counts)),
    )


@kernel
def find_ramps(samples: Samples, ranges: Ints, origin: int, profile: Floats, length: int) -> Ints:
    """Return, as ranges, the long runs of candidates whose samples all rise or fall by one amount.

    `profile` has a number for each window from `origin` on, which is finite for a candidate.
    """
    ramps = np.empty((len(profile) // _SHORTEST_RUN + 1, 3), np.int64)
    count = 0
    for number in range(first_range(ranges, origin), len(ranges)):
        first = max(ranges[number, 0], origin)
        end = min(ranges[number, 1], origin + len(profile))
        if first >= origin + len(profile):
            break
        while first + _SHORTEST_RUN <= end:
            stop = _end_of_ramp(samples, first, end, profile[first - origin :], length)
            if stop - first >= _SHORTEST_RUN:
                ramps[count, 0], ramps[count, 1], ramps[count, 2] = first, stop, ranges[number, 2]
                count += 1
            first = max(stop, first + _SHORTEST_RUN // 4)
    return ramps[:count]


@helper
def _end_of_ramp(samples: Samples, first: int, end: int, profile: Floats, length: int) -> int:
    """Return a start up to which the windows from `first` on are candidates, and all alike. It goes 16 at a time."""
    if not profile[0] < math.inf:
        return first
    slope = read_one(samples, first + 1) - read_one(samples, first)
    checked = first  # the samples up to this one lie on the ramp
    stop = first
    while stop + LANES <= end:
        for start in range(stop, stop + LANES):
            if not profile[start - first] < math.inf:
                return stop
        while checked < stop + LANES + length - 2:
            at = min(checked, stop + length - 2)
            rises = read(samples, at + 1) - read(samples, at)
            if at_most(absolute(rises - slope), 0.0) != (1 << LANES) - 1:
                return stop
            checked = at + LANES
        stop += LANES
    return stop
