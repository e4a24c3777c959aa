"""Arithmetic on interval sets: sets of whole numbers, given as sorted rows of (start, stop) that do not overlap."""

import numpy as np

from lumberyard._util.arrays import Array, Ints

EVERYTHING = np.array([[-(1 << 62), 1 << 62]])

_LONG_RANGE = 64  # values. Longer ranges are copied as slices, and shorter ones through an array of indices.
_RANGES_AT_ONCE = 1 << 14


def count_up(starts: Ints, counts: Ints, step: int = 1) -> Ints:
    """Return `counts[i]` numbers counting up from each `starts[i]`, concatenated."""
    numbers = np.arange(counts.sum()) * step
    numbers += (starts - (counts.cumsum() - counts) * step).repeat(counts)
    return numbers


def copy_ranges(source: Array, starts: Ints, target: Array, target_starts: Ints, counts: Ints) -> None:
    """Copy `counts[i]` values from each of the source's starts to the same row of the target's starts."""
    if len(counts) < 16 or counts.sum() > _LONG_RANGE * len(counts):
        for start, target_start, count in zip(starts.tolist(), target_starts.tolist(), counts.tolist(), strict=True):
            target[target_start : target_start + count] = source[start : start + count]
        return
    for first in range(0, len(counts), _RANGES_AT_ONCE):
        rows = slice(first, first + _RANGES_AT_ONCE)
        target[count_up(target_starts[rows], counts[rows])] = source[count_up(starts[rows], counts[rows])]


def gather(source: Array, starts: Ints, counts: Ints) -> Array:
    """Return `counts[i]` values from each `starts[i]`, concatenated."""
    values = np.empty(counts.sum(), source.dtype)
    if len(values):
        copy_ranges(source, starts, values, np.cumsum(counts) - counts, counts)
    return values


def overlaps(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """Return each piece that an interval of `first` shares with the set `second`, and its row in `first`.

    The rows of `first` may be in any order, overlap or be empty.
    """
    if len(second) == 1:  # the usual case, in a third of the time
        pieces = np.minimum(np.maximum(first, second[0, 0]), second[0, 1])
        (rows,) = (pieces[:, 1] > pieces[:, 0]).nonzero()
        return pieces.take(rows, axis=0), rows
    lowest = second[:, 1].searchsorted(first[:, 0], side="right")
    counts = (second[:, 0].searchsorted(first[:, 1], side="left") - lowest) * (first[:, 1] > first[:, 0])
    rows = np.arange(len(first)).repeat(counts)
    second_rows = count_up(lowest, counts)
    starts = np.maximum(first[rows, 0], second[second_rows, 0])
    return np.column_stack([starts, np.minimum(first[rows, 1], second[second_rows, 1])]), rows


def union(intervals: Ints, bridge: int = 0) -> Ints:
    """Return the set that any of the rows cover, with gaps of up to `bridge` filled."""
    intervals = intervals[intervals[:, 1] > intervals[:, 0]]
    if (intervals[1:, 0] > intervals[:-1, 1] + bridge).all():  # most are a set already
        return intervals
    starts, stops = intervals[np.argsort(intervals[:, 0], kind="stable")].T
    stops = np.maximum.accumulate(stops)
    gaps = starts[1:] > stops[:-1] + bridge
    return np.column_stack([starts[np.append(True, gaps)], stops[np.append(gaps, True)]])


def complement(intervals: Ints) -> Ints:
    """Return the set that none of the rows cover."""
    return np.concatenate([EVERYTHING[0, :1], union(intervals).ravel(), EVERYTHING[0, 1:]]).reshape(-1, 2)


def contains(intervals: Ints, points: Ints) -> Array:
    """Return, for each point, whether it lies in a set of intervals."""
    return intervals.ravel().searchsorted(points, side="right") % 2 == 1


def runs(is_member: Array) -> Ints:
    """Return the set of the indices at which an array is true."""
    return np.flatnonzero(np.diff(is_member, prepend=False, append=False)).reshape(-1, 2)
