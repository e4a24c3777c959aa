"""The training series, and any queries, normalised or scaled into the arrays that the kernels compare."""

import math
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Floats, Singles
from lumberyard.compiled.jit import kernel
from lumberyard.compiled.samples import LANES, Samples, copy_as_samples, first_lanes
from lumberyard.compiled.vectors import filled, maximum, minimum, store, stored_as, total
from lumberyard.encoding.window_stats import read_centred, window_stats
from lumberyard.errors import InputError
from lumberyard.numerics.knn import Points, References
from lumberyard.search.execution.dtw import LARGEST_SINGLE

_LARGEST_RAW = 1e150  # its square fits float64
_LEVEL_ROWS = 256  # enough to find a typical value


class Units(NamedTuple):
    """Float32 copies hold `(value - level) * factor`, so that an offset or a scale does not use up their digits."""

    normalize: bool
    level: float = 0.0
    factor: float = 1.0


class TrainingSet:
    def __init__(self, values: Array, normalize: bool) -> None:
        self.count, self.length = values.shape
        self.units = Units(True) if normalize else _raw_units(values)
        self.points = self.prepare(values)
        self.references = References.of(self.points, dimensions=self.length, scale=self.units.factor)

    def prepare(self, values: Array) -> Points:
        """Return these series as points, z-normalised if the training set is, and zero-padded to whole vectors."""
        if not self.units.normalize and float(np.abs(values).max()) > _LARGEST_RAW:
            raise InputError(f"Values beyond {_LARGEST_RAW:g} cannot be compared raw. Scale them down, or normalise.")
        count = len(values)
        width = self.length + -self.length % LANES
        # The C library keeps one allocation for the next call. It would give several back, and fresh pages are slow.
        buffer = np.empty((3 * count, width), np.float32)
        points = Points(buffer[count:].reshape(count, -1).view(np.float64), buffer[:count], np.empty(count))
        _prepare(copy_as_samples(values), self.length, self.units, *points)
        return points


def _raw_units(values: Array) -> Units:
    level = float(np.median(values[:: -(-len(values) // _LEVEL_ROWS)]))
    spread = max(float(values.max()) - level, level - float(values.min()))
    return Units(False, level, 1 / max(spread, 1e-300) if spread else 1.0)


@kernel
def _prepare(samples: Samples, length: int, units: Units, exact: Floats, rough: Singles, squared_norms: Floats) -> None:
    count, width = exact.shape
    no_weights = np.zeros(width)
    for row in range(count):
        scale = factor = 1.0
        origin = mean = 0.0
        if units.normalize:
            scale, origin, mean, norm, _ = window_stats(samples, row * length, length, no_weights)
            factor = math.sqrt(length) / norm if norm else 0.0
        squares = filled(0.0, LANES)
        for offset in range(0, length, LANES):
            values = read_centred(samples, row * length + offset, scale, origin, mean) * factor
            clamped = minimum(maximum((values - units.level) * units.factor, -LARGEST_SINGLE), LARGEST_SINGLE)
            clamped = first_lanes(clamped, length - offset)
            store(exact, row * width + offset, first_lanes(values, length - offset))
            store(rough, row * width + offset, stored_as(clamped, rough))
            squares += clamped * clamped
        squared_norms[row] = total(squares)
