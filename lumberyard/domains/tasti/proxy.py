"""Guesses at unlabelled records. They decide what a query costs, and never whether its guarantee holds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from lumberyard.arrays import Array, Floats

# From the labelled records' values, a score for every record and a measure of its doubt.
Proxy = Callable[[Floats], tuple[Floats, Floats]]

_BIN = 16  # labelled records behind each point of a calibration


class Guess(NamedTuple):
    scores: Floats  # as the proxy gave them
    means: Floats
    variances: Floats


def guess(proxy: Proxy, values: Floats, is_labelled: Array) -> Guess:
    """Of values within 1 of each other. Calibrated on the labelled records, so a useless proxy comes out flat."""
    scores, doubts = proxy(values)
    known = np.flatnonzero(is_labelled)
    means = _calibrated(scores, known, values[known])
    variances = _calibrated(doubts, known, (values[known] - means[known]) ** 2)
    return Guess(scores, means, variances + 0.25 / (1 + len(known)))  # few labels may have missed all that varies


def _calibrated(scores: Floats, known: Array, outcomes: Floats) -> Floats:
    """The rising function of the scores that fits the known outcomes best."""
    if not len(known):
        return np.zeros(len(scores))
    ordered = np.sort(scores[known])
    ranks = ordered.searchsorted(scores[known])  # equal scores share one
    _, bins, sizes = np.unique(ranks // _BIN, return_inverse=True, return_counts=True)
    levels = isotonic_regression(np.bincount(bins, outcomes) / sizes, weights=sizes).x
    steps = np.diff(levels, prepend=np.nan, append=np.nan) != 0
    is_corner = steps[:-1] | steps[1:]  # the others only slow the look-up
    return np.interp(scores, (np.bincount(bins, scores[known]) / sizes)[is_corner], levels[is_corner])
