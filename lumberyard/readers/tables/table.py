"""The series in a table: a column each if it is wide, a name each if it is long, or a row each."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np
import polars as pl

from lumberyard._util.lazy import Values, chunks, end_to_end
from lumberyard.readers.assembly.quantities import ColumnSeries
from lumberyard.readers.matrices import rows_of, series_in
from lumberyard.readers.options import ReadOptions
from lumberyard.readers.source import Source
from lumberyard.readers.tables.cells import Kind
from lumberyard.readers.tables.columns import Column
from lumberyard.readers.tables.contents import Contents, Measured
from lumberyard.readers.tables.headings import is_value_heading, words_in
from lumberyard.readers.tables.layout.metadata import Metadata
from lumberyard.readers.tables.layout.stated import apply_metadata
from lumberyard.readers.tables.naming.grouping import groups
from lumberyard.readers.tables.naming.labels import check_positions, naming_tags
from lumberyard.readers.tables.naming.names import choose_keys, column_names, lone_quantity, series_name
from lumberyard.readers.tables.roles import Roles, assign_roles
from lumberyard.readers.tables.times.timestamps import OtherOrderError, TimeReader
from lumberyard.readers.tables.times.zones import Calendar
from lumberyard.readers.tags import QUANTITY_LABEL
from lumberyard.series import Series
from lumberyard.tags import METRIC_KEY

MAX_COLUMNS = 1 << 17
BATCH_CELLS = 1 << 20


@dataclass(frozen=True)
class Table:
    """A table in any format: what is known of its columns, and a way to read its rows."""

    columns: list[Column]
    # Columns "0", "1" and so on, then "line". A text file's numbers come parsed, unless it is asked for text.
    batches: Callable[[bool], Iterable[pl.DataFrame]]
    has_header: bool
    delimiter: str | None = None  # of a text file
    is_labelled: bool | None = None  # whether each row is a class label and a series, if that is known
    metadata: Metadata = field(default_factory=Metadata)


def batch_rows(width: int) -> int:
    """Return the rows in a batch. Each column of a batch takes some work, so a wide table's batches have more cells."""
    return max(BATCH_CELLS * min(1 + width // 512, 16) // max(width, 1), 1)


def check_width(source: Source, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise source.error(f"it has over {MAX_COLUMNS:,} columns. Put one sample on each row, or save it as .npy.")


def read_table(source: Source, table: Table, options: ReadOptions | None = None) -> Iterator[Series]:
    """Yield the series in a table. `options` stand in for the source's, if a format fixes the columns' roles."""
    options = options or source.options
    columns = table.columns
    is_labelled = _has_labels(source, table)
    if is_labelled:
        source.note("each row is a series, and its first cell a class label, which is ignored")
        roles = Roles([], columns[1:], [], [])
    else:
        roles = assign_roles(source, options, columns, table.has_header)
    options, roles, rate, start = apply_metadata(source, options, roles, table.metadata)
    if not roles.values:
        example = next((f", such as {one.cells[0][:40]!r}" for one in roles.ignored if one.kind is Kind.TEXT), "")
        raise source.holds_nothing(
            f"holds no column of numbers, only times or text{example}. If that is several cells, give the --delimiter. "
            "If it stands for no value, add it with --missing."
        )
    contents, reader = _read_rows(source, options, table, roles)
    measured = _with_values(source, options, table, contents)
    values = [one.column for one in measured]
    names = column_names(source, values, bool(table.delimiter) and not reader and not (rate and len(columns) > 1))
    keys = choose_keys(source, options, contents, values, names, table.metadata.labels)
    if not keys:
        check_positions(source, measured, names[0])
    _note_ignored(source, columns[is_labelled:], [*roles.time, *values, *(key.column for key in keys)])

    if not reader and not keys and len(measured) > 1 and (is_labelled or source.reading.whole or not table.has_header):
        yield from _timed(_from_matrix(source, _side_by_side(source, measured), is_labelled), rate, start)
        return
    calendar = Calendar(source, options, reader) if reader else None
    rows = [contents.lines, *([contents.times] if reader else []), *(end_to_end(one.parts) for one in measured)]
    if not (reader or keys) and len(measured) == 1 and names == [source.name]:
        yield from _timed(series_in(source, rows[-1]), rate, start)
        return
    quantity = lone_quantity(values)
    if quantity and (keys or contents.keys):
        source.reading.labels[QUANTITY_LABEL].add(words_in(quantity))
    units = [column.unit for column in values]
    is_tagged = bool(keys or source.partition)
    metrics = [((METRIC_KEY, name),) if is_tagged and not is_value_heading(name) else () for name in names]
    row_groups = groups(keys, rows, source.reading.scratch) if keys else [((), rows)]
    for words, (lines, *samples) in row_groups:
        times = calendar.to_utc(samples.pop(0), lines, samples) if calendar else None
        tags = naming_tags(keys, words)
        key = "/".join(word for _, word in tags) if tags else None
        unnamed_quantity = "" if key is None else quantity
        for column_name, column_samples, unit, metric in zip(names, samples, units, metrics, strict=True):
            name = series_name(key, column_name, len(names))
            yield ColumnSeries(
                name,
                column_samples,
                times,
                rate,
                start,
                lines,
                tags=metric + tags,
                quantity=unnamed_quantity,
                unit=unit,
            )


def _timed(series: Iterable[Series], rate: Fraction | None, start: int | None) -> Iterator[Series]:
    return (replace(one, rate=rate, start=start) if one.values.ndim == 1 else one for one in series)


def is_named_like_archive(source: Source) -> bool:
    """Return whether the file is named like those of the UCR archive, whose rows begin with a class label."""
    return bool(re.search(r"_(TRAIN|TEST)\b", source.label))


def _with_values(source: Source, options: ReadOptions, table: Table, contents: Contents) -> list[Measured]:
    """Return the columns that hold values. Empty ones are kept too if they are part of a matrix, or were asked for."""
    keeps_all = not (contents.has_times or table.has_header) or bool(options.value_column) or table.delimiter is None
    measured = [one for one in contents.measured if one.has_numbers or (keeps_all and not one.first_bad)]
    while measured and not (measured[-1].has_numbers or measured[-1].column.name):  # a delimiter ends each line
        measured.pop()
    if not measured:
        raise source.holds_nothing("holds no values, only empty cells.")
    return measured


def _note_ignored(source: Source, columns: list[Column], used: list[Column]) -> None:
    numbers = {column.number for column in used}
    labels = list({one.label: None for one in columns if one.number not in numbers and (one.name or any(one.cells))})
    if labels:
        more = ", ..." if len(labels) > 20 else ""
        source.note(f"ignored {', '.join(labels[:20])}{more}")


def _has_labels(source: Source, table: Table) -> bool:
    """Return whether each row begins with a class label, as in the UCR archive.

    Such files are known by their names, or by a column of a few whole numbers before many columns of fractions.
    """
    columns = table.columns
    if table.is_labelled is not None or table.has_header or source.options.value_column or len(columns) < 5:
        return bool(table.is_labelled)
    try:
        labels, others = ([float(cell or 0) for cell in column.cells] for column in columns[:2])
    except ValueError:
        return False
    if not all(label.is_integer() and abs(label) < 10_000 for label in labels):
        return False
    is_different = len(set(labels)) < len(labels) and not all(value.is_integer() for value in others)
    return is_named_like_archive(source) or (len(columns) > 16 and is_different)


def _read_rows(source: Source, options: ReadOptions, table: Table, roles: Roles) -> tuple[Contents, TimeReader | None]:
    """Return the table's contents, and the reader of its times if it has any.

    Polars parses plain numbers itself, which is quickest. The table is read again if a cell is anything else, or if a
    later row shows another order of day and month, or a decimal comma.
    """
    order = None
    as_text = bool(options.decimal or options.series_column)
    while True:
        reader = TimeReader(source, options, roles.time, order) if roles.time else None
        contents = Contents(source, options, roles, reader, table.delimiter)
        as_text = as_text or any(one.mark == "," for one in contents.measured)
        try:
            for batch in table.batches(as_text):
                if not as_text and table.delimiter and batch.width == 2 and batch["0"].has_nulls():
                    raise pl.exceptions.ComputeError('an empty line and "" differ only as text')
                if len(batch):
                    contents.add(batch)
        except OtherOrderError as error:
            order = str(error)
        except pl.exceptions.ComputeError:
            if as_text or not table.delimiter:
                raise
            as_text = True
        else:
            if not contents.has_late_decimal_comma():
                contents.finish()
                return contents, reader
            options = replace(options, decimal=",")


def _side_by_side(source: Source, measured: list[Measured]) -> Values:
    def stacked(parts: tuple[Values, ...]) -> Values:
        return source.reading.scratch.keep(np.column_stack([np.asarray(part) for part in parts]))

    return end_to_end([stacked(parts) for parts in zip(*(one.parts for one in measured), strict=True)])


def _from_matrix(source: Source, matrix: Values, is_labelled: bool) -> Iterator[Series]:
    if not is_labelled:
        yield from series_in(source, matrix)
    elif source.reading.whole:
        yield rows_of(source, matrix)
    else:  # the archive pads short series with NaN
        rows = (row for chunk in chunks(matrix) for row in chunk)
        for number, row in enumerate(rows):
            length = len(row) - int(np.isnan(row)[::-1].argmin())
            yield Series(f"{source.name}/{number}", source.reading.scratch.keep(row[:length]))
