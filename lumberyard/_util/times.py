"""Times, durations and rates as users write them. Inside, times are UTC, in whole nanoseconds since 1970."""

import re
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from fractions import Fraction
from zoneinfo import ZoneInfo

import numpy as np

from lumberyard._util.arrays import Array
from lumberyard.errors import InputError

Time = str | date | np.datetime64  # text is ISO 8601
Moment = Time | int  # a time, or a sample's number: see timing/moments.py
Rate = float | Fraction | str  # samples a second; text may be a fraction
Duration = float | str | timedelta | np.timedelta64  # seconds, or text such as 15min

SECOND = 10**9
DAY = 86_400 * SECOND
UNITS = {"d": DAY, "h": 3600 * SECOND, "min": 60 * SECOND, "s": SECOND, "ms": 10**6, "us": 1000, "ns": 1}
UNIT_WORDS = {
    **UNITS,
    **dict.fromkeys(("day", "days"), DAY),
    **dict.fromkeys(("hr", "hour", "hours"), UNITS["h"]),
    **dict.fromkeys(("minute", "minutes"), UNITS["min"]),
    **dict.fromkeys(("sec", "secs", "second", "seconds"), SECOND),
    **dict.fromkeys(("msec", "millis", "milliseconds"), UNITS["ms"]),
    **dict.fromkeys(("µs", "micros", "microseconds"), UNITS["us"]),
    **dict.fromkeys(("nanos", "nanoseconds"), 1),
}
# Hours east of Greenwich. CST, IST and BST are left out, since each names several zones.
ZONE_LETTERS = {
    "Z": 0, "UTC": 0, "GMT": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11,
    "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
}  # fmt: skip
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def exact_rate(rate: Rate) -> Fraction:
    """Return a sampling rate as a fraction, or raise an `InputError`."""
    try:
        # This recovers the fraction that a float such as 1 / 300 stands for.
        fraction = Fraction(rate if isinstance(rate, str | Fraction) else float(rate)).limit_denominator(SECOND)
    except (ValueError, TypeError, ArithmeticError):
        fraction = Fraction(0)
    if not 0 < fraction <= SECOND:
        raise InputError(f"A rate is samples a second, above 0 and up to 1e9, such as 360 or 1/300; not {rate!r}.")
    return 1 / (1 / fraction).limit_denominator(SECOND)  # so that a clock's products fit 64 bits


def nanoseconds(time: Time, zone: tzinfo | None = None) -> int:
    """Return a time in nanoseconds since 1970. `zone` applies if the time has none; a `datetime64` is always UTC."""
    try:
        if isinstance(time, np.datetime64):
            coarse = nanoseconds(time.astype("datetime64[us]").item())
            return coarse + int((time - time.astype("datetime64[us]")) // np.timedelta64(1, "ns"))
        parsed = time if isinstance(time, datetime) else datetime.fromisoformat(str(time).strip())
        elapsed = parsed.replace(tzinfo=parsed.tzinfo or zone or UTC) - _EPOCH
        finer = re.search(r"[.,]\d{6}(\d{1,3})", str(time))  # digits that a datetime drops
        return elapsed // timedelta(microseconds=1) * 1000 + (int(finer[1].ljust(3, "0")) if finer else 0)
    except (ValueError, TypeError) as error:
        raise InputError(f"{time!r} is no time. Write it like 2010-09-01T07:30:00Z.") from error


def duration_of(duration: Duration) -> Fraction:
    """Return a duration in nanoseconds, or raise an `InputError`."""
    length = Fraction(0)
    if isinstance(duration, timedelta | np.timedelta64):
        length = Fraction(int(np.timedelta64(duration).astype("timedelta64[ns]").astype(np.int64)))
    elif match := re.fullmatch(r"(\d*\.?\d+(?:e-?\d\d?|/[1-9]\d*)?) *(\w*)", str(duration).strip().lower()):
        number, unit = match.groups()
        numerator, _, denominator = number.partition("/")
        length = Fraction(numerator) / int(denominator or 1) * UNIT_WORDS.get(unit or "s", 0)
    if not 1 <= length <= SECOND * SECOND:
        raise InputError(f"{duration!r} is no length of time. Write it like 20ms, 30s, 15min, 2h or 7d.")
    return length


def time_ago(age: Duration) -> datetime:
    """Return the time that lies this long before now. A bare number is refused, since 30 would be 30 seconds."""
    if not isinstance(age, timedelta | np.timedelta64) and not str(age).strip()[-1:].isalpha():
        raise InputError(f"An age needs a unit. Write {age}d for days, {age}h for hours or {age}s for seconds.")
    return datetime.now(UTC) - timedelta(microseconds=duration_of(age) // 1000)


def zone_named(name: str) -> tzinfo:
    """Return the time zone that a name of the tz database, an abbreviation or a fixed offset stands for."""
    if match := re.fullmatch(r"(?:UTC|GMT)? ?([+-])([01]?\d):?([0-5]\d)?", name):
        sign, hours, minutes = match.groups()
        offset = timedelta(hours=int(hours), minutes=int(minutes or 0))
        return timezone(-offset if sign == "-" else offset)
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError) as error:
        if name in ZONE_LETTERS:
            return timezone(timedelta(hours=ZONE_LETTERS[name]))
        raise InputError(f"{name!r} is no time zone. Write it like Europe/Berlin or +01:00.") from error


def iso_text(time: np.datetime64 | int) -> str:
    """Return a time, or nanoseconds since 1970, as ISO 8601 text in UTC."""
    if not isinstance(time, np.datetime64):
        time = np.datetime64(int(time), "ns")
    return _shortened_utc(np.datetime_as_string(time, unit="ns"))


def iso_texts(times: Array) -> list[str | None]:
    """Return the `iso_text` of each time, or None for NaT. This is several times as fast as a call for each."""
    texts = np.datetime_as_string(times, unit="ns").tolist()
    return [None if text == "NaT" else _shortened_utc(text) for text in texts]


def _shortened_utc(text: str) -> str:
    return text.rstrip("0").rstrip(".") + "Z"


def duration_text(length: Fraction | int) -> str:
    """Return nanoseconds as text that `duration_of` reads, in the largest unit that divides them."""
    for unit, size in UNITS.items():
        if length % size == 0 and (size >= SECOND or length < 1000 * size):
            return f"{length // size}{unit}"
    seconds = Fraction(length, SECOND)
    return f"{seconds}s" if seconds.numerator == 1 else f"{float(seconds):.9g}s"
