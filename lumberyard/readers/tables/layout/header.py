"""Rows of text, and the names that the rows above a table give its columns."""

import re
from itertools import pairwise
from typing import NamedTuple

from lumberyard.readers.tables.cells import Kind, kind_of, split_unit
from lumberyard.readers.tables.headings import is_identifier, is_time_heading, is_unit, key_rank, names_source
from lumberyard.readers.tables.layout.metadata import read_metadata

DATA = (Kind.NUMBER, Kind.TIME)
_COMMENT = re.compile(r"#\s|#\w+[.:]")


class Row(NamedTuple):
    line: int
    cells: list[str]
    is_set_apart: bool = False  # from the row above, by more empty lines than all rows have between them

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def kind(self, column: int) -> Kind:
        return kind_of(self.cell(column))

    @property
    def has_data(self) -> bool:
        if _COMMENT.match(self.cell(0)):
            return False
        return any(kind_of(cell) in DATA for cell in self.cells) or any(map(split_unit, self.cells))

    @property
    def is_units(self) -> bool:
        written = [cell for cell in self.cells if cell]
        return 2 * sum(map(is_unit, written)) >= len(written)


def without_empty(rows: list[Row]) -> list[Row]:
    """Return the rows that have any text. Empty lines set nothing apart in a file that is double-spaced."""
    rows = [row for row in rows if any(row.cells)]
    spacings = [row.line - above.line - "".join(above.cells).count("\n") for above, row in pairwise(rows)]
    least = min(spacings, default=1)
    for number, spacing in enumerate(spacings, 1):
        if spacing > least:
            rows[number] = rows[number]._replace(is_set_apart=True)
    return rows


def last_block(rows: list[Row]) -> list[Row]:
    """Return the rows from the last that is set apart. A final row such as "Date,,," is no block by itself."""
    for number in range(len(rows) - 1, 0, -1):
        _, *later_cells = rows[number].cells
        if rows[number].is_set_apart and (number < len(rows) - 1 or any(later_cells) or not later_cells):
            return rows[number:]
    return rows


def find_header(above: list[Row], kinds: list[Kind]) -> Row | None:
    """Return the row, of those directly above the data, that best tells the columns apart."""
    numbers = [column for column, kind in enumerate(kinds) if kind is Kind.NUMBER]
    times = [column for column, kind in enumerate(kinds) if kind is Kind.TIME]

    def merit(row: Row) -> tuple[int, ...]:
        distinct = {row.cell(column) for column in numbers} - {""}
        words = sum(kind_of(cell) is Kind.TEXT for cell in distinct)
        is_wide_enough = len(row.cells) >= max([*numbers, 1]) and 2 * len(distinct) >= min(len(numbers), 2)
        # A row of metadata has numbers, or more cells than the data. Headings of which some repeat have neither.
        fits = words == len(distinct) and not any(row.cells[len(kinds) :]) and all(map(row.cell, numbers))
        names_time = any(is_time_heading(row.cell(column)) for column in times or [0])
        # A title may well have as many cells as a narrow table. What fills a wide one below its header is about it.
        tie_break = row.line if len(kinds) <= 3 else -row.line
        states_value = row.has_data or any(re.search(r"[:=]\s*-?\d", cell) for cell in row.cells)
        header_signs = not states_value, not row.is_units, names_time, not row.cells[0].startswith("#")
        return (
            is_wide_enough,
            fits and names_time and not row.is_units,
            len(distinct),
            words,
            fits,
            *header_signs,
            tie_break,
        )

    best = max(_below_values(last_block(above), numbers), key=merit, default=None)
    entries = [row for row in above if row.kind(0) is Kind.TEXT and row.kind(1) is Kind.NUMBER and not row.cell(2)]
    if best in entries and (len(entries) > 1 or read_metadata([best.cells]).steps):
        return None  # the data directly follows a list of keys and values
    # A lone heading above two columns is kept, since it shows that their comma is a decimal one.
    is_lone = best and len(kinds) == 2 and best.line == len(above) == 1
    return best if best and ((merit(best)[0] and merit(best)[2]) or is_lone) else None


def _below_values(block: list[Row], numbers: list[int]) -> list[Row]:
    """Return the rows below any values of metadata, if one of them names every column of numbers apart."""
    is_named = False
    for number, row in reversed(list(enumerate(block))):
        kinds = [row.kind(column) for column in numbers]
        if is_named and number and Kind.NUMBER in kinds:
            return block[number + 1 :]
        are_distinct = set(kinds) == {Kind.TEXT} and len(set(map(row.cell, numbers))) == len(numbers)
        is_named = is_named or (are_distinct and not row.is_units and not is_identifier(row.cells[0]))
    return block


def column_headings(header: Row, block: list[Row], kinds: list[Kind]) -> tuple[list[str], list[Row]]:
    """Return each column's name, and the rows that the names are from. `block` is the rows directly above the data.

    Several rows make up a name, such as Close/AAA, if they are the levels of a pandas header, if the header alone
    repeats a name, or if another row says what was measured, as one that begins with "Sensor" does.
    """
    numbers = [column for column, kind in enumerate(kinds) if kind is Kind.NUMBER]
    levels = [header]
    index_names = Row(0, [])
    if header in block and len(block) > 1 and numbers:
        last = block[-1]
        if last is not header and any(last.cells) and not any(map(last.cell, numbers[kinds[0] is Kind.NUMBER :])):
            index_names = last
        measured = [column for column in numbers if not index_names.cell(column)]
        others = [row for row in block if row not in (header, index_names) and _may_be_level(row, measured, kinds)]

        def distinct(rows: list[Row]) -> int:
            return len(set(zip(*(_spread(row, measured, row is header) for row in rows), strict=True)))

        has_only_levels = len(others) + 1 + bool(index_names.cells) == len(block)
        is_unnamed = kinds[0] is Kind.TIME and not any(row.cells[0] for row in block)
        is_pandas = has_only_levels and (any(index_names.cells) or is_unnamed)
        for row in reversed(others):
            # Above the header, such a row may as well be a title or a line of metadata.
            is_source = names_source(row.cells[0]) if row > header else key_rank(row.cells[0]) and len(measured) > 1
            is_source = is_source and len(block) <= 4 and kinds[0] is not Kind.TEXT and all(map(row.cell, measured))
            is_source = is_source or (has_only_levels and kinds[0] is Kind.TIME and key_rank(header.cells[0]) > 0)
            if is_pandas or is_source or distinct([*levels, row]) > distinct(levels):
                levels.append(row)
    names = [re.sub(r"^#+\s*(?=.)", "", name) for name in header.cells]
    if len(levels) == 1:
        return names, levels
    levels.sort()
    names += [""] * (len(kinds) - len(names))
    parts = zip(*(_spread(row, measured, row is levels[-1]) for row in levels), strict=True)
    for column, words in zip(measured, parts, strict=True):
        if column or not is_time_heading(header.cell(0)):
            names[column] = "/".join(filter(None, words))
    for column in range(len(kinds)):
        if column not in measured:
            written = [row.cell(column) for row in [*levels, index_names] if row.cell(column)]
            names[column] = next(filter(is_time_heading, written), "".join(written[-1:]))
    return names, [*levels, index_names]


def _may_be_level(row: Row, measured: list[int], kinds: list[Kind]) -> bool:
    """Return whether a row could be one level of a header of several rows, and is no comment or row of units."""
    written = [row.cell(column) for column in measured if column and row.cell(column)]
    are_units = 2 * sum(is_unit(cell) and len(cell) > 1 for cell in written) >= len(written)
    return not are_units and not any(row.cells[len(kinds) :]) and not row.cells[0].startswith("#")


def _spread(row: Row, columns: list[int], is_lowest: bool) -> list[str]:
    """Return the row's cells in these columns. A heading above others also holds for empty cells to its right."""
    cells = [row.cell(column) for column in columns]
    for number in range(1, 0 if is_lowest else len(cells)):
        cells[number] = cells[number] or cells[number - 1]
    return cells
