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
from lumberyard.timing.clock import Clock
from lumberyard.timing.holes import filled, with_room_for_nan
from lumberyard.timing.numberer import Numbered, Numberer, times_of
from lumberyard.timing.numbering import Numbering
from lumberyard.timing.repeats import restored
from lumberyard.timing.steps import SETTLED, clock_for, started_at
from lumberyard.write.ingest.continuation import Continuation, continuation
from lumberyard.write.ingest.late import NOTHING_LATE, Late, count_late, new_among_late
from lumberyard.write.ingest.refusals import RefusedRowsError
from lumberyard.write.ingest.stored import StoredSeries

_log = logging.getLogger("lumberyard")
_ROWS_TO_JUDGE = 8  # fewer say little about their step
_SAME_RATE = Fraction(1, 10_000)  # stated rates that differ by a smaller share count as one


@dataclass
class Extension:
    """What one series gains and loses."""

    numbered: Numbered
    stretches: list[tuple[int, Values]]  # each one's first sample, and its samples
    replaced: Ints = field(default_factory=lambda: np.empty((0, 2), np.int64))  # ranges of stored samples to drop
    renumbered_from: int | None = None  # the sample from which the stored anchors and breaks no longer hold
    skipped: int = 0  # rows that were stored already


def extend(snapshot: Snapshot, listing: Listing, series: Series, numberer: Numberer, is_resampled: bool) -> Extension:
    """Return how new rows join a stored series: by their times if they have any, and otherwise at its end."""
    timeline = snapshot.timeline_of(listing)
    if timeline is None and series.is_dated:
        raise InputError(
            f"Series {listing.name!r} was made without times. Leave out the start, pass over the file's times with "
            "--time-column none, or use another series with --name."
        )
    if timeline and (snapshot.settings.bandpass or not series.is_dated):
        _check_step(listing, timeline.clock, series)
    if timeline and series.is_dated and len(series.values):
        extension = _extend_by_time(StoredSeries(snapshot, listing, timeline), series, numberer, is_resampled)
        _log_change(listing, extension.numbered.clock)
    else:
        numbered = Numbered(listing.clock, Numbering.consecutive(listing.length, len(series.values)))
        extension = Extension(numbered, list(numberer.stretches(series.values, numbered)))
        if timeline:
            end = timeline.timed_sample(listing.length)
            timeline.clock.check_range(numbered.numbering.stop, (end.anchor_sample, end.anchor_time))
    longest = numberer.longest_filled(listing.clock)
    if longest and extension.renumbered_from is None and not snapshot.settings.bandpass:
        _fill_hole_at_end(snapshot, listing, extension, longest)
    return extension


def _log_change(listing: Listing, clock: Clock | None) -> None:
    if clock and listing.clock and len(clock.earlier) > len(listing.clock.earlier):
        before = duration_text(clock.in_era(len(clock.earlier) - 1).step)
        now = duration_text(clock.step)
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
        new_clock = clock_for(series.times)
        step = new_clock.step
        ratio = new_clock.step / clock.step
        fits = ratio > 0.75 and (not new_clock.is_regular or abs(ratio - 1) < 0.05)
    else:
        return
    if not fits:
        remedy = f"Add --resample {duration_text(clock.step)}" if series.is_dated else "Give the new data's --start"
        raise InputError(
            f"Series {listing.name!r} has a step of {duration_text(clock.step)}, and the new data one of "
            f"{duration_text(step)}. {remedy}, or use another series with --name."
        )


def _extend_by_time(stored: StoredSeries, series: Series, numberer: Numberer, is_resampled: bool) -> Extension:
    snapshot, listing, timeline = stored
    times = times_of(series)
    end = timeline.timed_sample(listing.length - 1) if listing.length else None
    if snapshot.settings.bandpass and end and item(times, 0) <= end.time:
        raise RefusedRowsError(
            f"Series {listing.name!r} is stored filtered up to {iso_text(end.time)}, so earlier samples can be neither "
            "compared nor added. Leave them out.",
            np.asarray(times[: count_below(times, end.time + 1)]),
        )

    # Split the rows at the stored end.
    late_count = count_late(times, end.time, listing, timeline.clock) if end else 0
    late = NOTHING_LATE
    rest = series if series.times is not None else replace(series, times=times)
    if late_count:
        late_rows = replace(series, times=times[:late_count], values=series.values[:late_count])
        late = _new_late_rows(stored, late_rows, numberer, is_resampled)
        rest = replace(series, times=times[late_count:], values=series.values[late_count:])
    next_rows = continuation(stored, end, rest, numberer.scratch, may_look_back=not len(late.times))

    # In two rare cases, stored samples get new numbers.
    is_young = listing.length < SETTLED if series.rate is None else listing.length == 1
    if (is_young or next_rows.was_idle) and (len(rest.values) or len(late.times)):
        restarted = _with_another_clock(stored, late, rest, numberer)
        if restarted:
            return restarted
    # If all of a series was trimmed, older rows begin it anew, or it would end in a hole.
    if len(late.samples) and (late.samples.min() < 0 or not stored.samples):
        return _renumbered(stored, late, next_rows, numberer, may_change_step=series.rate is None)

    # Otherwise the rest follows the end, and the late rows fill holes.
    after, times, values, clock, changes, _ = next_rows
    if len(times) and series.rate and _states_other_rate(series, clock):
        numbered = numberer.with_era(numberer.after(after, times[:0], clock), times, clock_for(times, series.rate))
    else:
        numbered = numberer.after(after, times, clock, changes)
    if len(values) != len(rest.values):
        numbered = Numbered(numbered.clock, numbered.numbering._replace(restored=values))
    stretches = list(numberer.stretches(values, numbered)) if len(times) else []
    extension = Extension(numbered, stretches, skipped=late.skipped)
    if after and after != end:  # the last stored samples move to a new era, which they never do beside late rows
        extension.renumbered_from = after.sample + 1
        extension.replaced = np.array([[after.sample + 1, listing.length]])
    if len(late.samples):
        holes = intervals.union(late.samples[:, None] + np.arange(2))
        parts = np.split(late.values, np.diff(holes).cumsum()[:-1])
        extension.replaced = holes
        extension.stretches[:0] = zip(holes[:, 0].tolist(), parts, strict=True)
    return extension


def _new_late_rows(stored: StoredSeries, rows: Series, numberer: Numberer, is_resampled: bool) -> Late:
    """Return the late rows that are new. A collector's get their repeats back, unless stored samples lie among them."""
    _, listing, timeline = stored
    late = new_among_late(stored, rows, is_resampled)
    if not rows.omits_repeats or len(late.times) < 2:
        return late
    first, last = timeline.samples_at(late.times[[0, -1]]).tolist()
    clock = timeline.clock.up_to(max(first, 0) + 1)
    if not clock.is_regular or np.isfinite(stored.rows(first, last)[1]).any():
        return late
    step = float(clock.step)
    changes = [Change(0, step), *changes_of_step(late.times, step, True, late.values)]
    times, values, _ = restored(late.times, late.values, changes, numberer.scratch, 0, False)
    with_repeats = new_among_late(stored, Series(listing.name, values, times), False)
    return with_repeats._replace(skipped=late.skipped)


def _renumbered(
    stored: StoredSeries, late: Late, rest: Continuation, numberer: Numberer, may_change_step: bool
) -> Extension:
    """Return an extension that writes the series again from its first late row, for which no number is free."""
    snapshot, listing, timeline = stored
    old_samples = stored.samples
    first = int(timeline.samples_at(late.times[:1])[0])
    # The late rows may disprove a change of step just before them.
    first = min([first, *(era.stop for era in timeline.clock.earlier if era.stop >= first - PROOF)])
    # In a hole, the sample before would be one that has no real time.
    spans = snapshot.held_by(listing.first_id)
    first = min(first, int(spans[spans[:, 0] < first][-1, 1])) if old_samples and first > old_samples.start else 0
    times, values = _merged(*stored.rows(first), late, rest.times, rest.values)
    _log.warning("%r: late samples move the starts from %s on.", listing.name, f"{first:,}")
    clock = rest.clock.up_to(first or old_samples.start + 1)
    had_changes = clock.earlier != rest.clock.earlier
    changes = []
    if may_change_step or had_changes:
        changes = changes_of_step(times, float(clock.step), clock.is_regular or had_changes)
    if not first:
        clock = started_at(clock._replace(earlier=()), times)
    numbered = numberer.after(timeline.timed_sample(first - 1) if first else None, times, clock, changes)
    stretches = list(numberer.stretches(values, numbered))
    return Extension(numbered, stretches, np.array([[first, listing.length]]), first, late.skipped)


def _with_another_clock(stored: StoredSeries, late: Late, rest: Series, numberer: Numberer) -> Extension | None:
    """Return an extension that writes the whole series again, or None if its rows still suggest its clock.

    A clock that was inferred from few rows, or from an idle collector's, may have been wrong.
    """
    snapshot, listing, timeline = stored
    old = timeline.clock
    old_samples = stored.samples
    is_young = listing.length < SETTLED
    if snapshot.settings.bandpass or not old_samples or old.earlier or (is_young and old_samples.start):
        return None
    old_times, old_values = stored.rows(0)
    inferred = clock_for(old_times)
    if is_young and old.is_regular and not inferred.is_regular:  # its rate was stated
        return None
    times, values = _merged(old_times, old_values, late, times_of(rest), rest.values)
    was_gap_given = is_young and old.max_gap != inferred.max_gap
    max_gap = numberer.max_gap or (old.max_gap if was_gap_given else None)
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


def _fill_hole_at_end(snapshot: Snapshot, listing: Listing, extension: Extension, longest: int) -> None:
    """Fill the hole, if it is short, between the last stored sample and the first new one."""
    old_samples = snapshot.range_of(listing.first_id)
    row = next((row for row, (start, _) in enumerate(extension.stretches) if start >= listing.length), None)
    if row is None or not old_samples:
        return
    start, values = extension.stretches[row]
    first = max(start - longest - 1, old_samples.start, int(extension.replaced[:, 1].max(initial=0)))
    tail = read_stretch(snapshot, listing.first_id, min(first, old_samples.stop), old_samples.stop)
    present = np.flatnonzero(np.isfinite(tail))
    if not len(present):
        return
    last = first + int(present[-1])
    bridge = np.full(start - last, np.nan, with_room_for_nan(values.dtype))
    bridge[0] = tail[present[-1]]
    stored_breaks = snapshot.breaks - listing.first_id * snapshot.series_spacing
    breaks = np.append(stored_breaks[stored_breaks < listing.length], extension.numbered.numbering.breaks)
    if len(bridge) > 1 or values.dtype.kind == "f":
        extension.stretches[row] = last + 1, filled(end_to_end([bridge, values]), longest, breaks - last)[1:]
        extension.replaced = intervals.union(np.vstack([extension.replaced, [last + 1, listing.length]]))
