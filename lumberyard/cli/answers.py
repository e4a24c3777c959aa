"""Printing matches."""

import csv
import io
import json

import click
import numpy as np

from lumberyard.arrays import Array
from lumberyard.cli.text import byte_size, printable, say, table
from lumberyard.encoding import paa, znormalize
from lumberyard.matches import Matches, Stats

_BARS = "▁▂▃▄▅▆▇█"
_SPARKLINE_WIDTH = 32


def print_matches(matches: Matches, pattern: Array, style: str) -> None:
    if style == "json":
        click.echo(json.dumps(matches.to_dict()))
    elif style == "csv":
        click.echo(_as_csv(matches), nl=False)
    elif matches:
        click.echo(_as_table(matches, pattern))
    else:
        say("No window matches.")
    if not matches.exact:
        say(_what_was_proved(matches))


def explain(stats: Stats) -> None:
    rows = [
        ("engine", stats.engine or "none"),
        ("leaves", f"{stats.leaves:,}, with {stats.codes:,} codes"),
        ("candidates", f"{stats.candidates:,}"),
        ("bytes read", byte_size(stats.bytes_read)),
        ("bytes fetched", f"{byte_size(stats.bytes_fetched)}, in {stats.round_trips:,} round trips"),
        ("time", f"{stats.seconds * 1000:.2f} ms, with the first reading of pages and machine code"),
    ]
    click.echo(table(rows, "<<"), err=True)


def sparkline(values: Array) -> str:
    means = paa(znormalize(np.ravel(values)), min(_SPARKLINE_WIDTH, values.size))
    heights = (means - means.min()) / (np.ptp(means) or 1)
    return "".join(_BARS[round(height * (len(_BARS) - 1))] for height in heights)


def _as_table(matches: Matches, pattern: Array) -> str:
    rows = [
        ("#", "series", "start", "distance", "correlation", "shape"),
        ("", "(pattern)", "", "", "", sparkline(pattern)),
    ]
    for rank, match in enumerate(matches):
        numbers = str(match.start), f"{match.distance:.4f}", f"{match.correlation:.4f}"
        rows.append((str(rank + 1), match.series, *numbers, sparkline(matches.samples(rank))))
    return table(rows, "><>>><")


def _as_csv(matches: Matches) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["series", "start", "distance", "correlation", "time"])
    for match in matches:
        # A spreadsheet would run a cell that begins like a formula.
        name = printable(match.series)
        name = "'" + name if name.lstrip().startswith(("=", "+", "-", "@")) else name
        writer.writerow([name, match.start, match.distance, match.correlation, match.time])
    return text.getvalue()


def _what_was_proved(matches: Matches) -> str:
    if np.isinf(matches.unseen_bound) or (matches and matches.unseen_bound > matches.distances[-1]):
        return "Approximate search, but nothing that it left unread is nearer than these."
    return f"Approximate: a window that was not read may be as near as {matches.unseen_bound:.4f}, but no nearer."
