"""One process's part of an index. Every window belongs to one share: that of its first sample, in its first channel."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Array, Ints
from lumberyard.search.scope.finding import extent_of
from lumberyard.search.scope.selection import Filters, Scope, Selector
from lumberyard.snapshot.segment import Segment
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Traffic
from lumberyard.store.boxes import boxes_of_ranges
from lumberyard.store.manifest import SegmentRecord


class Share:
    """The segments that one process answers for, named by their samples' keys. Without keys, it is the whole index.

    The process can still read any other sample, which a window at a seam or in another channel needs.
    """

    def __init__(self, selector: Selector, keys: Collection[str] | None = None) -> None:
        self.selector = selector
        self._keys = None if keys is None else frozenset(keys)

    @property
    def segments(self) -> list[Segment]:
        return [*map(self.selector.snapshot.segments.of, self._records)]

    @cached_property
    def extent(self) -> Ints:
        """The global offsets of its samples, as a set of intervals."""
        snapshot = self.selector.snapshot
        return snapshot.extent if self._keys is None else extent_of(snapshot, self._records, Traffic())

    def owns(self, global_offsets: Ints) -> Array:
        """Return, for each stored sample, whether it is in this share."""
        if self._keys is None:
            return np.ones(len(global_offsets), np.bool_)
        return intervals.contains(self.extent, global_offsets)

    def select(self, filters: Filters) -> Scope:
        """Return this share's part of the scope that the filters leave."""
        scope = self.selector.select(filters._replace(segments=self._keys))
        if scope.is_remote and self._keys and self._is_at_hand:
            return scope._replace(is_remote=False)  # which spares it all that only saves round trips
        return scope

    @property
    def _is_at_hand(self) -> bool:
        """Whether all its pages have been fetched, but for the small segments that appends keep replacing."""
        snapshot = self.selector.snapshot
        small = {one.samples for one in snapshot.segments.records.recent if one.length < snapshot.settings.tail_samples}
        return all(pages.complete for one in self.segments if one.record.samples not in small for pages in one.blobs)

    @cached_property
    def _records(self) -> list[SegmentRecord]:
        records = self.selector.snapshot.segments.records
        return list(records) if self._keys is None else records.with_keys(self._keys)


def keys_near(snapshot: Snapshot, global_ranges: Ints) -> list[str]:
    """Return the keys of the segments that may hold samples in these rows of (start, stop) global offsets."""
    boxes = boxes_of_ranges(global_ranges, snapshot.series_spacing)
    return [record.samples.key for record in snapshot.segments.records.touching(boxes, Traffic())]
