"""The state of an index that one manifest describes."""

from functools import cached_property

import numpy as np

from lumberyard.arrays import Array, Ints
from lumberyard.errors import DamagedIndexError, InputError
from lumberyard.intervals import overlaps, union
from lumberyard.snapshot.catalogue import Catalogue
from lumberyard.snapshot.segment import Segment, Spans
from lumberyard.store import Store, Traffic
from lumberyard.store.manifest import Manifest, load_manifest
from lumberyard.times import Clock, Moment, first_sample_at, iso_text


class Snapshot:
    """A sample's *place* is one number that sorts by series, then start: `series id * pitch + start`.

    Long series are spaced so widely that no exclusion zone reaches from one into the next. Whole series have no
    zone, and follow each other without a gap, as they do in a segment.
    """

    def __init__(self, store: Store, manifest: Manifest, earlier: "Snapshot | None" = None) -> None:
        self.manifest, self.settings = manifest, manifest.settings
        self.catalogue: Catalogue = Catalogue(store, manifest.catalogue, earlier.catalogue if earlier else None)
        # Segments that have not changed keep what they have read and verified.
        opened = {tuple(segment.record.blobs()): segment for segment in earlier.segments} if earlier else {}
        self.segments: list[Segment] = [
            opened.get(tuple(record.blobs())) or Segment(store, record, self.settings) for record in manifest.segments
        ]
        self.reach = max((record.reach for record in manifest.segments), default=0)
        self.pitch = self.settings.whole_length or 3 * self.reach + 1

    @classmethod
    def newest(cls, store: Store, earlier: "Snapshot | None" = None) -> "Snapshot":
        manifest = load_manifest(store)
        while not earlier or manifest != earlier.manifest:
            try:
                return cls(store, manifest, earlier)
            except DamagedIndexError:
                # A writer may have replaced the manifest, and deleted its blobs, just after it was read.
                tried, manifest = manifest, load_manifest(store)
                if manifest == tried:
                    raise
        return earlier

    def places_of(self, spans: Spans) -> Ints:
        """A row of (start, stop) for each span."""
        firsts = spans.series * self.pitch + spans.starts
        return np.column_stack([firsts, firsts + spans.lengths])

    @cached_property
    def extent(self) -> Ints:
        """The places of all samples, as a set of intervals."""
        spans = [self.places_of(segment.spans(Traffic())) for segment in self.segments]
        return union(np.concatenate([np.empty((0, 2), np.int64), *spans]))

    def range_of(self, series_id: int) -> range:
        """The numbers of the samples that a series holds."""
        first, extent = series_id * self.pitch, self.extent
        row = int(np.searchsorted(self._extent_stops, first, side="right"))
        if row == len(extent) or extent[row, 0] >= first + self.pitch:
            length = self.catalogue.listing_of(series_id).length
            return range(length, length)
        return range(max(int(extent[row, 0]) - first, 0), min(int(extent[row, 1]) - first, self.pitch))

    @cached_property
    def _extent_stops(self) -> Ints:
        return self.extent[:, 1].copy()

    def label_of(self, series_id: int) -> tuple[str, Clock | None]:
        listing = self.catalogue.listing_of(series_id)
        return listing.name_of(series_id), listing.clock

    def stretch(self, name: str, start: Moment | None, stop: Moment | None) -> tuple[int, int, int]:
        """A series' id, and the numbers of the samples at two moments: by default, its ends."""
        listing = self.catalogue.get(name)
        held = self.range_of(listing.first_id)
        first = held.start if start is None else first_sample_at(start, listing.clock, name)
        return listing.first_id, first, held.stop if stop is None else first_sample_at(stop, listing.clock, name)

    def samples_of(self, series_id: int, start: int, stop: int) -> Array:
        held = self.range_of(series_id)
        if not held.start <= start <= stop <= held.stop:
            name, clock = self.label_of(series_id)
            times = (
                f", which is {iso_text(clock.time_of(held.start))} to {iso_text(clock.time_of(held.stop))}"
                if clock
                else ""
            )
            raise InputError(
                f"Samples {start} up to {stop} are not in {name!r}. It has {held.start} up to {held.stop}{times}."
            )
        return self.read(np.array([[start, stop]]) + series_id * self.pitch, Traffic())

    def locate(self, segment: Segment, places: Ints, traffic: Traffic) -> tuple[Spans, Ints]:
        """The parts of a segment's spans that lie in rows of (start, stop) places, and the row of each."""
        spans = segment.spans(traffic)
        held = self.places_of(spans)
        pieces, rows = overlaps(places, held)
        shifts = (spans.positions - held[:, 0])[np.searchsorted(held[:, 0], pieces[:, 0], side="right") - 1]
        series, starts = np.divmod(pieces[:, 0], self.pitch)
        return Spans(series, starts, pieces[:, 0] + shifts, pieces[:, 1] - pieces[:, 0]), rows

    def read(self, places: Ints, traffic: Traffic) -> Array:
        """The samples in each row of (start, stop) places, end to end. All must exist."""
        sizes = places[:, 1] - places[:, 0]
        shifts = np.cumsum(sizes) - sizes - places[:, 0]
        lowest, highest = places.min() // self.pitch, places.max() // self.pitch
        copies = []
        for segment in self.segments:
            if segment.record.series[0] <= highest and lowest < segment.record.series[1]:
                parts, rows = self.locate(segment, places, traffic)
                if len(rows):
                    segment.column.pages.notice_changes()
                    segment.column.require_pieces(parts.positions, parts.lengths, traffic)
                    targets = self.places_of(parts)[:, 0] + shifts[rows]
                    copies.append((segment.column.values, np.column_stack([parts.positions, targets, parts.lengths])))
        values = np.empty(
            sizes.sum(), np.result_type(*{stored.dtype for stored, _ in copies} or {np.dtype(np.float64)})
        )
        for stored, moves in copies:
            for source, target, count in moves.tolist():
                values[target : target + count] = stored[source : source + count]
        return values
