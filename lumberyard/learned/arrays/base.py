"""What the packed and the gapped array share: their public methods and the checks of their input."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lumberyard._util.arrays import Array, Ints
from lumberyard.errors import InputError
from lumberyard.learned.numeric_keys import as_keys, as_numbers, cast_keys, find_equal
from lumberyard.learned.saving import Arrays, Saved
from lumberyard.learned.values import as_values, values_at, values_like


class SortedMap(Saved):
    """Distinct numbers in order, perhaps with a value each.

    A batch acts as if its keys came one by one: of equal keys, only the first is inserted or deleted.
    """

    _keys: Array  # by position
    _values: Array  # a row for each position, with no columns if keys have no values

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _select(self, keys: Array) -> Ints: ...

    @abstractmethod
    def _insert(self, keys: Array, values: Array) -> Array: ...

    @abstractmethod
    def _delete(self, keys: Array) -> Array: ...

    @abstractmethod
    def _between(self, low: Any, high: Any) -> Ints:
        """Return the positions of the keys from `low` to `high`, inclusive, in the keys' order."""

    def select(self, keys: ArrayLike) -> Ints:
        """Return the position of each key, or -1 if it is absent. Positions hold until the next change."""
        return find_equal(self._select, keys, self._keys.dtype)

    def get(self, keys: ArrayLike, default: Any = None) -> Array:
        """Return the value of each key. Without a default, an absent key is an error."""
        if self._values.shape[1:] == (0,):
            raise InputError("These keys have no values. Use select, or give values when making the array.")
        return values_at(self._values, self.select(keys), default)

    def insert(self, keys: ArrayLike, values: ArrayLike | None = None) -> Array:
        """Add the keys, and return whether each was new. A key that was already there keeps its value."""
        numbers = as_keys(np.atleast_1d(as_numbers(keys)))
        cast, signs = cast_keys(numbers, self._keys.dtype)
        if np.count_nonzero(signs):
            raise InputError(
                f"The keys are {self._keys.dtype}, which cannot hold {numbers[signs != 0][0]}. "
                "Round it, or make the array from keys of another dtype."
            )
        return self._insert(cast, values_like(self._values, values, len(numbers)))

    def delete(self, keys: ArrayLike) -> Array:
        """Remove the keys, and return whether each was there."""
        cast, signs = cast_keys(as_numbers(keys).ravel(), self._keys.dtype)
        deleted = np.zeros(len(cast), np.bool_)
        deleted[signs == 0] = self._delete(cast[signs == 0])
        return deleted

    def range(self, low: float = -np.inf, high: float = np.inf) -> tuple[Array, Array]:
        """Return the keys from `low` to `high`, inclusive and in order, and their values."""
        if np.ndim(low) or np.ndim(high):
            raise InputError("A range has one low and one high key. Ask for several ranges one at a time.")
        positions = self._between(low, high)
        return self._keys[positions], self._values[positions]

    def to_arrays(self) -> Arrays:
        keys, values = self.range()
        return {"keys": keys, "values": values}


def distinct_items(keys: ArrayLike, values: ArrayLike | None) -> tuple[Array, Array]:
    """Return the distinct keys in order, and the first value of each, as copies."""
    numbers = as_keys(keys)
    distinct, firsts = np.unique(numbers, return_index=True)
    return distinct, as_values(values, len(numbers))[firsts]
