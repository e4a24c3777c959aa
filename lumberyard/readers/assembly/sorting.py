"""Sorting rows by time, with only about a chunk of them in memory."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from lumberyard._util.arrays import Array, Ints
from lumberyard._util.lazy import CHUNK, Scratch, Values, chunks, end_to_end, item

Rows = list[Values]  # columns of one length. The first holds the times.

_SAMPLES_A_BATCH = 1024


def in_time_order(tables: Sequence[Rows], scratch: Scratch) -> Iterator[list[Array]]:
    """Yield all the tables' rows, in batches. The rows of one time are in one batch, in the order they came in."""
    blocks = [_sliced(table, first, first + CHUNK) for table in tables for first in range(0, len(table[0]), CHUNK)]
    if len(blocks) == 1:
        yield _sorted(blocks[0])
        return
    runs = [block if _is_sorted(block[0]) else [*map(scratch.keep, _sorted(block))] for block in blocks]
    # A batch begins where a run does, so that the runs in it are those that overlap there.
    borders = np.union1d(_quantiles([table[0] for table in tables]), [item(run[0], 0) for run in runs])
    batches: dict[int, list[tuple[Rows, int, int]]] = defaultdict(list)
    for run in runs:
        times = np.asarray(run[0])
        first, last = borders.searchsorted(times[[0, -1]], "right")
        cuts = [0, *times.searchsorted(borders[first:last]).tolist(), len(times)]
        for number, (start, stop) in enumerate(pairwise(cuts), first):
            if stop > start:
                batches[number].append((run, start, stop))
    for number in sorted(batches):
        parts = [_sliced(*part) for part in batches[number]]
        yield _sorted([end_to_end(column) for column in zip(*parts, strict=True)])


def _quantiles(times: list[Values]) -> Ints:
    """Return sorted times that have about a chunk of rows from each to the next."""
    step = max(CHUNK // _SAMPLES_A_BATCH, 1)
    samples = np.concatenate([chunk[::step].copy() for chunk in chunks(end_to_end(times))])
    return np.sort(samples)[:: CHUNK // step]


def _sliced(rows: Rows, start: int, stop: int) -> Rows:
    return [column[start:stop] for column in rows]


def _is_sorted(times: Values) -> bool:
    times = np.asarray(times)
    return bool((times[1:] >= times[:-1]).all())


def _sorted(rows: Rows) -> list[Array]:
    times = np.asarray(rows[0])
    order = slice(None) if _is_sorted(times) else times.argsort(kind="stable")
    return [np.asarray(column)[order] for column in (times, *rows[1:])]
