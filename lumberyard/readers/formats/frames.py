"""Tables whose columns have types: Parquet files, and pandas and Polars objects."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lumberyard.arrays import Array
from lumberyard.readers.source import Source
from lumberyard.readers.tables.table import BATCH_CELLS, Table, read_table
from lumberyard.series import Series


def read_parquet(source: Source) -> Iterator[Series]:
    try:
        yield from read_table(source, parquet_table(source.path))
    except pl.exceptions.PolarsError as error:
        raise source.error(f"it is not a whole Parquet file ({str(error).splitlines()[0]}). Save it again.") from error


def parquet_table(path: Path) -> Table:
    return _as_table(scan_parquet(path).rename({"__index_level_0__": ""}, strict=False))


def scan_parquet(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)


def read_frame(source: Source, data: Any) -> Iterator[Series]:
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return read_table(source, _as_table(data.lazy()))
    columns = [data] if isinstance(data, pl.Series) else list(_from_pandas(data))
    is_unnamed = not hasattr(data, "columns") and not getattr(data, "name", None)
    return _read_series(source, columns, is_unnamed)


def read_columns(source: Source, columns: Mapping[str, Array]) -> Iterator[Series]:
    return _read_series(source, [_from_numpy(name, values) for name, values in columns.items()])


def _read_series(source: Source, columns: list[pl.Series], is_unnamed: bool = False) -> Iterator[Series]:
    """If `is_unnamed`, the last column is named after the source."""
    names = [column.name for column in columns]
    frame = pl.DataFrame([column.alias(str(number)) for number, column in enumerate(columns)])
    return read_table(source, _as_table(frame.lazy(), [*names[:-1], source.name] if is_unnamed else names))


def _as_table(frame: pl.LazyFrame, names: list[str] | None = None) -> Table:
    schema = frame.collect_schema()
    numbered = frame.select(
        _plain(pl.nth(number), kind).alias(str(number)) for number, kind in enumerate(schema.dtypes())
    ).with_row_index("line", 1)

    def batches(as_text: bool) -> Iterable[pl.DataFrame]:
        return numbered.collect_batches(chunk_size=max(BATCH_CELLS // max(len(schema), 1), 1))

    return Table(names or schema.names(), batches, has_header=True)


def _plain(column: pl.Expr, kind: pl.DataType) -> pl.Expr:
    if kind.is_decimal() or kind == pl.Int128:
        return column.cast(pl.Float64)
    if kind == pl.Boolean:
        return column.cast(pl.UInt8)
    return column.cast(pl.String) if kind in (pl.Categorical, pl.Enum, pl.Null) else column


def _from_pandas(data: Any) -> Iterator[pl.Series]:
    """The index's levels, unless they only count rows, then the columns. This needs no PyArrow."""
    levels = (
        [data.index.get_level_values(level) for level in range(data.index.nlevels)] if hasattr(data, "index") else []
    )
    named = [(level.name or "", level) for level in levels if level.name is not None or not _counts_rows(level)]
    for name, column in [*named, *(data.items() if hasattr(data, "columns") else [(data.name or "", data)])]:
        text, values = "/".join(map(str, name)) if isinstance(name, tuple) else str(name), column.array
        if hasattr(values, "to_timestamp"):
            values = values.to_timestamp()
        if getattr(values, "tz", None):
            yield _from_numpy(text, values.tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
        elif values.dtype.kind in "mM" or (values.dtype.kind in "biuf" and not values.isna().any()):
            yield _from_numpy(text, np.asarray(values.to_numpy(getattr(values.dtype, "numpy_dtype", None))))
        elif values.dtype.kind in "biuf":
            yield _from_numpy(
                text, values.to_numpy(np.float32 if values.dtype.itemsize == 4 else float, na_value=np.nan)
            )
        else:
            yield _from_numpy(text, values.to_numpy(object, na_value=None))


def _counts_rows(level: Any) -> bool:
    return level.dtype.kind in "iuf" and not (len(level) and level.min() > 9e8)  # more are times since 1970


def _from_numpy(name: str, values: Array) -> pl.Series:
    if values.dtype.kind in "OcS":
        return pl.Series(name, [None if item is None else str(item) for item in values], pl.String)
    if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] not in ("ms", "us", "ns"):
        values = values.astype(f"{values.dtype.kind}8[ms]")
    return pl.Series(name, values.astype(values.dtype.newbyteorder("="), copy=False))
