"""The starts that `every` allows: one in each period, such as the first sample of each day."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import lru_cache

import numpy as np

from lumberyard._util.arrays import Ints
from lumberyard._util.intervals import union
from lumberyard._util.times import DAY, SECOND, Moment, duration_of, zone_named
from lumberyard.errors import InputError
from lumberyard.snapshot.catalogue import Listing
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.timing.clock import LATEST
from lumberyard.timing.moments import Axis, Calendar, sample_number

MAX_STARTS = 20_000_000


def period_starts(
    snapshot: Snapshot, series: Iterable[tuple[Listing, range]], period: int | str, origin: Moment | None
) -> Ints:
    """Return the global offsets at which periods start, counted both ways from the origin, sample 0 or midnight."""
    if snapshot.settings.whole:
        raise InputError("Whole series are compared from their first sample, so they take no 'every'.")
    global_offsets = [np.empty(0, np.int64)]
    room = MAX_STARTS
    calendar = snapshot.calendar
    for listing, wanted in series:
        stored = snapshot.range_of(listing.first_id)
        axis = snapshot.axis_of(listing)
        held = range(max(stored.start, wanted.start), min(stored.stop, wanted.stop))
        if isinstance(period, int):
            first_tick = 0 if origin is None else calendar.sample_at(origin, axis)
            starts = _spaced(first_tick, period, held.start, held.stop, room)
        else:
            starts = _on_the_clock(calendar, axis, held, int(duration_of(period)), origin, room)
        global_offsets.append(starts + listing.first_id * snapshot.series_spacing)
        room -= len(starts)
    return union(np.concatenate(global_offsets)[:, None] + np.arange(2))


def _on_the_clock(calendar: Calendar, axis: Axis, held: range, period: int, origin: Moment | None, room: int) -> Ints:
    """The first sample from each tick on, unless a gap lies between them."""
    if (timeline := axis.timeline) is None:
        raise InputError(f"Series {axis.name!r} has no times. Give 'every' in samples, or build with a rate.")
    if not held:
        return np.empty(0, np.int64)
    first, last = timeline.times_of(np.array([held[0], held[-1]])).tolist()
    zone = calendar.zone_of(axis)
    if origin is not None and (sample := sample_number(origin)) is not None:
        first_tick = timeline.position(sample).time
    else:
        first_tick = calendar.time_of("1970-01-01" if origin is None else origin, axis)
    if abs(first_tick) > LATEST:
        first_tick %= period
    eras = timeline.clock.eras(held)
    longest_steps = np.array([int(clock.max_gap or clock.step + clock.precision + 1) for _, clock in eras])
    if period % DAY:
        ticks = _spaced(first_tick, period, first - int(longest_steps[0]), last + 1, room)
    else:
        ticks = _days(first_tick, first, last, period // DAY, zone)
    starts = timeline.samples_at(ticks)
    longest_step = longest_steps[np.searchsorted([samples.stop for samples, _ in eras[:-1]], starts, "right")]
    return starts[(starts >= held.start) & (starts < held.stop) & (timeline.times_of(starts) - longest_step < ticks)]


@lru_cache(maxsize=16)
def _days(first_tick: int, first: int, last: int, days: int, zone: str) -> Ints:
    """Ticks at one time of day by the zone's clocks, from before `first` to after `last`."""
    local = datetime.fromtimestamp(first_tick // SECOND, zone_named(zone))
    period = days * DAY
    numbers = range((first - first_tick) // period - 1, (last - first_tick) // period + 2)
    seconds = [int((local + timedelta(number * days)).timestamp()) for number in numbers]
    return np.array(seconds).clip(-LATEST // SECOND, LATEST // SECOND) * SECOND + first_tick % SECOND


def _spaced(first_tick: int, step: int, start: int, stop: int, room: int) -> Ints:
    first = min(start + (first_tick - start) % step, stop)
    if (count := len(range(first, stop, step))) > room:
        raise InputError(f"'every' allows over {MAX_STARTS:,} starts. Lengthen it, or choose fewer series or times.")
    return first + np.arange(count) * min(step, stop - first)
