"""Taking the least of some costs, again and again. For a few among hundreds, this is quicker than a heap or a sort."""

from typing import Any

import numpy as np
from numba import types

from lumberyard._util.arrays import Singles
from lumberyard.compiled.jit import helper
from lumberyard.compiled.vectors import at_most, instruction, load, lowest_bit, minimum, shuffle

BLOCK = 64  # the number of costs must be a multiple of this, so callers pad them with infinities


@helper
def take_least(costs: Singles) -> tuple[int, float]:
    """Return the place and the value of the first least cost, and make it infinite."""
    lanes = load(costs, 0, BLOCK)
    for offset in range(BLOCK, len(costs), BLOCK):
        lanes = minimum(lanes, load(costs, offset, BLOCK))
    least = least_lane(lanes)
    place = 0
    for offset in range(len(costs) - BLOCK, -1, -BLOCK):
        found = at_most(load(costs, offset, BLOCK), least)
        place = offset + lowest_bit(found) if found else place
    costs[place] = np.inf
    return place, least


@instruction(lambda vector: vector.dtype)
def least_lane(context: Any, builder: Any, signature: Any, vector: Any) -> Any:
    while vector.type.count > 1:
        half = vector.type.count // 2
        low, high = (shuffle(builder, vector, vector, range(start, start + half)) for start in (0, half))
        vector = builder.select(builder.fcmp_ordered("<", low, high), low, high)
    return builder.extract_element(vector, context.get_constant(types.int32, 0))
