"""What a store must do. Search and writing know nothing else about it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xxhash

from lumberyard.arrays import Bytes, Ints


class Blob(NamedTuple):
    """How the manifest refers to a run of pages. A key is never used twice."""

    key: str
    size: int
    pages: int


@dataclass
class Traffic:
    """Requests for pages that were not at hand, and the bytes they brought."""

    round_trips: int = 0
    bytes_fetched: int = 0

    def move_to(self, other: "Traffic") -> None:
        if self.round_trips:
            other.round_trips += self.round_trips
            other.bytes_fetched += self.bytes_fetched
            self.round_trips = self.bytes_fetched = 0


def page_checksum(key: str, number: int, content: Bytes) -> int:
    """Depends on the page's address too, so that a sound page in the wrong place is noticed."""
    return xxhash.xxh3_64_intdigest(content.data, seed=xxhash.xxh32_intdigest(key.encode()) << 32 | number)


class Pages(ABC):
    """An open blob: one array of bytes, of which only the pages asked for may be used.

    Kernels address `data` directly. A folder maps its file there, and a remote store copies pages into it.
    """

    def __init__(self, data: Bytes, edges: Ints) -> None:
        self.data, self.edges = data.view(), edges.view()  # page i is data[edges[i] : edges[i + 1]]
        self.data.flags.writeable = self.edges.flags.writeable = False
        self.ready = np.zeros(len(edges) - 1, np.bool_)
        self.complete = False

    @abstractmethod
    def fetch(self, numbers: Ints) -> None:
        """Make these pages usable and verify them, in one round trip, or raise."""

    @abstractmethod
    def notice_changes(self) -> None:
        """If the bytes behind `data` may have been altered since they were verified, `forget` them, or raise."""

    def forget(self) -> None:
        self.complete = False
        self.ready[:] = False

    def require(self, numbers: Ints | slice, traffic: Traffic) -> None:
        if self.complete or self.ready[numbers].all():
            return
        wanted = np.arange(*numbers.indices(len(self.ready))) if isinstance(numbers, slice) else np.unique(numbers)
        missing = wanted[~self.ready[wanted]]
        self.fetch(missing)
        self.ready[missing] = True
        self.complete = bool(self.ready.all())
        traffic.round_trips += 1
        traffic.bytes_fetched += int((self.edges[missing + 1] - self.edges[missing]).sum())

    def require_all(self) -> None:
        self.require(slice(None), Traffic())

    def page(self, number: int, traffic: Traffic) -> Bytes:
        number %= len(self.ready)
        self.require(slice(number, number + 1), traffic)
        return self.data[self.edges[number] : self.edges[number + 1]]


class Store(ABC):
    """Reading is safe from any thread or process at any time. The rest needs the `lease`."""

    location: str
    manifest_name: str  # for messages

    @abstractmethod
    def read_manifest(self) -> bytes | None:
        """The manifest last published, or None if none ever was."""

    @abstractmethod
    def open(self, blob: Blob) -> Pages: ...

    @abstractmethod
    def holds_other_data(self) -> bool:
        """Whether the location holds anything that Lumberyard did not put there."""

    @abstractmethod
    def lease(self, patience: float) -> AbstractContextManager[None]:
        """Be the only writer, creating the location if need be. Waits up to `patience` seconds for another to end."""

    @abstractmethod
    def write(self, key: str, pages: Iterable[Bytes]) -> Blob:
        """Store a blob durably, a page at a time."""

    @abstractmethod
    def publish(self, manifest: bytes) -> None:
        """Replace the manifest in one atomic, durable step."""

    @abstractmethod
    def discard_all_but(self, keys: set[str]) -> None:
        """Delete the other blobs. A reader that has one open goes on, or gets an error."""
