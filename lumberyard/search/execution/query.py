"""The state of one pattern's search. Engines read its limit to prune, and verification tightens that limit."""

import math
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple, Protocol

from lumberyard._util.arrays import Ints, Singles
from lumberyard.errors import ScanLimitError
from lumberyard.matches import Stats
from lumberyard.search.execution.dtw import Warper
from lumberyard.search.execution.metric import ROUNDING, cutoff_for, metric_for, normalized_cutoff
from lumberyard.search.execution.ties import AllWithin
from lumberyard.search.execution.top_k import LAST_OFFSET, Limit, Measured, TopK, rounded
from lumberyard.search.request.preparation import Request
from lumberyard.search.scope.selection import Scope
from lumberyard.search.scope.window_sets import Chunk, WindowSet


class Collector:
    """Collects one pattern's matches, and the cost of finding them. All channels of the pattern share one."""

    def __init__(
        self, request: Request, scope: Scope, deadline: float = math.inf, part_of: "Collector | None" = None
    ) -> None:
        self.options = options = request.options
        self.deadline = deadline  # by `time.perf_counter`
        self.is_remote = scope.is_remote
        self.min_correlation = -math.inf if options.min_correlation is None else options.min_correlation - ROUNDING
        self.max_distance = math.inf
        radius = math.inf if options.radius is None else options.radius * (1 + ROUNDING)
        if options.normalize:
            size = request.values.size
            self.max_distance = 2 * math.sqrt(size)
            radius = min(radius, self.max_distance + 1e-6, math.sqrt(2 * size * (1 - self.min_correlation)))
            radius = float(rounded(radius))
        exclusion = min(options.exclusion_for(scope.length), scope.max_exclusion)
        k = options.max_matches
        self.top_k = AllWithin(exclusion, radius) if k is None else TopK(k, exclusion, radius)
        self.stats: Stats = part_of.stats if part_of else Stats()
        self.engines: set[str] = part_of.engines if part_of else set()  # the engines and accelerators that took part
        self.last_pass: PatternQuery | None = None  # set if the planner searched in several passes

    @property
    def is_approximate(self) -> bool:
        return not self.options.exact or bool(self.options.epsilon)


class PatternQuery(Protocol):
    """The search for a whole pattern: a `Query`, or a `MultichannelQuery` that has a `Query` for each channel."""

    request: Request
    collector: Collector

    @property
    def searched_channels(self) -> Mapping[int, "Query"]:
        """The queries that engines must run, by the number of their channel."""


class Candidates(NamedTuple):
    """Windows that an engine could not rule out, and that must be verified."""

    query: "Query"
    window_set: WindowSet
    starts: Ints
    bounds: Singles | None = None  # a lower bound for each; without them, all are measured at once
    chunk: Chunk | None = None  # set to have them thinned; no other window of the chunk may be able to match


class Query:
    """One channel of a pattern, as the engines see it.

    A pattern that was taken from the index has a `source`, the global offset of its window. That window and its
    exclusion zone are no matches. Each query has its own source, so a batch of queries can join an index with itself.
    """

    def __init__(self, request: Request, collector: Collector, is_alone: bool = True) -> None:
        self.request = request
        self.length = len(request.values)
        self.source = request.source
        self.collector = collector
        self.options = collector.options
        self.top_k = collector.top_k
        self.stats = collector.stats
        # Among several channels, the lowest correlation applies to their mean.
        self.metric = metric_for(request.values, self.options, collector.min_correlation if is_alone else -math.inf)
        self.normalized = self.metric.normalized[: self.length]
        self.expected_matches = min(self.top_k.k or 10, 1 << 24)  # engines size their quotas by it
        self.skipped_bound = math.inf  # the lowest bound of any window that may match but was not measured
        self.is_seeded = False  # whether the global index has given it a limit that is nearly the last
        # Whether this query sees every window within the limit, and its own distances decide their order.
        self.decides_ranking = is_alone and not self.options.epsilon
        self._tolerance = 1 + (self.options.epsilon or 0)

    @property
    def searched_channels(self) -> Mapping[int, "Query"]:
        return {0: self}

    @property
    def is_flat(self) -> bool:
        return not self.metric.norm

    @property
    def limit(self) -> Limit:
        """No window beyond this can match."""
        return self.top_k.limit

    @property
    def is_limited(self) -> bool:
        """Whether the limit rules out any window yet."""
        return self.top_k.limit[0] < self.collector.max_distance

    @property
    def is_limit_hopeless(self) -> bool:
        """Whether so many windows are known to lie within the limit that a tree would give up."""
        return False

    @property
    def search_radius(self) -> float:
        """How far engines must look. Epsilon applies once there are k matches, so it never shortens an answer."""
        return self.limit[0] if self.top_k.limit[1] == LAST_OFFSET else self.limit[0] / self._tolerance

    @property
    def cutoff(self) -> float:
        """The search radius in the units of bounds: a window whose bound is above it need not be measured."""
        return cutoff_for(self.metric, self.search_radius)

    @property
    def normalized_cutoff(self) -> float:
        """The cutoff for bounds on the z-normalised distance, whatever this query's own metric is."""
        return normalized_cutoff(self.metric, self.cutoff)

    @cached_property
    def warper(self) -> Warper:
        return Warper(self.metric)

    def candidates(self, window_set: WindowSet, starts: Ints, bounds: Singles | None = None) -> Candidates:
        """Return these windows as candidates, without those in the exclusion zone of the pattern's source."""
        if self.source is None:
            return Candidates(self, window_set, starts, bounds)
        first, stop = window_set.exclusion_zone(self.source, self.top_k.exclusion)
        is_outside = (starts < first) | (starts >= stop)
        return Candidates(self, window_set, starts[is_outside], None if bounds is None else bounds[is_outside])

    def accept(self, measured: Measured) -> None:
        """Take windows that were measured and are within the limit."""
        self.top_k.add(measured)

    def is_finished_before(self, window_set: WindowSet, start: int) -> bool:
        """Whether no window from this start on can match. Once there are k exact copies, only an earlier one can."""
        return self.limit[0] == 0 and (0.0, window_set.lowest_offset_from(start)) > self.limit

    def count_measured(self, windows: int, window_set: WindowSet) -> None:
        self.stats.candidates += windows
        self.stats.bytes_read += windows * window_set.length * window_set.sample_bytes

    def is_out_of_time(self, bound: float | Callable[[], float] = 0.0) -> bool:
        """Whether the time budget is spent. If it is, the caller must stop, and `bound` is recorded as skipped."""
        if self.collector.is_remote:
            self.check_scan_limit(0)
        if self.collector.deadline == math.inf or time.perf_counter() < self.collector.deadline:
            return False
        self.skip(bound() if callable(bound) else bound)
        return True

    def skip(self, bound: float) -> None:
        """Record that windows with bounds as low as this one are left unmeasured."""
        with self.top_k.lock:
            self.skipped_bound = min(self.skipped_bound, bound)

    def check_scan_limit(self, coming_bytes: int) -> None:
        """Raise if the search has pulled, or is about to pull, more from a remote store than it may."""
        total = (self.stats.bytes_fetched + coming_bytes) / 1e6
        if total > self.options.scan_limit:
            raise ScanLimitError(
                f"This search would pull {'about' if coming_bytes else 'over'} {total:,.1f} MB from the store, and the "
                f"limit is {self.options.scan_limit:,g} MB. Run it on the cluster with 'spark-submit jobs/search.py'; "
                f"give its length a tree, if it has none, with 'lumberyard windows LOCATION --add {self.length}'; "
                "narrow it with --series, --since or --until; or raise --scan-limit (scan_limit=)."
            )
