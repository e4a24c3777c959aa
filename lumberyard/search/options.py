"""The keywords of `Index.search`, checked once."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from lumberyard.errors import InputError
from lumberyard.times import Moment, duration_of
from lumberyard.timing import moments

DEFAULT_K = 10
DEFAULT_SCAN_LIMIT = 1000.0  # megabytes

Range = tuple[float | None, float | None]  # inclusive; None leaves that end open


@dataclass(frozen=True)
class Options:
    k: int | None = None
    radius: float | None = None
    min_correlation: float | None = None
    exclusion: int | None = None
    dtw: int | None = None
    normalize: bool = True
    level: Range | None = None
    amplitude: Range | None = None
    series: str | Iterable[str] | None = None
    since: Moment | None = None
    until: Moment | None = None
    every: Any = None  # samples, or the text of a duration
    channels: Sequence[str] | None = None
    lags: Sequence[int] | None = None
    exact: bool = True
    epsilon: float | None = None
    time_budget: float | None = None
    filter_pattern: bool = False
    scan_limit: float = DEFAULT_SCAN_LIMIT

    def __post_init__(self) -> None:
        """Values become plain numbers and tuples: NumPy's can overflow, and some are keys of a cache."""
        plain: dict[str, Any] = {"normalize": bool(self.normalize), "scan_limit": DEFAULT_SCAN_LIMIT}
        for name, value in vars(self).items():
            if value is None:
                continue
            if name in _NUMBERS:
                kind, low, high, expected = _NUMBERS[name]
                if not (_is_a(value, kind) and low <= _PLAIN[kind](value) <= high):
                    raise InputError(f"{name} must be {expected}, not {value!r}.")
                plain[name] = _PLAIN[kind](value)
            elif name in _LISTS:
                kind = _LISTS[name]
                items = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
                if not all(_is_a(item, kind) for item in items):
                    raise InputError(f"{name} must be {'names' if kind is str else 'whole numbers'}, not {value!r}.")
                plain[name] = tuple(map(_PLAIN[kind], items))
            elif name == "every":
                plain[name] = _period(value)
            elif name in ("level", "amplitude"):
                plain[name] = _closed_range(name, value)
            elif name in ("since", "until"):
                plain[name] = moments.plain(value)
        vars(self).update(plain)

    @property
    def most_matches(self) -> int | None:
        if self.k is None:
            return DEFAULT_K if self.radius is None and self.min_correlation is None else None
        return min(self.k, 1 << 48)

    def zone_for(self, length: int) -> int:
        return -(-length // 4) if self.exclusion is None else self.exclusion


_PLAIN: dict[type, type] = {str: str, Integral: int, Real: float}
_LISTS: dict[str, type] = {"series": str, "channels": str, "lags": Integral}
_NUMBERS: dict[str, tuple[type, float, float, str]] = {
    "k": (Integral, 1, math.inf, "a whole number, 1 or more"),
    "radius": (Real, 0, math.inf, "a distance, 0 or more"),
    "min_correlation": (Real, -1, 1, "a number from -1 to 1"),
    "exclusion": (Integral, 0, math.inf, "a whole number of samples, 0 or more"),
    "dtw": (Integral, 0, math.inf, "a whole number of samples, 0 or more"),
    "epsilon": (Real, 0, 1e6, "a number from 0 to a million, such as 0.1"),
    "scan_limit": (Real, 0, math.inf, "a number of megabytes, 0 or more"),
    "time_budget": (Real, 0, math.inf, "a number of seconds, 0 or more"),
}


def _is_a(value: Any, kind: type | tuple[type, ...]) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool | np.timedelta64)


def _period(value: Any) -> int | str:
    if _is_a(value, Integral) and value > 0:
        return int(value)
    if _is_a(value, Real) or str(value).isdigit() or duration_of(value).denominator > 1:
        raise InputError(f"every must be a whole number of samples, or a duration such as 1d; not {value!r}.")
    return f"{duration_of(value)}ns"


def _closed_range(name: str, value: Any) -> tuple[float, float]:
    try:
        low, high = value
        low, high = -math.inf if low is None else float(low), math.inf if high is None else float(high)
    except (TypeError, ValueError):
        low = high = math.nan
    if not low <= high:
        raise InputError(f"{name} must be a lowest and a highest value, such as (0.5, None); not {value!r}.")
    return low, high
