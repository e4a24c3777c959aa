"""From patterns and options to answers, on one snapshot."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np

from lumberyard.arrays import Array, Floats, Ints
from lumberyard.bandpass import Bandpass
from lumberyard.errors import InputError
from lumberyard.matches import Matches
from lumberyard.search.alignment import Alignment, align
from lumberyard.search.channels import JointSearch
from lumberyard.search.options import Options
from lumberyard.search.pattern import Pattern, check_pattern
from lumberyard.search.planner import search_areas
from lumberyard.search.selection import Filters, Selection, Selector
from lumberyard.search.state import Findings, Search
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.times import exact_rate

_ENGINES = ("tree", "summary", "fft", "envelope", "direct", "flat")


class Searcher:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._selector = Selector(snapshot)

    def search(self, patterns: Sequence[Floats], options: Options, own_place: int | None = None) -> list[Matches]:
        """`patterns` have passed `check_pattern`. The zone around `own_place` is left out."""
        began = time.perf_counter()
        deadline = math.inf if options.time_budget is None else began + float(options.time_budget)
        if options.filter_pattern:
            patterns = [self._filtered(pattern) for pattern in patterns]
        by_shape = defaultdict(list)
        for number, pattern in enumerate(patterns):
            by_shape[pattern.shape].append(number)
        answers: dict[int, Matches] = {}
        for numbers in by_shape.values():
            found = self._search_alike([patterns[number] for number in numbers], options, own_place, deadline)
            answers.update(zip(numbers, found, strict=True))
        elapsed = time.perf_counter() - began
        for answer in answers.values():
            answer.stats.seconds = elapsed / len(answers)
        return [answers[number] for number in range(len(patterns))]

    def search_like(self, series_id: int, start: int, stop: int, options: Options) -> Matches:
        """Search for a stretch of the index, anywhere but there."""
        snapshot, alignment = self.snapshot, None
        if options.filter_pattern:
            raise InputError("A pattern from the index has been filtered already. Leave out filter_pattern.")
        if options.channels:
            alignment = align(snapshot, len(options.channels), options.channels, options.lags)
            if series_id not in alignment.ids[:, 0]:
                raise InputError(f"Name the stretch by a series of the first channel, {options.channels[0]!r}.")
        pattern = check_pattern(_read(snapshot, alignment, stop - start, series_id, start))
        return self.search([pattern], options, series_id * snapshot.pitch + start)[0]

    def _search_alike(
        self, patterns: list[Floats], options: Options, own_place: int | None, deadline: float
    ) -> list[Matches]:
        snapshot, length, channels = self.snapshot, len(patterns[0]), patterns[0].size // len(patterns[0])
        zone = int(min(-(-length // 4) if options.exclusion is None else options.exclusion, snapshot.reach))
        zone = 0 if snapshot.settings.whole else zone
        left_out = None if own_place is None else (own_place - zone, own_place + zone + 1)
        filters = Filters(options.series, options.since, options.until, options.channels, options.lags, left_out)
        selection = self._selector.select(length, channels, filters)

        for area in chain.from_iterable(selection.areas):
            area.notice_changes()
        queries = [_start(pattern, Findings(options, pattern.size, zone, deadline), selection) for pattern in patterns]
        selection.traffic.move_to(queries[0][0].stats)
        for channel, areas in enumerate(selection.areas):
            search_areas([leaders[channel] for _, leaders in queries if channel in leaders], areas)
        return [self._answer(pattern, *query, selection) for pattern, query in zip(patterns, queries, strict=True)]

    def _answer(self, pattern: Floats, findings: Findings, leaders: dict[int, Search], selection: Selection) -> Matches:
        options, best, stats = findings.options, findings.best, findings.stats
        distances, places, correlations = best.matches()
        ids, starts = np.divmod(places, self.snapshot.pitch)
        stats.engine = "+".join([name for name in _ENGINES if name in findings.engines])
        is_exact = options.exact and not options.epsilon and all(x.unseen_bound == math.inf for x in leaders.values())
        unseen, factor = math.inf, 1.0
        if not is_exact:
            # A window that was not measured was passed over in every channel that was searched.
            unseen = math.hypot(*(min(x.unseen_bound * x.metric.scale, x.reach) for x in leaders.values()))
            worst = float(distances[-1]) if len(distances) == best.k else best.limit[0]
            if worst > unseen * (1 + 1e-9):
                factor = worst / unseen if unseen and len(distances) == best.k else math.inf
        read = partial(_read, self.snapshot, selection.alignment, len(pattern))
        return Matches(
            ids,
            starts,
            distances,
            correlations,
            pattern,
            options.normalize,
            is_exact,
            unseen,
            factor,
            stats,
            self.snapshot.label_of,
            read,
        )

    def _filtered(self, pattern: Floats) -> Floats:
        settings = self.snapshot.settings
        if settings.bandpass is None or settings.rate is None:
            raise InputError("This index was built without a band-pass, so there is none to apply to the pattern.")
        filtered = Bandpass(settings.bandpass, exact_rate(settings.rate)).apply(np.atleast_2d(pattern.T))
        return filtered.T.reshape(pattern.shape)


def _start(pattern: Floats, findings: Findings, selection: Selection) -> tuple[Findings, dict[int, Search]]:
    """The searches that the engines must run for one pattern, by channel."""
    if selection.alignment is None:
        return findings, {0: Search(Pattern(pattern), findings, findings.min_correlation)}
    joint = JointSearch([Pattern(column) for column in pattern.T], findings, selection.alignment, selection.areas)
    return findings, dict(joint.leaders)


def _read(snapshot: Snapshot, alignment: Alignment | None, length: int, series_id: int, start: int) -> Array:
    if alignment is None:
        return snapshot.samples_of(series_id, start, start + length)
    group = alignment.group_of(series_id)
    firsts: Ints = start + alignment.lags[group]
    windows = zip(alignment.ids[group].tolist(), firsts.tolist(), strict=True)
    return np.column_stack([snapshot.samples_of(channel, first, first + length) for channel, first in windows])
