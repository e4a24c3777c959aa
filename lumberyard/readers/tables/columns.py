"""A table's columns, as their headings and a sample of their cells show them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from lumberyard.readers.source import Source
from lumberyard.readers.tables.cells import Kind, are_plain_numbers, kind_of, split_unit
from lumberyard.readers.tables.headings import is_unit, names_source
from lumberyard.readers.tables.times.dates import ELAPSED, format_of

SAMPLED_ROWS = 32
_COMPACT_DATE = r"(19|20)\d\d(0[1-9]|1[012])((0[1-9]|[12]\d|3[01])(([01]\d|2[0-4])([0-5]\d){0,2})?)?(\.0)?"


class Column(NamedTuple):
    number: int
    name: str
    kind: Kind
    cells: list[str]  # a sample, as text
    units: str = ""  # whatever is between its heading and its data
    is_typed: bool = False  # its cells were never text
    cell_unit: str = ""  # written in each cell, as in 21.5 °C. The sample is without it.

    @property
    def label(self) -> str:
        return repr(self.name) if self.name else f"column {self.number + 1}"

    @property
    def unit(self) -> str:
        """The unit of its values, from its cells or else from a row of units. It is "" if neither states one."""
        stated = self.units.strip()
        unit = self.cell_unit or (stated if is_unit(stated) else "")
        return re.sub(r"[\s()\[\]]|^\W?-\W?$", "", unit).replace("deg", "°")

    @property
    def time_format(self) -> str:
        return next(filter(None, (format_of(cell, "day-first") for cell in self.cells)), "")

    @property
    def is_numeric(self) -> bool:
        return self.kind is Kind.NUMBER

    @property
    def is_whole(self) -> bool:
        return self.is_numeric and all(re.fullmatch(r"\d*(\.0)?", cell) for cell in self.cells)

    @property
    def is_epoch(self) -> bool:
        """Whether its numbers would be from 1998 to 2065, in seconds to nanoseconds since 1970."""
        try:
            sizes = [float(cell.replace(",", ".")) for cell in self.cells if cell]
        except ValueError:
            return False
        return bool(sizes) and any(all(9e8 <= size / unit < 3e9 for size in sizes) for unit in (1, 1e3, 1e6, 1e9))

    @property
    def is_compact_date(self) -> bool:
        """Whether its numbers are dates, such as 20240131, 202401 or 202401311200."""
        written = [cell for cell in self.cells if cell]
        return self.is_numeric and bool(written) and all(re.fullmatch(_COMPACT_DATE, cell) for cell in written)

    @property
    def is_elapsed(self) -> bool:
        """Whether most of its cells are like 2 days 10:30:00."""
        return 2 * sum(bool(re.fullmatch(ELAPSED, cell)) for cell in self.cells) > len(self.cells)


def usual_kind(cells: Sequence[str]) -> Kind:
    """Return whether most cells are numbers, times or text, or `Kind.EMPTY` if none is."""
    if are_plain_numbers(cells):  # much quicker than judging each cell
        return Kind.NUMBER
    kinds = [*map(kind_of, cells)]
    usual = max((Kind.NUMBER, Kind.TIME, Kind.TEXT), key=kinds.count)
    return usual if usual in kinds else Kind.EMPTY


def shared_unit(cells: Sequence[str]) -> str:
    """Return the unit that most cells have, or "" if the column is not one of numbers with a unit."""
    texts = [cell for cell in cells if kind_of(cell) is Kind.TEXT]
    if not texts or 2 * len(texts) < sum(kind_of(cell) in (Kind.NUMBER, Kind.TIME) for cell in cells):
        return ""
    units = [quantity[1] for quantity in map(split_unit, texts) if quantity]
    # W and kW are one quantity, which is refused when it is read. With several kinds of word, the column is text.
    if 4 * len(units) < 3 * len(texts) or len({unit[-1] for unit in units}) > 1:
        return ""
    return max(units, key=units.count)


def text_column(number: int, name: str, cells: list[str], units: str = "") -> Column:
    """Return a column whose kind is judged from a sample of its text."""
    kind = usual_kind(cells)
    unit = shared_unit(cells) if kind is Kind.TEXT and not names_source(name) else ""
    is_bearing = unit in ("N", "S", "E", "W") and re.search(r"(?i)\b(lat|lon|lng)|gps", name)
    if not unit or is_bearing:
        return Column(number, name, kind, cells, units)
    amounts = [(split_unit(cell) or (cell,))[0] for cell in cells]
    return Column(number, name, Kind.NUMBER, amounts, units, cell_unit=unit)


def columns_in(source: Source, head: pl.DataFrame, names: Sequence[str]) -> list[Column]:
    """Return the columns of a frame, judged by its first rows."""
    if not len(head):
        raise source.holds_nothing("has no rows of data.")
    pairs = zip(names, head.head(100 * SAMPLED_ROWS).get_columns(), strict=False)
    return [_column(number, name.strip(), cells) for number, (name, cells) in enumerate(pairs)]


def _column(number: int, name: str, cells: pl.Series) -> Column:
    dtype = cells.dtype
    if dtype.is_nested() or isinstance(dtype, pl.Binary | pl.Object):
        return Column(number, name, Kind.OTHER, [])
    if isinstance(dtype, pl.Duration):  # like a time of day, it counts from a date in another column, or from none
        return Column(number, name, Kind.TIME, ["00:00:01"], is_typed=True)
    texts = (cells.drop_nulls() if cells.has_nulls() else cells).slice(0, SAMPLED_ROWS).cast(pl.String).to_list()
    if dtype.is_numeric() or dtype.is_temporal():
        return Column(number, name, Kind.NUMBER if dtype.is_numeric() else Kind.TIME, texts, is_typed=True)
    return text_column(number, name, [text.strip() for text in texts])
