"""What `build` accepts, and how each series gets its name."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lumberyard.errors import InputError
from lumberyard.readers.files import NpyView, Pick, read_numbers
from lumberyard.readers.numbers import as_numbers
from lumberyard.series import Series, split_row_name

FilePath = str | os.PathLike[str]
Data = Mapping[str, ArrayLike] | ArrayLike | FilePath | Iterable[FilePath]

_log = logging.getLogger("lumberyard")
_UNNAMED = "series"
_MAX_CHANNELS = 32  # a tall matrix with no more columns than this has one series a column


def read_series(
    data: Data, whole: bool, name: str | None = None, stored_channels: Callable[[str], int] | None = None
) -> list[Series]:
    """For an append, `stored_channels` says how many series the index has under a prefix."""
    sources = _sources(data, whole)
    if name is not None and len(sources) != 1:
        raise InputError(f"One name cannot serve {len(sources)} series. Give them one at a time.")
    is_named = name is not None or len(sources) > 1 or isinstance(data, Mapping)
    series = []
    for own_name, source in sources:
        label = own_name if name is None else str(name)
        if isinstance(source, Path):
            values = read_numbers(source)
        else:
            values = as_numbers(f"Series {label!r}", source)
            if whole and not is_named:
                values = np.atleast_2d(values)  # with no name of its own, it is one more row
        prefix = "" if whole and not is_named else f"{label}/"
        channels = stored_channels(prefix) if stored_channels and not whole else 0
        is_mapped = isinstance(source, Path) and isinstance(values.base, np.memmap)
        for part_name, pick in _parts(label, prefix, values.shape, whole, channels):
            series.append(Series(part_name, NpyView(source, pick(values), pick) if is_mapped else pick(values)))
    if not stored_channels and not any(one.values.size for one in series):
        raise InputError("There are no samples to index. Give at least one series that is not empty.")
    _check_names(series)
    return series


def _parts(name: str, prefix: str, shape: tuple[int, ...], whole: bool, channels: int) -> list[tuple[str, Pick]]:
    """The series in an array: each one's name, and how to pick it out. `channels` of them are stored already."""
    if channels > 1:
        if len(shape) == 1 or shape.count(channels) != 1:
            raise InputError(
                f"{name!r} is stored as {channels} series, and shape {shape} does not say which samples go to which. "
                f"Give each its own, under the names {prefix}0 to {prefix}{channels - 1}."
            )
        is_a_series_a_row = shape[0] == channels
    elif len(shape) == 1 or (1 in shape and not whole):
        return [(name, np.ravel if len(shape) > 1 else np.asarray)]
    elif whole:
        return [(prefix, np.asarray)] if shape[0] else []
    elif shape[0] > shape[1] > _MAX_CHANNELS:
        raise InputError(
            f"{name!r} has {shape[0]:,} rows and {shape[1]:,} columns, and either could be its series. To compare the "
            "rows whole, add --whole (whole=True). To search windows, give each series a name or a file of its own."
        )
    else:
        is_a_series_a_row = shape[0] <= shape[1]
    if is_a_series_a_row:
        return [(f"{prefix}{row}", itemgetter(row)) for row in range(shape[0])]
    return [(f"{prefix}{column}", itemgetter((slice(None), column))) for column in range(shape[1])]


def _check_names(series: list[Series]) -> None:
    seen: set[tuple[str, int]] = set()
    rows = {one.name: one.count for one in series if one.values.ndim == 2}
    for one in series:
        prefix, row = split_row_name(one.name)
        if (one.name, one.values.ndim) in seen or (row is not None and row < rows.get(prefix, 0)):
            raise InputError(f"Two series would be named {one.name!r}. Rename one, or give each only once.")
        seen.add((one.name, one.values.ndim))


def _sources(data: Any, whole: bool) -> list[tuple[str, Any]]:
    """Each name, with a `Path` or with what should be numbers."""
    if isinstance(data, str | os.PathLike):
        data = [data]
    if isinstance(data, Iterator):
        data = list(data)
    if getattr(getattr(getattr(data, "index", None), "dtype", None), "kind", "") == "M":
        _log.warning("The table's time index is not read. Rows are taken as consecutive samples.")
    if isinstance(data, Mapping) or (hasattr(data, "columns") and not whole):
        return [(str(name), data[name]) for name in (data if isinstance(data, Mapping) else data.columns)]
    if isinstance(data, list | tuple) and data and all(isinstance(item, str | os.PathLike) for item in data):
        return [(path.stem, path) for path in map(Path, data)]
    return [(_UNNAMED, data)]
