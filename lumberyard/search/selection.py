"""What a query may match, after its filters and with its channels lined up."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from lumberyard import intervals
from lumberyard.arrays import Ints
from lumberyard.errors import InputError
from lumberyard.search.alignment import Alignment, align
from lumberyard.search.areas import Area, find_areas, window_starts, without_empty
from lumberyard.search.grid import grid_places
from lumberyard.search.remote import fetch_overviews
from lumberyard.search.shortage import shortage_notes
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Traffic
from lumberyard.times import Moment
from lumberyard.timing.moments import skipped_note

_REMEMBERED = 16  # lengths, and sets of filters
_MOST_REMEMBERED_RANGES = 100_000  # of any but the latest selection


class Filters(NamedTuple):
    series: Iterable[str] | None = None
    since: Moment | None = None
    until: Moment | None = None
    every: int | str | None = None
    anchor: Moment | None = None  # from which `every` counts
    channels: Sequence[str] | None = None
    lags: Sequence[int] | None = None


class Selection(NamedTuple):
    areas: list[list[Area]]  # for each channel
    alignment: Alignment | None
    traffic: Traffic  # that making it took, until a search counts it
    notes: tuple[str, ...] = ()

    @property
    def ranges(self) -> int:
        return sum(len(area.ranges) for areas in self.areas for area in areas)

    def without(self, keys: Ints, zone: int) -> "Selection":
        """Less the windows within `zone` of these, by their places in the first channel."""
        remaining = []
        for channel, areas in enumerate(self.areas):
            places = self.alignment.places_of(keys, channel) if self.alignment else keys
            step = areas[0].step if areas else 1  # so that what follows begins with a window
            allowed = intervals.complement(places[:, None] + np.array([-zone, zone + step]))
            remaining.append(without_empty([area.restricted(allowed) for area in areas]))
        return self._replace(areas=remaining)


class Selector:
    """Remembers recent selections, since most programs ask again with another pattern."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._recent: dict[tuple[int, int, Filters], Selection] = {}
        self._areas: dict[int, list[Area]] = {}

    def select(self, length: int, channels: int, filters: Filters) -> Selection:
        key = length, channels, filters
        selection = self._recent.get(key) or self._make(*key)
        if next(reversed(self._recent), None) != key:
            recent = self._recent.copy()  # other threads may be reading
            recent.pop(key, None)
            small = [(own, one) for own, one in recent.items() if one.ranges < _MOST_REMEMBERED_RANGES]
            self._recent = {**dict(small[-_REMEMBERED:]), key: selection}
        return selection

    def _unfiltered(self, length: int, traffic: Traffic) -> list[Area]:
        if (areas := self._areas.get(length)) is None:
            areas = find_areas(self.snapshot, length, traffic)
            _check_length(self.snapshot, length)
            self._areas = {**dict(list(self._areas.items())[-_REMEMBERED:]), length: areas}
        return areas

    def _make(self, length: int, channels: int, filters: Filters) -> Selection:
        snapshot, traffic = self.snapshot, Traffic()
        if snapshot.store.is_remote:
            fetch_overviews(snapshot, length, filters != Filters(), traffic)
        if channels == 1 and filters == Filters():
            areas = self._unfiltered(length, traffic)
            return Selection([areas], None, traffic, shortage_notes(snapshot, areas, length, intervals.EVERYTHING))

        everything = self._unfiltered(length, traffic)
        allowed, skipped_notes = _allowed_starts(snapshot, length, filters)
        alignment = None
        per_channel = [allowed]
        if channels > 1 or filters.channels or filters.lags:
            alignment = align(snapshot, channels, filters.channels, filters.lags)
            per_channel = alignment.spread(allowed, window_starts(snapshot.extent, length))
            allowed = intervals.union((alignment.ids.reshape(-1, 1) + np.arange(2)) * snapshot.pitch)
        notes = skipped_notes + shortage_notes(snapshot, everything, length, allowed)
        areas_by_channel = [without_empty([area.restricted(places) for area in everything]) for places in per_channel]
        return Selection(areas_by_channel, alignment if channels > 1 else None, traffic, notes)


def _check_length(snapshot: Snapshot, length: int) -> None:
    if snapshot.settings.whole and length != snapshot.pitch:
        raise InputError(
            f"This index compares whole series of {snapshot.pitch} samples, but the pattern has {length}. "
            "Resample the pattern, or build an index of windows."
        )
    hulls = intervals.union(snapshot.extent, bridge=snapshot.reach)
    if len(hulls) and length > (longest := int(np.diff(hulls).max())):
        raise InputError(
            f"The pattern has {length:,} samples, but the longest series has {longest:,}. Use a shorter pattern."
        )


def _allowed_starts(snapshot: Snapshot, length: int, filters: Filters) -> tuple[Ints, tuple[str, ...]]:
    """Return the places of the windows that lie wholly in a chosen series, from `since` up to `until`.

    Also returns a note if those limits do not apply to some of the series.
    """
    if filters[:4] == (None,) * 4:
        return intervals.EVERYTHING, ()
    catalogue, pitch, globs = snapshot.catalogue, snapshot.pitch, filters.series
    chosen = list(catalogue) if globs is None else [one for glob in globs for one in catalogue.matching(glob)]
    listings, rows, skipped = [], [], []
    for listing, samples in zip(chosen, snapshot.ranges_between(chosen, filters.since, filters.until), strict=True):
        if samples is None:
            skipped.append(listing.name)
        else:
            listings.append(listing)
            rows.append((listing.first_id, listing.first_id + listing.rows - 1, samples.start, samples.stop))
    notes = (skipped_note(skipped),) if skipped else ()

    first_ids, last_ids, firsts, stops = np.array(rows, np.int64).reshape(-1, 4).T
    firsts, stops = firsts.clip(max=pitch), stops.clip(max=pitch)
    if filters.every:
        wanted = map(range, firsts.tolist(), (stops - length + 1).tolist())
        return grid_places(snapshot, zip(listings, wanted, strict=True), filters.every, filters.anchor), notes
    ranges = np.column_stack([first_ids * pitch + firsts, last_ids * pitch + stops - length + 1])
    return intervals.union(ranges[stops - firsts >= length]), notes
