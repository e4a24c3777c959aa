"""The *rungs* on which neighbours are guessed: random samples of the possible ones, each four times the one before."""

from functools import cache

import numpy as np

from lumberyard._util.arrays import Floats, Ints, aligned_zeros
from lumberyard._util.threads import free_cores, parallel_map
from lumberyard.discovery.bounds.following import Bounds, follow
from lumberyard.discovery.bounds.probing import SAMPLE_LANES, Sample, choose_sketching, fill_sample, guess_neighbors
from lumberyard.discovery.effort import Effort
from lumberyard.discovery.pairs import Pairs, size_of
from lumberyard.discovery.searching import search_cost
from lumberyard.discovery.tape import Tape

_FIRST_SAMPLE = 256  # windows
_GROWTH = 4
_MAX_SAMPLE_BYTES = 1 << 26
_MAX_SAMPLED_SHARE = 1 / 8  # of the neighbours
_MAX_SKETCHED_SAMPLES = 16  # for each sample on the tape
_EXAMPLES = 16  # windows by which the sketching is chosen
_BLOCKS_AT_ONCE = 32
_GUESSED_AT_ONCE = 256  # windows, whose sketches stay in the second cache

# What a guess costs one core.
_SECONDS_PER_GUESS = 1e-6
_SECONDS_PER_FOLLOWED_SAMPLE = 4e-9
_SECONDS_PER_COORDINATE = 1e-11


class Ladder:
    """Lowers bounds by guessing. It has as many rungs as cost less, to make and to use, than searching would."""

    def __init__(self, tape: Tape, pairs: Pairs, sampled: Ints) -> None:
        """The samples are drawn from the `sampled` neighbours, which must be on the tape."""
        self._tape = tape
        self._pairs = pairs
        self._sampled = tape.runs_of(sampled)
        self._samples: dict[int, Sample] = {}
        examples = _spread_over(tape.runs_of(pairs.asked), pairs.step, _EXAMPLES)
        self._sketching = choose_sketching(tape, pairs.rules, examples)

        dimensions = self._sketching.dimensions
        largest = min(
            pairs.count(sampled) * _MAX_SAMPLED_SHARE,
            size_of(sampled) * _MAX_SKETCHED_SAMPLES / pairs.rules.length,
            search_cost(pairs) / _GROWTH / (dimensions * _SECONDS_PER_COORDINATE),
            _MAX_SAMPLE_BYTES / (4 * dimensions),
        )
        self.rungs = 1 if len(sampled) else 0
        while _FIRST_SAMPLE * _GROWTH**self.rungs <= largest:
            self.rungs += 1

    def cost(self, rung: int) -> float:
        """Return about how many seconds of one core a guess on this rung takes."""
        coordinates = _FIRST_SAMPLE * _GROWTH**rung * self._sketching.dimensions
        followed = self._pairs.rules.length * self._pairs.channel_count
        return _SECONDS_PER_GUESS + followed * _SECONDS_PER_FOLLOWED_SAMPLE + coordinates * _SECONDS_PER_COORDINATE

    def guess(self, rung: int, windows: Ints, bounds: Bounds, floor: float, effort: Effort) -> None:
        """Guess a neighbour for each of these sorted positions, and follow its diagonal, while there is time."""
        sample = self._sample(rung)
        rules = self._pairs.rules

        def guess_some(some: Ints) -> None:
            if not effort.is_spent:
                neighbors = guess_neighbors(self._tape, rules, self._sketching, sample, some)
                follow(self._tape, rules, bounds, floor, some, neighbors)

        size = _GUESSED_AT_ONCE * max(16 // _GROWTH**rung, 1)  # small samples stay in the cache themselves
        if len(windows) * self.cost(rung) > 2e-4:  # worth waking other threads
            size = min(size, -(-len(windows) // free_cores()))
        parallel_map(guess_some, [windows[first : first + size] for first in range(0, len(windows), size)])

    def _sample(self, rung: int) -> Sample:
        if rung not in self._samples:
            positions = _spread_over(self._sampled, self._pairs.step, _FIRST_SAMPLE * _GROWTH**rung)
            blocks = len(positions) // SAMPLE_LANES
            sketches = aligned_zeros((blocks, self._sketching.dimensions, SAMPLE_LANES), np.float32)
            sample = self._samples[rung] = Sample(positions, self._tape.offsets_of(positions), sketches)

            def fill(first: int) -> None:
                stop = min(first + _BLOCKS_AT_ONCE, blocks)
                fill_sample(self._tape, self._pairs.rules, self._sketching, sample, first, stop)

            parallel_map(fill, range(0, blocks, _BLOCKS_AT_ONCE))
        return self._samples[rung]


def _spread_over(runs: Ints, step: int, count: int) -> Ints:
    """Return the sorted positions of this many windows, one at random from each equal part of some runs."""
    ends = (runs[:, 1] - runs[:, 0]).cumsum()
    numbers = np.minimum((_shares(count) * ends[-1]).astype(np.int64), ends[-1] - 1) // step * step
    return numbers + (runs[:, 1] - ends)[ends.searchsorted(numbers, side="right")]


@cache
def _shares(count: int) -> Floats:
    return (np.arange(count) + np.random.default_rng(count).random(count)) / count
