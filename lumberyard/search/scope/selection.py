"""The scope of a search: the windows that may match, after its filters and with its channels lined up."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Ints
from lumberyard._util.times import Moment
from lumberyard.errors import InputError
from lumberyard.search.scope.alignment import Alignment, align, find_groups
from lumberyard.search.scope.coverage import channel_notes, hole_notes
from lumberyard.search.scope.finding import all_windows, extent_of, samples_of, windows_in
from lumberyard.search.scope.many_series import starts_in_many
from lumberyard.search.scope.periods import period_starts
from lumberyard.search.scope.steps import Sampling, all_samplings, sampled_as, samplings_of
from lumberyard.search.scope.window_sets import WindowSet, window_starts, without_empty
from lumberyard.snapshot.catalogue import Listing
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Traffic
from lumberyard.store.pages import LAST_PAGE, require_together
from lumberyard.tags import Where
from lumberyard.timing.moments import skipped_note

Derived = TypeVar("Derived")

_REMEMBERED = 16  # lengths, and sets of filters
_MAX_REMEMBERED_RANGES = 100_000  # in any but the latest scope
_FEW_SEGMENTS = 8
_FEW_SERIES = 256


class Filters(NamedTuple):
    """All that decides a scope."""

    length: int
    channel_count: int = 1
    series: Iterable[str] | None = None
    where: Where | None = None
    since: Moment | None = None
    until: Moment | None = None
    every: int | str | None = None
    period_origin: Moment | None = None  # from which `every` counts
    channels: Sequence[str] | None = None
    lags: Sequence[int] = ()
    samplings: frozenset[Sampling] | None = None  # only the stretches of series that have these steps
    segments: frozenset[str] | None = None  # only the windows that start in these, by the keys of their samples

    @property
    def is_limited(self) -> bool:
        """Whether it chooses series or times."""
        return any(limit is not None for limit in (self.series, self.where, self.since, self.until, self.every))


class Scope(NamedTuple):
    """The windows that may match one search, and what its answer must say about them."""

    length: int  # of its windows
    window_sets: list[list[WindowSet]]  # for each channel
    max_exclusion: int  # a wider exclusion zone would reach into the next series' global offsets
    is_remote: bool
    traffic: Traffic  # what selecting it fetched, until a search counts that
    alignment: Alignment | None = None  # set if there are several channels
    notes: tuple[str, ...] = ()

    @property
    def window_count(self) -> int:
        return sum(window_set.count for window_set in self.window_sets[0])

    def without(self, keys: Ints, exclusion: int) -> "Scope":
        """Return the scope without the exclusion zones of some windows, given by their first channel's offsets."""
        remaining = []
        for channel, window_sets in enumerate(self.window_sets):
            centres = self.alignment.global_offsets_of(keys, channel) if self.alignment else keys
            spacing = window_sets[0].start_spacing if window_sets else 1  # so that what follows begins with a window
            allowed = intervals.complement(centres[:, None] + np.array([-exclusion, exclusion + spacing]))
            remaining.append(without_empty([window_set.restricted(allowed) for window_set in window_sets]))
        return self._replace(window_sets=remaining)


@dataclass
class _Cache:
    """A snapshot with what was worked out from it. Dictionaries are replaced, not changed, as threads share them."""

    snapshot: Snapshot
    scopes: dict[Filters, Scope] = field(default_factory=dict)
    samplings: dict[object, list[Sampling]] = field(default_factory=dict)
    derived: dict[object, Any] = field(default_factory=dict)


class Selector:
    """Selects scopes in one state of an index. It remembers recent ones, since most programs ask again."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._cache = _Cache(snapshot)

    @property
    def snapshot(self) -> Snapshot:
        """The snapshot, reopened without its oldest pages if it is over budget. Running searches keep the old one."""
        return self._current().snapshot

    def drop_cached_pages(self) -> None:
        """Forget the pages that were fetched from a remote store."""
        old = self._cache.snapshot
        if old.store.is_remote:
            self._cache = _Cache(Snapshot(old.store, old.manifest, old, keeps_pages=False))

    def select(self, filters: Filters) -> Scope:
        """Return the scope that these filters leave."""
        cache = self._current()
        scope = cache.scopes.get(filters) or _make_scope(cache.snapshot, filters)
        if next(reversed(cache.scopes), None) != filters:
            small = [(key, recent) for key, recent in cache.scopes.items() if key != filters and _is_small(recent)]
            cache.scopes = {**dict(small[-_REMEMBERED:]), filters: scope}
        for window_sets in scope.window_sets:
            for window_set in window_sets:
                window_set.notice_changes()
        return scope

    def samplings(self, filters: Filters) -> list[Sampling]:
        """Return the ways in which the series that the filters choose were sampled."""
        cache = self._current()
        key = filters.series, filters.where, filters.channels, filters.channel_count
        samplings = cache.samplings.get(key)
        if samplings is None and filters.series is None and filters.where is None and not filters.channels:
            samplings = all_samplings(cache.snapshot)
        elif samplings is None:
            listings = cache.snapshot.catalogue.chosen(filters.series, filters.where)
            if filters.channels:
                groups = find_groups(cache.snapshot.catalogue, filters.channel_count, filters.channels)
                chosen = {listing.first_id for listing in listings}
                listings = [first for first, *_ in groups if first.first_id in chosen or first.first_row is not None]
            samplings = samplings_of(cache.snapshot, listings)
        if key not in cache.samplings:
            cache.samplings = {**dict(list(cache.samplings.items())[-_REMEMBERED:]), key: samplings}
        return samplings

    def derived(self, key: object, make: Callable[[Snapshot], Derived]) -> Derived:
        """Return what `make` works out from the snapshot. It is remembered under the key, as scopes are."""
        cache = self._current()
        value = cache.derived.get(key) or make(cache.snapshot)
        if next(reversed(cache.derived), None) != key:
            others = [(other, recent) for other, recent in cache.derived.items() if other != key]
            cache.derived = {**dict(others[-_REMEMBERED:]), key: value}
        return value

    def _current(self) -> _Cache:
        cache = self._cache
        old = cache.snapshot
        if old.is_over_budget:
            self._cache = cache = _Cache(Snapshot(old.store, old.manifest, old))
        return cache


def _is_small(scope: Scope) -> bool:
    return (
        sum(len(window_set.ranges) for channel in scope.window_sets for window_set in channel) < _MAX_REMEMBERED_RANGES
    )


def _make_scope(snapshot: Snapshot, filters: Filters) -> Scope:
    length = filters.length
    traffic = Traffic()
    if snapshot.settings.whole and length != snapshot.series_spacing:
        raise InputError(
            f"This index compares whole series of {snapshot.series_spacing} samples, but the pattern has {length}. "
            "Resample the pattern, or build an index of windows."
        )
    has_channels = filters.channel_count > 1 or bool(filters.channels or filters.lags)
    is_limited = filters.is_limited
    if snapshot.store.is_remote:
        _fetch_overviews(snapshot, length, is_limited or filters.segments is not None, traffic)
    selection = select_series(snapshot, filters) if is_limited else _EVERYTHING
    owned = None  # a share's samples, unless `all_windows` picks them
    if filters.segments is not None and (is_limited or has_channels):
        owned = extent_of(snapshot, snapshot.segments.records.with_keys(filters.segments), traffic)
    allowed = selection.allowed
    if filters.samplings is not None:
        allowed, _ = intervals.overlaps(window_starts(sampled_as(snapshot, filters.samplings), length), allowed)

    # Only the segments that hold the chosen series and times are opened.
    alignment = align(snapshot, filters.channel_count, filters.channels, filters.lags) if has_channels else None
    if alignment:
        samples = samples_of(alignment.starts_near(selection.starts, snapshot.max_length), length)
        found = windows_in(snapshot, length, samples, snapshot.breaks, traffic)
    elif is_limited:
        breaks = snapshot.breaks_among(selection.listings) if selection.listings else snapshot.breaks
        found = windows_in(snapshot, length, samples_of(_among(selection.starts, owned), length), breaks, traffic)
    else:
        found = all_windows(snapshot, length, traffic, filters.segments)
    unrestricted = found.all_sets()
    if not unrestricted and filters.samplings is None:  # of a pattern's several versions, some may be too long
        _check_length(snapshot, selection.listings, length)

    notes = selection.notes
    window_sets = [unrestricted]
    if alignment:
        by_channel = alignment.shared_windows(_among(allowed, owned), window_starts(found.extent, length), length)
        window_sets = [_restricted(unrestricted, starts) for starts in by_channel]
        if filters.channel_count > 1:
            notes += channel_notes(snapshot, unrestricted, alignment, filters.lags, allowed)
        allowed = intervals.union((alignment.ids.reshape(-1, 1) + np.arange(2)) * snapshot.series_spacing)
    elif allowed is not selection.starts or owned is not None:
        window_sets = [_restricted(unrestricted, _among(allowed, owned))]
    if filters.segments is not None and not alignment and any(len(part.tally.short) for part in found.parts()):
        # Some segments tell that there may be holes, but not how many.
        notes = _make_scope(snapshot, filters._replace(segments=None)).notes
    else:
        notes += hole_notes(snapshot, found.tally, length, found.breaks, allowed)
    alignment = alignment if filters.channel_count > 1 else None
    return empty_scope(snapshot, length, traffic)._replace(window_sets=window_sets, alignment=alignment, notes=notes)


def empty_scope(snapshot: Snapshot, length: int, traffic: Traffic) -> Scope:
    max_exclusion = 0 if snapshot.settings.whole else snapshot.max_length
    return Scope(length, [[]], max_exclusion, snapshot.store.is_remote, traffic)


def _among(starts: Ints, owned: Ints | None) -> Ints:
    return starts if owned is None else intervals.overlaps(starts, owned)[0]


def starts_chosen_by(snapshot: Snapshot, filters: Filters) -> Ints:
    """Return the global offsets that the filters of series and times leave, without opening any segment."""
    return select_series(snapshot, filters._replace(every=None)).starts


def _restricted(window_sets: list[WindowSet], starts: Ints) -> list[WindowSet]:
    return without_empty([window_set.restricted(starts) for window_set in window_sets])


def _fetch_overviews(snapshot: Snapshot, length: int, is_limited: bool, traffic: Traffic) -> None:
    """Fetch in one trip what a search reads first. With many segments or with limits, the rest comes on demand."""
    wants = snapshot.catalogue.overview()
    if not is_limited:
        wants += [(table.pages, LAST_PAGE) for table in snapshot.anchor_tables]
        for segment in snapshot.segments if len(snapshot.segments) <= _FEW_SEGMENTS else ():
            tree = segment.tree_for(length)
            wants += segment.overview() + (tree.overview() if tree else [])
    require_together(wants, traffic)


def _check_length(snapshot: Snapshot, chosen: list[Listing], length: int) -> None:
    """Refuse a pattern that is longer than every series of the index."""
    if snapshot.settings.whole or any(len(listing.samples) >= length for listing in chosen):
        return
    states = snapshot.catalogue.states()
    longest = int((states["length"] - states["start"]).max(initial=0))
    if 0 < longest < length:
        raise InputError(
            f"The pattern has {length:,} samples, but the longest series has {longest:,}. Use a shorter pattern."
        )


class Selection(NamedTuple):
    listings: list[Listing]  # of the chosen series, if they were read
    starts: Ints  # the global offsets of the windows in the chosen series and times
    allowed: Ints  # those of them that `every` leaves
    notes: tuple[str, ...] = ()


_EVERYTHING = Selection([], intervals.EVERYTHING, intervals.EVERYTHING)


def select_series(snapshot: Snapshot, filters: Filters) -> Selection:
    """Return the windows that pass the filters of series and times, with a note if some series lack such times."""
    spacing = snapshot.series_spacing
    if filters.series is None and filters.every is None and not snapshot.catalogue.runs:
        ids = snapshot.catalogue.ids_where(filters.where) if filters.where else None
        if (snapshot.catalogue.count if ids is None else len(ids)) > _FEW_SERIES:
            starts, notes = starts_in_many(snapshot, ids, filters.since, filters.until, filters.length)
            return Selection([], starts, starts, notes)
    chosen = snapshot.catalogue.chosen(filters.series, filters.where)
    ranges = list(zip(chosen, snapshot.ranges_between(chosen, filters.since, filters.until), strict=True))
    skipped = [listing.name for listing, samples in ranges if samples is None]
    starts_by_series = [
        (listing, range(min(samples.start, spacing), min(samples.stop, spacing) - filters.length + 1))
        for listing, samples in ranges
        if samples is not None
    ]
    rows = [
        (listing.first_id, listing.ids[-1], starts.start, starts.stop) for listing, starts in starts_by_series if starts
    ]
    ends = np.array(rows, np.int64).reshape(-1, 4)
    starts = intervals.union(ends[:, :2] * spacing + ends[:, 2:])
    allowed = (
        period_starts(snapshot, starts_by_series, filters.every, filters.period_origin) if filters.every else starts
    )
    return Selection(chosen, starts, allowed, (skipped_note(skipped),) if skipped else ())
