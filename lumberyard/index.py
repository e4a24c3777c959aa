"""The public object."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, Self

import xxhash
from numpy.typing import ArrayLike

from lumberyard.arrays import Array
from lumberyard.bandpass import Band
from lumberyard.encoding.basis import BasisKind
from lumberyard.errors import InputError, LocationError, LumberyardError
from lumberyard.forking import ForkSafeLock
from lumberyard.matches import Matches, NoteLogger
from lumberyard.progress import ProgressCallback
from lumberyard.readers import Data, Intake, ReadOptions, read_series
from lumberyard.readers.paths import FilePath
from lumberyard.search.request.options import Options
from lumberyard.search.request.pattern import Pattern, as_pattern
from lumberyard.search.request.signature import takes_options
from lumberyard.search.searcher import Searcher
from lumberyard.snapshot.description import (
    Difference,
    Info,
    Node,
    SeriesInfo,
    Verdict,
    describe,
    describe_series,
    list_nodes,
    list_series,
)
from lumberyard.snapshot.envelope import Envelope, envelope_of
from lumberyard.snapshot.reading import read_stretch
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Location, Store, store_at
from lumberyard.store.manifest import Manifest
from lumberyard.times import Duration, Moment
from lumberyard.warmup import ensure_compiled
from lumberyard.write.admission import Arrival, admit, as_for_append
from lumberyard.write.append import append, difference
from lumberyard.write.build import build_index, check_vacant, choose_settings, fitted_to
from lumberyard.write.check import find_damage
from lumberyard.write.compact import compact
from lumberyard.write.copy import copy_index
from lumberyard.write.points import Point, admit_points
from lumberyard.write.remove import Removal, RemovalPlan, plan_removal, remove, upper_limit
from lumberyard.write.strays import set_strays_aside
from lumberyard.write.transaction import Change, commit
from lumberyard.write.windows import change_windows

PatternData = ArrayLike | FilePath | Intake | Pattern


class Index:
    """An open index. Any number of threads may use it at once.

    It answers from the state that it opened, whatever other writers do, until it is refreshed or makes a change itself.
    """

    def __init__(self, location: Location) -> None:
        self._store = store_at(location)
        self._open_searcher: Searcher | None = Searcher(Snapshot.newest(self._store))
        self._moving = ForkSafeLock()  # so that it never steps back to an earlier state
        self._writing = ForkSafeLock()
        self._notes = NoteLogger()
        ensure_compiled()

    @takes_options
    def search(self, pattern: PatternData, options: Options) -> Matches:
        """Return the windows nearest to a pattern, best first. By default: exactly, by z-normalised Euclidean distance.

        The pattern is an array, a table or the path of a file, with a column for each channel.
        """
        return self._notes.logged(self._search([as_pattern(pattern)], options)[0])

    @takes_options
    def search_many(self, patterns: Iterable[PatternData], options: Options) -> list[Matches]:
        """Return what `search` would for each pattern, but sooner than one by one. Their lengths may differ."""
        answers = self._search([as_pattern(pattern) for pattern in patterns], options)
        return [self._notes.logged(answer) for answer in answers]

    @takes_options
    def search_like(self, name: str, start: Moment, stop: Moment, options: Options) -> Matches:
        """Search for what a series holds from `start` up to `stop`, leaving out that window and its exclusion zone.

        Here and wherever a stretch is named, `stop` may be a length instead: "+256" samples, or a time such as "+6s".
        """
        return self._notes.logged(self._search_like(name, start, stop, options))

    def bucket(self, pattern: PatternData, bits: int = 3, k: int | None = None) -> Matches:
        """Return the indexed entries that have the pattern's iSAX word, at `bits` a symbol, nearest first."""
        return self._notes.logged(self._bucket(as_pattern(pattern), bits, k))

    def stretch(self, name: str, start: Moment | None = None, stop: Moment | None = None) -> range:
        """The numbers of a series' samples from `start` up to `stop`."""
        return range(*self.snapshot.stretch(name, start, stop)[1:])

    def read(self, name: str, start: Moment | None = None, stop: Moment | None = None) -> Array:
        """A series' samples from `start` up to `stop`, in their own dtype. Those in a hole are NaN."""
        snapshot = self.snapshot
        return read_stretch(snapshot, *snapshot.stretch(name, start, stop))

    def envelope(
        self, name: str, start: Moment | None = None, stop: Moment | None = None, columns: int = 1000
    ) -> Envelope:
        """The lowest and highest sample in each of up to `columns` equal parts of a stretch, for drawing it."""
        snapshot = self.snapshot
        return envelope_of(snapshot, *snapshot.stretch(name, start, stop), columns)

    def info(self) -> Info:
        return describe(self.snapshot)

    @property
    def snapshot(self) -> Snapshot:
        """The state that it answers from, for the applications. It is no part of the stable interface."""
        return self._searcher.snapshot

    @property
    def version(self) -> str:
        """Differs for each state of the index."""
        return xxhash.xxh3_64_hexdigest(self.snapshot.content)

    @property
    def bandpass(self) -> Band | None:
        return self.snapshot.settings.bandpass

    def series(self, first_id: int = 0) -> Iterator[SeriesInfo]:
        """The series, in the order of their ids."""
        return list_series(self.snapshot, first_id)

    def series_info(self, name: str) -> SeriesInfo:
        snapshot = self.snapshot
        listing = snapshot.catalogue.get(name)
        return describe_series(snapshot, listing, listing.first_id)

    def nodes(self, max_depth: int | None = None) -> Iterator[Node]:
        """The nodes of every tree, each before its children."""
        return list_nodes(self.snapshot, max_depth)

    def append(self, data: Data, *, progress: ProgressCallback | None = None, **reading: Any) -> Difference:
        """Extend the series that exist, and add the others. When this returns, the samples are stored durably.

        It takes the data and the keywords for reading that `build` takes. Samples with times go where they belong:
        those that are stored already are skipped, and different values for stored times are refused.
        """
        options, arrivals = ReadOptions(**reading), list[Arrival]()

        def read_and_append(store: Store, snapshot: Snapshot) -> Manifest:
            intake = data if isinstance(data, Intake) else _read_for(snapshot, data, options)
            snapshot, intake = set_strays_aside(snapshot, intake)
            arrivals[:] = admit(snapshot, intake)
            return append(snapshot, arrivals, on_progress=progress)

        return difference(*self._commit(read_and_append), arrivals)

    def append_points(self, points: Sequence[Point]) -> tuple[Difference, dict[int, str]]:
        """Store the points that can be stored, in one commit. Also returns why each other was refused, by its position.

        This serves the service's /api/put, and is no part of the stable interface.
        """
        arrivals, reasons = list[Arrival](), dict[int, str]()

        def append_admitted(store: Store, snapshot: Snapshot) -> Manifest:
            snapshot, arrivals[:], refused = admit_points(snapshot, points)
            reasons.update(refused)
            return append(snapshot, arrivals)

        return difference(*self._commit(append_admitted), arrivals), reasons

    def survey(self, data: Data, **reading: Any) -> Intake:
        """Read data as `append` would, and store nothing. `append` takes the result."""
        return _read_for(self.snapshot, data, ReadOptions(**reading))

    def remove(
        self,
        *names: str | Iterable[str],
        since: Moment | None = None,
        until: Moment | None = None,
        before: Moment | None = None,
        older_than: Duration | None = None,
        dry_run: bool = False,
    ) -> Removal:
        """Remove whole series or, with any limit, a range of their samples. Returns what was taken from which.

        Args:
            names: Names or shell patterns of series. With a limit, the default is every series.
            since: Remove from this time or sample on. A series whose end goes takes appends after what is left.
            until: Remove only before this one.
            before: The same as `until`.
            older_than: The same, as an age such as "30d".
            dry_run: Only work out what would be taken.
        """
        lists = (name if isinstance(name, Iterable) and not isinstance(name, str) else [name] for name in names)
        globs = [str(one) for one in chain.from_iterable(lists)] if names else None
        until = upper_limit(until, before, older_than)
        if globs is None and since is None and until is None:
            raise InputError("Name the series to remove, or give a limit such as --before or --older-than.")
        known = self.snapshot
        if dry_run:
            return Removal.of(plan_removal(Snapshot.newest(self._store, known), globs, since, until))
        plans = list[RemovalPlan]()

        def plan_and_remove(store: Store, snapshot: Snapshot) -> Manifest:
            plans.append(plan_removal(snapshot, globs, since, until))
            return remove(store, snapshot, plans[-1])

        self._commit(plan_and_remove)
        return Removal.of(plans[-1])

    def compact(self, progress: ProgressCallback | None = None) -> None:
        """Reclaim the space of removed samples, and merge small segments."""
        self._commit(partial(compact, on_progress=progress))

    def change_windows(
        self, add: Iterable[int] = (), drop: Iterable[int] = (), progress: ProgressCallback | None = None
    ) -> None:
        """Build trees for more pattern lengths, or delete some. Answers do not change, only their speed."""
        self._commit(partial(change_windows, add=add, drop=drop, on_progress=progress))

    def accelerate(self, progress: ProgressCallback | None = None) -> list[Verdict]:
        """Train learned structures for each region, and keep those that help. Needs the `learned` extra."""
        from lumberyard.accelerate.job import accelerate

        verdicts = list[Verdict]()

        def train(store: Store, snapshot: Snapshot) -> Manifest:
            manifest, verdicts[:] = accelerate(snapshot, on_progress=progress)
            return manifest

        self._commit(train)
        return verdicts

    def drop_accelerators(self) -> None:
        self._commit(lambda store, snapshot: snapshot.manifest.without_accelerators())

    def check(self, progress: ProgressCallback | None = None) -> list[str]:
        return check(self.snapshot.store, progress)

    def refresh(self) -> bool:
        """Move to the newest state of the index. Returns whether there was a newer one."""
        known = self.snapshot
        return self._store.read_manifest() != known.content and self._move_on(known)

    def preload(self) -> None:
        """Read and verify every page now, so that no search is the first to touch one."""
        self._searcher.preload()

    def close(self) -> None:
        """Let go of the index's files. They are unmapped once no `Matches` from it is left."""
        searcher, self._open_searcher = self._open_searcher, None
        if searcher:
            searcher.retire()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds only the location, and opens the newest state there."""
        return Index, (self._store.address,)

    def __repr__(self) -> str:
        return f"<Index at {self._store.location}>"

    def _search(self, given: list[Pattern], options: Options) -> list[Matches]:
        return self._searcher.search(given, options)

    def _search_like(self, name: str, start: Moment, stop: Moment, options: Options) -> Matches:
        searcher = self._searcher
        return searcher.search_like(*searcher.snapshot.stretch(name, start, stop), options)

    def _bucket(self, pattern: Pattern, bits: int, k: int | None) -> Matches:
        return self._searcher.bucket(pattern, bits, k)

    def _move_on(self, known: Snapshot) -> bool:
        """To the newest state. What it shares with the `known` one is not opened again."""
        with self._moving.held():
            old, newest = self._searcher, Snapshot.newest(self._store, known)
            if is_newer := newest.content != old.snapshot.content:
                self._open_searcher = Searcher(newest)
                old.retire()
        return is_newer

    def _commit(self, change: Change) -> tuple[Snapshot, Snapshot]:
        with self._writing.held():
            known = self.snapshot
            before, after = commit(self._store, change, known)
            with suppress(LocationError):  # the change is made, and must not be reported as failed
                self._move_on(after)
        return before, after

    @property
    def _searcher(self) -> Searcher:
        searcher = self._open_searcher
        if searcher is None:
            raise LumberyardError(f"The index at {self._store.location} was closed. Open it again.")
        return searcher


def build(
    location: Location,
    data: Data,
    windows: Iterable[int] | None = None,
    *,
    whole: bool = False,
    basis: BasisKind = "fitted",
    bandpass: Band | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    **reading: Any,
) -> Index:
    """Store series in a new index, and open it.

    Args:
        location: A folder that is new or empty, or hbase://host:port/name.
        data: A mapping from names to arrays, one array, a DataFrame, or the paths of files and folders.
        windows: The pattern lengths that get a tree, which makes them faster. The default is [256].
        whole: Compare series whole. Each row of a matrix is one.
        basis: "fitted" learns the symbols from the data. "paa" is classic iSAX, with Gaussian breakpoints.
        bandpass: Store the series filtered to this band, in Hz.
        overwrite: Replace an index at the location. It keeps answering until the new one is complete.
        progress: Called with the share of the work that is done.
        reading: How to read the data, such as `rate` and `start` for arrays, or `zone`. See `ReadOptions`.
    """
    store = store_at(location)
    check_vacant(store, overwrite)
    intake = data if isinstance(data, Intake) else survey(data, whole=whole, **reading)
    settings = fitted_to(store, choose_settings(intake, windows, whole, basis, bandpass))
    build_index(store, intake, settings, overwrite, progress)
    return Index(store)


def survey(data: Data, *, whole: bool = False, **reading: Any) -> Intake:
    """Read data as `build` would, and store nothing. The result has `outlines`, and `build` takes it as its data."""
    intake = read_series(data, whole, ReadOptions(**reading))
    ensure_compiled()
    return intake


def _read_for(snapshot: Snapshot, data: Data, options: ReadOptions) -> Intake:
    return read_series(
        data,
        snapshot.settings.whole,
        as_for_append(snapshot, options),
        snapshot.catalogue.singles,
        snapshot.settings.labels,
    )


def copy(
    source: Location, target: Location, *, overwrite: bool = False, progress: ProgressCallback | None = None
) -> Index:
    """Copy an index to another location, in either store, and open the copy."""
    store = store_at(target)
    copy_index(store_at(source), store, overwrite, progress)
    return Index(store)


def check(location: Location, progress: ProgressCallback | None = None) -> list[str]:
    """Verify every checksum, summary and tree. Returns a sentence for each fault, even if the index does not open."""
    ensure_compiled()
    return find_damage(store_at(location), progress)
