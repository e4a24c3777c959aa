"""The keywords that say how to read data. Each has a flag of the same name."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from numbers import Integral
from typing import Literal

from lumberyard._util.times import Duration, Rate, Time, duration_of, exact_rate, nanoseconds, zone_named
from lumberyard.errors import InputError
from lumberyard.timing.numberer import Numberer

_CHOICES = {"duplicates": ("first", "last", "mean", "keep"), "decimal": (".", ",")}
_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}
_LONGEST_FILL = 1 << 24


@dataclass(frozen=True)
class ReadOptions:
    name: str | None = None
    name_by_file: bool = False
    input_format: str | None = None
    sheet: str | int | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    header_row: int | None = None
    missing: Sequence[str] = ()
    time_column: Sequence[str] = ()
    value_column: Sequence[str] = ()
    series_column: Sequence[str] = ()
    date_format: str | None = None
    zone: str | None = None
    duplicates: Literal["first", "last", "mean", "keep"] | None = None
    rate: Rate | None = None
    start: Time | None = None
    max_gap: Duration | None = None
    fill: int | Duration | None = None
    resample: Duration | None = None

    def __post_init__(self) -> None:
        """Refuses bad values before any file is read."""
        for name in ("missing", "time_column", "value_column", "series_column"):
            given = getattr(self, name)
            items = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
            vars(self)[name] = () if given is None else tuple(map(str, items))
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise InputError(f"{name} is one of {', '.join(map(repr, choices))}; not {getattr(self, name)!r}.")
        if self.delimiter is not None:
            vars(self)["delimiter"] = delimiter = _DELIMITERS.get(self.delimiter, self.delimiter)
            if len(delimiter.encode()) != 1 or delimiter in '"\r\n':
                raise InputError(f"A delimiter is one ASCII character, 'tab' or 'space'; not {delimiter!r}.")
        if self.header_row is not None and not (isinstance(self.header_row, Integral) and self.header_row >= 0):
            raise InputError(f"The header row is a line's number, from 1, or 0 for none; not {self.header_row!r}.")
        for value, check in ((self.rate, exact_rate), (self.zone, zone_named), (self.resample, duration_of)):
            if value is not None:
                check(value)  # type: ignore[arg-type]
        self.first_time()
        self.numberer()

    def first_time(self) -> int | None:
        return None if self.start is None else nanoseconds(self.start, zone_named(self.zone) if self.zone else None)

    def numberer(self) -> Numberer:
        fill: int | Fraction = 0
        if str(self.fill).isdecimal():
            fill = int(str(self.fill))
            if fill > _LONGEST_FILL:
                raise InputError(f"Holes of up to {_LONGEST_FILL:,} samples can be filled, not {fill:,}.")
        elif self.fill is not None:
            fill = duration_of(self.fill)
        return Numberer(None if self.max_gap is None else int(duration_of(self.max_gap)), fill)
