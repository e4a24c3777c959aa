"""The parameters of the two levels, and routing many points through them on all cores."""

from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Singles
from lumberyard._util.threads import parallel_map
from lumberyard.learned.regions.layers import Layer, cheapest_bins

BEAM = 3  # the groups that a point looks into
_POINTS_A_TASK = 1 << 14


class Bins(NamedTuple):
    """The bins of one level."""

    centres: Singles
    biases: Singles


class Router:
    """Finds points' cheapest bins. With no `groups`, all bins are in one."""

    def __init__(self, bins: Bins, groups: Bins | None = None) -> None:
        groups = groups or Bins(bins.centres[:1], bins.biases[:1])
        self._top = Layer.of(*groups)
        self._bottom = Layer.of(*bins, len(groups.centres))

    def cheapest(self, points: Singles, count: int = 1, beam: int = BEAM) -> tuple[Array, Singles]:
        """Return the `count` cheapest bins of each point, and their costs less the point's squared norm."""
        bins = np.empty((len(points), count), np.int32)
        costs = np.empty((len(points), count), np.float32)

        def route(start: int) -> None:
            part = slice(start, start + _POINTS_A_TASK)
            cheapest_bins(points[part], self._top, self._bottom, beam, bins[part], costs[part])

        parallel_map(route, range(0, len(points), _POINTS_A_TASK))
        return bins, costs
