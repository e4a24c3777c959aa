"""Planning the rows of many series at once, with no Python for each, where they simply go on from their series' ends.

This is a fast path, which gives a series the clock, the numbers and the anchors that `extension.extend` would. That
function gets every series with a late row, a stray, a silence, or steps that may amount to a change of step.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Ints
from lumberyard._util.grouping import distinct_rows
from lumberyard._util.intervals import count_up
from lumberyard._util.times import DAY, SECOND
from lumberyard.snapshot.catalogue.schema import DTYPES, STATES
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Traffic
from lumberyard.store.tables import Rows
from lumberyard.tags import Tags
from lumberyard.timing.changes import are_alike
from lumberyard.timing.clock import Clock, StepParts, time_after
from lumberyard.timing.numbering import can_be_numbered, number_many
from lumberyard.timing.repeats import IDLE_STEP
from lumberyard.write.blobs.pieces import Bundle
from lumberyard.write.ingest.batch import Batch
from lumberyard.write.ingest.erratic import stays_erratic
from lumberyard.write.ingest.stored import last_values
from lumberyard.write.ingest.strays import horizon_now
from lumberyard.write.ingest.young import finds_skipped_steps, is_young, revise_young_clocks, suits_young

FEWEST_SERIES = 4  # fewer are planned as quickly one by one
_EARLIEST = -36_500 * DAY  # so that the difference of two times fits 64 bits
_LONGEST_HOLE = 1 << 30  # steps
_NO_GAP = 2**63 - 1  # as a `max_gap`


class BulkWrite(NamedTuple):
    """The plan for many series."""

    states: Rows  # of the stored series, as they will be
    new_states: Rows
    new_names: list[str]
    bundle: Bundle
    anchors: Ints  # rows of (series, sample, time)
    breaks: Ints  # rows of (series, sample)
    renumbered: Ints  # the ids of the series whose stored anchors and breaks no longer hold
    new_tags: Sequence[Tags] = ()


def plan_bulk(snapshot: Snapshot, batch: Batch, takes_new: bool = True) -> tuple[BulkWrite | None, Array]:
    """Return the plan for those series of a batch that suit this path, and whether each is among them."""
    is_planned = np.zeros(len(batch.names), np.bool_)
    if len(batch.names) < FEWEST_SERIES or snapshot.settings.whole or snapshot.settings.bandpass:
        return None, is_planned
    states = _states_of(snapshot, batch)
    fields = states.fields
    is_new = fields["id"] < 0
    is_plain = (batch.counts > 0) & ((fields["start"] < fields["length"]) | (is_new & takes_new))
    if batch.times is None:
        batch, suits = _with_times(batch, fields)
        positions = np.flatnonzero(is_plain & suits & ~is_new)
    else:
        positions = np.flatnonzero(is_plain & _goes_on(snapshot, batch, fields))
    if not len(positions):
        return None, is_planned

    write = _planned(snapshot, batch.take(positions), states.take(positions))
    longest = max(int((write.bundle.starts + write.bundle.lengths).max()), snapshot.max_length)
    if not can_be_numbered(snapshot.manifest.next_id + len(write.new_names), longest):
        return None, is_planned
    is_planned[positions] = True
    return write, is_planned


def _states_of(snapshot: Snapshot, batch: Batch) -> Rows:
    """Return the stored state of each series of the batch. That of a new series is blank, with the id -1."""
    catalogue = snapshot.catalogue
    ids = catalogue.ids_named(batch.names)
    known = np.flatnonzero(ids >= 0)
    _, stored = catalogue.tables[STATES].find(ids[known], Traffic())
    numbers = np.full(len(ids), len(known))
    numbers[known] = np.arange(len(known))
    return Rows.joined([stored, Rows.of(DTYPES[STATES], np.array([-1]))]).take(numbers)


def _clocks_in(fields: Array) -> Iterator[tuple[Clock, Ints]]:
    """Yield a clock for each step that these states have, with their positions. A missing clock counts nanoseconds."""
    columns = np.column_stack([fields["samples"], fields["seconds"], fields["precision"]])
    firsts, groups = distinct_rows(columns)
    members = np.split(groups.argsort(kind="stable"), np.bincount(groups).cumsum()[:-1])
    for (samples, seconds, precision), positions in zip(columns[firsts].tolist(), members, strict=True):
        yield Clock(0, samples or SECOND, seconds or 1, precision), positions


def _with_times(batch: Batch, fields: Array) -> tuple[Batch, Array]:
    """Return the batch with the times that rows without any have, and whether each series can take its rows so."""
    times = np.zeros(len(batch.values), np.int64)
    suits = np.zeros(len(fields), np.bool_)
    for clock, positions in _clocks_in(fields):
        has_clock = bool(fields["samples"][positions[0]])
        counts = batch.counts[positions]
        latest = max(int(fields["last_time"][positions].max()), batch.start or 0) + int(counts.max()) * clock.step
        if (has_clock and batch.rate not in (None, clock.rate)) or latest > horizon_now():
            continue
        rows = count_up(batch.edges[positions], counts)
        if batch.start is None:
            firsts = fields["length"][positions] - fields["anchor_sample"][positions]
            anchor_times = fields["anchor_time"][positions].repeat(counts)
            times[rows] = time_after(anchor_times, count_up(firsts, counts), clock.step_parts)
            suits[positions] = True
        elif has_clock and batch.start > _EARLIEST:
            times[rows] = time_after(batch.start, count_up(counts * 0, counts), Clock.of(clock.rate).step_parts)
            last_times = fields["last_time"][positions]
            steps = (batch.start - last_times.clip(_EARLIEST)) / float(clock.step)
            is_regular = (fields["max_gap"][positions] == 0) & (fields["length"][positions] > 1)
            suits[positions] = is_regular & (last_times > _EARLIEST) & (steps > 0.75) & (steps < _LONGEST_HOLE)
    # A stated rate says that no step needs to be inferred.
    return replace(batch, times=times, rate=batch.rate or Fraction(1)), suits


def _goes_on(snapshot: Snapshot, batch: Batch, fields: Array) -> Array:
    """Return whether each series' timestamped rows follow its end, by steps that can prove no change."""
    assert batch.times is not None
    owners = batch.owners
    is_new = fields["id"] < 0
    has_rows = batch.counts > 0
    first_rows = batch.edges[:-1][has_rows]
    previous_times = np.roll(batch.times, 1)
    previous_times[first_rows] = np.where(is_new[has_rows], batch.times[first_rows], fields["last_time"][has_rows])
    is_usual = (previous_times > _EARLIEST) & (previous_times <= batch.times) & (batch.times <= horizon_now())
    elapsed = batch.times - previous_times

    step = fields["seconds"] * float(SECOND) / fields["samples"].clip(1)
    is_odd = ~are_alike(elapsed, step[owners])
    is_hole = np.zeros_like(is_odd)
    if (is_odd & ~is_young(fields)[owners]).any():
        # A change of step is proved by many odd steps in a row, so one between two usual steps cannot be part of one.
        was_odd = np.roll(is_odd, 1)
        was_odd[first_rows] = ~fields["is_steady"][has_rows]
        is_hole = is_odd & ~was_odd & (elapsed > step[owners]) & (elapsed < _LONGEST_HOLE * step[owners])
        if batch.omits_repeats:
            is_hole &= ((step < IDLE_STEP) & ~fields["has_restored"])[owners]
            is_hole &= ~_are_repeats(snapshot, batch, fields, is_hole)

    is_steady = np.where(is_young(fields), suits_young(batch, fields, elapsed), batch.in_all_rows(~is_odd | is_hole))
    follows_end = batch.in_all_rows(is_usual) & ((fields["samples"] > 0) | is_new) & ~fields["holds"]
    goes_on = (follows_end & is_steady) | stays_erratic(snapshot, batch, fields, elapsed, follows_end & ~is_steady)
    return goes_on & ~finds_skipped_steps(snapshot, batch, fields, goes_on & has_rows)


def _are_repeats(snapshot: Snapshot, batch: Batch, fields: Array, is_asked: Array) -> Array:
    """Return whether each of the rows that are asked about has the value before it, which may be a stored one."""
    is_repeat = batch.values == np.roll(batch.values, 1)
    rows = np.flatnonzero(is_asked & (np.diff(batch.owners, prepend=-1) > 0))
    owners = fields.take(batch.owners[rows])
    stored = last_values(snapshot, owners["id"], owners["length"])
    is_repeat[rows] = (batch.values[rows] == stored) | ~np.isfinite(stored)  # the value before a NaN is not known
    return is_repeat


def _planned(snapshot: Snapshot, batch: Batch, states: Rows) -> BulkWrite:
    """Number the batch's rows, and bring its series' states up to date."""
    assert batch.times is not None
    fields = states.fields
    is_new = fields["id"] < 0
    fields["id"][is_new] = snapshot.manifest.next_id + np.arange(np.count_nonzero(is_new))
    fields["earliest_time"][is_new] = batch.times[batch.edges[:-1][is_new]]
    times, counts = (batch.times, batch.counts) if batch.rate else revise_young_clocks(snapshot, batch, fields)
    edges = np.cumulative_sum(counts, include_initial=True)
    owners = np.arange(len(counts)).repeat(counts)
    is_restarted = is_new | (counts > batch.counts)

    ends = np.column_stack([fields["length"] - 1, fields["last_time"], fields["anchor_sample"], fields["anchor_time"]])
    ends[is_restarted, :3] = -1, 0, 0
    ends[is_restarted, 3] = fields["origin"][is_restarted]
    previous_times = np.where(counts > 1, times[edges[1:] - 2 + (counts == 1)], ends[:, 1])
    clocks = np.empty((len(counts), 6), np.int64)
    groups = list(_clocks_in(fields))
    for clock, positions in groups:
        clocks[positions, :5] = *clock.step_parts, clock.precision
    clocks[:, 5] = np.where(fields["max_gap"] > 0, fields["max_gap"], -1)
    if batch.rate and batch.start is None:
        clocks[:, 5] = _NO_GAP  # rows that came without times follow each other, whatever the clock
    samples, is_anchor, is_break = number_many(times, edges, ends, clocks)

    ids = fields["id"][owners]
    renumbered = fields["id"][is_restarted & ~is_new & (fields["has_anchors"] | (fields["length"] > 1))]
    fields["has_anchors"] = (fields["has_anchors"] & ~is_restarted) | (np.bincount(owners, is_anchor) > 0)
    _move_ends(fields, ends, previous_times, [(clock.step_parts, positions) for clock, positions in groups])
    new_rows = count_up(edges[1:] - batch.counts, batch.counts)
    return BulkWrite(
        states=states.take(np.flatnonzero(~is_new)),
        new_states=states.take(np.flatnonzero(is_new)),
        new_names=[batch.names[position] for position in np.flatnonzero(is_new).tolist()],
        bundle=Bundle.of_samples(ids[new_rows], samples[new_rows], batch.values),
        anchors=np.column_stack([ids[is_anchor], samples[is_anchor], times[is_anchor]]),
        breaks=np.column_stack([ids[is_break], samples[is_break]]),
        renumbered=renumbered,
    )


def _move_ends(fields: Array, ends: Ints, previous_times: Ints, groups: list[tuple[StepParts, Ints]]) -> None:
    """Record each series' new last sample, given as a `TimedSample`'s fields, and the time of the row before it."""
    samples, times, anchor_samples, anchor_times = ends.T
    has_clock = fields["samples"] > 0
    fields["length"] = samples + 1
    fields["anchor_sample"] = anchor_samples
    fields["anchor_time"] = anchor_times
    step = fields["seconds"] * float(SECOND) / fields["samples"].clip(1)
    fields["is_steady"] = has_clock & (samples > 0) & are_alike(times - previous_times, step)
    for step_parts, positions in groups:
        steps = samples[positions] - anchor_samples[positions]
        fields["last_time"][positions] = time_after(anchor_times[positions], steps, step_parts) * has_clock[positions]
