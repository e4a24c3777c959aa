"""A store that behaves like a remote one: nothing is at hand until it is fetched, and each fetch is counted."""

import numpy as np

from lumberyard.store import FolderStore, Pages, Traffic


class CopyingStore(FolderStore):
    cache_bytes = 10**9

    def __init__(self, folder):
        super().__init__(folder)
        self.traffic, self._files = Traffic(), {}

    def open(self, blob):
        """Files stay open, which stands in for a remote store's grace period."""
        if blob not in self._files:
            self._files[blob] = super().open(blob)
        return _CopiedPages(self, self._files[blob])


class _CopiedPages(Pages):
    def __init__(self, store, source):
        self._store, self._source = store, source
        # Rubbish, so that reading a page without asking for it gives a wrong answer.
        self._copy = np.frombuffer(np.random.default_rng(0).bytes(len(source.data)), np.uint8).copy()
        super().__init__(source.blob, self._copy)

    @property
    def edges(self):
        return self._source.edges

    def addresses(self, numbers):
        return self._source.addresses(numbers)

    def notice_changes(self):
        self._source.notice_changes()

    @classmethod
    def fetch(cls, wants, traffic):
        size = 0
        for pages, numbers in wants:
            for number in numbers:
                page = pages._source.page(number, Traffic())
                pages._copy[pages.edges[number] : pages.edges[number + 1]] = page
                size += len(page)
        for counter in (traffic, wants[0][0]._store.traffic):
            counter.round_trips += 1
            counter.bytes_fetched += size
