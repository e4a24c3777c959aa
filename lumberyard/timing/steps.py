"""Inferring a clock from a column of times."""

import math
from fractions import Fraction

import numpy as np

from lumberyard._util.arrays import Array, Ints
from lumberyard._util.lazy import CHUNK, Values, item
from lumberyard._util.times import SECOND, exact_rate
from lumberyard.timing.clock import Clock, time_after

SETTLED = 32  # samples. A shorter series may yet get another clock, so it keeps its times unrounded.
GAP_STEPS = 10  # median steps: an irregular series' `max_gap`, unless it is given one

_REGULAR_SHARE = 0.9  # of the steps must be equal in a regular series
_FEW_STEPS = 100
_STRAY_SHARE = 0.1  # of a step
_MICROSECOND = 1000
_LONGEST = 2**63 - 1  # nanoseconds, which is 292 years


def steps_between(times: Ints) -> Ints:
    """Return the step from each time to the next, for times that never fall. One too long for int64 is its maximum."""
    steps = np.subtract(times[1:], times[:-1], dtype=np.int64)
    steps[steps < 0] = _LONGEST
    return steps


def clock_for(times: Values, rate: Fraction | None = None, max_gap: int | None = None) -> Clock:
    """Return the clock of times that never fall. If their source states a `rate`, they count as regular."""
    first = item(times, 0)
    if rate is not None:
        return Clock.of(rate, first)
    steps = _sampled_steps(times)
    forward = steps[steps > 0]
    if not len(forward):
        return Clock(first, 1, 1, max_gap=max_gap or GAP_STEPS * SECOND)
    lower, middle = _middle_two(forward)
    unit = _unit_written(forward, first, middle)
    is_equal = _equal_steps(steps, middle, unit)
    equal = steps[is_equal]
    if len(equal) + _steps_beside_strays(steps, is_equal, middle) < _REGULAR_SHARE * len(steps):
        longest_step = max_gap or min(GAP_STEPS * (lower + middle) // 2, 2**62)
        return Clock.of(_rate_of(middle), first)._replace(max_gap=longest_step)
    if not np.count_nonzero(equal != middle):
        return Clock.of(_rate_of(middle), first)
    # The rounding errors in a run of steps cancel, but for one unit.
    runs = int(np.count_nonzero(is_equal[1:] > is_equal[:-1])) + 1 + (len(times) - 1) // CHUNK
    step = _simplest(middle + Fraction(int((equal - middle).sum()), len(equal)), Fraction(unit * runs, len(equal)))
    clock = Clock.of(_rate_of(step), first)
    is_rounded = unit < SECOND and step > 2 * unit and len(times) >= SETTLED
    return started_at(clock._replace(precision=unit), times) if is_rounded else clock


def _sampled_steps(times: Values) -> Ints:
    """Return all the steps or, of over a million times, runs of steps from all parts."""
    if len(times) <= CHUNK:
        return steps_between(np.asarray(times))
    run = max(CHUNK // math.ceil(len(times) / CHUNK), 1000)
    runs = (np.asarray(times[first : first + run + 1]) for first in range(0, len(times), CHUNK))
    return np.concatenate([*map(steps_between, runs)])


def _middle_two(steps: Ints) -> list[int]:
    """Return the two steps whose mean is the median."""
    rows = [(len(steps) - 1) // 2, len(steps) // 2]
    return np.sort(steps)[rows].tolist()


def _unit_written(steps: Ints, first: int, typical: int) -> int:
    """Return the unit of the times' last digit, up to a second. Below a microsecond, digits are mostly float noise."""
    common = math.gcd(int(np.gcd.reduce(steps[:10_000])), first, SECOND)
    unit = 1
    while common % (10 * unit) == 0 or 10 * unit <= min(_MICROSECOND, typical // 100):
        unit *= 10
    return unit


def _equal_steps(steps: Ints, typical: int, unit: int) -> Array:
    """Return whether each step equals the typical one, allowing for times that were rounded to `unit`.

    A rounded step takes two neighbouring values. A step of one unit cannot have been rounded.
    """
    if typical < 2 * unit:
        return steps == typical
    lower, upper = ((steps >= low) & (steps - unit <= low) for low in (typical - unit, typical))
    return lower | upper if typical >= 100 * unit else max(lower, upper, key=np.count_nonzero)


def _steps_beside_strays(steps: Ints, is_equal: Array, typical: int) -> int:
    """Count the steps to and from rows that are a little off a short series' grid, as a late scrape is.

    A long series shows how rare those are. In a short one, two of them by chance would decide that it is irregular.
    """
    if len(steps) >= _FEW_STEPS or is_equal.all():
        return 0
    may_count = is_equal | (np.abs(steps - typical) <= 2 * _STRAY_SHARE * typical)
    if np.count_nonzero(may_count) < _REGULAR_SHARE * len(steps):  # no count could make the series regular
        return 0
    count = run = error = 0
    for step in np.where(is_equal, typical, steps).tolist():
        error += step - typical
        run += 1
        if step == typical or abs(error) > _STRAY_SHARE * typical:  # the grid itself has moved
            run = error = 0
        elif not error:
            count += run
            run = 0
    return count


def _simplest(step: Fraction, error: Fraction) -> Fraction:
    """Return a simple fraction of a second that lies within `error` of the step."""
    for denominator in (2**power for power in range(30)):
        near = (step / SECOND).limit_denominator(denominator) * SECOND
        if abs(near - step) < error:
            return near
    return step


def _rate_of(step: Fraction | int) -> Fraction:
    rate = Fraction(SECOND, step)
    return rate if rate.numerator <= SECOND else exact_rate(rate)


def started_at(clock: Clock, times: Values) -> Clock:
    """Return the clock with an origin from which, once rounded as these times were, it gives them back."""
    head = np.asarray(times[:1000])
    unit = clock.precision or 1
    on_its_grid = clock.origin + int(round((int(head[0]) - clock.origin) / clock.step) * clock.step)
    if on_its_grid != head[0] and time_after(on_its_grid, 0, clock.step_parts) == head[0]:
        return clock._replace(origin=on_its_grid, has_anchors=False)
    errors = head - time_after(head[0], np.arange(len(head)), clock._replace(precision=0).step_parts)
    shift = int(np.clip(errors[np.abs(errors) < unit].mean(), -((unit - 1) // 2), (unit - 1) // 2))
    return clock._replace(origin=int(head[0]) + shift, has_anchors=False)
