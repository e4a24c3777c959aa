"""Comparing two sets of a tape's windows, in *tiles* of one band against another, on all cores."""

import math
import threading
from typing import NamedTuple

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Ints
from lumberyard._util.progress import Progress
from lumberyard._util.threads import free_cores, parallel_map
from lumberyard.discovery.diagonals.bands import (
    UNKNOWN,
    WIDTH,
    Band,
    Best,
    hand_in,
    measure_candidates,
    new_band,
    set_limits,
)
from lumberyard.discovery.diagonals.stretches import DOUBLE_ROUNDING, SINGLE_ROUNDING, cut_stretches
from lumberyard.discovery.diagonals.sweep import DONE, new_scratch, sweep
from lumberyard.discovery.effort import Effort
from lumberyard.discovery.pairs import Pairs, common, size_of
from lumberyard.discovery.tape import ASKED, NEIGHBOR, Tape

# A long stretch spends less on starting its diagonals, and a short one has less slack.
_LENGTHS_PER_STRETCH = 6
_STRETCH_RANGE = (768, 4096)  # windows
_MIN_SHARED_STRETCH = 64  # windows; bands are not made shorter just to have one for each core
_MAX_SINGLE_LENGTH = 8192  # longer windows have too much slack in float32
_MAX_SINGLE_FLOODS = 2  # of one tile. Measuring that many candidates is still quicker than beginning again in float64.

# What comparing costs one core, for choosing between it and other work.
_SECONDS_PER_PAIR = 6e-11
_SECONDS_PER_START = 2e-11  # of a diagonal, for each sample of its windows
_SECONDS_PER_TILE = 1e-3


class _Group(NamedTuple):
    """The stretches of one band."""

    stretches: Ints  # rows of (first position, count)
    roles: int
    lowest_offset: int
    series: frozenset[int]


class Comparison:
    """Finds the nearest neighbours of a tape's windows. Float32 serves until it lets too many pairs through."""

    def __init__(self, tape: Tape, pairs: Pairs, radius: float) -> None:
        self.best = Best(np.full(len(tape.roles), float(radius)), np.full(len(tape.roles), UNKNOWN))  # by position
        self._tape = tape
        self._pairs = pairs
        self._needs_doubles = pairs.rules.is_raw or pairs.rules.length > _MAX_SINGLE_LENGTH
        self._lock = threading.Lock()

    def compare(self, first: Ints, second: Ints | None, effort: Effort) -> bool:
        """Compare two separate sets of windows, or one with itself. Return whether there was time for all of it."""
        groups = self._groups(first)
        if second is None:  # near the main diagonal first, where the best neighbours tend to be
            tiles = [(groups[at], groups[at + gap]) for gap in range(len(groups)) for at in range(len(groups) - gap)]
        else:
            tiles = [(group, other) for other in self._groups(second) for group in groups]
        tiles = [tile for tile in tiles if self._may_hold_pairs(*tile)]
        progress = Progress(len(tiles), effort.progress)

        def compare_tile(tile: tuple[_Group, _Group]) -> bool:
            is_done = self._compare_tile(*tile, effort)
            progress.advance(is_done)
            return is_done

        return all(parallel_map(compare_tile, tiles))

    def _groups(self, windows: Ints) -> list[_Group]:
        """Cut windows into stretches, and group those that have the same roles and about the same length."""
        pairs = self._pairs
        asked = common(pairs.asked, windows)
        neighbors = common(pairs.neighbors, windows)
        by_roles = {
            ASKED | NEIGHBOR: common(asked, neighbors),
            ASKED: common(asked, intervals.complement(neighbors)),
            NEIGHBOR: common(neighbors, intervals.complement(asked)),
        }
        groups = []
        for roles, alike in by_roles.items():
            if not len(alike):
                continue
            longest = _stretch_length(size_of(alike), pairs.rules.length)
            stretches = cut_stretches(self._tape, pairs.rules, self._tape.runs_of(alike), longest)
            stretches = stretches[np.argsort(-(np.log2(stretches[:, 1] / longest) * 4).round(), kind="stable")]
            for first in range(0, len(stretches), WIDTH):
                members = stretches[first : first + WIDTH]
                offsets = self._tape.offsets_of(members[:, 0])
                series = frozenset((offsets // pairs.rules.series_spacing).tolist())
                groups.append(_Group(members, roles, int(offsets.min()), series))
        return groups

    def _may_hold_pairs(self, group: _Group, other: _Group) -> bool:
        if self._pairs.rules.past_only and group.series.isdisjoint(other.series):
            return False
        return group.roles | other.roles == ASKED | NEIGHBOR

    def _compare_tile(self, group: _Group, other: _Group, effort: Effort) -> bool:
        """Sweep each band's stretches over the other band. Return whether there was time for all of them."""
        if effort.is_spent:
            return False
        is_double = self._needs_doubles
        bands = [self._open(group, other, is_double)]
        if other is not group:
            bands.append(self._open(other, group, is_double))
        scratch = new_scratch(bands[0])
        floods = 0
        sides = zip([group, other], bands, bands[::-1], strict=False)
        for members, rows, columns in sides:
            for stretch in range(len(members.stretches)):
                place = 0, 0
                while place != DONE:
                    if effort.is_spent:
                        self._settle(bands)
                        return False
                    place = sweep(self._pairs.rules, rows, stretch, columns, scratch, *place)
                    floods += place != DONE
                    if floods > _MAX_SINGLE_FLOODS and not is_double:
                        self._needs_doubles = True
                        return self._compare_tile(group, other, effort)
                    if place != DONE:
                        self._settle(bands)
        self._settle(bands)
        return True

    def _open(self, group: _Group, other: _Group, is_double: bool) -> Band:
        dtype, rounding = (np.float64, DOUBLE_ROUNDING) if is_double else (np.float32, SINGLE_ROUNDING)
        band = new_band(self._tape, self._pairs.rules, group.stretches, dtype, rounding)
        with self._lock:
            set_limits(band, self._pairs.rules, self.best, other.lowest_offset)
        return band

    def _settle(self, bands: list[Band]) -> None:
        """Measure the bands' candidates, and share what they have found. They may be swept further afterwards."""
        for band in bands:
            measure_candidates(self._tape, self._pairs.rules, band)
            with self._lock:
                hand_in(band, self.best)


def comparison_cost(pairs: Pairs) -> float:
    """Return about how many seconds of one core it takes to compare all these pairs along diagonals."""
    if pairs.step > 1:
        return math.inf  # whole series have none
    asked = size_of(pairs.asked)
    neighbors = size_of(pairs.neighbors)
    if not asked or not neighbors:
        return 0.0
    length = pairs.rules.length
    count = asked * neighbors - size_of(common(pairs.asked, pairs.neighbors)) ** 2 / 2
    stretches = [
        min(size_of(windows) / len(windows), _stretch_length(size_of(windows), length))
        for windows in (pairs.asked, pairs.neighbors)
    ]
    starts = count * sum(1 / stretch for stretch in stretches)
    tiles = 1 + count / (WIDTH * WIDTH * math.prod(stretches))
    per_channel = count * _SECONDS_PER_PAIR + starts * length * _SECONDS_PER_START + tiles * _SECONDS_PER_TILE
    return pairs.channel_count * per_channel


def _stretch_length(windows: int, length: int) -> int:
    """Return how many windows a stretch should have, so that these fill their bands evenly."""
    shortest, longest = _STRETCH_RANGE
    ideal = min(max(_LENGTHS_PER_STRETCH * length, shortest), longest)
    for_all_cores = min(
        math.isqrt(8 * (free_cores() - 1)) + 1, windows // (WIDTH * max(_MIN_SHARED_STRETCH, length // 4))
    )
    bands = max(-(-windows // (WIDTH * ideal)), for_all_cores)
    return -(-windows // (WIDTH * bands))
