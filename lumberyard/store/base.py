"""The interface of a store. Searching and writing know nothing else about where an index is kept."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from lumberyard.errors import DamagedIndexError, LocationError
from lumberyard.store.pages import Blob, Page, Pages, Traffic

Part = Any  # a store's own small record of some pages that it has written


class Store(ABC):
    """A location that keeps an index's blobs and its manifest.

    Reading is safe from any thread or process at any time. Writing needs the `lease`, which one process may hold on
    behalf of others that write blobs.
    """

    location: str
    manifest_name: str  # for messages
    # Only a remote store sets these: how many bytes of fetched pages to keep, and a count of all that it has fetched.
    cache_bytes: int | None = None
    traffic: Traffic

    @property
    def is_remote(self) -> bool:
        return self.cache_bytes is not None

    @property
    @abstractmethod
    def address(self) -> str:
        """A location by which a process anywhere can open this store."""

    @abstractmethod
    def read_manifest(self) -> bytes | None:
        """Return the manifest that was last published, or None if none ever was."""

    @abstractmethod
    def open(self, blob: Blob) -> Pages: ...

    @abstractmethod
    def holds_other_data(self) -> bool:
        """Return whether the location holds anything that Lumberyard did not put there."""

    @abstractmethod
    def lease(self, patience: float) -> AbstractContextManager[None]:
        """Be the only writer during a block, creating the location if need be.

        If there is another writer, wait up to `patience` seconds for it to end.
        """

    @abstractmethod
    def write(self, key: str, pages: Iterable[Page]) -> Blob:
        """Store a blob durably, a page at a time."""

    @abstractmethod
    def write_part(self, key: str, first: int, pages: Iterable[Page]) -> Part:
        """Store some pages of a blob, numbered from `first`, and return a part for `join`. It is safe to repeat.

        `first` does not matter for named pages.
        """

    @abstractmethod
    def join(self, key: str, parts: Sequence[Part], rest: Iterable[Page]) -> Blob:
        """Return a blob made of the parts' pages, followed by the `rest`. It is safe to repeat."""

    @abstractmethod
    def publish(self, manifest: bytes) -> None:
        """Replace the manifest in one atomic, durable step."""

    @abstractmethod
    def discard_all_but(self, keys: set[str]) -> None:
        """Delete all other blobs, now or after a grace period. A reader that has one open goes on, or gets an error."""

    def pinned(self) -> AbstractContextManager[None]:
        """While the block lasts, writers do not take away the open blobs of any manifest that is read inside it."""
        return nullcontext()

    def stamp(self, blob: Blob) -> Hashable:
        """Return a cheap value that changes if the stored blob is altered or lost. None if the store cannot tell."""
        return None

    def busy(self) -> LocationError:
        return LocationError(f"Another writer is changing {self.location}. Try again when it ends.")


def damaged(location: str, fault: str) -> DamagedIndexError:
    """Return the error for a damaged index, with the command that repairs it while readers have it open."""
    return DamagedIndexError(
        f"{fault}. Restore the index with: lumberyard copy BACKUP {shlex.quote(location)} --overwrite. Without a "
        "backup, build one from the data first. Do not write over its files with cp, which crashes open readers."
    )
