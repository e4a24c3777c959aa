"""The join of two blocks of windows: encode their entries, screen pairs of those, and verify what is left.

It goes in three passes. A probe of each entry's nearest leaves finds a first radius. The main pass then keeps only the
closest pair of windows of each pair of entries, since long windows have a great many close pairs side by side. Once
the radius has shrunk, the last pass adds the pairs beside those that are left.
"""

import threading
from functools import partial
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Ints
from lumberyard._util.threads import parallel_map
from lumberyard.discovery.effort import Effort
from lumberyard.discovery.join import join_cost
from lumberyard.discovery.motifs.choosing import Couples, shrunk
from lumberyard.discovery.motifs.pruned.entries import Encoding, encoded
from lumberyard.discovery.motifs.pruned.leaves import LEAF, Branches, Leaves, as_leaves
from lumberyard.discovery.motifs.pruned.screening import near_leaves, screen
from lumberyard.discovery.motifs.pruned.verifying import verify
from lumberyard.discovery.pairs import Pairs
from lumberyard.discovery.tape import read_tape
from lumberyard.search.scope.window_sets import NOWHERE
from lumberyard.search.searcher import Searcher

_TRIAL_SHARE = 0.1  # of the cost of comparing all pairs, which a join may spend before it must keep ahead of that
_SPARE_COUPLES = 1 << 18  # that a join may hold, beyond two for each of its windows
_WIDENED_AT_ONCE = 256  # pairs

# What the work costs one core.
_SECONDS_TO_BEGIN = 0.02  # for a first radius
_SECONDS_PER_STEP = 2e-8
_SECONDS_PER_SAMPLE = 5e-10  # of a pair that is verified or measured
_SAMPLES_PER_CALL = 100


class Close(NamedTuple):
    """Pairs within a radius. Each has the window that is asked about first, or either if both are."""

    couples: Couples
    radius: float
    is_complete: bool = True  # whether they are all the pairs within it


class Task(NamedTuple):
    pairs: Pairs
    encoding: Encoding
    k: int
    known: Close  # from earlier tasks


class _Side(NamedTuple):
    leaves: Leaves
    branches: Branches


def join_blocks(searcher: Searcher, task: Task, effort: Effort) -> Close:
    """Return the task's pairs and the known ones, within the radius that they leave."""
    return _BlockJoin(searcher, task, effort).run()


class _BlockJoin:
    """One task. Its threads each take a branch of the columns, and share the radius."""

    def __init__(self, searcher: Searcher, task: Task, effort: Effort) -> None:
        self._pairs, self._encoding, self._k, (self._couples, self._radius, _) = task
        self._effort = effort
        self._tape = read_tape(searcher.snapshot, task.pairs)
        self._pending: list[Couples] = []
        self._known_count = self._couples.size
        self._lock = threading.Lock()
        self._full_cost = join_cost(task.pairs)
        self._cost = -_SECONDS_TO_BEGIN
        self._done = 0.0  # the share of the main pass
        self._wants_all = False
        self._is_stopped = False

    def run(self) -> Close:
        rows = self._side(self._pairs.asked)
        columns = rows if self._pairs.is_symmetric else self._side(self._pairs.neighbors)
        # Branches are taken in a random order, so that the first few show what all will cost.
        branches = np.random.default_rng(0).permutation(len(columns.branches.boxes)).tolist()
        for is_probe in (True, False):
            parallel_map(partial(self._join_branch, rows, columns, is_probe), branches)
        self._shrink()
        if self._encoding.stride > 1 and not self._is_stopped:
            self._wants_all = True
            found = self._couples
            parts = [found.take(slice(at, at + _WIDENED_AT_ONCE)) for at in range(0, found.size, _WIDENED_AT_ONCE)]
            parallel_map(self._widen, parts)
            self._shrink()
        return Close(self._couples, self._radius, not self._is_stopped)

    def _side(self, windows: Ints) -> _Side:
        leaves = as_leaves(encoded(self._tape, self._pairs, windows, self._encoding))
        return _Side(leaves, Branches.of(leaves))

    def _join_branch(self, rows: _Side, columns: _Side, is_probe: bool, branch: int) -> None:
        """Screen and verify a branch against all the rows, or if they are the columns, against those from it on."""
        is_same = rows is columns
        start = branch * LEAF * LEAF if is_same else 0
        end = len(rows.leaves.boxes) * LEAF
        weight = 0.0 if is_probe else min(LEAF, len(columns.leaves.boxes) - branch * LEAF) / len(columns.leaves.boxes)
        resume = start
        while resume < end and not self._is_stopped:
            radius = self._encoding.radius(self._radius)
            near = near_leaves(rows.branches, resume // LEAF, columns.branches, branch, radius, is_probe)
            if is_probe and is_same:
                near = near[:LEAF]  # the branch's own
            candidates, steps, reached = screen(rows.leaves, near, *columns, branch, resume, radius, is_probe, is_same)
            self._verify(candidates)
            self._account(steps * _SECONDS_PER_STEP, weight * (reached - resume) / (end - start))
            resume = reached

    def _widen(self, couples: Couples) -> None:
        """Verify the first and the last entries of these pairs, which cover all that any entry of theirs does."""
        couples = couples.take(couples.distances <= self._radius)
        firsts = np.column_stack([self._tape.positions_of(couples.firsts), self._tape.positions_of(couples.seconds)])
        firsts = firsts[(firsts != NOWHERE).all(axis=1)]
        self._verify(np.concatenate([firsts, firsts + self._encoding.stride - 1]))

    def _verify(self, candidates: Ints) -> None:
        rules = self._pairs.rules
        seconds = (rules.length + _SAMPLES_PER_CALL) * self._pairs.channel_count * _SECONDS_PER_SAMPLE
        while len(candidates) and not self._is_stopped:
            distances, offsets, others, verified, measured = verify(
                self._tape, rules, self._encoding.stride, candidates, self._radius, self._wants_all
            )
            candidates = candidates[verified:]
            if len(distances):
                self._add(Couples(distances, offsets, others))
            self._account((verified + measured) * seconds, 0.0)

    def _add(self, couples: Couples) -> None:
        """Keep some pairs. The radius is worked out anew only when they have added a good share to those before."""
        with self._lock:
            self._pending.append(couples)
            if 4 * sum(part.size for part in self._pending) >= self._couples.size:
                self._shrink()

    def _shrink(self) -> None:
        """Take in the pending pairs, and stop if too many are left."""
        couples = Couples.joined([self._couples, *self._pending])
        self._couples, self._radius = shrunk(couples, self._radius, self._pairs.rules.length, self._k)
        self._pending = []
        most = 2 * self._pairs.count(self._pairs.windows) // (1 if self._wants_all else self._encoding.stride)
        self._is_stopped |= self._couples.size > self._known_count + _SPARE_COUPLES + most

    def _account(self, cost: float, share: float) -> None:
        """Count some work, and stop if the time is spent or comparing all pairs would be quicker."""
        with self._lock:
            self._cost += cost
            self._done += share
            self._is_stopped |= self._effort.is_spent or self._cost > self._full_cost * (self._done + _TRIAL_SHARE)
            self._effort.report(min(self._done, 1.0))
