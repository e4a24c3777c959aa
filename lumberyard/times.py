"""When samples were taken. Times are UTC, in whole nanoseconds since 1970."""

import math
import re
from datetime import UTC, date, datetime, timedelta
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from lumberyard.errors import InputError

Time = str | date | np.datetime64  # text is ISO 8601; a time without a zone is UTC
Moment = Time | int  # a time, or a sample's number
Rate = float | Fraction | str  # samples a second; text may be a fraction

_SECOND = 10**9
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Clock(NamedTuple):
    """A regular series' times. The rate is a fraction, so 30 Hz does not drift."""

    origin: int  # the time of sample 0
    samples: int  # taken in this many...
    seconds: int

    @classmethod
    def of(cls, rate: Rate, start: Time | None) -> "Clock":
        return cls(0 if start is None else nanoseconds(start), *exact_rate(rate).as_integer_ratio())

    @property
    def rate(self) -> Fraction:
        return Fraction(self.samples, self.seconds)

    def time_of(self, sample: int) -> np.datetime64:
        time = self.origin + sample * self.seconds * _SECOND // self.samples
        if not -(2**63) < time < 2**63:
            raise InputError(f"Sample {sample:,} would fall outside the years 1678 to 2261. Check the rate and start.")
        return np.datetime64(time, "ns")

    def position_of(self, time: int) -> Fraction:
        return Fraction((time - self.origin) * self.samples, self.seconds * _SECOND)


def first_sample_at(moment: Moment, clock: Clock | None, series: str) -> int:
    """The number of the first sample taken at or after a moment."""
    if isinstance(moment, bool | float):
        raise InputError(f"{moment!r} is neither a time nor a sample's number, which is a whole number.")
    if isinstance(moment, int | np.integer):
        return int(moment)
    time = nanoseconds(moment)
    if clock is None:
        raise InputError(
            f"Series {series!r} has no times. Give a sample's number, or build it with a rate and a start."
        )
    return math.ceil(clock.position_of(time))


def exact_rate(rate: Rate) -> Fraction:
    try:
        # This recovers the fraction that a float such as 1 / 300 stands for.
        fraction = Fraction(rate if isinstance(rate, str | Fraction) else float(rate)).limit_denominator(10**9)
    except (ValueError, TypeError, ArithmeticError):
        fraction = Fraction(0)
    if not 0 < fraction <= _SECOND:
        raise InputError(f"A rate is samples a second, above 0 and up to 1e9, such as 360 or 1/300; not {rate!r}.")
    return fraction


def nanoseconds(time: Time) -> int:
    try:
        if isinstance(time, np.datetime64):
            coarse = nanoseconds(time.astype("datetime64[us]").item())
            return coarse + int((time - time.astype("datetime64[us]")) // np.timedelta64(1, "ns"))
        parsed = time if isinstance(time, datetime) else datetime.fromisoformat(str(time).strip())
        elapsed = parsed.replace(tzinfo=parsed.tzinfo or UTC) - _EPOCH
        finer = re.search(r"[.,]\d{6}(\d{1,3})", str(time))  # digits that a datetime drops
        return elapsed // timedelta(microseconds=1) * 1000 + (int(finer[1].ljust(3, "0")) if finer else 0)
    except (ValueError, TypeError) as error:
        raise InputError(f"{time!r} is no time. Write it like 2010-09-01T07:30:00Z.") from error


def iso_text(time: np.datetime64) -> str:
    return np.datetime_as_string(time, unit="ns").rstrip("0").rstrip(".") + "Z"
