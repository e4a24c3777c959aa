"""What `build` accepts, and how each series gets its name."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lumberyard.arrays import Array
from lumberyard.errors import InputError
from lumberyard.readers.files import read_file
from lumberyard.series import Series, split_row_name

FilePath = str | os.PathLike[str]
Data = Mapping[str, ArrayLike] | ArrayLike | FilePath | Iterable[FilePath]

_UNNAMED = "series"
_MAX_CHANNELS = 32  # a tall matrix with no more columns than this has one series a column
_MAX_MAPPED_FILES = 64  # each holds a descriptor open


def read_series(data: Data, whole: bool, name: str | None = None, may_be_empty: bool = False) -> list[Series]:
    sources = list(_named_arrays(data))
    if not may_be_empty and not any(values.size for _, values in sources):
        raise InputError("There are no samples to index. Give at least one series that is not empty.")
    if name is not None and len(sources) != 1:
        raise InputError(f"One name cannot serve {len(sources)} series. Give them one at a time.")
    has_prefixes = name is not None or len(sources) > 1 or isinstance(data, Mapping)
    if name is not None:
        sources = [(str(name), sources[0][1])]
    elif whole and isinstance(data, np.ndarray):
        sources = [(_UNNAMED, np.atleast_2d(sources[0][1]))]
    series = []
    for name, values in sources:
        prefix = f"{name}/" if has_prefixes else ""
        if values.ndim == 1:
            series.append(Series(name, values))
        elif whole:
            series += [Series(prefix, values)] if len(values) else []
        elif 1 in values.shape:
            series.append(Series(name, values.reshape(-1)))
        else:
            series += [Series(f"{prefix}{row}", samples) for row, samples in enumerate(_as_rows(name, values))]
    _check_names(series)
    return series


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


def _named_arrays(data: Any) -> Iterator[tuple[str, Array]]:
    if isinstance(data, str | os.PathLike):
        data = [data]
    if isinstance(data, Iterator):
        data = list(data)
    if isinstance(data, Mapping) or hasattr(data, "columns"):
        for name in data if isinstance(data, Mapping) else data.columns:
            yield str(name), _as_numbers(f"Series {str(name)!r}", data[name])
    elif isinstance(data, list | tuple) and data and all(isinstance(item, str | os.PathLike) for item in data):
        for number, path in enumerate(map(Path, data)):
            values = _read_numbers(path)
            yield path.stem, values if number < _MAX_MAPPED_FILES else np.array(values)
    else:
        yield _UNNAMED, _as_numbers("The data", data)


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


def _as_rows(name: str, matrix: Array) -> Array:
    rows, columns = matrix.shape
    if rows <= columns:
        return matrix
    if columns <= _MAX_CHANNELS:
        return matrix.T
    raise InputError(
        f"{name!r} has {rows:,} rows and {columns:,} columns, and either could be its series. To compare the rows "
        "whole, add --whole (whole=True). To search windows, give each series a name or a file of its own."
    )
