"""The cursor's steps for many whole series at once. Each step gives *pairs*: a query's number, and what it chose."""

import math

import numpy as np

from lumberyard._util.arrays import Array, Codes, Floats, Ints, Singles
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.least import BLOCK, take_least
from lumberyard.compiled.samples import Samples, prefetch_samples
from lumberyard.compiled.vectors import filled, store
from lumberyard.global_index.margins import scores_of
from lumberyard.search.engines.global_index.kernels import leaf_costs
from lumberyard.search.execution.measuring import compare
from lumberyard.search.execution.metric import Metric, normalize

Pairs = tuple[Ints, Ints]  # in order of query, and then cheapest first

_PREFETCHED = 3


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
