"""Lower bounds on the z-normalised distance, from the mean and the residual norm of each block of 16 samples.

The window that starts p samples before a block has *phase* p. Whatever its phase, a window covers `(length - 15) // 16`
whole blocks, which are its *part*. The part is described by a vector: each block's *level* (its mean times 4, centred
over the part), then one residual norm for all that the means leave. This is PAA with a residual. The vector has the
part's centred norm and, by Cauchy-Schwarz, the cosine between the window's vector and the pattern's is at least the
correlation of their parts. `encoding/bounds.py` turns that into a bound for the whole.

The 16 phases that begin at one block have the same vector, while the pattern has one for each phase. Those lie in a
narrow cone. So the kernel first takes one dot product with the cone's axis, and tests the phases singly only if the
angle to that axis is small enough for one of them to match.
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

_FFT_EFFORT = 40  # an FFT scan takes as long for each block as this many vector products do here
_TILE = 1024  # blocks that are centred and scaled together
_WIDE = 64  # blocks whose cone test runs at once


class BlockPattern(NamedTuple):
    """The pattern's vector for each phase, and the cone that holds them."""

    weights: Singles  # (blocks + 1, phases): unit vectors
    axis: Singles  # of the cone
    angles: Floats  # from the axis to each phase
    energy_fractions: Singles  # for each phase: the part's centred energy, over the whole pattern's


def block_pattern(pattern: Floats) -> BlockPattern:
    """Return the vectors of a z-normalised pattern."""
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
    energy_fractions = np.minimum(energies / len(pattern), 1)
    weights = vectors.T.astype(np.float32, order="C")
    return BlockPattern(weights, axis.astype(np.float32), angles, energy_fractions.astype(np.float32))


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
    """Return the bounds and the starts of a chunk's candidates, and whether the lists are complete.

    It gives up, and they mean nothing, if float32 is too coarse for the data or an FFT scan would be quicker.
    """
    start, stop = chunk
    covered = len(pattern.axis) - 1
    max_count = (stop - start) // 16 + 4096
    bounds = np.empty(max_count + _TILE * BLOCK, np.float32)
    starts = np.empty(max_count + _TILE * BLOCK, np.int64)
    count = effort = 0
    padded_blocks = _TILE + covered + _WIDE
    levels = np.zeros(padded_blocks, np.float32)
    sums = np.zeros((3, padded_blocks + 1))
    min_cosines = np.empty(BLOCK, np.float32)
    cone_cosine = _set_thresholds(min_cosines, cutoff, pattern)
    for tile in range(0, len(means) - covered + 1, _TILE):
        end = min(tile + _TILE + covered - 1, len(means))
        slack = _load_blocks(means[tile:end], residuals[tile:end], covered, levels, sums)
        if not slack < 1.0 or count > max_count or effort > _FFT_EFFORT * (tile + 2 * _TILE):
            return bounds, starts, False
        for wide in range(0, end - tile - covered + 1, _WIDE):
            level_sums = _window_sums(sums, 0, wide, covered)
            level_energy = _window_sums(sums, 1, wide, covered) - level_sums * level_sums * (1.0 / covered)
            residual_energy = astype(maximum(_window_sums(sums, 2, wide, covered), 0.0), np.float32)
            norms = root(astype(maximum(level_energy, 0.0), np.float32) + residual_energy)
            residual = root(residual_energy)
            # The axis's levels sum to 0, so the window's need no centring.
            products = residual * pattern.axis[covered] + slack
            for block in range(covered):
                products += load(levels, wide + block, _WIDE) * pattern.axis[block]
            near = at_most(norms * cone_cosine, products)
            while near:
                member = lowest_bit(near)
                near = near & (near - 1)
                position = (first_block + tile + wide + member) * BLOCK
                effort += covered + 16
                count += _test_phases(
                    levels, wide + member, lane(residual, member), lane(norms, member), slack, pattern, min_cosines,
                    position, start, stop, ranges, bounds[count:], starts[count:],
                )  # fmt: skip
    return bounds[:count], starts[:count], True


@helper
def _load_blocks(means: Floats, residuals: Singles, covered: int, levels: Singles, sums: Floats) -> float:
    """Fill `levels` from a tile of blocks, centred and scaled to a peak of 1. Return the slack for rounding.

    The rows of `sums` become the running sums of the levels, of their squares, and of the squared residuals.
    """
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

    level_sum = square_sum = residual_sum = 0.0
    inverse = 1.0 / peak
    for block in range(len(means)):
        level = (means[block] - centre) * (math.sqrt(BLOCK) * inverse)
        level = 0.0 if math.isnan(level) else level  # no window over this block can match, so any value will do
        residual = residuals[block] * inverse
        levels[block] = level
        level_sum = level_sum + level
        square_sum = square_sum + level * level
        residual_sum = residual_sum + residual * residual
        sums[0, block + 1] = level_sum
        sums[1, block + 1] = square_sum
        sums[2, block + 1] = residual_sum
    # In turn: float32 products, running sums, and the rounding of stored means.
    slack = math.sqrt(covered) * ((covered + 16) * 2.0**-23 + 4e-6 + abs(centre) * inverse * 2.0**-48)
    return slack if peak < 1e300 else math.inf


@helper
def _window_sums(sums: Floats, row: int, first: int, covered: int) -> float:
    """Return one row's sums over `covered` blocks, with a lane for each of the blocks from `first` on."""
    at = row * sums.shape[1] + first
    return load(sums, at + covered, _WIDE) - load(sums, at, _WIDE)


@helper
def _set_thresholds(min_cosines: Singles, cutoff: float, pattern: BlockPattern) -> float:
    """Set the cosine that a match needs with each phase's vector, and return the cosine that it needs with the axis.

    Angles obey the triangle inequality, so a match's angle to the axis is at most the sum of its angle to its phase and
    that phase's angle to the axis.
    """
    widest = 0.0
    for phase in range(BLOCK):
        min_cosines[phase] = least_part_correlation(cutoff, pattern.energy_fractions[phase])
        widest = max(widest, math.acos(min_cosines[phase]) + pattern.angles[phase])
    return math.cos(min(widest + 1e-3, math.pi))


@helper
def _test_phases(
    levels: Singles,
    first: int,
    residual: float,
    norm: float,
    slack: float,
    pattern: BlockPattern,
    min_cosines: Singles,
    position: int,
    start: int,
    stop: int,
    ranges: Ints,
    bounds: Singles,
    starts: Ints,
) -> int:
    """Test the 16 windows whose parts begin with the block at `position`, with one phase in each lane.

    It writes the candidates at the front of `bounds` and `starts`, and returns their number.
    """
    weights = pattern.weights
    covered = len(pattern.axis) - 1
    a = load(weights, covered * BLOCK, BLOCK) * residual + slack
    b = c = d = filled(np.float32(0), BLOCK)  # four sums, so that no product waits for the one before
    for block in range(0, covered - 3, 4):
        a += load(weights, block * BLOCK, BLOCK) * levels[first + block]
        b += load(weights, (block + 1) * BLOCK, BLOCK) * levels[first + block + 1]
        c += load(weights, (block + 2) * BLOCK, BLOCK) * levels[first + block + 2]
        d += load(weights, (block + 3) * BLOCK, BLOCK) * levels[first + block + 3]
    for block in range(covered - covered % 4, covered):
        a += load(weights, block * BLOCK, BLOCK) * levels[first + block]
    products = (a + b) + (c + d)
    near = at_most(load(min_cosines, 0, BLOCK) * norm, products)
    count = 0
    # Flat stretches survive every test, and lie between the ranges.
    if near and ranges[first_range(ranges, position), 1] > position - BLOCK:
        correlations = minimum(maximum(products / max(norm, 1e-30), 0.0), 1.0)
        misfits = (correlations * correlations * -1.0 + 1.0) * load(pattern.energy_fractions, 0, BLOCK)
        phase_bounds = bound_from_misfit(misfits)
        while near:
            phase = lowest_bit(near)
            near = near & (near - 1)
            if start <= position - phase < stop and global_offset_of(ranges, position - phase) != NOWHERE:
                bounds[count] = lane(phase_bounds, phase)
                starts[count] = position - phase
                count = count + 1
    return count
