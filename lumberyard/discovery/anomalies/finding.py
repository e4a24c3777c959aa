"""Answering `anomalies`: plan, rank, score, and narrow the best windows to the part that is unusual."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Floats, Ints
from lumberyard._util.checks import whole_number
from lumberyard.discovery.anomalies.plan import Plan
from lumberyard.discovery.anomalies.rankings import Ranking, rank_windows
from lumberyard.discovery.anomalies.scoring import Candidate, candidates_in
from lumberyard.discovery.anomalies.texture import bends
from lumberyard.discovery.questions.answers import Anomalies
from lumberyard.discovery.questions.options import AnomalyOptions
from lumberyard.discovery.questions.terms import effort_of
from lumberyard.encoding import znormalize
from lumberyard.questions.lookups import labels_of
from lumberyard.search.scope.alignment import read_window
from lumberyard.search.searcher import Searcher
from lumberyard.snapshot.snapshot import Snapshot

MAX_ANOMALIES = 1000
RIVALS = 7  # how many more windows are ranked than are asked for

_CORE_SHARE = 0.8  # of a window's squared difference from its neighbour, or of its squared bends
_SHORTEST_CORE = 16
_FLATLINE_SCORE = 2.0  # above a doubtful anomaly, and below a clear one


class Anomaly(NamedTuple):
    offset: int
    length: int
    candidate: Candidate


def answer_anomalies(searcher: Searcher, options: AnomalyOptions) -> Anomalies:
    k = whole_number("k", options.k, 1, MAX_ANOMALIES)
    effort = effort_of(options)
    plan = Plan(searcher, options)
    rankings, exact = rank_windows(searcher, plan, k + RIVALS, effort)
    found = choose_anomalies(searcher.snapshot, plan, candidates_in(rankings), k)

    ids, starts = np.divmod(np.array([one.offset for one in found], np.int64), searcher.snapshot.series_spacing)
    names, times = labels_of(searcher.snapshot, ids, starts)
    notes = plan.notes + _flatline_notes(searcher.snapshot, plan)
    return Anomalies(
        names=names,
        starts=starts,
        times=times,
        lengths=np.array([one.length for one in found], np.int64),
        scores=np.array([one.candidate.score for one in found]),
        aspects=np.array([one.candidate.ranking.aspect for one in found], object),
        ids=ids,
        lengths_tried=sorted({ranking.length for ranking in rankings}),
        exact=exact,
        notes=notes if exact else (*notes, "Time ran out before every length was tried in every aspect."),
    )


def choose_anomalies(snapshot: Snapshot, plan: Plan, candidates: Iterable[Candidate], k: int) -> list[Anomaly]:
    """Return the cores of the first k candidates that are not flat, and whose windows overlap no earlier one's.

    One flatline competes with them, and stands for all.
    """
    chosen: list[Anomaly] = []
    for candidate in candidates:
        if len(chosen) < k and not any(_overlap(candidate, earlier.candidate) for earlier in chosen):
            values = _samples(snapshot, plan, candidate.offset, candidate.ranking.length)
            if not _is_flat(values):
                core = _core(snapshot, plan, candidate, values)
                chosen.append(Anomaly(candidate.offset + core.start, len(core), candidate))
    if len(plan.brief_flatlines):
        first, stop = _longest(plan.brief_flatlines)
        ranking = Ranking("flatline", stop - first, np.array([first]), np.ones(1), np.ones(1, np.bool_))
        chosen.append(Anomaly(first, stop - first, Candidate(_FLATLINE_SCORE, ranking, 0)))
    return sorted(chosen, key=lambda anomaly: -anomaly.candidate.score)[:k]


def _overlap(first: Candidate, second: Candidate) -> bool:
    return -second.ranking.length < second.offset - first.offset < first.ranking.length


def _core(snapshot: Snapshot, plan: Plan, candidate: Candidate, values: Floats) -> range:
    """Return the shortest part of a window that holds most of what makes it unusual."""
    ranking = candidate.ranking
    whole = range(ranking.length)
    if ranking.aspect == "smoothness" or snapshot.settings.whole:
        return whole
    if ranking.neighbors is None:
        differences = np.pad(bends(values), ((0, 0), (1, 1)))
    else:
        neighbor = int(ranking.neighbors[candidate.rank])
        if abs(neighbor - candidate.offset) < 2 * ranking.length:
            return whole  # the neighbour may lie in the same anomaly, and then the ordinary part is what differs
        other = _samples(snapshot, plan, neighbor, ranking.length)
        differences = znormalize(values) - znormalize(other) if ranking.aspect == "shape" else values / 2 - other / 2
    weights = ((differences / (np.abs(differences).max() or 1)) ** 2).sum(axis=0)
    sums = np.append(0, weights.cumsum())
    stops = sums.searchsorted(sums + _CORE_SHARE * sums[-1])
    sizes = np.where(stops < len(sums), stops - np.arange(len(sums)), len(sums))
    first = int(sizes.argmin())
    size = min(max(int(sizes[first]), _SHORTEST_CORE, plan.lengths[0]), ranking.length)
    first = min(max(first - (size - int(sizes[first])) // 2, 0), ranking.length - size)
    return whole if _is_flat(values[:, first : first + size]) else range(first, first + size)


def _samples(snapshot: Snapshot, plan: Plan, offset: int, length: int) -> Floats:
    """Return a window with a row for each channel."""
    values = read_window(snapshot, plan.alignment, *divmod(offset, snapshot.series_spacing), length)
    return np.atleast_2d(values.T).astype(np.float64)


def _is_flat(values: Floats) -> bool:
    return bool((values == values[:, :1]).all())


def _longest(stretches: Ints) -> list[int]:
    return list(map(int, stretches[np.diff(stretches).argmax()]))


def _flatline_notes(snapshot: Snapshot, plan: Plan) -> tuple[str, ...]:
    if not len(plan.flatlines):
        return ()
    first, stop = _longest(plan.flatlines)
    series_id, start = divmod(first, snapshot.series_spacing)
    return (
        f"Flatlines count as missing: {len(plan.flatlines):,} in all. The longest is samples {start} up "
        f"to {start + stop - first} of {snapshot.label_of(series_id, start)[0]!r}.",
    )
