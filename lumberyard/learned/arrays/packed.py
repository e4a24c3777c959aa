"""The packed array: sorted keys under an RMI. It is small and quick to read, but each change moves all keys."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lumberyard._util.arrays import Array, Ints
from lumberyard.learned.arrays.base import SortedMap, distinct_items
from lumberyard.learned.numeric_keys import as_keys
from lumberyard.learned.rmi import RMI
from lumberyard.learned.saving import Arrays
from lumberyard.learned.values import as_values


class PackedArray(SortedMap):
    """Distinct numbers, given in any order. A key's position is its rank."""

    def __init__(self, keys: ArrayLike, values: ArrayLike | None = None, *, hidden: Sequence[int] = ()) -> None:
        self._keys, self._values = distinct_items(keys, values)
        self.train(hidden=hidden)

    def train(self, *, hidden: Sequence[int] = ()) -> None:
        """Fit a new root. A change refits only the experts, so this restores the speed once the keys have drifted."""
        self._rmi = RMI(self._keys, hidden=hidden)

    def __len__(self) -> int:
        return len(self._keys)

    @property
    def nbytes(self) -> int:
        """The size of the keys, the values and the model."""
        return self._keys.nbytes + self._values.nbytes + self._rmi.nbytes

    def _select(self, keys: Array) -> Ints:
        return self._rmi.lookup(keys)

    def _insert(self, keys: Array, values: Array) -> Array:
        rows = _first_rows(keys, self._select(keys) < 0)
        if len(rows):
            before = self._rmi.searchsorted(keys[rows])
            self._replace(np.insert(self._keys, before, keys[rows]), np.insert(self._values, before, values[rows], 0))
        return _as_mask(rows, len(keys))

    def _delete(self, keys: Array) -> Array:
        positions = self._select(keys)
        rows = _first_rows(keys, positions >= 0)
        if len(rows):
            self._replace(np.delete(self._keys, positions[rows]), np.delete(self._values, positions[rows], 0))
        return _as_mask(rows, len(keys))

    def _replace(self, keys: Array, values: Array) -> None:
        self._keys = keys
        self._values = values
        self._rmi = self._rmi.refitted(keys)

    def _between(self, low: Any, high: Any) -> Ints:
        start, stop = self._rmi.range(low, high)
        return np.arange(int(start), int(stop), dtype=np.int64)

    def to_arrays(self) -> Arrays:
        return {**self._rmi.to_arrays(), "values": self._values}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        array = object.__new__(cls)
        array._keys = as_keys(arrays["keys"])
        array._rmi = RMI.from_arrays(arrays)
        array._values = as_values(arrays["values"], len(array))
        return array


def _first_rows(keys: Array, is_wanted: Array) -> Ints:
    """Return the row in which each wanted key first occurs, sorted by key."""
    return np.flatnonzero(is_wanted)[np.unique(keys[is_wanted], return_index=True)[1]]


def _as_mask(rows: Ints, count: int) -> Array:
    mask = np.zeros(count, np.bool_)
    mask[rows] = True
    return mask
