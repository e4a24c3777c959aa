"""Options and argument forms that several commands share."""

import re
from collections.abc import Callable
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


def series_options(command: Command) -> Command:
    for option in (
        click.option(
            "--start", metavar="TIME", help="A new series' first time. Default: 1970, or none among dated series."
        ),
        click.option("--rate", metavar="HZ", help="Samples a second, such as 360 or 1/300. It gives new series times."),
        click.option("--name", metavar="SERIES", help="Put the one FILE in this series, not in one named after it."),
    ):
        command = option(command)
    return command
