"""Finding all pairs of windows within a radius, which shrinks to the distance of the k-th motif so far.

The windows are cut into blocks, and each pair of blocks is one task. If a task finds that it is slower than comparing
all pairs, the join gives up, and leaves its radius for that.
"""

import math

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Floats
from lumberyard.discovery.effort import Effort, spread
from lumberyard.discovery.join import join_cost
from lumberyard.discovery.motifs.choosing import NO_COUPLES, Couples, shrunk
from lumberyard.discovery.motifs.pruned.blocks import Close, Task, join_blocks
from lumberyard.discovery.motifs.pruned.entries import MIN_WIDTH, PHASES, Encoding, fit_encoding
from lumberyard.discovery.pairs import NO_WINDOWS, Pairs, blocks_of, size_of
from lumberyard.discovery.tape import read_tape
from lumberyard.search.searcher import Searcher

_EXAMPLES = 512  # windows that an encoding is fitted to...
_EXAMPLE_SAMPLES = 1 << 21  # ...unless they have more samples than this
_BLOCK_BYTES = 3 << 27  # of samples and codes
_MIN_SHARED_BLOCK = 1 << 18  # samples; blocks are not made smaller just to have tasks for each process
_LEAST_GAIN = 2.0  # how many times as long as encoding it must take to compare all pairs
_ENCODING_SHARE = 0.1  # of the cost of comparing all pairs, which wider codes may take

# What the work costs one core.
_SECONDS_TO_BEGIN = 0.02
_SECONDS_PER_ENTRY = 4e-7
_SECONDS_PER_PRODUCT = 3e-11  # of a sample and a basis vector


def pruned_join(searcher: Searcher, pairs: Pairs, k: int, radius: float, effort: Effort) -> Close:
    """Return the pairs within a radius that is no larger than this one, and that most likely holds k motifs."""
    encoding = _encoding_for(searcher, pairs)
    if encoding is None:
        return Close(NO_COUPLES, radius, False)
    close = Close(NO_COUPLES, radius)
    tasks = [Task(part, encoding, k, close) for part in _parts(searcher, pairs, encoding)]
    done = 0
    for part in spread(searcher, join_blocks, tasks, effort):
        done += 1
        couples = Couples.joined([close.couples, part.couples])
        close = Close(*shrunk(couples, min(close.radius, part.radius), pairs.rules.length, k))
        if not part.is_complete:
            return close._replace(is_complete=False)
        wave = slice(done, done + 2 * searcher.processes)
        tasks[wave] = [task._replace(known=close) for task in tasks[wave]]
    return close._replace(is_complete=done == len(tasks))


def _encoding_for(searcher: Searcher, pairs: Pairs) -> Encoding | None:
    """Return an encoding that takes much less time than comparing all pairs would, or None if there is none."""
    stride = _stride_for(pairs)
    length = pairs.rules.length - stride + 1
    entries = (pairs.count(pairs.asked) + pairs.count(pairs.neighbors)) / math.sqrt(stride)
    per_coordinate = entries * length * pairs.channel_count * _SECONDS_PER_PRODUCT
    full_cost = join_cost(pairs.answerable())
    if full_cost <= _LEAST_GAIN * (_SECONDS_TO_BEGIN + entries * _SECONDS_PER_ENTRY + MIN_WIDTH * per_coordinate):
        return None
    widest = int(_ENCODING_SHARE * full_cost / per_coordinate)
    return fit_encoding(_examples(searcher, pairs, length), stride, pairs.rules.is_raw, widest)


def _stride_for(pairs: Pairs) -> int:
    """Return a stride that leaves few entries and yet tight bounds."""
    length = pairs.rules.length
    if pairs.step > 1:
        return 1
    most = min(length // 4, 128 + length // 16)
    if pairs.channel_count > 1:  # an entry's bound is only as tight as in its worst channel
        most = max(most // 2, 1)
    return max(stride for stride in PHASES if stride <= most)


def _examples(searcher: Searcher, pairs: Pairs, length: int) -> Floats:
    """Return the first samples of some random windows, shaped (channels, windows, samples)."""
    windows = pairs.windows
    count = min(_EXAMPLES, max(_EXAMPLE_SAMPLES // (length * pairs.channel_count), 8))
    numbers = np.unique(np.random.default_rng(0).integers(pairs.count(windows), size=count)) * pairs.step
    ends = (windows[:, 1] - windows[:, 0]).cumsum()
    rows = ends.searchsorted(numbers, side="right")
    offsets = windows[rows, 1] - ends[rows] + numbers
    chosen = intervals.union(offsets[:, None] + np.array([0, pairs.step]))
    tape = read_tape(searcher.snapshot, pairs._replace(asked=chosen, neighbors=NO_WINDOWS))
    return tape.values[:, tape.positions_of(offsets)[:, None] + np.arange(length)]


def _parts(searcher: Searcher, pairs: Pairs, encoding: Encoding) -> list[Pairs]:
    """Return the pairs of each two blocks. Where both sides have the same windows, one of the two orders will do."""
    entries = len(PHASES[encoding.stride]) / (encoding.stride * pairs.step)  # for each sample
    samples = int(_BLOCK_BYTES / (9 + entries * (2.25 * encoding.width + 16) / pairs.channel_count))
    if searcher.processes > 1:
        share = size_of(pairs.windows) * pairs.channel_count // math.isqrt(4 * searcher.processes)
        samples = min(samples, max(share + pairs.rules.length, _MIN_SHARED_BLOCK))
    rows = blocks_of(pairs, pairs.asked, samples)
    if pairs.is_symmetric:
        blocks = [(rows[at + gap], rows[at]) for gap in range(len(rows)) for at in range(len(rows) - gap)]
    else:
        blocks = [(row, column) for column in blocks_of(pairs, pairs.neighbors, samples) for row in rows]
    parts = [pairs._replace(asked=asked, neighbors=neighbors) for asked, neighbors in blocks]
    return [part for part in parts if len(part.answerable().asked)]
