"""What `build` accepts, and how each series gets its name."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lumberyard.arrays import Array
from lumberyard.errors import InputError
from lumberyard.readers.files import NpyView, read_file
from lumberyard.series import Series, split_row_name

FilePath = str | os.PathLike[str]
Data = Mapping[str, ArrayLike] | ArrayLike | FilePath | Iterable[FilePath]

_UNNAMED = "series"
_MAX_CHANNELS = 32  # a tall matrix with no more columns than this has one series a column


def read_series(data: Data, whole: bool, name: str | None = None, may_be_empty: bool = False) -> list[Series]:
    sources = _sources(data)
    if name is not None and len(sources) != 1:
        raise InputError(f"One name cannot serve {len(sources)} series. Give them one at a time.")
    has_prefixes = name is not None or len(sources) > 1 or isinstance(data, Mapping)
    series = []
    for own_name, source in sources:
        label = own_name if name is None else str(name)
        if isinstance(source, Path):
            values = _read_numbers(source)
        else:
            values = _as_numbers(f"Series {label!r}", source)
            if whole and not has_prefixes:
                values = np.atleast_2d(values)  # with no name of its own, it is one more row
        is_mapped = isinstance(source, Path) and isinstance(values.base, np.memmap)
        for part_name, pick in _parts(label, f"{label}/" if has_prefixes else "", values.shape, whole):
            series.append(Series(part_name, NpyView(source, pick(values), pick) if is_mapped else pick(values)))
    if not may_be_empty and not any(one.values.size for one in series):
        raise InputError("There are no samples to index. Give at least one series that is not empty.")
    _check_names(series)
    return series


def _parts(name: str, prefix: str, shape: tuple[int, ...], whole: bool) -> list[tuple[str, Callable[[Array], Array]]]:
    """The series in an array: each one's name, and how to pick it out."""
    if len(shape) == 1 or (1 in shape and not whole):
        return [(name, np.ravel if len(shape) > 1 else np.asarray)]
    rows, columns = shape
    if whole:
        return [(prefix, np.asarray)] if rows else []
    if rows <= columns:
        return [(f"{prefix}{row}", itemgetter(row)) for row in range(rows)]
    if columns <= _MAX_CHANNELS:
        return [(f"{prefix}{column}", itemgetter((slice(None), column))) for column in range(columns)]
    raise InputError(
        f"{name!r} has {rows:,} rows and {columns:,} columns, and either could be its series. To compare the rows "
        "whole, add --whole (whole=True). To search windows, give each series a name or a file of its own."
    )


def _check_names(series: list[Series]) -> None:
    seen: set[tuple[str, int]] = set()
    rows = {one.name: one.count for one in series if one.values.ndim == 2}
    for one in series:
        prefix, row = split_row_name(one.name)
        if (one.name, one.values.ndim) in seen or (row is not None and row < rows.get(prefix, 0)):
            raise InputError(f"Two series would be named {one.name!r}. Rename one, or give each only once.")
        seen.add((one.name, one.values.ndim))


def read_pattern(path: FilePath, channels: int = 1) -> Array:
    return _read_numbers(Path(path), channels)


def _sources(data: Any) -> list[tuple[str, Any]]:
    """Each name, with a `Path` or with what should be numbers."""
    if isinstance(data, str | os.PathLike):
        data = [data]
    if isinstance(data, Iterator):
        data = list(data)
    if isinstance(data, Mapping) or hasattr(data, "columns"):
        return [(str(name), data[name]) for name in (data if isinstance(data, Mapping) else data.columns)]
    if isinstance(data, list | tuple) and data and all(isinstance(item, str | os.PathLike) for item in data):
        return [(path.stem, path) for path in map(Path, data)]
    return [(_UNNAMED, data)]


def _read_numbers(path: Path, columns: int = 1) -> Array:
    values = _as_numbers(str(path), read_file(path, columns))
    if not values.size:
        raise InputError(f"{path} holds no numbers. Give a .npy file, or text with one number a line.")
    return values


def _as_numbers(what: str, data: Any) -> Array:
    try:
        values = np.asanyarray(data)
        if values.dtype.kind == "O" and not any(isinstance(item, str | bytes) for item in values.flat):
            values = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be numbers, in rows of one length: {error}") from error
    if values.dtype.kind not in "biuf" or values.dtype.itemsize > 8:
        raise InputError(f"{what} holds {values.dtype.name} values. Convert them to integers or float64 first.")
    if values.ndim not in (1, 2):
        raise InputError(f"{what} has shape {values.shape}. Give one series, or a matrix with one series a row.")
    if np.ma.is_masked(values):
        values = np.ma.filled(values.astype(np.promote_types(values.dtype, np.float32)), np.nan)
    return np.asarray(values)
