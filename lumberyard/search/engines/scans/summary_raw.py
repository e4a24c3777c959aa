"""Lower bounds on the raw distance, from the mean and the residual norm of each block of 16 samples.

Over one block, the squared distance between two series is at least

    16 * (difference of their means)^2  +  (difference of their norms about those means)^2

and a window's squared bound is the sum of that over the `(length - 15) // 16` whole blocks that it surely covers. The
window that starts p samples before a block has *phase* p, and pairs the blocks with the pattern from sample p on.

Most windows are at the wrong level, so their first few blocks rule them out. The kernel therefore begins with 16 blocks
at once, each against the range that the pattern's figures have over all phases. Only a block that survives is tested
phase by phase, with one phase in each lane.
"""

import math

import numpy as np

from lumberyard._util.arrays import Floats, Ints, Singles
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.vectors import Vector, astype, at_most, filled, keep, lane, load, lowest_bit, maximum, minimum
from lumberyard.encoding.summaries import BLOCK
from lumberyard.search.execution.metric import Metric, target_of
from lumberyard.search.scope.window_sets import NOWHERE, Chunk, global_offset_of

_FFT_EFFORT = 12  # an FFT scan takes as long for each block as this many comparisons do here
_LOW = BLOCK  # the two columns that follow the phases, in what `block_levels` returns
_HIGH = BLOCK + 1


def block_levels(metric: Metric, length: int) -> Floats:
    """Return the pattern's figures for each block and phase, in the units of bounds.

    The shape is (2, blocks, 18). The first plane has the means times 4, and the second the residual norms. Each row has
    the 16 phases, then their lowest and their highest value.
    """
    blocks = (length - BLOCK + 1) // BLOCK
    parts = np.lib.stride_tricks.sliding_window_view(target_of(metric, length), BLOCK)[: blocks * BLOCK]
    both = math.sqrt(BLOCK) * np.array([parts.mean(axis=1), parts.std(axis=1)]).reshape(2, blocks, BLOCK)
    return np.dstack([both, both.min(axis=2), both.max(axis=2)])


@kernel
def screen_raw(
    means: Floats,
    residuals: Singles,
    first_block: int,
    ranges: Ints,
    chunk: Chunk,
    metric: Metric,
    pattern: Floats,
    cutoff: float,
) -> tuple[Singles, Ints, bool]:
    """Return the bounds and the starts of a chunk's candidates, and whether the lists are complete.

    It gives up, and they mean nothing, once an FFT scan would be quicker. `pattern` is from `block_levels`.
    """
    start, stop = chunk
    covered = pattern.shape[1]
    max_count = (stop - start) // 16 + 4096
    bounds = np.empty(max_count + BLOCK * BLOCK, np.float32)
    starts = np.empty(max_count + BLOCK * BLOCK, np.int64)
    unit = 1.0 / metric.scale
    count = 0
    effort = 0
    error = 1e-6 + abs(metric.level) * unit * math.sqrt(covered) * 2.0**-46  # of the stored norms and means
    squared_cutoff = (cutoff + error) ** 2
    for first in range(0, len(means) - covered + 1, BLOCK):
        if count > max_count or effort > _FFT_EFFORT * (first + 2048):
            return bounds, starts, False
        # A lane for each of 16 first blocks, with all phases taken together.
        near = (1 << min(len(means) - covered + 1 - first, BLOCK)) - 1
        squares = filled(0.0, BLOCK)
        for block in range(covered):
            level = (load(means, first + block, BLOCK) - metric.level) * (math.sqrt(BLOCK) * unit)
            norm = astype(load(residuals, first + block, BLOCK), np.float64)
            level_gap = _outside(level, pattern[0, block, _LOW], pattern[0, block, _HIGH])
            norm_gap = _outside(norm * unit, pattern[1, block, _LOW], pattern[1, block, _HIGH])
            norm_gap = keep(norm_gap, at_most(norm, 1e38))  # an infinite norm is an unknown one
            squares += level_gap * level_gap + norm_gap * norm_gap
            effort += 1
            near &= at_most(squares, squared_cutoff)
            if not near:
                break
        # For each first block that is left, a lane for each phase.
        while near:
            member = first + lowest_bit(near)
            near = near & (near - 1)
            squares = filled(0.0, BLOCK)
            phases = 0
            for block in range(covered):
                at = block * pattern.shape[2]
                norm = residuals[member + block]
                gap = load(pattern, at, BLOCK) - (means[member + block] - metric.level) * (math.sqrt(BLOCK) * unit)
                squares += gap * gap
                if norm < math.inf:
                    gap = load(pattern, covered * pattern.shape[2] + at, BLOCK) - norm * unit
                    squares += gap * gap
                effort = effort + 1
                phases = at_most(squares, squared_cutoff)
                if not phases:
                    break
            while phases:
                phase = lowest_bit(phases)
                phases = phases & (phases - 1)
                position = (first_block + member) * BLOCK - phase
                if start <= position < stop and global_offset_of(ranges, position) != NOWHERE:
                    bound = min(max(math.sqrt(lane(squares, phase)) * (1.0 - 1e-6) - error, 0.0), 1e18)
                    bounds[count] = bound
                    starts[count] = position
                    count = count + 1
    return bounds[:count], starts[:count], True


@helper
def _outside(values: Vector, low: float, high: float) -> Vector:
    return values - minimum(maximum(values, low), high)
