"""Reading files or a DataFrame on the executors, with the readers that a local build uses."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

from lumberyard.errors import InputError
from lumberyard.lazy import Lazy, Values
from lumberyard.readers import Intake, ReadOptions, Source
from lumberyard.readers.intake import as_paths, check_series, put_in_order, read_files, read_objects
from lumberyard.readers.joining import Part, join
from lumberyard.readers.paths import STANDARD_INPUT, Found, find_files
from lumberyard.readers.source import Reading
from lumberyard.readers.survey import Outline
from lumberyard.series import Series
from lumberyard.spark import tasks
from lumberyard.spark.staging import Stage
from lumberyard.store.manifest import Manifest

Labelled = tuple[Series, str]  # a staged part of a series, and what messages call its source

_ROLES = {"series_column": "series", "time_column": "time", "value_column": "value"}
_ROWS_A_TASK = 1 << 22
_TASKS_A_CORE = 4


@dataclass(frozen=True)
class Assignment:
    """What a task must know to read."""

    address: str
    options: ReadOptions
    whole: bool
    stored: Manifest | None = None  # for an append

    def reading(self) -> Reading:
        names = tasks.snapshot_in_task(self.address, self.stored).catalogue.singles if self.stored else None
        return Reading(self.options, self.whole, names)


def read_on_cluster(spark: Any, data: Any, assignment: Assignment) -> tuple[Intake, list[Outline]]:
    """The intake's samples are staged, or are still in the .npy files that they came in."""
    if paths := as_paths(list(data) if isinstance(data, Iterator) else data):
        if STANDARD_INPUT in paths:
            raise InputError("Spark's executors cannot read standard input. Save it where all of them can.")
        files = [file._replace(path=file.path.absolute()) for file in find_files(paths)]
        if (data := _as_long_frame(spark, files, assignment.options)) is None:
            shares = [(assignment, share, len(share) == len(files)) for share in in_shares(spark, files)]
            read = tasks.spread(spark, shares).map(tasks.as_task(tasks.with_notes(_read_files))).collect()
    elif not hasattr(data, "mapInArrow"):
        raise InputError("Spark builds from paths or a Spark DataFrame. For data in memory, use lumberyard.build.")
    if data is not None:
        read = _read_frame(spark, data, assignment)

    by_name = defaultdict(list)
    for part in chain.from_iterable(tasks.without_notes(read)):
        by_name[part[0].name].append(part)
    groups = [(assignment, [*chain.from_iterable(share)]) for share in in_shares(spark, list(by_name.values()))]
    joined = tasks.without_notes(tasks.spread(spark, groups).map(tasks.as_task(tasks.with_notes(_join))).collect())
    series = [one for own, _ in joined for one in own]
    check_series(series, assignment.stored is not None)
    return Intake(series, assignment.options), [one for _, own in joined for one in own]


def in_shares(spark: Any, items: Sequence[Any]) -> list[Sequence[Any]]:
    size = -(-len(items) // (_TASKS_A_CORE * spark.sparkContext.defaultParallelism)) or 1
    return [items[first : first + size] for first in range(0, len(items), size)]


def _read_files(assignment: Assignment, files: list[Found], are_all: bool) -> list[Labelled]:
    reading = assignment.reading()
    parts = _staged(assignment, read_files(files, reading, are_all))
    reading.log_notes()
    return parts


def _staged(assignment: Assignment, parts: Sequence[Part]) -> list[Labelled]:
    stage, known = Stage(assignment.address), dict[int, Values]()

    def shared(values: Values | None) -> Values | None:
        if values is not None and id(values) not in known:
            known[id(values)] = stage.keep_all(values)
        return known.get(id(values))

    labelled = []
    for series, source in parts:
        is_in_place = source.path.suffix == ".npy" and isinstance(series.values, Lazy) and series.lines is None
        values = series.values if is_in_place else stage.keep_all(series.values)
        labelled.append(
            (replace(series, values=values, times=shared(series.times), lines=shared(series.lines)), source.label)
        )
    stage.flush()
    return labelled


def _join(assignment: Assignment, parts: list[Labelled]) -> tuple[list[Series], list[Outline]]:
    stage = Stage(assignment.address)
    reading = Reading(assignment.options, assignment.whole, scratch=stage)
    intake = put_in_order([Part(series, Source(label, series.name, reading)) for series, label in parts], reading)
    stage.flush()
    return intake.series, list(intake.outlines())


def _long_columns(columns: Sequence[str], options: ReadOptions) -> dict[str, Any]:
    return {role: getattr(options, role) or [name] * (name in columns) for role, name in _ROLES.items()}


def _as_long_frame(spark: Any, files: list[Found], options: ReadOptions) -> Any:
    """Parquet in long form is read by Spark itself, which can split a file and sort its rows."""
    if options.name_by_file or not all(file.path.suffix.lower() in (".parquet", ".pq") for file in files):
        return None
    from lumberyard.readers.formats.frames import parquet_columns

    columns = parquet_columns(files[0].path)
    if not all(names and set(names) <= set(columns) for names in _long_columns(columns, options).values()):
        return None
    spark.conf.set("spark.sql.legacy.parquet.nanosAsLong", True)
    escaped = ["file:" + "".join("\\" * (x in "\\*?[]{}") + x for x in str(file.path)) for file in files]
    return spark.read.parquet(*escaped)


def _read_frame(spark: Any, frame: Any, assignment: Assignment) -> list[Any]:
    """Each task gets a range of series and times, which may be a part of one huge series."""
    from pyspark import cloudpickle

    roles = _long_columns(frame.columns, assignment.options)
    names = [name for own in roles.values() for name in own]
    if not (roles["time_column"] and roles["value_column"] and set(names) <= set(frame.columns)):
        raise InputError(
            f"A Spark DataFrame needs columns named series, time and value, and this has {frame.columns}. Name its own "
            "with series_column, time_column and value_column."
        )
    numbered = [f"column{number}" for number in range(len(names))]  # Spark would parse a name's dots
    frame = frame.select(*(f"`{name.replace('`', '``')}`" for name in names)).toDF(*numbered)
    order = numbered[: -len(roles["value_column"])]
    rows, (time,) = frame.count(), frame.select(order[-1]).dropna().head() or [None]
    options = replace(assignment.options, **{**roles, "series_column": roles["series_column"] or ["none"]})
    if not options.date_format and isinstance(time, int | float) and abs(time) < 3e8:
        options = replace(options, date_format="s")  # or each task would judge by its own rows
    read = tasks.as_task(tasks.with_notes(partial(_read_rows, replace(assignment, options=options))))

    def read_partition(batches: Iterator[Any]) -> Iterator[Any]:
        import pyarrow

        if own := list(batches):
            yield pyarrow.record_batch(
                {"parts": [cloudpickle.dumps(read([pyarrow.Table.from_batches(own).rename_columns(names)]))]}
            )

    partitions = max(-(-rows // _ROWS_A_TASK), spark.sparkContext.defaultParallelism)
    found = frame.repartitionByRange(partitions, *order).mapInArrow(read_partition, "parts binary").collect()
    return [cloudpickle.loads(row.parts) for row in found]


def _read_rows(assignment: Assignment, table: Any) -> list[Labelled]:
    import polars as pl

    reading = assignment.reading()
    parts = list(read_objects(pl.from_arrow(table), reading))
    in_order = _staged(assignment, [Part(series, parts[0].source) for series in join(parts, reading)])
    reading.log_notes()
    return in_order
