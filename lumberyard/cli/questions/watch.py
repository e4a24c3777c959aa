"""The command that prints new matches as data arrives."""

import json
import signal
import threading
from contextlib import suppress
from typing import Any

import click

from lumberyard._util.text import as_moment, printable
from lumberyard.cli.output.terminal import say
from lumberyard.cli.parameters import question_options, reading_options, webhook_options
from lumberyard.search.request.options import Options


@click.command()
@click.argument("location")
@click.argument("pattern_file", required=False)
@click.option(
    "--unusual",
    type=as_moment,
    metavar="N|DURATION",
    help="Instead of a pattern: print each window of this length that is unlike its series' past.",
)
@click.option("--min-score", type=float, metavar="X", help="With --unusual: times the usual distance. Default: 1.5.")
@question_options(Options, "k", "since", "until", "every", "channels", "lags")
@click.option("--format", "style", type=click.Choice(["text", "json"]), default="text")
@webhook_options
@reading_options("name", "name-by-file", "start")
def watch(
    location: str,
    pattern_file: str | None,
    unusual: int | str | None,
    min_score: float | None,
    style: str,
    webhook: dict[str, Any] | None,
    options: dict[str, Any],
    reading: dict[str, Any],
) -> None:
    """Print each new match, or unusual window, as data arrives, until Ctrl-C.

    A line has the series, the start, the time, the distance and the correlation or, with --unusual, the score.

    Without a pattern or --unusual, it runs the index's standing queries from where they last stopped. A line
    then begins with the query.

    \b
      lumberyard watch plant.index surge.csv --radius 3
      lumberyard watch plant.index --unusual 5min --series pump
      lumberyard watch plant.index --webhook http://localhost:9093 --webhook-format alertmanager
    """
    if pattern_file is not None and unusual is not None:
        raise click.UsageError("Give either a PATTERN_FILE or --unusual.")
    if min_score is not None and unusual is None:
        raise click.UsageError("--min-score goes with --unusual.")
    if pattern_file is None and unusual is None:
        return _run_standing_queries(location, options, webhook, style)
    if click.get_current_context().get_parameter_source("url") is click.core.ParameterSource.COMMANDLINE:
        raise click.UsageError("--webhook is for standing queries. Add the pattern with 'lumberyard standing add'.")

    import lumberyard
    from lumberyard.watching import UnusualWatcher, Watcher

    watcher: Watcher | UnusualWatcher
    if unusual is None:
        watcher = Watcher(lumberyard.open(location), lumberyard.survey(str(pattern_file), **reading), **options)
    else:
        given = Options(**options).given()
        if given.keys() - {"series", "where", "normalize"}:
            raise click.UsageError("Of a search's options, --unusual takes only --series, --where and --raw.")
        watcher = UnusualWatcher(lumberyard.open(location), unusual, min_score=min_score, **given)
    say("Watching for new matches." if unusual is None else "Watching for unusual windows.")
    with suppress(KeyboardInterrupt):
        for report in watcher.follow():
            _print_report(report.to_dict(), style)


def _run_standing_queries(location: str, options: dict[str, Any], webhook: dict[str, Any] | None, style: str) -> None:
    import lumberyard
    from lumberyard.client.served import ServedIndex
    from lumberyard.standing.queries import query_keys
    from lumberyard.watching import Webhook, run_standing_queries

    if Options(**options).given():
        raise click.UsageError("Give a PATTERN_FILE too. Standing queries have options of their own.")
    receiver = Webhook(**webhook) if webhook else None
    stop = threading.Event()
    with lumberyard.open(location) as index:
        if isinstance(index, ServedIndex):
            raise click.UsageError("Give the index's own location, or start its service with --webhook.")
        say("Running the standing queries.")
        if not query_keys(index.snapshot.store.records):
            say("There are none yet. Add one with 'lumberyard standing add', or give a PATTERN_FILE or --unusual.")
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())  # `wait` may hold its lock
        run_standing_queries(index, receiver, lambda alert: _print_report(alert.to_dict(), style), stop)


def _print_report(report: dict[str, Any], style: str) -> None:
    last = report["score"] if "score" in report else report["correlation"]
    cells = printable(report["series"]), report["start"], report["time"] or "-", report["distance"], last
    query = f"{report['query']}\t" if "query" in report else ""
    click.echo(json.dumps(report) if style == "json" else query + "{}\t{}\t{}\t{:.6g}\t{:.4f}".format(*cells))
