"""The scan itself. It works in steps, between which candidates are verified and the limit tightens."""

from collections.abc import Iterator, Sequence

import numpy as np

from lumberyard._util.arrays import Ints, Singles
from lumberyard._util.threads import scratch
from lumberyard.compiled.jit import kernel, routine
from lumberyard.compiled.samples import LANES, Samples
from lumberyard.search.engines.scans.base import Scan, Screened
from lumberyard.search.engines.warped import pieces, warping
from lumberyard.search.engines.warped.grouping import Grouping, groupings_for
from lumberyard.search.engines.warped.screening import screen_groups
from lumberyard.search.execution.dtw import BATCH
from lumberyard.search.execution.metric import Metric, target_of
from lumberyard.search.execution.query import Query
from lumberyard.search.scope.window_sets import NOWHERE, Chunk, WindowSet, global_offset_of

_STEP_CELLS = 1 << 26  # of the groups' cost matrices, in the longest step: a few milliseconds
_MAX_STEP = 1 << 14  # groups


class EnvelopeScan(Scan):
    """Screens sliding windows under DTW, normalised or raw."""

    def __init__(self, queries: Sequence[Query], window_set: WindowSet) -> None:
        super().__init__(queries, window_set)
        self._groupings = {
            query: groupings_for(target_of(query.metric, query.length), query.metric.band) for query in queries
        }
        groupings = self._groupings[queries[0]]
        layout = groupings[0].layout
        self._room_size = max(
            warping.room_size(groupings[0]), *(pieces.room_size(grouping.layout) for grouping in groupings)
        )
        cells = layout.length * (2 * groupings[0].band + layout.size)
        self._longest_step = min(max(_STEP_CELLS // cells, BATCH), _MAX_STEP)
        # How many groups a step may warp. The first steps are short, since the first limit may be poor.
        self._steps = dict.fromkeys(queries, BATCH)

    def screen_chunk(self, queries: Sequence[Query], chunk: Chunk) -> Iterator[Screened]:
        start, stop = chunk
        self.window_set.require(start, stop, queries[0].stats)
        for query in queries:
            query.collector.engines.add("envelope")
            query.stats.bytes_read += (stop - start + query.length - 1) * self.window_set.sample_bytes
            yield from self._screen_in_steps(query, start, stop)

    def _screen_in_steps(self, query: Query, start: int, stop: int) -> Iterator[Screened]:
        window_set = self.window_set
        while True:
            most = self._steps[query]
            self._steps[query] = min(2 * most, self._longest_step)
            room = scratch(self._room_size, np.float32)
            bounds, starts, start = _step(
                window_set.samples, window_set.ranges, (start, stop), query.metric, self._groupings[query],
                query.cutoff, most, room,
            )  # fmt: skip
            if len(starts):
                yield query, bounds, starts
            if start >= stop or query.is_out_of_time():
                return


@kernel
def _step(
    samples: Samples,
    ranges: Ints,
    chunk: Chunk,
    metric: Metric,
    groupings: tuple[Grouping, Grouping],
    cutoff: float,
    most: int,
    room: Singles,
) -> tuple[Singles, Ints, int]:
    """Screen until `most` groups need warping. Return the candidates' bounds and starts, and where to go on from."""
    together, alone = groupings
    size = together.layout.size
    end = chunk[1] + together.layout.length - 1
    groups, reached = screen_groups(samples, ranges, chunk, metric, together, cutoff, most, room)
    bounds, starts = warping.warp_groups(samples, end, together, groups, cutoff, room)
    if size > 1 and len(starts):
        left = _windows_of(starts, size, ranges)
        groups, _ = screen_groups(samples, left, chunk, metric, alone, cutoff, len(starts) * size + LANES, room)
        bounds, starts = warping.warp_groups(samples, end, alone, groups, cutoff, room)
    return bounds, starts, reached


@routine
def _windows_of(starts: Ints, size: int, ranges: Ints) -> Ints:
    """Return a range for each window of these groups that the ranges hold."""
    windows = np.empty((len(starts) * size, 2), np.int64)
    count = 0
    for first in starts:
        for start in range(first, first + size):
            windows[count, 0] = start
            windows[count, 1] = start + 1
            count += global_offset_of(ranges, start) != NOWHERE
    return windows[:count]
