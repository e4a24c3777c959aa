"""Removing series, or ranges of their samples. A segment keeps the bytes until it is compacted or has none left."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Ints
from lumberyard._util.times import Duration, Moment, time_ago
from lumberyard.errors import InputError
from lumberyard.snapshot.catalogue import Ends, Listing
from lumberyard.snapshot.description import Difference
from lumberyard.snapshot.samples import locate, read_stretch
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Store, Traffic
from lumberyard.store.manifest import Manifest, SegmentRecord
from lumberyard.store.shelves import SegmentList
from lumberyard.tags import Where
from lumberyard.timing.holes import LONGEST_STORED
from lumberyard.timing.moments import plain, sample_number
from lumberyard.write.blobs.anchors import write_anchors
from lumberyard.write.blobs.catalogue import CatalogueChange
from lumberyard.write.blobs.global_starts import runs_without
from lumberyard.write.blobs.segments import with_remaining, with_removed

_FEW_SPANS = 64  # of a segment, for each one that loses samples


class Removal(Difference):
    """What a removal took. As in any `Difference`, `samples` is negative."""

    series: dict[str, int]  # how many samples each series lost, by name
    dropped: list[str]  # those of them that are gone altogether
    skipped_series: list[str]  # those to which the limits do not apply, as a date does not to series without dates

    @classmethod
    def of(cls, plan: "RemovalPlan") -> Self:
        removal = cls(-sum(plan.counts.values()), range(0))
        removal.series = plan.counts
        removal.dropped = list(plan.dropped.values())
        removal.skipped_series = plan.skipped
        return removal


@dataclass
class RemovalPlan:
    counts: dict[str, int] = field(default_factory=dict)  # of the samples to remove, by series name
    dropped: dict[int, str] = field(default_factory=dict)  # the names of the series to remove whole, by id
    ranges: dict[int, range] = field(default_factory=dict)  # of the samples to remove from other series, by id
    starts: dict[int, int] = field(default_factory=dict)  # of the series that will begin later, by id
    lengths: dict[int, int] = field(default_factory=dict)  # of the series that will end earlier, by id
    skipped: list[str] = field(default_factory=list)


def upper_limit(until: Moment | None, before: Moment | None, older_than: Duration | None) -> Moment | None:
    """Return the end of the range to remove, which can be given in any one of three ways."""
    if sum(limit is not None for limit in (until, before, older_than)) > 1:
        raise InputError("--until, --before and --older-than each say where the removal ends. Give only one.")
    if older_than is not None:
        return time_ago(older_than)
    return before if until is None else until


def plan_removal(
    snapshot: Snapshot,
    globs: Sequence[str] | None,
    since: Moment | None,
    until: Moment | None,
    where: Where | None = None,
) -> RemovalPlan:
    """Work out what a removal takes from the series that the globs and `where` choose. Nothing is written."""
    snapshot.manifest.check_changeable()
    is_retention = globs is None and where is None and since is None and until is not None
    listings = (is_retention and _old_enough(snapshot, until)) or snapshot.catalogue.chosen(globs, where)
    spacing = snapshot.series_spacing
    plan = RemovalPlan()
    if since is None and until is None:
        for listing, stored in zip(listings, _held(snapshot, listings, [range(spacing)] * len(listings)), strict=True):
            count = int(np.diff(stored).sum())
            names = {series_id: listing.name_of(series_id) for series_id in listing.ids}
            plan.dropped |= names
            plan.counts |= dict.fromkeys(names.values(), count)
        return plan

    if snapshot.settings.whole:
        raise InputError("Whole series cannot be shortened. Remove them by name instead.")
    ranges = snapshot.ranges_between(listings, since, until, is_removal=True)
    _check_sample_numbers(listings, since, until)
    named = set(globs or ())
    # One sample more tells, for most series, where they will begin.
    held = _held(
        snapshot, listings, [range(wanted.start, wanted.stop + 1) if wanted else range(0) for wanted in ranges]
    )
    for listing, wanted, stored in zip(listings, ranges, held, strict=True):
        if wanted is not None:
            _plan_range(plan, snapshot, listing, wanted, stored, since)
        elif listing.name in named:
            snapshot.ranges_between([listing], since, until, is_removal=True)  # refuses, and says why
            raise InputError(f"Series {listing.name!r} has no dates, unlike the others. Remove from it separately.")
        else:
            plan.skipped.append(listing.name)
    return plan


def _old_enough(snapshot: Snapshot, until: Moment | None) -> list[Listing]:
    """Return the series that may have samples before a date, and those without dates. Or none, if it is no date.

    The newest series is among them, so that the date is judged as it would be for all series.
    """
    assert until is not None
    catalogue = snapshot.catalogue
    time = snapshot.calendar.date_of(until)
    if time is None or snapshot.settings.whole:
        return []
    return catalogue.listings_of(np.union1d(catalogue.ids_older_than(time), catalogue.youngest_ids()))


def _held(snapshot: Snapshot, listings: Sequence[Listing], ranges: Sequence[range]) -> list[Ints]:
    """Return the stored samples of each series within its range, as a set of intervals."""
    spacing = snapshot.series_spacing
    firsts = np.array([listing.first_id for listing in listings], np.int64).reshape(-1, 1) * spacing
    wanted = firsts + np.array([(one.start, one.stop) for one in ranges], np.int64).reshape(-1, 2).clip(0, spacing)
    pieces, rows = intervals.overlaps(wanted, snapshot.extent_in(wanted))
    return np.split(pieces - firsts[rows], rows.searchsorted(np.arange(1, len(listings))))[: len(listings)]


def _check_sample_numbers(listings: Sequence[Listing], since: Moment | None, until: Moment | None) -> None:
    """Refuse the numbers that would empty every series, though they were probably meant otherwise."""
    if since is not None and (sample_number(since) or 0) < 0:
        raise InputError(f"Samples are numbered from 0, not from the end, so since cannot be {since}.")
    longest = max((listing.length for listing in listings), default=0)
    number = None if until is None else plain(until)
    if listings and isinstance(number, int) and number > longest:
        raise InputError(
            f"{number} is taken as a sample's number, and these series end at {longest:,}. Write a time like "
            f"2010-09-01, or sample:{number} if you mean all their samples."
        )


def _plan_range(
    plan: RemovalPlan, snapshot: Snapshot, listing: Listing, wanted: range, stored: Ints, since: Moment | None
) -> None:
    """Add the removal of some samples of one series to the plan. It has the `stored` ones among them and just after."""
    series_id = listing.first_id
    start = listing.ends.start
    if wanted.start <= start and wanted.stop >= listing.length and (since is None or listing.samples):
        plan.dropped[series_id] = listing.name
    elif not len(stored) or stored[0, 0] >= wanted.stop:
        return
    elif wanted.stop >= listing.length:
        stored = snapshot.held_by(series_id)
        earlier = stored[stored[:, 0] < wanted.start]
        length = min(wanted.start, int(earlier[-1, 1]))
        if length < earlier[-1, 1] and since is not None and sample_number(since) is None:
            length -= _padding_before(snapshot, listing, range(earlier[-1, 0], length))
        plan.lengths[series_id] = length
        wanted = range(length, wanted.stop)
    elif wanted.start <= start:
        later = stored if stored[-1, 1] > wanted.stop else snapshot.held_by(series_id)
        plan.starts[series_id] = max(int(later[later[:, 1] > wanted.stop][0, 0]), wanted.stop)
    plan.ranges[series_id] = range(wanted.start, min(wanted.stop, snapshot.series_spacing))
    plan.counts[listing.name] = int(np.diff(stored.clip(wanted.start, wanted.stop)).sum())


def _padding_before(snapshot: Snapshot, listing: Listing, samples: range) -> int:
    """Count the NaNs at the end of these samples that only stand for the skipped steps before a removed sample."""
    clock = listing.clock and listing.clock.up_to(samples.stop)
    if not (clock and clock.is_regular and snapshot.calendar.has_dates(snapshot.axis_of(listing))):
        return 0
    last = samples[-LONGEST_STORED - 1 :]
    is_present = ~np.isnan(read_stretch(snapshot, listing.first_id, last.start, last.stop))
    return int(is_present[::-1].argmax())


def remove(store: Store, snapshot: Snapshot, plan: RemovalPlan) -> Manifest:
    """Carry out a plan, and return the new manifest. The samples that stay keep their numbers and times."""
    catalogue = snapshot.catalogue
    change = CatalogueChange(snapshot)
    by_listing = defaultdict(list)
    for series_id, listing in zip(plan.dropped, catalogue.listings_of(np.array([*plan.dropped])), strict=True):
        by_listing[listing.first_id].append(series_id)
    dropped = [catalogue.listing_of(first_id) for first_id in by_listing]
    change.drop(dropped)
    change.add([part for one in dropped if one.rows > 1 for part in _without(one, by_listing[one.first_id])])
    shortened = (plan.starts | plan.lengths).keys() - plan.dropped.keys()
    change.update([_shortened(snapshot, catalogue.listing_of(series_id), plan) for series_id in shortened])

    ranges = plan.ranges | {series_id: catalogue.listing_of(series_id).samples for series_id in plan.dropped}
    rows = np.array([(series_id, gone.start, gone.stop) for series_id, gone in ranges.items()], np.int64).reshape(-1, 3)
    global_ranges = rows[:, :1] * snapshot.series_spacing + rows[:, 1:]
    return replace(
        change.write(),
        segments=without_ranges(store, snapshot, global_ranges),
        global_runs=runs_without(snapshot, global_ranges),
        marks=write_anchors(store, snapshot, dropped_from=plan.lengths | dict.fromkeys(plan.dropped, 0)),
    )


def _shortened(snapshot: Snapshot, listing: Listing, plan: RemovalPlan) -> Listing:
    """Return the listing of a series that begins later or ends earlier."""
    start = plan.starts.get(listing.first_id, listing.ends.start)
    length = plan.lengths.get(listing.first_id, listing.length)
    ends = Ends.of(range(start, length), snapshot.timeline_of(listing))
    if length == listing.length:
        return listing._replace(ends=ends._replace(is_steady=listing.ends.is_steady))
    clock = listing.clock and listing.clock.up_to(length)
    history = [(stop, state) for stop, state in listing.filter_history if stop <= length]
    filter_state = dict(history).get(length)  # if it is not known, the filter starts again as it does after a hole
    return listing._replace(length=length, clock=clock, filter_state=filter_state, filter_history=history, ends=ends)


def _without(listing: Listing, ids: list[int]) -> list[Listing]:
    """Return the listings that remain of one that covers several series, once these ids are gone."""
    others = intervals.complement(np.array(ids)[:, None] + np.arange(2))
    runs, _ = intervals.overlaps(np.array([[listing.ids.start, listing.ids.stop]]), others)
    return [listing.part(range(start, stop)) for start, stop in runs.tolist()]


def without_ranges(store: Store, snapshot: Snapshot, global_ranges: Ints) -> SegmentList:
    """Return the segments' records without these ranges of global offsets. Only lists of positions are written."""
    gone = np.asfortranarray(intervals.union(global_ranges))
    changes = list[tuple[SegmentRecord, SegmentRecord | None]]()
    for segment in snapshot.segments_in(gone, Traffic()):
        record = segment.record
        lost, _ = locate(snapshot, segment, gone, Traffic())
        if lost.lengths.sum() == segment.live_size:
            changes.append((record, None))
        elif len(lost.lengths) * _FEW_SPANS >= (record.counts or (1,))[0]:
            spans, _ = locate(snapshot, segment, intervals.complement(gone), Traffic())
            changes.append((record, with_remaining(store, snapshot.settings, record, spans)))
        elif len(lost.lengths):  # of so many spans that its boxes are not worth drawing again
            removed = intervals.union(np.concatenate([segment.removed(Traffic()), lost.position_ranges]))
            changes.append((record, with_removed(store, snapshot.settings, record, removed)))
    return snapshot.segments.records.edited(changes)
