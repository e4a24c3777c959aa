"""Thrift calls to one HBase table. Each has a timeout and is safe to repeat, so it is retried for a bounded time."""

import json
import os
import re
import time
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any, TypeVar

from lumberyard._util.extras import import_extra
from lumberyard.errors import LocationError
from lumberyard.store.hbase.address import Address

Result = TypeVar("Result")
Cells = dict[bytes, bytes]  # of one row, by column

CALLS_AT_ONCE = 4
# How long to keep trying, in multiples of the timeout. A busy HBase holds writes back.
_READ_TIMEOUTS = 2
_WRITE_TIMEOUTS = 12
_FIRST_CONTACT = 1.0  # seconds to keep trying a server that has never answered
_LONGEST_IDLE = 30.0  # servers and firewalls drop idle connections
_SCANNED_ROWS = 1000
_PERMANENT_ERRORS = "NoSuchColumnFamily|AccessDenied|NamespaceNotFound|TableNotEnabled|IllegalArgument|size too large"
_INHERITED: list[Any] = []  # a parent process's connections, kept so that garbage collection does not close them


class NoTableError(LocationError):
    pass


@cache
def call_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(4 * CALLS_AT_ONCE, thread_name_prefix="lumberyard-hbase")


os.register_at_fork(after_in_child=call_pool.cache_clear)


class Client:
    def __init__(self, address: Address) -> None:
        self._happybase = import_extra("happybase", "hbase")
        self._types = import_extra("Hbase_thrift", "hbase")  # which importing happybase has generated
        self._address = address
        self._table = address.table.encode()
        # By process: a forked child must neither use nor close its parent's sockets.
        self._idle: dict[int, list[tuple[Any, float]]] = {}
        self._has_answered = False
        weakref.finalize(self, _close_or_keep, self._idle)

    def get(self, rows: Sequence[bytes]) -> dict[bytes, Cells]:
        """Return the cells of each row. A row that does not exist is left out."""
        results = self._call(lambda connection: connection.client.getRows(self._table, rows, {}))
        return {row.row: {column: cell.value for column, cell in row.columns.items()} for row in results}

    def get_cell(self, row: bytes, column: bytes) -> tuple[bytes | None, int]:
        """Return a cell's value, and when it was written in the server's milliseconds; (None, 0) if it is absent."""
        cells = self._call(lambda connection: connection.client.get(self._table, row, column, {}))
        return (cells[0].value, cells[0].timestamp) if cells else (None, 0)

    def put(self, rows: Mapping[bytes, Mapping[bytes, bytes | None]]) -> None:
        """Write cells. A value of None deletes the cell or, under the column family's name, the whole row."""
        changes = [
            self._types.BatchMutation(row, [self._types.Mutation(new is None, key, new) for key, new in cells.items()])
            for row, cells in rows.items()
        ]
        if changes:
            self._call(lambda connection: connection.client.mutateRows(self._table, changes, {}), _WRITE_TIMEOUTS)

    def put_if(self, row: bytes, guard: bytes, expected: bytes | None, column: bytes, value: bytes) -> bool:
        """Atomically write a cell if the row's `guard` cell has the expected value. Return whether it was written."""
        change = self._types.Mutation(False, column, value)
        return self._call(
            lambda connection: connection.client.checkAndPut(self._table, row, guard, expected, change, {})
        )

    def scan(
        self, start: bytes, stop: bytes | None, limit: int = _SCANNED_ROWS, has_values: bool = True
    ) -> dict[bytes, Cells]:
        options = {"limit": limit, "batch_size": limit, "filter": None if has_values else b"KeyOnlyFilter()"}
        return self._call(lambda connection: dict(connection.table(self._table).scan(start, stop, **options)))

    def families(self) -> Mapping[bytes, Any]:
        return self._call(lambda connection: connection.table(self._table).families())

    def create_table(self) -> None:
        definition = json.loads(files(__package__).joinpath("table.json").read_bytes())
        with suppress(self._types.AlreadyExists):
            self._call(lambda connection: connection.create_table(self._table, definition), _WRITE_TIMEOUTS)

    def _call(self, action: Callable[[Any], Result], timeouts: int = _READ_TIMEOUTS) -> Result:
        """Run an action on a pooled connection and return its result. Errors are retried unless they are permanent."""
        address = self._address
        began = time.monotonic()
        pause = 0.0
        idle = self._idle.setdefault(os.getpid(), [])
        while True:
            connection = None
            try:
                connection = _take(idle) or self._connect()
                result = action(connection)
            except self._types.AlreadyExists:
                raise
            except Exception as error:  # Thrift's layers share no base class
                _close([connection], idle)  # the idle connections have probably been dropped too
                cause = _cause(error)
                if "TableNotFoundException" in cause or cause == address.table:
                    raise NoTableError(f"There is no index at {address}. Check the name, or make one.") from error
                if "NamespaceNotFound" in cause:
                    raise LocationError(f"HBase has no namespace for {address}. Create it there first.") from error
                patience = timeouts * address.parameters.timeout if self._has_answered else _FIRST_CONTACT
                if time.monotonic() - began + pause > 0.95 * patience or re.search(_PERMANENT_ERRORS, cause):
                    raise LocationError(
                        f"Cannot use {address}: {cause[:200]}. Check that HBase is up, and that its Thrift server "
                        "(version 1, unframed, binary) listens there."
                    ) from error
                time.sleep(pause)
                pause = min(2 * pause + 0.02, 0.5)
            else:
                self._has_answered = True
                idle.append((connection, time.monotonic()))
                return result

    def _connect(self) -> Any:
        address = self._address
        return self._happybase.Connection(address.host, address.port, timeout=int(1000 * address.parameters.timeout))


def _cause(error: Exception) -> str:
    message = getattr(error, "message", None) or str(error) or type(error).__name__
    return (message.decode(errors="replace") if isinstance(message, bytes) else str(message)).splitlines()[0]


def _take(idle: list[tuple[Any, float]]) -> Any:
    """Return the newest idle connection, or None. If even that one has been idle too long, all are closed."""
    with suppress(IndexError):
        connection, since = idle.pop()
        if time.monotonic() - since < _LONGEST_IDLE:
            return connection
        _close([connection], idle)
    return None


def _close(connections: Iterable[Any], idle: list[tuple[Any, float]]) -> None:
    """Close these connections and all the idle ones."""
    stale = list(filter(None, connections))
    with suppress(IndexError):
        while True:
            stale.append(idle.pop()[0])
    for connection in stale:
        with suppress(Exception):
            connection.close()


def _close_or_keep(idle_by_process: dict[int, list[tuple[Any, float]]]) -> None:
    """Close this process's idle connections, and keep those of its parent open."""
    _close([], idle_by_process.pop(os.getpid(), []))
    _INHERITED.extend(idle_by_process.values())
