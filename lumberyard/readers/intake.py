"""What `build` and `append` accept, and how each series gets its name."""

import os
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any

from numpy.typing import ArrayLike

from lumberyard.errors import InputError
from lumberyard.readers.formats import reader_for
from lumberyard.readers.formats.traces import read_traces
from lumberyard.readers.joining import Part, join
from lumberyard.readers.matrices import series_in
from lumberyard.readers.numbers import as_numbers
from lumberyard.readers.options import ReadOptions
from lumberyard.readers.paths import FilePath, Found, as_plain_file, find_files, members, split_name
from lumberyard.readers.resampling import resampled
from lumberyard.readers.source import AmbiguousError, NoSeriesError, Reading, Source
from lumberyard.readers.survey import Intake
from lumberyard.series import Series, split_row_name
from lumberyard.times import duration_of, exact_rate

Data = Mapping[str, ArrayLike] | ArrayLike | FilePath | Iterable[FilePath] | Intake

_UNNAMED = "series"


def read_series(
    data: Data, whole: bool = False, options: ReadOptions | None = None, stored_names: Container[str] | None = None
) -> Intake:
    """For an append, `stored_names` are those of the index's long series."""
    reading = Reading(options or ReadOptions(), whole, stored_names)
    items = list(data) if isinstance(data, Iterator) else data
    paths = as_paths(items)
    parts = read_files(find_files(paths), reading) if paths else list(read_objects(items, reading))
    intake = put_in_order(parts, reading)
    check_series(intake.series, reading.is_appending)
    return intake


def from_series(series: list[Series], options: ReadOptions) -> Intake:
    """For an append of series that are in hand. Those of one name are joined."""
    reading = Reading(options)
    return put_in_order([Part(one, Source("The data", one.name, reading)) for one in series], reading)


def as_paths(data: Any) -> list[FilePath]:
    """Empty unless the data is one path or several."""
    items = data if isinstance(data, list | tuple) else [data]
    return list(items) if all(isinstance(item, str | os.PathLike) for item in items) else []


def put_in_order(parts: list[Part], reading: Reading) -> Intake:
    options = reading.options
    if options.rate is not None or options.start is not None:
        rate, start = None if options.rate is None else exact_rate(options.rate), options.first_time()
        parts = [Part(_with_given_times(*part, rate, start), part.source) for part in parts]
    series = join(parts, reading)
    if options.resample is not None:
        series = [resampled(one, duration_of(options.resample), reading.scratch) for one in series]
    reading.log_notes()
    return Intake(series, options)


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
    """Like `isinstance`, but without importing the libraries."""
    return any(base.__name__ in classes and base.__module__.startswith(libraries) for base in type(data).__mro__)


def read_objects(data: Any, reading: Reading) -> Iterator[Part]:
    given, is_mapping = reading.options.name, isinstance(data, Mapping)
    if is_mapping and given is not None and len(data) != 1:
        raise InputError(f"One name cannot serve {len(data)} series. Give them one at a time.")
    for key, item in data.items() if is_mapping else [(_UNNAMED, data)]:
        name, is_named = str(key if given is None else given), is_mapping or given is not None
        source = Source(f"Series {name!r}" if is_named else "The data", name, reading, is_alone=not is_named)
        if _is_traces(item):
            yield from as_parts(source, read_traces(source, item), is_named)
        elif _is_table(item):
            from lumberyard.readers.formats.frames import read_frame

            yield from as_parts(source, read_frame(source, item), is_named)
        else:
            yield from as_parts(source, series_in(source, as_numbers(source.label, item)), False)


def read_files(files: list[Found], reading: Reading, are_all: bool = True) -> list[Part]:
    """A file is read again if others have since shown how. Unless these `are_all`, more are being read elsewhere."""
    is_alone = are_all and len(files) == 1

    def read(file: Found) -> list[Part]:
        source = Source(file.label, "", reading, file.path, is_alone=is_alone)
        reading.notes.pop(file.label, None)
        return _read_source(source, file.name, file.is_named, may_be_empty=not is_alone or not file.is_named)

    parts: dict[Found, list[Part]] = {}
    for file in files:
        with suppress(*() if is_alone else (AmbiguousError,)):
            parts[file] = read(file)
    for file in files:
        if file not in parts or any(is_outdated() for is_outdated in reading.doubts.pop(file.label, ())):
            parts[file] = read(file)
    return [part for file in files for part in parts[file]]


def _read_source(source: Source, file_name: str, is_named: bool, may_be_empty: bool) -> list[Part]:
    options, (stem, suffix) = source.options, split_name(file_name)
    name, is_alone = (stem, source.is_alone) if options.name is None else (str(options.name), False)
    with as_plain_file(replace(source, name=name, is_alone=is_alone), file_name) as plain:
        if suffix == ".zip":
            return [part for one in members(replace(plain, is_alone=False)) for part in _read_source(*one, False, True)]
        try:
            if not (series := list(reader_for(plain, suffix, is_named)(plain))):
                raise plain.holds_nothing("holds no series.")
            return as_parts(plain, series, options.name_by_file or options.name is not None)
        except NoSeriesError as error:
            if not may_be_empty:
                raise
            source.warn(f"passed over, since it {str(error).removeprefix(source.label + ' ').partition('. ')[0]}")
            return []


def as_parts(source: Source, series: Iterable[Series], after_source: bool) -> list[Part]:
    found = list(series)
    if after_source:
        prefix = f"{source.name}/"
        names = [one.name if (one.name + "/").startswith(prefix) else prefix + one.name for one in found]
        if len(set(names)) == 1 and found[0].values.ndim == 1:
            names = [source.name] * len(found)
        found = [replace(one, name=name) for one, name in zip(found, names, strict=True)]
    return [Part(one, source) for one in found]


def _with_given_times(series: Series, source: Source, rate: Fraction | None, start: int | None) -> Series:
    if not series.is_dated:
        return replace(series, rate=rate or series.rate, start=start)
    if rate is not None or series.times is None:
        source.warn("it has times of its own, so --rate and --start do not apply")
    return series


def check_series(series: list[Series], may_be_empty: bool) -> None:
    if not may_be_empty and not any(one.values.size for one in series):
        raise InputError("There are no samples to index. Give at least one series that is not empty.")
    rows = {one.name: one.count for one in series if one.values.ndim == 2}
    for one in series if rows else ():
        prefix, row = split_row_name(one.name)
        if row is not None and row < rows.get(prefix, 0):
            raise InputError(f"Two series would be named {one.name!r}. Rename one, or give each only once.")
