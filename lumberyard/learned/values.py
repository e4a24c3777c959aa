"""The values of a map's keys: a number, or a row of numbers, for each."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lumberyard._util.arrays import Array, Ints
from lumberyard.errors import InputError


def as_values(values: ArrayLike | None, count: int) -> Array:
    """Return one value for each of `count` keys. Without values, each key gets a row of no columns."""
    rows = np.empty((count, 0), np.uint8) if values is None else np.asarray(values)
    if rows.shape[:1] != (count,):
        raise InputError(f"There are {count} keys, but the values' shape is {rows.shape}. Give one for each key.")
    if rows.dtype.kind not in "biuf":
        raise InputError(f"Values must be numbers, not {rows.dtype}. Keep others in a list, and store their indices.")
    return rows


def values_like(held: Array, values: ArrayLike | None, count: int) -> Array:
    """Return new values in the dtype of those that a map already holds, or refuse them if they would change."""
    given = as_values(values if values is None else np.atleast_1d(values), count)
    if not count:
        return held[:0]
    if given.shape[1:] != held.shape[1:]:
        raise InputError("These values differ in shape from the array's. Give each key one like those, if any.")
    if given.dtype == held.dtype:
        return given
    if np.can_cast(given.dtype, held.dtype, "same_kind") or {given.dtype.kind, held.dtype.kind} == {"i", "u"}:
        with np.errstate(over="ignore"):
            converted = given.astype(held.dtype)
        if _is_preserved(given, converted):
            return converted
    raise InputError(f"The values are {held.dtype}, which cannot hold these {given.dtype} ones. Convert them first.")


def _is_preserved(given: Array, converted: Array) -> bool:
    """Return whether a conversion kept the values. Floats may be rounded, though not to infinity."""
    if given.dtype.kind == "f":
        return bool((np.isinf(converted) == np.isinf(given)).all())
    return converted.tolist() == given.tolist() if converted.dtype.kind == "f" else bool((converted == given).all())


def values_at(values: Array, positions: Ints, default: Any) -> Array:
    """Return the values at these positions, with the default wherever a position is -1."""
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
