"""Scanning an area chunk by chunk on all cores, with the cheapest engine that works for each chunk and pattern."""

from itertools import pairwise

import numpy as np

from lumberyard.intervals import union
from lumberyard.search.areas import Area
from lumberyard.search.engines.fft_scan import fft_scan, tile_windows
from lumberyard.search.engines.summary_scan import summary_scan
from lumberyard.search.state import Search
from lumberyard.search.verify import measure
from lumberyard.threads import parallel_map

_DIRECT_WINDOWS = 1500  # fewer are measured in less time than one tile takes
_FIRST_CHUNK, _LARGEST_CHUNK, _SHARED_CHUNK = 1 << 14, 1 << 19, 1 << 16  # windows


def scan(searches: list[Search], area: Area) -> None:
    if area.count <= _DIRECT_WINDOWS or area.step > 1:
        parallel_map(lambda search: _measure_all(search, area), searches)
        return

    def scan_chunk(chunk: tuple[int, int]) -> None:
        if rest := [search for search in searches if not summary_scan(search, area, *chunk)]:
            fft_scan(rest, area, *chunk)

    largest = _SHARED_CHUNK if len(searches) > 1 else _LARGEST_CHUNK
    if largest not in area.chunks:
        area.chunks[largest] = _plan_chunks(area, largest)
    parallel_map(scan_chunk, area.chunks[largest])


def _measure_all(search: Search, area: Area) -> None:
    search.engines.add("direct")
    starts, done, batch = area.starts(), 0, 256
    while done < len(starts):
        measure(search, area, starts[done : done + batch])
        done, batch = done + batch, min(4 * batch, 1 << 16)


def _plan_chunks(area: Area, largest: int) -> list[tuple[int, int]]:
    """Cut the area into whole tiles. Small chunks come first, to set a limit cheaply, and from all over."""
    tile = tile_windows(area.length)
    chunks, size = [], _FIRST_CHUNK
    for start, stop in union(area.ranges[:, :2], bridge=tile // 2).tolist():
        chunks += pairwise([*range(start, stop, max(largest // tile, 1) * tile), stop])
    golden = (np.arange(len(chunks)) * 0.618034 % 1).argsort()
    waiting, plan = [chunks[number] for number in golden], []
    for start, stop in waiting:
        if size < largest and stop - start >= 2 * max(size, tile):
            middle = start + max(size // tile, 1) * tile
            waiting.append((middle, stop))
            stop, size = middle, 2 * size
        plan.append((start, stop))
    return plan
