"""The series in an array that has no headings."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

from lumberyard._util.arrays import Array
from lumberyard._util.lazy import Lazy, Values
from lumberyard.errors import InputError
from lumberyard.readers.source import Source
from lumberyard.series import Series

MAX_CHANNELS = 32  # a tall matrix with no more columns than this has one series a column


def series_in(source: Source, values: Values) -> Iterator[Series]:
    """Yield the series in an array of one or two axes. A matrix has its series along its longer axis, unless the index
    says otherwise.
    """
    name = source.name
    shape = values.shape
    reading = source.reading
    if reading.whole:
        if len(shape) == 1 and not source.is_alone:
            yield Series(name, values)
        elif shape[0] or len(shape) == 1:
            yield rows_of(source, values if len(shape) == 2 else np.asarray(values)[None])
        return
    channels = next(number for number in itertools.count() if not reading.is_stored(f"{name}/{number}"))
    if channels > 1:
        if len(shape) == 1 or shape.count(channels) != 1:
            raise InputError(
                f"{name!r} is stored as {channels} series, and shape {shape} does not say which samples go to which. "
                f"Give each its own, under the names {name}/0 to {name}/{channels - 1}."
            )
        is_a_series_a_row = shape[0] == channels
    elif len(shape) == 1 or 1 in shape:
        yield Series(name, _flattened(values))
        return
    elif shape[0] > shape[1] > MAX_CHANNELS:
        raise InputError(
            f"{name!r} has {shape[0]:,} rows and {shape[1]:,} columns, and either could be its series. To compare the "
            "rows whole, add --whole (whole=True). To search windows, give each series a name or a file of its own."
        )
    else:
        is_a_series_a_row = shape[0] <= shape[1]
    for number in range(shape[0] if is_a_series_a_row else shape[1]):
        yield Series(f"{name}/{number}", (row if is_a_series_a_row else column)(values, number))


def _flattened(values: Values) -> Values:
    """Return the one series in an array that has one axis, one row or one column."""
    if values.ndim == 1:
        return values
    return row(values, 0) if values.shape[0] == 1 else column(values, 0)


def rows_of(source: Source, matrix: Values) -> Series:
    """Return a matrix whose rows are compared whole. If the source has no name, the rows are named by their ids."""
    return Series("" if source.is_alone else f"{source.name}/", matrix)


def row(matrix: Values, number: int) -> Values:
    return matrix[number] if isinstance(matrix, np.ndarray) else _lazy_line(matrix, number, 1)


def column(matrix: Values, number: int) -> Values:
    return matrix[:, number] if isinstance(matrix, np.ndarray) else _lazy_line(matrix, number, 0)


def _lazy_line(matrix: Values, number: int, axis: int) -> Values:
    """Return the samples along one axis of a matrix, at this number on the other, without reading them yet."""
    return Lazy(partial(_read_line, matrix, number, axis), (matrix.shape[axis],), matrix.dtype)


def _read_line(matrix: Values, number: int, axis: int, start: int, stop: int) -> Array:
    if axis:
        return np.asarray(matrix[number : number + 1])[0, start:stop]
    return np.asarray(matrix[start:stop])[:, number]
