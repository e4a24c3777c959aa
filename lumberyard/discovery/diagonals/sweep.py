"""The inner loop: one stretch of *rows* against all the stretches of a band of *columns*.

Diagonal `d` pairs row `d + t` with column `t` of every lane, so a sweep covers one triangle of each square of pairs.
The other triangle is covered when the two bands change places. A step's columns stay in registers while it advances a
block of diagonals, whose covariances stay in the first cache. The loop only tests bounds against limits.
"""

import numpy as np

from lumberyard._util.arrays import Array, Ints, aligned_zeros
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.vectors import Vector, at_most, filled_like, lane, load, lowest_bit, maximum, store
from lumberyard.discovery.diagonals.bands import BLOCK, COUNT, OFFSET, WIDTH, Band, is_flooded, offer
from lumberyard.discovery.diagonals.stretches import BASE, DF, DG, LEVEL, MEAN, TERMS, WEIGHT
from lumberyard.discovery.pairs import Rules

DONE = (-1, -1)

_ALL_LANES = (1 << WIDTH) - 1
_LIMIT = TERMS  # in the rows' own table, which has room for it after the terms
_ROW = TERMS + 1
_SPARE_ROWS = 4  # since diagonals are started four at a time


def new_scratch(band: Band) -> Array:
    """Return room for a sweep's vectors: a block of bounds, and then a block of covariances for each channel."""
    return aligned_zeros(((len(band.terms) + 1) * BLOCK, WIDTH), band.terms.dtype.type)


@kernel
def sweep(
    rules: Rules, rows: Band, stretch: int, columns: Band, scratch: Array, first: int, step: int
) -> tuple[int, int]:
    """Offer each other the windows of the pairs that pass a limit, from one step of one block of diagonals on.

    If a band is flooded with candidates, it stops, and returns the first diagonal and the step to go on from with the
    same scratch. Otherwise it returns `DONE`.
    """
    channels = len(rows.terms)
    count = rows.stretches[COUNT, stretch]
    table = np.zeros((channels, count + _SPARE_ROWS, _ROW), scratch.dtype)
    for channel in range(channels):
        for row in range(count):
            for term in range(TERMS):
                table[channel, row, term] = rows.terms[channel, row, term, stretch]
            table[channel, row, _LIMIT] = rows.limits[row * WIDTH + stretch]

    hits = np.empty(BLOCK, np.int64)
    while first < count:
        for channel in range(0 if step else channels):
            samples = rows.samples[channel, stretch, first:]
            size = min(BLOCK, count - first)
            _start(samples, table[channel, first:], size, columns.heads[channel], scratch[(channel + 1) * BLOCK :])
        while step < min(columns.terms.shape[1], count - first):
            top = first + step
            if channels == 1 and not rules.is_raw:  # constants give the usual case a loop of its own
                found = _advance(table, top, 0, columns, step, scratch, hits, False, True)
            else:
                for channel in range(channels - 1):
                    _advance(table, top, channel, columns, step, scratch, hits, rules.is_raw, False)
                found = _advance(table, top, channels - 1, columns, step, scratch, hits, rules.is_raw, True)
            for hit in range(found):
                row = top + hits[hit]
                bounds = load(scratch, hits[hit] * WIDTH, WIDTH) + table[0, row, BASE]
                _offer_both_ways(rules, rows, row * WIDTH + stretch, columns, step, bounds)
                table[0, row, _LIMIT] = rows.limits[row * WIDTH + stretch]
            step += 1
            if found and (is_flooded(rows) or is_flooded(columns)):
                return first, step
        first += BLOCK
        step = 0
    return DONE


@helper
def _offer_both_ways(rules: Rules, rows: Band, cell: int, columns: Band, step: int, bounds: Vector) -> None:
    """Offer a row to the columns of a step whose limits it passes, and them to it.

    A window with an exact copy takes only earlier ones. Leaving the others out here keeps repetitive data quick.
    """
    first = step * WIDTH
    lanes = at_most(filled_like(rows.limits, rows.limits[cell], WIDTH), bounds) ^ _ALL_LANES
    if rows.best.distances[cell] == 0.0:
        lanes &= at_most(load(columns.stretches, OFFSET * WIDTH, WIDTH), rows.best.offsets[cell] - step)
    while lanes:
        offer(rules, rows, cell, columns, first + lowest_bit(lanes), lane(bounds, lowest_bit(lanes)))
        lanes &= lanes - 1

    lanes = at_most(load(columns.limits, first, WIDTH), bounds) ^ _ALL_LANES
    if lanes:
        offset = rows.stretches[OFFSET, cell % WIDTH] + cell // WIDTH
        has_copy = at_most(load(columns.best.distances, first, WIDTH), 0.0)
        lanes &= ~(has_copy & at_most(load(columns.best.offsets, first, WIDTH), offset))
    while lanes:
        offer(rules, columns, first + lowest_bit(lanes), rows, cell, lane(bounds, lowest_bit(lanes)))
        lanes &= lanes - 1


@helper
def _start(samples: Array, table: Array, size: int, heads: Array, covariances: Array) -> None:
    """Work out the covariances of the first rows with each lane's first window, four rows at a time."""
    for row in range(0, size, 4):
        first = second = third = fourth = filled_like(heads, 0, WIDTH)
        means = table[row, MEAN], table[row + 1, MEAN], table[row + 2, MEAN], table[row + 3, MEAN]
        for at in range(len(heads)):
            head = load(heads, at * WIDTH, WIDTH)
            sample = np.uint64(row + at)
            first += head * (samples[sample] - means[0])
            second += head * (samples[sample + np.uint64(1)] - means[1])
            third += head * (samples[sample + np.uint64(2)] - means[2])
            fourth += head * (samples[sample + np.uint64(3)] - means[3])
        store(covariances, row * WIDTH, first)
        store(covariances, (row + 1) * WIDTH, second)
        store(covariances, (row + 2) * WIDTH, third)
        store(covariances, (row + 3) * WIDTH, fourth)


@helper
def _advance(
    table: Array,
    top: int,
    channel: int,
    columns: Band,
    step: int,
    scratch: Array,
    hits: Ints,
    is_raw: bool,
    is_last: bool,
) -> int:
    """Advance one channel's block of diagonals by a step, and add to their bounds in the scratch, less the row's base.

    The last channel lists the diagonals with lanes that pass a limit, returns how many, and stores only their bounds.
    A first step leaves the covariances as they are, because a stretch's first window has no df or dg.
    """
    terms = columns.terms[channel, step]
    df = load(terms, DF * WIDTH, WIDTH)
    dg = load(terms, DG * WIDTH, WIDTH)
    weights = load(terms, WEIGHT * WIDTH, WIDTH)
    levels = load(terms, LEVEL * WIDTH, WIDTH)
    bases = load(terms, BASE * WIDTH, WIDTH)
    limits = load(columns.limits, step * WIDTH, WIDTH)
    found = 0
    for diagonal in range(min(BLOCK, table.shape[1] - _SPARE_ROWS - top)):
        row = table[channel, np.uint64(top + diagonal)]
        cell = ((channel + 1) * BLOCK + diagonal) * WIDTH
        covariances = load(scratch, cell, WIDTH) + df * row[DG] + dg * row[DF]
        store(scratch, cell, covariances)
        bounds = load(scratch, diagonal * WIDTH, WIDTH) if channel else bases
        if is_raw:
            gaps = levels - row[LEVEL]
            bounds += gaps * gaps
        bounds -= covariances * weights * row[WEIGHT]
        first = table[0, np.uint64(top + diagonal)]
        if not is_last:
            store(scratch, diagonal * WIDTH, bounds)
        elif at_most(maximum(limits, first[_LIMIT]) - first[BASE], bounds) != _ALL_LANES:
            store(scratch, diagonal * WIDTH, bounds)
            hits[found] = diagonal
            found += 1
    return found
