"""The series' names by id. It is paged, since there may be millions."""

import json
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lumberyard.arrays import Bytes
from lumberyard.errors import InputError
from lumberyard.series import split_row_name
from lumberyard.store import Store, Traffic
from lumberyard.store.manifest import CatalogueRecord


class Listing(NamedTuple):
    """One series or, if `rows` is set, that many with consecutive ids, named `name` + their row number."""

    first_id: int
    name: str
    rows: int | None = None

    def name_of(self, series_id: int) -> str:
        return self.name if self.rows is None else f"{self.name}{series_id - self.first_id}"

    @property
    def ids(self) -> range:
        return range(self.first_id, self.first_id + (1 if self.rows is None else self.rows))


def catalogue_page(listings: Sequence[Listing]) -> Bytes:
    return np.frombuffer(json.dumps(listings).encode(), np.uint8)


class Catalogue:
    def __init__(self, store: Store, records: Sequence[CatalogueRecord]) -> None:
        blobs = [store.open(record.blob) for record in records]
        self._pages = [(blob, number) for blob in blobs for number in range(len(blob.ready))]
        self._first_ids = [first_id for record in records for first_id in record.first_ids]
        self._parsed: dict[int, list[Listing]] = {}

    def __iter__(self) -> Iterator[Listing]:
        for page in range(len(self._pages)):
            yield from self._page(page)

    def listing_of(self, series_id: int) -> Listing:
        listings = self._page(bisect_right(self._first_ids, series_id) - 1)
        return listings[bisect_right(listings, series_id, key=lambda listing: listing.first_id) - 1]

    def name_of(self, series_id: int) -> str:
        return self.listing_of(series_id).name_of(series_id)

    def id_of(self, name: str) -> int:
        series_id = self._first_ids_by_name.get((name, False))
        prefix, row = split_row_name(name)
        first_id = self._first_ids_by_name.get((prefix, True))
        if row is not None and first_id is not None and first_id + row in self.listing_of(first_id).ids:
            series_id = first_id + row
        if series_id is None:
            raise InputError(f"The index has no series named {name!r}. 'info' lists those it has.")
        return series_id

    @cached_property
    def _first_ids_by_name(self) -> dict[tuple[str, bool], int]:
        return {(listing.name, listing.rows is not None): listing.first_id for listing in self}

    def _page(self, page: int) -> list[Listing]:
        if page not in self._parsed:
            blob, number = self._pages[page]
            self._parsed[page] = [Listing(*row) for row in json.loads(blob.page(number, Traffic()).tobytes())]
        return self._parsed[page]
