"""Options and argument forms that several commands share."""

import re
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

_MOMENT = r"\d+|\d{4}-\d\d-\d\d[^/]*?"


def as_moment(text: str) -> int | str:
    """A whole number is a sample's. Anything else is a time, for the library to read."""
    return int(text) if re.fullmatch(r"-?\d{1,18}", text) else text


def as_stretch(text: str) -> tuple[str, int | str, int | str]:
    if found := re.fullmatch(rf"(.+?):({_MOMENT})(?:\.\.|/)({_MOMENT})", text):
        return found[1], as_moment(found[2]), as_moment(found[3])
    if found := re.fullmatch(r"(.+):(\d{1,18}):(\d{1,18})", text):
        return found[1], int(found[2]), int(found[2]) + int(found[3])
    raise click.BadParameter("write SERIES:START:LENGTH, or SERIES:FROM..TO with times such as 2010-09-01T07:30:00")


# Each flag is a keyword of `lumberyard.readers.ReadOptions`: its name, what it takes, and its help.
_READING = [
    ("name", "SERIES", "Put the data in this series, or under this name if it holds several."),
    ("name-by-file", None, "Name series after their files, not only their columns."),
    ("input-format", "NAME", "Such as csv, parquet, ucr or opentsdb. Default: by the suffix."),
    ("sheet", "NAME", "A workbook's sheet, by name or number."),
    ("encoding", "NAME", "Such as cp1252 or utf-16. Default: UTF-8."),
    ("delimiter", "LETTER", "Between cells; also 'tab', or 'space' for aligned columns."),
    ("decimal", ".|,", "The decimal mark."),
    ("header-row", "N", "The line with the columns' names, from 1; 0 for none."),
    ("missing", "TEXT", "One more way to write a missing value; repeatable."),
    ("time-column", "NAME", "A name, a number from 1, or 'none'. Repeat it if the time is split."),
    ("value-column", "NAME", "Read only these columns; repeatable."),
    ("series-column", "NAME", "The column that names the series, or 'none'; repeatable."),
    ("date-format", "FORMAT", "day-first, month-first, a unit such as ms, excel, or like %d/%m/%Y %H:%M."),
    ("zone", "ZONE", "Of times that have none, such as Europe/Berlin or +01:00. Default: UTC."),
    ("duplicates", "first|last|mean|keep", "What to do with several values for one time."),
    ("rate", "HZ", "Samples a second, such as 360 or 1/300, for data without times."),
    ("start", "TIME", "The first sample's time, for data without dates."),
    ("max-gap", "DURATION", "The longest step within a window of an irregular series. Default: 10 median steps."),
    ("fill", "N|DURATION", "Draw a line through holes of up to N samples, or this long."),
    ("resample", "DURATION", "Take the mean of each step of this length, such as 15min."),
]
_REPEATABLE = ("missing", "time-column", "value-column", "series-column")


def reading_options(*without: str) -> Callable[[Command], Command]:
    """The command gets them together, as `reading`."""
    flags = [flag for flag in _READING if flag[0] not in without]

    def decorate(command: Any) -> Any:
        @wraps(command)
        def gathered(**arguments: Any) -> Any:
            names = [name.replace("-", "_") for name, _, _ in flags]
            return command(reading={name: arguments.pop(name) for name in names}, **arguments)

        for name, takes, text in reversed(flags):
            kind: dict[str, Any] = {"metavar": takes, "multiple": name in _REPEATABLE} if takes else {"is_flag": True}
            click.option(f"--{name}", help=text, type=int if takes == "N" else None, **kind)(gathered)
        return gathered

    return decorate
