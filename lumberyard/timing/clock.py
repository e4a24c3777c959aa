"""When a series' samples were taken.

A clock is a start and a step. Where the real times leave it, a *mark* pairs a sample's number with its time, and the
clock runs on from there. So a regular series has no marks, or one for each time its logger was restarted, and an
irregular series may have one for each sample.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from lumberyard.arrays import Ints
from lumberyard.compiled.jit import helper
from lumberyard.errors import InputError
from lumberyard.times import SECOND

SAMPLE, TIME = 0, 1  # the columns of marks
# Given a column and two values: the marks from the last at or below the first value to the first above the second.
MarksNear = Callable[[int, int, int], Ints]

LATEST = 9_214_646_400 * SECOND  # 2262-01-01


class Clock(NamedTuple):
    origin: int  # the time of sample 0
    samples: int  # taken in this many...
    seconds: int  # ...a fraction, so 30 Hz does not drift
    precision: int = 0  # if times were written too coarsely for the step, the unit of their last digit
    max_gap: int | None = None  # for an irregular series: the longest step that is no gap
    has_marks: bool = False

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
    def pace(self) -> tuple[int, int, int, int]:
        """For `time_after`: the step as a whole number and a fraction, and what to round to."""
        return *divmod(self.seconds * SECOND, self.samples), self.samples, self.precision or 1

    def check_range(self, length: int) -> None:
        if self.origin <= -LATEST or length * self.seconds * SECOND >= (LATEST - self.origin) * self.samples:
            raise InputError("The samples would fall outside the years 1678 to 2261. Check the rate and start.")


@helper
def time_after(time: Any, steps: Any, pace: tuple[int, int, int, int]) -> Any:
    """For numbers and for arrays, in Python and in kernels."""
    whole, numerator, denominator, unit = pace
    time = time + steps * whole
    if numerator:
        time = time + steps // denominator * numerator + steps % denominator * numerator // denominator
    return (time + unit // 2) // unit * unit if unit > 1 else time


class Position(NamedTuple):
    """A sample, and the mark that times it."""

    sample: int
    time: int
    mark_sample: int
    mark_time: int


class Timeline:
    """A clock with its marks."""

    def __init__(self, clock: Clock, marks_near: MarksNear | None = None) -> None:
        self.clock, self._marks_near = clock, marks_near if clock.has_marks else None

    def position(self, sample: int) -> Position:
        mark_sample, mark_time = 0, self.clock.origin
        if self._marks_near:
            marks = self._marks_near(SAMPLE, sample, sample)
            if count := marks[:, SAMPLE].searchsorted(sample, "right"):
                mark_sample, mark_time = marks[count - 1].tolist()
        return Position(sample, time_after(mark_time, sample - mark_sample, self.clock.pace), mark_sample, mark_time)

    def time_of(self, sample: int) -> np.datetime64:
        return np.datetime64(min(max(self.position(int(sample)).time, -LATEST), LATEST), "ns")

    def times_of(self, samples: Ints) -> Ints:
        marks = self.marks(SAMPLE, samples)
        firsts, times = marks[(marks[:, SAMPLE].searchsorted(samples, "right") - 1).clip(0)].T
        return time_after(times, samples - firsts, self.clock.pace)

    def samples_at(self, times: Ints) -> Ints:
        """The number of the first sample taken at or after each time."""
        pace, step = self.clock.pace, float(self.clock.step)
        marks = self.marks(TIME, np.concatenate([times - pace[3] - 1, times + pace[3]]))
        rows = (time_after(marks[:, TIME], 0, pace).searchsorted(times) - 1).clip(0)
        firsts, anchors = marks[rows].T
        steps = np.floor((times - anchors.astype(np.float64) - 4096 - pace[3]) / step).clip(-(2**62), 2**62)
        steps = steps.astype(np.int64)
        while (is_early := time_after(anchors, steps, pace) < times).any():
            steps += is_early
        return np.minimum(firsts + steps, np.append(marks[1:, SAMPLE], 2**62)[rows])

    def marks(self, column: int, values: Ints) -> Ints:
        """Those that bear on these samples or times, after the clock's own start."""
        start = np.array([[0, self.clock.origin]])
        if not self._marks_near or not len(values):
            return start
        return np.concatenate([start, self._marks_near(column, int(values.min()), int(values.max()))])
