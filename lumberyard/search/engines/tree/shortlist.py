"""The list in which a tree collects candidates. It keeps at most a *quota* of them, those with the lowest bounds.

So no round needs much memory. Once the list is full, its highest bound becomes its cutoff, so even a search that has no
limit yet soon prunes.
"""

import math
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Floats, Ints, Singles
from lumberyard.compiled.jit import helper, routine

# The candidates' bounds, their starts, and the list's horizon.
Shortlisted = tuple[Singles, Ints, float]


class Shortlist(NamedTuple):
    bounds: Singles  # a max-heap, once full
    starts: Ints
    size: Ints  # this and the cutoff are arrays of one number, so that kernels can change them
    cutoff: Floats


@routine
def new_shortlist(quota: int, cutoff: float) -> Shortlist:
    shortlist = Shortlist(np.empty(quota, np.float32), np.empty(quota, np.int64), np.empty(1, np.int64), np.empty(1))
    shortlist.size[0] = 0
    shortlist.cutoff[0] = cutoff
    return shortlist


@helper
def offer(shortlist: Shortlist, bound: float, start: int) -> None:
    """Add a candidate that is within the cutoff. If the list is full, it replaces the one with the highest bound."""
    bounds, starts, size, cutoff = shortlist
    if size[0] == len(bounds):
        if bound < bounds[0]:
            _sift_down(bounds, starts, 0, bound, start)
            cutoff[0] = bounds[0]
    elif bound <= cutoff[0]:
        bounds[size[0]] = bound
        starts[size[0]] = start
        size[0] += 1
        if size[0] == len(bounds):
            for node in range(len(bounds) // 2, -1, -1):
                _sift_down(bounds, starts, node, bounds[node], starts[node])
            cutoff[0] = bounds[0]


@helper
def _sift_down(bounds: Singles, starts: Ints, node: int, bound: float, start: int) -> None:
    """Put a candidate in the heap, in place of this node."""
    while 2 * node + 1 < len(bounds):
        child = 2 * node + 1
        child += bounds[min(child + 1, len(bounds) - 1)] > bounds[child]
        if bounds[child] <= bound:
            break
        bounds[node] = bounds[child]
        starts[node] = starts[child]
        node = child
    bounds[node] = bound
    starts[node] = start


@helper
def horizon(shortlist: Shortlist) -> float:
    """Return the lowest bound that a candidate may have if the quota left it out, or infinity if it left none out."""
    return shortlist.cutoff[0] if shortlist.size[0] == len(shortlist.bounds) else math.inf
