"""Sorting inside kernels, several times as fast as Numba's own."""

import numpy as np

from lumberyard._util.arrays import Ints
from lumberyard.compiled.jit import kernel
from lumberyard.compiled.vectors import lowest_bit

_WIDEST_DIGIT = 10  # bits. The sort writes to one place for each value, and those should stay in the cache.


@kernel
def sorted_by(keys: Ints, rows: Ints) -> Ints:
    """A stable radix sort of `rows` by their keys, which are not negative."""
    count = len(rows)
    bits = 4
    differing = 0
    own = np.empty_like(rows)
    next_own = np.empty_like(rows)
    next_rows = np.empty_like(rows)
    for at in range(count):
        own[at] = keys[rows[at]]
        differing |= own[at] ^ own[0]
    while bits < _WIDEST_DIGIT and 2 << bits < count:
        bits += 1
    mask = (1 << bits) - 1
    targets = np.empty(1 << bits, np.int64)
    while differing:
        shift = lowest_bit(differing)
        target = 0
        for digit in range(mask + 1):
            targets[digit] = 0
        for key in own:
            targets[key >> shift & mask] += 1
        for digit in range(mask + 1):
            targets[digit], target = target, target + targets[digit]
        for at in range(count):
            digit = own[at] >> shift & mask
            next_rows[targets[digit]] = rows[at]
            next_own[targets[digit]] = own[at]
            targets[digit] += 1
        rows, next_rows, own, next_own, differing = next_rows, rows, next_own, own, differing & ~(mask << shift)
    return rows
