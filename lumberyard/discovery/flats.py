"""Finding the flat windows, which are constant in every channel, and the flat stretches of each channel."""

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Floats, Ints
from lumberyard.compiled.jit import helper, kernel
from lumberyard.discovery.pairs import NO_WINDOWS, Pairs, blocks_of, common
from lumberyard.discovery.tape import Tape, read_tape
from lumberyard.search.searcher import Searcher
from lumberyard.series import MIN_LENGTH

_BLOCK_SAMPLES = 1 << 21


def without_flats(searcher: Searcher, pairs: Pairs) -> Pairs:
    """Return the pairs in which no window is flat. Under raw distance a flat window is like any other, and stays."""
    pairs, flat = find_flats(searcher, pairs)
    return pairs.without(flat)


def find_flats(searcher: Searcher, pairs: Pairs) -> tuple[Pairs, Ints]:
    """Return the pairs without any whole series that miss a sample, and the windows that cannot be normalised.

    An index records where other series miss samples, but for whole series only reading them tells.
    """
    if pairs.rules.is_raw and pairs.step == 1:
        return pairs, NO_WINDOWS
    found = searcher.map_tasks(_flat_and_missing, _blocks(pairs))
    flat = intervals.union(np.concatenate([NO_WINDOWS, *(flat for flat, _ in found)]))
    pairs = pairs.without(np.concatenate([NO_WINDOWS, *(missing for _, missing in found)]))
    return pairs, NO_WINDOWS if pairs.rules.is_raw else common(flat, pairs.windows)


def flat_stretches(searcher: Searcher, pairs: Pairs) -> list[Ints]:
    """Return, for each channel, the (start, stop) of each run of `MIN_LENGTH` or more equal samples in the windows."""
    by_channel = zip(*searcher.map_tasks(_flat_starts_by_channel, _blocks(pairs)), strict=True)
    return [intervals.union(np.concatenate(starts)) + np.array([0, MIN_LENGTH - 1]) for starts in by_channel]


def _blocks(pairs: Pairs) -> list[Pairs]:
    return [pairs.restricted(block, block) for block in blocks_of(pairs, pairs.windows, _BLOCK_SAMPLES)]


def _flat_starts_by_channel(searcher: Searcher, pairs: Pairs) -> list[Ints]:
    tape = read_tape(searcher.snapshot, pairs)
    return [_flat_starts(tape, channel[None], MIN_LENGTH) for channel in tape.values]


def _flat_starts(tape: Tape, values: Floats, length: int) -> Ints:
    """Return the global offsets from which these channels of a tape are constant for so many samples."""
    runs, rows = intervals.overlaps(tape.ranges[:, :2], _constant_runs(values, length))
    return runs + tape.ranges[rows, 2:] - np.array([0, length - 1])


def _flat_and_missing(searcher: Searcher, pairs: Pairs) -> tuple[Ints, Ints]:
    tape = read_tape(searcher.snapshot, pairs)
    length = pairs.rules.length
    starts = _flat_starts(tape, tape.values, length)
    missing = NO_WINDOWS
    if pairs.step > 1:
        series = tape.values[:, : tape.ranges[-1, 1]].reshape(pairs.channel_count, -1, length)
        offsets = tape.offsets_of(np.flatnonzero(~np.isfinite(series).all(axis=(0, 2))) * length)
        missing = offsets[:, None] + np.array([0, length])
    return -(-starts // pairs.step) * pairs.step, missing


@kernel
def _constant_runs(values: Floats, length: int) -> Ints:
    """Return the (start, stop) of each run of at least `length` positions over which no channel changes."""
    size = values.shape[1]
    runs = np.empty((size // length, 2), np.int64)
    count = 0
    start = 0
    while start + length <= size:
        # A window is tested from its end, so that a change there rules out all the windows that hold it.
        first = start + length - 1
        while first > start and _repeats(values, first):
            first -= 1
        if first == start:
            first = start + length
            while first < size and _repeats(values, first):
                first += 1
            runs[count, 0] = start
            runs[count, 1] = first
            count += 1
        start = first
    return runs[:count]


@helper
def _repeats(values: Floats, position: int) -> bool:
    """Whether every channel has the same value here as one position earlier."""
    changes = 0
    for channel in range(len(values)):
        changes += values[channel, position] != values[channel, position - 1]
    return changes == 0
