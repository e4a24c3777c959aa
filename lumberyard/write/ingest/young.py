"""The clocks of young series in a batch. Until a series has `SETTLED` samples, each append infers its clock anew.

Series that are sent together mostly have the same steps, so that is done once for each distinct history.
"""

from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Ints
from lumberyard._util.grouping import distinct_rows
from lumberyard._util.intervals import copy_ranges, count_up
from lumberyard._util.times import SECOND
from lumberyard.snapshot.anchors import anchors_of
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.timing.changes import TOLERANCE
from lumberyard.timing.clock import Clock, Timeline
from lumberyard.timing.repeats import IDLE_STEP
from lumberyard.timing.steps import SETTLED, clock_for
from lumberyard.write.ingest.batch import Batch

_MOST_ROWS = 64  # new rows of one series, since each history takes as much room as the longest
_NONE = -1  # in a history, for a sample that has no anchor
_CLOCK_FIELDS = ("samples", "seconds", "precision", "max_gap")
_SKIP = 1.4  # steps. So long a step may skip one.


class _History(NamedTuple):
    clock: Clock  # so far
    times: Ints  # of the stored samples, and of the new rows
    length: int  # how many are stored


def is_young(fields: Array) -> Array:
    return (fields["length"] < SETTLED) & (fields["start"] == 0) & ~fields["has_eras"]


def suits_young(batch: Batch, fields: Array, elapsed: Ints) -> Array:
    """Return whether each series' rows are so even that, whichever clock they suggest, it will skip no step.

    `elapsed` is the time from the row or sample before, which is 0 for the first row of a new series.
    """
    lengths = fields["length"]
    first_steps = np.append(elapsed, [0, 0])[batch.edges[:-1] + (lengths == 0)]
    mean_steps = (fields["last_time"] - fields["origin"]) / (lengths - 1).clip(1)
    steps = np.where(lengths > 1, mean_steps, first_steps)[batch.owners]
    is_even = (elapsed > 0) & (np.abs(elapsed - steps) <= TOLERANCE * steps)
    if batch.omits_repeats:
        is_even &= steps < IDLE_STEP * (1 - TOLERANCE)
    is_even[batch.edges[:-1][(lengths == 0) & (batch.counts > 0)]] = True
    return batch.in_all_rows(is_even) & (batch.counts <= _MOST_ROWS) & (fields["precision"] == 0)


def finds_skipped_steps(snapshot: Snapshot, batch: Batch, fields: Array, are_asked: Array) -> Array:
    """Return whether each of some young, irregular series turns out regular, with steps skipped among its samples.

    Those then need other numbers.
    """
    step = fields["seconds"] * float(SECOND) / fields["samples"].clip(1)
    has_long_step = fields["last_time"] - fields["origin"] >= (fields["length"] - 2 + _SKIP) * step
    young = np.flatnonzero(
        are_asked & is_young(fields) & (fields["max_gap"] > 0) & (fields["length"] > 1) & has_long_step
    )
    finds = np.zeros(len(fields), np.bool_)
    if len(young):
        _, groups, histories = _histories(snapshot, batch, fields, young)
        finds[young] = np.array([_skips_steps(clock_for(times), times) for _, times, _ in histories])[groups]
    return finds


def revise_young_clocks(snapshot: Snapshot, batch: Batch, fields: Array) -> tuple[Ints, Ints]:
    """Give the states of young series the clocks that all their rows suggest.

    Returns the times to number, and how many each series has. They are the batch's own, after the stored times of each
    series whose clock has changed.
    """
    assert batch.times is not None
    young = np.flatnonzero(is_young(fields))
    if not len(young):
        return batch.times, batch.counts
    lengths = fields["length"][young]
    origins, groups, histories = _histories(snapshot, batch, fields, young)
    revised = np.zeros((len(histories), 5), np.int64)  # for each history: its origin's shift, and its clock's fields
    stored_offsets = np.zeros((len(histories), SETTLED), np.int64)
    for group, (old, times, length) in enumerate(histories):
        if clock := _another_clock(old, times, length):
            revised[group] = clock.origin - old.origin, *clock[1:4], clock.max_gap or 0
            stored_offsets[group, :length] = times[:length] - old.origin

    changed = np.flatnonzero(revised[groups, 1])
    positions = young[changed]
    fields["origin"][positions] = origins[changed] + revised[groups[changed], 0]
    for column, name in enumerate(_CLOCK_FIELDS, 1):
        fields[name][positions] = revised[groups[changed], column]

    counts = batch.counts.copy()
    counts[positions] += lengths[changed]
    stops = counts.cumsum()
    times = np.empty(stops[-1], np.int64)
    copy_ranges(batch.times, batch.edges[:-1], times, stops - batch.counts, batch.counts)
    stored = stored_offsets.ravel()[count_up(groups[changed] * SETTLED, lengths[changed])]
    times[count_up((stops - counts)[positions], lengths[changed])] = stored + origins[changed].repeat(lengths[changed])
    return times, counts


def _histories(snapshot: Snapshot, batch: Batch, fields: Array, young: Ints) -> tuple[Ints, Ints, list[_History]]:
    """Return each young series' origin and the number of its history, and then the distinct histories."""
    assert batch.times is not None
    lengths = fields["length"][young]
    origins = np.where(lengths > 0, fields["origin"][young], batch.times[batch.edges[young]])
    offsets = _offsets(snapshot, batch, fields, young, origins)
    last_digits = sum((origins % 10**power == 0).astype(np.int64) for power in range(1, 10))
    clock_columns = [fields[name][young] for name in _CLOCK_FIELDS]
    firsts, groups = distinct_rows(np.column_stack([lengths, last_digits, *clock_columns, offsets]))
    histories = []
    for row in firsts.tolist():
        samples, seconds, precision, max_gap = (int(column[row]) for column in clock_columns)
        clock = Clock(int(origins[row]), samples, seconds, precision, max_gap or None, has_anchors=True)
        length = int(lengths[row])
        times = _times_in(offsets[row, : length + batch.counts[young[row]]], clock, length)
        histories.append(_History(clock, times, length))
    return origins, groups, histories


def _offsets(snapshot: Snapshot, batch: Batch, fields: Array, young: Ints, origins: Ints) -> Ints:
    """Return a row for each young series: the time from its origin to each stored anchor, and to each new row."""
    assert batch.times is not None
    ids = fields["id"][young]
    lengths = fields["length"][young]
    counts = batch.counts[young]
    offsets = np.full((len(young), (lengths + counts).max()), _NONE)
    rows = np.arange(len(young)).repeat(counts)
    offsets[rows, count_up(lengths, counts)] = batch.times[count_up(batch.edges[young], counts)] - origins[rows]

    anchors = anchors_of(snapshot.anchor_tables, np.sort(ids[fields["has_anchors"][young]]))
    order = ids.argsort()
    rows = order[ids.searchsorted(anchors[:, 0], sorter=order)]
    offsets[rows, anchors[:, 1]] = anchors[:, 2] - origins[rows]
    return offsets


def _times_in(offsets: Ints, clock: Clock, length: int) -> Ints:
    """Return the times of a series' `length` stored samples and of its new rows."""
    times = offsets + clock.origin
    if length:
        (anchored,) = (offsets[:length] != _NONE).nonzero()
        anchors = np.column_stack([anchored, times[anchored]])
        times[:length] = Timeline(clock, lambda *_: anchors).times_of(np.arange(length))
    return times


def _another_clock(old: Clock, times: Ints, length: int) -> Clock | None:
    """Return the clock that the times suggest, or None if the one of the first `length` of them is to stay."""
    if not length:
        return clock_for(times)
    inferred = clock_for(times[:length])
    if old.is_regular and not inferred.is_regular:  # its rate was stated
        return None
    new = clock_for(times, max_gap=old.max_gap if old.max_gap != inferred.max_gap else None)
    if _skips_steps(new, times):
        return None  # the stored samples would need other numbers
    return None if new[1:5] == old[1:5] else new


def _skips_steps(clock: Clock, times: Ints) -> bool:
    return clock.is_regular and bool(np.diff(times).max() >= _SKIP * clock.step)
