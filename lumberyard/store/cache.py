"""The blobs that an open index has open, which for a remote store are its page cache."""

import math
from collections.abc import Iterable
from weakref import WeakValueDictionary

import numpy as np

from lumberyard.store.base import Store
from lumberyard.store.pages import Blob, Pages

_KEPT_SHARE = 2 / 3  # of the budget, once it has been passed


class OpenBlobs:
    """Opens each blob once for all the snapshots that share this, and keeps it for as long as any of them uses it.

    A page is never taken out of an open blob, since a kernel may be reading it. So to evict, the pages that were used
    last are copied into a new `OpenBlobs`. The old one goes when the searches that use it have ended.
    """

    def __init__(self, store: Store, survivors: Iterable[Pages] = ()) -> None:
        self._store = store
        self._survivors = list(survivors)
        self._open = WeakValueDictionary({pages.blob: pages for pages in self._survivors})
        # When it was last weighed: the bytes that it held, less all that the store had fetched.
        self._held_less_fetched = math.inf

    def open(self, blob: Blob) -> Pages:
        pages = self._open.get(blob)
        if pages is None:
            pages = self._store.open(blob)
            if self._store.is_remote:
                pages.track_use()
            # Only now may other threads see it. If one of them has opened the blob meanwhile, its copy serves both.
            pages = self._open.setdefault(blob, pages)
        return pages

    @property
    def is_over_budget(self) -> bool:
        """Whether it holds more of a remote store's pages than the store's `cache_bytes`."""
        budget = self._store.cache_bytes
        if budget is None:
            return False
        fetched = self._store.traffic.bytes_fetched
        if self._held_less_fetched + fetched <= budget:  # even if it holds all that has been fetched since
            return False
        held = sum(int(pages.held()[1].sum()) for pages in self._all())
        self._held_less_fetched = held - fetched
        return held > budget

    def without_oldest(self) -> "OpenBlobs":
        """Return new open blobs with a copy of the pages that were used last, in two thirds of the budget."""
        old = self._all()
        held = [pages.held() for pages in old]
        _, sizes, times = map(np.concatenate, zip(*held, strict=True)) if held else np.empty((3, 0))
        newest_first = np.argsort(-times, kind="stable")
        is_kept = np.empty(len(sizes), np.bool_)
        is_kept[newest_first] = sizes[newest_first].cumsum() <= _KEPT_SHARE * (self._store.cache_bytes or 0)

        survivors = []
        first = 0
        for pages, (numbers, _, _) in zip(old, held, strict=True):
            rows = first + np.flatnonzero(is_kept[first : first + len(numbers)])
            if len(rows):
                survivors.append(self._store.open(pages.blob))
                survivors[-1].take_over(pages, numbers[rows - first], times[rows])
            first += len(numbers)
        return OpenBlobs(self._store, survivors)

    def _all(self) -> list[Pages]:
        """Return the open blobs. Other threads may be opening more."""
        return [pages for reference in self._open.valuerefs() if (pages := reference()) is not None]
