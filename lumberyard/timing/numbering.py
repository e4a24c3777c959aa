"""Giving each row its sample's number."""

from typing import NamedTuple

import numpy as np

from lumberyard.arrays import Array, Ints
from lumberyard.compiled.jit import kernel
from lumberyard.lazy import Scratch, Values, chunks
from lumberyard.timing.clock import Clock, time_after


class Position(NamedTuple):
    """Where a series has got to: its last sample, and the mark that times it."""

    sample: int
    time: int
    mark_sample: int
    mark_time: int


class Numbering(NamedTuple):
    runs: Ints  # the first row and the first sample of each run of consecutive samples
    rows: int
    marks: list[Values]
    breaks: Ints  # the samples of an irregular series that follow a gap

    @classmethod
    def consecutive(cls, first: int, rows: int) -> "Numbering":
        return cls(np.array([[0, first]]), rows, [], np.empty(0, np.int64))

    @property
    def stop(self) -> int:
        return int(self.runs[-1, 1] + self.rows - self.runs[-1, 0])


def number_rows(times: Values, clock: Clock, scratch: Scratch, after: Position | None = None) -> Numbering:
    """In a regular series each skipped step is a missing sample. In any other, rows are consecutive samples."""
    state = np.array(after or (-1, 0, 0, clock.origin))
    runs, marks, breaks, rows = [np.empty((0, 2), np.int64)], [], [np.empty(0, np.int64)], 0
    max_gap = -1 if clock.max_gap is None else clock.max_gap
    for chunk in chunks(times):
        before = state[0] if rows else -2
        chunk = np.require(chunk, np.int64, ["C", "W"])
        samples, is_marked, is_break = _number(chunk, state, clock.pace, clock.precision, max_gap)
        firsts = np.flatnonzero(np.diff(samples, prepend=before) > 1)
        runs.append(np.column_stack([rows + firsts, samples[firsts]]))
        breaks.append(samples[is_break])
        if is_marked.any():
            marks.append(scratch.keep(np.column_stack([samples[is_marked], chunk[is_marked]])))
        rows += len(chunk)
    return Numbering(np.concatenate(runs), rows, marks, np.concatenate(breaks))


@kernel
def _number(
    times: Ints, state: Ints, pace: tuple[int, int, int, int], slack: int, max_gap: int
) -> tuple[Ints, Array, Array]:
    """`state` is a `Position`, and moves on. A regular series has a `max_gap` of -1."""
    sample, last, mark_sample, mark_time = state[0], state[1], state[2], state[3]
    step = pace[0] + pace[1] / pace[2]
    samples = np.empty(len(times), np.int64)
    is_marked, is_break = np.zeros(len(times), np.bool_), np.zeros(len(times), np.bool_)
    for row, time in enumerate(times):
        if sample < 0 or max_gap >= 0:
            is_break[row] = sample >= 0 and time - last > max_gap
            sample += 1
        else:
            sample += 1 if time - last < 1.5 * step else np.int64((time - last) / step + 0.5)
        if abs(time - time_after(mark_time, sample - mark_sample, pace)) > slack:
            mark_sample, mark_time, is_marked[row] = sample, time, True
        samples[row], last = sample, time
    state[0], state[1], state[2], state[3] = sample, last, mark_sample, mark_time
    return samples, is_marked, is_break
