"""A store that behaves like a remote one: nothing is at hand until it is fetched, and each fetch is counted."""

import numpy as np

from lumberyard.store import FolderStore, Pages, Traffic


class CopyingStore(FolderStore):
    def __init__(self, folder):
        super().__init__(folder)
        self.round_trips = self.bytes_copied = 0

    def open(self, blob):
        return _CopiedPages(self, super().open(blob))


class _CopiedPages(Pages):
    def __init__(self, store, source):
        self._store, self._source = store, source
        # Rubbish, so that reading a page without asking for it gives a wrong answer.
        self._copy = np.random.default_rng(0).integers(256, size=len(source.data), dtype=np.uint8)
        super().__init__(self._copy, source.edges)

    def notice_changes(self):
        self._source.notice_changes()

    def fetch(self, numbers):
        self._store.round_trips += 1
        for number in numbers:
            page = self._source.page(number, Traffic())
            self._copy[self.edges[number] : self.edges[number + 1]] = page
            self._store.bytes_copied += len(page)
