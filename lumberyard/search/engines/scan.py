"""Scanning an area chunk by chunk on all cores, with the cheapest engine that works for each chunk and pattern.

The first pass measures only each chunk's most promising candidates, which is enough to tighten the limit. The
others wait for the second pass, when the limit has ruled out most of them.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lumberyard.arrays import Ints, Singles
from lumberyard.compiled.jit import kernel
from lumberyard.intervals import union
from lumberyard.search.areas import Area, Chunk
from lumberyard.search.engines.fft_scan import FftScan, tile_windows
from lumberyard.search.engines.summary_scan import SummaryScan
from lumberyard.search.state import Search
from lumberyard.search.verify import measure, verify
from lumberyard.threads import parallel_map

_DIRECT_WINDOWS = 1500  # fewer are measured in less time than one tile takes
_FIRST_CHUNK, _LARGEST_CHUNK, _SHARED_CHUNK = 1 << 15, 1 << 19, 1 << 16  # windows
_SHARING_PATTERNS = 32
_SEEDS = 32  # windows measured before a scan, for each match wanted
_MAX_WAITING = 1 << 14  # candidates of one chunk; if more may match, they are measured at once


class _Waiting(NamedTuple):
    search: Search
    chunk: Chunk
    bounds: Singles
    starts: Ints


def scan(searches: list[Search], area: Area) -> None:
    if area.count <= _DIRECT_WINDOWS or area.step > 1:
        parallel_map(lambda search: _measure_all(search, area), searches)
    else:
        for first in range(0, len(searches), _SHARING_PATTERNS):
            _Scan(searches[first : first + _SHARING_PATTERNS], area).run()


def _measure_all(search: Search, area: Area) -> None:
    search.engines.add("direct")
    starts, done, batch = area.starts(), 0, 256
    while done < len(starts):
        measure(search, area, starts[done : done + batch])
        done, batch = done + batch, min(4 * batch, 1 << 16)


class _Scan:
    def __init__(self, searches: list[Search], area: Area) -> None:
        self._searches, self._area = searches, area
        self._summaries = {search: SummaryScan(search, area) for search in searches}
        self._fft = FftScan(area)
        self._waiting: list[_Waiting] = []

    def run(self) -> None:
        area = self._area
        for search in self._searches:
            if search.best.k and not search.is_limited:
                measure(search, area, area.spread_starts(_SEEDS * search.wanted))
        largest = _SHARED_CHUNK if len(self._searches) > 1 else _LARGEST_CHUNK
        if largest not in area.chunks:
            area.chunks[largest] = _plan_chunks(area, largest)
        parallel_map(self._screen, area.chunks[largest])

        waiting = [left for one in self._waiting if len((left := _still_in_reach(one)).starts)]
        if sum(len(one.starts) for one in waiting) * (area.length + 128) > 1 << 20:
            parallel_map(self._settle, waiting)
        else:
            for one in waiting:
                self._settle(one)

    def _screen(self, chunk: Chunk) -> None:
        unscreened = []
        for search, summary in self._summaries.items():
            screened = summary.screen(chunk)
            left = screened and self._measure_leaders(_Waiting(search, chunk, *screened))
            if left and summary.is_worth(chunk, len(left.starts)):
                self._keep(left)
            else:
                unscreened.append(search)
        for search, bounds, starts in self._fft.screen(unscreened, chunk):
            self._keep(self._measure_leaders(_Waiting(search, chunk, bounds, starts)))

    def _measure_leaders(self, listed: _Waiting) -> _Waiting:
        search = listed.search
        if not len(listed.starts) or search.best.k is None:
            return listed
        rows = _leaders(listed.bounds, listed.starts, listed.chunk, search.best.zone + 1)
        if len(rows) > 2 * search.wanted:
            rows = rows[listed.bounds[rows].argpartition(2 * search.wanted)[: 2 * search.wanted]]
        measure(search, self._area, listed.starts[rows])
        listed.bounds[rows] = np.inf
        return _still_in_reach(listed)

    def _keep(self, listed: _Waiting) -> None:
        if len(listed.starts) > _MAX_WAITING + 4 * listed.search.best.zone or listed.search.best.k is None:
            self._settle(listed)
        elif len(listed.starts):
            self._waiting.append(listed)

    def _settle(self, listed: _Waiting) -> None:
        verify(listed.search, self._area, listed.bounds, listed.starts)


def _still_in_reach(listed: _Waiting) -> _Waiting:
    rows = listed.bounds <= listed.search.cutoff
    return _Waiting(listed.search, listed.chunk, listed.bounds[rows], listed.starts[rows])


@kernel
def _leaders(bounds: Singles, starts: Ints, chunk: Chunk, width: int) -> Ints:
    """The row with the lowest bound in each stretch of `width` starts. Its neighbours would tighten nothing."""
    width = max(width, (chunk[1] - chunk[0]) // (8 * len(starts)))
    rows = np.zeros((chunk[1] - chunk[0]) // width + 1, np.int64)  # each plus 1
    for row in range(len(starts)):
        cell = (starts[row] - chunk[0]) // width
        if rows[cell] == 0 or bounds[row] < bounds[rows[cell] - 1]:
            rows[cell] = row + 1
    count = 0
    for cell in range(len(rows)):
        if rows[cell]:
            rows[count], count = rows[cell] - 1, count + 1
    return rows[:count]


def _plan_chunks(area: Area, largest: int) -> list[Chunk]:
    """Cut the area into whole tiles. Small chunks come first, to set a limit cheaply, and from all over."""
    tile = tile_windows(area.length)
    chunks: list[Chunk] = []
    for start, stop in union(area.ranges[:, :2], bridge=tile // 2).tolist():
        chunks += pairwise([*range(start, stop, max(largest // tile, 1) * tile), stop])
    golden = (np.arange(len(chunks)) * 0.618034 % 1).argsort()
    waiting, plan, size = [chunks[number] for number in golden], [], _FIRST_CHUNK
    for start, stop in waiting:
        if size < largest and stop - start >= 2 * max(size, tile):
            middle = start + max(size // tile, 1) * tile
            waiting.append((middle, stop))
            stop, size = middle, 2 * size
        plan.append((start, stop))
    return plan
