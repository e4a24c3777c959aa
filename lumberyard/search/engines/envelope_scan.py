"""The scan for DTW: how far each window, normalised as a whole, lies outside the pattern's envelope.

Segment means (PAA) are tested first. Where several lanes of a row survive that, so is every sample (LB_Keogh).
"""

import math
from collections.abc import Iterator

import numpy as np

from lumberyard.arrays import Floats, Ints, Singles
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.samples import Samples
from lumberyard.compiled.vectors import Vector, absolute, astype, at_most, filled, load, maximum, minimum, root, store
from lumberyard.search.areas import Area, Chunk
from lumberyard.search.engines.tiles import (
    ROW,
    Tiles,
    list_lanes,
    live_lanes,
    load_tile,
    loading_error,
    room_for_tiles,
    row_fails_gate,
    tile_size,
)
from lumberyard.search.metric import Metric
from lumberyard.search.state import Search

_SEGMENTS = 16  # at least, for a pattern long enough
_CROWDED = 3  # surviving lanes, from which testing a whole row is cheaper than measuring each

Corridor = tuple[int, Ints, Singles, Singles]  # a segment's width; each one's offset, lowest mean and highest mean


class EnvelopeScan:
    def __init__(self, area: Area, searches: list[Search]) -> None:
        self._area = area
        width = 1 << max(area.length // _SEGMENTS, 1).bit_length() - 1
        self._corridors = {
            search: tuple(_corridor(search.warper.envelope[:, : area.length], size) for size in (width, 1))
            for search in searches
        }

    def screen(self, searches: list[Search], chunk: Chunk) -> Iterator[tuple[Search, Singles, Ints]]:
        area, (start, stop) = self._area, chunk
        tiles = room_for_tiles(tile_size(area.length, stop - start), 1, has_own_work=True)
        area.require(start, stop, searches[0].stats)
        for search in searches:
            search.findings.engines.add("envelope")
            search.stats.bytes_read += (stop - start + area.length - 1) * area.samples[2]
            coarse, fine = self._corridors[search]
            yield (
                search,
                *screen_by_envelope(
                    area.samples, area.ranges, chunk, area.length, search.metric, coarse, fine, tiles, search.cutoff
                ),
            )


def _corridor(envelope: Floats, width: int) -> Corridor:
    """Segments in the order most likely to end a sum early: those farthest from the mean first."""
    target, lows, highs = envelope.copy()
    lows[[0, -1]] = highs[[0, -1]] = target[[0, -1]]  # every path pairs the first samples, and the last
    count = len(target) // width
    lows, highs = (side[: count * width].reshape(count, width).mean(axis=1) for side in (lows, highs))
    order = np.argsort(np.minimum(-lows, highs))
    return width, order * width, lows[order].astype(np.float32), highs[order].astype(np.float32)


@kernel
def screen_by_envelope(
    samples: Samples,
    ranges: Ints,
    chunk: Chunk,
    length: int,
    metric: Metric,
    coarse: Corridor,
    fine: Corridor,
    tiles: Tiles,
    cutoff: float,
) -> tuple[Singles, Ints]:
    (start, stop), rows, size = chunk, tiles.rows[0], len(tiles.work) // ROW
    lane_windows = size - length + 1
    bounds, starts, count = np.empty(stop - start, np.float32), np.empty(stop - start, np.int64), 0
    slack, shrink = 4.0 * loading_error(size, length), 1.0 - (length + 64) * 2.0**-23
    for first in range(start, stop, ROW * lane_windows):
        load_tile(samples, first, stop + length - 1, length, tiles, 0, True)
        _average(rows, coarse[0], tiles.work)
        live = live_lanes(first, stop, lane_windows)
        for row in range(lane_windows):
            near = live & ~row_fails_gate(metric, tiles, 0, row, length) if metric.is_gated else live
            gain, offset, error = _to_pattern_units(metric, tiles, row, length, slack)
            reach = (error + cutoff) * (1.0 / shrink)
            squares, near = _outside(tiles.work, row, coarse, gain, offset, reach * reach, near)
            if _has_several(near):
                squares, near = _outside(rows, row, fine, gain, offset, reach * reach, near)
            if near:
                found = maximum(root(minimum(squares, 1e36)) * shrink - error, 0.0)
                count += list_lanes(
                    near, found, first + row, lane_windows, stop, ranges, bounds[count:], starts[count:]
                )
    return bounds[:count], starts[:count]


@helper
def _average(rows: Singles, width: int, averages: Singles) -> None:
    """The mean of `width` rows from each row on, by doubling."""
    for at in range(0, len(rows), ROW):
        store(averages, at, load(rows, at, ROW))
    step = ROW
    while step < width * ROW:
        for at in range(0, len(rows) - step, ROW):
            store(averages, at, (load(averages, at, ROW) + load(averages, at + step, ROW)) * 0.5)
        step *= 2


@helper
def _to_pattern_units(
    metric: Metric, tiles: Tiles, row: int, length: int, slack: float
) -> tuple[Vector, Vector, Vector]:
    """A window's sample is `value * gain + offset`, and the window is off by at most `error`, which may be huge."""
    if metric.is_raw:
        centres, peaks = load(tiles.scales, 0, ROW), load(tiles.scales, ROW, ROW)
        gain = astype(minimum(peaks * (1.0 / metric.scale), 1e15), np.float32)
        offset = astype(minimum(maximum((centres - metric.level) * (1.0 / metric.scale), -1e15), 1e15), np.float32)
        is_unknown = minimum(maximum(gain - 9e14, 0.0), 1.0) * 1e30
        return gain, offset, gain * slack + absolute(offset) * (math.sqrt(length) * 2.0**-22) + is_unknown
    gain = filled(np.float32(1), ROW) / root(maximum(load(tiles.energies, row * ROW, ROW), 1e-30))
    return gain, load(tiles.means, row * ROW, ROW) * gain * -1.0, gain * slack


@helper
def _outside(
    values: Singles, row: int, corridor: Corridor, gain: Vector, offset: Vector, limits: Vector, near: int
) -> tuple[Vector, int]:
    """The squared distance to the corridor, and which lanes of `near` are within their limits."""
    width, offsets, lows, highs = corridor
    squares, limits = filled(np.float32(0), ROW), limits * (1.0 / width)
    for segment in range(len(offsets)):
        if segment % 4 == 0:
            near &= at_most(squares, limits)
            if not near:
                break
        own = load(values, (row + offsets[segment]) * ROW, ROW) * gain + offset
        gaps = own - minimum(maximum(own, lows[segment]), highs[segment])
        squares += gaps * gaps
    return squares * width, near & at_most(squares, limits)


@helper
def _has_several(bits: int) -> bool:
    for _ in range(_CROWDED - 1):
        bits &= bits - 1
    return bits != 0
