"""A hash map whose hash is the keys' distribution: it spreads keys evenly if they are more regular than chance."""

import math
from collections.abc import Mapping
from itertools import pairwise
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lumberyard.arrays import Array, Ints
from lumberyard.compiled.jit import kernel
from lumberyard.compiled.vectors import prefetch
from lumberyard.errors import InputError
from lumberyard.learned.numeric import DTYPES, as_keys, as_numbers, nearest, ordinal_of
from lumberyard.learned.rmi import RMI, checked_count
from lumberyard.learned.saving import Arrays, Saved, nest, unnest
from lumberyard.learned.strings import SortedStrings, are_strings, encode
from lumberyard.learned.tables import as_values, values_at
from lumberyard.learned.windows import EXACT

_AHEAD = 16  # keys between a prefetch and its use


class LearnedHashMap(Saved):
    """A fixed map from numbers or strings, in any order, to the first value of each: by default, its row as given.

    The hash passes through every `keys_per_piece`-th key and is linear between them. It keeps order, so a slot's
    chain is a stretch of the sorted keys.
    """

    def __init__(
        self, keys: ArrayLike, values: ArrayLike | None = None, *, keys_per_slot: float = 1, keys_per_piece: int = 32
    ) -> None:
        held: Array | SortedStrings
        if are_strings(keys):
            distinct, rows, count = _distinct_strings(keys)
            held = SortedStrings.of(distinct)
        else:
            numbers = as_keys(keys)
            (held, rows), count = np.unique(numbers, return_index=True), len(numbers)
        self._fit(held, rows if values is None else as_values(values, count)[rows], keys_per_slot, keys_per_piece)

    def _fit(self, keys: Array | SortedStrings, values: Array, keys_per_slot: float, keys_per_piece: int) -> None:
        if not isinstance(keys_per_slot, Real) or not 0.01 <= keys_per_slot <= 100:
            raise InputError(f"keys_per_slot cannot be {keys_per_slot!r}. Give a number from 0.01 to 100.")
        self._keys_per_slot, self._step = float(keys_per_slot), checked_count("keys_per_piece", keys_per_piece)
        self._strings = keys if isinstance(keys, SortedStrings) else None
        self._numbers = keys.prefixes(keys.text) if isinstance(keys, SortedStrings) else keys
        self._values = as_values(values, len(self))
        self._knots = np.concatenate([self._numbers[:: self._step], self._numbers[-1:]])
        self._rmi = RMI(self._knots[1:-1])
        self.slots = max(math.ceil(len(self) / self._keys_per_slot), 1)
        self._starts = np.zeros(self.slots + 1, np.uint32)  # of each slot's chain
        self._starts[1:] = np.bincount(self._hash(self._numbers), minlength=self.slots).cumsum()

    def __len__(self) -> int:
        return len(self._numbers)

    @property
    def conflicts(self) -> int:
        """How many keys are not the first in their slots."""
        return len(self) - int(np.count_nonzero(np.diff(self._starts)))

    @property
    def model_nbytes(self) -> int:
        return self._knots.nbytes + self._rmi.nbytes

    @property
    def nbytes(self) -> int:
        """Of keys, values, slots and model."""
        arrays = (self._numbers, self._values, self._starts, *(self._strings.text if self._strings else ()))
        return sum(array.nbytes for array in arrays) + self.model_nbytes

    def contains(self, keys: ArrayLike) -> Array:
        return self._find(keys) >= 0

    def get(self, keys: ArrayLike, default: Any = None) -> Array:
        """The value of each key. Without a default, an absent key is an error."""
        return values_at(self._values, self._find(keys), default)

    def _hash(self, numbers: Array) -> Ints:
        pieces, kind = self._rmi.searchsorted(numbers, "right"), DTYPES.index(numbers.dtype)
        bits, knots = numbers.view(np.int64), self._knots.view(np.int64)
        return _interpolate(bits, kind, pieces, knots, self._step, len(self), self.slots)

    def _find(self, keys: ArrayLike) -> Ints:
        if not len(self):
            return np.full(np.shape(keys), -1, np.int64)
        if self._strings:
            text, shape = encode(keys)
            slots = self._hash(self._strings.prefixes(text))
            starts, stops = self._starts[slots].astype(np.int64), self._starts[slots + 1].astype(np.int64)
            return self._strings.search(text, starts, stops, EXACT).reshape(shape)
        numbers = as_numbers(keys)
        queries, signs = nearest(numbers.ravel(), self._numbers.dtype)
        slots = self._hash(queries)
        positions = _search_chains(self._numbers, queries, self._starts[slots], self._starts[1:][slots])
        positions[signs != 0] = -1
        return positions.reshape(numbers.shape)

    def to_arrays(self) -> Arrays:
        """The items and the sizes. Loading fits the hash again, so it agrees with the slots on that processor."""
        keys = nest("strings", self._strings.to_arrays()) if self._strings else {"keys": self._numbers}
        return {**keys, "values": self._values, "sizes": np.array([self._keys_per_slot, self._step])}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        strings, (keys_per_slot, step) = unnest("strings", arrays), arrays["sizes"].tolist()
        if not strings:
            return cls(arrays["keys"], arrays["values"], keys_per_slot=keys_per_slot, keys_per_piece=int(step))
        loaded = object.__new__(cls)
        loaded._fit(SortedStrings.from_arrays(strings), arrays["values"], keys_per_slot, int(step))
        return loaded


def _distinct_strings(keys: ArrayLike) -> tuple[Array, Ints, int]:
    """In order, with the row where each first occurs, and the number of rows."""
    (content, edges), shape = encode(keys)
    if len(shape) != 1:
        raise InputError(f"Keys must be one flat list, but their shape is {shape}. Flatten them.")
    whole = content.tobytes()
    strings = np.array([whole[start:stop] for start, stop in pairwise(edges.tolist())], object)
    return *np.unique(strings, return_index=True), len(strings)


@kernel
def _interpolate(bits: Ints, kind: int, pieces: Ints, knots: Ints, step: int, count: int, slots: int) -> Ints:
    hashes = np.empty_like(pieces)
    for row, piece in enumerate(pieces):
        low, high = ordinal_of(knots[piece], kind), ordinal_of(knots[piece + 1], kind)
        ordinal = min(max(ordinal_of(bits[row], kind), low), high)
        share = float(np.uint64(ordinal) - np.uint64(low)) / max(float(np.uint64(high) - np.uint64(low)), 1.0)
        # Half a rank up, so that rounding does not push evenly spaced keys into their neighbours' slots.
        rank = piece * step + share * min(step, count - 1 - piece * step) + 0.5
        hashes[row] = min(int(rank * (slots / count)), slots - 1)
    return hashes


@kernel
def _search_chains(keys: Array, queries: Array, starts: Array, stops: Array) -> Ints:
    positions = np.empty(len(queries), np.int64)
    for row, query in enumerate(queries):
        prefetch(keys, np.int64(starts[min(row + _AHEAD, len(starts) - 1)]))
        at, length = np.int64(starts[row]), np.int64(stops[row]) - np.int64(starts[row])
        while length > 1:
            at += (length >> 1) * (keys[at + (length >> 1)] <= query)
            length -= length >> 1
        positions[row] = at if length and keys[at] == query else -1
    return positions
