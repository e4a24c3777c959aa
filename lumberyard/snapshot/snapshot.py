"""The state of an index that one manifest describes."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cached_property, partial
from itertools import takewhile
from operator import eq
from typing import Any

import numpy as np

from lumberyard._util.arrays import Array, Ints
from lumberyard._util.intervals import overlaps, union
from lumberyard._util.times import Moment
from lumberyard.errors import DamagedIndexError
from lumberyard.snapshot.anchors import AnchorTable, anchors_near
from lumberyard.snapshot.catalogue import Catalogue, Listing
from lumberyard.snapshot.catalogue.opening import convert_catalogue, open_catalogue
from lumberyard.snapshot.global_run import GlobalRun
from lumberyard.snapshot.segment import Segment, Spans
from lumberyard.snapshot.segments import Segments
from lumberyard.store import Pages, Store, Traffic
from lumberyard.store.base import Hold
from lumberyard.store.boxes import boxes_of_ranges
from lumberyard.store.cache import OpenBlobs
from lumberyard.store.manifest import Manifest, read_manifest
from lumberyard.store.pages import require_together
from lumberyard.timing.clock import SAMPLE, Timeline, time_after
from lumberyard.timing.moments import Axis, Calendar

_NEAR = 1 << 14  # samples whose times are looked up together, since all anchors between them are read
_LOOKUP_COST = 64  # series whose extent can be read in the time of one lookup
_NO_TIME = -(2**63)  # NaT


class Snapshot:
    """The catalogue, segments and time anchors of one manifest. It reuses what an `earlier` snapshot has read.

    Opening one reads nothing but the manifest. A question then reads what it needs, as long as it does not go through
    all `segments`, the whole `catalogue` or the `extent`.

    A sample's *global offset* is `series id * series_spacing + sample number`, so it sorts by series, then by sample.
    Long series are spaced so widely that no exclusion zone extends from one into the next. Whole series have no
    exclusion zone, and follow each other without a gap, as they do in a segment.
    """

    def __init__(
        self, store: Store, manifest: Manifest, earlier: "Snapshot | None" = None, keeps_pages: bool = True
    ) -> None:
        self.store = store
        self.manifest = manifest
        self.settings = manifest.settings
        records = manifest.segment_list
        self.max_length = records.reach
        # As a power of two it seldom changes, so global offsets that were worked out for earlier snapshots still hold.
        self.series_spacing = self.settings.whole_length or 1 << (3 * self.max_length).bit_length()
        self._hold: Hold | None = earlier._hold if earlier and records.root else None
        if records.root and records.root.blob and not (earlier and records.has_shelves_of(earlier.segments.records)):
            self._hold = store.holds.take(records.root.blob.key)

        self._blobs: OpenBlobs = earlier._blobs if earlier and keeps_pages else OpenBlobs(store)
        if self._blobs.is_over_budget:
            self._blobs = self._blobs.without_oldest()
        if earlier and earlier._blobs is not self._blobs:
            earlier = None
        # In a folder, a writer deletes these as soon as it replaces them, and only open files outlast that.
        self.own_blobs = [] if store.holds.has_grace_period else [*map(self._blobs.open, manifest.own_blobs())]
        self.segments: Segments = Segments(self._blobs, records, self.settings, earlier.segments if earlier else None)
        tables = dict(zip(earlier.manifest.marks, earlier.anchor_tables, strict=True)) if earlier else {}
        self.anchor_tables: list[AnchorTable] = [
            tables.get(blob) or AnchorTable(self._blobs.open(blob)) for blob in manifest.marks
        ]
        self.attached: dict[str, Pages] = {name: self._blobs.open(blob) for name, blob in manifest.attached().items()}
        runs = {run.record.top: run for run in earlier.global_runs} if earlier else {}
        self.global_runs: list[GlobalRun] = [
            GlobalRun(self._blobs, record, self.settings.whole, self.series_spacing, runs.get(record.top))
            for record in manifest.global_runs
        ]
        self._tables: Catalogue = open_catalogue(manifest, self._blobs.open, earlier._tables if earlier else None)
        self._lookups = 0
        # What others have worked out from the shelved segments and the first n recent ones, under a key (n, anything).
        self.derived: dict[tuple[int, Any], Any] = {}
        if earlier:
            self._inherit(earlier)

    def _inherit(self, earlier: "Snapshot") -> None:
        """Keep what was worked out from the segments and anchors that have not changed."""
        if self.series_spacing != earlier.series_spacing:
            return
        if self.manifest.marks == earlier.manifest.marks and "breaks" in vars(earlier):
            self.breaks = earlier.breaks
        new, old = self.segments.records, earlier.segments.records
        if new.has_shelves_of(old):
            common = len([*takewhile(bool, map(eq, new.recent, old.recent))])
            self.derived = {key: value for key, value in earlier.derived.items() if key[0] <= common}

    @classmethod
    def newest(cls, store: Store, earlier: "Snapshot | None" = None) -> "Snapshot":
        """Return a snapshot of the store's current manifest, which is `earlier` itself if nothing has changed."""
        content = read_manifest(store)
        while not earlier or content != earlier.content:
            # A writer may replace the manifest, and delete its blobs, just after it is read.
            tried = content
            try:
                snapshot = cls(store, Manifest.from_bytes(content, store), earlier)
            except DamagedIndexError:
                content = read_manifest(store)
                if content == tried:
                    raise
                continue
            if snapshot._hold is None or (earlier and snapshot._hold is earlier._hold):
                return snapshot
            content = read_manifest(store)
            if content == tried or Manifest.from_bytes(content, store).segment_list.has_shelves_of(
                snapshot.segments.records
            ):
                return snapshot
        return earlier

    @cached_property
    def catalogue(self) -> Catalogue:
        if not self.manifest.catalogue:
            return self._tables
        self.prepare(self.segments, Traffic(), is_all_needed=True)
        spans = (segment.spans(Traffic())[:2] for segment in self.segments)
        return convert_catalogue(self.manifest, self._blobs.open, spans, partial(anchors_near, self.anchor_tables))

    @cached_property
    def content(self) -> bytes:
        return self.manifest.to_bytes()

    @property
    def is_over_budget(self) -> bool:
        """Whether it holds more of a remote store's pages than the cache allows. The next snapshot drops the oldest."""
        return self._blobs.is_over_budget

    def uncached(self, segment: Segment) -> Segment:
        """Return the segment for work that reads all of it once. A remote one is reopened, to bypass the cache."""
        return Segment(self.store, segment.record, self.settings) if self.store.is_remote else segment

    def blobs(self) -> list[Pages]:
        """Return every blob of the segments, the catalogue, the anchors and the attachment, opened."""
        of_segments = [pages for segment in self.segments for pages in segment.blobs]
        return [*dict.fromkeys([*of_segments, *map(self._blobs.open, self.manifest.own_blobs())])]

    @property
    def size(self) -> int:
        """How many samples it stores."""
        trimmed = [self.segments.of(record) for record in self.manifest.segments if record.removed]
        self.prepare(trimmed, Traffic(), is_all_needed=True)
        removed = sum(segment.record.length - segment.live_size for segment in trimmed)
        return sum(record.length for record in self.manifest.segments) - removed

    def segments_in(self, global_ranges: Ints, traffic: Traffic) -> list[Segment]:
        """Return, in order, the segments that may hold samples of these rows of (start, stop) global offsets."""
        global_ranges = global_ranges[global_ranges[:, 1] > global_ranges[:, 0]]
        segments = self.segments.touching(boxes_of_ranges(global_ranges, self.series_spacing), traffic)
        self.prepare(segments, traffic)
        return segments

    def prepare(self, segments: Iterable[Segment], traffic: Traffic, is_all_needed: bool = False) -> None:
        """From a remote store, fetch in one trip what is read first of these segments, or all their spans."""
        if self.store.is_remote:
            require_together((want for segment in segments for want in segment.overview(is_all_needed)), traffic)

    def global_ranges_of(self, spans: Spans) -> Ints:
        """Return a row of (start, stop) global offsets for each span."""
        firsts = spans.series * self.series_spacing + spans.starts
        return np.column_stack([firsts, firsts + spans.lengths])

    @cached_property
    def extent(self) -> Ints:
        """The global offsets of all stored samples, as a set of intervals."""
        self.prepare(self.segments, Traffic(), is_all_needed=True)
        spans = [self.global_ranges_of(segment.spans(Traffic())) for segment in self.segments]
        return np.asfortranarray(union(np.concatenate([np.empty((0, 2), np.int64), *spans])))

    def extent_in(self, global_ranges: Ints) -> Ints:
        """Return the stored samples in these rows of (start, stop) global offsets, as a set of intervals."""
        if self._has_extent():
            return overlaps(union(global_ranges), self.extent)[0]
        id_ranges = id_ranges_of(global_ranges, self.series_spacing)
        segments = self.segments_in(global_ranges, Traffic())
        spans = [self.global_ranges_of(segment.spans_near(id_ranges, Traffic())) for segment in segments]
        return overlaps(union(global_ranges), union(np.concatenate([np.empty((0, 2), np.int64), *spans])))[0]

    def _has_extent(self) -> bool:
        """Count a lookup, and return whether to use the whole `extent`: it is known, or lookups have cost as much."""
        self._lookups += 1
        return "extent" in vars(self) or self._lookups > len(self.segments) + self.manifest.next_id // _LOOKUP_COST

    @cached_property
    def breaks(self) -> Ints:
        """The global offsets of the samples that follow a gap in an irregular series, or a change of step."""
        pairs = np.concatenate([np.empty((0, 2), np.int64), *(table.directory.breaks for table in self.anchor_tables)])
        return np.sort(pairs[:, 0] * self.series_spacing + pairs[:, 1])

    def breaks_among(self, listings: Iterable[Listing]) -> Ints:
        """Return `breaks`, or nothing if none of these series can have one."""
        clocks = (listing.clock for listing in listings if listing.clock)
        return self.breaks if any(clock.earlier or not clock.is_regular for clock in clocks) else np.empty(0, np.int64)

    def held_by(self, series_id: int) -> Ints:
        """Return the numbers of a series' stored samples, as a set of intervals. Long holes lie between them."""
        first = series_id * self.series_spacing
        if "extent" not in vars(self):
            return self.extent_in(np.array([[first, first + self.series_spacing]])) - first
        starts, stops = self.extent.T  # for one number, bisecting these is several times as quick as NumPy
        rows = slice(bisect_right(stops.data, first), bisect_left(starts.data, first + self.series_spacing))
        return (self.extent[rows] - first).clip(0, self.series_spacing)

    def range_of(self, series_id: int) -> range:
        """Return the numbers of a series' samples, from its first stored sample to its last."""
        return self.catalogue.listing_of(series_id).samples

    def timeline_of(self, listing: Listing) -> Timeline | None:
        return listing.clock and Timeline(listing.clock, partial(self._anchors_near, listing.first_id))

    def _anchors_near(self, series_id: int, column: int, low: int, high: int) -> Ints:
        """Return `anchors_near` without the stale anchors, so that no answer changes when compaction drops them."""
        anchors = anchors_near(self.anchor_tables, series_id, column, low, high)
        if not len(anchors) or anchors[0, SAMPLE] >= self.range_of(series_id).start:
            return anchors
        oldest = self.oldest_needed_anchor(series_id)
        return np.concatenate([oldest, anchors[anchors[:, SAMPLE] > oldest[0, SAMPLE]]]) if len(oldest) else anchors

    def oldest_needed_anchor(self, series_id: int) -> Ints:
        """Return the anchor, as one row or none, that times a series' last trimmed sample. Earlier ones are stale.

        That sample's time tells whether the first sample that is left was also the first of its hour or day.
        """
        last_trimmed = self.range_of(series_id).start - 1
        anchors = anchors_near(self.anchor_tables, series_id, SAMPLE, last_trimmed, last_trimmed)
        return anchors[anchors[:, SAMPLE] <= last_trimmed]

    def steps_of(self, listing: Listing) -> list[tuple[range, Fraction]]:
        """Return each range of a series' samples that has one step, with that step in nanoseconds.

        The list is empty for a series without a clock. The step of an irregular series is its median.
        """
        eras = listing.clock.eras(listing.samples) if listing.clock else []
        return [(samples, clock.step) for samples, clock in eras]

    def label_of(self, series_id: int, sample: int) -> tuple[str, np.datetime64 | None]:
        """Return a series' name, and the time of one of its samples if it has times."""
        listing = self.catalogue.listing_of(series_id)
        timeline = self.timeline_of(listing)
        return listing.name_of(series_id), timeline.time_of(sample) if timeline else None

    def labels_of(self, ids: Ints, samples: Ints) -> tuple[list[str], Array]:
        """Return the series' names and the times of many stored samples, with NaT for samples that have no time."""
        id_list = ids.tolist()
        distinct = sorted(set(id_list))
        listings = dict(zip(distinct, self.catalogue.listings_of(np.array(distinct, np.int64)), strict=True))
        times = np.full(len(id_list), _NO_TIME)
        anchored = defaultdict(list)
        for row, (series_id, sample) in enumerate(zip(id_list, samples.tolist(), strict=True)):
            clock = listings[series_id].clock
            if clock and clock.has_anchors:
                anchored[series_id, sample // _NEAR].append(row)
            elif clock:
                times[row] = time_after(clock.origin, sample, clock.step_parts)
        for (series_id, _), rows in sorted(anchored.items()):
            if timeline := self.timeline_of(listings[series_id]):
                times[rows] = timeline.times_of(samples[rows])
        return [listings[series_id].name_of(series_id) for series_id in id_list], times.view("datetime64[ns]")

    @cached_property
    def calendar(self) -> Calendar:
        return Calendar(self.settings.zone, self.settings.is_dated)

    def axis_of(self, listing: Listing) -> Axis:
        return Axis(listing.name, listing.length, self.timeline_of(listing))

    def ranges_between(
        self, listings: Sequence[Listing], since: Moment | None, until: Moment | None, is_removal: bool = False
    ) -> list[range | None]:
        """Return each series' samples between two moments, as `Calendar.between` does.

        Most series have the same clock and length, and those are looked up only once.
        """
        keys = [
            listing.first_id if listing.clock and listing.clock.has_anchors else (listing.clock, listing.length)
            for listing in listings
        ]
        examples = dict(zip(reversed(keys), reversed(listings), strict=True))
        ranges = self.calendar.between(
            [self.axis_of(listing) for listing in examples.values()], since, until, is_removal
        )
        range_by_key = dict(zip(examples, ranges, strict=True))
        return [range_by_key[key] for key in keys]

    def stretch(self, name: str, start: Moment | None, stop: Moment | None) -> tuple[int, int, int]:
        """Return a series' id, and the numbers of the samples at two moments: by default, its ends."""
        listing = self.catalogue.get(name)
        samples = self.calendar.stretch(self.axis_of(listing), listing.samples, start, stop)
        return listing.first_id, samples.start, samples.stop


def id_ranges_of(global_ranges: Ints, series_spacing: int) -> Ints:
    """Return the (start, stop) ids of the series that each row of (start, stop) global offsets touches."""
    return (global_ranges - np.arange(2)) // series_spacing + np.arange(2)
