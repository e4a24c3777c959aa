"""Options and argument forms that several commands share."""

import re
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from lumberyard._util.text import ELAPSED, as_moment
from lumberyard.readers.options import FLAGS, Flag
from lumberyard.search.request import kinds
from lumberyard.search.request.declaration import Declaration, Option
from lumberyard.search.request.options import OPTIONS, Options

_MOMENT = rf"(?:sample:)?\d{{1,18}}|\d{{4}}-\d\d-\d\d(?:[T ]\d\d[^/]*?)?|{ELAPSED}"

Stretch = tuple[str | None, int | str, int | str]  # a series, if one is named; a start; a stop


def as_stretch(text: str) -> Stretch:
    """Return the series, start and stop in the text of `--like`."""
    # In "sample:400..656", sample is the name of a series.
    if match := re.fullmatch(rf"(?:(.+?):)??(?!^sample:\d+(?:\.\.|/)[^s])({_MOMENT})(?:\.\.|/)({_MOMENT}|\+.+)", text):
        return match[1], as_moment(match[2]), as_moment(match[3])
    if match := re.fullmatch(r"(?:(.+?):(?:sample:)?)?(\d{1,18}):(\d{1,18})", text):
        return match[1], int(match[2]), int(match[2]) + int(match[3])
    if match := re.fullmatch(r"(?:(.+?):(?:sample:)?)?(\d{1,18}):([\d.]+[a-z]+)", text):
        return match[1], int(match[2]), f"+{match[3]}"
    raise click.BadParameter(
        "write SERIES:START:LENGTH, SERIES:FROM..TO or SERIES:FROM..+DURATION, such as pump:400:256, "
        "pump:2026-03-01..+1d or ecg:00:10:27.3..+700ms"
    )


def reading_options(*without: str) -> Callable[[Any], Any]:
    """Return a decorator that adds a flag for each of the `ReadOptions`, and passes them together as `reading`."""
    options = [_reading_option(name, flag) for name, flag in FLAGS.items() if name.replace("_", "-") not in without]
    return _together("reading", options, dict)


def _reading_option(name: str, flag: Flag) -> Callable[[Any], Any]:
    spelling = "--" + name.replace("_", "-")
    if flag.metavar is None:
        return click.option(spelling, help=flag.help, is_flag=True)
    value_type = int if flag.metavar == "N" else None
    return click.option(spelling, help=flag.help, metavar=flag.metavar, multiple=flag.is_repeatable, type=value_type)


def _together(keyword: str, options: list[Any], convert: Callable[[dict[str, Any]], Any]) -> Callable[[Any], Any]:
    """Return a decorator that adds these options to a command, and passes their values as one keyword."""

    def decorate(command: Any) -> Any:
        @wraps(command)
        def gathered(**arguments: Any) -> Any:
            return command(**{keyword: convert({name: arguments.pop(name) for name in names})}, **arguments)

        for option in reversed(options):
            option(gathered)
        names = [parameter.name for parameter in gathered.__click_params__[-len(options) :]]  # type: ignore[attr-defined]
        return gathered

    return decorate


def question_options(declaration: type[Declaration], *without: str) -> Callable[[Any], Any]:
    """Return a decorator that adds each declared option's flag or argument, and passes them together as `options`."""
    declared = declaration.options().items()
    parameters = [_parameter(name, option) for name, option in declared if option.flag and name not in without]
    return _together("options", parameters, lambda flags: {name: value for name, value in flags.items() if value != ()})


def search_option(name: str) -> Callable[[Any], Any]:
    """Return the flag for one of the options of a search."""
    return _parameter(name, OPTIONS[name])


def _parameter(name: str, option: Option) -> Callable[[Any], Any]:
    kind, flag, text, default = option
    if not flag.startswith("-"):
        metavar = flag if option.is_required else f"[{flag}]"
        return click.argument(name, metavar=metavar, required=option.is_required, **_CLICK_SETTINGS[type(kind)])
    flag, _, metavar = flag.partition(" ")
    if isinstance(kind, kinds.Switch):
        return click.option(flag, name, is_flag=True, default=default, help=text)
    if isinstance(kind, kinds.Names | kinds.Integers | kinds.TagConditions):
        text += " Repeatable."
    return click.option(
        flag, name, metavar=metavar, help=text, required=option.is_required, **_CLICK_SETTINGS[type(kind)]
    )


_CLICK_SETTINGS: dict[type, dict[str, Any]] = {
    kinds.Integer: {"type": int},
    kinds.Number: {"type": float},
    kinds.Interval: {"type": float, "nargs": 2},
    kinds.Name: {},
    kinds.Names: {"multiple": True},
    kinds.TagConditions: {"multiple": True},
    kinds.Integers: {"type": int, "multiple": True},
    kinds.TimeOrSample: {"type": as_moment},
    kinds.Length: {"type": as_moment},
}
series_option = search_option("series")
where_option = search_option("where")
since_option = search_option("since")
until_option = search_option("until")
search_options = question_options(Options)
format_option = click.option("--format", "style", type=click.Choice(["table", "json", "csv"]), default="table")
webhook_options = _together(
    "webhook",
    [
        click.option(
            "--webhook",
            "url",
            envvar="LUMBERYARD_WEBHOOK",
            metavar="URL",
            help="Post the standing queries' matches here. Safer: set LUMBERYARD_WEBHOOK.",
        ),
        click.option("--webhook-format", "format", type=click.Choice(["json", "alertmanager"]), default="json"),
    ],
    lambda flags: flags if flags["url"] else None,
)
spark_option = click.option(
    "--spark", "master", metavar="MASTER", help="Run on Spark, at a master such as local[4] or spark://host:7077."
)
