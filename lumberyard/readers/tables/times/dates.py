"""The strptime format that a written time has."""

import re
from functools import lru_cache

from lumberyard._util.times import ZONE_LETTERS

_ZEROS = str.maketrans("123456789", "0" * 9)
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_YEAR = r"(?P<year>\d{4}|\d\d)(?![\d:])"
# Each is tried once, in this order, and replaces what it finds. A list holds alternatives.
_CLOCKS = [
    (r"(?<![\d:])\d\d?:\d\d:\d\d(?P<fraction>\.\d+)?(?P<gap> ?)[AaPp][Mm]", "%I:%M:%S{fraction}{gap}%p"),
    (r"(?<![\d:])\d\d?:\d\d(?P<gap> ?)[AaPp][Mm]", "%I:%M{gap}%p"),
    (r"(?<=^\d{8}[T _:])\d{4}$", "%H%M"),
    (r"(?<![\d:])\d\d?:\d\d:\d\d(?P<fraction>\.\d+)?", "%H:%M:%S{fraction}"),
    (r"(?<![\d:])\d\d?:\d\d(?![.\d])", "%H:%M"),
    (r"(?<=\d{8}[T _])\d{6}(?P<fraction>\.\d+)?", "%H%M%S{fraction}"),
]
_DATES = [
    (r"^\d{4}(?P<gap>[-/.])\d\d?(?P=gap)\d\d?", "%Y{gap}%m{gap}%d"),
    (r"^\d{4}-\d\d$", "%Y-%m"),
    (r"^\d{8}(?=[T _:]%)", "%Y%m%d"),
    (rf"\b\d\d?(?P<gap>[/.]|-(?=\d\d?-\d{{4}}))\d\d?(?P=gap){_YEAR}", "{first}{gap}{second}{gap}{year}"),
    (rf"\b\d\d?(?P<gap>[-/ ]?){_MONTH}(?P=gap){_YEAR}", "%d{gap}%B{gap}{year}"),
    (rf"\b{_MONTH} \d\d?(?P<gap>,? )(?P<year>\d{{4}})", "%B %d{gap}{year}"),
]
_OFFSETS = [(r"(?:(?<=%[SMp])|(?<=[.369]f))(?P<gap> ?(UTC|GMT)?)[-+]\d\d(:?\d\d)?$", "{gap}%#z")]
_WEEKDAYS = [(r"^(Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*", "%A")]
_WHOLE = re.compile(rf"(%(\.[369]?f|#z|[A-Za-z])|[-/.:, T_])+(?P<zone>{'|'.join(ZONE_LETTERS)})?(%#z)?")
# A length of time as pandas writes it. The clock is added even to a negative number of days.
ELAPSED = r"(?P<days>-?\d+)\sdays?(?:,?\s\+?(?P<clock>\d\d?:\d\d:\d\d(?:\.\d+)?))?"
# Cells as `format_of` wants them: no end to an interval, one space between words, a point before a fraction.
TIDYING = {
    r"^(\d{4}-[^/]+)/\d{4}-.*$": r"${1}",
    r"\s+": " ",
    r"^([^ ]*\d[-/.:]\d.*?)( \([CEW]ES?T\))? (-|\u2013|to) \d+[-/.:]\d.*$": r"${1}",
    r"(:\d\d),(\d+)": r"${1}.${2}",
}


def shape_of(cell: str) -> str:
    """Return the cell with every digit a 0. A column has few such shapes, so results for them are worth caching."""
    return cell.translate(_ZEROS)


def format_of(cell: str, order: str) -> str | None:
    """Return the strptime format of a cell, or None if it is no time.

    `order` is "day-first" or "month-first", for dates that begin with neither a year nor a month's name.
    """
    return _format_of_shape(shape_of(cell), order)


@lru_cache(maxsize=4096)
def _format_of_shape(cell: str, order: str) -> str | None:
    for pattern, replacement in TIDYING.items():
        cell = re.sub(pattern, re.sub(r"\$\{(\d)\}", r"\\\1", replacement), cell)
    if "%" in cell:
        return None
    first, second = ("%d", "%m") if order == "day-first" else ("%m", "%d")
    for alternatives in (_CLOCKS, _OFFSETS, _WEEKDAYS, _DATES):
        for pattern, directives in alternatives:
            if match := re.search(pattern, cell):
                written = _filled_in(directives, match, first, second)
                cell = cell[: match.start()] + written + cell[match.end() :]
                break
    return cell if re.search("%[mBM]", cell) and _WHOLE.fullmatch(cell) else None


def _filled_in(directives: str, match: re.Match[str], first: str, second: str) -> str:
    """Return the directives with the separators, the year and the fraction of a second that were matched."""
    parts = {name: text or "" for name, text in match.groupdict().items()}
    if fraction := parts.get("fraction"):
        digits = len(fraction) - 1
        parts["fraction"] = f"%.{digits}f" if digits in (3, 6, 9) else "%.f"
    parts["year"] = "%Y" if len(parts.get("year", "")) == 4 else "%y"
    return directives.format(**parts, first=first, second=second)


def has_date(time_format: str) -> bool:
    return bool(re.search("%[YyFDs+c]", time_format))


def has_clock(time_format: str) -> bool:
    return bool(re.search("%[HIRT]", time_format))


def hours_east(time_format: str) -> int | None:
    """Return the hours east of UTC of the zone that the format names in letters, or None if it names none."""
    match = re.search(rf"(?<![%A-Y])({'|'.join(ZONE_LETTERS)})$|(?<=%[SM])Z$", time_format)
    return ZONE_LETTERS[match[0]] if match else None
