"""The public object."""

from collections.abc import Iterable
from types import TracebackType
from typing import Any, Self

from numpy.typing import ArrayLike

from lumberyard.errors import LumberyardError
from lumberyard.matches import Matches
from lumberyard.progress import ProgressCallback
from lumberyard.readers import Data, read_series
from lumberyard.search.planner import Planner
from lumberyard.search.query import Options, Pattern
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Location, store_at
from lumberyard.write.build import build_index, choose_settings


class Index:
    def __init__(self, location):
        self._store = store_at(location)
        self._snapshot = Snapshot.newest(self._store)
        self._planner = Planner(self._snapshot)

    def search(self, pattern, k=None, **options):
        return self._planner.search([Pattern(pattern)], Options(k, **options))[0]

    def search_many(self, patterns, k=None, **options):
        return self._planner.search([Pattern(pattern) for pattern in patterns], Options(k, **options))


def build(location, data, *, windows=None, whole=False, basis="fitted", overwrite=False, progress=None):
    store = store_at(location)
    series = read_series(data, whole)
    build_index(store, series, choose_settings(series, windows, whole, basis), overwrite, progress)
    return Index(store)
