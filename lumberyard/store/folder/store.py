"""The embedded store: a folder with a manifest and a memory-mapped file for each blob.

The lease is a lock on one file, which is empty while the folder holds no leftovers. Pins are shared locks on another,
whose time of modification is when the newest of them began.
"""

import errno
import os
import re
import secrets
from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path

from lumberyard._util.system import system
from lumberyard.errors import DamagedIndexError, LocationError
from lumberyard.store.base import Store, Tenure, Turnover, damaged
from lumberyard.store.folder.files import clear_deleted, is_deleted, read_file, write_durably
from lumberyard.store.folder.locks import lock_alone, lock_file
from lumberyard.store.folder.mapped import MappedPages
from lumberyard.store.folder.records import RECORDS, FolderRecords
from lumberyard.store.holds import FolderHolds
from lumberyard.store.pages import NO_NAME, Blob, Page, Pages, page_checksum, with_names

_MANIFEST = "lumberyard.json"
_DRAFT = "lumberyard.draft"
_UNFINISHED = "lumberyard.unfinished"  # tells a first build's leftovers from an index that lost its manifest
_LOCK = "lumberyard.lock"
_PIN = "lumberyard.pin"
_RETIRED = "lumberyard.retired"
_OWN_FILES = (_RETIRED, _MANIFEST, _DRAFT, _UNFINISHED, _PIN, _LOCK)
_HUGE_PAGE = 1 << 21
_BLOB_SUFFIX = ".lumber"
_BLOB_NAME = re.compile(r".*-[0-9a-f]{16}(-[0-9a-f]{8})*\.lumber")  # a new key, or that of a part of its blob
_PIN_MARGIN = 10.0  # seconds that may pass between pinning and reading the manifest


class FolderStore(Store):
    def __init__(self, folder: Path) -> None:
        self.location = str(folder)
        self.manifest_name = str(folder / _MANIFEST)
        self._folder = folder.absolute()

    @property
    def holds(self) -> FolderHolds:
        return FolderHolds(self._folder / _RETIRED, self._path_of, self._discard, self._reporting)

    @property
    def address(self) -> str:
        return str(self._folder)

    @property
    def records(self) -> FolderRecords:
        return FolderRecords(self.location, self._folder, self._reporting)

    def read_manifest(self) -> bytes | None:
        with self._reporting("read"):
            for _ in range(2):  # a first build may be published in between
                with suppress(FileNotFoundError, NotADirectoryError):
                    return read_file(self._folder / _MANIFEST)
                if not self._blob_files() or (self._folder / _UNFINISHED).exists():
                    return None
        raise damaged(self.location, f"{self.manifest_name} is missing, though data files are there")

    def open(self, blob: Blob) -> Pages:
        with self._reporting("read"):
            return MappedPages(self._path_of(blob.key), blob)

    def stamp(self, blob: Blob) -> Hashable:
        with self._reporting("read"), suppress(FileNotFoundError):
            status = self._path_of(blob.key).stat()
            return status.st_ino, status.st_size, status.st_mtime_ns
        return "missing"

    def holds_other_data(self) -> bool:
        with self._reporting("read"):
            if not self._folder.is_dir():
                return self._folder.exists()
            return not all(map(_is_own, self._folder.iterdir()))

    def holds_leftovers(self) -> bool:
        with self._reporting("read"):
            return any((self._folder / name).exists() for name in (_LOCK, _UNFINISHED)) or bool(self._blob_files())

    @contextmanager
    def lease(self, patience: float) -> Iterator[Tenure]:
        with ExitStack() as held:
            with self._reporting("write"):
                self._folder.mkdir(parents=True, exist_ok=True)
                lock = held.enter_context(lock_file(self._folder / _LOCK))
            with self._reporting("lock"):
                if not lock_alone(lock, patience):
                    raise self.busy()
            with self._reporting("write"), suppress(DamagedIndexError):  # a restore needs the lease too
                (self._folder / _PIN).open("a").close()
                # While there is a pin, a sweep would find nothing to delete. The mark then stays for a later writer.
                is_pinned = self._pinned_until() is not None
                tenure = Tenure(is_tidy=is_pinned or not os.fstat(lock).st_size)
                os.ftruncate(lock, 1)  # which takes no space
                if not (self._folder / _MANIFEST).exists() and self.read_manifest() is None:
                    (self._folder / _UNFINISHED).touch()
            self._tenure = tenure
            try:
                yield tenure
            finally:
                self._tenure = None
                with suppress(OSError):
                    if not (tenure.has_leftovers or is_pinned) and self._pinned_until() is None:
                        os.ftruncate(lock, 0)

    @contextmanager
    def pinned(self, writes: bool = False) -> Iterator[Callable[[], None]]:
        with ExitStack() as held:
            # A reader that may not write goes without a pin.
            with self._reporting("write") if writes else suppress(OSError):
                pin = held.enter_context(lock_file(self._folder / _PIN, os.O_RDONLY | os.O_CREAT * writes))
                system.lock_with_others(pin)
                os.utime(self._folder / _PIN)
                if writes:  # in case this process is killed
                    os.ftruncate(held.enter_context(lock_file(self._folder / _LOCK)), 1)
            yield lambda: None

    def write(self, key: str, pages: Iterable[Page]) -> Blob:
        edges = array("q", [0])
        checksums = array("Q")
        names = bytearray()
        if tenure := self.tenure:
            tenure.written.add(key)
        with self._reporting("write"), self._path_of(key).open("xb", buffering=_HUGE_PAGE) as file:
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
            os.fsync(file.fileno())  # on macOS, it leaves the drive's cache when the manifest is synced
        return Blob(key, edges[-1], len(checksums), has_names)

    def write_part(self, key: str, first: int, pages: Iterable[Page]) -> Blob:
        """Write the part as a blob with a random key, so that two attempts at once cannot spoil each other's file."""
        return self.write(f"{key}-{secrets.token_hex(4)}", pages)

    def join(self, key: str, parts: Sequence[Blob], rest: Iterable[Page]) -> Blob:
        return self.write_part(key, 0, chain(chain.from_iterable(map(self.open, parts)), rest))

    def publish(self, manifest: bytes, turnover: Turnover | None = None) -> None:
        tenure = self.tenure or Tenure(is_tidy=False)
        was_tidy = tenure.is_tidy
        tenure.is_tidy = False
        with self._reporting("write"):
            write_durably(self._folder / _DRAFT, manifest)
            system.sync_folder(self._folder)  # the blobs' names must outlive a power cut if the manifest does
            if not (self._folder / _MANIFEST).exists():
                system.sync_folder(self._folder.parent)
            system.replace(self._folder / _DRAFT, self._folder / _MANIFEST)
        try:
            system.sync_folder(self._folder)
            system.delete(self._folder / _UNFINISHED)
        except OSError as error:
            raise LocationError(
                f"The change to {self.location} was made, so do not repeat it, but a power cut could still undo it: "
                f"{error.strerror}. Check the disk."
            ) from error
        if turnover:
            in_vain = tenure.written - {blob.key for blob in turnover.added}
            tenure.written.clear()
            with suppress(OSError):  # the change is made, and a sweep will try again
                self._discard(in_vain | {blob.key for blob in turnover.dropped})
                tenure.is_tidy = was_tidy

    def sweep(self, keys: set[str]) -> Callable[[], None]:
        tenure = self.tenure
        assert tenure
        with self._reporting("write"):
            # The files are listed first, so that a pin which begins after this test has written none of them.
            unwanted = [path for path in self._blob_files() if path.stem not in keys]
            if self._pinned_until() is not None:
                unwanted = [path for path in unwanted if path.stem in tenure.written]
            if unwanted:
                system.sync_folder(self._folder)  # or a power cut could bring back a manifest that names them
            system.delete(self._folder / _DRAFT)
            clear_deleted(self._folder)
        tenure.written.clear()
        tenure.is_tidy = True
        return partial(self._delete, unwanted)

    def waiting_bytes(self, keys: set[str]) -> int:
        size = 0
        with self._reporting("read"):
            for path in self._blob_files():
                with suppress(FileNotFoundError):
                    size += 0 if path.stem in keys else path.stat().st_size
        return size

    def drop(self, patience: float) -> None:
        with self.lease(patience), self._reporting("write"):
            # If this is interrupted, the rest looks like an unfinished build, and can be dropped or built over.
            (self._folder / _UNFINISHED).touch()
            system.delete(self._folder / _MANIFEST)
            self.records.drop()
            self._delete(self._blob_files())
            self._delete([self._folder / name for name in _OWN_FILES])
            clear_deleted(self._folder)
        with suppress(OSError):  # it holds other files too
            self._folder.rmdir()

    def _discard(self, keys: set[str]) -> None:
        """Delete these blobs, except for those that a pin may need. Readers keep the files that they have mapped."""
        pinned_until = self._pinned_until()
        for path in map(self._path_of, keys):
            with suppress(FileNotFoundError):
                if pinned_until is None or path.stat().st_mtime > pinned_until:
                    system.delete(path)

    def _delete(self, paths: list[Path]) -> None:
        with self._reporting("write"):
            for path in paths:
                system.delete(path)

    def _pinned_until(self) -> float | None:
        """Return the time of the newest file that a pin may need, or None if there is no pin."""
        with lock_file(self._folder / _PIN, os.O_RDWR) as pin:
            return None if lock_alone(pin, 0) else os.fstat(pin).st_mtime + _PIN_MARGIN

    def _path_of(self, key: str) -> Path:
        return self._folder / (key + _BLOB_SUFFIX)

    def _blob_files(self) -> list[Path]:
        if os.path.isfile(self._folder):  # noqa: PTH113
            return []  # systems differ in their error for listing a file
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError), os.scandir(self._folder) as entries:
            return [self._folder / one.name for one in entries if _BLOB_NAME.fullmatch(one.name) and one.is_file()]
        return []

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


def indexes_in(folder: Path) -> list[str]:
    """Return the locations of the indexes among a folder and the folders in it."""
    try:
        candidates = [folder, *sorted(folder.iterdir())]
    except OSError as error:
        raise LocationError(f"Cannot list {folder}: {error.strerror}. Give a folder, or hbase://host:port.") from error
    return [str(path) for path in candidates if os.path.isfile(path / _MANIFEST)]  # noqa: PTH113


def _is_own(path: Path) -> bool:
    return path.name in (RECORDS, *_OWN_FILES) or bool(_BLOB_NAME.fullmatch(path.name)) or is_deleted(path)
