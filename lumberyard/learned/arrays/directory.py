"""The directory of a gapped array, which finds the block that a key belongs in."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Ints
from lumberyard.compiled.jit import kernel
from lumberyard.learned.rmi import RMI

_MAX_RECENT = 2048
_SETTLED_PER_RECENT = 8  # at least, so that most keys need no search of the recent borders


class _Borders(NamedTuple):
    """Sorted borders. A key with n of them at or below it belongs in `blocks[n]`."""

    borders: Array
    blocks: Ints


class Directory:
    """Each block but block 0 has a *border*, the lowest key it may hold. A key belongs at the last border not above it.

    An RMI searches the *settled* borders. *Recent* ones wait in a short list, so that a split does not refit the model.
    """

    def __init__(self, borders: Array, hidden: Sequence[int]) -> None:
        self._hidden = hidden
        self._trained_size = len(borders)
        self._rmi = RMI(borders, hidden=hidden)
        self._settle(_Borders(borders, np.arange(len(borders) + 1)))

    def _settle(self, known: _Borders) -> None:
        self._settled = known
        self._recent = _Borders(known.borders[:0], np.zeros(1, np.int64))
        self._is_split = np.zeros(len(known.blocks), np.bool_)  # whether a recent border lies in that settled range

    def __len__(self) -> int:
        return len(self._settled.blocks) + len(self._recent.borders)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (*self._settled, *self._recent, self._is_split)) + self._rmi.nbytes

    def blocks_of(self, keys: Array) -> Ints:
        return _blocks_of(keys, self._rmi.searchsorted(keys, "right"), self._is_split, *self._settled, *self._recent)

    def between(self, low: Any, high: Any) -> Ints:
        """Return the blocks that may hold keys from `low` to `high`."""
        first, last = self._rmi.range(low, high)
        ranks = self._rmi.searchsorted(self._recent.borders, "right")
        recent = self._recent.blocks[1:][(first <= ranks) & (ranks <= last)]
        return np.concatenate([self._settled.blocks[int(first) : int(last) + 1], recent])

    def add(self, borders: Array, blocks: Ints) -> None:
        """Record new blocks with their sorted borders."""
        self._is_split[self._rmi.searchsorted(borders, "right")] = True
        self._recent = _merged(self._recent, borders, blocks)
        if len(self._recent.borders) <= min(_MAX_RECENT, len(self._settled.borders) // _SETTLED_PER_RECENT):
            return
        self._settle(_merged(self._settled, self._recent.borders, self._recent.blocks[1:]))
        borders = self._settled.borders
        if len(borders) > max(2 * self._trained_size, _MAX_RECENT):
            self._rmi = RMI(borders, hidden=self._hidden)
            self._trained_size = len(borders)
        else:
            self._rmi = self._rmi.refitted(borders)


def _merged(known: _Borders, borders: Array, blocks: Ints) -> _Borders:
    borders, blocks = np.concatenate([known.borders, borders]), np.concatenate([known.blocks, blocks])
    order = borders.argsort(kind="stable")  # which merges the two runs
    blocks[1:] = blocks[1:][order]
    return _Borders(borders[order], blocks)


@kernel
def _blocks_of(
    keys: Array, ranks: Ints, is_split: Array, borders: Array, blocks: Ints, recent_borders: Array, recent_blocks: Ints
) -> Ints:
    """Return each key's block. `ranks` counts the settled borders that are not above each key."""
    found = blocks[ranks]
    for row, rank in enumerate(ranks):
        if is_split[rank]:
            later = np.searchsorted(recent_borders, keys[row], "right")
            if later and (rank == 0 or recent_borders[later - 1] > borders[rank - 1]):
                found[row] = recent_blocks[later]
    return found
