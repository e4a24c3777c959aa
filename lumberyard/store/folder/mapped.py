"""A blob of the folder store, read through a memory map."""

import os
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from lumberyard._util.arrays import Ints
from lumberyard._util.intervals import union
from lumberyard._util.system import system
from lumberyard.errors import DamagedIndexError
from lumberyard.store.base import damaged
from lumberyard.store.pages import NAME_BYTES, Blob, Pages, Traffic, addresses_of, page_checksums

_LARGE = 1 << 26  # bytes. A smaller file is soon in the system's cache.
_BUSY_SECONDS = 1.0  # after a page fault has read the disk, more are expected for this long


class _DiskWatch:
    """Tells whether this process's page faults have read the disk lately. If not, reading ahead only costs time."""

    def __init__(self) -> None:
        self._faults = system.disk_faults()
        self._busy_until = 0.0

    def is_busy(self) -> bool:
        faults, now = system.disk_faults(), time.monotonic()
        if faults != self._faults:
            self._faults, self._busy_until = faults, now + _BUSY_SECONDS
        return now < self._busy_until


_DISK = _DiskWatch()


class MappedPages(Pages):
    """A blob's file, which holds the pages, padding to 8 bytes, then the pages' edges, checksums and any names."""

    def __init__(self, path: Path, blob: Blob) -> None:
        self._path = str(path)
        trailer_start = blob.size + -blob.size % 8
        self._file_size = trailer_start + 8 * (2 * blob.pages + 1) + NAME_BYTES * blob.pages * blob.has_names
        try:
            with open(path, "rb", buffering=0, opener=system.open_file) as file:
                self._status = os.fstat(file.fileno())
                self._check_size(self._status.st_size)
                content = np.asarray(system.map_file(file.fileno(), self._file_size))
        except FileNotFoundError:
            raise self._damaged("is missing") from None
        checksums_start = trailer_start + 8 * (blob.pages + 1)
        names_start = checksums_start + 8 * blob.pages
        self._edges = content[trailer_start:checksums_start].view(np.int64)
        self._checksums = content[checksums_start:names_start].view(np.uint64)
        self._names = content[names_start:].reshape(-1, NAME_BYTES) if blob.has_names else None
        self.trailer = self._edges, self._checksums, content[names_start:]
        super().__init__(blob, content[: blob.size])
        self._is_large = blob.size >= _LARGE
        if self._is_large:  # a search needs a few bytes from each of many places in the trailer
            system.read_sparingly(self._edges.ctypes.data, self._file_size - trailer_start)

    @cached_property
    def edges(self) -> Ints:
        if self._is_large:  # whoever wants all edges will want many checksums too
            system.read_ahead(self._edges.ctypes.data, self._edges.nbytes + self._checksums.nbytes)
        return self._edges

    def addresses(self, numbers: Ints) -> Sequence[int | bytes]:
        return addresses_of(numbers, self._names)

    def notice_changes(self) -> None:
        try:
            status = os.stat(self._path)  # noqa: PTH116
        except OSError:
            return  # a writer has dropped the file, and the map stays as it is
        is_same = status.st_mtime_ns == self._status.st_mtime_ns and status.st_size == self._file_size
        if not is_same and os.path.samestat(status, self._status):
            self.forget()
            self._check_size(status.st_size)  # touching the lost end of a mapped file would kill the process
            self._status = status

    @classmethod
    def fetch(cls, wants: Sequence[tuple[Self, Ints]], traffic: Traffic) -> None:
        for pages, numbers in wants:
            pages.notice_changes()
            if pages._is_large:
                pages.read_ahead(numbers)
        traffic.round_trips += 1
        traffic.bytes_fetched += sum(pages._verify(numbers) for pages, numbers in wants)

    def may_be_on_disk(self) -> bool:
        return self._is_large and _DISK.is_busy()

    def read_ahead(self, numbers: Ints) -> None:
        address = self.data.ctypes.data
        ranges = self._edges[numbers[:, None] + np.arange(2)].clip(0, self.blob.size)
        for start, stop in union(ranges).tolist():
            system.read_ahead(address + start, stop - start)

    def _verify(self, numbers: Ints) -> int:
        """Check the pages against their checksums, and return their size in bytes."""
        starts = self._edges[numbers]
        stops = self._edges[numbers + 1]
        data = self.data.data  # a memoryview, which is much quicker to slice and to hash
        contents = map(data.__getitem__, map(slice, starts.tolist(), stops.tolist()))
        checksums = np.array(page_checksums(self.blob.key, self.addresses(numbers), contents), np.uint64)
        is_wrong = (checksums != self._checksums[numbers]) | (starts < 0) | (stops < starts) | (stops > len(data))
        if is_wrong.any():
            raise self._damaged(f"fails the checksum of page {numbers[is_wrong.argmax()]}")
        return int((stops - starts).sum())

    def _check_size(self, size: int) -> None:
        if size != self._file_size:
            raise self._damaged(f"has {size} bytes where {self._file_size} were written")

    def _damaged(self, fault: str) -> DamagedIndexError:
        path = Path(self._path)
        return damaged(str(path.parent), f"{path} {fault}", path.stem)
