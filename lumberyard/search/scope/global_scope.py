"""The scope of a search through the global index: what its filters leave of each run, and what no run covers."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Ints
from lumberyard.compiled.samples import copy_as_samples
from lumberyard.search.scope.finding import find_window_sets, samples_of
from lumberyard.search.scope.placement import Placement
from lumberyard.search.scope.selection import Filters, Scope, Selector, empty_scope, select_series
from lumberyard.search.scope.window_sets import WindowSet
from lumberyard.snapshot.global_run import GlobalRun
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Traffic
from lumberyard.store.pages import LAST_PAGE


class RunScope(NamedTuple):
    """The windows of one run that may match."""

    run: GlobalRun
    starts: Ints  # their global offsets, as a set of intervals
    entries: Ints  # the numbers of their entries, likewise
    share: float  # of all the run's entries


def select_global(selector: Selector, filters: Filters) -> "GlobalScope":
    """Return the scope that these filters leave, for a pattern of one channel whose length has a global index."""
    return selector.derived(filters, lambda snapshot: GlobalScope(snapshot, placement_of(selector), filters))


def placement_of(selector: Selector) -> Placement:
    return selector.derived(Placement, Placement)


class GlobalScope:
    """Selecting it takes one round trip, and opens no segment. Threads may share it."""

    def __init__(self, snapshot: Snapshot, placement: Placement, filters: Filters) -> None:
        self.placement = placement
        self._snapshot = snapshot
        self._length = filters.length
        runs = [run for run in snapshot.global_runs if run.record.window == filters.length]
        self._shape = runs[0].shape
        traffic = Traffic()
        wants = [want for run in runs for want in run.overview()]
        if snapshot.store.is_remote:
            wants += snapshot.catalogue.overview() + [(table.pages, LAST_PAGE) for table in snapshot.anchor_tables]
        placement.fetch_with(wants, traffic)

        self._allowed = intervals.EVERYTHING
        notes: tuple[str, ...] = ()
        if filters.is_limited:
            _, _, self._allowed, notes = select_series(snapshot, filters)
        if len(snapshot.breaks):
            unbroken = intervals.complement(snapshot.breaks[:, None] - np.array([filters.length - 1, 0]))
            self._allowed, _ = intervals.overlaps(self._allowed, unbroken)
        self.empty = empty_scope(snapshot, filters.length, traffic)._replace(notes=notes)
        self.parts = [part for part in map(self._part_of, runs) if part.share]
        self._rests: dict[frozenset[int], Scope] = {}

    def windows_at(self, starts: Ints, traffic: Traffic, likely: Ints) -> WindowSet:
        """Return the windows at a set of global offsets, with a copy of their samples.

        The same trip fetches the names of the series at the `likely` global offsets.
        """
        snapshot = self._snapshot
        names = (
            snapshot.catalogue.pages_for(np.unique(likely // snapshot.series_spacing)) if self.empty.is_remote else []
        )
        needed = starts if self._shape.whole else samples_of(starts, self._length)
        values = self.placement.read(needed, traffic, names)
        sizes = needed[:, 1] - needed[:, 0]
        shifts = needed[:, 0] - (sizes.cumsum() - sizes)
        shifts = shifts[needed[:, 0].searchsorted(starts[:, :1], "right") - 1]
        ranges = np.hstack([starts - shifts, shifts])
        start_spacing = self._length if self._shape.whole else 1
        return WindowSet(copy_as_samples(values), self._length, ranges, ranges[:0], None, start_spacing)

    def rest(self, searched: Collection[int]) -> Scope:
        """Return the scope of the windows that are in none of the parts with these numbers."""
        key = frozenset(searched)
        if key not in self._rests:
            covered = np.concatenate([self.parts[number].run.starts for number in key])
            left, _ = intervals.overlaps(self._shape.starts_in(self.placement.extent), intervals.complement(covered))
            left, _ = intervals.overlaps(left, self._allowed)
            traffic = Traffic()
            window_sets = find_window_sets(self._snapshot, self._length, traffic, left) if len(left) else []
            self._rests[key] = self.empty._replace(window_sets=[window_sets], traffic=traffic)
        rest = self._rests[key]
        for window_set in rest.window_sets[0]:
            window_set.notice_changes()
        return rest

    def _part_of(self, run: GlobalRun) -> RunScope:
        starts, _ = intervals.overlaps(run.starts, self._allowed)
        entries = run.numbering.entries_of(starts)
        # A filter such as `every` may leave each entry only a few of its windows.
        windows = len(starts) and int(np.diff(entries).sum() if self._shape.whole else np.diff(starts).sum())
        share = windows / (run.numbering.count * self._shape.entry_spec.stride)
        return RunScope(run, np.asfortranarray(starts), np.ascontiguousarray(entries), share)
