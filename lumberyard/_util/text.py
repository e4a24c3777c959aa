"""Users' text, on its way in and out."""

import re

ELAPSED = r"\d\d:\d\d:\d\d(?:\.\d+)?"  # a time of a series that has no date


def printable(text: str) -> str:
    """With escapes in place of anything that a terminal would act on."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def as_moment(text: str) -> int | str:
    """A whole number is a sample's. Anything else is a time, for the library to read."""
    return int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else text
