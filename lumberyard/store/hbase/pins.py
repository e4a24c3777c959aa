"""Pins, by which a long read such as a backup keeps writers from deleting what it has yet to read.

A pin is a cell with two of the server's times: when the read began, and when the pin runs out unless it is renewed.
A reader writes its pin before it reads the manifest, and a writer reads the pins after it has published. So a writer
that misses a pin has replaced nothing that this reader will use.
"""

import math
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from lumberyard.errors import LocationError
from lumberyard.store.hbase.client import Cells, Client
from lumberyard.store.hbase.lease import server_time

PINS = b"\0pins"


@contextmanager
def pinned(client: Client, seconds: float) -> Iterator[None]:
    """Hold a pin, which runs out this long after its process dies. A reader that may not write goes without one."""
    column = b"d:" + secrets.token_hex(8).encode()
    has_ended = threading.Event()
    began = None

    def renew() -> None:
        nonlocal began
        with suppress(LocationError):
            now = server_time(client)
            began = began or now
            client.put({PINS: {column: b"%d %d" % (began, now + 1000 * seconds)}})

    def keep_alive() -> None:
        while not has_ended.wait(seconds / 5):
            renew()
        with suppress(LocationError):  # then it runs out
            client.put({PINS: {column: None}})

    renew()
    renewer = threading.Thread(target=keep_alive, name="lumberyard-pin", daemon=True)
    renewer.start()
    try:
        yield
    finally:
        has_ended.set()
        renewer.join(1)  # if HBase is down, the reader's error should not wait for this


def earliest_pin(client: Client, pins: Cells, now: int) -> float:
    """Return when the oldest running read began, or infinity if there is none. Pins that have run out are deleted."""
    times = {column: [*map(int, value.split())] for column, value in pins.items()}
    expired = [column for column, (_, end) in times.items() if end < now]
    if expired:
        client.put({PINS: dict.fromkeys(expired)})
    return min((began for began, end in times.values() if end >= now), default=math.inf)
