"""Random hashes, in plain 64-bit arithmetic, so that no processor and no library's version can change them.

Saved Bloom filters depend on these very formulas.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lumberyard._util.arrays import Bytes, Ints
from lumberyard.compiled.jit import helper, kernel

Hashes = NDArray[np.uint64]

ODD = np.uint64(0x9E3779B97F4A7C15)
HALF = np.uint64(32)


@helper
def mixed(state: Any) -> Any:
    """Return the 64 bits scrambled one to one."""
    state = state * ODD
    return state ^ (state >> HALF)


@helper
def random_slot(state: Any, count: int) -> Any:
    """Return a pseudo-random number below `count`. Up to 2**32, a multiplication replaces the slow division."""
    state = mixed(mixed(state))
    size = np.uint64(count)
    return np.int64(state % size if size >> HALF else (state >> HALF) * size >> HALF)


@kernel
def hash_each(content: Bytes, starts: Ints, stops: Ints) -> Hashes:
    """Return the hash of each run of bytes, `content[start:stop]`."""
    hashes = np.empty(len(starts), np.uint64)
    for row in range(len(starts)):
        state = mixed(np.uint64(stops[row] - starts[row] + 1))
        for at in range(starts[row], stops[row]):
            state = mixed(state ^ np.uint64(content[at]))
        hashes[row] = mixed(mixed(state))
    return hashes
