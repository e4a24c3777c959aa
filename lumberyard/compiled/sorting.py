"""Sorting inside kernels, several times as fast as Numba's own."""

import numpy as np

from lumberyard._util.arrays import Ints
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.vectors import lowest_bit

_FEW_ROWS = 64
_WIDEST_DIGIT = 10  # bits. The sort writes to one cache line for each digit value, and all should stay cached.


@kernel
def sorted_by(keys: Ints, rows: Ints) -> Ints:
    """Return `rows` in the order of `keys[rows]`, by a stable sort. Keys are not negative. `rows` is spoilt."""
    count = len(rows)
    if count <= _FEW_ROWS:
        _insertion_sort(keys, rows)
        return rows
    bits = 4
    differing = 0
    row_keys = np.empty_like(rows)
    next_keys = np.empty_like(rows)
    next_rows = np.empty_like(rows)
    for slot in range(count):
        row_keys[slot] = keys[rows[slot]]
        differing |= row_keys[slot] ^ row_keys[0]
    while bits < _WIDEST_DIGIT and 2 << bits < count:
        bits += 1
    mask = (1 << bits) - 1
    targets = np.empty(1 << bits, np.int64)
    while differing:
        shift = lowest_bit(differing)
        target = 0
        for digit in range(mask + 1):
            targets[digit] = 0
        for key in row_keys:
            targets[key >> shift & mask] += 1
        for digit in range(mask + 1):
            targets[digit], target = target, target + targets[digit]
        for slot in range(count):
            digit = row_keys[slot] >> shift & mask
            next_rows[targets[digit]] = rows[slot]
            next_keys[targets[digit]] = row_keys[slot]
            targets[digit] += 1
        rows, next_rows = next_rows, rows
        row_keys, next_keys = next_keys, row_keys
        differing &= ~(mask << shift)
    return rows


@helper
def _insertion_sort(keys: Ints, rows: Ints) -> None:
    for slot in range(1, len(rows)):
        row = rows[slot]
        gap = slot
        while gap and keys[rows[gap - 1]] > keys[row]:
            rows[gap] = rows[gap - 1]
            gap = gap - 1
        rows[gap] = row
