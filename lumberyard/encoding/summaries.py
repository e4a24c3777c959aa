"""Summaries that serve patterns of any length: block means, and the stretches where nothing happens."""

import math

import numpy as np

from lumberyard.arrays import Array, Floats, Ints, Singles
from lumberyard.compiled.jit import kernel
from lumberyard.compiled.samples import Samples
from lumberyard.encoding.moments import moments

BLOCK = 16  # samples that one summary stands for
MIN_STRETCH = 64  # shorter flat or missing runs are not worth listing


@kernel
def summarize(samples: Samples, first_block: int, means: Floats, residuals: Singles) -> None:
    """Each block's mean, and its norm about that mean.

    The mean is NaN if a sample is missing. The norm is infinite, meaning unknown, if float32 cannot hold it.
    """
    no_weights = np.zeros(BLOCK)
    for block in range(len(means)):
        scale, origin, mean, norm, _ = moments(samples, (first_block + block) * BLOCK, BLOCK, no_weights)
        if math.isnan(norm):
            means[block], residuals[block] = math.nan, 0.0
        else:
            means[block] = (origin + mean) / scale
            residuals[block] = norm / scale if norm == 0.0 or 1e-35 < norm / scale < 1e35 else math.inf


def find_stretches(values: Array, means: Floats, residuals: Singles) -> tuple[Ints, Ints]:
    """Long runs of one value, and long runs of missing samples, as rows of (start, stop) in whole blocks."""
    blocks = values[: len(means) * BLOCK].reshape(-1, BLOCK)
    missing = np.isnan(means)
    flat = (residuals == 0) & ~missing
    if missing.any():
        missing = np.logical_not(np.isfinite(blocks).any(axis=1))
    return _runs(flat[1:] & flat[:-1] & (blocks[1:, 0] == blocks[:-1, 0])), _runs(missing[1:] & missing[:-1])


def _runs(joins_next: Array) -> Ints:
    runs = np.flatnonzero(np.diff(joins_next, prepend=False, append=False)).reshape(-1, 2) + np.array([0, 1])
    return runs[runs[:, 1] - runs[:, 0] >= MIN_STRETCH // BLOCK] * BLOCK
