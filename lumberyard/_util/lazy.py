"""Lazy arrays, which stay on disk or uncomputed until a slice of them is needed."""

import math
import tempfile
import weakref
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, BinaryIO, Protocol

import numpy as np

from lumberyard._util.arrays import Array
from lumberyard._util.system import system
from lumberyard.errors import LocationError

CHUNK = 1 << 20  # rows handled at a time
_HELD_BYTES = 1 << 26  # the most that a `Scratch` keeps in memory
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
    """Return one row of a one-dimensional array as a Python scalar."""
    return np.asarray(values[row : row + 1 or None]).item()


def count_below(sorted_values: Values, threshold: int) -> int:
    """Return how many values of a sorted array are below `threshold`, reading only a few if the array is long."""
    if len(sorted_values) <= _SHORT:
        return int(np.asarray(sorted_values).searchsorted(threshold))
    return bisect_left(range(len(sorted_values)), threshold, key=partial(item, sorted_values))


def are_known_equal(first: Values, second: Values) -> bool:
    """Return whether two arrays are the same object, or are short and equal. Long arrays are not read."""
    if first is second:
        return True
    is_alike = first.shape == second.shape and first.dtype == second.dtype
    return is_alike and len(first) <= _SHORT and np.asarray(first).tobytes() == np.asarray(second).tobytes()


def chunks(values: Values, overlap: int = 0) -> Iterator[Array]:
    """Yield all rows, about `CHUNK` numbers at a time. Each chunk also has the first `overlap` rows of the next."""
    rows = max(CHUNK // max(math.prod(values.shape[1:]), 1), 1)
    for first in range(0, len(values) - overlap, rows):
        yield np.asarray(values[first : first + rows + overlap])


def backwards(values: Values) -> Values:
    """Return a lazy view of the rows in reverse order."""

    def read(start: int, stop: int) -> Array:
        return np.asarray(values[len(values) - stop : len(values) - start])[::-1]

    return Lazy(read, values.shape, values.dtype)


def end_to_end(parts: Sequence[Values]) -> Values:
    """Return a lazy concatenation of the parts, in a dtype that holds them all."""
    if len(parts) == 1:
        return parts[0]
    edges = [0, *accumulate(map(len, parts))]
    dtype = np.result_type(*{part.dtype for part in parts})

    def read(start: int, stop: int) -> Array:
        touched = range(bisect_right(edges, start) - 1, bisect_left(edges, stop))
        pieces = [np.asarray(parts[number][max(start - edges[number], 0) : stop - edges[number]]) for number in touched]
        return pieces[0].astype(dtype, copy=False) if len(pieces) == 1 else np.concatenate(pieces, dtype=dtype)

    return Lazy(read, (edges[-1], *parts[0].shape[1:]), dtype)


class Scratch:
    """Keeps arrays in memory up to a limit, and beyond it in a temporary file that lasts as long as they do."""

    def __init__(self) -> None:
        self._bytes_in_memory = 0
        self._bytes_in_file = 0
        self._file: BinaryIO | None = None

    def keep_all(self, values: Values) -> Values:
        return end_to_end([self.keep(chunk) for chunk in chunks(values)] or [np.asarray(values)])

    def keep(self, values: Array) -> Values:
        """Return a copy of an array, which is lazy if it had to go to the file."""
        if self._bytes_in_memory + values.nbytes <= _HELD_BYTES:
            self._bytes_in_memory += values.nbytes
            return np.array(values)  # a view would keep its whole base array alive
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            offset = self._bytes_in_file
            system.write_at(self._file.fileno(), np.ascontiguousarray(values).reshape(-1).view(np.uint8).data, offset)
            self._bytes_in_file += values.nbytes
        except OSError as error:
            raise LocationError(
                f"Cannot write a temporary file: {error.strerror}. Set TMPDIR to a folder with room for the data."
            ) from error
        return Lazy(partial(self._read, offset, values.shape[1:], values.dtype), values.shape, values.dtype)

    def _read(self, offset: int, row_shape: tuple[int, ...], dtype: np.dtype[Any], start: int, stop: int) -> Array:
        assert self._file
        values = np.empty((stop - start, *row_shape), dtype)
        buffer = values.reshape(-1).view(np.uint8)
        system.read_at(self._file.fileno(), buffer.data, offset + start * values[:1].nbytes)
        return values
