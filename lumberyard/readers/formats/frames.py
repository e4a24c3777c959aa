"""Tables whose columns have types: Parquet files, and pandas and Polars objects."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from lumberyard._util.arrays import Array
from lumberyard._util.extras import import_extra
from lumberyard.errors import InputError
from lumberyard.readers.files.lakehouse import DeltaFile
from lumberyard.readers.source import Source
from lumberyard.readers.tables.columns import columns_in
from lumberyard.readers.tables.table import Table, batch_rows, check_width, read_table
from lumberyard.series import Series

_ROW = "(row number)"
_PLAIN_TYPES: dict[type[pl.DataType], pl.DataType] = {
    **dict.fromkeys((pl.Decimal, pl.Int128), pl.Float64()),
    **dict.fromkeys((pl.Categorical, pl.Enum, pl.Null), pl.String()),
    pl.Boolean: pl.UInt8(),
}


def read_parquet(source: Source) -> Iterator[Series]:
    try:
        yield from read_table(source, parquet_table(source))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise source.error(f"it is not a whole Parquet file ({str(error).splitlines()[0]}). Save it again.") from error


def parquet_table(source: Source) -> Table:
    scan = scan_parquet(source)
    names = ["" if name == "__index_level_0__" else name for name in scan.collect_schema()]
    return _as_table(source, scan, names)


def scan_parquet(source: Source) -> pl.LazyFrame:
    """Return the file's rows, with any times that have a zone in UTC."""
    # Arrow allows zones such as +05:30 and Z. Polars panics on those unless it is told this, and has no keyword for it.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    scan = pl.scan_parquet(source.path.absolute(), glob=False, hive_partitioning=False)
    scan = scan.with_columns(pl.selectors.datetime(time_zone="*").dt.convert_time_zone("UTC"))
    if source.delta:
        return _as_in_delta_table(scan, source.delta)
    return scan.drop([key for key, _ in source.partition], strict=False)  # some writers repeat them as columns


def _as_in_delta_table(scan: pl.LazyFrame, file: DeltaFile) -> pl.LazyFrame:
    """Return the rows that were not deleted, in the table's present columns."""
    if file.deleted_rows:
        deleted = pl.Series(np.frombuffer(file.deleted_rows, np.int64))
        scan = scan.with_row_index(_ROW).filter(~pl.col(_ROW).cast(pl.Int64).is_in(deleted.implode()))
    present = scan.collect_schema().names()
    columns = []
    for name, name_in_files, is_numeric in file.columns:
        if name_in_files in present:
            columns.append(pl.nth(present.index(name_in_files)).alias(name))
        elif is_numeric:  # it was added after this file was written
            columns.append(pl.lit(None, pl.Float64).alias(name))
    return scan.select(columns)


def read_frame(source: Source, data: Any) -> Iterator[Series]:
    """Yield the series in a pandas or Polars object."""
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return read_table(source, _as_table(source, data, data.collect_schema().names()))
    columns = [data] if isinstance(data, pl.Series) else list(_from_pandas(data))
    is_unnamed = not hasattr(data, "columns") and not getattr(data, "name", None)
    return _read_series(source, columns, is_unnamed)


def read_columns(source: Source, columns: Mapping[str, Array]) -> Iterator[Series]:
    return _read_series(source, [_from_numpy(name, values) for name, values in columns.items()])


def _read_series(source: Source, columns: list[pl.Series], is_unnamed: bool = False) -> Iterator[Series]:
    """Yield the series in a table of these columns. If `is_unnamed`, the last column is named after the source."""
    names = [column.name for column in columns]
    frame = pl.DataFrame([column.alias(str(number)) for number, column in enumerate(columns)])
    return read_table(source, _as_table(source, frame, [*names[:-1], source.name] if is_unnamed else names))


def _as_table(source: Source, frame: pl.DataFrame | pl.LazyFrame, names: Sequence[str]) -> Table:
    check_width(source, len(names))
    rows = batch_rows(len(names))
    head = _as_batch(frame.head(rows).collect() if isinstance(frame, pl.LazyFrame) else frame.head(rows), 1)

    def batches(as_text: bool) -> Iterator[pl.DataFrame]:
        if len(head) < rows:
            yield head
            return
        parts = frame.collect_batches(chunk_size=rows) if isinstance(frame, pl.LazyFrame) else frame.iter_slices(rows)
        line = 1
        for part in parts:
            yield _as_batch(part, line)
            line += len(part)

    return Table(columns_in(source, head, names), batches, has_header=True)


def _as_batch(part: pl.DataFrame, first_line: int) -> pl.DataFrame:
    """Return rows in the form that `Table.batches` yields them."""
    lines = pl.Series(np.arange(first_line, first_line + len(part)))
    batch = part.clone()
    batch.columns = [*map(str, range(part.width))]
    for number, dtype in enumerate(part.dtypes):
        if isinstance(dtype, (pl.BaseExtension, *_PLAIN_TYPES)):
            batch.replace_column(number, _plain(batch.to_series(number)))
    return batch.hstack([lines.alias("line")], in_place=True)


def _plain(cells: pl.Series) -> pl.Series:
    """Return the cells in a type that NumPy has too, or as text."""
    dtype = cells.dtype
    if not isinstance(dtype, pl.BaseExtension):
        return cells.cast(_PLAIN_TYPES.get(type(dtype), dtype))
    if dtype.ext_name() != "pandas.period":
        return _plain(cells.ext.storage())
    pandas = import_extra("pandas", "pandas")
    ordinals = cells.ext.storage().fill_null(np.iinfo(np.int64).min)
    periods = pandas.PeriodIndex.from_ordinals(ordinals.to_numpy(), freq=json.loads(dtype.ext_metadata() or "")["freq"])
    return _from_pandas_column(cells.name, periods)


def _from_pandas(data: Any) -> Iterator[pl.Series]:
    """Yield the levels of a pandas index, unless they only count rows, and then the columns. This needs no PyArrow."""
    levels = map(data.index.get_level_values, range(data.index.nlevels)) if hasattr(data, "index") else ()
    named = [(level.name or "", level) for level in levels if level.name is not None or not _counts_rows(level)]
    columns = data.items() if hasattr(data, "columns") else [(data.name or "", data)]
    for name, column in [*named, *columns]:
        yield _from_pandas_column("/".join(map(str, name)) if isinstance(name, tuple) else str(name), column)


def _from_pandas_column(name: str, column: Any) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufmM":
        return _from_numpy(name, column.to_numpy())
    values = column.array
    kind = column.dtype.kind
    if hasattr(values, "to_timestamp"):  # periods are taken at their starts
        try:
            return _from_numpy(name, values.to_timestamp().to_numpy())
        except ValueError as error:
            raise InputError(f"Periods must be in the years 1678 to 2261 ({error}). Leave them out.") from error
    if getattr(values, "tz", None):
        return _from_numpy(name, values.tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
    if kind in "mM" or (kind in "biuf" and not values.isna().any()):
        return _from_numpy(name, np.asarray(values.to_numpy(getattr(values.dtype, "numpy_dtype", None))))
    if kind in "biuf":
        return _from_numpy(name, values.to_numpy(np.float32 if values.dtype.itemsize == 4 else float, na_value=np.nan))
    return _from_numpy(name, values.to_numpy(object, na_value=None))


def _counts_rows(level: Any) -> bool:
    return level.dtype.kind in "iuf" and not (len(level) and level.min() > 9e8)  # more are times since 1970


def _from_numpy(name: str, values: Array) -> pl.Series:
    if values.dtype.kind == "S":
        values = np.strings.decode(values, errors="replace")
    if values.dtype.kind in "Oc":
        return pl.Series(name, [None if item is None else str(item) for item in values], pl.String)
    if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] not in ("ms", "us", "ns"):
        values = values.astype(f"{values.dtype.kind}8[ms]")
    return pl.Series(name, values.astype(values.dtype.newbyteorder("="), copy=False))
