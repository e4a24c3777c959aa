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

PLACE = "place"  # a column that puts rows back in their first order

_log = logging.getLogger("lumberyard")
_ROLES = {"series_column": "series", "time_column": "time", "value_column": "value"}
_ROWS_A_TASK = 1 << 22
_WHOLE = ("boolean", "tinyint", "smallint", "int", "bigint")
_NUMBERS = ("tinyint", "smallint", "int", "bigint", "float", "double", "decimal")


@dataclass(frozen=True)
class LongFrame:
    frame: Any  # has the `numbered` columns, and `PLACE` if the order of rows matters
    options: ReadOptions  # they name every column's role, so that no task guesses
    rows: int
    timeless: int  # of the rows
    types: Mapping[str, Any] = field(default_factory=dict)  # in Arrow, of the columns that Spark holds as another
    key_order: Sequence[str] = ()  # if it is not alphabetical
    splits_series: bool = True


def key_names(options: ReadOptions) -> list[str]:
    return [name for name in options.series_column if name != "none"]


def numbered(options: ReadOptions) -> dict[str, str]:
    """The keys, times and values, by names that have no dots for Spark to parse."""
    names = [*key_names(options), *options.time_column, *options.value_column]
    return {f"column{number}": name for number, name in enumerate(names)}


def chosen_columns(frame: Any, options: ReadOptions) -> list[Any]:
    return [frame[f"`{name.replace('`', '``')}`"].alias(alias) for alias, name in numbered(options).items()]


def heeds_order(options: ReadOptions) -> bool:
    return options.duplicates is not None or options.resample is not None


def has_daylight_saving(options: ReadOptions, heading: str) -> bool:
    """Then only the order of a series' rows tells the two passes through an hour apart."""
    name = options.zone or headings.zone_in(heading)
    return name is not None and name != "UTC" and isinstance(zone_named(name), ZoneInfo)


def is_calendar_format(options: ReadOptions) -> bool:
    return options.date_format == "excel" or "%" in (options.date_format or "")


def from_dataframe(data: Any, given: ReadOptions) -> LongFrame:
    from pyspark.sql import functions as sql

    options = _with_roles(data.columns, given)
    frame = data.select(*chosen_columns(data, options))
    kinds = {name: kind.partition("(")[0] for name, kind in frame.dtypes}
    time, values = frame.columns[len(key_names(options))], frame.columns[-len(options.value_column) :]
    whole = [name for name in values if kinds[name] in _WHOLE]
    markers = to_numbers(pl.Series(options.missing, dtype=pl.String), options.decimal or ".", ())[0].tolist()
    times = sql.nanvl(time, sql.lit(None)) if kinds[time] in ("float", "double") else frame[time]
    rows, timed, low, high, *holes = frame.agg(
        sql.count("*"),
        *(summary(times) for summary in (sql.count, sql.min, sql.max)),
        *(sql.struct(sql.bool_or(sql.isnull(x)), sql.bool_or(frame[x].cast("double").isin(markers))) for x in whole),
    ).head()

    # A hole turns a whole column into floats, and not only the rows of the task that meets it.
    for name, (has_nulls, has_markers) in zip(whole, holes, strict=True):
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
        frame = frame.withColumn(PLACE, sql.monotonically_increasing_id())
    return LongFrame(frame, options, rows, rows - timed, splits_series=splits)


def _with_roles(columns: Sequence[str], given: ReadOptions) -> ReadOptions:
    roles: dict[str, Any] = {role: getattr(given, role) or [name] * (name in columns) for role, name in _ROLES.items()}
    roles["series_column"] = roles["series_column"] or ["none"]
    options = replace(given, **roles)
    names = set(numbered(options).values())
    remedy = "with series_column, time_column and value_column."
    if not (options.time_column and options.value_column and names <= set(columns)):
        raise InputError(
            f"A Spark DataFrame needs columns named series, time and value, and this has {columns}. "
            f"Name its own {remedy}"
        )
    if (others := [name for name in columns if name not in names]) and not all(getattr(given, x) for x in _ROLES):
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
    """Each task gets a range of series and times, which may be a part of one huge series."""
    from pyspark import cloudpickle
    from pyspark.sql import functions as sql

    frame = long.frame
    names = numbered(long.options)
    types = long.types
    keys = len(key_names(long.options))

    def read_partition(batches: Iterator[Any]) -> Iterator[Any]:
        import pyarrow

        if own := list(batches):
            table = pyarrow.Table.from_batches(own)
            table = table.sort_by(PLACE) if PLACE in table.column_names else table
            columns = {name: table[x].cast(types.get(name, table[x].type)) for x, name in names.items()}
            yield pyarrow.record_batch({"parts": [cloudpickle.dumps(read(pl.DataFrame(pyarrow.table(columns))))]})

    if long.timeless:  # they would be sorted together, and tell their task nothing about the times
        _log.warning("Passed over %s rows with no time.", f"{long.timeless:,}")
        frame = frame.dropna(subset=frame.columns[keys])
    # Spaces around a name do not make another series.
    order = [sql.trim(sql.coalesce(frame[x].cast("string"), sql.lit(""))) for x in frame.columns[:keys]]
    order += [frame.columns[keys]] if long.splits_series else []
    count = max(-(-long.rows // _ROWS_A_TASK), spark.sparkContext.defaultParallelism)
    shared = frame.repartitionByRange(count, *order) if order else frame.repartition(1)
    return [cloudpickle.loads(row.parts) for row in shared.mapInArrow(read_partition, "parts binary").collect()]
