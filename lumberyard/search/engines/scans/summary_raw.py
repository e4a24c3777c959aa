"""The summaries under the raw distance.

Over one block, two series differ by at least their gap in mean and their gap in norm about it. Most windows are at
the wrong level, and are ruled out by their first blocks, for all 16 phases at once.
"""

import math

import numpy as np

from lumberyard._util.arrays import Floats, Ints, Singles
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.vectors import Vector, astype, at_most, filled, keep, lane, load, lowest_bit, maximum, minimum
from lumberyard.encoding.summaries import BLOCK
from lumberyard.search.execution.metric import Metric, target_of
from lumberyard.search.scope.window_sets import NOWHERE, Chunk, global_offset_of

_FFT_EFFORT = 12  # blocks compared, for each block, in the time of an FFT scan
_LOW = BLOCK
_HIGH = BLOCK + 1


def block_levels(metric: Metric, length: int) -> Floats:
    """(means and norms, blocks, phases): of the pattern in the units of bounds; then the phases' lowest and highest."""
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
    own: Floats,
    cutoff: float,
) -> tuple[Singles, Ints, bool]:
    """The candidates' bounds and starts, and False if it gave up on the way."""
    (start, stop) = chunk
    covered = own.shape[1]
    most = (stop - start) // 16 + 4096
    bounds, starts = np.empty(most + BLOCK * BLOCK, np.float32), np.empty(most + BLOCK * BLOCK, np.int64)
    unit = 1.0 / metric.scale
    count = 0
    effort = 0
    error = 1e-6 + abs(metric.level) * unit * math.sqrt(covered) * 2.0**-46  # of the stored norms and means
    limit = (cutoff + error) ** 2
    for first in range(0, len(means) - covered + 1, BLOCK):
        if count > most or effort > _FFT_EFFORT * (first + 2048):
            return bounds, starts, False
        near = (1 << min(len(means) - covered + 1 - first, BLOCK)) - 1
        squares = filled(0.0, BLOCK)
        for block in range(covered):
            level = (load(means, first + block, BLOCK) - metric.level) * (math.sqrt(BLOCK) * unit)
            norm = astype(load(residuals, first + block, BLOCK), np.float64)
            level_gap = _outside(level, own[0, block, _LOW], own[0, block, _HIGH])
            norm_gap = keep(_outside(norm * unit, own[1, block, _LOW], own[1, block, _HIGH]), at_most(norm, 1e38))
            squares += level_gap * level_gap + norm_gap * norm_gap
            effort += 1
            near &= at_most(squares, limit)
            if not near:
                break
        while near:
            member = first + lowest_bit(near)
            near = near & (near - 1)
            squares = filled(0.0, BLOCK)
            phases = 0
            for block in range(covered):
                at = block * own.shape[2]
                norm = residuals[member + block]
                gap = load(own, at, BLOCK) - (means[member + block] - metric.level) * (math.sqrt(BLOCK) * unit)
                squares += gap * gap
                if norm < math.inf:
                    gap = load(own, covered * own.shape[2] + at, BLOCK) - norm * unit
                    squares += gap * gap
                effort = effort + 1
                phases = at_most(squares, limit)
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
