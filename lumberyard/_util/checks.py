"""Checks of the numbers that users give as settings."""

import math
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

from lumberyard.errors import InputError


def is_whole_number(value: Any) -> bool:
    """Return whether the value is a Python or NumPy integer. `True` and `2.0` are not."""
    # A NumPy timedelta counts as an Integral, but has no __index__.
    return isinstance(value, Integral) and not isinstance(value, bool) and hasattr(value, "__index__")


def is_number(value: Any) -> bool:
    """Return whether the value is a whole or real number. `True` is not."""
    return is_whole_number(value) if isinstance(value, Integral) else isinstance(value, Real)


def whole_number(name: str, value: Any, least: int = 1, most: int | None = None) -> int:
    """Return the value as a plain int, or raise an `InputError` that names the setting and its limits."""
    if is_whole_number(value) and least <= int(value) and (most is None or int(value) <= most):
        return int(value)
    limits = f", {least:,} or more" if most is None else f" from {least:,} to {most:,}"
    raise InputError(f"{name} must be a whole number{limits}, not {value!r}.")


def real_number(name: str, value: Any, least: float, most: float) -> float:
    """Return the value as a plain float, or raise an `InputError` that names the setting and its limits."""
    with suppress(OverflowError):  # an int may be too large for a float
        if is_number(value) and least <= float(value) <= most:
            return float(value)
    limits = f", {least:g} or more" if most == math.inf else f" from {least:g} to {most:g}"
    raise InputError(f"{name} must be a number{limits}, not {value!r}.")
