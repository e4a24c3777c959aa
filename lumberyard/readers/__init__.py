"""From users' arrays, tables and files to series in time order. Heavy libraries load only for their own formats."""

import importlib
from typing import TYPE_CHECKING, Any

from lumberyard.readers.options import ReadOptions

if TYPE_CHECKING:
    from lumberyard.readers.read import Data, has_names_or_times, read_series
    from lumberyard.readers.source import Source
    from lumberyard.readers.survey import Survey

__all__ = ["Data", "ReadOptions", "Source", "Survey", "has_names_or_times", "read_series"]

# These are imported on first use, so that the command line can list the options without waiting for NumPy.
_MODULES = {"Data": "read", "has_names_or_times": "read", "read_series": "read", "Source": "source", "Survey": "survey"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
