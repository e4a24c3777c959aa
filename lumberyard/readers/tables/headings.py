"""What columns' names say about them."""

import re
from collections.abc import Callable
from functools import lru_cache, wraps

from lumberyard._util.times import UNIT_WORDS, ZONE_LETTERS

_TIME_WORDS = (
    "date|time|datetime|timestamp|stamp|epoch|unix|unixtime|utc|gmt|local|timer|elapsed|ts|ds|"
    "datum|zeit|uhrzeit|zeitstempel|fecha|hora|heure|horodatage"
)
_SERIES = "series|series id|series name|unique id|item id|id|name|metric|variable|parameter|tag|symbol|ticker|key"
_SITES = "sensor|device|location|station|site|host|instance|channel|meter|machine|asset|patient|subject|store|entity"
_VALUES = "values?|val|y|v|reading|measurement|target|observation|state"
_SOURCES = (
    f"{_SITES}|tags|field|measurement|source|room|logger|node|server|probe|unit name|building|plant|pump|turbine|well|"
    "inverter|vehicle|city|country|region|instrument|equipment|topic|signal|sn|s n|mac|imei|uuid"
)
_POSITIONS = (
    "(sensor )?(depth|height|altitude|elevation)( (m|cm|mm|ft))?|lat|latitude|lon|lng|longitude|"
    "(level|layer) (#|no|nr|num|number)"
)
# These say how a row or a file came about, and may change while the sensor stays the same.
_CIRCUMSTANCES = (
    r"(.+ )?(status|state|quality|flags?|qc|notes?|comments?|remarks?|message|event|alarm|mode|day|weekday|month|"
    r"season|file|filename|version|firmware|run|batch|lot|session|export|job|request|test|record|row|result|table|"
    r"operator|user|shift|zone|timezone|tz)( (id|name|code|no|number))?"
)
_COUNTERS = r"|#|no|nr|index|row|record|position|sample|line|unnamed \d+( \d+)?"
_MAYBE_COUNTERS = (
    r"[xin]|idx|count|counter|(seq|sequence|rec|record|row|sample|scan|frame|point|line|step|entry|packet|reading)s?"
    r" ?(#|no|nr|num|number|index|count|counter)?"
)
_UNIT = (
    r"[(\[].*[)\]]|.{0,6}[/°%²³].{0,4}|[kmMGµ]?(V|A|W|Wh|Hz|Pa|m|g|s|l|bar)|[Vv]olts?|deg ?[CF]?|"
    r"UTC|GMT|[yYdDmM]{2}.*[dDmMsSyY]{2}|TS|-"
)
_ZONE = r"\b(?:Africa|America|Asia|Australia|Europe|Pacific|US)/[\w/]+|(?:GMT|UTC) ?[-+]\d\d?(:?\d\d)?"
_SUMMER_TIME_ZONES = {"WET WEST": "Europe/Lisbon", "CET CEST": "Europe/Brussels", "EET EEST": "Europe/Helsinki"}
_PARTS = ["year|yr|yy|yyyy", "month|mon|mo|mm", "day|dy|dd", "hour|hr|hh|hhmm", "minute|min|mn|mm", "second|sec|ss"]
_DIGITS = re.compile("[0-9]+")


def _whatever_its_numbers(test: Callable[[str], bool]) -> Callable[[str], bool]:
    """Judge only one of the headings that differ in their numbers alone, as a wide table's thousands mostly do."""
    cached = lru_cache(maxsize=1024)(test)
    return wraps(test)(lambda name: cached(_DIGITS.sub("0", name)))


@lru_cache(maxsize=1024)
def words_in(name: str) -> str:
    """Return the name's words in lower case, with a space between them."""
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


@_whatever_its_numbers
def is_time_heading(name: str) -> bool:
    """Return whether a heading is like "Date & Time", "time_ms" or "t [s]", and unlike "time_to_failure"."""
    words = words_in(re.sub(r"[(\[].*", "", name)).split()
    if words[:1] == ["t"]:
        return name == "t" or time_unit(name) is not None
    are_units = [word in UNIT_WORDS for word in words]
    is_bare_unit = words in (["seconds"], ["millis"], ["milliseconds"])
    others = " ".join(word for word, is_unit in zip(words, are_units, strict=True) if not is_unit)
    return is_bare_unit or bool(re.fullmatch(rf"(({_TIME_WORDS}) ?)+", others))


def time_unit(name: str) -> int | None:
    """Return the nanoseconds in the unit of time that a heading names, or None if it names none."""
    return next((UNIT_WORDS[word] for word in words_in(name).split() if word in UNIT_WORDS), None)


def zone_in(name: str) -> str | None:
    """Return the time zone that a heading names, as `--zone` would be given it, or None."""
    if match := re.search(_ZONE, name):
        return match[0]
    for abbreviations, zone in _SUMMER_TIME_ZONES.items():
        if abbreviations in words_in(name).upper():
            return zone
    zones = [word for word in words_in(name).upper().split() if word in ZONE_LETTERS and word != "Z"]
    return None if len(zones) != 1 else f"{ZONE_LETTERS[zones[0]]:+03}:00"


def date_order_in(name: str) -> str | None:
    """Return "day-first" or "month-first" if a heading has a pattern such as dd/mm/yy, and otherwise None."""
    match = re.search(r"(?i)\b(dd?\W?mm?|tt\W?mm|mm?\W?dd?)\W?(yy|jj)", name)
    if not match:
        return None
    return "month-first" if match[1][0] in "mM" else "day-first"


def is_unit(cell: str) -> bool:
    return bool(re.fullmatch(_UNIT, cell))


def time_parts(names: list[str], first: int = 0) -> list[int]:
    """Return the columns of a year, a month, a day and so on, as far as there are any, skipping `first` parts."""
    words = [words_in(name) for name in names]
    taken = list[int]()
    for part in _PARTS[first:]:
        column = next((at for at, word in enumerate(words) if re.fullmatch(part, word) and at not in taken), None)
        if column is None:
            break
        taken.append(column)
    return taken


def is_day_of_year(name: str) -> bool:
    return bool(re.fullmatch("doy|day of year|julian day|jday", words_in(name)))


def is_unnamed(name: str) -> bool:
    return bool(re.fullmatch(r"|unnamed \d+( \d+)?", words_in(name)))


def key_rank(name: str) -> int:
    """Return 2 if a column surely names series, 1 if it names where they were measured, and otherwise 0."""
    words = words_in(name)
    if re.fullmatch(_SERIES, words) or name == "_field":
        return 2
    return int(bool(re.fullmatch(rf"({_SITES})( (id|name))?", words)))


def is_value_heading(name: str) -> bool:
    return bool(re.fullmatch(_VALUES, words_in(name)))


@_whatever_its_numbers
def is_identifier(name: str) -> bool:
    """Return whether whole numbers under this heading would be ids. Flux numbers its groups in a column "table"."""
    ids = rf"(.+ )?(id|uid|serial( number| no)?)|id .+|table|s ?n|({_SOURCES}) ?(#|no|nr|num|number|code|id)"
    return bool(re.fullmatch(ids, words_in(name))) or key_rank(name) > 0


def names_source(name: str) -> bool:
    """Return whether the words under this heading say what was measured, or where."""
    is_source = is_identifier(name) or re.fullmatch(rf"(.+ )?({_SOURCES})( name)?", words_in(name))
    return bool(is_source) and not is_circumstance(name)


@_whatever_its_numbers
def is_position(name: str) -> bool:
    """Return whether a heading is like "Depth (m)" or "lat", and unlike "snow_depth", which is a measurement."""
    return bool(re.fullmatch(_POSITIONS, words_in(re.sub(r"[(\[].*", "", name))))


def is_circumstance(name: str) -> bool:
    return bool(re.fullmatch(_CIRCUMSTANCES, words_in(name)))


@_whatever_its_numbers
def is_counter_heading(name: str) -> bool:
    return bool(re.fullmatch(_COUNTERS, words_in(name)))


@_whatever_its_numbers
def may_be_counter_heading(name: str) -> bool:
    """Return whether the heading could be a row counter's or a measurement's, so that only the cells can tell."""
    return bool(re.fullmatch(_MAYBE_COUNTERS, words_in(name)))
