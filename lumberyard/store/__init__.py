"""Storage. A store keeps immutable blobs of pages, and one manifest that says which blobs make up the index."""

import os
import re
from pathlib import Path

from lumberyard._util.addresses import is_mistaken_for_path
from lumberyard.errors import LocationError
from lumberyard.store.base import Store
from lumberyard.store.folder.store import FolderStore
from lumberyard.store.pages import Blob, NamedPage, Page, Pages, Traffic

Location = str | os.PathLike[str] | Store

__all__ = ["Blob", "FolderStore", "Location", "NamedPage", "Page", "Pages", "Store", "Traffic", "folder_at", "store_at"]


def store_at(location: Location) -> Store:
    """Return the store for a folder's path or an hbase:// URL. A store is returned as it is."""
    if isinstance(location, Store):
        return location
    text = os.fspath(location) if isinstance(location, str | os.PathLike) else ""
    if text.lower().startswith("hbase:"):
        from lumberyard.store.hbase.store import HBaseStore

        return HBaseStore(text)
    if not text:
        raise LocationError(f"{location!r:.80} is no location. Give a folder, or hbase://host:port/name.")
    return FolderStore(folder_at(text, "hbase://host:port/name"))


def folder_at(text: str, alternative: str) -> Path:
    """Return a folder's path. A server's address is refused, and not repeated, since it may hold a password."""
    if "://" in text or is_mistaken_for_path(text):
        shown = f"{text.partition(':')[0]}://..." if re.match(r"[\w+]+://", text) else "..."
        raise LocationError(f"{shown!r:.80} is no location, but an address. Give a folder, or {alternative}.")
    return Path(text)
