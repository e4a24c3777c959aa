"""The times in a table's columns."""

import re
from itertools import chain

import polars as pl

from lumberyard._util.arrays import Array, Ints
from lumberyard._util.times import DAY, SECOND, UNIT_WORDS, UNITS
from lumberyard.readers.options import ReadOptions
from lumberyard.readers.source import AmbiguousError, Source
from lumberyard.readers.tables import headings
from lumberyard.readers.tables.cells import Kind, decimal_mark, is_missing, to_numbers
from lumberyard.readers.tables.columns import Column
from lumberyard.readers.tables.times.dates import ELAPSED, TIDYING, format_of, has_date, hours_east
from lumberyard.readers.tables.times.split import put_together, side_by_side

ORDERS = ("day-first", "month-first")
_LIMIT = 9.2e18  # nanoseconds to either side of 1970
_DATED = 3e17  # a number of more nanoseconds is a time from 1979 on, and one of fewer is a duration
_EPOCH_UNITS = (SECOND, 10**6, 1000, 1)
_EXCEL_EPOCH = -25_569 * DAY
_MOST_FORMATS = 12


class OtherOrderError(Exception):
    """Day and month are the other way round, so the table must be read again."""


def is_scale_certain(options: ReadOptions, heading: str, low: float, high: float) -> bool:
    """Return whether a `TimeReader` takes numbers in this range for the same times, whichever of them it sees first."""
    is_whole = isinstance(low, int)
    low = float(low)
    high = float(high)
    may_be_dates = any(low < 21 * 10**digits and high >= 19 * 10**digits for digits in (4, 6, 8, 10, 12))
    if may_be_dates and not options.date_format:  # such as 20240131
        return False
    if unit := UNIT_WORDS.get(options.date_format or "") or headings.time_unit(heading):
        return low * unit > _DATED or max(-low, high) * unit <= _DATED or (is_whole and options.start is None)
    return any(low * epoch_unit > _DATED and high * epoch_unit < _LIMIT for epoch_unit in _EPOCH_UNITS)


def _order_in(date_format: str) -> str | None:
    """Return the order of day and month that a `date_format` states, or None."""
    if date_format in ORDERS:
        return date_format
    if "%d" not in date_format or "%m" not in date_format:
        return None
    return "month-first" if date_format.find("%m") < date_format.find("%d") else "day-first"


class TimeReader:
    """Turns batches into nanoseconds, and learns on the way what kind of times they are."""

    def __init__(self, source: Source, options: ReadOptions, columns: list[Column], order: str | None = None) -> None:
        self._source = source
        self._options = options
        self._columns = columns
        self.label = " and ".join(column.label for column in columns)
        self.heading = " ".join(f"{column.name} {column.units}" for column in columns)
        if columns[0].cells and (zone := re.search(r"\((UTC|\w+/\w+)\)$", columns[0].cells[0])):
            self.heading += f" {zone[0]}"  # it follows an interval's end, which is not read
        self.units = columns[0].units.split()
        self.has_zone: bool | None = None  # whether the cells say it
        self.has_date = True
        self.is_time_of_day = False
        self.has_unit = True

        date_format = options.date_format or ""
        self._formats = [re.sub(r"\.%f", "%.f", date_format)] if "%" in date_format else []
        if date_format and not self._formats and date_format not in (*ORDERS, *UNIT_WORDS, "excel"):
            raise source.error(
                f"a date format is like %d/%m/%Y, day-first, month-first, s, ms or excel; not {date_format!r}."
            )
        stated = _order_in(date_format) or headings.date_order_in(self.heading)
        self._may_swap = not (stated or order)
        self._order = stated or order or source.reading.date_order or ORDERS[0]
        self._is_proved = bool(stated)
        self._doubtful: tuple[int, str] | None = None  # a line and a date that could be read both ways
        self._scale: tuple[int, int] | None = None  # of numbers: their unit and their zero
        self._examples: dict[bool, tuple[int, str]] = {}  # a line and its time, by whether that has a date

    def read(self, batch: pl.DataFrame) -> tuple[Ints, Array | None]:
        """Return the rows' times, and a mask of the rows that have none, or None if all have one."""
        cells = self.cells(batch)
        lines = batch["line"]
        first = self._columns[0]
        if cells.dtype == pl.Duration:
            self.has_date = False
            times = cells.dt.total_nanoseconds()
        elif len(self._columns) == 1 and first.is_elapsed:
            self.has_date = False
            times = self._from_elapsed(cells, lines)
        elif cells.dtype.is_temporal():
            self._note_zone(getattr(cells.dtype, "time_zone", None) is not None, lines[0])
            is_fine = getattr(cells.dtype, "time_unit", None) == "ns"
            times = cells.dt.epoch("ns") if is_fine else self._checked(cells.dt.epoch("us"), 1000, lines)
        elif len(self._columns) == 1 and first.kind is Kind.NUMBER and not self._is_written_date(first):
            times = self._from_numbers(cells, lines)
        else:
            times = self._from_text(cells, lines)
        if times.has_nulls():
            return times.fill_null(0).to_numpy(), times.is_null().to_numpy()
        return times.to_numpy(), None

    def cells(self, batch: pl.DataFrame) -> pl.Series:
        """Return the time's columns as one."""
        first = batch[str(self._columns[0].number)]
        columns = self._columns
        if len(columns) == 1 and first.dtype != pl.Time and not self._is_written_date(columns[0]):
            return first
        return (side_by_side if self._formats else put_together)(batch, columns)

    def finish(self) -> None:
        """Pass on a proved order of day and month to other files, or refuse dates that could be read both ways."""
        reading = self._source.reading
        if self._is_proved:
            reading.date_order = reading.date_order or self._order
        elif self._doubtful and reading.date_order != self._order:
            line, text = self._doubtful
            raise AmbiguousError(
                f"{self._source.label}, line {line}: {text!r} could have the day or the month first, and no other date "
                "shows which. Add --date-format day-first or --date-format month-first."
            )

    def _is_written_date(self, column: Column) -> bool:
        """Return whether a column's numbers are years, or dates such as 20240131."""
        if column.kind is not Kind.NUMBER or (self._options.date_format and not self._formats):
            return False
        are_years = any(column.cells) and all(re.fullmatch(r"(\d{4}(\.0)?)?", cell) for cell in column.cells)
        return bool(self._formats or (are_years and headings.time_parts([column.name]))) or column.is_compact_date

    def _from_elapsed(self, cells: pl.Series, lines: pl.Series) -> pl.Series:
        days, clock = cells.str.strip_chars().str.extract_groups(f"^{ELAPSED}$").struct.unnest()
        since_midnight = clock.fill_null("00:00:00").str.to_time("%H:%M:%S%.f", strict=False).cast(pl.Int64)
        return self._checked(days.cast(pl.Float64), DAY, lines) + since_midnight

    def _from_numbers(self, cells: pl.Series, lines: pl.Series) -> pl.Series:
        if cells.dtype == pl.String:
            whole = cells.str.strip_chars().cast(pl.Int64, strict=False)
            mark = self._options.decimal or decimal_mark(self._columns[0].cells)
            floats = pl.Series(to_numbers(cells, mark, ())[0]).fill_nan(None)
            cells = whole if whole.null_count() <= floats.null_count() else floats
        self._scale = self._scale or self._scale_of(cells, lines[0])
        unit, zero = self._scale
        if cells.dtype.is_integer():
            return self._checked(cells.cast(pl.Int64), unit, lines) + zero
        # A float holds seconds since 1970 to a microsecond, and a spreadsheet's days to a millisecond.
        precision = 1000 if self.has_date else 1
        grain = min(10**6 if zero else precision, unit)
        return self._checked((cells.cast(pl.Float64).fill_nan(None) * (unit // grain)).round(), grain, lines) + zero

    def _scale_of(self, cells: pl.Series, line: int) -> tuple[int, int]:
        """Return the unit of a column of numbers and the time that 0 stands for, both in nanoseconds."""
        sizes = cells.cast(pl.Float64).abs().fill_nan(None)
        date_format = self._options.date_format or ""
        size = sizes.median() or 0
        smallest = sizes.min() or 0
        assert isinstance(size, float | int) and isinstance(smallest, float | int)
        unit = UNIT_WORDS.get(date_format) or headings.time_unit(self.heading)
        if date_format == "excel" or (not unit and 20_000 < smallest <= size < 60_000):
            if date_format == "excel" or re.search(r"(?i)dat(e|um)", self.heading):
                return DAY, _EXCEL_EPOCH
            raise self._source.error(
                f"{cells[0]} could be a spreadsheet's date, or seconds. Add --date-format excel or --date-format s.",
                line,
            )
        epochs = [epoch_unit for epoch_unit in _EPOCH_UNITS if _DATED < size * epoch_unit < _LIMIT]
        self.has_unit = bool(unit or epochs)
        unit = unit or (epochs or [SECOND])[0]
        self.has_date = self.has_zone = size * unit > _DATED
        return unit, 0

    def _from_text(self, cells: pl.Series, lines: pl.Series, tried: tuple[str, ...] = ()) -> pl.Series:
        """Return written times. The first cell's format is tried on all, then that of the first cell left, etc."""
        head = (cells.drop_nulls() if cells.has_nulls() else cells).head(1000)
        formats = chain(self._formats, (format_of(cell, self._order) for cell in head))
        time_format = next((one for one in formats if one and one not in tried), None)
        if time_format is None or len(tried) == _MOST_FORMATS:
            return self._from_leftovers(cells, lines)
        times = self._parsed(cells, time_format, lines)
        if not tried and times.null_count() > cells.null_count():
            cells = cells.str.strip_chars()
            for pattern, replacement in TIDYING.items():
                cells = cells.str.replace_all(pattern, replacement)
            times = self._parsed(cells, time_format, lines)
        if times.null_count() > cells.null_count():
            left = (times.is_null() & cells.is_not_null()).arg_true()
            times.scatter(left, self._from_text(cells.gather(left), lines.gather(left), (*tried, time_format)))
        return times

    def _from_leftovers(self, cells: pl.Series, lines: pl.Series) -> pl.Series:
        """Return the times of cells that no format reads: null, unless they end a day with 24:00.

        Raise `OtherOrderError` if they show that day and month are the other way round.
        """
        times = pl.repeat(None, len(cells), dtype=pl.Int64, eager=True)
        is_end_of_day = cells.str.contains(r"[ T]24:00(:00)?$")
        if len(rows := is_end_of_day.arg_true()):
            midnights = cells.gather(rows).str.replace(r"24:00(:00)?$", "00:00")
            times.scatter(rows, self._from_text(midnights, lines.gather(rows)) + DAY)
        if self._may_swap and not self._is_proved:
            rest = cells.filter(~is_end_of_day).head(1000)
            other = ORDERS[self._order == ORDERS[0]]
            if any(format_of(cell, other) != format_of(cell, self._order) for cell in rest):
                raise OtherOrderError(other)
        return times

    def _parsed(self, cells: pl.Series, time_format: str, lines: pl.Series) -> pl.Series:
        """Return the nanoseconds of the cells that have this format, and null for the others."""
        is_dated = has_date(time_format)
        east = hours_east(time_format)
        text = cells if is_dated else "1970-01-01 " + cells
        full = time_format if is_dated else "%Y-%m-%d " + time_format
        if re.search("%[HI]", full) and "%M" not in full:  # Polars takes no hour without its minute
            text = text + " 00"
            full += " %M"
        try:
            parse = pl.first().str.to_datetime(full, time_unit="us", strict=False, cache=False)
            parsed = text.to_frame().select(parse).to_series()
        except pl.exceptions.PolarsError as error:
            cause = str(error).splitlines()[0]
            raise self._source.error(f"cannot use the date format {time_format!r}: {cause}") from error
        if (is_short := parsed.cast(pl.Int64) < -5 * 10**16).any():  # %Y takes 24 for the year 24
            parsed = parsed.set(is_short, None)
        if parsed.null_count() == len(parsed):
            return parsed.cast(pl.Int64)
        if "%y" in time_format:
            parsed = parsed.dt.offset_by("-100y").zip_with(parsed.dt.year() >= 2050, parsed)
            if not self._formats:
                self._source.warn("took each date's last two digits as a year from 1950 to 2049; see --date-format")
        if not is_dated:
            self.has_date = False
            self.is_time_of_day = True
        first_read = parsed.is_not_null().arg_max() if parsed.has_nulls() else 0
        self._note_dating(is_dated, lines[first_read or 0], cells[first_read or 0])
        self._note_zone(east is not None or "z" in time_format, lines[first_read or 0])
        if not self._is_proved and re.search(r"(?<!%Y.)%[dm](.)%[dm]\1%[yY]", time_format):
            self._look_for_proof(cells, time_format, lines, parsed)
        times = self._checked(parsed.cast(pl.Int64), 1000, lines)
        if re.search(r"%\.9?f", time_format):
            finer = cells.str.extract(r"\.\d{6}(\d{1,3})").str.pad_end(3, "0").cast(pl.Int64)
            times += finer.fill_null(0)
        return times - east * UNITS["h"] if east else times

    def _look_for_proof(self, cells: pl.Series, time_format: str, lines: pl.Series, parsed: pl.Series) -> None:
        """Note whether these dates prove the order of day and month, and the first that could be read both ways.

        A day above 12 is proof. So are points between the numbers, since such dates have the day first everywhere.
        """
        pairs = cells.str.extract_groups(r"(\d+)[-/.](\d+)[-/.]").struct.unnest().cast(pl.Int8, strict=False)
        day, month = pairs.get_columns()[:: 1 if self._order == ORDERS[0] else -1]
        is_read = parsed.is_not_null()
        are_all_read = parsed.null_count() == cells.null_count()
        self._is_proved = (is_read & (day > 12)).any() or ("%d.%m" in time_format and are_all_read)
        if not self._doubtful and (differs := (is_read & (day != month)).fill_null(False)).any():
            row = differs.arg_max() or 0
            self._doubtful = lines[row], cells[row]

    def _note_dating(self, is_dated: bool, line: int, cell: str) -> None:
        """Refuse a mixture of dates and times of day, since nothing says which days the latter belong to."""
        self._examples.setdefault(is_dated, (line, cell))
        if len(self._examples) == 2:
            date_line, date = self._examples[True]
            clock_line, clock = self._examples[False]
            raise self._source.error(
                f"{clock!r} in {self.label} is only a time of day, but {date!r} on line {date_line} has a date. Give "
                "every row its date or, to read the rows in order without times, add --time-column none.",
                clock_line,
            )

    def _note_zone(self, has_zone: bool, line: int) -> None:
        if self.has_zone not in (None, has_zone):
            raise self._source.error("some times have a zone and some have none. Write them all alike.", line)
        self.has_zone = has_zone

    def _checked(self, counts: pl.Series, unit: int, lines: pl.Series) -> pl.Series:
        """Return counts of a unit as nanoseconds. Refuse any that 64 bits cannot hold."""
        if max(abs(float(end or 0)) for end in (counts.min(), counts.max())) * unit > _LIMIT:  # type: ignore[arg-type]
            line = lines[counts.cast(pl.Float64).abs().arg_max() or 0]
            remedy = " If the column has a smaller unit, give it with --date-format." if self._scale else ""
            raise self._source.error(f"its time is outside the years 1678 to 2261. Mend or delete it.{remedy}", line)
        return counts.cast(pl.Int64) * unit

    def is_marker(self, batch: pl.DataFrame) -> Array:
        """Return a mask of the rows whose time is written as a missing value."""
        markers = self._options.missing
        is_marker = is_missing(self.first_cells(batch), markers)
        if markers and len(self._columns) > 1:
            is_marker |= self.cells(batch).is_in(markers).fill_null(False)
        return is_marker.to_numpy()

    def looks_like_time(self, batch: pl.DataFrame) -> Array:
        return self.first_cells(batch).str.contains(r"^\s*\d+[-/.:]\d+[-/.:]\d").fill_null(False).to_numpy()

    def first_cells(self, batch: pl.DataFrame) -> pl.Series:
        """Return the first of the time's columns, as text."""
        return batch[str(self._columns[0].number)].cast(pl.String)
