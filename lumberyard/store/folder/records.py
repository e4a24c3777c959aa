"""An index's records in a folder: a file for each, in a folder of their own."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from itertools import filterfalse
from pathlib import Path

from lumberyard._util.system import system
from lumberyard.store.folder.files import clear_deleted, is_deleted, read_file, write_durably
from lumberyard.store.folder.locks import lock_alone, lock_file
from lumberyard.store.records import Records

RECORDS = "lumberyard.records"
_LOCK = ".lock"

Reporting = Callable[[str], AbstractContextManager[None]]  # turns the errors of an action into the library's


class FolderRecords(Records):
    def __init__(self, location: str, index_folder: Path, reporting: Reporting) -> None:
        super().__init__(location)
        self._folder = index_folder / RECORDS
        self._reporting = reporting

    def names(self, prefix: str = "") -> list[str]:
        with self._reporting("read"), suppress(FileNotFoundError):
            names = os.listdir(self._folder)  # noqa: PTH208
            return sorted(name for name in names if name.startswith(prefix) and not name.startswith("."))
        return []

    def delete(self, name: str) -> None:
        with self._reporting("write"), suppress(FileNotFoundError):
            system.delete(self._folder / name)
            system.sync_folder(self._folder)

    def drop(self) -> None:
        """Delete all records, and their folder."""
        with self._reporting("write"), suppress(FileNotFoundError):
            for path in filterfalse(is_deleted, list(self._folder.iterdir())):
                system.delete(path)
            clear_deleted(self._folder)
        with suppress(OSError):  # on Windows, a process that runs the standing queries keeps its lock there
            self._folder.rmdir()

    @contextmanager
    def lock(self) -> Iterator[Callable[[], bool]]:
        path = self._folder / _LOCK
        with ExitStack() as held:
            with self._reporting("lock"):
                self._make_folder()
                descriptor = held.enter_context(lock_file(path))
                if not lock_alone(descriptor, 0):
                    raise self.taken()
            yield lambda: _is_at(descriptor, path)  # unless the index was dropped meanwhile

    def _get(self, name: str) -> bytes | None:
        with self._reporting("read"), suppress(FileNotFoundError):
            return read_file(self._folder / name)
        return None

    def _put(self, name: str, value: bytes) -> None:
        draft = self._folder / f".draft-{secrets.token_hex(8)}"
        with self._reporting("write"):
            self._make_folder()
            try:
                write_durably(draft, value)
                system.replace(draft, self._folder / name)
            finally:
                draft.unlink(missing_ok=True)
            system.sync_folder(self._folder)

    def _make_folder(self) -> None:
        with suppress(FileExistsError):
            self._folder.mkdir()
            system.sync_folder(self._folder.parent)


def _is_at(descriptor: int, path: Path) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(descriptor), path.stat())
    return False
