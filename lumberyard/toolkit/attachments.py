"""Storing an application's own arrays with an index, and reading them back."""

from collections.abc import Iterable, Mapping
from typing import Any

from numpy.typing import DTypeLike

from lumberyard._util.arrays import Array, Bytes, Ints
from lumberyard._util.intervals import count_up
from lumberyard._util.progress import ProgressCallback
from lumberyard.errors import LocationError
from lumberyard.index import Index
from lumberyard.readers import Survey
from lumberyard.series import Series
from lumberyard.store import Location, Pages, Traffic, store_at
from lumberyard.store.manifest import Attachment
from lumberyard.store.packing import paginate
from lumberyard.write import build
from lumberyard.write.transaction import new_key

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
