"""A stored window's mean and spread in float64, whatever its offset and scale."""

import math

from lumberyard._util.arrays import Floats
from lumberyard.compiled.jit import helper
from lumberyard.compiled.samples import LANES, Samples, first_lanes, read, read_one
from lumberyard.compiled.vectors import Vector, absolute, filled, load, total

_RESCALE = 2.0**600  # a power of two, so it changes no digit


@helper
def _sums(
    samples: Samples, position: int, length: int, scale: float, weights: Floats
) -> tuple[float, float, float, float, float]:
    """Return the origin, then the sums of the shifted samples, of their magnitudes, squares and weighted values."""
    origin = read_one(samples, position) * scale
    sums = sizes = squares = products = filled(0.0, LANES)
    for offset in range(0, length, LANES):
        values = first_lanes(read(samples, position + offset) * scale - origin, length - offset)
        sums += values
        sizes += absolute(values)
        squares += values * values
        products += values * load(weights, offset, LANES)
    return origin, total(sums), total(sizes), total(squares), total(products)


@helper
def window_stats(
    samples: Samples, position: int, length: int, weights: Floats
) -> tuple[float, float, float, float, float]:
    """Return a window's (scale, origin, mean, norm, dot product with `weights`).

    The last three describe the values `sample * scale - origin`. The origin is the window's first sample, so a large
    offset or an earlier spike costs no precision. The scale is 1 unless squares would overflow or vanish. The norm is
    that of the centred window: exactly 0 if it is flat, and NaN if a sample is not finite. `weights` must be padded to
    whole vectors.
    """
    scale = 1.0
    while True:
        origin, summed, size, squares, product = _sums(samples, position, length, scale, weights)
        if scale != 1.0 or size == 0.0 or 1e-120 < size < 1e120:
            break
        scale = _RESCALE if size < 1.0 else 1.0 / _RESCALE
    mean = summed / length
    return scale, origin, mean, math.sqrt(squares - summed * mean), product


@helper
def read_centred(samples: Samples, position: int, scale: float, origin: float, mean: float) -> Vector:
    """Return 16 samples, scaled and centred with the numbers from `window_stats`."""
    return read(samples, position) * scale - origin - mean
