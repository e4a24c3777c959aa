"""Samples laid out so that a test handles 16 consecutive groups with each instruction.

A *piece* is the samples of a few hundred groups, in float32. It is cut into *blocks*, each as long as a group has
windows, so that each group begins at a block. A block is cut into up to four *segments*. The piece's room is a table
with a column for each block. Its rows hold the block's samples, its mean, its segments' means, and so on. So whatever
one group needs from its stretch, the next group finds one column further on.
"""

import math
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Singles
from lumberyard.compiled.jit import helper
from lumberyard.compiled.samples import LANES, Samples, first_lanes, read, read_one
from lumberyard.compiled.vectors import astype, at_most, filled, keep, load, maximum, minimum, store, transpose
from lumberyard.search.execution.dtw import LARGEST_SINGLE

_PHASES = 4  # the most segments in a block
_FEWEST_GROUPS = 256  # in a piece
_PROBES = 4  # samples that set a piece's scale

# The first row of each part of the room.
BLOCK_SAMPLES = 0
BLOCK_MEANS = BLOCK_SAMPLES + LANES
BLOCK_ENERGIES = BLOCK_MEANS + 1  # the squared norm about the block's mean
SEGMENT_MEANS = BLOCK_ENERGIES + 1
_EXTREMES = SEGMENT_MEANS + _PHASES  # twice, each with the segments' lows and then their highs
_STAGING = _EXTREMES + 4 * _PHASES  # the samples in their own order
_ROWS = _STAGING + LANES

Units = tuple[float, float]  # what is subtracted from a sample, and what it is then multiplied by


class Layout(NamedTuple):
    length: int  # of a window
    size: int  # windows in a group, and samples in a block: a power of two
    width: int  # samples in a segment
    segments: int  # in a group's stretch
    span: int  # how many of those a segment of the pattern may be paired with
    groups: int  # the most in a piece
    stride: int  # between the room's rows


def layout_for(length: int, size: int, band: int) -> Layout:
    width = max(size // _PHASES, 1)
    segments = -(-(length + size - 1) // width)
    span = min(-(-band // width) + (width + size - 2 + band) // width + 1, segments)
    blocks = -(-(length // size + 2) // LANES) * LANES
    groups = max(_FEWEST_GROUPS, 4 * blocks)
    stride = (groups + blocks + 2 * LANES) | LANES  # an odd number of cache lines, so that rows share no sets
    return Layout(length, size, width, segments, span, groups, stride)


def room_size(layout: Layout) -> int:
    """Return how many float32 a piece needs."""
    return _ROWS * layout.stride


@helper
def units_of(samples: Samples, first: int, end: int) -> Units:
    """Return units that bring these samples near 0 and 1. Any would be exact, but poor ones loosen the bounds."""
    centre = read_one(samples, (first + end) // 2)
    centre = centre if math.isfinite(centre) else 0.0
    spread = 0.0
    for probe in range(_PROBES):
        gap = abs(read_one(samples, first + (end - 1 - first) * probe // (_PROBES - 1)) - centre)
        spread = gap if spread < gap < math.inf else spread
    return centre, 1.0 / max(spread or abs(centre) or 1.0, 1e-300)


@helper
def read_singles(samples: Samples, first: int, end: int, units: Units, target: Singles, at: int, count: int) -> None:
    """Write `count` samples, a multiple of 16, to the target from `at` on.

    Huge ones are clamped. Missing ones, and those from `end` on, are 0.
    """
    known = min(count, end - first)
    for offset in range(0, known, LANES):
        values = astype((read(samples, first + offset) - units[0]) * units[1], np.float32)
        clamped = minimum(maximum(values, -LARGEST_SINGLE), LARGEST_SINGLE)
        store(target, at + offset, keep(clamped, at_most(values, math.inf)))
    for offset in range(known & -LANES, count, LANES):
        store(target, at + offset, first_lanes(load(target, at + offset, LANES), max(known - offset, 0)))


@helper
def lay_out(samples: Samples, first: int, end: int, units: Units, layout: Layout, columns: int, room: Singles) -> None:
    """Fill the rows of samples, means and energies, for this many blocks from sample `first` on."""
    size = layout.size
    stride = layout.stride
    in_order = (_STAGING if size > 1 else BLOCK_SAMPLES) * stride
    read_singles(samples, first, end, units, room, in_order, -(-columns // LANES) * LANES * size)
    for column in range(0, columns, LANES):
        if size > 1:
            transpose(room, in_order + column * size, size, room, BLOCK_SAMPLES * stride + column, stride)
        if size == LANES:  # the usual size has code of its own, in which the loops are unrolled
            _summarize(LANES, LANES // _PHASES, stride, column, room)
        else:
            _summarize(size, layout.width, stride, column, room)


@helper
def _summarize(size: int, width: int, stride: int, column: int, room: Singles) -> None:
    """Find the means and energies of 16 blocks, and the means of their segments."""
    block_sum = energy = filled(np.float32(0), LANES)
    for phase in range(size // width):
        segment_sum = filled(np.float32(0), LANES)
        for sample in range(phase * width, (phase + 1) * width):
            segment_sum += load(room, (BLOCK_SAMPLES + sample) * stride + column, LANES)
        store(room, (SEGMENT_MEANS + phase) * stride + column, segment_sum * (1.0 / width))
        block_sum += segment_sum
    mean = block_sum * (1.0 / size)
    for sample in range(size):
        gap = load(room, (BLOCK_SAMPLES + sample) * stride + column, LANES) - mean
        energy += gap * gap
    store(room, BLOCK_MEANS * stride + column, mean)
    store(room, BLOCK_ENERGIES * stride + column, energy)


@helper
def find_envelope(layout: Layout, columns: int, room: Singles) -> tuple[int, int]:
    """Find the lowest and the highest sample in `span` segments from each on. Return where these two begin in the room.

    Each sweep combines the extremes of two runs of segments, and so doubles their length.
    """
    width = layout.width
    stride = layout.stride
    phases = layout.size // width
    highs = _PHASES * stride  # from a row of lows to its row of highs
    source = _EXTREMES * stride
    target = source + 2 * highs
    for phase in range(phases):
        for column in range(0, columns, LANES):
            low = high = load(room, (BLOCK_SAMPLES + phase * width) * stride + column, LANES)
            for sample in range(phase * width + 1, (phase + 1) * width):
                values = load(room, (BLOCK_SAMPLES + sample) * stride + column, LANES)
                low = minimum(low, values)
                high = maximum(high, values)
            store(room, source + phase * stride + column, low)
            store(room, source + highs + phase * stride + column, high)
    covered = 1
    while covered < layout.span:
        shift = min(covered, layout.span - covered)
        for phase in range(phases):
            blocks, later_phase = divmod(phase + shift, phases)
            for column in range(0, columns - blocks, LANES):
                here = source + phase * stride + column
                later = source + later_phase * stride + column + blocks
                at = target + phase * stride + column
                store(room, at, minimum(load(room, here, LANES), load(room, later, LANES)))
                store(room, at + highs, maximum(load(room, here + highs, LANES), load(room, later + highs, LANES)))
        source, target = target, source
        covered += shift
    return source, source + highs
