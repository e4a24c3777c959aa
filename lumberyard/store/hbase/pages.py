"""Fetching pages from HBase, by a few multi-gets at once, into memory that is taken only as pages arrive."""

import time
from collections import deque
from collections.abc import Sequence
from itertools import groupby, islice, pairwise
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np

from lumberyard._util.arrays import Floats, Ints
from lumberyard.store.base import damaged
from lumberyard.store.hbase.client import CALLS_AT_ONCE, Cells, Client, call_pool
from lumberyard.store.hbase.room import Disk, DiskRoom, MemoryRoom
from lumberyard.store.hbase.rows import TABLE, PageTable, Rows
from lumberyard.store.pages import Blob, Pages, Traffic, addresses_of

# The size of one multi-get.
_FEWEST_BYTES = 1 << 19
_MOST_BYTES = 1 << 22
_MOST_ROWS = 1000
_CLAIM_SECONDS = 1.0  # for which a page that one thread has asked for is left to it
_LOOKING_SECONDS = 0.001


class _Request(NamedTuple):
    pages: "FetchedPages"
    number: int  # or -1 for the blob's page table
    address: int | bytes
    row: bytes


class FetchedPages(Pages):
    _located: Ints  # once `locate` is called: the edges that are known, and -1 for the others

    def __init__(self, client: Client, blob: Blob, location: str, traffic: Traffic, disk: Disk | None) -> None:
        self._client = client
        self._location = location
        self._all_traffic = traffic
        self._room = disk.room_for(blob) if disk else MemoryRoom(blob.size)
        self.rows = Rows(blob.key)
        self._table: tuple[Ints, PageTable] | None = None
        self._claims: dict[int, float] = {}  # until when, for each page that has been asked for and has not come
        super().__init__(blob, self._room.data)

    @property
    def edges(self) -> Ints:
        if self._table is None and "_located" in vars(self):
            return self._located
        return (self._table or self._known_table(Traffic()))[0]

    def locate(self, first: int, edges: Ints) -> None:
        if "_located" not in vars(self):  # of threads that come here at once, one makes the array for all
            vars(self).setdefault("_located", np.full(self.blob.pages + 1, -1))
        self._located[first : first + len(edges)] = edges

    def addresses(self, numbers: Ints, traffic: Traffic | None = None) -> Sequence[int | bytes]:
        is_last = len(numbers) == 1 and numbers[0] == self.blob.pages - 1
        has_names = self.blob.has_names and not is_last
        return addresses_of(numbers, self._known_table(traffic or Traffic())[1].names if has_names else None)

    def notice_changes(self) -> None:
        """Do nothing, since nobody else can alter this process's copy of the bytes."""

    def take_over(self, other: Self, numbers: Ints, times: Floats) -> None:
        self._table = other._table
        if "_located" in vars(other):
            self.locate(0, other._located)
        super().take_over(other, numbers, times)
        self._room.seal(numbers, self.edges)

    def _put(self, start: int, content: memoryview) -> None:
        self._room.put(start, content)

    @classmethod
    def fetch(cls, wants: Sequence[tuple[Self, Ints]], traffic: Traffic) -> None:
        """Fetch the pages. A blob's page table comes along with them, or before them if it must supply their names."""
        wants = [(pages, pages._not_inherited(numbers, traffic)) for pages, numbers in wants]
        requests = list[_Request]()
        size = 0
        for pages, numbers in wants:
            addresses = pages.addresses(numbers, traffic) if len(numbers) else []
            requests += map(pages._request, numbers.tolist(), addresses)
            size += len(numbers) * pages.blob.size // pages.blob.pages
        unlocated = dict.fromkeys(pages for pages, numbers in wants if not pages._has_edges(numbers))
        tables = [pages._request(-1, TABLE) for pages in unlocated]
        if not (requests or tables):
            return
        calls = max(min(size // _FEWEST_BYTES, CALLS_AT_ONCE), size // _MOST_BYTES, len(requests) // _MOST_ROWS, 1)
        group_size = -(-len(requests) // calls) or 1
        first_blob = wants[0][0]
        groups = [requests[start : start + group_size] for start in range(0, len(requests), group_size)] or [[]]
        groups[0] = tables + groups[0]
        fetched = _get_and_keep(first_blob._client, groups)
        for counter in (traffic, first_blob._all_traffic):
            counter.round_trips += 1
            counter.bytes_fetched += fetched

    def _not_inherited(self, numbers: Ints, traffic: Traffic) -> Ints:
        """Return those of these pages that an earlier process has not left on the disk."""
        if not (isinstance(self._room, DiskRoom) and self._room.was_inherited and len(numbers)):
            return numbers
        edges, _ = self._known_table(traffic)
        are_sound = self._room.are_sound(numbers, edges)
        inherited_bytes = int(np.diff(edges)[numbers[are_sound]].sum())
        self._all_traffic.bytes_fetched += inherited_bytes  # by which the cache is weighed
        return numbers[~are_sound]

    def _has_edges(self, numbers: Ints) -> bool:
        if self._table is None and "_located" in vars(self) and len(numbers):
            return bool(min(self._located[numbers].min(), self._located[numbers + 1].min()) >= 0)
        return self._table is not None

    def _request(self, number: int, address: int | bytes) -> _Request:
        return _Request(self, number, address, self.rows.key_of(address))

    def _known_table(self, traffic: Traffic) -> tuple[Ints, PageTable]:
        if self._table is None:
            self.fetch([(self, np.empty(0, np.int64))], traffic)
        assert self._table
        return self._table

    def _claim(self, number: int) -> bool:
        """Return whether the caller should fetch this page. If two threads are both told so, no harm is done."""
        if number >= 0:
            if self.ready[number] or self._is_coming(number):
                return False
            self._claims[number] = time.monotonic() + _CLAIM_SECONDS
        return True

    def _is_coming(self, number: int) -> bool:
        return number in self._claims and time.monotonic() < self._claims.get(number, 0)

    def _keep(self, requests: list[_Request], rows: dict[bytes, Cells]) -> int:
        """Verify some fetched rows, store their contents, and return their size in bytes."""
        contents = [self._content_of(request, rows.get(request.row)) for request in requests]
        numbers = [request.number for request in requests]
        if numbers[0] < 0:
            table = PageTable.from_page(contents[0])
            self._table = np.cumulative_sum(table.sizes, include_initial=True), table
        # Neighbours are put together, since a file takes one large write in a fraction of the time of many small ones.
        firsts = [row for row, number in enumerate(numbers) if number == 0 or not row or number != numbers[row - 1] + 1]
        for first, stop in pairwise([*firsts, len(numbers)]):
            if numbers[first] >= 0:
                self._room.put(int(self.edges[numbers[first]]), *contents[first:stop])
        if stored := sorted(number for number in numbers if number >= 0):
            self._room.seal(np.array(stored), self.edges)
            self.ready[stored] = True
            for number in stored:
                self._claims.pop(number, None)
        return sum(map(len, contents))

    def _content_of(self, request: _Request, cells: Cells | None) -> memoryview:
        content = None if cells is None else self.rows.content_of(request.address, cells)
        if content is None:
            self._claims.clear()
            what = f"page {request.number}" if request.number >= 0 else "the table"
            fault = "fails its checksum"
            if cells is None:
                fault = "is missing. If the index has changed since it was opened, refresh it. If not, it is damaged"
            raise damaged(self._location, f"{self._location}: {what} of {self.blob.key} {fault}", self.blob.key)
        return content


def _get_and_keep(client: Client, groups: list[list[_Request]]) -> int:
    """Fetch each group in one call, and return the bytes. Pages that another thread has just asked for are left to it.

    Without that, searches of a cold cache that need the same pages would each fetch them all.
    """
    awaited = list[_Request]()

    def get(group: list[_Request]) -> tuple[list[_Request], dict[bytes, Cells]]:
        own = list[_Request]()
        for request in group:
            (own if request.pages._claim(request.number) else awaited).append(request)
        return own, client.get([request.row for request in own])

    # This thread copies each answer in while the next few are on their way.
    fetched = 0
    later = iter(groups[1:])
    coming = deque(call_pool().submit(get, group) for group in islice(later, CALLS_AT_ONCE - 1))
    for group in groups:
        own, rows = get(group) if group is groups[0] else coming.popleft().result()
        coming.extend(call_pool().submit(get, next_group) for next_group in islice(later, 1))
        fetched += sum(pages._keep([*requests], rows) for pages, requests in groupby(own, attrgetter("pages")))
    while any(request.pages._is_coming(request.number) for request in awaited):
        time.sleep(_LOOKING_SECONDS)
    lacking = [request for request in awaited if not request.pages.ready[request.number]]
    again = [lacking[start : start + _MOST_ROWS] for start in range(0, len(lacking), _MOST_ROWS)]
    return fetched + (_get_and_keep(client, again) if again else 0)
