"""Checking that users' data is an array of numbers."""

from typing import Any

import numpy as np

from lumberyard._util.arrays import Array
from lumberyard.errors import InputError


def as_numbers(what: str, data: Any) -> Array:
    """Return the data as an array of one or two axes, with NaN for masked values. Errors call the data `what`."""
    try:
        values = np.asanyarray(data)
        if values.dtype.kind == "O" and not any(isinstance(item, str | bytes) for item in values.flat):
            values = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be numbers, in rows of one length: {error}") from error
    if values.dtype.kind not in "biuf" or values.dtype.itemsize > 8:
        raise InputError(f"{what} holds {values.dtype.name} values. Convert them to integers or float64 first.")
    if values.ndim not in (1, 2):
        raise InputError(f"{what} has shape {values.shape}. Give one series, or a matrix with one series a row.")
    if np.ma.is_masked(values):
        values = np.ma.filled(values.astype(np.promote_types(values.dtype, np.float32)), np.nan)
    return np.asarray(values)
