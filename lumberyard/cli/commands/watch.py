"""The command that prints new matches as data arrives."""

import json
from contextlib import suppress
from typing import Any

import click

from lumberyard._util.text import printable
from lumberyard.cli.output.terminal import say
from lumberyard.cli.parameters import reading_options, search_options


@click.command()
@click.argument("location")
@click.argument("pattern_file")
@search_options
@click.option("--format", "style", type=click.Choice(["text", "json"]), default="text")
@reading_options("name", "name-by-file", "start")
def watch(location: str, pattern_file: str, style: str, options: dict[str, Any], reading: dict[str, Any]) -> None:
    """Print each new match as data arrives, until Ctrl-C.

    A line has the series, the start, the time, the distance and the correlation.

    \b
      lumberyard watch plant.index surge.csv --radius 3
    """
    import lumberyard
    from lumberyard.watching import Watcher

    watcher = Watcher(lumberyard.open(location), lumberyard.survey(pattern_file, **reading), **options)
    say("Watching for new matches.")
    with suppress(KeyboardInterrupt):
        for match in (new_match.to_dict() for new_match in watcher.follow()):
            cells = printable(match["series"]), match["start"], match["time"] or "-"
            line = "{}\t{}\t{}\t{distance:.6g}\t{correlation:.4f}".format(*cells, **match)
            click.echo(json.dumps(match) if style == "json" else line)
