"""Putting rows in time order, and the parts of a series that come from several files end to end."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Ints
from lumberyard._util.lazy import Lazy, Values, backwards, chunks, end_to_end, item
from lumberyard._util.times import UNITS, iso_text
from lumberyard.errors import InputError
from lumberyard.readers.assembly.sorting import Rows, in_time_order
from lumberyard.readers.source import Reading, Source
from lumberyard.series import Series
from lumberyard.timing.numberer import times_of

_BY_FILE = "If each file has series of its own, add --name-by-file."
_SHORT = 4096  # rows, which are read at once
_TIME, _PART, _ROW, _FIRST_VALUE = range(4)  # the columns of rows that are being merged


class Part(NamedTuple):
    """A series, or a piece of one, with the source that it was read from."""

    series: Series
    source: Source


def join(parts: Sequence[Part], reading: Reading) -> list[Series]:
    """Return one series for each name, with its parts' rows in time order. Names keep the order that they came in."""
    by_name = defaultdict(list)
    for part in parts:
        by_name[part.series.name, part.series.values.ndim].append(part)
    joined = {}
    by_times = defaultdict(list)
    rising = None  # the last times that were found to be in order. The next series may well share them.
    for (name, axes), named in by_name.items():
        first = named[0].series
        if len(named) == 1 and first.times is None:
            joined[name, axes] = first
        elif len(named) == 1 and axes == 1 and (first.times is rising or _is_short_and_rising(first.times)):
            rising = first.times
            joined[name, axes] = _joined(first, first.values, rising, first.rate, first.omits_repeats)
        elif axes == 2 or not all(one.times is not None or (one.rate and one.is_dated) for one, _ in named):
            labels = " and ".join(dict.fromkeys(part.source.label for part in named[:2]))
            raise InputError(
                f"Two series would be named {name!r}, in {labels}, and no times say how they join. Rename one, or "
                f"append them one at a time. {_BY_FILE}"
            )
        else:  # a table's columns share their times, and are put in order together
            identities = tuple(id(series if series.times is None else series.times) for series, _ in named)
            by_times[identities].append(named)
    for columns in by_times.values():
        joined |= {(series.name, 1): series for series in _Table(columns, reading).in_order()}
    return [joined[key] for key in by_name]


def _is_short_and_rising(times: Values | None) -> bool:
    if times is None or len(times) > _SHORT:
        return False
    all_times = np.asarray(times)
    return not np.count_nonzero(all_times[1:] <= all_times[:-1])


def _joined(first: Series, values: Values, times: Values | None, rate: Fraction | None, omits_repeats: bool) -> Series:
    """Return a series whose rows are in order, with what its first part says of it."""
    return Series(
        first.name,
        values,
        times,
        rate,
        omits_repeats=omits_repeats,
        begins_mid_step=first.begins_mid_step,
        tags=first.tags,
    )


class _Table:
    """Series that have the same parts, with the same times."""

    def __init__(self, columns: list[list[Part]], reading: Reading) -> None:
        self._columns = columns
        self._parts = columns[0]
        self._reading = reading
        self._policy = reading.options.duplicates or ("keep" if reading.options.resample else None)
        self._repeats: list[tuple[int, int, int]] = []  # counts, and the part and row of the first
        self._turns = 0  # how often the next row comes from another file

    def in_order(self) -> Iterator[Series]:
        times = [times_of(part.series) for part in self._parts]
        used = [number for number, part_times in enumerate(times) if len(part_times)] or [0]
        tables = [[times[number], *(column[number].series.values for column in self._columns)] for number in used]
        directions = [_direction(table[0]) for table in tables]
        rising = [
            [backwards(values) for values in table] if direction < 0 else table
            for table, direction in zip(tables, directions, strict=True)
        ]
        if len(rising) > 1:
            rising.sort(key=lambda table: item(table[0], 0))
        if all(directions) and all(item(one[0], -1) < item(later[0], 0) for one, later in pairwise(rising)):
            joined = [end_to_end(column) for column in zip(*rising, strict=True)]
        else:
            joined = self._merged(dict(zip(used, tables, strict=True)))
        rates = {part.series.rate for part in self._parts}
        rate = rates.pop() if len(rates) == 1 else None
        for column, values in zip(self._columns, joined[1:], strict=True):
            omits_repeats = all(part.series.omits_repeats for part in column)
            yield _joined(column[0].series, values, joined[0], rate, omits_repeats)

    def _merged(self, tables: dict[int, Rows]) -> Rows:
        """Return the rows of all the tables in time order, with repeated times settled. The keys are parts' numbers."""
        scratch = self._reading.scratch
        numbered = [
            [times, np.broadcast_to(np.int32(part), len(times)), Lazy(np.arange, times.shape, np.int64), *values]
            for part, (times, *values) in tables.items()
        ]
        done = [[*map(scratch.keep, self._settled(rows))] for rows in in_time_order(numbered, scratch)]
        if self._repeats:
            _, part, row = self._repeats[0]
            count = sum(one[0] for one in self._repeats)
            verb = "merged" if self._policy == "mean" else "left out"
            self._parts[part].source.warn(f"{verb} {count:,} rows that repeat a time, from {self._line(part, row)} on")
        return [end_to_end(column) for column in zip(*done, strict=True)]

    def _settled(self, rows: list[Array]) -> list[Array]:
        """Return the times and the columns of values, with the rows of each time made into one."""
        times, values = rows[_TIME], rows[_FIRST_VALUE:]
        is_first = np.append(True, times[1:] != times[:-1])
        if not self._reading.options.duplicates:
            self._check_turns(rows, is_first)
        if is_first.all() or self._policy == "keep":
            return [times, *values]
        firsts = np.flatnonzero(is_first)
        repeat = int(is_first.argmin())
        self._repeats.append((len(times) - len(firsts), rows[_PART][repeat], rows[_ROW][repeat]))
        return [times[firsts], *(self._one_value_a_time(rows, number, firsts) for number in range(len(values)))]

    def _one_value_a_time(self, rows: list[Array], column: int, firsts: Ints) -> Array:
        """Return one value of a column for each time, as `duplicates` says. A missing value gives way to any other.

        `firsts` has the first row of each time.
        """
        values = rows[_FIRST_VALUE + column]
        is_present = ~np.isnan(values)
        numbers = np.arange(len(values))
        if self._policy == "mean":
            with np.errstate(invalid="ignore"):
                sums = np.add.reduceat(np.where(is_present, values, 0), firsts, dtype=np.float64)
                return sums / np.add.reduceat(is_present, firsts, dtype=np.int64)
        if self._policy == "last":
            return values[np.maximum(np.maximum.reduceat(np.where(is_present, numbers, 0), firsts), firsts)]
        chosen = np.minimum.reduceat(np.where(is_present, numbers, len(values)), firsts)
        chosen = np.where(chosen < len(values), chosen, firsts)
        owners = np.repeat(chosen, np.diff(firsts, append=len(values)))
        if self._policy is None and (differs := is_present & (values != values[owners])).any():
            raise self._clash(rows, column, int(owners[differs.argmax()]), int(differs.argmax()))
        return values[chosen]

    def _clash(self, rows: list[Array], column: int, first: int, second: int) -> InputError:
        """Return the error for two rows that have the same time and different values."""
        (first_part, second_part) = rows[_PART][[first, second]]
        time = rows[_TIME][first]
        values = rows[_FIRST_VALUE + column]
        name = self._columns[column][0].series.name
        lines = [self._line(rows[_PART][row], rows[_ROW][row]) for row in (first, second)]
        labels = self._parts[first_part].source.label, self._parts[second_part].source.label
        remedy = "Choose with --duplicates first, last, mean or keep."
        if self._parts[first_part].series.rate:  # a recording has no lines or columns to point to
            files = " and ".join(dict.fromkeys(labels))
            return InputError(
                f"{files}: {name!r} has two values for {iso_text(time)}, {values[first]} and {values[second]}, where "
                f"recordings overlap. {remedy}{f' {_BY_FILE}' if labels[0] != labels[1] else ''}"
            )
        if labels[0] != labels[1]:
            lines[1] = f"{labels[1]}, {lines[1]}"
            remedy = f"{_BY_FILE} Otherwise: {remedy}"
        elif time % UNITS["h"] < UNITS["min"] * 15 and abs(rows[_ROW][first] - rows[_ROW][second]) < 1 << 22:
            remedy += " If the clocks went back then, give the --zone."
        return InputError(
            f"{labels[0]}, {lines[0]} and {lines[1]}: {name!r} has two values for {iso_text(time)}, "
            f"{values[first]} and {values[second]}. {remedy} If a column tells series apart, name it with "
            "--series-column; if the time is split over more columns, name each with --time-column."
        )

    def _check_turns(self, rows: list[Array], is_first: Array) -> None:
        """Refuse files whose rows alternate in time.

        Those are most likely two sensors' files, which need not share a single time. Rows that merely came late do not
        alternate.
        """
        is_lone = is_first & np.append(is_first[1:], True)
        parts = rows[_PART][is_lone]
        times = rows[_TIME][is_lone]
        turns = np.flatnonzero(np.diff(parts))
        self._turns += len(turns)
        if self._turns > 2 * len(self._parts) and len(turns) > len(parts) // 4:
            one, other = (self._parts[number].source.label for number in parts[turns[-1] :][:2])
            raise InputError(
                f"The times of {self._parts[0].series.name!r} in {one} and {other} clash: their rows take turns up to "
                f"{iso_text(times[turns[-1]])}. {_BY_FILE} To merge them all the same, add --duplicates first."
            )

    def _line(self, part: int, row: int) -> str:
        lines = self._parts[part].series.lines
        return f"row {row + 1}" if lines is None else f"line {item(lines, row)}"


def _direction(times: Values) -> int:
    """Return 1 if the times rise at every step, -1 if they fall at every step, and otherwise 0."""
    direction = 1 if len(times) < 2 or item(times, 1) > item(times, 0) else -1
    is_wrong = np.less_equal if direction > 0 else np.greater_equal
    return 0 if any(np.count_nonzero(is_wrong(chunk[1:], chunk[:-1])) for chunk in chunks(times, 1)) else direction
