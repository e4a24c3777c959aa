"""Sharing work between lengths. Windows that are near at one length are still near at a similar one.

So the diagonals that gave the bounds of one question are kept for the next, whether that comes from `anomalies` or from
a user's own loop. They are only hints: every pair is checked and measured again, so no answer depends on them.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from lumberyard._util.arrays import Ints
from lumberyard.discovery.bounds.following import Bounds
from lumberyard.discovery.pairs import Pairs, size_of
from lumberyard.discovery.tape import Tape
from lumberyard.search.searcher import Searcher

_MAX_CHANGE = 1.25  # of the length, or of the number of windows that are asked about


class Trails(NamedTuple):
    """Runs of windows whose bounds came from one diagonal."""

    offsets: Ints  # of each run's first window
    neighbors: Ints  # the offset of that window's neighbour
    counts: Ints
    length: int  # of those windows
    discords: Ints  # the offsets of the farthest


_latest: WeakKeyDictionary[Searcher, tuple[Pairs, Trails]] = WeakKeyDictionary()


def trails_of(tape: Tape, bounds: Bounds, length: int, discords: Ints) -> Trails:
    firsts = np.append(0, np.flatnonzero(bounds.lags[1:] != bounds.lags[:-1]) + 1)
    counts = np.diff(firsts, append=len(bounds.lags))
    rows = bounds.lags[firsts] != 0
    firsts = firsts[rows]
    neighbors = tape.offsets_of(firsts + bounds.lags[firsts])
    return Trails(tape.offsets_of(firsts), neighbors, counts[rows], length, discords)


def keep_trails(searcher: Searcher, pairs: Pairs, trails: Trails) -> None:
    _latest[searcher] = pairs, trails


def recall_trails(searcher: Searcher, pairs: Pairs) -> Trails | None:
    """Return the trails that this searcher left last, if that was for much the same pairs."""
    former, trails = _latest.get(searcher, (pairs, None))
    sizes = [(one.rules.length, size_of(one.asked)) for one in (former, pairs)]
    is_similar = (
        (former.rules.is_raw, former.rules.past_only) == (pairs.rules.is_raw, pairs.rules.past_only)
        and former.neighbor_filters._replace(length=pairs.rules.length) == pairs.neighbor_filters
        and abs(former.asked[0, 0] - pairs.asked[0, 0]) <= pairs.rules.length
        and (np.max(sizes, axis=0) <= _MAX_CHANGE * np.min(sizes, axis=0)).all()
    )
    return trails if is_similar else None
