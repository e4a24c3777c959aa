"""The list of an index's segments, which is read and written only where a question or a change touches it.

The manifest itself holds the records of the last few segments, which appends keep replacing. The others stand on
*shelves*: the nodes of a B-tree, each a small blob. A shelf's entry has the boxes that cover all that is under it.
A change writes new shelves along the paths to the records that it touches, and shares the rest.
"""

import json
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, compress
from operator import eq
from typing import Any, overload

import numpy as np

from lumberyard._util.arrays import Bytes, Ints
from lumberyard.store.base import Store
from lumberyard.store.boxes import Box, cover, touch
from lumberyard.store.pages import Blob, Pages, Traffic, Want, require_together
from lumberyard.store.segment_record import SegmentRecord

SHELF_SIZE = 24  # entries. Three levels hold 13,824 segments.
_MOST_RECENT = 6
_FEW = 2  # segments, which need no shelf even if they are full

WriteShelf = Callable[[Bytes], Blob]
Entry = Any  # a `Shelf` or a `SegmentRecord`. Both have `boxes` and `reach`.

_remembered = ContextVar[dict[Blob, tuple[Entry, ...]]]("remembered")


@dataclass(eq=False)
class Shelf:
    """A node of the tree. It has its `blob` once it is stored, and its `entries` once it is read."""

    blob: Blob | None
    height: int  # 0 if its entries are records, and otherwise one more than theirs
    count: int  # of the segments under it
    reach: int
    boxes: tuple[Box, ...]
    entries: tuple[Entry, ...] = field(default=(), repr=False)
    pages: Pages | None = field(default=None, repr=False)  # its blob, between being asked for and being read
    # In a root, once they are asked for: the records under it, each with its position, by their keys.
    by_key: dict[str, tuple[int, SegmentRecord]] | None = field(default=None, repr=False)

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> "Shelf":
        height = entries[0].height + 1 if isinstance(entries[0], Shelf) else 0
        count = sum(entry.count for entry in entries) if height else len(entries)
        boxes = cover(np.array([box for entry in entries for box in entry.boxes]))
        return cls(None, height, count, max(entry.reach for entry in entries), boxes, tuple(entries))

    @classmethod
    def from_json(cls, fields: list[Any]) -> "Shelf":
        blob, height, count, reach, boxes = fields
        return cls(Blob(*blob), height, count, reach, tuple(map(tuple, boxes)))

    def to_json(self) -> list[Any]:
        return [self.blob, self.height, self.count, self.reach, self.boxes]

    def save(self, write: WriteShelf) -> None:
        """Write this shelf and those under it, unless they are stored."""
        if self.blob is None:
            if self.height:
                for shelf in self.entries:
                    shelf.save(write)
            text = json.dumps([entry.to_json() for entry in self.entries])
            self.blob = write(np.frombuffer(zlib.compress(text.encode()), np.uint8))
            _remembered.get({})[self.blob] = self.entries


@contextmanager
def remembering_shelves() -> Iterator[None]:
    """During the block, this thread reads no shelf that it has read or written in it, whichever manifest names it."""
    token = _remembered.set({})
    try:
        yield
    finally:
        _remembered.reset(token)


def read_shelves(store: Store, shelves: Iterable[Shelf], traffic: Traffic) -> None:
    """Give the shelves their entries, in one round trip."""
    remembered = _remembered.get({})
    unread = []
    for shelf in shelves:
        if shelf.blob and not shelf.entries:
            shelf.entries = remembered.get(shelf.blob, ())
            unread += [] if shelf.entries else [(shelf, shelf.pages or store.open(shelf.blob))]
    require_together([(pages, slice(None)) for _, pages in unread], traffic)
    for shelf, pages in unread:
        parse = Shelf.from_json if shelf.height else SegmentRecord.from_json
        shelf.entries = remembered[pages.blob] = tuple(map(parse, json.loads(zlib.decompress(pages.data.data))))
        shelf.pages = None


def blobs_only_under(store: Store, first: Shelf | None, second: Shelf | None) -> tuple[set[Blob], set[Blob]]:
    """Return the blobs that only the first tree names, and those that only the second does.

    The shelves that they share are not read.
    """
    sides = [[shelf] if shelf else [] for shelf in (first, second)]
    blobs: list[set[Blob]] = [set(), set()]
    while any(sides):
        shared = {shelf.blob for shelf in sides[0]} & {shelf.blob for shelf in sides[1]}
        height = max(side[0].height for side in sides if side)
        for number, side in enumerate(sides):
            if side and side[0].height == height:
                own = [shelf for shelf in side if shelf.blob is None or shelf.blob not in shared]
                read_shelves(store, own, Traffic())
                entries = [entry for shelf in own for entry in shelf.entries]
                blobs[number].update(shelf.blob for shelf in own if shelf.blob)
                if not height:
                    blobs[number].update(blob for record in entries for blob in record.blobs())
                sides[number] = entries if height else []
    return blobs[0] - blobs[1], blobs[1] - blobs[0]


def _touching(entries: Sequence[Entry], boxes: Ints) -> list[Entry]:
    """Return the entries that may hold a sample of the boxes."""
    if not entries:
        return []
    owners = [number for number, entry in enumerate(entries) for _ in entry.boxes]
    is_touched = touch(np.array([box for entry in entries for box in entry.boxes]), boxes).tolist()
    return [entries[number] for number in dict.fromkeys(compress(owners, is_touched))]


def _in_shelves(entries: Sequence[Entry]) -> list[Shelf]:
    return [Shelf.of(entries[first : first + SHELF_SIZE]) for first in range(0, len(entries), SHELF_SIZE)]


def _under_one(shelves: Sequence[Shelf]) -> Shelf | None:
    while len(shelves) > 1:
        shelves = _in_shelves(shelves)
    return shelves[0] if shelves else None


class SegmentList(Sequence[SegmentRecord]):
    """The records of all segments, oldest first: those under the `root` shelf, and then the `recent` ones."""

    def __init__(self, recent: Iterable[SegmentRecord], root: Shelf | None = None, store: Store | None = None) -> None:
        self.recent = tuple(recent)
        self.root = root
        self._store = store  # from which the shelves are read

    def __len__(self) -> int:
        return len(self.recent) + (self.root.count if self.root else 0)

    @overload
    def __getitem__(self, position: int) -> SegmentRecord: ...
    @overload
    def __getitem__(self, position: slice) -> tuple[SegmentRecord, ...]: ...
    def __getitem__(self, position: int | slice) -> SegmentRecord | tuple[SegmentRecord, ...]:
        return self._all[position]

    def __iter__(self) -> Iterator[SegmentRecord]:
        return iter(self._all)

    def __reversed__(self) -> Iterator[SegmentRecord]:
        """Yield the records from the last back, reading shelves only as they are reached."""
        waiting: list[Entry] = [*filter(None, [self.root]), *self.recent]
        while waiting:
            entry = waiting.pop()
            if isinstance(entry, Shelf):
                waiting += self._entries_of([entry])
            else:
                yield entry

    def __eq__(self, other: object) -> bool:
        if isinstance(other, SegmentList) and self.has_shelves_of(other):
            return self.recent == other.recent
        return isinstance(other, Sequence) and len(self) == len(other) and all(map(eq, reversed(self), reversed(other)))

    __hash__ = None  # type: ignore[assignment]

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the records themselves, since a store cannot be pickled."""
        return SegmentList, (self._all,)

    @property
    def reach(self) -> int:
        return max((entry.reach for entry in (*self.recent, self.root) if entry), default=0)

    def has_shelves_of(self, other: "SegmentList") -> bool:
        if self.root and other.root and self.root.blob:
            return self.root.blob == other.root.blob
        return self.root is other.root

    def share_shelves_with(self, earlier: "SegmentList") -> None:
        """If an earlier list has the same shelves, use what it has read of them."""
        if self.has_shelves_of(earlier):
            self.root = earlier.root

    def touching(self, boxes: Ints, traffic: Traffic) -> list[SegmentRecord]:
        """Return, in order, the records of the segments that may hold a sample of the boxes."""
        entries: list[Entry] = [self.root] if self.root else []
        while entries and isinstance(entries[0], Shelf):
            entries = self._entries_of(_touching(entries, boxes), traffic)
        return _touching([*entries, *self.recent], boxes)

    def with_keys(self, keys: Collection[str]) -> list[SegmentRecord]:
        """Return, in order, the records whose samples have these keys. Only a root's first call reads all shelves."""
        shelved = []
        if root := self.root:
            if root.by_key is None:
                root.by_key = {one.samples.key: (number, one) for number, one in enumerate(self[: root.count])}
            shelved = [record for _, record in sorted(filter(None, map(root.by_key.get, keys)))]
        return [*shelved, *(record for record in self.recent if record.samples.key in keys)]

    def unread_shelves(self) -> list[Want]:
        """Return the pages of the highest shelves that have not been fetched, so that they can share another's trip."""
        level = [self.root] if self.root else []
        while level and self._store:
            wants: list[Want] = []
            for shelf in level:
                if shelf.blob and not shelf.entries:
                    pages = shelf.pages = shelf.pages or self._store.open(shelf.blob)
                    wants += [] if pages.complete else [(pages, slice(None))]
            if wants:
                return wants
            level = self._entries_of(level) if level[0].height else []
        return []

    def shelves(self) -> Iterator[Shelf]:
        level = [self.root] if self.root else []
        while level:
            yield from level
            level = self._entries_of(level) if level[0].height else []

    def edited(
        self, changes: Sequence[tuple[SegmentRecord, SegmentRecord | None]], added: Iterable[SegmentRecord] = ()
    ) -> "SegmentList":
        """Return the list with some records replaced by others or by none, and with more at its end."""
        replacements = {old.samples: new for old, new in changes}
        recent = _replaced(self.recent, replacements)
        recent_blobs = {record.samples for record in self.recent}
        boxes = np.array([old.boxes[0] for old, _ in changes if old.samples not in recent_blobs])
        root = self._edited(self.root, replacements, boxes) if self.root and len(boxes) else self.root
        while root and root.height and len(root.entries) == 1:
            root = root.entries[0]
        return SegmentList([*recent, *added], root, self._store)

    def shelved(self, before: "SegmentList", capacity: int, store: Store, write: WriteShelf) -> "SegmentList":
        """Return the list as it is published, with all shelves stored. It shares what it can with the one `before`.

        A record never returns from a shelf, since readers guard the blobs of the two in different ways.
        """
        root = self.root
        recent = self.recent
        if before.root and self._store is None:  # it was made from a plain sequence
            root = _under_one(before._leaves_for(recent))
            recent = ()
        elif root or len(recent) > _FEW:
            full = [number + 1 for number, record in enumerate(recent) if 2 * record.length > capacity]
            count = max(full, default=0)
            if len(recent) - count > _MOST_RECENT:
                count = len(recent) - _MOST_RECENT // 2
            if count:
                root = _under_one(self._extended(root, recent[:count]) if root else _in_shelves(recent[:count]))
                recent = recent[count:]
        if root:
            root.save(write)
        return SegmentList(recent, root, store)

    @cached_property
    def _all(self) -> tuple[SegmentRecord, ...]:
        return *self._entries_of([shelf for shelf in self.shelves() if not shelf.height]), *self.recent

    def _entries_of(self, shelves: Sequence[Shelf], traffic: Traffic | None = None) -> list[Entry]:
        if self._store:
            read_shelves(self._store, shelves, traffic or Traffic())
        return [*chain.from_iterable(shelf.entries for shelf in shelves)]

    def _edited(self, shelf: Shelf, replacements: Mapping[Blob, SegmentRecord | None], boxes: Ints) -> Shelf | None:
        old = self._entries_of([shelf])
        if shelf.height:
            touched = _touching(old, boxes)
            new = [*filter(None, (self._edited(one, replacements, boxes) if one in touched else one for one in old))]
        else:
            new = _replaced(old, replacements)
        if new == old:
            return shelf
        return Shelf.of(new) if new else None

    def _extended(self, shelf: Shelf, records: Sequence[SegmentRecord]) -> list[Shelf]:
        """Return shelves of this one's height that hold its records and then these."""
        entries = self._entries_of([shelf])
        if shelf.height:
            return _in_shelves([*entries[:-1], *self._extended(entries[-1], records)])
        return [shelf, *_in_shelves(records)] if len(entries) == SHELF_SIZE else _in_shelves([*entries, *records])

    def _leaves_for(self, records: tuple[SegmentRecord, ...]) -> list[Shelf]:
        """Return the lowest shelves for these records, among them those of this list that still fit."""
        stored = [shelf for shelf in self.shelves() if not shelf.height]
        self._entries_of(stored)
        by_first = {shelf.entries[0].samples: shelf for shelf in stored}
        leaves = list[Shelf]()
        done = position = 0
        while position < len(records):
            shelf = by_first.get(records[position].samples)
            if shelf and records[position : position + shelf.count] == shelf.entries:
                leaves += [*_in_shelves(records[done:position]), shelf]
                done = position = position + shelf.count
            else:
                position += 1
        return leaves + _in_shelves(records[done:])


def _replaced(records: Iterable[SegmentRecord], replacements: Mapping[Blob, SegmentRecord | None]) -> list[Entry]:
    return [*filter(None, (replacements.get(record.samples, record) for record in records))]
