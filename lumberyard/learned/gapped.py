"""Keys with gaps between them, so that an insert or a delete moves no other key.

The array is cut into blocks, each for one range of keys, and an RMI of the ranges' borders finds a key's block.
Within a block keys lie in any order: one vector comparison searches it. A bit for each slot says whether it is taken,
so no key is reserved to mean a gap. Only a block that overflows is laid out again, as several.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lumberyard.arrays import Array, Ints
from lumberyard.compiled.jit import kernel
from lumberyard.compiled.vectors import at_most, filled, load, lowest_bit, prefetch
from lumberyard.errors import InputError
from lumberyard.learned.directory import Directory
from lumberyard.learned.numeric import as_numbers, nearest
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
        if not isinstance(scale, int | float | np.number) or not 1 <= scale <= _SLOTS:
            raise InputError(f"scale cannot be {scale!r}. Give the slots for each key, from 1 to {_SLOTS}.")
        fill = round(_SLOTS / scale)
        self._directory = Directory(keys[fill::fill].copy(), hidden)
        self._scale, self._count = float(scale), len(keys)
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
        homes = self._directory.blocks_of(keys)
        firsts = np.flatnonzero(np.append(True, homes[1:] != homes[:-1]))
        full, totals = homes[firsts], _SLOTS + np.append(firsts[1:], len(keys)) - firsts
        old = (full[:, None] * _SLOTS + np.arange(_SLOTS)).ravel()
        keys, values = np.concatenate([self._keys[old], keys]), np.concatenate([self._values[old], values])
        order = np.argsort(keys)

        parts = totals // (_SLOTS // 2)
        owners, part_numbers = _runs(parts)
        sizes = (totals[owners] + part_numbers) // parts[owners]
        is_new, used = part_numbers > 0, len(self._directory)
        blocks = np.where(is_new, used + np.cumsum(is_new) - 1, full[owners])
        if (needed := used + int(np.count_nonzero(is_new))) > len(self._taken):
            self._reserve(needed + needed // 2)
        self._place(keys[order], values[order], blocks, sizes)
        self._directory.add(self._keys[blocks[is_new] * _SLOTS], blocks[is_new])

    def _reserve(self, blocks: int) -> None:
        self._keys, self._values = _grown(self._keys, blocks * _SLOTS), _grown(self._values, blocks * _SLOTS)
        self._taken = _grown(self._taken, blocks)

    def _place(self, keys: Array, values: Array, blocks: Ints, sizes: Ints) -> None:
        """Fill each of these blocks afresh with its share of the keys."""
        owners, offsets = _runs(sizes)
        slots = blocks[owners] * _SLOTS + offsets
        self._keys[slots], self._values[slots], self._taken[blocks] = keys, values, (1 << sizes) - 1

    def _between(self, low: Any, high: Any) -> Ints:
        blocks = self._directory.between(low, high)
        rows, offsets = np.nonzero(self._taken[blocks, None] >> np.arange(_SLOTS, dtype=np.uint32) & 1)
        slots = blocks[rows] * _SLOTS + offsets
        slots = slots[np.argsort(self._keys[slots])]
        keys, ends = self._keys[slots], (nearest(as_numbers(end).ravel(), self._keys.dtype) for end in (low, high))
        (lowest, low_sign), (highest, high_sign) = ends
        is_above = keys > lowest if low_sign[0] > 0 else keys >= lowest
        return slots[is_above & (keys < highest if high_sign[0] < 0 else keys <= highest)]

    def to_arrays(self) -> Arrays:
        """The items and the scale. Loading spreads them evenly, under a linear root."""
        return {**super().to_arrays(), "scale": np.array([self._scale])}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(arrays["keys"], arrays["values"], scale=arrays["scale"].item())


def _runs(lengths: Ints) -> tuple[Ints, Ints]:
    """For runs of these lengths, end to end: each item's run, and its place in that."""
    runs = np.repeat(np.arange(len(lengths)), lengths)
    return runs, np.arange(len(runs)) - (np.cumsum(lengths) - lengths)[runs]


def _grown(array: Array, length: int) -> Array:
    grown = np.zeros((length, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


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
