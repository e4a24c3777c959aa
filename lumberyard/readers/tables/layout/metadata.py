"""What the lines above a table, and the cells beside it, say about its times, its missing values and its source."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import pairwise

from lumberyard._util.times import SECOND, UNIT_WORDS, nanoseconds, zone_named
from lumberyard.errors import InputError
from lumberyard.readers.tables import headings
from lumberyard.readers.tables.cells import Kind, kind_of

_STEP = r"delta [xt]|d ?t|([xt] ?|time )?(inc|incr|increment)|(sample|sampling|time|scan) ?(interval|period|step)"
_RATE = r"(sample|sampling|scan) ?(rate|freq|frequency)|fs"
_START = r"start( date)?( ?time)?|t0"
_ZONE = r"time ?zone|tz|(utc|gmt) offset"
_MISSING = r"(.* )?(missing|no ?data|fill) (.*value|source data).*|no ?data|missing( data)?"
_AMOUNT = re.compile(r"(?P<number>[-+]?\d+[.,]?\d*(?:[eE][-+]?\d\d?\d?)?) ?(?P<unit>[^\d\s]*)")
_HERTZ = re.compile(r"(?P<prefix>[kKMG]?)(?i:hz|sa?/s|sps|samples/s)")
_PREFIXES = {"": 1, "k": 10**3, "K": 10**3, "M": 10**6, "G": 10**9}
_MOST_CELLS = 200  # of a row that are looked at


@dataclass
class Metadata:
    steps: set[Fraction] = field(default_factory=set)  # in seconds; several if the file contradicts itself
    start: str | None = None  # of the first sample, in ISO 8601
    zone: str | None = None
    missing: str | None = None
    labels: dict[str, str] = field(default_factory=dict)  # what identifies the source, such as a station's id


def read_metadata(rows: Sequence[Sequence[str]]) -> Metadata:
    """Return what these rows state. Of two entries for one thing, the later holds, as it is nearer to the data."""
    metadata = Metadata()
    date = ""
    has_offset = False
    for key, value in _entries(rows):
        words = headings.words_in(re.sub(r"[(\[].*", "", key))
        if not value or kind_of(value) is Kind.MISSING:
            continue
        if re.fullmatch(rf"({_STEP}|{_RATE})( \w{{1,3}})?", words):
            metadata.steps.update(filter(None, [_step(key, value, is_rate=bool(re.match(_RATE, words)))]))
        elif words in ("date", "start date") and re.fullmatch(r"\d{4}[-/.]\d\d[-/.]\d\d", value):
            date = value
        elif words == "time" or re.fullmatch(_START, words):
            is_clock = re.match(r"\d\d:\d\d", value)
            if is_clock or words != "time":  # a lone "Time" with a date may be when the file was saved
                metadata.start = _iso_time(f"{date} {value}" if is_clock else value) or metadata.start
        elif words == "utc offset seconds" and re.fullmatch(r"-?\d{1,5}", value):
            metadata.zone = _zone(str(int(value) / 3600))
            has_offset = True  # it is what the writer applied, whatever zone it names
        elif re.fullmatch(_ZONE, words) and not has_offset:
            metadata.zone = _zone(value) or metadata.zone
        elif re.fullmatch(_MISSING, headings.words_in(key)) and re.fullmatch(r"-?9{3,}([.,]\d*)?", value):
            metadata.missing = value
        elif headings.names_source(key) and " " not in key.strip().partition(" ")[2]:
            metadata.labels[key.strip("#: ")] = value
    return metadata


def _entries(rows: Sequence[Sequence[str]]) -> Iterator[tuple[str, str]]:
    """Yield each key with what may be its value: in the same cell, in the next cell, or in the cell below."""
    for row, below in pairwise([*rows, []]):
        cells = [cell for cell in row[:_MOST_CELLS] if cell]
        for cell in cells:
            if entry := re.fullmatch(r"(.*?[^\d\s])\s*[:=\t,;]\s*(\S.*)", cell[:300]):
                yield entry[1], entry[2]
        are_keys = len(cells) > 2 and all(kind_of(cell) is Kind.TEXT for cell in cells)
        if are_keys:
            yield from zip(row[:_MOST_CELLS], below, strict=False)
        elif len(cells) > 2 and (cells[2] in UNIT_WORDS or _HERTZ.fullmatch(cells[2])):
            yield cells[0], f"{cells[1]} {cells[2]}"
        elif cells:
            yield from ((cells[0], value) for value in dict.fromkeys(cells[1:]))


def _step(key: str, value: str, is_rate: bool) -> Fraction | None:
    """Return the seconds between samples, or None unless the number and its unit are beyond doubt."""
    amount = _AMOUNT.fullmatch(value)
    if not amount or re.fullmatch(r"[1-9]\d{0,2},\d{3}", amount["number"]):
        return None
    number = Fraction(amount["number"].replace(",", "."))
    in_key = re.search(r"[(\[](.*)[)\]]|[ _](\w?Hz|\w?s|sec|min|h)\W*$", key)
    unit = amount["unit"] or (in_key and (in_key[1] or in_key[2])) or ""
    if number <= 0:
        return None
    if is_rate and (hertz := _HERTZ.fullmatch(unit or "Hz")):
        return 1 / (number * _PREFIXES[hertz["prefix"]])
    if unit.lower() in UNIT_WORDS:
        return number * UNIT_WORDS[unit.lower()] / SECOND
    # Instruments write seconds. A bare whole number could as well be minutes or milliseconds.
    return None if unit or amount["number"].isdecimal() else number


def _iso_time(text: str) -> str | None:
    match = re.fullmatch(r"(\d{4})[-/.]([01]\d)[-/.]([0-3]\d)[ T](\d\d:\d\d(:\d\d([.,]\d+)?)?(Z|[-+][\d:]+)?)", text)
    if not match:
        return None
    time = f"{match[1]}-{match[2]}-{match[3]}T{match[4]}"
    try:
        nanoseconds(time)
    except InputError:
        return None
    return time


def _zone(text: str) -> str | None:
    """Return the zone as `--zone` would be given it. A number counts hours east of Greenwich."""
    if re.fullmatch(r"[-+]?1?\d(\.\d+)?", text):
        hours, minutes = divmod(round(abs(float(text)) * 60), 60)
        text = f"{'-' if text.startswith('-') else '+'}{hours:02}:{minutes:02}"
    try:
        zone_named(text)
    except InputError:
        return None
    return text
