"""A segment: pieces of series laid end to end, with their summaries and trees. It never changes."""

from typing import Any, NamedTuple

import numpy as np

from lumberyard.arrays import Array, Ints
from lumberyard.compiled.jit import kernel
from lumberyard.compiled.samples import as_samples
from lumberyard.encoding.summaries import BLOCK
from lumberyard.intervals import count_up
from lumberyard.snapshot.tree import Tree
from lumberyard.store import Pages, Store, Traffic
from lumberyard.store.manifest import SegmentRecord, Settings
from lumberyard.store.packing import unpack
from lumberyard.tree.layout import Shape


class Contents(NamedTuple):
    """The last page of the summaries. A span is a piece of one series, or a run of whole series."""

    series: Ints  # for each span, in the order of their ids: its first series
    starts: Ints  # the number of its first sample in that series
    positions: Ints  # where it is in the segment
    lengths: Ints
    flat: Ints  # rows of (start, stop) positions
    missing: Ints


class Column:
    """An array stored in pages of one size."""

    def __init__(self, pages: Pages, dtype: np.dtype[Any], length: int, page_bytes: int, first_page: int = 0) -> None:
        self.pages, self._first_page = pages, first_page
        self._per_page = page_bytes // dtype.itemsize
        self.values: Array = pages.data[first_page * page_bytes :][: length * dtype.itemsize].view(dtype)

    def require(self, start: int, stop: int, traffic: Traffic) -> None:
        if not self.pages.complete:
            first, last = start // self._per_page, (stop - 1) // self._per_page
            self.pages.require(slice(self._first_page + first, self._first_page + last + 1), traffic)

    def require_pieces(self, starts: Ints, counts: Ints, traffic: Traffic) -> None:
        firsts, lasts = starts // self._per_page, (starts + counts - 1) // self._per_page
        self.pages.require(self._first_page + count_up(firsts, lasts - firsts + 1), traffic)

    def require_each(self, starts: Ints, length: int, traffic: Traffic) -> None:
        """The same for pieces of one length, and all but free when their pages are ready."""
        if not (self.pages.complete or _are_ready(self.pages.ready, self._first_page, self._per_page, starts, length)):
            self.require_pieces(starts, np.full(len(starts), length), traffic)


@kernel
def _are_ready(ready: Array, first_page: int, per_page: int, starts: Ints, length: int) -> bool:
    for start in starts:
        for page in range(start // per_page, (start + length - 1) // per_page + 1):
            if not ready[first_page + page]:
                return False
    return True


class Segment:
    def __init__(self, store: Store, record: SegmentRecord, settings: Settings) -> None:
        self.record = record
        dtype, page_bytes = np.dtype(record.dtype), settings.page_bytes
        self.column = Column(store.open(record.samples), dtype, record.length, page_bytes)
        self.samples = as_samples(self.column.pages.data, dtype)

        self._summaries = store.open(record.summaries)
        blocks = 0 if settings.whole else record.length // BLOCK
        self.means = Column(self._summaries, np.dtype(np.float64), blocks, page_bytes)
        mean_pages = -(-blocks * 8 // page_bytes)
        self.residuals = Column(self._summaries, np.dtype(np.float32), blocks, page_bytes, mean_pages)

        self.trees = {
            window: Tree(store.open(blob), Shape.of(window, settings.whole)) for window, blob in record.trees.items()
        }
        self._contents: Contents | None = None

    def blobs(self) -> list[Pages]:
        return [self.column.pages, self._summaries, *(tree.pages for tree in self.trees.values())]

    def contents(self, traffic: Traffic) -> Contents:
        if self._contents is None:
            self._contents = Contents(**unpack(self._summaries.page(-1, traffic)))
        return self._contents
