"""Choosing matches, and the limit beyond which no window can be one."""

import math
import threading
from typing import Any

import numpy as np

from lumberyard._util.arrays import Floats, Ints
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.sorting import sorted_by

Measured = tuple[Floats, Ints, Floats]  # of some windows: distances, global offsets and correlations
Witnesses = tuple[Floats, Ints]  # their distances and global offsets
Limit = tuple[float, int]  # windows are ordered by distance, then global offset; those after this one cannot match

# Normalised distances are rounded to this, so that windows that tie on paper tie here, and a copy is at exactly 0.
RESOLUTION = 2.0**-32
LAST_OFFSET = np.iinfo(np.int64).max
_NOTHING: Measured = (np.empty(0), np.empty(0, np.int64), np.empty(0))


@helper
def rounded(distances: Any) -> Any:
    """Return a distance, or an array of them, rounded to the resolution."""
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
        self._parts = [_NOTHING]
        self.witnesses = _NOTHING[:2]
        self._parts_considered = 1  # how many of the parts the witnesses were chosen from
        self._new_windows = 0  # in the other parts
        self.lock = threading.Lock()

    def add(self, measured: Measured) -> None:
        """Keep these windows, and tighten the limit if they allow it."""
        if not len(measured[0]):
            return
        with self.lock:
            self._parts.append(measured)
            self._new_windows += len(measured[0])
            # For a large k, choosing witnesses after every few windows would take longer than the search.
            if self.k is None or self._new_windows < max(self.k // 8, self.k - 4096):
                return
            new_parts = self._parts[self._parts_considered :]
            new = measured if len(new_parts) == 1 else _joined(new_parts)
            self.witnesses, limit = choose_witnesses(self.witnesses, new, 2 * self.exclusion, self.k)
            self.limit = min(self.limit, limit)
            self._parts_considered = len(self._parts)
            self._new_windows = 0

    def add_all(self, parts: list[Measured]) -> None:
        """Keep the windows of several parts. That is quicker than adding them one by one."""
        self.add(_joined([_NOTHING, *parts]))

    def tighten(self, limit: Limit) -> None:
        """Take a limit that windows elsewhere have proved."""
        with self.lock:
            self.limit = min(self.limit, limit)

    @property
    def is_full(self) -> bool:
        """Whether the windows so far give k matches."""
        return self.k is not None and (self.limit[1] != LAST_OFFSET or len(self.matches()[0]) == self.k)

    def within_limit(self) -> Measured:
        """Return every window so far that is within the limit, before any exclusion zone is applied."""
        return within(self._parts, self.limit[0])

    def matches(self) -> Measured:
        """Return the matches among the windows so far, best first."""
        distances, global_offsets, correlations = _joined(self._parts)
        chosen = _choose(distances, global_offsets, self.limit[0], self.exclusion, self.k or len(global_offsets))
        return distances[chosen], global_offsets[chosen], correlations[chosen]


def within(parts: list[Measured], limit: float) -> Measured:
    """Return the windows of all the parts whose distances are within a limit."""
    distances, global_offsets, correlations = _joined(parts)
    rows = distances <= limit
    return distances[rows], global_offsets[rows], correlations[rows]


def _joined(parts: list[Measured]) -> Measured:
    distances, global_offsets, correlations = map(np.concatenate, zip(*parts, strict=True))
    return distances, global_offsets, correlations


@kernel
def _choose(distances: Floats, global_offsets: Ints, limit: float, exclusion: int, k: int) -> Ints:
    """Return the rows of up to k windows within the limit, best first. Each removes those in its exclusion zone.

    The rows are put in order of global offset, so that an exclusion zone is a run of neighbours. The sort by distance
    is stable, so the earlier window wins a tie.
    """
    rows = np.empty(len(global_offsets), np.int64)
    count = 0
    for row in range(len(global_offsets)):
        rows[count] = row
        count += distances[row] <= limit
    rows = sorted_by(global_offsets, rows[:count])
    indices = np.empty(count, np.int64)
    sort_keys = np.empty(count, np.int64)
    for index in range(count):
        indices[index] = index
        # The bits of floats that are not negative sort as the floats do.
        sort_keys[index] = np.float64(distances[rows[index]]).view(np.int64)

    chosen = np.empty(min(k, count), np.int64)
    removed = np.zeros(count, np.bool_)
    taken = 0
    for index in sorted_by(sort_keys, indices):
        if taken < k and not removed[index]:
            chosen[taken] = rows[index]
            taken = taken + 1
            centre = global_offsets[rows[index]]
            for direction in (-1, 1):
                neighbour = index + direction
                while 0 <= neighbour < count and abs(global_offsets[rows[neighbour]] - centre) <= exclusion:
                    removed[neighbour] = True
                    neighbour = neighbour + direction
    return chosen[:taken]


@kernel
def choose_witnesses(old: Witnesses, new: Measured, separation: int, k: int) -> tuple[Witnesses, Limit]:
    """Return the best k windows, old or new, that are over `separation` apart, and the limit that they prove.

    The limit is infinite while there are fewer than k.
    """
    count = len(old[0]) + len(new[0])
    distances = np.empty(count)
    global_offsets = np.empty(count, np.int64)
    for row in range(len(old[0])):
        distances[row] = old[0][row]
        global_offsets[row] = old[1][row]
    for row in range(len(new[0])):
        distances[-1 - row] = new[0][row]
        global_offsets[-1 - row] = new[1][row]
    chosen = _choose(distances, global_offsets, math.inf, separation, k)
    witnesses = np.empty(len(chosen)), np.empty(len(chosen), np.int64)
    for rank, row in enumerate(chosen):
        witnesses[0][rank] = distances[row]
        witnesses[1][rank] = global_offsets[row]
    limit = (witnesses[0][-1], witnesses[1][-1]) if len(chosen) == k else (math.inf, LAST_OFFSET)
    return witnesses, limit
