"""The state of an index that one manifest describes."""

from functools import cached_property

import numpy as np

from lumberyard.arrays import Array, Ints
from lumberyard.errors import DamagedIndexError
from lumberyard.intervals import overlaps, union
from lumberyard.snapshot.catalogue import Catalogue
from lumberyard.snapshot.segment import Contents, Segment
from lumberyard.store import Store, Traffic
from lumberyard.store.manifest import Manifest, load_manifest


class Snapshot:
    """A sample's *place* is one number that sorts by series, then start: `series id * pitch + start`.

    Long series are spaced so widely that no exclusion zone reaches from one into the next. Whole series have no
    zone, and follow each other without a gap, as they do in a segment.
    """

    def __init__(self, store: Store, manifest: Manifest) -> None:
        self.manifest, self.settings = manifest, manifest.settings
        self.catalogue = Catalogue(store, manifest.catalogue)
        self.segments = [Segment(store, record, manifest.settings) for record in manifest.segments]
        self.reach = max((record.reach for record in manifest.segments), default=0)
        self.pitch = self.settings.windows[0] if self.settings.whole else 3 * self.reach + 1

    @classmethod
    def newest(cls, store: Store) -> "Snapshot":
        manifest = load_manifest(store)
        while True:
            try:
                return cls(store, manifest)
            except DamagedIndexError:
                # A writer may have replaced the manifest, and deleted its blobs, just after it was read.
                tried, manifest = manifest, load_manifest(store)
                if manifest == tried:
                    raise

    def first_places(self, contents: Contents) -> Ints:
        return contents.series * self.pitch + contents.starts

    @cached_property
    def extent(self) -> Ints:
        """The places of all samples, as a set of intervals."""
        spans = [np.empty((0, 2), np.int64)]
        for segment in self.segments:
            contents = segment.contents(Traffic())
            firsts = self.first_places(contents)
            spans.append(np.column_stack([firsts, firsts + contents.lengths]))
        return union(np.concatenate(spans))

    def range_of(self, series_id: int) -> range:
        """The numbers of a series' samples."""
        first = series_id * self.pitch
        pieces, _ = overlaps(np.array([[first, first + self.pitch]]), self.extent)
        return range(int(pieces[0, 0]) - first, int(pieces[-1, 1]) - first) if len(pieces) else range(0)

    def name_of(self, series_id: int) -> str:
        return self.catalogue.name_of(series_id)

    def samples_of(self, series_id: int, start: int, stop: int) -> Array:
        return self.read(np.array([[start, stop]]) + series_id * self.pitch, Traffic())

    def read(self, places: Ints, traffic: Traffic) -> Array:
        """The samples in each row of (start, stop) places, end to end. All must exist."""
        sizes = places[:, 1] - places[:, 0]
        copies = []
        shifts = np.cumsum(sizes) - sizes - places[:, 0]
        lowest, highest = places.min() // self.pitch, places.max() // self.pitch
        for segment in self.segments:
            if segment.record.series[1] <= lowest or highest < segment.record.series[0]:
                continue
            contents = segment.contents(traffic)
            firsts = self.first_places(contents)
            pieces, rows = overlaps(places, np.column_stack([firsts, firsts + contents.lengths]))
            spans = np.searchsorted(firsts, pieces[:, 0], side="right") - 1
            sources, counts = pieces[:, 0] + (contents.positions - firsts)[spans], pieces[:, 1] - pieces[:, 0]
            if len(pieces):
                segment.column.require_pieces(sources, counts, traffic)
                copies.append((segment.column.values, np.column_stack([sources, pieces[:, 0] + shifts[rows], counts])))
        values = np.empty(sizes.sum(), np.result_type(*(stored for stored, _ in copies)) if copies else np.float64)
        for stored, moves in copies:
            for source, target, count in moves.tolist():
                values[target : target + count] = stored[source : source + count]
        return values
