"""Discords: the windows whose nearest neighbours are farthest.

The windows that are asked about are cut into blocks. Each block finds its own discords, by lowering bounds or, where
that rules out too little, from all its windows' neighbours. The blocks' discords are then merged.
"""

import math
import time
from typing import NamedTuple

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Floats, Ints
from lumberyard._util.checks import whole_number
from lumberyard._util.interrupts import interruptible
from lumberyard._util.threads import free_cores
from lumberyard.discovery.bounds.peaks import discords_among
from lumberyard.discovery.bounds.refinement import Refinement
from lumberyard.discovery.bounds.trails import keep_trails, recall_trails
from lumberyard.discovery.diagonals.tiles import comparison_cost
from lumberyard.discovery.effort import UNLIMITED, Effort, spread
from lumberyard.discovery.flatlines import flatline_notes, select_clear_pairs
from lumberyard.discovery.flats import without_flats
from lumberyard.discovery.join import NO_NEAREST, Nearest, join_cost, nearest_neighbors
from lumberyard.discovery.pairs import Pairs, Terms, blocks_of, common, size_of
from lumberyard.search.searcher import Searcher

MAX_DISCORDS = 100_000

_BLOCK_SAMPLES = 10_000_000
_MIN_SHARED_BLOCK = 1 << 20  # samples; blocks are not made smaller just to have one for each process
_LEAST_COST_PER_DISCORD = 1.2e-3  # seconds of one core that bounds take, however few the windows
_NONE_NOTE = (
    "No window has a possible neighbour, once flat windows and those with missing samples are left out. "
    "Check that any --since, --until and --where leave samples, or use a shorter length or a smaller exclusion."
)


class FoundDiscords(NamedTuple):
    """Discords, farthest first. Each one's distance and neighbour are exact, even if time ran out."""

    ids: Ints
    starts: Ints
    distances: Floats
    neighbor_ids: Ints
    neighbor_starts: Ints
    exact: bool
    unseen_bound: float  # no window that is left unproved is farther from its neighbour; 0 if the answer is exact
    notes: tuple[str, ...]


class Outcome(NamedTuple):
    """Discords by their global offsets, farthest first."""

    discords: Nearest
    unseen_bound: float = 0.0


class _Task(NamedTuple):
    pairs: Pairs  # that ask about one block
    k: int
    floor: float = 0.0  # nearer windows are not wanted


@interruptible
def find_discords(searcher: Searcher, terms: Terms, k: int, effort: Effort = UNLIMITED) -> FoundDiscords:
    """Return up to k discords. Each overlaps no earlier one."""
    k = whole_number("k", k, 1, MAX_DISCORDS)
    chosen = select_clear_pairs(searcher, terms)
    pairs = without_flats(searcher, chosen).answerable()
    discords, unseen_bound = discords_of(searcher, pairs, k, effort.rising())
    effort.report(1.0)
    ids, starts = np.divmod(discords.offsets, pairs.rules.series_spacing)
    neighbor_ids, neighbor_starts = np.divmod(discords.neighbors, pairs.rules.series_spacing)
    notes = pairs.notes if len(pairs.asked) else (*pairs.notes, _NONE_NOTE)
    if not terms.skip_flatlines:
        notes += flatline_notes(searcher, chosen, discords.offsets)
    return FoundDiscords(
        ids, starts, discords.distances, neighbor_ids, neighbor_starts, discords.exact, unseen_bound, notes
    )


def discords_of(searcher: Searcher, pairs: Pairs, k: int, effort: Effort) -> Outcome:
    """Return the discords of pairs that are answerable and not flat, by merging those of their blocks.

    Two blocks' discords may overlap at their border. The lesser one is then no discord, and may have hidden one. So
    those before it are kept, and the rest are sought again among the windows that do not overlap them.
    """
    length = pairs.rules.length
    kept = NO_NEAREST
    while True:
        best, unseen_bound = _best_of_blocks(searcher, pairs, k - len(kept.offsets), effort)
        apart = discords_among(best, length, k)
        if len(apart.offsets) == len(best.offsets) or not best.exact:
            return Outcome(_farthest([kept, apart], k), unseen_bound)
        proved = _farthest([best], int(np.isin(best.offsets, apart.offsets).argmin()))
        kept = _farthest([kept, proved], k)
        pairs = pairs.restricted(intervals.complement(proved.offsets[:, None] + np.array([1 - length, length])))


def _best_of_blocks(searcher: Searcher, pairs: Pairs, k: int, effort: Effort) -> Outcome:
    """Return the k farthest of the discords that each block has when it is taken alone."""
    samples = _BLOCK_SAMPLES
    if searcher.processes > 1:
        share = (size_of(pairs.asked) // searcher.processes + pairs.rules.length) * pairs.channel_count
        samples = min(max(share, _MIN_SHARED_BLOCK), samples)
    tasks = [_Task(pairs.restricted(block), k) for block in blocks_of(pairs, pairs.asked, samples)]
    best = NO_NEAREST
    unseen_bound = 0.0
    done = 0
    for outcome in spread(searcher, _discords_of_block, tasks, effort):
        done += 1
        best = _farthest([best, outcome.discords], k)
        unseen_bound = max(unseen_bound, outcome.unseen_bound)
        if len(best.offsets) == k:
            tasks[done:] = [task._replace(floor=float(best.distances[-1])) for task in tasks[done:]]
    return Outcome(best, unseen_bound) if done == len(tasks) else Outcome(best._replace(exact=False), math.inf)


def _discords_of_block(searcher: Searcher, task: _Task, effort: Effort) -> Outcome:
    pairs, k, floor = task
    cost = join_cost(pairs)
    least_cost = _LEAST_COST_PER_DISCORD * (k + 4)
    has_time_to_join = time.perf_counter() + 2 * cost / free_cores() < effort.deadline
    outcome = Outcome(NO_NEAREST._replace(exact=False), math.inf)
    if cost > least_cost or not has_time_to_join:
        # Giving up pays only if the join runs along diagonals. Otherwise it would make the same searches, and more.
        may_give_up = has_time_to_join and comparison_cost(pairs) <= cost
        outcome = _by_bounds(searcher, task, effort, cost + least_cost if may_give_up else math.inf)
    if not outcome.discords.exact and not effort.is_spent:
        nearest = nearest_neighbors(searcher, pairs, effort)
        if nearest.exact:
            return Outcome(discords_among(nearest, pairs.rules.length, k, floor))
    return outcome


def _by_bounds(searcher: Searcher, task: _Task, effort: Effort, most_cost: float) -> Outcome:
    pairs, k, floor = task
    refinement = Refinement(searcher, pairs, _held_neighbors(pairs), k, floor)
    if trails := recall_trails(searcher, pairs):
        refinement.start_from(trails)
    is_proved = refinement.run(effort, most_cost)
    keep_trails(searcher, pairs, refinement.trails())
    return Outcome(refinement.leaders._replace(exact=is_proved), refinement.highest_open_bound)


def _held_neighbors(pairs: Pairs) -> Ints:
    """Return the neighbours to hold in memory beside one block: those in it, and one more block's worth."""
    if size_of(pairs.neighbors) * pairs.channel_count <= _BLOCK_SAMPLES // 16:
        return pairs.neighbors
    others = common(pairs.neighbors, intervals.complement(pairs.asked))
    if pairs.rules.past_only:
        spacing = pairs.rules.series_spacing
        others = common(others, np.array([[pairs.asked[0, 0] // spacing * spacing, pairs.asked[-1, 1]]]))
    parts = -(-size_of(others) * pairs.channel_count // _BLOCK_SAMPLES)
    pieces = blocks_of(pairs, others, _BLOCK_SAMPLES // 16)[:: max(parts, 1)][:17]
    return intervals.union(np.concatenate([pairs.asked, *pieces]))


def _farthest(parts: list[Nearest], k: int) -> Nearest:
    """Return the k windows of all the parts that are farthest from their neighbours, farthest first."""
    offsets = np.concatenate([part.offsets for part in parts])
    distances = np.concatenate([part.distances for part in parts])
    neighbors = np.concatenate([part.neighbors for part in parts])
    rows = np.lexsort((offsets, -distances))[:k]
    return Nearest(offsets[rows], distances[rows], neighbors[rows], all(part.exact for part in parts))
