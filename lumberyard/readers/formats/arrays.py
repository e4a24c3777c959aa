"""NumPy's files. Nothing is ever unpickled."""

import tokenize
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lumberyard._util.arrays import Array
from lumberyard._util.lazy import Lazy, Values
from lumberyard.errors import InputError
from lumberyard.readers.files.unpacking import as_folder
from lumberyard.readers.matrices import series_in
from lumberyard.readers.numbers import as_numbers
from lumberyard.readers.selection import chosen_names
from lumberyard.readers.source import Source
from lumberyard.readers.tables.headings import is_time_heading
from lumberyard.series import Series


def read_npy(source: Source) -> Iterator[Series]:
    stored = map_npy(source.path, source.label)
    if stored.dtype.names:
        return _as_table(source, {name: stored[name] for name in stored.dtype.names})
    return read_array(source, _numbers(source, stored))


def read_array(source: Source, values: Values) -> Iterator[Series]:
    """Yield the series in an array. If the options give roles to a matrix's columns, it is read as a table."""
    options = source.options
    has_roles = bool({*options.time_column, *options.series_column, *options.value_column} - {"none"})
    if has_roles and values.ndim == 1:
        source.warn("it has one axis, so the options that name columns do not apply")
    if not has_roles or values.ndim == 1:
        return series_in(source, values)
    from lumberyard.readers.tables.table import check_width

    check_width(source, values.shape[1])
    matrix = np.asarray(values)
    return _as_table(source, {f"{source.name}/{number}": column for number, column in enumerate(matrix.T)})


def read_npz(source: Source) -> Iterator[Series]:
    """Each array is named by its key. With an array of times among them, they are the columns of a table."""
    with as_folder(source) as folder:
        arrays = dict(_arrays_in(source, folder.path))
    if (
        {*source.options.time_column, *source.options.series_column} - {"none"}
        or any(one.dtype.kind == "M" for one in arrays.values())
        or any(map(is_time_heading, arrays))
    ):
        yield from _as_table(source, {key: np.asarray(values) for key, values in arrays.items()})
        return
    keys = list(arrays)
    for key in chosen_names(source, keys):
        is_unnamed = keys == ["arr_0"]
        yield from series_in(source if is_unnamed else replace(source, name=key, is_alone=False), arrays[key])


def _arrays_in(source: Source, folder: Path) -> Iterator[tuple[str, Values]]:
    """Yield the key and a copy of each array of an unpacked .npz file. No file stays mapped, so all can be deleted."""
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        name = path.relative_to(folder).as_posix()
        label = f"{source.label}: {name}"
        key = name.removesuffix(".npy")
        stored = map_npy(path, label)
        if stored.ndim == 0 or (stored.dtype.kind in "US" and key not in source.options.series_column):
            source.warn(f"ignored {key!r}, which is {'one value' if stored.ndim == 0 else 'text'}")
        else:
            values = stored if stored.dtype.kind in "MUS" else as_numbers(label, stored)
            yield key, source.reading.scratch.keep_all(values)


def _as_table(source: Source, columns: dict[str, Array]) -> Iterator[Series]:
    from lumberyard.readers.formats.frames import read_columns

    if len({values.shape for values in columns.values()}) > 1 or any(one.ndim != 1 for one in columns.values()):
        raise source.error("with times or names among them, its arrays must have one axis and one length.")
    return read_columns(source, columns)


def _numbers(source: Source, stored: Array) -> Values:
    """Return a mapped array's numbers, to be read later.

    The file is mapped again for each read, since a map holds a descriptor and files may be many.
    """
    values = as_numbers(source.label, stored)
    shape, dtype = values.shape, values.dtype
    if not values.size:
        raise source.holds_nothing("holds no numbers. Save an array of numbers with numpy.save.")
    if source.is_temporary:
        return source.reading.scratch.keep_all(values)

    return Lazy(partial(_read_rows, source.path.absolute(), source.label, shape, dtype), shape, dtype)


def _read_rows(path: Path, label: str, shape: tuple[int, ...], dtype: np.dtype[Any], start: int, stop: int) -> Array:
    stored = np.asarray(map_npy(path, label))
    if (stored.shape, stored.dtype) != (shape, dtype):
        raise InputError(f"{label} changed while it was being read. Try again once it is complete.")
    return stored[start:stop]


def map_npy(path: Path, label: str) -> Array:
    """Return a .npy file's array, mapped into memory. Errors call the file `label`."""
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise InputError(f"Cannot read {label}: {error.strerror}. Check the path.") from error
    except (ValueError, SyntaxError, tokenize.TokenError) as error:
        fault = "is empty" if path.stat().st_size == 0 else f"is not a whole .npy file of numbers ({error})"
        raise InputError(f"{label} {fault}. Save an array of numbers with numpy.save.") from error
