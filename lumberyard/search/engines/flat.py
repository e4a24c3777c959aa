"""Flat windows and flat patterns. Their distances all tie, so only the first few in order of place can match."""

import math

import numpy as np

from lumberyard.arrays import Ints
from lumberyard.compiled.jit import kernel
from lumberyard.compiled.samples import Samples, read_one
from lumberyard.search.areas import Area
from lumberyard.search.state import Search
from lumberyard.search.verify import measured

_CHUNK = 1 << 16


def search_flat_windows(search: Search, area: Area) -> None:
    """Offer the windows that are known to be flat, until one is turned down."""
    if len(area.flat_ranges) and (search.pattern.is_flat or search.cutoff >= 1):
        search.engines.add("flat")
        for first, stop, _ in area.flat_ranges.tolist():
            for start in range(first, stop, _CHUNK):
                if not _offer_ties(search, area, area.flat_ranges, np.arange(start, min(start + _CHUNK, stop))):
                    return


def search_flat_pattern(search: Search, area: Area) -> None:
    """Every window is at 0 or at sqrt(length) from a flat pattern."""
    search.engines.add("flat")
    wants_flat = wants_varying = True
    for first, stop, _ in area.ranges.tolist():
        for start in range(first, stop, _CHUNK * area.step):
            end = min(start + _CHUNK * area.step, stop)
            area.require(start, end, search.stats)
            search.stats.bytes_read += (end - start + area.length - 1) * area.samples[2]
            flat, varying = _sort_windows(area.samples, start, end, area.step, area.length)
            wants_flat = wants_flat and _offer_ties(search, area, area.ranges, flat)
            wants_varying = wants_varying and _offer_ties(search, area, area.ranges, varying)
            if not wants_flat:
                return


def _offer_ties(search: Search, area: Area, ranges: Ints, starts: Ints) -> bool:
    """Returns False once a window is turned down, since all later ones at the same distance would be."""
    done, batch = 0, 64
    while done < len(starts):
        offered = starts[done : done + batch]
        found = measured(search, area, ranges, offered)
        search.best.add(found)
        if len(found[0]) < len(offered):
            return False
        done, batch = done + batch, 2 * batch
    return True


@kernel
def _sort_windows(samples: Samples, start: int, stop: int, step: int, length: int) -> tuple[Ints, Ints]:
    """The starts of the flat windows, and of the others that have no missing sample."""
    most = (stop - start) // step + 1
    flat, varying = np.empty(most, np.int64), np.empty(most, np.int64)
    flats = others = equal = finite = 0
    previous, window = math.nan, start
    for position in range(start, stop + length - 1):
        value = read_one(samples, position)
        finite = finite + 1 if math.isfinite(value) else 0
        equal, previous = equal + 1 if value == previous else 1, value
        if position == window + length - 1:
            flat[flats] = varying[others] = window
            flats += finite >= length and equal >= length
            others += finite >= length and equal < length
            window += step
    return flat[:flats], varying[:others]
