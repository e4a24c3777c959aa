"""An RMI's first stage, the root: a model of the keys' cumulative distribution function (CDF).

A root lays the keys along an axis, cuts the axis into equal pieces, and is linear in each piece. A ReLU network of one
input is piecewise linear too, so it is tabulated in the same form. Every step is monotone, which the experts' error
bounds rely on.
"""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from lumberyard._util.arrays import Array, Floats, Ints
from lumberyard._util.extras import import_extra
from lumberyard.compiled.jit import helper, kernel
from lumberyard.errors import InputError
from lumberyard.learned.network import Network
from lumberyard.learned.numeric_keys import DTYPES, FLOAT, as_keys, float_of, ordinal_of
from lumberyard.learned.saving import Arrays

# An axis measures a key's distance from its low end: in ordinals (see `ordinal_of`), in their logarithm, or in value.
ORDINALS, LOGARITHM, VALUES = range(3)
Axis = tuple[int, int, int, int]  # the keys' kind, the measure, and the bits of the keys at its ends

CDF_BITS = 32
_FULL_CDF = 2**CDF_BITS - 1
_PIECE_BITS = 30  # of the fixed-point position within a piece
_ONE = 1023 << 52  # the bits of 1.0
_TRIMS = (0, 0.001, 0.05)  # shares of the keys to leave off each end of the axis, as outliers
_TRAINING_KEYS = 2000


class Root(NamedTuple):
    axis: Axis
    scale: float  # from distances along the axis to fixed-point pieces
    knots: Array  # the CDF at the pieces' ends, as uint32

    @classmethod
    def along(cls, axis: Axis, knots: Array) -> Self:
        return cls(axis, ((len(knots) - 1) << _PIECE_BITS) / _length(axis), knots)

    @property
    def nbytes(self) -> int:
        return 8 * (len(self.axis) + 1) + self.knots.nbytes

    def to_arrays(self) -> Arrays:
        kind, measure, low, high = self.axis
        ends = np.array([low, high], np.int64).view(DTYPES[kind])
        return {"measure": np.array(measure, np.int64), "ends": ends, "knots": self.knots}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        ends = as_keys(arrays["ends"])
        knots = arrays["knots"].astype(np.uint32).ravel()
        low, high = ends.view(np.int64).tolist()
        axis = (DTYPES.index(ends.dtype), int(arrays["measure"].item()), low, high)
        if not _is_usable(axis) or len(knots) < 2 or (knots[1:] < knots[:-1]).any():
            raise InputError("These arrays make no root that keeps keys in order. Give what to_arrays returned.")
        return cls.along(axis, knots)


def linear_roots(sample: Array, pieces: int) -> Iterator[Root]:
    """Yield a root that interpolates the sorted sample's own CDF, for each axis that might suit the keys."""
    kind = DTYPES.index(sample.dtype)
    bits = sample.view(np.int64)
    for trim in sorted({int(share * len(bits)) for share in _TRIMS}):
        for measure in (ORDINALS, LOGARITHM, VALUES):
            axis = (kind, measure, int(bits[trim]), int(bits[-1 - trim]))
            if _is_usable(axis):
                below = np.searchsorted(_distances(bits, axis), np.linspace(0, _length(axis), pieces + 1))
                below[-1] = len(bits)
                yield Root.along(axis, _as_knots(below / len(bits)))


def network_root(sample: Array, axis: Axis, pieces: int, hidden: Sequence[int], seed: int) -> Root:
    """Return a root whose knots are the outputs of a network that was trained on the sample's CDF."""
    regressor = import_extra("sklearn.neural_network", "learned").MLPRegressor
    inputs = _distances(sample.view(np.int64), axis) / _length(axis) * 2 - 1
    rows = np.linspace(0, len(sample) - 1, _TRAINING_KEYS).astype(np.int64)
    trainer = regressor(hidden_layer_sizes=tuple(hidden), solver="lbfgs", max_iter=300, tol=1e-7, random_state=seed)
    with warnings.catch_warnings():  # a rough fit costs only speed
        warnings.simplefilter("ignore", import_extra("sklearn.exceptions", "learned").ConvergenceWarning)
        network = Network.from_sklearn(trainer.fit(inputs[rows, None], rows / len(sample)))
    return Root.along(axis, _as_knots(network(np.linspace(-1, 1, pieces + 1)[:, None])[:, 0]))


def _as_knots(shares: Floats) -> Array:
    return (np.maximum.accumulate(shares.clip(0, 1)) * _FULL_CDF).astype(np.uint32)


def _length(axis: Axis) -> float:
    return float(_distances(np.array([axis[3]], np.int64), axis)[0]) or 1.0


def _is_usable(axis: Axis) -> bool:
    """Return whether the axis can be measured. A difference of floats can overflow, or be too small to divide by."""
    kind, measure = axis[:2]
    if measure == VALUES:
        return kind == FLOAT and 1e-280 < _length(axis) < math.inf
    return measure in (ORDINALS, LOGARITHM)


@helper
def _distance(ordinal: int, axis: Axis) -> Any:
    kind, measure, low, high = axis
    low = ordinal_of(low, kind)
    ordinal = max(min(ordinal, ordinal_of(high, kind)), low)
    if measure == VALUES:
        return float_of(ordinal) - float_of(low)
    distance = np.float64(np.uint64(ordinal) - np.uint64(low))
    # A float's bits are nearly its logarithm, and, unlike `log`, the same on all processors.
    return np.float64(np.float64(distance + 1).view(np.int64) - _ONE) if measure == LOGARITHM else distance


@kernel
def _distances(bits: Ints, axis: Axis) -> Floats:
    distances = np.empty(len(bits))
    for row in range(len(bits)):
        distances[row] = _distance(ordinal_of(bits[row], axis[0]), axis)
    return distances


@helper
def piece_of(ordinal: int, axis: Axis, scale: float, knots: Array) -> int:
    """Return the key's piece in fixed point: its number in the high bits, and the position within it in the low."""
    return min(int(_distance(ordinal, axis) * scale), ((len(knots) - 1) << _PIECE_BITS) - 1)


@helper
def cdf_at(position: int, knots: Array) -> Any:
    """Return the CDF at a result of `piece_of`, in fixed point: below `2**CDF_BITS`."""
    piece = position >> _PIECE_BITS
    within = position & ((1 << _PIECE_BITS) - 1)
    first, last = np.int64(knots[np.uint64(piece)]), np.int64(knots[np.uint64(piece + 1)])
    return first + ((last - first) * within >> _PIECE_BITS)
