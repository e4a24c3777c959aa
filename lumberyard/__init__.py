"""Exact similarity search for time series.

>>> index = lumberyard.build("ecg.index", {"lead": samples}, windows=[256])  # doctest: +SKIP
>>> index.search(pattern, k=10)  # doctest: +SKIP
"""

import importlib
from typing import TYPE_CHECKING, Any

from lumberyard.errors import (
    DamagedIndexError,
    InputError,
    LocationError,
    LumberyardError,
    MissingExtraError,
    ScanLimitError,
    WorkerError,
)

if TYPE_CHECKING:
    from lumberyard.client import open
    from lumberyard.index import Index, build, check, copy, create, drop, list_indexes, space, survey
    from lumberyard.matches import Match, Matches, Stats
    from lumberyard.readers.servers.prometheus import Prometheus
    from lumberyard.readers.servers.sql import SQL

__all__ = [
    "SQL",
    "DamagedIndexError",
    "Index",
    "InputError",
    "LocationError",
    "LumberyardError",
    "Match",
    "Matches",
    "MissingExtraError",
    "Prometheus",
    "ScanLimitError",
    "Stats",
    "WorkerError",
    "build",
    "check",
    "copy",
    "create",
    "drop",
    "list_indexes",
    "open",
    "space",
    "survey",
]

# Imported on first use, so that `lumberyard --help` waits for neither NumPy nor Numba.
_HOMES = {
    "Index": "index",
    "build": "index",
    "check": "index",
    "copy": "index",
    "create": "index",
    "drop": "index",
    "list_indexes": "index",
    "space": "index",
    "open": "client",
    "survey": "index",
    "Match": "matches",
    "Matches": "matches",
    "Stats": "matches",
    "Prometheus": "readers.servers.prometheus",
    "SQL": "readers.servers.sql",
}


def __getattr__(name: str) -> Any:
    if name in ("plotting", "spark", "watching"):  # the manual calls what is in these by its full name
        return importlib.import_module(f"lumberyard.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'lumberyard' has no attribute {name!r}")
    return getattr(importlib.import_module(f"lumberyard.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
