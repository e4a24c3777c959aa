"""From series to symbols. The public encoders work on the last axis, so each takes a batch too."""

from lumberyard.encoding.classic import breakpoints, paa, sax, znormalize
from lumberyard.encoding.words import Word, isax

__all__ = ["Word", "breakpoints", "isax", "paa", "sax", "znormalize"]
