"""How windows are compared with one pattern, in a form that kernels can take.

A *bound* is a lower bound on the distance, divided by the metric's scale so that it fits float32.
"""

import math
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Floats
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.samples import LANES, Samples, as_samples
from lumberyard.compiled.vectors import Vector, absolute, at_most
from lumberyard.encoding.window_stats import window_stats
from lumberyard.errors import InputError
from lumberyard.search.request.options import Options, Range

MAX_WARPED_LENGTH = 1 << 16
MAX_NORMALIZED_BOUND = 2.001  # unit vectors are never farther apart
# A user's radius and ranges are widened by this fraction, to include a window whose figure was summed in another order.
ROUNDING = 1e-12
_LEVEL_ROUNDING = 1e-15  # the same for a mean, which may be huge beside the differences that matter
_FLOAT64 = np.dtype(np.float64)


class Metric(NamedTuple):
    normalized: Floats  # the z-normalised pattern, padded with zeros to whole vectors
    raw: Floats  # the pattern as it was given, padded alike
    level: float  # the pattern's mean
    norm: float  # the pattern's norm about that mean; 0 if it is flat
    scale: float  # sqrt(length) if normalised; if raw, a power of two near the norm
    is_raw: bool
    band: int  # of DTW; 0 is Euclidean
    filters_mean_std: bool
    mean_std_filter: tuple[float, float, float, float]  # a match's lowest and highest mean, then deviation
    min_correlation: float

    @property
    def samples(self) -> Samples:
        """The z-normalised pattern, for kernels that read stored samples."""
        return as_samples(self.normalized.view(np.uint8), _FLOAT64)


def metric_for(values: Floats, options: Options, min_correlation: float) -> Metric:
    length = len(values)
    raw = np.zeros(length + LANES)
    raw[:length] = values
    normalized, level, norm = normalize(as_samples(raw.view(np.uint8), _FLOAT64), raw)
    scale = math.sqrt(length)
    if not options.normalize:
        size = norm or abs(level) or 1.0
        scale = math.ldexp(1, math.frexp(min(max(size, 1e-300), 1e300))[1])
    band = min(options.band, length - 1) if norm else 0  # warping a constant changes nothing
    if band and length > MAX_WARPED_LENGTH:
        raise InputError(f"DTW takes patterns of up to {MAX_WARPED_LENGTH:,} samples. Shorten or resample this one.")
    return Metric(
        normalized=normalized,
        raw=raw,
        level=level,
        norm=norm,
        scale=scale,
        is_raw=not options.normalize,
        band=band,
        filters_mean_std=bool(options.level or options.amplitude),
        mean_std_filter=(*_widened(options.level, _LEVEL_ROUNDING), *_widened(options.amplitude, ROUNDING)),
        min_correlation=min_correlation,
    )


def _widened(ends: Range | None, fraction: float) -> tuple[float, float]:
    if ends is None:
        return -math.inf, math.inf
    low, high = np.array(ends, np.float64)
    return low * (1 - np.sign(low) * fraction), high * (1 + np.sign(high) * fraction)


@kernel
def normalize(samples: Samples, raw: Floats) -> tuple[Floats, float, float]:
    """Return the z-normalised values, their mean and their centred norm. `samples` is a view of `raw`."""
    length = len(raw) - LANES
    values = np.zeros(len(raw))
    scale, origin, mean, norm, _ = window_stats(samples, 0, length, raw)
    factor = math.sqrt(length) / norm if norm > 0.0 else 0.0
    for sample in range(length):
        values[sample] = (raw[sample] * scale - origin - mean) * factor
    return values, (origin + mean) / scale, norm / scale


@helper
def passes_mean_std_filter(metric: Metric, level: float, deviation: float) -> bool:
    """Whether a window with this exact mean and deviation may match. It may not if either is NaN."""
    lowest, highest, weakest, strongest = metric.mean_std_filter
    slack = deviation * _LEVEL_ROUNDING  # a mean near 0 is rounded at the size of the samples
    return lowest - slack <= level <= highest + slack and weakest <= deviation <= strongest


def target_of(metric: Metric, length: int) -> Floats:
    """Return the pattern in the units of bounds: centred, and divided by the scale."""
    return (metric.raw[:length] - metric.level if metric.is_raw else metric.normalized[:length]) / metric.scale


@helper
def cutoff_for(metric: Metric, radius: float) -> float:
    """Return a distance in the units of bounds, with room for rounding."""
    return radius / metric.scale * (1 + 1e-6) + 1e-6


@helper
def normalized_cutoff(metric: Metric, cutoff: float) -> float:
    """Return the largest z-normalised bound that a window within the cutoff can have.

    At correlation r, no level or amplitude brings a window nearer than `norm * sqrt(1 - max(r, 0)^2)`.
    """
    if metric.band or (metric.is_raw and not cutoff * metric.scale < metric.norm < 1e300):
        return MAX_NORMALIZED_BOUND
    if not metric.is_raw:
        return cutoff
    sine = cutoff * metric.scale / metric.norm
    return sine * math.sqrt(2 / (1 + math.sqrt(1 - sine * sine))) + 1e-6


def from_normalized_bounds(metric: Metric, bounds: Array) -> Array:
    """Return what bounds on the z-normalised distance prove under this metric. It inverts `normalized_cutoff`."""
    if metric.band or (metric.is_raw and not metric.norm < 1e300):
        return np.zeros_like(bounds)
    if not metric.is_raw:
        return bounds
    bounds = np.minimum(bounds, 1.414)
    return bounds * np.sqrt(1 - bounds * bounds / 4) * (metric.norm / metric.scale * (1 - 1e-6))


@helper
def fails_mean_std_filter(metric: Metric, levels: Vector, deviations: Vector, error: Vector) -> int:
    """Return a bit for each window that surely fails the filter, though both its figures may be off by `error`."""
    lowest, highest, weakest, strongest = metric.mean_std_filter
    margin = error + absolute(levels) * 1e-14 + 1e-300
    outside = at_most(levels + margin, lowest) | at_most(margin - levels, -highest)
    return outside | at_most(deviations + margin, weakest) | at_most(margin - deviations, -strongest)
