"""Changing the books of marks. As with segments, a new one absorbs the small ones before it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from lumberyard._util.arrays import Bytes, Ints
from lumberyard._util.lazy import Values
from lumberyard.snapshot.anchors import AnchorDirectory, AnchorTable, encode_anchors
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Blob, Store
from lumberyard.store.packing import pack
from lumberyard.timing.clock import SAMPLE
from lumberyard.write.transaction import new_key

_TABLE_PAGES = 1024  # about the most, which bounds the memory of a change
_TIER_RATIO = 4
_NO_ANCHORS, _NO_BREAKS = np.empty((0, 3), np.int64), np.empty((0, 2), np.int64)


def write_anchors(
    store: Store,
    snapshot: Snapshot,
    added: Sequence[tuple[int, Sequence[Values], Ints]] = (),
    dropped_from: Mapping[int, int] | None = None,
) -> tuple[Blob, ...]:
    """`added` has series' ids, marks and breaks. `dropped_from` has the sample from which a series loses the old."""
    size = snapshot.settings.page_marks
    kept = {one: (0, stop) for one, stop in (dropped_from or {}).items()}
    breaks = np.concatenate([_NO_BREAKS, *(_with_id(series, samples) for series, _, samples in added if len(samples))])
    new = [(series, part) for series, parts, _ in added for part in parts]
    tables = list(zip(snapshot.manifest.marks, snapshot.anchor_tables, strict=True))
    absorbed = list[AnchorTable]()
    pages = sum(len(part) for _, part in new) // size + 1
    while (new or len(breaks)) and tables and tables[-1][0].pages < min(_TIER_RATIO * pages, _TABLE_PAGES - pages):
        pages += tables[-1][0].pages - 1
        absorbed.insert(0, tables.pop()[1])

    blobs = [blob for old, table in tables for blob in _trimmed(store, old, table, kept, size)]
    old_anchors = (_within(anchors, kept) for table in absorbed for anchors in table)
    breaks = np.concatenate([*(_within(table.directory.breaks, kept) for table in absorbed), breaks])
    return (*blobs, *_write_tables(store, chain(old_anchors, (_with_id(*one) for one in new)), breaks, size))


def without_stale_anchors(store: Store, snapshot: Snapshot) -> tuple[Blob, ...]:
    """Return the books without the marks that time only trimmed samples."""
    kept = {}
    for listing in snapshot.catalogue if snapshot.anchor_tables else ():
        if (
            listing.clock
            and listing.clock.has_anchors
            and len(oldest := snapshot.oldest_needed_anchor(listing.first_id))
        ):
            kept[listing.first_id] = (int(oldest[0, SAMPLE]), listing.length)
    tables = zip(snapshot.manifest.marks, snapshot.anchor_tables, strict=True)
    size = snapshot.settings.page_marks
    return tuple(blob for old, table in tables for blob in _trimmed(store, old, table, kept, size))


def _with_id(series: int, rows: Values) -> Ints:
    return np.column_stack([np.full(len(rows), series), np.asarray(rows)])


def _within(rows: Ints, kept: Mapping[int, tuple[int, int]]) -> Ints:
    """The rows of (series, sample, ...) that are in their series' range of samples, if it has one."""
    ids, owners = np.unique(rows[:, 0], return_inverse=True)
    starts, stops = np.array([kept.get(one, (0, 2**62)) for one in ids.tolist()], np.int64).reshape(-1, 2)[owners].T
    return rows[(starts <= rows[:, 1]) & (rows[:, 1] < stops)]


def _trimmed(
    store: Store, blob: Blob, table: AnchorTable, kept: Mapping[int, tuple[int, int]], size: int
) -> list[Blob]:
    if not kept or kept.keys().isdisjoint(table.directory.series.tolist()):
        return [blob]
    anchors = np.concatenate([_NO_ANCHORS, *table])
    breaks = table.directory.breaks
    left = _within(anchors, kept), _within(breaks, kept)
    is_same = (len(left[0]), len(left[1])) == (len(anchors), len(breaks))
    return [blob] if is_same else list(_write_tables(store, left[:1], left[1], size))


def _write_tables(store: Store, parts: Iterable[Ints], breaks: Ints, size: int) -> Iterator[Blob]:
    """Each series' marks must come in order."""
    waiting = [_NO_ANCHORS]
    count = 0
    for part in parts:
        waiting.append(part)
        count += len(part)
        if count >= size * _TABLE_PAGES:
            yield store.write(new_key("marks"), _table_pages(np.concatenate(waiting), _NO_BREAKS, size))
            waiting = [_NO_ANCHORS]
            count = 0
    if count or len(breaks):
        yield store.write(new_key("marks"), _table_pages(np.concatenate(waiting), breaks, size))


def _table_pages(anchors: Ints, breaks: Ints, size: int) -> Iterator[Bytes]:
    anchors = anchors[anchors[:, 0].argsort(kind="stable")]
    for first in range(0, len(anchors), size):
        yield encode_anchors(anchors[first : first + size])
    yield pack(AnchorDirectory(anchors[::size].T, np.union1d(anchors[:, 0], breaks[:, 0]), breaks)._asdict())
