"""The cursor's steps for many whole series at once. Each step gives *pairs*: a query's number, and what it chose."""

import math

import numpy as np

from lumberyard._util.arrays import Array, Bytes, Codes, Floats, Ints, Singles
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.least import BLOCK, take_least
from lumberyard.compiled.samples import Samples, prefetch_samples
from lumberyard.compiled.vectors import at_most, filled, lane, load, lowest_bit, paired_squares, prefetch, store
from lumberyard.global_index.leaves import leaf_size
from lumberyard.global_index.margins import scores_of
from lumberyard.search.engines.global_index.kernels import decode, entry_number, holds, leaf_costs, read_grid
from lumberyard.search.engines.tree.shortlist import Shortlist, offer
from lumberyard.search.execution.measuring import compare
from lumberyard.search.execution.metric import Metric, normalize
from lumberyard.tree.layout import GROUP, GROUP_BYTES

Pairs = tuple[Ints, Ints]  # in order of query, and then cheapest first

_PREFETCHED = 3
_FAR = 1 << 30


@kernel
def normalize_each(samples: Samples, raw: Floats) -> tuple[Floats, Floats]:
    """Return each padded row as a metric has it, and its norm. `samples` is a view of `raw`."""
    content, kind, size = samples
    normalized = np.empty_like(raw)
    norms = np.empty(len(raw))
    for row in range(len(raw)):
        values, _, norms[row] = normalize((content[row * raw.shape[1] * size :], kind, size), raw[row])
        for column, value in enumerate(values):
            normalized[row, column] = value
    return normalized, norms


@kernel
def cheapest_in_rows(costs: Singles, fewest: int, margin: float) -> Pairs:
    """Return the columns within the margin, for each row of costs. An infinite cost is never chosen."""
    queries, columns = np.empty((2, len(costs) * min(max(int(math.exp(margin)), fewest), costs.shape[1])), np.int64)
    spare = np.empty(costs.shape[1] + BLOCK, np.float32)
    done = 0
    for query in range(len(costs)):
        count = _take_cheapest(costs[query], spare, fewest, margin, columns[done:])
        queries[done : done + count] = query
        done += count
    return queries[:done], columns[:done]


@kernel
def cheapest_leaves(
    centres: Codes, units: Ints, parts: Array, edges: Ints, firsts: Ints, counts: Ints, fewest: int, margin: float
) -> Pairs:
    """Return the slots within the margin. Query i looks into the regions from `edges[i]` up to `edges[i + 1]`."""
    queries, chosen = np.empty((2, min(len(parts) * max(int(math.exp(margin)), fewest), counts.sum())), np.int64)
    done = 0
    for query in range(len(parts)):
        own = slice(edges[query], edges[query + 1])
        costs, slots = leaf_costs(centres, units, firsts[own], counts[own], parts[query : query + 1])
        count = _take_cheapest(costs, np.empty(len(costs) + BLOCK, np.float32), fewest, margin, chosen[done:])
        for pair in range(done, done + count):
            queries[pair] = query
            chosen[pair] = slots[chosen[pair]]
        done += count
    return queries[:done], chosen[:done]


@helper
def _take_cheapest(costs: Singles, spare: Singles, fewest: int, margin: float, rows: Ints) -> int:
    """Write the rows that `margins.cheapest` would return, and return their number."""
    padded = spare[: -(-len(costs) // BLOCK) * BLOCK]
    store(spare, len(costs), filled(np.float32(np.inf), BLOCK))
    for row in range(len(costs)):
        padded[row] = costs[row]
    reference = 0.0
    for rank in range(min(len(costs), len(rows))):
        row, cost = take_least(padded)
        if rank < fewest:
            reference = cost
        if cost == np.inf or (rank >= fewest and scores_of(cost, rank + 1, reference) > margin):
            return rank
        rows[rank] = row
    return min(len(costs), len(rows))


@kernel
def shortlist_pairs(
    data: Bytes,
    pairs: Ints,
    units: Ints,
    points: Array,
    allowed: Ints,
    shortlists: Shortlist,
    passed: Ints,
    room: Array,
) -> None:
    """Offer the allowed entries of some leaves to their queries' shortlists, by number, with their estimates.

    A row of `pairs` has a query, its leaf's offset and its leaf's size. Pairs with one leaf follow each other, so it is
    read and decoded only once. `points` has each query's coordinates, two to an int32, and `shortlists` a row for each
    query. `passed` counts the groups whose first entry is allowed.
    `room` has three rows more than a leaf has groups.
    """
    columns = len(units)
    header = np.empty((2, columns), np.int64)
    grid, part, decoded = room[:2], room[2], room[3:]
    repeated = part.view(np.int32)
    ahead = 0  # the first pair of the next leaf
    allowed_groups = 0
    for row in range(len(pairs)):
        query, offset, size = pairs[row, 0], pairs[row, 1], pairs[row, 2]
        if row == ahead:
            while ahead < len(pairs) and pairs[ahead, 1] == offset:
                ahead += 1
            following = pairs[min(ahead, len(pairs) - 1), 1]
            read_grid(data, offset, units, header, grid)
            allowed_groups = _decode_leaf(data, offset, size, following, grid, allowed, decoded)
        passed[query] += allowed_groups
        for pair in range(columns // 2):
            store(repeated, pair * GROUP, filled(points[query, pair], GROUP))
        _offer_leaf(data, offset, size, decoded, part, allowed, shortlists, query)


@helper
def _decode_leaf(
    data: Bytes, offset: int, size: int, following: int, grid: Array, allowed: Ints, decoded: Array
) -> int:
    """Write the coordinates of each group of a leaf, while the one at the `following` offset arrives in the cache.

    Return how many of the groups begin with an allowed entry.
    """
    columns = grid.shape[1] // GROUP
    count = 0
    for group in range(-(-size // GROUP)):
        start = leaf_size(group * GROUP, columns)
        for line in range(start, leaf_size((group + 1) * GROUP, columns), 64):
            prefetch(data, following + line)
        decode(data, offset + start, grid, decoded[group : group + 1])
        count += holds(allowed, _number_of(data, offset, columns, group, 0))
    return count


@helper
def _offer_leaf(
    data: Bytes, offset: int, size: int, decoded: Array, part: Array, allowed: Ints, shortlists: Shortlist, query: int
) -> None:
    bounds, starts, sizes, cutoffs = shortlists
    shortlist = Shortlist(bounds[query], starts[query], sizes[query], cutoffs[query])
    for group in range(-(-size // GROUP)):
        cutoff = np.int32(min(shortlist.cutoff[0], _FAR))
        sums = filled(np.int32(0), GROUP)
        near = (1 << min(size - group * GROUP, GROUP)) - 1
        for tier in range(0, len(part), GROUP_BYTES):
            gaps = load(decoded, group * len(part) + tier, GROUP_BYTES) - load(part, tier, GROUP_BYTES)
            sums = sums + paired_squares(gaps)
            # The first tier seldom rules out a whole group, and a branch that is hard to predict costs as much as one.
            if tier and not at_most(sums, cutoff):
                break
        near &= at_most(sums, cutoff)
        while near:
            member = lowest_bit(near)
            near = near & (near - 1)
            number = _number_of(data, offset, len(part) // GROUP, group, member)
            if holds(allowed, number):
                offer(shortlist, lane(sums, member), number)


@helper
def _number_of(data: Bytes, offset: int, columns: int, group: int, member: int) -> int:
    return entry_number(data, offset + leaf_size((group + 1) * GROUP, columns) - 4 * (GROUP - member))


@kernel
def measure_pairs(
    samples: Samples, queries: Ints, positions: Ints, normalized: Floats, norms: Floats, like: Metric
) -> tuple[Floats, Floats]:
    """Return the distance and the correlation of each query and position. The queries' metrics are `like` that one."""
    distances, correlations = np.empty((2, len(queries)))
    for row, query in enumerate(queries):
        prefetch_samples(samples, positions[min(row + _PREFETCHED, len(queries) - 1)], min(len(like.raw), 256))
        metric = Metric(
            normalized[query], like.raw, like.level, norms[query], like.scale, like.is_raw, like.band,
            like.filters_mean_std, like.mean_std_filter, like.min_correlation,
        )  # fmt: skip
        distances[row], correlations[row] = compare(samples, positions[row], 0.0, metric, math.inf)
    return distances, correlations


@kernel
def best_of_each(queries: Ints, distances: Floats, offsets: Ints, count: int, k: int) -> Ints:
    """Return, for each query, the rows of its k best pairs by distance and then by offset. A missing one is -1."""
    best = np.full((count, k), -1)
    sizes = np.zeros(count, np.int64)
    for row, query in enumerate(queries):
        rank = sizes[query]
        own = distances[row], offsets[row]
        while rank and own < (distances[best[query, rank - 1]], offsets[best[query, rank - 1]]):
            if rank < k:
                best[query, rank] = best[query, rank - 1]
            rank -= 1
        if rank < k:
            best[query, rank] = row
        sizes[query] = min(sizes[query] + 1, k)
    return best
