"""Blobs of pages, and reading them."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import xxhash

from lumberyard._util.arrays import Array, Bytes, Floats, Ints
from lumberyard._util.intervals import union

NAME_BYTES = 32
NO_NAME = bytes(NAME_BYTES)


class Blob(NamedTuple):
    """How the manifest refers to a run of pages. A key is never used twice."""

    key: str
    size: int
    pages: int
    has_names: bool = False


class NamedPage(NamedTuple):
    """A page that a store may file under a name instead of its number. A blob's last page has none."""

    name: bytes
    content: Bytes


Page = Bytes | NamedPage


def with_names(pages: Iterable[Page]) -> Iterator[NamedPage]:
    return (page if isinstance(page, NamedPage) else NamedPage(NO_NAME, page) for page in pages)


def page_checksum(key: str, address: int | bytes, content: Bytes | memoryview) -> int:
    """Return a checksum of a page's content and address, so that a sound page at the wrong address is noticed."""
    return page_checksums(key, [address], [content])[0]


def page_checksums(key: str, addresses: Iterable[int | bytes], contents: Iterable[Bytes | memoryview]) -> list[int]:
    """Return the checksums of several pages of one blob, with little Python for each."""
    key_bits = key_hash(key) << 32
    seeds = [key_bits | (one if isinstance(one, int) else xxhash.xxh32_intdigest(one)) for one in addresses]
    return list(map(xxhash.xxh3_64_intdigest, contents, seeds))  # type: ignore[arg-type]


def key_hash(key: str) -> int:
    """Return the high half of the seed of all checksums in a blob."""
    return xxhash.xxh32_intdigest(key.encode())


@dataclass
class Traffic:
    """Requests for pages that were not at hand, and the bytes they brought. Requests sent at once are one trip."""

    round_trips: int = 0
    bytes_fetched: int = 0

    def count(self, size: int) -> None:
        """Count one request for so many bytes, unless there were none."""
        self.round_trips += size > 0
        self.bytes_fetched += size

    def move_to(self, other: "Traffic") -> None:
        """Add these counts to `other`, and reset them."""
        if self.round_trips:
            other.round_trips += self.round_trips
            other.bytes_fetched += self.bytes_fetched
            self.round_trips = self.bytes_fetched = 0


class Pages(ABC):
    """An open blob: one array of bytes, of which only the pages asked for may be used.

    Kernels address `data` directly. A folder maps its file there, and a remote store copies pages into it.
    """

    # If `data` has the pages even before they are verified: their edges, their checksums, and any names end to end.
    trailer: tuple[Ints, Array, Bytes] | None = None

    def __init__(self, blob: Blob, data: Bytes) -> None:
        self.blob = blob
        self.data = data.view()
        self.data.flags.writeable = False
        self.complete = False
        self._writable = data
        # In a page cache: when each page was last used, and when the blob was while it was complete.
        self._used: Floats | None = None
        self._all_used = 0.0

    @property
    @abstractmethod
    def edges(self) -> Ints:
        """Page i is `data[edges[i] : edges[i + 1]]`."""

    @abstractmethod
    def addresses(self, numbers: Ints) -> Sequence[int | bytes]:
        """Return each page's name or, if it has none, its number."""

    @classmethod
    @abstractmethod
    def fetch(cls, wants: Sequence[tuple[Self, Ints]], traffic: Traffic) -> None:
        """Make these pages of one store's blobs usable and verify them, in one round trip, or raise."""

    @abstractmethod
    def notice_changes(self) -> None:
        """If the bytes behind `data` may have been altered since they were verified, `forget` them, or raise."""

    def locate(self, first: int, edges: Ints) -> None:  # noqa: B027
        """Take the edges of some pages from `first` on. A remote store then need not fetch the table of all pages."""

    def may_be_on_disk(self) -> bool:
        """Whether a kernel that touches `data` may well wait for a disk. It then pays to `read_ahead`."""
        return False

    def read_ahead(self, numbers: Ints) -> None:  # noqa: B027
        """Ask the disk for all these pages at once. A page fault would wait for each, and read much around it."""

    @cached_property
    def ready(self) -> np.ndarray:
        """For each page, whether it has been fetched and verified."""
        return np.zeros(self.blob.pages, np.bool_)

    def forget(self) -> None:
        self.complete = False
        self.ready[:] = False

    def lacking(self, numbers: Ints | slice) -> Ints:
        """Return the numbers of those of these pages that are not ready."""
        wanted = np.arange(*numbers.indices(self.blob.pages)) if isinstance(numbers, slice) else np.unique(numbers)
        return wanted[~self.ready[wanted]]

    def has_all(self) -> bool:
        """Return whether all pages are ready. If so, they count as used."""
        if self.complete:
            self._all_used = time.monotonic()
        return self.complete

    def has(self, numbers: Ints | slice) -> bool:
        """Return whether these pages are ready. They count as used."""
        if self.has_all():
            return True
        if self._used is not None:
            self._used[numbers] = time.monotonic()
        return bool(self.ready[numbers].all())

    @property
    def tracks_use(self) -> bool:
        return self._used is not None

    def track_use(self) -> None:
        self._used = np.zeros(self.blob.pages)

    def held(self) -> tuple[Ints, Ints, Floats]:
        """Return the numbers of the pages that are ready, their sizes, and when they were last used."""
        assert self._used is not None
        numbers = np.flatnonzero(self.ready)
        sizes = self.edges[numbers + 1] - self.edges[numbers] if len(numbers) else numbers
        return numbers, sizes, np.maximum(self._used[numbers], self._all_used)

    def take_over(self, other: Self, numbers: Ints, times: Floats) -> None:
        """Copy some ready pages from another opening of this remote blob, with the times of their last use."""
        runs = union(np.column_stack([other.edges[numbers], other.edges[numbers + 1]]))
        for start, stop in runs.tolist():
            self._put(start, other.data[start:stop].data)
        self._used = np.zeros(self.blob.pages)
        self._used[numbers] = times
        self.ready[numbers] = True
        self.complete = len(numbers) == self.blob.pages

    def _put(self, start: int, content: memoryview) -> None:
        self._writable[start : start + len(content)] = content

    def require(self, numbers: Ints | slice, traffic: Traffic) -> None:
        """Make these pages ready for use, fetching the ones that are not."""
        if not self.has(numbers):
            require_together([(self, numbers)], traffic)

    def require_all(self) -> None:
        self.require(slice(None), Traffic())

    def page(self, number: int, traffic: Traffic) -> Bytes:
        number %= self.blob.pages
        self.require(slice(number, number + 1), traffic)
        return self.data[self.edges[number] : self.edges[number + 1]]

    def __iter__(self) -> Iterator[Page]:
        """Yield all pages, with the names that they were written with."""
        self.require_all()
        for number, address in enumerate(self.addresses(np.arange(self.blob.pages))):
            content = self.page(number, Traffic())
            yield content if isinstance(address, int) else NamedPage(address, content)


Want = tuple[Pages, Ints | slice]  # an open blob, and the numbers of the pages that are wanted from it
LAST_PAGE = slice(-1, None)


def require_together(wants: Iterable[Want], traffic: Traffic) -> None:
    """Make pages of several blobs of one store ready, in one round trip."""
    lacking = [(pages, pages.lacking(numbers)) for pages, numbers in wants if not pages.has(numbers)]
    if lacking:
        type(lacking[0][0]).fetch(lacking, traffic)
    for pages, numbers in lacking:
        pages.ready[numbers] = True
        pages.complete = bool(pages.ready.all())


def lacking_bytes(wants: Iterable[Want]) -> int:
    """Estimate the size of the wanted pages that have not been fetched, from each blob's mean page."""
    return sum(len(pages.lacking(numbers)) * pages.blob.size // pages.blob.pages for pages, numbers in wants)


def addresses_of(numbers: Ints, names: Bytes | None) -> Sequence[int | bytes]:
    """Return each page's name or, if it has none, its number. `names` has a row for every page of the blob."""
    if names is None:
        return numbers.tolist()
    page_names = names[numbers].view(f"V{NAME_BYTES}").ravel().tolist()
    return [number if name == NO_NAME else name for number, name in zip(numbers.tolist(), page_names, strict=True)]
