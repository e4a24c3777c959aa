from typing import Any

import click

from lumberyard.cli.parameters import as_moment, as_stretch, reading_options
from lumberyard.cli.text import say


@click.command()
@click.argument("location")
@click.argument("pattern_file", required=False)
@click.option(
    "--like",
    type=as_stretch,
    metavar="SERIES:START:LENGTH",
    help="Take the pattern from the index; or SERIES:FROM..TO.",
)
@click.option("-k", type=int, metavar="N", help="The most matches to list. Default: 10, or all within a limit.")
@click.option("--radius", type=float, metavar="R", help="The largest distance that matches.")
@click.option("--min-correlation", type=float, metavar="C", help="The lowest correlation that matches.")
@click.option(
    "--exclusion",
    type=int,
    metavar="N",
    help="Skip starts within N of a better match. Default: a quarter of the pattern.",
)
@click.option("--dtw", type=int, metavar="R", help="Warp time: pair samples up to R apart.")
@click.option("--raw", is_flag=True, help="Compare values as they are, not z-normalised.")
@click.option("--level", type=float, nargs=2, metavar="LO HI", help="Limits on a match's mean; inf for none.")
@click.option("--amplitude", type=float, nargs=2, metavar="LO HI", help="Limits on its standard deviation.")
@click.option("--series", multiple=True, metavar="GLOB", help="Search only these series; repeatable.")
@click.option("--since", type=as_moment, metavar="TIME", help="Search from this time, or sample number, on.")
@click.option("--until", type=as_moment, metavar="TIME", help="Search only before this one.")
@click.option(
    "--channel", "channels", multiple=True, metavar="SERIES", help="The series for the pattern's next column."
)
@click.option(
    "--lag", "lags", type=int, multiple=True, metavar="N", help="Samples by which the next channel starts later."
)
@click.option("--approximate", is_flag=True, help="Read only the tree's nearest leaves, and say what that may miss.")
@click.option("--epsilon", type=float, metavar="E", help="Stop once distances are proved within 1 + E of the best.")
@click.option("--time-budget", type=float, metavar="SECONDS", help="Stop after about this long.")
@click.option("--filter-pattern", is_flag=True, help="Pass the pattern through the index's band-pass.")
@click.option("--scan-limit", type=float, metavar="MB", help="The most to pull from HBase. Default: 1000.")
@click.option("--explain", is_flag=True, help="Show the work that the search did.")
@click.option("--plot", metavar="FILE", help="Draw the matches to a .png, .svg or .pdf file.")
@click.option("--format", "style", type=click.Choice(["table", "json", "csv"]), default="table")
@reading_options("name", "name-by-file", "start")
def query(
    location: str,
    pattern_file: str | None,
    like: tuple[str, int | str, int | str] | None,
    explain: bool,
    plot: str | None,
    style: str,
    reading: dict[str, Any],
    **flags: Any,
) -> None:
    """Find the places most like a pattern.

    PATTERN_FILE is any file that 'build' reads, with 4 samples or more of one series, or of one for each --channel.

    \b
      lumberyard query ecg.index beat.npy -k 5 --plot matches.png
      lumberyard query ecg.index --like 119_MLII:400:256 --dtw 12 --series '2*'
      lumberyard query ecg.index --like 119_MLII:400:256 --channel '*_MLII' --channel '*_V1'
    """
    if (pattern_file is None) == (like is None):
        raise click.UsageError("Give either a PATTERN_FILE or --like.")

    import lumberyard
    from lumberyard.cli import answers
    from lumberyard.plotting import plot_matches

    options: dict[str, Any] = {"exact": not flags.pop("approximate"), "normalize": not flags.pop("raw")}
    options |= {name: value for name, value in flags.items() if value != ()}
    with lumberyard.open(location) as index:
        if like:
            matches = index.search_like(*like, **options)
        else:
            matches = index.search(lumberyard.survey(str(pattern_file), **reading), **options)
            if index.bandpass and not flags["filter_pattern"]:
                say("The index is band-passed. If the pattern is not, add --filter-pattern.")
        answers.print_matches(matches, style)
        if explain:
            answers.explain(matches.stats)
        if plot:
            plot_matches(index, matches, plot)
