"""How far a search goes: one rule cuts off its regions, its leaves and its candidates.

Each of those has a *cost*, which estimates a squared distance from the pattern. Its *score* grows with its rank, and
with its cost as a multiple of the few lowest. All that scores within a *margin* is read. So a pattern that has a few
clear neighbours reads little, and one that is about as far from everything reads more, but never without end.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Floats, Ints
from lumberyard.compiled.jit import helper
from lumberyard.store.global_record import Level

DEFAULT_RECALL = 0.9
FEW_MATCHES = 10  # margins are calibrated for these two values of k. Those of the first also serve any fewer.
MOST_MATCHES = 100

_COST_WEIGHT = 3.0  # against the rank. Logistic regressions on walks, ECGs and seismic data give from 3 to 10.
_LEAST_COST = 1e-3  # costs below this are mostly rounding


class Margins(NamedTuple):
    regions: float
    leaves: float
    candidates: float


@helper
def scores_of(costs: Any, ranks: Any, reference: float) -> Any:
    """Return the scores of some costs, given their ranks from 1 and the cost that they are compared with."""
    ratios = (np.maximum(costs, 0) + _LEAST_COST) / (max(reference, 0) + _LEAST_COST)
    return np.log(ranks * ratios**_COST_WEIGHT)


def cheapest(costs: Array, fewest: int, margin: float, is_hidden: Array | None = None) -> tuple[Ints, Floats]:
    """Return the rows within the margin, cheapest first, and their scores.

    The last of the `fewest` is the reference. A hidden row shares the rank of the next that is not.
    """
    most = max(int(math.exp(margin)), fewest) + (0 if is_hidden is None else int(is_hidden.sum()))
    rows = costs.argpartition(most)[:most] if len(costs) > 4 * most else np.arange(len(costs))
    rows = rows[costs[rows].argsort()[:most]]
    ranks = np.arange(1, len(rows) + 1)
    if is_hidden is not None:
        ranks -= is_hidden[rows].cumsum() - is_hidden[rows]
        fewest = int(ranks.searchsorted(fewest, "right"))
    scores = scores_of(costs[rows], ranks, costs[rows[:fewest][-1]])
    count = max(int(scores.searchsorted(margin, "right")), fewest)
    return rows[:count], scores[:count]


@lru_cache(256)
def margins_for(levels: tuple[Level, ...], recall: float, k: int, share: float = 1.0) -> Margins | None:
    """Return the margins that give a mean recall, or None if the calibration does not reach that far.

    If only a `share` of the entries may match, the best k of them are among the best k / share of all.
    """
    few = _at_recall([level for level in levels if level.k == FEW_MATCHES], recall)
    if few is None or k <= FEW_MATCHES * share:
        return few
    many = _at_recall([level for level in levels if level.k == MOST_MATCHES], recall)
    if many is None or k > MOST_MATCHES * share:
        return None
    # More matches never take narrower margins. It can seem so, since the few hard patterns set the margins, and the
    # smaller sample of queries for many matches may have had none.
    many = Margins._make(map(max, few, many))
    ends = np.log([FEW_MATCHES, MOST_MATCHES])
    wanted = np.log([k / share, k / share, k])
    return Margins._make(float(np.interp(at, ends, pair)) for at, *pair in zip(wanted, few, many, strict=True))


def _at_recall(levels: Sequence[Level], recall: float) -> Margins | None:
    """Interpolate between levels. Margins grow about evenly with the logarithm of what is missed."""
    if not levels or recall > levels[-1].recall:
        return None
    depths = [-math.log1p(-level.recall) for level in levels]
    columns = zip(*((level.regions, level.leaves, level.candidates) for level in levels), strict=True)
    return Margins._make(float(np.interp(-math.log1p(-recall), depths, column)) for column in columns)
