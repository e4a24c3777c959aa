"""Options and argument forms that several commands share."""

import re
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from lumberyard._util.text import ELAPSED, as_moment
from lumberyard.search.request import kinds
from lumberyard.search.request.options import OPTIONS

_MOMENT = rf"(?:sample:)?\d{{1,18}}|\d{{4}}-\d\d-\d\d(?:[T ]\d\d[^/]*?)?|{ELAPSED}"

Stretch = tuple[str | None, int | str, int | str]  # a series, if one is named; a start; a stop


def as_stretch(text: str) -> Stretch:
    # In "sample:400..656", sample is the name of a series.
    if found := re.fullmatch(rf"(?:(.+?):)??(?!^sample:\d+(?:\.\.|/)[^s])({_MOMENT})(?:\.\.|/)({_MOMENT}|\+.+)", text):
        return found[1], as_moment(found[2]), as_moment(found[3])
    if found := re.fullmatch(r"(?:(.+?):(?:sample:)?)?(\d{1,18}):(\d{1,18})", text):
        return found[1], int(found[2]), int(found[2]) + int(found[3])
    raise click.BadParameter(
        "write SERIES:START:LENGTH, SERIES:FROM..TO or SERIES:FROM..+DURATION, such as pump:400:256, "
        "pump:2026-03-01..+1d or ecg:00:10:27.3..+700ms"
    )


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


def reading_options(*without: str) -> Callable[[Any], Any]:
    """The command gets them together, as `reading`."""
    options = [
        click.option(
            f"--{name}", help=text, metavar=takes, multiple=name in _REPEATABLE, type=int if takes == "N" else None
        )
        if takes
        else click.option(f"--{name}", help=text, is_flag=True)
        for name, takes, text in _READING
        if name not in without
    ]
    return _together("reading", options, dict)


def _together(keyword: str, options: list[Any], convert: Callable[[dict[str, Any]], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        @wraps(command)
        def gathered(**arguments: Any) -> Any:
            return command(**{keyword: convert({name: arguments.pop(name) for name in names})}, **arguments)

        for option in reversed(options):
            option(gathered)
        names = [parameter.name for parameter in gathered.__click_params__[-len(options) :]]  # type: ignore[attr-defined]
        return gathered

    return decorate


def search_option(name: str) -> Callable[[Any], Any]:
    """Return the flag for one of the options of a search."""
    kind, flag, text, default = OPTIONS[name]
    flag, _, metavar = flag.partition(" ")
    if isinstance(kind, kinds.Switch):
        return click.option(flag, name, default=default, help=text)
    if isinstance(kind, kinds.Names | kinds.Wholes):
        text += " Repeatable."
    return click.option(flag, name, metavar=metavar, help=text, **_CLICK_SETTINGS[type(kind)])


_CLICK_SETTINGS: dict[type, dict[str, Any]] = {
    kinds.Whole: {"type": int},
    kinds.Number: {"type": float},
    kinds.Limits: {"type": float, "nargs": 2},
    kinds.Names: {"multiple": True},
    kinds.Wholes: {"type": int, "multiple": True},
    kinds.Point: {"type": as_moment},
    kinds.Period: {"type": as_moment},
}
series_option = search_option("series")
since_option = search_option("since")
until_option = search_option("until")
search_options = _together(
    "options",
    [search_option(name) for name in OPTIONS],
    lambda flags: {name: value for name, value in flags.items() if value != ()},
)
spark_option = click.option(
    "--spark", "master", metavar="MASTER", help="Run on Spark, at a master such as local[4] or spark://host:7077."
)
