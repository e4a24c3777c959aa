"""The `Store` that keeps an index in an HBase table."""

import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress

import numpy as np

from lumberyard.errors import LocationError
from lumberyard.store.base import Store, damaged
from lumberyard.store.hbase.address import Address
from lumberyard.store.hbase.client import Cells, Client, NoTableError, call_pool
from lumberyard.store.hbase.lease import HEAD, MANIFEST, Lease
from lumberyard.store.hbase.pages import FetchedPages
from lumberyard.store.hbase.pins import pinned
from lumberyard.store.hbase.registry import Registry
from lumberyard.store.hbase.rows import FAMILY, TABLE, PageTable, Rows
from lumberyard.store.pages import NAME_BYTES, NO_NAME, Blob, Page, Pages, Traffic, with_names

_PUT_BYTES = 1 << 22
_PUTS_AT_ONCE = 2
_FOR_EVER = (-1, 2**31 - 1)  # seconds to live


class HBaseStore(Store):
    def __init__(self, location: str) -> None:
        address = Address.parse(location)
        self.location = str(address)
        self.manifest_name = f"The manifest of {address}"
        self.cache_bytes = int(address.parameters.cache * 1e6)
        self.traffic = Traffic()
        self._url = location
        self._parameters = address.parameters
        self._client = Client(address)
        self._registry = Registry(self._client, address.parameters.grace)
        self._lease: Lease | None = None

    @property
    def address(self) -> str:
        return self._url

    def read_manifest(self) -> bytes | None:
        with suppress(NoTableError):
            for _ in range(2):  # a first build may be published in between
                self.traffic.round_trips += 1
                packed, _ = self._client.get_cell(HEAD, MANIFEST)
                if packed is not None:
                    with suppress(zlib.error):
                        return zlib.decompress(packed)
                    break
                if not self._registry.has_had_an_index():
                    return None
            raise damaged(self.location, f"{self.manifest_name} is missing or damaged")
        return None

    def open(self, blob: Blob) -> Pages:
        return FetchedPages(self._client, blob, self.location, self.traffic)

    @contextmanager
    def pinned(self) -> Iterator[None]:
        if self.read_manifest() is None:  # nothing is written to a table that is no index
            yield
            return
        with pinned(self._client, max(self._parameters.grace, self._parameters.lease)):
            yield

    def holds_other_data(self) -> bool:
        with suppress(NoTableError):
            return bool(self._client.scan(b"", None, 1, has_values=False)) and not self._client.get([HEAD])
        return False

    @contextmanager
    def lease(self, patience: float) -> Iterator[None]:
        try:
            family = self._client.families().get(FAMILY)
            if not family or family["time_to_live"] not in _FOR_EVER:
                raise LocationError(f"{self.location} needs a column family 'd' whose cells never expire. Add one.")
        except NoTableError:
            self._client.create_table()
        lease = Lease(self._client, self._parameters.lease)
        if not lease.acquire(patience):
            raise self.busy()
        self._lease = lease
        try:
            yield
        finally:
            lease.release()

    def write(self, key: str, pages: Iterable[Page]) -> Blob:
        return self.join(key, [], pages)

    def write_part(self, key: str, first: int, pages: Iterable[Page]) -> PageTable:
        self._registry.add(key)
        rows = Rows(key)
        sizes = list[int]()
        names = bytearray()
        batch: dict[bytes, Cells] = {}
        batch_bytes = 0
        sent = deque[Future[None]]()
        try:
            for name, content in with_names(pages):
                address = first + len(sizes) if name == NO_NAME else name
                sizes.append(len(content))
                names += name
                for column, value in rows.cells_of(address, content).items():
                    batch.setdefault(rows.key_of(address), {})[column] = value
                    batch_bytes += len(value)
                    if batch_bytes >= _PUT_BYTES:
                        sent.append(call_pool().submit(self._client.put, batch))
                        batch = {}
                        batch_bytes = 0
                        if len(sent) > _PUTS_AT_ONCE:
                            sent.popleft().result()
            self._client.put(batch)
        finally:
            wait(sent)  # or rows could arrive after a failed change has been cleared away
        for put in sent:
            put.result()
        return PageTable(np.array(sizes, np.int64), np.frombuffer(names, np.uint8).reshape(-1, NAME_BYTES))

    def join(self, key: str, parts: Sequence[PageTable], rest: Iterable[Page]) -> Blob:
        last = self.write_part(key, sum(len(part.sizes) for part in parts), rest)
        sizes, names = map(np.concatenate, zip(*parts, last, strict=True))
        rows = Rows(key)
        has_names = bool(names.any())
        table = PageTable(sizes, names if has_names else names[:0])
        self._client.put({rows.key_of(TABLE): rows.cells_of(TABLE, table.to_page())})
        return Blob(key, int(sizes.sum()), len(sizes), has_names)

    def publish(self, manifest: bytes) -> None:
        assert self._lease
        self._registry.before_publishing(manifest)
        try:
            # An attempt may have succeeded without its reply arriving, and the lease been lost before the retry.
            is_published = (
                self._lease.put_if_held(MANIFEST, zlib.compress(manifest)) or self.read_manifest() == manifest
            )
        except LocationError as error:
            raise LocationError(
                f"The change may or may not have been made: look before you repeat it. {error}"
            ) from error
        if not is_published:
            raise LocationError(
                f"Another writer took over {self.location} after this one had been silent for "
                f"{self._parameters.lease:g} seconds, so this change was not made. Make it again."
            )

    def discard_all_but(self, keys: set[str]) -> None:
        assert self._lease
        self._registry.discard_all_but(keys, self._lease)
