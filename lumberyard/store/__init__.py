"""Bytes in and out. A store keeps immutable blobs of pages, and one manifest that says which are the index."""

import os
from pathlib import Path

from lumberyard.errors import LocationError
from lumberyard.store.base import Blob, Pages, Store, Traffic
from lumberyard.store.folder import FolderStore

Location = str | os.PathLike[str] | Store

__all__ = ["Blob", "FolderStore", "Location", "Pages", "Store", "Traffic", "store_at"]


def store_at(location: Location) -> Store:
    if isinstance(location, Store):
        return location
    if not isinstance(location, str | os.PathLike) or not os.fspath(location) or "://" in os.fspath(location):
        raise LocationError(f"{location!r:.80} is not a folder's path. Give the folder of an index.")
    return FolderStore(Path(location))
