"""Tables that are looked up by key and changed a few rows at a time, at a cost that hardly grows with their size.

A table is a log-structured merge tree. A change writes one new *run*, which is a blob of sorted rows, and of several
rows with one key the newest counts. A run absorbs the small runs before it, so their number grows as a logarithm.
Each row has fields of a fixed size, the first of which is its key, and any number of bytes of *text*.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Bytes, Ints
from lumberyard._util.intervals import count_up, gather
from lumberyard.store.packing import paginate
from lumberyard.store.pages import Blob, Pages, Traffic, Want, require_together
from lumberyard.store.rmi import key_range, likely_places, train_page
from lumberyard.store.sections import MOST_PAGE_BYTES, Place, Section, keys_of, section_pages

_DELETED = -1  # as the size of a row's text
_NO_TEXT = np.empty(0, np.uint8)
_RATIO = 4  # a run stays if it has this many times the rows of all that follow
_FEW_PAGES = 4  # a run of no more is fetched whole
_FEW_ROWS = 100  # a run of no more has no RMI
# A level's predicted pages are fetched if they are no more than so many for each key, and some bytes to spare.
_PAGES_A_KEY = 1.5
_SPARE_BYTES = 1 << 14


class RunRecord(NamedTuple):
    """The manifest's entry for one run."""

    blob: Blob
    rows: int


def row_dtype(*fields: tuple[str, str]) -> np.dtype[Any]:
    """Return the dtype of a table's rows. The first field is the key: an integer, or a fixed number of bytes."""
    return np.dtype([*fields, ("text_start", "<i8"), ("text_size", "<i4")])


class Rows(NamedTuple):
    """Some rows of a table, in memory. Each row's fields say where in `text` its own text is."""

    fields: Array
    text: Bytes = _NO_TEXT

    @classmethod
    def of(cls, dtype: np.dtype[Any], keys: Array, texts: Sequence[bytes] = ()) -> "Rows":
        """Return rows with these keys and texts, whose other fields are zero."""
        fields = np.zeros(len(keys), dtype)
        keys_of(fields)[:] = keys
        if not texts:
            return cls(fields)
        sizes = np.fromiter(map(len, texts), np.int64, len(texts))
        fields["text_size"] = sizes
        fields["text_start"] = np.cumsum(sizes) - sizes
        return cls(fields, np.frombuffer(b"".join(texts), np.uint8))

    @classmethod
    def deleting(cls, dtype: np.dtype[Any], keys: Array) -> "Rows":
        """Return the rows that delete these keys from a table."""
        rows = cls.of(dtype, keys)
        rows.fields["text_size"] = _DELETED
        return rows

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        """Return the rows of one or more parts, end to end."""
        filled = [part for part in parts if len(part.fields)]
        if len(filled) <= 1:
            return (filled or parts)[0]
        fields = np.concatenate([part.fields.view(np.uint8) for part in filled]).view(filled[0].fields.dtype)
        shifts = np.cumsum([0, *(len(part.text) for part in filled[:-1])])
        fields["text_start"] += shifts.repeat([len(part.fields) for part in filled])
        return cls(fields, np.concatenate([part.text for part in filled]))

    def take(self, numbers: Ints) -> "Rows":
        return Rows(self.fields.take(numbers), self.text)

    def undeleted(self) -> "Rows":
        is_live = self.fields["text_size"] != _DELETED
        return self if is_live.all() else self.take(np.flatnonzero(is_live))

    def texts(self) -> list[bytes]:
        text = self.text.tobytes()
        extents = zip(self.fields["text_start"].tolist(), self.fields["text_size"].tolist(), strict=True)
        return [text[start : start + size] for start, size in extents]

    def packed(self) -> "Rows":
        """Return the rows with only their own texts, in their order. This changes `fields` in place."""
        sizes = np.maximum(self.fields["text_size"], 0, dtype=np.int64)
        text = gather(self.text, self.fields["text_start"], sizes)
        self.fields["text_start"] = np.cumsum(sizes) - sizes
        return Rows(self.fields, text)

    def newest(self, keeps_deletions: bool = False) -> "Rows":
        """Return a copy of the last row of each key, in order of key."""
        keys = keys_of(self.fields)
        order = keys.argsort(kind="stable")
        keys = keys[order]
        is_kept = np.ones(len(keys), np.bool_)
        is_kept[:-1] = keys[:-1] != keys[1:]
        if not keeps_deletions:
            is_kept &= self.fields["text_size"][order] != _DELETED
        return self.take(order[is_kept])


def run_pages(rows: Rows, page_bytes: int) -> Iterator[Bytes]:
    """Yield the pages of a run: a section of its sorted rows, their texts and, unless they are few, their RMI."""
    fields, text = rows.packed()
    yield from section_pages(fields, page_bytes)
    yield from paginate([text], min(page_bytes, MOST_PAGE_BYTES))
    if len(fields) > _FEW_ROWS:
        yield train_page(fields)


class Run:
    """A stored run, opened for reading."""

    def __init__(self, pages: Pages, count: int, dtype: np.dtype[Any], page_bytes: int) -> None:
        self.pages = pages
        self.record = RunRecord(pages.blob, count)
        self._dtype = dtype
        self._page_bytes = min(page_bytes, MOST_PAGE_BYTES)

    @cached_property
    def section(self) -> Section:
        return Section(self.pages, Place(), self._dtype, self.record.rows, self._page_bytes)

    def overview(self) -> Want:
        count = self.pages.blob.pages
        if count <= _FEW_PAGES:
            return self.pages, slice(None)
        top = self.section.stop.pages - 1
        return self.pages, np.array([top, count - 1] if self.predicts else [top])

    def may_hold(self, lows: Array, highs: Array) -> Array:
        """Return False for each range of keys, with both its ends, that is seen to miss the run without a lookup."""
        if not self.predicts:
            return np.ones(len(lows), np.bool_)
        lowest, highest = key_range(self.pages.page(-1, Traffic()), self._dtype[0])
        return (highs >= lowest) & (lows <= highest)

    def likely_pages(self, lows: Array, highs: Array) -> Want:
        """Return the pages that a lookup of these ranges of keys will probably read. The overview must be ready."""
        is_near = self.may_hold(lows, highs)
        firsts, lasts = likely_places(self.pages.page(-1, Traffic()), lows[is_near], highs[is_near])
        levels = list(self.section.pages_above(firsts[:, 0], lasts[:, 0]))
        if text_pages := self.pages.blob.pages - 1 - self.section.stop.pages:
            ends = np.stack([firsts[:, 1], lasts[:, 1]]) // self._page_bytes
            levels.append(tuple(self.section.stop.pages + ends.clip(0, text_pages - 1)))
        most = _PAGES_A_KEY * len(firsts) + _SPARE_BYTES * self.pages.blob.pages / self.pages.blob.size
        chosen = []
        for first_pages, last_pages in levels:
            counts = (last_pages - first_pages + 1).clip(0)
            if counts.sum() <= most:
                chosen.append(count_up(first_pages, counts))
        return self.pages, np.concatenate(chosen)  # the top level is always among them

    @property
    def predicts(self) -> bool:
        """Whether it has an RMI that can save trips. In a folder, a page costs no more for being asked for alone."""
        return self.record.rows > _FEW_ROWS and self.pages.tracks_use and not self.pages.complete

    def all(self, traffic: Traffic) -> Rows:
        self.pages.require(slice(None), traffic)
        return Rows(self.section.all(traffic), self.pages.data[self.section.stop.size :])

    def take(self, numbers: Ints, traffic: Traffic) -> Rows:
        return self.with_texts(self.section.take(numbers, traffic), traffic)

    def with_texts(self, fields: Array, traffic: Traffic) -> Rows:
        """Return copies of stored rows, with their texts."""
        has_text = fields["text_size"] > 0
        if not has_text.any():
            return Rows(fields)
        starts = fields["text_start"][has_text]
        firsts = starts // self._page_bytes
        lasts = (starts + fields["text_size"][has_text] - 1) // self._page_bytes
        self.pages.require(self.section.stop.pages + count_up(firsts, lasts - firsts + 1), traffic)
        return Rows(fields, self.pages.data[self.section.stop.size :]).packed()


class Table:
    """A table's runs, oldest first."""

    def __init__(self, runs: Sequence[Run], dtype: np.dtype[Any], page_bytes: int) -> None:
        self.runs = runs
        self.dtype = dtype
        self._page_bytes = page_bytes
        self._nothing = Rows(np.empty(0, dtype))

    def before(self, position: int) -> "Table":
        """Return the table as it was before the run at this position."""
        return Table(self.runs[:position], self.dtype, self._page_bytes)

    def overview(self, is_all_needed: bool = False) -> list[Want]:
        """Return the pages that a lookup reads first, or all pages."""
        return [(run.pages, slice(None)) if is_all_needed else run.overview() for run in self.runs]

    def likely_pages(self, lows: Array, highs: Array) -> list[Want]:
        """Return the pages of all runs that a lookup of these ranges of keys will probably read, after the overview."""
        lows, highs = (keys.astype(self.dtype[0], copy=False) for keys in (lows, highs))
        return [run.likely_pages(lows, highs) for run in self.runs if run.predicts]

    def find(self, keys: Array, traffic: Traffic) -> tuple[Ints, Rows]:
        """Return the positions of those keys that the table has, in order, and their rows."""
        self._prepare(traffic)
        require_together(self.likely_pages(keys, keys), traffic)
        sought = np.arange(len(keys))
        positions = [sought[:0]]
        parts = [self._nothing]
        for run in reversed(self.runs):
            is_near = run.may_hold(keys[sought], keys[sought])
            near = sought[is_near]
            if not len(near):
                continue
            numbers = np.maximum(run.section.count_below(keys[near], traffic, inclusive=True) - 1, 0)
            fields = run.section.take(numbers, traffic)
            is_found = keys_of(fields) == keys[near]
            (live,) = (is_found & (fields["text_size"] != _DELETED)).nonzero()
            if len(live):
                positions.append(near[live])
                parts.append(run.with_texts(fields.take(live), traffic))
            sought = np.delete(sought, np.flatnonzero(is_near)[is_found])
        if len(parts) <= 2:
            return positions[-1], parts[-1]
        found = np.concatenate(positions)
        order = found.argsort()
        return found[order], Rows.joined(parts).take(order)

    def between(self, low: Any, high: Any, traffic: Traffic) -> Rows:
        """Return the rows with keys from `low` up to `high`, in order. Both may be lists, for several ranges."""
        self._prepare(traffic)
        ends = np.array([low, high], self.dtype[0]).ravel()
        require_together(self.likely_pages(*ends.reshape(2, -1)), traffic)
        parts = [self._nothing]
        for run in self.runs:
            if not run.may_hold(*ends.reshape(2, -1)).any():
                continue
            starts, stops = run.section.count_below(ends, traffic).reshape(2, -1)
            parts.append(run.take(count_up(starts, np.maximum(stops - starts, 0)), traffic))
        return Rows.joined(parts).newest()

    def last(self, traffic: Traffic) -> Rows:
        """Return the row with the highest key, or no row if the table is empty."""
        self._prepare(traffic)
        count = 1
        while True:
            ends = [run.take(np.arange(max(run.record.rows - count, 0), run.record.rows), traffic) for run in self.runs]
            rows = Rows.joined([self._nothing, *ends]).newest()
            # Below the first key that was read of a run, that run may have more to say.
            unread = [
                keys_of(end.fields)[0] for end, run in zip(ends, self.runs, strict=True) if run.record.rows > count
            ]
            if not unread or (len(rows.fields) and keys_of(rows.fields)[-1] >= max(unread)):
                return rows.take(np.arange(len(rows.fields))[-1:])
            count *= 16

    def all(self, traffic: Traffic) -> Rows:
        """Return all rows in order. They may be a view of the stored bytes."""
        self._prepare(traffic, is_all_needed=True)
        if len(self.runs) == 1:
            return self.runs[0].all(traffic).undeleted()
        return Rows.joined([self._nothing, *(run.all(traffic) for run in self.runs)]).newest()

    def with_rows(
        self, changes: Rows, write: Callable[[Iterable[Bytes]], Blob], merges_all: bool = False
    ) -> tuple[RunRecord, ...]:
        """Write a run in which these rows replace any with their keys, and return the records of all runs."""
        kept = list(self.runs)
        absorbed = list[Run]()
        count = len(changes.fields)
        while kept and (merges_all or kept[-1].record.rows < _RATIO * count):
            count += kept[-1].record.rows
            absorbed.insert(0, kept.pop())
        Table(absorbed, self.dtype, self._page_bytes)._prepare(Traffic(), is_all_needed=True)
        rows = Rows.joined([*(run.all(Traffic()) for run in absorbed), changes]).newest(keeps_deletions=bool(kept))
        records = tuple(run.record for run in kept)
        if not len(rows.fields):
            return records
        return *records, RunRecord(write(run_pages(rows, self._page_bytes)), len(rows.fields))

    def _prepare(self, traffic: Traffic, is_all_needed: bool = False) -> None:
        """Make the first pages of all runs ready in one trip, having checked that their files are as they were."""
        for run in self.runs:
            run.pages.notice_changes()
        require_together(self.overview(is_all_needed), traffic)
