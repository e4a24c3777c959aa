"""Which block of a gapped array a key belongs in."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lumberyard.arrays import Array, Ints
from lumberyard.learned.rmi import RMI

_MAX_RECENT = 2048


class Directory:
    """Each block but block 0 has a *border*, the lowest key it may hold. A key belongs at the last border not above it.

    New borders wait in a short list with an RMI of its own, so that a split does not refit the model of them all.
    """

    def __init__(self, borders: Array, hidden: Sequence[int]) -> None:
        self._hidden, self._trained_size = hidden, len(borders)
        self._settled = _Level(borders, np.arange(1, len(borders) + 1), RMI(borders, hidden=hidden))
        self._recent = self._empty = _Level(borders[:0], np.empty(0, np.int64), RMI(borders[:0]))
        self._settled_below = np.array([-1])  # for each recent block, the settled borders below its own

    def __len__(self) -> int:
        return 1 + len(self._settled.borders) + len(self._recent.borders)

    @property
    def nbytes(self) -> int:
        return self._settled.nbytes + self._recent.nbytes

    def blocks_of(self, keys: Array) -> Ints:
        settled, recent = self._settled, self._recent
        ranks = settled.rmi.searchsorted(keys, "right")
        if recent is self._empty:
            return settled.blocks[ranks]
        later = recent.rmi.searchsorted(keys, "right")
        # The recent border is the nearer one if no settled border lies between it and the key.
        return np.where(self._settled_below[later] == ranks, recent.blocks[later], settled.blocks[ranks])

    def between(self, low: Any, high: Any) -> Ints:
        """Blocks that hold all keys from `low` to `high`, and a few more."""
        return np.union1d(self._settled.between(low, high), self._recent.between(low, high))

    def add(self, borders: Array, blocks: Ints) -> None:
        """These borders are sorted and new."""
        borders, blocks = self._recent.joined(borders, blocks)
        if len(borders) <= _MAX_RECENT:
            self._recent = _Level(borders, blocks, self._empty.rmi.refitted(borders))
            self._settled_below = np.append(-1, self._settled.rmi.searchsorted(borders))
            return
        borders, blocks = self._settled.joined(borders, blocks)
        if len(borders) > 2 * self._trained_size:
            rmi, self._trained_size = RMI(borders, hidden=self._hidden), len(borders)
        else:
            rmi = self._settled.rmi.refitted(borders)
        self._settled, self._recent = _Level(borders, blocks, rmi), self._empty


class _Level:
    def __init__(self, borders: Array, blocks: Ints, rmi: RMI) -> None:
        self.borders, self.blocks, self.rmi = borders, np.append(0, blocks), rmi
        self.nbytes = borders.nbytes + self.blocks.nbytes + rmi.nbytes

    def between(self, low: Any, high: Any) -> Ints:
        first, last = self.rmi.range(low, high)
        return self.blocks[int(first) : int(last) + 1]

    def joined(self, borders: Array, blocks: Ints) -> tuple[Array, Ints]:
        borders = np.concatenate([self.borders, borders])
        order = np.argsort(borders, kind="stable")  # which merges the two runs
        return borders[order], np.concatenate([self.blocks[1:], blocks])[order]
