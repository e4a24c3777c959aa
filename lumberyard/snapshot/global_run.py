"""A run of the global index, opened for reading."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lumberyard._util.arrays import Ints
from lumberyard.global_index.margins import DEFAULT_RECALL, FEW_MATCHES
from lumberyard.global_index.numbering import Numbering, Shape, unpack_starts
from lumberyard.store import Traffic
from lumberyard.store.cache import OpenBlobs
from lumberyard.store.global_record import GlobalRecord
from lumberyard.store.pages import LAST_PAGE, Want

if TYPE_CHECKING:
    from lumberyard.global_index.top import Top


class Verdict(NamedTuple):
    """What one run of the global index does for the 10 nearest neighbours of held-out queries."""

    window: int
    entries: int
    size: int  # bytes
    highest_recall: float  # that it can give. A search that asks for more is exact.
    gain: float  # the share of its codes that a search at the default recall does not read
    kind: str = "global"
    use: str = "search"

    @property
    def is_kept(self) -> bool:
        """Whether searches at the default recall go through it."""
        return self.highest_recall >= DEFAULT_RECALL


class GlobalRun:
    """Its parts are read on first use. It keeps the top that an `earlier` opening of the same run has read."""

    def __init__(
        self, blobs: OpenBlobs, record: GlobalRecord, whole: bool, series_spacing: int, earlier: "GlobalRun | None"
    ) -> None:
        self.record = record
        self.shape = Shape(record.window, whole)
        self._series_spacing = series_spacing
        self._top_pages, self._starts_pages, *self._volumes = map(blobs.open, record.blobs())
        if earlier and "top" in vars(earlier):
            self.top = earlier.top

    def verdict(self) -> Verdict:
        record = self.record
        levels = [level for level in record.levels if level.k == FEW_MATCHES]
        recalls = [0.0, *(level.recall for level in levels)]
        codes = np.interp(DEFAULT_RECALL, recalls, [0, *(level.codes for level in levels)], right=record.entries)
        size = sum(blob.size for blob in record.blobs())
        return Verdict(record.window, record.entries, size, recalls[-1], 1 - float(codes) / record.entries)

    def overview(self) -> list[Want]:
        """Return the pages that a search reads first."""
        return [(self._top_pages, LAST_PAGE), (self._starts_pages, LAST_PAGE)]

    @cached_property
    def starts(self) -> Ints:
        """The global offsets of the windows that it still covers, as a set of intervals."""
        self._starts_pages.notice_changes()
        return unpack_starts(self._starts_pages.page(0, Traffic()), self._series_spacing)

    @cached_property
    def top(self) -> "Top":
        from lumberyard.global_index.top import Top  # most programs never need its models and kernels

        self._top_pages.notice_changes()
        return Top(self._top_pages.page(0, Traffic()), self._volumes)

    @cached_property
    def numbering(self) -> Numbering:
        return Numbering(unpack_starts(self.top.packed_starts, self._series_spacing), self.shape)
