"""One pattern's way through one run: to its regions, to their leaves, and to the candidates in those.

Each step names the pages that the next one needs, so that all runs share a round trip.
"""

import math
from typing import NamedTuple

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Floats, Ints
from lumberyard.encoding.basis import UNIT
from lumberyard.encoding.codes import project
from lumberyard.global_index.leaves import DIRECTORY_ROW, POINT, leaf_size, units_of
from lumberyard.global_index.margins import FEW_MATCHES, Margins, cheapest, scores_of
from lumberyard.search.engines.global_index.kernels import (
    PHASE_BITS,
    RANK_BITS,
    leaf_costs,
    shortlist_entries,
    spread_parts,
)
from lumberyard.search.engines.tree.shortlist import Shortlist
from lumberyard.search.execution.query import Query
from lumberyard.search.execution.top_k import TopK
from lumberyard.search.scope.global_scope import RunScope
from lumberyard.store.pages import Want

FEWEST_LEAVES = 4
_ENTRIES_A_PLACE = 3  # neighbouring entries tend to be shortlisted together


class Suggestions(NamedTuple):
    """The windows that a run's codes suggest. The true matches lie at or near them."""

    starts: Ints  # global offsets
    leaf_ranks: Ints
    scores: Floats


class Hidden(NamedTuple):
    """What a search treats as absent from a run. Such leaves and regions are read, but take no rank."""

    entries: tuple[int, int] = (0, 0)  # a range of their numbers
    leaves: Ints = np.empty(0, np.int64)  # their slots
    regions: Ints = np.empty(0, np.int64)


class RunCursor:
    def __init__(self, query: Query, part: RunScope, margins: Margins, hidden: Hidden) -> None:
        self.part = part
        self.margins = margins
        self.share = 1.0  # of the entries in the leaves that were read, that pass the filters
        self._query = query
        self._hidden = hidden
        self._top = top = part.run.top
        self._phases = part.run.shape.entry_spec.stride
        self.reach = 0 if part.run.shape.whole else self._phases  # of `around`
        basis = top.basis
        projected, *_ = project(query.metric.samples, np.arange(self._phases), basis.vectors, basis.breakpoints)
        self._units = units_of(basis, len(basis.steps))
        self._point_units = units_of(basis, POINT)
        self._parts, _ = spread_parts(projected, self._units)
        self._part_points, points = spread_parts(projected, self._point_units)
        self._region_costs = top.model.costs(points).min(axis=0)

    def choose_regions(self) -> list[Want]:
        """Choose the regions within the margin, and return the directories that are still to be read."""
        regions = self._top.filled_regions
        is_hidden = np.isin(regions, self._hidden.regions) if len(self._hidden.regions) else None
        rows, self._region_scores = cheapest(self._region_costs[regions], 1, self.margins.regions, is_hidden)
        self._regions = regions[rows]
        return self._top.lacking_directories(self._regions)

    def choose_leaves(self) -> list[Want]:
        """Choose the leaves within the margin, and return their pages."""
        top = self._top
        top.read_directories(self._regions)
        counts = top.region_leaves[self._regions]
        firsts = top.first_slots[self._regions]
        costs, slots = leaf_costs(top.centres, self._point_units, firsts, counts, self._part_points)
        is_hidden = np.isin(slots, self._hidden.leaves) if len(self._hidden.leaves) else None
        rows, self._leaf_scores = cheapest(costs, FEWEST_LEAVES, self.margins.leaves, is_hidden)
        self._region_ranks = counts.cumsum().searchsorted(rows, "right")
        self.slots = slots[rows]  # of the chosen leaves, nearest first
        volumes = top.region_volumes[self._regions[self._region_ranks]]
        self._ranks_by_volume = {
            volume: np.flatnonzero(volumes == volume) for volume in dict.fromkeys(volumes.tolist())
        }
        self._query.stats.bytes_read += DIRECTORY_ROW * len(slots)

        wants: list[Want] = []
        for volume, ranks in self._ranks_by_volume.items():
            top.volumes[volume].notice_changes()
            wants.append((top.volumes[volume], top.leaf_pages[self.slots[ranks]]))
        return wants

    def suggestions(self) -> Suggestions:
        """Return the entries of the chosen leaves that are within the margin, each as its likeliest window.

        Neighbouring entries share their page of samples, and make one match at most. So only *places* are ranked: the
        entries that lie in no exclusion zone of a better one.
        """
        query = self._query
        k = max(query.expected_matches, FEW_MATCHES)
        estimates, payloads = self._shortlist(_ENTRIES_A_PLACE * max(int(math.exp(self.margins.candidates)), 4 * k))
        starts = self.part.run.numbering.offsets_of(payloads >> RANK_BITS + PHASE_BITS) - payloads % (1 << PHASE_BITS)
        if not len(starts):
            return Suggestions(starts, starts, estimates)
        chooser = TopK(None, max(query.top_k.exclusion, query.length // 4), math.inf)
        chooser.add((estimates, np.maximum(starts, 0), estimates))
        places, _, _ = chooser.matches()
        reference = places[:k][-1]
        scores = scores_of(estimates, places.searchsorted(estimates, "right"), reference)
        rows = np.flatnonzero((scores <= self.margins.candidates) | (estimates <= reference))
        return Suggestions(starts[rows], (payloads[rows] >> PHASE_BITS) % (1 << RANK_BITS), scores[rows])

    def around(self, starts: Ints) -> Ints:
        """Return the windows that may match within a stride of these, as rows of (start, stop) global offsets.

        Their samples come with the same pages. So a match is found even if only a neighbour of its entry was read.
        """
        if self.part.run.shape.whole:
            return starts[:, None] + np.array([0, self._query.length])
        near = intervals.union(starts[:, None] + np.array([-self.reach, self.reach + 1]))
        return intervals.overlaps(near, self.part.starts)[0]

    def needs_of(self, suggestions: Suggestions) -> Floats:
        """Return, for each suggestion, a row of the least margins under which it is made."""
        ranks = suggestions.leaf_ranks
        columns = self._region_scores[self._region_ranks[ranks]], self._leaf_scores[ranks], suggestions.scores
        return np.column_stack(columns)

    def _shortlist(self, quota: int) -> tuple[Floats, Ints]:
        """Return the lowest estimates in the chosen leaves, and what the kernel says of their entries."""
        top = self._top
        sizes = top.leaf_sizes[self.slots]
        leaves = np.column_stack([np.arange(len(sizes)), top.leaf_offsets[self.slots], sizes])
        codes = int(sizes.sum())
        quota = min(quota, codes)
        shortlist = Shortlist(
            np.empty(quota, np.float32), np.empty(quota, np.int64), np.zeros(1, np.int64), np.full(1, np.inf)
        )
        counts = [
            shortlist_entries(
                top.volumes[volume].data, leaves[ranks], self._units, self._parts, self.part.entries,
                self._hidden.entries, shortlist,
            )
            for volume, ranks in self._ranks_by_volume.items()
        ]  # fmt: skip
        passed, sampled = map(sum, zip(*counts, strict=True))
        self.share = passed / sampled

        stats = self._query.stats
        stats.leaves += len(sizes)
        stats.codes += codes
        stats.bytes_read += int(leaf_size(sizes, len(self._units)).sum())
        count = shortlist.size[0]
        return shortlist.bounds[:count].astype(np.float64) * UNIT**2, shortlist.starts[:count]
