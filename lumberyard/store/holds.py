"""Holds, by which an open index keeps writers from deleting the shelved blobs that it has not opened yet.

A reader holds the root shelf of its state. A writer that replaces a root *retires* it, and the blobs that only it names
stay until a later writer finds that nobody holds it.
"""

import json
import os
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

from lumberyard._util.system import system
from lumberyard.store.base import Hold, Holds, Roots, damaged
from lumberyard.store.folder.files import read_file
from lumberyard.store.folder.locks import lock_alone, lock_file


class MemoryHolds(Holds):
    has_grace_period = False

    def __init__(self) -> None:
        self._holds = weakref.WeakValueDictionary[str, Hold]()
        self._retired: Roots = {}

    def take(self, key: str) -> Hold:
        return self._holds.setdefault(key, Hold())

    def is_held(self, key: str) -> bool:
        return key in self._holds

    def retired(self) -> Roots:
        return self._retired

    def retire(self, roots: Roots) -> bool:
        self._retired = self._retired | roots
        return True

    def release(self, kept: Roots, blob_keys: set[str]) -> None:
        self._retired = kept  # the sweep that follows every change deletes the blobs


@dataclass
class FolderHolds(Holds):
    """A hold is a shared lock on the root's file. One more file lists the retired roots."""

    has_grace_period = False
    _listing: Path
    _path_of: Callable[[str], Path]
    _discard: Callable[[set[str]], None]
    _reporting: Callable[[str], AbstractContextManager[None]]

    def take(self, key: str) -> Hold:
        hold = Hold()
        with self._reporting("read"):
            try:
                descriptor = system.open_file(self._path_of(key), os.O_RDONLY)
            except FileNotFoundError:
                raise damaged(str(self._listing.parent), f"{self._path_of(key)} is missing") from None
            weakref.finalize(hold, os.close, descriptor)  # a forked child keeps the lock, as it keeps the snapshot
            system.lock_with_others(descriptor)
        return hold

    def is_held(self, key: str) -> bool:
        with self._reporting("lock"), suppress(FileNotFoundError), lock_file(self._path_of(key), os.O_RDWR) as root:
            return not lock_alone(root, 0)
        return False

    def retired(self) -> Roots:
        # Only a power cut loses the list or leaves half of it, and no reader outlives that. A sweep finds the blobs.
        with self._reporting("read"), suppress(FileNotFoundError, ValueError):
            return dict(json.loads(read_file(self._listing)))
        return {}

    def retire(self, roots: Roots) -> bool:
        with self._reporting("write"):
            self._list(self.retired() | roots)
        return True

    def release(self, kept: Roots, blob_keys: set[str]) -> None:
        with self._reporting("write"):
            self._list(kept)
            self._discard(blob_keys)

    def _list(self, roots: Roots) -> None:
        if roots:
            draft = self._listing.with_suffix(".draft")
            draft.write_text(json.dumps(roots))
            system.replace(draft, self._listing)
        else:
            system.delete(self._listing)
