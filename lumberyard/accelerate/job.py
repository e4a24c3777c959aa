"""Bringing the global index up to date, beside other writers. Threads run its tasks, and so does Spark."""

import itertools
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Ints
from lumberyard._util.progress import Progress, ProgressCallback
from lumberyard._util.threads import Starmap
from lumberyard.accelerate.building import CHUNK_ENTRIES, Design, build_run
from lumberyard.accelerate.calibration import calibrate
from lumberyard.global_index.numbering import MAX_ENTRIES, Numbering, Shape
from lumberyard.search.scope.selection import Selector
from lumberyard.snapshot.global_run import GlobalRun, Verdict
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Blob, Store, Traffic, store_at
from lumberyard.store.global_record import GlobalRecord
from lumberyard.store.manifest import Manifest
from lumberyard.store.memory import MemoryStore
from lumberyard.write.blobs.global_starts import covering
from lumberyard.write.transaction import Change
from lumberyard.write.upkeep import beside_writers

# A run stays if it is this many times larger than all that follow. So their number grows as a logarithm, and so does
# the number of times that an entry is encoded again.
_RATIO = 3
_FEWEST_ENTRIES = 1024  # a search reads most of a smaller run anyway
_LEAST_LEFT = 0.5  # of a run's entries. It is built anew once more have been removed.
_WORK = 2.5  # for each entry: encoding it, storing it, and its share of the calibration
_NOTHING = np.empty((0, 2), np.int64)


class _Wanted(NamedTuple):
    """A run that is to be built."""

    shape: Shape
    starts: Ints
    entries: int


def accelerate(
    known: Snapshot,
    starmap: Starmap | None = None,
    on_progress: ProgressCallback | None = None,
    design: Design = Design(),  # noqa: B008
) -> list[Verdict]:
    """Cover all windows of the index's lengths with runs, and return a verdict on each run.

    A `starmap` has other processes do the work. They exchange their entries through the index's own store.
    """

    def work(start: Snapshot) -> Change:
        kept = list[GlobalRun]()
        wanted = list[_Wanted]()
        for window in start.settings.windows:
            own_kept, own_wanted = _runs_for(start, Shape(window, start.settings.whole))
            kept += own_kept
            wanted += own_wanted
        progress = Progress(_WORK * sum(one.entries for one in wanted) or 1, on_progress)
        built = [(record, one) for one in wanted if (record := _built(start, one, design, starmap, progress))]
        return lambda store, newest: _rebased(start, newest, {run.record.top for run in kept}, built)

    return [run.verdict() for run in beside_writers(known, work).global_runs]


def _runs_for(snapshot: Snapshot, shape: Shape) -> tuple[list[GlobalRun], list[_Wanted]]:
    """Return the runs of one length that stay, and those to build for all other windows."""
    kept = [run for run in snapshot.global_runs if run.shape == shape and _left_of(run) >= _LEAST_LEFT * _size_of(run)]
    stored = shape.starts_in(snapshot.extent)

    def uncovered() -> tuple[Ints, Numbering]:
        covered = np.concatenate([_NOTHING, *(run.starts for run in kept)])
        starts, _ = intervals.overlaps(stored, intervals.complement(covered))
        return starts, Numbering(starts, shape)

    starts, numbering = uncovered()
    if numbering.count < _FEWEST_ENTRIES:
        return kept, []
    while kept and _left_of(kept[-1]) < min(_RATIO * numbering.count, MAX_ENTRIES // 2 - numbering.count):
        kept.pop()
        starts, numbering = uncovered()

    count = -(-numbering.count // (MAX_ENTRIES // 2))
    cuts = [*numbering.offsets_of(np.arange(count) * numbering.count // count).tolist(), int(starts[-1, 1])]
    pieces = [intervals.overlaps(starts, np.array([ends]))[0] for ends in itertools.pairwise(cuts)]
    return kept, [_Wanted(shape, piece, Numbering(piece, shape).count) for piece in pieces]


def _left_of(run: GlobalRun) -> int:
    return Numbering(run.starts, run.shape).count


def _size_of(run: GlobalRun) -> int:
    return run.numbering.count


def _built(
    start: Snapshot, wanted: _Wanted, design: Design, starmap: Starmap | None, progress: Progress
) -> GlobalRecord | None:
    """Write a run and calibrate it."""
    with _scratch_for(start.store, wanted.entries, starmap) as scratch:
        record = build_run(start, scratch, wanted.shape, wanted.starts, design, starmap or itertools.starmap, progress)
    if record:
        alone = replace(start.manifest, global_runs=(record,))
        record = replace(record, levels=calibrate(Selector(Snapshot(start.store, alone))))
    progress.advance((_WORK - 2 * bool(record)) * wanted.entries)
    return record


@contextmanager
def _scratch_for(store: Store, entries: int, starmap: Starmap | None) -> Iterator[Store]:
    """Yield a store for the entries on their way from chunks to regions."""
    if starmap:
        yield store
    elif entries <= CHUNK_ENTRIES or isinstance(store, MemoryStore):
        yield MemoryStore()
    else:
        with tempfile.TemporaryDirectory(prefix="lumberyard-", ignore_cleanup_errors=True) as folder:
            yield store_at(Path(folder))


def _rebased(
    start: Snapshot, newest: Snapshot, kept: set[Blob], built: Sequence[tuple[GlobalRecord, _Wanted]]
) -> Manifest:
    """Return the newest manifest with those of the kept runs that it still has, by their tops, and the new ones."""
    records = [record for record in newest.manifest.global_runs if record.top in kept]
    built = [(record, wanted) for record, wanted in built if record.window in newest.settings.windows]
    unchanged = _unchanged(start, newest) if built else _NOTHING
    for record, wanted in built:
        left, _ = intervals.overlaps(wanted.starts, wanted.shape.starts_in(unchanged))
        if np.array_equal(left, wanted.starts):
            records.append(record)
        elif len(left):
            records.append(covering(start, record, left))
    return replace(newest.manifest.without_accelerators(), global_runs=tuple(records))


def _unchanged(start: Snapshot, newest: Snapshot) -> Ints:
    """Return the start's global offsets of the samples that are still in their segments.

    Those that have moved may also have been replaced, so they are left to the next run.
    """
    before = {record.samples: record for record in start.manifest.segments}
    ranges = [_NOTHING]
    for record in newest.manifest.segments:
        if old := before.get(record.samples):
            segment = start.segments.of(old) if old.removed == record.removed else newest.segments.of(record)
            ranges.append(start.global_ranges_of(segment.spans(Traffic())))
    return intervals.union(np.concatenate(ranges))
