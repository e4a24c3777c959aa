"""Summaries that serve any length and any distance. They are two arrays: float64 *levels* and float32 *shapes*.

For long series, each block of 16 samples has one level, its mean, and one shape, its norm about that mean.
A whole series has two levels, its mean and its centred norm, and 16 shapes: one tier of a code, on a PAA basis.
For charts, long series also have *extremes*: the lowest and highest of each 256 samples.
"""

import math

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Array, Floats, Ints, Singles
from lumberyard._util.threads import parallel_map
from lumberyard.compiled.jit import kernel
from lumberyard.compiled.samples import Samples
from lumberyard.encoding.basis import TIER, WORD_LENGTH, segment_basis
from lumberyard.encoding.classic import MAX_CARDINALITY
from lumberyard.encoding.codes import project
from lumberyard.encoding.window_stats import window_stats

BLOCK = 16
EXTREMES_BLOCK = 256
MIN_STRETCH = 64  # shorter flat runs are not worth listing
SUMMARY_DTYPES = [np.dtype(code) for code in ("f8", "f4", "f8")]
_SAMPLES_A_TASK = 1 << 20
_NO_BREAKPOINTS = np.zeros((WORD_LENGTH, MAX_CARDINALITY - 1))


def summary_sizes(samples: int, whole_length: int | None) -> tuple[int, int, int]:
    """How many levels, shapes and extremes there are."""
    if whole_length:
        return 2 * (samples // whole_length), TIER * (samples // whole_length), 0
    return samples // BLOCK, samples // BLOCK, 2 * (samples // EXTREMES_BLOCK)


def summary_pages(samples: int, whole_length: int | None, page_bytes: int) -> list[int]:
    """How many pages each of the three takes."""
    sizes = zip(summary_sizes(samples, whole_length), SUMMARY_DTYPES, strict=True)
    return [-(-size * dtype.itemsize // page_bytes) for size, dtype in sizes]


def extremes_of(values: Array, firsts: Ints) -> Floats:
    """A row with the lowest and highest sample from each of `firsts` up to the next. NaN if all are missing."""
    extremes = np.column_stack([pick.reduceat(values, firsts) for pick in (np.minimum, np.maximum)]).astype(np.float64)
    if not np.isfinite(extremes).all():  # the functions that pass over NaN are slower
        values = np.where(np.isinf(values), np.nan, values)
        extremes[:] = np.column_stack([pick.reduceat(values, firsts) for pick in (np.fmin, np.fmax)])
    return extremes


def block_extremes(values: Array) -> Floats:
    size = len(values) // EXTREMES_BLOCK * EXTREMES_BLOCK
    parts = [values[first : min(first + _SAMPLES_A_TASK, size)] for first in range(0, size, _SAMPLES_A_TASK)]
    found = parallel_map(lambda part: extremes_of(part, np.arange(0, len(part), EXTREMES_BLOCK)), parts)
    return np.concatenate([np.empty((0, 2)), *found]).ravel()


def row_basis(length: int) -> Floats:
    """The basis of whole series' shapes."""
    segments = segment_basis(length, TIER - 1)
    return np.pad(segments, ((0, 0), (0, TIER - segments.shape[1])))


def summarize(samples: Samples, count: int, whole_length: int | None) -> tuple[Floats, Singles]:
    level_count, shape_count, _ = summary_sizes(count, whole_length)
    levels, shapes = np.empty(level_count), np.empty(shape_count, np.float32)
    unit = whole_length or BLOCK
    basis = row_basis(unit)
    step = max(_SAMPLES_A_TASK // unit, 1)

    def summarize_blocks(first: int) -> None:
        _summarize_blocks(samples, first, levels[first : first + step], shapes[first : first + step])

    def summarize_rows(first: int) -> None:
        rows = np.arange(first, min(first + step, count // unit))
        shapes.reshape(-1, TIER)[rows], _, norms, means = project(samples, rows * unit, basis, _NO_BREAKPOINTS)
        levels.reshape(-1, 2)[rows] = np.column_stack([means, norms])

    parallel_map(summarize_rows if whole_length else summarize_blocks, range(0, count // unit, step))
    return levels, shapes


@kernel
def _summarize_blocks(samples: Samples, first_block: int, means: Floats, residuals: Singles) -> None:
    """Each block's mean, and its norm about that mean.

    The mean is NaN if a sample is missing. The norm is infinite, meaning unknown, if float32 cannot hold it.
    """
    no_weights = np.zeros(BLOCK)
    for block in range(len(means)):
        scale, origin, mean, norm, _ = window_stats(samples, (first_block + block) * BLOCK, BLOCK, no_weights)
        if math.isnan(norm):
            means[block] = math.nan
            residuals[block] = 0.0
        else:
            means[block] = (origin + mean) / scale
            residuals[block] = norm / scale if norm == 0.0 or 1e-35 < norm / scale < 1e35 else math.inf


def flat_stretches(values: Array, means: Floats, residuals: Singles) -> Ints:
    """Long runs of one value, as rows of (start, stop)."""
    firsts = values[: len(means) * BLOCK : BLOCK]
    flat = (residuals == 0) & ~np.isnan(means)
    runs = intervals.runs(flat[1:] & flat[:-1] & (firsts[1:] == firsts[:-1])) + np.array([0, 1])
    runs = runs[runs[:, 1] - runs[:, 0] >= MIN_STRETCH // BLOCK] * BLOCK
    levels = values[runs[:, 0]]
    for _ in range(BLOCK - 1):  # out into the blocks on either side
        runs[:, 0] -= (runs[:, 0] > 0) & (values[runs[:, 0] - 1] == levels)
        runs[:, 1] += (runs[:, 1] < len(values)) & (values.take(runs[:, 1], mode="clip") == levels)
    return runs


def missing_stretches(values: Array, means: Floats) -> Ints:
    """The runs of missing samples, as rows of (start, stop)."""
    tail = values[len(means) * BLOCK :]
    if not np.isnan(means).any() and np.isfinite(tail).all():
        return np.empty((0, 2), np.int64)
    return intervals.runs(~np.isfinite(values))
