"""Predictions for the unlabelled records. They decide what a query costs, and never whether its guarantee holds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from lumberyard._util.arrays import Array, Floats

# Takes the labelled records' values, and returns a proxy score and a variance for every record.
Proxy = Callable[[Floats], tuple[Floats, Floats]]

_BIN = 16  # labelled records behind each point of a calibration


class Prediction(NamedTuple):
    scores: Floats  # as the proxy gave them
    means: Floats
    variances: Floats


def predict(proxy: Proxy, values: Floats, is_labelled: Array) -> Prediction:
    """Return each record's predicted value and its variance. The values must lie within 1 of each other.

    The proxy is calibrated on the labelled records, so a useless one predicts the same for all.
    """
    scores, proxy_variances = proxy(values)
    labelled = np.flatnonzero(is_labelled)
    means = _calibrated(scores, labelled, values[labelled])
    variances = _calibrated(proxy_variances, labelled, (values[labelled] - means[labelled]) ** 2)
    variances += 0.25 / (1 + len(labelled))  # a few labels may have missed all that varies
    return Prediction(scores, means, variances)


def _calibrated(scores: Floats, labelled: Array, outcomes: Floats) -> Floats:
    """Return the scores mapped by their isotonic regression on the labelled records' outcomes."""
    if not len(labelled):
        return np.zeros(len(scores))
    ordered = np.sort(scores[labelled])
    ranks = ordered.searchsorted(scores[labelled])  # equal scores share one
    _, bins, sizes = np.unique(ranks // _BIN, return_inverse=True, return_counts=True)
    levels = isotonic_regression(np.bincount(bins, outcomes) / sizes, weights=sizes).x
    steps = np.diff(levels, prepend=np.nan, append=np.nan) != 0
    is_corner = steps[:-1] | steps[1:]  # the others only slow the look-up
    return np.interp(scores, (np.bincount(bins, scores[labelled]) / sizes)[is_corner], levels[is_corner])
