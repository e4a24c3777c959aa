"""Strings as keys. A model sees eight bytes of each, and a binary search over the whole strings settles ties."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from lumberyard.arrays import Array, Bytes, Ints
from lumberyard.compiled.jit import helper, kernel, routine
from lumberyard.errors import InputError
from lumberyard.learned.numeric import HIGHEST, LOWEST
from lumberyard.learned.saving import Arrays
from lumberyard.learned.windows import EXACT, RIGHT

Text = tuple[Bytes, Ints]  # string i is content[edges[i] : edges[i + 1]]


def are_strings(given: Any) -> bool:
    """Judged by the dtype, or else by the first item."""
    if isinstance(given, list | tuple):
        return bool(given) and isinstance(given[0], str | bytes)
    array = np.asarray(given)
    return array.dtype.kind in "SUT" or (array.size > 0 and isinstance(array.flat[0], str | bytes))


def encode(given: Any) -> tuple[Text, tuple[int, ...]]:
    """The strings in UTF-8, whose bytes sort as code points do, and the shape they came in."""
    array = np.asarray(given, object)  # NumPy's own strings drop trailing zeros
    items = array.ravel().tolist()
    try:
        encoded = [item if isinstance(item, bytes) else str.encode(item, "utf-8", "surrogatepass") for item in items]
    except TypeError:
        stranger = next(item for item in items if not isinstance(item, str | bytes))
        raise InputError(f"The keys are strings, but {stranger!r} is none. Give only str or bytes.") from None
    edges = np.zeros(len(encoded) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, encoded), np.int64, len(encoded)), out=edges[1:])
    return (np.frombuffer(b"".join(encoded), np.uint8), edges), array.shape


def flat_text(given: Any) -> Text:
    text, shape = encode(given)
    if len(shape) != 1:
        raise InputError(f"Keys must be one flat list, but their shape is {shape}. Flatten them.")
    return text


def decode(text: Text) -> Array:
    """An array of `bytes` objects."""
    content = text[0].tobytes()
    return np.array([content[start:stop] for start, stop in pairwise(text[1].tolist())], object)


def text_to_arrays(text: Text) -> Arrays:
    return {"content": text[0], "edges": text[1]}


def text_from_arrays(arrays: Mapping[str, Array]) -> Text:
    content, edges = np.frombuffer(arrays["content"].tobytes(), np.uint8), arrays["edges"].astype(np.int64).ravel()
    if edges[:1].tolist() != [0] or edges[-1] != len(content) or (edges[1:] < edges[:-1]).any():
        raise InputError("The strings' edges do not fit their bytes. Give what to_arrays returned.")
    return content, edges


def shared_start(text: Text) -> Bytes:
    """The leading bytes that these sorted strings all have."""
    descent, length = _survey(text)
    if descent:
        raise InputError(f"Key {descent} is below the one before it. Sort the keys first, with sorted().")
    return np.frombuffer(text[0][:length].tobytes(), np.uint8)


@routine
def _string(text: Text, number: int) -> Bytes:
    return text[0][text[1][number] : text[1][number + 1]]


@helper
def _common_length(first: Bytes, second: Bytes) -> int:
    length, limit = 0, min(len(first), len(second))
    while length < limit and first[length] == second[length]:
        length += 1
    return length


@helper
def _compare(first: Bytes, second: Bytes) -> Any:
    """Negative if `first` sorts before `second`, and 0 if they are equal."""
    at = _common_length(first, second)
    if at == min(len(first), len(second)):
        return len(first) - len(second)
    return np.int64(first[at]) - np.int64(second[at])


@kernel
def _survey(text: Text) -> tuple[int, int]:
    """The first string that is out of order, or 0, and how many leading bytes all share."""
    count = len(text[1]) - 1
    for number in range(1, count):
        if _compare(_string(text, number), _string(text, number - 1)) < 0:
            return number, 0
    return 0, _common_length(_string(text, 0), _string(text, count - 1)) if count else 0


@kernel
def prefixes_of(text: Text, shared: Bytes) -> Ints:
    """The eight bytes after the shared start, as numbers. A later string never has a smaller one."""
    prefixes = np.empty(len(text[1]) - 1, np.int64)
    for number in range(len(prefixes)):
        string, prefix = _string(text, number), 0
        for at in range(len(shared), len(shared) + 8):
            prefix = prefix << 8 | (int(string[at]) if at < len(string) else 0)
        order = _compare(string[: len(shared)], shared)
        prefixes[number] = LOWEST if order < 0 else HIGHEST if order > 0 else prefix ^ LOWEST
    return prefixes


@kernel
def digests_of(text: Text) -> Array:
    """FNV-1a."""
    digests = np.full(len(text[1]) - 1, 0xCBF29CE484222325, np.uint64)
    for number in range(len(digests)):
        for byte in _string(text, number):
            digests[number] = (digests[number] ^ byte) * np.uint64(0x100000001B3)
    return digests


@kernel
def search_strings(keys: Text, queries: Text, starts: Ints, stops: Ints, mode: int) -> Ints:
    """Each query's position among the keys from its start to its stop, which are sorted."""
    positions = np.empty_like(starts)
    for number in range(len(starts)):
        query, low, high, is_found = _string(queries, number), starts[number], stops[number], False
        while low < high:
            middle = (low + high) >> 1
            order = _compare(_string(keys, middle), query)
            is_found |= order == 0
            if order < 0 or (order == 0 and mode == RIGHT):
                low = middle + 1
            else:
                high = middle
        positions[number] = low if is_found or mode != EXACT else -1
    return positions
