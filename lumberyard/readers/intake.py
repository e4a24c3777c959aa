"""What `build` and `append` accept, and how each series gets its name."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from lumberyard.errors import InputError
from lumberyard.readers.formats import reader_for
from lumberyard.readers.joining import Part, join
from lumberyard.readers.matrices import series_in
from lumberyard.readers.numbers import as_numbers
from lumberyard.readers.options import ReadOptions
from lumberyard.readers.paths import FilePath, Found, as_plain_file, find_files, members, split_name
from lumberyard.readers.resampling import resampled
from lumberyard.readers.source import AmbiguousDatesError, NoSeriesError, Reading, Source
from lumberyard.readers.survey import Intake
from lumberyard.series import Series, split_row_name
from lumberyard.times import duration_of, exact_rate

Data = Mapping[str, ArrayLike] | ArrayLike | FilePath | Iterable[FilePath] | Intake

_UNNAMED = "series"


def read_series(
    data: Data, whole: bool = False, options: ReadOptions | None = None, is_stored: Callable[[str], bool] | None = None
) -> Intake:
    """For an append, `is_stored` says whether the index has a long series of some name."""
    options = options or ReadOptions()
    reading = Reading(options, whole, is_stored) if is_stored else Reading(options, whole)
    items = [data] if isinstance(data, str | os.PathLike) else list(data) if isinstance(data, Iterator) else data
    if isinstance(items, list | tuple) and items and all(isinstance(item, str | os.PathLike) for item in items):
        parts = _read_files(find_files(items), reading)
    else:
        parts = list(_read_objects(items, reading))
    series = join([Part(_with_given_times(*part), part.source) for part in parts], reading)
    if options.resample is not None:
        series = [resampled(one, duration_of(options.resample), reading.scratch) for one in series]
    reading.log_notes()
    if not is_stored and not any(one.values.size for one in series):
        raise InputError("There are no samples to index. Give at least one series that is not empty.")
    _check_row_names(series)
    return Intake(series, options)


def is_table(data: Any) -> bool:
    return type(data).__module__.partition(".")[0] in ("pandas", "polars")


def _read_objects(data: Any, reading: Reading) -> Iterator[Part]:
    given, is_mapping = reading.options.name, isinstance(data, Mapping)
    if is_mapping and given is not None and len(data) != 1:
        raise InputError(f"One name cannot serve {len(data)} series. Give them one at a time.")
    for key, item in data.items() if is_mapping else [(_UNNAMED, data)]:
        name, is_named = str(key if given is None else given), is_mapping or given is not None
        source = Source(f"Series {name!r}" if is_named else "The data", name, reading, is_alone=not is_named)
        if is_table(item):
            from lumberyard.readers.formats.frames import read_frame

            yield from _named(source, read_frame(source, item), is_named)
        else:
            yield from _named(source, series_in(source, as_numbers(source.label, item)), False)


def _read_files(files: list[Found], reading: Reading) -> list[Part]:
    """A file whose dates could be read both ways waits for another to show which is right."""
    parts: dict[Found, list[Part]] = {}
    for file in files:
        try:
            parts[file] = _read_file(file, reading, len(files) == 1)
        except AmbiguousDatesError:
            if len(files) == 1:
                raise
    return [part for file in files for part in (parts[file] if file in parts else _read_file(file, reading, False))]


def _read_file(file: Found, reading: Reading, is_alone: bool) -> list[Part]:
    label = file.name if file.name == "stdin" else str(file.path)
    return _read_source(Source(label, "", reading, file.path, is_alone=is_alone), file.name, file.is_named)


def _read_source(source: Source, file_name: str, is_named: bool) -> list[Part]:
    options, (stem, suffix) = source.options, split_name(file_name)
    name, is_alone = (stem, source.is_alone) if options.name is None else (str(options.name), False)
    with as_plain_file(replace(source, name=name, is_alone=is_alone), file_name) as plain:
        if suffix == ".zip":
            return [part for one in members(replace(plain, is_alone=False)) for part in _read_source(*one, False)]
        try:
            if not (series := list(reader_for(plain, suffix, is_named)(plain))):
                raise plain.holds_nothing("holds no series.")
            return _named(plain, series, options.name_by_file or options.name is not None)
        except NoSeriesError as error:
            if is_named:
                raise
            source.warn(f"passed over, since it {str(error).removeprefix(source.label + ' ').partition('. ')[0]}")
            return []


def _named(source: Source, series: Iterable[Series], after_source: bool) -> list[Part]:
    found = list(series)
    if after_source:
        prefix = f"{source.name}/"
        names = [one.name if (one.name + "/").startswith(prefix) else prefix + one.name for one in found]
        if len(found) == 1 and found[0].values.ndim == 1:
            names = [source.name]
        found = [replace(one, name=name) for one, name in zip(found, names, strict=True)]
    return [Part(one, source) for one in found]


def _with_given_times(series: Series, source: Source) -> Series:
    options = source.options
    if options.rate is None and options.start is None:
        return series
    if series.is_dated:
        if options.rate is not None or series.times is None:
            source.warn("it has times of its own, so --rate and --start do not apply")
        return series
    rate = series.rate if options.rate is None else exact_rate(options.rate)
    return replace(series, rate=rate, start=options.first_time())


def _check_row_names(series: list[Series]) -> None:
    rows = {one.name: one.count for one in series if one.values.ndim == 2}
    for one in series if rows else ():
        prefix, row = split_row_name(one.name)
        if row is not None and row < rows.get(prefix, 0):
            raise InputError(f"Two series would be named {one.name!r}. Rename one, or give each only once.")
