"""Guessing a near neighbour for many windows at once, among a sample of the possible ones.

Windows are compared by their PAA, in float32. A poor guess costs only time, since a bound comes from the samples of
the pair that is guessed.
"""

import math
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Floats, Ints, Singles
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.vectors import Vector, at_most, filled, lane, load, lowest_bit
from lumberyard.discovery.pairs import Rules, may_pair
from lumberyard.discovery.tape import Tape, offset_at, stats_at
from lumberyard.search.scope.window_sets import NOWHERE

SAMPLE_LANES = 64
_GROUP = 4  # windows that are compared with a block of the sample together
_KEPT_ENERGY = 0.9  # of the usual window, that its PAA must hold
_MIN_DIMENSIONS = 16


class Sketching(NamedTuple):
    """How a window becomes a *sketch*: each channel's PAA, and then the norm of what they leave."""

    width: int  # of a PAA segment, in samples
    dimensions: int  # of the whole sketch
    centres: Floats  # for each channel, what is taken off raw values so that they fit float32
    factor: float  # by which raw values are then multiplied


class Sample(NamedTuple):
    """Possible neighbours, in order of position."""

    positions: Ints
    offsets: Ints
    sketches: Singles  # (block, dimension, lane)


def choose_sketching(tape: Tape, rules: Rules, examples: Ints) -> Sketching:
    """Return the coarsest sketching that keeps most of the shape of most of these windows."""
    length = rules.length
    width, energies = _coarsest_width(tape, length, examples)
    usual = float(np.sort(energies)[len(examples) // 2])
    dimensions = len(tape.values) * -(-length // width) + 1
    centres = np.sort(tape.values[:, examples])[:, len(examples) // 2].copy()
    return Sketching(width, dimensions, centres, usual**-0.5 if 0 < usual < math.inf else 1.0)


@kernel
def _coarsest_width(tape: Tape, length: int, examples: Ints) -> tuple[int, Floats]:
    """Return that width, and each window's energy."""
    energies = np.zeros(len(examples))
    width = 0
    while not width or length // (2 * width) >= _MIN_DIMENSIONS:
        wider = max(2 * width, 1)
        held = 0
        for row, position in enumerate(examples):
            kept = 0.0
            for channel in range(len(tape.values)):
                scale, origin, mean, _ = stats_at(tape, channel, position, length)
                for first in range(position, position + length, wider):
                    summed = 0.0
                    for at in range(first, min(first + wider, position + length)):
                        summed += tape.values[channel, at] * scale - origin - mean
                    kept += (summed / scale) ** 2 / wider
            if wider == 1:
                energies[row] = kept
            held += kept >= _KEPT_ENERGY * energies[row]
        if width and held < 0.75 * len(examples):
            break
        width = wider
    return width, energies


@helper
def _sketch(tape: Tape, rules: Rules, sketching: Sketching, position: int, sketch: Singles) -> None:
    length = rules.length
    width = sketching.width
    dimension = 0
    residual = 0.0
    for channel in range(len(tape.values)):
        values = tape.values[channel, position:]
        scale, origin, mean, norm = stats_at(tape, channel, position, length)
        factor = sketching.factor / scale if rules.is_raw else 1.0 / norm if norm else 0.0
        level = ((origin + mean) / scale - sketching.centres[channel]) * sketching.factor if rules.is_raw else 0.0
        residual += (norm * factor) ** 2
        root = math.sqrt(width)
        weight = factor / root
        for first in range(0, length, width):
            stop = min(first + width, length)
            summed = 0.0
            for at in range(first, stop):
                summed += values[np.uint64(at)] * scale - origin
            coordinate = (summed - mean * (stop - first)) * weight
            residual -= coordinate * coordinate
            sketch[dimension] = coordinate + level * root
            dimension += 1
    sketch[dimension] = math.sqrt(max(residual, 0.0))


@kernel
def fill_sample(tape: Tape, rules: Rules, sketching: Sketching, sample: Sample, first_block: int, stop: int) -> None:
    """Work out the sketches of some blocks of a sample."""
    sketch = np.empty(sketching.dimensions, np.float32)
    for block in range(first_block, stop):
        for member in range(SAMPLE_LANES):
            _sketch(tape, rules, sketching, sample.positions[block * SAMPLE_LANES + member], sketch)
            for dimension in range(len(sketch)):
                sample.sketches[block, dimension, member] = sketch[dimension]


@kernel
def guess_neighbors(tape: Tape, rules: Rules, sketching: Sketching, sample: Sample, windows: Ints) -> Ints:
    """Return the position of the likeliest neighbour in the sample for each of these sorted windows, or NOWHERE."""
    count = -(-len(windows) // _GROUP) * _GROUP
    sketches = np.empty((count, sketching.dimensions), np.float32)
    offsets = np.empty(count, np.int64)
    for row in range(count):
        window = windows[min(row, len(windows) - 1)]
        _sketch(tape, rules, sketching, window, sketches[row])
        sketches[row, -1] = 0  # what two sketches leave is unrelated, so a neighbour's adds to the distance
        offsets[row] = offset_at(tape, window)

    least = np.full(count, np.inf, np.float32)
    neighbors = np.full(count, NOWHERE)
    for block in range(len(sample.sketches)):
        members = sample.sketches[block]
        first = block * SAMPLE_LANES
        for row in range(0, count, _GROUP):
            if rules.past_only:
                series_start = offsets[row] - offsets[row] % rules.series_spacing
                if sample.offsets[first] > offsets[row + 3] or sample.offsets[first + SAMPLE_LANES - 1] < series_start:
                    continue
            for member, squares in enumerate(_squared_distances(members, sketches[row : row + _GROUP])):
                _take_nearest(rules, sample, first, squares, row + member, offsets, least, neighbors)
    return neighbors[: len(windows)]


@helper
def _squared_distances(members: Singles, group: Singles) -> tuple[Vector, Vector, Vector, Vector]:
    first = second = third = fourth = filled(np.float32(0), SAMPLE_LANES)
    for dimension in range(len(members)):
        values = load(members, dimension * SAMPLE_LANES, SAMPLE_LANES)
        gaps = values - group[0, dimension]
        first += gaps * gaps
        gaps = values - group[1, dimension]
        second += gaps * gaps
        gaps = values - group[2, dimension]
        third += gaps * gaps
        gaps = values - group[3, dimension]
        fourth += gaps * gaps
    return first, second, third, fourth


@helper
def _take_nearest(
    rules: Rules, sample: Sample, first: int, squares: Vector, row: int, offsets: Ints, least: Singles, neighbors: Ints
) -> None:
    """Keep the nearest of one block of the sample that a window may pair with, if it is the nearest so far."""
    lanes = at_most(squares, least[row])
    while lanes:
        member = lowest_bit(lanes)
        lanes &= lanes - 1
        if may_pair(rules, offsets[row], sample.offsets[first + member]):
            least[row] = lane(squares, member)
            neighbors[row] = sample.positions[first + member]
            lanes &= at_most(squares, least[row])
