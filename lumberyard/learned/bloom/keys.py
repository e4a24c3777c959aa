"""A Bloom filter's keys, of every kind, as runs of bytes that are the same on any processor."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lumberyard._util.arrays import Array, Bytes, Ints
from lumberyard.compiled.jit import kernel
from lumberyard.errors import InputError
from lumberyard.learned.hashing import Hashes, hash_each
from lumberyard.learned.string_keys import Strings, are_strings

# A kind is one of these, or the number of symbols in a row.
TEXT, INTEGERS = 0, -1

_KINDS = "Give strings, bytes, integers, or rows of integers from -128 to 255, all of one kind."


@dataclass(frozen=True)
class Keys:
    """Key i is `data[starts[i] : stops[i]]`."""

    kind: int
    data: Bytes
    starts: Ints
    stops: Ints
    hashes: Hashes

    @classmethod
    def of(cls, keys: Iterable[Any]) -> Self:
        if isinstance(keys, str | bytes) or not isinstance(keys, Iterable) or getattr(keys, "ndim", 1) == 0:
            raise InputError(f"Keys come as a list or an array, not as one {type(keys).__name__}. Put it in a list.")
        items: Any = np.asarray(keys) if hasattr(keys, "__array__") else list(keys)
        if isinstance(items, np.ndarray) and items.dtype.kind in "OSTU":
            items = items.tolist()
        if isinstance(items, list) and (not items or are_strings(items)):
            kind = TEXT
            data, offsets = Strings.of(items)
        else:
            kind, rows = _as_rows(items)
            data = rows.ravel()
            offsets = np.arange(len(rows) + 1, dtype=np.int64) * rows.shape[1]
        return cls(kind, data, offsets[:-1], offsets[1:], hash_each(data, offsets[:-1], offsets[1:]))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(self.kind, self.data, self.starts[rows], self.stops[rows], self.hashes[rows])

    def distinct(self) -> Self:
        """Return one of each key, in the order of their hashes, which is as good as shuffled."""
        ordered = self[self.hashes.argsort()]
        repeats = _repeats(ordered.data, ordered.starts, ordered.stops, ordered.hashes)
        return ordered[~repeats] if repeats.any() else ordered

    def without(self, others: Self) -> Self:
        """Return the keys whose hash is none of the others'. A collision drops a key, so use it only on samples."""
        taken = np.sort(others.hashes)
        return self[taken.searchsorted(self.hashes) == taken.searchsorted(self.hashes, "right")]

    def require_kind(self, kind: int) -> Self:
        if len(self) and self.kind != kind:
            raise InputError(f"The filter's keys are {_name(kind)}, but these are {_name(self.kind)}. Give the same.")
        return self


def _name(kind: int) -> str:
    return {TEXT: "strings or bytes", INTEGERS: "integers"}.get(kind, f"rows of {kind} integers")


def _as_rows(items: Any) -> tuple[int, Bytes]:
    """Return the kind of these integer keys, and a row of bytes for each. The bytes do not depend on the dtype."""
    try:
        array = np.asarray(items)
    except ValueError as error:
        raise InputError(f"The keys differ in kind or in length. {_KINDS}") from error
    if array.dtype.kind in "fO" and len(array) and all(isinstance(key, int | np.integer) for key in items):
        if min(items) < -(2**63) or max(items) >= 2**64:
            raise InputError("An integer key needs more than 64 bits. Give the keys as bytes or strings.")
        array = np.array([int(key) % 2**64 for key in items], np.uint64)  # NumPy makes floats of some mixtures
    if len(array) == 0:
        return (array.shape[1] if array.ndim == 2 else INTEGERS), np.empty((0, 1), np.uint8)
    if array.dtype.kind not in "biu" or array.ndim > 2 or array.size == 0:
        raise InputError(f"An array of {array.dtype} with shape {array.shape} holds no keys. {_KINDS}")
    if array.ndim == 1:
        return INTEGERS, array.astype(">u8").view(np.uint8).reshape(-1, 8)
    if array.min() < -128 or array.max() > 255:
        raise InputError(f"The rows hold values from {array.min()} to {array.max()}. {_KINDS}")
    return array.shape[1], array.astype(np.uint8, order="C")


@kernel
def _repeats(data: Bytes, starts: Ints, stops: Ints, hashes: Hashes) -> NDArray[np.bool_]:
    """Return which keys equal the one before. Bytes decide, since keys that share a hash may differ in score."""
    repeats = np.zeros(len(hashes), np.bool_)
    for row in range(1, len(hashes)):
        if hashes[row] == hashes[row - 1]:
            repeats[row] = np.array_equal(data[starts[row] : stops[row]], data[starts[row - 1] : stops[row - 1]])
    return repeats
