"""A segment: pieces of series laid end to end, with their summaries and trees. Its samples never change."""

from bisect import bisect_left, bisect_right
from itertools import accumulate

import numpy as np

from lumberyard._util.arrays import Ints
from lumberyard._util.intervals import complement, overlaps, union
from lumberyard.compiled.samples import as_samples
from lumberyard.encoding.summaries import SUMMARY_DTYPES, summary_pages, summary_sizes
from lumberyard.snapshot.column import Column
from lumberyard.snapshot.contents import Contents, SortedList, Spans, lists_ending
from lumberyard.snapshot.tree import Tree
from lumberyard.store import Pages, Store, Traffic
from lumberyard.store.cache import OpenBlobs
from lumberyard.store.manifest import SegmentRecord, Settings
from lumberyard.store.pages import Want
from lumberyard.tree.layout import EntrySpec

_FEW_SPANS = 512
_MAX_PATTERN_FACTOR = 1.15  # a tree is quicker than a scan for patterns up to this many times its window


__all__ = ["Segment", "Spans"]


class Segment:
    def __init__(self, store: Store | OpenBlobs, record: SegmentRecord, settings: Settings) -> None:
        self.record = record
        self._whole_length = settings.whole_length
        dtype = np.dtype(record.dtype)
        page_bytes = settings.page_bytes
        self.column = Column(store.open(record.samples), dtype, record.length, page_bytes)
        self.samples = as_samples(self.column.pages.data, dtype)

        self._summaries = store.open(record.summaries)
        sizes = summary_sizes(record.length, settings.whole_length)
        first_pages = accumulate(summary_pages(record.length, settings.whole_length, page_bytes), initial=0)
        self.means, self.residuals, self.extremes = (
            Column(self._summaries, column_dtype, size, page_bytes, first)
            for column_dtype, size, first in zip(SUMMARY_DTYPES, sizes, first_pages, strict=False)
        )

        self.trees = {
            window: Tree(store.open(blob), EntrySpec.of(window, settings.whole))
            for window, blob in record.trees.items()
        }
        counts = dict(zip(("spans", "flat", "missing"), record.counts or (None,) * 3, strict=True))
        self._written, self._flat, self._missing = lists_ending(self._summaries, counts, page_bytes)
        self.is_being_fetched = False  # whole, from a remote store, whatever searches need of it
        self._spans: Spans | None = None
        self._removed: SortedList | None = None
        self.blobs: list[Pages] = [self.column.pages, self._summaries, *(tree.pages for tree in self.trees.values())]
        if record.removed:
            self.blobs.append(store.open(record.removed))
            (self._removed,) = lists_ending(self.blobs[-1], {"removed": record.removed_count}, page_bytes)

    @property
    def live_size(self) -> int:
        """How many of its samples have not been removed."""
        return self.record.length - int(np.diff(self.removed(Traffic())).sum())

    def tree_for(self, length: int) -> Tree | None:
        """Return the tree that serves patterns of this length, if there is one."""
        windows = [window for window in self.trees if window <= length <= window * _MAX_PATTERN_FACTOR]
        return self.trees[max(windows)] if windows else None

    def position_of(self, series_id: int, start: int, stop: int) -> int | None:
        """Return the position at which a stretch begins, or None if that is not known at a glance."""
        if (
            start == stop
            or not self._are_spans_at_hand
            or not self.record.series[0] <= series_id < self.record.series[1]
        ):
            return None
        ids, starts, positions, lengths = (column.data for column in self.spans(Traffic()))
        last = bisect_right(ids, series_id)
        row = bisect_right(starts, start, bisect_left(ids, series_id), last) - 1
        if row < 0 or not (ids[row] == series_id or self._whole_length):
            return None
        offset = (series_id - ids[row]) * (self._whole_length or 0) + start - starts[row]
        return positions[row] + offset if offset + stop - start <= lengths[row] else None

    def overview(self, is_all_needed: bool = True) -> list[Want]:
        """Return the pages of its spans and stretches: all of them, or those that a lookup reads first."""
        return [
            want
            for one in (self._written, self._removed, self._flat, self._missing)
            if one
            for want in one.overview(is_all_needed)
        ]

    def notice_changes(self) -> None:
        for pages in self.blobs:
            pages.notice_changes()

    def notice_changes_for(self, length: int) -> None:
        """Do as `notice_changes`, for only the blobs that engines read for patterns of this length."""
        self.column.pages.notice_changes()
        self._summaries.notice_changes()
        if tree := self.tree_for(length):
            tree.pages.notice_changes()

    def contents(self, traffic: Traffic) -> Contents:
        return Contents(Spans(*self._written.all(traffic)), self._flat.all(traffic).T, self._missing.all(traffic).T)

    def spans(self, traffic: Traffic) -> Spans:
        """Return the spans that have not been removed."""
        if self._spans is None:
            written = Spans(*self._written.all(traffic))
            self._spans = self._without(written, self.removed(traffic)) if self._removed else written
        return self._spans

    def removed(self, traffic: Traffic) -> Ints:
        """Return the positions of the samples that have been removed, as a set of intervals."""
        if self._removed is None:
            return np.empty((0, 2), np.int64)
        return union(self._removed.all(traffic).T.clip(0, self.record.length))

    def spans_near(self, id_ranges: Ints, traffic: Traffic) -> Spans:
        """Return the remaining spans of the series in these rows of (start, stop) ids, and perhaps others."""
        if self._are_spans_at_hand and len(self.spans(traffic).series) <= _FEW_SPANS:
            return self.spans(traffic)
        spans = Spans(*self._written.near(id_ranges, traffic))
        return self._without(spans, self._removed.near(spans.position_ranges, traffic).T) if self._removed else spans

    def stretches_near(self, positions: Ints, traffic: Traffic) -> tuple[Ints, Ints]:
        """Return the flat and the missing stretches in these rows of (start, stop) positions, and perhaps others."""
        return self._flat.near(positions, traffic).T, self._missing.near(positions, traffic).T

    @property
    def _are_spans_at_hand(self) -> bool:
        return self._spans is not None or all(one.is_at_hand for one in (self._written, self._removed) if one)

    def _without(self, spans: Spans, removed: Ints) -> Spans:
        pieces, rows = overlaps(spans.position_ranges, complement(removed))
        positions, stops = pieces.T.copy()
        skipped = positions - spans.positions[rows]
        skipped_series, skipped_samples = divmod(skipped, self._whole_length) if self._whole_length else (0, skipped)
        return Spans(
            spans.series[rows] + skipped_series, spans.starts[rows] + skipped_samples, positions, stops - positions
        )
