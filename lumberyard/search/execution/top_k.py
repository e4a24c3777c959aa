"""Choosing matches, and the limit beyond which no window can be one."""

import math
import threading
from typing import Any

import numpy as np

from lumberyard._util.arrays import Floats, Ints
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.sorting import sorted_by

Measured = tuple[Floats, Ints, Floats]  # of some windows: distances, global offsets and correlations
Limit = tuple[float, int]  # windows are ordered by distance, then global offset; those after this one cannot match

# Normalised distances are rounded to this, so that windows that tie on paper tie here, and a copy is at exactly 0.
RESOLUTION = 2.0**-32
LAST_OFFSET = np.iinfo(np.int64).max
_NOTHING: Measured = (np.empty(0), np.empty(0, np.int64), np.empty(0))


@helper
def rounded(distances: Any) -> Any:
    return np.rint(distances / RESOLUTION) * RESOLUTION


class TopK:
    """Collects measured windows, from any thread, in any order and with repeats.

    The k-th match so far is no safe limit, since a later, better window can displace two matches. But a match
    displaces at most one of any windows that are more than two exclusion zones apart. So the worst of k such
    *witnesses* is a safe limit.
    """

    def __init__(self, k: int | None, exclusion: int, radius: float) -> None:
        self.k = k
        self.exclusion = exclusion
        self.limit: Limit = (radius, LAST_OFFSET)
        self._found = [_NOTHING]
        self._witnesses = _NOTHING[:2]
        self._sorted_parts, self._unsorted = 1, 0  # what the witnesses were chosen from, and the windows since
        self.lock = threading.Lock()

    def add(self, found: Measured) -> None:
        if not len(found[0]):
            return
        with self.lock:
            self._found.append(found)
            self._unsorted += len(found[0])
            if self.k is not None and self._unsorted >= max(self.k // 8, self.k - 4096):  # or sorting would dominate
                recent = self._found[self._sorted_parts :]
                found = found if len(recent) == 1 else _joined(recent)
                self._witnesses, limit = _witness(self._witnesses, found, 2 * self.exclusion, self.k)
                self.limit, self._sorted_parts, self._unsorted = min(self.limit, limit), len(self._found), 0

    @property
    def is_full(self) -> bool:
        """Whether the windows so far give k matches."""
        return self.k is not None and (self.limit[1] != LAST_OFFSET or len(self.matches()[0]) == self.k)

    def within_limit(self) -> Measured:
        return within(self._found, self.limit[0])

    def matches(self) -> Measured:
        distances, global_offsets, correlations = _joined(self._found)
        chosen = _choose(distances, global_offsets, self.limit[0], self.exclusion, self.k or len(global_offsets))
        return distances[chosen], global_offsets[chosen], correlations[chosen]


def within(parts: list[Measured], limit: float) -> Measured:
    distances, global_offsets, correlations = _joined(parts)
    rows = distances <= limit
    return distances[rows], global_offsets[rows], correlations[rows]


def _joined(parts: list[Measured]) -> Measured:
    distances, global_offsets, correlations = map(np.concatenate, zip(*parts, strict=True))
    return distances, global_offsets, correlations


@kernel
def _choose(distances: Floats, global_offsets: Ints, limit: float, exclusion: int, k: int) -> Ints:
    """Return the rows of up to k windows, best first. Each removes the windows in its exclusion zone."""
    rows = np.empty(len(global_offsets), np.int64)
    count = 0
    for row in range(len(global_offsets)):
        rows[count] = row
        count += distances[row] <= limit
    rows = sorted_by(global_offsets, rows[:count])
    ranks, sizes = np.empty(count, np.int64), np.empty(count, np.int64)
    for rank in range(count):
        # The bits of floats that are not negative sort as the floats do.
        ranks[rank] = rank
        sizes[rank] = np.float64(distances[rows[rank]]).view(np.int64)

    chosen = np.empty(min(k, count), np.int64)
    removed = np.zeros(count, np.bool_)
    taken = 0
    for rank in sorted_by(sizes, ranks):
        if taken < k and not removed[rank]:
            chosen[taken] = rows[rank]
            taken = taken + 1
            for step in (-1, 1):
                other = rank + step
                while 0 <= other < count and abs(global_offsets[rows[other]] - global_offsets[rows[rank]]) <= exclusion:
                    removed[other] = True
                    other = other + step
    return chosen[:taken]


@kernel
def _witness(old: tuple[Floats, Ints], new: Measured, gap: int, k: int) -> tuple[tuple[Floats, Ints], Limit]:
    count = len(old[0]) + len(new[0])
    distances, global_offsets = np.empty(count), np.empty(count, np.int64)
    for row in range(len(old[0])):
        distances[row] = old[0][row]
        global_offsets[row] = old[1][row]
    for row in range(len(new[0])):
        distances[-1 - row] = new[0][row]
        global_offsets[-1 - row] = new[1][row]
    chosen = _choose(distances, global_offsets, math.inf, gap, k)
    witnesses = np.empty(len(chosen)), np.empty(len(chosen), np.int64)
    for rank, row in enumerate(chosen):
        witnesses[0][rank] = distances[row]
        witnesses[1][rank] = global_offsets[row]
    return witnesses, (witnesses[0][-1], witnesses[1][-1]) if len(chosen) == k else (math.inf, LAST_OFFSET)
