"""The list of a table's blobs, and the garbage collection of blobs that nobody needs.

A blob is listed before its first row is written. An unwanted blob that was never published is deleted at once. A
published blob is first *retired*, since a reader may still hold the manifest that named it. It is deleted after a grace
period, and not while a reader has pinned it.
"""

import secrets
from collections.abc import Iterator

import numpy as np

from lumberyard.store.hbase.client import Client
from lumberyard.store.hbase.lease import Lease, server_time
from lumberyard.store.hbase.pins import PINS, earliest_pin
from lumberyard.store.hbase.rows import FAMILY, TABLE, PageTable, Rows
from lumberyard.store.pages import addresses_of

_BLOBS = b"\0blobs"
_RETIRED = b"\0retired/"
_WRITING = b"writing"
_PUBLISHED = b"published"
_HAS_INDEX = b"d:"  # tells a first build's leftovers from an index that lost its manifest
_ROWS_A_CALL = 5000


class Registry:
    def __init__(self, client: Client, grace: float) -> None:
        self._client = client
        self._grace = grace

    def add(self, key: str) -> None:
        """List a blob as being written, unless it is listed already: a task may run again after it was published."""
        self._client.put_if(_BLOBS, _column(key), None, _column(key), _WRITING)

    def before_publishing(self, manifest: bytes) -> None:
        """Record that the new blobs which a manifest names are published."""
        listed = self._listed()
        named = {column: _PUBLISHED for column, state in listed.items() if state == _WRITING and column[2:] in manifest}
        self._client.put({_BLOBS: named} if named else {})

    def has_had_an_index(self) -> bool:
        return _HAS_INDEX in self._listed()

    def discard_all_but(self, keys: set[str], lease: Lease) -> None:
        """Delete or retire all other blobs, and delete the retired blobs whose grace period has ended."""
        rows = self._client.get([_BLOBS, PINS])
        listed = rows.get(_BLOBS, {})
        wanted = {_HAS_INDEX, *map(_column, keys)}
        unwanted = {column: state for column, state in listed.items() if column not in wanted}
        # If the lease still holds now, none of what was listed belongs to a later writer.
        if not lease.renew():
            return
        now = server_time(self._client)
        retiring = {column: b"" for column, state in unwanted.items() if state == _PUBLISHED}
        if retiring:
            self._client.put({_RETIRED + b"%016x%s" % (now, secrets.token_hex(4).encode()): retiring})
        for column in unwanted.keys() - retiring.keys():
            self._delete(column)
        unlisted = dict.fromkeys(wanted - listed.keys() if keys else (), _PUBLISHED)
        if unwanted or unlisted:
            self._client.put({_BLOBS: {**dict.fromkeys(unwanted), **unlisted}})
        kept_from = min(now - 1000 * self._grace + 1, earliest_pin(self._client, rows.get(PINS, {}), now))
        for row, columns in self._client.scan(_RETIRED, _RETIRED + b"%016x" % int(max(kept_from, 0))).items():
            for column in columns.keys() - wanted:
                self._delete(column)
            self._client.put({row: {FAMILY: None}})

    def _listed(self) -> dict[bytes, bytes]:
        return self._client.get([_BLOBS]).get(_BLOBS, {})

    def _delete(self, column: bytes) -> None:
        for rows in self._rows_of(Rows(column[2:].decode())):
            self._client.put({row: {FAMILY: None} for row in rows})

    def _rows_of(self, rows: Rows) -> Iterator[list[bytes]]:
        """Yield batches of a blob's row keys, as its page table lists them, and the page table's own key last.

        An unfinished blob has no page table, so its rows are found by scanning.
        """
        table_row = rows.key_of(TABLE)
        if content := rows.content_of(TABLE, self._client.get([table_row]).get(table_row, {})):
            sizes, names = PageTable.from_page(content)
            keys = [*map(rows.key_of, addresses_of(np.arange(len(sizes)), names if len(names) else None))]
            yield from (keys[first : first + _ROWS_A_CALL] for first in range(0, len(keys), _ROWS_A_CALL))
            yield [table_row]
            return
        for prefix in rows.prefixes:
            start = prefix
            while scanned := list(self._client.scan(start, prefix[:-1] + b"0", _ROWS_A_CALL, has_values=False)):
                yield scanned
                start = scanned[-1] + b"\0"


def _column(key: str) -> bytes:
    return b"d:" + key.encode()
