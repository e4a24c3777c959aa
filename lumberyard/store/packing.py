"""Turning arrays into pages, and pages back into arrays."""

import io
import json
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from lumberyard._util.arrays import Array, Bytes


def pack(arrays: Mapping[str, Array]) -> Bytes:
    """Return one page with a line of JSON that gives each array's dtype and shape, then the arrays' bytes.

    This is not `.npz`, because reading that parses Python, which can fail when threads do it at once.
    """
    header = json.dumps({name: [array.dtype.str, array.shape] for name, array in arrays.items()})
    return np.frombuffer(b"".join([header.encode(), b"\n", *(array.tobytes() for array in arrays.values())]), np.uint8)


def unpack(page: Bytes) -> dict[str, Array]:
    content = io.BytesIO(page.data)
    arrays = {}
    for name, (dtype, shape) in json.loads(content.readline()).items():
        arrays[name] = np.empty(shape, dtype)
        content.readinto(arrays[name].reshape(-1).view(np.uint8).data)
    return arrays


def paginate(chunks: Iterable[Array], page_bytes: int) -> Iterator[Bytes]:
    """Yield the chunks' bytes, end to end, in pages of one size. Only the last page may be shorter."""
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
