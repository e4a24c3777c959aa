"""The summaries under the z-normalised distance.

Whatever its phase against the blocks, a window covers `(length - 15) // 16` whole ones. Their centred means, with
the norm of all that the means leave, are a vector. The window's part correlates with the pattern's no better
than these vectors do. All 16 phases are first tested as one, by a cone that holds their vectors.
"""

import math
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Floats, Ints, Singles
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.vectors import (
    absolute,
    astype,
    at_most,
    filled,
    lane,
    load,
    lowest_bit,
    maximum,
    minimum,
    root,
)
from lumberyard.encoding.bounds import bound_from_misfit, least_part_correlation
from lumberyard.encoding.summaries import BLOCK
from lumberyard.search.scope.window_sets import NOWHERE, Chunk, first_range, global_offset_of

_FFT_EFFORT = 40  # products of 16 phases, for each block, in the time of an FFT scan
_TILE = 1024  # blocks that are centred and scaled together
_WIDE = 64  # blocks whose cone test runs at once


class BlockPattern(NamedTuple):
    """A pattern as the summaries see it. Phase p is the window that starts p samples before a block."""

    weights: Singles  # (blocks + 1, phases): unit vectors
    axis: Singles  # of the cone
    angles: Floats  # from the axis to each phase
    shares: Singles  # of the pattern's energy


def block_pattern(pattern: Floats) -> BlockPattern:
    blocks = (len(pattern) - BLOCK + 1) // BLOCK
    edges = np.arange(BLOCK)[:, None] + np.arange(0, (blocks + 1) * BLOCK, BLOCK)
    sums, squares = (np.cumulative_sum(terms, include_initial=True)[edges] for terms in (pattern, pattern**2))
    levels = (sums[:, 1:] - sums[:, :-1]) / math.sqrt(BLOCK)
    residuals = np.sqrt(np.maximum(squares[:, -1] - squares[:, 0] - np.vecdot(levels, levels), 0))
    vectors = np.column_stack([levels - levels.mean(axis=1, keepdims=True), residuals])
    energies = np.vecdot(vectors, vectors)
    vectors /= np.sqrt(np.maximum(energies, 1e-300))[:, None]
    axis = vectors.sum(axis=0)
    axis /= max(np.linalg.norm(axis), 1e-300)
    angles = np.arccos(np.clip(vectors @ axis, -1, 1))
    shares = np.minimum(energies / len(pattern), 1)
    return BlockPattern(
        vectors.T.astype(np.float32, order="C"), axis.astype(np.float32), angles, shares.astype(np.float32)
    )


@kernel
def screen_normalized(
    means: Floats,
    residuals: Singles,
    first_block: int,
    ranges: Ints,
    chunk: Chunk,
    pattern: BlockPattern,
    cutoff: float,
) -> tuple[Singles, Ints, bool]:
    """The candidates' bounds and starts, and False if it gave up on the way."""
    (start, stop) = chunk
    covered = len(pattern.axis) - 1
    most = (stop - start) // 16 + 4096
    bounds, starts = np.empty(most + _TILE * BLOCK, np.float32), np.empty(most + _TILE * BLOCK, np.int64)
    count = effort = 0
    room = _TILE + covered + _WIDE
    levels, sums = np.zeros(room, np.float32), np.zeros((3, room + 1))
    least = np.empty(BLOCK, np.float32)
    cone = _set_thresholds(least, cutoff, pattern)
    for tile in range(0, len(means) - covered + 1, _TILE):
        end = min(tile + _TILE + covered - 1, len(means))
        slack = _load_tile(means[tile:end], residuals[tile:end], covered, levels, sums)
        if not slack < 1.0 or count > most or effort > _FFT_EFFORT * (tile + 2 * _TILE):
            return bounds, starts, False
        for wide in range(0, end - tile - covered + 1, _WIDE):
            level_sums = _window_sums(sums, 0, wide, covered)
            spread = _window_sums(sums, 1, wide, covered) - level_sums * level_sums * (1.0 / covered)
            rest = astype(maximum(_window_sums(sums, 2, wide, covered), 0.0), np.float32)
            norms, rest = root(astype(maximum(spread, 0.0), np.float32) + rest), root(rest)
            products = rest * pattern.axis[covered] + slack
            for block in range(covered):
                products += load(levels, wide + block, _WIDE) * pattern.axis[block]
            near = at_most(norms * cone, products)
            while near:
                member = lowest_bit(near)
                near = near & (near - 1)
                position = (first_block + tile + wide + member) * BLOCK
                effort += covered + 16
                count += _test_phases(
                    levels, wide + member, lane(rest, member), lane(norms, member), slack, pattern, least,
                    position, start, stop, ranges, bounds[count:], starts[count:],
                )  # fmt: skip
    return bounds[:count], starts[:count], True


@helper
def _load_tile(means: Floats, residuals: Singles, covered: int, levels: Singles, sums: Floats) -> float:
    """Centre and scale a tile, and sum levels, their squares and squared residuals. Returns the rounding slack."""
    centre = means[len(means) // 2]
    centre = 0.0 if math.isnan(centre) else centre
    peaks = filled(1e-300, BLOCK)
    whole = len(means) - len(means) % BLOCK
    for block in range(0, whole, BLOCK):
        peaks = maximum(absolute(load(means, block, BLOCK) - centre) * math.sqrt(BLOCK), peaks)
        peaks = maximum(astype(load(residuals, block, BLOCK), np.float64), peaks)
    peak = 0.0
    for member in range(BLOCK):
        peak = max(peak, lane(peaks, member))
    for block in range(whole, len(means)):
        if not math.isnan(means[block]):
            peak = max(peak, abs(means[block] - centre) * math.sqrt(BLOCK), residuals[block])

    level_sum = square_sum = rest_sum = 0.0
    inverse = 1.0 / peak
    for block in range(len(means)):
        level = (means[block] - centre) * (math.sqrt(BLOCK) * inverse)
        level = 0.0 if math.isnan(level) else level  # no window over this block can match, so any value will do
        rest = residuals[block] * inverse
        levels[block] = level
        level_sum = level_sum + level
        square_sum = square_sum + level * level
        rest_sum = rest_sum + rest * rest
        sums[0, block + 1] = level_sum
        sums[1, block + 1] = square_sum
        sums[2, block + 1] = rest_sum
    # In turn: float32 products, running sums, and the rounding of stored means.
    slack = math.sqrt(covered) * ((covered + 16) * 2.0**-23 + 4e-6 + abs(centre) * inverse * 2.0**-48)
    return slack if peak < 1e300 else math.inf


@helper
def _window_sums(sums: Floats, row: int, first: int, covered: int) -> float:
    at = row * sums.shape[1] + first
    return load(sums, at + covered, _WIDE) - load(sums, at, _WIDE)


@helper
def _set_thresholds(least: Singles, cutoff: float, pattern: BlockPattern) -> float:
    """Set the correlation that each phase needs, and return the one with the axis that any of them implies."""
    widest = 0.0
    for phase in range(BLOCK):
        least[phase] = least_part_correlation(cutoff, pattern.shares[phase])
        widest = max(widest, math.acos(least[phase]) + pattern.angles[phase])
    return math.cos(min(widest + 1e-3, math.pi))


@helper
def _test_phases(
    levels: Singles,
    first: int,
    rest: float,
    norm: float,
    slack: float,
    pattern: BlockPattern,
    least: Singles,
    position: int,
    start: int,
    stop: int,
    ranges: Ints,
    bounds: Singles,
    starts: Ints,
) -> int:
    weights = pattern.weights
    covered = len(pattern.axis) - 1
    a = load(weights, covered * BLOCK, BLOCK) * rest + slack
    b = c = d = filled(np.float32(0), BLOCK)  # four sums, so that no product waits for the one before
    for block in range(0, covered - 3, 4):
        a += load(weights, block * BLOCK, BLOCK) * levels[first + block]
        b += load(weights, (block + 1) * BLOCK, BLOCK) * levels[first + block + 1]
        c += load(weights, (block + 2) * BLOCK, BLOCK) * levels[first + block + 2]
        d += load(weights, (block + 3) * BLOCK, BLOCK) * levels[first + block + 3]
    for block in range(covered - covered % 4, covered):
        a += load(weights, block * BLOCK, BLOCK) * levels[first + block]
    products = (a + b) + (c + d)
    near = at_most(load(least, 0, BLOCK) * norm, products)
    count = 0
    # Flat stretches pass every test, and lie between the ranges.
    if near and ranges[first_range(ranges, position), 1] > position - BLOCK:
        correlations = minimum(maximum(products / max(norm, 1e-30), 0.0), 1.0)
        distances = bound_from_misfit((correlations * correlations * -1.0 + 1.0) * load(pattern.shares, 0, BLOCK))
        while near:
            phase = lowest_bit(near)
            near = near & (near - 1)
            if start <= position - phase < stop and global_offset_of(ranges, position - phase) != NOWHERE:
                bounds[count] = lane(distances, phase)
                starts[count] = position - phase
                count = count + 1
    return count
