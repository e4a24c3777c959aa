"""How timestamped rows go on from a series' end: at its step, at a new one, or after repeats that were left out."""

from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Ints
from lumberyard._util.lazy import CHUNK, Scratch, Values, chunks, end_to_end, item
from lumberyard.series import Series
from lumberyard.snapshot.samples import read_stretch
from lumberyard.timing.changes import (
    CONTEXT,
    PROOF,
    STEADY_SHARE,
    TOLERANCE,
    Change,
    are_alike,
    changes_of_step,
    repeats_in,
)
from lumberyard.timing.clock import Clock, TimedSample
from lumberyard.timing.numberer import times_of
from lumberyard.timing.repeats import IDLE_STEP, at_longer_step, heartbeats, restored
from lumberyard.timing.steps import SETTLED, clock_for, steps_between
from lumberyard.write.ingest.stored import StoredSeries

_IRREGULAR_CONTEXT = 8 * PROOF  # rows. Without holes and repeats, few are needed, and each append reads them.


class Continuation(NamedTuple):
    """Rows to number after a sample. If that is not the series' last, the rows begin with stored ones, to replace."""

    after: TimedSample | None
    times: Values
    values: Values
    clock: Clock
    changes: list[Change]
    was_idle: bool = False  # the series' step may be that of its silences, and these rows may show the true one


def continuation(
    stored: StoredSeries, end: TimedSample | None, rows: Series, scratch: Scratch, may_look_back: bool
) -> Continuation:
    """Return what to number, for rows that come after a series' `end`.

    With `may_look_back`, the last stored rows help to prove a change of step, and then move to the new era.
    """
    clock = stored.timeline.clock
    times = times_of(rows)
    values = rows.values
    unchanged = Continuation(end, times, values, clock, [])
    if end is None or not len(times) or rows.rate or stored.snapshot.settings.bandpass:
        return unchanged
    step = float(clock.step)
    if not clock.holds and _keeps_step(end.time, times, step):
        return unchanged

    samples, old_times, old_values = _last_rows(stored, 2 if may_look_back else 1)
    if may_look_back and _needs_context(clock, old_times, old_values, rows):
        context = CONTEXT if clock.is_regular or rows.omits_repeats else _IRREGULAR_CONTEXT
        samples, old_times, old_values = _last_rows(stored, context)
    elif len(times) < PROOF and not (rows.omits_repeats and (clock.holds or _has_repeat(old_values, rows))):
        return unchanged
    times = end_to_end([old_times, times])
    values = end_to_end([old_values, values])

    kept = len(samples)  # the leading rows that stay as they are stored
    was_idle = False
    if rows.omits_repeats and kept:
        was_idle = _may_have_been_idle(clock, np.asarray(times[:CHUNK]), np.asarray(values[:CHUNK]), kept)
        if clock.is_regular or are_alike(steps_between(old_times), step).sum() >= STEADY_SHARE * (kept - 1):
            times, values, clock = _with_repeats(times, values, kept, clock, scratch)
            has_moved = np.asarray(times[:kept]) != old_times[: len(times)]
            kept = int(np.append(has_moved, True).argmax())
    changes = changes_of_step(times, step, clock.is_regular) or _rounded_change(rows, len(samples), step)
    if changes and kept:
        changes[0] = changes[0]._replace(row=max(changes[0].row, 1))  # the last era keeps its first sample
        kept = min(kept, changes[0].row)
    changes = [change._replace(row=change.row - kept) for change in changes]
    if kept < len(samples):
        after = stored.timeline.timed_sample(int(samples[kept - 1]))
        return Continuation(after, times[kept:], values[kept:], clock, changes, was_idle)
    if len(values) - kept == len(rows.values):
        return Continuation(end, times_of(rows), rows.values, clock, changes, was_idle)  # in their own dtype
    return Continuation(end, times[kept:], values[kept:], clock, changes, was_idle)


def _keeps_step(end: int, times: Values, step: float) -> bool:
    """Return whether the times go on from `end` at this step, as those of most appends do."""
    if abs(item(times, 0) - end - step) > TOLERANCE * step:
        return False
    return len(times) == 1 or all(are_alike(steps_between(chunk), step).all() for chunk in chunks(times, 1))


def _last_rows(stored: StoredSeries, count: int) -> tuple[Ints, Ints, Array]:
    """Return the numbers, times and values of up to `count` samples at the end of a series' last era, less holes."""
    snapshot, listing, timeline = stored
    clock = timeline.clock
    first = max(clock.earlier[-1].stop if clock.earlier else 0, stored.samples.start)
    if count <= 2:  # a plain stretch is read in a tenth of the time
        first = max(first, listing.length - count)
        samples = np.arange(first, listing.length)
        values = read_stretch(snapshot, listing.first_id, first, listing.length)
    else:
        samples = stored.last_samples(count, first)
        values = stored.read(samples)
    if clock.is_regular:
        is_kept = np.isfinite(values) | (samples == listing.length - 1)
        samples = samples[is_kept]
        values = values[is_kept]
    return samples, timeline.times_of(samples), values


def _has_repeat(old_values: Array, rows: Series) -> bool:
    return bool(repeats_in(np.append(old_values[-1:], rows.values)).any())


def _needs_context(clock: Clock, old_times: Ints, old_values: Array, rows: Series) -> bool:
    """Return whether more than the last two stored rows bear on the new ones. Most appends are spared reading them."""
    if len(old_times) < 2 or len(rows.values) >= PROOF:
        return True
    times = np.append(old_times, times_of(rows))
    values = np.append(old_values, rows.values)
    steps = steps_between(times)
    step = float(clock.step)
    is_repeat = repeats_in(values) & rows.omits_repeats
    if rows.omits_repeats and _may_have_been_idle(clock, times, values, 2):
        return True
    if not clock.is_regular and is_repeat[1:].any():  # it gets repeats only if its steps are steady
        return True
    # A run of steps that proves a change now must go on from the stored rows.
    is_silence = (is_repeat | (rows.omits_repeats and clock.holds)) & (steps >= (1 - TOLERANCE) * step)
    evidence = steps[1:][~is_silence[1:]]
    if not len(evidence) or are_alike(evidence[0], step):
        return False
    return bool(is_repeat.any() or abs(evidence[0] - steps[0]) <= 2 * TOLERANCE * max(evidence[0], steps[0]))


def _with_repeats(
    times: Values, values: Values, stored: int, clock: Clock, scratch: Scratch
) -> tuple[Values, Values, Clock]:
    """Return the rows with the repeats put back, and the clock that records it. The first `stored` are not new."""
    step = float(clock.step)
    changes = changes_of_step(times, step, clock.is_regular, values)
    if not changes or changes[0].row >= stored:
        changes.insert(0, Change(stored - 1, step))
    elif changes[0].step > step and clock.has_restored:
        # The step grew among the stored rows, so too many repeats were put back there.
        first = changes[0].row
        old_times = np.asarray(times[first:stored])
        old_values = np.asarray(values[first:stored])
        is_kept = at_longer_step(old_times, old_values, step, changes[0].step)
        times = end_to_end([times[:first], old_times[is_kept], times[stored:]])
        values = end_to_end([values[:first], old_values[is_kept], values[stored:]])
        dropped = int(np.count_nonzero(~is_kept))
        changes[1:] = [change._replace(row=max(change.row - dropped, first + 1)) for change in changes[1:]]
        stored -= dropped
    rows = restored(times, values, changes, scratch, stored, clock.holds)
    has_restored = clock.has_restored or len(rows.times) > len(times)
    return rows.times, rows.values, clock._replace(has_restored=has_restored, holds=rows.holds)


def _may_have_been_idle(clock: Clock, times: Ints, values: Array, stored: int) -> bool:
    """Return whether the new rows speak against a step that was taken from silences, or from very few changes."""
    if clock.earlier:
        return False
    steps = steps_between(times)
    is_repeat = repeats_in(values)
    new = slice(stored - 1, None)
    if not clock.is_regular and not clock.holds and stored < CONTEXT and heartbeats(steps[new], is_repeat[new]).any():
        return True
    if np.count_nonzero(~is_repeat[: stored - 1]) >= PROOF:
        return False
    step = float(clock.step)
    evidence = steps[new][~is_repeat[new]]
    if clock.holds:
        return bool((evidence % int(step)).any())
    return step >= IDLE_STEP and not are_alike(evidence, step).all()


def _rounded_change(rows: Series, first_row: int, step: float) -> list[Change]:
    """Return a change to a step that is written so coarsely, as 360 Hz is in milliseconds, that its steps differ."""
    if rows.omits_repeats or len(rows.values) < SETTLED:
        return []
    clock = clock_for(times_of(rows))
    is_other = clock.precision and not are_alike(float(clock.step), step)
    return [Change(first_row, float(clock.step))] if is_other else []
