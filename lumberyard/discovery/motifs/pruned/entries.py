"""The entries that stand for the windows of a join, and their codes.

As in a tree, an *entry* is a stretch a little shorter than a window, so `stride` consecutive windows hold it. Two
entries then stand for that many pairs of windows along one diagonal, and it is enough to compare one pair of entries
in each `stride` steps of each diagonal. A tree does that with every position on one side. Here both sides are thinned
alike, to about one position in `sqrt(stride)`, such that their differences still take every value modulo the stride.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Array, Floats, Ints, aligned_zeros
from lumberyard._util.threads import parallel_map
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.samples import LANES
from lumberyard.compiled.unsigned import rounded_down
from lumberyard.compiled.vectors import astype, filled, load, store, total
from lumberyard.discovery.motifs.pruned.leaves import LEAF, Entries
from lumberyard.discovery.motifs.pruned.screening import Radius
from lumberyard.discovery.pairs import Pairs
from lumberyard.discovery.tape import Tape, samples_of, stats_at
from lumberyard.encoding.basis import TIER
from lumberyard.encoding.classic import znormalize
from lumberyard.encoding.codes import TOGETHER, multiply
from lumberyard.encoding.window_stats import read_centred

CODE_NORM = 16_000  # the most that a code's norm can be. So differences fit int16, and squared distances int32.
MIN_WIDTH = 2 * TIER  # coordinates. One tier may hold nearly all the energy, yet not that in which close pairs differ.

# For each stride, the positions of the entries modulo the stride. These are Singer's perfect difference sets: each
# difference but 0 occurs just once, so no fewer would do.
PHASES = {
    1: (0,),
    3: (0, 1),
    7: (0, 1, 3),
    13: (0, 1, 3, 9),
    21: (0, 1, 4, 14, 16),
    31: (0, 1, 3, 8, 12, 18),
    57: (0, 1, 3, 13, 32, 36, 43, 52),
    73: (0, 1, 3, 7, 15, 31, 36, 54, 63),
    91: (0, 1, 3, 9, 27, 49, 56, 61, 77, 81),
    133: (0, 1, 3, 12, 20, 34, 38, 81, 88, 94, 104, 109),
    183: (0, 1, 3, 16, 23, 28, 42, 76, 82, 86, 119, 137, 154, 175),
    273: (0, 1, 3, 7, 15, 31, 63, 90, 116, 127, 136, 181, 194, 204, 233, 238, 255),
    381: (0, 1, 3, 43, 49, 63, 110, 115, 122, 131, 139, 149, 226, 257, 290, 301, 327, 331, 346, 359),
    553: (0, 1, 3, 13, 41, 61, 85, 90, 94, 115, 137, 201, 207, 238, 246, 257, 264, 280, 326, 385, 421, 456, 488, 539),
    1057: (0, 1, 3, 7, 15, 31, 54, 63, 109, 127, 138, 219, 255, 277, 298, 338, 348,
           439, 452, 511, 528, 555, 597, 677, 697, 702, 754, 792, 879, 905, 924, 990, 1023),
}  # fmt: skip

_ENTRIES_A_TASK = 4096
_KEPT_ENERGY = 0.97
_MAX_BASIS_SIZE = 1 << 23  # numbers


class Encoding(NamedTuple):
    """How the entries of one join become codes: by the cosines that hold most of their energy, strongest first."""

    stride: int
    length: int  # of an entry
    is_raw: bool
    vectors: Floats  # (channels * length, coordinates): orthonormal columns, then zero columns
    levels: Floats  # for each channel: what is taken from raw samples
    unit: float  # the norm that becomes `CODE_NORM`. Raw entries beyond it are drawn in, which parts no two of them.

    @property
    def width(self) -> int:
        return int(self.vectors.shape[1])

    def radius(self, distance: float) -> Radius:
        """Return a distance between windows in the form that screening takes."""
        # Limits and distances are rounded, and the squares of tiny raw differences vanish.
        distance = distance * (1 + 1e-5) + (1e-150 if self.is_raw else 1e-8)
        rounding = math.sqrt(self.width) + 1
        if self.is_raw:
            return Radius(min(distance / self.unit, 1e6), CODE_NORM, rounding)
        return Radius(min(distance / math.sqrt(self.length + self.stride - 1), 1e6), CODE_NORM / self.unit, rounding)


def fit_encoding(examples: Floats, stride: int, is_raw: bool, widest: int) -> Encoding:
    """Return an encoding for entries like these, which are shaped (channels, entries, samples).

    Its codes have as many coordinates as hold nearly all the energy, but no more than about `widest`.
    """
    channel_count, _, length = examples.shape
    levels = np.median(examples[:, :, 0], axis=1)
    if is_raw:
        shapes = examples - levels[:, None, None]
        unit = 2 * float(np.quantile(np.hypot.reduce(shapes, axis=(0, 2)), 0.95)) or 1.0
        shapes = (shapes / unit).clip(-1, 1)
    else:
        shapes = np.nan_to_num([znormalize(channel) for channel in examples])
        unit = math.sqrt(channel_count)
    energies = _cosine_transform(shapes).var(axis=1).ravel()
    strongest = np.argsort(-energies, kind="stable")
    needed = int(energies[strongest].cumsum().searchsorted(_KEPT_ENERGY * energies.sum())) + 1
    width = min(max(min(needed, widest, _MAX_BASIS_SIZE // len(energies)), MIN_WIDTH), len(energies))
    vectors = np.zeros((channel_count, length, -(-width // TIER) * TIER))
    channels, frequencies = np.divmod(strongest[: vectors.shape[2]], length)
    cosines = np.cos(np.outer(frequencies, np.arange(0.5, length) * (np.pi / length)))
    vectors[channels, :, np.arange(len(channels))] = cosines / np.linalg.norm(cosines, axis=1, keepdims=True)
    return Encoding(stride, length, is_raw, vectors.reshape(len(energies), -1), levels, unit)


def _cosine_transform(values: Floats) -> Floats:
    """Return the orthonormal DCT-II along the last axis. SciPy's takes longer to import than most joins take."""
    length = values.shape[-1]
    turns = np.exp(np.arange(length) * (-0.5j * np.pi / length)) * math.sqrt(2 / length)
    turns[0] /= math.sqrt(2)
    return (np.fft.rfft(values, 2 * length)[..., :length] * turns).real


def encoded(tape: Tape, pairs: Pairs, windows: Ints, encoding: Encoding) -> Entries:
    """Return the entries that stand for these windows."""
    runs = tape.runs_of(windows)
    if pairs.step > 1:
        positions = intervals.count_up(runs[:, 0], (runs[:, 1] - runs[:, 0]) // pairs.step, pairs.step)
    else:
        phases = np.array(PHASES[encoding.stride])
        positions = _positions(intervals.union(runs + np.array([0, encoding.stride - 1])), phases, encoding.stride)
    positions = np.pad(positions.astype(np.int32, copy=False), (0, -len(positions) % LEAF), "edge")
    codes = aligned_zeros((encoding.width // TIER, len(positions), TIER), np.int16)
    entries = Entries(positions, np.empty(len(positions), np.float32), codes)
    parallel_map(partial(_encode, tape, encoding, entries), range(0, len(positions), _ENTRIES_A_TASK))
    return entries


@kernel
def _positions(runs: Ints, phases: Ints, stride: int) -> Array:
    """Return, in order, the positions in these intervals that have any of the phases."""
    positions = np.empty(((runs[:, 1] - runs[:, 0]).sum() // stride + 2 * len(runs)) * len(phases), np.int32)
    count = 0
    for start, stop in runs:
        for period in range(start // stride * stride, stop, stride):
            for phase in phases:
                if start <= period + phase < stop:
                    positions[count] = period + phase
                    count += 1
    return positions[:count]


@kernel
def _encode(tape: Tape, encoding: Encoding, entries: Entries, start: int) -> None:
    """Write the codes of one task's entries, and the least energy fraction that each has in any channel."""
    length = encoding.length
    stop = min(start + _ENTRIES_A_TASK, len(entries.positions))
    points = np.zeros((TOGETHER, len(encoding.vectors) + LANES))
    coordinates = np.empty((TOGETHER, encoding.vectors.shape[1]))
    sums = np.empty((encoding.stride, 2))
    for first in range(start, stop, TOGETHER):
        together = min(TOGETHER, stop - first)
        for row in range(together):
            position = entries.positions[first + row]
            fraction = 1.0
            for channel in range(len(tape.values)):
                point = points[row, channel * length :]
                if encoding.is_raw:
                    _write_raw(tape, channel, position, encoding, point)
                else:
                    fraction = min(fraction, _write_normalized(tape, channel, position, encoding, point, sums))
            entries.energy_fractions[first + row] = fraction * (1.0 - 1e-7)
        multiply(points, encoding.vectors, coordinates)
        for row in range(together):
            _round(coordinates[row], entries.codes, first + row)


@helper
def _write_raw(tape: Tape, channel: int, position: int, encoding: Encoding, point: Floats) -> None:
    """Write one channel of an entry in the encoding's units. Samples are clipped so that their squares fit."""
    for sample in range(encoding.length):
        value = (tape.values[channel, position + sample] - encoding.levels[channel]) / encoding.unit
        point[sample] = min(max(value, -1.0), 1.0)


@helper
def _write_normalized(
    tape: Tape, channel: int, position: int, encoding: Encoding, point: Floats, sums: Floats
) -> float:
    """Write one channel of an entry with norm `1 / unit`. Return the least share that it has of any window's energy."""
    length = encoding.length
    scale, origin, mean, norm = stats_at(tape, channel, position, length)
    factor = 1.0 / (norm * encoding.unit) if norm > 0.0 else 0.0
    start = channel * len(tape.roles) + position
    for offset in range(0, length, LANES):
        store(point, offset, read_centred(samples_of(tape), start + offset, scale, origin, mean) * factor)

    # A window's sums are those of what it has before the entry and after it, so a spike outside it costs no precision.
    values = tape.values[channel]
    before = min(encoding.stride - 1, position)
    sums[0, 0] = sums[0, 1] = 0.0
    for count in range(1, before + 1):
        value = values[position - count] * scale - origin - mean
        sums[count, 0] = sums[count - 1, 0] + value
        sums[count, 1] = sums[count - 1, 1] + value * value
    summed = squares = added = 0.0
    share = 1.0 / (length + encoding.stride - 1)
    for after in range(min(encoding.stride, len(values) - position - length)):
        count = encoding.stride - 1 - after
        if count <= before and tape.roles[position - count]:
            energy = sums[count, 1] + squares - (sums[count, 0] + summed) ** 2 * share
            added = max(added, energy) if energy < math.inf else math.inf
        value = values[position + length + after] * scale - origin - mean
        summed += value
        squares += value * value
    if norm == 0.0:  # a window is flat too only if it adds nothing, but tiny squares vanish
        return 1.0 if _is_constant(values[position - before : position + length + encoding.stride - 1]) else 0.0
    return norm * norm / (norm * norm + added * (1.0 + 1e-9))


@helper
def _is_constant(values: Floats) -> bool:
    changes = 0
    for value in values:
        changes += value != values[0]
    return changes == 0


@helper
def _round(coordinates: Floats, codes: Array, row: int) -> None:
    squares = filled(0.0, LANES)
    for offset in range(0, len(coordinates), LANES):
        squares += load(coordinates, offset, LANES) * load(coordinates, offset, LANES)
    factor = CODE_NORM / math.sqrt(max(total(squares), 1.0))
    for tier in range(len(codes)):
        raised = rounded_down(load(coordinates, tier * TIER, TIER) * factor + (CODE_NORM + 0.5))
        store(codes, (tier * codes.shape[1] + row) * TIER, astype(raised, np.int16) - CODE_NORM)
