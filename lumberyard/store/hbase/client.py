"""Thrift calls to one HBase table. Each has a timeout and is safe to repeat, so it is retried for a bounded time."""

import json
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple, TypeVar

from lumberyard._util.forking import at_fork
from lumberyard.errors import LocationError
from lumberyard.store.hbase.address import Address
from lumberyard.store.hbase.connection import Connection, Connections

Result = TypeVar("Result")
Cells = dict[bytes, bytes]  # of one row, by column
Changes = Mapping[bytes, Mapping[bytes, bytes | None]]  # new values, by row and column

CALLS_AT_ONCE = 4
# How long to keep trying, in multiples of the timeout. A busy HBase holds writes back.
_READ_TIMEOUTS = 2
_WRITE_TIMEOUTS = 12
_FIRST_CONTACT = 1.0  # seconds to keep trying a server that has never answered
_SCANNED_ROWS = 1000
_MESSAGE_BYTES = 1 << 23
_CELL_OVERHEAD = 48  # bytes that Thrift adds to a cell, at most
_MESSAGE_OVERHEAD = 1024
_PERMANENT_ERRORS = (
    "NoSuchColumnFamily|AccessDenied|NamespaceNotFound|TableNotEnabled|IllegalArgument|size too large|HTTP 40[13]"
    "|CERTIFICATE_VERIFY_FAILED"
)
_REMEDIES = {
    "CERTIFICATE_VERIFY_FAILED": "Use the name in the server's certificate, and give its authority's file as ca=.",
    "HTTP 401": "The server asks for Kerberos, which Lumberyard does not speak. Run a Thrift server that does not.",
    "AccessDenied": "Grant the Thrift server's user the rights to this table.",
    "TableNotEnabled": "Enable the table in HBase's shell, or drop it there.",
    "": "Check that HBase is up, that its Thrift server (version 1) listens there and asks for no Kerberos, and that "
    "the location says how it is set, as in ?transport=framed&protocol=compact&tls=true.",
}


class RefusalError(LocationError):
    """The server was reached, and asking again would not help."""


class NoTableError(RefusalError):
    pass


class Cell(NamedTuple):
    value: bytes
    written: int  # in the server's milliseconds


@cache
def call_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(4 * CALLS_AT_ONCE, thread_name_prefix="lumberyard-hbase")


at_fork(after_in_child=call_pool.cache_clear)


class Client:
    def __init__(self, address: Address) -> None:
        self.at_hand: Mapping[bytes, Cells] = {}  # rows that `get` need not ask for
        self._connections = Connections(address)
        self._types = self._connections.types
        self._address = address
        self._table = address.table.encode()
        self._has_answered = False
        parameters = address.parameters
        self._frame_bytes = int(parameters.frame * 2**20) if parameters.transport == "framed" else None

    def get(self, rows: Sequence[bytes]) -> dict[bytes, Cells]:
        """Return the cells of each row. A row that does not exist is left out."""
        at_hand = self.at_hand
        found = {row: cells for row in rows if (cells := at_hand.get(row))} if at_hand else {}
        lacking = [row for row in rows if row not in found] if found else rows
        results = self._call(lambda server: server.getRows(self._table, lacking, {})) if lacking else []
        return found | {row.row: {column: cell.value for column, cell in row.columns.items()} for row in results}

    def get_timed(self, rows: Sequence[bytes], columns: list[bytes] | None = None) -> dict[bytes, dict[bytes, Cell]]:
        """Return what `get` would, with the times of the cells, and only these columns if any are given."""
        return _timed(self._call(lambda server: server.getRowsWithColumns(self._table, rows, columns, {})))

    def put(self, rows: Changes) -> None:
        """Write cells. A value of None deletes the cell or, under the column family's name, the whole row.

        After a failure, any of them may have been written.
        """
        for changes in self._in_messages(rows):
            self._call(lambda server: server.mutateRows(self._table, changes, {}), _WRITE_TIMEOUTS)  # noqa: B023

    def put_if(self, row: bytes, guard: bytes, expected: bytes | None, column: bytes, value: bytes) -> bool:
        """Atomically write a cell if the row's `guard` cell has the expected value. Return whether it was written."""
        change = self._types.Mutation(False, column, value)
        return self._call(lambda server: server.checkAndPut(self._table, row, guard, expected, change, {}))

    def check_fits(self, value: bytes, what: str) -> None:
        """Refuse a cell that is too large for a frame. The server would only drop the connection."""
        if self._frame_bytes and len(value) + _MESSAGE_OVERHEAD > self._frame_bytes:
            raise LocationError(
                f"{what} has {len(value) / 2**20:.1f} MiB, which does not fit a frame. Raise the server's "
                "hbase.regionserver.thrift.framed.max_frame_size_in_mb, and give the same number as ?frame=."
            )

    def scan(
        self, start: bytes, stop: bytes | None, limit: int = _SCANNED_ROWS, has_values: bool = True
    ) -> dict[bytes, dict[bytes, Cell]]:
        """Return the first rows from `start` up to `stop`."""
        keys_only = None if has_values else b"KeyOnlyFilter()"
        request = self._types.TScan(start, stop, caching=limit, filterString=keys_only, sortColumns=False)

        def first_rows(server: Connection) -> Any:
            scanner = server.scannerOpenWithScan(self._table, request, {})
            results = server.scannerGetList(scanner, limit)
            server.scannerClose(scanner)
            return results

        return _timed(self._call(first_rows))

    def scan_all(self, start: bytes, stop: bytes, has_values: bool = True) -> Iterator[dict[bytes, dict[bytes, Cell]]]:
        """Yield all rows from `start` up to `stop`, in batches."""
        while rows := self.scan(start, stop, has_values=has_values):
            yield rows
            if len(rows) < _SCANNED_ROWS:
                return
            start = max(rows) + b"\0"

    def table_names(self) -> list[str]:
        return [name.decode() for name in self._call(lambda server: server.getTableNames())]

    def families(self) -> Mapping[bytes, Any]:
        return self._call(lambda server: server.getColumnDescriptors(self._table))

    def create_table(self) -> None:
        definition = json.loads(files(__package__).joinpath("table.json").read_bytes())
        families = [
            self._types.ColumnDescriptor(f"{name}:", **{_camel_case(key): value for key, value in settings.items()})
            for name, settings in definition.items()
        ]
        with suppress(self._types.AlreadyExists):
            self._call(lambda server: server.createTable(self._table, families), _WRITE_TIMEOUTS)

    def delete_table(self) -> None:
        def delete(server: Connection) -> None:
            if self._table in server.getTableNames():
                if server.isTableEnabled(self._table):
                    server.disableTable(self._table)
                server.deleteTable(self._table)

        self._call(delete, _WRITE_TIMEOUTS)

    def _in_messages(self, rows: Changes) -> Iterator[list[Any]]:
        """Yield the changes in lists that each fit one message."""
        room = (self._frame_bytes or _MESSAGE_BYTES) - _MESSAGE_OVERHEAD
        message: dict[bytes, Any] = {}
        size = 0
        for row, cells in rows.items():
            for column, value in cells.items():
                cell_size = len(row) + len(column) + len(value or b"") + _CELL_OVERHEAD
                if message and size + cell_size > room:
                    yield list(message.values())
                    message = {}
                    size = 0
                if row not in message:
                    message[row] = self._types.BatchMutation(row, [])
                message[row].mutations.append(self._types.Mutation(value is None, column, value))
                size += cell_size
        if message:
            yield list(message.values())

    def _call(self, action: Callable[[Connection], Result], timeouts: int = _READ_TIMEOUTS) -> Result:
        """Run an action on a pooled connection and return its result. Errors are retried unless they are permanent."""
        address = self._address
        began = time.monotonic()
        pause = 0.0
        while True:
            connection = None
            try:
                connection = self._connections.take()
                result = action(connection)
            except (self._types.AlreadyExists, LocationError):
                raise
            except Exception as error:  # Thrift's layers share no base class
                self._connections.close(connection)
                cause = _cause(error)
                if "TableNotFoundException" in cause or cause == address.table:
                    raise NoTableError(f"There is no index at {address}. Check the name, or make one.") from error
                if "NamespaceNotFound" in cause:
                    raise LocationError(f"HBase has no namespace for {address}. Create it there first.") from error
                patience = timeouts * address.parameters.timeout if self._has_answered else _FIRST_CONTACT
                is_refused = re.search(_PERMANENT_ERRORS, cause)
                if is_refused or time.monotonic() - began + pause > 0.95 * patience:
                    remedy = next(remedy for sign, remedy in _REMEDIES.items() if sign in cause)
                    kind = RefusalError if is_refused else LocationError
                    raise kind(f"Cannot use {address}: {cause[:200]}. {remedy}") from error
                time.sleep(pause)
                pause = min(2 * pause + 0.02, 0.5)
            else:
                self._has_answered = True
                self._connections.give_back(connection)
                return result


def _timed(results: list[Any]) -> dict[bytes, dict[bytes, Cell]]:
    return {row.row: {key: Cell(one.value, one.timestamp) for key, one in row.columns.items()} for row in results}


def _camel_case(name: str) -> str:
    return re.sub("_(.)", lambda match: match[1].upper(), name)


def _cause(error: Exception) -> str:
    message = getattr(error, "message", None) or str(error) or type(error).__name__
    return (message.decode(errors="replace") if isinstance(message, bytes) else str(message)).splitlines()[0]
