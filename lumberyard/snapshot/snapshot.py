"""The state of an index that one manifest describes."""

from typing import Any

import numpy as np

from lumberyard.arrays import Array, Ints
from lumberyard.errors import DamagedIndexError
from lumberyard.intervals import overlaps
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

    def read(self, places: Ints, dtype: np.dtype[Any], traffic: Traffic) -> Array:
        """The samples in each row of (start, stop) places, end to end. All must exist."""
        sizes = places[:, 1] - places[:, 0]
        values = np.empty(sizes.sum(), dtype)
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
            segment.column.require_pieces(sources, counts, traffic)
            for source, target, count in np.column_stack([sources, pieces[:, 0] + shifts[rows], counts]).tolist():
                values[target : target + count] = segment.column.values[source : source + count]
        return values
