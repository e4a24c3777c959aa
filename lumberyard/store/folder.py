"""The embedded store: a folder with a manifest and a memory-mapped file for each blob."""

import errno
import fcntl
import mmap
import os
import secrets
import time
from array import array
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np

from lumberyard._util.arrays import Ints
from lumberyard.errors import DamagedIndexError, LocationError
from lumberyard.store.base import Store, damaged
from lumberyard.store.pages import (
    NAME_BYTES,
    NO_NAME,
    Blob,
    Page,
    Pages,
    Traffic,
    addresses_of,
    page_checksum,
    with_names,
)

_MANIFEST = "lumberyard.json"
_DRAFT = "lumberyard.draft"
_UNFINISHED = "lumberyard.unfinished"  # tells a first build's leftovers from an index that lost its manifest
_LOCK = "lumberyard.lock"
_HUGE_PAGE = 1 << 21
_BLOB_SUFFIX = ".lumber"
_LOCK_DESCRIPTORS = set[int]()  # of the lock files that this process has open


class FolderStore(Store):
    def __init__(self, folder: Path) -> None:
        self.location = str(folder)
        self.manifest_name = str(folder / _MANIFEST)
        self._folder = folder.absolute()

    @property
    def address(self) -> str:
        return str(self._folder)

    def read_manifest(self) -> bytes | None:
        with self._reporting("read"):
            for _ in range(2):  # a first build may be published in between
                with suppress(FileNotFoundError, NotADirectoryError):
                    return (self._folder / _MANIFEST).read_bytes()
                if not self._blob_files() or (self._folder / _UNFINISHED).exists():
                    return None
        raise damaged(self.location, f"{self.manifest_name} is missing, though data files are there")

    def open(self, blob: Blob) -> Pages:
        with self._reporting("read"):
            return _MappedPages(self._folder / (blob.key + _BLOB_SUFFIX), blob)

    def stamp(self, blob: Blob) -> Hashable:
        with self._reporting("read"), suppress(FileNotFoundError):
            status = (self._folder / (blob.key + _BLOB_SUFFIX)).stat()
            return status.st_ino, status.st_size, status.st_mtime_ns
        return "missing"

    def holds_other_data(self) -> bool:
        with self._reporting("read"):
            if not self._folder.is_dir():
                return self._folder.exists()
            own_names = (_MANIFEST, _DRAFT, _UNFINISHED, _LOCK)
            return any(path.name not in own_names and path.suffix != _BLOB_SUFFIX for path in self._folder.iterdir())

    @contextmanager
    def lease(self, patience: float) -> Iterator[None]:
        """Hold a lock on a file, which the system releases if this process dies."""
        with self._reporting("write"):
            self._folder.mkdir(parents=True, exist_ok=True)
            lock = (self._folder / _LOCK).open("a")
        with lock, _withheld_from_children(lock.fileno()):
            with self._reporting("lock"):
                deadline = time.monotonic() + patience
                while not _try_lock(lock.fileno()):
                    if time.monotonic() >= deadline:
                        raise self.busy()
                    time.sleep(0.002)
            with self._reporting("write"), suppress(DamagedIndexError):  # a restore needs the lease too
                if self.read_manifest() is None:
                    (self._folder / _UNFINISHED).touch()
            try:
                yield
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)  # a child may not have dropped its copy yet

    def write(self, key: str, pages: Iterable[Page]) -> Blob:
        edges = array("q", [0])
        checksums = array("Q")
        names = bytearray()
        with (
            self._reporting("write"),
            (self._folder / (key + _BLOB_SUFFIX)).open("xb", buffering=_HUGE_PAGE) as file,
        ):
            for name, content in with_names(pages):
                # A file that is written in whole huge pages is also mapped in huge pages, which is faster.
                fitting = -edges[-1] % _HUGE_PAGE
                file.writelines((content.data[:fitting], content.data[fitting:]))
                checksums.append(page_checksum(key, len(checksums) if name == NO_NAME else name, content))
                edges.append(edges[-1] + len(content))
                names += name
            has_names = names.count(0) < len(names)
            file.write(bytes(-edges[-1] % 8) + edges.tobytes() + checksums.tobytes() + names * has_names)
            file.flush()
            os.fsync(file.fileno())
        return Blob(key, edges[-1], len(checksums), has_names)

    def write_part(self, key: str, first: int, pages: Iterable[Page]) -> Blob:
        """Write the part as a blob with a random key, so that two attempts at once cannot spoil each other's file."""
        return self.write(f"{key}-{secrets.token_hex(4)}", pages)

    def join(self, key: str, parts: Sequence[Blob], rest: Iterable[Page]) -> Blob:
        return self.write_part(key, 0, chain(chain.from_iterable(map(self.open, parts)), rest))

    def publish(self, manifest: bytes) -> None:
        with self._reporting("write"):
            with (self._folder / _DRAFT).open("wb") as file:
                file.write(manifest)
                file.flush()
                os.fsync(file.fileno())
            _sync_folder(self._folder)  # the blobs' names must outlive a power cut if the manifest does
            if not (self._folder / _MANIFEST).exists():
                _sync_folder(self._folder.parent)
            (self._folder / _DRAFT).replace(self._folder / _MANIFEST)
        try:
            _sync_folder(self._folder)
            (self._folder / _UNFINISHED).unlink(missing_ok=True)
        except OSError as error:
            raise LocationError(
                f"The change to {self.location} was made, so do not repeat it, but a power cut could still undo it: "
                f"{error.strerror}. Check the disk."
            ) from error

    def discard_all_but(self, keys: set[str]) -> None:
        # Readers keep the files that they have mapped, so no grace period is needed.
        with self._reporting("write"):
            unwanted = [path for path in self._blob_files() if path.stem not in keys]
            if unwanted:
                _sync_folder(self._folder)  # or a power cut could bring back a manifest that names them
            for path in [*unwanted, self._folder / _DRAFT]:
                path.unlink(missing_ok=True)

    def _blob_files(self) -> list[Path]:
        return [path for path in self._folder.glob(f"*{_BLOB_SUFFIX}") if path.is_file()]

    @contextmanager
    def _reporting(self, action: str) -> Iterator[None]:
        """Turn an `OSError` in the block into a `LocationError` with a remedy."""
        try:
            yield
        except OSError as error:
            remedy = {
                errno.ENOSPC: "Free some space, or choose a folder on another disk.",
                errno.EDQUOT: "Free some space, or choose a folder on another disk.",
                errno.EMFILE: "Raise the limit with 'ulimit -n'.",
            }.get(error.errno or 0, "Check the path, its permissions and the disk.")
            raise LocationError(f"Cannot {action} {self.location}: {error.strerror or error}. {remedy}") from error


@contextmanager
def _withheld_from_children(descriptor: int) -> Iterator[None]:
    """Have any child that is forked during the block drop its copy of a lock file's descriptor.

    A child shares its parent's file locks, and would keep the lease for ever if the parent were killed.
    """
    _LOCK_DESCRIPTORS.add(descriptor)
    try:
        yield
    finally:
        _LOCK_DESCRIPTORS.discard(descriptor)


def _drop_inherited_locks() -> None:
    """Point each lock's descriptor at the null device. It cannot be closed, since a file object owns its number."""
    while _LOCK_DESCRIPTORS:
        nothing = os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, _LOCK_DESCRIPTORS.pop(), inheritable=False)
        os.close(nothing)


os.register_at_fork(after_in_child=_drop_inherited_locks)


def _try_lock(descriptor: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class _MappedPages(Pages):
    """A blob's file, which holds the pages, padding to 8 bytes, then the pages' edges, checksums and any names."""

    def __init__(self, path: Path, blob: Blob) -> None:
        self._path = str(path)
        trailer_start = blob.size + -blob.size % 8
        self._file_size = trailer_start + 8 * (2 * blob.pages + 1) + NAME_BYTES * blob.pages * blob.has_names
        try:
            with path.open("rb") as file:
                status = os.fstat(file.fileno())
                self._check_size(status.st_size)
                self._modified = status.st_mtime_ns
                self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except FileNotFoundError:
            raise self._damaged("is missing") from None
        content = np.frombuffer(self._map, np.uint8)
        edges, checksums, names = np.split(content[trailer_start:], [8 * (blob.pages + 1), 8 * (2 * blob.pages + 1)])
        self._edges = edges.view(np.int64)
        self._checksums = checksums.view(np.uint64)
        self._names = names.reshape(-1, NAME_BYTES) if blob.has_names else None
        super().__init__(blob, content[: blob.size])

    @property
    def edges(self) -> Ints:
        return self._edges

    def addresses(self, numbers: Ints) -> Sequence[int | bytes]:
        return addresses_of(numbers, self._names)

    def notice_changes(self) -> None:
        try:
            status = os.stat(self._path)  # noqa: PTH116
        except OSError:
            return  # a writer has dropped the file, and the map stays as it is
        if status.st_mtime_ns != self._modified or status.st_size != self._file_size:
            self.forget()
            self._check_size(self._map.size())  # touching the lost end of a mapped file would kill the process
            self._modified = status.st_mtime_ns

    @classmethod
    def fetch(cls, wants: Sequence[tuple[Self, Ints]], traffic: Traffic) -> None:
        traffic.round_trips += 1
        traffic.bytes_fetched += sum(pages._verify(numbers) for pages, numbers in wants)

    def _verify(self, numbers: Ints) -> int:
        """Check the pages against their checksums, and return their size in bytes."""
        self._check_size(self._map.size())
        starts = self._edges[numbers]
        stops = self._edges[numbers + 1]
        columns = (column.tolist() for column in (numbers, starts, stops, self._checksums[numbers]))
        for address, number, start, stop, checksum in zip(self.addresses(numbers), *columns, strict=True):
            in_range = 0 <= start <= stop <= len(self.data)
            if not in_range or page_checksum(self.blob.key, address, self.data[start:stop]) != checksum:
                raise self._damaged(f"fails the checksum of page {number}")
        return int((stops - starts).sum())

    def _check_size(self, size: int) -> None:
        if size != self._file_size:
            raise self._damaged(f"has {size} bytes where {self._file_size} were written")

    def _damaged(self, fault: str) -> DamagedIndexError:
        return damaged(str(Path(self._path).parent), f"{self._path} {fault}")
