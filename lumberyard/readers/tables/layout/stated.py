"""Reading a table as its metadata says. The user's options, and the table's own times, come first."""

from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from lumberyard._util.times import SECOND, exact_rate, iso_text
from lumberyard.readers.options import ReadOptions
from lumberyard.readers.source import Source
from lumberyard.readers.tables import headings
from lumberyard.readers.tables.columns import Column
from lumberyard.readers.tables.layout.metadata import Metadata
from lumberyard.readers.tables.roles import Roles


class Stated(NamedTuple):
    options: ReadOptions
    roles: Roles
    rate: Fraction | None = None  # for a table without a column of times
    start: int | None = None


def apply_metadata(source: Source, options: ReadOptions, roles: Roles, metadata: Metadata) -> Stated:
    """Return the options and roles to read the table with, and the clock that its metadata gives it."""
    if metadata.missing:
        source.note(f"{metadata.missing} stands for no value, as the file says")
        options = replace(options, missing=[*options.missing, metadata.missing])
    is_zone_in_heading = any(headings.zone_in(f"{column.name} {column.units}") for column in roles.time)
    if metadata.zone and not options.zone and not is_zone_in_heading:
        options = replace(options, zone=metadata.zone)
    if not metadata.steps or options.time_column or options.date_format:
        return Stated(options, roles)
    step = min(metadata.steps)
    if max(metadata.steps) > step * Fraction(1001, 1000) or step * SECOND < 1:
        if not roles.time and options.rate is None:
            source.warn("it states no single step of 1 ns or more, so its series have none; see --rate")
        return Stated(options, roles)

    candidates = roles.time or ([] if options.value_column else roles.values)
    axes = [column for column in candidates if _is_axis(column, step)]
    values = [column for column in roles.values if column not in axes]
    if (roles.time and axes != roles.time) or not values:
        return Stated(options, roles)
    roles = roles._replace(time=[], values=values)
    if options.rate is not None:
        return Stated(options, roles)
    source.note(f"samples are {float(step):g} s apart, as the file says")
    start = None if options.start is not None else replace(options, start=metadata.start).first_time()
    if axes:  # it also shows any pause in the recording
        if start is not None:
            first = round(_numbers(axes[0])[0] * SECOND)
            options = replace(options, start=iso_text(start - first))
        return Stated(replace(options, date_format="s"), roles._replace(time=axes[:1]))
    return Stated(options, roles, exact_rate(1 / step), start)


def _is_axis(column: Column, step: Fraction) -> bool:
    """Return whether the column's first numbers rise by the step, as far as their digits show."""
    numbers = _numbers(column)
    if len(numbers) < 3 or not column.is_numeric or column.is_epoch or (column.is_whole and not _is_named(column)):
        return False
    is_rising = all(abs(later - one - step) < step / 4 for one, later in pairwise(numbers))
    return is_rising and (_is_named(column) or abs(numbers[-1] - numbers[0] - step * (len(numbers) - 1)) < step / 50)


def _is_named(column: Column) -> bool:
    return headings.is_time_heading(column.name) or headings.words_in(column.name) in ("x", "x value", "x axis")


def _numbers(column: Column) -> list[float]:
    try:
        return [float(cell.replace(",", ".")) for cell in column.cells[:16]]
    except ValueError:
        return []
