"""The pattern as the tests need it for one size of group, and the choice of sizes.

A group's *stretch* is the samples of all its windows, and its *core* is those that lie in every one. Sample `i` of the
stretch may be paired with the pattern's samples from `i - (size - 1) - band` to `i + band`.
"""

from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Floats, Ints, Singles
from lumberyard.search.engines.warped.pieces import BLOCK_MEANS, SEGMENT_MEANS, Layout, layout_for

_LARGEST_GROUP = 16
_MIN_BLOCKS = 16  # in a window. With fewer, a group's windows would differ too much.
_MAX_BLOCKS = 64  # if groups can be that large, since each block adds to the cost of a group's mean and norm


class Segments(NamedTuple):
    """Segments of the pattern. Those that soonest rule a group out come first."""

    width: int
    places: Ints  # where the first group of a piece has what each segment is compared with
    values: Singles  # a row for each segment


class Grouping(NamedTuple):
    layout: Layout
    band: int
    target: Singles  # the pattern, in the units of bounds
    coarse: Segments  # of the envelope: the positive and negative parts of its low side, and then of its high side
    fine: Segments
    reverse: Segments  # of the pattern: its mean, and its two inner sides


def groupings_for(target: Floats, band: int) -> tuple[Grouping, Grouping]:
    """Return the pattern for groups of a size that suits it, and for groups of one window."""
    length = len(target)
    widest = min(max(2 * band, length // _MAX_BLOCKS), length // _MIN_BLOCKS, _LARGEST_GROUP)
    largest = 1 << max(widest.bit_length() - 1, 0)
    # Each array of *sides* has a low side and a negated high side, so that one operation serves both.
    sides = np.array([target, -target])
    envelope = _least(sides, band, band)
    envelope[:, :: length - 1] = sides[:, :: length - 1]  # every path pairs the first samples, and the last
    alone = _grouping(sides, envelope, band, 1)
    return _grouping(sides, envelope, band, largest) if largest > 1 else alone, alone


def _grouping(sides: Floats, envelope: Floats, band: int, size: int) -> Grouping:
    layout = layout_for(sides.shape[1], size, band)
    envelope = _least(envelope, size - 1, 0)
    envelope[:, : size - 1] = -np.inf  # these samples are not in the core
    fine = _forward(envelope, layout, layout.width, SEGMENT_MEANS)
    coarse = _forward(envelope[:, : sides.shape[1] * (size > 1)], layout, size, BLOCK_MEANS)
    return Grouping(layout, band, sides[0].astype(np.float32), coarse, fine, _reverse(sides, envelope, layout, band))


def _forward(envelope: Floats, layout: Layout, width: int, first_row: int) -> Segments:
    """Return the means of the envelope's sides over the segments that lie in the core."""
    first = -(-(layout.size - 1) // width)
    means = _cut(envelope[:, first * width :], width).sum(axis=2) / width
    order = (-means.max(axis=0)).argsort()
    lows, negated_highs = means[:, order]
    values = np.empty((len(order), 4), np.float32)
    values[:, :2] = lows[:, None]
    values[:, 2:] = -negated_highs[:, None]
    np.maximum(values[:, ::2], 0, out=values[:, ::2])
    np.minimum(values[:, 1::2], 0, out=values[:, 1::2])
    return Segments(width, _places(order + first, layout, width) + first_row * layout.stride, values)


def _reverse(sides: Floats, envelope: Floats, layout: Layout, band: int) -> Segments:
    """Return the pattern's means, with the *inner sides* of the envelope.

    These are the highest low side and the lowest high side of any sample that a segment may be paired with. What lies
    beyond them may have been counted by the forward tests.
    """
    width = layout.width
    means = _cut(sides, width).sum(axis=2) / width
    inner = np.minimum(-_cut(_least(-envelope, band, band + layout.size - 1), width).min(axis=2), means)
    order = (-np.abs(means[0])).argsort()
    values = np.array([means[0], inner[0], -inner[1]], np.float32).T[order]
    # The segments that one may be paired with are moved to lie within the stretch, which loses none that matters.
    firsts = np.minimum(np.maximum(order + (-band // width), 0), layout.segments - layout.span)
    return Segments(width, _places(firsts, layout, width), values)


def _places(segments: Ints, layout: Layout, width: int) -> Ints:
    blocks, phases = np.divmod(segments, layout.size // width)
    return phases * layout.stride + blocks


def _cut(sides: Floats, width: int) -> Floats:
    """Return the whole segments of both sides, along a third axis."""
    count = sides.shape[1] // width
    return sides[:, : count * width].reshape(2, count, width)


def _least(sides: Floats, before: int, after: int) -> Floats:
    """Return, for each sample, the least value from `before` samples earlier to `after` samples later."""
    span = before + after + 1
    least = np.full((2, sides.shape[1] + span - 1), np.inf)
    least[:, before : before + sides.shape[1]] = sides
    covered = 1
    while covered < span:
        shift = min(covered, span - covered)
        least = np.minimum(least[:, :-shift], least[:, shift:])
        covered += shift
    return least
