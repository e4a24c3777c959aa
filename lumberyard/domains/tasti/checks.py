"""Checks of the settings and functions that users give to TASTI's queries."""

from numbers import Real
from typing import Any

import numpy as np

from lumberyard.errors import InputError


def as_share(name: str, value: Any, *, may_be_one: bool = False) -> float:
    if not isinstance(value, Real) or not (0 < float(value) < 1 or (may_be_one and value == 1)):
        raise InputError(f"{name} must lie between 0 and 1, such as 0.95, not {value!r}.")
    return float(value)


def check_function(name: str, value: Any) -> None:
    if not callable(value):
        raise InputError(f"{name} must be a function of a label, such as lambda label: label == 'V', not {value!r}.")


def as_error(value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise InputError(f"error must be a number, 0 or more, in the units of the score, not {value!r}.")
    return float(value)


def as_bounds(value: Any) -> tuple[float, float]:
    try:
        low, high = map(float, value)
    except (TypeError, ValueError):
        low = high = np.nan
    if not 0 < high - low < np.inf:
        raise InputError(f"bounds must be the lowest and the highest possible score, such as (0, 1), not {value!r}.")
    return low, high
