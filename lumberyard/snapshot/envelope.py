"""A stretch of a series, reduced to what a chart can show."""

from typing import NamedTuple

import numpy as np

from lumberyard.arrays import Floats, Ints
from lumberyard.errors import InputError
from lumberyard.intervals import overlaps
from lumberyard.lazy import CHUNK
from lumberyard.snapshot.snapshot import Snapshot


class Envelope(NamedTuple):
    edges: Ints  # column i covers the samples from edges[i] up to edges[i + 1]
    lows: Floats  # NaN where all of them are missing
    highs: Floats


def envelope_of(snapshot: Snapshot, series_id: int, start: int, stop: int, columns: int) -> Envelope:
    if columns < 1:
        raise InputError(f"An envelope has 1 column or more, not {columns}.")
    held = snapshot.range_of(series_id)
    start = min(max(start, held.start), held.stop)
    count = max(min(stop, held.stop) - start, 0)
    columns = min(columns, count)
    steps = np.arange(columns + 1)
    edges = start + steps * (count // (columns or 1)) + steps * (count % (columns or 1)) // (columns or 1)
    lows, highs = np.full((2, columns), np.nan)
    for first, last in overlaps(snapshot.held_by(series_id), np.array([[start, start + count]]))[0].tolist():
        for begin in range(first, last, CHUNK):
            values = snapshot.samples_of(series_id, begin, min(begin + CHUNK, last)).astype(np.float64)
            values[np.isinf(values)] = np.nan
            own = slice(edges.searchsorted(begin, "right") - 1, edges.searchsorted(begin + len(values)))
            for extremes, pick in ((lows, np.fmin), (highs, np.fmax)):
                extremes[own] = pick(extremes[own], pick.reduceat(values, (edges[own] - begin).clip(0)))
    return Envelope(edges, lows, highs)
