"""How incoming samples join a stored series."""

import logging
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from lumberyard import intervals
from lumberyard.arrays import Array, Ints
from lumberyard.errors import InputError
from lumberyard.lazy import Values, count_below, end_to_end, item
from lumberyard.series import Series
from lumberyard.snapshot.catalogue import Listing
from lumberyard.snapshot.reading import read_stretch
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.times import duration_text, iso_text
from lumberyard.timing.clock import Clock, Timeline
from lumberyard.timing.holes import filled, with_room_for_nan
from lumberyard.timing.numbering import Numbering
from lumberyard.timing.placing import Placed, Placer, times_of
from lumberyard.timing.steps import SETTLED, clock_for, started_at
from lumberyard.write.late import Late, count_late, sort_out, stored_from
from lumberyard.write.refusals import RefusedRowsError

_log = logging.getLogger("lumberyard")
_ROWS_TO_JUDGE = 8  # fewer say little about their step


@dataclass
class Extension:
    placed: Placed
    stretches: list[tuple[int, Values]]  # each one's first sample, and its samples
    replaced: Ints = field(default_factory=lambda: np.empty((0, 2), np.int64))  # stored samples that give way
    renumbered_from: int | None = None
    skipped: int = 0


def extend(snapshot: Snapshot, listing: Listing, series: Series, placer: Placer, is_resampled: bool) -> Extension:
    timeline = snapshot.timeline_of(listing)
    if timeline is None and series.is_dated:
        raise InputError(
            f"Series {listing.name!r} was made without times. Leave out the start, pass over the file's times with "
            "--time-column none, or use another series with --name."
        )
    if timeline:
        _check_step(listing, timeline.clock, series)
    if timeline and series.is_dated and len(series.values):
        extension = _by_time(snapshot, listing, timeline, series, placer, is_resampled)
    else:
        placed = Placed(listing.clock, Numbering.consecutive(listing.length, len(series.values)))
        extension = Extension(placed, list(placer.stretches(series.values, placed)))
    longest = placer.longest_filled(listing.clock)
    if longest and extension.renumbered_from is None and not snapshot.settings.bandpass:
        _fill_seam(snapshot, listing, extension, longest)
    return extension


def _check_step(listing: Listing, clock: Clock, series: Series) -> None:
    if not clock.is_regular:
        return
    if series.rate is not None:
        step, fits = Clock.of(series.rate).step, abs(series.rate / clock.rate - 1) < Fraction(1, 10_000)
    elif series.times is not None and min(len(series.times), listing.length) >= _ROWS_TO_JUDGE:
        own = clock_for(series.times)
        step, ratio = own.step, own.step / clock.step
        fits = ratio > 0.75 and (not own.is_regular or abs(ratio / round(ratio) - 1) < 0.05)
        if fits and own.is_regular and round(ratio) > 1:
            _log.warning("%r: the new rows are %d steps apart, which leaves holes.", listing.name, round(ratio))
    else:
        return
    if not fits:
        raise InputError(
            f"Series {listing.name!r} has a step of {duration_text(clock.step)}, and the new data one of "
            f"{duration_text(step)}. Add --resample {duration_text(clock.step)}, or use another series with --name."
        )


def _by_time(
    snapshot: Snapshot, listing: Listing, timeline: Timeline, series: Series, placer: Placer, is_resampled: bool
) -> Extension:
    times, values, clock = times_of(series), series.values, timeline.clock
    end = timeline.position(listing.length - 1) if listing.length else None
    if snapshot.settings.bandpass and end and item(times, 0) <= end.time:
        raise RefusedRowsError(
            f"Series {listing.name!r} is stored filtered up to {iso_text(end.time)}, so earlier samples can be neither "
            "compared nor added. Leave them out.",
            np.asarray(times[: count_below(times, end.time + 1)]),
        )
    rows = count_late(times, end.time, listing, clock) if end else 0
    late = sort_out(snapshot, listing, timeline, times[:rows], values[:rows], is_resampled)
    times, values = times[rows:], values[rows:]
    rest = Series(listing.name, values, times)
    if (listing.length < SETTLED if series.rate is None else listing.length == 1) and (len(times) or len(late.times)):
        again = _with_another_clock(snapshot, listing, timeline, late, rest, placer)
        if again:
            return again
    if len(late.samples) and late.samples.min() < 0:
        return _renumbered(snapshot, listing, timeline, late, rest, placer)

    placed = placer.after(end, times, clock) if len(times) else Placed(clock, Numbering.consecutive(listing.length, 0))
    extension = Extension(placed, list(placer.stretches(values, placed)) if len(times) else [], skipped=late.skipped)
    if len(late.samples):
        extension.replaced = holes = intervals.union(late.samples[:, None] + np.arange(2))
        parts = np.split(late.values, np.diff(holes).cumsum()[:-1])
        extension.stretches[:0] = zip(holes[:, 0].tolist(), parts, strict=True)
    return extension


def _renumbered(
    snapshot: Snapshot, listing: Listing, timeline: Timeline, late: Late, rest: Series, placer: Placer
) -> Extension:
    """A sample for which no number is free moves all that follow, so the series is written again from there."""
    clock, held = timeline.clock, snapshot.range_of(listing.first_id)
    first = int(timeline.samples_at(late.times[:1])[0])
    # In a hole, the sample before would be one that has no real time.
    before = snapshot.held_by(listing.first_id)
    first = min(first, int(before[before[:, 0] < first][-1, 1])) if held and first > held.start else 0
    times, values = _merged(*stored_from(snapshot, listing, timeline, first), late, rest)
    _log.warning("%r: late samples move the starts from %s on.", listing.name, f"{first:,}")
    clock = clock if first else started_at(clock, times)
    placed = placer.after(timeline.position(first - 1) if first else None, times, clock)
    stretches = list(placer.stretches(values, placed))
    return Extension(placed, stretches, np.array([[first, listing.length]]), first, late.skipped)


def _with_another_clock(
    snapshot: Snapshot, listing: Listing, timeline: Timeline, late: Late, rest: Series, placer: Placer
) -> Extension | None:
    """A series' first few rows may mislead. So it starts again, if all its rows now suggest another clock."""
    old, held = timeline.clock, snapshot.range_of(listing.first_id)
    if snapshot.settings.bandpass or not held or held.start:
        return None
    old_times, old_values = stored_from(snapshot, listing, timeline, 0)
    inferred = clock_for(old_times)
    if old.is_regular and not inferred.is_regular:  # its rate was stated, or it has settled
        return None
    times, values = _merged(old_times, old_values, late, rest)
    clock = clock_for(times, max_gap=placer.max_gap or (None if old.max_gap == inferred.max_gap else old.max_gap))
    if (clock.rate, clock.precision, clock.max_gap) == (old.rate, old.precision, old.max_gap):
        return None
    placed = placer.after(None, times, clock)
    return Extension(placed, list(placer.stretches(values, placed)), np.array([[0, listing.length]]), 0, late.skipped)


def _merged(old_times: Ints, old_values: Array, late: Late, rest: Series) -> tuple[Values, Values]:
    is_kept = np.isfinite(old_values) | ~np.isin(old_times, late.times[late.samples >= 0])
    mixed = np.concatenate([old_times[is_kept], late.times])
    order = mixed.argsort(kind="stable")
    values = np.concatenate([old_values[is_kept], late.values])[order]
    return end_to_end([mixed[order], times_of(rest)]), end_to_end([values, rest.values])


def _fill_seam(snapshot: Snapshot, listing: Listing, extension: Extension, longest: int) -> None:
    """Fill the hole, if it is short, between the last stored sample and the first new one."""
    held = snapshot.range_of(listing.first_id)
    row = next((row for row, (start, _) in enumerate(extension.stretches) if start >= listing.length), None)
    if row is None or not held:
        return
    start, values = extension.stretches[row]
    first = max(start - longest - 1, held.start, int(extension.replaced[:, 1].max(initial=0)))
    tail = read_stretch(snapshot, listing.first_id, min(first, held.stop), held.stop)
    if not len(present := np.flatnonzero(np.isfinite(tail))):
        return
    last = first + int(present[-1])
    bridge = np.full(start - last, np.nan, with_room_for_nan(values.dtype))
    bridge[0] = tail[present[-1]]
    stored_breaks = snapshot.breaks - listing.first_id * snapshot.pitch
    breaks = np.append(stored_breaks[stored_breaks < listing.length], extension.placed.numbering.breaks)
    if len(bridge) > 1 or values.dtype.kind == "f":
        extension.stretches[row] = last + 1, filled(end_to_end([bridge, values]), longest, breaks - last)[1:]
        extension.replaced = intervals.union(np.vstack([extension.replaced, [last + 1, listing.length]]))
