"""The gapped array: keys with free slots between them, so that an insert or a delete moves no other key.

The array is cut into blocks, each for one range of keys, and an RMI of the ranges' borders finds a key's block.
Within a block keys lie in any order: one vector comparison searches it. A bit for each slot says whether it is taken,
so no key is reserved to mean a gap. Only a block that overflows is laid out again, as several.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lumberyard._util.arrays import Array, Ints
from lumberyard._util.checks import real_number
from lumberyard.compiled.jit import kernel
from lumberyard.compiled.vectors import at_most, filled, load, lowest_bit, prefetch
from lumberyard.learned.arrays.base import SortedMap, distinct_items
from lumberyard.learned.arrays.directory import Directory
from lumberyard.learned.numeric_keys import is_between
from lumberyard.learned.saving import Arrays

_SLOTS = 32  # in a block
_FULL = 2**_SLOTS - 1
_SELECT, _INSERT, _DELETE = range(3)
_REFUSED = -1
_BLOCK_FULL = -2
_AHEAD = 12  # keys between a prefetch and its use


class GappedArray(SortedMap):
    """Distinct numbers, given in any order, with `scale` slots for each. A key's position is its slot."""

    def __init__(
        self, keys: ArrayLike, values: ArrayLike | None = None, *, scale: float = 2, hidden: Sequence[int] = ()
    ) -> None:
        self._lay_out(*distinct_items(keys, values), scale, hidden)

    def rescale(self, scale: float = 2, *, hidden: Sequence[int] = ()) -> None:
        """Spread the keys evenly and train the model again. This also frees the memory of deleted keys."""
        self._lay_out(*self.range(), scale, hidden)

    def _lay_out(self, keys: Array, values: Array, scale: float, hidden: Sequence[int]) -> None:
        scale = real_number("scale", scale, 1, _SLOTS)
        fill = round(_SLOTS / scale)
        self._directory = Directory(keys[fill::fill].copy(), hidden)
        self._scale = scale
        self._count = len(keys)
        self._keys = keys[:0]
        self._values = values[:0]
        self._taken = np.empty(0, np.uint32)
        self._reserve(len(self._directory))
        blocks = np.arange(len(self._directory))
        self._fill_blocks(keys, values, blocks, np.minimum(len(keys) - blocks * fill, fill))

    def __len__(self) -> int:
        return self._count

    @property
    def nbytes(self) -> int:
        """The size of the keys, the values, the gaps and the model."""
        return self._keys.nbytes + self._values.nbytes + self._taken.nbytes + self._directory.nbytes

    def _apply(self, action: int, keys: Array) -> Ints:
        keys = keys + 0  # turns -0.0 into 0.0, since blocks are searched by bits
        blocks = self._directory.blocks_of(keys)
        return _apply_in_blocks(self._keys.view(np.int64), self._taken, keys.view(np.int64), blocks, action)

    def _select(self, keys: Array) -> Ints:
        return self._apply(_SELECT, keys)

    def _delete(self, keys: Array) -> Array:
        deleted = self._apply(_DELETE, keys) >= 0
        self._count -= int(np.count_nonzero(deleted))
        return deleted

    def _insert(self, keys: Array, values: Array) -> Array:
        slots = self._apply(_INSERT, keys)
        inserted = slots >= 0
        self._values[slots[inserted]] = values[inserted]
        if len(rows := np.flatnonzero(slots == _BLOCK_FULL)):
            rows = rows[np.unique(keys[rows], return_index=True)[1]]
            self._split(keys[rows], values[rows])
            inserted[rows] = True
        self._count += int(np.count_nonzero(inserted))
        return inserted

    def _split(self, keys: Array, values: Array) -> None:
        """Add sorted new keys whose blocks are full, by dividing each such block into half-empty ones."""
        used = len(self._directory)
        blocks, sizes = _split_sizes(self._directory.blocks_of(keys), used)
        full, fresh = blocks[blocks < used], blocks[blocks >= used]
        if (needed := used + len(fresh)) > len(self._taken):
            self._reserve(needed + needed // 2)
        old = (full[:, None] * _SLOTS + np.arange(_SLOTS)).ravel()
        keys, values = np.concatenate([self._keys[old], keys]), np.concatenate([self._values[old], values])
        order = keys.argsort()
        self._fill_blocks(keys[order], values[order], blocks, sizes)
        self._directory.add(self._keys[fresh * _SLOTS], fresh)

    def _reserve(self, blocks: int) -> None:
        self._keys, self._values = _grown(self._keys, blocks * _SLOTS), _grown(self._values, blocks * _SLOTS)
        self._taken = _grown(self._taken, blocks)

    def _fill_blocks(self, keys: Array, values: Array, blocks: Ints, sizes: Ints) -> None:
        """Replace the content of these blocks with the keys, giving each block as many as its size says."""
        slots = _reset_blocks(self._taken, blocks, sizes)
        self._keys[slots], self._values[slots] = keys, values

    def _between(self, low: Any, high: Any) -> Ints:
        blocks = self._directory.between(low, high)
        rows, offsets = np.nonzero(self._taken[blocks, None] >> np.arange(_SLOTS, dtype=np.uint32) & 1)
        slots = blocks[rows] * _SLOTS + offsets
        slots = slots[is_between(self._keys[slots], low, high)]
        return slots[self._keys[slots].argsort()]

    def to_arrays(self) -> Arrays:
        """Return the keys, the values and the scale. Loading spreads the keys evenly, under a linear root."""
        return {**super().to_arrays(), "scale": np.array(self._scale)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(arrays["keys"], arrays["values"], scale=arrays["scale"].item())


def _grown(array: Array, length: int) -> Array:
    grown = np.zeros((length, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


@kernel
def _split_sizes(full_blocks: Ints, used: int) -> tuple[Ints, Ints]:
    """Return the blocks that the full ones are split into, in the keys' order, and how many keys each gets.

    `full_blocks` has the block of each sorted new key. The first part of a block keeps its number, and the other parts
    are numbered from `used`.
    """
    blocks, sizes = np.empty((2, 2 * len(full_blocks)), np.int64)
    count = first = 0
    for row, block in enumerate(full_blocks):
        if row + 1 < len(full_blocks) and full_blocks[row + 1] == block:
            continue
        total = _SLOTS + row + 1 - first
        first = row + 1
        parts = total // (_SLOTS // 2)
        for part in range(parts):
            blocks[count] = used if part else block
            sizes[count] = (total + part) // parts
            count += 1
            used += part > 0
    return blocks[:count], sizes[:count]


@kernel
def _reset_blocks(taken: Array, blocks: Ints, sizes: Ints) -> Ints:
    """Mark only the first `size` slots of each block as taken, and return those slots."""
    slots = np.empty(sizes.sum(), np.int64)
    count = 0
    for row, block in enumerate(blocks):
        taken[block] = (1 << sizes[row]) - 1
        for offset in range(sizes[row]):
            slots[count + offset] = block * _SLOTS + offset
        count += sizes[row]
    return slots


@kernel
def _apply_in_blocks(bits: Ints, taken: Array, keys: Ints, blocks: Ints, action: int) -> Ints:
    """Select, insert or delete each key in its block, and return its slot, `_REFUSED` or `_BLOCK_FULL`."""
    slots = np.empty(len(keys), np.int64)
    for row in range(len(keys)):
        coming = blocks[min(row + _AHEAD, len(keys) - 1)]
        prefetch(taken, coming)
        for offset in range(0, _SLOTS + 1, 8):
            prefetch(bits, coming * _SLOTS + offset)

        block = blocks[row]
        start = blocks[row] * _SLOTS
        held = load(bits, start, _SLOTS)
        key = filled(keys[row], _SLOTS)
        used = np.int64(taken[block])
        equal = at_most(held, key) & at_most(key, held) & used
        if action != _INSERT:
            slots[row] = start + lowest_bit(equal) if equal else _REFUSED
            if action == _DELETE:
                taken[block] = used ^ equal
        elif equal or used == _FULL:
            slots[row] = _REFUSED if equal else _BLOCK_FULL
        else:
            gap = lowest_bit(~used)
            bits[start + gap] = keys[row]
            taken[block] = used | 1 << gap
            slots[row] = start + gap
    return slots
