"""Laying rows out at their samples' numbers. A short hole is stored as NaN, and a long one takes no room."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from lumberyard._util.arrays import Array, Floats, Ints
from lumberyard._util.intervals import count_up, overlaps, runs
from lumberyard._util.lazy import Lazy, Values, chunks
from lumberyard.timing.numbering import Numbering

LONGEST_STORED = 64  # samples in a hole that is stored as NaN
_EXACT_IN_FLOAT = 2**53


def with_room_for_nan(dtype: np.dtype) -> np.dtype:
    return np.promote_types(dtype, np.float32)


def _fits_float(values: Values) -> bool:
    """Return whether the values stay as they are in a dtype that has NaN."""
    if values.dtype.kind == "f" or values.dtype.itemsize < 8:
        return True
    return all(int(chunk.min()) >= -_EXACT_IN_FLOAT and int(chunk.max()) <= _EXACT_IN_FLOAT for chunk in chunks(values))


def stretches(values: Values, numbering: Numbering, bridged: int = 0) -> Iterator[tuple[int, Values]]:
    """Yield the first sample's number and the samples of each stretch between long holes.

    A hole of up to `bridged` samples is never long. Among integers that a float would round, every other hole is.
    """
    if len(numbering.runs) == 1:
        yield int(numbering.runs[0, 1]), values
        return
    rows = np.append(numbering.runs[:, 0], numbering.rows)
    starts = numbering.runs[:, 1]
    stops = starts + np.diff(rows)
    longest = max(LONGEST_STORED if _fits_float(values) else 0, bridged)
    borders = np.flatnonzero(starts[1:] - stops[:-1] > longest) + 1
    for first, stop in pairwise([0, *borders.tolist(), len(starts)]):
        stretch = values[int(rows[first]) : int(rows[stop])]
        if stop - first > 1:
            present = np.column_stack([starts[first:stop], stops[first:stop]]) - starts[first]
            stretch = _spread(stretch, present, rows[first:stop] - rows[first])
        yield int(starts[first]), stretch


def _spread(values: Values, present: Ints, rows: Ints) -> Values:
    """Return the values laid out in the `present` intervals, which begin at these rows, with NaN between them."""
    dtype = with_room_for_nan(values.dtype)
    stops = present[:, 1].copy()

    def read(start: int, stop: int) -> Array:
        samples = np.full(stop - start, np.nan, dtype)
        first = int(stops.searchsorted(start, "right"))
        parts, _ = overlaps(np.array([[start, stop]]), present[first : stops.searchsorted(stop) + 1])
        if len(parts):
            samples_present = count_up(parts[:, 0] - start, parts[:, 1] - parts[:, 0])
            row = int(rows[first] + parts[0, 0] - present[first, 0])
            samples[samples_present] = values[row : row + len(samples_present)]
        return samples

    return Lazy(read, (int(stops[-1]),), dtype)


def filled(values: Values, longest: int, breaks: Ints) -> Values:
    """Return the values with a straight line through each inner hole of up to `longest` samples.

    `breaks` are the rows that follow a gap. No line crosses one.
    """
    if values.dtype.kind != "f":
        return values

    def read(start: int, stop: int) -> Floats:
        first = max(start - longest - 1, 0)
        samples = np.array(values[first : stop + longest + 1])
        holes = runs(~np.isfinite(samples))
        is_short = (holes[:, 1] - holes[:, 0] <= longest) & (holes[:, 0] > 0) & (holes[:, 1] < len(samples))
        is_unbroken = breaks.searchsorted(holes[:, 0] + first) == breaks.searchsorted(holes[:, 1] + first, "right")
        holes = holes[is_short & is_unbroken]
        if len(holes):
            missing = count_up(holes[:, 0], holes[:, 1] - holes[:, 0])
            ends = np.unique(holes - np.array([1, 0]))
            samples[missing] = np.interp(missing, ends, samples[ends])
        return samples[start - first : stop - first]

    return Lazy(read, values.shape, values.dtype)
