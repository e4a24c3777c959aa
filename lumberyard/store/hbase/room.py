"""Where a blob's fetched pages are kept: in memory, or on a disk. Either is taken only as pages arrive."""

import mmap
import os
import threading
import weakref
from contextlib import suppress
from pathlib import Path

import numpy as np

from lumberyard._util.arrays import Array, Ints
from lumberyard._util.system import system
from lumberyard.errors import LocationError
from lumberyard.store.pages import Blob, page_checksums

_SMALLEST_FILE = 1 << 18  # bytes. Appends make many blobs that are smaller, and soon replace them.


class MemoryRoom:
    def __init__(self, size: int) -> None:
        self._map = mmap.mmap(-1, max(size, 1), access=mmap.ACCESS_COPY)
        if hasattr(mmap, "MADV_NOHUGEPAGE"):
            self._map.madvise(mmap.MADV_NOHUGEPAGE)  # or one page would take 2 MiB
        self.data = np.frombuffer(self._map, np.uint8)[:size]

    def put(self, start: int, *contents: bytes | memoryview) -> None:
        for content in contents:
            self._map[start : start + len(content)] = content
            start += len(content)

    def seal(self, numbers: Ints, edges: Ints) -> None:
        """Do nothing, since no other process will find these pages."""


class DiskRoom:
    """A mapped, sparse file: the blob's bytes, and then a checksum for each page.

    It is deleted once it is no longer used. If the process is killed before that, its successor inherits the file, and
    can use the pages that match their checksums.
    """

    def __init__(self, blob: Blob, path: Path) -> None:
        self._blob = blob
        self._folder = path.parent
        self._checksums = np.zeros(blob.pages, np.uint64)
        try:
            self._file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
            weakref.finalize(self, _delete, self._file, path)
            self.was_inherited = os.preadv(self._file, [self._checksums.data], blob.size) > 0
            os.ftruncate(self._file, blob.size + self._checksums.nbytes)
            self.data = np.frombuffer(mmap.mmap(self._file, blob.size, access=mmap.ACCESS_READ), np.uint8)
        except OSError as error:
            raise _refusal(self._folder, error) from error

    def put(self, start: int, *contents: bytes | memoryview) -> None:
        """Write to the file, and not through the map, where a full disk would kill the process."""
        content = b"".join(contents) if len(contents) > 1 else contents[0]
        try:
            system.write_at(self._file, content, start)
        except OSError as error:
            raise _refusal(self._folder, error) from error

    def seal(self, numbers: Ints, edges: Ints) -> None:
        """Record the checksums of some pages that have been put. Their numbers are in order."""
        self._checksums[numbers] = self._checksums_of(numbers, edges)
        changed = self._checksums[numbers[0] : numbers[-1] + 1]
        self.put(self._blob.size + changed.itemsize * int(numbers[0]), changed.tobytes())

    def are_sound(self, numbers: Ints, edges: Ints) -> Array:
        """Return, for each of these pages, whether the file has it."""
        are_sound = self._checksums[numbers] != 0
        sealed = numbers[are_sound]
        are_sound[are_sound] = self._checksums[sealed] == self._checksums_of(sealed, edges)
        return are_sound

    def _checksums_of(self, numbers: Ints, edges: Ints) -> Array:
        pages = map(self.data.data.__getitem__, map(slice, edges[numbers].tolist(), edges[numbers + 1].tolist()))
        return np.array(page_checksums(self._blob.key, numbers.tolist(), pages), np.uint64)


class Disk:
    """A folder that one process at a time keeps its pages in."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._rooms = weakref.WeakValueDictionary[Path, DiskRoom]()
        self._lock = threading.Lock()

    def room_for(self, blob: Blob) -> MemoryRoom | DiskRoom:
        """Return room for a blob. If it is open already, as while the cache evicts, this is a new, empty file."""
        if blob.size < _SMALLEST_FILE:
            return MemoryRoom(blob.size)
        path = self._folder / blob.key.encode().hex()
        with self._lock:
            if path in self._rooms:
                path.unlink(missing_ok=True)
            room = self._rooms[path] = DiskRoom(blob, path)
        return room

    def tidy(self) -> None:
        """Delete the inherited files that have not been opened."""
        with self._lock:
            for path in self._folder.glob("*"):
                if path not in self._rooms:
                    path.unlink(missing_ok=True)


def _delete(file: int, path: Path) -> None:
    """Close a file and delete it, unless its name has passed to another."""
    with suppress(OSError):
        if os.path.samestat(os.fstat(file), path.stat()):
            path.unlink()
    os.close(file)


def _refusal(folder: Path, error: OSError) -> LocationError:
    return LocationError(
        f"Cannot keep pages in {folder}: {error.strerror}. Free some space, set TMPDIR to a folder on another disk, "
        "or lower --worker-cache."
    )
