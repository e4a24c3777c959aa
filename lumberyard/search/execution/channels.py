"""Searching for a pattern with several channels.

Each channel gets a fraction of the squared limit, and the fractions sum to 1. If a window's squared distances sum to no
more than the squared limit, at least one of them is within its channel's fraction. So each channel is searched alone,
by the usual engines, under its own smaller limit. The windows that it finds are then measured on the other channels.
"""

import math

import numpy as np

from lumberyard.search.execution.measuring import measure
from lumberyard.search.execution.query import Collector, PatternQuery, Query
from lumberyard.search.execution.top_k import LAST_OFFSET, RESOLUTION, Limit, Measured, rounded
from lumberyard.search.request.preparation import Request
from lumberyard.search.scope.selection import Scope
from lumberyard.search.scope.window_sets import WindowSet

_SAMPLED_WINDOWS = 2048
# A first limit this far beyond the nearest of the sampled windows shows that the channels have little in common.
_HOPELESS_LIMIT = 1.5


def new_query(
    request: Request, scope: Scope, deadline: float = math.inf, part_of: Collector | None = None
) -> PatternQuery:
    """Return the query for a pattern of one channel or of several. Its costs may count as `part_of` another's."""
    collector = Collector(request, scope, deadline, part_of)
    return MultichannelQuery(request, collector, scope) if scope.alignment else Query(request, collector)


class MultichannelQuery:
    """The search for a pattern with several columns. It has a `ChannelQuery` for each."""

    def __init__(self, request: Request, collector: Collector, scope: Scope) -> None:
        assert scope.alignment
        self.request = request
        self.collector = collector
        self.alignment = scope.alignment
        self._window_sets = scope.window_sets
        self.channels = [ChannelQuery(self, number) for number in range(request.values.shape[1])]
        # A flat channel ties nearly everywhere once it is normalised, so it leaves the searching to the others.
        numbers = [number for number, query in enumerate(self.channels) if not query.is_flat or query.metric.is_raw]
        self.searched_channels = {number: self.channels[number] for number in numbers or [0]}
        self._divide_the_limit()

    def search_first_channel_only(self) -> None:
        """Give the first channel all of the limit, for an engine that bounds the channels together."""
        self.searched_channels = {0: self.channels[0]}
        self.channels[0].limit_fraction = 1.0

    def measure_other_channels(self, measured: Measured, found_in: int) -> Measured:
        """Return the joint distances of windows that were measured in one channel, if they are within the limit."""
        top_k = self.collector.top_k
        keys = self.alignment.keys_of(measured[1], found_in)
        order = keys.argsort()
        keys = keys[order]
        distances, correlations = np.full((2, len(self.channels), len(keys)), np.inf)
        distances[found_in] = measured[0][order]
        correlations[found_in] = measured[2][order]
        is_alive = np.ones(len(keys), np.bool_)
        for number, channel in enumerate(self.channels):
            if number == found_in:
                continue
            wanted = self.alignment.global_offsets_of(keys[is_alive], number)
            limit = channel.with_rounding_room(top_k.limit[0])
            for window_set in self._window_sets[number]:
                if len(starts := window_set.starts_of(wanted)):
                    new_distances, new_offsets, new_correlations = measure(channel, window_set, starts, limit)
                    rows = keys.searchsorted(self.alignment.keys_of(new_offsets, number))
                    distances[number, rows] = new_distances
                    correlations[number, rows] = new_correlations
            is_alive &= np.isfinite(distances[number])

        joint_distances = np.hypot.reduce(distances[:, is_alive])
        if self.collector.options.normalize:
            joint_distances = rounded(joint_distances)
        mean_correlations = correlations[:, is_alive].mean(axis=0)
        is_kept = (joint_distances <= top_k.limit[0]) & (mean_correlations >= self.collector.min_correlation)
        return joint_distances[is_kept], keys[is_alive][is_kept], mean_correlations[is_kept]

    def _divide_the_limit(self) -> None:
        """Set the channels' fractions. Any are exact, but it is quickest if each lets as many windows through."""
        searched = self.searched_channels
        nearness = np.array([_typical_nearest(query, self._window_sets[number]) for number, query in searched.items()])
        weights = np.ones(len(nearness))
        if 0 < nearness.max() < math.inf:
            weights = (nearness / nearness.max()) ** 2 + 1e-6
        for channel, weight, distance in zip(searched.values(), weights, nearness.tolist(), strict=True):
            channel.limit_fraction = float(weight / weights.sum())
            channel.sampled_nearest = distance


class ChannelQuery(Query):
    """One channel of a `MultichannelQuery`. Its limit is a fraction of the joint one."""

    def __init__(self, parent: MultichannelQuery, number: int) -> None:
        source = parent.request.source
        if source is not None:
            source = int(parent.alignment.global_offsets_of(np.array([source]), number)[0])
        request = parent.request._replace(values=parent.request.values[:, number], source=source)
        super().__init__(request, parent.collector, is_alone=False)
        self._parent = parent
        self._number = number
        self.limit_fraction = 1.0  # of the squared limit
        self.sampled_nearest = 0.0  # how near the nearest few of a sample of windows come, or 0 if that is unknown

    @property
    def limit(self) -> Limit:
        return self.with_rounding_room(self.top_k.limit[0] * math.sqrt(self.limit_fraction))

    @property
    def is_limit_hopeless(self) -> bool:
        return not self.collector.is_remote and 0 < _HOPELESS_LIMIT * self.sampled_nearest < self.limit[0]

    def with_rounding_room(self, distance: float) -> Limit:
        """Return a limit just beyond this distance, since each channel's distance is rounded on its own."""
        return distance * (1 + 1e-12) + (0 if self.metric.is_raw else 4 * RESOLUTION), LAST_OFFSET

    def accept(self, measured: Measured) -> None:
        if len(measured[0]):
            self.top_k.add(self._parent.measure_other_channels(measured, self._number))


def _typical_nearest(query: Query, window_sets: list[WindowSet]) -> float:
    """Return how near the nearest few of a sample of windows come, or 0 if there are too few windows to matter."""
    if not window_sets or window_sets[0].count < 32 * _SAMPLED_WINDOWS:
        return 0.0
    starts = window_sets[0].spread_starts(_SAMPLED_WINDOWS)
    distances, _, _ = measure(query, window_sets[0], starts, (math.inf, LAST_OFFSET))
    return float(np.sort(distances)[:3].mean()) if len(distances) else 0.0
