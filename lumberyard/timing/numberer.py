"""Numbering a series' rows: choosing its clock, its samples' numbers, and the stretches to store."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lumberyard._util.lazy import Lazy, Scratch, Values, are_known_equal, end_to_end, item
from lumberyard.series import Series
from lumberyard.timing.changes import PROOF, Change, changes_of_step
from lumberyard.timing.clock import Clock, TimedSample, time_after
from lumberyard.timing.holes import filled, stretches
from lumberyard.timing.numbering import Numbering, number_rows
from lumberyard.timing.repeats import restored_from_start
from lumberyard.timing.steps import clock_for


class Numbered(NamedTuple):
    clock: Clock | None
    numbering: Numbering


def times_of(series: Series) -> Values:
    """Return the time of each sample of a dated series."""
    if series.times is not None:
        return series.times
    assert series.rate and series.start is not None
    clock = Clock.of(series.rate, series.start)
    clock.check_range(len(series.values))
    return Lazy(
        lambda *rows: time_after(clock.origin, np.arange(*rows), clock.step_parts), series.values.shape, np.int64
    )


class Numberer:
    """Numbers rows under the options for gaps and holes.

    `fill` is the longest hole to draw a line through: a number of samples or, as a Fraction, of nanoseconds.
    """

    def __init__(self, max_gap: int | None = None, fill: int | Fraction = 0) -> None:
        self.max_gap = max_gap
        self._fill = fill
        self.scratch = Scratch()
        self._last: tuple[Values, Fraction | None, Numbered] | None = None  # a table's series mostly share their times

    def as_new(self, series: Series, whole: bool = False) -> Numbered:
        """Number all rows of a series. One that is compared `whole` keeps its rows as they are, under one step."""
        length = series.values.shape[-1]
        if series.times is None or not length:
            clock = Clock.of(series.rate, series.start or 0) if series.rate else None
            return Numbered(clock, Numbering.consecutive(0, length))
        if series.omits_repeats and not whole:
            return self.with_repeats(series.times, series.values)
        if self._last:
            last_times, last_rate, last_numbered = self._last
            if last_rate == series.rate and are_known_equal(last_times, series.times):
                return last_numbered
        if series.rate or whole:
            numbered = self.after(None, series.times, clock_for(series.times, series.rate, self.max_gap))
        else:
            numbered = self.from_start(series.times, self.max_gap)
        self._last = series.times, series.rate, numbered
        return numbered

    def with_repeats(self, times: Values, values: Values, old: Clock | None = None, stored: int = 0) -> Numbered:
        """Number all rows of a series whose sender may leave out repeats. The first `stored` had the `old` clock."""
        rows = restored_from_start(times, values, self.scratch, stored, bool(old and old.holds))
        clock, numbering = self.from_start(rows.times, self.max_gap)
        assert clock
        has_restored = len(rows.times) > len(times)
        clock = clock._replace(has_restored=has_restored or bool(old and old.has_restored), holds=rows.holds)
        return Numbered(clock, numbering._replace(restored=rows.values) if has_restored else numbering)

    def from_start(self, times: Values, max_gap: int | None) -> Numbered:
        """Number rows under the clock that they suggest. Giving a `max_gap` says that long steps are no change."""
        clock = clock_for(times, max_gap=max_gap)
        numbered = self.after(None, times, clock) if clock.is_regular else None
        if numbered and numbered.numbering.departures < PROOF:  # as in most series, which so need no second pass
            return numbered
        if not max_gap and (changes := changes_of_step(times)):
            return self.after(None, times, clock_for(times[: changes[0].row]), changes)
        return numbered or self.after(None, times, clock)

    def after(
        self, previous: TimedSample | None, times: Values, clock: Clock, changes: Sequence[Change] = ()
    ) -> Numbered:
        """Number rows after a stored sample, or else from sample 0. Each change begins an era."""
        borders = [*(change.row for change in changes), len(times)]
        numbering = Numbering.consecutive(previous.sample + 1 if previous else 0, 0)
        if borders[0]:
            numbering = number_rows(times[: borders[0]], clock, self.scratch, previous)
        numbered = Numbered(clock._replace(has_anchors=True) if numbering.anchors else clock, numbering)
        for start, stop in pairwise(borders):
            numbered = self.with_era(numbered, times[start:stop], clock_for(times[start:stop], max_gap=self.max_gap))
        return numbered

    def with_era(self, numbered: Numbered, times: Values, clock: Clock) -> Numbered:
        """Return `numbered` with more rows, which have another clock. No window spans the change."""
        first = numbered.numbering.stop
        first_time = item(times, 0)
        numbering = number_rows(times, clock, self.scratch, TimedSample(first - 1, first_time, first, clock.origin))
        if not first or numbered.clock is None:
            return Numbered(clock._replace(has_anchors=bool(numbering.anchors)), numbering)
        numbering = numbering._replace(
            anchors=[np.array([[first, clock.origin]]), *numbering.anchors], breaks=np.append(first, numbering.breaks)
        )
        return Numbered(numbered.clock.changed_to(clock, first, first_time), numbered.numbering.followed_by(numbering))

    def longest_filled(self, clock: Clock | None) -> int:
        """Return the most samples in a hole that is filled, at this clock's step."""
        if isinstance(self._fill, int):
            return self._fill
        return self._fill // clock.step if clock else 0

    def stretches(self, values: Values, numbered: Numbered) -> Iterator[tuple[int, Values]]:
        """Yield the first sample's number and the samples of each stretch between long holes, with holes filled."""
        clock, numbering = numbered
        values = values if numbering.restored is None else numbering.restored
        if not self._fill or values.ndim > 1:
            yield from stretches(values, numbering)
            return
        eras = clock.eras(range(numbering.runs[0, 1], numbering.stop)) if clock else [(range(numbering.stop), None)]
        longest = [self.longest_filled(era_clock) for _, era_clock in eras]
        for start, stretch in stretches(values, numbering, max(longest)):
            parts = []
            for (era, _), most in zip(eras, longest, strict=True):
                first = max(era.start, start)
                if first < min(era.stop, start + len(stretch)):
                    parts.append(filled(stretch[first - start : era.stop - start], most, numbering.breaks - first))
            yield start, end_to_end(parts or [stretch])
