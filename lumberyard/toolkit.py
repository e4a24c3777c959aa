"""What an application needs beyond `Index`: attaching its own arrays to an index, and reading a series in chunks."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from lumberyard._util.arrays import Array, Bytes, Ints
from lumberyard._util.checks import whole_number
from lumberyard._util.intervals import count_up
from lumberyard._util.lazy import CHUNK
from lumberyard._util.progress import ProgressCallback
from lumberyard._util.times import Moment
from lumberyard.errors import LocationError
from lumberyard.index import Index
from lumberyard.index.warmup import ensure_compiled
from lumberyard.readers import Survey
from lumberyard.series import Series
from lumberyard.snapshot.description import SeriesInfo
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Location, Pages, Store, Traffic, store_at
from lumberyard.store.manifest import Attachment, Manifest
from lumberyard.store.packing import pack, paginate, unpack
from lumberyard.write import build
from lumberyard.write.append import append
from lumberyard.write.ingest.planning import plan_writes
from lumberyard.write.transaction import commit, new_key

__all__ = [
    "Attached",
    "AttachedArray",
    "Location",
    "SeriesInfo",
    "append_exclusively",
    "build_with_attachment",
    "check_vacant",
    "pack",
    "read_chunks",
    "unpack",
]

_VERIFIED_AT_ONCE = 1 << 26  # bytes. A local array up to this size is verified whole, which is faster than by page.


def check_vacant(location: Location, overwrite: bool) -> None:
    """Raise now if a build at this location would be refused, before any long preparation."""
    build.check_vacant(store_at(location), overwrite)


def build_with_attachment(
    location: Location,
    series: Mapping[str, Array],
    windows: Iterable[int],
    *,
    kind: str,
    details: dict[str, Any],
    arrays: Mapping[str, Iterable[Array]],
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> None:
    """Build an index, and publish an application's arrays with it in one step. Its series can then no longer change.

    Args:
        series: The samples of each series, which get the ids 0, 1, 2... in this order.
        kind: The application's name.
        details: A few plain JSON values.
        arrays: The chunks of each array. The arrays are written in order, and the chunks may come from generators.
    """
    store = store_at(location)
    surveyed = Survey([Series(name, values) for name, values in series.items()])
    ensure_compiled()
    settings = build.with_page_size_for(store, build.choose_settings(surveyed, windows, False, "fitted"))

    def attach() -> Attachment:
        blobs = {
            name: store.write(new_key(name), paginate(chunks, settings.page_bytes)) for name, chunks in arrays.items()
        }
        return Attachment(kind, details, blobs)

    build.build_index(store, surveyed, settings, overwrite, progress, attach)


class AttachedArray:
    """A stored array. Of its `values`, only those that have been fetched may be used. Fetching verifies them."""

    def __init__(self, pages: Pages, dtype: DTypeLike, page_bytes: int) -> None:
        self.values: Array = pages.data.view(dtype)
        self._pages = pages
        self._per_page = page_bytes // self.values.itemsize

    @property
    def is_fetched(self) -> bool:
        return self._pages.complete

    def fetch(self, starts: Ints, stops: Ints) -> None:
        """Fetch the values in these ranges, in one round trip."""
        firsts = starts // self._per_page
        self._pages.require(count_up(firsts, (stops - 1) // self._per_page - firsts + 1), Traffic())

    def fetch_all(self) -> None:
        self._pages.require_all()


class Attached:
    """The attachment of an open index, which must be of this `kind`."""

    def __init__(self, index: Index, kind: str) -> None:
        self._index = index
        snapshot = index.snapshot
        self._snapshot = snapshot
        attachment = snapshot.manifest.attachment
        if attachment is None or attachment.kind != kind:
            raise LocationError(
                f"The index at {snapshot.store.location} holds no {kind}. Make one with 'lumberyard {kind} build'."
            )
        self.details = attachment.details
        self._in_use = list[Pages]()

    def array(self, name: str, dtype: DTypeLike) -> AttachedArray:
        """Return an array whose parts are fetched as they are needed."""
        pages = self._snapshot.attached[name]
        is_small = not self._snapshot.store.is_remote and pages.blob.size <= _VERIFIED_AT_ONCE
        if is_small:
            pages.require_all()
        self._in_use.append(pages)
        return AttachedArray(pages, dtype, self._snapshot.settings.page_bytes)

    def read(self, name: str) -> Bytes:
        """Return all the bytes of an array."""
        pages = self._snapshot.attached[name]
        pages.require_all()
        return pages.data

    def series_name(self, series_id: int) -> str:
        return self._snapshot.catalogue.listing_of(series_id).name

    def is_current(self) -> bool:
        """Return False if the index has emptied its cache or been refreshed. Make a new `Attached` then.

        Call this before each use. If a file has been altered, its values are then verified again when next fetched.
        """
        for pages in self._in_use:
            pages.notice_changes()
        return self._index.snapshot is self._snapshot


def append_exclusively(index: Index, choose: Callable[[], Mapping[str, Array]]) -> None:
    """Append the series that `choose` returns. It sees the index's newest state, and no writer comes between."""

    def append_chosen(store: Store, snapshot: Snapshot) -> Manifest:
        index.refresh()
        series = choose()
        return append(snapshot, plan_writes(snapshot, index.survey(series))) if series else snapshot.manifest

    commit(index.snapshot.store, append_chosen, index.snapshot)
    index.refresh()


def read_chunks(
    index: Index, name: str, start: Moment | None = None, stop: Moment | None = None, size: int = CHUNK
) -> Iterator[tuple[int, Array]]:
    """Yield a series in order, as the number of a first sample and up to `size` samples. Long holes are skipped."""
    size = whole_number("size", size)
    samples = index.stretch(name, start, stop)
    first = samples.start
    while first < samples.stop:
        chunk = index.read(name, first, min(first + size, samples.stop))
        yield first, chunk
        first += len(chunk)
        if np.isnan(chunk[-1]):
            first = _skip_hole(index, name, first, samples.stop)


def _skip_hole(index: Index, name: str, start: int, stop: int) -> int:
    """Return a sample number near the end of a hole, such that all samples from `start` up to it are missing."""
    step = CHUNK
    while start < stop:
        edges, lows, _, _ = index.envelope(name, start, min(start + step, stop))
        present = np.flatnonzero(~np.isnan(lows))
        if len(present):
            return int(edges[present[0]])
        start = int(edges[-1])
        step *= 4  # a hole may be years long
    return start
