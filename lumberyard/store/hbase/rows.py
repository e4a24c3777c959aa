"""A page is a row. Its key is a salt, the blob's key, and the page's name or number."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xxhash

from lumberyard._util.arrays import Bytes, Ints
from lumberyard.store.hbase.client import Cells
from lumberyard.store.packing import pack, unpack
from lumberyard.store.pages import page_checksum

FAMILY = b"d"
TABLE = b"table"  # the address of the row that lists a blob's pages

_SALTS = 16  # a blob is spread over this many places in the table
_PAGES_TOGETHER = 256
_CELL_BYTES = 1 << 22  # HBase refuses cells above 10 MiB


class PageTable(NamedTuple):
    sizes: Ints
    names: Bytes  # a row for each page; or none, if no page has a name

    def to_page(self) -> Bytes:
        # Neighbours' names differ in few bytes, so each byte's column compresses well.
        packed = pack({"sizes": self.sizes.astype(np.uint32), "names": np.ascontiguousarray(self.names.T)})
        return np.frombuffer(zlib.compress(packed.data), np.uint8)

    @classmethod
    def from_page(cls, page: memoryview) -> "PageTable":
        sizes, names = unpack(np.frombuffer(zlib.decompress(page), np.uint8)).values()
        return cls(sizes.astype(np.int64), names.T)


class Rows:
    """Those of one blob."""

    def __init__(self, key: str) -> None:
        self._key = key
        first = xxhash.xxh32_intdigest(key.encode())
        # Steps of 5/16 reach all 16 places, and a small blob's few lie far apart.
        self.prefixes = [b"%c%s/" % ((first + 80 * salt) % 256, key.encode()) for salt in range(_SALTS)]

    def key_of(self, address: int | bytes) -> bytes:
        """A name begins with two bytes of its region, so a region's nodes lie together."""
        if isinstance(address, int):
            return b"%s#%08x" % (self.prefixes[address // _PAGES_TOGETHER % _SALTS], address)
        return self.prefixes[0 if address == TABLE else address[1] % _SALTS] + address

    def cells_of(self, address: int | bytes, content: Bytes) -> Cells:
        value = page_checksum(self._key, address, content).to_bytes(8) + content.data
        return {b"d:%d" % number: part for number, part in enumerate(_parts(value))}

    def content_of(self, address: int | bytes, cells: Cells) -> memoryview | None:
        """None if it fails its checksum."""
        value = cells.get(b"d:0", b"")
        if len(cells) > 1:
            value = b"".join(cells.get(b"d:%d" % number, b"") for number in range(len(cells)))
        content = memoryview(value)[8:]
        return content if value[:8] == page_checksum(self._key, address, content).to_bytes(8) else None


def _parts(value: bytes) -> Iterator[bytes]:
    return (value[first : first + _CELL_BYTES] for first in range(0, len(value), _CELL_BYTES))
