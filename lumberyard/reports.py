"""Answers as CSV, in which a series' name stays text when a spreadsheet opens it."""

import csv
import io
from collections.abc import Mapping
from functools import cache

from lumberyard._util.text import printable
from lumberyard.matches import Matches

_COLUMNS = ("pattern", "series", "start", "distance", "correlation", "time")


def as_csv(answers: Matches | Mapping[str, Matches]) -> str:
    """Return CSV with a row for each match. A mapping of answers adds a column with each pattern's name."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    by_pattern = answers if isinstance(answers, Mapping) else {"": answers}
    columns = slice(0 if isinstance(answers, Mapping) else 1, None)
    writer.writerow(_COLUMNS[columns])
    as_text = cache(inert)
    for pattern, matches in by_pattern.items():
        for match in matches.to_dict()["matches"]:
            row = as_text(pattern), as_text(match["series"]), *(match[name] for name in _COLUMNS[2:])
            writer.writerow(row[columns])
    return text.getvalue()


def inert(name: str) -> str:
    """Return a name as a harmless cell. A spreadsheet would run a cell that begins like a formula."""
    name = printable(name)
    return "'" + name if name.lstrip().startswith(("=", "+", "-", "@")) else name
