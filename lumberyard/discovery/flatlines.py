"""Finding *flatlines*: stretches over which a channel holds one value for far longer than its series usually does.

A dropout, a stuck sensor and a saturated amplifier all leave one. Each window at its edge is unlike any other, so a few
flatlines can take all the first places of a ranking. Flat stretches that belong to a series, such as a solar panel's
nights or the steps of rounded values, are no flatlines.
"""

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Ints
from lumberyard.discovery.flats import flat_stretches
from lumberyard.discovery.pairs import NO_WINDOWS, Pairs, Terms, common, select_pairs
from lumberyard.errors import InputError
from lumberyard.search.scope.finding import samples_of
from lumberyard.search.searcher import Searcher
from lumberyard.snapshot.samples import read_ranges
from lumberyard.store import Traffic

_SHORTEST = 8  # samples
_TIMES_USUAL = 3
# A series usually holds a value for some time if it does so once in this many cycles, or for this share of its samples.
_USUAL_CYCLES = 10
_USUAL_SHARE = 0.05
# Its longest flat stretches have no say in that: up to this many, but no more than one for so many cycles.
_MOST_SET_ASIDE = 12
_CYCLES_FOR_EACH = 4
_MARGIN = 1 / 4  # of a cycle, in which a signal runs into a flatline or recovers from it
_NOTED_RESULTS = 10


def select_clear_pairs(searcher: Searcher, terms: Terms) -> Pairs:
    """Return the pairs that the terms allow, without the windows near flatlines if the terms skip those."""
    pairs = select_pairs(searcher.selector, terms)
    if not terms.skip_flatlines:
        return pairs
    if pairs.step > 1:
        raise InputError(
            "This index compares whole series, and no part of one can be skipped. Leave out skip_flatlines."
        )
    return pairs.without(_windows_near_flatlines(searcher, pairs))


def flatline_notes(searcher: Searcher, pairs: Pairs, offsets: Ints) -> tuple[str, ...]:
    """Return a note if any of the first results, which are at these global offsets, lie at a flatline."""
    offsets = offsets[:_NOTED_RESULTS]
    if pairs.step > 1 or not len(offsets):
        return ()
    if not _holds_a_value_near(searcher, pairs, offsets):
        return ()  # which spares most questions another pass over the samples
    count = intervals.contains(_windows_near_flatlines(searcher, pairs), offsets).sum()
    if not count:
        return ()
    return (
        f"{count} of the first {len(offsets)} results lie at a flatline, such as a dropout or a stuck sensor leaves. "
        "To leave those out, add --skip-flatlines (skip_flatlines=True).",
    )


def flatlines_among(stretches: Ints, pairs: Pairs, cycle: int) -> Ints:
    """Return those of one channel's flat stretches that are flatlines. A series that is mostly flat has none."""
    spacing = pairs.rules.series_spacing
    sizes = stretches[:, 1] - stretches[:, 0]
    ids, firsts, counts = np.unique(stretches[:, 0] // spacing, return_index=True, return_counts=True)
    ranked = sizes[np.lexsort((-sizes, stretches[:, 0] // spacing))]  # in each series, the longest first
    windows, rows = intervals.overlaps((ids[:, None] + np.arange(2)) * spacing, pairs.windows)
    samples = np.bincount(rows, windows[:, 1] - windows[:, 0], len(ids)).astype(np.int64)

    judged = firsts + np.minimum(samples // (_CYCLES_FOR_EACH * cycle), counts).clip(max=_MOST_SET_ASIDE)
    covered = np.append(0, ranked.cumsum())
    by_share = covered.searchsorted(covered[judged] + _USUAL_SHARE * samples) - 1
    usual_rows = np.minimum(by_share, judged + samples // (_USUAL_CYCLES * cycle))
    usual = np.append(ranked, 0)[np.where(usual_rows < firsts + counts, usual_rows, -1)]
    is_mostly_flat = 2 * (covered[firsts + counts] - covered[firsts]) > samples
    least = np.where(is_mostly_flat, np.inf, np.maximum(_TIMES_USUAL * usual, _SHORTEST))
    return stretches[sizes >= least.repeat(counts)]


def windows_near(flatlines: Ints, length: int, cycle: int) -> Ints:
    """Return the set of the windows that touch these flatlines or their margins."""
    margins = np.minimum(np.diff(flatlines), int(_MARGIN * cycle))
    return intervals.union(flatlines + margins * np.array([-1, 1]) - np.array([length - 1, 0]))


def _windows_near_flatlines(searcher: Searcher, pairs: Pairs) -> Ints:
    """Return those windows, for a question whose length stands for the cycle."""
    length = pairs.rules.length
    flatlines = [flatlines_among(stretches, pairs, length) for stretches in flat_stretches(searcher, pairs)]
    return windows_near(np.concatenate([NO_WINDOWS, *flatlines]), length, length)


def _holds_a_value_near(searcher: Searcher, pairs: Pairs, offsets: Ints) -> bool:
    """Whether any channel is flat for as long as a flatline must be, in these windows or a margin away from them."""
    length = pairs.rules.length
    reach = int(_MARGIN * length) + _SHORTEST
    around = intervals.union(offsets[:, None] + np.array([-reach, length + reach]))
    around = common(around, samples_of(pairs.windows, length))
    for channel in range(pairs.channel_count):
        values = read_ranges(searcher.snapshot, pairs.in_channel(around, channel), Traffic())
        changes = np.append(0, values[1:] != values[:-1]).cumsum()
        if (changes[_SHORTEST - 1 :] == changes[: 1 - _SHORTEST]).any():
            return True
    return False
