"""Kernels that fill a table with squared DTW distances, or with lower bounds on them.

The table is float32, with a row for each query and a column for each training row. An infinite cell is a pair that is
ruled out for good.
"""

import math

import numpy as np

from lumberyard._util.arrays import Array, Floats, Ints, Singles
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.samples import LANES
from lumberyard.compiled.vectors import at_most, filled_like, load, lowest_bit, maximum, minimum, store
from lumberyard.search.execution.dtw import BATCH, begin_warping, to_lanes, warp_row, widen

ROUNDING = 2.0**-21  # eight times float32's: both of two compared distances are off, and in several ways

Pairs = tuple[Ints, Ints]  # queries, and a training row for each


@helper
def _loosened(square: float, length: int, slack: float) -> float:
    """Return a limit that the float32 result of any row that is truly as near as `square` stays within."""
    return (math.sqrt(square) * (1 + ROUNDING * (length + 2)) + slack) ** 2


@kernel
def apply_lb_keogh(queries: Singles, blocks: Singles, band: int, limits: Floats, table: Singles) -> None:
    """Raise the table's bounds to LB_Keogh, which sums how far a training row lies outside the query's envelope."""
    length = blocks.shape[1]
    columns = table.shape[1]
    envelopes = np.zeros((len(queries), 2, length + 2 * band + 2 * LANES), np.float32)
    for query in range(len(queries)):
        for sample in range(length):
            envelopes[query, :, band + sample] = queries[query, sample]  # both rows: a band of 0 widens nothing
        widen(envelopes[query], length, band)
    for block in range(len(blocks)):
        for query in range(len(queries)):
            known = load(table, query * columns + block * LANES, LANES)
            if at_most(known, limits[query]):
                squares = filled_like(blocks, 0, LANES)
                for sample in range(length):
                    own = load(blocks, (block * length + sample) * LANES, LANES)
                    gap = own - minimum(maximum(own, envelopes[query, 0, sample]), envelopes[query, 1, sample])
                    squares += gap * gap
                store(table, query * columns + block * LANES, maximum(known, squares))


@kernel
def pairs_within(table: Singles, limits: Floats) -> Pairs:
    """Return the pairs whose cell is within their query's limit, sorted by query and then by row."""
    cells = np.empty(table.size, np.int64)
    count = 0
    columns = table.shape[1]
    for query in range(len(table)):
        for start in range(query * columns, (query + 1) * columns, LANES):
            within = at_most(load(table, start, LANES), limits[query])
            while within:
                cells[count] = start + lowest_bit(within)
                count += 1
                within &= within - 1
    queries, rows = np.empty(count, np.int64), np.empty(count, np.int64)
    for pair in range(count):
        queries[pair], rows[pair] = divmod(cells[pair], columns)
    return queries, rows


def buffer_size(width: int, band: int) -> int:
    return (3 * width + 2 * band + 2) * BATCH


@kernel
def warp_pairs(
    queries: Array, training: Array, pairs: Pairs, squares: Array, length: int, band: int, limits: Floats,
    slacks: Floats, buffer: Array,
) -> None:  # fmt: skip
    """Turn each pair's lower bound in `squares` into its squared distance, or into a bound above its query's limit.

    Limits fall as nearer rows are found. A lane takes any query with any row, so lanes are full however few rows each
    query has left.
    """
    batch = np.zeros(BATCH, np.int64)
    lane_limits = np.empty(BATCH, buffer.dtype)
    size = queries.shape[1] * BATCH
    waiting = 0
    staged = buffer[:size].reshape(BATCH, -1)
    candidates = buffer[size : 2 * size]
    patterns = buffer[2 * size : 3 * size].reshape(-1, BATCH)
    cells = buffer[3 * size :]
    for pair in range(len(squares)):
        if squares[pair] <= limits[pairs[0][pair]]:
            batch[waiting] = pair
            waiting += 1
        if waiting == BATCH or (waiting and pair == len(squares) - 1):
            for member in range(BATCH):
                lane_limits[member] = limits[pairs[0][batch[member]]] if member < waiting else -1
            _gather(queries, pairs[0], batch, staged, patterns)
            _gather(training, pairs[1], batch, staged, candidates)
            _warp_lanes(candidates, patterns, length, band, lane_limits, cells)
            for member in range(waiting):
                query = pairs[0][batch[member]]
                square = cells[band * BATCH + member]
                squares[batch[member]] = square
                limits[query] = min(limits[query], _loosened(square, length, slacks[query]))
            waiting = 0


@helper
def _gather(rows: Array, numbers: Ints, batch: Ints, staged: Array, columns: Array) -> None:
    """Copy the rows of a batch into `columns`, one in each lane."""
    width = rows.shape[1]
    for member in range(BATCH):
        start = numbers[batch[member]] * width
        for offset in range(0, width, LANES):
            store(staged, member * width + offset, load(rows, start + offset, LANES))
    to_lanes(staged, columns)


@helper
def _warp_lanes(candidates: Array, patterns: Array, length: int, band: int, limits: Array, cells: Array) -> None:
    """Leave the squared distances in cell `band`. Once all are above their limits, stop and leave lower bounds."""
    begin_warping(cells, band)
    for row in range(length):
        least = warp_row(load(candidates, row * BATCH, BATCH), patterns, row, length, band, cells)
        if not at_most(least, load(limits, 0, BATCH)):
            store(cells, band * BATCH, least)
            return
