"""Arrays to pages and back."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from lumberyard.arrays import Array, Bytes


def pack(arrays: dict[str, Any]) -> Bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return np.frombuffer(buffer.getbuffer(), np.uint8)


def unpack(page: Bytes) -> dict[str, Array]:
    with np.load(io.BytesIO(page.data), allow_pickle=False) as arrays:
        return dict(arrays)


def paginate(chunks: Iterable[Array], page_bytes: int) -> Iterator[Bytes]:
    """The chunks' bytes, end to end, in pages of one size. Only the last may be shorter."""
    rest = np.empty(0, np.uint8)
    for chunk in chunks:
        content = np.ascontiguousarray(chunk).reshape(-1).view(np.uint8)
        if len(rest):
            content = np.concatenate([rest, content])
        whole = len(content) - len(content) % page_bytes
        yield from content[:whole].reshape(-1, page_bytes)
        rest = content[whole:]
    if len(rest):
        yield rest
