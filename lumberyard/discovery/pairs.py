"""Which windows a question asks about, and which windows may be their neighbours.

Both are sets of intervals of global offsets. A window of several channels goes by its first channel's offset. Whole
series start only once in their length, so there an interval runs from one series' first sample to another's.
"""

from typing import NamedTuple

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Ints
from lumberyard._util.checks import whole_number
from lumberyard.compiled.jit import helper
from lumberyard.errors import InputError
from lumberyard.search.request.options import Options
from lumberyard.search.request.pattern import MAX_LENGTH
from lumberyard.search.scope.alignment import Alignment
from lumberyard.search.scope.selection import Filters, Scope, Selector
from lumberyard.series import MIN_LENGTH
from lumberyard.snapshot.snapshot import Snapshot

NO_WINDOWS = np.empty((0, 2), np.int64)


class Terms(NamedTuple):
    """What a user has said about the windows and their neighbours."""

    filters: Filters  # choose the windows that are asked about
    against: tuple[str, ...] | None = None  # names or shell patterns of the series that hold the neighbours
    past_only: bool = False
    exclusion: int | None = None
    normalize: bool = True
    skip_flatlines: bool = False


class Rules(NamedTuple):
    """How two windows are compared, and whether they may be, in a form that kernels can take."""

    length: int
    exclusion: int
    past_only: bool
    is_raw: bool
    series_spacing: int


@helper
def may_pair(rules: Rules, offset: int, other: int) -> bool:
    """Whether the window at the `other` global offset is placed so that it may be this one's neighbour."""
    if rules.past_only:
        return offset - offset % rules.series_spacing <= other < offset - rules.exclusion
    return abs(offset - other) > rules.exclusion


class Pairs(NamedTuple):
    """The windows that are asked about, and their possible neighbours.

    None spans a gap or has a missing sample, except for whole series that `find_flats` has not yet seen.
    """

    asked: Ints
    neighbors: Ints
    rules: Rules
    step: int  # between the offsets of consecutive windows
    neighbor_filters: Filters  # select a scope that holds all the neighbours
    alignment: Alignment | None  # set if there are several channels
    notes: tuple[str, ...]

    @property
    def channel_count(self) -> int:
        return self.neighbor_filters.channel_count

    @property
    def windows(self) -> Ints:
        """All windows that take part, in either role."""
        return intervals.union(np.concatenate([self.asked, self.neighbors]))

    @property
    def is_symmetric(self) -> bool:
        """Whether the windows that are asked about are just the possible neighbours."""
        return np.array_equal(self.asked, self.neighbors)

    def count(self, windows: Ints) -> int:
        return size_of(windows) // self.step

    def offsets_of(self, windows: Ints) -> Ints:
        """Return the global offset of each window in a set of intervals."""
        return intervals.count_up(windows[:, 0], (windows[:, 1] - windows[:, 0]) // self.step, self.step)

    def restricted(self, asked: Ints = intervals.EVERYTHING, neighbors: Ints = intervals.EVERYTHING) -> "Pairs":
        """Return only the pairs whose windows lie in these sets."""
        return self._replace(asked=common(self.asked, asked), neighbors=common(self.neighbors, neighbors))

    def without(self, windows: Ints) -> "Pairs":
        """Return the pairs in which none of these windows takes part."""
        if not len(windows):
            return self
        others = intervals.complement(windows)
        return self.restricted(others, others)

    def answerable(self) -> "Pairs":
        """Return the pairs without asking about the windows that have no possible neighbour."""
        exclusion = self.rules.exclusion
        if not len(self.neighbors):
            return self.restricted(NO_WINDOWS)
        if self.rules.past_only:
            ids, rows = np.unique(self.neighbors[:, 0] // self.rules.series_spacing, return_index=True)
            ends = (ids + 1) * self.rules.series_spacing
            return self.restricted(np.column_stack([self.neighbors[rows, 0] + exclusion + 1, ends]))
        first = self.neighbors[0, 0]
        last = self.neighbors[-1, 1] - self.step
        return self.restricted(intervals.complement(np.array([[last - exclusion, first + exclusion + self.step]])))

    def in_channel(self, ranges: Ints, channel: int) -> Ints:
        """Return the rows of (start, stop) offsets in one channel that line up with these in the first."""
        return ranges if self.alignment is None else self.alignment.in_channel(ranges, channel)


def select_pairs(selector: Selector, terms: Terms) -> Pairs:
    """Return the pairs that the terms allow, or raise an `InputError` if they cannot be served."""
    snapshot = selector.snapshot
    length = whole_number("length", terms.filters.length, MIN_LENGTH, MAX_LENGTH)
    _check(snapshot, terms)
    filters = terms.filters._replace(length=length)
    neighbor_filters = filters._replace(since=None, until=None)
    if terms.against is not None:
        neighbor_filters = neighbor_filters._replace(series=tuple(terms.against), where=None)

    step = snapshot.settings.whole_length or 1
    scope = selector.select(filters)
    asked = _windows_of(scope, step)
    if not len(asked):
        _check_length(snapshot, filters, "asked about")
    neighbor_scope = selector.select(neighbor_filters)
    neighbors = asked if neighbor_scope is scope else _windows_of(neighbor_scope, step)
    if not len(neighbors):
        _check_length(snapshot, neighbor_filters, "to compare with")

    exclusion = min(Options(exclusion=terms.exclusion).exclusion_for(length), scope.max_exclusion)
    rules = Rules(length, exclusion, bool(terms.past_only), not terms.normalize, snapshot.series_spacing)
    notes = tuple(dict.fromkeys(scope.notes + neighbor_scope.notes))
    return Pairs(asked, neighbors, rules, step, neighbor_filters, scope.alignment, notes)


def size_of(ranges: Ints) -> int:
    return int((ranges[:, 1] - ranges[:, 0]).sum())


def common(first: Ints, second: Ints) -> Ints:
    """Return the intersection of two sets of intervals."""
    return first if second is intervals.EVERYTHING else intervals.overlaps(first, second)[0]


def blocks_of(pairs: Pairs, windows: Ints, most_samples: int) -> list[Ints]:
    """Cut a set of windows into sets of about equal size, whose samples in all channels number about this many at most.

    So the memory that one block takes does not grow with the index.
    """
    overhang = pairs.rules.length - pairs.step  # of an interval's last window
    sizes = windows[:, 1] - windows[:, 0] + overhang
    ends = sizes.cumsum()
    total = int(sizes.sum())
    count = -(-total // max(most_samples // pairs.channel_count, 2 * pairs.rules.length))
    if count < 2:
        return [windows] * count
    shares = np.arange(1, count) * (total // count)
    rows = ends.searchsorted(shares, side="right")
    cuts = np.minimum(windows[rows, 0] + shares - (ends - sizes)[rows], windows[rows, 1]) // pairs.step * pairs.step
    borders = [windows[0, 0], *cuts, windows[-1, 1]]
    blocks = [common(np.array([borders[number : number + 2]]), windows) for number in range(count)]
    return [block for block in blocks if len(block)]


def _windows_of(scope: Scope, step: int) -> Ints:
    """Return the windows of a scope that are whole in every channel."""
    windows = intervals.EVERYTHING
    for channel, window_sets in enumerate(scope.window_sets):
        ranges = np.concatenate([NO_WINDOWS, *(window_set.global_ranges for window_set in window_sets)])
        ranges = intervals.union(-(-ranges // step) * step)
        if scope.alignment:
            ranges = intervals.union(scope.alignment.keys_in(ranges, channel)[0])
        windows = common(ranges, windows)
    return windows


def _check(snapshot: Snapshot, terms: Terms) -> None:
    length = terms.filters.length
    whole_length = snapshot.settings.whole_length
    if terms.past_only and terms.against is not None:
        raise InputError("past_only compares a series with its own past, so it cannot go with against. Leave one out.")
    if whole_length and terms.past_only:
        raise InputError("This index compares whole series, which have no past. Leave out past_only.")
    if whole_length and length != whole_length:
        raise InputError(
            f"This index compares whole series of {whole_length:,} samples, so the length cannot be {length:,}. "
            f"Ask for {whole_length}, or build an index of windows."
        )
    if length > snapshot.max_length and not whole_length:
        _check_length(snapshot, terms.filters, "asked about")


def _check_length(snapshot: Snapshot, filters: Filters, role: str) -> None:
    """Raise if none of the series that the filters choose is as long as a window."""
    listings = snapshot.catalogue.chosen(filters.series, filters.where)
    longest = max((len(snapshot.range_of(listing.first_id)) for listing in listings), default=0)
    if not longest:
        raise InputError(f"The series {role} hold no samples. Append some, or choose other series.")
    if longest < MIN_LENGTH:
        raise InputError(
            f"A window has at least {MIN_LENGTH} samples, but the longest series {role} has only {longest}. "
            "Append more, or choose other series."
        )
    if longest < filters.length:
        raise InputError(
            f"The length is {filters.length:,}, but the longest series {role} has {longest:,} samples. "
            "Use a shorter length."
        )
