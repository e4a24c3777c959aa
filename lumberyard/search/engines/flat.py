"""Flat windows and flat patterns. Their distances tie, so only the first few in order of place can match."""

import math

import numpy as np

from lumberyard.arrays import Ints
from lumberyard.compiled.jit import kernel
from lumberyard.compiled.samples import Samples, read_one
from lumberyard.search.areas import Area
from lumberyard.search.best import rounded
from lumberyard.search.state import Search
from lumberyard.search.verify import largest_batch, measure, measured

_CHUNK = 1 << 16


def search_flat_windows(search: Search, area: Area) -> None:
    """The windows of one flat range are all alike, so its first speaks for the rest."""
    ranges, metric = area.flat_ranges, search.metric
    if not len(ranges) or (metric.norm and not metric.is_raw and search.cutoff < 1):
        return
    search.findings.engines.add("flat")
    distances, places, _ = measured(search, area, ranges[:, 0].copy(), search.limit)
    rows = (ranges[:, 0] + ranges[:, 2]).searchsorted(places)
    for number in distances.argsort(kind="stable"):
        first, stop, shift = ranges[rows[number]].tolist()
        for start in range(first, stop, _CHUNK):
            if not _offer_ties(search, area, np.arange(start, min(start + _CHUNK, stop)), shift, distances[number]):
                return


def search_flat_pattern(search: Search, area: Area) -> None:
    """Once normalised, every window is at 0 or at sqrt(length) from a flat pattern."""
    search.findings.engines.add("flat")
    far = rounded(math.sqrt(area.length)) if search.metric.min_correlation <= 0 else math.inf
    for first, stop, shift in area.ranges.tolist():
        for start in range(first, stop, _CHUNK):
            end = min(start + _CHUNK, stop)
            area.require(start, end, search.stats)
            search.stats.bytes_read += (end - start + area.length - 1) * area.samples[2]
            flat, varying = _sort_windows(area.samples, start, end, area.length)
            if not _offer_ties(search, area, flat, shift, 0.0) or search.gives_up():
                return
            _offer_ties(search, area, varying, shift, far)


def _offer_ties(search: Search, area: Area, starts: Ints, shift: int, distance: float) -> bool:
    """Measure windows at one distance. Returns False once the limit rules out the next, and so all later ones."""
    done, batch = 0, 64
    while done < len(starts):
        if (distance, int(starts[done]) + shift) > search.limit or (done and search.gives_up()):
            return False
        measure(search, area, starts[done : done + batch])
        done, batch = done + batch, min(2 * batch, largest_batch(search))
    return True


@kernel
def _sort_windows(samples: Samples, start: int, stop: int, length: int) -> tuple[Ints, Ints]:
    """The starts of the flat windows, and of the others that have no missing sample."""
    flat, varying = np.empty(stop - start, np.int64), np.empty(stop - start, np.int64)
    flats = others = equal = finite = 0
    previous = math.nan
    for position in range(start, stop + length - 1):
        value = read_one(samples, position)
        finite = finite + 1 if math.isfinite(value) else 0
        equal, previous = equal + 1 if value == previous else 1, value
        flat[flats] = varying[others] = position - length + 1
        flats += finite >= length and equal >= length
        others += finite >= length and equal < length
    return flat[:flats], varying[:others]
