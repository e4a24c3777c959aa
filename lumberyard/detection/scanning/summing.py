"""The FFT scan's correlations, summed over each detector's channels at their lags.

A *source* is one strip's windows of one length. Its tiles are transformed once for a chunk of positions, and serve
every channel that reads it. Each channel's dot products are then put in the order of the windows, where a lag is only
an offset.
"""

import math
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Ints
from lumberyard._util.intervals import count_up
from lumberyard.compiled.alignment import aligned
from lumberyard.compiled.jit import helper
from lumberyard.compiled.samples import LANES, Samples, first_lanes
from lumberyard.compiled.vectors import filled_like, lane, load, maximum, root, store
from lumberyard.detection.scope.pieces import Piece, Strips
from lumberyard.detection.scope.stretches import START, STOP, STRATUM
from lumberyard.search.engines.scans.fourier import (
    correlate,
    correlation_error,
    correlation_weights,
    transform,
)
from lumberyard.search.engines.scans.tiles import (
    ROW,
    Tiles,
    in_window_order,
    load_tile,
    loading_error,
)

BLOCK = 128  # windows that share one slack
_LAG_WASTE = 8  # a chunk is at least this many times as long as the lags that it must read beyond its end


class Group(NamedTuple):
    """Detectors of one length, which are screened together."""

    firsts: Ints  # each detector's first channel, and then the number of channels
    rows: Ints  # each detector's first stretch, and then the number of stretches
    stretches: Ints  # in positions, not keys
    sources: Ints  # for each channel
    delays: Ints  # for each channel: how much later than its source's its windows start
    weights: Array  # for each channel: its pattern's spectrum
    origins: Ints  # for each source: where the window at position 0 starts
    lengths: Ints  # for each source
    spreads: Ints  # for each source: its longest delay


class Room(NamedTuple):
    """Memory for one chunk."""

    spectra: Array  # (sources, tiles, size * ROW)
    inverse_norms: Array  # (sources, windows)
    slacks: Array  # (sources, blocks): the most that a correlation in a block, or in the next, can be off
    products: Array  # (windows)
    sums: Array  # (windows)


def group_of(piece: Piece, stretches: Ints, strips: Strips, size: int) -> Group:
    bank = piece.bank
    detectors, rows = np.unique(piece.strata.detectors[stretches[:, STRATUM]], return_index=True)
    counts = np.diff(bank.firsts)[detectors]
    channels = count_up(bank.firsts[detectors], counts)
    stretches[:, :2] += (strips.positions_of(stretches[:, START]) - stretches[:, START])[:, None]

    lengths = bank.lengths[channels]
    _, examples, sources = np.unique(bank.strips[channels] << 32 | lengths, return_index=True, return_inverse=True)
    starts = strips.origins[channels]
    origins = starts[examples]
    np.minimum.at(origins, sources, starts)
    delays = starts - origins[sources]
    spreads = np.zeros_like(origins)
    np.maximum.at(spreads, sources, delays)

    units = np.zeros((len(channels), lengths.max()))
    units[np.arange(lengths.max()) < lengths[:, None]] = bank.units[count_up(bank.unit_starts[channels], lengths)]
    weights = correlation_weights(units, size, np.float32)
    firsts = np.append(0, counts.cumsum())
    rows = np.append(rows, len(stretches))
    return Group(firsts, rows, stretches, sources, delays, weights, origins, lengths[examples], spreads)


def room_for(group: Group, size: int) -> tuple[Room, int]:
    """Return the memory for a chunk, and the number of positions in one."""
    spread = int(group.spreads.max())
    tile_windows = ROW * (size - int(group.lengths.max()) + 1)
    tiles = max(math.ceil(_LAG_WASTE * spread / tile_windows), 1)
    windows = tiles * ROW * size + 2 * BLOCK
    sources = len(group.lengths)
    room = Room(
        spectra=aligned((sources, tiles, size * ROW), np.float32),
        inverse_norms=aligned((sources, windows), np.float32),
        slacks=np.empty((sources, windows // BLOCK)),
        products=aligned(windows, np.float32),
        sums=aligned(windows, np.float32),
    )
    return room, tiles * tile_windows - spread


@helper
def load_source(
    samples: Samples, group: Group, source: int, first: int, stop: int, room: Room, transforms: tuple[Tiles, Array]
) -> None:
    """Transform a source's tiles for a chunk, and find its windows' inverse norms and its blocks' slacks."""
    spare, table = transforms
    length = group.lengths[source]
    lane_windows = len(table) - length + 1
    start = group.origins[source] + first
    windows = stop - first + group.spreads[source]
    inverse_norms = room.inverse_norms[source]
    for tile, offset in enumerate(range(0, windows, ROW * lane_windows)):
        rows = room.spectra[source][tile : tile + 1]
        tiles = Tiles(rows, spare.means, spare.energies, spare.scales, spare.work, spare.live, spare.rounding)
        load_tile(samples, start + offset, start + windows + length - 1, length, tiles, 0, False)
        transform(rows[0], table)
        in_window_order(spare.energies[0], lane_windows, inverse_norms, offset)

    error = correlation_error(len(table), spare.rounding) + loading_error(spare, length)
    slacks = room.slacks[source]
    for block, begin in enumerate(range(0, windows, BLOCK)):
        largest = filled_like(inverse_norms, 0, LANES)
        for at in range(begin, min(begin + BLOCK, windows), LANES):
            inverse = filled_like(inverse_norms, 1, LANES) / root(
                maximum(load(inverse_norms, at, LANES), error * error)
            )
            store(inverse_norms, at, inverse)
            largest = maximum(first_lanes(inverse, windows - at), largest)
        slack = 0.0
        for member in range(LANES):
            slack = max(slack, error * lane(largest, member))
        # A window whose norm is hardly above the error could have any correlation.
        slacks[block] = slack if slack < 0.5 else math.inf
        if block:
            slacks[block - 1] = max(slacks[block - 1], slacks[block])


@helper
def sum_channels(
    group: Group,
    detector: int,
    stretches: Ints,
    first: int,
    stop: int,
    shares: Array,
    room: Room,
    transforms: tuple[Tiles, Array],
) -> None:
    """Put a detector's correlations at the positions from `first` up to `stop` in `room.sums`."""
    tiles, table = transforms
    for at in range(0, stop - first, LANES):
        store(room.sums, at, filled_like(room.sums, 0, LANES))
    for column, channel in enumerate(range(group.firsts[detector], group.firsts[detector + 1])):
        source = group.sources[channel]
        delay = group.delays[channel]
        lane_windows = len(table) - group.lengths[source] + 1
        done = 0  # the number of tiles that have been correlated, or were not needed
        for row in range(len(stretches)):
            share = shares[stretches[row, STRATUM], column]
            begin = max(stretches[row, START], first) - first
            finish = min(stretches[row, STOP], stop) - first
            if not share:
                continue
            for tile in range(
                max(done, (begin + delay) // (ROW * lane_windows)), (finish + delay - 1) // (ROW * lane_windows) + 1
            ):
                correlate(room.spectra[source][tile], group.weights[channel], table, tiles.work)
                in_window_order(tiles.work, lane_windows, room.products, tile * ROW * lane_windows)
                done = tile + 1
            _add_products(
                room.sums[begin:finish],
                room.products[begin + delay :],
                room.inverse_norms[source][begin + delay :],
                share,
            )


@helper
def _add_products(sums: Array, products: Array, inverse_norms: Array, share: float) -> None:
    whole = len(sums) // LANES * LANES
    for at in range(0, whole, LANES):
        store(sums, at, load(products, at, LANES) * load(inverse_norms, at, LANES) * share + load(sums, at, LANES))
    for at in range(whole, len(sums)):
        sums[at] += products[at] * inverse_norms[at] * share
