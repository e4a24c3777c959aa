"""Keeping idle, half-sent and unread connections from locking other clients out.

Uvicorn can only refuse new requests once there are too many connections. Here the connection that has been silent for
longest makes way instead, and any that stays silent is closed. One whose request is being worked on is left alone.
"""

import asyncio
from collections import OrderedDict
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from lumberyard._util.system import system
from lumberyard.service.limits import Config

_MOST_CONNECTIONS = 4096
_MOST_BODIES = 32  # what all unfinished requests together may hold, in bodies of the largest size
_SILENCE_AT_SHUTDOWN = 1.0  # seconds


class Connections:
    """All open connections, in order from the one that has been silent for longest."""

    def __init__(self, config: Config) -> None:
        self.max_silence = config.max_silence
        wanted = max(_MOST_CONNECTIONS, 4 * config.max_waiting)
        self._most = system.allow_open_files(2 * wanted) // 2  # half of the files are left for the index
        self._most_bytes = _MOST_BODIES * max(config.max_body, 1) * 1e6
        self._unfinished_bytes = OrderedDict["Connection", int]()  # of the request that each is sending
        self._total_bytes = 0

    def new_protocol(self, **arguments: Any) -> "Connection":
        """Uvicorn calls this for each client that connects."""
        return Connection(self, **arguments)

    def add(self, connection: "Connection") -> None:
        self._unfinished_bytes[connection] = 0
        if len(self._unfinished_bytes) > self._most:
            self.close(next(other for other in self._unfinished_bytes if not other.is_being_served))

    def note_received(self, connection: "Connection", size: int) -> None:
        self._unfinished_bytes[connection] += size
        self._unfinished_bytes.move_to_end(connection)
        self._total_bytes += size
        while self._total_bytes > self._most_bytes:
            self.close(next(other for other, unfinished in self._unfinished_bytes.items() if unfinished))

    def note_request_complete(self, connection: "Connection") -> None:
        self._total_bytes -= self._unfinished_bytes[connection]
        self._unfinished_bytes[connection] = 0

    def close(self, connection: "Connection") -> None:
        self.forget(connection)
        connection.transport.abort()  # closing politely would wait for a client that does not read

    def forget(self, connection: "Connection") -> None:
        self._total_bytes -= self._unfinished_bytes.pop(connection, 0)

    def __contains__(self, connection: "Connection") -> bool:
        return connection in self._unfinished_bytes


class Connection(HttpToolsProtocol):
    def __init__(self, all_connections: Connections, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._all = all_connections
        self._max_silence = all_connections.max_silence
        self._was_active = False  # since the last check
        self._unsent_bytes = 0  # at the last check
        self._timer = self.loop.call_later(self._max_silence, self._close_if_silent)

    @property
    def is_being_served(self) -> bool:
        """Whether a whole request has arrived, and the client is waiting for its answer."""
        is_answering = self.cycle is not None and not self.cycle.more_body and not self.cycle.response_complete
        return is_answering and not self.flow.write_paused

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._all.add(self)

    def data_received(self, data: bytes | memoryview) -> None:
        self._was_active = True
        if self in self._all:
            self._all.note_received(self, len(data))
        if self in self._all:  # it may just have made way itself
            super().data_received(data)

    def on_message_complete(self) -> None:
        self._all.note_request_complete(self)
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._was_active = True
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._all.forget(self)
        super().connection_lost(exc)

    def shutdown(self) -> None:
        super().shutdown()
        self._max_silence = min(self._max_silence, _SILENCE_AT_SHUTDOWN)
        self._timer.cancel()
        self._timer = self.loop.call_later(self._max_silence, self._close_if_silent)

    def _close_if_silent(self) -> None:
        unsent_bytes = self.transport.get_write_buffer_size()
        if self.is_being_served or self._was_active or unsent_bytes != self._unsent_bytes:
            self._was_active = False
            self._unsent_bytes = unsent_bytes
            self._timer = self.loop.call_later(self._max_silence, self._close_if_silent)
        else:
            self._all.close(self)
