"""From patterns and options to answers, on one snapshot."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import chain, islice

import numpy as np

from lumberyard.arrays import Floats
from lumberyard.bandpass import Bandpass
from lumberyard.errors import InputError
from lumberyard.interrupts import interruptible
from lumberyard.matches import Matches
from lumberyard.search.alignment import align, read_aligned
from lumberyard.search.buckets import search_bucket
from lumberyard.search.crowding import is_crowded, run_in_rounds
from lumberyard.search.options import Options
from lumberyard.search.pattern import MAX_LENGTH, Given, batches_of, check_pattern
from lumberyard.search.query import Query, run
from lumberyard.search.selection import Filters, Selection, Selector
from lumberyard.search.state import Findings
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.times import Moment, duration_text, exact_rate

_REMOTE_BATCH = 32  # patterns between two looks at the size of the cache


class Teller:
    """Logs an answer's notes, but not the same ones for query after query."""

    def __init__(self) -> None:
        self._last: tuple[str, ...] = ()

    def tell(self, notes: tuple[str, ...]) -> None:
        if notes and notes != self._last:
            self._last = notes
            for note in notes:
                logging.getLogger("lumberyard").warning("%s", note)


class Searcher:
    def __init__(self, snapshot: Snapshot) -> None:
        self._selector = Selector(snapshot)
        self._teller = Teller()

    @property
    def snapshot(self) -> Snapshot:
        return self.current()

    def current(self) -> Snapshot:
        """The same state always, but with no pages once it has held too many. Running searches keep theirs."""
        snapshot = self._selector.snapshot
        if snapshot.is_over_budget:
            self._selector = Selector(snapshot := Snapshot(snapshot.store, snapshot.manifest, snapshot))
        return snapshot

    def preload(self) -> None:
        snapshot = self.snapshot
        size, budget = sum(blob.size for blob in snapshot.manifest.blobs()), snapshot.store.cache_bytes
        if budget is not None and size * 1.05 > budget:
            raise InputError(f"The index does not fit its cache. Add ?cache={size * 2.2e-6:.0f} to its location.")
        for pages in snapshot.blobs():
            pages.require_all()

    def retire(self) -> None:
        """Let go of a remote store's pages, since answers that are still around keep this alive."""
        snapshot = self._selector.snapshot
        if snapshot.store.is_remote:
            self._selector = Selector(Snapshot(snapshot.store, snapshot.manifest, snapshot, keeps_pages=False))

    @interruptible
    def search(self, given: Sequence[Given], options: Options, own_place: int | None = None) -> list[Matches]:
        """The zone around `own_place` is left out."""
        began = time.perf_counter()
        deadline = math.inf if options.time_budget is None else began + options.time_budget
        given, options = self.prepared(given, options)
        answers: dict[int, Matches] = {}
        for numbers in batches_of(given, _REMOTE_BATCH if self.snapshot.store.is_remote else len(given)):
            found = self._search_alike([given[number].values for number in numbers], options, own_place, deadline)
            answers.update(zip(numbers, found, strict=True))
        elapsed = time.perf_counter() - began
        for answer in answers.values():
            answer.stats.seconds = elapsed / len(answers)
        return [self.with_notes(answers[number], one) for number, one in enumerate(given)]

    def prepared(self, given: Sequence[Given], options: Options) -> tuple[list[Given], Options]:
        """The patterns as they are compared, and the options with the channels that their headings name."""
        headings = given[0].headings if given else ()
        if len(headings) > 1 and not options.channels and all(one.headings == headings for one in given):
            is_stored = all(map(self.snapshot.catalogue.find, headings))
            options = replace(options, channels=headings if is_stored else None)
        if options.filter_pattern:
            given = [one._replace(values=self._filtered(one.values)) for one in given]
        return list(given), options

    def with_notes(self, answer: Matches, given: Given) -> Matches:
        if given.step:
            answer.notes += self._other_steps(given.step, answer)
        self._teller.tell(answer.notes)
        return answer

    @interruptible
    def bucket(self, given: Given, bits: int, k: int | None) -> Matches:
        began, pattern, windows = time.perf_counter(), given.values, list(self.snapshot.settings.windows)
        if not isinstance(bits, int | np.integer) or not 1 <= bits <= 8:
            raise InputError(f"A word has from 1 to 8 bits a symbol, not {bits!r}.")
        if pattern.ndim > 1 or len(pattern) not in windows:
            raise InputError(
                f"The pattern has {pattern.size} samples, and only the index's windows, {windows}, have words."
            )
        options = Options(k, math.inf, exclusion=0, exact=False)
        selection, _ = self.select(pattern, options)
        query = Query(pattern, Findings(options, len(pattern), 0), selection)
        selection.traffic.move_to(query.findings.stats)
        for area in selection.areas[0]:
            if area.segment and (tree := area.segment.trees.get(len(pattern))):
                search_bucket(query.searches[0], area, tree, int(bits))
        answer = query.answer(self.current, 0.0)
        answer.stats.seconds = time.perf_counter() - began
        if not answer:
            answer.notes += ("An empty bucket does not prove that the shape never occurred. --radius can.",)
        if any(len(pattern) not in segment.trees for segment in self.snapshot.segments):
            answer.notes += ("The latest appends are in no tree, and so in no bucket, until 'lumberyard compact'.",)
        return self.with_notes(answer, given)

    def search_like(self, series_id: int, start: int, stop: int, options: Options) -> Matches:
        """Search for a stretch of the index, anywhere but there."""
        snapshot, alignment = self.snapshot, None
        if options.filter_pattern:
            raise InputError("A pattern from the index has been filtered already. Leave out filter_pattern.")
        if options.channels:
            alignment = align(snapshot, len(options.channels), options.channels, options.lags)
            if series_id not in alignment.ids[:, 0]:
                raise InputError(f"Name the stretch by a series of the first channel, {options.channels[0]!r}.")
        if stop - start > MAX_LENGTH:  # before it is read, since a long hole would be made up as NaN
            raise InputError(
                f"A pattern has up to {MAX_LENGTH:,} samples, but this stretch has {stop - start:,}. Shorten it."
            )
        place = series_id * snapshot.pitch + start
        if ((snapshot.breaks > place) & (snapshot.breaks < place + stop - start)).any():
            raise InputError(f"Samples {start} up to {stop} span a gap in time. Choose a stretch on one side of it.")
        pattern = check_pattern(read_aligned(snapshot, alignment, stop - start, series_id, start))
        return self.search([Given(pattern)], options, place)[0]

    def select(self, pattern: Floats, options: Options, own_place: int | None = None) -> tuple[Selection, int]:
        """What patterns of this shape may match, and their exclusion zone."""
        snapshot, length = self.snapshot, len(pattern)
        zone = 0 if snapshot.settings.whole else min(options.zone_for(length), snapshot.reach)
        anchor = self._anchor(options, own_place) if options.every else None
        starts = options.series, options.since, options.until, options.every, anchor
        filters = Filters(*starts, options.channels, options.lags)
        selection = self._selector.select(length, pattern.size // length, filters)
        for area in chain.from_iterable(selection.areas):
            area.notice_changes()
        return selection if own_place is None else selection.without(np.array([own_place]), zone), zone

    def _anchor(self, options: Options, own_place: int | None) -> Moment | None:
        if own_place is None:
            return options.since
        series_id, start = divmod(own_place, self.snapshot.pitch)
        time = self.snapshot.label_of(series_id, start)[1]
        return start if time is None or isinstance(options.every, int) else time

    def _search_alike(
        self, patterns: list[Floats], options: Options, own_place: int | None, deadline: float
    ) -> list[Matches]:
        selection, zone = self.select(patterns[0], options, own_place)
        is_remote = self._selector.snapshot.store.is_remote
        queries = [Query(one, Findings(options, one.size, zone, deadline, is_remote), selection) for one in patterns]
        selection.traffic.move_to(queries[0].findings.stats)
        if is_crowded(selection, options.most_matches, zone, len(patterns[0])):
            return [query.answer(self.current, run_in_rounds(query, selection)) for query in queries]
        run(queries, selection)
        is_rough = not options.exact or options.epsilon
        return [x.answer(self.current, x.unseen_distance if is_rough or x.passed_over_any else None) for x in queries]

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
