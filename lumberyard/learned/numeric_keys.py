"""Numbers as keys: checked, widened to 64 bits, and compared across dtypes without rounding."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lumberyard._util.arrays import Array, Codes, Ints
from lumberyard.compiled.jit import helper
from lumberyard.errors import InputError

SIGNED, UNSIGNED, FLOAT = range(3)
DTYPES = (np.dtype(np.int64), np.dtype(np.uint64), np.dtype(np.float64))  # by kind
LOWEST = -(2**63)
HIGHEST = 2**63 - 1
_INFINITY_BITS = 0x7FF << 52

# What a search of sorted keys returns: the number below the query, the number not above it, or the first equal key.
LEFT, RIGHT, EXACT = range(3)


def as_numbers(given: ArrayLike) -> Array:
    """Return the same values, in the same shape, in one of `DTYPES`."""
    if type(given) is np.ndarray and given.dtype in DTYPES:
        return given
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise InputError("The keys' rows differ in length. Give one flat array of keys.") from error
    may_be_rounded = array.dtype == np.float64 and not hasattr(given, "dtype") and (np.abs(array) >= 2**53).any()
    if array.dtype == object or may_be_rounded:
        array = _without_rounding(np.asarray(given, object))
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise InputError(
            f"These keys must be integers or floats of up to 64 bits, not {array.dtype}. "
            "Convert them first: times, for example, with .astype('int64')."
        )
    is_uint64 = array.dtype.kind == "u" and array.dtype.itemsize == 8
    return array.astype(DTYPES[FLOAT if array.dtype.kind == "f" else UNSIGNED if is_uint64 else SIGNED], copy=False)


def _without_rounding(objects: Array) -> Array:
    """Return the objects in a dtype that holds each exactly. NumPy would round `[1, 2**63 + 1]` to floats."""
    if not objects.ndim and not np.isscalar(objects.item()):
        raise InputError(f"Keys come in a list or an array, not a {type(objects.item()).__name__}. Convert them first.")
    items = [item.item() if isinstance(item, np.generic) else item for item in objects.flat]
    if all(isinstance(item, int | float) for item in items):
        has_floats = any(isinstance(item, float) for item in items)
        for dtype in DTYPES[::-1] if has_floats else DTYPES:
            try:
                array = np.array(items, dtype)
            except (OverflowError, ValueError):
                continue
            if all(held == item or item != item for held, item in zip(array.tolist(), items, strict=True)):
                return array.reshape(objects.shape)
    raise InputError("None of int64, uint64 and float64 holds all these keys exactly. Give keys of one such type.")


def as_keys(given: ArrayLike) -> Array:
    """Return numbers that can be stored: flat, without NaN, and with -0.0 as 0.0. They are copied only if need be."""
    keys = as_numbers(given)
    if keys.ndim != 1:
        raise InputError(f"Keys must be one flat array, but their shape is {keys.shape}. Flatten them.")
    if keys.dtype.kind == "f":
        if np.isnan(keys).any():
            raise InputError("NaN cannot be sorted, so it cannot be a key. Drop it: keys[~np.isnan(keys)].")
        if (keys.view(np.int64) == LOWEST).any():
            keys = keys + 0.0
    return np.ascontiguousarray(keys)


def cast_keys(numbers: Array, dtype: np.dtype[Any]) -> tuple[Array, Codes]:
    """Return these flat numbers cast to another of `DTYPES`, and the sign of each `number - cast`.

    No value of that dtype lies between a number and its cast. NaN counts as above all integers.
    """
    if numbers.dtype == dtype:
        return numbers, np.zeros(len(numbers), np.int8)
    if dtype.kind == "f":
        cast = numbers.astype(dtype)
        back, beyond = cast_keys(cast, numbers.dtype)
        return cast, _signs(numbers > back, (numbers < back) | (beyond > 0))
    if numbers.dtype.kind != "f":
        shared = np.clip(numbers, 0, HIGHEST)
        return shared.astype(dtype), _signs(numbers > shared, numbers < shared)
    limits = np.iinfo(dtype)
    below, above = numbers < float(limits.min), ~(numbers < float(limits.max + 1))
    floors = np.floor(np.where(below | above, float(limits.min), numbers))
    cast = floors.astype(dtype)
    cast[above] = limits.max
    return cast, _signs(above | (numbers > floors), below)


def _signs(above: Array, below: Array) -> Codes:
    return above.astype(np.int8) - below


def is_between(keys: Array, low: ArrayLike, high: ArrayLike) -> Array:
    """Return whether each key lies from `low` to `high`, inclusive. The two limits may be of any dtype."""
    lowest, low_sign = cast_keys(as_numbers(low).ravel(), keys.dtype)
    highest, high_sign = cast_keys(as_numbers(high).ravel(), keys.dtype)
    is_above = keys > lowest if low_sign[0] > 0 else keys >= lowest
    return is_above & (keys < highest if high_sign[0] < 0 else keys <= highest)


def find_equal(search: Callable[[Array], Ints], given: ArrayLike, dtype: np.dtype[Any]) -> Ints:
    """Return the positions that `search` gives, for numbers of any dtype and shape.

    `search` takes flat keys of `dtype`. A number that this dtype cannot hold is absent, and gets -1.
    """
    numbers = as_numbers(given)
    if numbers.dtype == dtype:
        positions = search(numbers.ravel())
    else:
        cast, signs = cast_keys(numbers.ravel(), dtype)
        positions = np.where(signs == 0, search(cast), -1)
    return positions if numbers.ndim == 1 else positions.reshape(numbers.shape)[()]


@helper
def order_mask(bits: int, kind: int) -> int:
    """Return a mask such that, once both are xor-ed with it, any key compares with this one as int64s do."""
    return LOWEST if kind == UNSIGNED else (bits >> 63) & HIGHEST if kind == FLOAT else 0


@helper
def ordinal_of(bits: int, kind: int) -> int:
    """Return an int64 that sorts as the key with these bits does. The two zeros are equal, and NaN comes last."""
    if kind == FLOAT:
        size = bits & HIGHEST
        bits = 0 if size == 0 else HIGHEST if size > _INFINITY_BITS else bits
    return bits ^ order_mask(bits, kind)


@helper
def float_of(ordinal: int) -> Any:
    return np.int64(ordinal ^ order_mask(ordinal, FLOAT)).view(np.float64)
