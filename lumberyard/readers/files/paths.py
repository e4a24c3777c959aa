"""From the paths, folders, globs and URLs that users name to the files that are read."""

import glob
import os
import re
import tempfile
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from lumberyard._util.addresses import check_is_no_login
from lumberyard.errors import InputError
from lumberyard.readers.files.lakehouse import DeltaFile, Lakehouse
from lumberyard.readers.files.mirror import Mirror
from lumberyard.readers.files.partitions import Partition, partition_in
from lumberyard.readers.files.remote import RemoteFile
from lumberyard.readers.formats import is_known
from lumberyard.readers.formats.signals import wfdb_headers_by_file, wfdb_parts

FilePath = str | os.PathLike[str]

STANDARD_INPUT = "-"
COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_WFDB_PARTS = (".dat", ".atr", ".xws")


class Found(NamedTuple):
    """A file to read."""

    path: Path  # of a remote file, only for its suffix and its partition
    name: str  # with its suffixes, and the folders below the one that was named
    is_named: bool  # not just met in a folder
    delta: DeltaFile | None = None
    remote: RemoteFile | None = None

    @property
    def label(self) -> str:
        return self.name if str(self.path) == STANDARD_INPUT else str(self.remote or self.path)

    @property
    def partition(self) -> Partition:
        if self.delta:
            return self.delta.partition
        return () if str(self.path) == STANDARD_INPUT else partition_in(self.path)


def find_files(names: Iterable[FilePath]) -> list[Found]:
    """Return each file once. Files that a Delta table has dropped, and the parts of WFDB records, are left out."""
    texts = [os.fspath(name) for name in names]
    urls = {text: RemoteFile.parse(text) for text in texts if _URL.match(text) and not os.path.lexists(text)}
    if not urls:
        return _find_locally(texts)
    with tempfile.TemporaryDirectory() as scratch:
        roots = dict.fromkeys(url._replace(path="") for url in urls.values())
        mirrors = {root: Mirror(root, Path(scratch, f"{number}.mirror").resolve()) for number, root in enumerate(roots)}
        local_names = {text: mirrors[url._replace(path="")].local_name(url) for text, url in urls.items()}
        try:
            files = _find_locally([local_names.get(text, text) for text in texts])
        except InputError as error:
            message = str(error)
            for root, mirror in mirrors.items():
                message = message.replace(str(mirror.folder), str(root).removesuffix("/"))
            raise InputError(message) from error
        return [_as_remote(file, mirrors.values()) for file in files]


def _find_locally(names: list[str]) -> list[Found]:
    lakehouse = Lakehouse()
    files = [file for name in names for path in _paths_meant_by(name) for file in _files_at(path, lakehouse)]
    if lakehouse.tables and not files:
        raise InputError(f"The Delta table {next(iter(lakehouse.tables))} has no current rows there. Check the path.")
    headers_in = cache(wfdb_headers_by_file)
    distinct = {os.path.realpath(one.path): one for file in files for one in _with_headers(file, headers_in)}
    parts = wfdb_parts([one.path for one in distinct.values() if one.path.suffix == ".hea"])
    return [one for one in distinct.values() if one.path not in parts]


def _as_remote(file: Found, mirrors: Iterable[Mirror]) -> Found:
    """Return the remote file that a file in a mirror stands for, or else the file itself."""
    mirror = next((mirror for mirror in mirrors if file.path.is_relative_to(mirror.folder)), None)
    if mirror is None:
        return file
    remote = mirror.remote_of(file.path)
    if file.path.suffix == ".hea":
        parts = wfdb_parts([file.path])
        parts |= wfdb_parts([part for part in parts if part.suffix == ".hea"])  # of its segments
        beside = sorted(part.name for part in parts if part.parent == file.path.parent and part.is_file())
        remote = remote._replace(companions=tuple(beside))
    return file._replace(path=Path("/", remote.path), remote=remote)


def _paths_meant_by(text: str) -> list[Path]:
    """Return the files and folders that a user means by a path, a glob or "-"."""
    if text == STANDARD_INPUT or os.path.lexists(text):
        return [Path(text)]
    if matches := sorted(glob.glob(text, recursive=True)):  # noqa: PTH207
        return [*map(Path, matches)]
    check_is_no_login(text, "Begin a server's address with its scheme, such as https://, and give --sql or --promql.")
    if not glob.has_magic(text):
        return [Path(text)]
    raise InputError(f"No file fits {text}. Check the path.")


def _files_at(path: Path, lakehouse: Lakehouse) -> list[Found]:
    """Return the file at a path or, for a folder, all the files below it that are not hidden."""
    if str(path) == STANDARD_INPUT:
        return [Found(path, "stdin", True)]
    if not os.path.isdir(path):  # noqa: PTH112
        current = lakehouse.current_files(path) if os.path.exists(path) else None  # noqa: PTH110
        if current is None:
            return [Found(path, path.name, True)]
        return [Found(path, path.name, True, delta) for delta in current.values()]
    files: dict[Path, DeltaFile | None] = {}
    for folder, subfolders, names in os.walk(path):
        if (current := lakehouse.current_files(Path(folder))) is None:
            subfolders[:] = [name for name in subfolders if not _is_hidden(name)]
            visible = (Path(folder, name) for name in names if not _is_hidden(name))
            files |= dict.fromkeys(filter(Path.is_file, visible))
        else:
            subfolders.clear()
            files |= current
    return [Found(one, one.relative_to(path).as_posix(), False, files[one]) for one in sorted(files)]


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def _with_headers(file: Found, headers_in: Callable[[Path], dict[str, list[Path]]]) -> list[Found]:
    """Return the header in place of any other file of a WFDB record, since a record is read through its header."""
    if file.path.suffix in _WFDB_PARTS and (header := file.path.with_suffix(".hea")).exists():
        return [Found(header, str(PurePosixPath(file.name).with_suffix(".hea")), file.is_named)]
    if file.is_named and file.path.suffix == ".dat":  # a folder's headers are among its files already
        headers = headers_in(file.path.parent).get(file.path.name, [])
        return [Found(header, header.name, True) for header in headers] or [file]
    return [file]


def split_name(name: str) -> tuple[str, str]:
    """Return a file name's stem, and the suffix that tells the format: "a.csv.gz" is ("a", ".csv")."""
    stem, suffix = os.path.splitext(name)  # noqa: PTH122
    if suffix.lower() in COMPRESSED:
        stem, suffix = os.path.splitext(stem)  # noqa: PTH122
    return (stem, suffix.lower()) if is_known(suffix.lower()) or suffix[1:].isalpha() else (stem + suffix, "")
