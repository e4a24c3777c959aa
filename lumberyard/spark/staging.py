"""Arrays that one task leaves in the store for others. The driver handles only references to them.

No manifest names their blobs, so they go when the change ends.
"""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from lumberyard._util.arrays import Array
from lumberyard._util.lazy import Lazy, Scratch, Values
from lumberyard.snapshot.column import Column
from lumberyard.spark.tasks import store_in_task
from lumberyard.store import Blob, Traffic
from lumberyard.store.packing import paginate
from lumberyard.write.transaction import new_key

_PAGE_BYTES = 1 << 18
_BLOB_BYTES = 1 << 26


@dataclass
class StagedBytes:
    """Bytes that are in a blob, or are waiting in memory to be written to one."""

    address: str
    page_bytes: int = _PAGE_BYTES
    blob: Blob | None = None
    waiting: bytearray = field(default_factory=bytearray)

    def array(self, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Values:
        """Return a lazy array of the bytes from `offset` on."""
        return Lazy(partial(self._read, offset, shape[1:], dtype), shape, dtype)

    def _read(self, offset: int, row_shape: tuple[int, ...], dtype: np.dtype[Any], start: int, stop: int) -> Array:
        first, last = (offset + row * math.prod(row_shape) * dtype.itemsize for row in (start, stop))
        if self.blob is None:
            return np.frombuffer(self.waiting[first:last], dtype).reshape(-1, *row_shape)
        pages = store_in_task(self.address).open(self.blob)
        column = Column(pages, np.dtype(np.uint8), self.blob.size, self.page_bytes)
        column.require(first, last, Traffic())
        return column.values[first:last].copy().view(dtype).reshape(-1, *row_shape)


class Stage(Scratch):
    """A scratch space in the store. The arrays that it keeps can be read on any machine once it is flushed."""

    def __init__(self, address: str) -> None:
        self._staged = StagedBytes(address)

    def keep(self, values: Array) -> Values:
        if values.dtype == np.int64 and values.ndim == 1 and len(values) > 1:
            first, step = int(values[0]), int(values[1] - values[0])
            if (np.diff(values) == step).all():  # as regular times are
                return Lazy(partial(_progression, first, step), values.shape, np.int64)
        kept = self._staged.array(len(self._staged.waiting), values.shape, values.dtype)
        self._staged.waiting += np.ascontiguousarray(values).reshape(-1).view(np.uint8).data
        if len(self._staged.waiting) >= _BLOB_BYTES:
            self.flush()
        return kept

    def flush(self) -> None:
        staged = self._staged
        self._staged = StagedBytes(self._staged.address)
        if staged.waiting:
            pages = paginate([np.frombuffer(staged.waiting, np.uint8)], staged.page_bytes)
            staged.blob = store_in_task(staged.address).write(new_key("staged"), pages)
            staged.waiting = bytearray()


def _progression(first: int, step: int, start: int, stop: int) -> Array:
    return first + step * np.arange(start, stop)
