"""The signal processing that makes a pattern comparable with stored samples: resampling, and judging its band."""

from fractions import Fraction

import numpy as np

from lumberyard._util.arrays import Floats
from lumberyard.numerics.bandpass import Band

_SKIRT = 1.25  # a band-pass lets much through up to this factor beyond its corners


def resampled_length(length: int, ratio: Fraction) -> int:
    """Return how many samples span the same time as `length` do, at `ratio` times the rate."""
    return int((length - 1) * _simplified(ratio)) + 1


def resampled(values: Floats, ratio: Fraction) -> Floats:
    """Return the values at `ratio` times the rate, from the same first sample on, without aliasing."""
    from scipy.signal import resample_poly  # slow to import, and most searches do not need it

    up, down = _simplified(ratio).as_integer_ratio()
    level = values[0]  # taken out, since the filter's ripple would turn a large offset into noise
    changed = resample_poly(values - level, up, down, padtype="edge") + level
    return np.ascontiguousarray(changed[: resampled_length(len(values), ratio)])


def _simplified(ratio: Fraction) -> Fraction:
    return ratio.limit_denominator(1000) if ratio >= 1 else 1 / (1 / ratio).limit_denominator(1000)


def is_mostly_outside(values: Floats, band: Band, rate: Fraction, counts_level: bool) -> bool:
    """Whether a pattern, or most of its channels, has under half the energy in the band that filtered noise has.

    A short stretch of any signal leaks out of its band. Comparing with noise of the same length allows for that.
    """
    columns = np.atleast_2d(values.T)
    length = columns.shape[1]
    if not counts_level:
        columns = columns - columns.mean(axis=1, keepdims=True)
    peaks = np.abs(columns).max(axis=1, keepdims=True)
    columns = columns / np.where(peaks > 0, peaks, 1)

    size = 1 << (8 * length).bit_length()
    frequencies = np.fft.rfftfreq(size, 1 / float(rate))
    margin = frequencies[1] / 2  # so that even a very narrow band holds a frequency
    is_inside = (frequencies >= band[0] / _SKIRT - margin) & (frequencies <= band[1] * _SKIRT + margin)
    # The spectrum that a stretch of noise has on average is that of its autocorrelation, under a triangle.
    lags = np.minimum(np.arange(size), size - np.arange(size))
    noise = np.fft.rfft(np.fft.irfft(is_inside, size) * np.maximum(1 - lags / length, 0)).real
    expected_fraction = noise[is_inside].sum() / noise.sum()
    power = np.abs(np.fft.rfft(columns, size)) ** 2
    return bool(np.mean(power[:, is_inside].sum(axis=1) < 0.5 * expected_fraction * power.sum(axis=1)) >= 0.5)
