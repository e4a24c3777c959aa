"""The interface of a store. Searching and writing know nothing else about where an index is kept."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from lumberyard._util.system import system
from lumberyard.errors import DamagedIndexError, LocationError
from lumberyard.store.global_record import BLOB_KINDS
from lumberyard.store.pages import Blob, Page, Pages, Traffic
from lumberyard.store.records import Records

Part = Any  # a store's own small record of some pages that it has written
Roots = dict[str, Any]  # the manifest's entry for each of some root shelves, by its blob's key


class Turnover(NamedTuple):
    """The blobs that a manifest names and the one before it did not, and those that it no longer names."""

    added: set[Blob]
    dropped: set[Blob]


def _this_thread() -> tuple[int, int]:
    return os.getpid(), threading.get_ident()


@dataclass
class Tenure:
    """What a store remembers while one of its threads holds the lease."""

    is_tidy: bool  # false if it may hold blobs that no manifest names, besides those that are `written`
    written: set[str] = field(default_factory=set)  # keys that this thread wrote, and has not published
    holder: tuple[int, int] = field(default_factory=_this_thread)

    @property
    def has_leftovers(self) -> bool:
        """Whether a `sweep` is needed, unless what was written is yet to be published."""
        return not self.is_tidy or bool(self.written)


class Hold:
    """It lasts for as long as anything refers to it."""


class Holds:
    """What readers hold, as `holds.py` describes. This base is for a store that has a grace period instead."""

    has_grace_period = True

    def take(self, key: str) -> Hold | None:
        """Hold a root. It is safe only if the manifest still names that root afterwards."""
        return None

    def is_held(self, key: str) -> bool:
        return False

    def retired(self) -> Roots:
        return {}

    def retire(self, roots: Roots) -> bool:
        """Add to the retired roots, under the lease. Returns whether their blobs must now wait for `release`."""
        return False

    def release(self, kept: Roots, blob_keys: set[str]) -> None:
        """Forget all retired roots but the `kept` ones, and delete these blobs, under the lease."""


class Store(ABC):
    """A location that keeps an index's blobs and its manifest.

    Reading is safe from any thread or process at any time. Writing needs the `lease`, which one process may hold on
    behalf of others that write blobs, or else a pin that `writes`.
    """

    location: str
    manifest_name: str  # for messages
    # Only a remote store sets these: how many bytes of fetched pages to keep, and a count of all that it has fetched.
    cache_bytes: int | None = None
    traffic: Traffic
    _tenure: Tenure | None = None

    @property
    def tenure(self) -> Tenure | None:
        """The state of the lease, if the calling thread holds it."""
        tenure = self._tenure
        return tenure if tenure and tenure.holder == _this_thread() else None

    @property
    def holds(self) -> Holds:
        return Holds()

    @property
    def is_remote(self) -> bool:
        return self.cache_bytes is not None

    @property
    @abstractmethod
    def address(self) -> str:
        """A location by which a process anywhere can open this store."""

    @property
    @abstractmethod
    def records(self) -> Records:
        """The small values that are kept beside the manifest."""

    @abstractmethod
    def read_manifest(self) -> bytes | None:
        """Return the manifest that was last published, or None if none ever was."""

    @abstractmethod
    def open(self, blob: Blob) -> Pages: ...

    @abstractmethod
    def holds_other_data(self) -> bool:
        """Return whether the location holds anything that Lumberyard did not put there."""

    def holds_leftovers(self) -> bool:
        """Return whether a writer has left anything here, such as blobs or its lease, besides a manifest."""
        return False

    @abstractmethod
    def lease(self, patience: float) -> AbstractContextManager[Tenure]:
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

    def flush(self) -> None:
        """Let other processes read the blobs written so far. Under the lease, small ones may wait for `publish`."""
        return

    @abstractmethod
    def publish(self, manifest: bytes, turnover: Turnover | None = None) -> None:
        """Replace the manifest in one atomic, durable step.

        The blobs that were dropped, or written in vain, are then deleted, now or after a grace period. A reader that
        has one open goes on, or gets an error. If the `turnover` is not known, they are left to a `sweep`.
        """

    @abstractmethod
    def sweep(self, keys: set[str]) -> Callable[[], None]:
        """Find the blobs that failed or killed writers left, given the keys of all that the manifest names.

        Returns a function that deletes them. That may take long, and does not need the lease.
        """

    def pinned(self, writes: bool = False) -> AbstractContextManager[Callable[[], None]]:
        """While the block lasts, writers do not take away the blobs of the manifest that is read as it begins.

        If it `writes`, they also leave the blobs that any process writes for it without the lease. Before those are
        published, call the function that this yields, under the lease. It raises an error if the pin was lost.
        """
        return nullcontext(lambda: None)

    def cache_in(self, folder: Path, size: int) -> None:  # noqa: B027
        """Keep up to so many bytes of fetched pages in a folder, and use those that a killed process has left there.

        Only a remote store fetches any. Later calls change only the size.
        """

    def tidy_cache(self) -> None:  # noqa: B027
        """Delete what a killed process has left in that folder, except for the blobs that are open."""

    def waiting_bytes(self, keys: set[str]) -> int:
        """Return the size of the replaced blobs that are still kept, given the keys of all that the manifest names."""
        return 0

    def drop(self, patience: float) -> None:
        """Delete the index with all its blobs, once any writer has ended."""
        raise LocationError(f"{self.location} cannot be dropped.")

    def stamp(self, blob: Blob) -> Hashable:
        """Return a cheap value that changes if the stored blob is altered or lost. None if the store cannot tell."""
        return None

    def busy(self) -> LocationError:
        return LocationError(f"Another writer is changing {self.location}. Try again when it ends.")


def damaged(location: str, fault: str, key: str = "") -> DamagedIndexError:
    """Return the error for a damaged index or blob, with the command that repairs it while readers have it open."""
    if key.startswith(BLOB_KINDS):
        command = system.join_command(["lumberyard", "accelerate", location, "--drop"])
        return DamagedIndexError(
            f"{fault}. It is part of the global index, which holds no samples. Drop that with: {command}. Then run "
            "'accelerate' again."
        )
    command = system.join_command(["lumberyard", "copy", "BACKUP", location, "--overwrite"])
    return DamagedIndexError(
        f"{fault}. Restore the index with: {command}. Without a backup, build one from the data first. Do not write "
        "over its files with cp, which crashes open readers."
    )
