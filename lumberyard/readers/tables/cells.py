"""What the text in a cell is, and the numbers in a column of text."""

import re
from collections.abc import Sequence
from enum import Enum
from functools import lru_cache

import numpy as np
import polars as pl

from lumberyard._util.arrays import Array, Floats
from lumberyard.readers.tables.times.dates import format_of, shape_of

_NO_VALUE = "na|n/a|n/e|nat|null|none|nil|missing|unknown|unavailable|undefined"
_MISSING = rf"(?i)^(|{_NO_VALUE}|n\.a\.?|[-+]?nan|(?-i:MM)|<na>|\\n|\?|\.|[-–—*]+|#\S*)$"  # noqa: RUF001
_GAPS = "[ '’\u00a0\u202f]"  # between thousands  # noqa: RUF001
_NUMBER = re.compile(rf"(?i)[-+−]?((\d+|\d{{1,3}}(([.,]|{_GAPS})\d{{3}})+)([.,]\d*)?(e[-+]?\d+)?|[.,]\d+|inf(inity)?)")  # noqa: RUF001
# A mark that is not followed by exactly three digits, or follows the other mark, cannot stand between thousands.
_DECIMAL = r"(?i)[{0}](\d{{1,2}}|\d{{4,}}|\d+e.*)$|([{1}]|^\D*0|\d{{4}})\d*[{0}]\d+$"
_PLAIN_NUMBERS = re.compile(r"(?ai)(?:(?>[-+]?\d+\.?\d*(?:e[-+]?\d+)?|nan)\0)+")
_CURRENCY = "[$€£¥₹]"
_AMOUNT = r"[-+−]?\d(?:[\d.,]*\d)?(?:[eE][-+]?\d+)?"  # noqa: RUF001
# Letters that touch a number must be a known unit, since ids such as 12b look the same.
_TOUCHING = rf"[%°‰][CF]?|{_CURRENCY}|[kMGmµn]?(?:V|A|W|Wh|Hz|Pa|g|s)|[kcm]?m|[kKMGT]i?B|hPa|m?bar|ppm|rpm|dBm?"
_QUANTITY = re.compile(rf"({_AMOUNT})(?:\s(?![AP]M$|days?$)([^\d\s.,;|-][^\s,;|]{{0,7}})|({_TOUCHING}))")
_PRICE = re.compile(rf"(-?)({_CURRENCY})\s?({_AMOUNT})")
_DECIMAL_PROOFS = {mark: re.compile(_DECIMAL.format(mark, other)) for mark, other in (".,", ",.")}


class Kind(Enum):
    EMPTY = "empty"
    MISSING = "missing"
    NUMBER = "number"
    TIME = "time"
    TEXT = "text"
    OTHER = "other"  # a typed column of lists or bytes


def kind_of(cell: str) -> Kind:
    return Kind.TEXT if len(cell) > 64 else _kind_of_shape(shape_of(cell))


@lru_cache(maxsize=4096)
def _kind_of_shape(cell: str) -> Kind:
    if not cell:
        return Kind.EMPTY
    if re.match(_MISSING, cell):
        return Kind.MISSING
    if _NUMBER.fullmatch(cell):
        return Kind.NUMBER
    return Kind.TIME if format_of(cell, "day-first") else Kind.TEXT


def are_plain_numbers(cells: Sequence[str]) -> bool:
    """Return whether there are numbers, and all cells that are not empty can be parsed as they are."""
    text = "\0".join(filter(None, cells)) + "\0"
    return bool(_PLAIN_NUMBERS.fullmatch(text) and re.search(r"\d", text))


def split_unit(cell: str) -> tuple[str, str] | None:
    """Return the number and the unit of a cell such as 21.5 °C, 40% or $3, or None for any other cell."""
    if match := _QUANTITY.fullmatch(cell):
        return match[1], match[2] or match[3]
    if match := _PRICE.fullmatch(cell):
        return match[1] + match[3], match[2]
    return None


def without_unit(cells: pl.Series, unit: str) -> pl.Series:
    escaped = pl.escape_regex(unit)
    return cells.str.replace(rf"(\d)\s*{escaped}\s*$|^\s*(-?){escaped}\s*(-?\d)", "${1}${2}${3}")


def decimal_mark(cells: Sequence[str]) -> str | None:
    """Return the decimal mark that these cells prove, or None if they prove none."""
    for mark, proof in _DECIMAL_PROOFS.items():
        if any(mark in cell and proof.search(cell) and kind_of(cell) is Kind.NUMBER for cell in cells):
            return mark
    return None


def is_missing(cells: pl.Series, markers: Sequence[str]) -> pl.Series:
    stripped = cells.str.strip_chars()
    return (stripped.str.contains(_MISSING) | stripped.is_in(markers)).fill_null(True)


def to_numbers(cells: pl.Series, mark: str | None, markers: Sequence[str]) -> tuple[Floats, Array | None]:
    """Return the numbers, with NaN for other cells; and a mask of the cells that cannot be read, or None if all can.

    Separators between thousands are taken only where the decimal `mark` is known.
    """
    numbers = cells.cast(pl.Float64, strict=False)
    is_left = numbers.is_null() & cells.is_not_null()
    if mark == ",":  # then a point stands between thousands
        is_left |= cells.str.contains(".", literal=True).fill_null(False)
    if not is_left.any():
        return numbers.to_numpy(), None
    left = cells.filter(is_left)
    rows = is_left.arg_true().to_numpy()
    text = left.str.strip_chars(' \t"').str.replace("−", "-", literal=True)  # noqa: RUF001
    if mark:
        other_mark = "." if mark == "," else ","
        between = f"(?:{re.escape(other_mark)}|{_GAPS})"
        is_grouped = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({between}\d{{3}})+({re.escape(mark)}\d*)?$")
        text = text.str.replace_all(between, "").zip_with(is_grouped, text) if is_grouped.any() else text
    parsed = (text.str.replace(",", ".", literal=True) if mark == "," else text).cast(pl.Float64, strict=False)
    values = numbers.to_numpy(writable=True)
    is_bad = np.zeros(len(cells), np.bool_)
    values[rows] = parsed.to_numpy()
    unread = parsed.is_null()
    is_bad[rows[unread.to_numpy()]] = ~is_missing(text.filter(unread), markers).to_numpy()
    return values, is_bad if is_bad.any() else None
