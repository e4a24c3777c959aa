"""Parsing and escaping text that users write or read."""

import re
from collections.abc import Iterable
from itertools import islice

ELAPSED = r"\d\d:\d\d:\d\d(?:\.\d+)?"  # a time of a series that has no date


def printable(text: str) -> str:
    """Return the text with escapes in place of any character that a terminal would act on."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def as_moment(text: str) -> int | str:
    """Return a whole number as an int, which means a sample number. Other text is a time, and is returned as it is."""
    return int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else text


def series_hint(names: Iterable[str]) -> str:
    """Return a sentence for an error message, which gives the first few names of an index's series."""
    examples = ", ".join(map(repr, islice(names, 3)))
    return f"The index has {examples}: 'lumberyard info' lists all." if examples else "The index is empty."
