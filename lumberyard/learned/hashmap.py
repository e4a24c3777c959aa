"""A hash map whose hash is the keys' distribution: it spreads keys evenly if they are more regular than chance."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lumberyard.arrays import Array, Ints
from lumberyard.compiled.jit import kernel
from lumberyard.compiled.vectors import prefetch
from lumberyard.errors import InputError
from lumberyard.learned.hashes import LearnedHash, RandomHash
from lumberyard.learned.numeric import as_keys, as_numbers, nearest
from lumberyard.learned.rmi import checked_count
from lumberyard.learned.saving import Arrays, Saved
from lumberyard.learned.strings import (
    Text,
    are_strings,
    decode,
    encode,
    flat_text,
    search_strings,
    text_from_arrays,
    text_to_arrays,
)
from lumberyard.learned.tables import as_values, values_at
from lumberyard.learned.windows import EXACT

_AHEAD = 16  # keys between a prefetch and its use


class LearnedHashMap(Saved):
    """A fixed map from numbers or strings, in any order, to the first value of each: by default, its row as given.

    It uses the learned hash or a random one, whichever has fewer conflicts, unless `learned` says which.
    The slots' chains lie end to end and each is sorted, so even a long one costs only a binary search.
    """

    def __init__(
        self,
        keys: ArrayLike,
        values: ArrayLike | None = None,
        *,
        keys_per_slot: float = 1,
        keys_per_piece: int = 32,
        learned: bool | None = None,
    ) -> None:
        if not isinstance(keys_per_slot, int | float | np.number) or not 0.01 <= keys_per_slot <= 100:
            raise InputError(f"keys_per_slot cannot be {keys_per_slot!r}. Give a number from 0.01 to 100.")
        self._sizes = (float(keys_per_slot), checked_count("keys_per_piece", keys_per_piece))
        given = decode(flat_text(keys)) if are_strings(keys) else as_keys(keys)
        distinct, rows = np.unique(given, return_index=True)
        self.slots = max(math.ceil(len(distinct) / keys_per_slot), 1)

        held = _held(distinct)
        hashes: list[LearnedHash | RandomHash] = [] if learned and len(rows) else [RandomHash(self.slots)]
        if len(rows) and (learned or learned is None):
            hashes.append(LearnedHash(held, self.slots, self._sizes[1]))
        self._hash = max(hashes, key=lambda hashed: np.count_nonzero(np.bincount(hashed(held))))

        slots = self._hash(held)
        order = np.argsort(slots, kind="stable")
        self._keys = _held(distinct[order])
        self._values = (rows if values is None else as_values(values, len(given))[rows])[order]
        self._starts = np.zeros(self.slots + 1, np.min_scalar_type(max(len(rows), 2**32 - 1)))  # of each chain
        self._starts[1:] = np.bincount(slots, minlength=self.slots).cumsum()

    def __len__(self) -> int:
        return len(self._values)

    @property
    def is_learned(self) -> bool:
        return isinstance(self._hash, LearnedHash)

    @property
    def conflicts(self) -> int:
        """How many keys are not the first in their slots."""
        return len(self) - int(np.count_nonzero(np.diff(self._starts)))

    @property
    def model_nbytes(self) -> int:
        return self._hash.nbytes

    @property
    def nbytes(self) -> int:
        """Of keys, values, slots and model."""
        keys = self._keys if isinstance(self._keys, tuple) else (self._keys,)
        return sum(array.nbytes for array in (*keys, self._values, self._starts)) + self.model_nbytes

    def contains(self, keys: ArrayLike) -> Array:
        return self._find(keys) >= 0

    def get(self, keys: ArrayLike, default: Any = None) -> Array:
        """The value of each key. Without a default, an absent key is an error."""
        return values_at(self._values, self._find(keys), default)

    def _find(self, keys: ArrayLike) -> Ints:
        if not len(self):
            return np.full(np.shape(keys), -1, np.int64)
        if isinstance(self._keys, tuple):
            text, shape = encode(keys)
            starts, stops = (ends.astype(np.int64) for ends in self._chains(text))
            return search_strings(self._keys, text, starts, stops, EXACT).reshape(shape)
        numbers = as_numbers(keys)
        queries, signs = nearest(numbers.ravel(), self._keys.dtype)
        positions = _search_chains(self._keys, queries, *self._chains(queries))
        positions[signs != 0] = -1
        return positions.reshape(numbers.shape)

    def _chains(self, keys: Array | Text) -> tuple[Array, Array]:
        slots = self._hash(keys)
        return self._starts[slots], self._starts[1:][slots]

    def to_arrays(self) -> Arrays:
        """The items and the settings. Loading hashes them again, so the slots are right on that processor."""
        keys = text_to_arrays(self._keys) if isinstance(self._keys, tuple) else {"keys": self._keys}
        return {**keys, "values": self._values, "settings": np.array([*self._sizes, self.is_learned])}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        keys = decode(text_from_arrays(arrays)) if "content" in arrays else arrays["keys"]
        per_slot, per_piece, learned = arrays["settings"].tolist()
        return cls(keys, arrays["values"], keys_per_slot=per_slot, keys_per_piece=int(per_piece), learned=bool(learned))


def _held(keys: Array) -> Array | Text:
    return flat_text(keys) if keys.dtype == object else keys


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
