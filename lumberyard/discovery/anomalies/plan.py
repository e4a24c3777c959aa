"""Which lengths and which windows are tried for anomalies."""

import math

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Ints
from lumberyard.discovery.cycles import cycle_of
from lumberyard.discovery.flatlines import flatlines_among, windows_near
from lumberyard.discovery.flats import flat_stretches
from lumberyard.discovery.pairs import NO_WINDOWS, Pairs, Terms, common, select_pairs, size_of
from lumberyard.discovery.questions.options import AnomalyOptions
from lumberyard.discovery.questions.terms import length_of, terms_of
from lumberyard.errors import InputError
from lumberyard.search.searcher import Searcher
from lumberyard.series import MIN_LENGTH

_CYCLE_RANGE = 8  # lengths run from this fraction of a cycle to this many cycles
_ACYCLIC = 64  # stands for the cycle of series that have none
_LONG = 2048  # longer windows are slow, and are tried only for up to two cycles
_SHORTEST_TEXTURE = 8
_SHORTEST_DISCORD = 16
_LEAST_WINDOWS = 12  # end to end. A ranking of fewer has large gaps by chance.
_LEAST_PAST = 4  # cycles, or windows if those are longer. With a shorter past, everything is new.
_OUTAGE_CYCLES = 4  # a flat stretch of this many cycles counts as missing, however usual it is


class Plan:
    """What the data say about where to look.

    Attributes:
        cycle: The samples in a cycle of the data, or a stand-in if they have none.
        lengths: All that are tried, in order.
        discord_lengths: Those that are also tried for discords. In long data, any very short window has a near
            neighbour, and proving that is slow.
        flatlines: The global offsets of flatlines and other long flat stretches, which count as missing. Their edges
            would otherwise top every ranking.
        brief_flatlines: Those that are asked about, and short enough to be events rather than outages.
    """

    def __init__(self, searcher: Searcher, options: AnomalyOptions) -> None:
        self._searcher = searcher
        self._options = options
        whole_length = searcher.snapshot.settings.whole_length
        shortest = self._select(whole_length or MIN_LENGTH)
        self.notes = shortest.notes
        self.alignment = shortest.alignment
        self.flatlines: Ints = NO_WINDOWS
        self.brief_flatlines: Ints = NO_WINDOWS
        if whole_length:
            self.cycle = whole_length
            self.lengths = self.discord_lengths = [whole_length]
            return

        self.cycle = cycle = cycle_of(searcher.snapshot, shortest.windows) or _ACYCLIC
        self.lengths = self.discord_lengths = self._lengths(shortest, cycle)
        if options.min_length is None:
            least = max(_SHORTEST_DISCORD, cycle / _CYCLE_RANGE, math.sqrt(size_of(shortest.neighbors)) / 16)
            self.discord_lengths = [length for length in self.lengths if length >= least] or self.lengths[-1:]
        self.flatlines = self._flatlines(shortest, cycle)
        brief = self.flatlines[np.diff(self.flatlines)[:, 0] < _OUTAGE_CYCLES * cycle]
        self.brief_flatlines = common(brief, intervals.union(shortest.asked + np.array([0, MIN_LENGTH - 1])))

    def pairs(self, length: int, normalize: bool = True) -> tuple[Ints, Pairs]:
        """Return the windows of this length that may be anomalies, and the pairs to rank.

        If those windows are few, others from around them are ranked too, to show what is usual.
        """
        pairs = self._select(length, normalize)
        wanted = pairs.asked
        margin = 2 * _LEAST_WINDOWS * length - size_of(wanted)
        if margin > 0 and pairs.step == 1:
            terms = self._terms(length, normalize)
            at_any_time = terms._replace(filters=terms.filters._replace(since=None, until=None))
            around = intervals.union(wanted + np.array([-margin, margin]))
            pairs = select_pairs(self._searcher.selector, at_any_time).restricted(around)
        pairs = pairs.without(windows_near(self.flatlines, length, self.cycle))
        if pairs.rules.past_only:
            pairs = pairs.restricted(_with_a_past(pairs, _LEAST_PAST * max(length, self.cycle)))
        return common(wanted, pairs.asked), pairs

    def _lengths(self, shortest: Pairs, cycle: int) -> list[int]:
        """Return lengths that double, up to some cycles or as far as the data have room."""
        given = self._options.min_length, self._options.max_length
        least, most = (None if length is None else length_of(self._searcher, self._options, length) for length in given)
        for length in (least, most):
            if length is not None:
                self._select(length)  # refuses one that cannot be served
        if least and most and least > most:
            raise InputError(f"min_length is {least:,} samples, which is more than max_length, {most:,}. Swap them.")
        runs = min(_longest_run(shortest.asked), _longest_run(shortest.neighbors))
        room = min(runs // 2, size_of(shortest.windows) // _LEAST_WINDOWS)
        natural = min(max(_CYCLE_RANGE * cycle, 2 * _ACYCLIC), max(_LONG, 2 * cycle))
        longest = most or min(natural, room)
        lengths = [least or max(min(_SHORTEST_TEXTURE, longest), MIN_LENGTH)]
        while 2 * lengths[-1] <= longest:
            lengths.append(2 * lengths[-1])
        return sorted({*lengths, most or lengths[-1]})

    def _flatlines(self, shortest: Pairs, cycle: int) -> Ints:
        """Return each channel's flatlines, and its flat stretches of some cycles unless it is flat most of the time."""
        found = [NO_WINDOWS]
        for stretches in flat_stretches(self._searcher, shortest):
            if 2 * size_of(stretches) <= size_of(shortest.windows):
                found.append(stretches[np.diff(stretches)[:, 0] >= _OUTAGE_CYCLES * cycle])
            found.append(flatlines_among(stretches, shortest, cycle))
        return intervals.union(np.concatenate(found))

    def _terms(self, length: int, normalize: bool) -> Terms:
        return terms_of(self._options, length)._replace(normalize=normalize)

    def _select(self, length: int, normalize: bool = True) -> Pairs:
        return select_pairs(self._searcher.selector, self._terms(length, normalize))


def _with_a_past(pairs: Pairs, samples: int) -> Ints:
    """Return the global offsets that lie at least so many samples after the first window of their series."""
    spacing = pairs.rules.series_spacing
    ids, rows = np.unique(pairs.neighbors[:, 0] // spacing, return_index=True)
    return intervals.union(np.column_stack([pairs.neighbors[rows, 0] + samples, (ids + 1) * spacing]))


def _longest_run(windows: Ints) -> int:
    return int(np.diff(windows).max(initial=0))
