"""The gaps between a pattern's point and 16 codes or boxes at once. `kernels.py` says what those are.

*Gaps* between coordinates are whole multiples of `UNIT`, so that 16-bit arithmetic handles a group at once.
"""

import numpy as np

from lumberyard._util.arrays import Array, Codes
from lumberyard.compiled.jit import helper
from lumberyard.compiled.vectors import Vector, absolute, astype, every_other, load, maximum, minimum, paired_squares
from lumberyard.encoding.basis import COARSEST, TIER, UNIT
from lumberyard.tree.layout import GROUP_BYTES, in_group

_ROUNDING = COARSEST // 2 + 1  # the most that rounding a code and a point adds to one gap in the first tier
_RESIDUALS = in_group(0, TIER - 1)


@helper
def point_of(points: Array, phase: int, tier: int) -> Vector:
    return load(points, (phase * points.shape[1] + tier) * GROUP_BYTES, GROUP_BYTES)


@helper
def load_group(data: Codes, offset: int) -> Vector:
    return astype(load(data, offset, GROUP_BYTES), np.int16)


@helper
def load_boxes(data: Codes, offset: int) -> tuple[Vector, Vector]:
    """Return the low and the high corners of 16 boxes, in units, widened by the rounding."""
    low, high = load_group(data, offset), load_group(data, offset + GROUP_BYTES)
    return low * COARSEST - _ROUNDING, high * COARSEST + _ROUNDING


@helper
def box_gaps(low: Vector, high: Vector, point: Vector) -> Vector:
    """Return the squared distance from a point to each of 16 boxes."""
    return paired_squares(minimum(maximum(point, low), high) - point)


@helper
def tier_gaps(data: Codes, offset: int, grid: Array, tier: int, point: Vector) -> Vector:
    """Return the gaps in one tier of 16 codes, with their rounding still in them."""
    return load_group(data, offset) * load(grid, 2 * tier * GROUP_BYTES, GROUP_BYTES) - point


@helper
def residual_squares(gaps: Vector) -> Vector:
    """Return the squares of only the residuals' gaps."""
    residuals = astype(every_other(gaps, _RESIDUALS), np.int32)
    return residuals * residuals


@helper
def least_tier_gaps(data: Codes, offset: int, grid: Array, tier: int, point: Vector) -> tuple[Vector, Vector]:
    """Return, for 16 entries, the sum of the squared gaps in one tier's coordinates, and its residual's squared gap.

    Each gap is first shrunk by the most that rounding can have added to it.
    """
    roundings = load(grid, (2 * tier + 1) * GROUP_BYTES, GROUP_BYTES)
    gaps = maximum(absolute(tier_gaps(data, offset, grid, tier, point)) - roundings, 0)
    return paired_squares(gaps) - residual_squares(gaps), residual_squares(gaps)


@helper
def misfits(squared_gaps: Vector, energy_fraction: float) -> Vector:
    """Return the misfits, as `encoding/bounds.py` defines them, of entries at these squared distances from a part.

    Unit vectors whose squared distance is g correlate at r = 1 - g / 2, so 1 - r^2 = g * (1 - g / 4).
    """
    gaps = minimum(astype(squared_gaps, np.float32) * UNIT**2, 2.0)
    return gaps * (gaps * -0.25 + 1.0) * energy_fraction
