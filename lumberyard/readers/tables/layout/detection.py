"""Where a table is among the first rows of a file: metadata and titles, a header, perhaps units, then the data."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from lumberyard.readers.source import Source
from lumberyard.readers.tables.cells import Kind, are_plain_numbers, kind_of, split_unit
from lumberyard.readers.tables.columns import SAMPLED_ROWS, Column, text_column
from lumberyard.readers.tables.layout.header import DATA, Row, column_headings, find_header, last_block, without_empty
from lumberyard.readers.tables.layout.metadata import Metadata, read_metadata

_SAMPLED_CELLS = 20_000
_UNITS_LIKE_MISSING = {"-", "\u2013", "\u2014", "nA"}  # a dash stands for a quantity without a unit
_MOST_METADATA_ROWS = 100  # beside the data, or above it in a file so short that they could outnumber its rows
_DECIMAL = re.compile(r"(?<!\w)\d+[.,\uff0e]\d")
_NANOSECONDS = re.compile(r"([1-9]\d{15,18} )+")  # which do not fit a float


class Layout(NamedTuple):
    columns: list[Column]
    has_header: bool
    first_line: int
    types: list[pl.DataType]  # that Polars can parse the sampled cells as
    metadata: Metadata
    header_width: int  # how many cells the header has, or a row that would be it if it had more


def find_layout(source: Source, rows: list[Row]) -> Layout:
    """Return where the data begins among a file's first rows, what its columns are, and what the other rows state."""
    header_row = source.options.header_row
    markers = source.options.missing
    rows = without_empty(rows)
    below = [row for row in rows if row.line > (header_row or 0)]
    if not (body := _typical_rows(below)):
        remedy = "Give a --header-row above the data." if header_row else "Check the file, or name its --input-format."
        raise source.holds_nothing(f"holds no table of numbers. {remedy}")
    typical = _columns(_by_column(body, max(len(row.cells) for row in body)), markers)
    kinds = [column.kind for column in typical]
    first = _first_data_row(source, below, typical)
    above = rows[: rows.index(first)]
    data = rows[len(above) :]

    header = (
        find_header(above, kinds) if header_row is None else next((row for row in rows if row.line == header_row), None)
    )
    if header_row and not header:
        raise source.error(
            "it is empty, so it cannot be the header row. Count lines from 1, empty ones too.", header_row
        )
    block = last_block([row for row in above if row.line >= (header_row or 0)])
    names, name_rows = column_headings(header, block, kinds) if header else ([], [])
    header_width = len(names)
    if (
        not header
        and header_row is None
        and above
        and not above[-1].has_data
        and 2 * len(above[-1].cells) >= len(kinds)
    ):
        header_width = len(above[-1].cells)
    passed = [row for row in above if row not in name_rows]
    units = [row for row in passed if header and row.line > header.line]
    if passed:
        lines = f"line {passed[0].line}" if len(passed) == 1 else f"lines {passed[0].line} to {passed[-1].line}"
        unexplained = units if header else passed
        is_routine = not any(
            row.kind(at) is kind for row in unexplained for at, kind in enumerate(kinds) if kind in DATA
        )
        (source.note if is_routine else source.warn)(f"passed over {lines}, above the data")
    if header_row is None and not header and _may_be_numbered_headings(first, body):
        start = ",".join(first.cells[:3])
        source.warn(f"took the {start} on the first line as data; if it is a heading, add --header-row {first.line}")

    body = _sampled(data) or body
    width = max(len(names), *(len(row.cells) for row in body))
    if len(names) == width - 1 > 0 and all(len(row.cells) == width and row.cells[-1] for row in body):
        # R leaves out the heading of its row names, and aligned text has one heading for a date and its time.
        is_numbered = kinds[0] is Kind.NUMBER and [row.cells[0] for row in body[:3]] == ["1", "2", "3"]
        if is_numbered:
            names.insert(0, "")
        elif kinds[:2] == [Kind.TIME, Kind.TIME]:
            names.insert(1, "")
        else:
            names.append("")
    sample = _by_column(body, width)
    columns = _columns(sample, markers, names, units)
    types = [*map(_type, sample)]

    stated = [row.cells for row in passed if row not in units]
    if header:  # headings above no data may be the keys of metadata, with values where the others have units
        empty = [column.number for column in columns if column.kind is Kind.EMPTY]
        for number in empty:
            stated.append([row.cell(number) for row in [header, *units[:1]]])
    for side in _beside_the_data(columns, data):
        source.note(f"passed over columns {side.start + 1} to {side.stop}, beside the data")
        stated += [row.cells[side.start : side.stop] for row in [*name_rows, *data[:_MOST_METADATA_ROWS]]]
        for number in side:
            columns[number] = Column(number, "", Kind.OTHER, [])
            types[number] = pl.String()
    return Layout(columns, bool(header), first.line, types, read_metadata(stated), header_width)


def _columns(
    sample: list[tuple[str, ...]], markers: Sequence[str], names: Sequence[str] = (), units: Sequence[Row] = ()
) -> list[Column]:
    columns = []
    for number, cells in enumerate(sample):
        name = names[number] if number < len(names) else ""
        present = ["" if cell in markers else cell for cell in cells]
        columns.append(text_column(number, name, present, " ".join(row.cell(number) for row in units)))
    return columns


def _typical_rows(rows: list[Row]) -> list[Row]:
    """Return a sample of rows that are most likely data: from the later half, and with no label of their own."""
    if len(rows) < 2 * _MOST_METADATA_ROWS:
        counts = Counter(row.cells[0] for row in rows)
        plain = [row for row in rows if (counts[row.cells[0]] > 2 or row.kind(0) is not Kind.TEXT) and row.has_data]
        if len(plain) > 1 and sum(row.line > plain[-1].line and row.has_data for row in rows) <= 2 * len(plain):
            rows = plain
    body = _sampled(rows[len(rows) // 2 :])
    return body if body and len(body) >= min(len(rows) // 4, 8) else _sampled(rows[-3:])


def _beside_the_data(columns: list[Column], data: list[Row]) -> list[range]:
    """Return the runs of columns that hold a list of keys and values, which ends before the data does."""
    top = data[:_MOST_METADATA_ROWS]
    later = data[_MOST_METADATA_ROWS:] or data[-1:]
    runs: list[range] = []

    def is_short(number: int) -> bool:
        return number < len(columns) and not any(row.cell(number) for row in later)

    def is_spacer(number: int) -> bool:
        return 0 <= number < len(columns) and not columns[number].name and not any(row.cell(number) for row in top)

    for column in columns:
        start = column.number
        if column.is_numeric or (runs and start in runs[-1]) or not is_short(start):
            continue
        keys = [row.cell(start) for row in top if row.cell(start)]
        if not keys or len(set(keys)) < len(keys) or any(kind_of(key) in DATA for key in keys):
            continue
        stop = start + 1
        while is_short(stop) and not is_spacer(stop):
            stop += 1
        is_apart = not column.name or is_spacer(start - 1) or (start == 0 and is_spacer(stop))
        if is_apart and stop > start + 1:
            runs.append(range(start, stop))
    return runs


def _by_column(rows: list[Row], width: int) -> list[tuple[str, ...]]:
    return list(zip(*(row.cells + [""] * (width - len(row.cells)) for row in rows), strict=True))


def _may_be_numbered_headings(row: Row, body: list[Row]) -> bool:
    """Return whether a first row of 0, 1 and so on could as well be the headings that pandas gives unnamed columns.

    pandas writes a point in all of a column's numbers, or in none.
    """
    is_counting = row.cells == [*map(str, range(len(row.cells)))]
    return is_counting and len({"." in one.cell(0) for one in body if one is not row}) == 1


def _sampled(rows: list[Row]) -> list[Row]:
    """Return a sample of the rows that have data: the first few, and others from all over."""
    count = max(min(SAMPLED_ROWS, _SAMPLED_CELLS // len(rows[-1].cells)), 4) if rows else 1
    if len(rows) > count:
        rest = rows[count // 2 :]
        rows = rows[: count // 2] + rest[:: -(-2 * len(rest) // count)]
    return [row for row in rows if row.has_data]


def _first_data_row(source: Source, rows: list[Row], typical: list[Column]) -> Row:
    """Return the first row that could be data, below any headings that come before a row that surely is."""
    kinds = [column.kind for column in typical]
    times = [column for column, kind in enumerate(kinds) if kind is Kind.TIME]
    numbers = [column for column, kind in enumerate(kinds) if kind is Kind.NUMBER]
    may_be_header = source.options.header_row is None
    if not (times or numbers):  # every column is mostly text, so no row stands out
        return rows[:2][-1]

    def kind_at(row: Row, column: int) -> Kind:
        cell = row.cell(column)
        if cell in source.options.missing:
            return Kind.MISSING
        return Kind.NUMBER if typical[column].cell_unit and split_unit(cell) else kind_of(cell)

    def is_surely_data(row: Row) -> bool:
        if any(row.cells[len(kinds) :]):
            return False
        for column in typical:
            kind = kind_at(row, column.number)
            if kind is Kind.EMPTY:
                if all(column.cells):
                    return False
            elif kind not in (column.kind, Kind.MISSING) and column.kind is not Kind.TEXT:
                return False
        return row.has_data

    def is_heading(row: Row) -> bool:
        in_row = [kind_at(row, column) for column in times + numbers]
        is_text = 2 * in_row.count(Kind.TEXT) >= len(in_row) and Kind.TIME not in in_row and Kind.NUMBER not in in_row
        return is_text and not row.cells[0].startswith(("#", "//"))

    def is_units(number: int) -> bool:
        """Return whether a row such as "-" holds units: it is directly below the header, and no later row has that."""
        is_below_header = is_heading(rows[number - 1]) if number else bool(source.options.header_row)
        cells = {rows[number].cell(column) for column in numbers} - {""}
        if not is_below_header or not cells <= _UNITS_LIKE_MISSING.difference(source.options.missing):
            return False
        return not any(cells.intersection(row.cells) for row in rows[number + 1 :])

    def is_data(number: int) -> bool:
        row = rows[number]
        in_row = [kind_at(row, column) for column in numbers]
        if times:  # a date alone may be a title
            has_more = Kind.NUMBER in in_row or number + 1 == len(rows) or rows[number + 1].kind(times[0]) is Kind.TIME
            return row.kind(times[0]) is Kind.TIME and has_more
        # A spoiled number, such as "about 1.5", must be refused, and not passed over like a heading or a unit.
        if in_row[0] is Kind.TEXT and all(_DECIMAL.search(row.cell(column)) for column in numbers):
            is_second = number == rows[0].line == 1 and not row.is_set_apart
            return not row.cells[0].startswith("#") and (Kind.NUMBER in in_row or is_second)
        if Kind.NUMBER not in in_row:
            is_all_missing = Kind.MISSING in in_row and Kind.TEXT not in in_row and len(row.cells) > numbers[-1]
            return is_all_missing and not is_units(number)
        if may_be_header and not number and len(rows) > 1 and _has_numbers_as_headings(rows, len(kinds)):
            return False
        is_wide_enough = 2 * len(row.cells) > len(kinds)
        return is_wide_enough and in_row[0] is not Kind.TEXT and in_row.count(Kind.NUMBER) >= in_row.count(Kind.TEXT)

    def is_metadata(number: int) -> bool:
        """Return whether a row is the values below a row of keys, with an empty line and a header after it."""
        if number != 1 or len(rows) < 4 or len(kinds) < 2:
            return False
        return rows[2].is_set_apart and is_heading(rows[2]) and rows[2].cells != rows[0].cells

    sure_rows = (number for number, row in enumerate(rows) if is_surely_data(row) and not is_metadata(number))
    sure = next(sure_rows, 0) if may_be_header else 0
    # A heading that repeats an earlier one is where two files were joined.
    headings = {tuple(rows[number].cells): number for number in reversed(range(sure)) if is_heading(rows[number])}
    start = max(headings.values(), default=0)
    left_over = [rows[number] for number in range(start) if rows[number].kind(0) in DATA and is_data(number)]
    if len(left_over) > 2:
        raise source.error(
            f"lines {left_over[0].line} to {left_over[-1].line} look like data too, but this line is a header. To read "
            f"only what follows it, add --header-row {rows[start].line}. To read both tables, save each in a file.",
            rows[start].line,
        )
    return next((rows[number] for number in range(start, len(rows)) if is_data(number)), rows[-1])


def _has_numbers_as_headings(rows: list[Row], width: int) -> bool:
    """Return whether the first row is numbers that pandas wrote as headings.

    Above an index, any numbers are. Otherwise they are 0, 1 and so on, and the next row is not all whole numbers.
    """
    first = rows[0].cells
    has_index = not rows[0].cells[0]
    if width > 1 and [*filter(None, first)] == [*map(str, range(width - has_index))]:
        return has_index or not all(cell.lstrip("-").isdecimal() for cell in rows[1].cells)
    return has_index and [row.cells[0] for row in rows[1:3]] == ["0", "1"]


def _type(cells: Sequence[str]) -> pl.DataType:
    """Return the type that Polars can parse all these cells as."""
    text = " ".join(filter(None, cells)) + " "
    if _NANOSECONDS.fullmatch(text):
        return pl.Int64()
    return pl.Float64() if are_plain_numbers(cells) else pl.String()
