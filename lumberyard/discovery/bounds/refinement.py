"""Lowering the bounds of one block of windows until its discords are proved.

A window's bound falls when a neighbour is found for it, or for a window beside it. The highest bounds are worked on
first, and with the cheapest means first: each cell climbs a ladder of ever better guesses, and at its top the cell's
peak is searched for. The windows that were searched for give the discords so far, the *leaders*, and the last of those
is the *floor*. The work is done when no other window's bound can beat a leader that it overlaps, or else the floor.
"""

import math

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Ints
from lumberyard._util.threads import free_cores, parallel_map
from lumberyard.discovery.bounds.following import follow, new_bounds, retrace
from lumberyard.discovery.bounds.ladder import Ladder
from lumberyard.discovery.bounds.peaks import choose_apart, discords_among, find_peaks
from lumberyard.discovery.bounds.trails import Trails, trails_of
from lumberyard.discovery.effort import Effort
from lumberyard.discovery.join import NO_NEAREST, Nearest, nearest_of
from lumberyard.discovery.pairs import Pairs, common, size_of
from lumberyard.discovery.searching import NeighborSearch, search_cost
from lumberyard.discovery.tape import NEIGHBOR, read_tape
from lumberyard.search.scope.window_sets import NOWHERE
from lumberyard.search.searcher import Searcher

_FOLLOWED_MATCHES = 6  # of each search. The others' diagonals are often nearer than the best one's a little way off.
_SEARCH_RADIUS = 1.2  # times a window's bound, to leave room for those others
_MAX_SEARCHES = 256  # at once
_MAX_STEP_SECONDS = 0.5  # between two looks at the clock
_SECONDS_PER_STEP = 3e-4  # besides its guesses or searches


class Refinement:
    """The search for the k discords of some windows, among those that are at least as far as a floor."""

    def __init__(self, searcher: Searcher, pairs: Pairs, held: Ints, k: int, floor: float) -> None:
        """Of the neighbours, only the `held` ones are read into memory, and guessed among."""
        self.leaders = NO_NEAREST  # farthest first
        self._searcher = searcher
        self._pairs = pairs
        self._k = k
        self._least = floor
        self._floor = floor
        self._floor_position = math.inf  # from which a tie with the floor loses
        self._cost = 0.0  # about how many seconds of one core it has taken
        self._is_seeded = False
        self._searched = NO_NEAREST

        self._search = NeighborSearch(searcher.selector, pairs)
        self._tape = read_tape(searcher.snapshot, pairs.restricted(neighbors=held))
        self._ladder = Ladder(self._tape, pairs, common(pairs.neighbors, held))
        self._bounds = new_bounds(self._tape, pairs)
        cells = len(self._bounds.is_changed)
        self._peaks = np.zeros(cells, np.int64)
        self._heights = np.zeros(cells)
        self._rungs = np.zeros(cells, np.int8)

    @property
    def highest_open_bound(self) -> float:
        """The farthest that a window which may still be a discord can be from its neighbour, or 0 if none is left."""
        return float(self._heights[self._open_cells()].max(initial=0.0))

    def trails(self) -> Trails:
        return trails_of(self._tape, self._bounds, self._pairs.rules.length, self.leaders.offsets)

    def start_from(self, trails: Trails) -> None:
        """Take the first bounds, and the first leaders, from the pairs that served another length."""
        windows = self._tape.positions_of(trails.offsets)
        neighbors = self._tape.positions_of(trails.neighbors)
        rules = self._pairs.rules
        size = max(-(-len(windows) // free_cores()), 1)

        def retrace_some(first: int) -> None:
            runs = (column[first : first + size] for column in (windows, neighbors, trails.counts))
            retrace(self._tape, rules, self._bounds, rules.length - trails.length, *runs)

        parallel_map(retrace_some, range(0, len(windows), size))
        self._rungs[:] = max(self._ladder.rungs - 2, 0)  # few cells are left, too few to pay for every sample
        # The former discords give a good floor. The highest bounds are more often those that lost their trails.
        cells = self._open_cells()
        former = cells[np.isin(cells, self._tape.positions_of(trails.discords) // self._bounds.cell_size)]
        self._search_peaks(former if len(former) else cells, self._k)
        self._is_seeded = True

    def run(self, effort: Effort, most_cost: float) -> bool:
        """Work until the time is spent or the cost looks too high, and return whether the discords were proved first.

        Each pass gives every rung the same budget, so that none can waste much on windows that a better floor would
        have ruled out. The first pass is always finished, so that there are some discords to show.
        """
        budget = self._ladder.cost(0) * len(self._rungs) / 4
        cells = self._open_cells()
        while len(cells):
            if self._is_seeded and (effort.is_spent or self._is_hopeless(len(cells), most_cost)):
                return False
            for rung in range(self._ladder.rungs):
                self._rungs[cells[self._heights[cells] == 0]] = self._ladder.rungs  # no guess can lower these
                waiting = cells[self._rungs[cells] == rung]
                if self._is_seeded and len(waiting) * search_cost(self._pairs) < 4 * _SECONDS_PER_STEP:
                    self._rungs[waiting] += 1
                elif len(waiting) and not effort.is_spent:
                    self._guess(rung, waiting, budget if rung or self._is_seeded else math.inf, effort)
                    cells = self._open_cells()
            ready = cells if effort.is_spent else cells[self._rungs[cells] == self._ladder.rungs]
            self._search_peaks(ready, max(int(budget / search_cost(self._pairs)), self._k, 4))
            self._is_seeded = True
            cells = self._open_cells()
            effort.report(1 - math.log1p(len(cells)) / math.log(2 + len(self._rungs)))
            budget = min(2 * budget, _MAX_STEP_SECONDS)
        return True

    def _is_hopeless(self, open_cells: int, most_cost: float) -> bool:
        """Whether the cost is reached, or a tenth of it with most cells still open, as happens on noise."""
        asked_cells = size_of(self._pairs.asked) / self._bounds.cell_size
        return self._cost > (most_cost / 10 if open_cells > 0.7 * asked_cells else most_cost)

    def _open_cells(self) -> Ints:
        """Return the cells with a window that may still be a discord."""
        changed = np.flatnonzero(self._bounds.is_changed)
        if len(changed):
            order = self.leaders.offsets.argsort()
            leaders = self._tape.positions_of(self.leaders.offsets[order])
            length = self._pairs.rules.length
            distances = self.leaders.distances[order]
            find_peaks(self._bounds, length, leaders, distances, changed, self._peaks, self._heights)
        cells = np.flatnonzero(self._heights >= self._floor)
        return cells[(self._heights[cells] > self._floor) | (self._peaks[cells] < self._floor_position)]

    def _guess(self, rung: int, cells: Ints, budget: float, effort: Effort) -> None:
        """Guess neighbours for the highest of these cells' peaks. A cell climbs if that does not rule its peak out."""
        most = max(budget / self._ladder.cost(rung), 4 * self._k)
        if len(cells) > most:
            cells = np.sort(cells[np.argpartition(-self._heights[cells], int(most))[: int(most)]])
        windows = self._peaks[cells]
        self._ladder.guess(rung, windows, self._bounds, self._floor, effort)
        self._rungs[cells] += self._bounds.distances[windows] >= self._floor
        self._cost += _SECONDS_PER_STEP + len(cells) * self._ladder.cost(rung)

    def _search_peaks(self, cells: Ints, most: int) -> None:
        """Search for the highest of these cells' peaks, follow their matches' diagonals, and choose new leaders."""
        if not len(cells):
            return
        rows = choose_apart(
            self._heights[cells], self._peaks[cells], self._pairs.rules.length, min(most, _MAX_SEARCHES)
        )
        windows = np.sort(self._peaks[cells[rows]])
        k = 1 if self._pairs.step > 1 else _FOLLOWED_MATCHES
        # Normalised distances are rounded, and the squares of tiny raw differences vanish.
        radii = self._bounds.distances[windows] * _SEARCH_RADIUS + (1e-150 if self._pairs.rules.is_raw else 1e-6)
        found = self._search.nearest(self._tape, windows, k, radii, self._floor)
        counts = np.array([len(matches.offsets) for matches in found])
        neighbors = np.concatenate([matches.offsets for matches in found])
        self._follow_matches(windows.repeat(counts), neighbors)
        self._cost += _SECONDS_PER_STEP + len(windows) * search_cost(self._pairs)

        # A search that ended below the floor was abandoned, and gives only a bound. The others' windows need none.
        distances = np.array([matches.distances[0] if len(matches.offsets) else -1.0 for matches in found])
        is_exact = distances >= self._floor
        self._bounds.distances[windows] = np.where(is_exact, -1.0, distances)
        self._bounds.is_changed[windows // self._bounds.cell_size] = True
        if is_exact.any():
            nearest = neighbors[(counts.cumsum() - counts)[is_exact]]
            searched = Nearest(self._tape.offsets_of(windows[is_exact]), distances[is_exact], nearest)
            self._searched = nearest_of([self._searched, searched])
            self._choose_leaders()

    def _choose_leaders(self) -> None:
        length = self._pairs.rules.length
        former = self.leaders
        self.leaders = discords_among(self._searched, length, self._k, self._least)
        positions = self._tape.positions_of(np.concatenate([former.offsets, self.leaders.offsets]))
        is_full = len(self.leaders.offsets) == self._k
        self._floor = float(self.leaders.distances[-1]) if is_full else self._least
        self._floor_position = int(positions[-1]) if is_full else math.inf
        size = self._bounds.cell_size
        overlapped = positions[:, None] // size + np.arange(-length // size, length // size + 2)
        self._bounds.is_changed[overlapped.clip(0, len(self._rungs) - 1)] = True

    def _follow_matches(self, windows: Ints, neighbors: Ints) -> None:
        """Follow the diagonals of windows and the neighbours at these offsets, which need not be on the tape."""
        pairs = self._pairs
        tape = self._tape
        positions = tape.positions_of(neighbors)
        is_held = (positions != NOWHERE) & (tape.roles[positions] & NEIGHBOR > 0)
        follow(tape, pairs.rules, self._bounds, self._floor, windows[is_held], positions[is_held])
        if is_held.all() or pairs.step > 1:
            return

        # The others are followed on a short tape of their own.
        ends = tape.offsets_of(windows[~is_held]), neighbors[~is_held]
        around = [intervals.union(end[:, None] + np.array([-1, 1]) * pairs.rules.length) for end in ends]
        nearby = pairs.restricted(*around)
        excerpt = read_tape(self._searcher.snapshot, nearby)
        bounds = new_bounds(excerpt, pairs)
        follow(excerpt, pairs.rules, bounds, 0.0, excerpt.positions_of(ends[0]), excerpt.positions_of(ends[1]))
        offsets = nearby.offsets_of(nearby.asked)
        lowered = tape.positions_of(offsets)
        np.minimum.at(self._bounds.distances, lowered, bounds.distances[excerpt.positions_of(offsets)])
        self._bounds.is_changed[lowered // self._bounds.cell_size] = True
