"""The starts that `every` allows: one in each period, such as the first sample of each day."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import lru_cache

import numpy as np

from lumberyard.arrays import Ints
from lumberyard.errors import InputError
from lumberyard.intervals import union
from lumberyard.snapshot.catalogue import Listing
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.times import DAY, SECOND, Moment, duration_of, zone_named
from lumberyard.timing.clock import LATEST
from lumberyard.timing.moments import Axis, Calendar, sample_number

MAX_STARTS = 20_000_000


def grid_places(
    snapshot: Snapshot, series: Iterable[tuple[Listing, range]], period: int | str, anchor: Moment | None
) -> Ints:
    """Periods of samples or of time count both ways from the anchor, or else from sample 0 or from midnight."""
    if snapshot.settings.whole:
        raise InputError("Whole series are compared from their first sample, so they take no 'every'.")
    places, room, calendar = [np.empty(0, np.int64)], MAX_STARTS, snapshot.calendar
    for listing, wanted in series:
        stored, axis = snapshot.range_of(listing.first_id), snapshot.axis_of(listing)
        held = range(max(stored.start, wanted.start), min(stored.stop, wanted.stop))
        if isinstance(period, int):
            origin = 0 if anchor is None else calendar.sample_at(anchor, axis)
            starts = _spaced(origin, period, held.start, held.stop, room)
        else:
            starts = _on_the_clock(calendar, axis, held, int(duration_of(period)), anchor, room)
        places.append(starts + listing.first_id * snapshot.pitch)
        room -= len(starts)
    return union(np.concatenate(places)[:, None] + np.arange(2))


def _on_the_clock(calendar: Calendar, axis: Axis, held: range, period: int, anchor: Moment | None, room: int) -> Ints:
    """The first sample from each tick on, unless a gap lies between them."""
    if (timeline := axis.timeline) is None:
        raise InputError(f"Series {axis.name!r} has no times. Give 'every' in samples, or build with a rate.")
    if not held:
        return np.empty(0, np.int64)
    first, last = timeline.times_of(np.array([held[0], held[-1]])).tolist()
    zone = calendar.zone_of(axis)
    if anchor is not None and (sample := sample_number(anchor)) is not None:
        origin = timeline.position(sample).time
    else:
        origin = calendar.time_of("1970-01-01" if anchor is None else anchor, axis)
    if abs(origin) > LATEST:
        origin %= period
    reach = int(timeline.clock.max_gap or timeline.clock.step + timeline.clock.precision + 1)
    if period % DAY:
        ticks = _spaced(origin, period, first - reach, last + 1, room)
    else:
        ticks = _days(origin, first, last, period // DAY, zone)
    starts = timeline.samples_at(ticks)
    return starts[(starts >= held.start) & (starts < held.stop) & (timeline.times_of(starts) - ticks < reach)]


@lru_cache(maxsize=16)
def _days(origin: int, first: int, last: int, days: int, zone: str) -> Ints:
    """Ticks at one time of day by the zone's clocks, from before `first` to after `last`."""
    local, period = datetime.fromtimestamp(origin // SECOND, zone_named(zone)), days * DAY
    numbers = range((first - origin) // period - 1, (last - origin) // period + 2)
    seconds = [int((local + timedelta(number * days)).timestamp()) for number in numbers]
    return np.array(seconds).clip(-LATEST // SECOND, LATEST // SECOND) * SECOND + origin % SECOND


def _spaced(origin: int, step: int, start: int, stop: int, room: int) -> Ints:
    first = min(start + (origin - start) % step, stop)
    if (count := len(range(first, stop, step))) > room:
        raise InputError(f"'every' allows over {MAX_STARTS:,} starts. Lengthen it, or choose fewer series or times.")
    return first + np.arange(count) * min(step, stop - first)
