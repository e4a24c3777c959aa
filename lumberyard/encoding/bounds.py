"""Lower bounds on a window's distance, given the correlation of only a part of it.

Let a part of the z-normalised pattern hold the share e of its energy, once centred, and let r be its correlation
with the same part of a window. Whatever the rest of the window is, the whole correlation c obeys

    1 - max(c, 0)^2  >=  e * (1 - max(r, 0)^2)

The right side is the *misfit*. A bound is the distance between unit vectors with correlation c: sqrt(2 - 2c).
"""

import math

from lumberyard.compiled.jit import helper
from lumberyard.compiled.vectors import Vector, maximum, root


@helper
def bound_from_misfit(misfit: Vector) -> Vector:
    """Return the lower bound sqrt(2 - 2c) for each misfit, in a form that stays accurate when c is near 1."""
    misfit = maximum(misfit - 1e-6, 0.0)  # float32 rounding
    return root(misfit * 2.0 / (root(maximum(misfit * -1.0 + 1.0, 0.0)) + 1.0))


@helper
def least_part_correlation(cutoff: float, energy_fraction: float) -> float:
    """Return the least correlation of a part that leaves its window's bound within the cutoff; -1 if any will do."""
    correlation = 1.0 - cutoff * cutoff / 2.0
    misfit = 1.0 - correlation * correlation + 2e-6
    return math.sqrt(1.0 - misfit / energy_fraction) if correlation > 0.0 and misfit < energy_fraction else -1.0
