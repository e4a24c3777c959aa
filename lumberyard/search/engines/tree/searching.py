"""Searching a local tree without returning to Python between its rounds.

`cursor.py` explains visits, quotas and horizons. Here one kernel both screens leaves and verifies their candidates,
with the same kernels as a visit and its verification use, and tightens the limit as it goes. It serves the usual
search, and stops at anything unusual. The leaves that it has not finished then stay open, for the cursor.

Several threads may search one tree as a *team*. Each takes the next few leaves in turn, and they pool their witnesses.
"""

import math
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Floats, Ints, Singles
from lumberyard.compiled.atomics import fetch_and_add
from lumberyard.compiled.jit import helper, kernel, routine
from lumberyard.compiled.samples import LANES, Samples
from lumberyard.compiled.sorting import sorted_by
from lumberyard.search.engines.tree import costs
from lumberyard.search.engines.tree.kernels import Parts, nearest_open_leaves, screen_leaves
from lumberyard.search.execution.measuring import measure_windows
from lumberyard.search.execution.metric import Metric, cutoff_for, normalized_cutoff
from lumberyard.search.execution.top_k import Limit, Measured, TopK, choose_witnesses
from lumberyard.snapshot.checks import UNVERIFIED, Checks, verify_values
from lumberyard.snapshot.tree import LeafPages

FIRST_LEAVES = 16
_MOST_LEAVES = 256  # of one visit, if the pattern has one phase
_MOST_PHASED_LEAVES = 64  # if it has several
_FIRST_MEASURED = 16  # candidates of a visit, before the limit is tightened
_MOST_MEASURED = 256
_LEVELS = 255  # leaves and candidates are sorted only this finely
_TAKEN, _LOCK, _WITNESSES = range(3)  # what a team counts


class Windows(NamedTuple):
    """The windows that may match, and the samples to measure them from."""

    ranges: Ints
    samples: Samples
    checks: Checks
    samples_per_page: int


class Pattern(NamedTuple):
    """A pattern as one tree sees it."""

    metric: Metric
    parts: Parts
    first_sample: int
    bounds: Singles  # of the leaves. A search raises them.
    centroid_distances: Array


class Effort(NamedTuple):
    """How far a search goes."""

    seed_quota: int  # of a first visit, to the nearest leaves; 0 if that has been made
    max_cutoff: float  # it stops after the seed if the cutoff is above this...
    most_open: int  # ...or if more leaves than this are open
    quota: int  # of each later visit, and of the windows found in all
    budget: int  # it gives the tree up, with a horizon of 0, after measuring this many candidates


class Team(NamedTuple):
    """What the threads that search one tree share."""

    counts: Ints
    distances: Floats  # of the witnesses, with room for k
    global_offsets: Ints
    separation: int

    @classmethod
    def of(cls, top_k: TopK) -> "Team":
        distances, global_offsets = top_k.witnesses
        team = cls(np.zeros(3, np.int64), np.empty(top_k.k or 0), np.empty(top_k.k or 0, np.int64), 2 * top_k.exclusion)
        if count := len(distances):
            team.counts[_WITNESSES], team.distances[:count], team.global_offsets[:count] = (
                count,
                distances,
                global_offsets,
            )
        return team


@kernel
def search_leaves(
    tree: LeafPages, windows: Windows, pattern: Pattern, effort: Effort, team: Team, leaves: Ints, limit: Limit
) -> tuple[Measured, Limit, float, bool, Ints]:
    """Search these leaves, nearest first, as far as the effort goes.

    Return the windows found, the new limit, a horizon, whether it stopped early, and the thread's costs. The horizon
    is that of a visit after the seed that left candidates out, or else infinite. It is NaN if a page needs the cursor,
    or if too many windows were found.
    """
    metric = pattern.metric
    length = len(metric.raw) - LANES
    found = np.empty(effort.quota), np.empty(effort.quota, np.int64), np.empty(effort.quota)
    found_count = pooled_count = 0
    counts = np.zeros(costs.COSTS, np.int64)
    batch = np.empty(max(_MOST_MEASURED, _MOST_LEAVES), np.int64)
    cutoff = _cutoff(metric, limit)
    is_seed = effort.seed_quota > 0
    if is_seed:
        waiting = nearest_open_leaves(pattern.bounds, pattern.centroid_distances, cutoff, FIRST_LEAVES)
    else:
        waiting = _nearest_first(leaves, pattern.centroid_distances)
    horizon = math.inf
    has_stopped = True
    size = FIRST_LEAVES
    most_leaves = _MOST_LEAVES if len(pattern.parts.points) == 1 else _MOST_PHASED_LEAVES

    while horizon > cutoff:
        first = 0 if is_seed else fetch_and_add(team.counts, _TAKEN, size)
        if first >= len(waiting):
            has_stopped = False
            break
        visited = _open_among(waiting[first : first + size], pattern.bounds, cutoff)
        for slot, leaf in enumerate(visited):
            batch[slot] = tree.pages[leaf]
        verified = verify_values(tree.checks, 0, 1, batch[: len(visited)], 1)
        if verified == UNVERIFIED:
            horizon = math.nan
            break
        (bounds, starts, horizon), codes, bytes_read = screen_leaves(
            tree.data, tree.offsets, tree.sizes, tree.grid, visited, pattern.parts, pattern.first_sample,
            windows.ranges, cutoff, effort.seed_quota if is_seed else effort.quota,
        )  # fmt: skip
        counts[costs.LEAVES] += len(visited)
        counts[costs.CODES] += codes
        counts[costs.BYTES_READ] += bytes_read
        counts[costs.TREE_VERIFIED] += verified

        # Measure the candidates in growing batches, lowest bounds first.
        order = _lowest_first(bounds)
        turn = 0
        most = _FIRST_MEASURED
        while True:
            count, turn = _next_batch(bounds, starts, order, turn, cutoff, batch[:most])
            verified = verify_values(windows.checks, 0, windows.samples_per_page, batch[:count], length)
            if verified == UNVERIFIED or found_count + count > effort.quota:
                horizon = math.nan
                break
            measured = measure_windows(windows.samples, windows.ranges, batch[:count], np.empty(0), metric, limit)
            counts[costs.SAMPLES_VERIFIED] += verified
            counts[costs.CANDIDATES] += count
            found_count = _append(found, found_count, measured, limit[0])
            limit, pooled_count = _pool(team, found, pooled_count, found_count, limit)
            cutoff = _cutoff(metric, limit)
            most = min(2 * most, _MOST_MEASURED)
            if turn == len(order):
                break
        if math.isnan(horizon):
            break

        for leaf in visited:
            pattern.bounds[leaf] = horizon
        if is_seed:
            is_seed = False
            horizon = math.inf  # a seed is meant to leave candidates out
            still_open = _open_among(leaves, pattern.bounds, cutoff)
            if cutoff > effort.max_cutoff or len(still_open) > effort.most_open:
                break
            waiting = _nearest_first(still_open, pattern.centroid_distances)
        elif counts[costs.CANDIDATES] > effort.budget:
            horizon = 0.0
        # Visits shrink again near the end, so that a team's threads finish together.
        size = min(2 * size, most_leaves, max((len(waiting) - first - size) // 4, FIRST_LEAVES))

    fetch_and_add(team.counts, _TAKEN, len(leaves))  # if it has stopped early, so do the others
    found_count = _append(found, 0, _rows_of(found, 0, found_count), limit[0])
    kept = found[0][:found_count].copy(), found[1][:found_count].copy(), found[2][:found_count].copy()
    return kept, limit, math.inf if horizon > cutoff else horizon, has_stopped, counts


@helper
def _cutoff(metric: Metric, limit: Limit) -> float:
    return normalized_cutoff(metric, cutoff_for(metric, limit[0]))


@routine
def _open_among(leaves: Ints, bounds: Singles, cutoff: float) -> Ints:
    still_open = np.empty(len(leaves), np.int64)
    count = 0
    for leaf in leaves:
        still_open[count] = leaf
        count += bounds[leaf] <= cutoff
    return still_open[:count]


@routine
def _nearest_first(leaves: Ints, centroid_distances: Array) -> Ints:
    """Return the leaves roughly in the order of their centroids' distances, which is the same on every thread."""
    distances = np.empty(len(leaves), np.float32)
    for row, leaf in enumerate(leaves):
        distances[row] = max(centroid_distances[leaf], 0)
    order = _lowest_first(distances)
    for slot, row in enumerate(order):
        order[slot] = leaves[row]
    return order


@routine
def _lowest_first(values: Singles) -> Ints:
    """Return the rows of values that are not negative, roughly in their order."""
    highest = 1e-30
    for value in values:
        highest = max(highest, value)
    keys = np.empty(len(values), np.int64)
    rows = np.empty(len(values), np.int64)
    for row, value in enumerate(values):
        keys[row] = value * (_LEVELS / highest)
        rows[row] = row
    return sorted_by(keys, rows)


@helper
def _next_batch(bounds: Singles, starts: Ints, order: Ints, turn: int, cutoff: float, batch: Ints) -> tuple[int, int]:
    """Fill a batch with starts within the cutoff, from `order[turn]` on. Return their number, and the next turn."""
    count = 0
    while turn < len(order) and count < len(batch):
        batch[count] = starts[order[turn]]
        count = count + (bounds[order[turn]] <= cutoff)
        turn = turn + 1
    return count, turn


@helper
def _append(found: Measured, count: int, more: Measured, limit: float) -> int:
    """Copy those of `more` that are within the limit to `found`, after its first `count`. Return how many it has."""
    for row, distance in enumerate(more[0]):
        if distance <= limit:
            found[0][count], found[1][count], found[2][count] = distance, more[1][row], more[2][row]
            count = count + 1
    return count


@routine
def _rows_of(found: Measured, start: int, stop: int) -> Measured:
    return found[0][start:stop], found[1][start:stop], found[2][start:stop]


@routine
def _pool(team: Team, found: Measured, start: int, stop: int, limit: Limit) -> tuple[Limit, int]:
    """Offer some of the windows found to the team's witnesses. Return the limit, and how many have been offered.

    If another thread is doing the same, this one does not wait, and offers them the next time.
    """
    k = len(team.distances)
    if k and not fetch_and_add(team.counts, _LOCK, 1):
        count = team.counts[_WITNESSES]
        if start < stop:
            old = team.distances[:count], team.global_offsets[:count]
            (distances, global_offsets), _ = choose_witnesses(old, _rows_of(found, start, stop), team.separation, k)
            count = team.counts[_WITNESSES] = len(distances)
            for rank in range(count):
                team.distances[rank], team.global_offsets[rank] = distances[rank], global_offsets[rank]
        if count == k and (team.distances[-1], team.global_offsets[-1]) < limit:
            limit = team.distances[-1], team.global_offsets[-1]
        start = stop
    fetch_and_add(team.counts, _LOCK, -1 if k else 0)
    return limit, start
