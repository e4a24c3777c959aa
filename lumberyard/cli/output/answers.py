"""Printing matches."""

import json

import click
import numpy as np

from lumberyard._util.text import aligned
from lumberyard.cli.output.terminal import byte_size, say
from lumberyard.display.results import matches_table
from lumberyard.matches import Matches, Stats
from lumberyard.reports import as_csv


def print_matches(matches: Matches, style: str, is_search: bool = True) -> None:
    if style == "json":
        click.echo(json.dumps(matches.to_dict()))
    elif style == "csv":
        click.echo(as_csv(matches), nl=False)
    elif matches:
        click.echo(matches_table(matches).body())
    else:
        say("No window matches.")
    if is_search and not matches.exact:
        say(_what_was_proved(matches))


def explain(stats: Stats) -> None:
    """Print the work that a search did, to standard error."""
    rows = [
        ("engine", stats.engine or "none"),
        ("accelerators", stats.accelerators or "none"),
        ("leaves", f"{stats.leaves:,}, with {stats.codes:,} codes"),
        ("candidates", f"{stats.candidates:,}"),
        ("bytes read", byte_size(stats.bytes_read)),
        ("bytes fetched", f"{byte_size(stats.bytes_fetched)}, in {stats.round_trips:,} round trips"),
        ("time", f"{stats.seconds * 1000:.2f} ms, with the first reading of pages and machine code"),
    ]
    if seconds := stats.worker_seconds:
        rows.append(("workers' CPU", f"{sum(seconds) * 1000:.2f} ms, and {max(seconds) * 1000:.2f} ms on the busiest"))
    click.echo(aligned(rows, "<<"), err=True)


def _what_was_proved(matches: Matches) -> str:
    if matches.factor == 1:
        return "Approximate search, but proved: nothing that it passed over is nearer than these."
    if recall := matches.expected_recall:
        return f"Approximate, with nothing proved: such searches find {recall * 100:g}% of the exact matches."
    if matches.unseen_bound == 0:
        return "Approximate, with nothing proved: a window that it passed over may be nearer by any amount."
    proof = f"Approximate: a window that it passed over may be as near as {matches.unseen_bound:.5g}, but no nearer."
    if matches.factor < np.inf:
        proof += f" Each distance is within {matches.factor:.3f} times the best."
    return proof
