"""Rows that are no later than their series' end: they repeat stored samples, contradict them, or are new."""

import logging
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Ints
from lumberyard._util.lazy import CHUNK, Values, count_below, item
from lumberyard._util.times import iso_text
from lumberyard.series import Series
from lumberyard.snapshot.catalogue import Listing
from lumberyard.timing.changes import are_alike
from lumberyard.timing.clock import Clock
from lumberyard.timing.numberer import times_of
from lumberyard.timing.steps import SETTLED, steps_between
from lumberyard.write.ingest.refusals import RefusedRowsError
from lumberyard.write.ingest.stored import StoredSeries

_log = logging.getLogger("lumberyard")
_MOST_INTERLEAVED = 8  # new rows between the samples of a regular series. More are another sensor's.
_JITTER = 10  # in a regular series, times within this fraction of a step are the same


class Late(NamedTuple):
    """The late rows that are new."""

    skipped: int  # how many others were stored already
    times: Ints
    values: Array
    samples: Ints  # the missing sample that each one is, or -1 if it comes between two samples or before the first


NOTHING_LATE = Late(0, np.empty(0, np.int64), np.empty(0, np.bool_), np.empty(0, np.int64))


def count_late(times: Values, end: int, listing: Listing, clock: Clock) -> int:
    """Return how many rows are no later than `end`, the time of the series' last sample.

    A row just after `end` counts as a repeat of that sample only if its neighbours lie about a step from it.
    """
    rows = count_below(times, end + clock.precision + 1)
    if rows == len(times) or item(times, rows) > end + _jitter(listing, clock):
        return rows
    steps = steps_between(np.asarray(times[max(rows - 1, 0) : rows + 2]))
    return rows + bool(len(steps) and steps.min() > clock.step / 2)


def new_among_late(stored: StoredSeries, rows: Series, is_resampled: bool) -> Late:
    """Return the late rows that are new. Values that differ from stored ones are refused, with three exceptions.

    The mean of a resampled step that was cut short is bound to differ. So is a last value that was read while it was
    being written. A collector's point replaces a restored repeat.
    """
    _, listing, timeline = stored
    clock = timeline.clock
    all_times = times_of(rows)
    precision, jitter = _tolerances(stored, all_times)
    first_time = timeline.timed_sample(stored.samples.start).time
    last_time = timeline.timed_sample(listing.length - 1).time
    new_rows = []
    conflicts = []
    repeats_stored = False  # which shows that the rows come from the source that the stored ones did
    for first in range(0, len(all_times), CHUNK):
        times = np.asarray(all_times[first : first + CHUNK])
        values = np.asarray(rows.values[first : first + CHUNK])

        # Pair each row with the sample at its time, or else near it. Rows that share a time are paired in order.
        ranks = np.arange(len(values)) - times.searchsorted(times)
        ranks[times == times[0]] += first - count_below(all_times, times[0])
        exact = _samples_within(stored, times, ranks, precision)
        near = _samples_within(stored, times, ranks, jitter) if exact.min() < 0 else exact
        samples = np.where(exact < 0, near, exact)
        samples[1:][samples[1:] <= np.maximum.accumulate(samples)[:-1]] = -1  # no sample is paired twice
        if clock.has_anchors:
            samples[times < first_time - jitter] = -1  # the anchors of trimmed samples may be gone

        # Compare the pairs.
        old_values = np.full(len(values), np.nan)
        is_different = np.zeros(len(values), np.bool_)
        is_paired = samples >= 0
        if is_paired.any():
            old_values[is_paired], is_different[is_paired] = stored.compare(samples[is_paired], values[is_paired])
        if is_paired.sum() == 1 and (samples != exact).any():
            # With another value, a row that only comes near one end of the series is a sample of its own.
            is_separate = is_different & ((times < first_time) | (times > last_time))
            samples[is_separate] = -1
            old_values[is_separate] = np.nan
        is_present = np.isfinite(old_values)
        has_value = np.isfinite(values)

        # Allow the exceptions.
        if is_resampled:
            # The steps after a partial first one show whether the rows are stored already.
            if first == 0 and rows.begins_mid_step and is_present[1:].any():
                is_different[0] = False
            is_redone = is_different & is_present & has_value & (samples == listing.length - 1)
            if is_redone.any():
                _log.warning("%r: the new rows' mean replaces that of its last step.", listing.name)
                is_present &= ~is_redone
        is_conflict = is_different & is_present & has_value
        repeats_stored = repeats_stored or bool((is_present & ~is_different).any())
        for row in np.flatnonzero(is_conflict & (samples == listing.length - 1)):
            if repeats_stored and _may_be_cut_from(float(old_values[row]), float(values[row])):
                message = "%r: %s replaces its last sample, %s, which was only partly written."
                _log.warning(message, listing.name, values[row], old_values[row])
                is_present[row] = is_conflict[row] = False
        if rows.omits_repeats and clock.has_restored and is_conflict.any():
            is_present[is_conflict] = ~_may_be_restored(stored, samples[is_conflict])
            times = np.where(is_conflict & ~is_present, timeline.times_of(samples.clip(0)), times)
            exact = np.where(is_conflict, samples, exact)
            is_conflict &= is_present

        if is_conflict.any():
            row = is_conflict.argmax()
            conflicts.append((times[is_conflict], samples[row], old_values[row], values[row]))
        is_new = ~is_present & (has_value | ~is_paired)
        new_rows.append((times[is_new], values[is_new], np.where(samples == exact, samples, -1)[is_new]))

    if conflicts:
        _, sample, old, new = conflicts[0]
        refused = np.concatenate([times for times, *_ in conflicts])
        raise RefusedRowsError(
            f"Series {listing.name!r} has other values stored for {len(refused):,} of these times, from "
            f"{iso_text(refused[0])} to {iso_text(refused[-1])}: first {old}, not {new}. Values that --fill made "
            "count as stored. Check the --zone, leave those rows out, or use another series with --name or "
            "--name-by-file. To replace the stored samples from the first of these on, remove them first, with "
            f"--since sample:{sample}.",
            refused,
        )
    new_times, new_values, new_samples = map(np.concatenate, zip(*new_rows, strict=True))
    if clock.is_regular and len(new_times) > _MOST_INTERLEAVED:
        _refuse_interleaved(stored, new_times[new_samples < 0])
    return Late(len(all_times) - len(new_times), new_times, new_values, new_samples)


def _tolerances(stored: StoredSeries, times: Values) -> tuple[int, int]:
    """Return how far a row's time may be from a sample's: to be its time exactly, and to count as that sample."""
    clock = stored.timeline.clock
    first = last = 0
    if clock.earlier:
        first, last = stored.timeline.samples_at(np.array([item(times, 0), item(times, -1)]))
    clocks = [era_clock for _, era_clock in clock.eras(range(first - 1, last + 1))]
    precision = max(era_clock.precision for era_clock in clocks)
    jitter = min(_jitter(stored.listing, era_clock) for era_clock in clocks)
    return precision, max(jitter, precision)


def _may_be_cut_from(part: float, whole: float) -> bool:
    """Return whether one number may be the first letters of another, as 9 and 9.3 are of 934 or 9.34e+02."""
    letters = np.format_float_positional(abs(part), trim="-")[:14]  # later digits may have been rounded
    size = abs(whole)
    spellings = np.format_float_positional(size), np.format_float_scientific(size), f"{size:.18e}"
    return part * whole >= 0 and any(spelling.startswith(letters) for spelling in spellings)


def _may_be_restored(stored: StoredSeries, samples: Ints) -> Array:
    """Return whether each sample could be a repeat that was put back, since it is inside a flat stretch."""
    last = stored.listing.length - 1
    around = (samples[:, None] + np.arange(-1, 2)).clip(0, last)
    numbers, rows = np.unique(around.ravel(), return_inverse=True)
    before, values, after = stored.read(numbers)[rows].reshape(-1, 3).T
    return ((values == before) | (values == after)) & (samples > 0) & (samples < last)


def _jitter(listing: Listing, clock: Clock) -> int:
    """Return how near two times must be to count as the same."""
    has_step = clock.is_regular and listing.length >= SETTLED
    return max(clock.step_parts[0] // _JITTER if has_step else 0, clock.precision)


def _refuse_interleaved(stored: StoredSeries, times: Ints) -> None:
    """Refuse rows that fall between the samples of a regular series again and again, as another sensor's do."""
    _, listing, timeline = stored
    following = np.unique(timeline.samples_at(times))
    following = following[(following > 0) & (following < listing.length)]
    if len(following) <= _MOST_INTERLEAVED:
        return
    step = float(np.median(steps_between(np.union1d(times, timeline.times_of(following)))))
    if any(are_alike(step, float(clock.step)) for _, clock in timeline.clock.eras(range(following[0]))[:-1]):
        return  # they are the rows whose absence looked like a longer step
    if np.isfinite(stored.read(following)).sum() > _MOST_INTERLEAVED:
        raise RefusedRowsError(
            f"The new rows of {listing.name!r} take turns with the stored ones, from {iso_text(times[0])} to "
            f"{iso_text(times[-1])}. If they are another series, add --name or --name-by-file; otherwise --resample.",
            times,
        )


def _samples_within(stored: StoredSeries, times: Ints, ranks: Ints, tolerance: int) -> Ints:
    """Return the sample within `tolerance` of each time, or -1. Where there are several, `ranks` says which."""
    length = stored.listing.length
    samples = stored.timeline.samples_at(times - tolerance) + ranks
    sample_times = stored.timeline.times_of(samples.clip(0, length - 1))
    is_near = (sample_times >= times - tolerance) & (sample_times <= times + tolerance)
    return np.where(is_near & (samples >= 0) & (samples < length), samples, -1)
