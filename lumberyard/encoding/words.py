"""iSAX words: SAX symbols that each have a cardinality of their own."""

import re
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lumberyard._util.arrays import Floats, Ints
from lumberyard.encoding.classic import MAX_CARDINALITY, breakpoints, paa, sax, segment_edges, znormalize
from lumberyard.errors import InputError

_POWERS_OF_TWO = 2 ** np.arange(MAX_CARDINALITY.bit_length())


class Word:
    """An iSAX word, or a batch of them along the leading axes.

    Cardinalities are powers of two, so a symbol's leading bits are the same symbol at a lower cardinality.
    As text, `3/4 0/2` is symbol 3 of 4, then symbol 0 of 2.
    """

    def __init__(self, symbols: ArrayLike, cardinalities: ArrayLike) -> None:
        values, sizes = _aligned(symbols, cardinalities)
        if not np.isin(sizes, _POWERS_OF_TWO).all():
            raise InputError(f"iSAX cardinalities are powers of two up to {MAX_CARDINALITY}, not {cardinalities!r}.")
        if values.ndim == 0 or values.dtype.kind not in "iu" or ((values < 0) | (values >= sizes)).any():
            raise InputError("A word is a row of whole numbers, each from 0 to below its cardinality.")
        self.symbols: Ints = values.astype(np.int64)
        self.cardinalities: Ints = sizes.astype(np.int64)

    @classmethod
    def parse(cls, text: str) -> "Word":
        pairs = [re.fullmatch(r"(\d{1,3})/(\d{1,3})", part) for part in text.split()]
        if not pairs or not all(pairs):
            raise InputError(f"{text!r} is no iSAX word. Write symbol/cardinality pairs, such as '3/4 0/2'.")
        return cls(*zip(*((int(pair[1]), int(pair[2])) for pair in pairs if pair), strict=True))

    def __str__(self) -> str:
        if self.symbols.ndim > 1:
            return "\n".join(str(self[row]) for row in range(len(self)))
        return " ".join(f"{symbol}/{size}" for symbol, size in zip(self.symbols, self.cardinalities, strict=True))

    def __repr__(self) -> str:
        return f"Word.parse({str(self)!r})" if self.symbols.ndim == 1 else f"<Words {self.symbols.shape}>"

    def __len__(self) -> int:
        return len(self.symbols)

    def __getitem__(self, rows: Any) -> "Word":
        return Word(self.symbols[rows], self.cardinalities[rows])

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Word)
            and np.array_equal(self.symbols, other.symbols)
            and np.array_equal(self.cardinalities, other.cardinalities)
        )

    def __hash__(self) -> int:
        return hash((self.symbols.tobytes(), self.cardinalities.tobytes()))

    def reduce(self, cardinalities: ArrayLike) -> "Word":
        """Return this word at lower cardinalities. Symbols whose cardinality is already lower stay as they are."""
        lower = np.minimum(*_aligned(self.cardinalities, cardinalities))
        return Word(self.symbols * lower // self.cardinalities, lower)

    def promote(self, other: "Word") -> "Word":
        """Return this word at `other`'s cardinalities, with the missing bits chosen to come closest to `other`."""
        higher = np.maximum(*_aligned(self.cardinalities, other.cardinalities))
        spread = higher // self.cardinalities
        return Word(np.clip(other.symbols, self.symbols * spread, (self.symbols + 1) * spread - 1), higher)

    def split(self, position: int) -> tuple["Word", "Word"]:
        """Return the two words that have one more bit at `position`: a node's children in an iSAX tree."""
        if not 0 <= position < self.symbols.shape[-1]:
            raise InputError(f"Choose a position from 0 to {self.symbols.shape[-1] - 1}, not {position}.")
        extra = np.arange(self.symbols.shape[-1]) == position
        symbols, cardinalities = self.symbols << extra, self.cardinalities << extra
        return Word(symbols, cardinalities), Word(symbols + extra, cardinalities)

    def contains(self, other: "Word") -> NDArray[np.bool_]:
        """Return whether every series that has the word `other` also has this word."""
        reduced = other.reduce(self.cardinalities)
        return ((reduced.cardinalities == self.cardinalities) & (reduced.symbols == self.symbols)).all(axis=-1)

    def mindist(self, other: "Word", length: int) -> Floats:
        """Return a lower bound on the distance between z-normalised series of `length` samples with these words."""
        return self._distance_to(*other._ranges(), length)

    def mindist_to_series(self, values: ArrayLike) -> Floats:
        """Return a lower bound on the distance from a series to any with this word. It is tighter than `mindist`."""
        series = znormalize(values)
        means = paa(series, self.symbols.shape[-1])
        return self._distance_to(means, means, series.shape[-1])

    def _ranges(self) -> tuple[Floats, Floats]:
        """Return the lowest and highest PAA mean that each symbol stands for."""
        edges = np.concatenate([[-np.inf], breakpoints(MAX_CARDINALITY), [np.inf]])
        width = MAX_CARDINALITY // self.cardinalities
        return edges[self.symbols * width], edges[(self.symbols + 1) * width]

    def _distance_to(self, other_low: Floats, other_high: Floats, length: int) -> Floats:
        low, high, other_low, other_high = _aligned(*self._ranges(), other_low, other_high)
        gaps = np.maximum(np.maximum(low - other_high, other_low - high), 0)
        return np.sqrt(gaps**2 @ np.diff(segment_edges(length, gaps.shape[-1])))


def _aligned(*arrays: ArrayLike) -> tuple[NDArray[Any], ...]:
    try:
        return np.broadcast_arrays(*arrays)
    except ValueError as error:
        raise InputError(f"Words and cardinalities must have the same number of symbols: {error}") from error


def isax(values: ArrayLike, segments: int, cardinality: ArrayLike = MAX_CARDINALITY) -> Word:
    """Return the iSAX word of each series. `cardinality` is one power of two, or one for each segment."""
    finest = Word(sax(values, segments, MAX_CARDINALITY), MAX_CARDINALITY)
    checked_cardinalities = Word([0], cardinality).cardinalities
    return finest.reduce(checked_cardinalities)
