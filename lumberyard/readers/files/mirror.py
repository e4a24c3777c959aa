"""A local skeleton of remote folders, so that one piece of code decides which files a path or a URL stands for.

Each remote file gets an empty one. Only those that the decision reads are downloaded: Delta tables' logs and deletion
vectors, and WFDB headers.
"""

import glob
import re
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from lumberyard.errors import InputError
from lumberyard.readers.files.lakehouse import DELTA_LOG, TABLE_FOLDERS
from lumberyard.readers.files.remote import Entry, RemoteFile, Server

_DECIDING = re.compile(rf"(^|/){DELTA_LOG}/|(^|/)deletion_vector_[^/]*\.bin$|\.hea$")
_WFDB_SUFFIXES = (".hea", ".dat", ".atr", ".xws")
_DOWNLOADS_AT_ONCE = 16


class Mirror:
    """The part of one bucket or file system that some URLs need, in a folder of its own."""

    def __init__(self, root: RemoteFile, folder: Path) -> None:
        self.root = root
        self.folder = folder
        self._files: dict[Path, RemoteFile] = {}
        self._searched_for_tables = set[str]()

    def local_name(self, wanted: RemoteFile) -> str:
        """Mirror what a URL names, and return the path or glob that stands for it."""
        with wanted.server() as server:
            if entry := server.find(wanted.path):
                entries = self._tables_around(server, entry) + _named(server, entry)
                name = str(self._path_of(wanted.path))
            else:
                parts = wanted.path.split("/")
                plain = next((number for number, part in enumerate(parts) if glob.has_magic(part)), None)
                base = None if plain is None else server.find("/".join(parts[:plain]))
                if not (base and base.is_folder):
                    raise InputError(f"No file fits {wanted}. Check the path.")
                entries = self._tables_around(server, base) + _fitting(server, base.path, parts[plain:])
                name = "/".join([glob.escape(str(self._path_of(base.path))), *parts[plain:]])
        self._add(entries)
        return name

    def remote_of(self, path: Path) -> RemoteFile:
        """Return the file that a path in the mirror stands for. A Delta table may list one that is not there."""
        return self._files.get(path) or self.root._replace(path=path.relative_to(self.folder).as_posix())

    def _tables_around(self, server: Server, entry: Entry) -> list[Entry]:
        """Return what shows that an entry lies in a Delta table, or in one of its kin."""
        path = PurePosixPath(entry.path)
        entries = []
        for folder in [path] * entry.is_folder + list(path.parents):
            prefix = f"{folder}/".removeprefix("./")
            if prefix in self._searched_for_tables:
                continue
            self._searched_for_tables.add(prefix)
            for name in TABLE_FOLDERS:
                marker = _if_allowed(server, prefix + name)
                if marker and marker.is_folder and name == DELTA_LOG:
                    entries += server.entries_in(prefix.rstrip("/"), is_recursive=True)
                elif marker and marker.is_folder:
                    entries += [marker, *server.entries_in(marker.path, is_recursive=False)]
        return entries

    def _add(self, entries: list[Entry]) -> None:
        downloads = []
        for entry in entries:
            path = self._path_of(entry.path)
            remote = self.root._replace(path=entry.path)
            try:
                (path if entry.is_folder else path.parent).mkdir(parents=True, exist_ok=True)
                if not entry.is_folder and path not in self._files:
                    path.open("x").close()
                    self._files[path] = remote
                    downloads += [path] if _DECIDING.search(entry.path) else []
            except OSError as error:
                raise InputError(f"{remote} cannot be a file's path: {error.strerror}. Rename it.") from error
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as threads:
            list(threads.map(lambda path: self._files[path].download_to(path), downloads))

    def _path_of(self, path: str) -> Path:
        inside = Path(path.lstrip("/"))
        if ".." in inside.parts or inside.anchor:  # an object's key may be any text, such as a drive's letter
            remote = self.root._replace(path=path)
            raise InputError(f"{remote} has {inside.anchor or '..'!r} in its path. Rename it, or name other files.")
        return self.folder / inside


def _if_allowed(server: Server, path: str) -> Entry | None:
    """Return an entry, or None if there is none or it is forbidden. A user may have rights only below some folder."""
    try:
        return server.find(path)
    except (OSError, RuntimeError) as error:
        if not re.search("ACCESS_DENIED|AccessControlException|Permission denied", str(error)):
            raise
        return None


def _named(server: Server, entry: Entry) -> list[Entry]:
    """Return all in a folder, or a file. One that may be part of a WFDB record comes with the files beside it."""
    if entry.is_folder:
        return [entry, *server.entries_in(entry.path, is_recursive=True)]
    if entry.path.endswith(_WFDB_SUFFIXES):
        return server.entries_in(entry.path.rpartition("/")[0], is_recursive=False)
    return [entry]


def _fitting(server: Server, folder: str, pattern: list[str]) -> list[Entry]:
    """Return at least the entries that the parts of a glob reach from a folder, without listing other folders."""
    if not pattern or pattern[0] == "**":
        return server.entries_in(folder, is_recursive=True)
    entries = server.entries_in(folder, is_recursive=False)
    subfolders = {entry.path.rpartition("/")[2]: entry.path for entry in entries if entry.is_folder}
    if DELTA_LOG in subfolders:
        return server.entries_in(folder, is_recursive=True)
    for name, path in subfolders.items():
        if fnmatchcase(name, pattern[0]):
            entries += _fitting(server, path, pattern[1:])
        elif name in TABLE_FOLDERS:
            entries += server.entries_in(path, is_recursive=False)
    return entries
