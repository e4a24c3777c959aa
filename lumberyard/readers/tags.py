"""The labels by which files' series are told apart."""

from collections.abc import Mapping

# A label is a word that holds for a whole file (see tables/naming/labels.py). If files differ in it, it is one of:
NAMES_SERIES = ""
VARIES = "\0varies"

# The label whose word is the heading of long tables' one column of values (see assembly/quantities.py).
QUANTITY_LABEL = "(quantity)"


def settled_label(seen: set[str]) -> str:
    """Return the one word that a label has in all files, or else whether it `NAMES_SERIES` or only `VARIES`."""
    if VARIES in seen and NAMES_SERIES not in seen:
        return VARIES
    return next(iter(seen)) if len(seen) == 1 else NAMES_SERIES


def settled_labels(labels: Mapping[str, set[str]]) -> dict[str, str]:
    """Return the labels that an index remembers."""
    return {label: word for label, seen in labels.items() if (word := settled_label(seen)) != VARIES}
