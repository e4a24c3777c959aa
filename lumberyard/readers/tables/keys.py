"""Long tables: which columns name the series, and the rows of each."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise

import numpy as np
import polars as pl

from lumberyard.arrays import Ints
from lumberyard.lazy import CHUNK, Scratch, Values, chunks, end_to_end
from lumberyard.readers.tables.cells import Kind, kind_of
from lumberyard.readers.tables.headings import is_identifier, key_rank
from lumberyard.readers.tables.roles import Column

_MOST_NAMES = 1 << 17  # in a column that nothing marks as naming series. More are free text.
_SAMPLED_ROWS = 1 << 20
_BUCKET_ROWS = 4 * CHUNK


@dataclass(eq=False)
class Key:
    """A column of text, with a number for each of its words."""

    column: Column
    is_chosen: bool
    codes: dict[str, int] = field(default_factory=dict)
    parts: list[Values] = field(default_factory=list)

    @property
    def rank(self) -> int:
        return key_rank(self.column.name)

    @property
    def is_free_text(self) -> bool:
        return not self.is_chosen and len(self.codes) > _MOST_NAMES * (64 if self.rank else 1)

    def marker_among_numbers(self) -> str | None:
        """The word that made a column of numbers look like text in its first rows."""
        if self.is_chosen or self.rank or len(self.codes) < 12:
            return None
        words = [word for word in islice(self.codes, 100) if kind_of(word) is Kind.TEXT]
        return words[0] if 0 < len(words) <= 3 and not is_identifier(self.column.name) else None

    def lookalikes(self) -> tuple[str, str] | None:
        """Two words that differ only in case, width, spaces or a full stop."""
        seen: dict[str, str] = {}
        for word in self.codes:
            other = seen.setdefault("".join(unicodedata.normalize("NFKC", word).casefold().split()).rstrip("."), word)
            if other != word:
                return other, word
        return None

    def add(self, cells: pl.Series, scratch: Scratch) -> None:
        if self.is_free_text:
            return
        distinct = cells.unique(maintain_order=True)
        words = distinct.cast(pl.String).str.strip_chars().fill_null("")
        words = words.str.strip_suffix(".0") if cells.dtype.is_float() else words
        codes = [self.codes.setdefault(word, len(self.codes)) for word in words.str.normalize("NFC")]
        if len(codes) == 1:
            self.parts.append(np.broadcast_to(np.uint32(codes[0]), len(cells)))
        else:
            self.parts.append(scratch.keep(cells.replace_strict(distinct, codes, return_dtype=pl.UInt32).to_numpy()))


def telling_keys(keys: Sequence[Key], times: Values) -> list[Key]:
    """The columns that tell apart the rows of one time. A few repeated times are no reason to split a table."""
    varying = [key for key in keys if 1 < len(key.codes) <= len(times) * (0.9 if key.rank else 0.5)]
    varying = sorted((key for key in varying if not key.is_free_text), key=lambda key: (-key.rank, -len(key.codes)))
    if not varying:
        return []
    # All the rows of some of the times.
    share, spread = np.uint64(min(_SAMPLED_ROWS / len(times), 0.999) * 2**64), np.uint64(0x9E3779B97F4A7C15)
    picks = [(chunk.view(np.uint64) * spread < share) | (len(times) <= _SAMPLED_ROWS) for chunk in chunks(times)]
    columns = [times, *(end_to_end(key.parts) for key in varying)]
    sample = pl.DataFrame(
        [np.concatenate([x[pick] for x, pick in zip(chunks(one), picks, strict=True)]) for one in columns]
    )

    def repeats(chosen: list[int]) -> int:
        return len(sample) - sample.select(pl.nth(0, *(1 + number for number in chosen))).n_unique()

    chosen, at_first = list[int](), repeats([])
    left = at_first
    for number in range(len(varying)):
        if left and (fewer := repeats([*chosen, number])) <= left - max(at_first // 10, 1):
            chosen, left = [*chosen, number], fewer
    is_enough = bool(chosen) and (varying[chosen[0]].rank > 0 or at_first >= len(sample) // 5)
    found = sorted((varying[number] for number in chosen), key=lambda key: key.column.number)
    return found if is_enough and left <= at_first // 10 else []


def groups(keys: Sequence[Key], columns: list[Values], scratch: Scratch) -> Iterator[tuple[str, list[Values]]]:
    """Each series' name, in sorted order, and its part of each column. Rows keep their order."""
    names, numbers = list(keys[0].codes), end_to_end(keys[0].parts)
    for key in keys[1:]:
        names, numbers = _combined(names, numbers, key, scratch)
    order = np.array(sorted(range(len(names)), key=names.__getitem__))
    ranks = order.argsort()
    counts = sum(np.bincount(chunk, minlength=len(names)) for chunk in chunks(numbers))[order]  # type: ignore[index]

    # Rows go to buckets of series that fit in memory. A series that does not has a bucket to itself.
    is_large = counts > _BUCKET_ROWS
    opens = np.diff(counts.cumsum() // _BUCKET_ROWS, prepend=-1).astype(bool) | is_large | np.roll(is_large, 1)
    borders = np.append(np.flatnonzero(opens), len(names))
    buckets: list[list[list[Values]]] = [[] for _ in borders[1:]]
    for own_numbers, *rows in zip(*map(chunks, [numbers, *columns]), strict=True):
        own_ranks = ranks[own_numbers]
        by_rank = _stable_order(own_ranks)
        rows = [column[by_rank] for column in (own_ranks, *rows)]
        for bucket, (start, stop) in zip(buckets, pairwise(rows[0].searchsorted(borders)), strict=True):
            if stop > start:
                edges = start + rows[0][start:stop].searchsorted(np.arange(rows[0][start], rows[0][stop - 1] + 2))
                bucket.append(
                    [np.append(rows[0][start], np.diff(edges)), *(scratch.keep(x[start:stop]) for x in rows[1:])]
                )
    for bucket, (first, stop) in zip(buckets, pairwise(borders), strict=True):
        tallies, *own = zip(*bucket, strict=True)
        joined = [end_to_end(column) for column in own]
        if stop - first > 1 and len(bucket) > 1:
            runs = [np.repeat(one[0] + np.arange(len(one) - 1), one[1:]) for one in map(np.asarray, tallies)]
            by_rank = np.concatenate(runs).argsort(kind="stable")
            joined = [scratch.keep(np.asarray(column)[by_rank]) for column in joined]
        edges = [0, *counts[first:stop].cumsum().tolist()]
        for number, rows_of_one in zip(order[first:stop].tolist(), pairwise(edges), strict=True):
            yield names[number], [column[slice(*rows_of_one)] for column in joined]


def _stable_order(ranks: Ints) -> Ints:
    return ranks.astype(np.min_scalar_type(ranks.max())).argsort(kind="stable")  # 16 bits get a radix sort


def _combined(names: list[str], numbers: Values, key: Key, scratch: Scratch) -> tuple[list[str], Values]:
    words, known, parts = list(key.codes), dict[int, int](), []
    for first, second in zip(chunks(numbers), chunks(end_to_end(key.parts)), strict=True):
        pairs, rows = np.unique(first.astype(np.int64) * len(words) + second, return_inverse=True)
        parts.append(scratch.keep(np.array([known.setdefault(x, len(known)) for x in pairs.tolist()], np.uint32)[rows]))
    return [f"{names[pair // len(words)]}/{words[pair % len(words)]}" for pair in known], end_to_end(parts)
