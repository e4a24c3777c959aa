"""An outline as one stored series, whose windows are all its rotations.

A turned shape has the same series from another start, so the rows are stored twice, end to end. The points follow,
for angles and pictures, with a NaN before each half of them so that no window holds any.
"""

import numpy as np

from lumberyard._util.arrays import Array, Singles
from lumberyard.domains.shapes.outlines import POINTS, STEPS, Outline

COLUMNS = 2
WINDOW = COLUMNS * STEPS
_TWICE = 2 * WINDOW
LENGTH = _TWICE + POINTS + 2

# This leaves more room between the columns' ranges than within either. So a window that begins in the middle of a
# row is farther from a pattern, sample for sample, than any rotation. More room would only blunt the tree.
_COLUMNS_APART = np.array([2, -2], np.float32)


def as_pattern(outline: Outline) -> Singles:
    return (outline.series + _COLUMNS_APART).ravel()


def as_samples(outline: Outline) -> Singles:
    # A sample holds two float16. If the points outnumbered the windows, every search would warn of missing data.
    packed = np.column_stack([outline.points.real, outline.points.imag]).astype("<f2").view("<f4")
    halves = np.insert(packed.reshape(2, -1), 0, np.nan, axis=1)
    return np.concatenate([np.tile(as_pattern(outline), 2), halves.ravel()])


def from_samples(samples: Array) -> Outline | None:
    """Return the outline that these `LENGTH` samples store, or None if they are something else."""
    halves = samples[_TWICE:].reshape(2, -1)
    if not (np.isnan(halves[:, 0]).all() and (samples[:WINDOW] == samples[WINDOW:_TWICE]).all()):
        return None
    points = halves[:, 1:].astype("<f4").ravel().view("<f2").astype(np.float64).view(np.complex128)
    return Outline(points, samples[:WINDOW].reshape(STEPS, COLUMNS) - _COLUMNS_APART)
