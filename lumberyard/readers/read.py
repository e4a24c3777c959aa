"""What `build` and `append` accept, and how each series gets its name."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from lumberyard._util.forking import unless_polars_hangs
from lumberyard._util.garbage import only_young_collections
from lumberyard._util.times import duration_of, exact_rate
from lumberyard.errors import InputError
from lumberyard.readers.assembly.joining import Part, join
from lumberyard.readers.assembly.overlaps import with_overlaps_aligned
from lumberyard.readers.assembly.quantities import check_units, with_quantities_apart
from lumberyard.readers.assembly.resampling import resampled
from lumberyard.readers.files.dispatch import as_parts, read_files
from lumberyard.readers.files.paths import FilePath, find_files
from lumberyard.readers.formats import FORMATS, warn_of_unused_options
from lumberyard.readers.formats.arrays import read_array
from lumberyard.readers.formats.seismic import read_traces
from lumberyard.readers.numbers import as_numbers
from lumberyard.readers.options import ReadOptions
from lumberyard.readers.selection import chosen_series, with_markers_missing
from lumberyard.readers.servers.base import ServerQuery, check_is_no_server
from lumberyard.readers.source import Reading, Source
from lumberyard.readers.survey import Survey
from lumberyard.readers.tags import settled_labels
from lumberyard.series import Series, split_row_name

Data = Mapping[str, ArrayLike] | ArrayLike | FilePath | Iterable[FilePath] | ServerQuery | Survey

_UNNAMED = "series"
_MANY_SERIES = 64


class StoredNames(Protocol):
    def __contains__(self, name: object, /) -> bool: ...
    def isdisjoint(self, names: Iterable[str], /) -> bool: ...


@unless_polars_hangs
@only_young_collections()
def read_series(
    data: Data,
    whole: bool = False,
    options: ReadOptions | None = None,
    stored_names: StoredNames | None = None,
    stored_labels: Mapping[str, str] | None = None,
) -> Survey:
    """Return the survey of some data: its series, named and in time order.

    For an append, `stored_names` are the names of the index's long series, and `stored_labels` the labels that its
    build met.
    """
    reading = Reading(options or ReadOptions(), whole, stored_names, stored_labels=stored_labels or {})
    if not whole and (plain := _plain_series(data, reading.options, stored_names)):
        check_series(plain, reading.is_appending)
        return Survey(plain, reading.options)
    items = list(data) if isinstance(data, Iterator) else data
    paths = as_paths(items)
    parts = read_files(find_files(paths), reading) if paths else list(read_objects(items, reading))
    surveyed = put_in_order(parts, reading)
    check_series(surveyed.series, reading.is_appending)
    return surveyed


def _plain_series(data: Any, options: ReadOptions, stored_names: StoredNames | None) -> list[Series] | None:
    """Return the series in a mapping of many names to plain vectors of numbers, or None if there is more to work out.

    This gives what the readers would, in a tenth of the time.
    """
    if not isinstance(data, Mapping) or len(data) < _MANY_SERIES or set(map(type, data)) not in ({str}, {int}):
        return None
    others = replace(options, rate=None, start=None, zone=None, inherited=())
    if others != ReadOptions() or not set(map(type, data.values())) <= {list, np.ndarray}:
        return None
    try:
        arrays = list(map(np.asarray, data.values()))
    except ValueError:
        return None
    kinds = {(array.ndim, array.dtype) for array in arrays}
    if not all(axes == 1 and dtype.kind in "biuf" and dtype.itemsize <= 8 for axes, dtype in kinds):
        return None
    if stored_names is not None and not stored_names.isdisjoint(f"{name}/1" for name in data):  # stored as a matrix
        return None
    rate = None if options.rate is None else exact_rate(options.rate)
    start = options.first_time()
    return [Series(str(name), values, None, rate, start) for name, values in zip(data, arrays, strict=True)]


def from_series(series: list[Series], options: ReadOptions, is_resampled: bool) -> Survey:
    """Return the survey of series that are already in memory, for an append. Series of one name are joined.

    `is_resampled` says that the sender has applied `options.resample` already.
    """
    reading = Reading(replace(options, resample=None) if is_resampled else options)
    surveyed = put_in_order([Part(one, Source("The data", one.name, reading)) for one in series], reading)
    return replace(surveyed, options=options)


def as_paths(data: Any) -> list[FilePath]:
    """Return the paths that the data names, or an empty list unless it is one path or several."""
    items = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return []
    for path in items:
        check_is_no_server(path)
    return list(items)


def put_in_order(parts: list[Part], reading: Reading) -> Survey:
    """Return the survey of the parts that readers gave: with the options applied, joined by name and in time order."""
    options = reading.options
    if options.missing:
        parts = [Part(with_markers_missing(series, reading), source) for series, source in parts]
    if options.rate is not None or options.start is not None:
        rate = None if options.rate is None else exact_rate(options.rate)
        start = options.first_time()
        parts = [Part(_with_given_times(*part, rate, start), part.source) for part in parts]
    parts = with_quantities_apart(parts)
    check_units(parts)
    series = join(with_overlaps_aligned(parts), reading)
    if options.resample is not None:
        step = duration_of(options.resample)
        series = [resampled(one, step, reading.scratch) if _is_to_resample(one, options) else one for one in series]
    reading.log_notes()
    return Survey(series, options, settled_labels(reading.labels))


def _is_to_resample(series: Series, options: ReadOptions) -> bool:
    """An index's own `resample` applies only to samples with times. Others are taken to have the stored step."""
    has_times = series.times is not None or (series.start is not None and series.rate is not None)
    return "resample" not in options.inherited or (has_times and series.values.ndim == 1)


def has_names_or_times(data: Any) -> bool:
    """Return whether `read_series` finds more in this object than bare numbers: a pandas, Polars or ObsPy object."""
    return _is_table(data) or _is_traces(data)


def _is_table(data: Any) -> bool:
    return _is_instance(data, ("pandas", "polars"), ("DataFrame", "LazyFrame", "Series", "Index"))


def _is_traces(data: Any) -> bool:
    if isinstance(data, list | tuple) and data:
        return all(_is_instance(item, ("obspy",), ("Trace",)) for item in data)
    return _is_instance(data, ("obspy",), ("Stream", "Trace"))


def _is_instance(data: Any, libraries: tuple[str, ...], classes: tuple[str, ...]) -> bool:
    """Return what `isinstance` would for these libraries' classes, without importing the libraries."""
    return any(base.__name__ in classes and base.__module__.startswith(libraries) for base in type(data).__mro__)


def read_objects(data: Any, reading: Reading) -> Iterator[Part]:
    """Yield the parts in an array, a table, traces, a mapping of names to those, or the answer to a server's query."""
    given_name = reading.options.name
    if isinstance(data, ServerQuery):
        name = _UNNAMED if given_name is None else str(given_name)
        yield from data.read(Source(str(data.address), name, reading, is_alone=given_name is None))
        return
    is_mapping = isinstance(data, Mapping)
    if is_mapping and given_name is not None and len(data) != 1:
        raise InputError(f"One name cannot serve {len(data)} series. Give them one at a time.")
    for key, item in data.items() if is_mapping else [(_UNNAMED, data)]:
        name = str(key if given_name is None else given_name)
        is_named = is_mapping or given_name is not None
        source = Source(f"Series {name!r}" if is_named else "The data", name, reading, is_alone=not is_named)
        if _is_traces(item):
            warn_of_unused_options(source, ["value_column"], "traces")
            yield from as_parts(source, chosen_series(source, list(read_traces(source, item))), is_named)
            continue
        warn_of_unused_options(source, FORMATS["parquet"].options, "data in memory")
        if _is_table(item):
            from lumberyard.readers.formats.frames import read_frame

            yield from as_parts(source, read_frame(source, item), is_named)
        else:
            yield from as_parts(source, read_array(source, as_numbers(source.label, item)), False)


def _with_given_times(series: Series, source: Source, rate: Fraction | None, start: int | None) -> Series:
    """Return the series with the user's rate and start, unless it has times of its own."""
    if not series.is_dated:
        return replace(series, rate=rate or series.rate, start=start)
    if rate is not None or series.times is None:
        source.warn("it has times of its own, so --rate and --start do not apply")
    return series


def check_series(series: list[Series], may_be_empty: bool) -> None:
    """Refuse data without samples, and a series whose name is also that of a matrix's row."""
    if not may_be_empty and not any(one.values.size for one in series):
        raise InputError("There are no samples to index. Give at least one series that is not empty.")
    row_counts = {one.name: one.count for one in series if one.values.ndim == 2}
    if not row_counts:
        return
    for one in series:
        prefix, row = split_row_name(one.name)
        if row is not None and row < row_counts.get(prefix, 0):
            raise InputError(f"Two series would be named {one.name!r}. Rename one, or give each only once.")
