"""Timestamped samples that are no later than their series' end: repeats, contradictions, and late arrivals."""

import logging
from typing import NamedTuple

import numpy as np

from lumberyard import intervals
from lumberyard.arrays import Array, Ints
from lumberyard.lazy import CHUNK, Values, count_below, item
from lumberyard.snapshot.catalogue import Listing
from lumberyard.snapshot.reading import read_places
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Traffic
from lumberyard.times import iso_text
from lumberyard.timing.clock import Clock, Timeline
from lumberyard.timing.steps import SETTLED
from lumberyard.write.refusals import RefusedRowsError

_log = logging.getLogger("lumberyard")
_MOST_TURNS = 8
_JITTER = 10  # in a regular series, times within this fraction of a step are the same


class Late(NamedTuple):
    skipped: int
    times: Ints  # of those that are news
    values: Array
    samples: Ints  # the missing sample that each one is, or -1 if it comes between two samples or before the first


def count_late(times: Values, end: int, listing: Listing, clock: Clock) -> int:
    """How many rows are no later than `end`, the time of the series' last sample.

    A row just after it repeats that sample only if its neighbours show that it is a step from them.
    """
    rows = count_below(times, end + clock.precision + 1)
    if rows == len(times) or item(times, rows) > end + _jitter(listing, clock):
        return rows
    steps = np.diff(times[max(rows - 1, 0) : rows + 2])
    return rows + bool(len(steps) and steps.min() > clock.step / 2)


def sort_out(
    snapshot: Snapshot, listing: Listing, timeline: Timeline, times: Values, values: Values, is_resampled: bool
) -> Late:
    """Refuses values that differ from stored ones. But the means of steps that were cut short are bound to."""
    nothing = np.empty(0, np.int64), np.empty(0, values.dtype), np.empty(0, np.int64)
    if not len(times):
        return Late(0, *nothing)
    clock, jitter = timeline.clock, _jitter(listing, timeline.clock)
    first_time = timeline.position(snapshot.range_of(listing.first_id).start).time
    news, clashes = [nothing], []
    for first in range(0, len(times), CHUNK):
        own_times, own = (np.asarray(column[first : first + CHUNK]) for column in (times, values))
        # Rows with one time go with the stored samples of that time, in order.
        repeats = np.arange(len(own)) - own_times.searchsorted(own_times)
        repeats[own_times == own_times[0]] += first - count_below(times, own_times[0])
        exact = _samples_within(timeline, own_times, repeats, clock.precision, listing.length)
        near = _samples_within(timeline, own_times, repeats, jitter, listing.length) if exact.min() < 0 else exact
        samples = np.where(exact < 0, near, exact)
        samples[1:][samples[1:] <= np.maximum.accumulate(samples)[:-1]] = -1
        if clock.has_marks:
            samples[own_times < first_time - jitter] = -1  # the marks of trimmed samples may be gone

        stored = np.full(len(own), np.nan)
        is_different = np.zeros(len(own), np.bool_)
        if (is_known := samples >= 0).any():
            stored[is_known] = theirs = _read(snapshot, listing, samples[is_known])
            with np.errstate(over="ignore"):  # a float32 may come back as its shortest text
                is_different[is_known] = (own[is_known] != theirs) & (own[is_known].astype(np.float32) != theirs)
        is_present, is_given = np.isfinite(stored), np.isfinite(own)
        if is_resampled:
            is_different[0] &= first > 0 or samples[0] == listing.length - 1
            if (is_redone := is_different & is_present & is_given & (samples == listing.length - 1)).any():
                _log.warning("%r: the new rows' mean replaces that of its last step.", listing.name)
                is_present &= ~is_redone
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


def _jitter(listing: Listing, clock: Clock) -> int:
    """Times that are this near are the same."""
    has_step = clock.is_regular and listing.length >= SETTLED
    return max(clock.pace[0] // _JITTER if has_step else 0, clock.precision)


def _check_turns(snapshot: Snapshot, listing: Listing, timeline: Timeline, times: Ints) -> None:
    """Rows that fall between the samples of a regular series, again and again, are another sensor's."""
    following = np.unique(timeline.samples_at(times))
    following = following[(following > 0) & (following < listing.length)]
    if len(following) > _MOST_TURNS and np.isfinite(_read(snapshot, listing, following)).sum() > _MOST_TURNS:
        raise RefusedRowsError(
            f"The new rows of {listing.name!r} take turns with the stored ones, from {iso_text(times[0])} to "
            f"{iso_text(times[-1])}. If they are another series, add --name or --name-by-file; otherwise --resample.",
            times,
        )


def stored_from(snapshot: Snapshot, listing: Listing, timeline: Timeline, first: int) -> tuple[Ints, Array]:
    """The times and values of a series from a sample on. A regular one's inner holes follow from the times."""
    held, _ = intervals.overlaps(snapshot.held_by(listing.first_id), np.array([[first, listing.length]]))
    samples = intervals.count_up(held[:, 0], held[:, 1] - held[:, 0])
    values = _read(snapshot, listing, samples) if len(samples) else np.empty(0, np.uint8)
    is_kept = np.isfinite(values) | (not timeline.clock.is_regular) | np.isin(samples, (0, listing.length - 1))
    return timeline.times_of(samples[is_kept]), values[is_kept]


def _samples_within(timeline: Timeline, times: Ints, repeats: Ints, tolerance: int, length: int) -> Ints:
    samples = timeline.samples_at(times - tolerance) + repeats
    is_near = np.abs(timeline.times_of(samples.clip(0, length - 1)) - times) <= tolerance
    return np.where(is_near & (samples >= 0) & (samples < length), samples, -1)


def _read(snapshot: Snapshot, listing: Listing, samples: Ints) -> Array:
    if samples[-1] >= snapshot.pitch:  # all of the series has been trimmed
        return np.full(len(samples), np.nan)
    places = intervals.union(samples[:, None] + np.arange(2)) + listing.first_id * snapshot.pitch
    return read_places(snapshot, places, Traffic())
