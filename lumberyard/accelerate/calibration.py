"""Calibrating a run: finding the margins that give each recall, on held-out queries.

A query is a window of the run, and is held out by passing over the entries around it. Every other query passes over a
sixth of the run, and the leaves that hold little else. So it is as strange to the rest as a new patient or station
would be. A recall must hold for both kinds.

1. The margins are widened until hardly any match comes from their outermost part. Those answers count as the truth.
2. Each true match tells the least margins that find it. Their quantiles make a ladder of margins.
3. The queries are run at each step of the ladder, and their recall is measured.

So the cost follows what searches read, and not the size of the run, as that of exact answers would.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Floats, Ints
from lumberyard._util.threads import parallel_map
from lumberyard.global_index.margins import DEFAULT_RECALL, FEW_MATCHES, MOST_MATCHES, Margins
from lumberyard.search.engines.global_index.cursor import Hidden, RunCursor
from lumberyard.search.engines.global_index.engine import candidates_for, suggest
from lumberyard.search.execution.query import Collector, Query
from lumberyard.search.execution.verification import verify
from lumberyard.search.request.options import Options
from lumberyard.search.request.preparation import Request
from lumberyard.search.scope.global_scope import GlobalScope, select_global
from lumberyard.search.scope.selection import Filters, Selector
from lumberyard.store import Traffic
from lumberyard.store.global_record import Level

_FEWEST_QUERIES = 96
_MOST_QUERIES = 400
_ENTRIES_A_QUERY = 4000
_PILOT_QUERIES = 24
_STRANGE_SHARE = 1 / 12  # of the run, on each side of a query
_MOSTLY = 0.8  # a leaf or a region is hidden if more than this share of it is

_FIRST_MARGINS = np.array([4.0, 6.0, 6.0])
_OUTERMOST = 1.0  # the last part of a margin, which holds about half of what is read
_NEGLIGIBLE = 0.002  # of the matches
_HOPELESS = 0.03  # if more of the matches are outermost at the widest margins, the truth is unknown
_MOST_READ = np.array([1 << 14, 1 << 14, 1 << 12])  # leaves, leaves and suggestions of a query, to widen each margin
_READ_IN_ALL = 1 << 20  # leaves, by all queries. Fewer are run if each reads much.

_LOSSES = (0.6, 0.3, 0.15, 0.07, 0.025, 0.008)  # the share of the matches that each step of the ladder may miss
_BLAME = np.array([0.15, 0.6, 0.35])  # how much of that each margin may cause
_CAUTION = 0.5  # standard errors, that are taken off a measured recall
_HARD_LOSS = (
    0.4  # of one query's matches, also taken off. Misses come from rare hard patterns, which a sample may lack.
)
_WORTH_READING = 0.8  # in leaves, of the bytes of the samples. The candidates' own samples make up the rest.
_FEW_BYTES = 4e6  # take less time than the further round trips of an exact search


class _HeldOut(NamedTuple):
    values: Floats
    hidden: Hidden
    is_strange: bool


class _Trial(NamedTuple):
    matches: Ints  # global offsets
    needs: Floats  # for each match, the least margins that find it
    read: tuple[int, int, int]  # as in `_MOST_READ`
    codes: int


def calibrate(selector: Selector) -> tuple[Level, ...]:
    """Return the levels of a snapshot's only run. There are none if it cannot tell what is near, as in white noise.

    Only the selector may hold the snapshot, or the pages that it evicts would stay in memory.
    """
    trials = _Trials(selector)
    entries = selector.snapshot.global_runs[0].record.entries
    count = min(max(entries // _ENTRIES_A_QUERY, _FEWEST_QUERIES), _MOST_QUERIES)
    queries = trials.held_out(count)
    few, margins = _levels(trials, queries, FEW_MATCHES, _FIRST_MARGINS)
    many = _levels(trials, queries[: count // 5], MOST_MATCHES, margins + _OUTERMOST)[0] if few else []
    return *few, *many


class _Trials:
    """Searches of one run, under given margins."""

    def __init__(self, selector: Selector) -> None:
        self._selector = selector
        self._shape = selector.snapshot.global_runs[0].shape
        self._filters = Filters(self._shape.window)

    @cached_property
    def most_codes(self) -> float:
        """How many codes are worth reading, given what a scan of the run's samples would read."""
        snapshot = self._selector.snapshot
        records = snapshot.manifest.segments
        sample_bytes = sum(record.samples.size for record in records) / sum(record.length for record in records)
        run = snapshot.global_runs[0].record
        samples = run.entries * (self._shape.window if self._shape.whole else self._shape.entry_spec.stride)
        entry_bytes = sum(volume.size for volume in run.volumes) / run.entries
        return max(_WORTH_READING * samples * sample_bytes, _FEW_BYTES) / entry_bytes

    def held_out(self, count: int) -> list[_HeldOut]:
        """Return up to so many windows of the run that are not flat and miss no sample, of the two kinds in turn."""
        scope = select_global(self._selector, self._filters)
        if not scope.parts:  # every window has a gap in its times
            return []
        (part,) = scope.parts
        shape = self._shape
        numbering = part.run.numbering
        own = 0 if shape.whole else shape.window // shape.entry_spec.stride + 1
        random = np.random.default_rng(1)
        queries = list[_HeldOut]()
        for number in random.integers(numbering.count, size=4 * count).tolist():
            (offset,) = numbering.offsets_of(np.array([number]))
            last_start = part.starts[part.starts[:, 0].searchsorted(offset, "right") - 1, 1] - 1
            start = min(offset + random.integers(shape.entry_spec.stride), last_start)
            values = scope.placement.read(np.array([[start, start + shape.window]]), Traffic()).astype(np.float64)
            if np.isfinite(values).all() and values.min() < values.max():
                is_strange = len(queries) % 2 == 1
                reach = max(own, int(is_strange * _STRANGE_SHARE * numbering.count))
                queries.append(_HeldOut(values, Hidden((number - reach, number + reach + 1)), is_strange))
            if len(queries) == count:
                break
        return parallel_map(lambda query: self._estranged(query) if query.is_strange else query, queries)

    def _estranged(self, held_out: _HeldOut) -> _HeldOut:
        """Also hide the nearby leaves and regions that are mostly of hidden entries. A stranger has no such home."""
        first, stop = held_out.hidden.entries
        judged = set[int]()
        while True:
            scope, _, cursor = self._begun(held_out, Options(), Margins(*_FIRST_MARGINS))
            top = cursor.part.run.top
            scope.placement.fetch_with(cursor.choose_regions(), Traffic())
            scope.placement.fetch_with(cursor.choose_leaves(), Traffic())
            entries = {slot: top.entries_in(slot) for slot in cursor.slots.tolist() if slot not in judged}
            judged.update(entries)
            new = [slot for slot, own in entries.items() if np.mean((own >= first) & (own < stop)) > _MOSTLY]
            leaves = np.union1d(held_out.hidden.leaves, np.array(new, np.int64))
            if not new or 2 * len(leaves) > top.region_leaves.sum():
                return held_out
            counts = np.bincount(top.regions_of(leaves), minlength=len(top.region_leaves))
            held_out = held_out._replace(
                hidden=Hidden((first, stop), leaves, np.flatnonzero(counts > _MOSTLY * top.region_leaves))
            )

    def run(self, queries: Sequence[_HeldOut], k: int, margins: Floats) -> list[_Trial]:
        options = Options(k, scan_limit=np.inf)
        return parallel_map(lambda held_out: self._one(held_out, options, Margins(*margins.tolist())), queries)

    def _begun(self, held_out: _HeldOut, options: Options, margins: Margins) -> tuple[GlobalScope, Query, RunCursor]:
        scope = select_global(self._selector, self._filters)
        request = Request(held_out.values, options, self._filters)
        query = Query(request, Collector(request, scope.empty))
        return scope, query, RunCursor(query, scope.parts[0], margins, held_out.hidden)

    def _one(self, held_out: _HeldOut, options: Options, margins: Margins) -> _Trial:
        scope, query, cursor = self._begun(held_out, options, margins)
        (found,) = suggest(query, scope, [cursor])
        verify([candidates_for(query, scope, [(cursor, found)])])
        _, matches, _ = query.top_k.matches()

        # Of the suggestions that lead to a match, the one that takes the fewest pages counts.
        needs = cursor.needs_of(found)
        leads_there = np.abs(matches[:, None] - found.starts) <= cursor.reach
        pages = np.where(leads_there, np.exp(needs[:, 1:]).sum(axis=1), np.inf)
        needs = needs[pages.argmin(axis=1)] if len(matches) else needs[:0]
        stats = query.stats
        return _Trial(matches, needs, (stats.leaves, stats.leaves, len(found.starts)), stats.codes)


def _levels(trials: _Trials, queries: list[_HeldOut], k: int, margins: Floats) -> tuple[list[Level], Floats]:
    """Return the levels for one k, in order of recall, and the margins that gave the truth."""
    margins, truth, unseen = _widened(trials, queries[:_PILOT_QUERIES], k, margins)
    if unseen <= _HOPELESS:
        leaves = np.mean([trial.read[1] for trial in truth])
        queries = queries[: max(int(_READ_IN_ALL / leaves), _FEWEST_QUERIES)]
        margins, truth, unseen = _widened(trials, queries, k, margins)
    if unseen > _HOPELESS:
        return [], margins

    needs = np.concatenate([trial.needs for trial in truth])
    levels = list[Level]()
    for loss in (*_LOSSES, 0):
        step = np.quantile(needs, 1 - loss * _BLAME, axis=0).diagonal() if loss else margins
        found = trials.run(queries, k, step) if loss else truth
        recall = round(_recall(queries, found, truth) - max(unseen, _HARD_LOSS / len(queries)), 4)
        codes = round(np.mean([trial.codes for trial in found]))
        if levels and levels[-1].recall >= DEFAULT_RECALL and codes > trials.most_codes:
            break  # so a search that asks for more is exact, and reads less
        if recall > (levels[-1].recall if levels else 0):
            regions, leaves, candidates = (np.ceil(step * 100) / 100).tolist()
            levels.append(Level(k, recall, regions, leaves, candidates, codes))
    return levels, margins


def _widened(trials: _Trials, queries: list[_HeldOut], k: int, margins: Floats) -> tuple[Floats, list[_Trial], float]:
    """Return margins that find nearly all matches, what they find, and an estimate of the share that they miss.

    Matches thin out steadily with their scores, so fewer lie beyond a margin than in its outermost part.
    """
    while True:
        found = trials.run(queries, k, margins)
        needs = np.concatenate([np.empty((0, 3)), *(trial.needs for trial in found)])
        if not len(needs):
            return margins, found, 1.0
        is_outermost = needs > margins - _OUTERMOST
        may_widen = np.mean([trial.read for trial in found], axis=0) < _MOST_READ
        is_narrow = (is_outermost.mean(axis=0) > _NEGLIGIBLE) & may_widen
        if not is_narrow.any():
            return margins, found, float(is_outermost.any(axis=1).mean()) / 2
        margins = margins + _OUTERMOST * is_narrow


def _recall(queries: Sequence[_HeldOut], found: Sequence[_Trial], truth: Sequence[_Trial]) -> float:
    """Return a cautious estimate of the mean recall of whichever kind of query has the lower."""
    by_kind: dict[bool, list[float]] = {}
    for query, trial, true in zip(queries, found, truth, strict=True):
        if len(true.matches):
            by_kind.setdefault(query.is_strange, []).append(float(np.isin(true.matches, trial.matches).mean()))
    return min(float(np.mean(own) - _CAUTION * np.std(own) / np.sqrt(len(own))) for own in by_kind.values())
