"""A pattern and what is asked about it, checked once."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lumberyard.arrays import Floats
from lumberyard.compiled.jit import kernel
from lumberyard.compiled.samples import DTYPES, LANES, Samples
from lumberyard.encoding.moments import moments
from lumberyard.errors import InputError
from lumberyard.series import MIN_LENGTH

DEFAULT_K = 10
MAX_LENGTH = 1 << 20
_FLOAT64 = DTYPES.index(np.dtype(np.float64))


@dataclass(frozen=True)
class Options:
    """The keywords of `Index.search`."""

    k: int | None = None
    radius: float | None = None
    min_correlation: float | None = None
    exact: bool = True
    exclusion: int | None = None

    def __post_init__(self) -> None:
        _check("k", self.k, Integral, 1, math.inf, "a whole number, 1 or more")
        _check("radius", self.radius, Real, 0, math.inf, "a distance, 0 or more")
        _check("min_correlation", self.min_correlation, Real, -1, 1, "a number from -1 to 1")
        _check("exclusion", self.exclusion, Integral, 0, math.inf, "a whole number of samples, 0 or more")

    @property
    def most_matches(self) -> int | None:
        if self.k is None:
            return DEFAULT_K if self.radius is None and self.min_correlation is None else None
        return int(min(self.k, 1 << 48))


def _check(name: str, value: Any, kind: type, low: float, high: float, expected: str) -> None:
    is_number = isinstance(value, kind) and not isinstance(value, bool)
    if value is not None and not (is_number and low <= value <= high):
        raise InputError(f"{name} must be {expected}, not {value!r}.")


class Pattern:
    """A z-normalised pattern, padded to whole vectors."""

    def __init__(self, values: ArrayLike) -> None:
        given = _as_pattern(values)
        self.length = len(given)
        self.padded = np.zeros(self.length + LANES)
        self.values = self.padded[: self.length]
        self.values[:] = given
        data = self.padded.view(np.uint8)
        data.flags.writeable = False
        self.samples: Samples = (data, _FLOAT64, 8)
        norm = _normalize(self.samples, self.padded, self.length)
        if math.isnan(norm):
            first = int(np.flatnonzero(~np.isfinite(given))[0])
            raise InputError(f"The pattern has {given[first]} at sample {first}. Fill it in, or cut the pattern there.")
        self.is_flat = norm == 0


def _as_pattern(values: ArrayLike) -> Floats:
    try:
        given = np.asanyarray(values)
        if given.dtype.kind not in "biufO":
            raise TypeError(f"it holds {given.dtype.name}")
        given = given.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"A pattern must be a row of real numbers: {error}.") from error
    if isinstance(given, np.ma.MaskedArray):
        given = given.filled(np.nan)
    if given.ndim == 0 or given.size != max(given.shape):
        raise InputError(f"A pattern is one row of samples, not shape {given.shape}. For several, use search_many.")
    if not MIN_LENGTH <= given.size <= MAX_LENGTH:
        raise InputError(f"A pattern has from {MIN_LENGTH} to {MAX_LENGTH:,} samples, but this has {given.size:,}.")
    return given.ravel()


@kernel
def _normalize(samples: Samples, values: Floats, length: int) -> float:
    """Z-normalise `values`, which `samples` is a view of. Returns 0 if they are flat, NaN if not finite."""
    scale, origin, mean, norm, _ = moments(samples, 0, length, values)
    factor = math.sqrt(length) / norm if norm > 0.0 else 0.0
    for sample in range(length):
        values[sample] = (values[sample] * scale - origin - mean) * factor
    return norm
