"""A stored array, whose pages are read as parts of it are needed."""

from functools import cached_property
from typing import Any

import numpy as np

from lumberyard._util.arrays import Array, Ints
from lumberyard._util.intervals import count_up
from lumberyard.snapshot.checks import UNVERIFIED, Verifier, verify_values
from lumberyard.store import Pages, Traffic
from lumberyard.store.pages import Want


class Column:
    """An array stored in pages of one size. Only the `values` whose pages have been required may be used."""

    def __init__(self, pages: Pages, dtype: np.dtype[Any], length: int, page_bytes: int, first_page: int = 0) -> None:
        self.pages = pages
        self._first_page = first_page
        self.per_page = page_bytes // dtype.itemsize
        self.values: Array = pages.data[first_page * page_bytes :][: length * dtype.itemsize].view(dtype)

    @cached_property
    def verifier(self) -> Verifier:
        return Verifier(self.pages)

    def require(self, start: int, stop: int, traffic: Traffic) -> None:
        if not self.pages.has_all():
            first = start // self.per_page
            last = (stop - 1) // self.per_page
            self.pages.require(slice(self._first_page + first, self._first_page + last + 1), traffic)

    def pages_of(self, starts: Ints, counts: Ints) -> Want:
        """Return the pages that hold `counts[i]` values from each `starts[i]`."""
        firsts = starts // self.per_page
        lasts = (starts + counts - 1) // self.per_page
        return self.pages, self._first_page + count_up(firsts, lasts - firsts + 1)

    def require_pieces(self, starts: Ints, counts: Ints, traffic: Traffic) -> None:
        self.pages.require(self.pages_of(starts, counts)[1], traffic)

    def require_each(self, starts: Ints, length: int, traffic: Traffic) -> None:
        """Require `length` values from each start. This costs almost nothing if their pages are ready."""
        pages = self.pages
        if pages.has_all():
            return
        verified = UNVERIFIED
        if not pages.may_be_on_disk():  # `require_pieces` reads ahead, which a kernel cannot
            verified = verify_values(self.verifier.checks, self._first_page, self.per_page, starts, length)
        if verified == UNVERIFIED:
            self.require_pieces(starts, np.full(len(starts), length), traffic)
        elif verified:
            self.verifier.count(verified, traffic)
        elif pages.tracks_use:
            pages.has(self._first_page + (starts + np.array([[0], [length - 1]])) // self.per_page)
