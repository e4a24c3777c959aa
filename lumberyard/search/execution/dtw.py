"""Dynamic time warping of many candidates against one pattern, within a Sakoe-Chiba band.

Each candidate meets three tests, and is dropped at the first that puts it beyond the cutoff:

1. LB_Keogh: how far the window lies outside the pattern's envelope.
2. LB_Improved (Lemire, 2009): that, plus how far the pattern lies outside the envelope of the window's *projection*,
   which is the window clamped to the pattern's envelope.
3. The warping itself, for a batch of candidates at once, with one in each lane of a vector. It is abandoned once the
   cheapest cell, plus the LB_Keogh of the rows to come, is beyond the cutoff in every lane.

All this runs in float32 first, with slack for rounding, and again in float64 for the few candidates that remain.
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
_FEW = 8  # candidates, for which float32 saves nothing
_TARGET, _LOW, _HIGH = range(3)  # the rows of an envelope

# How a raw sample is brought to an envelope's units: what to subtract, what to multiply by, and where to clamp.
Units = tuple[float, float, float]


class Warper:
    """Warps windows against one pattern, whose envelope it keeps."""

    def __init__(self, metric: Metric) -> None:
        self._metric = metric
        self._length = len(metric.raw) - LANES
        self.envelope = _envelope_of(target_of(metric, self._length), metric.band)  # in the units of bounds
        self._single_envelope = self.envelope.astype(np.float32)
        # Centring on the pattern's level would round away the quiet samples beside a spike.
        self._exact_envelope = _envelope_of(metric.raw[: self._length], metric.band) if metric.is_raw else self.envelope

    def within(self, samples: Samples, starts: Ints, limit: float) -> tuple[Ints, Floats]:
        """Return the starts of the candidates that may be within the limit, and their DTW distances."""
        metric = self._metric
        cutoff = limit / metric.scale
        if len(starts) > _FEW and cutoff < LARGEST_SINGLE:
            # Sums of up to 2 * length terms, in which each rounded value appears up to 2 * band + 1 times.
            loose_cutoff = cutoff + 2.0**-21 * (cutoff * self._length + 2 * metric.band + 1)
            units = metric.level, 1 / metric.scale, LARGEST_SINGLE
            starts = starts[
                _warp_each(samples, starts, metric, self._single_envelope, units, loose_cutoff) <= loose_cutoff
            ]
        if not len(starts):
            return starts, np.empty(0)
        scale = 1.0 if metric.is_raw else metric.scale
        cutoff = limit / scale * (1 + 1e-9) + (0 if metric.is_raw else 1e-9)
        distances = _warp_each(samples, starts, metric, self._exact_envelope, (0.0, 1.0, math.inf), cutoff)
        kept = distances <= cutoff
        return starts[kept], distances[kept] * scale


def _envelope_of(target: Floats, band: int) -> Floats:
    """Return three rows, padded to whole vectors: the pattern, and its lowest and highest value within the band."""
    length = len(target)
    sides = np.zeros((2, length + 2 * band + 2 * LANES))
    sides[:, band : band + length] = target
    _widen_kernel(sides, length, band)
    envelope = np.zeros((3, length + -length % LANES))
    envelope[_TARGET, :length] = target
    envelope[_LOW:, :length] = sides[:, :length]
    return envelope


@kernel
def _widen_kernel(sides: Floats, length: int, band: int) -> None:
    widen(sides, length, band)


@helper
def widen(sides: Array, length: int, band: int) -> None:
    """Turn the values at `sides[0, band : band + length]` into their envelope, in place.

    The low side ends up at the start of row 0, and the high side at the start of row 1. Each sweep combines the
    extremes of two stretches, and so doubles their width, until that is `2 * band + 1`.
    """
    first = sides[0, band]
    last = sides[0, band + length - 1]
    highs = sides.shape[1]
    for sample in range(band):
        sides[0, sample] = first
        sides[0, band + length + sample] = last
    width = 1  # of the stretch that each value stands for
    source = 0  # where the highs are read from: at first, the values themselves
    while width < 2 * band + 1:
        shift = min(width, 2 * band + 1 - width)
        for at in range(0, length + 2 * band - width - shift + 1, LANES):
            high = maximum(load(sides, source + at, LANES), load(sides, source + at + shift, LANES))
            store(sides, at, minimum(load(sides, at, LANES), load(sides, at + shift, LANES)))
            store(sides, highs + at, high)
        width = width + shift
        source = highs


@kernel
def _warp_each(samples: Samples, starts: Ints, metric: Metric, envelope: Array, units: Units, cutoff: float) -> Floats:
    """Return each candidate's distance in the envelope's units, or infinity if it is surely above the cutoff."""
    length = len(metric.raw) - LANES
    width = envelope.shape[1]
    band = metric.band
    dtype = envelope.dtype
    distances = np.full(len(starts), math.inf)
    batch = np.zeros((BATCH, width), dtype)
    columns = np.empty(width * BATCH, dtype)
    sides = np.zeros((2, width + 2 * band + 2 * LANES), dtype)
    cells = np.empty((2 * band + 2) * BATCH, dtype)
    rows = np.empty(BATCH, np.int64)
    keogh = np.empty(BATCH, dtype)
    waiting = 0
    for row, start in enumerate(starts):
        prefetch_samples(samples, starts[min(row + 3, len(starts) - 1)], min(length, 256))
        forward = _load_window(samples, start, metric, envelope, units, batch[waiting], sides)
        if forward <= cutoff**2 and forward + _reverse_keogh(envelope, length, band, sides) <= cutoff**2:
            rows[waiting] = row
            keogh[waiting] = forward
            waiting = waiting + 1
        if waiting == BATCH or (waiting and row == len(starts) - 1):
            to_lanes(batch, columns)
            live = ~(-2 << waiting - 1)  # a bit for each waiting candidate, without a shift by 64
            if _warp(columns, envelope, length, band, keogh, live, cutoff**2, cells):
                for member in range(waiting):
                    distances[rows[member]] = math.sqrt(cells[band * BATCH + member])
            waiting = 0
    return distances


@helper
def _load_window(
    samples: Samples, start: int, metric: Metric, envelope: Array, units: Units, values: Array, sides: Array
) -> float:
    """Put a window, in the envelope's units, in `values`, and its projection on the envelope in `sides`.

    It returns the squared LB_Keogh, which is NaN if a sample is missing.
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
        window = stored_as(first_lanes(minimum(maximum(exact, -largest), largest), length - offset), envelope)
        low = load(envelope, _LOW * width + offset, LANES)
        high = load(envelope, _HIGH * width + offset, LANES)
        nearest = minimum(maximum(window, low), high)
        store(values, offset, window)
        store(sides, metric.band + offset, nearest)
        squares += (window - nearest) * (window - nearest)
    return math.nan if math.isnan(norm) else total(squares)


@helper
def _reverse_keogh(envelope: Array, length: int, band: int, sides: Array) -> float:
    """Return the squared distance from the pattern to the envelope of the projection, which is in `sides`."""
    widen(sides, length, band)
    squares = filled_like(envelope, 0, LANES)
    for offset in range(0, length, LANES):
        target = load(envelope, offset, LANES)
        nearest = minimum(maximum(target, load(sides, offset, LANES)), load(sides, sides.shape[1] + offset, LANES))
        gaps = first_lanes(target - nearest, length - offset)
        squares += gaps * gaps
    return total(squares)


@helper
def _warp(
    columns: Array,
    envelope: Array,
    length: int,
    band: int,
    keogh: Array,
    live: int,
    squared_cutoff: float,
    cells: Array,
) -> bool:
    """Warp a batch, and leave each lane's squared distance in cell `band`.

    It returns False, having stopped early, once all `live` lanes are sure to be beyond the cutoff.
    """
    begin_warping(cells, band)
    to_come: Vector = load(keogh, 0, BATCH)  # the least that the remaining rows add
    for row in range(length):
        window = load(columns, row * BATCH, BATCH)
        least = warp_row(window, envelope[_TARGET], row, length, band, cells)
        outside = window - minimum(maximum(window, envelope[_LOW, row]), envelope[_HIGH, row])
        to_come -= outside * outside
        if not live & at_most(least + to_come, squared_cutoff):
            return False
    return True


@helper
def to_lanes(batch: Array, columns: Array) -> None:
    """Transpose a batch of padded windows into `columns`, so that a vector holds one sample of each window."""
    width = batch.shape[1]
    for member in range(0, BATCH, LANES):
        for sample in range(0, width, LANES):
            transpose(batch, member * width + sample, width, columns, sample * BATCH + member, BATCH)


@helper
def begin_warping(cells: Array, band: int) -> None:
    """Set the cells to the row before the first, from which only the diagonal can be entered."""
    for cell in range(2 * band + 2):
        store(cells, cell * BATCH, filled_like(cells, math.inf, BATCH))
    store(cells, band * BATCH, filled_like(cells, 0, BATCH))


@helper
def warp_row(window: Vector, pattern: Array, row: int, length: int, band: int, cells: Array) -> Vector:
    """Compute the next row of the cost matrix in place, and return each lane's least cell, which bounds its result.

    `window` holds each candidate's sample number `row`. Only the band is kept: cell c pairs that sample with the
    pattern's sample `row + c - band`.
    """
    first = max(band - row, 0)
    left = least = filled_like(cells, math.inf, BATCH)
    diagonal = load(cells, first * BATCH, BATCH)
    for cell in range(first, min(2 * band + 1, length - row + band)):
        above = load(cells, (cell + 1) * BATCH, BATCH)
        gap = window - _sample_of(pattern, row + cell - band)
        left = minimum(left, minimum(above, diagonal)) + gap * gap
        store(cells, cell * BATCH, left)
        least = minimum(least, left)
        diagonal = above
    return least


@helper
def _sample_of(pattern: Array, sample: int) -> Vector:
    """Return one sample of the pattern: a number for all lanes, or a vector if each lane has its own pattern."""
    if pattern.ndim == 1:
        return pattern[sample]
    return load(pattern, sample * BATCH, BATCH)
