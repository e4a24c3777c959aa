"""A segment: pieces of series laid end to end, with their summaries and trees. Its samples never change."""

from bisect import bisect_left, bisect_right
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Ints
from lumberyard.compiled.samples import as_samples
from lumberyard.encoding.summaries import SUMMARY_DTYPES, summary_pages, summary_sizes
from lumberyard.snapshot.accelerators import Accelerators
from lumberyard.snapshot.column import Column
from lumberyard.snapshot.tree import Tree
from lumberyard.store import Pages, Store, Traffic
from lumberyard.store.manifest import SegmentRecord, Settings
from lumberyard.store.packing import unpack
from lumberyard.store.pages import LAST_PAGE, Want
from lumberyard.tree.layout import EntrySpec

_MAX_PATTERN_FACTOR = 1.15  # a tree is quicker than a scan for patterns up to this many times its window


class Spans(NamedTuple):
    """Each span is a piece of one series, or a run of whole series. They are in order of series, then start."""

    series: Ints
    starts: Ints  # the number of its first sample in that series
    positions: Ints  # where it is in the segment
    lengths: Ints


class Contents(NamedTuple):
    """The last page of a segment's summaries, which lists its spans and its flat and missing stretches."""

    spans: Spans  # as written, before any removal
    flat: Ints  # rows of (start, stop) positions
    missing: Ints


class Segment:
    def __init__(self, store: Store, record: SegmentRecord, settings: Settings) -> None:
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

        self.trees: dict[int, Tree] = {}
        for window, blob in record.trees.items():
            learned = {kind: store.open(model_blob) for kind, model_blob in record.accelerators.get(window, {}).items()}
            self.trees[window] = Tree(store.open(blob), EntrySpec.of(window, settings.whole), Accelerators(learned))
        self._remaining = store.open(record.remaining) if record.remaining else None
        self._contents: Contents | None = None
        self._spans: Spans | None = None
        self.blobs: list[Pages] = [self.column.pages, self._summaries, *(tree.pages for tree in self.trees.values())]
        self.blobs += [pages for tree in self.trees.values() for pages in tree.accelerators.blobs.values()]
        self.blobs += [self._remaining] if self._remaining else []

    @property
    def live_size(self) -> int:
        """How many of its samples have not been removed."""
        return int(self.spans(Traffic()).lengths.sum()) if self._remaining else self.record.length

    def tree_for(self, length: int) -> Tree | None:
        """Return the tree that serves patterns of this length, if there is one."""
        windows = [window for window in self.trees if window <= length <= window * _MAX_PATTERN_FACTOR]
        return self.trees[max(windows)] if windows else None

    def position_of(self, series_id: int, start: int, stop: int) -> int | None:
        """Return the position at which a stretch begins, or None if it is empty or no single span holds it all."""
        if start == stop or not self.record.series[0] <= series_id < self.record.series[1]:
            return None
        ids, starts, positions, lengths = (column.data for column in self.spans(Traffic()))
        last = bisect_right(ids, series_id)
        row = bisect_right(starts, start, bisect_left(ids, series_id), last) - 1
        if row < 0 or not (ids[row] == series_id or self._whole_length):
            return None
        offset = (series_id - ids[row]) * (self._whole_length or 0) + start - starts[row]
        return positions[row] + offset if offset + stop - start <= lengths[row] else None

    def overview(self) -> list[Want]:
        """Return the pages that `contents` and `spans` read."""
        return [(pages, LAST_PAGE) for pages in (self._summaries, self._remaining) if pages]

    def notice_changes(self) -> None:
        for pages in self.blobs:
            pages.notice_changes()

    def contents(self, traffic: Traffic) -> Contents:
        if self._contents is None:
            self._summaries.notice_changes()
            arrays = unpack(self._summaries.page(-1, traffic))
            self._contents = Contents(Spans(*arrays["spans"]), arrays["flat"], arrays["missing"].astype(np.int64))
        return self._contents

    def spans(self, traffic: Traffic) -> Spans:
        """Return the spans that have not been removed."""
        if self._spans is None:
            if self._remaining:
                self._spans = Spans(*unpack(self._remaining.page(0, traffic))["spans"])
            else:
                self._spans = self.contents(traffic).spans
        return self._spans
