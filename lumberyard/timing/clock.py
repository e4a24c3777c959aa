"""When a series' samples were taken.

A clock is a start and a step. Where the real times leave it, a *time anchor* pairs a sample's number with its time, and
the clock runs on from there. So a regular series has no anchors, or one for each time its logger was restarted, and an
irregular series may have one for each sample.

A series may change its step. The samples from one change to the next are an *era*, which begins with an anchor. All
times are in nanoseconds since 1970.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from lumberyard._util.arrays import Ints
from lumberyard._util.times import SECOND
from lumberyard.compiled.jit import helper
from lumberyard.errors import InputError

SAMPLE, TIME = 0, 1  # the columns of an array of anchors
# Takes a column, `low` and `high`. Returns the anchors from the last at or below `low` to the first above `high`.
AnchorsNear = Callable[[int, int, int], Ints]
# A step's whole nanoseconds, the numerator and denominator of its fraction, and the unit that times are rounded to.
StepParts = tuple[int, int, int, int]

LATEST = 9_214_646_400 * SECOND  # 2262-01-01


class Era(NamedTuple):
    """Where an earlier step of a series ended, and the fields that its `Clock` had until then."""

    stop: int  # the next era's first sample...
    stop_time: int  # ...and that sample's time
    samples: int
    seconds: int
    precision: int
    max_gap: int | None


class Clock(NamedTuple):
    """A series' start and step. The step, precision and `max_gap` are those of its last era."""

    origin: int  # the time of sample 0
    samples: int  # the rate is samples / seconds...
    seconds: int  # ...kept as a fraction, so that 30 Hz does not drift
    precision: int = 0  # if times were written too coarsely for the step, the unit of their last digit
    max_gap: int | None = None  # for an irregular series: the longest step that is no gap
    has_anchors: bool = False
    has_restored: bool = False  # some samples are repeats that the sender left out
    holds: bool = False  # the sender's values hold until it sends another: see `repeats.py`
    earlier: tuple[Era, ...] = ()

    @classmethod
    def from_json(cls, fields: Sequence[Any]) -> "Clock":
        """Return the clock whose fields JSON gave, with its eras as lists."""
        *plain, earlier = fields
        return cls._make((*plain, tuple(map(Era._make, earlier))))

    @classmethod
    def of(cls, rate: Fraction, origin: int = 0) -> "Clock":
        return cls(origin, *rate.as_integer_ratio())

    @property
    def rate(self) -> Fraction:
        return Fraction(self.samples, self.seconds)

    @property
    def step(self) -> Fraction:
        return Fraction(self.seconds * SECOND, self.samples)

    @property
    def is_regular(self) -> bool:
        return self.max_gap is None

    @property
    def step_parts(self) -> StepParts:
        """The step as integers, in the form that `time_after` takes."""
        return *divmod(self.seconds * SECOND, self.samples), self.samples, self.precision or 1

    def changed_to(self, other: "Clock", sample: int, time: int) -> "Clock":
        """Return the clock that has the other's step from this sample on, which was taken at this time."""
        ended = Era(sample, time, self.samples, self.seconds, self.precision, self.max_gap)
        return self._with_step_of(other)._replace(has_anchors=True, earlier=(*self.earlier, ended))

    def up_to(self, length: int) -> "Clock":
        """Return the clock as it was when the series had this many samples."""
        count = self._era_of(length - 1)
        if count == len(self.earlier):
            return self
        return self._with_step_of(self.earlier[count])._replace(earlier=self.earlier[:count])

    def in_era(self, number: int) -> "Clock":
        """Return a clock that has only the step of one era. They are numbered from 0."""
        era = self.earlier[number] if number < len(self.earlier) else self
        return self._with_step_of(era)._replace(earlier=())

    def eras(self, samples: range) -> list[tuple[range, "Clock"]]:
        """Return the part of these samples in each era that has any, with that era's clock. There is at least one."""
        if not self.earlier:
            return [(samples, self)]
        first = self._era_of(samples.start)
        last = self._era_of(samples.stop - 1)
        borders = [samples.start, *(era.stop for era in self.earlier[first:last]), samples.stop]
        return [(range(*ends), self.in_era(number)) for number, ends in enumerate(pairwise(borders), first)]

    def earlier_steps(self, samples: range) -> tuple[Fraction, ...]:
        """Return the steps that these samples had before their last one, in seconds and in order."""
        return tuple(1 / clock.rate for _, clock in self.eras(samples)[:-1])

    def _era_of(self, sample: int) -> int:
        return bisect_right(self.earlier, sample, key=lambda era: era.stop)

    def _with_step_of(self, other: "Clock | Era") -> "Clock":
        return self._replace(
            samples=other.samples, seconds=other.seconds, precision=other.precision, max_gap=other.max_gap
        )

    def check_range(self, length: int, last_anchor: tuple[int, int] | None = None) -> None:
        """Refuse a series of this length if its times do not fit 64 bits."""
        sample, time = last_anchor or (0, self.origin)
        steps = length - 1 - sample
        if self.origin <= -LATEST or steps * self.seconds * SECOND >= (LATEST - time) * self.samples:
            raise InputError("The samples would fall outside the years 1678 to 2261. Check the rate and start.")


@helper
def time_after(time: Any, steps: Any, step_parts: StepParts) -> Any:
    """Return the time that lies some steps after another. It takes numbers or arrays, in Python or in a kernel."""
    whole, numerator, denominator, unit = step_parts
    time = time + steps * whole
    if numerator:
        time = time + steps // denominator * numerator + steps % denominator * numerator // denominator
    return (time + unit // 2) // unit * unit if unit > 1 else time


class TimedSample(NamedTuple):
    """A sample with its time, and the anchor from which that time is counted."""

    sample: int
    time: int
    anchor_sample: int
    anchor_time: int


class Timeline:
    """A clock with its time anchors, which converts between samples' numbers and times."""

    def __init__(self, clock: Clock, anchors_near: AnchorsNear | None = None) -> None:
        self.clock = clock
        self._anchors_near = anchors_near if clock.has_anchors else None

    def eras(self, samples: range) -> list[tuple[range, "Timeline"]]:
        """Return the part of these samples in each era that has any, with a timeline that has only that era's step."""
        return [(part, Timeline(clock, self._anchors_near)) for part, clock in self.clock.eras(samples)]

    def timed_sample(self, sample: int) -> TimedSample:
        """Return one sample with its time and anchor."""
        anchor_sample = 0
        anchor_time = self.clock.origin
        if self._anchors_near:
            anchors = self._anchors_near(SAMPLE, sample, sample)
            if count := anchors[:, SAMPLE].searchsorted(sample, "right"):
                anchor_sample, anchor_time = anchors[count - 1].tolist()
        step_parts = (self.clock.up_to(sample + 1) if self.clock.earlier else self.clock).step_parts
        return TimedSample(
            sample, time_after(anchor_time, sample - anchor_sample, step_parts), anchor_sample, anchor_time
        )

    def time_of(self, sample: int) -> np.datetime64:
        return np.datetime64(min(max(self.timed_sample(int(sample)).time, -LATEST), LATEST), "ns")

    def times_of(self, samples: Ints) -> Ints:
        if self.clock.earlier:
            times = np.empty(len(samples), np.int64)
            eras = np.searchsorted([era.stop for era in self.clock.earlier], samples, "right")
            for _, rows, timeline in self._by_era(eras):
                times[rows] = timeline.times_of(samples[rows])
            return times
        anchors = self.anchors(SAMPLE, samples)
        firsts, times = anchors[(anchors[:, SAMPLE].searchsorted(samples, "right") - 1).clip(0)].T
        return time_after(times, samples - firsts, self.clock.step_parts)

    def samples_at(self, times: Ints) -> Ints:
        """Return the number of the first sample that was taken at or after each time."""
        if self.clock.earlier:
            samples = np.empty(len(times), np.int64)
            borders = [-(2**62), *(era.stop for era in self.clock.earlier), 2**62]
            eras = np.searchsorted([era.stop_time for era in self.clock.earlier], times)
            for era, rows, timeline in self._by_era(eras):
                samples[rows] = timeline.samples_at(times[rows]).clip(borders[era], borders[era + 1])
            return samples
        step_parts = self.clock.step_parts
        unit = step_parts[3]
        step = float(self.clock.step)
        anchors = self.anchors(TIME, np.concatenate([times - unit - 1, times + unit]))
        rows = (time_after(anchors[:, TIME], 0, step_parts).searchsorted(times) - 1).clip(0)
        firsts, anchor_times = anchors[rows].T
        # Floats round such times by up to a few thousand nanoseconds. So guess too few steps, and count up exactly.
        steps = np.floor((times - anchor_times.astype(np.float64) - 4096 - unit) / step).clip(-(2**62), 2**62)
        steps = steps.astype(np.int64)
        most = np.ceil((LATEST - anchor_times.astype(np.float64)) / step)  # from there on, a time may overflow
        while (is_early := (time_after(anchor_times, steps, step_parts) < times) & (steps < most)).any():
            steps += is_early
        return np.minimum(firsts + steps, np.append(anchors[1:, SAMPLE], 2**62)[rows])

    def _by_era(self, eras: Ints) -> Iterator[tuple[int, Ints, "Timeline"]]:
        """Given an era's number for each row, yield each number with its rows and a timeline of its step."""
        order = eras.argsort(kind="stable")
        numbers, firsts = np.unique(eras[order], return_index=True)
        for number, rows in zip(numbers.tolist(), np.split(order, firsts[1:]), strict=False):
            yield number, rows, Timeline(self.clock.in_era(number), self._anchors_near)

    def anchors(self, column: int, values: Ints) -> Ints:
        """Return the clock's start, and then the anchors that bear on these samples or times."""
        start = np.array([[0, self.clock.origin]])
        if not self._anchors_near or not len(values):
            return start
        return np.concatenate([start, self._anchors_near(column, int(values.min()), int(values.max()))])
