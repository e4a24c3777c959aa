"""A window's code, sketch and iSAX symbols.

A window is centred, scaled to norm 1 and projected. Its leading coordinates, with the norm of what they leave,
form a point. Two such points are never farther apart than their windows, which is the tree's lower bound.
A flat window is the origin.
"""

import math
from typing import NamedTuple

import numpy as np

from lumberyard.arrays import Bytes, Codes, Floats, Ints
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.samples import LANES, Samples
from lumberyard.compiled.vectors import filled, load, store
from lumberyard.encoding.basis import CODE_LENGTH, CODE_STEPS, WORD_LENGTH, Basis
from lumberyard.encoding.moments import moments, read_centred

_TOGETHER = 4  # windows projected at once, sharing each load of the basis


class Entries(NamedTuple):
    """What a tree holds for each of its windows."""

    positions: Ints
    symbols: Bytes
    codes: Codes
    sketches: Codes

    @classmethod
    def empty(cls, positions: Ints, sketch_length: int) -> "Entries":
        count = len(positions)
        return cls(
            positions,
            np.empty((count, WORD_LENGTH), np.uint8),
            np.empty((count, CODE_LENGTH), np.int8),
            np.empty((count, sketch_length), np.int8),
        )

    def select(self, rows: slice | Ints) -> "Entries":
        return Entries(self.positions[rows], self.symbols[rows], self.codes[rows], self.sketches[rows])


@kernel
def project(samples: Samples, positions: Ints, vectors: Floats) -> tuple[Floats, Floats, Floats]:
    """Each window's point for the code, its continuation for the sketch, and its centred norm.

    The second part starts with the coordinate that the first replaces by its residual. The norm is NaN for a
    window with a missing sample.
    """
    length, count = vectors.shape
    width = length + LANES
    units = np.zeros((_TOGETHER, width))
    no_weights = np.zeros(width)
    coordinates = np.empty((_TOGETHER, count))
    points = np.empty((len(positions), CODE_LENGTH))
    details = np.empty((len(positions), count - CODE_LENGTH))
    norms = np.empty(len(positions))
    for first in range(0, len(positions), _TOGETHER):
        together = min(_TOGETHER, len(positions) - first)
        for row in range(together):
            position = positions[first + row]
            scale, origin, mean, norm, _ = moments(samples, position, length, no_weights)
            inverse = 1.0 / norm if norm > 0.0 else 0.0
            for offset in range(0, length, LANES):
                centred = read_centred(samples, position + offset, scale, origin, mean)
                store(units, row * width + offset, centred * inverse)
            norms[first + row] = norm / scale
        _multiply(units, vectors, coordinates)
        for row in range(together):
            energy = 1.0 if norms[first + row] > 0.0 else 0.0
            energy = _close(coordinates, row, 0, energy, points, first + row)
            _close(coordinates, row, CODE_LENGTH - 1, energy, details, first + row)
    return points, details, norms


@helper
def _multiply(units: Floats, vectors: Floats, coordinates: Floats) -> None:
    length, count = vectors.shape
    for column in range(0, count, LANES):
        a = b = c = d = filled(0.0, LANES)
        for sample in range(length):
            weights = load(vectors, sample * count + column, LANES)
            a += weights * units[0, sample]
            b += weights * units[1, sample]
            c += weights * units[2, sample]
            d += weights * units[3, sample]
        store(coordinates, column, a)
        store(coordinates, count + column, b)
        store(coordinates, 2 * count + column, c)
        store(coordinates, 3 * count + column, d)


@helper
def _close(coordinates: Floats, row: int, start: int, energy: float, parts: Floats, part: int) -> float:
    """Fill a part with coordinates from `start`, and end it with the norm of the energy that is left."""
    last = parts.shape[1] - 1
    for column in range(last):
        parts[part, column] = coordinates[row, start + column]
        energy -= parts[part, column] ** 2
    parts[part, last] = math.sqrt(max(energy, 0.0))
    return energy


@helper
def symbol_of(points: Floats, details: Floats, row: int, letter: int, cuts: Floats) -> int:
    """The iSAX symbol, of cardinality 256, for one of a window's leading coordinates."""
    value = points[row, letter] if letter < CODE_LENGTH - 1 else details[row, 0]
    symbol = 0
    for bit in (128, 64, 32, 16, 8, 4, 2, 1):
        symbol += bit * (cuts[letter, symbol + bit - 1] <= value)
    return symbol


@kernel
def _quantize(points: Floats, details: Floats, basis: Basis, entries: Entries) -> None:
    for row in range(len(points)):
        for letter in range(WORD_LENGTH):
            entries.symbols[row, letter] = symbol_of(points, details, row, letter, basis.breakpoints)
        for column in range(CODE_LENGTH):
            entries.codes[row, column] = np.rint(points[row, column] * CODE_STEPS)
        for column in range(details.shape[1]):
            steps = details[row, column] / basis.sketch_steps[column]
            entries.sketches[row, column] = np.rint(min(max(steps, -CODE_STEPS), CODE_STEPS))


def encode(samples: Samples, basis: Basis, entries: Entries) -> Ints:
    """Fill in the entries at their positions. Returns the rows to keep: those without a missing sample."""
    points, details, norms = project(samples, entries.positions, basis.vectors)
    _quantize(points, details, basis, entries)
    return np.flatnonzero(~np.isnan(norms))
