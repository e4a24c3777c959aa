"""Arrays that stay where they are, on disk or not yet worked out, until a slice of them is needed."""

import math
import os
import tempfile
import weakref
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, BinaryIO, Protocol

import numpy as np

from lumberyard._util.arrays import Array
from lumberyard.errors import LocationError

CHUNK = 1 << 20  # rows handled at a time
_HELD_BYTES = 1 << 26
_SHORT = 1 << 12  # rows that are read as quickly all at once as a few of them one by one


class Values(Protocol):
    """An array, or something that becomes one in `numpy.asarray`, a slice at a time."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...
    def __len__(self) -> int: ...
    def __getitem__(self, rows: slice, /) -> "Values": ...
    def __array__(self) -> Array: ...


class Lazy:
    """`Values` whose rows from `start` up to `stop` are `read(start, stop)`."""

    def __init__(self, read: Callable[[int, int], Array], shape: tuple[int, ...], dtype: Any, first: int = 0) -> None:
        self._read = read
        self._first = first
        self.shape = shape
        self.ndim = len(shape)
        self.size = math.prod(shape)
        self.dtype: np.dtype[Any] = np.dtype(dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> "Lazy":
        chosen = range(self._first, self._first + len(self))[rows]
        return Lazy(self._read, (len(chosen), *self.shape[1:]), self.dtype, chosen.start)

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        return self._read(self._first, self._first + len(self)) if len(self) else np.empty(self.shape, self.dtype)


def item(values: Values, row: int) -> Any:
    return np.asarray(values[row : row + 1 or None]).item()


def count_below(rising: Values, limit: int) -> int:
    if len(rising) <= _SHORT:
        return int(np.asarray(rising).searchsorted(limit))
    return bisect_left(range(len(rising)), limit, key=partial(item, rising))


def are_known_equal(one: Values, other: Values) -> bool:
    """Whether they are the same object, or short and equal."""
    if one is other:
        return True
    is_alike = one.shape == other.shape and one.dtype == other.dtype
    return is_alike and len(one) <= _SHORT and np.asarray(one).tobytes() == np.asarray(other).tobytes()


def chunks(values: Values, overlap: int = 0) -> Iterator[Array]:
    """All rows, about `CHUNK` numbers at a time. Each chunk also has the first `overlap` rows of the next."""
    rows = max(CHUNK // max(math.prod(values.shape[1:]), 1), 1)
    for first in range(0, len(values) - overlap, rows):
        yield np.asarray(values[first : first + rows + overlap])


def backwards(values: Values) -> Values:
    def read(start: int, stop: int) -> Array:
        return np.asarray(values[len(values) - stop : len(values) - start])[::-1]

    return Lazy(read, values.shape, values.dtype)


def end_to_end(parts: Sequence[Values]) -> Values:
    """The parts as one, in a dtype that holds them all."""
    if len(parts) == 1:
        return parts[0]
    edges = [0, *accumulate(map(len, parts))]
    dtype = np.result_type(*{part.dtype for part in parts})

    def read(start: int, stop: int) -> Array:
        touched = range(bisect_right(edges, start) - 1, bisect_left(edges, stop))
        pieces = [np.asarray(parts[one][max(start - edges[one], 0) : stop - edges[one]]) for one in touched]
        return pieces[0].astype(dtype, copy=False) if len(pieces) == 1 else np.concatenate(pieces, dtype=dtype)

    return Lazy(read, (edges[-1], *parts[0].shape[1:]), dtype)


class Scratch:
    """Keeps arrays: the first in memory, and the rest in one temporary file that goes with the last of them."""

    def __init__(self) -> None:
        self._held = 0
        self._file: BinaryIO | None = None

    def keep_all(self, values: Values) -> Values:
        return end_to_end([self.keep(chunk) for chunk in chunks(values)] or [np.asarray(values)])

    def keep(self, values: Array) -> Values:
        if self._held + values.nbytes <= _HELD_BYTES:
            self._held += values.nbytes
            return np.array(values)  # a view would keep all that it is part of
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            offset = self._file.tell()
            self._file.write(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
            self._file.flush()
        except OSError as error:
            raise LocationError(
                f"Cannot write a temporary file: {error.strerror}. Set TMPDIR to a folder with room for the data."
            ) from error
        return Lazy(partial(self._read, offset, values.shape[1:], values.dtype), values.shape, values.dtype)

    def _read(self, offset: int, row_shape: tuple[int, ...], dtype: np.dtype[Any], start: int, stop: int) -> Array:
        assert self._file
        values = np.empty((stop - start, *row_shape), dtype)
        room = values.reshape(-1).view(np.uint8)
        offset = offset + start * values[:1].nbytes
        for first in range(0, len(room), 1 << 30):  # the most that one call is sure to read
            os.preadv(self._file.fileno(), [room[first : first + (1 << 30)].data], offset + first)
        return values
