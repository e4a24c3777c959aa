"""Choosing the band of DTW by leave-one-out cross-validation."""

import numpy as np

from lumberyard._util.arrays import Ints
from lumberyard.domains.classifier.neighbors import NeighborSearch, in_parts
from lumberyard.domains.classifier.training_set import TrainingSet

_MOST_LEFT_OUT = 2000  # rows; they tell an error rate to about a point


def candidate_bands(length: int) -> list[int]:
    """Return each whole percentage of the length, rounded up, as the UCR archive does."""
    return sorted({min(-(-percent * length // 100), length - 1) for percent in range(101)})


def errors_by_band(training: TrainingSet, classes: Ints, bands: list[int]) -> list[float]:
    """Return, for each of these ascending bands, the share of rows whose nearest other row is of another class."""
    if training.count == 1:
        return [1.0] * len(bands)
    left_out = np.random.default_rng(0).permutation(training.count)[:_MOST_LEFT_OUT]

    def count_errors(part: slice) -> list[int]:
        search = NeighborSearch.leaving_out(training, left_out[part])
        truth = classes[left_out[part]]
        widest_first = [int((classes[search.nearest(band)] != truth).sum()) for band in reversed(bands)]
        return widest_first[::-1]

    counts = in_parts(count_errors, training, len(left_out), bands[-1])
    return (np.sum(counts, axis=0) / len(left_out)).tolist()
