"""Finding motifs, in rounds. Each round finds the pairs within some radius, and takes the motifs that they settle.

A round tries the pruned join first, whose radius nearly always holds all the motifs. Where that prunes too little, or
the windows are few, it takes each window's nearest neighbour instead.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Floats, Ints
from lumberyard._util.checks import whole_number
from lumberyard._util.interrupts import interruptible
from lumberyard.discovery.effort import UNLIMITED, Effort
from lumberyard.discovery.flatlines import flatline_notes, select_clear_pairs
from lumberyard.discovery.flats import without_flats
from lumberyard.discovery.join import Nearest, nearest_neighbors
from lumberyard.discovery.motifs.choosing import NO_COUPLES, Couples, motifs_among, overlapping, rows_apart
from lumberyard.discovery.motifs.occurrences import Occurrences, find_occurrences
from lumberyard.discovery.motifs.pruned.join import pruned_join
from lumberyard.discovery.pairs import Pairs, Terms
from lumberyard.search.execution.top_k import RESOLUTION
from lumberyard.search.searcher import Searcher

MAX_MOTIFS = 10_000

_GROWTH = 16  # of the pieces in which exact repeats are sought
_NONE_NOTE = (
    "There are no two windows that may be paired, once flat windows and those with missing samples are left out. "
    "Check that any --since, --until and --where leave samples, or use a shorter length or a smaller exclusion."
)


class FoundMotifs(NamedTuple):
    """Motifs, closest first. Each one's distance is exact, even if time ran out."""

    ids: Ints
    starts: Ints
    distances: Floats
    neighbor_ids: Ints
    neighbor_starts: Ints
    occurrences: Occurrences
    proved: int  # how many of the first motifs are certain. The others are the best that were found in the time.
    exact: bool
    notes: tuple[str, ...]


class _Round(NamedTuple):
    motifs: Couples
    radius: float  # within which they were sought
    proved: int
    exact: bool = True


@interruptible
def find_motifs(
    searcher: Searcher,
    terms: Terms,
    k: int,
    effort: Effort = UNLIMITED,
    radius: float | None = None,
    occurrences: int = 100,
) -> FoundMotifs:
    """Return up to k motifs, each with up to so many other `occurrences` within the `radius` of its first window."""
    k = whole_number("k", k, 1, MAX_MOTIFS)
    chosen = _select_pairs(searcher, terms)
    pairs = without_flats(searcher, chosen)
    motifs, _, proved, exact = _Finder(searcher, terms.against is not None, effort.rising()).motifs(pairs, k)
    others, are_all = find_occurrences(searcher, pairs, motifs, radius, occurrences, Effort(effort.deadline))
    effort.report(1.0)
    ids, starts = np.divmod(motifs.firsts, pairs.rules.series_spacing)
    neighbor_ids, neighbor_starts = np.divmod(motifs.seconds, pairs.rules.series_spacing)
    notes = pairs.notes if motifs.size or not exact else (*pairs.notes, _NONE_NOTE)
    if not terms.skip_flatlines:
        notes += flatline_notes(searcher, chosen, motifs.firsts)
    return FoundMotifs(
        ids, starts, motifs.distances, neighbor_ids, neighbor_starts, others, proved, exact and are_all, notes
    )


def _select_pairs(searcher: Searcher, terms: Terms) -> Pairs:
    """Return the pairs that may be motifs. Unless the second window is from other series, it passes the filters too."""
    if terms.exclusion is None:
        terms = terms._replace(exclusion=max(terms.filters.length - 1, 0))
    pairs = select_clear_pairs(searcher, terms)
    return pairs if terms.against is not None else pairs.restricted(neighbors=pairs.asked)


class _Finder(NamedTuple):
    searcher: Searcher
    is_asked_first: bool  # or else the earlier window of a pair is its first
    effort: Effort

    def motifs(self, pairs: Pairs, k: int) -> _Round:
        """Return the motifs of as many rounds as it takes."""
        found = NO_COUPLES
        has_repeats = False
        while True:
            wanted = k - found.size
            new = self._earliest_repeats(pairs, wanted) if has_repeats else self._round(pairs, wanted, math.inf)
            proved = found.size + new.proved
            found = Couples.joined([found, new.motifs])
            if found.size == k or not new.exact or math.isinf(new.radius):
                return _Round(found, new.radius, proved, new.exact)
            has_repeats = new.radius == 0 and new.motifs.size > 0
            free = intervals.complement(overlapping(new.motifs.windows, pairs))
            pairs = pairs.restricted(free, free)

    def _round(self, pairs: Pairs, k: int, radius: float) -> _Round:
        """Return the next motifs, up to k and within this radius. There is at least one, if any pair is."""
        close = pruned_join(self.searcher, pairs, k, radius, self.effort)
        motifs = motifs_among(self._oriented(pairs, close.couples), pairs.rules.length, k)
        if close.is_complete:
            return _Round(motifs, close.radius, motifs.size)
        if motifs.size and self.effort.is_spent:
            return _Round(motifs, close.radius, 0, exact=False)
        if motifs.size and motifs.distances[0] == 0:
            found = self._earliest_repeats(pairs, k)
        else:  # a distance may differ in its last digit when the two windows are exchanged
            found = self._from_nearest(pairs, k, close.radius and close.radius * (1 + 1e-12) + RESOLUTION)
        if found.exact:
            return found
        both = Couples.joined([found.motifs, motifs])
        return found._replace(motifs=motifs_among(both, pairs.rules.length, k))

    def _earliest_repeats(self, pairs: Pairs, k: int) -> _Round:
        """Return the next motifs at distance 0, of which a counter or a periodic signal has too many to list.

        Ties go by the first window, so the first windows are taken in growing pieces, until one has any.
        """
        firsts = pairs.neighbors if pairs.rules.past_only else pairs.asked
        if pairs.count(firsts) < 2:
            return self._from_nearest(pairs, k, 0.0)
        borders = [int(firsts[0, 0]), int(firsts[0, 0]) + pairs.step]
        while borders[-1] < firsts[-1, 1]:
            borders.append(min(borders[0] + (borders[-1] - borders[0]) * _GROWTH, int(firsts[-1, 1])))
        for piece in np.array(list(pairwise(borders)))[:, None]:
            part = pairs.restricted(neighbors=piece) if pairs.rules.past_only else pairs.restricted(asked=piece)
            found = self._round(part, k, 0.0)
            if found.motifs.size or not found.exact:
                break
        return found

    def _from_nearest(self, pairs: Pairs, k: int, radius: float) -> _Round:
        """Return the first k motifs within the radius, from each window's nearest neighbour.

        A window whose neighbour overlaps a motif is *stale*. Its distance is then only a lower bound, and its next
        neighbour is sought when it comes up.
        """
        nearest = nearest_neighbors(self.searcher, pairs, self.effort, radius)
        is_whole = nearest.exact
        while True:
            couples = self._oriented(pairs, Couples(nearest.distances, nearest.offsets, nearest.neighbors))
            ranks = couples.ranks()
            rows, settled = rows_apart(nearest.offsets[ranks], nearest.neighbors[ranks], pairs.rules.length, k)
            motifs = couples.take(ranks[rows])
            if not is_whole:
                return _Round(motifs, radius, 0, exact=False)
            if settled == k:
                return _Round(motifs, radius, motifs.size)
            reach = float(motifs.distances[-1]) if motifs.size > settled else radius
            renewed = self._renewed(pairs, nearest, motifs.take(slice(settled)), reach, radius)
            if not renewed.exact:
                return _Round(motifs, radius, settled, exact=False)
            nearest = renewed

    def _renewed(self, pairs: Pairs, nearest: Nearest, motifs: Couples, reach: float, radius: float) -> Nearest:
        """Return the neighbours, with new ones for the windows within reach that these motifs make stale."""
        covered = overlapping(motifs.windows, pairs)
        is_free = ~intervals.contains(covered, nearest.offsets) & (nearest.distances <= reach)
        is_stale = is_free & intervals.contains(covered, nearest.neighbors)

        def as_set(offsets: Ints) -> Ints:
            return intervals.union(offsets[:, None] + np.array([0, pairs.step]))

        # Where both windows of a pair are asked about, a window within reach of another is itself within reach.
        is_mutual = pairs.is_symmetric and not pairs.rules.past_only
        neighbors = as_set(nearest.offsets[is_free]) if is_mutual else intervals.complement(covered)
        stale = pairs.restricted(as_set(nearest.offsets[is_stale]), neighbors)
        new = nearest_neighbors(self.searcher, stale, Effort(self.effort.deadline), reach)

        distances = np.where(
            is_stale, math.nextafter(reach, math.inf) if reach < radius else math.inf, nearest.distances
        )
        others = nearest.neighbors.copy()
        rows = nearest.offsets.searchsorted(new.offsets)
        distances[rows] = new.distances
        others[rows] = new.neighbors
        is_kept = distances < math.inf
        return Nearest(nearest.offsets[is_kept], distances[is_kept], others[is_kept], new.exact)

    def _oriented(self, pairs: Pairs, couples: Couples) -> Couples:
        """Put the earlier window first wherever that is allowed, since it wins the tie between a pair's two orders."""
        ordered = couples.earlier_first()
        if not self.is_asked_first:
            return ordered
        is_allowed = intervals.contains(pairs.asked, ordered.firsts)
        is_allowed &= intervals.contains(pairs.neighbors, ordered.seconds)
        return Couples._make(np.where(is_allowed, new, old) for new, old in zip(ordered, couples, strict=True))
