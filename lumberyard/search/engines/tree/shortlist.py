"""What a tree's screen returns: at most a quota of candidates, those with the lowest bounds.

So no round needs much memory, and one that starts without a limit makes its own as the list fills.
"""

import math
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Floats, Ints, Singles
from lumberyard.compiled.jit import helper, routine

# Bounds, starts, and the horizon: every window left out has a bound above the cutoff, or at least this.
Shortlisted = tuple[Singles, Ints, float]


class Shortlist(NamedTuple):
    bounds: Singles  # a max-heap, once full
    items: Ints
    size: Ints  # one number, as is the cutoff
    cutoff: Floats


@routine
def new_shortlist(quota: int, cutoff: float) -> Shortlist:
    shortlist = Shortlist(np.empty(quota, np.float32), np.empty(quota, np.int64), np.empty(1, np.int64), np.empty(1))
    shortlist.size[0] = 0
    shortlist.cutoff[0] = cutoff
    return shortlist


@helper
def offer(shortlist: Shortlist, bound: float, item: int) -> None:
    bounds, items, size, cutoff = shortlist
    if size[0] == len(bounds):
        if bound < bounds[0]:
            _sink(bounds, items, 0, bound, item)
            cutoff[0] = bounds[0]
    elif bound <= cutoff[0]:
        bounds[size[0]], items[size[0]] = bound, item
        size[0] += 1
        if size[0] == len(bounds):
            for node in range(len(bounds) // 2, -1, -1):
                _sink(bounds, items, node, bounds[node], items[node])
            cutoff[0] = bounds[0]


@helper
def _sink(bounds: Singles, items: Ints, node: int, bound: float, item: int) -> None:
    while 2 * node + 1 < len(bounds):
        child = 2 * node + 1
        child += bounds[min(child + 1, len(bounds) - 1)] > bounds[child]
        if bounds[child] <= bound:
            break
        bounds[node] = bounds[child]
        items[node] = items[child]
        node = child
    bounds[node], items[node] = bound, item


@helper
def horizon(shortlist: Shortlist) -> float:
    return shortlist.cutoff[0] if shortlist.size[0] == len(shortlist.bounds) else math.inf
