"""From the paths, folders and globs that users name to the files that are read."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from lumberyard.errors import InputError
from lumberyard.readers.files.lakehouse import DeltaFile, Lakehouse
from lumberyard.readers.files.partitions import Partition, partition_in
from lumberyard.readers.formats import is_known
from lumberyard.readers.formats.signals import wfdb_parts

FilePath = str | os.PathLike[str]

STANDARD_INPUT = "-"
COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_WFDB_PARTS = (".dat", ".atr", ".xws")


class Found(NamedTuple):
    path: Path
    name: str  # with its suffixes, and the folders below the one that was named
    is_named: bool  # not just met in a folder
    delta: DeltaFile | None = None

    @property
    def label(self) -> str:
        return self.name if str(self.path) == STANDARD_INPUT else str(self.path)

    @property
    def partition(self) -> Partition:
        if self.delta:
            return self.delta.partition
        return () if str(self.path) == STANDARD_INPUT else partition_in(self.path)


def find_files(given: Iterable[FilePath]) -> list[Found]:
    """Return each file once. Files that a Delta table has dropped, and the parts of WFDB records, are left out."""
    lakehouse = Lakehouse()
    found = [file for text in given for path in _matches(os.fspath(text)) for file in _files_at(path, lakehouse)]
    if lakehouse.tables and not found:
        raise InputError(f"The Delta table {next(iter(lakehouse.tables))} has no current rows there. Check the path.")
    distinct = {os.path.realpath(one.path): one for one in map(_with_header, found)}
    parts = wfdb_parts([one.path for one in distinct.values() if one.path.suffix == ".hea"])
    return [one for one in distinct.values() if one.path not in parts]


def _matches(text: str) -> list[Path]:
    if text == STANDARD_INPUT or os.path.lexists(text) or not set(text) & set("*?["):
        return [Path(text)]
    if matches := sorted(glob.glob(text, recursive=True)):  # noqa: PTH207
        return [*map(Path, matches)]
    raise InputError(f"No file fits {text}. Check the path.")


def _files_at(path: Path, lakehouse: Lakehouse) -> list[Found]:
    if str(path) == STANDARD_INPUT:
        return [Found(path, "stdin", True)]
    if not os.path.isdir(path):  # noqa: PTH112
        current = lakehouse.current_files(path) if os.path.exists(path) else None  # noqa: PTH110
        return [Found(path, path.name, True, delta) for delta in ([None] if current is None else current.values())]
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


def _with_header(file: Found) -> Found:
    """A WFDB record is several files, and is read through its header."""
    if file.path.suffix in _WFDB_PARTS and (header := file.path.with_suffix(".hea")).exists():
        return Found(header, str(PurePosixPath(file.name).with_suffix(".hea")), file.is_named)
    return file


def split_name(name: str) -> tuple[str, str]:
    """The stem, and the suffix that tells the format: "a.csv.gz" is ("a", ".csv")."""
    stem, suffix = os.path.splitext(name)  # noqa: PTH122
    if suffix.lower() in COMPRESSED:
        stem, suffix = os.path.splitext(stem)  # noqa: PTH122
    return (stem, suffix.lower()) if is_known(suffix.lower()) or suffix[1:].isalpha() else (stem + suffix, "")
