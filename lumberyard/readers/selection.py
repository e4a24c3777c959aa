"""The options `value_column` and `missing`, for data that is no table."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from lumberyard._util.arrays import Array
from lumberyard._util.lazy import chunks, end_to_end
from lumberyard.readers.source import Reading, Source
from lumberyard.series import Series


def chosen_series(source: Source, series: list[Series]) -> list[Series]:
    """Return the series that `value_column` lists, in its order, or all if it lists none."""
    if not source.options.value_column:
        return series
    names = chosen_names(source, list(dict.fromkeys(one.name for one in series)))
    return [one for name in names for one in series if one.name == name]


def chosen_names(source: Source, names: list[str]) -> list[str]:
    """Return the names that `value_column` lists: in full, by a number from 1, or by their last part, such as BHZ."""
    chosen = []
    for wanted in source.options.value_column:
        fitting = (
            [name for name in names if name == wanted]
            or [name for number, name in enumerate(names, 1) if str(number) == wanted]
            or [name for name in names if name.endswith((f"/{wanted}", f".{wanted}")) and not wanted.isdecimal()]
        )
        if not fitting:
            raise source.error(f"it has no series {wanted!r}. Give --value-column one of {', '.join(names[:30])}.")
        chosen += fitting
    return list(dict.fromkeys(chosen)) or names


def with_markers_missing(series: Series, reading: Reading) -> Series:
    """Return the series with NaN for each number in `missing`. Integers become floats only if they hold one."""
    dtype = series.values.dtype
    if series.lines is not None and dtype == np.float64:  # a table's reader has replaced the markers
        return series
    markers = _markers(reading, dtype)
    if not len(markers) or not any(np.isin(chunk, markers).any() for chunk in chunks(series.values)):
        return series
    floats = np.promote_types(dtype, np.float32)
    marked = (np.where(np.isin(chunk, markers), np.nan, chunk.astype(floats)) for chunk in chunks(series.values))
    return replace(series, values=end_to_end([reading.scratch.keep(chunk) for chunk in marked]))


def _markers(reading: Reading, dtype: np.dtype) -> Array:
    """Return the markers that samples of this type can equal. A float32 holds -999.9 only as it rounds it."""
    markers = []
    for text in reading.options.missing:
        with suppress(ValueError, OverflowError), np.errstate(over="ignore"):
            number = int(text) if text.lstrip("-").isdecimal() else float(text.replace(",", "."))
            marker = dtype.type(number)
            if dtype.kind == "f" or marker.item() == number:
                markers.append(marker)
    return np.array(markers, dtype)
