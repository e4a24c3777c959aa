"""Checks of the numbers that users give as settings."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from lumberyard.errors import InputError

_NOT_NUMBERS = (bool, np.timedelta64)  # Python counts both as integers


def is_whole_number(value: Any) -> bool:
    """Return whether the value is a Python or NumPy integer. `True` and `2.0` are not."""
    return isinstance(value, Integral) and not isinstance(value, _NOT_NUMBERS)


def whole_number(name: str, value: Any, least: int = 1, most: int | None = None) -> int:
    """Return the value as a plain int, or raise an `InputError` that names the setting and its limits."""
    if is_whole_number(value) and least <= int(value) and (most is None or int(value) <= most):
        return int(value)
    limits = f", {least:,} or more" if most is None else f" from {least:,} to {most:,}"
    raise InputError(f"{name} must be a whole number{limits}, not {value!r}.")


def real_number(name: str, value: Any, least: float, most: float) -> float:
    """Return the value as a plain float, or raise an `InputError` that names the setting and its limits."""
    is_number = isinstance(value, Real) and not isinstance(value, _NOT_NUMBERS)
    if is_number and least <= value <= most:
        return float(value)
    raise InputError(f"{name} must be a number from {least:g} to {most:g}, not {value!r}.")
