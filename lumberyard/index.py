"""The public object."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

from numpy.typing import ArrayLike

from lumberyard.arrays import Array
from lumberyard.encoding.basis import BasisKind
from lumberyard.errors import InputError, LumberyardError
from lumberyard.matches import Matches
from lumberyard.progress import ProgressCallback
from lumberyard.readers import Data, read_series
from lumberyard.search.planner import Planner
from lumberyard.search.query import Options, Pattern
from lumberyard.snapshot.description import Info, Node, SeriesInfo, describe, list_nodes, list_series
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Location, Traffic, store_at
from lumberyard.warmup import ensure_compiled
from lumberyard.write.build import build_index, check_vacant, choose_settings


class Index:
    """An open index. Any number of threads may search it at once."""

    def __init__(self, location: Location) -> None:
        self._store = store_at(location)
        self._open_planner: Planner | None = Planner(Snapshot.newest(self._store))
        ensure_compiled()

    def search(
        self,
        pattern: ArrayLike,
        k: int | None = None,
        *,
        radius: float | None = None,
        min_correlation: float | None = None,
        exact: bool = True,
        exclusion: int | None = None,
    ) -> Matches:
        """The windows nearest to `pattern` by z-normalised Euclidean distance, best first.

        Args:
            k: The most matches to return. The default is 10, or all of them if `radius` or `min_correlation` is set.
            radius: The largest distance that matches.
            min_correlation: The lowest Pearson correlation that matches.
            exact: If False, read only the tree's nearest leaves. `Matches.unseen_bound` says what that may miss.
            exclusion: Each match removes the starts within this many samples of it. The default is a quarter of
                the pattern's length, rounded up.
        """
        options = Options(k, radius, min_correlation, exact, exclusion)
        return self._planner.search([Pattern(pattern)], options)[0]

    def search_many(self, patterns: Iterable[ArrayLike], k: int | None = None, **options: Any) -> list[Matches]:
        """`search` for each pattern, with the same keywords, but sooner than one by one. Lengths may differ."""
        return self._planner.search([Pattern(pattern) for pattern in patterns], Options(k, **options))

    def read(self, series: str, start: int | None = None, stop: int | None = None) -> Array:
        """A series' samples from `start` up to `stop`, in their own dtype."""
        snapshot, held = self._planner.snapshot, self.range_of(series)
        start, stop = held.start if start is None else start, held.stop if stop is None else stop
        if not held.start <= start <= stop <= held.stop:
            raise InputError(f"{series!r} has samples from {held.start} up to {held.stop}, not {start} up to {stop}.")
        return snapshot.samples_of(snapshot.catalogue.id_of(series), start, stop)

    def range_of(self, series: str) -> range:
        """The numbers of a series' samples."""
        snapshot = self._planner.snapshot
        return snapshot.range_of(snapshot.catalogue.id_of(series))

    def info(self) -> Info:
        return describe(self._planner.snapshot)

    def series(self) -> Iterator[SeriesInfo]:
        """The series, in the order of their ids."""
        return list_series(self._planner.snapshot)

    def nodes(self, max_depth: int | None = None) -> Iterator[Node]:
        """The nodes of every tree, each before its children."""
        return list_nodes(self._planner.snapshot, max_depth)

    def preload(self) -> None:
        """Read and verify every page now, so that no search is the first to touch one."""
        for segment in self._planner.snapshot.segments:
            for pages in segment.blobs():
                pages.require(slice(None), Traffic())

    def close(self) -> None:
        """Let go of the index's files. They are unmapped once no `Matches` from it is left."""
        self._open_planner = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Index at {self._store.location}>"

    @property
    def _planner(self) -> Planner:
        planner = self._open_planner
        if planner is None:
            raise LumberyardError(f"The index at {self._store.location} was closed. Open it again.")
        return planner


def open(location: Location) -> Index:
    """Open the index in a folder."""
    return Index(location)


def build(
    location: Location,
    data: Data,
    windows: Iterable[int] | None = None,
    *,
    whole: bool = False,
    basis: BasisKind = "fitted",
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> Index:
    """Store series in a new index, and open it.

    Args:
        location: A folder that is new or empty.
        data: A mapping from names to arrays, one array, or the paths of files.
        windows: The pattern lengths that get a tree, which makes them faster. The default is [256].
        whole: Compare series whole. Each row of a matrix is one.
        basis: "fitted" learns the symbols from the data. "paa" is classic iSAX, with Gaussian breakpoints.
        overwrite: Replace an index at the location. It keeps answering until the new one is complete.
        progress: Called with the share of the work that is done.
    """
    store = store_at(location)
    check_vacant(store, overwrite)
    series = read_series(data, whole)
    settings = choose_settings(series, windows, whole, basis)
    ensure_compiled()
    build_index(store, series, settings, overwrite, progress)
    return Index(store)
