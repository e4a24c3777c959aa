from typing import Any

import click


@click.command()
@click.argument("location")
@click.argument("pattern_file")
@click.option("-k", type=int, metavar="N", help="The most matches to list. Default: 10, or all within a limit.")
@click.option("--radius", type=float, metavar="R", help="The largest distance that matches.")
@click.option("--min-correlation", type=float, metavar="C", help="The lowest correlation that matches.")
@click.option(
    "--exclusion",
    type=int,
    metavar="N",
    help="Skip starts within N samples of a better match. Default: a quarter of the pattern.",
)
@click.option("--approximate", is_flag=True, help="Read only the tree's nearest leaves, and say what that may miss.")
@click.option("--explain", is_flag=True, help="Show the work that the search did.")
@click.option("--plot", metavar="FILE", help="Draw the matches to a .png, .svg or .pdf file.")
@click.option("--format", "style", type=click.Choice(["table", "json", "csv"]), default="table")
def query(
    location: str,
    pattern_file: str,
    approximate: bool,
    explain: bool,
    plot: str | None,
    style: str,
    **options: Any,
) -> None:
    """Find the places most like a pattern.

    PATTERN_FILE is a .npy array, or text with one number a line, of 4 samples or more.

    \b
      lumberyard query ecg.index beat.npy -k 5 --plot matches.png
    """
    import lumberyard
    from lumberyard.cli import answers
    from lumberyard.plotting import plot_matches
    from lumberyard.readers import read_pattern

    with lumberyard.open(location) as index:
        pattern = read_pattern(pattern_file)
        matches = index.search(pattern, exact=not approximate, **options)
        answers.print_matches(matches, pattern, style)
        if explain:
            answers.explain(matches.stats)
        if plot:
            plot_matches(index, pattern, matches, plot)
