"""Folders of Parquet files in which a log says which rows still count: Delta tables and their kin."""

import os
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import numpy as np

from lumberyard._util.extras import import_extra
from lumberyard.errors import InputError
from lumberyard.readers.files.partitions import Partition

# What marks a folder as a table that cannot be read.
_UNREAD_TABLES = {"Iceberg": "metadata/snap-*.avro", "Hudi": ".hoodie", "Paimon": "manifest/manifest-list-*"}
DELTA_LOG = "_delta_log"
TABLE_FOLDERS = (DELTA_LOG, *(marker.partition("/")[0] for marker in _UNREAD_TABLES.values()))
_NUMBERS = ("byte", "short", "integer", "long", "float", "double", "decimal", "boolean")


class DeltaColumn(NamedTuple):
    name: str
    name_in_files: str  # a column that was renamed keeps its first name there
    is_numeric: bool


class DeltaFile(NamedTuple):
    """What a Delta table's log says of one of its Parquet files."""

    partition: Partition
    columns: tuple[DeltaColumn, ...]
    deleted_rows: bytes  # their numbers, as int64


class Lakehouse:
    """Finds the table that a path lies in. Each table's log is read once, so that all its files are of one version."""

    def __init__(self) -> None:
        self.tables: dict[Path, dict[Path, DeltaFile]] = {}
        self._roots: dict[Path, Path | None] = {}

    def current_files(self, path: Path) -> dict[Path, DeltaFile] | None:
        """Return a Delta table's current files at or below a path, or None if the path is in no such table."""
        real = path.resolve()
        is_folder = real.is_dir()
        if not is_folder and real.suffix != ".parquet":
            return None
        if (root := self._root_of(real if is_folder else real.parent)) is None:
            return None
        if root not in self.tables:
            self.tables[root] = _read_log(root)
        files = self.tables[root]
        if not is_folder:
            return {path: files[real]} if real in files else {}
        inside = f"{real}{os.sep}"
        return {path / one.relative_to(real): file for one, file in files.items() if str(one).startswith(inside)}

    def _root_of(self, folder: Path) -> Path | None:
        """Return the folder of the Delta table that a folder lies in, or None if it lies in none."""
        if folder not in self._roots:
            _refuse_unread_table(folder)
            if os.path.isdir(folder / DELTA_LOG):  # noqa: PTH112
                self._roots[folder] = folder
            else:
                self._roots[folder] = None if folder == folder.parent else self._root_of(folder.parent)
        return self._roots[folder]


def _refuse_unread_table(folder: Path) -> None:
    for kind, marker in _UNREAD_TABLES.items():
        if os.path.isdir(folder / marker.partition("/")[0]) and any(folder.glob(marker)):  # noqa: PTH112
            raise InputError(
                f"{folder} is an Apache {kind} table, whose files also hold rows that were deleted or replaced. Export "
                "its current rows as Parquet to another folder, or give them as a Polars, pandas or Spark DataFrame."
            )


def _read_log(root: Path) -> dict[Path, DeltaFile]:
    """Return the current files of the Delta table in a folder, by their resolved paths."""
    import polars as pl

    deltalake = import_extra("deltalake", "delta")
    try:
        table = deltalake.DeltaTable(root)
        actions = pl.DataFrame(table.get_add_actions(flatten=True))
        deleted = _deleted_rows(table)
    except Exception as error:  # it raises plain Exception, among others
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"Cannot read the Delta table {root} ({cause}). Copy it whole, with _delta_log.") from error
    keys = table.metadata().partition_columns
    columns = tuple(_column(table, field) for field in table.schema().fields if field.name not in keys)
    files = {}
    partition_values = [pl.col(f"partition.{key}").cast(pl.String) for key in keys]
    for path, *values in actions.select("path", *partition_values).iter_rows():
        file = (root / unquote(path)).resolve()
        if urlsplit(path).scheme or not file.is_relative_to(root):
            raise InputError(f"The Delta table {root} has a file outside its folder, {path}. Name a deep clone of it.")
        partition = tuple((key, value or "") for key, value in zip(keys, values, strict=True))
        files[file] = DeltaFile(partition, columns, deleted.pop(file, b""))
    if deleted:  # or deleted rows would be read as current ones
        raise InputError(f"Cannot tell which rows the Delta table {root} has deleted. Copy it to a local disk.")
    return files


def _column(table: Any, field: Any) -> DeltaColumn:
    is_mapped = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
    name_in_files = field.metadata["delta.columnMapping.physicalName"] if is_mapped else field.name
    return DeltaColumn(field.name, name_in_files, field.type.type.startswith(_NUMBERS))


def _deleted_rows(table: Any) -> dict[Path, bytes]:
    """Return the rows that deletion vectors strike out of each file."""
    from urllib.request import url2pathname

    import polars as pl

    if "deletionVectors" not in (table.protocol().reader_features or ()):
        return {}
    deleted = {}
    for batch in table.deletion_vectors():
        addresses, masks = pl.DataFrame(batch).select("filepath", "selection_vector")
        for address, is_kept in zip(addresses, masks, strict=True):
            rows = np.flatnonzero(~is_kept.to_numpy()).astype(np.int64)
            deleted[Path(url2pathname(urlsplit(address).path)).resolve()] = rows.tobytes()
    return deleted
