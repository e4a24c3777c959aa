"""An index that is opened from its store: a folder or HBase."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import xxhash

from lumberyard._util.arrays import Array
from lumberyard._util.checks import whole_number
from lumberyard._util.extras import import_extra
from lumberyard._util.forking import ForkSafeLock
from lumberyard._util.progress import ProgressCallback
from lumberyard._util.times import Duration, Moment
from lumberyard.errors import InputError, LumberyardError
from lumberyard.index.interface import Index, check_reading
from lumberyard.index.questions import answer_to
from lumberyard.index.warmup import ensure_compiled
from lumberyard.matches import Matches
from lumberyard.numerics.bandpass import Band
from lumberyard.questions.answer import Answer
from lumberyard.questions.question import Question
from lumberyard.readers import Data, Survey, read_series
from lumberyard.search.request.options import Options
from lumberyard.search.request.pattern import Pattern, stored_pattern
from lumberyard.search.searcher import Searcher
from lumberyard.snapshot.description import (
    Difference,
    Info,
    Node,
    SeriesInfo,
    describe,
    describe_series,
    list_nodes,
    list_series,
)
from lumberyard.snapshot.envelope import Envelope, envelope_of
from lumberyard.snapshot.global_run import Verdict
from lumberyard.snapshot.samples import read_stretch
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Location, Store, store_at
from lumberyard.store.manifest import Manifest
from lumberyard.store.shelves import remembering_shelves
from lumberyard.tags import Conditions, Where
from lumberyard.write.append import append
from lumberyard.write.build import with_first_data
from lumberyard.write.change_windows import change_windows
from lumberyard.write.check import find_damage
from lumberyard.write.compact import compact
from lumberyard.write.ingest.planning import AppendPlan, as_for_append, plan_append
from lumberyard.write.ingest.points import Point, Points, plan_points
from lumberyard.write.remove import Removal, RemovalPlan, plan_removal, remove, upper_limit
from lumberyard.write.transaction import Change, commit, free_retired


class StoredIndex(Index):
    """An index that reads and writes its store itself. The public methods are described in `Index`."""

    def __init__(self, location: Location) -> None:
        self._store = store_at(location)
        super().__init__(self._store.location)
        self._open_searcher: Searcher | None = self._searcher_for(Snapshot.newest(self._store))
        self._moving = ForkSafeLock()  # so that it never steps back to an earlier state
        self._writing = ForkSafeLock()
        self._page_service: Any = None

    def _answer(self, question: Question) -> Answer:
        return answer_to(question, self._searcher)

    def _search(self, patterns: list[Pattern], options: Options) -> list[Matches]:
        _spare_time_budget(options)
        return self._searcher.search(patterns, options)

    def _search_like(self, name: str, start: Moment, stop: Moment, options: Options) -> Matches:
        _spare_time_budget(options)
        searcher = self._searcher
        return searcher.search_like(*searcher.snapshot.stretch(name, start, stop), options)

    def _bucket(self, pattern: Pattern, bits: int, k: int | None) -> Matches:
        return self._searcher.bucket(pattern, bits, k)

    def stretch(self, name: str, start: Moment | None = None, stop: Moment | None = None) -> range:
        return range(*self.snapshot.stretch(name, start, stop)[1:])

    def read(self, name: str, start: Moment | None = None, stop: Moment | None = None) -> Array:
        snapshot = self.snapshot
        return read_stretch(snapshot, *snapshot.stretch(name, start, stop))

    def _read_channels(self, name: str, samples: range, options: Options) -> Array:
        snapshot = self.snapshot
        return stored_pattern(snapshot, *snapshot.stretch(name, samples.start, samples.stop), options).values

    def envelope(
        self, name: str, start: Moment | None = None, stop: Moment | None = None, columns: int = 1000
    ) -> Envelope:
        snapshot = self.snapshot
        return envelope_of(snapshot, *snapshot.stretch(name, start, stop), columns)

    def info(self) -> Info:
        return describe(self.snapshot)

    @property
    def snapshot(self) -> Snapshot:
        return self._searcher.snapshot

    @property
    def version(self) -> str:
        return xxhash.xxh3_64_hexdigest(self.snapshot.content)

    @property
    def bandpass(self) -> Band | None:
        return self.snapshot.settings.bandpass

    def _series(self, first_id: int, where: Where | None) -> Iterator[SeriesInfo]:
        return list_series(self.snapshot, first_id, where)

    def series_info(self, name: str) -> SeriesInfo:
        snapshot = self.snapshot
        listing = snapshot.catalogue.get(name)
        return describe_series(snapshot, listing, listing.first_id)

    def nodes(self, max_depth: int | None = None) -> Iterator[Node]:
        return list_nodes(self.snapshot, max_depth)

    def append(self, data: Data, *, progress: ProgressCallback | None = None, **reading: Any) -> Difference:
        check_reading(data, reading)  # before the lease is taken
        plans = list[AppendPlan]()

        def read_and_append(store: Store, snapshot: Snapshot) -> Manifest:
            surveyed = data if isinstance(data, Survey) else _read_for(snapshot, data, reading)
            plans.append(plan_append(with_first_data(snapshot, surveyed), surveyed))
            return append(plans[-1], on_progress=progress)

        self._commit(read_and_append)
        return plans[-1].difference()

    def append_points(self, points: Points | Sequence[Point]) -> tuple[Difference, dict[int, str]]:
        """Store the points that can be stored, in one commit. Also returns why each other was refused, by its number.

        This serves the service's collectors, and is no part of the stable interface.
        """
        columns = points if isinstance(points, Points) else Points.of(points)
        plans = list[tuple[AppendPlan, dict[int, str]]]()

        def append_planned(store: Store, snapshot: Snapshot) -> Manifest:
            plans.append(plan_points(snapshot, columns))
            return append(plans[-1][0])

        self._commit(append_planned)
        plan, reasons = plans[-1]
        return plan.difference(), reasons

    def survey(self, data: Data, **reading: Any) -> Survey:
        return _read_for(self.snapshot, data, reading)

    def remove(
        self,
        *names: str | Iterable[str],
        where: Conditions | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        before: Moment | None = None,
        older_than: Duration | None = None,
        dry_run: bool = False,
    ) -> Removal:
        globs = list(_each_name(names)) if names else None
        tags = None if where is None else Where.of(where)
        if tags == {}:
            raise InputError("where has no conditions, so every series would pass. Give one, or leave it out.")
        until = upper_limit(until, before, older_than)
        if globs is None and tags is None and since is None and until is None:
            raise InputError("Name the series to remove, or give --where or a limit such as --before or --older-than.")
        if dry_run:
            return Removal.of(plan_removal(Snapshot.newest(self._store, self.snapshot), globs, since, until, tags))
        plans = list[RemovalPlan]()

        def plan_and_remove(store: Store, snapshot: Snapshot) -> Manifest:
            plans.append(plan_removal(snapshot, globs, since, until, tags))
            return remove(store, snapshot, plans[-1])

        self._commit(plan_and_remove)
        return Removal.of(plans[-1])

    def compact(self, progress: ProgressCallback | None = None) -> None:
        compact(self.snapshot, on_progress=progress)
        self._follow()

    def change_windows(
        self,
        add: Iterable[int | Duration] = (),
        drop: Iterable[int | Duration] = (),
        progress: ProgressCallback | None = None,
    ) -> None:
        change_windows(self.snapshot, add, drop, progress)
        self._follow()

    def accelerate(self, progress: ProgressCallback | None = None) -> list[Verdict]:
        from lumberyard.accelerate.job import accelerate

        verdicts = accelerate(self.snapshot, on_progress=progress)
        self._follow()
        return verdicts

    def drop_accelerators(self) -> None:
        self._commit(lambda store, snapshot: snapshot.manifest.without_accelerators())

    def check(self, progress: ProgressCallback | None = None) -> list[str]:
        return find_damage(self.snapshot.store, progress)

    def refresh(self) -> bool:
        known = self.snapshot
        return self._store.read_manifest() != known.content and self._move_on(known)

    def preload(self) -> None:
        self._searcher.preload()

    def explore(self, height: int = 760) -> Any:
        import_extra("uvicorn", "serve")
        from lumberyard.service.notebook import BackgroundService, Explorer

        height = whole_number("height", height, 100, 10_000)
        self._page_service = self._page_service or BackgroundService(self.snapshot.store)
        return Explorer(self._page_service.url, height, self)

    def close(self) -> None:
        if self._page_service:
            self._page_service.stop()
            self._page_service = None
        with self._moving.held():  # or a refresh in another thread could open it again
            searcher = self._open_searcher
            self._open_searcher = None
        if searcher:
            searcher.retire()

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds only the location, and opens the newest state there."""
        return StoredIndex, (self._store.address,)

    def _searcher_for(self, snapshot: Snapshot) -> Searcher:
        """Return the searcher for a state that the index is moving to."""
        return Searcher(snapshot)

    def _move_on(self, known: Snapshot, is_after: bytes | None = None) -> bool:
        """Move to the newest state, and return whether that is another. What it shares with `known` stays open.

        If `known` was just published, and the index is still at the manifest that it `is_after`, nothing is read.
        """
        with self._moving.held():
            old = self._searcher
            newest = known if old.snapshot.content == is_after else Snapshot.newest(self._store, known)
            if is_newer := newest.content != old.snapshot.content:
                self._open_searcher = self._searcher_for(newest)
                old.retire()
        return is_newer

    def _commit(self, change: Change) -> None:
        """Publish a change, and move to the state after it."""
        with self._writing.held(), remembering_shelves():
            earlier = self.snapshot.content
            self._follow(commit(self._store, change, self.snapshot)[1], earlier)

    def _follow(self, after: Snapshot | None = None, earlier: bytes | None = None) -> None:
        """Move to the state after a change that was made through this index, or to a later one."""
        with suppress(LumberyardError):  # the change is made, even if the index was closed or cut off since
            self._move_on(after or self.snapshot, earlier)
        free_retired(self._store)  # which this index itself held until now

    @property
    def _searcher(self) -> Searcher:
        searcher = self._open_searcher
        if searcher is None:
            raise LumberyardError(f"The index at {self._store.location} was closed. Open it again.")
        return searcher


def _each_name(names: Iterable[str | Iterable[str]]) -> Iterator[str]:
    for name in names:
        if isinstance(name, Iterable) and not isinstance(name, str):
            yield from map(str, name)
        else:
            yield str(name)


def _read_for(snapshot: Snapshot, data: Data, reading: dict[str, Any]) -> Survey:
    """Read data for an append, with the defaults, the names and the labels that the index has."""
    return read_series(
        data,
        snapshot.settings.whole,
        as_for_append(snapshot, reading),
        snapshot.catalogue.singles,
        snapshot.settings.labels,
    )


def _spare_time_budget(options: Options) -> None:
    """Compile beforehand, if compiling on the way would use up the search's time."""
    if options.time_budget:
        ensure_compiled()
