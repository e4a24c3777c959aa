"""Summaries of a segment's samples, from which scans bound distances for patterns of any length.

There are two arrays: float64 *means*, and float32 *residuals*, which describe what is left once a mean is subtracted.
For long series, each block of 16 samples has one mean, and one residual: its norm about that mean. A whole series has
two numbers among the means, its mean and its centred norm, and 16 residuals: one tier of a code, on a PAA basis.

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
    """Return the lengths of a segment's three summary arrays."""
    if whole_length:
        return 2 * (samples // whole_length), TIER * (samples // whole_length), 0
    return samples // BLOCK, samples // BLOCK, 2 * (samples // EXTREMES_BLOCK)


def summary_pages(samples: int, whole_length: int | None, page_bytes: int) -> list[int]:
    """Return how many pages each of a segment's three summary arrays takes."""
    sizes = zip(summary_sizes(samples, whole_length), SUMMARY_DTYPES, strict=True)
    return [-(-size * dtype.itemsize // page_bytes) for size, dtype in sizes]


def extremes_of(values: Array, firsts: Ints) -> Floats:
    """Return a row of (lowest, highest) from each of `firsts` up to the next, or NaNs if all samples are missing."""
    extremes = np.column_stack([pick.reduceat(values, firsts) for pick in (np.minimum, np.maximum)]).astype(np.float64)
    if not np.isfinite(extremes).all():  # the functions that pass over NaN are slower
        values = np.where(np.isinf(values), np.nan, values)
        extremes[:] = np.column_stack([pick.reduceat(values, firsts) for pick in (np.fmin, np.fmax)])
    return extremes


def block_extremes(values: Array) -> Floats:
    """Return the lowest and highest sample of each full block of 256, in one flat array."""
    size = len(values) // EXTREMES_BLOCK * EXTREMES_BLOCK
    parts = [values[first : min(first + _SAMPLES_A_TASK, size)] for first in range(0, size, _SAMPLES_A_TASK)]
    extremes = parallel_map(lambda part: extremes_of(part, np.arange(0, len(part), EXTREMES_BLOCK)), parts)
    return np.concatenate([np.empty((0, 2)), *extremes]).ravel()


def row_basis(length: int) -> Floats:
    """Return the PAA basis on which whole series are summarised."""
    segments = segment_basis(length, TIER - 1)
    return np.pad(segments, ((0, 0), (0, TIER - segments.shape[1])))


def summarize(samples: Samples, count: int, whole_length: int | None) -> tuple[Floats, Singles]:
    """Return the means and the residuals of a segment's `count` samples."""
    mean_count, residual_count, _ = summary_sizes(count, whole_length)
    means = np.empty(mean_count)
    residuals = np.empty(residual_count, np.float32)
    unit = whole_length or BLOCK
    basis = row_basis(unit)
    step = max(_SAMPLES_A_TASK // unit, 1)

    def summarize_blocks(first: int) -> None:
        _summarize_blocks(samples, first, means[first : first + step], residuals[first : first + step])

    def summarize_rows(first: int) -> None:
        rows = np.arange(first, min(first + step, count // unit))
        residuals.reshape(-1, TIER)[rows], _, norms, row_means = project(samples, rows * unit, basis, _NO_BREAKPOINTS)
        means.reshape(-1, 2)[rows] = np.column_stack([row_means, norms])

    parallel_map(summarize_rows if whole_length else summarize_blocks, range(0, count // unit, step))
    return means, residuals


@kernel
def _summarize_blocks(samples: Samples, first_block: int, means: Floats, residuals: Singles) -> None:
    """Write each block's mean into `means`, and its norm about that mean into `residuals`.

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
    """Return the long runs of one value, as rows of (start, stop)."""
    first_values = values[: len(means) * BLOCK : BLOCK]
    is_flat = (residuals == 0) & ~np.isnan(means)
    runs = intervals.runs(is_flat[1:] & is_flat[:-1] & (first_values[1:] == first_values[:-1])) + np.array([0, 1])
    runs = runs[runs[:, 1] - runs[:, 0] >= MIN_STRETCH // BLOCK] * BLOCK
    run_values = values[runs[:, 0]]
    for _ in range(BLOCK - 1):  # extend each run into the blocks on either side
        runs[:, 0] -= (runs[:, 0] > 0) & (values[runs[:, 0] - 1] == run_values)
        runs[:, 1] += (runs[:, 1] < len(values)) & (values.take(runs[:, 1], mode="clip") == run_values)
    return runs


def missing_stretches(values: Array, means: Floats) -> Ints:
    """Return the runs of missing samples, as rows of (start, stop)."""
    tail = values[len(means) * BLOCK :]
    if not np.isnan(means).any() and np.isfinite(tail).all():
        return np.empty((0, 2), np.int64)
    return intervals.runs(~np.isfinite(values))
