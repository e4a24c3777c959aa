"""The scan over block summaries, which reads less than a byte a sample.

Whatever its phase against the blocks, a window covers `(length - 15) // 16` whole ones. Their centred means, with
the norm of all that the means leave, are a vector. The window's part correlates with the pattern's no better
than these vectors do. All 16 phases are first tested as one, by a cone that holds their vectors.
"""

import math
from typing import NamedTuple

import numpy as np

from lumberyard.arrays import Floats, Ints, Singles
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.vectors import (
    absolute,
    astype,
    at_most,
    filled,
    keep,
    lane,
    load,
    lowest_bit,
    maximum,
    minimum,
    root,
    store,
)
from lumberyard.encoding.bounds import bound_from_misfit, least_part_correlation
from lumberyard.encoding.summaries import BLOCK
from lumberyard.search.areas import NOWHERE, Area, place_of
from lumberyard.search.engines.shortlist import Screened, Shortlist, horizon, new_shortlist, offer
from lumberyard.search.state import Search
from lumberyard.search.verify import verify

MIN_LENGTH, MAX_LENGTH = 96, 1 << 14  # outside these, the FFT scan is always quicker
_TILE = 1024  # blocks that are centred and scaled together
_WIDE = 64  # blocks whose cone test runs at once


class Outline(NamedTuple):
    """A pattern as the summaries see it. Phase p is the window that starts p samples before a block."""

    weights: Singles  # (blocks + 1, phases): unit vectors
    axis: Singles  # of the cone
    angles: Floats  # from the axis to each phase
    shares: Singles  # of the pattern's energy


def outline_of(pattern: Floats) -> Outline:
    blocks = (len(pattern) - BLOCK + 1) // BLOCK
    parts = np.lib.stride_tricks.sliding_window_view(pattern, blocks * BLOCK)[:BLOCK].reshape(BLOCK, blocks, BLOCK)
    means = parts.mean(axis=2)
    residuals = np.sqrt(((parts - means[:, :, None]) ** 2).sum(axis=(1, 2)))
    vectors = np.column_stack([(means - means.mean(axis=1, keepdims=True)) * math.sqrt(BLOCK), residuals])
    energies = (vectors**2).sum(axis=1)
    vectors /= np.sqrt(np.maximum(energies, 1e-300))[:, None]
    axis = vectors.sum(axis=0)
    axis /= max(np.linalg.norm(axis), 1e-300)
    angles = np.arccos(np.clip(vectors @ axis, -1, 1))
    shares = np.minimum(energies / len(pattern), 1)
    return Outline(vectors.T.astype(np.float32, order="C"), axis.astype(np.float32), angles, shares.astype(np.float32))


def summary_scan(search: Search, area: Area, start: int, stop: int) -> bool:
    """Find the matches from `start` up to `stop`. Returns False, having found some, if too much survives."""
    segment, state = area.segment, search.prepared
    if not segment or not MIN_LENGTH <= area.length <= MAX_LENGTH:
        return False
    if "outline" not in state:
        state["outline"] = outline_of(search.pattern.values)
    outline, cutoff = state["outline"], search.cutoff
    # Try only if the means hold most of the pattern, and again only once the limit is tighter than when it failed.
    if outline.axis[-1] ** 2 > 0.7 or cutoff > 0.9 * state.get("summary failed at", math.inf):
        return False

    first, last = -(-start // BLOCK), -(-(stop - 1) // BLOCK) + len(outline.axis) - 1
    segment.means.require(first, last, search.stats)
    segment.residuals.require(first, last, search.stats)
    search.engines.add("summary")
    search.stats.bytes_read += (last - first) * 12
    is_first = not search.is_limited
    # Measuring one candidate takes about as long as the FFT scan spends on `length / 6` windows.
    quota = search.scan_quota if is_first else 6 * (stop - start) // (area.length + 128) + 64
    means, residuals = segment.means.values[first:last], segment.residuals.values[first:last]
    bounds, starts, reach = screen_blocks(means, residuals, first, area.ranges, start, stop, outline, cutoff, quota)
    if is_first or reach == math.inf:
        verify(search, area, bounds, starts)
    if search.cutoff < reach:
        return True
    if not is_first:
        state["summary failed at"] = cutoff
    return False


@kernel
def screen_blocks(
    means: Floats,
    residuals: Singles,
    first_block: int,
    ranges: Ints,
    start: int,
    stop: int,
    outline: Outline,
    cutoff: float,
    quota: int,
) -> Screened:
    covered = len(outline.axis) - 1
    shortlist = new_shortlist(quota, cutoff)
    room = _TILE + covered + _WIDE
    levels, sums = np.zeros(room, np.float32), np.zeros((3, room + 1))
    least, applied, cone = np.empty(BLOCK, np.float32), math.inf, -1.0
    for tile in range(0, len(means) - covered + 1, _TILE):
        end = min(tile + _TILE + covered - 1, len(means))
        slack = _load_tile(means[tile:end], residuals[tile:end], covered, levels, sums)
        if not slack < 1.0:
            return shortlist.bounds[:0], shortlist.items[:0], 0.0  # beyond float32: nothing is ruled out
        for wide in range(0, end - tile - covered + 1, _WIDE):
            if shortlist.cutoff[0] < 0.99 * applied:
                applied = shortlist.cutoff[0]
                cone = _set_thresholds(least, applied, outline)
            level_sums = _window_sums(sums, 0, wide, covered)
            spread = _window_sums(sums, 1, wide, covered) - level_sums * level_sums * (1.0 / covered)
            rest = astype(maximum(_window_sums(sums, 2, wide, covered), 0.0), np.float32)
            norms, rest = root(astype(maximum(spread, 0.0), np.float32) + rest), root(rest)
            products = rest * outline.axis[covered] + slack
            for block in range(covered):
                products += load(levels, wide + block, _WIDE) * outline.axis[block]
            near = at_most(norms * cone, products)
            while near:
                member, near = lowest_bit(near), near & (near - 1)
                position = (first_block + tile + wide + member) * BLOCK
                _test_phases(
                    levels, wide + member, lane(rest, member), lane(norms, member), slack, outline, least,
                    position, start, stop, ranges, shortlist,
                )  # fmt: skip
    return shortlist.bounds[: shortlist.count[0]], shortlist.items[: shortlist.count[0]], horizon(shortlist)


@helper
def _load_tile(means: Floats, residuals: Singles, covered: int, levels: Singles, sums: Floats) -> float:
    """Centre and scale a tile, and sum levels, their squares and squared residuals. Returns the rounding slack."""
    centre = means[len(means) // 2]
    centre = 0.0 if math.isnan(centre) else centre
    peaks, whole = filled(1e-300, BLOCK), len(means) - len(means) % BLOCK
    for block in range(0, whole, BLOCK):
        peaks = maximum(absolute(load(means, block, BLOCK) - centre) * math.sqrt(BLOCK), peaks)
        peaks = maximum(astype(load(residuals, block, BLOCK), np.float64), peaks)
    peak = 0.0
    for member in range(BLOCK):
        peak = max(peak, lane(peaks, member))
    for block in range(whole, len(means)):
        if not math.isnan(means[block]):
            peak = max(peak, abs(means[block] - centre) * math.sqrt(BLOCK), residuals[block])

    level_sum = square_sum = rest_sum = 0.0
    inverse = 1.0 / peak
    for block in range(len(means)):
        level = (means[block] - centre) * (math.sqrt(BLOCK) * inverse)
        level = 0.0 if math.isnan(level) else level  # no window over this block can match, so any value will do
        rest = residuals[block] * inverse
        level_sum, square_sum, rest_sum = level_sum + level, square_sum + level * level, rest_sum + rest * rest
        levels[block], sums[0, block + 1], sums[1, block + 1], sums[2, block + 1] = level, level_sum, square_sum, rest_sum
    # In turn: float32 products, running sums, and the rounding of stored means.
    slack = math.sqrt(covered) * ((covered + 16) * 2.0**-23 + 4e-6 + abs(centre) * inverse * 2.0**-48)
    return slack if peak < 1e300 else math.inf


@helper
def _window_sums(sums: Floats, row: int, first: int, covered: int) -> float:
    at = row * sums.shape[1] + first
    return load(sums, at + covered, _WIDE) - load(sums, at, _WIDE)


@helper
def _set_thresholds(least: Singles, cutoff: float, outline: Outline) -> float:
    """Set the correlation that each phase needs, and return the one with the axis that any of them implies."""
    widest = 0.0
    for phase in range(BLOCK):
        least[phase] = least_part_correlation(cutoff, outline.shares[phase])
        widest = max(widest, math.acos(least[phase]) + outline.angles[phase])
    return math.cos(min(widest + 1e-3, math.pi))


@helper
def _test_phases(
    levels: Singles,
    first: int,
    rest: float,
    norm: float,
    slack: float,
    outline: Outline,
    least: Singles,
    position: int,
    start: int,
    stop: int,
    ranges: Ints,
    shortlist: Shortlist,
) -> None:
    weights, covered = outline.weights, len(outline.axis) - 1
    a = load(weights, covered * BLOCK, BLOCK) * rest + slack
    b = c = d = filled(np.float32(0), BLOCK)  # four sums, so that no product waits for the one before
    for block in range(0, covered - 3, 4):
        a += load(weights, block * BLOCK, BLOCK) * levels[first + block]
        b += load(weights, (block + 1) * BLOCK, BLOCK) * levels[first + block + 1]
        c += load(weights, (block + 2) * BLOCK, BLOCK) * levels[first + block + 2]
        d += load(weights, (block + 3) * BLOCK, BLOCK) * levels[first + block + 3]
    for block in range(covered - covered % 4, covered):
        a += load(weights, block * BLOCK, BLOCK) * levels[first + block]
    products = (a + b) + (c + d)
    near = at_most(load(least, 0, BLOCK) * norm, products)
    if near:
        correlations = minimum(maximum(products / max(norm, 1e-30), 0.0), 1.0)
        bounds = bound_from_misfit((correlations * correlations * -1.0 + 1.0) * load(outline.shares, 0, BLOCK))
        while near:
            phase, near = lowest_bit(near), near & (near - 1)
            if start <= position - phase < stop and place_of(ranges, position - phase) != NOWHERE:
                offer(shortlist, lane(bounds, phase), position - phase)
