"""The command that shows a first search, in an index that is kept in memory."""

import click

from lumberyard.cli.output.terminal import progress_bar, say


@click.command()
@click.argument("file", required=False)
@click.option("--plot", metavar="FILE", help="Draw the matches to a .png, .svg or .pdf file.")
def demo(file: str | None, plot: str | None) -> None:
    """Build a temporary index and search it.

    It uses a made-up heartbeat, or the series in FILE.

    \b
      lumberyard demo
      lumberyard demo my_sensor.npy
    """
    import numpy as np

    import lumberyard
    from lumberyard.cli.commands.demo_data import liveliest_window, synthetic_heartbeat
    from lumberyard.cli.output.answers import print_matches
    from lumberyard.plotting import plot_matches
    from lumberyard.readers import read_series

    if file:
        data = {one.name: np.asarray(one.values) for one in read_series(file).series}
        name, values = next(iter(data.items()))
        start, length = liveliest_window(values)
        pattern = values[start : start + length]
        say(f"The pattern is the {length} samples of {name} from {start}, where it swings widely.")
    else:
        signal, pattern, odd_starts = synthetic_heartbeat()
        data = {"heartbeat": signal}
        say(f"This signal is synthetic: a made-up heartbeat with {len(odd_starts)} odd beats. The pattern is another.")

    with progress_bar("Building") as progress:
        index = lumberyard.build(None, data, [len(pattern)], progress=progress)
    index.search(pattern)  # the first search also loads machine code
    matches = index.search(pattern)
    print_matches(matches, "table")
    say(f"Exact search of {index.info().samples:,} samples: {matches.stats.seconds * 1000:.2f} ms, once warm.")
    if plot:
        plot_matches(index, matches, plot)
    say("Next: lumberyard build my.index FILE, then lumberyard query my.index PATTERN_FILE")
