"""How windows are compared with one pattern, in a form that kernels can take.

A *bound* is a lower bound on the distance, divided by the metric's scale so that it fits float32.
"""

import math
from typing import NamedTuple

import numpy as np

from lumberyard.arrays import Array, Floats
from lumberyard.compiled.jit import helper
from lumberyard.compiled.vectors import Vector, absolute, at_most
from lumberyard.errors import InputError
from lumberyard.search.options import Options
from lumberyard.search.pattern import Pattern

MAX_WARPED_LENGTH = 1 << 16
ANY_SHAPE = 2.001  # unit vectors are never farther apart
_OPEN = (-math.inf, math.inf)


class Metric(NamedTuple):
    normalized: Floats  # the pattern, padded
    raw: Floats
    level: float  # its mean
    norm: float  # about that mean
    scale: float  # sqrt(length) if normalised; if raw, a power of two near the norm
    is_raw: bool
    band: int  # of DTW; 0 is Euclidean
    is_gated: bool
    gate: tuple[float, float, float, float]  # a match's lowest and highest mean, then deviation
    min_correlation: float


def metric_for(pattern: Pattern, options: Options, min_correlation: float) -> Metric:
    is_raw, scale = not options.normalize, math.sqrt(pattern.length)
    if is_raw:
        size = pattern.norm or abs(pattern.level) or 1.0
        scale = math.ldexp(1, math.frexp(min(max(size, 1e-300), 1e300))[1])
    # Warping a constant changes nothing.
    band = min(options.dtw or 0, pattern.length - 1) if pattern.norm else 0
    if band and pattern.length > MAX_WARPED_LENGTH:
        raise InputError(f"DTW takes patterns of up to {MAX_WARPED_LENGTH:,} samples. Shorten or resample this one.")
    gate = (*(options.level or _OPEN), *(options.amplitude or _OPEN))
    is_gated = bool(options.level or options.amplitude)
    return Metric(
        pattern.padded, pattern.raw, pattern.level, pattern.norm, scale, is_raw, band, is_gated, gate, min_correlation  # type: ignore[arg-type]
    )  # fmt: skip


def target_of(metric: Metric, length: int) -> Floats:
    """The pattern in the units of bounds: centred, and divided by the scale."""
    return (metric.raw[:length] - metric.level if metric.is_raw else metric.normalized[:length]) / metric.scale


def shape_cutoff(metric: Metric, cutoff: float) -> float:
    """The largest z-normalised bound that a window within the cutoff can have.

    At correlation r, no level or amplitude brings a window nearer than `norm * sqrt(1 - max(r, 0)^2)`.
    """
    if metric.band or (metric.is_raw and not cutoff * metric.scale < metric.norm < 1e300):
        return ANY_SHAPE
    if not metric.is_raw:
        return cutoff
    sine = cutoff * metric.scale / metric.norm
    return sine * math.sqrt(2 / (1 + math.sqrt(1 - sine * sine))) + 1e-6


def from_shape_bounds(metric: Metric, bounds: Array) -> Array:
    """The inverse of `shape_cutoff`: what z-normalised bounds prove under this metric."""
    if metric.band or (metric.is_raw and not metric.norm < 1e300):
        return np.zeros_like(bounds)
    if not metric.is_raw:
        return bounds
    bounds = np.minimum(bounds, 1.414)
    return bounds * np.sqrt(1 - bounds * bounds / 4) * (metric.norm / metric.scale * (1 - 1e-6))


@helper
def fails_gate(metric: Metric, levels: Vector, deviations: Vector, error: Vector) -> int:
    """A bit for each window that is surely outside the gate, though both figures may be off by `error`."""
    lowest, highest, weakest, strongest = metric.gate
    margin = error + absolute(levels) * 1e-14 + 1e-300
    outside = at_most(levels + margin, lowest) | at_most(margin - levels, -highest)
    return outside | at_most(deviations + margin, weakest) | at_most(margin - deviations, -strongest)
