"""Strings as keys. A model sees eight bytes of each, and a binary search over the whole strings settles ties."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from lumberyard._util.arrays import Array, Bytes, Ints
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.vectors import prefetch
from lumberyard.errors import InputError
from lumberyard.learned.numeric_keys import EXACT, HIGHEST, LOWEST, RIGHT
from lumberyard.learned.saving import Arrays

_UTF8 = ("utf-8", "surrogatepass")
_AHEAD = 8  # queries between a prefetch and its use


class Strings(NamedTuple):
    """Strings in UTF-8, whose bytes sort as code points do. String i is `content[offsets[i] : offsets[i + 1]]`."""

    content: Bytes
    offsets: Ints

    @classmethod
    def of(cls, strings: list[Any]) -> Self:
        """Return the strings encoded. Doing so for all at once is several times as fast as one by one."""
        try:
            content = np.frombuffer(bytearray("".join(strings), *_UTF8), np.uint8)
        except TypeError:  # some are bytes already
            encoded = [string if isinstance(string, bytes) else _encoded(string) for string in strings]
            return cls(np.frombuffer(bytearray().join(encoded), np.uint8), _offsets_of(encoded))
        offsets = _offsets_of(strings)
        return cls(content, offsets if offsets[-1] == len(content) else _in_bytes(offsets, content))

    @property
    def nbytes(self) -> int:
        return self.content.nbytes + self.offsets.nbytes

    def tolist(self) -> list[bytes]:
        content = self.content.tobytes()
        return [content[start:stop] for start, stop in pairwise(self.offsets.tolist())]

    def to_arrays(self) -> Arrays:
        return {"content": self.content, "edges": self.offsets}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        content = arrays["content"].astype(np.uint8).ravel()
        offsets = arrays["edges"].astype(np.int64).ravel()
        if offsets[:1].tolist() != [0] or offsets[-1] != len(content) or (offsets[1:] < offsets[:-1]).any():
            raise InputError("The arrays 'edges' and 'content' do not fit together. Give what to_arrays returned.")
        return cls(content, offsets)


def are_strings(given: Any) -> bool:
    """Return whether the keys are strings or bytes, judged by their dtype or else by the first of them."""
    if isinstance(given, list | tuple):
        return bool(given) and isinstance(given[0], str | bytes)
    array = np.asarray(given)
    return array.dtype.kind in "SUT" or (array.size > 0 and isinstance(array.flat[0], str | bytes))


def as_strings(given: Any) -> tuple[Strings, tuple[int, ...]]:
    """Return the encoded strings, and the shape that they came in."""
    if isinstance(given, list) and are_strings(given):
        return Strings.of(given), (len(given),)
    array = np.asarray(given, object)  # NumPy's own strings drop trailing zeros
    return Strings.of(array.ravel().tolist()), array.shape


def flat_strings(given: Any) -> Strings:
    strings, shape = as_strings(given)
    if len(shape) != 1:
        raise InputError(f"Keys must be one flat list, but their shape is {shape}. Flatten them.")
    return strings


def common_prefix(strings: Strings) -> Bytes:
    """Return the leading bytes that all these strings share, or raise an `InputError` if they are not sorted."""
    descent, length = _check_order(*strings)
    if descent:
        raise InputError(f"Key {descent} is below the one before it. Sort the keys first, with sorted().")
    return strings.content[:length].copy()


def _encoded(string: object) -> bytes:
    if not isinstance(string, str):
        raise InputError(f"The keys are strings, but {string!r} is not one. Give keys of one kind.")
    return string.encode(*_UTF8)


def _offsets_of(strings: list[Any]) -> Ints:
    offsets = np.zeros(len(strings) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, strings), np.int64, len(strings)), out=offsets[1:])
    return offsets


@kernel
def _in_bytes(offsets: Ints, content: Bytes) -> Ints:
    """Return offsets in bytes for these offsets in characters. A character has one byte that is not 10xxxxxx."""
    moved = np.full_like(offsets, len(content))
    row = characters = 0
    for at in range(len(content)):
        if content[at] >> 6 != 0b10:
            while offsets[row] == characters:
                moved[row] = at
                row += 1
            characters += 1
    return moved


@helper
def _common_length(first: Bytes, second: Bytes) -> int:
    length = 0
    limit = min(len(first), len(second))
    while length < limit and first[length] == second[length]:
        length += 1
    return length


@helper
def _compare(first: Bytes, second: Bytes) -> Any:
    """Return a negative number if `first` sorts before `second`, 0 if they are equal, and else a positive one."""
    at = _common_length(first, second)
    if at == min(len(first), len(second)):
        return len(first) - len(second)
    return np.int64(first[at]) - np.int64(second[at])


@kernel
def _check_order(content: Bytes, offsets: Ints) -> tuple[int, int]:
    """Return the first row that is out of order, or 0 if there is none, and the length of the common prefix."""
    count = len(offsets) - 1
    for row in range(1, count):
        if _compare(content[offsets[row] : offsets[row + 1]], content[offsets[row - 1] : offsets[row]]) < 0:
            return row, 0
    return 0, _common_length(content[: offsets[1]], content[offsets[-2] :]) if count else 0


@kernel
def string_numbers(strings: Strings, prefix: Bytes) -> Ints:
    """Return each string's eight bytes after the common prefix as a number. Sorted strings give sorted numbers."""
    content, offsets = strings
    numbers = np.empty(len(offsets) - 1, np.int64)
    for row in range(len(numbers)):
        string = content[offsets[row] : offsets[row + 1]]
        leading = 0
        for at in range(len(prefix), len(prefix) + 8):
            leading = leading << 8 | (int(string[at]) if at < len(string) else 0)
        order = _compare(string[: len(prefix)], prefix)
        numbers[row] = LOWEST if order < 0 else HIGHEST if order > 0 else leading ^ LOWEST
    return numbers


@kernel
def search_strings(keys: Strings, queries: Strings, starts: Array, stops: Array, mode: int) -> Ints:
    """Return each query's position, by a binary search of the sorted keys from its start to its stop."""
    positions = np.empty(len(starts), np.int64)
    last = len(starts) - 1
    for row in range(len(starts)):
        prefetch(keys.offsets, np.int64(starts[min(row + 2 * _AHEAD, last)]))
        prefetch(keys.content, keys.offsets[starts[min(row + _AHEAD, last)]])
        positions[row] = _bisect(keys, queries, row, np.int64(starts[row]), np.int64(stops[row]), mode)
    return positions


@helper
def _bisect(keys: Strings, queries: Strings, row: int, low: Any, high: Any, mode: int) -> Any:
    query = queries.content[queries.offsets[row] : queries.offsets[row + 1]]
    is_found = False
    while low < high:
        middle = (low + high) >> 1
        order = _compare(keys.content[keys.offsets[middle] : keys.offsets[middle + 1]], query)
        is_found |= order == 0
        if order < 0 or (order == 0 and mode == RIGHT):
            low = middle + 1
        else:
            high = middle
    return low if is_found or mode != EXACT else -1
