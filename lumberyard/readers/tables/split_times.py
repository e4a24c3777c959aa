"""A time that is split over columns, put together as text."""

import polars as pl

from lumberyard.readers.tables.cells import Kind
from lumberyard.readers.tables.dates import has_date
from lumberyard.readers.tables.roles import Column


def side_by_side(batch: pl.DataFrame, columns: list[Column]) -> pl.Series:
    """With a space between the cells, for a format that the user gave."""
    return pl.select(pl.concat_str([_as_text(batch, column) for column in columns], separator=" ")).to_series()


def put_together(batch: pl.DataFrame, columns: list[Column]) -> pl.Series:
    """The date, then the time of day. Either may be written, or come as numbers from the largest unit down."""
    written = [column for column in columns if column.kind is Kind.TIME]
    dates = [_as_text(batch, column) for column in written if has_date(column.time_format)]
    clocks = [_as_text(batch, column) for column in written if not has_date(column.time_format)]
    numbers = [_as_text(batch, column) for column in columns if column.kind is Kind.NUMBER]
    if dates:
        date = dates[0].str.replace(r"[ T]00:00(:00(\.0*)?)?$", "")
    elif not numbers:
        return side_by_side(batch, columns)
    elif _digits(columns[0]) == 8:
        date = numbers.pop(0).str.replace(r"^(\d{4})(\d\d)(\d\d)$", "${1}-${2}-${3}")
    else:
        date, numbers = _joined("-", numbers[:3], "1"), numbers[3:]
    if len(numbers) == 1 and ("hhmm" in columns[-1].name.lower() or _digits(columns[-1]) == 4):
        numbers = [numbers[0].str.zfill(4).str.head(2), numbers[0].str.zfill(4).str.tail(2)]
    if numbers:
        clocks = [_joined(":", [part.str.replace(r"^(\d)(\.|$)", "0${1}${2}") for part in numbers], "00")]
    return date + " " + clocks[0] if clocks else date


def _joined(separator: str, parts: list[pl.Series], default: str) -> pl.Series:
    """Three parts, the last of which may be left out."""
    return pl.select(pl.concat_str([*parts, *[pl.lit(default)] * (3 - len(parts))], separator=separator)).to_series()


def _digits(column: Column) -> int:
    return len(column.cells[0].removesuffix(".0"))


def _as_text(batch: pl.DataFrame, column: Column) -> pl.Series:
    cells = batch[str(column.number)]
    text = cells.cast(pl.String).str.strip_chars()
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text
