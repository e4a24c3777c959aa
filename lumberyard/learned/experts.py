"""An RMI's second stage: lines from the root's output to positions, with proven errors.

The promise: for *any* key, present, absent or repeated, the number of keys below it differs from its expert's guess
by at most that expert's error. Root and lines are monotone, so it is enough to check on both sides of each stored key.
"""

import math
from typing import Any

import numpy as np

from lumberyard.arrays import Array, Ints
from lumberyard.compiled.jit import helper, kernel
from lumberyard.learned.numeric import ordinal_of
from lumberyard.learned.roots import SHARE_BITS, Axis, place_of, share_at

BASE, RISE, ERROR = range(3)  # an expert's int32 columns
MAX_KEYS = 2**29  # so that those cannot overflow
_WHOLE = 1 << SHARE_BITS

# A *turn* is the root's share times the number of experts: the expert in its high bits, the line's input in the low.


@helper
def guess_at(turn: int, experts: Array) -> tuple[Any, Any]:
    """A position and its error."""
    expert = np.uint64(turn >> SHARE_BITS)
    return experts[expert, BASE] + _climb(experts[expert, RISE], turn), experts[expert, ERROR]


@helper
def _climb(rise: int, turn: int) -> int:
    return rise * (turn & (_WHOLE - 1)) >> SHARE_BITS


@helper
def _least_squares_rise(turns: Ints) -> int:
    total = squares = products = 0.0
    for rank in range(len(turns)):
        along = (turns[rank] - turns[0]) / _WHOLE
        total, squares, products = total + along, squares + along * along, products + along * rank
    spread = squares - total * total / max(len(turns), 1)
    return int(min(max((products - total * (len(turns) - 1) / 2) / spread, 0), MAX_KEYS)) if spread > 0 else 0


@helper
def _fit_expert(turns: Ints, start: int) -> tuple[int, int, int]:
    count, rise = len(turns), _least_squares_rise(turns)
    lowest, highest = count - rise, 0  # misses of queries beyond the last key and before the first
    for rank in range(count):
        miss = rank - _climb(rise, turns[rank])
        lowest, highest = min(lowest, miss), max(highest, miss + 1)
    if highest - lowest >= count:  # the line rules nothing out: a flat one leaves a binary search of these keys
        rise, lowest, highest = 0, 0, count
    error = (highest - lowest + 1) // 2
    return start + lowest + error, rise, error


@kernel
def fit_experts(bits: Ints, axis: Axis, stretch: float, knots: Array, count: int) -> tuple[Array, float]:
    """The experts for these sorted keys, and about how many halvings the search for all of them would take."""
    turns = np.empty(len(bits), np.int64)
    for row in range(len(bits)):
        turns[row] = share_at(place_of(ordinal_of(bits[row], axis[0]), axis, stretch, knots), knots) * count

    experts, cost, stop = np.empty((count, 3), np.int32), 0.0, 0
    for expert in range(count):
        start = stop
        while stop < len(turns) and turns[stop] >> SHARE_BITS == expert:
            stop += 1
        experts[expert, BASE], experts[expert, RISE], experts[expert, ERROR] = _fit_expert(turns[start:stop], start)
        cost += (stop - start) * math.log2(experts[expert, ERROR] + 1)
    return experts, cost
