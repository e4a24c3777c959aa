"""Sharing a long table's rows among tasks, so that each row means there what it would in the whole table."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from lumberyard._util.times import zone_named
from lumberyard.errors import InputError
from lumberyard.readers import ReadOptions
from lumberyard.readers.tables import headings
from lumberyard.readers.tables.cells import Kind, kind_of, to_numbers
from lumberyard.readers.tables.times.timestamps import is_scale_certain

ROW_NUMBER = "row_number"  # a column that puts rows back in their first order

_log = logging.getLogger("lumberyard")
_ROLES = {"series_column": "series", "time_column": "time", "value_column": "value"}
_ROWS_A_TASK = 1 << 22
_WHOLE = ("boolean", "tinyint", "smallint", "int", "bigint")
_NUMBERS = ("tinyint", "smallint", "int", "bigint", "float", "double", "decimal")


@dataclass(frozen=True)
class LongFrame:
    """A Spark DataFrame with a row for each time of each key, and how to read it."""

    frame: Any  # has the `numbered` columns, and `ROW_NUMBER` if the order of rows matters
    options: ReadOptions  # they name every column's role, so that no task guesses
    rows: int
    timeless: int  # how many of the rows have no time
    types: Mapping[str, Any] = field(default_factory=dict)  # in Arrow, of the columns that Spark holds as another
    key_order: Sequence[str] = ()  # if it is not alphabetical
    splits_series: bool = True  # whether one series' rows may go to several tasks


def key_names(options: ReadOptions) -> list[str]:
    return [name for name in options.series_column if name != "none"]


def numbered(options: ReadOptions) -> dict[str, str]:
    """Return the headings of the keys, times and values, by aliases that have no dots for Spark to parse."""
    names = [*key_names(options), *options.time_column, *options.value_column]
    return {f"column{number}": name for number, name in enumerate(names)}


def chosen_columns(frame: Any, options: ReadOptions) -> list[Any]:
    return [frame[f"`{name.replace('`', '``')}`"].alias(alias) for alias, name in numbered(options).items()]


def heeds_order(options: ReadOptions) -> bool:
    """Return whether the order of rows with one time affects what is stored."""
    return options.duplicates is not None or options.resample is not None


def has_daylight_saving(options: ReadOptions, heading: str) -> bool:
    """Return whether local times may pass through an hour twice, which only the rows' order tells apart."""
    name = options.zone or headings.zone_in(heading)
    return name is not None and name != "UTC" and isinstance(zone_named(name), ZoneInfo)


def is_calendar_format(options: ReadOptions) -> bool:
    return options.date_format == "excel" or "%" in (options.date_format or "")


def from_dataframe(data: Any, user_options: ReadOptions) -> LongFrame:
    """Choose a DataFrame's columns, and settle what must be decided for all its rows at once."""
    from pyspark.sql import functions as sql

    options = _with_roles(data.columns, user_options)
    frame = data.select(*chosen_columns(data, options))
    kinds = {name: kind.partition("(")[0] for name, kind in frame.dtypes}
    time = frame.columns[len(key_names(options))]
    values = frame.columns[-len(options.value_column) :]
    integer_columns = [name for name in values if kinds[name] in _WHOLE]
    markers = to_numbers(pl.Series(options.missing, dtype=pl.String), options.decimal or ".", ())[0].tolist()
    times = sql.nanvl(time, sql.lit(None)) if kinds[time] in ("float", "double") else frame[time]
    hole_tests = [
        sql.struct(sql.bool_or(sql.isnull(name)), sql.bool_or(frame[name].cast("double").isin(markers)))
        for name in integer_columns
    ]
    totals = frame.agg(sql.count("*"), sql.count(times), sql.min(times), sql.max(times), *hole_tests)
    rows, timed, low, high, *holes = totals.head()

    # A hole turns a whole column into floats, and not only the rows of the task that meets it.
    for name, (has_nulls, has_markers) in zip(integer_columns, holes, strict=True):
        if has_nulls or has_markers:
            is_narrow = has_nulls and kinds[name] in _WHOLE[:3]
            frame = frame.withColumn(name, frame[name].cast("float" if is_narrow else "double"))

    heading = " ".join(options.time_column)
    is_one_column = len(options.time_column) == 1
    is_number = kinds[time] in _NUMBERS and not is_calendar_format(options)
    if is_one_column and low is not None:
        _check_unit(options, low, high, is_number)
    is_dated = kinds[time] in ("date", "timestamp_ntz") and not has_daylight_saving(options, heading)
    splits = is_one_column and (is_number or is_dated or kinds[time].split()[0] in ("timestamp", "interval"))
    if heeds_order(options) or not splits:
        frame = frame.withColumn(ROW_NUMBER, sql.monotonically_increasing_id())
    return LongFrame(frame, options, rows, rows - timed, splits_series=splits)


def _with_roles(columns: Sequence[str], user_options: ReadOptions) -> ReadOptions:
    """Return the options with each column's role named. By default the columns are series, time and value."""
    roles: dict[str, Any] = {
        role: getattr(user_options, role) or [name] * (name in columns) for role, name in _ROLES.items()
    }
    roles["series_column"] = roles["series_column"] or ["none"]
    options = replace(user_options, **roles)
    names = set(numbered(options).values())
    remedy = "with series_column, time_column and value_column."
    if not (options.time_column and options.value_column and names <= set(columns)):
        raise InputError(
            f"A Spark DataFrame needs columns named series, time and value, and this has {columns}. "
            f"Name its own {remedy}"
        )
    others = [name for name in columns if name not in names]
    if others and not all(getattr(user_options, role) for role in _ROLES):
        raise InputError(
            f"The DataFrame's columns {others} could name series or hold values. "
            f"Drop them, or name all that count {remedy}"
        )
    return options


def _check_unit(options: ReadOptions, low: Any, high: Any, is_number: bool) -> None:
    (heading,) = options.time_column
    is_digits = isinstance(low, str) and kind_of(low.strip()) is Kind.NUMBER and not options.date_format
    if is_digits or (is_number and not is_scale_certain(options, heading, low, high)):
        raise InputError(
            f"The times in {heading!r}, from {low} to {high}, could be read in more than one way. "
            + ("Cast" if options.date_format else "Give a date_format, such as 's', 'ms' or '%Y%m%d', or cast")
            + " them to timestamps."
        )


def map_rows(spark: Any, long: LongFrame, read: Callable[[pl.DataFrame], Any]) -> list[Any]:
    """Return what `read` makes of each task's rows: a range of series and times, or a part of one huge series."""
    from pyspark import cloudpickle
    from pyspark.sql import functions as sql

    frame = long.frame
    names = numbered(long.options)
    types = long.types
    keys = len(key_names(long.options))

    def read_partition(batches: Iterator[Any]) -> Iterator[Any]:
        import pyarrow

        if all_batches := list(batches):
            table = pyarrow.Table.from_batches(all_batches)
            table = table.sort_by(ROW_NUMBER) if ROW_NUMBER in table.column_names else table
            columns = {name: table[alias].cast(types.get(name, table[alias].type)) for alias, name in names.items()}
            yield pyarrow.record_batch({"parts": [cloudpickle.dumps(read(pl.DataFrame(pyarrow.table(columns))))]})

    if long.timeless:  # they would be sorted together, and tell their task nothing about the times
        _log.warning("Passed over %s rows with no time.", f"{long.timeless:,}")
        frame = frame.dropna(subset=frame.columns[keys])
    # Spaces around a name do not make another series.
    order = [sql.trim(sql.coalesce(frame[alias].cast("string"), sql.lit(""))) for alias in frame.columns[:keys]]
    order += [frame.columns[keys]] if long.splits_series else []
    count = max(-(-long.rows // _ROWS_A_TASK), spark.sparkContext.defaultParallelism)
    shared = frame.repartitionByRange(count, *order) if order else frame.repartition(1)
    return [cloudpickle.loads(row.parts) for row in shared.mapInArrow(read_partition, "parts binary").collect()]
