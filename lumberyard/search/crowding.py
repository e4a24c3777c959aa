"""Searching when the exclusion zones of k matches would cover much of the data.

There may then be no k windows two zones apart to set a limit, or only very poor ones. But the first few matches do
not depend on k. So a few are found, their zones are cut out, and the search runs again on what is left.
"""

from dataclasses import replace

import numpy as np

from lumberyard import intervals
from lumberyard.search.query import Query, run
from lumberyard.search.selection import Selection
from lumberyard.search.state import Findings

_ROOM_A_MATCH = 16  # a round asks for one match for this many witnesses that would fit
_MIN_ZONE = 16
_MIN_WORK = 1 << 24  # windows times samples; below this, measuring them all is quick


def is_crowded(selection: Selection, k: int | None, zone: int, length: int) -> bool:
    windows = sum(area.count for area in selection.areas[0])
    if k is None or k == 1 or zone < _MIN_ZONE or windows * length < _MIN_WORK:
        return False
    return windows < k * _ROOM_A_MATCH * (2 * zone + 1) and _round_size(selection, zone) < k


def run_in_rounds(query: Query, selection: Selection) -> float | None:
    """Returns how near a window that was passed over may be, if time ran out."""
    findings, best = query.findings, query.findings.best
    wanted = best.k or 0
    while wanted and selection.areas[0]:
        k = wanted
        if is_crowded(selection, wanted, best.zone, len(query.pattern)):
            k = _round_size(selection, best.zone)
        options = replace(findings.options, k=k, exact=True, epsilon=None)
        own = Findings(options, query.pattern.size, best.zone, findings.deadline, findings.is_remote)
        own.stats, own.engines = findings.stats, findings.engines
        this_round = Query(query.pattern, own, selection)
        run([this_round], selection)
        _, places, _ = found = own.best.matches()
        best.add(found)
        if this_round.passed_over_any:
            return this_round.unseen_distance
        wanted = wanted - k if len(places) == k else 0
        selection = selection.without(places, best.zone)
    return None


def _round_size(selection: Selection, zone: int) -> int:
    places = np.concatenate([area.all_ranges[:, :2] + area.all_ranges[:, 2:] for area in selection.areas[0]])
    witnesses = -(-np.diff(intervals.union(places, bridge=2 * zone)) // (2 * zone + 1))
    return max(int(witnesses.sum()) // _ROOM_A_MATCH, 1)
