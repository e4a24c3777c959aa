"""The `Store` that keeps an index in an HBase table."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from lumberyard.errors import LocationError
from lumberyard.store.base import Store, Tenure, Turnover, damaged
from lumberyard.store.hbase.address import Address
from lumberyard.store.hbase.client import Client, NoTableError, RefusalError
from lumberyard.store.hbase.journal import Journal, has_had_an_index, list_without_lease
from lumberyard.store.hbase.lease import HEAD, MANIFEST, Head, Lease
from lumberyard.store.hbase.outbox import BATCH_BYTES, BlobWriter, Outbox, send, size_of
from lumberyard.store.hbase.pages import FetchedPages
from lumberyard.store.hbase.pins import pinned
from lumberyard.store.hbase.records import HBaseRecords
from lumberyard.store.hbase.retired import Retired, column_of, entry_of
from lumberyard.store.hbase.room import Disk
from lumberyard.store.hbase.rows import FAMILY, PageTable
from lumberyard.store.pages import Blob, Page, Pages, Traffic

_FOR_EVER = (-1, 2**31 - 1)  # seconds to live


@dataclass(kw_only=True)
class _Tenure(Tenure):
    lease: Lease
    journal: Journal
    head: Head  # only the holder of the lease can change the manifest, so it need not read it again
    blobs: dict[str, Blob] = field(default_factory=dict)  # that it has finished writing
    is_in_doubt: bool = False  # a manifest was sent, and may yet arrive


class HBaseStore(Store):
    def __init__(self, location: str) -> None:
        address = Address.parse(location)
        self.location = str(address)
        self.manifest_name = f"The manifest of {address}"
        self.cache_bytes = int(address.parameters.cache * 1e6)
        self.traffic = Traffic()
        self._disk: Disk | None = None
        self._url = location
        self._parameters = address.parameters
        self._client = Client(address)
        self._retired = Retired(self._client, address.parameters.grace)
        self._outbox = Outbox()
        self._last_seen: Head | None = None

    @property
    def address(self) -> str:
        return self._url

    @property
    def tenure(self) -> _Tenure | None:
        tenure = super().tenure
        return tenure if isinstance(tenure, _Tenure) else None

    @property
    def records(self) -> HBaseRecords:
        return HBaseRecords(self.location, self._client, self._parameters.lease)

    def read_manifest(self) -> bytes | None:
        with suppress(NoTableError):
            for _ in range(2):  # a first build may be published in between
                packed = self._head().manifest
                if packed is not None:
                    with suppress(zlib.error):
                        return zlib.decompress(packed)
                    break
                if not has_had_an_index(self._client):
                    return None
            raise damaged(self.location, f"{self.manifest_name} is missing or damaged")
        return None

    def open(self, blob: Blob) -> Pages:
        return FetchedPages(self._client, blob, self.location, self.traffic, self._disk)

    def cache_in(self, folder: Path, size: int) -> None:
        self._disk = self._disk or Disk(folder)
        self.cache_bytes = size

    def tidy_cache(self) -> None:
        if self._disk:
            self._disk.tidy()

    @contextmanager
    def pinned(self, writes: bool = False) -> Iterator[Callable[[], None]]:
        if self.read_manifest() is None:  # nothing is written to a table that is no index
            yield lambda: None
            return
        seconds = self._parameters.lease if writes else max(self._parameters.grace, self._parameters.lease)
        with pinned(self._client, seconds, writes) as holds:

            def confirm() -> None:
                if not holds():
                    raise self._overtaken()

            yield confirm

    def holds_other_data(self) -> bool:
        with suppress(NoTableError):
            return bool(self._client.scan(b"", None, 1, has_values=False)) and not self._client.get([HEAD])
        return False

    def holds_leftovers(self) -> bool:
        with suppress(NoTableError):
            return bool(self._client.get([HEAD]))
        return False

    @contextmanager
    def lease(self, patience: float) -> Iterator[Tenure]:
        seen = self._last_seen
        if not (seen and seen.manifest):
            self._prepare_table()
        lease = Lease(self._client, self._parameters.lease)
        head = lease.acquire(patience, seen)
        if head is None:
            raise self.busy()
        journal = Journal(self._client, lease, self._retired)
        tenure = _Tenure(lease.terms.untidy_from == lease.terms.number, lease=lease, journal=journal, head=head)
        self._tenure = tenure
        self._client.at_hand = self._outbox.rows
        try:
            yield tenure
            self.flush()
        finally:
            self._outbox.forget(tenure.written)
            self._client.at_hand = {}
            self._tenure = self._last_seen = None
            lease.release(tenure.has_leftovers)
        with suppress(LocationError):  # the next writer tries again
            rows_written = sum(blob.pages for blob in tenure.blobs.values())
            self._retired.collect_some(head.collected, lease.terms.number, rows_written)

    def write(self, key: str, pages: Iterable[Page]) -> Blob:
        writer = BlobWriter(key)
        batches = writer.batches(0, pages)
        first = next(batches)
        tenure = self.tenure
        if tenure and size_of(first) < BATCH_BYTES:  # so it is also the last
            blob, table = writer.finish([])
            tenure.written.add(key)
            self._outbox.add(key, first | table)
            if self._outbox.is_full:
                self.flush()
        else:
            self._list(key)
            send(self._client, chain([first], batches))
            blob, table = writer.finish([])
            self._client.put(table)
        if tenure:
            tenure.blobs[key] = blob
        return blob

    def write_part(self, key: str, first: int, pages: Iterable[Page]) -> PageTable:
        writer = BlobWriter(key)
        self._list(key)
        send(self._client, writer.batches(first, pages))
        return writer.part()

    def join(self, key: str, parts: Sequence[PageTable], rest: Iterable[Page]) -> Blob:
        last = self.write_part(key, sum(len(part.sizes) for part in parts), rest)
        blob, table = BlobWriter(key).finish([*parts, last])
        self._client.put(table)
        return blob

    def flush(self) -> None:
        self._send_outbox({})

    def publish(self, manifest: bytes, turnover: Turnover | None = None) -> None:
        tenure = self.tenure
        assert tenure
        packed = zlib.compress(manifest)
        self._client.check_fits(packed, self.manifest_name)
        was_tidy = tenure.is_tidy
        tenure.is_tidy = False
        self._send_outbox(tenure.journal.dropped_by(turnover, tenure.written))
        self._replace_manifest(tenure, packed)
        if turnover:
            in_vain = tenure.written - {blob.key for blob in turnover.added}
            entries = {column_of(key): entry_of(tenure.blobs[key]) if key in tenure.blobs else b"" for key in in_vain}
            self._outbox.forget(in_vain | {blob.key for blob in turnover.dropped})
            with suppress(LocationError):  # the change is made, and a sweep will clear up
                tenure.journal.settle(turnover, tenure.written, entries)
                tenure.written.clear()
                tenure.is_tidy = was_tidy

    def sweep(self, keys: set[str]) -> Callable[[], None]:
        tenure = self.tenure
        assert tenure
        if tenure.is_in_doubt:  # the next writer will know, since its lease shuts that manifest out
            return lambda: None
        self._outbox.forget(tenure.written - keys)
        self.flush()
        delete_the_rest = tenure.journal.sweep(keys, tenure.head)
        tenure.written.clear()
        tenure.is_tidy = True
        return delete_the_rest

    def waiting_bytes(self, keys: set[str]) -> int:
        return self._retired.waiting_bytes(self._head().collected)

    def drop(self, patience: float) -> None:
        lease = Lease(self._client, self._parameters.lease)
        try:
            if lease.acquire(patience) is None:
                raise self.busy()
            self._client.delete_table()
        finally:
            lease.release(has_leftovers=True)  # if the table is still there

    def _head(self) -> Head:
        if tenure := self.tenure:
            return tenure.head
        self.traffic.round_trips += 1
        self._last_seen = None  # in case the table has gone
        self._last_seen = head = Head.read(self._client)
        return head

    def _prepare_table(self) -> None:
        try:
            family = self._client.families().get(FAMILY + b":")
            if not family or family.timeToLive not in _FOR_EVER:
                raise LocationError(f"{self.location} needs a column family 'd' whose cells never expire. Add one.")
        except NoTableError:
            self._client.create_table()

    def _list(self, key: str) -> None:
        """List a blob before its first row is sent."""
        if tenure := self.tenure:
            tenure.written.add(key)
            tenure.journal.record([key])
        else:
            list_without_lease(self._client, key)

    def _send_outbox(self, dropped: dict[bytes, bytes]) -> None:
        """List the waiting blobs, along with the entries of those about to be dropped, and then send them."""
        if tenure := self.tenure:
            unsent = self._outbox.unsent
            tenure.journal.record(unsent, dropped)
            self._client.put({row: cells for rows in unsent.values() for row, cells in rows.items()})
            unsent.clear()

    def _replace_manifest(self, tenure: _Tenure, packed: bytes) -> None:
        tenure.is_in_doubt = True
        try:
            # An attempt may have succeeded without its reply arriving, and the lease been lost before the retry.
            is_published = tenure.lease.put_if_held(MANIFEST, packed) or Head.read(self._client).manifest == packed
        except LocationError as error:
            raise LocationError(
                f"The change may or may not have been made: look before you repeat it. {error}"
            ) from error
        tenure.is_in_doubt = False
        if not is_published:
            raise self._overtaken()
        tenure.head = tenure.head._replace(manifest=packed)

    def _overtaken(self) -> LocationError:
        return LocationError(
            f"Another writer took over {self.location} after this one had been silent for "
            f"{self._parameters.lease:g} seconds, so this change was not made. Make it again."
        )


def indexes_at(server: str) -> list[str]:
    """Return the locations of the tables at hbase://host:port that hold an index and may be read."""
    address = Address.parse(server, has_table=False)
    locations = []
    for table in sorted(Client(address).table_names()):
        one = replace(address, table=table)
        with suppress(RefusalError):  # it is disabled, forbidden, or has other column families
            if Head.read(Client(one)).manifest:
                locations.append(str(one))
    return locations
