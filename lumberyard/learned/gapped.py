"""Keys with gaps between them, so that an insert or a delete moves no other key.

The array is cut into blocks, each for one range of keys, and an RMI of the ranges' borders finds a key's block.
Within a block keys lie in any order: one vector comparison searches it. A bit for each slot says whether it is taken,
so no key is reserved to mean a gap. Only a block that overflows is laid out again, as several.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lumberyard._util.checks import real_number
from lumberyard.arrays import Array, Ints
from lumberyard.compiled.jit import kernel
from lumberyard.compiled.vectors import at_most, filled, load, lowest_bit, prefetch
from lumberyard.learned.directory import Directory
from lumberyard.learned.numeric import is_between
from lumberyard.learned.saving import Arrays
from lumberyard.learned.tables import Table, distinct_items

_SLOTS = 32  # in a block
_FULL = 2**_SLOTS - 1
_SELECT, _INSERT, _DELETE = range(3)
_REFUSED, _NO_ROOM = -1, -2
_AHEAD = 12  # keys between a prefetch and its use


class GappedArray(Table):
    """Distinct numbers, given in any order, in `scale` times the room they need. A key's position is its slot."""

    def __init__(
        self, keys: ArrayLike, values: ArrayLike | None = None, *, scale: float = 2, hidden: Sequence[int] = ()
    ) -> None:
        self._lay_out(*distinct_items(keys, values), scale, hidden)

    def rescale(self, scale: float = 2, *, hidden: Sequence[int] = ()) -> None:
        """Spread the keys evenly again and train anew. This also gives back the room of deleted keys."""
        self._lay_out(*self.range(), scale, hidden)

    def _lay_out(self, keys: Array, values: Array, scale: float, hidden: Sequence[int]) -> None:
        scale = real_number("scale", scale, 1, _SLOTS)
        fill = round(_SLOTS / scale)
        self._directory = Directory(keys[fill::fill].copy(), hidden)
        self._scale, self._count = scale, len(keys)
        self._keys, self._values, self._taken = keys[:0], values[:0], np.empty(0, np.uint32)
        self._reserve(len(self._directory))
        blocks = np.arange(len(self._directory))
        self._place(keys, values, blocks, np.minimum(len(keys) - blocks * fill, fill))

    def __len__(self) -> int:
        return self._count

    @property
    def nbytes(self) -> int:
        """Of keys, values, gaps and model."""
        return self._keys.nbytes + self._values.nbytes + self._taken.nbytes + self._directory.nbytes

    def _apply(self, action: int, keys: Array) -> Ints:
        keys = keys + 0  # turns -0.0 into 0.0, since blocks are searched by bits
        blocks = self._directory.blocks_of(keys)
        return _visit(self._keys.view(np.int64), self._taken, keys.view(np.int64), blocks, action)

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
        if len(rows := np.flatnonzero(slots == _NO_ROOM)):
            rows = rows[np.unique(keys[rows], return_index=True)[1]]
            self._split(keys[rows], values[rows])
            inserted[rows] = True
        self._count += int(np.count_nonzero(inserted))
        return inserted

    def _split(self, keys: Array, values: Array) -> None:
        """Add sorted new keys whose blocks are full, by dealing each such block's keys evenly among half-empty ones."""
        used = len(self._directory)
        blocks, sizes = _parts(self._directory.blocks_of(keys), used)
        full, fresh = blocks[blocks < used], blocks[blocks >= used]
        if (needed := used + len(fresh)) > len(self._taken):
            self._reserve(needed + needed // 2)
        old = (full[:, None] * _SLOTS + np.arange(_SLOTS)).ravel()
        keys, values = np.concatenate([self._keys[old], keys]), np.concatenate([self._values[old], values])
        order = keys.argsort()
        self._place(keys[order], values[order], blocks, sizes)
        self._directory.add(self._keys[fresh * _SLOTS], fresh)

    def _reserve(self, blocks: int) -> None:
        self._keys, self._values = _grown(self._keys, blocks * _SLOTS), _grown(self._values, blocks * _SLOTS)
        self._taken = _grown(self._taken, blocks)

    def _place(self, keys: Array, values: Array, blocks: Ints, sizes: Ints) -> None:
        """Fill each of these blocks afresh with its share of the keys."""
        slots = _take_afresh(self._taken, blocks, sizes)
        self._keys[slots], self._values[slots] = keys, values

    def _between(self, low: Any, high: Any) -> Ints:
        blocks = self._directory.between(low, high)
        rows, offsets = np.nonzero(self._taken[blocks, None] >> np.arange(_SLOTS, dtype=np.uint32) & 1)
        slots = blocks[rows] * _SLOTS + offsets
        slots = slots[is_between(self._keys[slots], low, high)]
        return slots[self._keys[slots].argsort()]

    def to_arrays(self) -> Arrays:
        """The items and the scale. Loading spreads them evenly, under a linear root."""
        return {**super().to_arrays(), "scale": np.array(self._scale)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(arrays["keys"], arrays["values"], scale=arrays["scale"].item())


def _grown(array: Array, length: int) -> Array:
    grown = np.zeros((length, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


@kernel
def _parts(homes: Ints, used: int) -> tuple[Ints, Ints]:
    """The blocks that these homes of sorted new keys become, in the keys' order, and how many keys each gets.

    The first part of each home stays where it is. The others are numbered from `used`.
    """
    blocks, sizes = np.empty((2, 2 * len(homes)), np.int64)
    count = first = 0
    for row, home in enumerate(homes):
        if row + 1 < len(homes) and homes[row + 1] == home:
            continue
        total, first = _SLOTS + row + 1 - first, row + 1
        parts = total // (_SLOTS // 2)
        for part in range(parts):
            blocks[count], sizes[count] = used if part else home, (total + part) // parts
            count, used = count + 1, used + (part > 0)
    return blocks[:count], sizes[:count]


@kernel
def _take_afresh(taken: Array, blocks: Ints, sizes: Ints) -> Ints:
    """Mark only the first `size` slots of each block as taken, and list them."""
    slots, count = np.empty(sizes.sum(), np.int64), 0
    for row, block in enumerate(blocks):
        taken[block] = (1 << sizes[row]) - 1
        for offset in range(sizes[row]):
            slots[count + offset] = block * _SLOTS + offset
        count += sizes[row]
    return slots


@kernel
def _visit(bits: Ints, taken: Array, keys: Ints, blocks: Ints, action: int) -> Ints:
    """Select, insert or delete each key in its block. Gives its slot, `_REFUSED` or `_NO_ROOM`."""
    slots = np.empty(len(keys), np.int64)
    for row in range(len(keys)):
        coming = blocks[min(row + _AHEAD, len(keys) - 1)]
        prefetch(taken, coming)
        for offset in range(0, _SLOTS + 1, 8):
            prefetch(bits, coming * _SLOTS + offset)

        block, start = blocks[row], blocks[row] * _SLOTS
        held, key, used = load(bits, start, _SLOTS), filled(keys[row], _SLOTS), np.int64(taken[block])
        equal = at_most(held, key) & at_most(key, held) & used
        if action != _INSERT:
            slots[row] = start + lowest_bit(equal) if equal else _REFUSED
            if action == _DELETE:
                taken[block] = used ^ equal
        elif equal or used == _FULL:
            slots[row] = _REFUSED if equal else _NO_ROOM
        else:
            gap = lowest_bit(~used)
            bits[start + gap], taken[block], slots[row] = keys[row], used | 1 << gap, start + gap
    return slots
