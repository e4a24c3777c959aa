"""Z-normalisation, PAA and SAX."""

from functools import cache
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from lumberyard._util.arrays import Bytes, Floats, Ints
from lumberyard.errors import InputError

MAX_CARDINALITY = 256


def _as_series(values: ArrayLike) -> Floats:
    try:
        series = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"Series must be numbers, in rows of one length: {error}") from error
    if series.ndim == 0 or series.shape[-1] == 0:
        raise InputError(f"A series needs at least one sample, but the shape is {series.shape}.")
    return series


def znormalize(values: ArrayLike) -> Floats:
    """Return the series shifted and scaled to mean 0 and population standard deviation 1.

    A flat series becomes zeros, and one with NaN or infinity becomes all NaN.
    """
    series = _as_series(values)
    with np.errstate(invalid="ignore"):
        # Scaling by a power of two is exact, and keeps the squares of 1e200 or 1e-200 in range.
        series = np.ldexp(series, -np.frexp(np.abs(series).max(axis=-1, keepdims=True))[1])
        centred = series - series[..., :1]
        centred -= centred.mean(axis=-1, keepdims=True)
        deviation = np.sqrt(np.mean(centred**2, axis=-1, keepdims=True))
        return centred / np.where(deviation == 0, 1, deviation)


def segment_edges(length: int, segments: int) -> Ints:
    """Return where the PAA segments begin and end. Their lengths differ by one sample at most."""
    if not isinstance(segments, int | np.integer) or not 1 <= segments <= length:
        raise InputError(f"Choose from 1 to {length} segments for a series of {length} samples, not {segments}.")
    return np.arange(segments + 1) * length // segments


def paa(values: ArrayLike, segments: int) -> Floats:
    """Return the piecewise aggregate approximation, which is the mean of each segment."""
    series = _as_series(values)
    edges = segment_edges(series.shape[-1], segments)
    return np.add.reduceat(series, edges[:-1], axis=-1) / np.diff(edges)


@cache
def breakpoints(cardinality: int) -> Floats:
    """Return the values that cut a standard normal distribution into `cardinality` equally likely ranges."""
    if not isinstance(cardinality, int | np.integer) or not 1 <= cardinality <= MAX_CARDINALITY:
        raise InputError(f"A cardinality is a whole number from 1 to {MAX_CARDINALITY}, not {cardinality}.")
    cuts = np.array([NormalDist().inv_cdf(rank / cardinality) for rank in range(1, cardinality)])
    cuts.flags.writeable = False
    return cuts


def sax(values: ArrayLike, segments: int, cardinality: int) -> Bytes:
    """Return the SAX symbols of the z-normalised series' PAA.

    Symbol 0 is the lowest. A mean that lies on a breakpoint takes the higher symbol.
    """
    means = paa(znormalize(values), segments)
    if np.isnan(means).any():
        raise InputError("A series with NaN or infinity has no SAX word. Fill or drop those samples first.")
    return np.searchsorted(breakpoints(cardinality), means, side="right").astype(np.uint8)
