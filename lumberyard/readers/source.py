"""What a reader is given: one file or object, and the state of the whole reading."""

import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from lumberyard.errors import InputError
from lumberyard.lazy import Scratch
from lumberyard.readers.options import ReadOptions

_MOST_NOTES = 20  # of each level


class NoSeriesError(InputError):
    """A file is not of time series at all. In a folder, it is passed over."""


class AmbiguousDatesError(InputError):
    """A file's dates could have the day or the month first."""


@dataclass
class Reading:
    options: ReadOptions
    whole: bool = False
    is_stored: Callable[[str], bool] = lambda name: False  # for an append
    scratch: Scratch = field(default_factory=Scratch)
    date_order: str | None = None  # "day-first" or "month-first", once a file has proved it
    notes: dict[tuple[int, str], list[str]] = field(default_factory=lambda: defaultdict(list))

    def log_notes(self) -> None:
        """One line for what many files have in common."""
        log = logging.getLogger("lumberyard")
        for level in (logging.INFO, logging.WARNING):
            notes = [(text, labels) for (own_level, text), labels in self.notes.items() if own_level == level]
            for text, (label, *others) in notes[:_MOST_NOTES]:
                log.log(level, "%s%s: %s", label, f" and {len(others):,} more" if others else "", text)
            if len(notes) > _MOST_NOTES:
                log.log(level, "There are %s more such notes.", f"{len(notes) - _MOST_NOTES:,}")


@dataclass(frozen=True)
class Source:
    label: str  # what messages call it
    name: str  # for a series that has no name of its own
    reading: Reading
    path: Path = Path()  # of a local file, already decompressed
    is_temporary: bool = False  # the path will be gone when the reader returns
    is_alone: bool = False  # it is all the data, and was given no name

    @property
    def options(self) -> ReadOptions:
        return self.reading.options

    def note(self, text: str) -> None:
        """Say what was understood."""
        self.reading.notes[logging.INFO, text].append(self.label)

    def warn(self, text: str) -> None:
        """Say what was left out or assumed."""
        self.reading.notes[logging.WARNING, text].append(self.label)

    def error(self, text: str, line: int | None = None) -> InputError:
        return InputError(f"{self.label}{'' if line is None else f', line {line}'}: {text}")

    def holds_nothing(self, text: str) -> NoSeriesError:
        return NoSeriesError(f"{self.label} {text}")
