"""Checking the window lengths that get trees, and adding or dropping some later."""

import logging
from collections.abc import Container, Iterable
from dataclasses import replace
from datetime import timedelta

import numpy as np

from lumberyard._util.progress import Progress, ProgressCallback
from lumberyard._util.times import Duration
from lumberyard.errors import InputError, LumberyardError
from lumberyard.series import MIN_LENGTH
from lumberyard.snapshot.segment import Segment
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Blob, Store, Traffic
from lumberyard.store.manifest import Manifest, SegmentRecord, Settings
from lumberyard.timing.clock import Clock
from lumberyard.timing.durations import samples_at_steps
from lumberyard.tree.layout import MAX_WINDOW
from lumberyard.write.blobs.trees import write_trees
from lumberyard.write.transaction import Change
from lumberyard.write.upkeep import beside_writers, with_records

Trees = dict[Blob, dict[int, Blob]]  # by the blob of a segment's samples, and by window

_log = logging.getLogger("lumberyard")


def check_windows(
    windows: Iterable[int | Duration] | int | Duration, clocks: Iterable[Clock | None] = ()
) -> tuple[int, ...]:
    """Return the lengths in order and without repeats. Refuse any that cannot have a tree.

    The series' clocks are read only if some length is a duration.
    """
    lengths = list(windows) if isinstance(windows, Iterable) and not isinstance(windows, str) else [windows]
    if any(map(_is_duration, lengths)):
        steps = {clock.step if clock else None for clock in clocks}
        lengths = [samples_at_steps(length, steps) if _is_duration(length) else length for length in lengths]
    checked = set()
    for length in lengths:
        if not isinstance(length, int | np.integer) or not MIN_LENGTH <= length <= MAX_WINDOW:
            raise InputError(
                f"A window or a whole series has from {MIN_LENGTH} to {MAX_WINDOW:,} samples, not {length!r}."
            )
        checked.add(int(length))
    return tuple(sorted(checked))


def _is_duration(length: object) -> bool:
    return isinstance(length, timedelta | np.timedelta64) or (isinstance(length, str) and length[-1:].isalpha())


def change_windows(
    known: Snapshot,
    add: Iterable[int | Duration],
    drop: Iterable[int | Duration],
    on_progress: ProgressCallback | None = None,
) -> None:
    """Write trees for the added lengths beside other writers, and publish a state that lacks the dropped ones."""
    added = set(check_windows(add, (listing.clock for listing in known.catalogue)))
    dropped = set(check_windows(drop, (listing.clock for listing in known.catalogue)))
    new = set[int]()
    trees: Trees = {}

    def work(start: Snapshot) -> Change:
        _with_windows(start.settings, added, dropped)  # refuses before any work is done
        new.update(added - (set(start.settings.windows) - dropped))
        progress = Progress(len(new) * sum(record.length for record in start.manifest.segments), on_progress)
        for segment in start.segments if new else ():
            trees.update(new_trees(start, segment, new, progress))
        return rebase

    def rebase(store: Store, newest: Snapshot) -> Manifest:
        settings = _with_windows(newest.settings, added, dropped)
        kept = replace(settings, windows=tuple(set(newest.settings.windows) - dropped))
        runs = tuple(record for record in newest.manifest.global_runs if record.window in kept.windows)
        manifest = replace(newest.manifest, settings=settings, global_runs=runs)
        # In two steps, since a length that is both dropped and added gets its trees anew.
        return with_records(manifest, lambda record: with_new_trees(with_new_trees(record, {}, kept), trees, settings))

    add_lacking_trees(beside_writers(known, work), new, trees.keys())


def add_lacking_trees(known: Snapshot, windows: set[int], done: Container[Blob] = ()) -> None:
    """Give these trees to the large segments that were written while the index did not yet have their lengths.

    Until then those segments are scanned, so a failure here costs only time.
    """

    def lacking(record: SegmentRecord) -> set[int]:
        is_wanted = record.length >= known.settings.tail_samples and record.samples not in done
        return windows - record.trees.keys() if is_wanted else set()

    def work(start: Snapshot) -> Change:
        trees: Trees = {}
        for segment in start.segments:
            trees |= new_trees(start, segment, lacking(segment.record), Progress())

        def rebase(store: Store, newest: Snapshot) -> Manifest:
            return with_records(newest.manifest, lambda record: with_new_trees(record, trees, newest.settings))

        return rebase

    try:
        if windows and any(map(lacking, known.manifest.segments)):
            beside_writers(known, work)
    except LumberyardError as error:
        _log.warning("The change was made, but the newest samples have no tree until the next 'compact'. %s", error)


def new_trees(snapshot: Snapshot, segment: Segment, windows: set[int], progress: Progress) -> Trees:
    """Write trees of these lengths for a stored segment."""
    if not windows:
        return {}
    segment = snapshot.uncached(segment)
    segment.notice_changes()
    segment.column.pages.require_all()
    spans = segment.contents(Traffic()).spans
    written = write_trees(snapshot.store, snapshot.settings, sorted(windows), segment.column, spans, progress)
    return {segment.record.samples: written}


def with_new_trees(record: SegmentRecord, trees: Trees, settings: Settings) -> SegmentRecord:
    """Return a record with those of the new trees that it lacks, and without any for lengths that the index lacks."""
    all_trees = trees.get(record.samples, {}) | record.trees
    kept = {window: all_trees[window] for window in sorted(all_trees) if window in settings.windows}
    if kept == record.trees:
        return record
    learned = {window: kinds for window, kinds in record.accelerators.items() if window in kept}
    return replace(record, trees=kept, accelerators=learned)


def _with_windows(settings: Settings, added: set[int], dropped: set[int]) -> Settings:
    if settings.whole:
        raise InputError("Whole series are compared at their own length, so this index has no windows to change.")
    if absent := dropped - set(settings.windows):
        raise InputError(f"There is no window of {min(absent)} to drop. The index has {list(settings.windows)}.")
    return replace(settings, windows=tuple(sorted(set(settings.windows) - dropped | added)))
