"""Long tables: which columns name the series."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import polars as pl

from lumberyard._util.arrays import Array
from lumberyard._util.lazy import Scratch, Values, chunks, end_to_end
from lumberyard.readers.tables.cells import Kind, kind_of
from lumberyard.readers.tables.columns import Column
from lumberyard.readers.tables.headings import is_identifier, key_rank

_MOST_NAMES = 1 << 17  # in a column that nothing marks as naming series. More are free text.
_SAMPLED_ROWS = 1 << 20


@dataclass(eq=False)
class Key:
    """A column of text that may name series. `codes` numbers its distinct words, and `parts` has each row's number."""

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
        """Return the word that made a column of numbers look like text in its first rows, if there is one."""
        if self.is_chosen or self.rank or len(self.codes) < 12:
            return None
        words = [word for word in islice(self.codes, 100) if kind_of(word) is Kind.TEXT]
        return words[0] if 0 < len(words) <= 3 and not is_identifier(self.column.name) else None

    def lookalikes(self) -> tuple[str, str] | None:
        """Return two words that differ only in case, width, spaces or a full stop, if there are any."""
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


def distinguishing_keys(keys: Sequence[Key], times: Values) -> list[Key]:
    """Return the keys that tell apart the rows of one time. A few repeated times are no reason to split a table."""
    varying = [key for key in keys if 1 < len(key.codes) <= len(times) * (0.9 if key.rank else 0.5)]
    varying = sorted((key for key in varying if not key.is_free_text), key=lambda key: (-key.rank, -len(key.codes)))
    if not varying:
        return []
    # The sample has all the rows of some of the times, which are picked by a hash.
    share = np.uint64(min(_SAMPLED_ROWS / len(times), 0.999) * 2**64)
    spread = np.uint64(0x9E3779B97F4A7C15)
    picks = [(chunk.view(np.uint64) * spread < share) | (len(times) <= _SAMPLED_ROWS) for chunk in chunks(times)]
    columns = [times, *(end_to_end(key.parts) for key in varying)]
    sample = pl.DataFrame([_picked(column, picks) for column in columns])

    def repeats(chosen: list[int]) -> int:
        return len(sample) - sample.select(pl.nth(0, *(1 + number for number in chosen))).n_unique()

    chosen = list[int]()
    all_repeats = repeats([])
    repeats_left = all_repeats
    for number in range(len(varying)):
        if not repeats_left:
            break
        fewer = repeats([*chosen, number])
        if fewer <= repeats_left - max(all_repeats // 10, 1):
            chosen = [*chosen, number]
            repeats_left = fewer
    is_enough = bool(chosen) and (varying[chosen[0]].rank > 0 or all_repeats >= len(sample) // 5)
    chosen_keys = sorted((varying[number] for number in chosen), key=lambda key: key.column.number)
    return chosen_keys if is_enough and repeats_left <= all_repeats // 10 else []


def _picked(values: Values, picks: list[Array]) -> Array:
    return np.concatenate([chunk[is_picked] for chunk, is_picked in zip(chunks(values), picks, strict=True)])
