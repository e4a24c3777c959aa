"""Dynamic time warping of many candidates: LB_Keogh both ways, then the warping itself, one candidate to a lane.

It all runs in float32 first, with slack, and again in float64 for the few candidates that remain.
"""

import math

import numpy as np

from lumberyard._util.arrays import Array, Floats, Ints
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.samples import LANES, Samples, first_lanes, prefetch_samples
from lumberyard.compiled.vectors import (
    Vector,
    at_most,
    filled_like,
    load,
    maximum,
    minimum,
    store,
    stored_as,
    total,
    transpose,
)
from lumberyard.encoding.window_stats import read_centred, window_stats
from lumberyard.search.execution.metric import Metric, target_of

BATCH = 64  # candidates warped at once
LARGEST_SINGLE = 1e15  # values are clamped to this in float32, which can only shorten a distance
_FEW = 8  # candidates, for which the float32 pass saves nothing
_TARGET, _LOW, _HIGH = range(3)

Units = tuple[float, float, float]  # what to take from a raw sample, then multiply it by; the largest value to keep


class Warper:
    def __init__(self, metric: Metric) -> None:
        self._metric = metric
        self._length = len(metric.raw) - LANES
        self.envelope = _envelope_of(target_of(metric, self._length), metric.band)  # in the units of bounds
        self._single_envelope = self.envelope.astype(np.float32)
        # Centring on the pattern's level would round away the quiet samples beside a spike.
        self._exact_envelope = _envelope_of(metric.raw[: self._length], metric.band) if metric.is_raw else self.envelope

    def within(self, samples: Samples, starts: Ints, limit: float) -> tuple[Ints, Floats]:
        """The candidates that may be within the limit, and their distances."""
        metric = self._metric
        cutoff = limit / metric.scale
        if len(starts) > _FEW and cutoff < LARGEST_SINGLE:
            # Sums of up to 2 * length terms, in which each rounded value appears up to 2 * band + 1 times.
            loose = cutoff + 2.0**-21 * (cutoff * self._length + 2 * metric.band + 1)
            units = metric.level, 1 / metric.scale, LARGEST_SINGLE
            starts = starts[_warp_each(samples, starts, metric, self._single_envelope, units, loose) <= loose]
        if not len(starts):
            return starts, np.empty(0)
        scale = 1.0 if metric.is_raw else metric.scale
        cutoff = limit / scale * (1 + 1e-9) + (0 if metric.is_raw else 1e-9)
        distances = _warp_each(samples, starts, metric, self._exact_envelope, (0.0, 1.0, math.inf), cutoff)
        kept = distances <= cutoff
        return starts[kept], distances[kept] * scale


def _envelope_of(target: Floats, band: int) -> Floats:
    """Three padded rows: the pattern, and its lowest and highest value within the band."""
    return np.pad([target, *extremes(target, band)], ((0, 0), (0, -len(target) % LANES)))


def extremes(values: Floats, band: int) -> Floats:
    """The lowest and the highest value within `band` samples of each."""
    room = np.zeros((2, len(values) + 2 * band + 2 * LANES))
    room[:, band : band + len(values)] = values
    _widen_kernel(room, len(values), band)
    return room[:, : len(values)]


@kernel
def _widen_kernel(room: Floats, length: int, band: int) -> None:
    widen(room, length, band)


@helper
def widen(room: Array, length: int, band: int) -> None:
    """Turn values at `room[0, band : band + length]` into their envelope, at the start of `room`'s two rows."""
    first = room[0, band]
    last = room[0, band + length - 1]
    highs = room.shape[1]
    for sample in range(band):
        room[0, sample], room[0, band + length + sample] = first, last
    width, source = 1, 0  # each pass doubles the width of the stretch that a value stands for
    while width < 2 * band + 1:
        shift = min(width, 2 * band + 1 - width)
        for at in range(0, length + 2 * band - width - shift + 1, LANES):
            high = maximum(load(room, source + at, LANES), load(room, source + at + shift, LANES))
            store(room, at, minimum(load(room, at, LANES), load(room, at + shift, LANES)))
            store(room, highs + at, high)
        width = width + shift
        source = highs


@kernel
def _warp_each(samples: Samples, starts: Ints, metric: Metric, envelope: Array, units: Units, cutoff: float) -> Floats:
    """Each candidate's distance in the envelope's units, or infinity once it is surely above the cutoff."""
    length = len(metric.raw) - LANES
    width = envelope.shape[1]
    band = metric.band
    dtype = envelope.dtype
    distances = np.full(len(starts), math.inf)
    staged = np.zeros((BATCH, width), dtype)
    columns = np.empty(width * BATCH, dtype)
    room = np.zeros((2, width + 2 * band + 2 * LANES), dtype)
    cells = np.empty((2 * band + 2) * BATCH, dtype)
    rows, keogh = np.empty(BATCH, np.int64), np.empty(BATCH, dtype)
    waiting = 0
    for row, start in enumerate(starts):
        prefetch_samples(samples, starts[min(row + 3, len(starts) - 1)], min(length, 256))
        forward = _stage(samples, start, metric, envelope, units, staged[waiting], room)
        if forward <= cutoff**2 and forward + _keogh_back(envelope, length, band, room) <= cutoff**2:
            rows[waiting] = row
            keogh[waiting] = forward
            waiting = waiting + 1
        if waiting == BATCH or (waiting and row == len(starts) - 1):
            to_lanes(staged, columns)
            if _warp(columns, envelope, length, band, keogh, ~(-2 << waiting - 1), cutoff**2, cells):
                for member in range(waiting):
                    distances[rows[member]] = math.sqrt(cells[band * BATCH + member])
            waiting = 0
    return distances


@helper
def _stage(
    samples: Samples, start: int, metric: Metric, envelope: Array, units: Units, values: Array, room: Array
) -> float:
    """Put a window, in the envelope's units, in `values`, and its projection on the envelope in `room`.

    Returns LB_Keogh, squared: how far the window is outside the envelope. It is NaN if a sample is missing.
    """
    length = len(metric.raw) - LANES
    width = envelope.shape[1]
    scale, origin, mean, norm, _ = window_stats(samples, start, length, metric.raw)
    factor = 1.0 / norm if norm > 0.0 else 0.0
    largest = units[2]
    if metric.is_raw:
        scale = 1.0
        origin = units[0]
        mean = 0.0
        factor = units[1]
    squares = filled_like(envelope, 0, LANES)
    for offset in range(0, length, LANES):
        exact = read_centred(samples, start + offset, scale, origin, mean) * factor
        own = stored_as(first_lanes(minimum(maximum(exact, -largest), largest), length - offset), envelope)
        low, high = load(envelope, _LOW * width + offset, LANES), load(envelope, _HIGH * width + offset, LANES)
        nearest = minimum(maximum(own, low), high)
        store(values, offset, own)
        store(room, metric.band + offset, nearest)
        squares += (own - nearest) * (own - nearest)
    return math.nan if math.isnan(norm) else total(squares)


@helper
def _keogh_back(envelope: Array, length: int, band: int, room: Array) -> float:
    """How far the pattern is outside the projection's envelope. This adds to the forward bound (Lemire, 2009)."""
    widen(room, length, band)
    squares = filled_like(envelope, 0, LANES)
    for offset in range(0, length, LANES):
        target = load(envelope, offset, LANES)
        nearest = minimum(maximum(target, load(room, offset, LANES)), load(room, room.shape[1] + offset, LANES))
        gaps = first_lanes(target - nearest, length - offset)
        squares += gaps * gaps
    return total(squares)


@helper
def _warp(
    columns: Array, envelope: Array, length: int, band: int, keogh: Array, live: int, limit: float, cells: Array
) -> bool:
    """Fill the band row by row, leaving the squared distances in cell `band`. Returns False if it abandons them all."""
    begin_warping(cells, band)
    to_come: Vector = load(keogh, 0, BATCH)  # the least that the remaining rows add
    for row in range(length):
        own = load(columns, row * BATCH, BATCH)
        least = warp_row(own, envelope[_TARGET], row, length, band, cells)
        outside = own - minimum(maximum(own, envelope[_LOW, row]), envelope[_HIGH, row])
        to_come -= outside * outside
        if not live & at_most(least + to_come, limit):
            return False
    return True


@helper
def to_lanes(staged: Array, columns: Array) -> None:
    """Turn a batch of padded rows on its side, so that each has a lane."""
    width = staged.shape[1]
    for member in range(0, BATCH, LANES):
        for sample in range(0, width, LANES):
            transpose(staged, member * width + sample, width, columns, sample * BATCH + member, BATCH)


@helper
def begin_warping(cells: Array, band: int) -> None:
    for cell in range(2 * band + 2):
        store(cells, cell * BATCH, filled_like(cells, math.inf, BATCH))
    store(cells, band * BATCH, filled_like(cells, 0, BATCH))


@helper
def warp_row(own: Vector, pattern: Array, row: int, length: int, band: int, cells: Array) -> Vector:
    """Advance the cells by the candidates' samples at `row`. Returns each lane's least cell, which bounds its result.

    Cell c of row i pairs a candidate's sample i with the pattern's sample i + c - band.
    """
    first = max(band - row, 0)
    left = least = filled_like(cells, math.inf, BATCH)
    diagonal = load(cells, first * BATCH, BATCH)
    for cell in range(first, min(2 * band + 1, length - row + band)):
        above = load(cells, (cell + 1) * BATCH, BATCH)
        gap = own - _sample_of(pattern, row + cell - band)
        left = minimum(left, minimum(above, diagonal)) + gap * gap
        store(cells, cell * BATCH, left)
        least = minimum(least, left)
        diagonal = above
    return least


@helper
def _sample_of(pattern: Array, sample: int) -> Vector:
    """All lanes share one pattern, unless it has a column for each."""
    if pattern.ndim == 1:
        return pattern[sample]
    return load(pattern, sample * BATCH, BATCH)
