"""Keeping a worker's own segments on its disk. Searches do not wait for that: they fetch what they lack."""

import logging
import math
import sys
import threading
import time
from collections.abc import Callable

from lumberyard._util.system import system
from lumberyard.errors import DamagedIndexError, LocationError
from lumberyard.search.distribution.shares import Share
from lumberyard.store import Pages, Store, Traffic
from lumberyard.workers.disk import WorkerFolder
from lumberyard.workers.messages import Assignment, Holdings

_FETCHED_AT_ONCE = 1 << 24  # bytes
_FILLED_FRACTION = 0.8  # of the budget. The rest is for seams, other channels and a lost worker's segments.
_RETRY_SECONDS = 0.5
_OPEN_FILES = 1 << 16
_BUSY_SECONDS = 1.0  # after a call, for which more are expected
_REST = 3  # times as long as a fetch took
_SWITCH_SECONDS = 0.0005


class Keeper:
    """Fetches a share whole if it fits the cache, in a thread of its own. It also knows whether the store answers."""

    def __init__(
        self, store: Store, folder: WorkerFolder, cache_bytes: int | None, open_share: Callable[[Assignment], Share]
    ) -> None:
        """Without `cache_bytes`, the workers of a host take half of the room on its temporary folder's disk."""
        self.holdings = Holdings()
        self.fault: str | None = None
        self.last_called = -math.inf  # when the worker last had a search to answer
        self._store = store
        self._cache_bytes = cache_bytes
        self._open_share = open_share
        self._folder = folder
        self._assignment: Assignment | None = None
        self._fetched: Assignment | None = None
        self._has_work = threading.Event()
        store.cache_in(folder.path, cache_bytes or folder.room)
        system.allow_open_files(_OPEN_FILES)
        # After each of its kernels, a search would otherwise wait 5 ms for a fetch to let go of the interpreter.
        sys.setswitchinterval(_SWITCH_SECONDS)
        threading.Thread(target=self._run, name="keeper", daemon=True).start()

    @property
    def is_fetching(self) -> bool:
        return self._fetched != self._assignment

    def keep(self, assignment: Assignment, neighbors: int) -> None:
        """Look after this share, as one of so many workers that use the same disk."""
        self._store.cache_in(self._folder.path, self._cache_bytes or self._folder.room // neighbors)
        self._folder.look_after()
        self._assignment = assignment
        self._has_work.set()

    def note_fault(self, error: LocationError) -> None:
        """Report this failure of the store until the store answers again."""
        self.fault = str(error)
        self._has_work.set()

    def _run(self) -> None:
        while self._has_work.wait():
            self._has_work.clear()
            assignment = self._assignment
            try:
                if self.fault:
                    self._store.read_manifest()
                    self.fault = None
                if assignment:
                    self._fetch(assignment)
            except LocationError as error:
                self.note_fault(error)
                time.sleep(_RETRY_SECONDS)
            except DamagedIndexError:
                pass  # the state was replaced meanwhile, or else the search that needs the page will say so
            except Exception:  # such as a full disk. This thread must go on, or `preload` would wait for ever.
                logging.getLogger("lumberyard").exception("A worker could not keep its share on its disk.")
            self._fetched = assignment

    def _fetch(self, assignment: Assignment) -> None:
        """Fetch what is lacking of a share that fits the cache, unless another share is assigned meanwhile."""
        segments = self._open_share(assignment).segments
        blobs = [pages for segment in segments for pages in segment.blobs]
        owned = sum(pages.blob.size for pages in blobs)
        budget = self._store.cache_bytes
        if budget is None:  # a folder's files are mapped where they are
            self.holdings = Holdings(owned, owned)
            return
        self._store.tidy_cache()
        lacking = {pages: int(pages.blob.size * (1 - pages.ready.mean())) for pages in blobs if not pages.complete}
        self.holdings = Holdings(owned, owned - sum(lacking.values()))
        fits = owned <= _FILLED_FRACTION * budget
        for segment in segments:
            segment.is_being_fetched = fits
        if not fits:
            return
        # Trees come last, and in no hurry: a search needs few of their leaves, or else can scan. Searches fetch from
        # the first segment on, so this begins with the last.
        trees = {tree.pages for segment in segments for tree in segment.trees.values()}
        last_first = [*reversed(lacking)]
        for pages in sorted(last_first, key=trees.__contains__):
            count = max(_FETCHED_AT_ONCE * pages.blob.pages // max(pages.blob.size, 1), 1)
            for first in range(0, pages.blob.pages, count):
                if self._assignment != assignment:
                    return
                self._fetch_pages(pages, slice(first, first + count), gives_way=pages in trees)
            self.holdings = Holdings(owned, self.holdings.cached_bytes + lacking[pages])

    def _fetch_pages(self, pages: Pages, numbers: slice, gives_way: bool) -> None:
        """Fetch some pages. If that `gives_way` to searches, and there are any, then rest."""
        traffic = Traffic()
        began = time.monotonic()
        pages.require(numbers, traffic)
        if gives_way and time.monotonic() - self.last_called < _BUSY_SECONDS:
            time.sleep(_REST * (time.monotonic() - began) * traffic.bytes_fetched / _FETCHED_AT_ONCE)
