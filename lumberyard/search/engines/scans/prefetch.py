"""Preparing scans of a remote store: refusing those that would pull too much, and fetching summaries in one trip."""

from collections.abc import Iterator, Sequence

import numpy as np

from lumberyard.search.engines.direct import DirectEngine
from lumberyard.search.engines.scans.base import Scan
from lumberyard.search.execution.query import Query
from lumberyard.search.scope.window_sets import WindowSet
from lumberyard.store.pages import Want, lacking_bytes, require_together


def prepare_remote_scans(query: Query, engines: Sequence[Scan | DirectEngine]) -> None:
    """Raise if these engines would exceed the query's scan limit, and otherwise fetch the summaries that they read."""
    summaries = list[Want]()
    samples = list[Want]()
    reading_samples = {
        engine.window_set for engine in engines if isinstance(engine, DirectEngine) or not engine.reads_summaries
    }
    for window_set in dict.fromkeys(engine.window_set for engine in engines):
        if window_set.segment is None:
            continue  # the seams have been copied already
        if window_set in reading_samples:
            starts, stops, _ = window_set.ranges.T
            samples.append(window_set.segment.column.pages_of(starts, stops - starts + window_set.length - 1))
        else:
            summaries += _summary_pages(window_set)
    query.check_scan_limit(lacking_bytes(summaries + samples))
    require_together(summaries, query.stats)


def _summary_pages(window_set: WindowSet) -> Iterator[Want]:
    segment = window_set.segment
    assert segment
    ends = window_set.ranges[0, 0], window_set.ranges[-1, 1] + window_set.length - 1
    for column in (segment.means, segment.residuals):
        first, stop = (int(end) * len(column.values) // segment.record.length for end in ends)
        if stop > first:
            yield column.pages_of(np.array([first]), np.array([stop - first]))
