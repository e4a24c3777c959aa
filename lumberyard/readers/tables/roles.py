"""Which columns hold the time, the values and the names of series."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from lumberyard.readers.options import ReadOptions
from lumberyard.readers.source import Source
from lumberyard.readers.tables import headings
from lumberyard.readers.tables.cells import Kind
from lumberyard.readers.tables.columns import Column
from lumberyard.readers.tables.times.dates import has_clock, has_date


class Roles(NamedTuple):
    time: list[Column]  # several if it is split
    values: list[Column]
    keys: list[Column]  # those that name series, or that may
    ignored: list[Column]


def assign_roles(source: Source, options: ReadOptions, columns: list[Column], has_header: bool) -> Roles:
    """Return each column's role: as the options say, or else as its heading and cells suggest."""
    values = _chosen(source, columns, options.value_column)
    keys = _chosen(source, columns, options.series_column)
    taken = {column.number for column in values + keys}
    time = _chosen(source, columns, options.time_column)
    if not options.time_column:
        time = _time_columns([column for column in columns if column.number not in taken], has_header, options)
    taken |= {column.number for column in time}
    rest = [column for column in columns if column.number not in taken]

    labels = {one.number for one in rest if _is_label(one)}
    if not values:
        values = [one for one in rest if one.number not in labels and _is_measured(one, time, columns, has_header)]
        values = values or [one for one in rest if one.kind is Kind.NUMBER][-1:]
    measured = {column.number for column in values}
    rest = [column for column in rest if column.number not in measured]
    if not options.series_column:
        keys = [column for column in rest if column.number in labels]
    return Roles(time, values, keys, rest)


def _chosen(source: Source, columns: list[Column], names: Sequence[str]) -> list[Column]:
    """Return the columns that the user chose, by name or by number from 1. "none" stands for no column."""
    chosen = []
    for name in names:
        fitting = (
            [column for column in columns if column.name == name]
            or [column for column in columns if column.name.casefold() == name.strip().casefold()]
            or [column for column in columns if str(column.number + 1) == name]
        )
        if not fitting and name != "none":
            listed = ", ".join(column.label for column in columns[:30])
            raise source.error(f"it has no column {name!r}. It has {listed}. If those are no names, see --header-row.")
        chosen += fitting[:1]
    return chosen


def _time_columns(columns: list[Column], has_header: bool, options: ReadOptions) -> list[Column]:
    """Return the columns that together hold the time, or none.

    Written dates come first, then dates in numbers (a year, a month and so on, or 20240131), then times since 1970,
    times of day, and elapsed times.
    """
    written = sorted((column for column in columns if column.kind is Kind.TIME), key=_preference)
    dates = [column for column in written if has_date(column.time_format)]
    clocks = [column for column in written if not has_date(column.time_format)]
    numbers = [column for column in columns if column.kind is Kind.NUMBER]
    if dates:
        is_midnight = all(re.search(r"^[^:]*$|[ T]00:00(:00(\.0*)?)?$", cell) for cell in dates[0].cells)
        if has_clock(dates[0].time_format) and not (is_midnight and clocks):
            return dates[:1]
        full = [column for column in dates if has_clock(column.time_format) and not clocks]
        return full[:1] or dates[:1] + (clocks[:1] or _time_of_day(numbers))
    parts = [numbers[number] for number in headings.time_parts([column.name for column in numbers])]
    if len(parts) == 1 and (days := [column for column in numbers if headings.is_day_of_year(column.name)]):
        return parts + days[:1] + (clocks[:1] or _time_of_day(numbers))
    if len(parts) > 1 or (parts and not clocks and not any(map(_names_time, numbers))):
        return parts + (clocks[:1] or _time_of_day(numbers) if len(parts) == 3 else [])
    named = [
        column
        for column in columns
        if _names_time(column) and column.kind is not Kind.EMPTY and column.kind is not Kind.TIME
    ]
    dated = [
        column
        for column in numbers
        if re.search(r"(?i)dat(e|um)\b", column.name) and min(map(len, column.cells), default=0) > 7
    ]
    if days := [column for column in named + dated if column.is_compact_date]:
        return days[:1] + (clocks[:1] or _time_of_day(numbers))
    epochs = [column for column in numbers if len(columns) > 1 and _may_be_epoch(column) and column.is_epoch]
    if epochs or clocks:
        return sorted(epochs, key=_preference)[:1] or clocks[:1]
    named = named or [column for column in columns if (column.number == 0 or not column.name) and column.is_elapsed]
    if options.date_format and not named:
        named = [column for column in columns if column.kind is Kind.TEXT or "%" not in options.date_format]
    return named[:1] if len(columns) > 1 or options.value_column else []


def _names_time(column: Column) -> bool:
    if column.number == 0 and {column.name.lower(), column.units.strip().lower()} & {"second", "seconds"}:
        return True  # as oscilloscopes write
    return headings.is_time_heading(column.name)


def _preference(column: Column) -> tuple[bool, bool]:
    """Return a sort key that puts first the columns that are headed like a time, and then those that name a zone."""
    return not _names_time(column), not headings.zone_in(column.name)


def _time_of_day(numbers: list[Column]) -> list[Column]:
    """Return the columns of an hour, perhaps with a minute and a second; or else the column of a time such as 1330."""
    parts = [numbers[number] for number in headings.time_parts([column.name for column in numbers], 3)]
    named = [
        column for column in numbers if _names_time(column) and column.is_whole and max(map(len, column.cells)) <= 6
    ]
    return (
        parts or [column for column in named if not column.is_compact_date and not headings.time_unit(column.name)][:1]
    )


def _may_be_epoch(column: Column) -> bool:
    """Return whether a column comes first or is named like a time. Size is no proof: a byte count may be as large."""
    is_named_so = _names_time(column) or bool(re.search(r"(?i)time|date|_at$", column.name))
    return column.number == 0 or not column.name or is_named_so


def _is_label(column: Column) -> bool:
    return column.kind is Kind.TEXT or (headings.is_identifier(column.name) and column.is_whole)


def _is_measured(column: Column, time: list[Column], columns: list[Column], has_header: bool) -> bool:
    """Return whether a column holds measurements, and not a further time or a row counter."""
    if column.kind in (Kind.TIME, Kind.OTHER) or (time and _names_time(column)):
        return False
    if has_header and headings.is_counter_heading(column.name) and column.is_whole:
        counts = [int(float(cell)) for cell in column.cells[:8] if cell]
        is_counting = all(later == count + 1 for count, later in pairwise(counts))
        is_index = headings.is_unnamed(column.name) and all(
            headings.is_unnamed(earlier.name) for earlier in columns[: column.number]
        )
        is_counter = (
            is_index or (is_counting and (bool(column.name) or len(counts) > 3)) or (column.number == 0 and bool(time))
        )
        return not (is_counter and len(columns) > 1)
    if has_header and headings.may_be_counter_heading(column.name) and len(columns) > 1 and column.is_whole:
        counts = [int(float(cell)) for cell in column.cells[:16] if cell]
        return len(counts) < 4 or any(later != count + 1 for count, later in pairwise(counts))
    return True
