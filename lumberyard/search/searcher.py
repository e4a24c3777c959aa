"""From patterns and options to answers, on one snapshot."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from itertools import chain, islice

import numpy as np

from lumberyard.arrays import Floats
from lumberyard.bandpass import Bandpass
from lumberyard.errors import InputError
from lumberyard.interrupts import interruptible
from lumberyard.matches import Matches
from lumberyard.search.alignment import align, read_aligned
from lumberyard.search.crowding import is_crowded, run_in_rounds
from lumberyard.search.options import Options
from lumberyard.search.pattern import Given, check_pattern
from lumberyard.search.query import Query, run
from lumberyard.search.selection import Filters, Selector
from lumberyard.search.state import Findings
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.times import duration_text, exact_rate


class Searcher:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._selector = Selector(snapshot)
        self._last_told: tuple[str, ...] = ()

    def _tell(self, notes: tuple[str, ...]) -> None:
        """Log notes, but not the same ones for query after query."""
        if notes and notes != self._last_told:
            self._last_told = notes
            for note in notes:
                logging.getLogger("lumberyard").warning("%s", note)

    @interruptible
    def search(self, given: Sequence[Given], options: Options, own_place: int | None = None) -> list[Matches]:
        """The zone around `own_place` is left out."""
        began, patterns = time.perf_counter(), [one.values for one in given]
        deadline = math.inf if options.time_budget is None else began + options.time_budget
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
        for number, answer in answers.items():
            answer.stats.seconds = elapsed / len(answers)
            if step := given[number].step:
                answer.notes += self._other_steps(step, answer)
            self._tell(answer.notes)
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
        place = series_id * snapshot.pitch + start
        if ((snapshot.breaks > place) & (snapshot.breaks < place + stop - start)).any():
            raise InputError(f"Samples {start} up to {stop} span a gap in time. Choose a stretch on one side of it.")
        pattern = check_pattern(read_aligned(snapshot, alignment, stop - start, series_id, start))
        return self.search([Given(pattern)], options, place)[0]

    def _search_alike(
        self, patterns: list[Floats], options: Options, own_place: int | None, deadline: float
    ) -> list[Matches]:
        snapshot, length, channels = self.snapshot, len(patterns[0]), patterns[0].size // len(patterns[0])
        zone = min(-(-length // 4) if options.exclusion is None else options.exclusion, snapshot.reach)
        zone = 0 if snapshot.settings.whole else zone
        filters = Filters(options.series, options.since, options.until, options.channels, options.lags)
        selection = self._selector.select(length, channels, filters)
        if own_place is not None:
            selection = selection.without(np.array([own_place]), zone)

        for area in chain.from_iterable(selection.areas):
            area.notice_changes()
        queries = [Query(pattern, Findings(options, pattern.size, zone, deadline), selection) for pattern in patterns]
        selection.traffic.move_to(queries[0].findings.stats)
        if is_crowded(selection, options.most_matches, zone, length):
            return [query.answer(snapshot, run_in_rounds(query, selection)) for query in queries]
        run(queries, selection)
        is_rough = not options.exact or options.epsilon
        return [x.answer(snapshot, x.unseen_distance if is_rough or x.passed_over_any else None) for x in queries]

    def _other_steps(self, step: Fraction, answer: Matches) -> tuple[str, ...]:
        catalogue = self.snapshot.catalogue
        listings = map(catalogue.listing_of, dict.fromkeys(answer.ids.tolist())) if answer else islice(catalogue, 1)
        for name, clock in ((listing.name, listing.clock) for listing in listings):
            if clock and abs(step / clock.step - 1) > (0.02 if clock.is_regular else 0.5):
                theirs = duration_text(clock.step)
                return (
                    f"The pattern has a step of {duration_text(step)}, and {name!r} one of {theirs}, but they were "
                    f"compared sample for sample. To compare them in time, read the pattern with --resample {theirs}"
                    + (f" --fill {int(step // clock.step)}." if step > clock.step else "."),
                )
        return ()

    def _filtered(self, pattern: Floats) -> Floats:
        settings = self.snapshot.settings
        if settings.bandpass is None or settings.rate is None:
            raise InputError("This index was built without a band-pass, so there is none to apply to the pattern.")
        filtered = Bandpass(settings.bandpass, exact_rate(settings.rate)).apply(np.atleast_2d(pattern.T))
        return filtered.T.reshape(pattern.shape)
