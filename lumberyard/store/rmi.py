"""A run's RMI: one small page that predicts where a key's row and its text lie.

A B-tree costs a client that has nothing cached a round trip for each level, and one more for the text. With a
prediction it asks for all those pages at once. The B-tree still finds the row, so a wrong prediction costs only time.

The root is a short list of keys, evenly spaced among the rows. Between two of them is an *expert*: a line from a key to
its row's number, and one to its text's offset, each with the error that was measured on a sample of the rows.

It shares no logic with `learned.RMI`, which maps a number to one position, with a proved bound, in a kernel. Here a key
is up to 32 bytes, the errors are only likely, and a client that has just started should not wait for machine code.
"""

from functools import cache
from typing import Any

import numpy as np

from lumberyard._util.arrays import Array, Bytes, Floats, Ints
from lumberyard.store.sections import keys_of

_EXPERTS = (1, 64)  # tried in order, since one is enough for consecutive ids
_CLOSE_ENOUGH = (4, 512)  # rows, and bytes of text
_ROWS_AN_EXPERT = 32  # at least
_SAMPLE = 8192
_DIGITS = 256.0 ** -np.arange(6)  # the bytes of a key that a line sees


@cache
def _knot_dtype(key: np.dtype[Any]) -> np.dtype[Any]:
    """A knot begins an expert, or ends the last. Its `place` and the expert's `error` are in rows, then in bytes."""
    return np.dtype([("key", key), ("place", "<f8", 2), ("error", "<f4", 2)])


def train_page(fields: Array) -> Bytes:
    """Return the page of an RMI over a run's sorted rows, of which there are at least two."""
    numbers = _spaced(len(fields), _SAMPLE)
    keys = keys_of(fields)[numbers]
    places = np.column_stack([numbers, fields["text_start"][numbers]])
    sizes = fields["text_size"][numbers].clip(0)
    for count in _EXPERTS:
        chosen = _spaced(len(numbers), min(count, len(numbers) // _ROWS_AN_EXPERT + 1) + 1)
        knots = np.zeros(len(chosen), _knot_dtype(keys.dtype))
        knots["key"] = keys[chosen]
        knots["place"] = places[chosen]
        predicted = _predict(knots, keys)[0]
        errors = np.abs(predicted - places)
        errors[:, 1] = np.maximum(errors[:, 1], places[:, 1] + sizes - predicted[:, 1])
        knots["error"][:-1] = np.maximum.reduceat(errors, chosen[:-1])
        if (knots["error"] <= _CLOSE_ENOUGH).all():
            break
    return knots.view(np.uint8)


def likely_places(page: Bytes, lows: Array, highs: Array) -> tuple[Ints, Ints]:
    """Return where the keys from each of `lows` to each of `highs` probably begin and end, as (row, offset) pairs."""
    places, errors = _predict(page.view(_knot_dtype(lows.dtype)), np.concatenate([lows, highs]))
    firsts, lasts = np.rint([places - errors, places + errors]).astype(np.int64)
    return firsts[: len(lows)], lasts[len(lows) :]


def key_range(page: Bytes, dtype: np.dtype[Any]) -> Array:
    """Return the run's lowest and highest key. These are no predictions."""
    return page.view(_knot_dtype(dtype))["key"][[0, -1]]


def _predict(knots: Array, keys: Array) -> tuple[Floats, Array]:
    experts = knots["key"][1:-1].searchsorted(keys, "right")
    first, last = knots[experts], knots[experts + 1]
    low, own, high = _as_numbers(first["key"], keys, last["key"])
    fractions = ((own - low) / np.where(high > low, high - low, 1)).clip(0, 1)
    return first["place"] + fractions[:, None] * (last["place"] - first["place"]), first["error"]


def _as_numbers(lows: Array, keys: Array, highs: Array) -> Floats:
    """Return the three as numbers. Keys of bytes are read from the first byte in which their expert's ends differ."""
    stacked = np.stack([lows, keys, highs])
    if keys.dtype.kind != "S":
        return stacked.astype(np.float64)
    content = stacked.view(np.uint8).reshape(3, len(keys), keys.itemsize)
    firsts = (content[0] != content[2]).argmax(axis=1).clip(max=keys.itemsize - len(_DIGITS))
    digits = content[:, np.arange(len(keys))[:, None], firsts[:, None] + np.arange(len(_DIGITS))]
    return (digits * _DIGITS).sum(axis=2)


def _spaced(total: int, count: int) -> Ints:
    """Return up to `count` evenly spaced numbers below `total`, with the first and the last among them."""
    count = min(count, total)
    return np.arange(count) * (total - 1) // (count - 1)
