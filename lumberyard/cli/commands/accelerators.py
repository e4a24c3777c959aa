"""The commands that build the global index, and look up an iSAX word."""

from typing import Any

import click

from lumberyard._util.text import aligned
from lumberyard.cli.output.terminal import byte_size, progress_bar, say
from lumberyard.cli.parameters import reading_options, spark_option


@click.command()
@click.argument("location")
@click.option("--drop", is_flag=True, help="Delete the global index instead.")
@spark_option
def accelerate(location: str, drop: bool, master: str | None) -> None:
    """Build the global index, or add what is new to it.

    With it, 'query --approximate' and 'query --recall' read a few rows at any size. It never changes an exact answer.

    \b
      lumberyard accelerate ecg.index
    """
    import lumberyard
    from lumberyard.index.locations import drop_accelerators_at

    if drop:
        drop_accelerators_at(location)
        say("The index now has no global index.")
        return
    with progress_bar("Accelerating") as progress:
        if master is None:
            verdicts = lumberyard.open(location).accelerate(progress)
        else:
            from lumberyard import spark

            verdicts = spark.accelerate(location, spark=spark.session(master))
    if not verdicts:
        say("The index is too small to gain by a global index.")
        return
    rows = [("window", "entries", "size", "highest recall", "read at recall 0.9")]
    for verdict in verdicts:
        read = f"{1 - verdict.gain:.3%}" if verdict.is_kept else "not used"
        figures = f"{verdict.entries:,}", byte_size(verdict.size), f"{verdict.highest_recall:.3f}"
        rows.append((str(verdict.window), *figures, read))
    click.echo(aligned(rows, ">>>>>"))


@click.command()
@click.argument("location")
@click.argument("pattern_file")
@click.option("--bits", type=click.IntRange(1, 8), default=3, show_default=True, help="Of each of the 16 symbols.")
@click.option("-k", type=int, metavar="N", help="The most entries to list. Default: all.")
@click.option("--explain", is_flag=True, help="Show the work that the lookup did.")
@click.option("--format", "style", type=click.Choice(["table", "json", "csv"]), default="table")
@reading_options("name", "name-by-file", "start")
def bucket(
    location: str, pattern_file: str, bits: int, k: int | None, explain: bool, style: str, reading: dict[str, Any]
) -> None:
    """List the indexed entries that have a pattern's iSAX word.

    The pattern must have the length of one of the index's windows. An empty bucket does not prove that its shape
    never occurred: 'query --radius' does.

    \b
      lumberyard bucket ecg.index beat.npy --bits 2
    """
    import lumberyard
    from lumberyard.cli.output import answers

    matches = lumberyard.open(location).bucket(lumberyard.survey(pattern_file, **reading), bits, k)
    answers.print_matches(matches, style, is_search=False)
    if explain:
        answers.explain(matches.stats)
