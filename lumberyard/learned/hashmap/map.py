"""A hash map whose hash is the keys' distribution: it spreads keys evenly if they are more regular than chance."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lumberyard._util.arrays import Array, Ints
from lumberyard._util.checks import real_number, whole_number
from lumberyard.compiled.jit import kernel
from lumberyard.compiled.vectors import prefetch
from lumberyard.learned.hashmap.hashes import LearnedHash, RandomHash
from lumberyard.learned.numeric_keys import EXACT, HIGHEST, as_keys, find_equal
from lumberyard.learned.saving import Arrays, Saved
from lumberyard.learned.string_keys import Strings, are_strings, as_strings, flat_strings, search_strings
from lumberyard.learned.values import as_values, values_at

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
        self._keys_per_slot = real_number("keys_per_slot", keys_per_slot, 0.01, 100)
        self._keys_per_piece = whole_number("keys_per_piece", keys_per_piece, most=HIGHEST)
        given = np.array(flat_strings(keys).tolist(), object) if are_strings(keys) else as_keys(keys)
        distinct, rows = np.unique(given, return_index=True)
        self.slots = max(math.ceil(len(distinct) / self._keys_per_slot), 1)

        stored = _as_stored(distinct)
        self._hash = self._chosen_hash(stored, learned if len(distinct) else False)
        slots = self._hash(stored)
        order = np.argsort(slots, kind="stable")
        self._keys = _as_stored(distinct[order])
        self._values = (rows if values is None else as_values(values, len(given))[rows])[order]
        self._starts = np.zeros(self.slots + 1, np.min_scalar_type(max(len(rows), 2**32 - 1)))  # of each chain
        self._starts[1:] = np.bincount(slots, minlength=self.slots).cumsum()

    def _chosen_hash(self, keys: Array | Strings, learned: bool | None) -> LearnedHash | RandomHash:
        random_hash = RandomHash(self.slots)
        if learned is not None and not learned:
            return random_hash
        learned_hash = LearnedHash(keys, self.slots, self._keys_per_piece)
        if learned or _slots_used(learned_hash(keys)) > _slots_used(random_hash(keys)):
            return learned_hash
        return random_hash

    def __len__(self) -> int:
        return len(self._values)

    @property
    def is_learned(self) -> bool:
        return isinstance(self._hash, LearnedHash)

    @property
    def conflicts(self) -> int:
        """The number of keys that are not the first in their slot."""
        return len(self) - int(np.count_nonzero(np.diff(self._starts)))

    @property
    def model_nbytes(self) -> int:
        return self._hash.nbytes

    @property
    def nbytes(self) -> int:
        """The size of the keys, the values, the slots and the model."""
        return self._keys.nbytes + self._values.nbytes + self._starts.nbytes + self.model_nbytes

    def contains(self, keys: ArrayLike) -> Array:
        return self._find(keys) >= 0

    def get(self, keys: ArrayLike, default: Any = None) -> Array:
        """Return the value of each key. Without a default, an absent key is an error."""
        return values_at(self._values, self._find(keys), default)

    def _find(self, keys: ArrayLike) -> Ints:
        if not len(self):
            return np.full(np.shape(keys), -1, np.int64)
        if isinstance(self._keys, Strings):
            strings, shape = as_strings(keys)
            return search_strings(self._keys, strings, *self._chains(strings), EXACT).reshape(shape)
        numbers = self._keys
        return find_equal(lambda queries: _search_chains(numbers, queries, *self._chains(queries)), keys, numbers.dtype)

    def _chains(self, keys: Array | Strings) -> tuple[Array, Array]:
        slots = self._hash(keys)
        return self._starts[slots], self._starts[1:][slots]

    def to_arrays(self) -> Arrays:
        """Return the keys, the values and the settings. Loading hashes the keys again, so no hash is saved."""
        keys = self._keys.to_arrays() if isinstance(self._keys, Strings) else {"keys": self._keys}
        return keys | {
            "values": self._values,
            "keys_per_slot": np.array(self._keys_per_slot),
            "keys_per_piece": np.array(self._keys_per_piece, np.int64),
            "learned": np.array(self.is_learned),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        keys = Strings.from_arrays(arrays).tolist() if "content" in arrays else arrays["keys"]
        settings = {name: arrays[name].item() for name in ("keys_per_slot", "keys_per_piece", "learned")}
        return cls(keys, arrays["values"], **settings)


def _as_stored(keys: Array) -> Array | Strings:
    return Strings.of(keys.tolist()) if keys.dtype == object else keys


def _slots_used(slots: Ints) -> int:
    return int(np.count_nonzero(np.bincount(slots)))


@kernel
def _search_chains(keys: Array, queries: Array, starts: Array, stops: Array) -> Ints:
    positions = np.empty(len(queries), np.int64)
    for row, query in enumerate(queries):
        prefetch(keys, np.int64(starts[min(row + _AHEAD, len(starts) - 1)]))
        at = np.int64(starts[row])
        length = np.int64(stops[row]) - np.int64(starts[row])
        while length > 1:
            at += (length >> 1) * (keys[at + (length >> 1)] <= query)
            length -= length >> 1
        positions[row] = at if length and keys[at] == query else -1
    return positions
