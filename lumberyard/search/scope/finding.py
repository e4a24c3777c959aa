"""Finding the window sets of an index: of all of it, or of only those segments that hold some samples.

Those of a whole index are found in *parts*, each for a run of its segments. A part depends on no later segment, so a
snapshot inherits the parts that a change has not touched, and an append costs a search only what it appended.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Ints
from lumberyard.compiled.samples import copy_as_samples
from lumberyard.search.scope.coverage import Tally
from lumberyard.search.scope.window_sets import WindowSet, window_starts, within, without_empty
from lumberyard.snapshot.samples import locate, read_ranges
from lumberyard.snapshot.segment import Segment, Spans
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Traffic
from lumberyard.store.manifest import SegmentRecord

_NOTHING = np.empty((0, 2), np.int64)
_MANY_ROWS = 256  # of spans and stretches. A segment with more ends its part, since later appends should not redo it.
_REMEMBERED = 64  # parts, of all lengths


@dataclass
class Windows:
    """The windows of one length that lie in some segments, or in a seam between them and the `earlier` ones."""

    sets: list[WindowSet]  # the largest first, since it gives the tightest limit for the others
    extent: Ints  # the global offsets of those segments' samples
    breaks: Ints  # that were known when the windows were found
    tally: Tally
    earlier: "Windows | None"
    owned: Ints | None = None  # in a share: the global offsets of the samples in its own segments, among these

    def parts(self) -> list["Windows"]:
        return [*self.earlier.parts(), self] if self.earlier else [self]

    def all_sets(self) -> list[WindowSet]:
        return [*chain.from_iterable(part.sets for part in self.parts())]


def find_window_sets(snapshot: Snapshot, length: int, traffic: Traffic, allowed: Ints | None = None) -> list[WindowSet]:
    """Return sets that hold each window of this length once, except those with a gap or a missing sample.

    If `allowed` is given, they hold only the windows at those global offsets, and nothing else is read.
    """
    if allowed is None:
        return all_windows(snapshot, length, traffic).all_sets()
    found = windows_in(snapshot, length, samples_of(allowed, length), snapshot.breaks, traffic)
    return without_empty([window_set.restricted(allowed) for window_set in found.sets])


def samples_of(starts: Ints, length: int) -> Ints:
    """Return the samples of the windows that have these starts, as a set of intervals."""
    return intervals.union(starts[starts[:, 1] > starts[:, 0]] + np.array([0, length - 1]))


def windows_in(snapshot: Snapshot, length: int, samples: Ints, breaks: Ints, traffic: Traffic) -> Windows:
    """Return the windows whose samples all lie in this set of global offsets."""
    segments = snapshot.segments_in(samples, traffic)
    located = [(segment, locate(snapshot, segment, samples, traffic)[0]) for segment in segments]
    return _windows_of(snapshot, length, located, breaks, None, traffic)


def all_windows(snapshot: Snapshot, length: int, traffic: Traffic, keys: frozenset[str] | None = None) -> Windows:
    """Return the last part of the whole index's windows, which leads to the others.

    With `keys`, those are only the windows that start in the segments whose samples have these keys.
    """
    records = snapshot.segments.records
    part = None
    first = -1  # among the recent segments. The shelved ones come before them.
    for stop in _ends_of_parts(snapshot):
        own_keys = keys and keys.difference(record.samples.key for record in records.recent[stop:])
        known = snapshot.derived.get((stop, (length, own_keys)))
        if known and known.earlier is part and _has_same_breaks(known, snapshot.breaks):
            part = known
        elif own_keys is not None:
            part = _part_of_share(snapshot, length, own_keys, slice(max(first, 0), stop), part, traffic)
        else:
            chosen = records[: len(records) - len(records.recent)] if first < 0 and records.root else ()
            segments = [*map(snapshot.segments.of, (*chosen, *records.recent[max(first, 0) : stop]))]
            snapshot.prepare(segments, traffic, is_all_needed=True)
            located = [(segment, segment.spans(traffic)) for segment in segments]
            part = _windows_of(snapshot, length, located, snapshot.breaks, part, traffic)
        if part is not known:
            snapshot.derived = {**dict(list(snapshot.derived.items())[-_REMEMBERED:]), (stop, (length, own_keys)): part}
        first = stop
    assert part
    return part


def extent_of(snapshot: Snapshot, records: Iterable[SegmentRecord], traffic: Traffic) -> Ints:
    """Return the global offsets of the samples in some segments, as a set of intervals."""
    segments = [*map(snapshot.segments.of, records)]
    snapshot.prepare(segments, traffic, is_all_needed=True)
    ranges = [snapshot.global_ranges_of(segment.spans(traffic)) for segment in segments]
    return intervals.union(np.concatenate([_NOTHING, *ranges]))


def _part_of_share(
    snapshot: Snapshot, length: int, keys: frozenset[str], recent: slice, earlier: Windows | None, traffic: Traffic
) -> Windows:
    """Return a share's windows that touch some `recent` segments, or in a first part the shelved, and no later one."""
    records = snapshot.segments.records
    own = [one for one in records.recent[recent] if one.samples.key in keys] if earlier else records.with_keys(keys)
    owned = np.asfortranarray(extent_of(snapshot, own, traffic))
    touching = intervals.union(extent_of(snapshot, records.recent[recent], traffic) + np.array([1 - length, 0]))
    parts = earlier.parts() if earlier and not snapshot.settings.whole else []
    leading_in = [intervals.overlaps(touching, part.owned)[0] for part in parts if part.owned is not None]
    starts = intervals.union(np.concatenate([owned, *leading_in]))
    later = extent_of(snapshot, records.recent[recent.stop :], traffic)
    samples, _ = intervals.overlaps(samples_of(starts, length), intervals.complement(later))
    found = windows_in(snapshot, length, samples, snapshot.breaks, traffic)
    sets = without_empty([window_set.restricted(starts) for window_set in found.sets])
    return replace(found, sets=sets, earlier=earlier, owned=owned)


def _ends_of_parts(snapshot: Snapshot) -> Iterator[int]:
    """Yield, for each part, how many of the recent segments it and those before it have."""
    records = snapshot.segments.records
    if records.root and records.recent:
        yield 0
    yield from (stop for stop, one in enumerate(records.recent[:-1], 1) if sum(one.counts or ()) > _MANY_ROWS)
    yield len(records.recent)


def _has_same_breaks(part: Windows, breaks: Ints) -> bool:
    if part.breaks is breaks or not len(part.breaks) + len(breaks):
        return True
    changed = np.setxor1d(part.breaks, breaks, assume_unique=True)
    return not len(intervals.overlaps(changed[:, None] + np.arange(2), part.extent)[0])


def _windows_of(
    snapshot: Snapshot,
    length: int,
    located: Sequence[tuple[Segment, Spans]],
    breaks: Ints,
    earlier: Windows | None,
    traffic: Traffic,
) -> Windows:
    """Return the windows that touch these spans, and whose other samples lie in them or in the earlier parts."""
    window_sets = []
    stored = [_NOTHING]
    absent = [_NOTHING]
    for segment, spans in located:
        if len(spans.lengths):
            stored.append(snapshot.global_ranges_of(spans))
            window_set, missing = _inside(snapshot, segment, spans, stored[-1], length, traffic)
            window_sets.append(window_set)
            absent.append(missing)
    all_spans = np.concatenate(stored)
    extent = np.asfortranarray(intervals.union(all_spans))  # whose columns are searched without being copied

    if (earlier or len(window_sets) > 1) and not snapshot.settings.whole:
        near = intervals.union(extent + np.array([1 - length, length - 1]))
        beside = [intervals.overlaps(near, part.extent)[0] for part in earlier.parts()] if earlier else []
        starts = window_starts(intervals.union(np.concatenate([extent, *beside])), length)
        if earlier:
            starts, _ = intervals.overlaps(starts, intervals.union(extent + np.array([1 - length, 0])))
        seams, _ = intervals.overlaps(starts, intervals.complement(window_starts(all_spans, length)))
        if len(seams):
            window_sets.append(_seams(snapshot, seams, length, traffic))
    if len(breaks):
        unbroken = np.asfortranarray(intervals.complement(breaks[:, None] - np.array([length - 1, 0])))
        window_sets = [window_set.restricted(unbroken) for window_set in window_sets]
    window_sets = without_empty(sorted(window_sets, key=lambda window_set: -window_set.count))

    missing = np.concatenate(absent)
    present = intervals.overlaps(extent, intervals.complement(missing))[0] if len(missing) else extent
    tally = Tally(snapshot, length, present, window_sets, earlier.tally if earlier else None)
    return Windows(window_sets, extent, breaks, tally, earlier)


def _inside(
    snapshot: Snapshot, segment: Segment, spans: Spans, global_ranges: Ints, length: int, traffic: Traffic
) -> tuple[WindowSet, Ints]:
    """Return the windows inside these spans of one segment, and the global offsets of their missing samples."""
    shifts = global_ranges[:, :1] - spans.positions[:, None]
    positions = global_ranges - shifts
    flat, missing = segment.stretches_near(positions, traffic)
    inner = np.hstack([window_starts(positions, length), shifts])
    ranges = inner[inner[:, 1] > inner[:, 0]]
    flat_ranges = ranges[:0]
    if len(flat) or len(missing):
        flat = intervals.union(window_starts(flat, length))
        flat_ranges = within(ranges, flat)
        ranges = within(ranges, intervals.complement(np.concatenate([flat, missing - np.array([length - 1, 0])])))
    if len(missing):
        missing, rows = intervals.overlaps(positions, missing)
        missing += shifts[rows]
    start_spacing = snapshot.settings.whole_length or 1
    return WindowSet(segment.samples, length, ranges, flat_ranges, segment, start_spacing), missing


def _seams(snapshot: Snapshot, starts: Ints, length: int, traffic: Traffic) -> WindowSet:
    """Return the windows at these ranges of global offsets, which span segments, with a copy of their samples."""
    needed = starts + np.array([0, length - 1])
    sizes = needed[:, 1] - needed[:, 0]
    positions = np.cumsum(sizes) - sizes
    ranges = np.column_stack([positions, positions + sizes - length + 1, starts[:, 0] - positions])
    values = read_ranges(snapshot, needed, traffic)
    ranges = within(ranges, intervals.complement(intervals.runs(~np.isfinite(values)) - np.array([length - 1, 0])))
    return WindowSet(copy_as_samples(values), length, ranges, ranges[:0])
