"""Searching a small collection in memory, where the engine's fixed costs would be most of the time.

Turning or mirroring a shape changes only the phases of its series' spectrum. So the distance between two spectra's
magnitudes is a lower bound for all rotations at once, and few shapes are left to measure.
"""

import heapq
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Floats, Ints, Singles
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.vectors import Vector, at_most, filled, load, store
from lumberyard.domains.shapes.layout import COLUMNS, as_pattern
from lumberyard.domains.shapes.outlines import STEPS, Outline

_CHECKED_EVERY = 16  # steps. A side is abandoned once all its rotations are beyond the limit.
_ROUNDING = 1e-9  # of a squared bound
# Scales the half of a spectrum that `rfft` returns to the norm of its series.
_WEIGHTS = np.sqrt(np.array([1, *[2] * (STEPS // 2 - 1), 1]) / STEPS)


class Found(NamedTuple):
    """A stored shape at its best rotation."""

    name: str
    outline: Outline
    distance: float  # as the engine measures it
    side: int  # which of the query's sides is nearest
    step: int  # the row of the shape's series at which that side begins


class HeldShapes:
    def __init__(self, outlines: Mapping[str, Outline]) -> None:
        self._shapes = list(outlines.items())
        self._series = _columns_of(list(outlines.values()))
        self._magnitudes = _magnitudes_of(self._series)
        self._energies = (self._magnitudes**2).sum(axis=1)

    def nearest(self, sides: Sequence[Outline], k: int) -> list[Found]:
        """Return the `k` shapes nearest to any side of a query, with the engine's order of ties."""
        query = _columns_of(sides)
        (magnitudes,) = _magnitudes_of(query[:1])
        products = np.einsum("ij,j->i", self._magnitudes, magnitudes)
        bounds = self._energies - 2 * products + (magnitudes @ magnitudes - _ROUNDING)
        backwards = query[:, :, ::-1]
        turns = np.concatenate([backwards, backwards], axis=2, dtype=np.float64)

        squares, rotations = _measure(self._series, bounds, bounds.argsort(), turns, min(k, len(bounds)))
        (rows,) = (squares < math.inf).nonzero()
        rows = rows[squares[rows].argsort(kind="stable")[:k]]
        best = zip(rows.tolist(), squares[rows].tolist(), rotations[rows].tolist(), strict=True)
        return [Found(*self._shapes[row], math.sqrt(square), *divmod(turn, STEPS)) for row, square, turn in best]


def _columns_of(outlines: Sequence[Outline]) -> Singles:
    """Return the outlines' series as the index stores them, with the axes (outline, column, step)."""
    patterns = np.array([as_pattern(outline) for outline in outlines], np.float32)
    return patterns.reshape(-1, STEPS, COLUMNS).transpose(0, 2, 1).copy()


def _magnitudes_of(series: Singles) -> Floats:
    return (np.abs(np.fft.rfft(series.astype(np.float64))) * _WEIGHTS).reshape(len(series), -1)


@kernel
def _measure(series: Singles, bounds: Floats, order: Ints, turns: Floats, k: int) -> tuple[Floats, Ints]:
    """Return each shape's least squared distance, and the first rotation that has it, counting through the sides.

    The distance may be infinite for a shape that is not among the nearest `k`.
    """
    squares = np.full(len(series), math.inf)
    rotations = np.empty(len(series), np.int64)
    negated_best = [-math.inf] * k  # a heap, whose top is the limit
    by_step = np.empty(STEPS)
    for row in order:
        limit = -negated_best[0]
        if bounds[row] > limit:
            break
        for side in range(len(turns)):
            sums = _squares_by_step(series[row], turns[side], limit)
            if at_most(sums, limit):
                store(by_step, 0, sums)
                for step in range(STEPS):
                    if by_step[step] < squares[row]:
                        squares[row] = by_step[step]
                        rotations[row] = side * STEPS + step
        heapq.heappushpop(negated_best, -squares[row])
    return squares, rotations


@helper
def _squares_by_step(series: Singles, turns: Floats, limit: float) -> Vector:
    """Return a shape's squared distance at each rotation. They are incomplete if all are beyond the limit.

    `turns` has the query's columns backwards and twice, so that one vector holds a sample of all its rotations.
    """
    sums = filled(0.0, STEPS)
    for first in range(0, STEPS, _CHECKED_EVERY):
        for column in range(COLUMNS):
            for step in range(first, first + _CHECKED_EVERY):
                gaps = load(turns[column], STEPS - 1 - step, STEPS) - series[column, step]
                sums += gaps * gaps
        if not at_most(sums, limit):
            break
    return sums
