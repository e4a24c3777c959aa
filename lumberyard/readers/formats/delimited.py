"""CSV, TSV and their kin."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import polars as pl

from lumberyard.readers.files.temporary import temporary_file
from lumberyard.readers.source import Source
from lumberyard.readers.tables.cells import kind_of, split_unit
from lumberyard.readers.tables.growing import read_whole_lines
from lumberyard.readers.tables.headings import is_unit
from lumberyard.readers.tables.layout.detection import Layout, find_layout
from lumberyard.readers.tables.layout.header import DATA, Row
from lumberyard.readers.tables.table import (
    BATCH_CELLS,
    Table,
    batch_rows,
    check_width,
    is_named_like_archive,
    read_table,
)
from lumberyard.readers.tables.text import MAX_LINE, as_utf8, head_of, not_text, open_text, rewritten
from lumberyard.readers.tables.times.dates import shape_of
from lumberyard.series import Series

_NO_DELIMITER = "\x1f"  # for a lone column
_DELIMITERS = ("\t", ";", "|", ",", _NO_DELIMITER, " ")  # of those that explain as much, the first is taken
_SNIFFED_LINES = 8  # from the end of the first lines, and as many again from all over them
_SNIFFED_LETTERS = 160  # of each line
_LONG_LINE = 1 << 13  # letters. A lone line of more is read as a column.
_BLOCK = 1 << 20
_PUNCTUATION = re.compile(r"[,;|]")
_SPLIT_NUMBER = re.compile(r"(?<![^,\n]) *[-+]?\d{1,8},\d+(?:[eE][-+]?\d+)?(?![^,\n])")
# By their decimal mark, the numbers that a comma would cut in two.
_WITH_COMMA = {
    ",": re.compile(r"[-+]?(\d{1,8}|[1-9]\d{0,2}(\.\d{3})+)(,\d+([eE][-+]?\d+)?)?"),
    ".": re.compile(r"[-+]?([1-9]\d{0,2},\d{3}|\d{1,3})(\.\d+)?"),
}


def read_delimited(source: Source, is_labelled: bool | None = None) -> Iterator[Series]:
    """Yield the series in a text table. `is_labelled` says whether rows begin with a class label, if that is known."""
    with as_utf8(source) as path:
        has_a_series_a_row = is_labelled or source.reading.whole or is_named_like_archive(source)
        if not has_a_series_a_row and _is_one_long_row(source, path):
            with temporary_file(map(str.encode, _as_column(source, path))) as column:
                source = replace(source, label=f"{source.label}, with its one row as a column")
                yield from read_text_table(source, column, _NO_DELIMITER)
            return
        delimiter = source.options.delimiter or _sniff(head_of(source, path), source.options.decimal)
        read = partial(_read_split_at, source, delimiter, is_labelled)
        # Rows that are series may differ in length, so a short last one is no sign of a cut.
        yield from read(path) if has_a_series_a_row else read_whole_lines(source, path, delimiter, read)


def _read_split_at(source: Source, delimiter: str, is_labelled: bool | None, path: Path) -> Iterator[Series]:
    """Yield the series in a UTF-8 table. A space stands for aligned columns, and a comma may also be in numbers."""
    if delimiter == " ":
        with rewritten(source, path, _with_tabs) as tabbed:
            yield from read_text_table(source, tabbed, "\t", is_labelled)
        return
    head = head_of(source, path)
    notes = source.reading.notes[source.label]
    note_count = len(notes)
    layout = find_layout(source, _rows(source, head, delimiter))
    if delimiter == "," and not source.options.delimiter and _is_one_number_a_line(source, layout):
        del notes[note_count:]  # they describe the layout that is given up
        yield from read_text_table(source, path, _NO_DELIMITER, is_labelled)
    elif delimiter == "," and _has_split_numbers(source, layout):
        del notes[note_count:]
        with rewritten(source, path, partial(_with_numbers_quoted, layout.header_width)) as quoted:
            head = head_of(source, quoted)
            layout = find_layout(source, _rows(source, head, ","))
            layout = layout._replace(columns=layout.columns[: layout.header_width])
            yield from _read_lines(source, quoted, head, ",", layout, is_labelled)
    else:
        yield from _read_lines(source, path, head, delimiter, layout, is_labelled)


def read_text_table(source: Source, path: Path, delimiter: str, is_labelled: bool | None = None) -> Iterator[Series]:
    """Yield the series in a UTF-8 table whose delimiter is known."""
    head = head_of(source, path)
    return _read_lines(source, path, head, delimiter, find_layout(source, _rows(source, head, delimiter)), is_labelled)


def _read_lines(
    source: Source, path: Path, head: str, delimiter: str, layout: Layout, is_labelled: bool | None
) -> Iterator[Series]:
    """Yield the series in a UTF-8 table whose layout is known. `head` is the text of its first lines."""
    # Quotes that open no cell are only letters, as in 5" pipe.
    has_quotes = '"' not in head or re.search(rf'(^|{re.escape(delimiter)}) *"', head, re.MULTILINE)
    width = len(layout.columns)

    def batches(as_text: bool) -> Iterator[pl.DataFrame]:
        kinds = [pl.String() if as_text else kind for kind in layout.types[:width]]
        frame = pl.scan_csv(
            path.absolute(), has_header=False, separator=delimiter, quote_char='"' if has_quotes else None,
            skip_lines=layout.first_line - 1, glob=False, missing_columns="insert", truncate_ragged_lines=True,
            schema={**{str(number): kind for number, kind in enumerate(kinds)}, "beyond": pl.String},
        ).with_row_index("line", layout.first_line)  # fmt: skip
        is_small = path.stat().st_size <= BATCH_CELLS  # then a stream would take longer to start than to read
        for batch in [frame.collect()] if is_small else frame.collect_batches(chunk_size=batch_rows(width)):
            batch.hstack([batch.drop_in_place("line")], in_place=True)
            _check_nothing_beyond(source, batch, batch.drop_in_place("beyond"))
            yield batch

    table = Table(layout.columns, batches, layout.has_header, delimiter, is_labelled, layout.metadata)
    try:
        yield from read_table(source, table)
    except pl.exceptions.PolarsError as error:
        if "utf-8" in str(error):
            raise not_text(source) from error
        cause = str(error).splitlines()[0][:100]
        raise source.error(
            f"a quote is not closed, or is inside a cell that has none around it ({cause}). Close it, or take it out."
        ) from error


def _sniff(head: str, decimal: str | None) -> str:
    """Return the delimiter that leaves the most text in cells that are numbers or times."""
    lines = head.splitlines()
    sample = lines[-_SNIFFED_LINES:] + lines[: -_SNIFFED_LINES : len(lines) // _SNIFFED_LINES + 1]
    if len(lines) < 100:  # a few rows of data may be lost among notes
        sample = lines
    sample = [_without_quotes(line[:_SNIFFED_LETTERS]) for line in sample if not line.startswith("#")]
    text = "\n".join(sample)
    candidates = [letter for letter in _DELIMITERS if letter in text or letter == _NO_DELIMITER]
    if decimal == "," and "," in candidates:
        candidates.sort(key=lambda letter: letter == ",")
    shapes = Counter(map(shape_of, sample)).items()  # lines mostly differ only in their digits
    best = max(candidates, key=lambda letter: sum(_letters_of_data(line, letter) * count for line, count in shapes))
    if best == _NO_DELIMITER and decimal != "," and re.search(r"(?m)^[-+]?[\d.]+,\d", head):
        return ","  # whether such a line is one number or two is judged with the header
    return best


def _without_quotes(line: str) -> str:
    """Return the line with each quoted cell as a plain one that holds no delimiter."""
    return re.sub(r'"([^"]*)"', lambda quoted: "0" if _is_data(quoted[1]) else "x", line) if '"' in line else line


def _letters_of_data(line: str, delimiter: str) -> int:
    """Return how many of a line's letters are in cells of numbers or times, if it is split at this delimiter."""
    cells = line.split(None if delimiter == " " else delimiter)
    if len(cells) == 1 and delimiter != _NO_DELIMITER:
        return 0
    data = [cell for cell in map(str.strip, cells) if _is_data(cell)]
    if delimiter == " " and _PUNCTUATION.search(line):
        # The spaces may be inside the cells of another delimiter, unless all commas are in numbers.
        is_aligned = len(data) > 1 and not any(map(_PUNCTUATION.search, set(cells) - set(data)))
        data = data if is_aligned else []
    return sum(len(cell) + 1 for cell in data)


@lru_cache(maxsize=4096)
def _is_data(cell: str) -> bool:
    if kind_of(cell) in DATA:
        return not cell.endswith(",")
    quantity = split_unit(cell)
    return quantity is not None and is_unit(quantity[1])


def _is_one_long_row(source: Source, path: Path) -> bool:
    with open_text(source, path) as file:
        line = file.readline(_LONG_LINE)
        if len(line) < _LONG_LINE or not re.search(r"\d[\s,;|]+[-+]?\d", line):
            return False
        while line and not line.endswith("\n"):
            line = file.readline(_BLOCK)
        return not any(block.strip() for block in iter(partial(file.read, _LONG_LINE), ""))


def _as_column(source: Source, path: Path) -> Iterator[str]:
    """Yield the text of a file of one row in blocks, with a line for each cell."""
    with open_text(source, path) as file:
        text = file.read(_LONG_LINE)
        delimiter = source.options.delimiter or _sniff(text, source.options.decimal)
        while block := file.read(_BLOCK):
            whole, _, text = (text + block).rpartition(delimiter)
            yield _one_cell_a_line(whole, delimiter)
        if text.strip():
            yield _one_cell_a_line(text.rstrip().removesuffix(delimiter), delimiter)


def _one_cell_a_line(text: str, delimiter: str) -> str:
    cells = text.split(None if delimiter == " " else delimiter)
    return "".join(f"{cell.strip() or 'nan'}\n" for cell in cells)


def _with_tabs(text: str) -> str:
    """Return aligned columns with one tab between cells. A "#" before a header stays with the first cell."""
    trimmed = re.sub(r"(?m)^[ \t]*(#[ \t]+)?|[ \t]+$", lambda margin: "#" if margin[1] else "", text)
    return re.sub(r"[ \t]+", "\t", trimmed)


def _rows(source: Source, head: str, delimiter: str) -> list[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    reader = csv.reader(io.StringIO(head), delimiter=delimiter, skipinitialspace=True)
    rows = []
    line = 1
    for cells in reader:
        check_width(source, len(cells))
        rows.append(Row(line, [*map(str.strip, cells)]))
        line = reader.line_num + 1
    return rows


def _is_one_number_a_line(source: Source, layout: Layout) -> bool:
    """Return whether lines such as 12,5 or 1,234.5 are one number, and not two. Refuse a file that could be either."""
    if len(layout.columns) != 2:
        return False
    heading = layout.columns[1].name
    if heading and (len(heading) == 1 or not is_unit(heading)) and heading != "%":  # as in "Temperature, °C"
        return False
    firsts, seconds = (column.cells for column in layout.columns)
    lines = [",".join(filter(None, row)) for row in zip(firsts, seconds, strict=True)]
    mark = next((mark for mark, number in _WITH_COMMA.items() if all(map(number.fullmatch, lines))), None)
    if mark is None or not any(seconds):
        return False
    if source.options.decimal:
        return source.options.decimal == mark
    if re.search(r",0\d", " ".join(lines)) or (layout.has_header and not heading and (mark == "," or not all(seconds))):
        return True
    if mark == "." and firsts[:3] == ["1", "2", "3"]:
        return False
    raise source.error(
        f"{lines[0]!r} could be one number or two. Say which with --decimal {mark} or --delimiter ,", layout.first_line
    )


def _has_split_numbers(source: Source, layout: Layout) -> bool:
    """Return whether commas stand both between cells and in numbers. Refuse a file in which they may.

    The sign is that the rows have more cells than the header, and that no number has a point.
    """
    numbers = [column for column in layout.columns if column.is_numeric]
    if not numbers or not 0 < layout.header_width <= numbers[-1].number or numbers[-1].name:
        return False
    if any("." in cell or "," in cell for column in numbers for cell in column.cells) or source.options.decimal == ".":
        return False
    if source.options.decimal or source.options.delimiter:
        return source.options.decimal == ","
    raise source.error(
        f"the rows have {numbers[-1].number + 1} cells, but the header has {layout.header_width}. If numbers have "
        "decimal commas, add --decimal , and if every comma ends a cell, add --delimiter ,",
        layout.first_line,
    )


def _with_numbers_quoted(width: int, text: str) -> str:
    """Return the lines with quotes around numbers such as 12,5, where only one way gives a line `width` cells."""
    lines = text.split("\n")
    for number, line in enumerate(lines):
        extra = line.count(",") + 1 - width
        starts = [0, *(comma.end() for comma in re.finditer(",", line))]
        is_split_number = [bool(_SPLIT_NUMBER.match(line, start)) for start in starts]
        runs = "".join(map(str, map(int, is_split_number))).split("0")
        # An odd count of whole numbers side by side could be paired in two ways.
        if extra and all(len(run) % 2 for run in runs if run) and sum((len(run) + 1) // 2 for run in runs) == extra:
            lines[number] = _SPLIT_NUMBER.sub(r'"\g<0>"', line)
    return "\n".join(lines)


def _check_nothing_beyond(source: Source, batch: pl.DataFrame, beyond: pl.Series) -> None:
    """Refuse a row that has more cells than the table. `beyond` holds the first extra cell of each row."""
    if beyond.null_count() == len(beyond):
        return
    is_comment = batch["0"].cast(pl.String).str.starts_with("#").fill_null(False)
    lines = batch["line"].filter((beyond.str.strip_chars() != "") & ~is_comment)
    if len(lines):
        raise source.error(
            f"it has more than the {batch.width - 1} cells of the table. Put quotes around any cell that holds the "
            f"delimiter, or take out the extra cells. If a new table begins here, save it in a file of its own.",
            lines[0],
        )
