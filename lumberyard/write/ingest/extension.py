"""How incoming samples join a stored series."""

import logging
from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Array, Ints
from lumberyard._util.lazy import Values, count_below, end_to_end, item
from lumberyard._util.times import duration_text, iso_text
from lumberyard.errors import InputError
from lumberyard.series import Series
from lumberyard.snapshot.catalogue import Listing
from lumberyard.snapshot.samples import read_stretch
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.timing.changes import PROOF, Change, changes_of_step
from lumberyard.timing.clock import Clock, Timeline
from lumberyard.timing.holes import filled, with_room_for_nan
from lumberyard.timing.numberer import Numbered, Numberer, times_of
from lumberyard.timing.numbering import Numbering
from lumberyard.timing.repeats import restored
from lumberyard.timing.steps import SETTLED, clock_for, started_at
from lumberyard.write.ingest.continuation import Continuation, continuation
from lumberyard.write.ingest.late import NOTHING_LATE, Late, count_late, sort_out, stored_from
from lumberyard.write.ingest.refusals import RefusedRowsError

_log = logging.getLogger("lumberyard")
_ROWS_TO_JUDGE = 8  # fewer say little about their step
_SAME_RATE = Fraction(1, 10_000)  # stated rates that differ by a smaller share


@dataclass
class Extension:
    numbered: Numbered
    stretches: list[tuple[int, Values]]  # each one's first sample, and its samples
    replaced: Ints = field(default_factory=lambda: np.empty((0, 2), np.int64))  # stored samples that give way
    renumbered_from: int | None = None
    skipped: int = 0


def extend(snapshot: Snapshot, listing: Listing, series: Series, numberer: Numberer, is_resampled: bool) -> Extension:
    timeline = snapshot.timeline_of(listing)
    if timeline is None and series.is_dated:
        raise InputError(
            f"Series {listing.name!r} was made without times. Leave out the start, pass over the file's times with "
            "--time-column none, or use another series with --name."
        )
    if timeline and (snapshot.settings.bandpass or not series.is_dated):
        _check_step(listing, timeline.clock, series)
    if timeline and series.is_dated and len(series.values):
        extension = _by_time(snapshot, listing, timeline, series, numberer, is_resampled)
        _log_change(listing, extension.numbered.clock)
    else:
        numbered = Numbered(listing.clock, Numbering.consecutive(listing.length, len(series.values)))
        extension = Extension(numbered, list(numberer.stretches(series.values, numbered)))
        if timeline:
            end = timeline.position(listing.length)
            timeline.clock.check_range(numbered.numbering.stop, (end.anchor_sample, end.anchor_time))
    longest = numberer.longest_filled(listing.clock)
    if longest and extension.renumbered_from is None and not snapshot.settings.bandpass:
        _fill_seam(snapshot, listing, extension, longest)
    return extension


def _log_change(listing: Listing, clock: Clock | None) -> None:
    if clock and listing.clock and len(clock.earlier) > len(listing.clock.earlier):
        before, now = (duration_text(own.step) for own in (clock.in_era(len(clock.earlier) - 1), clock))
        when = iso_text(clock.earlier[-1].stop_time)
        _log.warning("%r changes its step from %s to %s at %s.", listing.name, before, now, when)


def _states_other_rate(series: Series, clock: Clock) -> bool:
    return series.rate is not None and clock.is_regular and abs(series.rate / clock.rate - 1) >= _SAME_RATE


def _check_step(listing: Listing, clock: Clock, series: Series) -> None:
    """Refuse another step, for a series that cannot change it: it is band-passed, or the new rows have no times."""
    if series.rate is not None:
        step = Clock.of(series.rate).step
        fits = not _states_other_rate(series, clock)
    elif series.times is not None and len(series.times) >= _ROWS_TO_JUDGE:
        own = clock_for(series.times)
        step = own.step
        ratio = own.step / clock.step
        fits = ratio > 0.75 and (not own.is_regular or abs(ratio - 1) < 0.05)
    else:
        return
    if not fits:
        remedy = f"Add --resample {duration_text(clock.step)}" if series.is_dated else "Give the new data's --start"
        raise InputError(
            f"Series {listing.name!r} has a step of {duration_text(clock.step)}, and the new data one of "
            f"{duration_text(step)}. {remedy}, or use another series with --name."
        )


def _by_time(
    snapshot: Snapshot, listing: Listing, timeline: Timeline, series: Series, numberer: Numberer, is_resampled: bool
) -> Extension:
    times = times_of(series)
    clock = timeline.clock
    end = timeline.position(listing.length - 1) if listing.length else None
    if snapshot.settings.bandpass and end and item(times, 0) <= end.time:
        raise RefusedRowsError(
            f"Series {listing.name!r} is stored filtered up to {iso_text(end.time)}, so earlier samples can be neither "
            "compared nor added. Leave them out.",
            np.asarray(times[: count_below(times, end.time + 1)]),
        )
    count = count_late(times, end.time, listing, clock) if end else 0
    late = NOTHING_LATE
    rest = series if series.times is not None else replace(series, times=times)
    if count:
        early = replace(series, times=times[:count], values=series.values[:count])
        late = _sorted_out(snapshot, listing, timeline, early, numberer, is_resampled)
        rest = replace(series, times=times[count:], values=series.values[count:])

    next_rows = continuation(
        snapshot, listing, timeline, end, rest, numberer.scratch, may_look_back=not len(late.times)
    )
    is_young = listing.length < SETTLED if series.rate is None else listing.length == 1
    if (is_young or next_rows.was_idle) and (len(rest.values) or len(late.times)):
        again = _with_another_clock(snapshot, listing, timeline, late, rest, numberer)
        if again:
            return again
    # If all of a series was trimmed, older rows begin it anew, or it would end in a hole.
    if len(late.samples) and (late.samples.min() < 0 or not snapshot.range_of(listing.first_id)):
        return _renumbered(snapshot, listing, timeline, late, next_rows, numberer, series.rate is None)

    after, times, values, clock, changes, _ = next_rows
    if len(times) and series.rate and _states_other_rate(series, clock):
        numbered = numberer.with_era(numberer.after(after, times[:0], clock), times, clock_for(times, series.rate))
    else:
        numbered = numberer.after(after, times, clock, changes)
    if len(values) != len(rest.values):
        numbered = Numbered(numbered.clock, numbered.numbering._replace(restored=values))
    extension = Extension(
        numbered, list(numberer.stretches(values, numbered)) if len(times) else [], skipped=late.skipped
    )
    if after and after != end:
        extension.renumbered_from = after.sample + 1
        extension.replaced = np.array([[after.sample + 1, listing.length]])
    if len(late.samples):
        extension.replaced = holes = intervals.union(late.samples[:, None] + np.arange(2))
        parts = np.split(late.values, np.diff(holes).cumsum()[:-1])
        extension.stretches[:0] = zip(holes[:, 0].tolist(), parts, strict=True)
    return extension


def _sorted_out(
    snapshot: Snapshot, listing: Listing, timeline: Timeline, rows: Series, numberer: Numberer, is_resampled: bool
) -> Late:
    """Return the late rows that are new. A collector's get their repeats back, unless stored samples lie among them."""
    late = sort_out(snapshot, listing, timeline, rows, is_resampled)
    if not rows.omits_repeats or len(late.times) < 2:
        return late
    first, last = timeline.samples_at(late.times[[0, -1]]).tolist()
    clock = timeline.clock.up_to(max(first, 0) + 1)
    if not clock.is_regular or np.isfinite(stored_from(snapshot, listing, timeline, first, last)[1]).any():
        return late
    step = float(clock.step)
    changes = [Change(0, step), *changes_of_step(late.times, step, True, late.values)]
    times, values, _ = restored(late.times, late.values, changes, numberer.scratch, 0, False)
    with_repeats = sort_out(snapshot, listing, timeline, Series(listing.name, values, times), False)
    return with_repeats._replace(skipped=late.skipped)


def _renumbered(
    snapshot: Snapshot,
    listing: Listing,
    timeline: Timeline,
    late: Late,
    rest: Continuation,
    numberer: Numberer,
    may_change_step: bool,
) -> Extension:
    """A sample for which no number is free moves all that follow, so the series is written again from there."""
    held = snapshot.range_of(listing.first_id)
    first = int(timeline.samples_at(late.times[:1])[0])
    # The late rows may disprove a change of step just before them.
    first = min([first, *(era.stop for era in timeline.clock.earlier if era.stop >= first - PROOF)])
    # In a hole, the sample before would be one that has no real time.
    before = snapshot.held_by(listing.first_id)
    first = min(first, int(before[before[:, 0] < first][-1, 1])) if held and first > held.start else 0
    times, values = _merged(*stored_from(snapshot, listing, timeline, first), late, rest.times, rest.values)
    _log.warning("%r: late samples move the starts from %s on.", listing.name, f"{first:,}")
    clock = rest.clock.up_to(first or held.start + 1)
    had_changes = clock.earlier != rest.clock.earlier
    changes = []
    if may_change_step or had_changes:
        changes = changes_of_step(times, float(clock.step), clock.is_regular or had_changes)
    if not first:
        clock = started_at(clock._replace(earlier=()), times)
    numbered = numberer.after(timeline.position(first - 1) if first else None, times, clock, changes)
    stretches = list(numberer.stretches(values, numbered))
    return Extension(numbered, stretches, np.array([[first, listing.length]]), first, late.skipped)


def _with_another_clock(
    snapshot: Snapshot, listing: Listing, timeline: Timeline, late: Late, rest: Series, numberer: Numberer
) -> Extension | None:
    """Few or idle first rows may mislead. So a series starts again, if all its rows now suggest another clock."""
    old = timeline.clock
    held = snapshot.range_of(listing.first_id)
    is_young = listing.length < SETTLED
    if snapshot.settings.bandpass or not held or old.earlier or (is_young and held.start):
        return None
    old_times, old_values = stored_from(snapshot, listing, timeline, 0)
    inferred = clock_for(old_times)
    if is_young and old.is_regular and not inferred.is_regular:  # its rate was stated
        return None
    times, values = _merged(old_times, old_values, late, times_of(rest), rest.values)
    max_gap = numberer.max_gap or (old.max_gap if is_young and old.max_gap != inferred.max_gap else None)
    if rest.omits_repeats and not max_gap:
        numbered = numberer.with_repeats(times, values, old, len(old_times))
    else:
        numbered = numberer.from_start(times, max_gap)
    new = numbered.clock
    assert new
    if (new.rate, new.precision, new.max_gap, new.earlier) == (old.rate, old.precision, old.max_gap, ()):
        return None
    return Extension(
        numbered, list(numberer.stretches(values, numbered)), np.array([[0, listing.length]]), 0, late.skipped
    )


def _merged(old_times: Ints, old_values: Array, late: Late, times: Values, values: Values) -> tuple[Values, Values]:
    """Return the times and values of the stored rows and the late ones in order, and then of the rest."""
    is_kept = ~np.isin(old_times, late.times[late.samples >= 0])
    mixed = np.concatenate([old_times[is_kept], late.times])
    order = mixed.argsort(kind="stable")
    merged = np.concatenate([old_values[is_kept], late.values])[order]
    return end_to_end([mixed[order], times]), end_to_end([merged, values])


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
    stored_breaks = snapshot.breaks - listing.first_id * snapshot.series_spacing
    breaks = np.append(stored_breaks[stored_breaks < listing.length], extension.numbered.numbering.breaks)
    if len(bridge) > 1 or values.dtype.kind == "f":
        extension.stretches[row] = last + 1, filled(end_to_end([bridge, values]), longest, breaks - last)[1:]
        extension.replaced = intervals.union(np.vstack([extension.replaced, [last + 1, listing.length]]))
