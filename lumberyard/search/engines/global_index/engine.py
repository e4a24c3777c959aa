"""The engine that searches the runs of the global index for one query, in three round trips."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from lumberyard._util import intervals
from lumberyard.global_index.margins import Margins, margins_for
from lumberyard.search.engines.global_index.cursor import Hidden, RunCursor, Suggestions
from lumberyard.search.engines.protocol import Round
from lumberyard.search.execution.query import Candidates, Query
from lumberyard.search.scope.global_scope import GlobalScope, RunScope
from lumberyard.store.pages import Want, lacking_bytes

_NAMED_PER_MATCH = 10  # the names of at most so many places are fetched along with their samples
CHANCE = 0.8  # the leaves that were read may hold this much of the expected share of allowed entries, by chance


class GlobalEngine:
    """Suggests the windows that give a mean recall, and records in `finished` the numbers of the parts it has done.

    A part is left out if its calibration does not reach that recall, or if the filters leave too little of it. The
    engine rules nothing out, so whoever relies on it for a part must tell the query to `skip` the rest.
    """

    def __init__(self, query: Query, scope: GlobalScope, recall: float) -> None:
        self.finished: set[int] = set()
        self._query = query
        self._scope = scope
        self._recall = recall

    def screen(self) -> Iterator[Round]:
        query = self._query
        shares = {number: part.share for number, part in enumerate(self._scope.parts)}
        suggested = list[tuple[RunCursor, Suggestions]]()
        while shares and not query.is_out_of_time():
            cursors = {
                number: RunCursor(query, part, margins, self._source_in(part))
                for number, part in enumerate(self._scope.parts)
                if number in shares and (margins := self._margins_for(part, shares[number]))
            }
            suggested += zip(cursors.values(), suggest(query, self._scope, [*cursors.values()]), strict=True)
            # Filters may leave less near the pattern than elsewhere. Such a run is searched again, more widely.
            shares = {number: one.share for number, one in cursors.items() if one.share < CHANCE * shares[number]}
            self.finished |= cursors.keys() - shares.keys()
        if suggested:
            query.collector.engines.add("global")
            yield [[candidates_for(query, self._scope, suggested)]]

    def _margins_for(self, part: RunScope, share: float) -> Margins | None:
        return margins_for(part.run.record.levels, self._recall, self._query.expected_matches, round(share, 2))

    def _source_in(self, part: RunScope) -> Hidden:
        """Return the entries in the pattern's own exclusion zone, which would take a place."""
        query = self._query
        if query.source is None:
            return Hidden()
        reach = max(query.top_k.exclusion - part.run.shape.entry_spec.stride, 0)
        zone, _ = intervals.overlaps(np.array([[query.source - reach, query.source + reach + 1]]), part.starts)
        entries = part.run.numbering.entries_of(zone)
        return Hidden((int(entries[0, 0]), int(entries[-1, 1]))) if len(entries) else Hidden()


def suggest(query: Query, scope: GlobalScope, cursors: Sequence[RunCursor]) -> list[Suggestions]:
    """Take the cursors through their steps together, and return what each suggests."""

    def fetch(wants: list[Want]) -> None:
        if query.collector.is_remote:
            query.check_scan_limit(lacking_bytes(wants))
        scope.placement.fetch_with(wants, query.stats)

    if cursors:
        fetch([want for cursor in cursors for want in cursor.choose_regions()])
        fetch([want for cursor in cursors for want in cursor.choose_leaves()])
    return [cursor.suggestions() for cursor in cursors]


def candidates_for(query: Query, scope: GlobalScope, suggested: Sequence[tuple[RunCursor, Suggestions]]) -> Candidates:
    """Fetch the windows at and around those that some cursors have suggested, and return them all as candidates."""
    ranges = intervals.union(np.concatenate([cursor.around(found.starts) for cursor, found in suggested]))
    highest_score = math.log(_NAMED_PER_MATCH * query.expected_matches)
    likely = np.concatenate([found.starts[found.scores <= highest_score] for _, found in suggested])
    window_set = scope.windows_at(ranges, query.stats, likely.clip(0))
    starts = window_set.starts_at(np.arange(window_set.count))
    return query.candidates(window_set, starts) if len(starts) else Candidates(query, window_set, starts)
