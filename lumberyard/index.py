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
from lumberyard.matches import Matches
from lumberyard.progress import ProgressCallback
from lumberyard.readers import Data, Intake, ReadOptions, read_series
from lumberyard.readers.paths import FilePath
from lumberyard.search.options import DEFAULT_SCAN_LIMIT, Options, Range
from lumberyard.search.pattern import Given, as_pattern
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
from lumberyard.write.transaction import Change, commit
from lumberyard.write.windows import change_windows

Pattern = ArrayLike | FilePath | Intake | Given


class Index:
    """An open index. Any number of threads may use it at once.

    It answers from the state that it opened, whatever other writers do, until it is refreshed or makes a change itself.
    """

    def __init__(self, location: Location) -> None:
        self._store = store_at(location)
        self._open_searcher: Searcher | None = Searcher(Snapshot.newest(self._store))
        self._moving = ForkSafeLock()  # so that it never steps back to an earlier state
        self._writing = ForkSafeLock()
        ensure_compiled()

    def search(
        self,
        pattern: Pattern,
        k: int | None = None,
        *,
        radius: float | None = None,
        min_correlation: float | None = None,
        exclusion: int | None = None,
        dtw: int | None = None,
        normalize: bool = True,
        level: Range | None = None,
        amplitude: Range | None = None,
        series: str | Iterable[str] | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        every: int | Duration | None = None,
        channels: Sequence[str] | None = None,
        lags: Sequence[int] | None = None,
        exact: bool = True,
        epsilon: float | None = None,
        time_budget: float | None = None,
        filter_pattern: bool = False,
        scan_limit: float = DEFAULT_SCAN_LIMIT,
    ) -> Matches:
        """The windows nearest to `pattern`, best first. By default: exactly, by z-normalised Euclidean distance.

        Args:
            pattern: Samples, or a column of them for each channel; as an array, a table or the path of a file.
            k: The most matches to return. The default is 10, or all of them if `radius` or `min_correlation` is set.
            radius: The largest distance that matches.
            min_correlation: The lowest Pearson correlation that matches.
            exclusion: Each match removes the starts within this many samples of it. The default is a quarter of
                the pattern's length, rounded up.
            dtw: Let samples up to this far apart be paired, by dynamic time warping.
            normalize: If False, compare values as they are.
            level: The lowest and highest mean of a match.
            amplitude: Its lowest and highest standard deviation.
            series: Names or shell patterns of the series to search.
            since: A match lies wholly from this time or sample on...
            until: ...and before this one. A time without a zone is in the index's, and "sample:N" is always a sample.
            every: A match starts only once in this many samples, or in this time, such as "1d" for whole days.
            channels: The series for each column of the pattern. `*` stands for the same text in each.
            lags: For each channel, the samples by which its window starts later.
            exact: If False, read only the tree's nearest leaves.
            epsilon: Stop once each distance is proved within a factor of `1 + epsilon` of the exact answer's.
            time_budget: Stop after about this many seconds.
            filter_pattern: Pass the pattern through the band-pass that the index was built with.
            scan_limit: The most megabytes that one search may pull from HBase.
        """
        options = Options(
            k, radius, min_correlation, exclusion, dtw, normalize, level, amplitude, series, since, until, every,
            channels, lags, exact, epsilon, time_budget, filter_pattern, scan_limit,
        )  # fmt: skip
        return self._search([as_pattern(pattern)], options)[0]

    def search_many(self, patterns: Iterable[Pattern], k: int | None = None, **options: Any) -> list[Matches]:
        """`search` for each pattern, with the same keywords, but sooner than one by one. Lengths may differ."""
        return self._search([as_pattern(pattern) for pattern in patterns], Options(k, **options))

    def search_like(self, name: str, start: Moment, stop: Moment, k: int | None = None, **options: Any) -> Matches:
        """`search` for what a series holds from `start` up to `stop`, leaving out that place and its exclusion zone.

        Here and wherever a stretch is named, `stop` may be a length instead: "+256" samples, or a time such as "+6s".
        """
        searcher = self._searcher
        return searcher.search_like(*searcher.snapshot.stretch(name, start, stop), Options(k, **options))

    def bucket(self, pattern: Pattern, bits: int = 3, k: int | None = None) -> Matches:
        """The indexed entries that have the pattern's iSAX word, at `bits` a symbol, nearest first."""
        return self._searcher.bucket(as_pattern(pattern), bits, k)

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
            arrivals[:] = admit(snapshot, data if isinstance(data, Intake) else _read_for(snapshot, data, options))
            return append(snapshot, arrivals, on_progress=progress)

        return difference(*self._commit(read_and_append), arrivals)

    def append_points(self, points: Sequence[Point]) -> tuple[Difference, dict[int, str]]:
        """Store the points that can be stored, in one commit. Also returns why each other was refused, by its position.

        This serves the service's /api/put, and is no part of the stable interface.
        """
        arrivals, reasons = list[Arrival](), dict[int, str]()

        def append_admitted(store: Store, snapshot: Snapshot) -> Manifest:
            arrivals[:], refused = admit_points(snapshot, points)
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

    def _search(self, given: list[Given], options: Options) -> list[Matches]:
        return self._searcher.search(given, options)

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
    return read_series(data, snapshot.settings.whole, as_for_append(snapshot, options), snapshot.catalogue.singles)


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
