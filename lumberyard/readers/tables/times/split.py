"""A time that is split over columns, put together as text."""

import polars as pl

from lumberyard.readers.tables.cells import Kind
from lumberyard.readers.tables.columns import Column
from lumberyard.readers.tables.headings import is_day_of_year
from lumberyard.readers.tables.times.dates import has_date


def side_by_side(batch: pl.DataFrame, columns: list[Column]) -> pl.Series:
    """Return the columns' cells with a space between them, for a format that the user gave."""
    return pl.select(pl.concat_str([_as_text(batch, column) for column in columns], separator=" ")).to_series()


def put_together(batch: pl.DataFrame, columns: list[Column]) -> pl.Series:
    """Return the date and then the time of day, as text. Either may be written, or be numbers from the largest unit."""
    written = [column for column in columns if column.kind is Kind.TIME]
    dates = [_as_text(batch, column) for column in written if has_date(column.time_format)]
    clocks = [_as_text(batch, column) for column in written if not has_date(column.time_format)]
    # After a date, the end of a slot such as 10:00-11:00 would look like a zone's offset.
    clocks = [clock.str.replace(r"^(\d\d?:\d\d)-\d\d?:\d\d$", "${1}") for clock in clocks]
    numbers = [_as_text(batch, column) for column in columns if column.kind is Kind.NUMBER]
    if dates:
        date = dates[0].str.replace(r"[ T]00:00(:00(\.0*)?)?$", "")
    elif not numbers:
        return side_by_side(batch, columns)
    elif columns[0].is_compact_date:
        digits, *numbers = numbers
        date = _joined("-", [digits.str.head(4), *_pairs(digits, 4, min(_digits(columns[0]), 8))], "1")
        numbers = _pairs(digits, 8, _digits(columns[0])) or numbers
    elif len(columns) > 1 and is_day_of_year(columns[1].name):
        date = (numbers[0] + " " + numbers[1]).str.to_date("%Y %j", strict=False).cast(pl.String)
        numbers = numbers[2:]
    else:
        date = _joined("-", numbers[:3], "1")
        numbers = numbers[3:]
    if len(numbers) == 1 and len(columns) > 1 and (_digits(columns[-1]) > 2 or "mm" in columns[-1].name.lower()):
        width = 6 if _digits(columns[-1]) > 4 else 4
        numbers = _pairs(numbers[0].str.zfill(width), 0, width)
    if numbers:
        clocks = [_joined(":", [part.str.replace(r"^(\d)(\.|$)", "0${1}${2}") for part in numbers], "00")]
    return date + " " + clocks[0] if clocks else date


def _pairs(digits: pl.Series, start: int, stop: int) -> list[pl.Series]:
    return [digits.str.slice(first, 2) for first in range(start, stop, 2)]


def _joined(separator: str, parts: list[pl.Series], default: str) -> pl.Series:
    """Return three parts as one text. `default` stands for any that are left out at the end."""
    return pl.select(pl.concat_str([*parts, *[pl.lit(default)] * (3 - len(parts))], separator=separator)).to_series()


def _digits(column: Column) -> int:
    return max(len(cell.removesuffix(".0")) for cell in column.cells)


def _as_text(batch: pl.DataFrame, column: Column) -> pl.Series:
    cells = batch[str(column.number)]
    if cells.dtype == pl.Duration:
        cells = cells.dt.total_nanoseconds().cast(pl.Time, strict=False)
    text = cells.cast(pl.String).str.strip_chars()
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text
