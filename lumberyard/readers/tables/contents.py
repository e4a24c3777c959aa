"""One pass over a table's rows, which keeps their times, values and keys. No row is left out without a word."""

import math
import re
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from lumberyard._util.arrays import Array
from lumberyard._util.lazy import Lazy, Values, end_to_end
from lumberyard.readers.options import ReadOptions
from lumberyard.readers.source import AmbiguousError, Source
from lumberyard.readers.tables.cells import Kind, decimal_mark, kind_of, split_unit, to_numbers, without_unit
from lumberyard.readers.tables.columns import Column
from lumberyard.readers.tables.headings import is_time_heading
from lumberyard.readers.tables.naming.keys import Key
from lumberyard.readers.tables.roles import Roles
from lumberyard.readers.tables.times.timestamps import TimeReader

_SUSPECT_MARKERS = (-999, -9999, -999.9, -99999, -999.25)
_LAST_LIKELY_HEADER = 500  # a line's number


@dataclass(eq=False)
class Measured:
    """A column that should hold numbers."""

    column: Column
    mark: str | None  # the decimal mark
    parts: list[Values] = field(default_factory=list)
    has_numbers: bool = False
    first_bad: tuple[int, str] | None = None  # the line and text of the first cell that is no number


class Contents:
    """The times, values and keys of a table's rows. Batches are given to `add`, and then `finish` reports any fault."""

    def __init__(
        self, source: Source, options: ReadOptions, roles: Roles, reader: TimeReader | None, delimiter: str | None
    ) -> None:
        self._source = source
        self._options = options
        self._reader = reader
        self._is_text = delimiter is not None
        proved_marks = [options.decimal or (None if one.is_typed else decimal_mark(one.cells)) for one in roles.values]
        usual = next(filter(None, proved_marks), None)
        source.reading.decimal = source.reading.decimal or (usual if self._is_text else None)
        if not usual and self._is_text:
            usual = self._mark_without_proof(roles.values, delimiter)
        self.measured = [
            Measured(column, proved or usual) for column, proved in zip(roles.values, proved_marks, strict=True)
        ]
        self.keys = [Key(column, bool(options.series_column)) for column in roles.keys]
        self.has_times = reader is not None
        self._markers = to_numbers(pl.Series(options.missing), usual or ".", ())[0] if options.missing else np.empty(0)
        self._times: list[Values] = []
        self._lines: list[Values] = []
        self._left_out: dict[str, tuple[int, int]] = {}  # by kind of row: how many, and the first one's line
        self._has_warned = False

    def _mark_without_proof(self, columns: list[Column], delimiter: str | None) -> str | None:
        """Return the decimal mark of a table whose only marks are followed by three digits, as in 1,234, or None."""
        source = self._source
        cells = [cell for column in columns for cell in column.cells]
        doubtful = next((cell for cell in cells if re.fullmatch(r"-?\d{1,3}[.,]\d{3}", cell)), None)
        if source.reading.decimal or not doubtful:
            return source.reading.decimal
        source.read_again_if(lambda: source.reading.decimal is not None)
        if delimiter != ";":
            return None
        if any(re.fullmatch(r"-?\d{3}", cell) for cell in cells):
            raise AmbiguousError(
                f"{source.label}: the mark in {doubtful!r} could be decimal, or stand between thousands. Name the "
                "decimal mark with --decimal."
            )
        return "," if "," in doubtful else None

    def has_late_decimal_comma(self) -> bool:
        """Return whether the first rows had only whole numbers, and a later row shows a decimal comma."""
        bad_cells = [column.first_bad[1] for column in self.measured if column.first_bad and not column.mark]
        return any(decimal_mark([cell.strip()]) == "," for cell in bad_cells)

    @property
    def times(self) -> Values:
        return end_to_end(self._times)

    @property
    def lines(self) -> Values:
        return end_to_end(self._lines)

    def add(self, batch: pl.DataFrame) -> None:
        columns = batch.get_columns()
        parsed = [self._numbers(measured, columns[measured.column.number]) for measured in self.measured]
        times, is_timeless = self._reader.read(batch) if self._reader else (None, None)
        is_kept = self._rows_to_keep(batch, parsed, is_timeless)
        rows = slice(None) if is_kept is None else is_kept
        lines = batch["line"].to_numpy()[rows]
        scratch = self._source.reading.scratch
        if not len(lines):
            return
        for measured, (values, is_bad) in zip(self.measured, parsed, strict=True):
            if is_bad is not None and not measured.first_bad and is_bad[rows].any():
                row = int((is_bad if is_kept is None else is_bad & is_kept).argmax())
                measured.first_bad = batch["line"][row], columns[measured.column.number][row]
            kept = values[rows]
            measured.has_numbers = measured.has_numbers or not (math.isnan(kept[0]) and np.isnan(kept).all())
            measured.parts.append(scratch.keep(kept))
        for key in self.keys:
            cells = columns[key.column.number]
            key.add(cells if is_kept is None else cells.filter(is_kept), scratch)
        if times is not None:
            self._times.append(scratch.keep(times[rows]))
        is_unbroken = lines[-1] - lines[0] == len(lines) - 1
        counted = Lazy(np.arange, lines.shape, np.int64, int(lines[0]))
        self._lines.append(counted if is_unbroken else scratch.keep(lines))

    def finish(self) -> None:
        for kind, (count, line) in self._left_out.items():
            self._source.warn(f"passed over {count:,} {kind.format(s='s' * (count > 1))}, from line {line} on")
        for measured in self.measured:
            if measured.first_bad and (
                measured.has_numbers or self._options.value_column or measured.column.is_numeric
            ):
                line, cell = measured.first_bad
                remedy = self._remedy(measured, line, cell)
                raise self._source.error(
                    f"cannot read {cell[:80]!r} in {measured.column.label} as a number. {remedy}", line
                )
        maybe_numbers = [] if self._options.value_column else self.keys
        for key in maybe_numbers:
            if marker := key.marker_among_numbers():
                raise self._source.error(
                    f"{key.column.label} holds numbers, but begins with {marker[:40]!r}. If that stands for no "
                    "value, add it with --missing. To leave the column out, name the others with --value-column."
                )
        if not self._lines:
            raise self._source.holds_nothing("has no rows of data.")
        if self._reader:
            self._reader.finish()

    def _remedy(self, measured: Measured, line: int, cell: str) -> str:
        """Return advice on a cell that is no number, with only the options that can help."""
        cell = cell.strip()
        if quantity := split_unit(cell):
            usual = repr(measured.column.cell_unit) if measured.column.cell_unit else "no unit"
            advice = [f"It is in {quantity[1]!r}, and most others have {usual}. Save the column in one unit."]
        elif kind_of(cell) is Kind.NUMBER and not self._options.decimal:
            advice = ["Name the decimal mark with --decimal."]
            if " " in cell and self._is_text:
                advice.append("If a space ends a cell, add --delimiter space.")
        else:
            advice = ["If it stands for no value, add it with --missing."]
            if self._is_text and line < _LAST_LIKELY_HEADER:
                advice.append(f"If the table begins below this line, add --header-row {line}.")
        if len(self.measured) > 1:
            advice.append("To leave the column out, name the others with --value-column.")
        return " ".join(advice)

    def _numbers(self, measured: Measured, cells: pl.Series) -> tuple[Array, Array | None]:
        """Return a column's numbers, with NaN for missing ones; and a mask of the unreadable cells, or None."""
        if isinstance(cells.dtype, pl.String):
            if measured.column.cell_unit:
                cells = without_unit(cells, measured.column.cell_unit)
            values, is_bad = to_numbers(cells, measured.mark, self._options.missing)
        else:
            values = cells.to_numpy()
            is_bad = None
        if len(self._markers) and (is_marker := np.isin(values, self._markers)).any():
            values = np.where(is_marker, np.nan, values)
        if self._is_text and not self._has_warned and (lowest := np.fmin.reduce(values)) in _SUSPECT_MARKERS:
            self._source.warn(f"took {lowest:g} as a value; if it stands for none, add --missing {lowest:g}")
            self._has_warned = True
        return values, is_bad

    def _rows_to_keep(
        self, batch: pl.DataFrame, parsed: list[tuple[Array, Array | None]], is_timeless: Array | None
    ) -> Array | None:
        """Return a mask of the rows that are data, or None if all are. The others are counted, for a warning."""
        if is_timeless is None and (self._reader or not self._is_text or not np.isnan(parsed[0][0]).any()):
            return None
        has_numbers = ~np.logical_and.reduce([np.isnan(values) for values, _ in parsed])
        cells = pl.exclude("line").cast(pl.String).str.strip_chars()
        # In one column, pandas writes a missing value as "".
        is_blank = cells.is_null() if batch.width == 2 else cells.fill_null("") == ""
        is_empty = batch.select(pl.all_horizontal(is_blank)).to_series().to_numpy()
        if batch.width == 2:
            is_empty = is_empty | batch["0"].cast(pl.String).str.contains(r"^\s+$").fill_null(False).to_numpy()
        is_comment = batch["0"].cast(pl.String).str.contains(r"^\s*(#\s|//)").fill_null(False).to_numpy()
        if self._reader and is_timeless is not None:
            kinds = {"row{s} of text": is_timeless & ~is_empty & (~has_numbers | is_comment)}
            kinds["row{s} with values but no time"] = is_timeless & has_numbers & ~is_comment
            is_spoiled = kinds["row{s} with values but no time"]
            is_spoiled = is_spoiled | (kinds["row{s} of text"] & self._reader.looks_like_time(batch))
            self._check_headings(batch.filter(is_timeless & ~is_empty & ~is_comment), self._reader)
            self._check_times(batch, is_spoiled & ~self._reader.is_marker(batch))
            is_kept = ~is_timeless
        else:
            kinds = {"comment{s}": is_comment}
            if "" not in self._options.missing:
                kinds["empty row{s} (if they are missing samples, add --missing '')"] = is_empty
            is_kept = ~np.logical_or.reduce(list(kinds.values()))
        for kind, is_of_kind in kinds.items():
            if is_of_kind.any():
                count, line = self._left_out.get(kind, (0, batch["line"][int(is_of_kind.argmax())]))
                self._left_out[kind] = count + int(is_of_kind.sum()), line
        return is_kept

    def _check_headings(self, rows: pl.DataFrame, reader: TimeReader) -> None:
        """Refuse a second header with other names, since the rows below it are of other series."""
        names = [pl.col(str(one.column.number)).cast(pl.String) for one in self.measured]
        distinct = rows.select("line", reader.first_cells(rows).alias("time"), *names)
        for line, time, *cells in distinct.unique(distinct.columns[1:], keep="first", maintain_order=True).iter_rows():
            if not time or not is_time_heading(time.strip()) or time.strip() in reader.units:
                continue
            for one, cell in zip(self.measured, cells, strict=True):
                cell = (cell or "").strip()
                if kind_of(cell) is Kind.TEXT and f"/{cell}/" not in f"/{one.column.name}/":
                    raise self._source.error(
                        f"this is a header, with {cell!r} in place of {one.column.label}. To read only what follows "
                        f"it, add --header-row {line}. To read both tables, save each in a file.",
                        line,
                    )

    def _check_times(self, batch: pl.DataFrame, is_bad: Array) -> None:
        if self._reader and is_bad.any():
            row = int(is_bad.argmax())
            time = self._reader.cells(batch)[row] or self._reader.first_cells(batch)[row]
            raise self._source.error(
                f"cannot read {str(time)[:80]!r} in {self._reader.label} as a time. Give the "
                "--date-format, or another --time-column (or none). To pass over such rows, add their text with "
                "--missing.",
                batch["line"][row],
            )
