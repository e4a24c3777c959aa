"""Which windows of a given length exist, and where their samples are."""

from dataclasses import dataclass, field

import numpy as np

from lumberyard import intervals
from lumberyard.arrays import Ints
from lumberyard.compiled.jit import helper
from lumberyard.compiled.samples import Samples, copy_as_samples
from lumberyard.snapshot.segment import Segment
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Traffic

NOWHERE = -1

Chunk = tuple[int, int]  # the windows that start from one position up to another


@dataclass
class Area:
    """Windows whose samples lie in one array: a segment's own, or a copy of the seams between segments.

    A row of ranges is (first start, stop, place - position). Rows are sorted by position, and by place too.
    """

    samples: Samples
    length: int
    ranges: Ints
    flat_ranges: Ints  # windows known to be flat, which `ranges` leaves out
    segment: Segment | None = None
    step: int = 1  # between starts
    chunks: dict[int, list[Chunk]] = field(default_factory=dict)  # the scans' cache

    def __post_init__(self) -> None:
        self.count = int(self._counts().sum())

    def starts(self) -> Ints:
        return intervals.count_up(self.ranges[:, 0], self._counts(), self.step)

    def spread_starts(self, count: int) -> Ints:
        """Up to `count` starts from all over the area."""
        ends = np.cumsum(self._counts())
        ranks = np.arange(0, self.count, -(-self.count // count))
        rows = ends.searchsorted(ranks, side="right")
        return self.ranges[rows, 0] + (ranks - ends[rows] + self._counts()[rows]) * self.step

    def _counts(self) -> Ints:
        return -((self.ranges[:, 0] - self.ranges[:, 1]) // self.step)

    def require(self, start: int, stop: int, traffic: Traffic) -> None:
        """Make ready the samples of the windows that start from `start` up to `stop`."""
        if self.segment:
            self.segment.column.require(start, stop + self.length - 1, traffic)

    def require_each(self, starts: Ints, traffic: Traffic) -> None:
        if self.segment:
            self.segment.column.require_each(starts, self.length, traffic)


@helper
def place_of(ranges: Ints, start: int) -> int:
    """The place of the window at this position, or NOWHERE if the ranges do not hold it."""
    row, count = 0, len(ranges)
    while count > 1:
        half = count // 2
        row, count = row + half * (ranges[row + half, 0] <= start), count - half
    return start + ranges[row, 2] if count and ranges[row, 0] <= start < ranges[row, 1] else NOWHERE


def find_areas(snapshot: Snapshot, length: int, traffic: Traffic) -> list[Area]:
    """Every window of this length is in exactly one of the areas, unless it is known to have a missing sample."""
    areas, seams = [], []
    for segment in snapshot.segments:
        contents = segment.contents(traffic)
        places = snapshot.first_places(contents)
        inner = np.column_stack([contents.positions, contents.positions + contents.lengths - length + 1])
        inner = np.column_stack([inner, places - contents.positions])
        flat = intervals.union(contents.flat - np.array([0, length - 1]))
        spoiled = contents.missing - np.array([length - 1, 0])
        ranges = _within(inner, intervals.complement(np.concatenate([flat, spoiled])))
        step = length if snapshot.settings.whole else 1
        areas.append(Area(segment.samples, length, ranges, _within(inner, flat), segment, step))

        # A window belongs to the span that holds its last sample, even if it begins in an earlier one.
        firsts = places - np.minimum(contents.starts, length - 1)
        seams.append(np.column_stack([firsts, np.minimum(places, places + contents.lengths - length + 1)]))
    if areas and len(crossing := intervals.union(np.concatenate(seams))):
        areas.append(_copied_area(snapshot, crossing, length, traffic))
    return [area for area in areas if len(area.ranges) or len(area.flat_ranges)]


def _within(ranges: Ints, allowed: Ints) -> Ints:
    pieces, rows = intervals.overlaps(ranges[:, :2], allowed)
    return np.column_stack([pieces, ranges[rows, 2]])


def _copied_area(snapshot: Snapshot, starts: Ints, length: int, traffic: Traffic) -> Area:
    needed = starts + np.array([0, length - 1])
    sizes = needed[:, 1] - needed[:, 0]
    positions = np.cumsum(sizes) - sizes
    ranges = np.column_stack([positions, positions + sizes - length + 1, starts[:, 0] - positions])
    return Area(copy_as_samples(snapshot.read(needed, traffic)), length, ranges, ranges[:0])
