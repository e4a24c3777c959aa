"""The intervals that hold the means and the norms of a group's windows.

Under the normalised distance a window is `(samples - mean) / norm`. Under the raw distance its mean counts as 0 and its
norm as 1. The intervals are wide enough to allow for all rounding of the samples too, so tests need no other slack.
"""

import math

import numpy as np

from lumberyard._util.arrays import Singles
from lumberyard.compiled.jit import helper
from lumberyard.compiled.samples import LANES
from lumberyard.compiled.vectors import Vector, absolute, astype, at_most, filled, load, maximum, minimum, root
from lumberyard.search.engines.warped.pieces import BLOCK_ENERGIES, BLOCK_MEANS, BLOCK_SAMPLES, Layout, Units
from lumberyard.search.execution.dtw import LARGEST_SINGLE
from lumberyard.search.execution.metric import Metric, fails_mean_std_filter

Spread = tuple[Vector, Vector, Vector, Vector]  # of some groups: the lowest and highest mean, and then norm

_ROUNDING = 2.0**-24
_UNDERFLOW = 1e-15  # differences below this may vanish when they are squared
_TRUSTED = LARGEST_SINGLE / 10  # a group that reaches this may have clamped samples


@helper
def spread_of(metric: Metric, units: Units, layout: Layout, column: int, room: Singles) -> tuple[Spread, int]:
    """Return the spread of 16 groups, and a bit for each that surely fails the filter of levels and amplitudes."""
    length = layout.length
    origin = load(room, BLOCK_MEANS * layout.stride + column + length // layout.size // 2, LANES)
    low_sum, high_sum, low_energy, high_energy, squares = _sums_about(origin, layout, column, room)

    summing_error = (length // layout.size + 4 * layout.size + 16) * 4 * _ROUNDING  # relative to `squares`
    norm = root(squares)
    magnitude = absolute(origin) + norm
    sample_error = magnitude * ((layout.size + 8) * _ROUNDING) + _UNDERFLOW  # also that of a block's mean
    energy_error = squares * summing_error + sample_error * (norm + sample_error * length**0.5) * (4 * length**0.5)
    mean_error = norm * (summing_error / math.sqrt(length)) + sample_error * 8.0
    low_mean = origin + low_sum * (1.0 / length) - mean_error
    high_mean = origin + high_sum * (1.0 / length) + mean_error
    low_norm = root(maximum(low_energy - energy_error, 0.0))
    high_norm = root(high_energy + energy_error)

    failing = 0
    if metric.filters_mean_std:
        spread = low_mean, high_mean, low_norm, high_norm
        failing = _fails_filter(metric, units, length, spread) & at_most(magnitude, _TRUSTED)
    if metric.is_raw:  # here clamping only shortens a distance
        ones = filled(np.float32(1), LANES)
        slack = sample_error * 8.0 + 8 * _ROUNDING
        return (slack * -1.0, slack, ones, ones), failing
    distrust = maximum(magnitude - _TRUSTED, 0.0) * 10.0  # puts every sample within the interval of the mean
    return (low_mean - distrust, high_mean + distrust, low_norm, high_norm), failing


@helper
def _sums_about(
    origin: Vector, layout: Layout, column: int, room: Singles
) -> tuple[Vector, Vector, Vector, Vector, Vector]:
    """Return the lowest and highest sum of a group's windows, the same of their energies, and its stretch's squares.

    Sums and squares are about the origin. They use no sample outside the stretch, so a spike nearby costs no precision.
    """
    length = layout.length
    size = layout.size
    stride = layout.stride
    blocks, left_over = divmod(length, size)
    sums = squares = energies = filled(np.float32(0), LANES)
    for block in range(column, column + blocks):
        mean = load(room, BLOCK_MEANS * stride + block, LANES) - origin
        sums += mean
        squares += mean * mean
        energies += load(room, BLOCK_ENERGIES * stride + block, LANES)
    sums = sums * size
    squares = squares * size + energies
    for sample in range(left_over):
        entering = load(room, (BLOCK_SAMPLES + sample) * stride + column + blocks, LANES) - origin
        sums += entering
        squares += entering * entering

    all_squares = squares
    low_sum = high_sum = sums
    low_energy = high_energy = squares - sums * (sums * (1.0 / length))
    for step in range(size - 1):
        sample = left_over + step
        at = (BLOCK_SAMPLES + (sample & size - 1)) * stride + column + blocks + (sample >= size)
        entering = load(room, at, LANES) - origin
        leaving = load(room, (BLOCK_SAMPLES + step) * stride + column, LANES) - origin
        sums += entering - leaving
        squares += (entering - leaving) * (entering + leaving)
        all_squares += entering * entering
        energy = squares - sums * (sums * (1.0 / length))
        low_sum = minimum(low_sum, sums)
        high_sum = maximum(high_sum, sums)
        low_energy = minimum(low_energy, energy)
        high_energy = maximum(high_energy, energy)
    return low_sum, high_sum, low_energy, high_energy, all_squares


@helper
def _fails_filter(metric: Metric, units: Units, length: int, spread: Spread) -> int:
    low_mean, high_mean, low_norm, high_norm = spread
    half = 0.5 / units[1]
    levels = astype(low_mean + high_mean, np.float64) * half + units[0]
    deviations = astype(low_norm + high_norm, np.float64) * (half / math.sqrt(length))
    error = maximum(high_mean - low_mean, (high_norm - low_norm) * (1.0 / math.sqrt(length)))
    return fails_mean_std_filter(metric, levels, deviations, astype(error, np.float64) * (1.25 * half))


@helper
def gains_of(spread: Spread) -> Spread:
    """Return the spread with its norms inverted. A window that may be flat has a huge gain, and so is never pruned."""
    low_mean, high_mean, low_norm, high_norm = spread
    ones = filled(np.float32(1), LANES)
    return low_mean, high_mean, ones / high_norm, ones / maximum(low_norm, _UNDERFLOW**2)


@helper
def normalized_range(low: Vector, high: Vector, gains: Spread) -> tuple[Vector, Vector]:
    """Return the least that one sample may become in any of a group's windows, and the most that another may."""
    low_mean, high_mean, low_gain, high_gain = gains
    low = low - high_mean
    high = high - low_mean
    return minimum(low * low_gain, low * high_gain), maximum(high * low_gain, high * high_gain)
