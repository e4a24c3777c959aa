"""Which windows of a given length may match, and where their samples are."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Array, Ints
from lumberyard.compiled.jit import helper
from lumberyard.compiled.samples import Samples
from lumberyard.snapshot.segment import Segment
from lumberyard.store import Traffic

NOWHERE = -1

Chunk = tuple[int, int]  # the windows that start from one position up to another


@dataclass(eq=False)
class WindowSet:
    """Windows of one length whose samples lie in one array: a segment's, or a copy of the seams between segments.

    A window is named by its *start*, its position in that array. A row of `ranges` is (first start, stop, shift), and
    a start plus its row's shift is the window's global offset. Rows are sorted by start, and by global offset too.
    """

    samples: Samples
    length: int
    ranges: Ints
    flat_ranges: Ints  # the windows that are known to be flat, which `ranges` leaves out
    segment: Segment | None = None
    start_spacing: int = 1  # whole series start only once in their length
    chunks: dict[int, list[Chunk]] = field(default_factory=dict)  # the scans' cache, by the size of a chunk

    def __post_init__(self) -> None:
        self._counts = -((self.ranges[:, 0] - self.ranges[:, 1]) // self.start_spacing)
        self.count = int(self._counts.sum())  # of the windows in `ranges`

    @property
    def holds_whole_series(self) -> bool:
        return self.start_spacing > 1

    @property
    def sample_bytes(self) -> int:
        return self.samples[2]

    @cached_property
    def all_ranges(self) -> Ints:
        """The ranges of all windows, flat or not."""
        both = np.concatenate([self.ranges, self.flat_ranges])
        return both[both[:, 0].argsort()]

    @cached_property
    def global_ranges(self) -> Ints:
        """The global offsets of all windows, as a set of intervals."""
        return self.all_ranges[:, :2] + self.all_ranges[:, 2:]

    def starts_at(self, numbers: Ints) -> Ints:
        """Return the starts of the windows with these numbers, which run from 0 up to `count`."""
        ends = self._counts.cumsum()
        rows = ends.searchsorted(numbers, side="right")
        return self.ranges[rows, 0] + (numbers - ends[rows] + self._counts[rows]) * self.start_spacing

    def spread_starts(self, most: int) -> Ints:
        """Return the starts of up to `most` windows, evenly spread."""
        return self.starts_at(np.arange(0, self.count, -(-self.count // most)))

    def holds(self, starts: Ints) -> Array:
        """Return, for each start, whether this set has a window there."""
        rows = self.all_ranges[:, 0].searchsorted(starts, side="right") - 1
        return (rows >= 0) & (starts < self.all_ranges[rows, 1])

    def starts_of(self, global_offsets: Ints) -> Ints:
        """Return the starts of the windows at these global offsets, leaving out those that are not in this set."""
        rows = self.global_ranges[:, 0].searchsorted(global_offsets, side="right") - 1
        starts = global_offsets - self.all_ranges[rows, 2]
        return starts[(rows >= 0) & (starts < self.all_ranges[rows, 1])]

    def lowest_offset_from(self, start: int) -> int:
        """Return a global offset that is no higher than that of any window from this start on."""
        _, stop, shift = self.ranges[self.ranges[1:, 0].searchsorted(start, side="right")].tolist()
        return min(start, stop) + shift

    def exclusion_zone(self, global_offset: int, exclusion: int) -> tuple[int, int]:
        """Return the first start and the stop of this set's windows within `exclusion` samples of a global offset.

        The two are equal if the set has no such window.
        """
        ends = np.array([global_offset - exclusion, global_offset + exclusion + self.start_spacing])
        rows = self.global_ranges[:-1, 1].searchsorted(ends, side="right")
        firsts, stops, shifts = self.all_ranges[rows].T
        first, stop = np.minimum(np.maximum(ends - shifts, firsts), stops).tolist()
        return first, stop

    def ranges_without(self, first: int, stop: int) -> Ints:
        """Return `ranges` without the starts from `first` up to `stop`."""
        if first == stop:
            return self.ranges
        after = [stop, intervals.EVERYTHING[0, 1]]
        return within(self.ranges, np.array([[0, first], after] if first else [after]))

    def restricted(self, allowed: Ints) -> "WindowSet":
        """Return the set of the windows whose global offsets lie in the `allowed` intervals.

        In an index of whole series, each interval must begin at the first sample of one.
        """

        def cut(ranges: Ints) -> Ints:
            pieces, rows = intervals.overlaps(ranges[:, :2] + ranges[:, 2:], allowed)
            return np.column_stack([pieces - ranges[rows, 2:], ranges[rows, 2]])

        flat_ranges = cut(self.flat_ranges) if len(self.flat_ranges) else self.flat_ranges
        return WindowSet(self.samples, self.length, cut(self.ranges), flat_ranges, self.segment, self.start_spacing)

    def notice_changes(self) -> None:
        """Have the segment's pages checked again if their files have changed since they were read."""
        if self.segment:
            self.segment.notice_changes_for(self.length)

    def require(self, start: int, stop: int, traffic: Traffic) -> None:
        """Make ready the samples of the windows that start from `start` up to `stop`."""
        if self.segment:
            self.segment.column.require(start, stop + self.length - 1, traffic)

    def require_each(self, starts: Ints, traffic: Traffic) -> None:
        """Make ready the samples of the windows at these starts."""
        if self.segment:
            self.segment.column.require_each(starts, self.length, traffic)


@helper
def first_range(ranges: Ints, start: int) -> int:
    """Return the last row that begins at or before this start, or row 0. No earlier row holds it or a later start."""
    row = 0
    count = len(ranges)
    while count > 1:
        half = count // 2
        row = row + half * (ranges[row + half, 0] <= start)
        count = count - half
    return row


@helper
def global_offset_of(ranges: Ints, start: int) -> int:
    """Return the global offset of the window at this start, or NOWHERE if the ranges do not hold it."""
    row = first_range(ranges, start)
    return start + ranges[row, 2] if len(ranges) and ranges[row, 0] <= start < ranges[row, 1] else NOWHERE


def window_starts(samples: Ints, length: int) -> Ints:
    """Return the range of the windows' starts in each (start, stop) of samples. Some ranges may be empty."""
    return samples - np.array([0, length - 1])


def without_empty(window_sets: list[WindowSet]) -> list[WindowSet]:
    return [window_set for window_set in window_sets if len(window_set.ranges) or len(window_set.flat_ranges)]


def within(ranges: Ints, allowed: Ints) -> Ints:
    """Return the parts of ranges whose starts lie in the `allowed` intervals, each with its shift."""
    pieces, rows = intervals.overlaps(ranges[:, :2], allowed)
    return np.column_stack([pieces, ranges[rows, 2]])
