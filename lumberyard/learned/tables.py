"""What the packed and the gapped array share: distinct numbers in order, perhaps with a value each."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lumberyard.arrays import Array, Ints
from lumberyard.errors import InputError
from lumberyard.learned.numeric import as_keys, as_numbers, nearest
from lumberyard.learned.saving import Arrays, Saved


class Table(Saved):
    """A batch acts as if its keys came one by one: of equal keys, only the first is inserted or deleted."""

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
        """The positions of the keys from `low` to `high`, inclusive, in the keys' order."""

    def select(self, keys: ArrayLike) -> Ints:
        """The position of each key, or -1 if it is absent. Positions hold until the next change."""
        numbers = as_numbers(keys)
        neighbours, is_exact = self._converted(numbers.ravel())
        positions = self._select(neighbours)
        positions[~is_exact] = -1
        return positions.reshape(numbers.shape)[()]

    def get(self, keys: ArrayLike, default: Any = None) -> Array:
        """The value of each key. Without a default, an absent key is an error."""
        if self._values.shape[1:] == (0,):
            raise InputError("These keys have no values. Use select, or give values when making the array.")
        return values_at(self._values, self.select(keys), default)

    def insert(self, keys: ArrayLike, values: ArrayLike | None = None) -> Array:
        """Whether each key was new. One that was there keeps its value."""
        numbers = as_keys(np.atleast_1d(as_numbers(keys)))
        neighbours, is_exact = self._converted(numbers)
        if not is_exact.all():
            raise InputError(
                f"The keys are {self._keys.dtype}, which cannot hold {numbers[~is_exact][0]}. "
                "Round it, or make the array from keys of another dtype."
            )
        return self._insert(neighbours, self._fitting(values, len(numbers)))

    def delete(self, keys: ArrayLike) -> Array:
        """Whether each key was there."""
        neighbours, is_exact = self._converted(as_numbers(keys).ravel())
        deleted = np.zeros(len(neighbours), np.bool_)
        deleted[is_exact] = self._delete(neighbours[is_exact])
        return deleted

    def range(self, low: float = -np.inf, high: float = np.inf) -> tuple[Array, Array]:
        """The keys from `low` to `high`, inclusive and in order, and their values. By default, all."""
        if np.ndim(low) or np.ndim(high):
            raise InputError("A range has one low and one high key. Ask for several ranges one at a time.")
        positions = self._between(low, high)
        return self._keys[positions], self._values[positions]

    def to_arrays(self) -> Arrays:
        keys, values = self.range()
        return {"keys": keys, "values": values}

    def _converted(self, numbers: Array) -> tuple[Array, Array]:
        neighbours, signs = nearest(numbers, self._keys.dtype)
        return neighbours + 0, signs == 0  # adding turns -0.0 into 0.0

    def _fitting(self, values: ArrayLike | None, count: int) -> Array:
        given, dtype = as_values(values if values is None else np.atleast_1d(values), count), self._values.dtype
        if not count:
            return self._values[:0]
        if given.shape[1:] != self._values.shape[1:]:
            raise InputError("These values differ in shape from the array's. Give each key one like those, if any.")
        if np.can_cast(given.dtype, dtype, "same_kind") or {given.dtype.kind, dtype.kind} == {"i", "u"}:
            with np.errstate(over="ignore"):
                converted = given.astype(dtype, copy=False)
            if given.dtype == dtype or _is_kept(given, converted):
                return converted
        raise InputError(f"The values are {dtype}, which cannot hold these {given.dtype} ones. Convert them first.")


def _is_kept(given: Array, converted: Array) -> bool:
    """Floats may be rounded, but not to infinity. Integers may not change."""
    if given.dtype.kind == "f":
        return bool((np.isinf(converted) == np.isinf(given)).all())
    return converted.tolist() == given.tolist() if converted.dtype.kind == "f" else bool((converted == given).all())


def distinct_items(keys: ArrayLike, values: ArrayLike | None) -> tuple[Array, Array]:
    """Sorted copies, with the first value of each key."""
    numbers = as_keys(keys)
    distinct, firsts = np.unique(numbers, return_index=True)
    return distinct, as_values(values, len(numbers))[firsts]


def as_values(values: ArrayLike | None, count: int) -> Array:
    rows = np.empty((count, 0), np.uint8) if values is None else np.asarray(values)
    if rows.shape[:1] != (count,):
        raise InputError(f"There are {count} keys, but the values' shape is {rows.shape}. Give one for each key.")
    if rows.dtype.kind not in "biuf":
        raise InputError(f"Values must be numbers, not {rows.dtype}. Keep others in a list, and store their indices.")
    return rows


def values_at(values: Array, positions: Ints, default: Any) -> Array:
    is_found = np.asarray(positions >= 0)
    if is_found.all():
        return values[positions]
    if default is None:
        raise InputError(f"Key {is_found.argmin()} of this batch is absent. Give a default for such keys.")
    try:
        if isinstance(default, str | bytes):  # NumPy would take it for a dtype's name
            raise TypeError
        found = np.full(is_found.shape + values.shape[1:], default, np.result_type(values, default))
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"The default {default!r} is unlike the {values.dtype} values. Give one like them.") from error
    found[is_found] = values[np.asarray(positions)[is_found]]
    return found[()]
