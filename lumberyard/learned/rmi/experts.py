"""An RMI's second stage, the experts: lines from the root's output to positions, each with an error bound.

For *any* key, whether present, absent or repeated, the number of keys below it differs from its expert's prediction by
at most that bound. The root and the lines are monotone, so it is enough to check both sides of each stored key.
"""

import math
from typing import Any

import numpy as np

from lumberyard._util.arrays import Array, Ints
from lumberyard.compiled.jit import helper, kernel
from lumberyard.learned.numeric_keys import ordinal_of
from lumberyard.learned.rmi.root import CDF_BITS, Axis, cdf_at, piece_of

INTERCEPT, SLOPE, ERROR_BOUND = range(3)  # an expert's int32 columns
MAX_KEYS = 2**29  # so that those cannot overflow
_ONE = 1 << CDF_BITS

# The root's *output* is its CDF times the number of experts. The high bits pick the expert, and the low are its input.


@helper
def predict(output: int, experts: Array) -> tuple[Any, Any]:
    """Return the predicted position for this output of the root, and its error bound."""
    expert = np.uint64(output >> CDF_BITS)
    return experts[expert, INTERCEPT] + _line_at(experts[expert, SLOPE], output), experts[expert, ERROR_BOUND]


@helper
def _line_at(slope: int, output: int) -> int:
    return slope * (output & (_ONE - 1)) >> CDF_BITS


@helper
def _least_squares_slope(outputs: Ints) -> int:
    total = squares = products = 0.0
    for rank in range(len(outputs)):
        along = (outputs[rank] - outputs[0]) / _ONE
        total += along
        squares += along * along
        products += along * rank
    spread = squares - total * total / max(len(outputs), 1)
    return int(min(max((products - total * (len(outputs) - 1) / 2) / spread, 0), MAX_KEYS)) if spread > 0 else 0


@helper
def _fit_expert(outputs: Ints, start: int) -> tuple[int, int, int]:
    """Return the intercept, the slope and the error bound for keys whose first position is `start`."""
    count = len(outputs)
    slope = _least_squares_slope(outputs)
    lowest, highest = count - slope, 0  # the residuals of queries beyond the last key and before the first
    for rank in range(count):
        residual = rank - _line_at(slope, outputs[rank])
        lowest = min(lowest, residual)
        highest = max(highest, residual + 1)
    if highest - lowest >= count:  # the line rules nothing out: a flat one leaves a binary search of these keys
        slope = lowest = 0
        highest = count
    error = (highest - lowest + 1) // 2
    return start + lowest + error, slope, error


@kernel
def fit_experts(bits: Ints, axis: Axis, scale: float, knots: Array, count: int) -> tuple[Array, float]:
    """Return the experts for these sorted keys, and about how many binary search steps all keys would take."""
    outputs = np.empty(len(bits), np.int64)
    for row in range(len(bits)):
        outputs[row] = cdf_at(piece_of(ordinal_of(bits[row], axis[0]), axis, scale, knots), knots) * count

    experts = np.empty((count, 3), np.int32)
    cost = 0.0
    stop = 0
    for expert in range(count):
        start = stop
        while stop < len(outputs) and outputs[stop] >> CDF_BITS == expert:
            stop += 1
        experts[expert, :] = _fit_expert(outputs[start:stop], start)
        cost += (stop - start) * math.log2(experts[expert, ERROR_BOUND] + 1)
    return experts, cost
