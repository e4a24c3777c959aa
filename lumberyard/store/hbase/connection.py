"""Connections to a Thrift server: buffered, framed or over HTTP, with or without TLS, and a pool of idle ones."""

import io
import os
import socket
import time
import weakref
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from lumberyard._util.extras import import_extra
from lumberyard.errors import LocationError
from lumberyard.store.hbase.address import Address

if TYPE_CHECKING:
    from http.client import HTTPConnection
    from ssl import SSLContext

Connection = Any  # a Thrift client of the service `Hbase`

_LONGEST_IDLE = 30.0  # servers and firewalls drop idle connections
_BUFFER_BYTES = 1 << 18  # Each read of a socket lets go of the interpreter, and may then wait for another thread.
_INHERITED: list[Any] = []  # a parent process's connections, kept so that garbage collection does not close them

_Idle = list[tuple[Connection, float]]  # each with the time since when


class Connections:
    """The connections to one server. Any thread may take one, and give it back or close it."""

    def __init__(self, address: Address) -> None:
        import_extra("happybase", "hbase")
        self.types = import_extra("Hbase_thrift", "hbase")  # which importing happybase has generated
        self._address = address
        # By process: a forked child must neither use nor close its parent's sockets.
        self._idle: dict[int, _Idle] = {}
        weakref.finalize(self, _close_or_keep, self._idle)

    def take(self) -> Connection:
        """Return the newest idle connection, or a new one."""
        with suppress(IndexError):
            connection, since = self._own_idle().pop()
            if time.monotonic() - since < _LONGEST_IDLE:
                return connection
            self.close(connection)
        return self._connect()

    def give_back(self, connection: Connection) -> None:
        self._own_idle().append((connection, time.monotonic()))

    def close(self, connection: Connection | None) -> None:
        """Close a connection that has failed, and all the idle ones, which have probably been dropped too."""
        _close_all([(connection, 0)] if connection else [])
        _close_all(self._own_idle())

    def _own_idle(self) -> _Idle:
        return self._idle.setdefault(os.getpid(), [])

    def _connect(self) -> Connection:
        from thriftpy2.protocol import TBinaryProtocol, TCompactProtocol
        from thriftpy2.thrift import TClient
        from thriftpy2.transport import TBufferedTransport, TFramedTransport

        parameters = self._address.parameters
        stream = self._http_stream() if parameters.transport == "http" else self._socket_stream()
        is_framed = parameters.transport == "framed"
        transport = TFramedTransport(stream) if is_framed else TBufferedTransport(stream, _BUFFER_BYTES)
        protocol = TCompactProtocol if parameters.protocol == "compact" else TBinaryProtocol
        return TClient(self.types.Hbase, protocol(transport, decode_response=False))

    def _socket_stream(self) -> Any:
        from thriftpy2.transport import TSocket

        address = self._address
        tls = self._tls
        link = socket.create_connection((address.host, address.port), address.parameters.timeout)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return TSocket(sock=tls.wrap_socket(link, server_hostname=address.host) if tls else link)

    def _http_stream(self) -> "_Posts":
        from http.client import HTTPConnection, HTTPSConnection

        address = self._address
        timeout = address.parameters.timeout
        if self._tls:
            return _Posts(HTTPSConnection(address.host, address.port, timeout=timeout, context=self._tls))
        return _Posts(HTTPConnection(address.host, address.port, timeout=timeout))

    @cached_property
    def _tls(self) -> "SSLContext | None":
        """The settings for TLS, under which the server's certificate and name are always verified."""
        parameters = self._address.parameters
        if parameters.tls != "true":
            return None
        import ssl

        try:
            context = ssl.create_default_context(cafile=parameters.ca or None)
            if parameters.cert:
                context.load_cert_chain(parameters.cert, parameters.key or None, password="")
        except OSError as error:
            raise LocationError(
                f"Cannot load the certificates of {self._address}: {error.strerror}. They must be PEM files without a "
                "password, at the same paths on every machine."
            ) from error
        return context


class _Posts:
    """Thrift's stream of bytes over one HTTP connection: each message is the body of a POST, or of its reply."""

    def __init__(self, link: "HTTPConnection") -> None:
        self._link = link
        self._request = bytearray()
        self._reply = io.BytesIO()

    def write(self, data: bytes) -> None:
        self._request += data

    def flush(self) -> None:
        self._link.request("POST", "/", bytes(self._request), {"Content-Type": "application/x-thrift"})
        self._request.clear()
        response = self._link.getresponse()
        self._reply = io.BytesIO(response.read())
        if response.status != 200:
            raise ConnectionError(f"HTTP {response.status} {response.reason}")

    def read(self, size: int) -> bytes:
        return self._reply.read(size)

    def close(self) -> None:
        self._link.close()


def _close_all(idle: _Idle) -> None:
    with suppress(IndexError):
        while True:
            connection, _ = idle.pop()
            with suppress(Exception):
                connection.close()


def _close_or_keep(idle_by_process: dict[int, _Idle]) -> None:
    """Close this process's idle connections, and keep those of its parent open."""
    _close_all(idle_by_process.pop(os.getpid(), []))
    _INHERITED.extend(idle_by_process.values())
