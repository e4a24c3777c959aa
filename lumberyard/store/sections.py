"""Sorted arrays inside a blob, in which a key is found by reading one page of each level of a B-tree.

A *section* holds rows of one size, sorted by their first field, and as many to a page as fit. If they fill several
pages, a level of *fences* follows, which has the first key of each of those pages, and so on up to a level of one page.
All positions follow from the number of rows, so a section has no header.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Bytes, Ints
from lumberyard._util.intervals import count_up
from lumberyard.store.pages import Pages, Traffic, Want

MOST_PAGE_BYTES = 1 << 12  # a lookup reads a whole page for one row
_MANY_ROWS = 1 << 17
_SMALL_PAGE_BYTES = 1 << 10  # in a section with more, where each key of a lookup has pages of its own


class Place(NamedTuple):
    """A position in a blob, or the size of a section."""

    pages: int = 0
    size: int = 0


class _Level(NamedTuple):
    rows: Array
    per_page: int
    first_page: int

    @property
    def all_pages(self) -> slice:
        return slice(self.first_page, self.first_page + -(-len(self.rows) // self.per_page))


def keys_of(rows: Array) -> Array:
    return rows[rows.dtype.names[0]]  # type: ignore[index]


@cache
def _fence_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype([("key", dtype[0])])


def _level_shapes(dtype: np.dtype[Any], count: int, page_bytes: int) -> Iterator[tuple[np.dtype[Any], int, int]]:
    """Yield each level's dtype, number of rows and rows to a page, from the bottom up."""
    most_bytes = _SMALL_PAGE_BYTES if count > _MANY_ROWS else MOST_PAGE_BYTES
    while True:
        per_page = max(min(page_bytes, most_bytes) // dtype.itemsize, 2)
        yield dtype, count, per_page
        if count <= per_page:
            return
        dtype = _fence_dtype(dtype)
        count = -(-count // per_page)


def section_pages(rows: Array, page_bytes: int) -> Iterator[Bytes]:
    """Yield the pages of a section that holds these sorted rows."""
    for dtype, count, per_page in _level_shapes(rows.dtype, len(rows), page_bytes):
        content = np.ascontiguousarray(rows).view(np.uint8)
        size = per_page * dtype.itemsize
        yield from (content[first : first + size] for first in range(0, count * dtype.itemsize, size))
        rows = keys_of(rows)[::per_page].copy().view(_fence_dtype(dtype))


def section_size(dtype: np.dtype[Any], count: int, page_bytes: int) -> Place:
    levels = list(_level_shapes(dtype, count, page_bytes))
    pages = sum(-(-count // per_page) for _, count, per_page in levels)
    return Place(pages, sum(count * dtype.itemsize for dtype, count, _ in levels))


class Section:
    """A stored section, whose pages are read as they are needed."""

    def __init__(self, pages: Pages, start: Place, dtype: np.dtype[Any], count: int, page_bytes: int) -> None:
        self.pages = pages
        self._levels = list[_Level]()
        self._all_keys: Array | None = None
        first_page, offset = start
        for level_dtype, level_count, per_page in _level_shapes(dtype, count, page_bytes):
            rows = pages.data[offset : offset + level_count * level_dtype.itemsize].view(level_dtype)
            self._levels.append(_Level(rows, per_page, first_page))
            first_page = self._levels[-1].all_pages.stop
            offset += rows.nbytes
        self.stop = Place(first_page, offset)

    def __len__(self) -> int:
        return len(self._levels[0].rows)

    def top(self) -> Want:
        """Return the page that every lookup reads first."""
        return self.pages, self._levels[-1].all_pages

    def bottom(self) -> Want:
        """Return the pages that hold the rows."""
        return self.pages, self._levels[0].all_pages

    def pages_above(self, firsts: Ints, lasts: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Yield, for each level, the first and the last page that lookups read if they end in these ranges of rows."""
        ends = np.stack([firsts, lasts]).clip(0, len(self) - 1)
        for _, per_page, first_page in self._levels:
            ends = ends // per_page
            yield first_page + ends[0], first_page + ends[1]

    def all(self, traffic: Traffic) -> Array:
        """Return a view of all rows."""
        self.pages.require(self._levels[0].all_pages, traffic)
        return self._levels[0].rows

    def take(self, numbers: Ints, traffic: Traffic) -> Array:
        """Return a copy of the rows with these numbers."""
        rows, per_page, first_page = self._levels[0]
        self.pages.require(first_page + numbers // per_page, traffic)
        return rows.take(numbers)

    def count_below(self, keys: Array, traffic: Traffic, inclusive: bool = False) -> Ints:
        """Return how many rows have a key below each of these, or no higher than it if `inclusive`."""
        side: Any = "right" if inclusive else "left"
        bottom = self._levels[0]
        keys = keys.astype(bottom.rows.dtype[0], copy=False)
        # Once the keys would touch most pages, all rows' keys are copied out, which makes later lookups quick.
        if self._all_keys is None and (len(self._levels) == 1 or len(keys) * bottom.per_page > 2 * len(self)):
            self.pages.require(bottom.all_pages, traffic)
            self._all_keys = keys_of(bottom.rows).copy()
        if self._all_keys is not None:
            return self._all_keys.searchsorted(keys, side)

        self.pages.require(self._levels[-1].all_pages, traffic)
        counts = keys_of(self._levels[-1].rows).searchsorted(keys, side)
        for rows, per_page, first_page in self._levels[-2::-1]:
            pages = np.unique(np.maximum(counts - 1, 0))
            self.pages.require(first_page + pages, traffic)
            numbers = count_up(pages * per_page, np.minimum(len(rows) - pages * per_page, per_page))
            found = keys_of(rows)[numbers].searchsorted(keys, side)
            counts = np.where(found, numbers[found - 1] + 1, 0)
        return counts
