"""The distance from one pattern to every window of a series: MASS, on the FFT scan's tiles, in float64.

Where the rounding of a tile could change a distance by over a millionth, as beside a spike or at a near copy of the
pattern, the window is measured as a search would measure it.
"""

import math
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Array, Floats, Ints
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.samples import LANES, PADDING, Samples, as_samples
from lumberyard.compiled.vectors import Vector, absolute, at_most, filled, keep, load, maximum, root, store
from lumberyard.detection.request.options import DistanceProfileOptions
from lumberyard.detection.scope.stretches import select_windows
from lumberyard.errors import InputError
from lumberyard.questions.answer import Answer, column
from lumberyard.questions.spreading import Spreader
from lumberyard.search.engines.scans.fourier import (
    correlate,
    correlation_error,
    correlation_weights,
    transform,
    twiddles,
)
from lumberyard.search.engines.scans.tiles import (
    ROW,
    Tiles,
    describe_row,
    energy_error,
    in_window_order,
    load_tile,
    room_for_tiles,
    rounding_error,
    tile_size,
    tile_windows,
)
from lumberyard.search.execution.measuring import compare
from lumberyard.search.execution.metric import Metric, metric_for
from lumberyard.search.request.options import Options
from lumberyard.search.searcher import Searcher
from lumberyard.snapshot.samples import check_holes, read_ranges
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Traffic

_PIECE_WINDOWS = 1 << 18
_PRECISION = 1e6  # a squared distance is trusted if it is this many times its largest possible error
_VAGUE = -1.0  # stands for a distance that must be measured


@dataclass(eq=False, repr=False)
class DistanceProfile(Answer):
    """The distance from the pattern to the window at each start from `first` on. It is infinite at holes and gaps."""

    distances: Floats = column("distance")
    first: int = 0


class _Piece(NamedTuple):
    """The windows from one global offset up to another."""

    start: int
    stop: int
    stored: Ints  # those without a gap or a missing sample
    varying: Ints  # those of them that are not known to be flat
    target: Floats | None  # the answer from here on, unless another process does the work


def distance_profile(searcher: Searcher, options: DistanceProfileOptions) -> DistanceProfile:
    """Return the distance for each start of one series."""
    snapshot = searcher.snapshot
    listing = snapshot.catalogue.get(options.series)
    given = {name: value for name, value in options.given().items() if name != "pattern"}
    request, *_ = searcher.prepare(options.pattern, Options(**given))
    length = len(request.values)
    windows = select_windows(searcher.selector, request.filters)

    stored = snapshot.range_of(listing.first_id)
    (wanted,) = snapshot.ranges_between([listing], options.since, options.until)
    assert wanted is not None  # or the limits would have been refused
    samples = range(max(stored.start, wanted.start), min(stored.stop, wanted.stop))
    if len(samples) < length:
        raise InputError(
            f"The pattern has {length:,} samples, but this stretch of {options.series!r} has {len(samples):,}."
        )
    count = len(samples) - length + 1
    check_holes(count, int(np.diff(windows.stored).sum()))

    first = listing.first_id * snapshot.series_spacing + samples.start
    size = math.ceil(_PIECE_WINDOWS / tile_windows(length)) * tile_windows(length)
    borders = np.arange(0, count + size, size).clip(max=count)
    distances = np.empty(
        count + tile_windows(length)
    )  # whole tiles are written, which only the last piece may not fill
    pieces = []
    for start, stop in pairwise(borders.tolist()):
        ends = np.array([[start, stop]]) + first
        whole, varying = (intervals.overlaps(ends, ranges)[0] for ranges in (windows.stored, windows.varying))
        target = None if searcher.has_cluster else distances[start:]
        pieces.append(_Piece(first + start, first + stop, whole, varying, target))
    spreader = Spreader(searcher, options.scan_limit, count, options.progress)
    metric = metric_for(request.values, request.options, -math.inf)
    offsets = [piece.start for piece in pieces]
    parts = spreader.map(partial(_distances_in, metric), pieces, np.diff(borders).tolist(), offsets)
    for piece, part in zip(pieces, parts, strict=True):
        if piece.target is None:
            distances[piece.start - first : piece.stop - first] = part
    answer = DistanceProfile(distances[:count], samples.start, notes=(*request.notes, *windows.notes))
    answer.stats.engine = "fft"
    spreader.traffic.move_to(answer.stats)
    return answer


def _distances_in(metric: Metric, snapshot: Snapshot, piece: _Piece, traffic: Traffic) -> Floats:
    start, stop, stored, varying, target = piece
    length = len(metric.raw) - LANES
    distances = np.empty(stop - start + tile_windows(length)) if target is None else target
    if not len(stored):
        distances[: stop - start] = np.inf
        return distances[: stop - start]
    values = read_ranges(snapshot, np.array([[start, stop + length - 1 + PADDING]]), traffic)
    samples = as_samples(values.view(np.uint8), values.dtype)
    size = tile_size(length, max(stop - start, LANES * ROW))
    weights = correlation_weights(metric.normalized[:length] / math.sqrt(length), size, np.float64)
    transforms = room_for_tiles(size, 1, False, np.float64), twiddles(size, np.float64), weights
    _slide(samples, stop - start, metric, transforms, distances)
    flat, _ = intervals.overlaps(stored, intervals.complement(varying))
    absent, _ = intervals.overlaps(np.array([[start, stop]]), intervals.complement(stored))
    _complete(samples, metric, varying - start, flat - start, absent - start, distances)
    return distances[: stop - start]


@kernel
def _slide(
    samples: Samples, count: int, metric: Metric, transforms: tuple[Tiles, Array, Array], distances: Floats
) -> None:
    """Find the distances of the first `count` windows, except those that are vague."""
    tiles, table, weights = transforms
    length = len(metric.raw) - LANES
    lane_windows = len(table) - length + 1
    error = correlation_error(len(table), tiles.rounding) + rounding_error(tiles, length)
    for first in range(0, count, ROW * lane_windows):
        load_tile(samples, first, count + length - 1, length, tiles, 0, metric.is_raw)
        transform(tiles.rows[0], table)
        correlate(tiles.rows[0], weights, table, tiles.work)
        for row in range(lane_windows):
            if metric.is_raw:
                squares, slack = _raw_squares(metric, tiles, row, length, error)
            else:
                squares, slack = _normalized_squares(metric, tiles, row, length, error)
            is_sure = at_most(slack * _PRECISION, squares) & at_most(squares, 1e300)
            store(tiles.work, row * ROW, keep(root(squares), is_sure) + keep(filled(_VAGUE, ROW), ~is_sure))
        in_window_order(tiles.work, lane_windows, distances, first)


@helper
def _normalized_squares(metric: Metric, tiles: Tiles, row: int, length: int, error: float) -> tuple[Vector, Vector]:
    """Return a row's squared distances, and how far each may be off. A flat pattern is normalised to zeros."""
    inverse_norms = filled(1.0, ROW) / root(maximum(load(tiles.energies[0], row * ROW, ROW), 1e-30))
    correlations = load(tiles.work, row * ROW, ROW) * inverse_norms
    squares = correlations * (-2.0 * length) + length * (2.0 if metric.norm else 1.0)
    return squares, (inverse_norms * energy_error(tiles, length) + error) * inverse_norms * (2.0 * length)


@helper
def _raw_squares(metric: Metric, tiles: Tiles, row: int, length: int, error: float) -> tuple[Vector, Vector]:
    """Return the same for the raw distance, whose square has a part from the levels and a part from the shapes."""
    levels, norms, peaks = describe_row(tiles, 0, row)
    gaps = levels - metric.level
    products = load(tiles.work, row * ROW, ROW) * peaks
    squares = gaps * gaps * length + norms * norms + metric.norm**2 - products * (2.0 * metric.norm)
    level_error = (absolute(levels) + peaks * len(tiles.live) + abs(metric.level)) * (4.0 * tiles.rounding)
    shape_error = peaks * (peaks * energy_error(tiles, length) + 2.0 * metric.norm * error)
    return squares, (absolute(gaps) + level_error) * level_error * (2.0 * length) + shape_error


@kernel
def _complete(samples: Samples, metric: Metric, varying: Ints, flat: Ints, absent: Ints, distances: Floats) -> None:
    """Measure the vague windows, and the first of each flat range. Windows that are absent get infinity."""
    for start, stop in varying:
        for window in range(start, stop):
            if distances[window] == _VAGUE:
                distances[window] = compare(samples, window, 0.0, metric, math.inf)[0]
    for start, stop in flat:
        distances[start:stop] = compare(samples, start, 0.0, metric, math.inf)[0]
    for start, stop in absent:
        distances[start:stop] = math.inf
