"""Timestamped samples that are no later than their series' end: repeats, contradictions, and late arrivals."""

import logging
from typing import NamedTuple

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Array, Floats, Ints
from lumberyard._util.lazy import CHUNK, Values, count_below, item
from lumberyard._util.times import iso_text
from lumberyard.series import Series
from lumberyard.snapshot.catalogue import Listing
from lumberyard.snapshot.samples import locate, read_ranges
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Traffic
from lumberyard.timing.changes import are_alike
from lumberyard.timing.clock import Clock, Timeline
from lumberyard.timing.numberer import times_of
from lumberyard.timing.steps import SETTLED, steps_between
from lumberyard.write.ingest.refusals import RefusedRowsError

_log = logging.getLogger("lumberyard")
_MOST_TURNS = 8
_JITTER = 10  # in a regular series, times within this fraction of a step are the same


class Late(NamedTuple):
    skipped: int
    times: Ints  # of those that are news
    values: Array
    samples: Ints  # the missing sample that each one is, or -1 if it comes between two samples or before the first


NOTHING_LATE = Late(0, np.empty(0, np.int64), np.empty(0, np.bool_), np.empty(0, np.int64))


def count_late(times: Values, end: int, listing: Listing, clock: Clock) -> int:
    """How many rows are no later than `end`, the time of the series' last sample.

    A row just after it repeats that sample only if its neighbours show that it is a step from them.
    """
    rows = count_below(times, end + clock.precision + 1)
    if rows == len(times) or item(times, rows) > end + _jitter(listing, clock):
        return rows
    steps = steps_between(np.asarray(times[max(rows - 1, 0) : rows + 2]))
    return rows + bool(len(steps) and steps.min() > clock.step / 2)


def sort_out(snapshot: Snapshot, listing: Listing, timeline: Timeline, rows: Series, is_resampled: bool) -> Late:
    """Return which of the late rows are new. Values that differ from stored ones are refused, with two exceptions.

    The mean of a step that was cut short is bound to differ. And a collector's point replaces a restored repeat.
    """
    times = times_of(rows)
    values = rows.values
    clock = timeline.clock
    touched = timeline.samples_at(np.array([item(times, 0), item(times, -1)])) if clock.earlier else (0, 0)
    clocks = [own for _, own in clock.eras(range(touched[0] - 1, touched[1] + 1))]
    precision = max(own.precision for own in clocks)
    jitter = max(min(_jitter(listing, own) for own in clocks), precision)
    first_time = timeline.position(snapshot.range_of(listing.first_id).start).time
    last_time = timeline.position(listing.length - 1).time
    news, clashes = [], []
    for first in range(0, len(times), CHUNK):
        own_times, own = (np.asarray(column[first : first + CHUNK]) for column in (times, values))
        # Rows with one time go with the stored samples of that time, in order.
        repeats = np.arange(len(own)) - own_times.searchsorted(own_times)
        repeats[own_times == own_times[0]] += first - count_below(times, own_times[0])
        exact = _samples_within(timeline, own_times, repeats, precision, listing.length)
        near = _samples_within(timeline, own_times, repeats, jitter, listing.length) if exact.min() < 0 else exact
        samples = np.where(exact < 0, near, exact)
        samples[1:][samples[1:] <= np.maximum.accumulate(samples)[:-1]] = -1
        if clock.has_anchors:
            samples[own_times < first_time - jitter] = -1  # the marks of trimmed samples may be gone

        stored = np.full(len(own), np.nan)
        is_different = np.zeros(len(own), np.bool_)
        if (is_known := samples >= 0).any():
            stored[is_known], is_different[is_known] = _compared(snapshot, listing, samples[is_known], own[is_known])
        if is_known.sum() == 1 and (samples != exact).any():
            # With another value, a row that only comes near one end of the series is a sample of its own.
            is_own = is_different & ((own_times < first_time) | (own_times > last_time))
            samples[is_own] = -1
            stored[is_own] = np.nan
        is_present, is_given = np.isfinite(stored), np.isfinite(own)
        if is_resampled:
            # The steps after it show whether the rows are stored already.
            if first == 0 and rows.begins_mid_step and is_present[1:].any():
                is_different[0] = False
            if (is_redone := is_different & is_present & is_given & (samples == listing.length - 1)).any():
                _log.warning("%r: the new rows' mean replaces that of its last step.", listing.name)
                is_present &= ~is_redone
        if rows.omits_repeats and clock.has_restored and (is_disputed := is_different & is_present & is_given).any():
            is_present[is_disputed] = ~_may_be_restored(snapshot, listing, samples[is_disputed])
            own_times = np.where(is_disputed & ~is_present, timeline.times_of(samples.clip(0)), own_times)
            exact = np.where(is_disputed, samples, exact)
        if len(clash := np.flatnonzero(is_different & is_present & is_given)):
            clashes.append((own_times[clash], stored[clash[0]], own[clash[0]]))
        is_new = ~is_present & (is_given | ~is_known)
        news.append((own_times[is_new], own[is_new], np.where(samples == exact, samples, -1)[is_new]))
    if clashes:
        _, old, new = clashes[0]
        refused = np.concatenate([clash[0] for clash in clashes])
        raise RefusedRowsError(
            f"Series {listing.name!r} has other values stored for {len(refused):,} of these times, from "
            f"{iso_text(refused[0])} to {iso_text(refused[-1])}: first {old}, not {new}. Values that --fill made "
            "count as stored. Check the --zone, leave those rows out, or use another series with --name or "
            "--name-by-file. To replace the series, remove it first.",
            refused,
        )
    new_times, new_values, new_samples = map(np.concatenate, zip(*news, strict=True))
    if clock.is_regular and len(new_times) > _MOST_TURNS:
        _check_turns(snapshot, listing, timeline, new_times[new_samples < 0])
    return Late(len(times) - len(new_times), new_times, new_values, new_samples)


def _compared(snapshot: Snapshot, listing: Listing, samples: Ints, values: Array) -> tuple[Floats, Array]:
    """Return the stored samples with these numbers, and whether each differs from the value that is given for it."""
    stored = np.full(len(samples), np.nan)
    is_different = np.ones(len(samples), np.bool_)
    # Each is compared in the dtype that it is stored in, since reading them together could round them.
    global_ranges = samples + listing.first_id * snapshot.series_spacing
    wanted = intervals.union(global_ranges[samples < snapshot.series_spacing, None] + np.arange(2))
    for segment in snapshot.segments if len(wanted) else ():
        if not segment.record.series[0] <= listing.first_id < segment.record.series[1]:
            continue
        spans, _ = locate(snapshot, segment, wanted, Traffic())
        if len(rows := samples.searchsorted(intervals.count_up(spans.starts, spans.lengths))):
            stored[rows] = theirs = read_ranges(snapshot, snapshot.global_ranges_of(spans), Traffic())
            own = values[rows]
            if theirs.dtype == np.float32 and own.dtype.kind == "f":  # it may come back as its shortest text
                with np.errstate(over="ignore"):
                    own = own.astype(np.float32)
            is_different[rows] = own != theirs
    return stored, is_different


def _may_be_restored(snapshot: Snapshot, listing: Listing, samples: Ints) -> Array:
    """Return whether each sample could be a repeat that was put back, since it is inside a flat stretch."""
    around = (samples[:, None] + np.arange(-1, 2)).clip(0, listing.length - 1)
    numbers, rows = np.unique(around.ravel(), return_inverse=True)
    before, own, after = read_samples(snapshot, listing, numbers)[rows].reshape(-1, 3).T
    return ((own == before) | (own == after)) & (samples > 0) & (samples < listing.length - 1)


def _jitter(listing: Listing, clock: Clock) -> int:
    """Times that are this near are the same."""
    has_step = clock.is_regular and listing.length >= SETTLED
    return max(clock.pace[0] // _JITTER if has_step else 0, clock.precision)


def _check_turns(snapshot: Snapshot, listing: Listing, timeline: Timeline, times: Ints) -> None:
    """Rows that fall between the samples of a regular series, again and again, are another sensor's."""
    following = np.unique(timeline.samples_at(times))
    following = following[(following > 0) & (following < listing.length)]
    if len(following) <= _MOST_TURNS:
        return
    step = float(np.median(steps_between(np.union1d(times, timeline.times_of(following)))))
    if any(are_alike(step, float(own.step)) for _, own in timeline.clock.eras(range(following[0]))[:-1]):
        return  # they are the rows whose absence looked like a longer step
    if np.isfinite(read_samples(snapshot, listing, following)).sum() > _MOST_TURNS:
        raise RefusedRowsError(
            f"The new rows of {listing.name!r} take turns with the stored ones, from {iso_text(times[0])} to "
            f"{iso_text(times[-1])}. If they are another series, add --name or --name-by-file; otherwise --resample.",
            times,
        )


def stored_from(
    snapshot: Snapshot, listing: Listing, timeline: Timeline, first: int, stop: int | None = None
) -> tuple[Ints, Array]:
    """The times and values of a series from a sample on. A regular one's inner holes follow from the times."""
    wanted = np.array([[first, listing.length if stop is None else stop]])
    held, _ = intervals.overlaps(wanted, snapshot.held_by(listing.first_id))
    samples = intervals.count_up(held[:, 0], held[:, 1] - held[:, 0])
    values = read_samples(snapshot, listing, samples)
    is_kept = np.isfinite(values) | np.isin(samples, (0, listing.length - 1))
    for era, clock in timeline.clock.eras(range(first, listing.length)):
        is_kept[slice(*samples.searchsorted([era.start, era.stop]))] |= not clock.is_regular
    return timeline.times_of(samples[is_kept]), values[is_kept]


def last_samples(snapshot: Snapshot, listing: Listing, count: int, first: int = 0) -> Ints:
    """Return the numbers of up to `count` samples that a series stores at its end, none below `first`."""
    held = snapshot.held_by(listing.first_id)[-count:].clip(first, None)
    sizes = held[:, 1] - held[:, 0]
    sizes = np.minimum(sizes, (count - (sizes.sum() - sizes.cumsum())).clip(0))
    return intervals.count_up(held[:, 1] - sizes, sizes)


def _samples_within(timeline: Timeline, times: Ints, repeats: Ints, tolerance: int, length: int) -> Ints:
    samples = timeline.samples_at(times - tolerance) + repeats
    found = timeline.times_of(samples.clip(0, length - 1))
    is_near = (found >= times - tolerance) & (found <= times + tolerance)
    return np.where(is_near & (samples >= 0) & (samples < length), samples, -1)


def read_samples(snapshot: Snapshot, listing: Listing, samples: Ints) -> Array:
    """Return the samples with these rising numbers. Those in a hole are NaN."""
    if not len(samples):
        return np.empty(0, np.uint8)
    if samples[-1] >= snapshot.series_spacing:  # all of the series has been trimmed
        return np.full(len(samples), np.nan)
    global_ranges = intervals.union(samples[:, None] + np.arange(2)) + listing.first_id * snapshot.series_spacing
    return read_ranges(snapshot, global_ranges, Traffic())
