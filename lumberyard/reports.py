"""Answers as text that other programs will open. A series' name stays text in all of them."""

import csv
import io
from collections.abc import Mapping
from functools import cache

from lumberyard._util.text import printable
from lumberyard.matches import Matches

_COLUMNS = ("pattern", "series", "start", "distance", "correlation", "time")


def as_csv(answers: Matches | Mapping[str, Matches]) -> str:
    """Answers that come by their patterns' names get a column for that."""
    text = io.StringIO()
    by_pattern = answers if isinstance(answers, Mapping) else {"": answers}
    writer = csv.writer(text, lineterminator="\n")
    columns = slice(not isinstance(answers, Mapping), None)
    writer.writerow(_COLUMNS[columns])
    as_text = cache(inert)
    for pattern, matches in by_pattern.items():
        for one in matches.to_dict()["matches"]:
            row = as_text(pattern), as_text(one["series"]), *(one[name] for name in _COLUMNS[2:])
            writer.writerow(row[columns])
    return text.getvalue()


def inert(name: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    name = printable(name)
    return "'" + name if name.lstrip().startswith(("=", "+", "-", "@")) else name
