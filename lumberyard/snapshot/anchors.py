"""The times that clocks do not give. A *book* is a blob of marks, sorted by series and sample, then a directory."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Bytes, Ints
from lumberyard.store import Pages, Traffic
from lumberyard.store.packing import pack, unpack


class AnchorDirectory(NamedTuple):
    firsts: Ints  # (series, sample, time) of each page's first mark, as three rows
    series: Ints  # those that have marks or breaks here
    breaks: Ints  # rows of (series, sample): the samples that follow a gap


def encode_anchors(anchors: Ints) -> Bytes:
    """Rows of (series, sample, time). Each column is stored as its steps, in the fewest bytes that hold them."""
    steps = np.diff(anchors, axis=0).T
    units = np.gcd.reduce(steps, axis=1).clip(1)
    columns = steps // units[:, None]
    narrow = [column.astype(np.min_scalar_type(-1 - int(np.abs(column).max(initial=0)))) for column in columns]
    return pack({"first": anchors[0], "units": units, **dict(zip(("series", "samples", "times"), narrow, strict=True))})


def _decode_anchors(page: Bytes) -> Ints:
    first, units, *columns = unpack(page).values()
    return np.vstack([first, np.column_stack(columns) * units]).cumsum(axis=0)


class AnchorTable:
    def __init__(self, pages: Pages) -> None:
        self.pages = pages
        self._page = lru_cache(maxsize=64)(self._read_page)

    @cached_property
    def directory(self) -> AnchorDirectory:
        self.pages.notice_changes()
        return AnchorDirectory(**unpack(self.pages.page(-1, Traffic())))

    @cached_property
    def _series(self) -> set[int]:
        return set(self.directory.series.tolist())

    def __iter__(self) -> Iterator[Ints]:
        self.pages.require_all()
        return map(self._read_page, range(self.pages.blob.pages - 1))

    def near(self, series: int, column: int, low: int, high: int) -> list[Ints]:
        """A series' marks on the pages from that of the last at or below `low` to that of the first above `high`."""
        if series not in self._series:
            return []
        firsts = self.directory.firsts
        first, stop = firsts[0].searchsorted([series, series + 1]).tolist()
        below, above = (first + firsts[1 + column, first:stop].searchsorted([low, high], "right")).tolist()
        numbers = range(max(below - 1, 0), min(above + 1, stop))
        self.pages.require(slice(numbers.start, numbers.stop), Traffic())
        return [
            anchors[slice(*anchors[:, 0].searchsorted([series, series + 1])), 1:]
            for anchors in map(self._page, numbers)
        ]

    def _read_page(self, number: int) -> Ints:
        self.pages.notice_changes()
        return np.asfortranarray(_decode_anchors(self.pages.page(number, Traffic())))


def anchors_near(tables: Sequence[AnchorTable], series: int, column: int, low: int, high: int) -> Ints:
    """A `timing.clock.MarksNear`. A later book holds only later marks of a series."""
    parts = [part for table in tables for part in table.near(series, column, low, high)]
    anchors = np.concatenate([np.empty((0, 2), np.int64), *parts])
    below, above = anchors[:, column].searchsorted([low, high], "right")
    return anchors[max(below - 1, 0) : above + 1]
