"""The writer's lease. It is a cell in the manifest's row, so that one atomic step can check it and publish."""

import secrets
import threading
import time
from contextlib import suppress

from lumberyard.errors import LocationError
from lumberyard.store.hbase.client import Client

HEAD = b"\0head"
MANIFEST = b"d:manifest"
_LEASE = b"d:lease"
_CLOCK = b"d:clock"


def server_time(client: Client) -> int:
    """Return the server's time in milliseconds. Writers' own clocks may disagree with each other."""
    client.put({HEAD: {_CLOCK: b"now"}})
    return client.get_cell(HEAD, _CLOCK)[1]


class Lease:
    """A lease whose cell holds a token and a number of seconds. It runs out that long after it was last written."""

    def __init__(self, client: Client, seconds: float) -> None:
        self._client = client
        self._seconds = seconds
        self._token = secrets.token_hex(8).encode()
        self._value = b"%s %f" % (self._token, seconds)
        self._has_ended = threading.Event()

    def acquire(self, patience: float) -> bool:
        """Wait up to `patience` seconds for the lease, and return whether it was taken. A thread then renews it."""
        deadline = time.monotonic() + patience
        pause = 0.002
        while True:
            value, written = self._client.get_cell(HEAD, _LEASE)
            seconds = float(value.split()[1]) if value else 0
            is_free = not seconds or server_time(self._client) > written + 1000 * seconds
            if value == self._value or (is_free and self._client.put_if(HEAD, _LEASE, value, _LEASE, self._value)):
                threading.Thread(target=self._keep_alive, name="lumberyard-lease", daemon=True).start()
                return True
            if not is_free and time.monotonic() >= deadline:
                return False
            time.sleep(pause * (0.5 + secrets.randbelow(100) / 100))
            pause = min(2 * pause, 0.1)

    def put_if_held(self, column: bytes, value: bytes) -> bool:
        """Write a cell of the manifest's row if this writer still has the lease, and return whether it has."""
        return self._client.put_if(HEAD, _LEASE, self._value, column, value)

    def renew(self) -> bool:
        return self.put_if_held(_LEASE, self._value)

    def release(self) -> None:
        self._has_ended.set()
        with suppress(LocationError):  # then it runs out
            self.put_if_held(_LEASE, self._token + b" 0")

    def _keep_alive(self) -> None:
        while not self._has_ended.wait(self._seconds / 5):
            with suppress(LocationError):
                self.renew()
