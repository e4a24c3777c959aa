"""Changing the books of marks. As with segments, a new one absorbs the small ones before it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from lumberyard.arrays import Bytes, Ints
from lumberyard.lazy import Values
from lumberyard.snapshot.marks import BookDirectory, MarkBook, encode_marks
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Blob, Store
from lumberyard.store.packing import pack
from lumberyard.timing.clock import SAMPLE
from lumberyard.write.transaction import new_key

_BOOK_PAGES = 1024  # about the most, which bounds the memory of a change
_TIER_RATIO = 4
_NO_MARKS, _NO_BREAKS = np.empty((0, 3), np.int64), np.empty((0, 2), np.int64)


def write_marks(
    store: Store,
    snapshot: Snapshot,
    added: Sequence[tuple[int, Sequence[Values], Ints]] = (),
    dropped_from: Mapping[int, int] | None = None,
) -> tuple[Blob, ...]:
    """`added` has series' ids, marks and breaks. `dropped_from` has the sample from which a series loses the old."""
    size, kept = snapshot.settings.page_marks, {one: (0, stop) for one, stop in (dropped_from or {}).items()}
    breaks = np.concatenate([_NO_BREAKS, *(_with_id(series, samples) for series, _, samples in added if len(samples))])
    new = [(series, part) for series, parts, _ in added for part in parts]
    books, absorbed = list(zip(snapshot.manifest.marks, snapshot.mark_books, strict=True)), list[MarkBook]()
    pages = sum(len(part) for _, part in new) // size + 1
    while (new or len(breaks)) and books and books[-1][0].pages < min(_TIER_RATIO * pages, _BOOK_PAGES - pages):
        pages += books[-1][0].pages - 1
        absorbed.insert(0, books.pop()[1])

    blobs = [blob for old, book in books for blob in _trimmed(store, old, book, kept, size)]
    old_marks = (_within(marks, kept) for book in absorbed for marks in book)
    breaks = np.concatenate([*(_within(book.directory.breaks, kept) for book in absorbed), breaks])
    return (*blobs, *_write_books(store, chain(old_marks, (_with_id(*one) for one in new)), breaks, size))


def without_stale_marks(store: Store, snapshot: Snapshot) -> tuple[Blob, ...]:
    """Return the books without the marks that time only trimmed samples."""
    kept = {}
    for listing in snapshot.catalogue if snapshot.mark_books else ():
        if listing.clock and listing.clock.has_marks and len(oldest := snapshot.oldest_needed_mark(listing.first_id)):
            kept[listing.first_id] = (int(oldest[0, SAMPLE]), listing.length)
    books, size = zip(snapshot.manifest.marks, snapshot.mark_books, strict=True), snapshot.settings.page_marks
    return tuple(blob for old, book in books for blob in _trimmed(store, old, book, kept, size))


def _with_id(series: int, rows: Values) -> Ints:
    return np.column_stack([np.full(len(rows), series), np.asarray(rows)])


def _within(rows: Ints, kept: Mapping[int, tuple[int, int]]) -> Ints:
    """The rows of (series, sample, ...) that are in their series' range of samples, if it has one."""
    ids, owners = np.unique(rows[:, 0], return_inverse=True)
    starts, stops = np.array([kept.get(one, (0, 2**62)) for one in ids.tolist()], np.int64).reshape(-1, 2)[owners].T
    return rows[(starts <= rows[:, 1]) & (rows[:, 1] < stops)]


def _trimmed(store: Store, blob: Blob, book: MarkBook, kept: Mapping[int, tuple[int, int]], size: int) -> list[Blob]:
    if not kept or kept.keys().isdisjoint(book.directory.series.tolist()):
        return [blob]
    marks, breaks = np.concatenate([_NO_MARKS, *book]), book.directory.breaks
    left = _within(marks, kept), _within(breaks, kept)
    is_same = (len(left[0]), len(left[1])) == (len(marks), len(breaks))
    return [blob] if is_same else list(_write_books(store, left[:1], left[1], size))


def _write_books(store: Store, parts: Iterable[Ints], breaks: Ints, size: int) -> Iterator[Blob]:
    """Each series' marks must come in order."""
    waiting, count = [_NO_MARKS], 0
    for part in parts:
        waiting.append(part)
        count += len(part)
        if count >= size * _BOOK_PAGES:
            yield store.write(new_key("marks"), _book_pages(np.concatenate(waiting), _NO_BREAKS, size))
            waiting, count = [_NO_MARKS], 0
    if count or len(breaks):
        yield store.write(new_key("marks"), _book_pages(np.concatenate(waiting), breaks, size))


def _book_pages(marks: Ints, breaks: Ints, size: int) -> Iterator[Bytes]:
    marks = marks[marks[:, 0].argsort(kind="stable")]
    for first in range(0, len(marks), size):
        yield encode_marks(marks[first : first + size])
    yield pack(BookDirectory(marks[::size].T, np.union1d(marks[:, 0], breaks[:, 0]), breaks)._asdict())
