"""Labels on disk: one SQLite file, with a row of JSON for each."""

import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from lumberyard.errors import InputError, LocationError

_APPLICATION = 0x4C595441  # "LYTA", in the file's header


class LabelStore:
    """A label is durable once `save` returns. The file is open only while it is used."""

    def __init__(self, path: str | os.PathLike[str], fingerprint: str) -> None:
        self._path = Path(path).absolute()
        self._last_read = 0
        with self._transaction() as database:
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                database.execute(f"PRAGMA application_id = {_APPLICATION}")
                database.execute("CREATE TABLE records (fingerprint TEXT NOT NULL)")
                database.execute("CREATE TABLE labels (record INTEGER NOT NULL UNIQUE, label TEXT NOT NULL)")
            if database.execute("PRAGMA application_id").fetchone() != (_APPLICATION,):
                raise LocationError(f"{self._path} is a database, but not one of labels. Choose another path.")
            if not database.execute("SELECT 1 FROM labels").fetchone():
                database.execute("DELETE FROM records")
                database.execute("INSERT INTO records VALUES (?)", [fingerprint])
            if database.execute("SELECT fingerprint FROM records").fetchone() != (fingerprint,):
                raise LocationError(
                    f"{self._path} holds the labels of other records. Give the same records in the same order, "
                    "or another path."
                )

    def read_new(self) -> dict[int, Any]:
        """Return the labels that any process has saved since the last call."""
        with self._transaction() as database:
            query = "SELECT rowid, record, label FROM labels WHERE rowid > ? ORDER BY rowid"
            found = database.execute(query, [self._last_read]).fetchall()
        if found:
            self._last_read = found[-1][0]
        return {row: json.loads(text) for _, row, text in found}

    def save(self, labels: Mapping[int, Any]) -> dict[int, Any]:
        """Save the labels, and return them as a later run will read them: with NumPy's values as plain ones."""
        texts = [(row, json.dumps(_plain(label))) for row, label in labels.items()]
        with self._transaction() as database:
            database.executemany("INSERT OR IGNORE INTO labels VALUES (?, ?)", texts)
        return {row: json.loads(text) for row, text in texts}

    def remove(self, rows: list[int]) -> None:
        with self._transaction() as database:
            database.executemany("DELETE FROM labels WHERE record = ?", [(row,) for row in rows])

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path, timeout=30)) as database, database:
                database.execute("PRAGMA synchronous = EXTRA")
                database.execute("BEGIN IMMEDIATE")
                yield database
        except sqlite3.Error as error:
            raise LocationError(
                f"Cannot keep labels in {self._path}: {error}. Give a new file, or one of labels, in a writable folder."
            ) from error


def _plain(label: Any) -> Any:
    """Return the label as JSON's own types. Refuse what JSON would change, such as a tuple."""
    if isinstance(label, np.generic | np.ndarray):
        label = label.tolist()
    if isinstance(label, list):
        return [_plain(item) for item in label]
    if isinstance(label, dict) and all(isinstance(key, str) for key in label):
        return {key: _plain(item) for key, item in label.items()}
    if label is None or isinstance(label, str | int | float):
        return label
    raise InputError(
        f"A label with {label!r} cannot be saved. Use text, numbers, None, lists, and dicts with text as keys."
    )
